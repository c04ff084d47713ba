//! A minimal KFD client.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytemuck::Pod;
use wavehost_device::{Device, Model, Profile, Report, ReportKind, Settings, Strictness};
use wavehost_host::sync::Mutex;
use wavehost_kfd::uapi::{self, AllocFlags, EventData, Ioctl, event_type, wait_result};
use wavehost_kfd::{DeviceFile, DeviceNode, Driver, Errno, GpuAddress};

use crate::kernels::Kernels;

const ACCESS: AllocFlags = AllocFlags::WRITABLE.union(AllocFlags::EXECUTABLE);
pub const VRAM: AllocFlags = ACCESS.union(AllocFlags::VRAM);
pub const PUBLIC_VRAM: AllocFlags = VRAM.union(AllocFlags::PUBLIC);
pub const CACHED_GTT: AllocFlags = ACCESS.union(AllocFlags::GTT);
pub const COHERENT_GTT: AllocFlags = CACHED_GTT.union(AllocFlags::COHERENT);
pub const GTT: AllocFlags = COHERENT_GTT.union(AllocFlags::UNCACHED);
pub const USERPTR: AllocFlags = GTT.difference(AllocFlags::GTT).union(AllocFlags::USERPTR);

/// One GPU of each family, and the APU.
pub const FAMILIES: [&str; 10] = [
    "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201",
    "gfx1250",
];

/// Only a failing test waits this long.
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub fn strict(gpus: &str) -> Settings {
    let gpus = gpus.split(',').map(|name| Model::named(name).unwrap()).collect();
    Settings { strictness: Strictness::CHECKS, vram_size: Some(1 << 30), ..Settings::new(gpus) }
}

pub fn stricter(gpus: &str, more: Strictness) -> Settings {
    Settings { strictness: Strictness::CHECKS | more, ..strict(gpus) }
}

pub fn profile(gpus: &str, profile: Profile) -> Settings {
    Settings { profile, ..strict(gpus) }
}

/// Settings under which suspicions become warnings at once.
pub fn impatient(gpus: &str) -> Settings {
    Settings { patience: Duration::from_millis(20), ..strict(gpus) }
}

pub fn read<T: Pod>(address: u64) -> T {
    // SAFETY: tests give only addresses that they have mapped.
    unsafe { (address as *const T).read_volatile() }
}

pub fn write<T: Pod>(address: u64, value: T) {
    std::sync::atomic::fence(Ordering::Release);
    // SAFETY: as for `read`.
    unsafe { (address as *mut T).write_volatile(value) }
}

pub fn word(address: u64) -> &'static AtomicU64 {
    // SAFETY: as for `read`; tests never unmap these.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIME_LIMIT, "timed out");
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Gives the device time to do something that it should not.
pub fn settle() {
    std::thread::sleep(Duration::from_millis(30));
}

#[derive(Clone, Copy)]
pub struct Buffer {
    pub address: u64,
    pub handle: u64,
    pub mmap_offset: u64,
}

pub struct Client {
    pub device: Device,
    pub kfd: DeviceFile,
    pub renders: Vec<DeviceFile>,
    pub kernels: Kernels,
    pub event_page: u64,
    pub memory_event: u32,
    pub reset_event: u32,
    reports: Arc<Mutex<Vec<Report>>>,
}

impl Client {
    /// A client that has only opened the files.
    pub fn unprepared(settings: Settings) -> Self {
        let (reports, kernels) = (Arc::<Mutex<Vec<Report>>>::default(), Kernels::default());
        let (sink, engine, count) =
            (Arc::clone(&reports), kernels.clone(), settings.gpus.len() as u32);
        let reporter = Arc::new(move |report: &Report| sink.lock().push(report.clone()));
        let new_engine = Box::new(move || Box::new(engine.clone()) as _);
        let device = Device::assemble(settings, new_engine, reporter, None).unwrap();
        let open = |node| device.open(node).unwrap();
        let renders = (128..128 + count).map(|minor| open(DeviceNode::Render { minor })).collect();
        let kfd = open(DeviceNode::Kfd);
        Self {
            device,
            kfd,
            renders,
            kernels,
            event_page: 0,
            memory_event: 0,
            reset_event: 0,
            reports,
        }
    }

