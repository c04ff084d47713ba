//! User-mode queues: a ring, two indices and a doorbell that the hardware scheduler knows of.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::process::insist;
use crate::topology::Properties;
use crate::uapi::{self, AllocFlags, queue_type};
use crate::{Buffer, Driver, Errno, Event, Gpu, HostPages, PAGE_SIZE, Result, SaveArea};

const DOORBELL_PAGES_SIZE: u64 = 0x2000;

/// What the host and a queue share. The driver demands that each buffer is a whole allocation.
#[derive(Clone)]
pub struct Ring {
    /// Its size is a power of two.
    pub packets: Arc<Buffer>,
    /// One page of GTT, allocated on the queue's own GPU.
    pub control: Arc<Buffer>,
    /// Offsets within `control`.
    pub write_index: usize,
    pub read_index: usize,
}

/// What an AQL queue needs besides its ring.
pub struct ComputeQueue<'a> {
    pub properties: &'a Properties,
    /// The driver ORs [`uapi::QueueExceptions`] into this word and sets `error_event`.
    pub error_word: &'static AtomicU64,
    pub error_event: &'a Event,
}

/// Tells a queue that there is work. It stays mapped after the queue is gone.
#[derive(Clone, Copy)]
pub struct Doorbell {
    pub driver: &'static dyn Driver,
    pub register: &'static AtomicU64,
}

impl Doorbell {
    /// AQL queues take the index of the last packet, SDMA queues the write index in bytes.
    pub fn ring(&self, value: u64) {
        self.driver.ring(self.register, value);
    }
}

/// Which copy engine is to have a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SdmaEngine {
    /// The driver takes those of each kind in turn.
    ForHost,
    ForXgmi,
    /// The engines for the host link come first.
    Numbered(u32),
}

pub struct HardwareQueue {
    registration: Registration,
    doorbell: Doorbell,
    doorbell_number: usize,
}

/// A queue that the driver knows of, and the memory that it may use until it forgets.
struct Registration {
    gpu: &'static Gpu,
    id: u32,
    memory: ManuallyDrop<(Ring, Vec<Buffer>)>,
}

impl HardwareQueue {
    pub const NORMAL_PRIORITY: u32 = 7;
    /// How many a process has on each GPU.
    pub const DOORBELLS: usize = DOORBELL_PAGES_SIZE as usize / size_of::<u64>();

    pub fn compute(gpu: &'static Gpu, ring: Ring, queue: ComputeQueue<'_>) -> Result<Self> {
        let layouts = SaveArea::candidates(queue.properties);
        let attempt = |&layout| Self::compute_with(gpu, ring.clone(), &queue, layout);
        layouts[1..].iter().fold(attempt(&layouts[0]), |outcome, layout| match outcome {
            Err(error) if error.errno() == Some(Errno(libc::EINVAL)) => attempt(layout),
            outcome => outcome,
        })
    }

    fn compute_with(
        gpu: &'static Gpu,
        ring: Ring,
        queue: &ComputeQueue<'_>,
        layout: SaveArea,
    ) -> Result<Self> {
        let flags = AllocFlags::WRITABLE | AllocFlags::EXECUTABLE | AllocFlags::NO_SUBSTITUTE;
        let mut request = uapi::CreateQueue {
            queue_type: queue_type::COMPUTE_AQL,
            queue_priority: Self::NORMAL_PRIORITY,
            ..Default::default()
        };
        let mut private = Vec::new();
        // The firmware of gfx94x tracks the end of the pipe without a buffer.
        if !matches!(queue.properties.gfx_version().parts(), (9, 4, _)) {
            let end_of_pipe = Buffer::allocate(gpu, PAGE_SIZE, flags | AllocFlags::VRAM)?;
            request.eop_buffer_address = end_of_pipe.address().0;
            request.eop_buffer_size = end_of_pipe.size();
            private.push(end_of_pipe);
        }

        let coherent = flags | AllocFlags::COHERENT;
        let area = Buffer::allocate_host(gpu, layout.total(), coherent, HostPages::Anywhere)?;
        area.map(gpu)?;
        let error_word = queue.error_word.as_ptr() as u64;
        for (offset, header) in layout.headers(error_word, queue.error_event.id()) {
            area.write(offset, bytemuck::bytes_of(&header));
        }
        request.ctx_save_restore_address = area.address().0;
        request.ctx_save_restore_size = layout.context;
        request.ctl_stack_size = layout.control_stack;
        private.push(area);
        Self::create(gpu, ring, private, request)
    }

