//! The long kernels that a process is running, for the command to name if it is interrupted.
//!
//! A signal may end the process at any moment, so it tells the command beforehand, over and over. Each
//! bulletin replaces its last one.

use std::fmt;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::Command;

use serde::{Deserialize, Serialize};
use wavehost_host::settings;

/// Holds the name of the command's abstract socket.
const VARIABLE: &str = "WAVEHOST_JOURNAL_RUNNING";
const MOST_KERNELS: usize = 32;
/// In characters. A template's name can have thousands.
const LONGEST_NAME: usize = 300;
/// More than those come to, however JSON spells them.
const LONGEST_BULLETIN: usize = 64 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunningKernel {
    name: String,
    pub gpu: usize,
    pub seconds: u64,
    pub finished: u64,
    pub workgroups: u64,
}

impl RunningKernel {
    pub fn new(name: &str, gpu: usize, workgroups: u64) -> Self {
        let name = match name.char_indices().nth(LONGEST_NAME) {
            Some((end, _)) => format!("{}...", &name[..end]),
            None => name.to_owned(),
        };
        Self { name, gpu, seconds: 0, finished: 0, workgroups }
    }
}

/// The name comes last, where a narrow terminal cuts it, and cannot give that terminal orders.
impl fmt::Display for RunningKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, gpu, seconds, finished, workgroups } = self;
        let percent = u128::from(*finished) * 100 / u128::from(*workgroups).max(1);
        let plural = if *workgroups == 1 { "" } else { "s" };
        write!(f, "GPU {gpu}, {seconds} s, {percent}% of {workgroups} workgroup{plural}: ")?;
        name.chars().try_for_each(|character| match character.is_control() {
            true => write!(f, "{}", character.escape_default()),
            false => write!(f, "{character}"),
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Bulletin {
    pub process: u32,
    pub kernels: Vec<RunningKernel>,
}

impl Bulletin {
    /// Tells the command, if there is one and it has time to listen.
    pub fn send<'a>(kernels: impl Iterator<Item = &'a RunningKernel>) {
        let Some(name) = settings::exact(VARIABLE) else { return };
        let kernels = kernels.take(MOST_KERNELS).cloned().collect();
        let bulletin = Self { process: std::process::id(), kernels };
        // A socket that we kept could be closed by the program.
        let _ = UnixDatagram::unbound().and_then(|socket| {
            socket.set_nonblocking(true)?;
            let address = SocketAddr::from_abstract_name(name.as_bytes())?;
            socket.send_to_addr(&serde_json::to_vec(&bulletin)?, &address)
        });
    }
}

/// Where the command gets bulletins.
#[derive(Debug)]
pub struct Inbox(UnixDatagram);

impl Inbox {
    /// One for the processes that `command` will start.
    pub fn for_program(command: &mut Command) -> io::Result<Self> {
        let now = wavehost_host::nanoseconds(libc::CLOCK_BOOTTIME);
        let name = format!("wavehost-running-{}-{now}", std::process::id());
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        socket.set_nonblocking(true)?;
        command.env(VARIABLE, name);
        Ok(Self(socket))
    }

    /// Those that have come, oldest first.
    pub fn take(&self) -> impl Iterator<Item = Bulletin> {
        let mut bytes = vec![0; LONGEST_BULLETIN];
        std::iter::from_fn(move || {
            let length = self.0.recv(&mut bytes).ok()?;
            serde_json::from_slice(&bytes[..length]).ok()
        })
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_and_only_the_end_is_a_hundred_percent() {
        let name = "größe\x1b[2J\n\u{9b}";
        let kernel =
            RunningKernel { finished: 999, seconds: 7, ..RunningKernel::new(name, 1, 1000) };
        assert_eq!(
            kernel.to_string(),
            r"GPU 1, 7 s, 99% of 1000 workgroups: größe\u{1b}[2J\n\u{9b}"
        );
    }

    #[test]
    fn the_longest_bulletin_fits() {
        let longest = RunningKernel::new(&"\x01".repeat(10_000), usize::MAX, u64::MAX);
        let bulletin = Bulletin { process: u32::MAX, kernels: vec![longest; MOST_KERNELS] };
        assert!(serde_json::to_vec(&bulletin).unwrap().len() < LONGEST_BULLETIN);
    }
}
