//! The log on standard error. Each library has its own copy of the `log` crate, so a program's own
//! logger is never touched.

use std::io::Write;
use std::sync::Once;

use log::LevelFilter;

use crate::settings::{Setting, parse_switch};

const FILTER: &str = "WAVEHOST_LOG";
/// How the targets of our records begin.
const TARGETS: [&str; 4] = ["wavehost", "amdhip64", "hsa_runtime64", "ioctl"];

/// Starts the log if it has not been. `level` gives the level for which `WAVEHOST_LOG` says nothing.
#[inline]
pub fn start(level: impl FnOnce() -> LevelFilter) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| install(level()));
}

fn install(level: LevelFilter) {
    let expected = "off, error, warn, info, debug, trace, or TARGET=LEVEL such as ioctl=debug";
    let setting = Setting::read(FILTER);
    // What follows a slash is text that messages must contain.
    let filter = setting.text().unwrap_or_default();
    let (words, text) = filter.split_at(filter.find('/').unwrap_or(filter.len()));
    let directives = Setting::new(FILTER, Some(words)).items(expected, directive);
    let mut logger = env_logger::Builder::new();
    logger.filter_level(level).format(|out, record| writeln!(out, "wavehost: {}", record.args()));
    logger.parse_filters(&(directives.as_deref().unwrap_or_default().join(",") + text));
    _ = logger.try_init();
    if let Err(error) = directives {
        log::error!("{error}");
    }
}

/// As `env_logger` wants it, which would take any misspelt level for the name of a module.
fn directive(word: &str) -> Option<String> {
    let level = |text: &str| match (parse_switch(text), text) {
        (Some(is_on), _) => Some(if is_on { LevelFilter::Debug } else { LevelFilter::Off }),
        (None, "warning") => Some(LevelFilter::Warn),
        (None, _) => text.parse().ok(),
    };
    Some(match word.split_once('=') {
        Some((target, wanted)) => format!("{target}={}", level(wanted)?),
        None if TARGETS.iter().any(|target| word.starts_with(target)) => word.to_owned(),
        None => level(word)?.to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_level_is_not_taken_for_a_module() {
        assert_eq!(directive("1").unwrap(), "DEBUG");
        assert_eq!(directive("ioctl=info").unwrap(), "ioctl=INFO");
        assert_eq!(directive("wavehost_cpu::jit").unwrap(), "wavehost_cpu::jit");
        assert_eq!(directive("verbose"), None);
        assert_eq!(directive("ioctl=loud"), None);
    }
}
