//! A thread's cache of the GPU's page tables.

use rustc_hash::FxHashMap;
use wavehost_engine::{AccessKind, Gpu, Mapping};
use wavehost_host::sync::Mutex;

/// The windows for reading, and as many again for writing.
pub const SITES_OF_A_KIND: usize = 128;
const SITES: usize = 2 * SITES_OF_A_KIND;
/// A kernel that chases pointers through more mappings than this asks the GPU again.
const MAPPINGS_SEARCHED: usize = 32;

/// A memory instruction, which mostly uses the mapping that it used last time.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Site(u8);

impl Site {
    /// Sites whose numbers are close never share a cache entry.
    pub fn new(access: AccessKind, number: u32) -> Self {
        Self(((number as usize * 2) % SITES) as u8 | u8::from(access == AccessKind::Write))
    }

    pub fn access(self) -> AccessKind {
        if self.0 & 1 == 0 { AccessKind::Read } else { AccessKind::Write }
    }

    pub fn index(self) -> usize {
        usize::from(self.0) % SITES
    }
}

/// Numbers a program's memory instructions as they are compiled, so that few share a site.
#[derive(Default)]
pub struct Sites(Mutex<FxHashMap<u64, u32>>);

impl Sites {
    pub fn at(&self, pc: u64, access: AccessKind) -> Site {
        let mut numbers = self.0.lock();
        let next = numbers.len() as u32;
        Site::new(access, *numbers.entry(pc).or_insert(next))
    }
}

/// The bounds of a mapping that allows what its site does. Empty by default.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Window {
    pub start: u64,
    pub size: u64,
    /// The host address of `start`.
    pub host: usize,
}

impl Window {
    #[inline(always)]
    fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.size
    }

    /// Where `address` would be on the host. Checks nothing.
    #[inline(always)]
    pub fn host(&self, address: u64) -> *mut u8 {
        let distance = address.wrapping_sub(self.start) as usize;
        std::ptr::with_exposed_provenance_mut(self.host.wrapping_add(distance))
    }
}

pub struct Translations {
    pub windows: [Window; SITES],
    /// Keeps alive the memory of every window given out since the last [`Translations::tidy`].
    mappings: Vec<(AccessKind, Mapping)>,
    generation: u64,
}

impl Default for Translations {
    fn default() -> Self {
        Self { windows: [Window::default(); SITES], mappings: Vec::new(), generation: 0 }
    }
}

impl Translations {
    /// Lets go of all memory, if any has been unmapped or it holds more than it searches. No host
    /// pointer from before may be used afterwards.
    #[inline]
    pub fn tidy(&mut self, gpu: &dyn Gpu) {
        let generation = gpu.mapping_generation();
        let is_stale = std::mem::replace(&mut self.generation, generation) != generation
            || self.mappings.first().is_some_and(|(access, _)| *access == AccessKind::Execute);
        if is_stale && !self.mappings.is_empty() || self.mappings.len() > MAPPINGS_SEARCHED {
            self.windows.fill(Window::default());
            self.mappings.clear();
        }
    }

    /// Forgets what it knows if the GPU has removed a mapping since the last call.
    #[inline]
    pub fn refresh(&mut self, gpu: &dyn Gpu) {
        let generation = gpu.mapping_generation();
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.windows.fill(Window::default());
            // No site executes, so this hides the mappings from searches and keeps them alive.
            self.mappings.iter_mut().for_each(|(access, _)| *access = AccessKind::Execute);
        }
    }

    /// The mapping that holds `address`, if it allows what `site` does.
    #[inline(always)]
    pub fn window(&mut self, gpu: &dyn Gpu, site: Site, address: u64) -> Option<Window> {
        let window = self.windows[site.index()];
        if window.contains(address) { Some(window) } else { self.miss(gpu, site, address) }
    }

    #[cold]
    fn miss(&mut self, gpu: &dyn Gpu, site: Site, address: u64) -> Option<Window> {
        let window_of = |mapping: &Mapping| Window {
            start: mapping.start(),
            size: mapping.size(),
            host: mapping.host().as_ptr().expose_provenance(),
        };
        let access = site.access();
        let recent = self.mappings.iter().rev().take(MAPPINGS_SEARCHED);
        let mut known = recent.filter(|entry| entry.0 == access).map(|entry| window_of(&entry.1));
        let window = known.find(|window| window.contains(address)).or_else(|| {
            let allowed = |mapping: &Mapping| access == AccessKind::Read || mapping.is_writable();
            let mapping = gpu.translate(address, access).filter(allowed)?;
            let window = window_of(&mapping);
            self.mappings.push((access, mapping));
            window.contains(address).then_some(window)
        })?;
        self.windows[site.index()] = window;
        Some(window)
    }
}
