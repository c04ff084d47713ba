//! Code objects in a GPU's memory.

use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use wavehost_kfd::{GpuAddress, Note};
use wavehost_loader::{CodeObject, Fit, Piece};

use crate::code::{Announcement, CodeSymbol, PREFETCH_PADDING, Symbols};
use crate::{Error, Gpu, Memory, MemoryOptions, Result, Runtime};

/// A code object that has been relocated and copied to a GPU. Dropping it unloads it.
pub struct Code {
    gpu: Gpu,
    announcement: Announcement,
    memory: Memory,
    image: OnceLock<Vec<u8>>,
    symbols: Arc<Symbols>,
}

impl Gpu {
    /// Loads a bare ELF code object, ready to run.
    pub fn load(self, elf: &[u8]) -> Result<Code> {
        let code = self.load_unflushed(elf, None, |_| None)?;
        self.invalidate_code_caches()?;
        Ok(code)
    }

    /// Loads a code object that may run only after [`Self::invalidate_code_caches`].
    ///
    /// `uri` tells debuggers where to read the ELF file, if not from where `elf` lies in memory.
    /// `resolve` gives the addresses of the variables that it leaves undefined.
    pub fn load_unflushed(
        self,
        elf: &[u8],
        uri: Option<String>,
        resolve: impl FnMut(&str) -> Option<u64>,
    ) -> Result<Code> {
        let object = CodeObject::parse(elf)?;
        let (code, gpu) = (object.target(), self.target());
        match code.fit(&gpu).ok_or(Error::WrongTarget { code, gpu })? {
            Fit::Sibling => log::info!("{self} runs code for its sibling {code}"),
            Fit::Exact | Fit::Generic => {}
        }
        let size = object.loaded_size() as u64;
        let memory = self.memory().allocate(size + PREFETCH_PADDING, MemoryOptions::EXECUTABLE)?;
        let base = memory.address;
        let image = if memory.buffer.is_host_visible() {
            object.load_pieces(base.0, resolve, |offset, piece| match piece {
                Piece::Bytes(bytes) => memory.buffer.write_first(offset, bytes),
                Piece::Zeros(size) => memory.buffer.zero(offset, size),
            })?;
            self.state.chip.flush_host_writes(&memory.buffer, object.loaded_size());
            OnceLock::new()
        } else {
            let image = object.load(base.0, resolve)?;
            self.upload(base, &image)?;
            image.into()
        };

        // The copy has just brought their tables into the cache.
        let symbols = Arc::new(Symbols::of(&object, base)?);

        let uri = uri.unwrap_or_else(|| {
            format!("memory://{}#offset={:p}&size={}", std::process::id(), elf.as_ptr(), elf.len())
        });
        let announcement = Announcement::new(base, CString::new(uri).unwrap_or_default());
        self.runtime.symbols.0.lock().insert(base..base + size, symbols.clone());
        self.runtime.kfd.driver().note(Note::CodeLoaded { base, size, elf });
        Ok(Code { gpu: self, announcement, memory, image, symbols })
    }
}

impl Code {
    pub fn gpu(&self) -> Gpu {
        self.gpu
    }

    /// Where the code object's address 0 is.
    pub fn base(&self) -> GpuAddress {
        self.memory.address
    }

    pub fn size(&self) -> u64 {
        self.memory.size - PREFETCH_PADDING
    }

    pub fn uri(&self) -> &CStr {
        &self.announcement.uri
    }

    /// A copy of the loaded code for the host, which may be made only now. Its variables are stale.
    pub fn image(&self) -> &[u8] {
        self.image.get_or_init(|| {
            let mut image = vec![0; self.size() as usize];
            self.memory.buffer.read(0, &mut image);
            image
        })
    }

    pub fn symbols(&self) -> &[CodeSymbol] {
        &self.symbols.all
    }

    /// Finds a symbol's place in [`Self::symbols`]. A kernel's is its name followed by `.kd`.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.symbols.position(name)
    }

    pub fn symbol(&self, name: &str) -> Option<&CodeSymbol> {
        self.position(name).map(|index| &self.symbols.all[index])
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        let runtime = self.gpu.runtime;
        runtime.symbols.0.lock().remove(self.base());
        runtime.kfd.driver().note(Note::CodeUnloaded { base: self.base() });
    }
}

impl Runtime {
    /// The demangled name of the loaded kernel whose descriptor is at `kernel`.
    pub fn kernel_name(&self, kernel: GpuAddress) -> Option<String> {
        self.symbols.kernel_name(kernel)
    }
}
