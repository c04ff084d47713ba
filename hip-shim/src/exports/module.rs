//! Modules, and questions about their kernels and variables.

use std::ptr;

use super::declare::*;
use crate::calls::capture;
use crate::code::Kernel;
use crate::device::{check_bank_size, check_cache_preference, current_device};
use crate::forked::check_not_forked;
use crate::launch::occupancy;
use crate::lookup::Lookup;
use crate::modules::{DynamicModule, Image};
use crate::platform::HIP;
use crate::prelude::*;

exports! {
    hipModuleLoad(module: Out<ModuleHandle>, path: Text) =>
        module.set_with(|| load(Image::from_file(path.get()?)?));
    hipModuleLoadFatBinary,
    hipModuleLoadData(module: Out<ModuleHandle>, image: Address) =>
        module.set_with(|| load(Image::in_memory(image)?));
    hipModuleLoadDataEx(
        module: Out<ModuleHandle>, image: Address, _count: c_uint, _options: Address,
        _values: Address
    ) => module.set_with(|| load(Image::in_memory(image)?));
    #[skipped_in_child]
    hipModuleUnload(module: ModuleHandle) => {
        ensure(!module.is_null(), Error::InvalidHandle)?;
        if from_hip_7() {
            capture::forbid_unsafe_call()?;
        }
        // A library's module lasts as long as the library.
        ensure(module.get_or(Error::NotFound)?.lent_as.get().is_none(), Error::IllegalState)?;
        HIP.modules.remove(module).ok_or(Error::NotFound)?.unload()
    };
    hipModuleGetFunction(function: Out<FunctionHandle>, module: ModuleHandle, name: Text) => {
        function
            .set_with(|| name.name().and_then(|name| module.get()?.module.kernel(name)?.handle()))
    };
    hipModuleGetFunctionCount(count: Out<c_uint>, module: ModuleHandle) =>
        count.set(module.get()?.module.kernel_names().len() as c_uint);
    hipModuleEnumerateFunctions(
        functions: Out<FunctionHandle>, capacity: c_uint, module: ModuleHandle
    ) => functions.required()?.set_all(&module.get()?.functions(capacity as usize)?);
    hipModuleGetGlobal(
        address: Out<Address>, size: Out<usize>, module: ModuleHandle, name: Text
    ) => {
        valid(!address.is_null() || !size.is_null())?;
        let variable = name.name().and_then(|name| module.get()?.variable(name))?;
        address.offer(variable.address).and(size.offer(variable.size))
    };

    hipGetSymbolAddress(address: Out<Address>, symbol: Address) =>
        address.set_with(|| Ok(HIP.registry.variable(symbol, current_device()?)?.address));
    hipGetSymbolSize(size: Out<usize>, symbol: Address) =>
        size.set_with(|| Ok(HIP.registry.variable(symbol, current_device()?)?.size));
    hipGetFuncBySymbol(function: Out<FunctionHandle>, kernel: Address) =>
        function.set(registered(kernel)?.handle()?);

    hipFuncGetAttributes(attributes: Out<hipFuncAttributes>, kernel: Address) =>
        attributes.set_with(|| Ok(registered(kernel)?.attributes()));
    hipFuncGetAttribute(
        value: Out<c_int>, attribute: hipFunction_attribute, function: FunctionHandle
    ) => value.set_with(|| function.get()?.attribute(attribute));
    hipFuncSetAttribute(kernel: Address, attribute: hipFuncAttribute, value: c_int) =>
        registered(kernel)?.set_attribute(attribute, value);
    hipFuncSetCacheConfig(kernel: Address, preference: hipFuncCache_t) =>
        registered(kernel).and(check_cache_preference(preference));
    hipFuncSetSharedMemConfig(kernel: Address, banks: hipSharedMemConfig) =>
        registered(kernel).and(check_bank_size(banks));

    hipOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: Out<c_int>, kernel: Address, block_size: c_int, dynamic_lds: usize
    ) => active_blocks(blocks, registered(kernel), block_size, dynamic_lds, hipOccupancyDefault);
    hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks: Out<c_int>, kernel: Address, block_size: c_int, dynamic_lds: usize, flags: c_uint
    ) => active_blocks(blocks, registered(kernel), block_size, dynamic_lds, flags);
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: Out<c_int>, kernel: Address, block_size: c_int, dynamic_lds: usize
    ) => active_blocks(blocks, function(kernel), block_size, dynamic_lds, hipOccupancyDefault);
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks: Out<c_int>, kernel: Address, block_size: c_int, dynamic_lds: usize, flags: c_uint
    ) => active_blocks(blocks, function(kernel), block_size, dynamic_lds, flags);
    hipOccupancyMaxPotentialBlockSize(
        blocks: Out<c_int>, block_size: Out<c_int>, kernel: Address, dynamic_lds: usize,
        limit: c_int
    ) => best_launch(blocks, block_size, registered(kernel), dynamic_lds, limit, hipOccupancyDefault);
    hipModuleOccupancyMaxPotentialBlockSize(
        blocks: Out<c_int>, block_size: Out<c_int>, kernel: Address, dynamic_lds: usize,
        limit: c_int
    ) => best_launch(blocks, block_size, function(kernel), dynamic_lds, limit, hipOccupancyDefault);
    hipModuleOccupancyMaxPotentialBlockSizeWithFlags(
        blocks: Out<c_int>, block_size: Out<c_int>, kernel: Address, dynamic_lds: usize,
        limit: c_int, flags: c_uint
    ) => best_launch(blocks, block_size, function(kernel), dynamic_lds, limit, flags);
    hipOccupancyAvailableDynamicSMemPerBlock(
        dynamic_lds: Out<usize>, kernel: Address, blocks: c_int, block_size: c_int
    ) => {
        valid(blocks > 0 && block_size > 0)?;
        dynamic_lds.set_with(|| occupancy::available_lds(&*registered(kernel)?, blocks, block_size))
    };
}

