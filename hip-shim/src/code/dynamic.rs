//! Modules that the program loads itself, from a file or from memory.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::{fs, slice};

use wavehost_loader as loader;

use super::choice::{Refusal, code_for};
use super::{Kernel, Module, Variable};
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::Address;
use crate::handle::{Handle, Table};
use crate::memory::ManagedVariable;
use crate::platform::current_device;
use crate::waiting::Disposal;
use crate::{process, transfer};

/// The compiler keeps a managed variable's first value under its name with this suffix, and under
/// its plain name a pointer for us to fill in.
const MANAGED_SUFFIX: &str = ".managed";

static MODULES: Table<DynamicModule> = Table::new(b'M');

pub type ModuleHandle = Handle<DynamicModule>;

pub struct DynamicModule {
    pub module: Module,
    managed: Vec<(String, ManagedVariable)>,
}

impl ModuleHandle {
    pub fn get(self) -> Result<Arc<DynamicModule>> {
        MODULES.get(self).ok_or(Error::InvalidHandle)
    }

    pub fn holding(kernel: &Kernel) -> Result<Self> {
        let mut modules = MODULES.entries().into_iter();
        let found = modules.find(|(_, loaded)| loaded.module.holds(kernel));
        found.map(|(handle, _)| handle).ok_or(Error::InvalidHandle)
    }

    pub fn unload(self) -> Result {
        ensure(!self.is_null(), Error::InvalidHandle)?;
        let DynamicModule { module, managed } = &*MODULES.remove(self).ok_or(Error::NotFound)?;
        Disposal::Module { has_managed_variables: !managed.is_empty() }.wait_on(module.device())?;
        module.unload()
    }
}

impl DynamicModule {
    fn load(image: &[u8], device: &'static Device) -> Result<Self, Refusal> {
        let module = Module::load(device, Cow::Owned(code_for(image, device)?.into_owned()))?;
        let mut managed = Vec::new();
        for first_value in module.variable_names() {
            if let Some(name) = first_value.strip_suffix(MANAGED_SUFFIX) {
                let first_value = module.variable(first_value)?;
                let mut bytes = vec![0; first_value.size];
                transfer::download(device, &mut bytes, first_value.address)?;
                let variable = ManagedVariable::new(&bytes, 1)?;
                module.bind_managed(name, variable.variable.address)?;
                managed.push((name.to_owned(), variable));
            }
        }
        module.initialize()?;
        Ok(Self { module, managed })
    }

    pub fn variable(&self, name: &str) -> Result<Variable> {
        let managed = self.managed.iter().find(|(other, _)| other == name);
        managed.map_or_else(|| self.module.variable(name), |(_, managed)| Ok(managed.variable))
    }
}

pub fn load_file(path: &CStr) -> Result<ModuleHandle> {
    valid(!path.is_empty())?;
    let path = Path::new(OsStr::from_bytes(path.to_bytes()));
    let image = fs::read(path).map_err(|_| Error::FileNotFound)?;
    load(Ok(&image), &format!("the module {}", path.display()))
}

/// Takes an image, or the wrapper that the compiler puts round one.
pub fn load_from_memory(start: Address) -> Result<ModuleHandle> {
    let wrapper = readable(start.non_null()?, loader::WRAPPER_SIZE);
    let start =
        loader::wrapped_image_address(wrapper).map_or(start, |image| Address(image as usize));
    load(loader::measure(|size| readable(start, size)), &format!("the module at {start:?}"))
}

/// As much of the `size` bytes at `start` as is there. An image comes with no length, and a
/// truncated one claims more than it has.
fn readable<'a>(start: Address, size: usize) -> &'a [u8] {
    // SAFETY: the range is mapped, and the program leaves its image alone during the call.
    unsafe { slice::from_raw_parts(start.pointer(), process::readable_length(start, size)) }
}

fn load(image: loader::Result<&[u8]>, subject: &str) -> Result<ModuleHandle> {
    let device = current_device()?;
    let module = image.map_err(Refusal::from).and_then(|image| DynamicModule::load(image, device));
    MODULES.insert(Arc::new(module.map_err(|why| why.report(subject, device))?))
}
