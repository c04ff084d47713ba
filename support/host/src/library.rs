//! Shared libraries that we load or look into. Each call takes the dynamic loader's lock.

use std::error::Error;
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;

use libloading::os::unix;

use crate::objects;

/// A library that stays loaded for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Library(*mut c_void);

// SAFETY: any thread may use the dynamic loader's handle.
unsafe impl Send for Library {}
// SAFETY: as for `Send`.
unsafe impl Sync for Library {}

/// When a library's imports are looked up, and so when a missing one is noticed.
#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Binding {
    Now = unix::RTLD_NOW,
    Lazy = unix::RTLD_LAZY,
}

impl Library {
    /// The error is the dynamic loader's message.
    ///
    /// # Safety
    /// The library's constructors run.
    pub unsafe fn open(name: impl AsRef<OsStr>, binding: Binding) -> Result<Self, String> {
        // SAFETY: passed on to the caller.
        match unsafe { unix::Library::open(Some(name.as_ref()), binding as _) } {
            Ok(library) => Ok(Self(library.into_raw())),
            Err(error) => Err(error.source().unwrap_or(&error).to_string()),
        }
    }

    /// The library that was loaded by `path`, if it defines `symbol` itself.
    pub fn defining(path: impl AsRef<OsStr>, symbol: &str) -> Option<Self> {
        let path = Some(path.as_ref()).filter(|path| !path.is_empty())?;
        // SAFETY: nothing is loaded, and the symbol is not used.
        let (address, library) = unsafe {
            let library =
                unix::Library::open(Some(path), unix::RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
            (library.get::<*mut c_void>(symbol).ok()?.addr(), library)
        };
        // The search goes on into the library's dependencies.
        let is_its_own = objects::find_map(|object| {
            object.contains(address).then(|| object.name().to_bytes() == path.as_bytes())
        });
        is_its_own?.then(|| Self(library.into_raw()))
    }

    /// The path by which it was loaded, and how far its addresses are from those in that file.
    pub fn origin(self) -> Option<(&'static OsStr, u64)> {
        /// The start of the dynamic loader's `link_map`.
        #[repr(C)]
        struct Loaded(u64, *const c_char);
        let mut loaded = None::<&Loaded>;
        // SAFETY: the request writes one pointer, to a record that lasts as long as the library.
        unsafe {
            libc::dlinfo(self.0, libc::RTLD_DI_LINKMAP, (&raw mut loaded).cast());
            loaded.map(|it| (OsStr::from_bytes(CStr::from_ptr(it.1).to_bytes()), it.0))
        }
    }

    /// # Safety
    /// `T` must be a pointer or reference to what `name` stands for.
    pub unsafe fn symbol<T: Copy>(self, name: &str) -> Option<T> {
        // SAFETY: the handle is open and stays so, and the caller answers for the type.
        unsafe {
            let library = ManuallyDrop::new(unix::Library::from_raw(self.0));
            Some(*library.get::<T>(name).ok()?)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_does_not_define_what_its_dependencies_do() {
        // SAFETY: these are glibc's libraries, and that is the type of `abs`.
        unsafe {
            let math = Library::open("libm.so.6", Binding::Now).unwrap();
            assert_eq!(math.symbol::<extern "C" fn(i32) -> i32>("abs").unwrap()(-3), 3);
            let paths = objects::filter_map(|it| Some(it.name().to_str().ok()?.to_owned()));
            let path = paths.iter().find(|path| path.ends_with("/libm.so.6")).unwrap();
            assert_eq!(
                ["cos", "abs"].map(|name| Library::defining(path, name)),
                [Some(math), None]
            );
            assert_eq!(math.origin().unwrap().0, path.as_str());
            assert!(Library::open("libabsent.so", Binding::Lazy).unwrap_err().contains("No such"));
        }
    }
}
