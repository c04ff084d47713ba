//! Code objects in a GPU's memory.

mod builtins;
mod debugger;

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxBuildHasher;
use wavehost_host::sync::Mutex;
use wavehost_kfd::{GpuAddress, Note};
use wavehost_loader::{CodeObject, Fit, Piece, Symbol, SymbolKind};

pub(crate) use builtins::{Builtins, builtins_for};
use debugger::Announcement;
pub(crate) use debugger::rendezvous as debugger_rendezvous;

use crate::{Error, Gpu, Memory, MemoryOptions, Result, Runtime};

/// Instruction prefetch reads up to three cache lines past the last instruction.
const PREFETCH_PADDING: u64 = 384;

/// A kernel, function or variable of loaded code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeSymbol {
    pub name: String,
    pub kind: SymbolKind,
    pub address: GpuAddress,
    pub size: u64,
}

/// The symbols of all loaded code, by its base address.
#[derive(Default)]
pub(crate) struct SymbolIndex(Mutex<BTreeMap<GpuAddress, Arc<Vec<CodeSymbol>>>>);

/// A code object that has been relocated and copied to a GPU. Dropping it unloads it.
pub struct Code {
    gpu: Gpu,
    announcement: Announcement,
    memory: Memory,
    image: OnceLock<Vec<u8>>,
    symbols: Arc<Vec<CodeSymbol>>,
    /// The hash of each symbol's name, and its place. In order.
    by_name: Vec<(u64, usize)>,
}

fn hash_of(name: &str) -> u64 {
    FxBuildHasher.hash_one(name)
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
            self.flush_host_writes(&memory.buffer, object.loaded_size());
            OnceLock::new()
        } else {
            let image = object.load(base.0, resolve)?;
            self.upload(base, &image)?;
            image.into()
        };

        // The copy has just brought their tables into the cache.
        // A library has thousands, and each page that a list grows through costs a fault.
        let exported = object.each_symbol();
        let mut symbols = Vec::with_capacity(exported.size_hint().1.unwrap_or(0));
        for symbol in exported {
            let Symbol { name, kind, offset, size } = symbol?;
            symbols.push(CodeSymbol { name: name.to_owned(), kind, address: base + offset, size });
        }
        let symbols = Arc::new(symbols);
        let mut by_name: Vec<_> = symbols.iter().map(|it| hash_of(&it.name)).zip(0..).collect();
        by_name.sort_unstable();

        let uri = uri.unwrap_or_else(|| {
            format!("memory://{}#offset={:p}&size={}", std::process::id(), elf.as_ptr(), elf.len())
        });
        let announcement = Announcement::new(base, CString::new(uri).unwrap_or_default());
        self.runtime.symbols.0.lock().insert(base, symbols.clone());
        self.runtime.kfd.driver().note(Note::CodeLoaded { base, size, elf });
        Ok(Code { gpu: self, announcement, memory, image, symbols, by_name })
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
        &self.symbols
    }

    /// Finds a symbol's place in [`Self::symbols`]. A kernel's is its name followed by `.kd`.
    pub fn position(&self, name: &str) -> Option<usize> {
        let hash = hash_of(name);
        let from_there = &self.by_name[self.by_name.partition_point(|entry| entry.0 < hash)..];
        let alike = from_there.iter().take_while(|entry| entry.0 == hash);
        alike.map(|entry| entry.1).find(|&place| self.symbols[place].name == name)
    }

    pub fn symbol(&self, name: &str) -> Option<&CodeSymbol> {
        self.position(name).map(|index| &self.symbols[index])
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        let runtime = self.gpu.runtime;
        runtime.symbols.0.lock().remove(&self.base());
        runtime.kfd.driver().note(Note::CodeUnloaded { base: self.base() });
    }
}

impl Runtime {
    /// The demangled name of the loaded kernel whose descriptor is at `kernel`.
    pub fn kernel_name(&self, kernel: GpuAddress) -> Option<String> {
        let symbols = self.symbols.0.lock().range(..=kernel).next_back()?.1.clone();
        let mut there = symbols.iter().filter(|symbol| symbol.address == kernel);
        let name = there.find_map(|symbol| symbol.name.strip_suffix(".kd"))?;
        let demangled = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
        Some(
            demangled
                .and_then(|name| name.demangle(&Default::default()).ok())
                .unwrap_or(name.to_owned()),
        )
    }
}
