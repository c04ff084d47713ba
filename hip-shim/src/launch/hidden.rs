//! The arguments that the runtime adds to the program's. Those we have no value for are zero.

use wavehost_loader::{HiddenArguments, QueueArguments};

use super::checked::Launch;
use super::cooperative::GridSync;
use super::shape::Shape;
use crate::prelude::*;
use crate::queue::Writer;
use crate::services::Services;

pub(super) fn queue_arguments(
    writer: &Writer<'_>,
    host: Option<&'static Services>,
) -> Result<QueueArguments> {
    let (private_aperture, shared_aperture) = writer.hardware().apertures();
    let mailbox =
        host.map(|host| writer.mailbox(|device| host.open_mailbox(device))).transpose()?;
    let hostcall_buffer = mailbox.unwrap_or_default().0 as u64;
    let descriptor = writer.hardware().address().0 as u64;
    Ok(QueueArguments { descriptor, private_aperture, shared_aperture, hostcall_buffer })
}

pub(super) struct Hidden<'a> {
    launch: &'a Launch,
    queue: QueueArguments,
    printf_buffer: Address,
}

impl<'a> Hidden<'a> {
    pub fn new(launch: &'a Launch, queue: QueueArguments, printf_buffer: Address) -> Self {
        Self { launch, queue, printf_buffer }
    }

    /// A cooperative launch keeps its synchronisation state behind its arguments.
    fn grid_sync_offset(&self) -> usize {
        (self.launch.kernel.metadata.kernarg_size as usize).next_multiple_of(align_of::<GridSync>())
    }

    pub fn total_size(&self) -> usize {
        self.grid_sync_offset()
            + self.launch.cooperation.as_ref().map_or(0, |_| size_of::<GridSync>())
    }

    /// Writes the whole argument block, which lies at `address`.
    pub fn fill(&self, bytes: &mut [u8], address: Address) {
        let Launch { kernel, shape, arguments, cooperation, .. } = self.launch;
        let (explicit, rest) = bytes.split_at_mut(arguments.len());
        explicit.copy_from_slice(arguments);
        rest.fill(0);
        let mut grid_sync = Address::NULL;
        if let Some(membership) = cooperation {
            let offset = self.grid_sync_offset();
            bytes[offset..].copy_from_slice(bytemuck::bytes_of(&membership.grid_sync(shape)));
            grid_sync = address + offset;
        }
        let Shape { grid, block, dynamic_lds } = *shape;
        let hidden = HiddenArguments {
            grid,
            workgroup: block,
            dynamic_lds,
            printf_buffer: self.printf_buffer.0 as u64,
            heap: kernel.heap.0 as u64,
            grid_sync: grid_sync.0 as u64,
            queue: self.queue,
        };
        hidden.write(&kernel.metadata, bytes);
    }
}
