//! Telling the user that GPU work has failed.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};

/// Lines for a report, one for each different name.
pub(crate) fn list_kernels(names: &[String]) -> String {
    let mut lines = String::new();
    for (_, name) in
        names.iter().enumerate().filter(|(index, name)| !names[..*index].contains(name))
    {
        _ = write!(lines, "\n  kernel running or lately run: {name}");
    }
    lines
}

/// Tells the user, whatever the log level, and in one write.
pub(crate) fn report(message: fmt::Arguments<'_>) {
    _ = io::stderr().write_all(format!("wavehost: {message}\n").as_bytes());
}

/// Ends the process as ROCm does, when nobody has handled a failure.
pub(crate) fn abort() -> ! {
    report(format_args!("aborting; set WAVEHOST_ON_FAULT=error to get an error instead"));
    std::process::abort()
}
