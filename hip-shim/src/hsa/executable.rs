//! Code objects loaded on a GPU.

use std::borrow::Cow;
use std::ffi::CString;
use std::ptr;

use wavehost_abi::hsa::*;

use super::agent::{Agent, query};
use super::status::{check, released_by};
use crate::prelude::*;

pub struct Executable {
    handle: hsa_executable_t,
    agent: Agent,
    reader: Reader,
}

/// HSA reads the file in place, and shows it to debuggers for as long as the code is loaded.
struct Reader {
    handle: hsa_code_object_reader_t,
    file: Cow<'static, [u8]>,
}

impl Executable {
    pub fn load(agent: Agent, file: Cow<'static, [u8]>) -> Result<Self> {
        let mut handle = hsa_code_object_reader_t::default();
        // SAFETY: the reader owns the bytes, which do not move when it does.
        check(unsafe {
            hsa_code_object_reader_create_from_memory(file.as_ptr().cast(), file.len(), &mut handle)
        })?;
        let reader = Reader { handle, file };

        let mut handle = hsa_executable_t::default();
        let (rounding, no_options) = (HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, ptr::null());
        // SAFETY: the handles are live, and the null pointers are optional.
        unsafe {
            check(hsa_executable_create_alt(HSA_PROFILE_FULL, rounding, no_options, &mut handle))?;
            let executable = Self { handle, agent, reader };
            let (reader, no_result) = (executable.reader.handle, ptr::null_mut());
            check(hsa_executable_load_agent_code_object(
                handle, agent.0, reader, no_options, no_result,
            ))?;
            check(hsa_executable_freeze(handle, no_options))?;
            Ok(executable)
        }
    }

    pub fn file(&self) -> &[u8] {
        &self.reader.file
    }

    /// What a dispatch packet names the kernel by, from the name of its descriptor.
    pub fn kernel_object(&self, descriptor: &str) -> Result<u64> {
        let symbol = self.symbol(descriptor, HSA_SYMBOL_KIND_KERNEL)?;
        // SAFETY: the attribute is a u64.
        unsafe { attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT) }
    }

    pub fn variable_address(&self, name: &str) -> Result<Address> {
        let symbol = self.symbol(name, HSA_SYMBOL_KIND_VARIABLE)?;
        // SAFETY: the attribute is a u64.
        unsafe { attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS) }
    }

    fn symbol(&self, name: &str, kind: hsa_symbol_kind_t) -> Result<hsa_executable_symbol_t> {
        let name = CString::new(name).map_err(|_| Error::NotFound)?;
        let mut symbol = hsa_executable_symbol_t::default();
        // SAFETY: the executable is live, and a symbol's type is an `hsa_symbol_kind_t`.
        let found: hsa_symbol_kind_t = unsafe {
            let (name, agent) = (name.as_ptr(), &self.agent.0);
            check(hsa_executable_get_symbol_by_name(self.handle, name, agent, &mut symbol))?;
            attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE)?
        };
        if found == kind { Ok(symbol) } else { Err(Error::NotFound) }
    }
}

/// # Safety
///
/// `T` must be the attribute's type.
unsafe fn attribute<T>(symbol: hsa_executable_symbol_t, attribute: u32) -> Result<T> {
    // SAFETY: the caller's promise.
    unsafe { query(|value| hsa_executable_symbol_get_info(symbol, attribute, value)) }
}

released_by! {
    Executable: |it| hsa_executable_destroy(it.handle);
    Reader: |it| hsa_code_object_reader_destroy(it.handle);
}
