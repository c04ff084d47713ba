//! A queue of the runtime's own, which runs the built-in kernels and cache maintenance.

use std::sync::atomic::Ordering;

use wavehost_host::sync::Mutex;
use wavehost_kfd::{Buffer, GpuAddress};

use crate::chip::{Chip, SHARED_MEMORY};
use crate::code::Builtins;
use crate::queue::{AqlQueue, Queues};
use crate::{Dispatch, Packet, QueueOptions, Result, Scope, SignalRef, Transfer, rank};

const CAPACITY: u32 = 256;
/// Every packet has the barrier bit, so one that lies a whole ring behind the read index has ended
/// and its arguments can be overwritten.
const ARGUMENT_SLOTS: usize = 2 * CAPACITY as usize + 1;
/// The size of `struct transfer` in `kernels/transfer.c`.
const ARGUMENTS_SIZE: usize = 64;
/// The cache commands follow the arguments.
const COMMANDS: usize = ARGUMENT_SLOTS * ARGUMENTS_SIZE;
const WORKGROUP_SIZE: u16 = 256;
/// The bytes that a workgroup moves in one access.
const SWEEP: u64 = 16 * WORKGROUP_SIZE as u64;
/// Up to this many in a row, a workgroup makes one sweep, so that those that run together are on
/// neighbouring addresses. Beyond that, each work-item loops.
const MOST_WORKGROUPS: u64 = 1 << 20;

/// `ACQUIRE_MEM` over the whole address space, for the instruction, scalar, vector and L2 caches.
fn invalidation(chip: &Chip) -> &'static [u32] {
    match chip.version().major {
        ..=9 => &[0xc005_5800, 0x2884_0000, u32::MAX, 0xff, 0, 0, 0],
        _ => &[0xc006_5800, 0, u32::MAX, 0xff, 0, 0, 0, 0x4381],
    }
}

pub(super) struct ShaderQueue {
    // Declared first, so that the GPU has stopped before `memory` goes.
    queue: AqlQueue,
    memory: Buffer,
    builtins: &'static Builtins,
    /// Held while submitting, so that a transfer's packets stay together.
    next_slot: Mutex<usize, rank::Submitting>,
}

impl ShaderQueue {
    pub fn new(queues: &'static Queues, builtins: &'static Builtins) -> Result<Self> {
        let commands = invalidation(queues.chip);
        let size = COMMANDS + size_of_val(commands);
        let memory = Buffer::allocate(&queues.chip.device, size as u64, SHARED_MEMORY)?;
        for (offset, &dword) in (COMMANDS..).step_by(size_of::<u32>()).zip(commands) {
            memory.u32_at(offset).store(dword, Ordering::Relaxed);
        }
        let queue =
            AqlQueue::new(queues, QueueOptions { capacity: CAPACITY, ..Default::default() })?;
        queue.set_profiling(true)?;
        Ok(Self { queue, memory, builtins, next_slot: Mutex::new(0) })
    }

    pub fn is_stopped(&self) -> bool {
        self.queue.is_stopped()
    }

    pub fn invalidate_code_caches(&self, done: SignalRef) -> Result<()> {
        let commands = self.memory.address() + COMMANDS as u64;
        let packet = Packet::indirect_buffer(commands, invalidation(self.queue.chip()).len());
        let _together = self.next_slot.lock();
        self.queue.submit(&[packet.completing(done)])
    }

    pub fn submit(&self, transfer: Transfer, after: &[SignalRef], done: SignalRef) -> Result<()> {
        let mut next_slot = self.next_slot.lock();
        for signals in after.chunks(Packet::BARRIER_CAPACITY) {
            self.queue.submit(&[Packet::barrier(signals).with_fences(Scope::None, Scope::None)])?;
        }
        let packet = match transfer.is_empty() {
            true => Packet::barrier(&[]),
            false => self.dispatch(transfer, *next_slot * ARGUMENTS_SIZE),
        };
        *next_slot = (*next_slot + 1) % ARGUMENT_SLOTS;
        self.queue.submit(&[packet.completing(done)])
    }

    /// Writes the kernel's arguments at `offset`.
    fn dispatch(&self, transfer: Transfer, offset: usize) -> Packet {
        let (kernel, GpuAddress(to), source, width, pitches, rows, slices) = match transfer {
            Transfer::Copy { to, from, width, rows, slices } => {
                let pitches = [to.pitch, to.slice, from.pitch, from.slice];
                (self.builtins.copy, to.address, from.address.0, width, pitches, rows, slices)
            }
            Transfer::Fill { to, value, count } => {
                let width = count * size_of::<u32>() as u64;
                (self.builtins.fill, to, value.into(), width, [0; 4], 1, 1)
            }
        };
        let share = width.div_ceil(SWEEP * MOST_WORKGROUPS) * SWEEP;
        let items_per_row = width.div_ceil(share) * u64::from(WORKGROUP_SIZE);

        let words = [to, source, width, share].into_iter().chain(pitches);
        for (offset, word) in (offset..).step_by(size_of::<u64>()).zip(words) {
            self.memory.u64_at(offset).store(word, Ordering::Relaxed);
        }
        Packet::dispatch(&Dispatch {
            kernel,
            arguments: self.memory.address() + offset as u64,
            grid: [items_per_row as u32, rows, slices],
            workgroup: [WORKGROUP_SIZE, 1, 1],
            private_size: 0,
            group_size: 0,
        })
    }
}
