//! Queues. A C program knows one by the address of its descriptor.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use wavehost_host::call_program;
use wavehost_host::sync::ReentrantMutex;
use wavehost_runtime::{
    Agent, Gpu, MaskOutcome, PAGE_SIZE, Priority, ProcessLocal, Queue, QueueError, QueueOptions,
    Ring, Signal, SignalRef,
};

use crate::counted::{self, Share};
use crate::handles::{AddressSet, Registry};
use crate::intercept::{Intercepted, Interceptor};
use crate::prelude::*;
use crate::{agent, pool, signal, tools};

exports! {
    hsa_queue_load_read_index => |queue: Indices| Ok(queue.read().load(Ordering::Acquire));
    hsa_queue_load_write_index => |queue: Indices| Ok(queue.write().load(Ordering::Acquire));
    hsa_queue_store_read_index => |queue: Indices, index: u64| {
        queue.read().store(index, Ordering::Release);
        Ok(())
    };
    hsa_queue_store_write_index => |queue: Indices, index: u64| {
        queue.write().store(index, Ordering::Release);
        Ok(())
    };
    hsa_queue_add_write_index =>
        |queue: Indices, count: u64| Ok(queue.write().fetch_add(count, Ordering::SeqCst));
    hsa_queue_cas_write_index => |queue: Indices, expected: u64, index: u64| {
        let (Ok(seen) | Err(seen)) =
            queue.write().compare_exchange(expected, index, Ordering::SeqCst, Ordering::SeqCst);
        Ok(seen)
    };
    // Scratch is allocated when a dispatch needs it, so the two size hints are only checked.
    hsa_queue_create => |agent, size, kind, on_error, data, private, _: u32, queue: Out<Handle>| {
        queue.put(create(agent, size, kind, Reporter::new(on_error, data), private)?)
    };
    hsa_amd_queue_intercept_create =>
        |agent, size, kind, on_error, data, _: u32, _: u32, queue: Out<Handle>| {
            queue.put(create_intercepted(agent, size, kind, Reporter::new(on_error, data))?)
        };
    hsa_amd_queue_intercept_register => add_interceptor;
    hsa_amd_counted_queue_acquire =>
        |gpu: Gpu, kind: hsa_queue_type_t, priority, on_error, data, _: u64, queue: Out<Handle>| {
            ensure(kind == HSA_QUEUE_TYPE_MULTI, HSA_STATUS_ERROR_INVALID_QUEUE_CREATION)?;
            queue.put(share_counted(gpu, priority, Reporter::new(on_error, data))?)
        };
    hsa_amd_counted_queue_release => |address: Handle| {
        require(!address.is_null())?;
        let is_share = |it: Arc<AnyQueue>| matches!(*it, AnyQueue::Counted(_));
        ensure(find(address as u64).is_ok_and(is_share), HSA_STATUS_ERROR)?;
        destroy(address)
    };
    hsa_soft_queue_create => create_soft;
    hsa_queue_destroy => destroy;
    hsa_queue_inactivate => |address: Handle| {
        require(!address.is_null())?;
        _ = find(address as u64)?.hardware().map(Queue::stop);
        Ok(())
    };
    hsa_amd_queue_set_priority => set_priority;
    hsa_amd_profiling_set_profiler_enabled =>
        |queue: Arc<AnyQueue>, on: i32| Ok(queue.hardware()?.set_profiling(on != 0)?);
    hsa_amd_queue_cu_set_mask => set_compute_units;
    hsa_amd_queue_cu_get_mask => |queue: Arc<AnyQueue>, bits: u32, mask: Array<u32>| {
        require(bits > 0 && bits.is_multiple_of(u32::BITS))?;
        let words = queue.hardware()?.compute_units().into_iter().chain(std::iter::repeat(0));
        mask.fill(words.take((bits / u32::BITS) as usize))
    };
    #[in_order]
    hsa_amd_queue_get_info => info;
}

