//! Open device files.
//!
//! Each is a real descriptor: a memory file that holds a record of what it stands for. So it can
//! be duplicated, inherited and closed like any other, with nothing to keep track of.

use std::ffi::{CStr, c_int};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use wavehost_kfd::{DeviceFile, DeviceNode, Errno};

use wavehost_kfd::uapi::AllocFlags;
use wavehost_kfd::uapi::drm::Metadata;

use crate::arena::Location;
use crate::host;

const MAGIC: [u8; 8] = *b"wavehost";

#[derive(Clone, Copy, Debug)]
#[allow(clippy::large_enum_variant, reason = "it is only read from a file's record, and not kept")]
pub enum FileKind {
    Device(DeviceNode),
    DmaBuf(Exported),
}

/// What another process's device needs to know about a dma-buf.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Exported {
    /// The default, which leads nowhere, if the pages cannot be shared.
    pub location: Location,
    pub flags: AllocFlags,
    pub gpu_id: u32,
    /// As it was at the export.
    pub metadata: Metadata,
}

/// Tells one opening from every other in this process. Duplicates of a descriptor share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId(u64);

#[derive(Clone, Copy, Debug)]
pub struct OpenFile {
    pub kind: FileKind,
    pub id: FileId,
    /// The process that opened it.
    pub pid: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
struct Record {
    magic: [u8; 8],
    serial: u64,
    pid: u32,
    /// A render minor, or one of the two values below.
    kind: u32,
    exported: Exported,
}

const KFD: u32 = u32::MAX;
const DMA_BUF: u32 = u32::MAX - 1;

impl OpenFile {
    /// Opens a file whose end is at `size` or, for 0, just after the record.
    pub fn create(kind: FileKind, size: u64) -> Result<(Self, DeviceFile), Errno> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let (name, code): (&CStr, _) = match kind {
            FileKind::Device(DeviceNode::Kfd) => (c"wavehost-kfd", KFD),
            FileKind::Device(DeviceNode::Render { minor }) => (c"wavehost-render", minor),
            FileKind::DmaBuf(_) => (c"wavehost-dmabuf", DMA_BUF),
        };
        let file = host::memory_file(name, size)?;
        let (serial, pid) = (SERIAL.fetch_add(1, Ordering::Relaxed), std::process::id());
        let exported = match kind {
            FileKind::DmaBuf(exported) => exported,
            FileKind::Device(_) => Exported::default(),
        };
        let record = Record { magic: MAGIC, serial, pid, kind: code, exported };
        file.write_all_at(bytemuck::bytes_of(&record), 0)?;
        Ok((Self { kind, id: FileId(serial), pid }, DeviceFile(file.into_raw_fd())))
    }

    /// What `descriptor` stands for, if it is one of ours.
    pub fn of(descriptor: c_int) -> Option<Self> {
        let mut record = Record::default();
        let size = size_of::<Record>();
        // SAFETY: `record` has room for `size` bytes, and any bytes make a `Record`.
        let read = unsafe { libc::pread(descriptor, (&raw mut record).cast(), size, 0) };
        let kind = match record.kind {
            KFD => FileKind::Device(DeviceNode::Kfd),
            DMA_BUF => FileKind::DmaBuf(record.exported),
            minor => FileKind::Device(DeviceNode::Render { minor }),
        };
        let file = Self { kind, id: FileId(record.serial), pid: record.pid };
        (read == size as isize && record.magic == MAGIC).then_some(file)
    }

    /// As [`OpenFile::of`], for a file that this process opened.
    pub fn own(descriptor: c_int) -> Option<Self> {
        Self::of(descriptor).filter(|file| file.pid == std::process::id())
    }
}

/// The virtual device node that `descriptor` is open on, if any. This reads from the descriptor,
/// which should be known to be a regular file.
pub fn identify(descriptor: c_int) -> Option<DeviceNode> {
    match OpenFile::of(descriptor)?.kind {
        FileKind::Device(node) => Some(node),
        FileKind::DmaBuf(_) => None,
    }
}
