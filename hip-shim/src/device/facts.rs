//! What programs ask about a device, beyond what HIP itself needs to know.
//!
//! HSA is asked once, as HIP starts, since a forked child can no longer ask it.

use wavehost_abi::hsa::{HSA_AMD_LINK_INFO_TYPE_XGMI, HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU};

use super::hardware::HsaPools;
use crate::hsa::{self, Agent, Attribute};
use crate::prelude::*;

/// A PCI address: domain, bus, device and function.
pub type PciId = [u32; 4];

pub struct Facts {
    pub name: String,
    pub pci_id: PciId,
    pub revision: c_int,
    pub is_integrated: bool,
    pub clock_khz: c_int,
    pub memory_clock_khz: c_int,
    pub memory_bus_width: c_int,
    pub l2_size: c_int,
    /// The registers that flush the host's writes to memory, and to registers.
    pub hdp_flush: [Address; 2],
    pub has_large_bar: bool,
    pub has_host_atomics: bool,
    /// Whether XGMI joins it to the host, whose writes to its memory then keep their order.
    pub is_coherent_with_host: bool,
    pub has_virtual_memory: bool,
    pub has_dmabufs: bool,
    pub reaches_pageable_memory: bool,
    /// Whether the host can use managed memory that is on the device without moving it.
    pub has_direct_host_access: bool,
    // An old HSA does not know these.
    pub wall_clock_khz: Result<u32>,
    pub host_node: Result<u32>,
    pub xccs: Result<u32>,
    pub chip_id: Result<u32>,
}

impl Facts {
    pub fn query(agent: Agent, cpu: Agent, pools: &HsaPools) -> Result<Self> {
        let number = |attribute| agent.get::<u32>(attribute).map(|value| value as c_int);
        let (domain, place) =
            (agent.get(Attribute::PCI_DOMAIN)?, agent.get(Attribute::PCI_LOCATION)?);
        let memory_properties = agent.get(Attribute::MEMORY_PROPERTIES).unwrap_or_default();
        let host_links = agent.links_to(pools.host_fine)?;
        Ok(Self {
            name: agent.text(Attribute::PRODUCT_NAME)?,
            pci_id: [domain, place >> 8 & 0xff, place >> 3 & 0x1f, place & 7],
            revision: number(Attribute::ASIC_REVISION)?,
            // The constant is the bit's position.
            is_integrated: memory_properties[0] >> HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU & 1 != 0,
            clock_khz: number(Attribute::CLOCK_MHZ)? * 1000,
            memory_clock_khz: number(Attribute::MEMORY_CLOCK_MHZ)? * 1000,
            memory_bus_width: number(Attribute::MEMORY_BUS_WIDTH)?,
            l2_size: agent.get(Attribute::CACHE_SIZES)?[1] as c_int,
            hdp_flush: agent.get(Attribute::HDP_FLUSH_REGISTERS).unwrap_or_default().map(Address),
            has_large_bar: cpu.can_reach(pools.device),
            has_host_atomics: host_links.iter().all(|link| link.atomic_support_64bit),
            is_coherent_with_host: host_links
                .first()
                .is_some_and(|link| link.link_type == HSA_AMD_LINK_INFO_TYPE_XGMI),
            reaches_pageable_memory: hsa::shares_all_memory(),
            has_direct_host_access: agent
                .get(Attribute::DIRECT_HOST_ACCESS)
                .is_ok_and(|it| it != 0),
            has_virtual_memory: hsa::has_virtual_memory(),
            has_dmabufs: hsa::has_dmabufs(),
            wall_clock_khz: agent.get(Attribute::WALL_CLOCK_HZ).map(|hz| (hz / 1000) as u32),
            host_node: cpu.get(Attribute::NODE),
            xccs: agent.get(Attribute::XCCS),
            chip_id: agent.get(Attribute::CHIP_ID),
        })
    }
}
