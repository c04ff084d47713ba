//! Which of our handles and tickets stands for which of the headers' types.

use super::declare::{StandsFor, stand_for};
use crate::calls::memory::ipc::MemoryTicket;
use crate::calls::texture::reference::Reference;
use crate::device::context::Context;
use crate::prelude::*;
use crate::stream::EventTicket;
use crate::texture::{ArrayHandle, ObjectHandle};

pub type StreamCallback =
    Option<extern "C" fn(stream: StreamHandle, status: hipError_t, data: Address)>;

stand_for! {
    ArrayHandle => hipArray_t;
    ArrayHandle => hipArray_const_t;
    Context => hipCtx_t;
    EventHandle => hipEvent_t;
    EventTicket => hipIpcEventHandle_t;
    ExecutableHandle => hipGraphExec_t;
    FatBinaryHandle => *mut *mut c_void;
    FunctionHandle => hipFunction_t;
    FunctionHandle => hipKernel_t;
    GraphHandle => hipGraph_t;
    LibraryHandle => hipLibrary_t;
    MemoryTicket => hipIpcMemHandle_t;
    MemoryTicket => hipMemPoolPtrExportData;
    ModuleHandle => hipModule_t;
    NodeHandle => hipGraphNode_t;
    ObjectHandle => hipSurfaceObject_t;
    ObjectHandle => hipTextureObject_t;
    PhysicalHandle => hipMemGenericAllocationHandle_t;
    PoolHandle => hipMemPool_t;
    // Binding writes to a reference that the headers call constant.
    Reference => *const textureReference;
    Reference => *mut textureReference;
    StreamCallback => hipStreamCallback_t;
    StreamHandle => hipStream_t;
    UserObjectHandle => hipUserObject_t;
    // A colour.
    In<[f32; 4]> => *mut f32;
    Out<[f32; 4]> => *mut f32;
}
