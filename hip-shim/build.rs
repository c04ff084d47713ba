//! Generates the exports, and links the library as AMD's is linked.

use std::io;

use wavehost_shim_build::{Exports, HIP, HSA, build, import_from};

fn main() -> io::Result<()> {
    build(&Exports { api: &HIP, call_of, tables: &[], listed_as: str::to_owned, data: &[] })?;
    import_from(&HSA)
}

fn call_of(symbol: &str) -> String {
    match symbol {
        // The headers give these names to HIP 6's calls, and the symbols remain HIP 5's.
        "hipChooseDevice" | "hipGetDeviceProperties" => format!("{symbol}R0000"),
        _ => symbol.strip_suffix("_spt").or(unmangled(symbol)).unwrap_or(symbol).to_owned(),
    }
}

/// The name of a global C++ function. Some calls once had no C linkage.
fn unmangled(symbol: &str) -> Option<&str> {
    let symbol = symbol.strip_prefix("_Z")?;
    let (length, rest) = symbol.split_at(symbol.find(|c: char| !c.is_ascii_digit())?);
    rest.get(..length.parse().ok()?)
}
