//! What the program's handles stand for.

use wavehost_host::per_thread;

use crate::code::Kernel;
use crate::device::{PerDevice, current_device};
use crate::graph::{Executable, Graph, Node};
use crate::memory::{Physical, Pool};
use crate::modules::{DynamicModule, Library};
use crate::platform::HIP;
use crate::prelude::*;
use crate::queue::Priority;
use crate::stream::{Event, Stream, StreamKind};
use crate::texture::{Array, ArrayHandle, Object, ObjectHandle};
use crate::thread;

pub trait Lookup: Copy {
    type Object;
    /// What most calls make of a handle that stands for nothing.
    const STALE: Error;

    /// For the calls that have their own error for that.
    fn get_or(self, stale: Error) -> Result<Self::Object>;

    fn get(self) -> Result<Self::Object> {
        self.get_or(Self::STALE)
    }
}

macro_rules! lookups {
    ($($handle:ty => $object:ty, $stale:ident, $find:expr;)*) => {$(
        impl Lookup for $handle {
            type Object = $object;
            const STALE: Error = Error::$stale;

            fn get_or(self, stale: Error) -> Result<$object> {
                let find: fn(Self) -> Option<$object> = $find;
                find(self).ok_or(stale)
            }
        }
    )*};
}

lookups! {
    ArrayHandle => Arc<Array>, InvalidHandle, |it| HIP.textures.arrays.get(it.0);
    EventHandle => Arc<Event>, InvalidHandle, |it| HIP.events.get(it);
    ExecutableHandle => Arc<Executable>, InvalidValue, |it| HIP.executables.get(it);
    FunctionHandle => Arc<Kernel>, InvalidHandle, |it| HIP.loader.functions.get(it);
    GraphHandle => Arc<Graph>, InvalidValue, |it| HIP.graphs.table.get(it);
    LibraryHandle => Arc<Library>, InvalidHandle, |it| HIP.libraries.get(it);
    ModuleHandle => Arc<DynamicModule>, InvalidHandle, |it| HIP.modules.get(it);
    NodeHandle => Node, InvalidValue, |it| Node::find(&HIP.graphs, it);
    ObjectHandle => Arc<Object>, InvalidValue, |it| HIP.textures.objects.get(it.0);
    PhysicalHandle => Arc<Physical>, InvalidValue, |it| HIP.memory.physical.get(it);
    PoolHandle => Arc<Pool>, InvalidValue, |it| HIP.memory.pools.table.get(it);
}

const LEGACY_STREAM: StreamHandle = StreamHandle::from_bits(1);
const PER_THREAD_STREAM: StreamHandle = StreamHandle::from_bits(2);

per_thread!(
    /// The thread's own stream on each device where it has used one.
    static OWN_STREAMS: PerDevice<OnceLock<Arc<Stream>>>
);

impl Lookup for StreamHandle {
    type Object = Arc<Stream>;
    const STALE: Error = Error::ContextIsDestroyed;

    fn get_or(self, stale: Error) -> Result<Arc<Stream>> {
        if !is_default_stream(self) {
            return HIP.created_streams.get(self).ok_or(stale);
        }
        let device = current_device()?;
        if self != PER_THREAD_STREAM && !thread::with(|thread| thread.default_stream_is_own.get()) {
            return Ok(HIP.streams.null(device).clone());
        }
        let create = || HIP.streams.create(device, StreamKind::Blocking, Priority::Normal);
        Ok(OWN_STREAMS.with(|streams| streams.of(device).get_or_init(create).clone()))
    }
}

pub fn is_default_stream(stream: StreamHandle) -> bool {
    [StreamHandle::NULL, LEGACY_STREAM, PER_THREAD_STREAM].contains(&stream)
}
