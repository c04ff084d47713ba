//! The client's side of queues and packets.

use std::sync::atomic::Ordering;

use wavehost_kfd::uapi::{CreateQueue, SaveAreaHeader, queue_type};
use wavehost_kfd::{Driver, Errno};

use crate::client::{Client, GTT, Signal, VRAM, read, word, write};

pub const RING_SIZE: u64 = 4096;

pub const BARRIER: u16 = 1 << 8;
pub const SYSTEM_ACQUIRE: u16 = 2 << 9;
pub const SYSTEM_RELEASE: u16 = 2 << 11;
pub const AGENT_SCOPES: u16 = 1 << 9 | 1 << 11;
/// The header bits that are never wrong.
pub const SAFE: u16 = BARRIER | SYSTEM_ACQUIRE | SYSTEM_RELEASE;

/// An AQL packet, as sixteen dwords.
#[derive(Clone, Copy)]
pub struct Packet(pub [u32; 16]);

impl Packet {
    pub fn of_type(kind: u16, bits: u16) -> Self {
        Self([0; 16]).with(0, (kind | bits).into())
    }

    /// One workgroup of 64.
    pub fn dispatch(kernel: u64, bits: u16) -> Self {
        let mut packet = Self::of_type(2, bits).with_pair(8, kernel);
        packet.0[0] |= 1 << 16;
        packet.0[1..6].copy_from_slice(&[64 | 1 << 16, 1, 64, 1, 1]);
        packet
    }

    pub fn vendor(format: u32) -> Self {
        Self::of_type(0, 0).with(0, format << 16 | u32::from(BARRIER))
    }

    pub fn pm4(client: &Client, commands: &[u32]) -> Self {
        let buffer = client.page(GTT);
        write_dwords(buffer, commands);
        Self::vendor(1)
            .with(1, 0xc002_3f00)
            .with_pair(2, buffer)
            .with(4, commands.len() as u32 | 1 << 23)
            .with(5, 10)
    }

    pub fn with(mut self, index: usize, dword: u32) -> Self {
        self.0[index] = dword;
        self
    }

    pub fn with_pair(self, index: usize, value: u64) -> Self {
        self.with(index, low(value)).with(index + 1, high(value))
    }
}

pub fn low(value: u64) -> u32 {
    value as u32
}

pub fn high(value: u64) -> u32 {
    (value >> 32) as u32
}

pub fn write_dwords(address: u64, dwords: &[u32]) {
    (address..).step_by(4).zip(dwords).for_each(|(address, &dword)| write(address, dword));
}

impl Client {
    /// Allocates and fills in all that a queue on the first GPU needs.
    pub fn queue_arguments(&self, queue_type: u32) -> CreateQueue {
        let (ring, descriptor) = (self.page(GTT), self.page(GTT));
        let mut args = CreateQueue {
            ring_base_address: ring,
            ring_size: RING_SIZE as u32,
            write_pointer_address: descriptor + 56,
            read_pointer_address: descriptor + 128,
            gpu_id: self.gpu_id(0),
            queue_type,
            queue_percentage: 100,
            queue_priority: 7,
            ..Default::default()
        };
        if queue_type == queue_type::SDMA {
            return args;
        }
        (ring..ring + RING_SIZE).step_by(64).for_each(|header| write(header, 1u16));
        write(descriptor + 64, [1u32 << 16, 2 << 16]);
        write(descriptor + 136, 128u32);

        let property = |name| self.property("1", name).unwrap();
        let (xccs, context) = (property("num_xcc"), property("cwsr_size"));
        let cus = property("simd_count") / property("simd_per_cu") / xccs;
        let engines = property("array_count") / property("simd_arrays_per_engine");
        let waves = if property("wave_front_size") == 64 {
            (40 * cus).min(512 * engines)
        } else {
            16 * property("simd_per_cu") * cus
        };
        let area = self.buffer(((context + 32 * waves) * xccs).next_multiple_of(4096), GTT).address;
        let err_event_id = self.event().unwrap();
        for xcc in 0..xccs {
            let (debug_offset, debug_size) =
                (((xccs - xcc) * context) as u32, (32 * waves * xccs) as u32);
            let err_payload_addr = descriptor + 1024;
            write(
                area + xcc * context,
                SaveAreaHeader {
                    debug_offset,
                    debug_size,
                    err_payload_addr,
                    err_event_id,
                    ..Default::default()
                },
            );
        }
        (args.eop_buffer_address, args.eop_buffer_size) = (self.page(VRAM), 4096);
        (args.ctx_save_restore_address, args.ctx_save_restore_size) = (area, context as u32);
        args.ctl_stack_size = property("ctl_stack_size") as u32;
        args
    }

