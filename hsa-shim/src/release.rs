//! What each release of ROCm expects of HSA.
//!
//! A program does not say which release it was built for. But AMD's HIP has its version in its file's
//! name, and its older releases give up at things that newer releases of HSA have.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use wavehost_host::objects;

/// Whether the process has loaded a HIP library whose major and minor version are below these.
pub fn has_hip_before(version: (u32, u32)) -> bool {
    hip_versions().any(|loaded| loaded < version)
}

pub fn has_hip_after(version: (u32, u32)) -> bool {
    hip_versions().any(|loaded| loaded > version)
}

fn hip_versions() -> impl Iterator<Item = (u32, u32)> {
    let paths = objects::filter_map(|object| {
        let path = Path::new(OsStr::from_bytes(object.name().to_bytes()));
        path.file_name()?.as_bytes().starts_with(b"libamdhip64.so").then(|| PathBuf::from(path))
    });
    paths.into_iter().filter_map(|path| version_in(&path.canonicalize().ok()?))
}

/// A name with no minor version stands for the last release of its major version.
fn version_in(path: &Path) -> Option<(u32, u32)> {
    let mut numbers = path.file_name()?.to_str()?.strip_prefix("libamdhip64.so.")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next().map_or(Ok(u32::MAX), str::parse).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_a_files_name() {
        let of = |name| version_in(Path::new(name));
        assert_eq!(of("/usr/lib/libamdhip64.so.5.2.21153-"), Some((5, 2)));
        assert_eq!(of("libamdhip64.so.6.3.42134"), Some((6, 3)));
        assert_eq!(of("libamdhip64.so.6"), Some((6, u32::MAX)));
        assert_eq!(of("libamdhip64.so"), None);
    }
}
