//! A wave's view of memory. Every host pointer that a kernel uses is made and checked here.
//!
//! Other threads, the host program's among them, use the same memory at the same time. So it is
//! reached through raw pointers alone, and never through a reference.

mod atomics;
mod runs;
mod lanes;
mod address;

use wavehost_engine::{AccessKind, FaultKind, Gpu};
use wavehost_isa::routine::Faulted;

pub use address::{Addresses, Region, Request};

pub use crate::translate::{Site, Sites, Translations, Window};

/// GPU addresses from here up are in no page table.
const ADDRESS_LIMIT: u64 = 1 << 47;

/// On `Err`, the reason is in [`Memory::failure`].
pub type Outcome = Result<(), Faulted>;

/// Why an instruction failed, and in which lane if only some did.
#[derive(Debug)]
pub struct Failure {
    pub kind: FaultKind,
    pub lane: Option<u32>,
}

pub struct Memory<'a> {
    pub gpu: &'a dyn Gpu,
    pub translations: &'a mut Translations,
    pub lds: &'a mut [u8],
    pub failure: Option<Failure>,
    /// Set by whatever could bring a wave news: a coherent access, or reading the clock.
    pub has_polled: bool,
}

impl<'a> Memory<'a> {
    #[inline]
    pub fn new(gpu: &'a dyn Gpu, translations: &'a mut Translations, lds: &'a mut [u8]) -> Self {
        Self { gpu, translations, lds, failure: None, has_polled: false }
    }

    /// The LDS, as if it were a mapping at address zero.
    #[inline]
    pub fn lds_window(&mut self) -> Window {
        Window {
            start: 0,
            size: self.lds.len() as u64,
            host: self.lds.as_mut_ptr().expose_provenance(),
        }
    }

    pub fn fail(&mut self, kind: FaultKind, lane: Option<u32>) -> Faulted {
        self.failure = Some(Failure { kind, lane });
        Faulted
    }

    /// The host address of `size` bytes, if one mapping holds them all and allows the access.
    #[inline(always)]
    pub fn host(&mut self, site: Site, address: u64, size: u32) -> Option<*mut u8> {
        let window = self.translations.window(self.gpu, site, address)?;
        (window.size - (address - window.start) >= size.into()).then(|| window.host(address))
    }

    #[cold]
    fn page_fault(&mut self, address: u64, size: u32, site: Site, lane: Option<u32>) -> Faulted {
        let access = site.access();
        let kind = if address >= ADDRESS_LIMIT {
            FaultKind::MemoryViolation { address }
        } else {
            let present = self.gpu.translate(address, AccessKind::Read).is_some();
            FaultKind::Page { address, size, access, present }
        };
        self.fail(kind, lane)
    }

    /// Calls `piece(host, index)` with the host address of each byte, which may span mappings.
    #[cold]
    fn each_byte(
        &mut self,
        site: Site,
        address: u64,
        size: u32,
        lane: Option<u32>,
        mut piece: impl FnMut(*mut u8, usize),
    ) -> Outcome {
        for index in 0..size {
            let address = address.wrapping_add(index.into());
            match self.host(site, address, 1) {
                Some(host) => piece(host, index as usize),
                None => return Err(self.page_fault(address, size - index, site, lane)),
            }
        }
        Ok(())
    }

    /// Reads global memory for one lane, or for the whole wave.
    #[inline(always)]
    pub fn read(
        &mut self,
        site: Site,
        address: u64,
        bytes: &mut [u8],
        lane: Option<u32>,
    ) -> Outcome {
        let size = bytes.len() as u32;
        match self.host(site, address, size) {
            // SAFETY: `host` checked the range against a mapping that `translations` keeps alive.
            Some(host) => unsafe { host.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) },
            None => self.each_byte(site, address, size, lane, |host, n| {
                // SAFETY: as above, for one byte.
                bytes[n] = unsafe { *host };
            })?,
        }
        Ok(())
    }

    /// Writes global memory for one lane. `site` must be one that writes.
    pub fn write(&mut self, site: Site, address: u64, bytes: &[u8], lane: Option<u32>) -> Outcome {
        assert_eq!(site.access(), AccessKind::Write);
        let size = bytes.len() as u32;
        match self.host(site, address, size) {
            // SAFETY: as in `read`; a site that writes is given only writable mappings.
            Some(host) => unsafe { host.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) },
            None => self.each_byte(site, address, size, lane, |host, n| {
                // SAFETY: as above, for one byte.
                unsafe { *host = bytes[n] };
            })?,
        }
        Ok(())
    }

    /// Call before an access that may receive a message from another agent. The message could
    /// name memory that was mapped at a reused address since this thread last looked.
    #[inline]
    pub fn synchronize(&mut self) {
        self.has_polled = true;
        self.translations.refresh(self.gpu);
    }
}
