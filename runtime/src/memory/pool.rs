//! Pools: each is one agent's memory with one kind of coherence.

use std::sync::Arc;

use wavehost_host::sync::Mutex;
use wavehost_kfd::topology::{MemoryBank, Node};
use wavehost_kfd::uapi::AllocFlags;
use wavehost_kfd::{Buffer, GpuAddress, HostPages, PAGE_SIZE};

use super::heap::{BLOCK_SIZE, Heap};
use crate::error::require;
use crate::settings::Settings;
use crate::{Agent, Error, Extent, Gpu, Memory, Origin, Result, Runtime};

/// When one agent sees what another wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// After a system-scope release and acquire, as between dispatches.
    Coarse,
    /// While kernels run.
    Fine,
    /// While kernels run, with device-scope atomics raised to system scope.
    ExtendedFine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolKind {
    /// Host memory or VRAM, as the owner is a CPU or a GPU.
    Global(Grain),
    /// Fine-grained host memory that GPUs never cache.
    KernelArguments,
    /// A workgroup's LDS. It is described here, but only a dispatch allocates it.
    Group,
}

/// Whether an agent can use a pool's allocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Never,
    Always,
    /// After [`Extent::allow`].
    OnRequest,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MemoryOptions: u32 {
        const EXECUTABLE = 1 << 0;
        /// Fine-grained, whatever the pool.
        const COHERENT = 1 << 1;
        const UNCACHED = 1 << 2;
        /// Physically contiguous, if the driver can manage it.
        const CONTIGUOUS = 1 << 3;
    }
}

pub(crate) struct PoolState {
    kind: PoolKind,
    bank: MemoryBank,
    heap: Mutex<Heap<Arc<Buffer>>>,
}

impl PoolState {
    /// A node's pools, in the order in which ROCm lists them; programs take the first that suits.
    pub fn all_of(node: &Node, settings: &Settings) -> Vec<Self> {
        use {Grain::*, PoolKind::*};
        let gpu = &node.properties;
        let kinds = if node.is_gpu() {
            let extended = (gpu.gfx_version().major < 12).then_some(Global(ExtendedFine));
            let fine = (gpu.hive_id != 0 || settings.fine_grain_over_pcie).then_some(Global(Fine));
            [Some(Global(Coarse)), extended, fine, Some(Group)]
        } else {
            [Global(Fine), Global(ExtendedFine), KernelArguments, Global(Coarse)].map(Some)
        };
        let largest = node.memory.iter().max_by_key(|bank| bank.size_in_bytes);
        let bank = |kind| match kind {
            Group => {
                let size_in_bytes = u64::from(gpu.lds_size_in_kb) * 1024;
                MemoryBank { size_in_bytes, ..Default::default() }
            }
            _ => largest.cloned().unwrap_or_default(),
        };
        let pool = |kind| Self { kind, bank: bank(kind), heap: Mutex::new(Heap::new()) };
        kinds.into_iter().flatten().map(pool).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    pub(crate) owner: Agent,
    pub(crate) index: usize,
}

impl Agent {
    pub fn pool(self, kind: PoolKind) -> Option<Pool> {
        self.pools().find(|pool| pool.kind() == kind)
    }

    /// The agent's ordinary memory: for a GPU, its coarse-grained VRAM.
    pub fn memory(self) -> Pool {
        Pool { owner: self, index: 0 }
    }
}

impl Pool {
    fn state(self) -> &'static PoolState {
        &self.owner.state().pools[self.index]
    }

