//! The calls that reach all that a device holds.

use super::capture;
use crate::device::{Device, peer};
use crate::error::Result;
use crate::platform::HIP;

/// Whether the program has used the device, beyond asking about it.
pub fn is_active(device: &Device) -> bool {
    HIP.streams.has_any(device) || !HIP.memory.ledger.all_on(device).is_empty()
}

pub fn enable_peer(device: &'static Device, owner: &Device) -> Result {
    peer::enable(device, owner).and_then(|()| HIP.memory.ledger.open_all(owner, device))
}

pub fn finish(device: &Device) -> Result {
    capture::forbid_device_wait(device)?;
    HIP.streams.synchronize(device)?;
    HIP.memory.pools.retirement.sweep();
    HIP.memory.pools.release_excess(device);
    Ok(())
}

/// Destroys the device's streams and allocations. Its modules stay loaded.
pub fn reset(device: &Device) -> Result {
    HIP.streams.synchronize(device)?;
    HIP.memory.pools.retirement.sweep();
    HIP.captures.leave_all(device);
    let streams = HIP.created_streams.entries().into_iter().filter(|(_, it)| it.device == device);
    streams.for_each(|(handle, _)| _ = HIP.created_streams.remove(handle));
    HIP.textures.destroy_all(device);
    HIP.memory.reset(device);
    device.reset_options();
    Ok(())
}
