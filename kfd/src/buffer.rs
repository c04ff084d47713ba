//! Addresses, and the memory that the driver puts behind them.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use wavehost_host::pages::{self, Advice, PAGE_SIZE, natural_alignment};
use wavehost_host::sync::Mutex;

use crate::process::insist;
use crate::topology::GfxVersion;
use crate::uapi::{self, AllocFlags, SvmAttribute, SvmFlags, svm_attribute};
use crate::{DeviceFile, Errno, Error, Gpu, GpuAddress, Kfd, Note, Result, rank};

impl std::ops::Add<u64> for GpuAddress {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

/// Addresses that nothing else in the process will be given, on the CPU or on a GPU.
pub struct Reservation {
    kfd: &'static Kfd,
    start: GpuAddress,
    size: u64,
    /// The unmapped bytes that follow.
    guard: u64,
}

impl Reservation {
    /// An unmapped page follows the range, so that an overrun faults.
    pub fn new(kfd: &'static Kfd, size: u64, alignment: u64) -> Result<Self> {
        let failed = Error::of("reserving addresses");
        let guarded =
            size.checked_next_multiple_of(PAGE_SIZE).and_then(|n| n.checked_add(PAGE_SIZE));
        let guarded = guarded.ok_or(Errno(libc::ENOMEM)).map_err(&failed)?;
        let alignment = alignment.max(natural_alignment(size));
        let start = kfd.driver().reserve(guarded, alignment).map_err(failed)?;
        Ok(Self { kfd, start, size: guarded - PAGE_SIZE, guard: PAGE_SIZE })
    }

    /// Whole pages with no guard, so that another range can follow. They start at `wish` if they can.
    pub fn bare(kfd: &'static Kfd, size: u64, alignment: u64, wish: GpuAddress) -> Result<Self> {
        let (driver, alignment) = (kfd.driver(), alignment.max(PAGE_SIZE));
        let suits = wish.0 != 0 && wish.0.is_multiple_of(alignment);
        let start = match suits && driver.reserve_at(wish, size).is_ok() {
            true => Ok(wish),
            false => driver.reserve(size, alignment.max(natural_alignment(size))),
        };
        Ok(Self { kfd, start: start.map_err(Error::of("reserving addresses"))?, size, guard: 0 })
    }

    /// Fills the range with ordinary memory, which is committed when it is touched. So is its guard,
    /// which only GPUs then heed, so that Linux can join many such ranges into one of the 65,530
    /// mappings that a process may have.
    pub fn with_host_pages(self) -> Result<Self> {
        let Self { kfd, start, size, guard } = self;
        // SAFETY: the range is ours, and nothing is mapped on it while it has one owner.
        unsafe { pages::refill(start.0, size + guard) }
            .map_err(Error::of("mapping host memory"))?;
        kfd.driver().note(Note::Pageable { start, size });
        Ok(self)
    }

    pub fn contains(&self, start: GpuAddress, size: u64) -> bool {
        let room = start.0.checked_sub(self.start.0).and_then(|lead| self.size.checked_sub(lead));
        room.is_some_and(|room| size <= room)
    }

    pub fn start(&self) -> GpuAddress {
        self.start
    }

    pub fn size(&self) -> u64 {
        self.size
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the range came from `reserve`, and what used it has been dropped.
        unsafe { self.kfd.driver().release(self.start, self.size + self.guard) };
    }
}

/// Where pageable host memory should come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostPages {
    Anywhere,
    Preferring { numa_node: u32 },
}

/// An allocation of the driver. The CPU, if it can reach it at all, uses the GPU's address.
pub struct Buffer {
    pub(crate) kfd: &'static Kfd,
    pub(crate) handle: u64,
    address: GpuAddress,
    size: u64,
    host_visible: bool,
    /// Its coherence, if it is the program's own pages at their own address. Those have no handle.
    in_place: Option<SvmFlags>,
    /// `None` if it has no address, or lies in a reservation that lasts for ever.
    pub(crate) addresses: ManuallyDrop<Option<Reservation>>,
    /// The ids of the GPUs that have it mapped.
    mapped: Mutex<Vec<u32>, rank::Record>,
}

