//! The process's standing with the driver, and with each GPU.

use std::collections::HashMap;
use std::ffi::c_void;

use once_cell::sync::OnceCell;
use wavehost_host::sync::Mutex;

use crate::topology::{GfxVersion, Node};
use crate::uapi::{self, Ioctl, drm};
use crate::{Buffer, DeviceFile, DeviceNode, Driver, Errno, Error, GpuAddress, Result, rank};

const MINOR_WITH_SVM: u32 = 5;
const MINOR_WITH_AVAILABLE_MEMORY: u32 = 9;
const MINOR_WITH_DMABUF_EXPORT: u32 = 12;
const MINOR_WITH_RUNTIME_ENABLE: u32 = 13;
const MINOR_WITH_EVENT_AGES: u32 = 14;
const MINOR_WITH_VIEWS: u32 = 15;
const MINOR_WITH_RESET_DATA: u32 = 15;
const MINOR_WITH_NUMBERED_ENGINES: u32 = 17;
/// How often a call is made whose failure nobody could act on.
const ATTEMPTS: usize = 3;

/// An open `/dev/kfd`.
pub struct Kfd {
    driver: &'static dyn Driver,
    pub(crate) file: DeviceFile,
    minor_version: u32,
}

impl Kfd {
    pub fn open(driver: &'static dyn Driver) -> Result<&'static Self> {
        let mut kfd = Self { driver, file: open(driver, DeviceNode::Kfd)?, minor_version: 0 };
        let version = kfd.ask(uapi::GetVersion::default())?;
        let (major, minor) = (version.major_version, version.minor_version);
        if major != uapi::KFD_MAJOR_VERSION {
            return Err(Error::Version { major, minor });
        }
        kfd.minor_version = minor;
        Ok(Box::leak(Box::new(kfd)))
    }

    pub fn driver(&self) -> &'static dyn Driver {
        self.driver
    }

    /// Whether a wait can tell that its event fired after the waiter last looked.
    pub fn has_event_ages(&self) -> bool {
        self.minor_version >= MINOR_WITH_EVENT_AGES
    }

    /// Whether [`Buffer::export`] works.
    pub fn has_dmabuf_export(&self) -> bool {
        self.minor_version >= MINOR_WITH_DMABUF_EXPORT
    }

    /// Whether the driver keeps a [`View`](crate::View) valid when it evicts and restores memory.
    pub fn has_views(&self) -> bool {
        self.minor_version >= MINOR_WITH_VIEWS
    }

    /// Whether the kernel knows of shared virtual memory. Each GPU says whether it was built in.
    pub fn knows_svm(&self) -> bool {
        self.minor_version >= MINOR_WITH_SVM
    }

    /// Whether [`Self::enable_runtime`] works.
    pub fn has_exception_reporting(&self) -> bool {
        self.minor_version >= MINOR_WITH_RUNTIME_ENABLE
    }

    /// Whether a wait is sure to say that a reset's event ended it.
    pub(crate) fn describes_resets(&self) -> bool {
        self.minor_version >= MINOR_WITH_RESET_DATA
    }

    /// Whether [`SdmaEngine::Numbered`](crate::SdmaEngine) works.
    pub fn has_numbered_engines(&self) -> bool {
        self.minor_version >= MINOR_WITH_NUMBERED_ENGINES
    }

    /// The address ranges of every GPU that the process may use.
    pub fn apertures(&self, most: usize) -> Result<Vec<uapi::DeviceApertures>> {
        let mut apertures = vec![uapi::DeviceApertures::default(); most];
        let (apertures_ptr, num_of_nodes) = (apertures.as_mut_ptr() as u64, most as u32);
        // SAFETY: the pointer has room for that many entries.
        let filled = unsafe {
            self.call(uapi::GetProcessApertures { apertures_ptr, num_of_nodes, pad: 0 })
        }?;
        apertures.truncate(filled.num_of_nodes as usize);
        Ok(apertures)
    }

