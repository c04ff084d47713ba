//! The ioctls that make, change and destroy queues.

use std::collections::BTreeMap;
use std::ops::Range;

use wavehost_kfd::Errno;
use wavehost_kfd::uapi::{
    AllocQueueGws, CreateQueue, DestroyQueue, MAX_QUEUE_PERCENTAGE, MAX_QUEUE_PRIORITY, SetCuMask,
    UpdateQueue, queue_type,
};

use super::Device;
use super::client::Client;
use super::mmap::KfdOffset;
use super::queue_buffers::{QueueBuffer, QueueBuffers};
use super::refusal::{Result, refusal, require};
use crate::ReportKind;
use crate::gpu::Gpu;
use crate::gpu::doorbell::{DOORBELL_COUNT, DOORBELL_SIZE};
use crate::processor::{Format, Ring};
use crate::settings::Linux;

/// Linux ignores the bits of a CU mask after these.
const MAX_CU_MASK_BITS: u32 = 1024;

/// The process's queues, by id.
#[derive(Default)]
pub struct Queues(BTreeMap<u32, Queue>);

struct Queue {
    /// The index of its GPU.
    gpu: usize,
    doorbell: u32,
    /// The engine that it takes a slot of, if it is an SDMA queue.
    sdma_engine: Option<u32>,
    buffers: QueueBuffers,
    has_gws: bool,
}

impl Queues {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn get(&mut self, id: u32) -> Result<&mut Queue> {
        self.0.get_mut(&id).ok_or_else(|| refusal!(EINVAL, "there is no queue {id}"))
    }

    fn on(&self, gpu: usize) -> impl Iterator<Item = (&u32, &Queue)> {
        self.0.iter().filter(move |(_, queue)| queue.gpu == gpu)
    }

    /// Refuses if a queue is using the mapping at `start`.
    pub fn require_unused(&self, gpu: &Gpu, start: u64) -> Result {
        for (id, queue) in self.on(gpu.index) {
            if let Some(buffer) = queue.buffers.all().find(|buffer| buffer.entry.start == start) {
                return Err(refusal!(
                    EBUSY,
                    "the buffer at {start:#x} is the {} of queue {id}",
                    buffer.role
                ));
            }
        }
        Ok(())
    }

    /// Picks one of `engines` that has room for another queue.
    fn choose_sdma_engine(&self, gpu: &Gpu, engines: Range<u32>) -> Result<u32> {
        let load = |engine| {
            self.on(gpu.index).filter(|(_, queue)| queue.sdma_engine == Some(engine)).count()
        };
        let engine = engines.min_by_key(|&engine| load(engine));
        let limit = gpu.model.facts().sdma_queues_per_engine as usize;
        Ok(engine.filter(|&engine| load(engine) < limit).ok_or(Errno(libc::ENOMEM))?)
    }
}

fn check_scheduling(percentage: u32, priority: u32) -> Result<bool> {
    // The byte above the percentage picks the XCC of a PM4 queue.
    let percentage = percentage & 0xff;
    require!(
        percentage <= MAX_QUEUE_PERCENTAGE,
        EINVAL,
        "the percentage is above {MAX_QUEUE_PERCENTAGE}"
    );
    require!(priority <= MAX_QUEUE_PRIORITY, EINVAL, "the priority is above {MAX_QUEUE_PRIORITY}");
    Ok(percentage != 0)
}

impl Device {
    pub(super) fn create_queue(&self, _: Client, args: &mut CreateQueue) -> Result {
        let gpu = self.acquired_gpu(args.gpu_id)?;
        let active = check_scheduling(args.queue_percentage, args.queue_priority)?;
        let mut queues = self.queues.lock();
        let for_host = gpu.model.sdma_engines();
        let all = for_host + gpu.model.facts().xgmi_engines;
        let (format, engines) = match args.queue_type {
            queue_type::COMPUTE_AQL => (Format::Aql, None),
            queue_type::COMPUTE => (Format::Pm4, None),
            queue_type::SDMA => (Format::Sdma, Some(0..for_host)),
            queue_type::SDMA_XGMI => (Format::Sdma, Some(for_host..all)),
            queue_type::SDMA_BY_ENGINE_ID if gpu.linux() >= Linux::V6_12 => {
                require!(args.sdma_engine_id < all, EINVAL, "there is no such SDMA engine");
                (Format::Sdma, Some(args.sdma_engine_id..args.sdma_engine_id + 1))
            }
            other => return Err(refusal!(EINVAL, "{other} is no queue type")),
        };
        let sdma_engine = engines.map(|it| queues.choose_sdma_engine(gpu, it)).transpose()?;
        let buffers = QueueBuffers::acquire(gpu, args)?;
        for buffer in buffers.firmware_owned() {
            queues.require_unused(gpu, buffer.entry.start)?;
        }
        // Doorbells go from the top down, so that a client cannot take the queue id for one.
        let is_free =
            |doorbell: &u32| queues.on(gpu.index).all(|(_, queue)| queue.doorbell != *doorbell);
        let doorbell = (0..DOORBELL_COUNT).rev().find(is_free).ok_or(Errno(libc::ENOMEM))?;
        let id = (0..).find(|id| !queues.0.contains_key(id)).ok_or(Errno(libc::ENOMEM))?;

        gpu.doorbells.reset(doorbell);
        let ring = Ring {
            queue_id: id,
            doorbell,
            address: buffers.ring.address,
            size: args.ring_size.into(),
            packets: buffers.ring.span(),
            read_pointer_address: args.read_pointer_address,
            read_pointer: buffers.read_pointer.span(),
            write_pointer: buffers.write_pointer.span(),
            save_area: buffers.save_area.as_ref().map(QueueBuffer::span),
            compute_units: gpu.model.compute_units,
            cooperative: false,
            sdma_engine,
            active,
        };
        self.nodes[gpu.index].processor.add(format, ring)?;
        if gpu.is_strict() {
            buffers.scribble(gpu);
        }
        queues
            .0
            .insert(id, Queue { gpu: gpu.index, doorbell, sdma_engine, buffers, has_gws: false });
        args.queue_id = id;
        args.doorbell_offset = KfdOffset::Doorbells { gpu_id: gpu.id() }.encode()
            + u64::from(doorbell) * DOORBELL_SIZE;
        Ok(())
    }