impl Buffer {
    /// Allocates VRAM, GTT or the register page, as `flags` say, and maps it for `gpu`.
    pub fn allocate(gpu: &Gpu, size: u64, flags: AllocFlags) -> Result<Self> {
        let addresses = Reservation::new(gpu.kfd, size, alignment_on(gpu.version, size))?;
        let (buffer, offset) = Self::create(gpu, addresses, flags, 0)?;
        buffer.finish(gpu, flags, offset)
    }

    /// Allocates whole pages of VRAM or GTT that only a [`View`](crate::View) can give an address.
    pub fn without_address(gpu: &Gpu, size: u64, flags: AllocFlags) -> Result<Self> {
        Ok(Self::create_at(gpu, GpuAddress(0), size, flags, 0)?.0)
    }

    /// Like [`Self::allocate`], at `offset` within `range`.
    ///
    /// # Safety
    /// No other buffer may be, or later be put, on those addresses.
    pub unsafe fn allocate_within(
        gpu: &Gpu,
        range: &'static Reservation,
        offset: u64,
        size: u64,
        flags: AllocFlags,
    ) -> Result<Self> {
        assert!(offset + size <= range.size);
        let (buffer, offset) = Self::create_at(gpu, range.start + offset, size, flags, 0)?;
        buffer.finish(gpu, flags, offset)
    }

    /// Allocates ordinary zeroed host memory and registers it. No GPU has it mapped yet.
    pub fn allocate_host(
        gpu: &Gpu,
        size: u64,
        flags: AllocFlags,
        pages: HostPages,
    ) -> Result<Self> {
        let addresses = Reservation::new(gpu.kfd, size, PAGE_SIZE)?;
        back_with_host_pages(&addresses, pages).map_err(Error::of("mmap"))?;
        let host = addresses.start.0;
        let (mut buffer, _) = Self::create(gpu, addresses, flags | AllocFlags::USERPTR, host)?;
        buffer.host_visible = true;
        Ok(buffer)
    }

    /// Gives the program's own pages a fresh GPU address. No GPU has them mapped yet.
    ///
    /// # Safety
    /// `host` must be page-aligned, and GPUs must be free to write the range until the drop.
    pub unsafe fn register(gpu: &Gpu, host: u64, size: u64, flags: AllocFlags) -> Result<Self> {
        let addresses = Reservation::new(gpu.kfd, size, PAGE_SIZE)?;
        Ok(Self::create(gpu, addresses, flags | AllocFlags::USERPTR, host)?.0)
    }

    /// Like [`Self::register`], by shared virtual memory, so that the pages keep their address. They
    /// may be read-only. As under AMD's runtime, a GPU keeps its access until they are unmapped.
    ///
    /// # Safety
    /// As for [`Self::register`].
    pub unsafe fn in_place(gpu: &Gpu, host: u64, size: u64, flags: AllocFlags) -> Result<Self> {
        let mut coherence = SvmFlags::empty();
        coherence.set(SvmFlags::COHERENT, flags.contains(AllocFlags::COHERENT));
        coherence.set(SvmFlags::EXT_COHERENT, flags.contains(AllocFlags::EXT_COHERENT));
        let mut buffer = Self::owning(gpu, 0, GpuAddress(host), size.next_multiple_of(PAGE_SIZE));
        buffer.in_place = Some(coherence);
        buffer.describe(coherence, None).map(|()| buffer)
    }

    fn describe(&self, coherence: SvmFlags, user: Option<&Gpu>) -> Result<()> {
        let others = (SvmFlags::COHERENT | SvmFlags::EXT_COHERENT) - coherence;
        let flags = [
            (svm_attribute::CLEAR_FLAGS, others.bits()),
            (svm_attribute::SET_FLAGS, coherence.bits()),
        ];
        let all = flags.into_iter().chain(user.map(|gpu| (svm_attribute::ACCESS_IN_PLACE, gpu.id)));
        let attributes = Vec::from_iter(all.map(|(kind, value)| SvmAttribute { kind, value }));
        // SAFETY: the caller of `in_place` vouched for the pages.
        unsafe { self.kfd.set_attributes(self.address.0..self.address.0 + self.size, &attributes) }
    }