const INVALID_QUEUE: Status = Status(HSA_STATUS_ERROR_INVALID_QUEUE);
pub const INVALID_CREATION: Status = Status(HSA_STATUS_ERROR_INVALID_QUEUE_CREATION);
const COOPERATIVE_CAPACITY: u32 = 1 << 14;
/// For each work-item, as AMD's runtime has it.
const MOST_PRIVATE_BYTES: u32 = 262_128;

pub type Handle = *mut hsa_queue_t;
type Kind = hsa_queue_type32_t;
type ErrorCallback = extern "C" fn(hsa_status_t, Handle, *mut c_void);

pub enum AnyQueue {
    Hardware(Queue),
    /// The one queue of a GPU that holds its global wave sync, shared by all who ask for one.
    Cooperative {
        queue: Queue,
        users: AtomicU32,
    },
    Counted(Share),
    Intercepted(Arc<Intercepted>),
    /// One that the program itself consumes.
    Soft {
        _ring: Ring,
        _doorbell: Signal,
    },
}

static QUEUES: Registry<AnyQueue> = Registry::new();
/// The same addresses but for the shares of counted queues, for the calls that submit packets.
static LIVE: ProcessLocal<AddressSet> = ProcessLocal::new();
/// Held while the users of a cooperative queue change. It must outrank the lock that a new queue
/// holds round its error callback.
static SHARING: ProcessLocal<ReentrantMutex<()>> = ProcessLocal::new();

pub fn release_all() {
    QUEUES.all().into_iter().for_each(|(address, _)| forget(address));
    counted::release_all();
}

