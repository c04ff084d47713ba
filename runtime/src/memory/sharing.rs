//! Sharing memory with other drivers, as a dma-buf, and with other processes, as a token.
//!
//! Only a socket can carry a dma-buf to an unrelated process. So a process that makes a token
//! starts a thread, which hands the dma-buf to whoever presents the token's secret.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;
use wavehost_host::sync::Mutex;
use wavehost_kfd::uapi::AllocFlags;
use wavehost_kfd::{Buffer, DmaBufInfo, GpuAddress};

use super::courier;
use crate::error::require;
use crate::signal::spawn;
use crate::{Error, Extent, Gpu, Memory, Origin, Pool, Result, Runtime};

/// How long either side waits for the other, which may be stopped.
const PATIENCE: Duration = Duration::from_secs(10);

type Secret = [u8; 16];

/// Lets any process that shares our network namespace attach an allocation, until it is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Token {
    /// Names the exporter's socket.
    server: u64,
    secret: Secret,
    /// Where the allocation or signal lies in the dma-buf.
    pub(crate) offset: u64,
}

#[derive(Default)]
pub(crate) struct Tokens {
    server: OnceCell<u64>,
    issued: Mutex<Issued>,
}

#[derive(Default)]
struct Issued {
    secrets: HashMap<GpuAddress, Secret>,
    buffers: HashMap<Secret, Arc<Buffer>>,
}

impl Token {
    /// Asks the exporter for the dma-buf.
    pub(crate) fn redeem(&self) -> Result<OwnedFd> {
        let fetch = || {
            let mut server = UnixStream::connect_addr(&socket(self.server)?)?;
            server.set_read_timeout(Some(PATIENCE))?;
            server.write_all(&self.secret)?;
            courier::receive(&server)
        };
        fetch().map_err(|error| {
            Error::Sharing(format!("the token's process has ended, or has freed it ({error})"))
        })
    }
}

impl Tokens {
    /// The token of the memory at `address`, which lies at `offset` in `buffer`.
    pub fn issue(
        &'static self,
        address: GpuAddress,
        buffer: &Arc<Buffer>,
        offset: u64,
    ) -> Result<Token> {
        let server = *self.server.get_or_try_init(|| self.listen())?;
        let (fresh, mut issued) = (courier::random().map_err(failed)?, self.issued.lock());
        let secret = *issued.secrets.entry(address).or_insert(fresh);
        issued.buffers.insert(secret, buffer.clone());
        Ok(Token { server, secret, offset })
    }

    pub fn revoke(&self, address: GpuAddress) {
        let mut issued = self.issued.lock();
        if let Some(secret) = issued.secrets.remove(&address) {
            issued.buffers.remove(&secret);
        }
    }

    fn listen(&'static self) -> Result<u64> {
        let name = u64::from_ne_bytes(courier::random().map_err(failed)?);
        let listener = socket(name).and_then(|at| UnixListener::bind_addr(&at)).map_err(failed)?;
        spawn("wavehost-share", move || {
            for client in listener.incoming() {
                if let Err(error) = client.and_then(|client| self.answer(client)) {
                    log::info!("a request for shared memory failed: {error}");
                    // Without descriptors to spare, `accept` fails at once every time.
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        })?;
        Ok(name)
    }

    fn answer(&self, mut client: UnixStream) -> io::Result<()> {
        client.set_read_timeout(Some(PATIENCE))?;
        let mut secret = Secret::default();
        client.read_exact(&mut secret)?;
        let found = self.issued.lock().buffers.get(&secret).cloned();
        let buffer = found.ok_or(io::ErrorKind::NotFound)?;
        courier::send(&client, buffer.export().map_err(io::Error::other)?.as_fd())
    }
}

fn socket(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("wavehost-{name:016x}"))
}

fn failed(error: io::Error) -> Error {
    Error::Sharing(error.to_string())
}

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
        self.pool.owner().runtime.tokens.issue(self.address, &self.buffer, self.offset_in_buffer())
    }

    fn require_exportable(&self) -> Result<()> {
        self.pool.owner().runtime.require_dmabufs()?;
        require(!self.pool.is_host() || self.origin == Origin::Mapped, "only VRAM can be shared")
    }
}

impl Runtime {
    pub fn has_dmabufs(&self) -> bool {
        self.kfd.has_dmabuf_export()
    }

    pub(crate) fn require_dmabufs(&self) -> Result<()> {
        self.has_dmabufs().then_some(()).ok_or(Error::OldKernel("sharing memory", "1.12"))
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
