//! Names the kernels that were running when a program is interrupted.
//!
//! The command may become the program, and the libraries handle no signals, so this takes a process
//! of its own. It is in the program's process group, where Ctrl-C reaches it, but is not the program's
//! child, which `wait` would find. It sleeps until it hears something, and ends when the program does.

use std::collections::BTreeMap;
use std::ffi::c_long;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{mem, ptr};

use wavehost_host::settings::Setting;
use wavehost_journal::{Inbox, RunningKernel};

/// A process that has said nothing of its kernels for this long has been killed or stopped.
const SILENCE: Duration = Duration::from_secs(3);

/// Starts a witness of this process, and of all that `command` starts. The program can do without
/// one, so a failure is not reported. This process must have only one thread.
pub fn start(command: &mut Command) {
    let is_unwanted = matches!(Setting::read("WAVEHOST_PROGRESS").switch(), Ok(Some(false)));
    if is_unwanted || adopts_orphans() {
        return;
    }
    // SAFETY: the call makes a new descriptor.
    let program = unsafe { owned(libc::syscall(libc::SYS_pidfd_open, libc::getpid(), 0)) };
    let Ok(program) = program else { return };
    let Ok(inbox) = Inbox::for_program(command) else { return };
    // SAFETY: with one thread, a child may do anything. Both children leave by `_exit`.
    unsafe {
        match libc::fork() {
            -1 => {}
            0 => {
                if let Ok(interrupts) = take_interrupts()
                    && libc::fork() == 0
                {
                    watch(&program, &inbox, &interrupts.into());
                }
                libc::_exit(0)
            }
            child => _ = libc::waitpid(child, ptr::null_mut(), 0),
        }
    }
}

/// Whether the witness would become the program's child after all, as that of a container's first.
fn adopts_orphans() -> bool {
    let mut is_subreaper = 0;
    // SAFETY: it stores an `int`.
    unsafe { libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &raw mut is_subreaper) };
    is_subreaper != 0 || std::process::id() == 1
}

/// # Safety
/// `result` is a descriptor that nothing else owns, or negative.
unsafe fn owned(result: c_long) -> io::Result<OwnedFd> {
    match result {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the caller's promise.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor as _) }),
    }
}

/// Blocks every signal, and gives a file from which to read `SIGINT`, unless the program ignores that.
fn take_interrupts() -> io::Result<OwnedFd> {
    // SAFETY: zeros are an empty set, and `signalfd` makes a new descriptor.
    unsafe {
        let (mut all, mut wanted, mut action) = (mem::zeroed(), mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_BLOCK, &all, ptr::null_mut());
        libc::sigaction(libc::SIGINT, ptr::null(), &mut action);
        if action.sa_sigaction != libc::SIG_IGN {
            libc::sigaddset(&mut wanted, libc::SIGINT);
        }
        owned(libc::signalfd(-1, &wanted, libc::SFD_NONBLOCK).into())
    }
}

fn watch(program: &OwnedFd, inbox: &Inbox, mut interrupts: &File) {
    let sources = [program.as_fd(), inbox.as_fd(), interrupts.as_fd()].map(|it| it.as_raw_fd());
    close_all_but(&sources);
    let mut heard = BTreeMap::new();
    let mut last_named: Option<Instant> = None;
    loop {
        let mut polled = sources.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        // SAFETY: that is the array's length.
        if unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as _, -1) } < 0 {
            return;
        }
        heard.extend(inbox.take().map(|it| (it.process, (Instant::now(), it.kernels))));
        heard.retain(|_, (time, kernels)| time.elapsed() < SILENCE && !kernels.is_empty());
        if interrupts.read(&mut [0; size_of::<libc::signalfd_siginfo>()]).is_ok() {
            name(&heard, "interrupted");
            last_named = Some(Instant::now());
        }
        if polled[0].revents != 0 {
            // A signal that was sent to the program alone shows only in this way.
            if last_named.is_none_or(|time| time.elapsed() > SILENCE) {
                name(&heard, "the program ended");
            }
            return;
        }
    }
}

/// Whoever is at the other end of a pipe must see the program close it.
fn close_all_but(kept: &[i32]) {
    let listed = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = listed.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.iter().filter(|it| **it != libc::STDERR_FILENO && !kept.contains(it)) {
        // SAFETY: this process never returns to the code that owns it.
        unsafe { libc::close(*descriptor) };
    }
}

fn name(heard: &BTreeMap<u32, (Instant, Vec<RunningKernel>)>, event: &str) {
    if heard.is_empty() {
        return;
    }
    // A terminal has the status line after its cursor, and has just echoed `^C` before it.
    let is_drawn_on = io::stderr().is_terminal() && Setting::read("TERM").text() != Some("dumb");
    let fresh_line = if is_drawn_on { "\x1b[K\n" } else { "" };
    let mut text = format!("{fresh_line}wavehost: {event} while these kernels were running:\n");
    for (process, (_, kernels)) in heard {
        text.extend(kernels.iter().map(|kernel| format!("  process {process}, {kernel}\n")));
    }
    let _ = io::stderr().write_all(text.as_bytes());
}
