//! What one dispatch hands to the next, when a queue has them back to back.
//!
//! Both things keep memory alive. So a streak ends before any signal, after which the client may free
//! memory and expect it back, and as soon as the queue has no dispatch to start.

use wavehost_engine::AccessKind;
use wavehost_isa::Kernel;

use super::context::{Context, Descriptor};
use super::dispatch::Launch;
use super::ring::Halt;
use crate::host::Span;

#[derive(Default)]
pub struct Streak {
    /// One that has finished, and can be begun again.
    pub launch: Option<Box<Launch>>,
    code: Option<Code>,
}

/// The mapping that held the last kernel descriptor.
struct Code {
    start: u64,
    bytes: Span,
    /// The page table's, when it did.
    generation: u64,
}

impl Streak {
    pub fn kernel_descriptor(
        &mut self,
        context: &mut Context,
        address: u64,
    ) -> Result<Descriptor, Halt> {
        let vm = &context.gpu.vm;
        let generation = vm.generation();
        let read = |code: &Code| {
            let offset = address.checked_sub(code.start)?;
            let end = offset.checked_add(Kernel::DESCRIPTOR_SIZE as u64)?;
            (code.generation == generation && end <= code.bytes.size())
                .then(|| code.bytes.read(offset))
        };
        if let Some(descriptor) = self.code.as_ref().and_then(read) {
            return Ok(descriptor);
        } else if self.launch.is_some() {
            let entry = vm.translate(address, AccessKind::Read).ok();
            self.code = entry.filter(|entry| !vm.may_lose_pages(entry)).map(|entry| Code {
                start: entry.start,
                bytes: entry.span_from(entry.start),
                generation,
            });
        }
        context.kernel_descriptor(address)
    }

    pub fn end(&mut self) {
        *self = Self::default();
    }
}
