//! Libraries and their kernels. A library's options have no effect.

use super::declare::*;
use crate::calls::library::{holding, kernel_for};
use crate::code::{Kernel, Variable};
use crate::device::{check_cache_preference, current_device, device};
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
        HIP.libraries.remove(library).ok_or(Error::InvalidHandle)?.unload(&HIP.modules);

    hipLibraryGetKernel(kernel: Out<FunctionHandle>, library: LibraryHandle, name: Text) => {
        let module = &on_current_device(library)?.module;
        kernel.set_with(|| module.kernel(&name.get()?.to_string_lossy())?.handle())
    };
    hipLibraryGetKernelCount(count: Out<c_uint>, library: LibraryHandle) =>
        count.set(on_current_device(library)?.module.kernel_names().len() as c_uint);
    hipLibraryEnumerateKernels(
        kernels: Out<FunctionHandle>, capacity: c_uint, library: LibraryHandle
    ) => kernels.set_all(&on_current_device(library)?.functions(capacity as usize)?);
    hipLibraryGetModule(module: Out<ModuleHandle>, library: LibraryHandle) => module.set_with(|| {
        let loaded = library.get().and(on_current_device(library))?;
        loaded.lent_as.get_or_try_init(|| HIP.modules.insert(loaded.clone())).copied()
    });
    hipLibraryGetGlobal(
        address: Out<Address>, size: Out<usize>, library: LibraryHandle, name: Text
    ) => report_variable(address, size, library, name, DynamicModule::variable);
    hipLibraryGetManaged(
        address: Out<Address>, size: Out<usize>, library: LibraryHandle, name: Text
    ) => report_variable(address, size, library, name, |module, name| {
        module.managed_variable(name).ok_or(Error::NotFound)
    });

    hipKernelGetLibrary(library: Out<LibraryHandle>, kernel: FunctionHandle) =>
        library.set(holding(&*find(kernel)?).ok_or(Error::InvalidHandle)?.0);
    hipKernelGetName(name: Out<*const c_char>, kernel: FunctionHandle) =>
        name.set(find(kernel)?.name().as_ptr());
    hipKernelGetFunction(function: Out<FunctionHandle>, kernel: FunctionHandle) =>
        function.set_with(|| kernel_for(find(kernel)?, current_device()?)?.handle());
    hipKernelGetParamInfo(
        kernel: FunctionHandle, index: usize, offset: Out<usize>, size: Out<usize>
    ) => {
        let kernel = find(kernel)?;
        let argument = kernel.metadata.explicit_arguments().nth(index).ok_or(Error::InvalidValue)?;
        offset.set(argument.offset as usize).and_then(|()| size.offer(argument.size as usize))
    };
    hipKernelGetAttribute(
        value: Out<c_int>, attribute: hipFunction_attribute, kernel: FunctionHandle, id: c_int
    ) => value.set_with(|| {
        let kernel = on_device(kernel, id)?;
        match attribute {
            // Unlike `hipFuncGetAttribute`, it gives what was set.
            HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => {
                Ok(kernel.attributes().maxDynamicSharedSizeBytes)
            }
            _ => kernel.attribute(attribute),
        }
    });
    // The two enumerations give the same numbers to the attributes that can be set.
    hipKernelSetAttribute(
        attribute: hipFunction_attribute, value: c_int, kernel: FunctionHandle, id: c_int
    ) => valid(!kernel.is_null()).and_then(|()| set_attribute(kernel, attribute, value, id));
    hipKernelSetAttributeForDevice(
        kernel: FunctionHandle, attribute: hipFuncAttribute, value: c_int, id: c_int
    ) => set_attribute(kernel, attribute, value, id);
    hipKernelSetCacheConfig(kernel: FunctionHandle, preference: hipFuncCache_t, id: c_int) =>
        on_device(kernel, id).and(check_cache_preference(preference));
}

fn load(image: Image) -> Result<LibraryHandle> {
    HIP.libraries.insert(Library::new(image))
}

fn on_current_device(library: LibraryHandle) -> Result<Arc<DynamicModule>> {
    valid(!library.is_null()).and(library.get())?.on(&HIP.copier, current_device()?)
}

fn report_variable(
    address: Out<Address>,
    size: Out<usize>,
    library: LibraryHandle,
    name: Text,
    find: impl FnOnce(&DynamicModule, &str) -> Result<Variable>,
) -> Result {
    let name = valid(!address.is_null() || !size.is_null()).and(name.name())?;
    let variable = find(&*library.get().and(on_current_device(library))?, name)?;
    address.offer(variable.address).and(size.offer(variable.size))
}

/// For the calls in which null is merely an invalid value.
fn find(kernel: FunctionHandle) -> Result<Arc<Kernel>> {
    valid(!kernel.is_null()).and(kernel.get())
}

fn on_device(kernel: FunctionHandle, id: c_int) -> Result<Arc<Kernel>> {
    let (kernel, device) = (kernel.get()?, device(id)?);
    let kernel = kernel_for(kernel, device)?;
    ensure(kernel.device() == device, Error::InvalidDevice).map(|()| kernel)
}

fn set_attribute(kernel: FunctionHandle, attribute: c_uint, value: c_int, id: c_int) -> Result {
    let kernel = on_device(kernel, id)?;
    let settable =
        [hipFuncAttributeMaxDynamicSharedMemorySize, hipFuncAttributePreferredSharedMemoryCarveout];
    valid(settable.contains(&attribute)).and_then(|()| kernel.set_attribute(attribute, value))
}
