//! The process's virtual device, and the descriptors that are open on it.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use wavehost_device::Device;
use wavehost_kfd::{DeviceNode, Errno};
use wavehost_select::shared::{self, Call};

use crate::lookup::next;

pub fn device() -> Result<&'static Device, Errno> {
    static COMPLAINT: Once = Once::new();
    start_log();
    within_device(wavehost_select::emulation::device).map_err(|error| {
        // The program will only say that it found no GPU.
        COMPLAINT.call_once(|| drop(writeln!(std::io::stderr(), "wavehost: {error}")));
        Errno(libc::ENODEV)
    })
}

/// How a runtime of ours reaches the device. It has already entered our code.
///
/// # Safety
/// As for [`shared::serve`].
#[unsafe(no_mangle)]
unsafe extern "C" fn wavehost_shared_device_1(device: *const c_void, call: &mut Call<'_>) -> c_int {
    // SAFETY: passed on to the caller.
    let serve = || unsafe {
        start_log();
        shared::serve(device, call)
    };
    let outcome = within_device(|| catch_unwind(AssertUnwindSafe(serve)));
    outcome.unwrap_or(Err(Errno(libc::EIO))).err().map_or(0, |errno| errno.0)
}

fn start_log() {
    wavehost_host::logger::start(|| log::LevelFilter::Warn);
}

thread_local! {
    static IS_IN_DEVICE: Cell<bool> = const { Cell::new(false) };
}

/// Runs the device's code, whose own unmapping, and its allocator's, it must not be told of.
pub fn within_device<T>(call: impl FnOnce() -> T) -> T {
    let before = IS_IN_DEVICE.replace(true);
    let result = call();
    IS_IN_DEVICE.set(before);
    result
}

/// Whether the program is to see the device's files. The device itself, and CUDA below it, are not.
pub fn is_shown() -> bool {
    !IS_IN_DEVICE.get() && wavehost_select::emulation::is_shown()
}

/// Linux forgets what it was told about pages when they are unmapped.
pub fn note_unmapped(start: u64, size: u64) {
    let device = wavehost_select::emulation::existing_device();
    if let Some(device) =
        device.filter(|_| !IS_IN_DEVICE.get() && !wavehost_host::thread::is_ours())
    {
        within_device(|| device.note_unmapped(start, size));
    }
}

/// The device node that a descriptor is open on, if it is one of ours.
pub fn node_of(descriptor: c_int) -> Option<DeviceNode> {
    // SAFETY: all-zero is a valid `stat`, and `fstat` is given room for one.
    let status = unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        let fstat = next!(fstat or SYS_fstat as fn(file: c_int, status: *mut libc::stat) -> c_int);
        (fstat(descriptor, &mut status) == 0).then_some(status)?
    };
    // Ours are memory files. Reading from anything else could have effects.
    let may_be_ours = status.st_mode & libc::S_IFMT == libc::S_IFREG && status.st_nlink == 0;
    may_be_ours.then(|| wavehost_device::identify(descriptor)).flatten()
}
