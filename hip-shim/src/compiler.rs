//! AMD's run-time compiler, libhiprtc, which is opened only when the program calls it through us.

use wavehost_host::settings::Setting;
use wavehost_host::{Binding, Library, how_to_install};

use crate::prelude::*;

/// `hiprtcResult`.
pub type Status = c_int;

pub const SUCCESS: Status = 0;
pub const OUT_OF_MEMORY: Status = 1;
pub const PROGRAM_CREATION_FAILURE: Status = 2;
pub const INVALID_INPUT: Status = 3;
pub const INVALID_PROGRAM: Status = 4;
pub const INVALID_OPTION: Status = 5;
pub const INTERNAL_ERROR: Status = 11;

/// The address of the compiler's function `name`.
pub fn function(name: &str) -> Option<Address> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    // Opened outside the cell, for which the holder of the dynamic loader's lock may be waiting.
    let library = LIBRARY.get().copied().unwrap_or_else(open);
    // SAFETY: any symbol stands for an address.
    let address = unsafe { (*LIBRARY.get_or_init(|| library))?.symbol(name) };
    if address.is_none() {
        log::error!("the installed libhiprtc has no {name}: install a newer one");
    }
    address
}

/// Prefers the program's own release. The unversioned name comes only with development packages.
fn open() -> Option<Library> {
    let majors = match Release::current() {
        Release::Hip5 => [5, 6, 7],
        Release::Hip6 => [6, 7, 5],
        Release::Hip7 => [7, 6, 5],
    };
    let root = Setting::read("ROCM_PATH");
    let root = root.text().unwrap_or("/opt/rocm");
    let names = majors.map(|major| format!("libhiprtc.so.{major}"));
    let mut reasons = Vec::new();
    for path in names.iter().flat_map(|name| [name.clone(), format!("{root}/lib/{name}")]) {
        // SAFETY: the program has asked for the compiler.
        match unsafe { Library::open(path, Binding::Now) } {
            Ok(library) => return Some(library),
            Err(reason) => reasons.push(reason),
        }
    }
    // A library that is there but will not load says more than one that is absent.
    let is_absent =
        |reason: &&String| reason.contains("libhiprtc.so") && reason.contains("No such");
    let reason = reasons.iter().find(|reason| !is_absent(reason)).unwrap_or(&reasons[0]);
    let remedy = how_to_install(&names[0]).unwrap_or_default();
    log::error!("run-time compilation needs AMD's {}: {reason}. {remedy}", names[0]);
    None
}
