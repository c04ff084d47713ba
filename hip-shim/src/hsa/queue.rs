//! An AQL ring, and the two packets that we write to it.

use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::AtomicU32;

use wavehost_abi::hsa::*;

use super::agent::Agent;
use super::signal::Signal;
use super::status::{check, describe, released_by};
use crate::prelude::*;
use crate::{fault, journal};

const PACKETS: u32 = 4096;
const PACKET_WORDS: usize = 16;
/// What `hsa_queue_create` takes for a segment size that is not known in advance.
const UNKNOWN_SIZE: u32 = u32::MAX;

/// A packet waits for those before it unless told not to.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Packet([u32; PACKET_WORDS]);

impl Packet {
    /// A dispatch that sees this GPU's earlier writes, and whose own its later packets see.
    pub fn dispatch(body: hsa_kernel_dispatch_packet_t) -> Self {
        let header = header(HSA_PACKET_TYPE_KERNEL_DISPATCH, HSA_FENCE_SCOPE_AGENT);
        let packet = hsa_kernel_dispatch_packet_t { header, setup: 3, ..body };
        // SAFETY: the packet is 64 bytes with no padding.
        unsafe { std::mem::transmute::<hsa_kernel_dispatch_packet_t, Self>(packet) }
    }

    /// The dispatch, with its arguments at `kernargs`.
    pub fn reading(mut self, kernargs: Address) -> Self {
        const WORD: usize = offset_of!(hsa_kernel_dispatch_packet_t, kernarg_address) / 4;
        (self.0[WORD], self.0[WORD + 1]) = (kernargs.0 as u32, (kernargs.0 >> u32::BITS) as u32);
        self
    }

    /// The packet, with `mark` in a field that the GPU ignores if it is a dispatch.
    fn marked(mut self, mark: u64) -> Self {
        const WORD: usize = offset_of!(hsa_kernel_dispatch_packet_t, reserved2) / 4;
        if self.0[0] & 0xff == HSA_PACKET_TYPE_KERNEL_DISPATCH {
            (self.0[WORD], self.0[WORD + 1]) = (mark as u32, (mark >> u32::BITS) as u32);
        }
        self
    }

    /// The packet, which also sees what the host and other agents have written.
    pub fn acquiring_system(mut self) -> Self {
        const SCOPE: u32 = HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE;
        self.0[0] = self.0[0] & !(3 << SCOPE) | HSA_FENCE_SCOPE_SYSTEM << SCOPE;
        self
    }

    /// The packet, free to start as soon as the one before it has started.
    pub fn without_barrier(mut self) -> Self {
        self.0[0] &= !(1 << HSA_PACKET_HEADER_BARRIER);
        self
    }

    /// Waits for `after` to be zero, shows all earlier writes to everybody, and decrements `done`.
    pub fn barrier(after: Option<Signal>, done: Signal) -> Self {
        let header = header(HSA_PACKET_TYPE_BARRIER_AND, HSA_FENCE_SCOPE_SYSTEM);
        let mut packet =
            hsa_barrier_and_packet_t { header, completion_signal: done.0, ..Default::default() };
        packet.dep_signal[0] = after.map(|signal| signal.0).unwrap_or_default();
        // SAFETY: the packet is 64 bytes with no padding.
        unsafe { std::mem::transmute::<hsa_barrier_and_packet_t, Self>(packet) }
    }
}

fn header(kind: hsa_packet_type_t, scope: hsa_fence_scope_t) -> u16 {
    (kind << HSA_PACKET_HEADER_TYPE
        | 1 << HSA_PACKET_HEADER_BARRIER
        | scope << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
        | scope << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE) as u16
}

pub struct Queue {
    queue: *mut hsa_queue_t,
    /// The fields that never change.
    fixed: hsa_queue_t,
    /// No later than the GPU's read index, which is slow to load.
    known_read_index: u64,
    /// The last packet written, if the doorbell has yet to announce it.
    unannounced: Option<u64>,
}

// SAFETY: an HSA queue belongs to no thread.
unsafe impl Send for Queue {}

