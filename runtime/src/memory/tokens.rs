//! Handing memory to other processes.
//!
//! Only a socket can carry a dma-buf to an unrelated process. So a process that makes a token
//! starts a thread, which hands the dma-buf to whoever presents the token's secret.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;
use rustix::rand::{GetRandomFlags, getrandom};
use wavehost_host::sync::Mutex;
use wavehost_host::thread;
use wavehost_kfd::{Buffer, GpuAddress, Kfd};

use super::courier;
use crate::{Error, Result, rank};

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
    issued: Mutex<Issued, rank::Tokens>,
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
        let (fresh, mut issued) = (random()?, self.issued.lock());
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
        let name = u64::from_ne_bytes(random()?);
        let listener = socket(name).and_then(|at| UnixListener::bind_addr(&at)).map_err(failed)?;
        let serve = move || {
            for client in listener.incoming() {
                if let Err(error) = client.and_then(|client| self.answer(client)) {
                    log::info!("a request for shared memory failed: {error}");
                    // Without descriptors to spare, `accept` fails at once every time.
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        };
        thread::spawn("wavehost-share", serve).map_err(|_| Error::Exhausted("threads"))?;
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

/// Bytes that nobody can guess. Requests this small are never cut short.
fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom(&mut bytes[..], GetRandomFlags::empty()).map_err(|error| failed(error.into()))?;
    Ok(bytes)
}

fn socket(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("wavehost-{name:016x}"))
}

fn failed(error: io::Error) -> Error {
    Error::Sharing(error.to_string())
}

pub(crate) fn require_dmabufs(kfd: &Kfd) -> Result<()> {
    kfd.has_dmabuf_export().then_some(()).ok_or(Error::OldKernel("sharing memory", "1.12"))
}
