//! Kernel launches: checked once, then written to a queue as often as wanted.

mod arguments;
mod batch;
mod configuration;
pub mod cooperative;
mod entry;
mod hidden;
pub mod occupancy;
mod request;
mod shape;

use std::sync::Arc;

use wavehost_abi::hip::hipLimitStackSize;
use wavehost_abi::hsa::hsa_kernel_dispatch_packet_t;

pub use arguments::{Arguments, EXTRA_BUFFER, EXTRA_END, EXTRA_SIZE, Source};
pub use batch::{Batch, BatchPlace};
pub use configuration::Configuration;
use cooperative::Membership;
pub use entry::Entry;
use hidden::{Hidden, queue_arguments};
pub use request::Request;
pub use shape::{Shape, sides};

use crate::code::Kernel;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::Address;
use crate::hsa::Packet;
use crate::queue::{Timeline, Writer};
use crate::services::PrintfBuffer;
use crate::stream::{Stream, Submission, Work};

#[derive(Clone)]
pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub shape: Shape,
    pub arguments: Arguments,
    /// Present if the workgroups synchronise with each other.
    pub cooperation: Option<Membership>,
    /// Scratch bytes for each work-item.
    private_size: u32,
    /// The address by which the program named the kernel, unless it used a function handle.
    key: Option<Address>,
    /// Whether it may start before the kernels ahead of it in its stream have finished.
    may_overtake: bool,
}

impl Launch {
    pub fn new(kernel: Arc<Kernel>, shape: Shape, source: Source<'_>) -> Result<Self> {
        valid(!matches!(source, Source::Ambiguous))?;
        let shape = shape.checked_for(&kernel)?;
        let arguments = Arguments::pack(&kernel, source)?;
        let mut private_size = kernel.metadata.private_segment_size;
        if kernel.metadata.uses_dynamic_stack {
            private_size = private_size.max(kernel.device().limit(hipLimitStackSize)? as u32);
        }
        Ok(Self {
            kernel,
            shape,
            arguments,
            cooperation: None,
            private_size,
            key: None,
            may_overtake: false,
        })
    }

    /// A launch of our own, from each argument's bytes.
    pub fn internal(kernel: Arc<Kernel>, shape: Shape, arguments: &[&[u8]]) -> Result<Self> {
        Self::new(kernel, shape, Source::Bytes(arguments))
    }

    pub fn known_as(self, key: Address) -> Self {
        Self { key: Some(key), ..self }
    }

    /// What the program calls the kernel.
    pub fn key(&self) -> Result<Address> {
        self.key.map_or_else(|| Ok(self.kernel.handle()?.address()), Ok)
    }

    /// Whether it is one packet in any queue: it neither cooperates nor buffers output.
    pub fn is_one_packet(&self) -> bool {
        self.cooperation.is_none() && self.kernel.printf_formats().is_none()
    }

    pub fn enqueue(self, stream: &Arc<Stream>) -> Result {
        ensure(self.kernel.device() == stream.device, Error::InvalidDevice)?;
        stream.enqueue(Work::Launch(self))
    }

    pub fn submit(&self, timeline: &mut Timeline) -> Result<Submission> {
        // A graph may hold kernels of several devices.
        if self.kernel.device() != timeline.device || self.kernel.printf_formats().is_some() {
            return Ok(Submission::NeedsHost);
        }
        self.submit_with(timeline, Address::NULL).map(|()| Submission::Submitted)
    }

    /// Runs the kernel now, in no stream's order, and prints what it has buffered.
    pub fn run(&self) -> Result {
        let device = self.kernel.device();
        let Some(formats) = self.kernel.printf_formats() else {
            return Timeline::run(device, |timeline| self.submit_with(timeline, Address::NULL));
        };
        let buffer = PrintfBuffer::new(device)?;
        let finished =
            Timeline::run(device, |timeline| self.submit_with(timeline, buffer.address()));
        buffer.print(formats);
        finished
    }

    /// Writes a launch that is [one packet](Self::is_one_packet).
    pub fn write(&self, writer: &mut Writer<'_>) -> Result {
        self.write_with(writer, Address::NULL)
    }

    fn submit_with(&self, timeline: &mut Timeline, printf_buffer: Address) -> Result {
        if self.cooperation.is_none() {
            return self.write_with(&mut timeline.writer()?, printf_buffer);
        }
        let (device, preamble) = (timeline.device, cooperative::preamble(self)?);
        timeline.detour(device.queues.cooperative(device)?, |writer| {
            preamble.map_or(Ok(()), |preamble| preamble.write(writer))?;
            self.write_with(writer, printf_buffer)
        })
    }

    fn write_with(&self, writer: &mut Writer<'_>, printf_buffer: Address) -> Result {
        let queue = queue_arguments(writer, self.kernel.calls_host)?;
        let hidden = Hidden::new(self, queue, printf_buffer);
        let alignment = self.kernel.metadata.kernarg_alignment as usize;
        let kernargs = writer.kernargs(hidden.total_size(), alignment, |bytes, address| {
            hidden.fill(bytes, address)
        })?;
        let packet = self.packet().reading(kernargs);
        writer.dispatch(std::iter::once(if self.may_overtake {
            packet.without_barrier()
        } else {
            packet
        }))
    }

    /// All of the dispatch but where its arguments are.
    fn packet(&self) -> Packet {
        let (metadata, Shape { grid, block, dynamic_lds }) = (&self.kernel.metadata, self.shape);
        Packet::dispatch(hsa_kernel_dispatch_packet_t {
            workgroup_size_x: block[0] as u16,
            workgroup_size_y: block[1] as u16,
            workgroup_size_z: block[2] as u16,
            grid_size_x: grid[0],
            grid_size_y: grid[1],
            grid_size_z: grid[2],
            private_segment_size: self.private_size,
            group_segment_size: metadata.group_segment_size + dynamic_lds,
            kernel_object: self.kernel.object,
            ..Default::default()
        })
    }
}
