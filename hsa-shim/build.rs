//! Generates the exports, and links the library as AMD's is linked.

use std::io;

use wavehost_abi::tables;
use wavehost_shim_build::{Exports, HSA, build};

/// Each memory order as HSA 1.0 spelled it, and as the tables do.
const ORDERS: [(&str, &str); 4] = [
    ("_acq_rel", "_scacq_screl"),
    ("_acquire", "_scacquire"),
    ("_release", "_screlease"),
    ("_relaxed", "_relaxed"),
];

fn main() -> io::Result<()> {
    // The runtime defines the debugger's list of code objects.
    let data = &["_amdgpu_r_debug"];
    build(&Exports { api: &HSA, call_of, tables: tables::HSA, listed_as, data })
}

/// A function of signals or queues that ends in a memory order: the rest, and that order.
fn ordered(name: &str) -> Option<(&str, &str)> {
    let name = Some(name).filter(|name| !name.starts_with("hsa_amd_"))?;
    ORDERS
        .iter()
        .find_map(|&(old, new)| Some((name.strip_suffix(old).or(name.strip_suffix(new))?, new)))
}

/// One implementation serves every order.
fn call_of(name: &str) -> String {
    ordered(name).map_or(name, |(call, _)| call).to_owned()
}

fn listed_as(name: &str) -> String {
    ordered(name).map_or(name.to_owned(), |(call, order)| format!("{call}{order}"))
}
