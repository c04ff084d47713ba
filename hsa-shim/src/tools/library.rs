//! Shared libraries, none of which is ever closed.

use std::ffi::{CStr, CString, c_void};
use std::mem;

use wavehost_host::objects;

pub struct Library {
    handle: *mut c_void,
    pub name: CString,
}

impl PartialEq for Library {
    fn eq(&self, other: &Self) -> bool {
        self.handle == other.handle
    }
}

impl Library {
    pub fn open(name: &CStr) -> Result<Self, String> {
        // SAFETY: the user has asked for this library's constructors to run. After a failure,
        // `dlerror` has a message.
        unsafe {
            match libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) {
                handle if handle.is_null() => {
                    Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into())
                }
                handle => Ok(Self { handle, name: name.to_owned() }),
            }
        }
    }

    /// The libraries in the process that themselves define `symbol`.
    pub fn all_defining(symbol: &CStr) -> Vec<Self> {
        let names = objects::filter_map(|object| Some(object.name().to_owned()));
        // SAFETY: the libraries are loaded already, and each is released unless it is returned.
        unsafe {
            let keep = |name: CString| {
                let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
                let library = (!handle.is_null()).then_some(Self { handle, name })?;
                // A search goes on into the library's dependencies.
                let mut found: libc::Dl_info = mem::zeroed();
                let is_known = libc::dladdr(libc::dlsym(handle, symbol.as_ptr()), &mut found) != 0;
                if is_known && CStr::from_ptr(found.dli_fname) == &*library.name {
                    return Some(library);
                }
                libc::dlclose(handle);
                None
            };
            names.into_iter().filter_map(keep).collect()
        }
    }

    /// # Safety
    /// `T` must be a pointer or reference to what the name stands for.
    pub unsafe fn symbol<T: Copy>(&self, name: &CStr) -> Option<T> {
        // SAFETY: the handle is open, and the caller answers for the type.
        unsafe {
            let address = libc::dlsym(self.handle, name.as_ptr());
            (!address.is_null()).then(|| mem::transmute_copy(&address))
        }
    }
}
