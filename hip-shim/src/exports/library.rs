//! Libraries. Their options have no effect.

use super::declare::*;
use crate::device::current_device;
use crate::lookup::Lookup;
use crate::modules::{DynamicModule, Image, Library};
use crate::platform::HIP;
use crate::prelude::*;

exports! {
    hipLibraryLoadData(library: Out<LibraryHandle>, image: Address, ..) =>
        library.set_with(|| load(Image::in_memory(image)?));
    hipLibraryLoadFromFile(library: Out<LibraryHandle>, path: Text, ..) => {
        let loaded = library.set_with(|| load(Image::from_file(path.get()?)?));
        loaded.map_err(|error| if error == Error::FileNotFound { Error::InvalidValue } else { error })
    };
    #[skipped_in_child]
    hipLibraryUnload(library: LibraryHandle) =>
        HIP.libraries.remove(library).ok_or(Error::InvalidHandle)?.unload();

    hipLibraryGetKernel(kernel: Out<FunctionHandle>, library: LibraryHandle, name: Text) => {
        let module = &on_current_device(library)?.module;
        kernel.set_with(|| module.kernel(&name.get()?.to_string_lossy())?.handle())
    };
    hipLibraryGetKernelCount(count: Out<c_uint>, library: LibraryHandle) =>
        count.set(on_current_device(library)?.module.kernel_names().len() as c_uint);
    hipLibraryEnumerateKernels(
        kernels: Out<FunctionHandle>, capacity: c_uint, library: LibraryHandle
    ) => {
        let module = &on_current_device(library)?.module;
        let names = module.kernel_names().into_iter().take(capacity as usize);
        let handles: Result<Vec<_>> = names.map(|name| module.kernel(&name)?.handle()).collect();
        kernels.set_all(&handles?)
    };
    hipKernelGetLibrary(library: Out<LibraryHandle>, kernel: FunctionHandle) => {
        let kernel = valid(!kernel.is_null()).and(kernel.get())?;
        let found = HIP.libraries.entries().into_iter().find(|(_, it)| it.holds(&kernel));
        library.set(found.ok_or(Error::InvalidHandle)?.0)
    };
    hipKernelGetName(name: Out<*const c_char>, kernel: FunctionHandle) =>
        valid(!kernel.is_null()).and_then(|()| name.set(kernel.get()?.name().as_ptr()));
}

fn load(image: Image) -> Result<LibraryHandle> {
    HIP.libraries.insert(Library::new(image))
}

fn on_current_device(library: LibraryHandle) -> Result<Arc<DynamicModule>> {
    valid(!library.is_null()).and(library.get())?.on(&HIP.copier, current_device()?)
}
