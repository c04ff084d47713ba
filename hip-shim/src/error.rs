//! HIP's status codes.

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};

use wavehost_abi::hip::{self, hipError_t, hipSuccess};

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

macro_rules! errors {
    ($($variant:ident = $code:ident, $description:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub enum Error {
            $($variant = hip::$code,)*
        }

        impl Error {
            pub fn from_code(code: hipError_t) -> Option<Self> {
                match code {
                    $(hip::$code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            fn texts(self) -> Texts {
                match self {
                    $(Self::$variant => const {
                        Texts::new(concat!(stringify!($code), "\0"), concat!($description, "\0"))
                    },)*
                }
            }
        }
    };
}

// Programs and their tests match on these descriptions, so they are part of the ABI.
errors! {
    InvalidValue = hipErrorInvalidValue, "invalid argument";
    OutOfMemory = hipErrorOutOfMemory, "out of memory";
    NotInitialized = hipErrorNotInitialized, "initialization error";
    Deinitialized = hipErrorDeinitialized, "driver shutting down";
    ProfilerDisabled = hipErrorProfilerDisabled, "profiler disabled while using external profiling tool";
    ProfilerNotInitialized = hipErrorProfilerNotInitialized, "profiler is not initialized";
    ProfilerAlreadyStarted = hipErrorProfilerAlreadyStarted, "profiler already started";
    ProfilerAlreadyStopped = hipErrorProfilerAlreadyStopped, "profiler already stopped";
    InvalidConfiguration = hipErrorInvalidConfiguration, "invalid configuration argument";
    InvalidPitchValue = hipErrorInvalidPitchValue, "invalid pitch argument";
    InvalidSymbol = hipErrorInvalidSymbol, "invalid device symbol";
    InvalidDevicePointer = hipErrorInvalidDevicePointer, "invalid device pointer";
    InvalidMemcpyDirection = hipErrorInvalidMemcpyDirection, "invalid copy direction for memcpy";
    InsufficientDriver = hipErrorInsufficientDriver, "driver version is insufficient for runtime version";
    MissingConfiguration = hipErrorMissingConfiguration, "__global__ function call is not configured";
    PriorLaunchFailure = hipErrorPriorLaunchFailure, "unspecified launch failure in prior launch";
    InvalidDeviceFunction = hipErrorInvalidDeviceFunction, "invalid device function";
    NoDevice = hipErrorNoDevice, "no ROCm-capable device is detected";
    InvalidDevice = hipErrorInvalidDevice, "invalid device ordinal";
    InvalidImage = hipErrorInvalidImage, "device kernel image is invalid";
    InvalidContext = hipErrorInvalidContext, "invalid device context";
    ContextAlreadyCurrent = hipErrorContextAlreadyCurrent, "context is already current context";
    MapFailed = hipErrorMapFailed, "mapping of buffer object failed";
    UnmapFailed = hipErrorUnmapFailed, "unmapping of buffer object failed";
    ArrayIsMapped = hipErrorArrayIsMapped, "array is mapped";
    AlreadyMapped = hipErrorAlreadyMapped, "resource already mapped";
    NoBinaryForGpu = hipErrorNoBinaryForGpu, "no kernel image is available for execution on the device";
    AlreadyAcquired = hipErrorAlreadyAcquired, "resource already acquired";
    NotMapped = hipErrorNotMapped, "resource not mapped";
    NotMappedAsArray = hipErrorNotMappedAsArray, "resource not mapped as array";
    NotMappedAsPointer = hipErrorNotMappedAsPointer, "resource not mapped as pointer";
    ECCNotCorrectable = hipErrorECCNotCorrectable, "uncorrectable ECC error encountered";
    UnsupportedLimit = hipErrorUnsupportedLimit, "limit is not supported on this architecture";
    ContextAlreadyInUse = hipErrorContextAlreadyInUse, "exclusive-thread device already in use by a different thread";
    PeerAccessUnsupported = hipErrorPeerAccessUnsupported, "peer access is not supported between these two devices";
    InvalidKernelFile = hipErrorInvalidKernelFile, "invalid kernel file";
    InvalidGraphicsContext = hipErrorInvalidGraphicsContext, "invalid OpenGL or DirectX context";
    InvalidSource = hipErrorInvalidSource, "device kernel image is invalid";
    FileNotFound = hipErrorFileNotFound, "file not found";
    SharedObjectSymbolNotFound = hipErrorSharedObjectSymbolNotFound, "shared object symbol not found";
    SharedObjectInitFailed = hipErrorSharedObjectInitFailed, "shared object initialization failed";
    OperatingSystem = hipErrorOperatingSystem, "OS call failed or operation not supported on this OS";
    InvalidHandle = hipErrorInvalidHandle, "invalid resource handle";
    IllegalState = hipErrorIllegalState, "the operation cannot be performed in the present state";
    NotFound = hipErrorNotFound, "named symbol not found";
    NotReady = hipErrorNotReady, "device not ready";
    IllegalAddress = hipErrorIllegalAddress, "an illegal memory access was encountered";
    LaunchOutOfResources = hipErrorLaunchOutOfResources, "too many resources requested for launch";
    LaunchTimeOut = hipErrorLaunchTimeOut, "the launch timed out and was terminated";
    PeerAccessAlreadyEnabled = hipErrorPeerAccessAlreadyEnabled, "peer access is already enabled";
    PeerAccessNotEnabled = hipErrorPeerAccessNotEnabled, "peer access has not been enabled";
    SetOnActiveProcess = hipErrorSetOnActiveProcess, "cannot set while device is active in this process";
    ContextIsDestroyed = hipErrorContextIsDestroyed, "context is destroyed";
    Assert = hipErrorAssert, "device-side assert triggered";
    HostMemoryAlreadyRegistered = hipErrorHostMemoryAlreadyRegistered, "part or all of the requested memory range is already mapped";
    HostMemoryNotRegistered = hipErrorHostMemoryNotRegistered, "pointer does not correspond to a registered memory region";
    LaunchFailure = hipErrorLaunchFailure, "unspecified launch failure";
    CooperativeLaunchTooLarge = hipErrorCooperativeLaunchTooLarge, "too many blocks in cooperative launch";
    NotSupported = hipErrorNotSupported, "operation not supported";
    StreamCaptureUnsupported = hipErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing";
    StreamCaptureInvalidated = hipErrorStreamCaptureInvalidated, "operation failed due to a previous error during capture";
    StreamCaptureMerge = hipErrorStreamCaptureMerge, "operation would result in a merge of separate capture sequences";
    StreamCaptureUnmatched = hipErrorStreamCaptureUnmatched, "capture was not ended in the same stream as it began";
    StreamCaptureUnjoined = hipErrorStreamCaptureUnjoined, "capturing stream has unjoined work";
    StreamCaptureIsolation = hipErrorStreamCaptureIsolation, "dependency created on uncaptured work in another stream";
    StreamCaptureImplicit = hipErrorStreamCaptureImplicit, "operation would make the legacy stream depend on a capturing blocking stream";
    CapturedEvent = hipErrorCapturedEvent, "operation not permitted on an event last recorded in a capturing stream";
    StreamCaptureWrongThread = hipErrorStreamCaptureWrongThread, "attempt to terminate a thread-local capture sequence from another thread";
    GraphExecUpdateFailure = hipErrorGraphExecUpdateFailure, "the graph update was not performed because it included changes which violated constraints specific to instantiated graph update";
    InvalidChannelDescriptor = hipErrorInvalidChannelDescriptor, "invalid resource description of texture passed to the api";
    InvalidTexture = hipErrorInvalidTexture, "invalid texture object passed to the api";
    Unknown = hipErrorUnknown, "unknown error";
    RuntimeMemory = hipErrorRuntimeMemory, "runtime memory call returned error";
    RuntimeOther = hipErrorRuntimeOther, "runtime call other than memory returned error";
    Tbd = hipErrorTbd, "unknown error";
}

/// What HIP calls a status code.
#[derive(Clone, Copy)]
pub struct Texts {
    pub name: &'static CStr,
    pub description: &'static CStr,
}

impl Texts {
    const fn new(name: &'static str, description: &'static str) -> Self {
        let texts = (
            CStr::from_bytes_with_nul(name.as_bytes()),
            CStr::from_bytes_with_nul(description.as_bytes()),
        );
        let (Ok(name), Ok(description)) = texts else { panic!("not C strings") };
        Self { name, description }
    }

    pub fn of(code: hipError_t) -> Option<Self> {
        if code == hipSuccess {
            return Some(Self { name: c"hipSuccess", description: c"no error" });
        }
        Error::from_code(code).map(Error::texts)
    }

    pub fn or_unknown(code: hipError_t) -> Self {
        Self::of(code).unwrap_or(Error::Unknown.texts())
    }
}

pub fn status(result: Result) -> hipError_t {
    result.map_or_else(|error| error as hipError_t, |()| hipSuccess)
}

/// Fails with `error` unless `condition` holds.
pub fn ensure(condition: bool, error: Error) -> Result {
    if condition { Ok(()) } else { Err(error) }
}

/// Fails with [`Error::InvalidValue`] unless `condition` holds.
pub fn valid(condition: bool) -> Result {
    ensure(condition, Error::InvalidValue)
}

/// Refuses a part of a call that is not built. The status alone would not say which.
pub fn refuse_unbuilt<T>(what: &str) -> Result<T> {
    log::warn!("{what} are not supported");
    Err(Error::NotSupported)
}

/// Makes a panic an error.
pub fn contain<T>(action: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(action)).unwrap_or(Err(Error::Unknown))
}
