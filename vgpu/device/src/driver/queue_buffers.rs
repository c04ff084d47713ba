//! The rules for the memory that a queue is made from.

use std::ops::Range;
use std::sync::Arc;

use wavehost_isa::Family;
use wavehost_kfd::uapi::{AllocFlags, CreateQueue, SaveAreaHeader, SvmFlags, queue_type};

use super::refusal::{Result, refusal, require};
use crate::gpu::Gpu;
use crate::gpu::svm::Window;
use crate::gpu::vm::Entry;
use crate::host::{PAGE_SIZE, Span};
use crate::settings::Linux;

const MIN_RING_SIZE: u32 = 1024;
const EOP_SIZE: u64 = 4096;
/// What the strict device leaves where firmware would have written.
const SCRIBBLE: u64 = 0xf1f1_f1f1_f1f1_f1f1;
/// The distance between scribbles. Covering a whole save area would commit all of it.
const SCRIBBLE_STRIDE: usize = 1 << 20;

/// One of a queue's buffers. It cannot be unmapped while the queue lives.
#[derive(Clone)]
pub struct QueueBuffer {
    pub role: &'static str,
    pub address: u64,
    pub entry: Arc<Entry>,
}

impl QueueBuffer {
    /// Linux takes a buffer that starts in its mapping's first page and has as many whole pages.
    fn acquire(gpu: &Gpu, role: &'static str, address: u64, size: u64) -> Result<Self> {
        let unmapped = || refusal!(EINVAL, "the {role} at {address:#x} is not mapped on this GPU");
        let entry = gpu.vm.entry_at(address).ok_or_else(unmapped)?;
        require!(
            address - entry.start < PAGE_SIZE
                && (size < PAGE_SIZE || size / PAGE_SIZE == entry.size / PAGE_SIZE),
            EINVAL,
            "the {role} at {address:#x} needs a mapping of its own, of {size} bytes, \
             but is in one of {} bytes at {:#x}",
            entry.size,
            entry.start
        );
        Ok(Self { role, address, entry })
    }

    /// A buffer that the GPU writes to.
    fn acquire_writable(gpu: &Gpu, role: &'static str, address: u64, size: u64) -> Result<Self> {
        let buffer = Self::acquire(gpu, role, address, size)?;
        require!(buffer.entry.writable, EINVAL, "the {role} at {address:#x} is read-only");
        require!(address.is_multiple_of(8), EINVAL, "the {role} at {address:#x} is misaligned");
        Ok(buffer)
    }

    /// A buffer in shared virtual memory, which firmware cannot wait to have mapped.
    fn shared(gpu: &Gpu, role: &'static str, range: Range<u64>, window: Window) -> Result<Self> {
        let address = range.start;
        require!(
            window.is_writable
                && window.flags.contains(SvmFlags::ALWAYS_MAPPED)
                && address.is_multiple_of(PAGE_SIZE)
                && range.end <= window.range.end,
            EINVAL,
            "the {role} at {address:#x} is not whole pages that are writable and always mapped"
        );
        Ok(Self { role, address, entry: gpu.vm.shared_entry(Window { range, ..window }) })
    }

    pub fn ring(gpu: &Gpu, address: u64, size: u32) -> Result<Self> {
        require!(
            size.is_power_of_two() && size >= MIN_RING_SIZE,
            EINVAL,
            "the ring's size, {size}, is not a power of two from {MIN_RING_SIZE} up"
        );
        let ring = Self::acquire_writable(gpu, "ring", address, size.into())?;
        ring.require_on_host()?;
        require!(
            address.is_multiple_of(256) && ring.span().size() >= size.into(),
            EINVAL,
            "the ring at {address:#x} is misaligned or overruns its mapping"
        );
        require!(ring.entry.executable, EINVAL, "the ring at {address:#x} is not executable");
        ring.require_uncached(gpu)?;
        Ok(ring)
    }

    fn require_on_host(&self) -> Result {
        let Self { role, address, entry } = self;
        require!(!entry.is_on_card(), EINVAL, "the {role} at {address:#x} must be in host memory");
        Ok(())
    }

    /// The CPU and the firmware exchange these words with no cache flush between them.
    fn require_uncached(&self, gpu: &Gpu) -> Result {
        let Self { role, address, entry } = self;
        self.require_on_host()?;
        require!(
            !(gpu.is_strict() && entry.cached),
            EINVAL,
            "the {role} at {address:#x} is in memory that {} caches; allocate it coherent and uncached",
            gpu.model.target
        );
        Ok(())
    }

    pub fn span(&self) -> Span {
        self.entry.span_from(self.address)
    }
}

pub struct QueueBuffers {
    pub ring: QueueBuffer,
    pub read_pointer: QueueBuffer,
    pub write_pointer: QueueBuffer,
    eop: Option<QueueBuffer>,
    pub save_area: Option<QueueBuffer>,
    /// The bytes of each XCC's part of the save area.
    context_size: u64,
}