fn remember(address: u64, queue: AnyQueue) -> Result<Handle> {
    let is_share = matches!(queue, AnyQueue::Counted(_));
    ensure(is_share || LIVE.get().insert(address), HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
    QUEUES.insert(address, Arc::new(queue));
    Ok(address as _)
}

fn forget(address: u64) {
    LIVE.get().remove(address);
    QUEUES.remove(address);
}

pub fn find(address: u64) -> Result<Arc<AnyQueue>> {
    QUEUES.get(address).ok_or(INVALID_QUEUE)
}

impl AnyQueue {
    fn hardware(&self) -> Result<&Queue> {
        match self {
            Self::Hardware(queue) | Self::Cooperative { queue, .. } => Ok(queue),
            Self::Counted(share) => Ok(share.queue()),
            Self::Intercepted(queue) => Ok(&queue.hardware),
            Self::Soft { .. } => Err(INVALID_QUEUE),
        }
    }

    /// For the settings that a counted queue's users may not change for each other.
    pub fn own_hardware(&self) -> Result<&Queue> {
        if matches!(self, Self::Counted(_)) { Err(INVALID_QUEUE) } else { self.hardware() }
    }
}

/// The descriptor of a live queue.
struct Indices(*mut amd_queue_t);

conversions! {
    |queue: Handle| -> Arc<AnyQueue> { find(queue as u64) }
    |queue: *const hsa_queue_t| -> Arc<AnyQueue> { find(queue as u64) }
    |queue: *const hsa_queue_t| -> Indices {
        // A descriptor starts a page. A share seldom does, and so is spared a search in vain.
        if (queue as u64).is_multiple_of(PAGE_SIZE) && LIVE.get().contains(queue as u64) {
            return Ok(Self(queue as _));
        }
        Ok(Self(find(queue as u64)?.hardware()?.descriptor().0 as _))
    }
    |priority: hsa_amd_queue_priority_t| -> Priority {
        match priority {
            HSA_AMD_QUEUE_PRIORITY_LOW => Ok(Self::Low),
            HSA_AMD_QUEUE_PRIORITY_NORMAL => Ok(Self::Normal),
            HSA_AMD_QUEUE_PRIORITY_HIGH => Ok(Self::High),
            _ => Err(INVALID_ARGUMENT),
        }
    }
}

impl Indices {
    fn write(&self) -> &AtomicU64 {
        // SAFETY: the queue is live, and the program may not destroy it while it uses it.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.0).write_dispatch_id) }
    }

    fn read(&self) -> &AtomicU64 {
        // SAFETY: as above.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.0).read_dispatch_id) }
    }
}

pub fn create(
    agent: Agent,
    size: u32,
    kind: Kind,
    reporter: Reporter,
    private: u32,
) -> Result<Handle> {
    let gpu = check_request(agent, size, kind)?;
    if kind == HSA_QUEUE_TYPE_COOPERATIVE {
        return share_cooperative(gpu, reporter);
    }
    let is_possible = private <= MOST_PRIVATE_BYTES || private == u32::MAX;
    ensure(is_possible, HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
    let created = gpu.queue(reporter.options(size))?;
    remember(reporter.speak_for(&created), AnyQueue::Hardware(created))
}

fn create_intercepted(agent: Agent, size: u32, kind: Kind, reporter: Reporter) -> Result<Handle> {
    let gpu = check_request(agent, size, kind)?;
    let cooperative = kind == HSA_QUEUE_TYPE_COOPERATIVE;
    let hardware = gpu.queue(QueueOptions { cooperative, ..reporter.options(size) })?;
    let created = Intercepted::new(hardware, size, kind)?;
    remember(reporter.speak_for(&created.proxy), AnyQueue::Intercepted(created))
}

fn add_interceptor(queue: Arc<AnyQueue>, interceptor: Interceptor, data: UserData) -> Result {
    let AnyQueue::Intercepted(queue) = &*queue else { return Err(INVALID_QUEUE) };
    queue.add(interceptor, data);
    Ok(())
}

fn check_request(agent: Agent, size: u32, kind: Kind) -> Result<Gpu> {
    require(size.is_power_of_two() && kind <= HSA_QUEUE_TYPE_COOPERATIVE)?;
    let gpu = agent.gpu().ok_or(INVALID_CREATION)?;
    let is_shared = kind == HSA_QUEUE_TYPE_COOPERATIVE;
    ensure(size <= Queue::MOST_CAPACITY || is_shared, HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
    Ok(gpu)
}

/// Passes a queue's error to the program and its events to tools, with the queue's address, which
/// is known only later.
pub struct Reporter {
    callback: Option<ErrorCallback>,
    data: UserData,
    address: Arc<AtomicU64>,
}

impl Reporter {
    pub fn new(callback: Option<ErrorCallback>, data: UserData) -> Self {
        Self { callback, data, address: Arc::default() }
    }

    fn options(&self, capacity: u32) -> QueueOptions {
        let (data, address) = (self.data, self.address.clone());
        let on_error = self.callback.map(|callback| {
            Box::new(move |error: QueueError| {
                let (status, queue) = (Status::from(error).0, address.load(Ordering::Acquire));
                call_program(|| callback(status, queue as _, data.pointer()));
            }) as _
        });
        let address = self.address.clone();
        let announce =
            move |event| tools::scratch::announce(address.load(Ordering::Acquire), event);
        let on_scratch = Some(Box::new(announce) as _);
        QueueOptions { capacity, cooperative: false, on_error, on_scratch }
    }

    fn speak_for(&self, ring: &Ring) -> u64 {
        self.address.store(ring.descriptor().0, Ordering::Release);
        ring.descriptor().0
    }
}

/// Errors go to the callback of the request that created the queue.
fn share_cooperative(gpu: Gpu, reporter: Reporter) -> Result<Handle> {
    ensure(gpu.properties().num_gws > 0, HSA_STATUS_ERROR_INVALID_QUEUE_CREATION)?;
    let _alone = SHARING.get().lock();
    // No reference is taken, for dropping the last would wait for that queue's error callback.
    let joined = QUEUES.find_map(|existing| match &**existing {
        AnyQueue::Cooperative { queue, users } if queue.gpu() == gpu => {
            users.fetch_add(1, Ordering::Relaxed);
            Some(queue.descriptor().0)
        }
        _ => None,
    });
    if let Some(address) = joined {
        return Ok(address as _);
    }
    let queue =
        gpu.queue(QueueOptions { cooperative: true, ..reporter.options(COOPERATIVE_CAPACITY) })?;
    remember(reporter.speak_for(&queue), AnyQueue::Cooperative { queue, users: AtomicU32::new(1) })
}

/// Here too, errors go to the callback of the request that created the queue.
fn share_counted(gpu: Gpu, priority: Priority, reporter: Reporter) -> Result<Handle> {
    let share = Share::acquire(gpu, priority, |capacity| {
        Ok(gpu.queue(reporter.options(capacity)).inspect(|queue| _ = reporter.speak_for(queue))?)
    })?;
    remember(share.address(), AnyQueue::Counted(share))
}

fn create_soft(
    region: hsa_region_t,
    size: u32,
    kind: Kind,
    features: u32,
    doorbell: SignalRef,
    queue: Out<Handle>,
) -> Result {
    require(size.is_power_of_two() && kind <= HSA_QUEUE_TYPE_SINGLE)?;
    require(region.handle != 0 && features != 0)?;
    pool::find(region.handle, HSA_STATUS_ERROR_INVALID_REGION)?;
    let ring = runtime()?.host_ring(size, kind, features, doorbell)?;
    let (address, _doorbell) = (ring.descriptor().0, signal::retain(doorbell)?);
    queue.put(remember(address, AnyQueue::Soft { _ring: ring, _doorbell })?)
}

pub fn destroy(address: Handle) -> Result {
    require(!address.is_null())?;
    match &*find(address as u64)? {
        AnyQueue::Cooperative { queue, users } => {
            let _alone = SHARING.get().lock();
            if users.fetch_sub(1, Ordering::Relaxed) == 1 {
                queue.stop();
                forget(address as u64);
            }
        }
        _ => forget(address as u64),
    }
    Ok(())
}

fn set_priority(address: Handle, priority: hsa_amd_queue_priority_t) -> Result {
    require(!address.is_null())?;
    let queue = find(address as u64)?;
    // SAFETY: it is a number.
    Ok(queue.own_hardware()?.set_priority(unsafe { Priority::from_c(priority) }?)?)
}

pub fn set_compute_units(queue: Arc<AnyQueue>, bits: u32, mask: Array<u32>) -> Result {
    require(bits.is_multiple_of(u32::BITS))?;
    let wanted = Some(mask.first(bits / u32::BITS)?).filter(|_| bits > 0);
    let outcome = queue.own_hardware()?.set_compute_units(wanted)?;
    ensure(outcome == MaskOutcome::AsAsked, HSA_STATUS_CU_MASK_REDUCED)
}

fn info(queue: Arc<AnyQueue>, attribute: hsa_queue_info_attribute_t, answer: Answer) -> Result {
    match attribute {
        HSA_AMD_QUEUE_INFO_AGENT => answer.is(agent::handle(*queue.hardware()?.gpu())),
        HSA_AMD_QUEUE_INFO_DOORBELL_ID => answer.is(queue.hardware()?.doorbell_address()),
        HSA_QUEUE_INFO_USE_COUNT => answer.is(match &*queue {
            AnyQueue::Counted(share) => share.users(),
            _ => u32::MAX,
        }),
        HSA_QUEUE_INFO_HW_ID => answer.is(counted::public_part(queue.hardware()?).id as u32),
        HSA_AMD_QUEUE_INFO_ENGINE_TYPE => {
            queue.hardware().and_then(|_| answer.is(HSA_AMD_QUEUE_ENGINE_COMPUTE))
        }
        // No queue of ours has such a ring, and AMD has yet to define a property.
        HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_RING_BUFFER | HSA_AMD_QUEUE_INFO_PROPERTIES => {
            answer.is(0u64)
        }
        _ => Err(INVALID_ARGUMENT),
    }
}
