//! Libraries. One is a module on the device that was current, and its options have no effect.

use std::ffi::{c_char, c_uint};

use crate::code::FunctionHandle;
use crate::code::dynamic::{self, ModuleHandle};
use crate::error::{Error, Result, valid};
use crate::ffi::{Address, Out, Text};

exports! {
    "hip_7.2" hipLibraryLoadData(library: Out<ModuleHandle>, image: Address) =>
        library.set_with(|| dynamic::load_from_memory(image));
    "hip_7.2" hipLibraryLoadFromFile(library: Out<ModuleHandle>, path: Text) => {
        let loaded = library.set_with(|| dynamic::load_file(path.get()?));
        loaded.map_err(|error| if error == Error::FileNotFound { Error::InvalidValue } else { error })
    };
    "hip_7.2" hipLibraryUnload(library: ModuleHandle) => library.unload();

    "hip_7.2" hipLibraryGetKernel(kernel: Out<FunctionHandle>, library: ModuleHandle, name: Text) => {
        valid(!library.is_null())?;
        kernel.set_with(|| library.get()?.module.kernel(&name.get()?.to_string_lossy())?.handle())
    };
    "hip_7.2" hipLibraryGetKernelCount(count: Out<c_uint>, library: ModuleHandle) => {
        valid(!library.is_null())?;
        count.set(library.get()?.module.kernel_names().len() as c_uint)
    };
    "hip_7.2" hipLibraryEnumerateKernels(
        kernels: Out<FunctionHandle>, capacity: c_uint, library: ModuleHandle
    ) => {
        valid(!library.is_null())?;
        let module = &library.get()?.module;
        let names = module.kernel_names().into_iter().take(capacity as usize);
        let handles: Result<Vec<_>> = names.map(|name| module.kernel(&name)?.handle()).collect();
        kernels.set_all(&handles?)
    };
    "hip_7.2" hipKernelGetLibrary(library: Out<ModuleHandle>, kernel: FunctionHandle) =>
        valid(!kernel.is_null()).and_then(|()| library.set(ModuleHandle::holding(&*kernel.get()?)?));
    "hip_7.2" hipKernelGetName(name: Out<*const c_char>, kernel: FunctionHandle) =>
        valid(!kernel.is_null()).and_then(|()| name.set(kernel.get()?.name().as_ptr()));
}
