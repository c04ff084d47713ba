//! Devices and peers.

use std::ffi::{c_char, c_int, c_uint};

use wavehost_abi::hip::*;

use crate::device::{check_bank_size, check_cache_preference, choose, peer, with_pci_id};
use crate::entry_point;
use crate::error::valid;
use crate::ffi::{Address, In, Out, Text};
use crate::graph::capture::refuse_since_hip_7;
use crate::platform::{current_device, device, devices};
use crate::release::Release;

/// These calls look a name up as it is, whatever the headers make of it.
const UNVERSIONED: c_int = 0;

exports! {
    "hip_4.2" hipInit(flags: c_uint) => valid(flags == 0).and_then(|()| devices().map(drop));
    "hip_4.2" hipDriverGetVersion,
    "hip_4.2" hipRuntimeGetVersion(version: Out<c_int>) =>
        version.set(Release::current().version());
    "hip_6.1" hipGetProcAddress(
        name: Text, function: Out<Address>, version: c_int, flags: u64, outcome: Out<c_uint>
    ) => {
        let is_per_thread = flags == u64::from(hipEnablePerThreadDefaultStream);
        let flags = if is_per_thread && Release::current() >= Release::Hip7 { flags } else { 0 };
        entry_point::find(name.name()?, version, flags, function, outcome)
    };
    "hip_7.1" hipGetDriverEntryPoint(
        name: Text, function: Out<Address>, flags: u64, outcome: Out<c_uint>
    ) => entry_point::find(name.name()?, UNVERSIONED, flags, function, outcome);
    "hip_7.1" hipGetDriverEntryPoint_spt(
        name: Text, function: Out<Address>, flags: u64, outcome: Out<c_uint>
    ) => {
        let flags = if flags == u64::from(hipEnableDefault) {
            hipEnablePerThreadDefaultStream.into()
        } else {
            flags
        };
        entry_point::find(name.name()?, UNVERSIONED, flags, function, outcome)
    };

    "hip_4.2" hipGetDeviceCount(count: Out<c_int>) =>
        count.set(0).and_then(|()| count.set(devices()?.len() as c_int));
    "hip_4.2" hipGetDevice(id: Out<c_int>) => id.set(current_device()?.id());
    "hip_4.2" hipSetDevice(id: c_int) => device(id).map(|device| device.make_current());
    "hip_6.2" hipSetValidDevices(ids: In<c_int>, count: c_int) => {
        valid((0..=devices()?.len() as c_int).contains(&count))?;
        let preferred: Result<Vec<_>, _> =
            ids.slice(count as usize)?.iter().map(|id| device(*id)).collect();
        preferred?.first().inspect(|device| device.make_default());
        Ok(())
    };
    "hip_4.2" hipDeviceGet(found: Out<c_int>, id: c_int) => found.set_with(|| Ok(device(id)?.id()));
    "hip_4.2" hipDeviceGetByPCIBusId(id: Out<c_int>, name: Text) =>
        id.set(with_pci_id(name.name()?)?);
    "hip_6.0" hipChooseDeviceR0600(id: Out<c_int>, wanted: In<hipDeviceProp_tR0600>) =>
        id.set(choose(&wanted.read()?)?);
    "hip_4.2" hipChooseDevice,
    "hip_4.2" hipChooseDeviceR0000(id: Out<c_int>, wanted: In<hipDeviceProp_tR0000>) =>
        id.set(choose(&wanted.read()?)?);

    "hip_6.0" hipGetDevicePropertiesR0600(properties: Out<hipDeviceProp_tR0600>, id: c_int) =>
        properties.set_with(|| device(id)?.properties());
    "hip_4.2" hipGetDeviceProperties,
    "hip_4.2" hipGetDevicePropertiesR0000(properties: Out<hipDeviceProp_tR0000>, id: c_int) =>
        properties.set_with(|| device(id)?.legacy_properties());
    "hip_4.2" hipDeviceGetAttribute(
        value: Out<c_int>, attribute: hipDeviceAttribute_t, id: c_int
    ) => value.required().and_then(|value| device(id)?.attribute(attribute, value));
    "hip_4.2" hipDeviceGetName(name: Out<c_char>, capacity: c_int, id: c_int) =>
        name.set_text(&device(id)?.name()?, capacity);
    "hip_5.1" hipDeviceGetUuid(uuid: Out<hipUUID>, id: c_int) => uuid.set(device(id)?.uuid());
    "hip_4.2" hipDeviceTotalMem(size: Out<usize>, id: c_int) =>
        size.set(device(id)?.pools.device.size);
    "hip_4.2" hipDeviceComputeCapability(major: Out<c_int>, minor: Out<c_int>, id: c_int) => {
        let version = device(id)?.hardware.version;
        major.set(version.0.into()).and(minor.set(version.1.into()))
    };
    "hip_4.2" hipDeviceGetPCIBusId(name: Out<c_char>, capacity: c_int, id: c_int) => {
        let text = device(id)?.pci_name()?;
        name.set_text(&text, capacity).and(valid(text.len() < capacity as usize))
    };

    "hip_4.2" hipDeviceSynchronize() => current_device()?.finish();
    "hip_4.2" hipDeviceReset() => current_device()?.reset();
    "hip_4.2" hipGetDeviceFlags(flags: Out<c_uint>) => flags.set(current_device()?.flags());
    "hip_4.2" hipSetDeviceFlags(flags: c_uint) => current_device()?.set_schedule(flags);
    "hip_4.2" hipDeviceGetLimit(value: Out<usize>, limit: hipLimit_t) =>
        value.set_with(|| current_device()?.limit(limit));
    "hip_5.3" hipDeviceSetLimit(limit: hipLimit_t, value: usize) =>
        current_device()?.set_limit(limit, value);
    "hip_4.2" hipCtxGetCacheConfig,
    "hip_4.2" hipDeviceGetCacheConfig(preference: Out<hipFuncCache_t>) =>
        preference.set(current_device()?.cache_preference());
    "hip_4.2" hipCtxSetCacheConfig,
    "hip_4.2" hipDeviceSetCacheConfig(preference: hipFuncCache_t) =>
        check_cache_preference(preference)
            .and_then(|()| refuse_since_hip_7())
            .and_then(|()| current_device().map(|device| device.set_cache_preference(preference)));
    "hip_4.2" hipCtxGetSharedMemConfig,
    "hip_4.2" hipDeviceGetSharedMemConfig(banks: Out<hipSharedMemConfig>) =>
        banks.set(hipSharedMemBankSizeFourByte);
    "hip_4.2" hipCtxSetSharedMemConfig,
    "hip_4.2" hipDeviceSetSharedMemConfig(banks: hipSharedMemConfig) =>
        check_bank_size(banks).and_then(|()| refuse_since_hip_7());

    "hip_4.2" hipDeviceCanAccessPeer(possible: Out<c_int>, id: c_int, owner: c_int) =>
        possible.set_with(|| Ok((id != owner && device(id)?.can_access(device(owner)?)).into()));
    "hip_4.2" hipDeviceEnablePeerAccess(owner: c_int, flags: c_uint) =>
        valid(flags == 0).and_then(|()| peer::enable(current_device()?, device(owner)?));
    "hip_4.2" hipDeviceDisablePeerAccess(owner: c_int) =>
        peer::disable(current_device()?, device(owner)?);
    "hip_4.2" hipDeviceGetP2PAttribute(
        value: Out<c_int>, attribute: hipDeviceP2PAttr, id: c_int, owner: c_int
    ) => value.set_with(|| peer::attribute(device(id)?, device(owner)?, attribute));
    "hip_4.2" hipExtGetLinkTypeAndHopCount(
        id: c_int, owner: c_int, kind: Out<u32>, hops: Out<u32>
    ) => {
        valid(id >= 0 && owner >= 0 && id != owner && !kind.is_null() && !hops.is_null())?;
        let link = peer::link(device(id)?, device(owner)?)?;
        kind.set(link.0).and(hops.set(link.1))
    };
}
