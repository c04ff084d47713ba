//! The real driver: system calls on `/dev/kfd`, the render nodes and sysfs.

use std::ffi::{CString, c_int, c_void};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use wavehost_host::pages::{self, Advice, READ_WRITE};

use crate::{DeviceFile, DeviceNode, Driver, Errno, GpuAddress};

const TOPOLOGY: &str = "/sys/devices/virtual/kfd/kfd/topology";

/// The amdgpu kernel module.
#[derive(Clone, Copy, Debug, Default)]
pub struct Linux;

impl Driver for Linux {
    fn read_topology(&self, path: &str) -> Result<String, Errno> {
        fs::read_to_string(format!("{TOPOLOGY}/{path}")).map_err(Errno::from)
    }

    fn open(&self, node: DeviceNode) -> Result<DeviceFile, Errno> {
        let path = CString::new(path(node)).map_err(|_| Errno(libc::EINVAL))?;
        // SAFETY: the path is a C string.
        check(unsafe { libc::open(path.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC) }).map(DeviceFile)
    }

    unsafe fn ioctl(
        &self,
        file: DeviceFile,
        request: u32,
        arguments: *mut c_void,
    ) -> Result<(), Errno> {
        // SAFETY: the caller matches the arguments to the request.
        check(unsafe { libc::ioctl(file.0, request as _, arguments) }).map(drop)
    }

    fn reserve(&self, size: u64, alignment: u64) -> Result<GpuAddress, Errno> {
        Ok(GpuAddress(pages::map_aligned(size, alignment, libc::PROT_NONE)?))
    }

    fn reserve_at(&self, start: GpuAddress, size: u64) -> Result<(), Errno> {
        Ok(pages::reserve_at(start.0, size)?)
    }

    unsafe fn release(&self, start: GpuAddress, size: u64) {
        // SAFETY: the caller owns the range.
        unsafe { pages::unmap(start.0, size) };
    }

    unsafe fn map(
        &self,
        file: DeviceFile,
        offset: u64,
        start: GpuAddress,
        size: u64,
    ) -> Result<(), Errno> {
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: the caller owns the range.
        unsafe { pages::map(start.0, size, READ_WRITE, flags, Some((file.0, offset))) }?;
        // Copy-on-write after a `fork` would move the pages, which evicts this process's queues.
        pages::advise(start.0, size, Advice::KeepFromChildren);
        Ok(())
    }

    fn ring(&self, doorbell: &AtomicU64, value: u64) {
        // Kernel arguments may be in write-combining VRAM, which a release store does not order.
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE.
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
        #[cfg(not(target_arch = "x86_64"))]
        std::sync::atomic::fence(Ordering::SeqCst);
        doorbell.store(value, Ordering::Release);
    }
}

pub(crate) fn check(result: c_int) -> Result<c_int, Errno> {
    if result < 0 { Err(io::Error::last_os_error().into()) } else { Ok(result) }
}

pub(crate) fn path(node: DeviceNode) -> String {
    match node {
        DeviceNode::Kfd => "/dev/kfd".to_owned(),
        DeviceNode::Render { minor } => format!("/dev/dri/renderD{minor}"),
    }
}

/// What the user can do about a device that would not open.
pub(crate) fn remedy(node: DeviceNode, errno: Errno) -> String {
    const CONTAINER: &str = "Give the container the GPU with --device /dev/kfd --device /dev/dri";
    match (errno.0, fs::metadata(path(node))) {
        (libc::ENOENT, _) if !fs::exists(TOPOLOGY).unwrap_or(false) => {
            "The amdgpu kernel module is not loaded".to_owned()
        }
        (libc::ENOENT | libc::EPERM, _) => CONTAINER.to_owned(),
        (libc::EACCES, Ok(device)) => {
            let group = group_name(device.gid());
            format!(
                "It belongs to group {group}, and this process is in [{}]. \
                 Run `sudo usermod -aG {group} $USER` and log in again",
                own_groups().join(", ")
            )
        }
        _ => "The kernel log (dmesg) may say why".to_owned(),
    }
}

fn group_name(id: u32) -> String {
    let (groups, id) = (fs::read_to_string("/etc/group").unwrap_or_default(), id.to_string());
    let entry = groups.lines().find(|entry| entry.split(':').nth(2) == Some(&id));
    entry.and_then(|entry| entry.split(':').next()).unwrap_or(&id).to_owned()
}

fn own_groups() -> Vec<String> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ids = status.lines().find_map(|line| line.strip_prefix("Groups:")).unwrap_or_default();
    ids.split_whitespace().filter_map(|id| id.parse().ok()).map(group_name).collect()
}