    /// Maps the doorbells at `offset` in `/dev/kfd`, for the GPU too, whose kernels may ring them.
    pub(crate) fn doorbells(gpu: &Gpu, offset: u64, size: u64) -> Result<Self> {
        let flags = AllocFlags::DOORBELL
            | AllocFlags::WRITABLE
            | AllocFlags::COHERENT
            | AllocFlags::NO_SUBSTITUTE;
        let addresses = Reservation::new(gpu.kfd, size, PAGE_SIZE)?;
        Self::create(gpu, addresses, flags, 0)?.0.finish(gpu, flags, offset)
    }

    fn create(
        gpu: &Gpu,
        addresses: Reservation,
        flags: AllocFlags,
        host: u64,
    ) -> Result<(Self, u64)> {
        let (mut buffer, offset) =
            Self::create_at(gpu, addresses.start, addresses.size, flags, host)?;
        *buffer.addresses = Some(addresses);
        Ok((buffer, offset))
    }

    /// Also returns the offset at which to `mmap` the buffer.
    pub(crate) fn create_at(
        gpu: &Gpu,
        address: GpuAddress,
        size: u64,
        flags: AllocFlags,
        host: u64,
    ) -> Result<(Self, u64)> {
        gpu.acquire()?;
        let (va_addr, gpu_id) = (address.0, gpu.id);
        let request =
            uapi::AllocMemory { va_addr, size, handle: 0, mmap_offset: host, gpu_id, flags };
        // SAFETY: the only pointer is `host`, for which the public constructors answer.
        let created = unsafe { gpu.kfd.call(request) }?;
        Ok((Self::owning(gpu, created.handle, address, size), created.mmap_offset))
    }

    pub(crate) fn owning(gpu: &Gpu, handle: u64, address: GpuAddress, size: u64) -> Self {
        let (addresses, mapped) = (ManuallyDrop::new(None), Mutex::default());
        Self {
            kfd: gpu.kfd,
            handle,
            address,
            size,
            host_visible: false,
            in_place: None,
            addresses,
            mapped,
        }
    }

    fn finish(mut self, gpu: &Gpu, flags: AllocFlags, offset: u64) -> Result<Self> {
        if flags.intersects(AllocFlags::DOORBELL | AllocFlags::MMIO_REMAP) {
            self.map_for_cpu(gpu.kfd.file, offset)?;
        } else if flags.intersects(AllocFlags::GTT | AllocFlags::PUBLIC) {
            self.map_for_cpu(gpu.render, offset)?;
        }
        self.map(gpu)?;
        Ok(self)
    }

    pub(crate) fn map_for_cpu(&mut self, file: DeviceFile, offset: u64) -> Result<()> {
        // SAFETY: the addresses are reserved for this buffer.
        unsafe { self.kfd.driver().map(file, offset, self.address, self.size) }
            .map_err(Error::of("mmap"))?;
        self.host_visible = true;
        Ok(())
    }

    /// Lets `gpu` use the buffer.
    pub fn map(&self, gpu: &Gpu) -> Result<()> {
        let mut mapped = self.mapped.lock();
        if let Some(coherence) = self.in_place {
            // Even again, for the program may have put other pages at these addresses.
            gpu.acquire()?;
            self.describe(coherence, Some(gpu))?;
            mapped.retain(|&id| id != gpu.id);
            mapped.push(gpu.id);
        } else if !mapped.contains(&gpu.id) {
            gpu.acquire()?;
            let (handle, device_ids_array_ptr) = (self.handle, &raw const gpu.id as u64);
            let request =
                uapi::MapMemory { handle, device_ids_array_ptr, n_devices: 1, n_success: 0 };
            // SAFETY: the pointer leads to one id.
            unsafe { self.kfd.call(request) }?;
            mapped.push(gpu.id);
        }
        Ok(())
    }

    pub fn unmap(&self, gpu: &Gpu) -> Result<()> {
        let mut mapped = self.mapped.lock();
        if mapped.contains(&gpu.id) && self.in_place.is_none() {
            self.unmap_id(gpu.id)?;
            mapped.retain(|&id| id != gpu.id);
        }
        Ok(())
    }

    fn unmap_id(&self, id: u32) -> Result<()> {
        let (handle, device_ids_array_ptr) = (self.handle, &raw const id as u64);
        let request =
            uapi::UnmapMemory { handle, device_ids_array_ptr, n_devices: 1, n_success: 0 };
        // SAFETY: the pointer leads to one id.
        unsafe { self.kfd.call(request) }.map(drop)
    }