    pub(super) fn update_queue(&self, _: Client, args: &mut UpdateQueue) -> Result {
        let UpdateQueue { ring_base_address: address, ring_size: size, .. } = *args;
        let active = check_scheduling(args.queue_percentage, args.queue_priority)?;
        let mut queues = self.queues.lock();
        let queue = queues.get(args.queue_id)?;
        let node = &self.nodes[queue.gpu];
        // A null ring suspends the queue, as a percentage of zero does.
        let has_ring = address != 0 && size != 0;
        if has_ring {
            queue.buffers.ring = QueueBuffer::ring(&node.gpu, address, size)?;
        }
        node.processor.update(args.queue_id, |ring| {
            ring.active = active && has_ring;
            if has_ring {
                (ring.address, ring.size, ring.packets) =
                    (address, size.into(), queue.buffers.ring.span());
            }
        });
        Ok(())
    }

    pub(super) fn destroy_queue(&self, _: Client, args: &mut DestroyQueue) -> Result {
        let id = args.queue_id;
        let mut queues = self.queues.lock();
        let queue = queues.get(id)?;
        let node = &self.nodes[queue.gpu];
        node.processor.remove(id);
        if let Some((role, address)) =
            node.gpu.is_strict().then(|| queue.buffers.damage(&node.gpu)).flatten()
        {
            let text = format!(
                "the {role} of queue {id} belongs to the firmware, but was overwritten at {address:#x}"
            );
            node.gpu.report(ReportKind::Warning, &text);
        }
        queues.0.remove(&id);
        Ok(())
    }

    pub(super) fn set_cu_mask(&self, client: Client, args: &mut SetCuMask) -> Result {
        let bits = args.num_cu_mask;
        require!(
            bits != 0 && bits.is_multiple_of(32),
            EINVAL,
            "the mask's length, {bits}, is not a multiple of 32"
        );
        let mask: Vec<u32> =
            client.read(args.cu_mask_ptr, bits.min(MAX_CU_MASK_BITS) as usize / 32)?;
        let mut queues = self.queues.lock();
        let node = &self.nodes[queues.get(args.queue_id)?.gpu];
        let model = &node.gpu.model;
        require!(
            !model.has_paired_units()
                || mask.iter().all(|word| (word ^ word >> 1) & 0x5555_5555 == 0),
            EINVAL,
            "RDNA's compute units are enabled in pairs"
        );
        let is_enabled =
            |cu: &u32| mask.get(*cu as usize / 32).is_some_and(|word| word >> (cu % 32) & 1 != 0);
        let enabled = (0..model.compute_units).filter(is_enabled).count() as u32;
        node.processor.update(args.queue_id, |ring| ring.compute_units = enabled);
        Ok(())
    }

    pub(super) fn alloc_queue_gws(&self, _: Client, args: &mut AllocQueueGws) -> Result {
        let wanted = args.num_gws != 0;
        let mut queues = self.queues.lock();
        let gpu = queues.get(args.queue_id)?.gpu;
        let holder = queues.on(gpu).find(|(_, queue)| queue.has_gws).map(|(&id, _)| id);
        match holder {
            Some(holder) if wanted => {
                return Err(refusal!(EBUSY, "queue {holder} already has this GPU's GWS"));
            }
            None if !wanted => return Err(refusal!(EINVAL, "no queue has this GPU's GWS")),
            _ => queues.get(args.queue_id)?.has_gws = wanted,
        }
        self.nodes[gpu].processor.update(args.queue_id, |ring| ring.cooperative = wanted);
        args.first_gws = 0;
        Ok(())
    }
}
