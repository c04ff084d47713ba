//! The version of HIP that a program is told.

use std::ffi::CStr;
use std::sync::atomic::AtomicI32;

use wavehost_host::objects;

use crate::forked::is_forked;
use crate::prelude::*;

/// As `HIP_VERSION` counts.
const fn number(major: c_int, minor: c_int, patch: c_int) -> c_int {
    major * 10_000_000 + minor * 100_000 + patch
}

/// That of the program's release, or of the newest symbol that it or a library of its has imported.
pub fn told() -> c_int {
    static NEWEST_IMPORT: AtomicI32 = AtomicI32::new(0);
    let least = match Release::current() {
        Release::Hip5 => number(5, 2, 21153),
        Release::Hip6 => number(6, 4, 43484),
        // No symbol is newer, and a program may look any of them up by name.
        Release::Hip7 => return number(7, 18, 0),
    };
    // In a child, the list of objects may be locked for ever.
    if !is_forked() {
        let each = objects::filter_map(|object| object.needed_versions().filter_map(of_node).max());
        NEWEST_IMPORT.fetch_max(each.into_iter().max().unwrap_or(0), Ordering::Relaxed);
    }
    least.max(NEWEST_IMPORT.load(Ordering::Relaxed))
}

/// The first version that had the symbols of one of HIP's version nodes.
fn of_node(name: &CStr) -> Option<c_int> {
    let numbers = name.to_str().ok()?.strip_prefix("hip_")?;
    let (major, minor) =
        if numbers == "profiler_ext" { "7.14" } else { numbers }.split_once('.')?;
    Some(number(major.parse::<u8>().ok()?.min(99).into(), minor.parse::<u8>().ok()?.into(), 0))
}
