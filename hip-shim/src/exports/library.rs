//! Libraries. Their options have no effect.

use std::ffi::{c_char, c_uint};

use super::declare::*;
use crate::code::library::LibraryHandle;
use crate::code::{FunctionHandle, Image};
use crate::error::{Error, Result, valid};
use crate::ffi::{Address, Out, Text};

exports! {
    hipLibraryLoadData(library: Out<LibraryHandle>, image: Address, ..) =>
        library.set_with(|| LibraryHandle::load(Image::in_memory(image)?));
    hipLibraryLoadFromFile(library: Out<LibraryHandle>, path: Text, ..) => {
        let loaded = library.set_with(|| LibraryHandle::load(Image::from_file(path.get()?)?));
        loaded.map_err(|error| if error == Error::FileNotFound { Error::InvalidValue } else { error })
    };
    #[skipped_in_child]
    hipLibraryUnload(library: LibraryHandle) => library.unload();

    hipLibraryGetKernel(kernel: Out<FunctionHandle>, library: LibraryHandle, name: Text) => {
        let module = &library.on_current_device()?.module;
        kernel.set_with(|| module.kernel(&name.get()?.to_string_lossy())?.handle())
    };
    hipLibraryGetKernelCount(count: Out<c_uint>, library: LibraryHandle) =>
        count.set(library.on_current_device()?.module.kernel_names().len() as c_uint);
    hipLibraryEnumerateKernels(
        kernels: Out<FunctionHandle>, capacity: c_uint, library: LibraryHandle
    ) => {
        let module = &library.on_current_device()?.module;
        let names = module.kernel_names().into_iter().take(capacity as usize);
        let handles: Result<Vec<_>> = names.map(|name| module.kernel(&name)?.handle()).collect();
        kernels.set_all(&handles?)
    };
    hipKernelGetLibrary(library: Out<LibraryHandle>, kernel: FunctionHandle) =>
        valid(!kernel.is_null()).and_then(|()| library.set(LibraryHandle::holding(&*kernel.get()?)?));
    hipKernelGetName(name: Out<*const c_char>, kernel: FunctionHandle) =>
        valid(!kernel.is_null()).and_then(|()| name.set(kernel.get()?.name().as_ptr()));
}
