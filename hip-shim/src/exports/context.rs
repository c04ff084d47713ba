//! Driver-style contexts.

use std::ffi::{c_int, c_uint};

use crate::device::context::{self, Context};
use crate::device::peer;
use crate::error::valid;
use crate::ffi::Out;
use crate::platform::{current_device, device};
use crate::release::Release;

exports! {
    "hip_4.2" hipCtxCreate(context: Out<Context>, flags: c_uint, id: c_int) =>
        context.set_with(|| context::create(flags, id));
    "hip_4.2" hipCtxDestroy(context: Context) => context::destroy(context);
    "hip_4.2" hipCtxPushCurrent(context: Context) => context.device().map(context::push);
    "hip_4.2" hipCtxPopCurrent(context: Out<Context>) => context.offer(context::pop()?);
    "hip_4.2" hipCtxSetCurrent(context: Context) => context::set_current(context);
    "hip_4.2" hipCtxGetCurrent(context: Out<Context>) =>
        context.set(Context::of(current_device()?));
    "hip_4.2" hipCtxGetDevice(id: Out<c_int>) => id.set(current_device()?.id());
    "hip_4.2" hipCtxGetFlags(flags: Out<c_uint>) => flags.set(current_device()?.flags());
    "hip_4.2" hipCtxGetApiVersion(_context: Context, version: Out<c_int>) =>
        version.set(Release::current().version());
    "hip_4.2" hipCtxSynchronize() => current_device()?.finish();
    "hip_4.2" hipCtxEnablePeerAccess(owner: Context, flags: c_uint) =>
        valid(flags == 0).and_then(|()| peer::enable(current_device()?, owner.device()?));
    "hip_4.2" hipCtxDisablePeerAccess(owner: Context) =>
        peer::disable(current_device()?, owner.device()?);

    // The primary context lasts as long as the process, so there is nothing to count or to reset.
    "hip_4.2" hipDevicePrimaryCtxRetain(context: Out<Context>, id: c_int) =>
        context.set(Context::of(device(id)?));
    "hip_4.2" hipDevicePrimaryCtxRelease(id: c_int) => device(id).map(drop);
    "hip_4.2" hipDevicePrimaryCtxReset(_id: c_int) => current_device().map(drop);
    "hip_4.2" hipDevicePrimaryCtxSetFlags(id: c_int, flags: c_uint) => device(id)?.set_flags(flags);
    "hip_4.2" hipDevicePrimaryCtxGetState(id: c_int, flags: Out<c_uint>, active: Out<c_int>) => {
        let device = device(id)?;
        flags.offer(device.flags()).and(active.offer(device.is_active().into()))
    };
}
