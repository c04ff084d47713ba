//! The layouts of AQL packets.

use std::fmt;

use bytemuck::{Pod, Zeroable};

pub const PACKET_SIZE: u64 = 64;

/// Values of [`Header::kind`].
pub mod kind {
    pub const VENDOR: u8 = 0;
    pub const INVALID: u8 = 1;
    pub const DISPATCH: u8 = 2;
    pub const BARRIER_AND: u8 = 3;
    pub const BARRIER_OR: u8 = 5;
}

/// Values of a vendor packet's third byte.
pub mod vendor_format {
    pub const PM4: u8 = 1;
    pub const BARRIER_VALUE: u8 = 2;
}

const SYSTEM_SCOPE: u16 = 2;

#[repr(transparent)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Header(pub u16);

impl Header {
    pub fn kind(self) -> u8 {
        self.0 as u8
    }

    /// Whether the packet waits for all before it to complete.
    pub fn is_barrier(self) -> bool {
        self.0 >> 8 & 1 != 0
    }

    pub fn acquires_system(self) -> bool {
        self.0 >> 9 & 3 == SYSTEM_SCOPE
    }

    pub fn releases_system(self) -> bool {
        self.0 >> 11 & 3 == SYSTEM_SCOPE
    }
}

impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.kind() {
            kind::DISPATCH => "dispatch",
            kind::VENDOR => "vendor",
            _ => "barrier",
        };
        let scope = |shift: u16| ["none", "agent", "system", "?"][usize::from(self.0 >> shift & 3)];
        write!(f, "{name} acquire={} release={}", scope(9), scope(11))
    }
}

/// Any packet.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Packet {
    pub header: Header,
    pub vendor_format: u8,
    reserved: u8,
    /// A PM4 packet has an `INDIRECT_BUFFER` command here.
    pub dwords: [u32; 13],
    pub completion_signal: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct DispatchPacket {
    pub header: Header,
    /// The number of dimensions, in the low two bits.
    pub setup: u16,
    pub workgroup: [u16; 3],
    reserved: u16,
    pub grid: [u32; 3],
    pub private_size: u32,
    pub group_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    unused: u64,
    pub completion_signal: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct BarrierPacket {
    header: u64,
    /// Null handles are ignored.
    pub dependencies: [u64; 5],
    rest: [u64; 2],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct BarrierValuePacket {
    header: u64,
    pub signal: u64,
    pub value: i64,
    pub mask: i64,
    /// Equal, not equal, less, or greater or equal.
    pub condition: u32,
    rest: [u32; 7],
}