    fn runtime(self) -> &'static Runtime {
        self.owner.runtime
    }

    pub fn owner(self) -> Agent {
        self.owner
    }

    /// Its place among [`Agent::pools`].
    pub fn index(self) -> usize {
        self.index
    }

    pub fn kind(self) -> PoolKind {
        self.state().kind
    }

    pub fn bank(self) -> &'static MemoryBank {
        &self.state().bank
    }

    pub fn is_host(self) -> bool {
        self.owner.gpu().is_none()
    }

    /// The largest allocation. Host memory spills over to other NUMA nodes.
    pub fn most(self) -> u64 {
        let bytes = if self.kind() == PoolKind::Group {
            0
        } else if self.is_host() {
            let cpus = self.runtime().agents().filter(|agent| agent.gpu().is_none());
            cpus.map(|cpu| cpu.memory().bank().size_in_bytes).sum()
        } else {
            self.bank().size_in_bytes
        };
        bytes - bytes % PAGE_SIZE
    }

    /// The multiple in which allocations waste least.
    pub fn best_granule(self) -> u64 {
        if self.is_host() { PAGE_SIZE } else { BLOCK_SIZE }
    }

    pub fn access(self, agent: Agent) -> Access {
        let reachable = || match self.kind() {
            PoolKind::Group => false,
            // Peers over PCIe cannot keep VRAM coherent.
            PoolKind::Global(Grain::Fine) => {
                agent.properties().hive_id == self.owner.properties().hive_id
            }
            _ => agent.gpu().is_some() || self.bank().heap_type == MemoryBank::PUBLIC_VRAM,
        };
        match agent.gpu() {
            _ if agent == self.owner => Access::Always,
            None if self.is_host() => Access::Always,
            Some(_) if self.is_host() => Access::OnRequest,
            _ if reachable() && agent.link_to(self.owner).is_some() => Access::OnRequest,
            _ => Access::Never,
        }
    }

    pub fn reaches(self, agent: Agent) -> bool {
        self.access(agent) != Access::Never
    }

    /// Page-aligned memory that at first only the pool's owner may use. Host memory is zeroed.
    ///
    /// VRAM without options is taken from the driver in whole blocks, as AMD's runtime takes it.
    /// Kernels that read a little past a buffer have come to rely on the rest of its last block.
    pub fn allocate(self, size: u64, options: MemoryOptions) -> Result<Memory> {
        require(size > 0, "an allocation cannot be empty")?;
        if size > self.most() {
            return Err(Error::TooLarge { size, most: self.most() });
        }
        let uses_blocks = options.is_empty() && self.runtime().settings.fragments;
        // A fragment of host memory must be zeroed, which for a large one costs more than it saves.
        let largest_fragment = if self.is_host() { BLOCK_SIZE / 2 } else { BLOCK_SIZE };
        if uses_blocks
            && size <= largest_fragment
            && let Some((address, buffer)) = self.fragment(size.next_multiple_of(PAGE_SIZE))
        {
            return Ok(Memory::new(Extent::of(address, size, self, Origin::Fragment, buffer)));
        }
        let granule = if uses_blocks { self.best_granule() } else { PAGE_SIZE };
        let rounded = size.next_multiple_of(granule);
        let buffer = match self.with_room(|| self.buffer(rounded, options)) {
            Err(_) if rounded - size >= PAGE_SIZE => self.buffer(size, options),
            outcome => outcome,
        }?;
        let extent = Extent::of(buffer.address(), size, self, Origin::Whole, buffer);
        Ok(Memory::new(Extent { options, ..extent }))
    }

    /// If `allocate` fails, gives the owner's cached memory back and tries once more.
    pub(super) fn with_room<T>(self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        allocate().or_else(|_| {
            self.owner.pools().for_each(Self::trim);
            allocate()
        })
    }

    /// The GPU through which the pool's memory is allocated.
    pub(super) fn device(self) -> Gpu {
        self.owner.gpu().unwrap_or(self.runtime().home())
    }

    /// Gives the program's own memory a GPU address, with this host pool's coherence.
    ///
    /// # Safety
    /// The range must stay mapped until the result is dropped, and GPUs may write it until then.
    pub unsafe fn lock(self, host: u64, size: u64) -> Result<Memory> {
        require(self.is_host(), "only a host pool can lock memory")?;
        require(size > 0 && host.checked_add(size).is_some(), "the range is empty or wraps")?;
        let lead = host % PAGE_SIZE;
        let (gpu, flags) = (self.runtime().home().device(), self.flags(MemoryOptions::empty()));
        // SAFETY: passed on to the caller. The driver works in pages, but nothing is told of the
        // bytes around the range.
        let buffer = Arc::new(unsafe { Buffer::register(gpu, host - lead, lead + size, flags) }?);
        let (address, origin) = (buffer.address() + lead, Origin::Locked { host });
        Ok(Memory::new(Extent::of(address, size, self, origin, buffer)))
    }

    /// `None` if no block has room and there is no memory for another.
    fn fragment(self, size: u64) -> Option<(GpuAddress, Arc<Buffer>)> {
        let mut heap = self.state().heap.lock();
        let (start, block) = match heap.take(size) {
            Some(fragment) => fragment,
            None => {
                let block = self.buffer(BLOCK_SIZE, MemoryOptions::empty()).ok()?;
                heap.add_block(block.address().0, block);
                heap.take(size)?
            }
        };
        drop(heap);
        // Programs have come to rely on fresh pages here.
        if self.is_host() {
            block.zero((start - block.address().0) as usize, size as usize);
        }
        Some((GpuAddress(start), block))
    }

    pub(super) fn give_back(self, fragment: &Extent) {
        let spare = self.state().heap.lock().give_back(fragment.address.0, fragment.capacity());
        drop(spare);
    }

    pub(crate) fn trim(self) {
        let spare = self.state().heap.lock().take_empty_block();
        drop(spare);
    }

    /// The bytes that [`Self::trim`] would give back.
    pub(crate) fn cached(self) -> u64 {
        self.state().heap.lock().empty_block().map_or(0, |_| BLOCK_SIZE)
    }

    fn buffer(self, size: u64, options: MemoryOptions) -> Result<Arc<Buffer>> {
        let flags = self.flags(options);
        Ok(Arc::new(match self.owner.gpu() {
            Some(gpu) => Buffer::allocate(gpu.device(), size, flags)?,
            None => {
                let pages = match self.bank().size_in_bytes {
                    all if all >= self.most() => HostPages::Anywhere,
                    _ => HostPages::Preferring { numa_node: self.owner.node().id },
                };
                Buffer::allocate_host(self.runtime().home().device(), size, flags, pages)?
            }
        }))
    }

    pub(crate) fn flags(self, options: MemoryOptions) -> AllocFlags {
        let place = match self.bank().heap_type {
            _ if self.is_host() => AllocFlags::EXECUTABLE,
            MemoryBank::PUBLIC_VRAM => AllocFlags::VRAM | AllocFlags::PUBLIC,
            _ => AllocFlags::VRAM,
        };
        let coherence = match self.kind() {
            PoolKind::Global(Grain::Coarse) | PoolKind::Group => AllocFlags::empty(),
            PoolKind::Global(Grain::Fine) => AllocFlags::COHERENT,
            PoolKind::Global(Grain::ExtendedFine) => {
                AllocFlags::COHERENT | AllocFlags::EXT_COHERENT
            }
            PoolKind::KernelArguments => AllocFlags::COHERENT | AllocFlags::UNCACHED,
        };
        let asked = [
            (MemoryOptions::EXECUTABLE, AllocFlags::EXECUTABLE),
            (MemoryOptions::COHERENT, AllocFlags::COHERENT),
            (MemoryOptions::UNCACHED, AllocFlags::UNCACHED),
            (MemoryOptions::CONTIGUOUS, AllocFlags::CONTIGUOUS),
        ];
        let asked =
            asked.into_iter().filter_map(|(option, flag)| options.contains(option).then_some(flag));
        AllocFlags::WRITABLE | AllocFlags::NO_SUBSTITUTE | place | coherence | asked.collect()
    }
}