impl QueueBuffers {
    pub fn acquire(gpu: &Gpu, args: &CreateQueue) -> Result<Self> {
        let pointer = |role, address| -> Result<_> {
            let pointer = QueueBuffer::acquire_writable(gpu, role, address, PAGE_SIZE)?;
            pointer.require_uncached(gpu)?;
            Ok(pointer)
        };
        let is_compute = matches!(args.queue_type, queue_type::COMPUTE | queue_type::COMPUTE_AQL);
        let buffers = Self {
            write_pointer: pointer("write pointer", args.write_pointer_address)?,
            read_pointer: pointer("read pointer", args.read_pointer_address)?,
            ring: QueueBuffer::ring(gpu, args.ring_base_address, args.ring_size)?,
            eop: if is_compute { eop(gpu, args)? } else { None },
            save_area: is_compute.then(|| save_area(gpu, args)).transpose()?,
            context_size: args.ctx_save_restore_size.into(),
        };
        // The scheduling firmware of gfx11 and later polls the write pointer through the GART.
        if gpu.model.family() >= Family::Rdna3 {
            let buffer = &buffers.write_pointer.entry.buffer;
            require!(
                !buffer.flags.contains(AllocFlags::USERPTR),
                EPERM,
                "the write pointer must be GTT, not a userptr"
            );
            // Linux takes VRAM too, by moving it to GTT behind the client's back.
            let is_usable = buffer.flags.contains(AllocFlags::GTT) || !gpu.is_strict();
            require!(
                is_usable && buffer.owner == gpu.index,
                EINVAL,
                "the write pointer must be GTT that was allocated for this GPU"
            );
        }
        Ok(buffers)
    }

    pub fn all(&self) -> impl Iterator<Item = &QueueBuffer> {
        [&self.ring, &self.read_pointer, &self.write_pointer]
            .into_iter()
            .chain(self.firmware_owned())
    }

    /// The buffers that firmware may overwrite at any moment.
    pub fn firmware_owned(&self) -> impl Iterator<Item = &QueueBuffer> {
        self.eop.iter().chain(&self.save_area)
    }

    /// Words all over the buffers that firmware owns, sparing the save area's headers.
    fn scribble_places(&self, gpu: &Gpu) -> Vec<(&QueueBuffer, u64)> {
        let mut places = Vec::new();
        if let Some(eop) = self.eop.as_ref().filter(|eop| !eop.entry.is_on_card()) {
            places.extend((0..eop.span().size()).step_by(8).map(|offset| (eop, offset)));
        }
        if let Some(area) = &self.save_area {
            let (first, last) = (size_of::<SaveAreaHeader>() as u64, self.context_size / 8 * 8 - 8);
            for start in (0..gpu.model.xccs.into()).map(|xcc: u64| xcc * self.context_size) {
                let offsets = (first..last).step_by(SCRIBBLE_STRIDE).chain([last]);
                places.extend(offsets.map(|offset| (area, start + offset)));
            }
        }
        places
    }

    /// Overwrites what firmware owns, as a preemption would.
    pub fn scribble(&self, gpu: &Gpu) {
        for (buffer, offset) in self.scribble_places(gpu) {
            buffer.span().write(offset, SCRIBBLE);
        }
    }

    /// The first scribble that has been overwritten: its buffer's role, and its address.
    pub fn damage(&self, gpu: &Gpu) -> Option<(&'static str, u64)> {
        let is_damaged = |(buffer, offset): &(&QueueBuffer, u64)| {
            !buffer.entry.buffer.pages.are_gone() && buffer.span().read::<u64>(*offset) != SCRIBBLE
        };
        let (buffer, offset) = self.scribble_places(gpu).into_iter().find(is_damaged)?;
        Some((buffer.role, buffer.address + offset))
    }
}

fn eop(gpu: &Gpu, args: &CreateQueue) -> Result<Option<QueueBuffer>> {
    if args.eop_buffer_address == 0 {
        let optional =
            gpu.model.family() == Family::Cdna3 && args.queue_type == queue_type::COMPUTE_AQL;
        require!(
            optional,
            EINVAL,
            "there is no EOP buffer; Linux would let that pass, and the GPU would hang"
        );
        return Ok(None);
    }
    require!(args.eop_buffer_size == EOP_SIZE, EINVAL, "the EOP buffer must have {EOP_SIZE} bytes");
    let eop = QueueBuffer::acquire_writable(gpu, "EOP buffer", args.eop_buffer_address, EOP_SIZE)?;
    require!(eop.entry.executable, EINVAL, "the EOP buffer is not executable");
    Ok(Some(eop))
}

fn save_area(gpu: &Gpu, args: &CreateQueue) -> Result<QueueBuffer> {
    let sizes = gpu.save_area();
    let CreateQueue { ctl_stack_size, ctx_save_restore_size, ctx_save_restore_address, .. } = *args;
    require!(
        ctl_stack_size == sizes.control_stack,
        EINVAL,
        "ctl_stack_size is {ctl_stack_size}, but this GPU's is {}",
        sizes.control_stack
    );
    require!(
        ctx_save_restore_size == sizes.context
            || ctx_save_restore_size > sizes.context && gpu.linux() != Linux::V6_12,
        EINVAL,
        "ctx_save_restore_size is {ctx_save_restore_size}, but this GPU needs {}",
        sizes.context
    );
    let (context, xccs) = (u64::from(ctx_save_restore_size), u64::from(gpu.model.xccs));
    let total = ((context + u64::from(sizes.debug)) * xccs).next_multiple_of(PAGE_SIZE);
    let (role, address) = ("save area", ctx_save_restore_address);
    let area = match gpu.vm.shared_window(address) {
        Some(window) => QueueBuffer::shared(gpu, role, address..address + total, window),
        None => QueueBuffer::acquire_writable(gpu, role, address, total),
    }?;
    require!(area.address == area.entry.start, EINVAL, "the save area is not page-aligned");
    if gpu.is_strict() {
        for xcc in 0..xccs {
            let header: SaveAreaHeader = area.span().read(xcc * context);
            let debug_start = xcc * context + u64::from(header.debug_offset);
            require!(
                debug_start >= xccs * context
                    && debug_start + u64::from(header.debug_size) <= total,
                EINVAL,
                "the save area's header for XCC {xcc} does not place the debug area after the waves' state"
            );
        }
    }
    Ok(area)
}
