//! Shows how far long kernels have got, so that they are not taken for hangs.
//!
//! It has no thread or timer. A command processor reports on a kernel between that kernel's turns, so
//! one that ends in its first turn costs nothing, and nor does an idle GPU.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use wavehost_host::settings::Setting;
use wavehost_host::sync::Mutex;
use wavehost_journal::{Bulletin, RunningKernel};

/// A kernel's age at its first report, and the time between its reports.
const REPORT_PERIOD: Duration = Duration::from_millis(200);
const SECONDS_BEFORE_SHOWN: u64 = 2;
const LOG_PERIOD: Duration = Duration::from_secs(10);

/// The status is drawn after the cursor, which stays where it is, and is cut at the terminal's edge.
/// So erasing it spares a line that the program has begun.
const SAVE_CURSOR_AND_STOP_WRAPPING: &str = "\x1b7\x1b[?7l";
const WRAP_AND_RESTORE_CURSOR: &str = "\x1b[?7h\x1b8";
const ERASE_AFTER_CURSOR: &str = "\x1b[K";

/// The long kernels of all of a process's GPUs.
pub struct Board {
    /// `WAVEHOST_PROGRESS`
    is_wanted: Option<bool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The oldest is first.
    kernels: BTreeMap<u64, RunningKernel>,
    next_key: u64,
    is_drawn: bool,
    last_logged: Option<Instant>,
}

impl Board {
    pub fn new(is_wanted: Option<bool>) -> Self {
        Self { is_wanted, state: Mutex::default() }
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        Bulletin::send(state.kernels.values());
        let text = match self.is_wanted {
            _ if has_terminal() => state.redraw(),
            Some(true) => state.log(),
            _ => String::new(),
        };
        // A closed stderr is no reason to stop.
        let _ = io::stderr().write_all(text.as_bytes());
        result
    }
}

/// Whether stderr is a terminal that takes escape sequences, and is not another job's just now.
fn has_terminal() -> bool {
    // SAFETY: neither call has preconditions.
    let (foreground, own) = unsafe { (libc::tcgetpgrp(libc::STDERR_FILENO), libc::getpgrp()) };
    io::stderr().is_terminal()
        && Setting::read("TERM").text() != Some("dumb")
        && (foreground <= 0 || foreground == own)
}

impl State {
    fn shown(&self) -> impl Iterator<Item = &RunningKernel> {
        self.kernels.values().filter(|kernel| kernel.seconds >= SECONDS_BEFORE_SHOWN)
    }

    fn redraw(&mut self) -> String {
        let status = self.shown().next().map(|oldest| match self.shown().count() {
            1 => format!("wavehost: {oldest}"),
            count => format!("wavehost: {count} kernels; {oldest}"),
        });
        let was_drawn = std::mem::replace(&mut self.is_drawn, status.is_some());
        match status {
            Some(status) => [
                ERASE_AFTER_CURSOR,
                SAVE_CURSOR_AND_STOP_WRAPPING,
                &status,
                WRAP_AND_RESTORE_CURSOR,
            ]
            .concat(),
            None if was_drawn => ERASE_AFTER_CURSOR.into(),
            None => String::new(),
        }
    }

    fn log(&mut self) -> String {
        if self.last_logged.is_some_and(|time| time.elapsed() < LOG_PERIOD) {
            return String::new();
        }
        let lines: String = self.shown().map(|kernel| format!("wavehost: {kernel}\n")).collect();
        self.last_logged = (!lines.is_empty()).then(Instant::now);
        lines
    }
}

/// Follows a kernel that has outlasted a turn. Dropping it takes the kernel off the board.
pub struct Gauge {
    began: Instant,
    next_report: Duration,
    posted: Option<(Arc<Board>, u64)>,
}

impl Gauge {
    pub fn start() -> Self {
        Self { began: Instant::now(), next_report: REPORT_PERIOD, posted: None }
    }

    /// Reports if it is time to. `finished` counts workgroups, if the engine can.
    pub fn tick(
        &mut self,
        board: &Arc<Board>,
        describe: impl FnOnce() -> RunningKernel,
        finished: impl FnOnce() -> Option<u64>,
    ) {
        let age = self.began.elapsed();
        if age < self.next_report || board.is_wanted == Some(false) {
            return;
        }
        self.next_report = age + REPORT_PERIOD;
        let Some(finished) = finished() else { return };
        let (_, key) = self.posted.get_or_insert_with(|| {
            let (kernel, mut state) = (describe(), board.state.lock());
            let key = state.next_key;
            state.next_key += 1;
            state.kernels.insert(key, kernel);
            (Arc::clone(board), key)
        });
        board.change(|state| {
            if let Some(kernel) = state.kernels.get_mut(key) {
                (kernel.seconds, kernel.finished) = (age.as_secs(), finished);
            }
        });
    }
}

impl Drop for Gauge {
    fn drop(&mut self) {
        if let Some((board, key)) = &self.posted {
            board.change(|state| state.kernels.remove(key));
        }
    }
}
