//! Why a wave stopped for good.

/// What a wave wanted of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    /// A store or an atomic.
    Write,
    Execute,
}

/// A wave of a dispatch, and the instruction that it is at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaveId {
    pub workgroup: [u32; 3],
    /// The wave's place in its workgroup.
    pub wave: u32,
    pub pc: u64,
}

/// A wave that can never end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub wave: WaveId,
    /// The first work-item at fault, within its workgroup, where only some lanes were.
    pub work_item: Option<[u32; 3]>,
    /// The name of the instruction at the wave's `pc`, if one can be decoded there.
    pub instruction: Option<String>,
}

impl Fault {
    /// For what is no one wave's doing, in the kernel that starts at `entry`.
    pub fn of_kernel(entry: u64, kind: FaultKind) -> Box<Self> {
        let wave = WaveId { workgroup: [0; 3], wave: 0, pc: entry };
        Box::new(Self { kind, wave, work_item: None, instruction: None })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    /// The address is not mapped, or (`present`) not with that permission.
    #[error("{access:?} of {size} bytes at {address:#x}")]
    Page { address: u64, size: u32, access: AccessKind, present: bool },
    /// The address is in no aperture, or an atomic's is misaligned.
    #[error("memory violation at {address:#x}")]
    MemoryViolation { address: u64 },
    /// The bytes are no instruction, or one that the engine lacks. The text names it.
    #[error("{0}")]
    IllegalInstruction(String),
    /// The wave halted itself, as a trap handler does once it has reported.
    #[error("the wave halted")]
    Halted,
    /// The engine cannot run the kernel. The text says why, and the fault names no real wave.
    #[error("{0}")]
    Refused(String),
    /// A card stopped at a bad access without saying whose, so the fault names no real wave.
    #[error("{0}")]
    Stray(String),
}
