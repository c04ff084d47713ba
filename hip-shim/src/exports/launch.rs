//! Launches.

use super::declare::*;
use crate::calls::launch::{Configuration, Entry, Request, launch_on_each};
use crate::device::devices;
use crate::launch::{Shape, Source, sides};
use crate::prelude::*;

type Pointers = In<In<u8>>;

exports! {
    hipLaunchKernel(
        kernel: Address, blocks: dim3, block: dim3, arguments: Pointers, dynamic_lds: usize,
        stream: StreamHandle
    ) => {
        let shape = Shape::from_dimensions(blocks, block, dynamic_lds)?;
        Request::registered(kernel, shape, Source::Pointers(arguments), stream)?.enqueue()
    };
    hipExtLaunchKernel(
        kernel: Address, blocks: dim3, block: dim3, arguments: Pointers, dynamic_lds: usize,
        stream: StreamHandle, start: EventHandle, end: EventHandle, flags: c_uint
    ) => {
        let shape = Shape::from_dimensions(blocks, block, dynamic_lds)?;
        Request::registered(kernel, shape, Source::Pointers(arguments), stream)?
            .with_flags(flags)
            .enqueue_between(start, end)
    };
    hipLaunchKernelExC(config: In<hipLaunchConfig_t>, kernel: Address, arguments: Pointers) => {
        ensure(!kernel.is_null(), Error::InvalidDeviceFunction)?;
        let config = config.read().map_err(|_| Error::InvalidConfiguration)?;
        Request::from_config(&config, kernel, Source::Pointers(arguments))?.enqueue()
    };
    hipLaunchCooperativeKernel(
        kernel: Address, blocks: dim3, block: dim3, arguments: Pointers, dynamic_lds: c_uint,
        stream: StreamHandle
    ) => {
        let shape = Entry::Cooperative.shape(sides(blocks), sides(block), dynamic_lds as usize, stream)?;
        Request::registered(kernel, shape, Source::Pointers(arguments), stream)?.cooperative()?.enqueue()
    };

    hipModuleLaunchKernel(
        function: FunctionHandle, blocks_x: u32, blocks_y: u32, blocks_z: u32, block_x: u32,
        block_y: u32, block_z: u32, dynamic_lds: u32, stream: StreamHandle, arguments: Pointers,
        extra: Pointers
    ) => {
        let (blocks, block) = ([blocks_x, blocks_y, blocks_z], [block_x, block_y, block_z]);
        let shape = Entry::Module.shape(blocks, block, dynamic_lds as usize, stream)?;
        Request::function(function, shape, Source::either(arguments, extra), stream)?.enqueue()
    };
    hipModuleLaunchCooperativeKernel(
        function: FunctionHandle, blocks_x: u32, blocks_y: u32, blocks_z: u32, block_x: u32,
        block_y: u32, block_z: u32, dynamic_lds: u32, stream: StreamHandle, arguments: Pointers
    ) => {
        let (blocks, block) = ([blocks_x, blocks_y, blocks_z], [block_x, block_y, block_z]);
        let shape = Entry::ModuleCooperative.shape(blocks, block, dynamic_lds as usize, stream)?;
        Request::function(function, shape, Source::Pointers(arguments), stream)?
            .cooperative()?
            .enqueue()
    };
    hipExtModuleLaunchKernel(
        function: FunctionHandle, items_x: u32, items_y: u32, items_z: u32, block_x: u32,
        block_y: u32, block_z: u32, dynamic_lds: usize, stream: StreamHandle, arguments: Pointers,
        extra: Pointers, start: EventHandle, end: EventHandle, flags: c_uint
    ) => {
        let (items, block) = ([items_x, items_y, items_z], [block_x, block_y, block_z]);
        let shape = Shape::from_items(items, block, dynamic_lds)?;
        Request::function(function, shape, Source::either(arguments, extra), stream)?
            .with_flags(flags)
            .enqueue_between(start, end)
    };
    hipHccModuleLaunchKernel(
        function: FunctionHandle, items_x: u32, items_y: u32, items_z: u32, block_x: u32,
        block_y: u32, block_z: u32, dynamic_lds: usize, stream: StreamHandle, arguments: Pointers,
        extra: Pointers, start: EventHandle, end: EventHandle
    ) => {
        let (items, block) = ([items_x, items_y, items_z], [block_x, block_y, block_z]);
        let shape = Shape::from_items(items, block, dynamic_lds)?;
        Request::function(function, shape, Source::either(arguments, extra), stream)?
            .enqueue_between(start, end)
    };
    hipDrvLaunchKernelEx(
        config: In<HIP_LAUNCH_CONFIG>, function: FunctionHandle, arguments: Pointers,
        extra: Pointers
    ) => {
        Request::from_driver_config(&config.read()?, function, Source::either(arguments, extra))?
            .enqueue()
    };

    hipExtLaunchMultiKernelMultiDevice(grids: In<hipLaunchParams>, count: c_int, flags: c_uint) =>
        on_each_device(grids, count, flags, Request::from_parameters);
    hipLaunchCooperativeKernelMultiDevice(
        grids: In<hipLaunchParams>, count: c_int, flags: c_uint
    ) => on_each_device(grids, count, flags, |grid| Request::from_parameters(grid)?.cooperative());
    hipModuleLaunchCooperativeKernelMultiDevice(
        grids: In<hipFunctionLaunchParams>, count: c_int, flags: c_uint
    ) => {
        on_each_device(grids, count, flags, |grid| {
            Request::from_function_parameters(grid)?.cooperative()
        })
    };

    hipConfigureCall(blocks: dim3, block: dim3, dynamic_lds: usize, stream: StreamHandle) =>
        Configuration::push(blocks, block, dynamic_lds, stream);
    hipSetupArgument(value: In<u8>, size: usize, offset: usize) =>
        Configuration::set_argument(value.slice(size)?, offset);
    hipLaunchByPtr(kernel: Address) => {
        let call = Configuration::pop()?;
        let (blocks, block) = (sides(call.blocks), sides(call.block));
        let shape = Entry::Module.shape(blocks, block, call.dynamic_lds, call.stream)?;
        Request::registered(kernel, shape, Source::Packed(&call.arguments), call.stream)?.enqueue()
    };

    #[local_call]
    __hipPushCallConfiguration(
        blocks: dim3, block: dim3, dynamic_lds: usize, stream: StreamHandle
    ) => Configuration::push(blocks, block, dynamic_lds, stream);
    #[local_call]
    __hipPopCallConfiguration(
        blocks: Out<dim3>, block: Out<dim3>, dynamic_lds: Out<usize>, stream: Out<StreamHandle>
    ) => {
        let call = Configuration::pop()?;
        blocks
            .set(call.blocks)
            .and(block.set(call.block))
            .and(dynamic_lds.set(call.dynamic_lds))
            .and(stream.set(call.stream))
    };
}

fn on_each_device<Grid: Copy>(
    grids: In<Grid>,
    count: c_int,
    flags: c_uint,
    request: impl Fn(&Grid) -> Result<Request>,
) -> Result {
    let devices = devices()?.len();
    let count =
        usize::try_from(count).ok().filter(|count| *count <= devices).ok_or(Error::InvalidValue)?;
    launch_on_each(grids.slice(count)?.iter().map(request).collect::<Result<_>>()?, flags)
}
