//! One GPU's access to another's memory.

use wavehost_abi::hsa::{HSA_AMD_LINK_INFO_TYPE_XGMI, hsa_amd_memory_pool_link_info_t};

use super::gpu::Device;
use crate::prelude::*;

/// The NUMA distance of one XGMI hop, and of one hop of any other link.
const XGMI_HOP_DISTANCE: u32 = 15;
const OTHER_HOP_DISTANCE: u32 = 20;

impl Device {
    pub fn can_access(&self, owner: &Self) -> bool {
        self != owner && self.agent.can_reach(owner.pools.device)
    }

    /// The devices that every allocation on this one must be open to.
    pub fn peers(&self) -> Vec<&'static Self> {
        self.options.lock().peers.clone()
    }

    fn links_to(&self, owner: &Self) -> Result<Vec<hsa_amd_memory_pool_link_info_t>> {
        self.agent.links_to(owner.pools.device)
    }
}

/// Covers what is allocated from now on.
pub fn enable(device: &'static Device, owner: &Device) -> Result {
    ensure(device.can_access(owner), Error::InvalidDevice)?;
    let peers = &mut owner.options.lock().peers;
    ensure(!peers.contains(&device), Error::PeerAccessAlreadyEnabled).map(|()| peers.push(device))
}

/// Existing allocations stay mapped, as copies between the two may be using them.
pub fn disable(device: &Device, owner: &Device) -> Result {
    ensure(device.can_access(owner), Error::InvalidDevice)?;
    let peers = &mut owner.options.lock().peers;
    let index = peers.iter().position(|peer| *peer == device).ok_or(Error::PeerAccessNotEnabled)?;
    peers.remove(index);
    Ok(())
}

/// The kind of link between two devices, as HSA numbers it, and how many hops it has.
pub fn link(device: &Device, owner: &Device) -> Result<(u32, u32)> {
    let links = device.links_to(owner)?;
    let kind = links.first().ok_or(Error::InvalidHandle)?.link_type;
    let hop =
        if kind == HSA_AMD_LINK_INFO_TYPE_XGMI { XGMI_HOP_DISTANCE } else { OTHER_HOP_DISTANCE };
    Ok((kind, links.iter().map(|link| link.numa_distance).sum::<u32>() / hop))
}

pub fn attribute(device: &Device, owner: &Device, attribute: hipDeviceP2PAttr) -> Result<c_int> {
    ensure(device != owner, Error::InvalidDevice)?;
    let (accessible, links) = (device.can_access(owner), device.links_to(owner)?);
    Ok(match attribute {
        hipDevP2PAttrPerformanceRank => links.first().map_or(0, |link| link.link_type as c_int),
        hipDevP2PAttrAccessSupported => accessible.into(),
        hipDevP2PAttrNativeAtomicSupported => {
            (accessible && links.iter().all(|link| link.atomic_support_64bit)).into()
        }
        hipDevP2PAttrHipArrayAccessSupported => {
            (accessible && device.hardware.target == owner.hardware.target).into()
        }
        _ => return Err(Error::InvalidValue),
    })
}