    /// Chooses whether faulting accesses are retried or, given `None`, asks. Precedes any queue.
    pub fn xnack_mode(&self, wanted: Option<bool>) -> Result<bool> {
        let xnack_enabled = wanted.map_or(-1, i32::from);
        let answer = self.ask(uapi::SetXnackMode { xnack_enabled })?;
        Ok(wanted.unwrap_or(answer.xnack_enabled > 0))
    }

    /// Asks for queue exceptions, and tells debuggers where the list of loaded code is.
    /// Precedes any queue. It messages the firmware of every GPU from gfx11 on, and wakes none.
    pub fn enable_runtime(&self, r_debug: u64) -> Result<()> {
        let mode_mask = uapi::runtime_mode::ENABLE;
        self.ask(uapi::RuntimeEnable { r_debug, mode_mask, capabilities_mask: 0 }).map(drop)
    }

    /// For a request that holds no address for the kernel to follow.
    pub(crate) fn ask<T: Ioctl>(&self, arguments: T) -> Result<T> {
        self.ask_of(self.file, arguments)
    }

    pub(crate) fn ask_of<T: Ioctl>(&self, file: DeviceFile, mut arguments: T) -> Result<T> {
        const { assert!(!T::HAS_POINTERS) };
        // SAFETY: there is no pointer to answer for.
        unsafe { self.call_on(file, &mut arguments) }.map(|()| arguments)
    }

    /// # Safety
    /// Every pointer in `arguments` must be what the request expects.
    pub(crate) unsafe fn call<T: Ioctl>(&self, mut arguments: T) -> Result<T> {
        // SAFETY: passed on to the caller.
        unsafe { self.call_on(self.file, &mut arguments) }.map(|()| arguments)
    }

    /// Calls until not interrupted. The driver may update `arguments` even when it fails.
    ///
    /// # Safety
    /// As for [`Self::call`].
    pub(crate) unsafe fn call_on<T: Ioctl>(
        &self,
        file: DeviceFile,
        arguments: &mut T,
    ) -> Result<()> {
        // SAFETY: `T` belongs to the request, and the caller answers for pointers inside it.
        let result = unsafe { self.repeat(file, T::REQUEST, (&raw mut *arguments).cast()) };
        log::trace!("{arguments:x?}: {result:?}");
        result.map_err(Error::of(T::NAME))
    }

    /// # Safety
    /// As for [`Driver::ioctl`].
    pub(crate) unsafe fn repeat(
        &self,
        file: DeviceFile,
        request: u32,
        arguments: *mut c_void,
    ) -> Result<(), Errno> {
        loop {
            // SAFETY: passed on to the caller.
            match unsafe { self.driver.ioctl(file, request, arguments) } {
                Err(Errno(libc::EINTR | libc::EAGAIN)) => {}
                result => return result,
            }
        }
    }
}

impl Drop for Kfd {
    /// Only one that failed to start is ever dropped.
    fn drop(&mut self) {
        // SAFETY: the file is ours.
        unsafe { self.driver.close(self.file) };
    }
}

/// Repeats a call that must not be lost, such as a release or a wake-up. Says whether it worked.
pub(crate) fn insist<T>(mut call: impl FnMut() -> Result<T>) -> bool {
    let result = (1..ATTEMPTS).fold(call(), |result, _| result.or_else(|_| call()));
    result.inspect_err(|error| log::warn!("{error}")).is_ok()
}

fn open(driver: &dyn Driver, node: DeviceNode) -> Result<DeviceFile> {
    driver.open(node).map_err(|errno| Error::Open { node, errno })
}

/// A GPU whose render node is open. Its address space is acquired at the first allocation.
pub struct Gpu {
    pub(crate) kfd: &'static Kfd,
    pub(crate) id: u32,
    pub(crate) render: DeviceFile,
    pub(crate) version: GfxVersion,
    acquired: OnceCell<()>,
    pub(crate) doorbells: OnceCell<Buffer>,
    /// A render file has one handle for a buffer however often it is opened, so we count the uses.
    pub(crate) gem_users: Mutex<HashMap<u32, usize>, rank::Record>,
}