    pub fn new(settings: Settings) -> Self {
        let mut client = Self::unprepared(settings);
        for (gpu, render) in client.renders.iter().enumerate() {
            client.must(uapi::AcquireVm { drm_fd: render.0 as u32, gpu_id: client.gpu_id(gpu) });
        }
        client.must(uapi::RuntimeEnable { mode_mask: 1, ..Default::default() });
        let page = client.buffer(32 << 10, GTT);
        let create = |event_type, event_page_offset| {
            client
                .must(uapi::CreateEvent { event_type, event_page_offset, ..Default::default() })
                .event_id
        };
        let events = (create(event_type::MEMORY, page.handle), create(event_type::HW_EXCEPTION, 0));
        (client.memory_event, client.reset_event) = events;
        client.event_page = page.address;
        client
    }

    pub fn ioctl<T: Ioctl>(&self, args: T) -> Result<T, Errno> {
        self.ioctl_on(self.kfd, args)
    }

    #[track_caller]
    pub fn must<T: Ioctl>(&self, args: T) -> T {
        self.ioctl(args).unwrap()
    }

    pub fn clocks(&self) -> uapi::GetClockCounters {
        self.must(uapi::GetClockCounters { gpu_id: self.gpu_id(0), ..Default::default() })
    }

    pub fn ioctl_on<T: Ioctl>(&self, file: DeviceFile, mut args: T) -> Result<T, Errno> {
        // SAFETY: the request is the one for `T`, and tests put only valid pointers in it.
        unsafe { self.device.ioctl(file, T::REQUEST, (&raw mut args).cast()) }.map(|()| args)
    }

    pub fn gpu_id(&self, gpu: usize) -> u32 {
        let text = self.device.read_topology(&format!("nodes/{}/gpu_id", gpu + 1));
        text.unwrap().trim().parse().unwrap()
    }

