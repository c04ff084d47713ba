//! What is said of long kernels, on a terminal and off one.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::ptr;
use std::sync::LazyLock;

use crate::{Judged, hipcc, wavehost};

const KERNEL: &str = "75% of 4 workgroups: void held<3>(int*)";
const ERASE: &str = "\x1b[K";
const CTRL_C: &str = "\x03";

static ENDLESS: LazyLock<PathBuf> =
    LazyLock::new(|| hipcc("cli/tests/cli/endless.hip", "endless", &["--offload-arch=gfx1100"]));

fn endless(subcommand: &[&str]) -> Command {
    let mut command = wavehost(subcommand);
    command.args(["--gpu", "gfx1100"]).arg(&*ENDLESS);
    command.env("TERM", "xterm").env_remove("WAVEHOST_PROGRESS");
    command
}

/// A program, with the user's ends of its stdin and stderr.
struct Session {
    child: Child,
    keyboard: File,
    screen: File,
    seen: String,
}

impl Session {
    fn on_a_terminal(mut command: Command) -> Self {
        let (mut ours, mut its) = (0, 0);
        // SAFETY: `openpty` gives two new descriptors, and the child makes only system calls.
        let [ours, its] = unsafe {
            assert_eq!(
                libc::openpty(&mut ours, &mut its, ptr::null_mut(), ptr::null(), ptr::null()),
                0
            );
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            });
            // Unlike these, their copies are closed in other tests' programs.
            [ours, its].map(|descriptor| File::from_raw_fd(descriptor).try_clone().unwrap())
        };
        command.stdin(its.try_clone().unwrap()).stderr(its);
        Self::start(command, ours.try_clone().unwrap().into(), ours.into())
    }

    fn on_pipes(mut command: Command) -> Self {
        let ((stdin, keyboard), (screen, stderr)) = (io::pipe().unwrap(), io::pipe().unwrap());
        command.stdin(stdin).stderr(stderr).process_group(0);
        Self::start(command, keyboard.into(), screen.into())
    }

    fn start(mut command: Command, keyboard: OwnedFd, screen: OwnedFd) -> Self {
        // The tests may be a script's background job, which ignores the signal.
        let heed_interrupts = || {
            // SAFETY: it is a system call with no preconditions.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: the child makes only that call.
        let child = unsafe { command.pre_exec(heed_interrupts) }.stdout(Stdio::null()).spawn();
        let (keyboard, screen) = (keyboard.into(), screen.into());
        Self { child: child.unwrap(), keyboard, screen, seen: String::new() }
    }

    /// Says whether there may be more.
    fn read(&mut self) -> bool {
        let mut ready =
            libc::pollfd { fd: self.screen.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: there is one entry.
        assert_eq!(unsafe { libc::poll(&mut ready, 1, 120_000) }, 1, "after {:?}", self.seen);
        let mut bytes = [0; 4096];
        // A terminal's end is an error.
        let length = self.screen.read(&mut bytes).unwrap_or(0);
        self.seen += &String::from_utf8_lossy(&bytes[..length]);
        length > 0
    }

    fn wait_for(&mut self, text: &str) {
        while !self.seen.contains(text) {
            assert!(self.read() && self.seen.len() < 1 << 15, "no {text:?} in {:?}", self.seen);
        }
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Nothing that the command started may keep stderr open.
    fn finish(mut self) -> (ExitStatus, String) {
        while self.read() {}
        (self.child.wait().unwrap(), self.seen)
    }
}

#[test]
fn a_long_kernel_shows_on_a_terminal_until_it_ends_and_elsewhere_if_asked() {
    let with = |name, value| {
        let mut command = endless(&["run"]);
        command.env(name, value);
        command
    };
    let mut silent = [
        Session::on_pipes(endless(&["run"])),
        Session::on_a_terminal(with("WAVEHOST_PROGRESS", "Off")),
        Session::on_a_terminal(with("TERM", "dumb")),
    ];
    silent.iter_mut().for_each(|session| session.wait_for("begun"));
    let mut logged = Session::on_pipes(with("WAVEHOST_PROGRESS", "yes"));
    let mut shown = Session::on_a_terminal(endless(&["run"]));
    // Those that began earlier have had their time by then.
    logged.wait_for(KERNEL);
    shown.wait_for(KERNEL);

    let release = |mut session: Session| {
        session.press("\n");
        let (status, seen) = session.finish();
        assert!(status.success(), "{seen:?}");
        seen
    };
    let seen = release(shown);
    assert!(seen.ends_with(&format!("{ERASE} and ended\r\n")), "{seen:?}");
    let seen = release(logged);
    assert!(seen.contains(&format!("{KERNEL}\n")) && !seen.contains('\x1b'), "{seen:?}");
    for session in silent {
        assert_eq!(release(session).replace(['\r', '\n'], ""), "begun and ended");
    }
}

#[test]
fn ctrl_c_names_the_running_kernels_once() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    let commands = [endless(&["run"]), endless(&["trace", "-o", trace.path().to_str().unwrap()])];
    let [run, trace] = commands.map(Session::on_a_terminal).map(|mut session| {
        session.wait_for(KERNEL);
        session.press(CTRL_C);
        let id = session.child.id();
        let (status, seen) = session.finish();
        let (_, report) = seen.split_once("interrupted while these kernels").expect(&seen);
        assert_eq!(report.matches(&format!("{KERNEL}\r\n")).count(), 1, "{seen:?}");
        (status, report.contains(&format!("process {id}, GPU 0, ")))
    });
    assert_eq!((run.0.signal(), run.1), (Some(libc::SIGINT), true));
    assert_eq!((trace.0.code(), trace.1), (Some(128 + libc::SIGINT), false));
}

#[test]
fn so_does_a_signal_to_the_program_alone() {
    let mut command = endless(&["run"]);
    command.env("WAVEHOST_PROGRESS", "1");
    let mut session = Session::on_pipes(command);
    session.wait_for(KERNEL);
    session.child.kill().unwrap();
    let (_, seen) = session.finish();
    let (_, report) = seen.split_once("the program ended while these kernels").expect(&seen);
    assert!(report.contains(KERNEL), "{seen:?}");
}

#[test]
fn the_program_finds_no_child_or_file_that_it_did_not_make() {
    let script = "import os\nprint(sorted(os.listdir('/proc/self/fd')))\ntry: os.waitpid(-1, os.WNOHANG)\n\
                  except ChildProcessError: print('childless')";
    let python = || wavehost(&["run", "/usr/bin/python3", "-c", script]);
    let unwitnessed = python().env("WAVEHOST_PROGRESS", "0").exits_with(0, &["childless"]);
    assert_eq!(python().exits_with(0, &[]), unwitnessed);
}