    pub fn is_mapped(&self, gpu: &Gpu) -> bool {
        self.mapped.lock().contains(&gpu.id)
    }

    pub fn address(&self) -> GpuAddress {
        self.address
    }

    /// A whole number of pages.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether the methods below may be used. They panic otherwise, as they do out of bounds.
    pub fn is_host_visible(&self) -> bool {
        self.host_visible
    }

    pub fn u32_at(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: the word is aligned and stays mapped while `self` is borrowed.
        unsafe { AtomicU32::from_ptr(self.word(offset)) }
    }

    pub fn u64_at(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: as above.
        unsafe { AtomicU64::from_ptr(self.word(offset)) }
    }

    pub fn i64_at(&self, offset: usize) -> &AtomicI64 {
        // SAFETY: as above.
        unsafe { AtomicI64::from_ptr(self.word(offset)) }
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the range is mapped, and no Rust slice ever covers a buffer.
        unsafe { self.bytes(offset, bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) };
    }

    /// [`Self::write`], for pages that the host has yet to touch. It asks for them all at once,
    /// which costs less than a fault for each.
    pub fn write_first(&self, offset: usize, bytes: &[u8]) {
        const WORTH_A_CALL: usize = 16 * PAGE_SIZE as usize;
        if bytes.len() >= WORTH_A_CALL {
            let before = offset % PAGE_SIZE as usize;
            let size = before + bytes.len();
            // Old kernels refuse this, and so do mappings of a real GPU's memory, which costs only speed.
            pages::advise(self.bytes(offset - before, size) as u64, size as u64, Advice::Commit);
        }
        self.write(offset, bytes);
    }

    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: as above.
        unsafe { self.bytes(offset, bytes.len()).copy_to(bytes.as_mut_ptr(), bytes.len()) };
    }

    pub fn zero(&self, offset: usize, size: usize) {
        // SAFETY: as above.
        unsafe { self.bytes(offset, size).write_bytes(0, size) };
    }

    fn word<T>(&self, offset: usize) -> *mut T {
        assert!(offset.is_multiple_of(size_of::<T>()));
        self.bytes(offset, size_of::<T>()).cast()
    }

    fn bytes(&self, offset: usize, size: usize) -> *mut u8 {
        assert!(self.host_visible && offset.saturating_add(size) as u64 <= self.size);
        (self.address.0 as usize + offset) as *mut u8
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.in_place.is_some() {
            return;
        }
        for &id in self.mapped.lock().iter() {
            insist(|| self.unmap_id(id));
        }
        let freed = insist(|| self.kfd.ask(uapi::FreeMemory { handle: self.handle }));
        // Addresses that a GPU still has mapped must not be handed out again.
        if freed {
            *self.addresses = None;
        }
    }
}

/// One entry of a gfx950's TLB covers up to 1 GiB, if the addresses are aligned to that.
fn alignment_on(gpu: GfxVersion, size: u64) -> u64 {
    match gpu.parts() {
        (9, 5, _) => 1 << size.clamp(PAGE_SIZE, 1 << 30).ilog2(),
        _ => PAGE_SIZE,
    }
}

fn back_with_host_pages(range: &Reservation, source: HostPages) -> Result<(), Errno> {
    const MPOL_PREFERRED: u64 = 1;
    let (start, size) = (range.start.0, range.size);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the reservation is new, so nothing uses the range. The advice and the placement are
    // hints, whose failure costs only speed; `nodes` has the 64 bits that the call is told of.
    unsafe {
        pages::map(start, size, pages::READ_WRITE, flags, None)?;
        pages::dedicate(start, size);
        if let HostPages::Preferring { numa_node: numa_node @ ..63 } = source {
            let nodes = 1u64 << numa_node;
            libc::syscall(libc::SYS_mbind, start, size, MPOL_PREFERRED, &raw const nodes, 64u64, 0);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gfx950s_memory_is_aligned_to_its_size() {
        let on = |minor, size| alignment_on(GfxVersion { major: 9, minor, stepping: 0 }, size);
        assert_eq!(
            [1, 3 << 20, 700 << 20, 5 << 30].map(|size| on(5, size)),
            [4096, 2 << 20, 512 << 20, 1 << 30]
        );
        assert_eq!(on(4, 5 << 30), PAGE_SIZE);
    }
}
