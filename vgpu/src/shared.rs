//! One virtual device for the whole process.
//!
//! `wavehost run` preloads a library that shows a virtual device as `/dev/kfd`. A runtime that finds
//! this library uses its device, and not the one that is linked in. It calls the device directly,
//! so doorbells still ring and notes still arrive.
//!
//! A Rust program may have been built by another compiler than the library, so what passes between
//! them has C's layout. Any change to that needs a new name for the library's entry point.

use std::arch::global_asm;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicU64;

use wavehost_device::Device;
use wavehost_kfd::{DeviceFile, DeviceNode, Driver, Errno, GpuAddress, Note};

use crate::{cpu, emulation};

/// The library's entry point, which passes its arguments to [`serve`]. It returns an `errno`, or 0.
pub type Entry = unsafe extern "C" fn(device: *const c_void, call: &mut Call<'_>) -> c_int;

/// A method of [`Driver`], with its arguments and a place for its result.
#[repr(C)]
pub enum Call<'a> {
    /// Gives the device that the other calls are made on.
    Start {
        is_unasked: bool,
        device: &'a mut *const c_void,
    },
    ReadTopology {
        path: &'a str,
        text: &'a mut &'static str,
    },
    Open {
        node: DeviceNode,
        file: &'a mut DeviceFile,
    },
    Ioctl {
        file: DeviceFile,
        request: u32,
        arguments: *mut c_void,
    },
    Reserve {
        size: u64,
        alignment: u64,
        start: &'a mut GpuAddress,
    },
    ReserveAt {
        start: GpuAddress,
        size: u64,
    },
    Release {
        start: GpuAddress,
        size: u64,
    },
    Map {
        file: DeviceFile,
        offset: u64,
        start: GpuAddress,
        size: u64,
    },
    Ring {
        doorbell: &'a AtomicU64,
        value: u64,
    },
    Note(Note<'a>),
}

// A weak reference, which the dynamic loader fills in if it can. `dlsym` would take the loader's
// lock, and Rust has no stable syntax for this.
global_asm!(
    ".weakref wavehost_if_loaded, wavehost_shared_device_1",
    ".pushsection .data.rel.ro.wavehost_entry, \"aw\"",
    ".balign 8",
    ".globl wavehost_entry",
    ".hidden wavehost_entry",
    "wavehost_entry: .8byte wavehost_if_loaded",
    ".popsection",
);

#[allow(improper_ctypes, reason = "a slice is an address and a length to every compiler")]
unsafe extern "C" {
    #[link_name = "wavehost_entry"]
    safe static ENTRY: Option<Entry>;
}

/// Whether this copy of the crate is the preloaded library's.
#[cfg(feature = "nvidia")]
pub(crate) fn is_served_here() -> bool {
    let Some(entry) = ENTRY else { return false };
    let here = (&raw const ENTRY).addr();
    wavehost_host::objects::find_map(|it| it.contains(here).then(|| it.contains(entry as usize)))
        == Some(true)
}

/// The preloaded library's side of a call.
///
/// # Safety
/// `device` must be what [`Call::Start`] gave, and the call be as its method of [`Driver`] demands.
pub unsafe fn serve(device: *const c_void, call: &mut Call<'_>) -> Result<(), Errno> {
    // SAFETY: passed on to the caller.
    unsafe {
        let device = || &*device.cast::<Device>();
        match *call {
            Call::Start { is_unasked, ref mut device } => {
                let started = emulation::device().map_err(|_| Errno(libc::ENODEV))?;
                **device = ptr::from_ref(started).cast();
                if is_unasked {
                    cpu::announce(started);
                }
            }
            Call::ReadTopology { path, ref mut text } => {
                **text = device().topology().get(path).ok_or(Errno(libc::ENOENT))?;
            }
            Call::Open { node, ref mut file } => **file = device().open(node)?,
            Call::Ioctl { file, request, arguments } => device().ioctl(file, request, arguments)?,
            Call::Reserve { size, alignment, ref mut start } => {
                **start = device().reserve(size, alignment)?;
            }
            Call::ReserveAt { start, size } => device().reserve_at(start, size)?,
            Call::Release { start, size } => device().release(start, size),
            Call::Map { file, offset, start, size } => device().map(file, offset, start, size)?,
            Call::Ring { doorbell, value } => device().ring(doorbell, value),
            Call::Note(note) => device().note(note),
        }
    }
    Ok(())
}

/// The runtime's side.
pub(crate) struct SharedDevice {
    entry: Entry,
    device: *const c_void,
}

// SAFETY: it points to a `Device`, which any thread may use and which is never dropped.
unsafe impl Send for SharedDevice {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedDevice {}

impl SharedDevice {
    /// If the library cannot make its device, neither can the caller, who thereby learns why.
    pub fn find(is_unasked: bool) -> Option<Self> {
        let (mut shared, mut device) = (Self { entry: ENTRY?, device: ptr::null() }, ptr::null());
        shared.call(Call::Start { is_unasked, device: &mut device }).ok()?;
        shared.device = device;
        Some(shared)
    }

    fn call(&self, mut call: Call<'_>) -> Result<(), Errno> {
        // SAFETY: each call that has demands comes from an unsafe method, with the same demands.
        match unsafe { (self.entry)(self.device, &mut call) } {
            0 => Ok(()),
            errno => Err(Errno(errno)),
        }
    }
}

impl Driver for SharedDevice {
    fn read_topology(&self, path: &str) -> Result<String, Errno> {
        let mut text = "";
        self.call(Call::ReadTopology { path, text: &mut text }).map(|()| text.to_owned())
    }

    fn open(&self, node: DeviceNode) -> Result<DeviceFile, Errno> {
        let mut file = DeviceFile(-1);
        self.call(Call::Open { node, file: &mut file }).map(|()| file)
    }

    unsafe fn ioctl(
        &self,
        file: DeviceFile,
        request: u32,
        arguments: *mut c_void,
    ) -> Result<(), Errno> {
        self.call(Call::Ioctl { file, request, arguments })
    }

    fn reserve(&self, size: u64, alignment: u64) -> Result<GpuAddress, Errno> {
        let mut start = GpuAddress(0);
        self.call(Call::Reserve { size, alignment, start: &mut start }).map(|()| start)
    }

    fn reserve_at(&self, start: GpuAddress, size: u64) -> Result<(), Errno> {
        self.call(Call::ReserveAt { start, size })
    }

    unsafe fn release(&self, start: GpuAddress, size: u64) {
        _ = self.call(Call::Release { start, size });
    }

    unsafe fn map(
        &self,
        file: DeviceFile,
        offset: u64,
        start: GpuAddress,
        size: u64,
    ) -> Result<(), Errno> {
        self.call(Call::Map { file, offset, start, size })
    }

    fn ring(&self, doorbell: &AtomicU64, value: u64) {
        _ = self.call(Call::Ring { doorbell, value });
    }

    fn note(&self, note: Note<'_>) {
        _ = self.call(Call::Note(note));
    }
}