    /// A value from `nodes/<folder>/properties`.
    pub fn property(&self, folder: &str, name: &str) -> Option<u64> {
        let text = self.device.read_topology(&format!("nodes/{folder}/properties")).ok()?;
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn reserve(&self, size: u64) -> u64 {
        // The spare page keeps an overrun from landing in a neighbour.
        self.device.reserve(size + 4096, 4096).unwrap().0
    }

    /// Ordinary memory, which the driver knows nothing of.
    pub fn host_pages(&self, size: u64) -> u64 {
        let start = self.reserve(size);
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the range has just been reserved.
        assert_eq!(unsafe { libc::mprotect(start as _, size as usize, protection) }, 0);
        start
    }

    /// Allocates on the first GPU, and maps nowhere.
    pub fn allocate(
        &self,
        address: u64,
        size: u64,
        flags: AllocFlags,
        userptr: u64,
    ) -> Result<Buffer, Errno> {
        let args = uapi::AllocMemory {
            va_addr: address,
            size,
            mmap_offset: userptr,
            gpu_id: self.gpu_id(0),
            flags,
            handle: 0,
        };
        self.ioctl(args).map(|args| Buffer {
            address,
            handle: args.handle,
            mmap_offset: args.mmap_offset,
        })
    }

    /// A buffer that the first GPU can reach and, unless it is private VRAM, the CPU too.
    pub fn buffer(&self, size: u64, flags: AllocFlags) -> Buffer {
        let is_userptr = flags.contains(AllocFlags::USERPTR);
        let address = if is_userptr { self.host_pages(size) } else { self.reserve(size) };
        let buffer = self.allocate(address, size, flags, address).unwrap();
        if flags.intersects(AllocFlags::GTT | AllocFlags::PUBLIC) {
            self.map_for_cpu(self.renders[0], buffer.mmap_offset, address, size).unwrap();
        }
        self.map(buffer, 0).unwrap();
        buffer
    }

    pub fn page(&self, flags: AllocFlags) -> u64 {
        self.buffer(4096, flags).address
    }

    pub fn map_for_cpu(
        &self,
        file: DeviceFile,
        offset: u64,
        address: u64,
        size: u64,
    ) -> Result<(), Errno> {
        // SAFETY: tests give only addresses that they have reserved.
        unsafe { self.device.map(file, offset, GpuAddress(address), size) }
    }

    pub fn map(&self, Buffer { handle, .. }: Buffer, gpu: usize) -> Result<(), Errno> {
        let ids = [self.gpu_id(gpu)];
        let device_ids_array_ptr = ids.as_ptr() as u64;
        let args = uapi::MapMemory { handle, device_ids_array_ptr, n_devices: 1, n_success: 0 };
        self.ioctl(args).map(drop)
    }

    pub fn unmap(&self, Buffer { handle, .. }: Buffer) -> Result<(), Errno> {
        let ids = [self.gpu_id(0)];
        let device_ids_array_ptr = ids.as_ptr() as u64;
        let args = uapi::UnmapMemory { handle, device_ids_array_ptr, n_devices: 1, n_success: 0 };
        self.ioctl(args).map(drop)
    }

    pub fn free(&self, buffer: Buffer) -> Result<(), Errno> {
        self.ioctl(uapi::FreeMemory { handle: buffer.handle }).map(drop)
    }

    pub fn event(&self) -> Result<u32, Errno> {
        self.ioctl(uapi::CreateEvent { auto_reset: 1, ..Default::default() })
            .map(|args| args.event_id)
    }

    /// Waits for an event that was last seen at `age`. Returns `None` on a time-out.
    pub fn wait(
        &self,
        event_id: u32,
        age: u64,
        timeout: Duration,
    ) -> Result<Option<EventData>, Errno> {
        let mut data = EventData { event_id, payload: [age, 0, 0, 0], ..Default::default() };
        let (events_ptr, timeout) = (&raw mut data as u64, timeout.as_millis() as u32);
        let args = self.ioctl(uapi::WaitEvents {
            events_ptr,
            num_events: 1,
            timeout,
            ..Default::default()
        })?;
        Ok((args.wait_result == wait_result::COMPLETE).then_some(data))
    }

    #[track_caller]
    pub fn wait_for(&self, event_id: u32) -> EventData {
        self.wait(event_id, 1, TIME_LIMIT).unwrap().expect("the event should be set")
    }

    /// A signal of value 1, with an event.
    pub fn signal_in(&self, flags: AllocFlags) -> Signal {
        let signal = Signal { handle: self.page(flags), event: self.event().unwrap() };
        write(
            signal.handle,
            [1, 1, self.event_page + 8 * u64::from(signal.event), signal.event.into()],
        );
        signal
    }

    pub fn signal(&self) -> Signal {
        self.signal_in(GTT)
    }

    /// Waits for the next report, which must be of this kind and hold each of `words`.
    #[track_caller]
    pub fn is_told(&self, kind: ReportKind, words: &[&str]) {
        eventually(|| !self.reports.lock().is_empty());
        let report = self.reports.lock().remove(0);
        assert!(
            report.kind == kind && words.iter().all(|word| report.text.contains(word)),
            "{report:?} lacks {words:?}"
        );
    }

    /// Stops the device, and returns all that it has reported.
    pub fn into_reports(mut self) -> Vec<Report> {
        let reports = std::mem::take(&mut self.reports);
        drop(self);
        reports.lock().clone()
    }

    #[track_caller]
    pub fn is_refused<T>(&self, result: Result<T, Errno>, errno: i32, reason: &str) {
        assert_eq!(result.err(), Some(Errno(errno)));
        self.is_told(ReportKind::Refusal, &[reason]);
    }

    #[track_caller]
    pub fn is_reset(&self, reason: &str) {
        self.is_told(ReportKind::Mistake, &[reason]);
        assert_eq!(self.wait_for(self.reset_event).hw_exception().gpu_id, self.gpu_id(0));
    }
}

/// Every test also checks that the device reported nothing that the test did not expect.
impl Drop for Client {
    fn drop(&mut self) {
        for file in self.renders.iter().chain([&self.kfd]) {
            // SAFETY: the descriptors are ours, and are not used again.
            unsafe { libc::close(file.0) };
        }
        if !std::thread::panicking() {
            assert_eq!(*self.reports.lock(), []);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Signal {
    pub handle: u64,
    pub event: u32,
}

impl Signal {
    pub fn value(self) -> u64 {
        word(self.handle + 8).load(Ordering::Acquire)
    }

    pub fn set(self, value: u64) {
        word(self.handle + 8).store(value, Ordering::Release);
    }

    #[track_caller]
    pub fn completes(self) {
        eventually(|| self.value() == 0);
    }

    #[track_caller]
    pub fn stays_pending(self) {
        settle();
        assert_eq!(self.value(), 1);
    }
}
