//! HSA's status codes: their texts, and which of them each of the runtime's errors becomes.

use std::ffi::CStr;
use std::fmt;

use wavehost_abi::hsa::*;
use wavehost_host::call_program;
use wavehost_runtime::{Error, QueueError, loader};

pub type Result<T = (), E = Status> = std::result::Result<T, E>;

/// Any status but success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub hsa_status_t);

pub const INVALID_ARGUMENT: Status = Status(HSA_STATUS_ERROR_INVALID_ARGUMENT);
pub const INVALID_ALLOCATION: Status = Status(HSA_STATUS_ERROR_INVALID_ALLOCATION);

/// Fails with `status` unless `holds`.
pub fn ensure(holds: bool, status: hsa_status_t) -> Result {
    if holds { Ok(()) } else { Err(Status(status)) }
}

/// Refuses an invalid argument.
pub fn require(holds: bool) -> Result {
    ensure(holds, HSA_STATUS_ERROR_INVALID_ARGUMENT)
}

/// Refuses a part of a call that is not built. The status alone would not say which.
pub fn unbuilt<T>(what: &str) -> Result<T> {
    log::warn!("{what} are not supported");
    Err(Status(HSA_STATUS_ERROR_NOT_SUPPORTED))
}

/// Refuses a reserved field that is in use.
pub fn require_zeros<T: Default + PartialEq>(reserved: &[T]) -> Result {
    require(reserved.iter().all(|it| *it == T::default()))
}

/// Passes on what a program's callback returns.
pub fn call_back(callback: impl FnOnce() -> hsa_status_t) -> Result {
    let status = call_program(callback);
    ensure(status == HSA_STATUS_SUCCESS, status)
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        // A status alone cannot say what is wrong in these cases.
        let is_obscure = matches!(
            error,
            Error::CodeObject(_)
                | Error::WrongTarget { .. }
                | Error::Sharing(_)
                | Error::OldKernel(..)
        );
        log::log!(if is_obscure { log::Level::Warn } else { log::Level::Info }, "{error}");
        Self(match error {
            Error::CodeObject(loader::Error::UndefinedSymbol(_)) => {
                HSA_STATUS_ERROR_VARIABLE_UNDEFINED
            }
            Error::CodeObject(_) => HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
            Error::Queue(error) => Self::from(error).0,
            Error::NoKernel(_) => HSA_STATUS_ERROR_INVALID_SYMBOL_NAME,
            Error::WrongTarget { .. } | Error::NoCode(_) | Error::WrongArgument { .. } => {
                HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS
            }
            Error::TooLarge { .. } | Error::NotMapped => HSA_STATUS_ERROR_INVALID_ALLOCATION,
            Error::InvalidArgument(_) | Error::Setting { .. } | Error::Sharing(_) => {
                HSA_STATUS_ERROR_INVALID_ARGUMENT
            }
            Error::OldKernel(..) | Error::NoSvm => HSA_STATUS_ERROR_NOT_SUPPORTED,
            Error::Stopped => HSA_STATUS_ERROR_INVALID_QUEUE,
            Error::Faulted => HSA_STATUS_ERROR_MEMORY_FAULT,
            Error::Select(_)
            | Error::Driver(_)
            | Error::NoGpu(_)
            | Error::Exhausted(_)
            | Error::Busy => HSA_STATUS_ERROR_OUT_OF_RESOURCES,
        })
    }
}

