//! Why a request was refused.

use wavehost_loader::{ArgumentKind, TargetId};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Select(#[from] wavehost_select::Error),
    #[error(transparent)]
    Driver(#[from] wavehost_kfd::Error),
    #[error(transparent)]
    CodeObject(#[from] wavehost_loader::Error),
    #[error("no usable GPU: {0}")]
    NoGpu(String),
    #[error("{name}={value}: {why}")]
    Setting { name: String, value: String, why: String },
    #[error("code for {code} does not run on {gpu}")]
    WrongTarget { code: TargetId, gpu: TargetId },
    #[error("none of the code runs on {0}")]
    NoCode(TargetId),
    #[error("the module has no kernel `{0}`")]
    NoKernel(String),
    #[error("argument {position} must be a {kind:?} of {size} bytes")]
    WrongArgument { position: usize, kind: ArgumentKind, size: u32 },
    #[error(transparent)]
    Queue(#[from] QueueError),
    #[error("{size} bytes is more than the pool's {most}")]
    TooLarge { size: u64, most: u64 },
    #[error("{0}")]
    InvalidArgument(&'static str),
    #[error("no mapping starts at the address")]
    NotMapped,
    #[error("cannot share the memory: {0}")]
    Sharing(String),
    #[error("{0} needs a newer kernel, with KFD {1}")]
    OldKernel(&'static str, &'static str),
    #[error("the driver has no shared virtual memory, or HSA_USE_SVM is off")]
    NoSvm,
    #[error("out of {0}")]
    Exhausted(&'static str),
    #[error("the queue has no room for the packets")]
    Busy,
    #[error("the queue has been stopped")]
    Stopped,
    #[error("the GPU has faulted and runs nothing more in this process")]
    Faulted,
}

/// Refuses an argument that breaks `rule`.
pub(crate) fn require(holds: bool, rule: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidArgument(rule)) }
}

/// Why a queue has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QueueError {
    #[error("a kernel aborted, as a failed assert does")]
    Abort,
    #[error("a kernel trapped")]
    Trap,
    #[error("a kernel raised a floating-point exception")]
    Arithmetic,
    #[error("a kernel ran an illegal instruction")]
    IllegalInstruction,
    #[error("a memory access faulted")]
    MemoryFault,
    #[error("a kernel used an address outside every aperture")]
    ApertureViolation,
    #[error("a dispatch has invalid dimensions")]
    Dimensions,
    #[error("a dispatch asks for more LDS than there is")]
    GroupSize,
    #[error("a dispatch has no valid kernel")]
    Code,
    #[error("a dispatch's workgroup is too large")]
    WorkgroupSize,
    #[error("a dispatch needs more registers than there are")]
    Registers,
    #[error("a packet is of an unknown type")]
    Packet,
    #[error("there is no memory for the {0} bytes of scratch that each work-item needs")]
    Scratch(u32),
    #[error("the GPU reported error {0:#x}")]
    Other(u64),
}
