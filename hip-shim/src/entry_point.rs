//! Finding our own exports by name.

use wavehost_host::Library;

use crate::prelude::*;
use crate::process;

/// The calls whose plain names keep HIP 5's layout of the device properties.
const REVISED_IN_HIP_6: [&str; 2] = ["hipGetDeviceProperties", "hipChooseDevice"];
const HIP_6: c_int = 600;

/// Writes the address of the function that a program built for `version`, a hundred times the
/// major plus the minor, would call by `name`.
pub fn find(
    name: &str,
    version: c_int,
    flags: u64,
    function: Out<Address>,
    outcome: Out<c_uint>,
) -> Result {
    valid(flags <= hipEnablePerThreadDefaultStream.into())?;
    function.required()?;
    let suffix = match name {
        _ if version >= HIP_6 && REVISED_IN_HIP_6.contains(&name) => "R0600",
        _ if flags == u64::from(hipEnablePerThreadDefaultStream) => "_spt",
        _ => "",
    };
    let found = own_symbol(&format!("{name}{suffix}")).or_else(|| own_symbol(name));
    function.set(found.unwrap_or_default())?;
    outcome.offer(
        found.map_or(HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND, |_| HIP_GET_PROC_ADDRESS_SUCCESS),
    )?;
    found.map(drop).ok_or(Error::InvalidValue)
}

fn own_symbol(name: &str) -> Option<Address> {
    // SAFETY: any symbol stands for an address.
    unsafe { Library::defining(process::own_path()?, name)?.symbol(name) }
}
