//! What the preloaded library needs, and the commands that load it.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::sync::OnceLock;

use wavehost_device::Device;
use wavehost_host::ProcessLocal;

use crate::kind::is_under_run;
use crate::{DeviceKind, Error, cpu};

static DEVICE: ProcessLocal<OnceLock<Result<Device, Error>>> = ProcessLocal::new();

/// Whether the virtual device takes the real driver's place in `/dev` and `/sys`. A child of
/// `wavehost run` may have chosen the real one, or be on another machine that has one.
pub fn is_shown() -> bool {
    let kind = || DeviceKind::requested().map(|kind| kind.unwrap_or_else(DeviceKind::detected));
    !is_under_run() || kind() != Ok(DeviceKind::Kfd)
}

/// The virtual device that stands behind this process's emulated system calls.
pub fn device() -> Result<&'static Device, Error> {
    let new = || match DeviceKind::requested()? {
        #[cfg(feature = "nvidia")]
        Some(DeviceKind::Nvidia) => crate::nvidia::device(),
        _ => cpu::device(),
    };
    DEVICE.get().get_or_init(new).as_ref().map_err(Clone::clone)
}

/// The same, if it has been made.
pub fn existing_device() -> Option<&'static Device> {
    DEVICE.peek()?.get()?.as_ref().ok()
}

/// A temporary folder that only this user can write to, with a path that `LD_PRELOAD` can hold.
pub fn private_folder() -> io::Result<PathBuf> {
    // SAFETY: `geteuid` has no preconditions.
    let user = unsafe { libc::geteuid() };
    let is_plain =
        |folder: &PathBuf| folder.is_absolute() && !folder.to_string_lossy().contains([' ', ':']);
    let temporary = Some(std::env::temp_dir()).filter(is_plain).unwrap_or("/tmp".into());
    let folder = temporary.join(format!("wavehost-{user}"));
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let metadata = fs::symlink_metadata(&folder)?;
    if !metadata.is_dir() || metadata.uid() != user || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other(format!("{} is not this user's alone", folder.display())));
    }
    Ok(folder)
}
