//! Which extensions the system and each agent have.

use std::ffi::{CStr, c_char};

use wavehost_runtime::Agent;

use crate::prelude::*;

exports! {
    hsa_extension_get_name => |id: u16, name: Out<*const c_char>| {
        let known = name_of(id);
        name.put(known.unwrap_or(c"HSA_EXTENSION_INVALID").as_ptr())?;
        known.map(drop)
    };
    hsa_system_extension_supported =>
        |Defined(id), major, minor, answer| has_version(extension(id, None), major, minor, answer);
    hsa_agent_extension_supported => |Defined(id), agent, major, minor, answer| {
        has_version(extension(id, Some(agent)), major, minor, answer)
    };
    hsa_system_major_extension_supported => |id, major: u16, minor, answer| {
        report_minor(extension(id, None).filter(|_| major == 1), minor, answer)
    };
    hsa_agent_major_extension_supported => |Defined(id), agent, major: u16, minor, answer| {
        report_minor(extension(id, Some(agent)).filter(|_| major <= 1), minor, answer)
    };
}

/// How many entries the table of each minor version has. All our extensions are of major version 1.
type Versions = &'static [usize];

const NAMES: [(hsa_extension_t, &CStr); 8] = [
    (HSA_EXTENSION_FINALIZER, c"HSA_EXTENSION_FINALIZER"),
    (HSA_EXTENSION_IMAGES, c"HSA_EXTENSION_IMAGES"),
    (HSA_EXTENSION_PERFORMANCE_COUNTERS, c"HSA_EXTENSION_PERFORMANCE_COUNTERS"),
    (HSA_EXTENSION_PROFILING_EVENTS, c"HSA_EXTENSION_PROFILING_EVENTS"),
    (HSA_EXTENSION_AMD_PROFILER, c"HSA_EXTENSION_AMD_PROFILER"),
    (HSA_EXTENSION_AMD_LOADER, c"HSA_EXTENSION_AMD_LOADER"),
    (HSA_EXTENSION_AMD_AQLPROFILE, c"HSA_EXTENSION_AMD_AQLPROFILE"),
    (HSA_EXTENSION_AMD_PC_SAMPLING, c"HSA_EXTENSION_AMD_PC_SAMPLING"),
];

fn name_of(id: u16) -> Result<&'static CStr> {
    let entry = NAMES.iter().find(|&&(known, _)| known == u32::from(id));
    entry.map(|&(_, name)| name).ok_or(INVALID_ARGUMENT)
}

/// The number of an extension that HSA or AMD has defined.
#[derive(Clone, Copy)]
pub struct Defined(u16);

conversions! {
    |id: u16| -> Defined { name_of(id).map(|_| Self(id)) }
}

/// The extension, if `agent` or else the system has it.
fn extension(id: u16, agent: Option<Agent>) -> Option<Versions> {
    match id.into() {
        _ if agent.is_some_and(|agent| agent.gpu().is_none()) => None,
        // Even without a texture unit. AMD's HIP would otherwise not know how to pad rows.
        HSA_EXTENSION_IMAGES => Some(&[10]),
        HSA_EXTENSION_AMD_LOADER => Some(&[3, 5, 6, 7]),
        HSA_EXTENSION_AMD_PROFILER => Some(&[0]),
        _ => None,
    }
}

/// AMD's runtime leaves the loader out.
pub fn extension_bits(agent: Option<Agent>) -> [u8; 128] {
    let mut bits = [0; 128];
    for id in [HSA_EXTENSION_IMAGES, HSA_EXTENSION_AMD_PROFILER] {
        bits[id as usize / 8] |= u8::from(extension(id as u16, agent).is_some()) << (id % 8);
    }
    bits
}

/// Any major version up to ours will do.
fn has_version(extension: Option<Versions>, major: u16, minor: u16, answer: Out<bool>) -> Result {
    answer.put(major <= 1 && extension.is_some_and(|it| usize::from(minor) < it.len()))
}

fn report_minor(extension: Option<Versions>, minor: Out<u16>, supported: Out<bool>) -> Result {
    supported.put(extension.is_some())?;
    extension.map_or(Ok(()), |extension| minor.put(extension.len() as u16 - 1))
}

/// The bytes in the table of one version.
pub fn table_size(id: u16, major: u16, minor: u16) -> usize {
    let versions = extension(id, None).filter(|_| major == 1).unwrap_or_default();
    versions.get(usize::from(minor)).map_or(0, |count| count * size_of::<usize>())
}
