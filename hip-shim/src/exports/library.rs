//! Libraries. Their options have no effect.

use std::ffi::{c_char, c_uint};

use crate::code::library::LibraryHandle;
use crate::code::{FunctionHandle, Image};
use crate::error::{Error, Result, valid};
use crate::ffi::{Address, Out, Text};

exports! {
    "hip_7.2" hipLibraryLoadData(library: Out<LibraryHandle>, image: Address) =>
        library.set_with(|| LibraryHandle::load(Image::in_memory(image)?));
    "hip_7.2" hipLibraryLoadFromFile(library: Out<LibraryHandle>, path: Text) => {
        let loaded = library.set_with(|| LibraryHandle::load(Image::from_file(path.get()?)?));
        loaded.map_err(|error| if error == Error::FileNotFound { Error::InvalidValue } else { error })
    };
    "hip_7.2" hipLibraryUnload(library: LibraryHandle) => library.unload();

    "hip_7.2" hipLibraryGetKernel(kernel: Out<FunctionHandle>, library: LibraryHandle, name: Text) => {
        let module = &library.on_current_device()?.module;
        kernel.set_with(|| module.kernel(&name.get()?.to_string_lossy())?.handle())
    };
    "hip_7.2" hipLibraryGetKernelCount(count: Out<c_uint>, library: LibraryHandle) =>
        count.set(library.on_current_device()?.module.kernel_names().len() as c_uint);
    "hip_7.2" hipLibraryEnumerateKernels(
        kernels: Out<FunctionHandle>, capacity: c_uint, library: LibraryHandle
    ) => {
        let module = &library.on_current_device()?.module;
        let names = module.kernel_names().into_iter().take(capacity as usize);
        let handles: Result<Vec<_>> = names.map(|name| module.kernel(&name)?.handle()).collect();
        kernels.set_all(&handles?)
    };
    "hip_7.2" hipKernelGetLibrary(library: Out<LibraryHandle>, kernel: FunctionHandle) =>
        valid(!kernel.is_null()).and_then(|()| library.set(LibraryHandle::holding(&*kernel.get()?)?));
    "hip_7.2" hipKernelGetName(name: Out<*const c_char>, kernel: FunctionHandle) =>
        valid(!kernel.is_null()).and_then(|()| name.set(kernel.get()?.name().as_ptr()));
}