    pub fn create_queue(&self, args: CreateQueue) -> Result<Queue<'_>, Errno> {
        let args = self.ioctl(args)?;
        let page = self.reserve(8192);
        self.map_for_cpu(self.kfd, args.doorbell_offset & !0x1fff, page, 8192)?;
        Ok(Queue { client: self, args, doorbell: page + (args.doorbell_offset & 0x1fff) })
    }

    pub fn queue(&self, queue_type: u32) -> Queue<'_> {
        self.create_queue(self.queue_arguments(queue_type)).unwrap()
    }

    /// Has a kernel store 1 at `address`, from a new queue.
    pub fn store_one(&self, address: u64, bits: u16) -> Signal {
        let kernel = self.kernel(move |wave| wave.store(address, 1));
        self.aql_queue().submit(Packet::dispatch(kernel, bits))
    }

    pub fn aql_queue(&self) -> Queue<'_> {
        self.queue(queue_type::COMPUTE_AQL)
    }
}

pub struct Queue<'a> {
    client: &'a Client,
    pub args: CreateQueue,
    pub doorbell: u64,
}

impl Queue<'_> {
    /// The address of a field of the `amd_queue_t`.
    pub fn field(&self, offset: u64) -> u64 {
        self.args.read_pointer_address - 128 + offset
    }

    pub fn read_pointer(&self) -> u64 {
        word(self.args.read_pointer_address).load(Ordering::Acquire)
    }

    pub fn advance_write_pointer(&self, amount: u64) -> u64 {
        word(self.args.write_pointer_address).fetch_add(amount, Ordering::AcqRel)
    }

    pub fn ring(&self, value: u64) {
        self.client.device.ring(word(self.doorbell), value);
    }

    pub fn slot(&self, index: u64) -> u64 {
        self.args.ring_base_address + index * 64 % RING_SIZE
    }

    /// Writes a packet, its header last.
    pub fn fill(&self, index: u64, packet: Packet) {
        write_dwords(self.slot(index) + 4, &packet.0[1..]);
        write(self.slot(index), packet.0[0]);
    }

    /// Adds a packet without ringing, and returns its index.
    pub fn append(&self, packet: Packet) -> u64 {
        let index = self.advance_write_pointer(1);
        self.fill(index, packet);
        index
    }

    /// Submits a packet with a new completion signal.
    pub fn submit(&self, packet: Packet) -> Signal {
        let signal = self.client.signal();
        self.ring(self.append(packet.with_pair(14, signal.handle)));
        signal
    }

    /// Adds SDMA or PM4 dwords without ringing, and returns the new write pointer.
    /// `unit` is what the pointer counts, in bytes.
    pub fn append_dwords(&self, dwords: &[u32], unit: u64) -> u64 {
        let length = 4 * dwords.len() as u64 / unit;
        let start = self.advance_write_pointer(length);
        for (position, &dword) in (start * unit..).step_by(4).zip(dwords) {
            write(self.args.ring_base_address + position % RING_SIZE, dword);
        }
        start + length
    }

    pub fn submit_sdma(&self, dwords: &[u32]) {
        self.ring(self.append_dwords(dwords, 1));
    }

    /// Waits for the queue's exception event, and returns its error word.
    pub fn exceptions(&self) -> u64 {
        let header: SaveAreaHeader = read(self.args.ctx_save_restore_address);
        self.client.wait_for(header.err_event_id);
        self.error_word()
    }

    pub fn error_word(&self) -> u64 {
        read(self.field(1024))
    }
}