    /// A queue of a copy engine.
    pub fn sdma(gpu: &'static Gpu, ring: Ring, engine: SdmaEngine) -> Result<Self> {
        let (queue_type, sdma_engine_id) = match engine {
            SdmaEngine::ForHost => (queue_type::SDMA, 0),
            SdmaEngine::ForXgmi => (queue_type::SDMA_XGMI, 0),
            SdmaEngine::Numbered(number) => (queue_type::SDMA_BY_ENGINE_ID, number),
        };
        let request = uapi::CreateQueue {
            queue_type,
            sdma_engine_id,
            queue_priority: uapi::MAX_QUEUE_PRIORITY,
            ..Default::default()
        };
        Self::create(gpu, ring, Vec::new(), request)
    }

    fn create(
        gpu: &'static Gpu,
        ring: Ring,
        private: Vec<Buffer>,
        request: uapi::CreateQueue,
    ) -> Result<Self> {
        let request = uapi::CreateQueue {
            gpu_id: gpu.id,
            ring_base_address: ring.packets.address().0,
            ring_size: ring.packets.size() as u32,
            write_pointer_address: ring.control.address().0 + ring.write_index as u64,
            read_pointer_address: ring.control.address().0 + ring.read_index as u64,
            queue_percentage: uapi::MAX_QUEUE_PERCENTAGE,
            ..request
        };
        // SAFETY: the registration keeps every buffer until the queue is destroyed.
        let created = unsafe { gpu.kfd.call(request) }?;
        let registration =
            Registration { gpu, id: created.queue_id, memory: ManuallyDrop::new((ring, private)) };
        // The offset's low bits, not the queue's id, say which doorbell is the queue's.
        let slot = created.doorbell_offset % DOORBELL_PAGES_SIZE;
        let pages = gpu.doorbells.get_or_try_init(|| {
            Buffer::doorbells(gpu, created.doorbell_offset - slot, DOORBELL_PAGES_SIZE)
        })?;
        let doorbell = Doorbell { driver: gpu.kfd.driver(), register: pages.u64_at(slot as usize) };
        Ok(Self { registration, doorbell, doorbell_number: slot as usize / size_of::<u64>() })
    }

    /// All that a wave can find out about its queue.
    pub fn doorbell_number(&self) -> usize {
        self.doorbell_number
    }

    pub fn doorbell(&self) -> Doorbell {
        self.doorbell
    }

    /// Suspends or resumes the queue, at a priority of up to [`uapi::MAX_QUEUE_PRIORITY`].
    pub fn update(&self, running: bool, priority: u32) -> Result<()> {
        let Registration { gpu, id, memory, .. } = &self.registration;
        let request = uapi::UpdateQueue {
            queue_id: *id,
            ring_base_address: memory.0.packets.address().0,
            ring_size: memory.0.packets.size() as u32,
            queue_percentage: if running { uapi::MAX_QUEUE_PERCENTAGE } else { 0 },
            queue_priority: priority,
        };
        // SAFETY: the ring is the one that the queue already has.
        unsafe { gpu.kfd.call(request) }.map(drop)
    }

    /// Confines the queue to the compute units whose bits are set.
    pub fn set_compute_unit_mask(&self, mask: &[u32]) -> Result<()> {
        let request = uapi::SetCuMask {
            queue_id: self.registration.id,
            num_cu_mask: mask.len() as u32 * u32::BITS,
            cu_mask_ptr: mask.as_ptr() as u64,
        };
        // SAFETY: the pointer leads to that many bits.
        unsafe { self.registration.gpu.kfd.call(request) }.map(drop)
    }

    /// Gives the queue the GPU's global wave sync, which one queue of a process may hold.
    pub fn claim_global_wave_sync(&self) -> Result<()> {
        let queue_id = self.registration.id;
        let request = uapi::AllocQueueGws { queue_id, num_gws: 1, ..Default::default() };
        self.registration.gpu.kfd.ask(request).map(drop)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let request = uapi::DestroyQueue { queue_id: self.id, pad: 0 };
        if insist(|| self.gpu.kfd.ask(request)) {
            // SAFETY: dropped once. A queue that would not stop keeps its memory instead.
            unsafe { ManuallyDrop::drop(&mut self.memory) };
        }
    }
}