plain_exports! {
    hipKernelNameRef(function: FunctionHandle) -> *const c_char =>
        Ok(function.get()?.name().as_ptr()),
        else ptr::null();
    hipKernelNameRefByPtr(kernel: Address, stream: StreamHandle) -> *const c_char => {
        check_not_forked()?;
        Ok(HIP.registry.kernel(kernel, stream.get()?.device)?.name().as_ptr())
    }, else ptr::null();
}

fn load(image: Image) -> Result<ModuleHandle> {
    HIP.modules.insert(Arc::new(DynamicModule::load(&HIP.copier, &image, current_device()?, None)?))
}

fn registered(kernel: Address) -> Result<Arc<Kernel>> {
    HIP.registry.kernel(kernel, current_device()?)
}

/// For the calls that take a function handle, where null is merely an invalid value.
fn function(handle: Address) -> Result<Arc<Kernel>> {
    registered(handle.non_null()?)
}

fn active_blocks(
    blocks: Out<c_int>,
    kernel: Result<Arc<Kernel>>,
    block_size: c_int,
    dynamic_lds: usize,
    flags: c_uint,
) -> Result {
    valid(!blocks.is_null() && flags <= hipOccupancyDisableCachingOverride)?;
    blocks.set(occupancy::active_blocks(&*kernel?, block_size, dynamic_lds)?)
}

fn best_launch(
    blocks: Out<c_int>,
    block_size: Out<c_int>,
    kernel: Result<Arc<Kernel>>,
    dynamic_lds: usize,
    limit: c_int,
    flags: c_uint,
) -> Result {
    valid(
        !blocks.is_null() && !block_size.is_null() && flags <= hipOccupancyDisableCachingOverride,
    )?;
    let best = occupancy::best_launch(&*kernel?, dynamic_lds, limit);
    blocks.set(best.0).and(block_size.set(best.1))
}
