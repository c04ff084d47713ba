//! Devices and peers.

use super::declare::*;
use super::entry::is_per_thread;
use crate::calls::{capture, enable_peer, finish, reset};
use crate::device::{
    check_bank_size, check_cache_preference, choose, current_device, device, devices, peer,
    with_pci_id,
};
use crate::entry_point;
use crate::platform::HIP;
use crate::prelude::*;

/// These calls look a name up as it is, whatever the headers make of it.
const UNVERSIONED: c_int = 0;

exports! {
    #[answered_in_child]
    hipInit(flags: c_uint) => valid(flags == 0).and_then(|()| devices().map(drop));
    #[answered_in_child]
    hipDriverGetVersion,
    hipRuntimeGetVersion(version: Out<c_int>) => version.set(crate::version::told());
    hipGetProcAddress(
        name: Text, function: Out<Address>, version: c_int, flags: u64, outcome: Out<c_uint>
    ) => {
        let flags = with_implied(flags);
        let is_per_thread = flags == u64::from(hipEnablePerThreadDefaultStream);
        let flags = if is_per_thread && from_hip_7() { flags } else { 0 };
        entry_point::find(name.name()?, version, flags, function, outcome)
    };
    hipGetDriverEntryPoint(
        name: Text, function: Out<Address>, flags: u64, outcome: Out<c_uint>
    ) => entry_point::find(name.name()?, UNVERSIONED, with_implied(flags), function, outcome);

    #[answered_in_child]
    hipGetDeviceCount(count: Out<c_int>) =>
        count.set(0).and_then(|()| count.set(devices()?.len() as c_int));
    #[answered_in_child]
    hipGetDevice(id: Out<c_int>) => id.set(current_device()?.id());
    #[answered_in_child]
    hipSetDevice(id: c_int) => device(id).map(|device| device.make_current());
    hipInitDevice(id: c_int, device_flags: c_uint, flags: c_uint) => {
        let device = devices().and(valid(flags <= hipInitDeviceFlagsAreValid)).and(device(id))?;
        if flags == hipInitDeviceFlagsAreValid {
            device.set_schedule(device_flags)?;
        }
        HIP.streams.null(device);
        Ok(())
    };
    hipSetValidDevices(ids: In<c_int>, count: c_int) => {
        valid((0..=devices()?.len() as c_int).contains(&count))?;
        let preferred: Result<Vec<_>, _> =
            ids.slice(count as usize)?.iter().map(|id| device(*id)).collect();
        preferred?.first().inspect(|device| device.make_default());
        Ok(())
    };
    #[answered_in_child]
    hipDeviceGet(found: Out<c_int>, id: c_int) => found.set_with(|| Ok(device(id)?.id()));
    #[answered_in_child]
    hipDeviceGetByPCIBusId(id: Out<c_int>, name: Text) => id.set(with_pci_id(name.name()?)?);
    #[answered_in_child]
    hipChooseDeviceR0600(id: Out<c_int>, wanted: In<hipDeviceProp_tR0600>) =>
        id.set(choose(&wanted.read()?)?);
    #[answered_in_child]
    hipChooseDeviceR0000(id: Out<c_int>, wanted: In<hipDeviceProp_tR0000>) =>
        id.set(choose(&wanted.read()?)?);

    #[answered_in_child]
    hipGetDevicePropertiesR0600(properties: Out<hipDeviceProp_tR0600>, id: c_int) =>
        properties.set_with(|| device(id)?.properties());
    #[answered_in_child]
    hipGetDevicePropertiesR0000(properties: Out<hipDeviceProp_tR0000>, id: c_int) =>
        properties.set_with(|| device(id)?.legacy_properties());
    #[answered_in_child]
    hipDeviceGetAttribute(value: Out<c_int>, attribute: hipDeviceAttribute_t, id: c_int) =>
        value.required().and_then(|value| device(id)?.attribute(attribute, value));
    #[answered_in_child]
    hipDeviceGetName(name: Out<c_char>, capacity: c_int, id: c_int) =>
        name.set_text(&device(id)?.name()?, capacity);
    #[answered_in_child]
    hipDeviceGetUuid(uuid: Out<hipUUID>, id: c_int) => uuid.set(device(id)?.uuid());
    #[answered_in_child]
    hipDeviceTotalMem(size: Out<usize>, id: c_int) => size.set(device(id)?.pools.device.size);
    #[answered_in_child]
    hipDeviceComputeCapability(major: Out<c_int>, minor: Out<c_int>, id: c_int) => {
        let version = device(id)?.hardware.version;
        major.set(version.0.into()).and(minor.set(version.1.into()))
    };
    #[answered_in_child]
    hipDeviceGetPCIBusId(name: Out<c_char>, capacity: c_int, id: c_int) => {
        let text = device(id)?.pci_name()?;
        name.set_text(&text, capacity).and(valid(text.len() < capacity as usize))
    };

    #[skipped_in_child]
    hipDeviceSynchronize() => finish(current_device()?);
    #[skipped_in_child]
    hipDeviceReset() => reset(current_device()?);
    hipGetDeviceFlags(flags: Out<c_uint>) => flags.set(current_device()?.flags());
    hipSetDeviceFlags(flags: c_uint) => current_device()?.set_schedule(flags);
    hipDeviceGetLimit(value: Out<usize>, limit: hipLimit_t) =>
        value.set_with(|| current_device()?.limit(limit));
    hipDeviceSetLimit(limit: hipLimit_t, value: usize) => current_device()?.set_limit(limit, value);
    hipCtxGetCacheConfig,
    hipDeviceGetCacheConfig(preference: Out<hipFuncCache_t>) =>
        preference.set(current_device()?.cache_preference());
    hipCtxSetCacheConfig,
    hipDeviceSetCacheConfig(preference: hipFuncCache_t) =>
        check_cache_preference(preference)
            .and_then(|()| capture::refuse_since_hip_7())
            .and_then(|()| current_device().map(|device| device.set_cache_preference(preference)));
    hipCtxGetSharedMemConfig,
    hipDeviceGetSharedMemConfig(banks: Out<hipSharedMemConfig>) =>
        banks.set(hipSharedMemBankSizeFourByte);
    hipCtxSetSharedMemConfig,
    hipDeviceSetSharedMemConfig(banks: hipSharedMemConfig) =>
        check_bank_size(banks).and_then(|()| capture::refuse_since_hip_7());

    hipDeviceCanAccessPeer(possible: Out<c_int>, id: c_int, owner: c_int) =>
        possible.set_with(|| Ok((id != owner && device(id)?.can_access(device(owner)?)).into()));
    hipDeviceEnablePeerAccess(owner: c_int, flags: c_uint) =>
        valid(flags == 0).and_then(|()| enable_peer(current_device()?, device(owner)?));
    hipDeviceDisablePeerAccess(owner: c_int) => peer::disable(current_device()?, device(owner)?);
    hipDeviceGetP2PAttribute(
        value: Out<c_int>, attribute: hipDeviceP2PAttr, id: c_int, owner: c_int
    ) => value.set_with(|| peer::attribute(device(id)?, device(owner)?, attribute));
    hipExtGetLinkTypeAndHopCount(id: c_int, owner: c_int, kind: Out<u32>, hops: Out<u32>) => {
        valid(id >= 0 && owner >= 0 && id != owner && !kind.is_null() && !hops.is_null())?;
        let link = peer::link(device(id)?, device(owner)?)?;
        kind.set(link.0).and(hops.set(link.1))
    };
}

/// The `_spt` variant of a look-up finds `_spt` variants, unless it is told otherwise.
fn with_implied(flags: u64) -> u64 {
    let is_implied = is_per_thread() && flags == u64::from(hipEnableDefault);
    if is_implied { hipEnablePerThreadDefaultStream.into() } else { flags }
}