impl From<QueueError> for Status {
    fn from(error: QueueError) -> Self {
        Self(match error {
            QueueError::Abort | QueueError::Trap | QueueError::Arithmetic => {
                HSA_STATUS_ERROR_EXCEPTION
            }
            QueueError::IllegalInstruction => HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION,
            QueueError::MemoryFault => HSA_STATUS_ERROR_MEMORY_FAULT,
            QueueError::ApertureViolation => HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION,
            QueueError::Dimensions => HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
            QueueError::GroupSize => HSA_STATUS_ERROR_INVALID_ALLOCATION,
            QueueError::Code => HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
            QueueError::WorkgroupSize => HSA_STATUS_ERROR_INVALID_ARGUMENT,
            QueueError::Registers => HSA_STATUS_ERROR_OUT_OF_REGISTERS,
            QueueError::Packet => HSA_STATUS_ERROR_INVALID_PACKET_FORMAT,
            QueueError::Scratch(_) => HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            QueueError::Other(_) => HSA_STATUS_ERROR,
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match describe(self.0) {
            Some(text) => text.to_string_lossy().fmt(f),
            None => write!(f, "status {:#x}", self.0),
        }
    }
}

macro_rules! descriptions {
    ($($status:ident $text:literal)*) => {
        pub fn describe(status: hsa_status_t) -> Option<&'static CStr> {
            let text = match status {
                $($status => concat!(stringify!($status), ": ", $text, "\0"),)*
                _ => return None,
            };
            CStr::from_bytes_with_nul(text.as_bytes()).ok()
        }
    };
}

descriptions! {
    HSA_STATUS_SUCCESS "no error"
    HSA_STATUS_INFO_BREAK "the callback ended the iteration"
    HSA_STATUS_ERROR "something failed"
    HSA_STATUS_ERROR_INVALID_ARGUMENT "an argument is null or out of range"
    HSA_STATUS_ERROR_INVALID_QUEUE_CREATION "the agent has no queues of that kind"
    HSA_STATUS_ERROR_INVALID_ALLOCATION "that allocation is not possible, or there is none at that address"
    HSA_STATUS_ERROR_INVALID_AGENT "no suitable agent has that handle"
    HSA_STATUS_ERROR_INVALID_REGION "no region has that handle"
    HSA_STATUS_ERROR_INVALID_SIGNAL "no live signal has that handle"
    HSA_STATUS_ERROR_INVALID_QUEUE "no working queue has that address"
    HSA_STATUS_ERROR_OUT_OF_RESOURCES "the driver refused memory or another resource"
    HSA_STATUS_ERROR_INVALID_PACKET_FORMAT "a packet is malformed"
    HSA_STATUS_ERROR_RESOURCE_FREE "the resource could not be released"
    HSA_STATUS_ERROR_NOT_INITIALIZED "hsa_init has not been called in this process"
    HSA_STATUS_ERROR_REFCOUNT_OVERFLOW "hsa_init has been called too often"
    HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS "the arguments do not fit together"
    HSA_STATUS_ERROR_INVALID_INDEX "the index is out of range"
    HSA_STATUS_ERROR_INVALID_ISA "no instruction set has that handle"
    HSA_STATUS_ERROR_INVALID_ISA_NAME "no instruction set has that name"
    HSA_STATUS_ERROR_INVALID_CODE_OBJECT "the code object is damaged or of an unknown kind"
    HSA_STATUS_ERROR_INVALID_EXECUTABLE "no live executable has that handle"
    HSA_STATUS_ERROR_FROZEN_EXECUTABLE "a frozen executable cannot change"
    HSA_STATUS_ERROR_INVALID_SYMBOL_NAME "no symbol has that name"
    HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED "the variable has a definition"
    HSA_STATUS_ERROR_VARIABLE_UNDEFINED "the code uses a variable that nothing defines"
    HSA_STATUS_ERROR_EXCEPTION "a kernel trapped"
    HSA_STATUS_ERROR_INVALID_CODE_SYMBOL "no code object has that symbol"
    HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL "no live executable has that symbol"
    HSA_STATUS_ERROR_INVALID_FILE "the file cannot be read"
    HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER "no live reader has that handle"
    HSA_STATUS_ERROR_INVALID_CACHE "no cache has that handle"
    HSA_STATUS_ERROR_INVALID_WAVEFRONT "no wavefront has that handle"
    HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP "no live signal group has that handle"
    HSA_STATUS_ERROR_INVALID_RUNTIME_STATE "the runtime cannot do that now"
    HSA_STATUS_ERROR_FATAL "the process cannot go on"
    HSA_STATUS_ERROR_INVALID_MEMORY_POOL "no suitable pool has that handle"
    HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION "a kernel used an address outside every aperture"
    HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION "a kernel ran an illegal instruction"
    HSA_STATUS_ERROR_MEMORY_FAULT "the GPU touched memory that it does not have mapped"
    HSA_STATUS_CU_MASK_REDUCED "HSA_CU_MASK withheld some of the compute units"
    HSA_STATUS_ERROR_OUT_OF_REGISTERS "a dispatch needs more registers than there are"
    HSA_STATUS_ERROR_RESOURCE_BUSY "the resource is in use"
    HSA_STATUS_ERROR_NOT_SUPPORTED "Wavehost does not have this feature"
    HSA_STATUS_ERROR_XNACK_DISABLED "that needs XNACK, which is off"
    HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED "the GPU has no such image format"
    HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED "the image is too large"
    HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED "the GPU cannot use that pitch"
    HSA_EXT_STATUS_ERROR_SAMPLER_DESCRIPTOR_UNSUPPORTED "the GPU has no such sampler"
}
