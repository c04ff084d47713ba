//! What `wavehost emulate` and its preloaded library need.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::sync::OnceLock;

use wavehost_device::{Device, Doorbells};
use wavehost_host::ProcessLocal;

use crate::Error;
use crate::cpu::virtual_device;

static DEVICE: ProcessLocal<OnceLock<Result<Device, Error>>> = ProcessLocal::new();

/// The virtual device that stands behind this process's emulated system calls.
pub fn device() -> Result<&'static Device, Error> {
    DEVICE.get().get_or_init(|| virtual_device(Doorbells::Polled)).as_ref().map_err(Clone::clone)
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
