//! Driver-style contexts.

use super::declare::*;
use crate::calls::{enable_peer, finish, is_active};
use crate::device::context::Context;
use crate::device::{context, current_device, device, peer};
use crate::prelude::*;

exports! {
    hipCtxCreate(context: Out<Context>, flags: c_uint, id: c_int) =>
        context.set_with(|| context::create(flags, id));
    #[skipped_in_child]
    hipCtxDestroy(context: Context) => context::destroy(context);
    hipCtxPushCurrent(context: Context) => context.device().map(context::push);
    hipCtxPopCurrent(context: Out<Context>) => context.offer(context::pop()?);
    hipCtxSetCurrent(context: Context) => context::set_current(context);
    hipCtxGetCurrent(context: Out<Context>) => context.set(Context::of(current_device()?));
    hipCtxGetDevice(id: Out<c_int>) => id.set(current_device()?.id());
    hipCtxGetFlags(flags: Out<c_uint>) => flags.set(current_device()?.flags());
    hipCtxGetApiVersion(_context: Context, version: Out<c_int>) =>
        version.set(crate::version::told());
    hipCtxSynchronize() => finish(current_device()?);
    hipCtxEnablePeerAccess(owner: Context, flags: c_uint) =>
        valid(flags == 0).and_then(|()| enable_peer(current_device()?, owner.device()?));
    hipCtxDisablePeerAccess(owner: Context) => peer::disable(current_device()?, owner.device()?);

    // The primary context lasts as long as the process, so there is nothing to count or to reset.
    hipDevicePrimaryCtxRetain(context: Out<Context>, id: c_int) =>
        context.set(Context::of(device(id)?));
    #[skipped_in_child]
    hipDevicePrimaryCtxRelease(id: c_int) => device(id).map(drop);
    #[skipped_in_child]
    hipDevicePrimaryCtxReset(_id: c_int) => current_device().map(drop);
    hipDevicePrimaryCtxSetFlags(id: c_int, flags: c_uint) => device(id)?.set_flags(flags);
    hipDevicePrimaryCtxGetState(id: c_int, flags: Out<c_uint>, active: Out<c_int>) => {
        let device = device(id)?;
        flags.offer(device.flags()).and(active.offer(is_active(device).into()))
    };
}