impl Queue {
    /// A queue that stamps its completion signals with the time.
    pub fn new(agent: Agent, kind: hsa_queue_type_t) -> Result<Self> {
        let (mut queue, no_data) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the callback takes no data, and on success `queue` is live.
        unsafe {
            let (private, group) = (UNKNOWN_SIZE, UNKNOWN_SIZE);
            check(hsa_queue_create(
                agent.0,
                PACKETS,
                kind,
                Some(on_error),
                no_data,
                private,
                group,
                &mut queue,
            ))?;
            let queue = Self { queue, fixed: *queue, known_read_index: 0, unannounced: None };
            check(hsa_amd_profiling_set_profiler_enabled(queue.queue, 1))?;
            Ok(queue)
        }
    }

    pub fn set_priority(&self, priority: hsa_amd_queue_priority_t) -> Result {
        // SAFETY: the queue is live.
        check(unsafe { hsa_amd_queue_set_priority(self.queue, priority) })
    }

    pub fn set_compute_units(&self, mask: &[u32]) -> Result {
        let bits = mask.len() as u32 * u32::BITS;
        // SAFETY: the queue is live, and the mask has that many bits.
        match unsafe { hsa_amd_queue_cu_set_mask(self.queue, bits, mask.as_ptr()) } {
            HSA_STATUS_CU_MASK_REDUCED => Ok(()),
            status => check(status),
        }
    }

    /// The address of the queue's descriptor, which kernels may read.
    pub fn address(&self) -> Address {
        Address::of(self.queue)
    }

    /// The high words of the private and the shared aperture.
    pub fn apertures(&self) -> (u32, u32) {
        let queue = self.queue.cast::<amd_queue_t>();
        // SAFETY: a GPU's queue is an `amd_queue_t`, and these fields never change.
        unsafe {
            ((*queue).private_segment_aperture_base_hi, (*queue).group_segment_aperture_base_hi)
        }
    }

    pub fn has_room(&mut self) -> bool {
        // SAFETY: the queue is live.
        self.can_write(unsafe { hsa_queue_load_write_index_relaxed(self.queue) })
    }

    fn can_write(&mut self, index: u64) -> bool {
        // AMD's runtime leaves a slot between the indices too.
        let capacity = u64::from(self.fixed.size) - 1;
        if index - self.known_read_index >= capacity {
            // SAFETY: the queue is live.
            self.known_read_index = unsafe { hsa_queue_load_read_index_scacquire(self.queue) };
        }
        index - self.known_read_index < capacity
    }

    /// Writes packets, calling `pause` for as long as the ring is full.
    pub fn push(
        &mut self,
        packets: impl ExactSizeIterator<Item = Packet>,
        mut pause: impl FnMut() -> Result,
    ) -> Result {
        // SAFETY: the queue is live.
        let first =
            unsafe { hsa_queue_add_write_index_screlease(self.queue, packets.len() as u64) };
        let mark = journal::packet_mark();
        for (packet, index) in packets.zip(first..) {
            let packet = mark.map_or(packet, |mark| packet.marked(mark));
            while !self.can_write(index) {
                self.ring_doorbell();
                pause()?;
            }
            // The size is a power of two.
            let position = index as usize & (self.fixed.size as usize - 1);
            // SAFETY: the slot lies in the ring, and is ours until its header is valid. The GPU may
            // run a packet without a doorbell, so the header goes last.
            unsafe {
                let slot = self.fixed.base_address.cast::<Packet>().add(position).cast::<u32>();
                slot.add(1).copy_from_nonoverlapping(packet.0[1..].as_ptr(), PACKET_WORDS - 1);
                AtomicU32::from_ptr(slot).store(packet.0[0], Ordering::Release);
            }
            self.unannounced = Some(index);
        }
        Ok(())
    }

    pub fn ring_doorbell(&mut self) {
        if let Some(index) = self.unannounced.take() {
            Signal(self.fixed.doorbell_signal).store(index as i64);
        }
    }
}

unsafe extern "C" fn on_error(status: hsa_status_t, _: *mut hsa_queue_t, _: *mut c_void) {
    let error = match status {
        HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION | HSA_STATUS_ERROR_MEMORY_FAULT => {
            Error::IllegalAddress
        }
        HSA_STATUS_ERROR_OUT_OF_RESOURCES | HSA_STATUS_ERROR_OUT_OF_REGISTERS => {
            Error::LaunchOutOfResources
        }
        _ => Error::LaunchFailure,
    };
    fault::raise(error, format_args!("a GPU queue stopped: {}", describe(status)));
}

released_by! {
    Queue: |it| hsa_queue_destroy(it.queue);
}
