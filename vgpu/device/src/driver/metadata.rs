//! What a client may write on a buffer for those whom it shares the buffer with.
//!
//! AMD's runtime 7 keeps there the secret by which it knows a token for IPC.

use wavehost_kfd::uapi::drm::metadata_operation;
use wavehost_kfd::uapi::drm::{GemCreation, GemMetadata, GemOp, Metadata, domain, gem_operation};

use super::Device;
use super::drm::Render;
use super::refusal::{Result, refusal, require};
use crate::host::PAGE_SIZE;

pub fn bytes_of(metadata: &Metadata) -> &[u8] {
    let all: &[u8] = bytemuck::bytes_of(&metadata.words);
    &all[..all.len().min(metadata.size as usize)]
}

impl Device {
    pub(super) fn gem_metadata(&self, render: Render<'_>, args: &mut GemMetadata) -> Result {
        let buffer = self.buffers.lock().sharing.gem_buffer(render.file, args.handle)?;
        match args.operation {
            metadata_operation::GET => args.metadata = *buffer.metadata.lock(),
            metadata_operation::SET => {
                let size = args.metadata.size as usize;
                require!(
                    size <= size_of_val(&args.metadata.words),
                    EINVAL,
                    "{size} bytes do not fit"
                );
                *buffer.metadata.lock() = args.metadata;
            }
            operation => return Err(refusal!(EINVAL, "there is no operation {operation}")),
        }
        Ok(())
    }

    /// libdrm asks this whenever it reads a buffer's metadata.
    pub(super) fn gem_op(&self, render: Render<'_>, args: &mut GemOp) -> Result {
        let buffer = self.buffers.lock().sharing.gem_buffer(render.file, args.handle)?;
        let operation = args.operation;
        require!(
            operation == gem_operation::GET_CREATION,
            EINVAL,
            "operation {operation} is not modelled"
        );
        let domains = if buffer.is_vram() { domain::VRAM } else { domain::GTT };
        let creation = GemCreation { size: buffer.size(), alignment: PAGE_SIZE, domains, flags: 0 };
        render.client.write(args.value, bytemuck::bytes_of(&creation))
    }
}
