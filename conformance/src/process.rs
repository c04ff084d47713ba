//! Running other programs, none of which is trusted to end.

use std::fmt;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut(Duration),
}

impl Ending {
    pub fn code(self) -> Option<i32> {
        match self {
            Self::Exited(status) => status.code(),
            Self::TimedOut(_) => None,
        }
    }

    pub fn is_success(self) -> bool {
        self.code() == Some(0)
    }

    #[cfg(test)]
    pub(crate) fn of_wait(status: i32) -> Self {
        Self::Exited(std::os::unix::process::ExitStatusExt::from_raw(status))
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => status.fmt(f),
            Self::TimedOut(limit) => write!(f, "no end after {} s", limit.as_secs()),
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub ending: Ending,
    /// Standard output and standard error, as they were interleaved.
    pub output: String,
    pub time: Duration,
}

impl Finished {
    /// The output of a program that had to succeed.
    pub fn into_output(self) -> Result<String> {
        ensure!(self.ending.is_success(), "{}:\n{}", self.ending, self.output);
        Ok(self.output)
    }

    pub(crate) fn last_line(&self) -> &str {
        self.output.lines().next_back().unwrap_or_default()
    }

    #[cfg(test)]
    pub(crate) fn with(output: &str, ending: Ending) -> Self {
        Self { ending, output: output.to_owned(), time: Duration::ZERO }
    }
}

/// Runs a command. At the time limit it is killed, with all the processes that it started.
pub fn run_within(command: &mut Command, limit: Duration) -> Result<Finished> {
    const MOST_OUTPUT: u64 = 16 << 20;
    const LONGEST_NAP: Duration = Duration::from_millis(50);

    let mut file = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file.try_clone()?);
    command.process_group(0);
    // Its own process group hides the child from Ctrl-C, so tie its life to ours.
    // SAFETY: `prctl` is async-signal-safe.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
    let start = Instant::now();
    let mut child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
    let ending = loop {
        if let Some(status) = child.try_wait()? {
            break Ending::Exited(status);
        }
        if start.elapsed() > limit {
            // SAFETY: no memory is involved, and the group's id is ours until we reap the child.
            unsafe { libc::killpg(child.id().cast_signed(), libc::SIGKILL) };
            child.wait()?;
            break Ending::TimedOut(limit);
        }
        std::thread::sleep((start.elapsed() / 10).min(LONGEST_NAP));
    };
    let time = start.elapsed();
    let mut output = Vec::new();
    file.rewind()?;
    file.take(MOST_OUTPUT).read_to_end(&mut output)?;
    Ok(Finished { ending, output: String::from_utf8_lossy(&output).into_owned(), time })
}

/// Runs a tool that must succeed, and gives its standard output.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{command:?} failed ({}):\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Applies `work` to each item on `jobs` threads, and keeps the items' order.
pub fn parallel_map<T: Sync, R: Send>(
    items: &[T],
    jobs: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs.max(1)).build();
    pool.expect("threads start").install(|| items.par_iter().with_max_len(1).map(&work).collect())
}