impl Gpu {
    pub fn open(kfd: &'static Kfd, node: &Node) -> Result<Self> {
        let minor = node.properties.drm_render_minor;
        Ok(Self {
            kfd,
            id: node.gpu_id,
            render: open(kfd.driver, DeviceNode::Render { minor })?,
            version: node.properties.gfx_version(),
            acquired: OnceCell::new(),
            doorbells: OnceCell::new(),
            gem_users: Mutex::default(),
        })
    }

    pub fn is_acquired(&self) -> bool {
        self.acquired.get().is_some()
    }

    /// Makes its address space the process's. From then on the GPU does not sleep.
    pub fn acquire(&self) -> Result<()> {
        let acquire = || {
            let policy = uapi::SetMemoryPolicy {
                gpu_id: self.id,
                default_policy: uapi::cache_policy::NONCOHERENT,
                alternate_policy: uapi::cache_policy::COHERENT,
                ..Default::default()
            };
            self.kfd.ask(uapi::AcquireVm { drm_fd: self.render.0 as u32, gpu_id: self.id })?;
            self.kfd.ask(policy).map(drop)
        };
        self.acquired.get_or_try_init(acquire).copied()
    }

    /// Names the code to which the driver's own trap handler passes traps and exceptions, and the
    /// address that it is given.
    pub fn set_trap_handler(&self, entry: GpuAddress, memory: GpuAddress) -> Result<()> {
        let handler =
            uapi::SetTrapHandler { tba_addr: entry.0, gpu_id: self.id, tma_addr: memory.0, pad: 0 };
        self.kfd.ask(handler).map(drop)
    }

    /// Names the addresses that are set aside for scratch, which start at a multiple of 64 KiB.
    pub fn set_scratch_base(&self, base: GpuAddress) -> Result<()> {
        let request = uapi::SetScratchBackingVa { va_addr: base.0 >> 16, gpu_id: self.id, pad: 0 };
        self.kfd.ask(request).map(drop)
    }

    /// The GPU's clock and the system's, read together.
    pub fn clocks(&self) -> Result<uapi::GetClockCounters> {
        self.kfd.ask(uapi::GetClockCounters { gpu_id: self.id, ..Default::default() })
    }

    /// How many of its `total` bytes of VRAM can still be allocated.
    pub fn available_memory(&self, total: u64) -> Result<u64> {
        if self.kfd.minor_version < MINOR_WITH_AVAILABLE_MEMORY {
            return Ok(total.saturating_sub(self.query(drm::query::VRAM_USAGE)?));
        }
        self.acquire()?;
        let query = uapi::AvailableMemory { gpu_id: self.id, ..Default::default() };
        Ok(self.kfd.ask(query)?.available)
    }

    /// What the graphics side of the driver knows about the chip.
    pub fn device_info(&self) -> Result<drm::DeviceInfo> {
        self.query(drm::query::DEV_INFO)
    }

    fn query<T: bytemuck::Pod>(&self, query: u32) -> Result<T> {
        let mut answer = T::zeroed();
        let (return_pointer, return_size) = (&raw mut answer as u64, size_of::<T>() as u32);
        let mut info = drm::Info { return_pointer, return_size, query, parameters: [0; 4] };
        // SAFETY: the pointer has room for `return_size` bytes.
        unsafe { self.kfd.call_on(self.render, &mut info) }?;
        Ok(answer)
    }
}

impl Drop for Gpu {
    /// The driver keeps the address space of an acquired file, and takes no other in its place.
    fn drop(&mut self) {
        if self.acquired.get().is_none() {
            // SAFETY: the file is ours, and nothing has been made through it.
            unsafe { self.kfd.driver.close(self.render) };
        }
    }
}
