//! All that HIP knows about the address space that the host and the GPUs share.

use std::collections::BTreeMap;

use wavehost_host::AddressMap;

use super::allocation::{Allocation, Backing, Kind, Origin};
use super::ledger::Ledger;
use super::mappings::{Mappings, Physical};
use super::planned::{GraphMemory, PlannedBlock};
use super::pool::Pools;
use super::staging::StagingPool;
use crate::device::{Device, PerDevice, devices, started_devices};
use crate::hsa;
use crate::prelude::*;

pub struct Memory {
    pub ledger: Ledger,
    pub mappings: RwLock<Mappings, rank::Mappings>,
    pub physical: Table<PhysicalHandle, Physical>,
    /// Other processes' allocations, with how many more times each has been opened than closed.
    pub opened: Mutex<BTreeMap<Origin, (Weak<Allocation>, usize)>, rank::Opened>,
    pub pools: Pools,
    pub of_graphs: PerDevice<GraphMemory>,
    pub staging: StagingPool,
}

impl Memory {
    pub const fn new() -> Self {
        Self {
            ledger: Ledger::new(),
            mappings: RwLock::new(Mappings {
                reservations: AddressMap::new(),
                windows: AddressMap::new(),
            }),
            physical: Table::new(),
            opened: Mutex::new(BTreeMap::new()),
            pools: Pools::new(),
            of_graphs: PerDevice::new(),
            staging: StagingPool::new(),
        }
    }

    /// What holds `address`: an allocation in the ledger, device memory that HIP did not allocate,
    /// or mappings, if there are enough in a row to hold `size` bytes.
    pub fn find_spanning(&self, address: Address, size: usize) -> Option<Arc<Allocation>> {
        let own =
            self.ledger.find_holding(address, size.max(1)).or_else(|| self.ledger.find(address));
        own.or_else(|| self.mappings.read().find(address, size.max(1))).or_else(|| {
            let (base, size, owner) = hsa::foreign_allocation(address)?;
            let device = started_devices().iter().find(|device| device.agent == owner)?;
            Some(Arc::new(Allocation::new(base, size, Kind::Device, device, Backing::Borrowed)))
        })
    }

    /// The allocation that holds all `size` bytes at `address`.
    pub fn find_range(&self, address: Address, size: usize) -> Result<Arc<Allocation>> {
        devices()?;
        self.find_spanning(address, size)
            .filter(|it| it.holds(address, size))
            .ok_or(Error::InvalidValue)
    }

    /// Reserves the addresses of what a graph's node is to allocate.
    pub fn plan(&'static self, device: &'static Device, size: usize) -> Result<Arc<PlannedBlock>> {
        self.of_graphs.of(device).plan(&self.ledger, device, size)
    }

    /// The block that starts at `address`.
    pub fn planned_at(&self, address: Address) -> Option<Arc<PlannedBlock>> {
        self.of_graphs.iter().find_map(|memory| memory.block_at(address))
    }

    /// Maps memory at a block's addresses, unless some is there.
    pub fn commit(&self, block: &Arc<PlannedBlock>) -> Result {
        if block.pages.are_mapped() {
            return Ok(());
        }
        let (device, size) = (block.pages.device, block.pages.size);
        let make =
            || self.pools.with_room(device, size, || hsa::Physical::new(device.pools.device, size));
        block.allocate(block.pages.need_memory().then(make).transpose()?)
    }

    /// Releases all that the program allocated while `device` was current. That must be idle.
    pub fn reset(&self, device: &Device) {
        for allocation in self.ledger.all_on(device) {
            if !matches!(allocation.backing, Backing::Borrowed | Backing::Planned(_)) {
                self.ledger.withdraw(allocation.base);
            }
        }
        self.pools.reset(device);
        self.of_graphs.of(device).reset();
    }
}
