//! Sharing memory with other drivers, as a dma-buf, and with other processes, as a token.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use wavehost_kfd::uapi::AllocFlags;
use wavehost_kfd::{Buffer, DmaBufInfo};

use crate::error::require;
use crate::memory::require_dmabufs;
use crate::{Error, Extent, Gpu, Memory, Origin, Pool, Result, Runtime, Token};

impl Extent {
    /// A dma-buf that holds the memory, and the offset at which it does. A small allocation's
    /// holds its neighbours too.
    pub fn export(&self) -> Result<(OwnedFd, u64)> {
        self.require_exportable()?;
        Ok((self.buffer.export()?, self.offset_in_buffer()))
    }

    /// A token for [`Runtime::attach`]. Asking again gives the same one.
    pub fn token(&self) -> Result<Token> {
        self.require_exportable()?;
        self.runtime().tokens.issue(self.address, &self.buffer, self.offset_in_buffer())
    }

    fn require_exportable(&self) -> Result<()> {
        require_dmabufs(self.runtime().kfd)?;
        require(!self.pool.is_host() || self.origin == Origin::Mapped, "only VRAM can be shared")
    }
}

impl Runtime {
    pub fn has_dmabufs(&self) -> bool {
        self.kfd.has_dmabuf_export()
    }

    /// Gives a dma-buf an address, and returns its metadata too. No GPU may use it yet.
    pub fn import(&'static self, dmabuf: BorrowedFd<'_>) -> Result<(Memory, Vec<u8>)> {
        let (extent, info) = self.imported(dmabuf, Origin::Imported)?;
        Ok((Memory::new(extent), info.metadata))
    }

    /// The first `size` bytes of the allocation that `token` stands for. No GPU may use them yet.
    /// A size of zero, or one that overruns the dma-buf, stands for all that the dma-buf has.
    pub fn attach(&'static self, token: &Token, size: u64) -> Result<Memory> {
        let dmabuf = token.redeem()?;
        let (whole, _) = self.imported(dmabuf.as_fd(), Origin::Attached)?;
        require(token.offset < whole.size, "not an allocation's token")?;
        let room = whole.size - token.offset;
        let size = if size == 0 { room } else { size.min(room) };
        Ok(Memory::new(Extent { address: whole.address + token.offset, size, ..whole }))
    }

    fn imported(
        &'static self,
        dmabuf: BorrowedFd<'_>,
        origin: Origin,
    ) -> Result<(Extent, DmaBufInfo)> {
        let (info, pool, gpu) = self.describe(dmabuf)?;
        let buffer = Arc::new(Buffer::import(gpu.device(), dmabuf, info.size)?);
        Ok((Extent::of(buffer.address(), info.size, pool, origin, buffer), info))
    }

    /// Also gives the pool that stands for the memory, and the GPU through which to import it.
    pub(super) fn describe(
        &'static self,
        dmabuf: BorrowedFd<'_>,
    ) -> Result<(DmaBufInfo, Pool, Gpu)> {
        let info = self.kfd.describe(dmabuf).map_err(|error| Error::Sharing(error.to_string()))?;
        // The exporter's GPU may be hidden from this process.
        let gpu = self.gpus().find(|gpu| gpu.node().gpu_id == info.gpu_id).unwrap_or(self.home());
        let owner = if info.flags.contains(AllocFlags::VRAM) { *gpu } else { gpu.nearest_cpu() };
        Ok((info, owner.memory(), gpu))
    }
}
