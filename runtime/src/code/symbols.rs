//! Finding a symbol of loaded code by its name, and a kernel by its address.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use wavehost_host::sync::Mutex;
use wavehost_host::{AddressMap, demangle};
use wavehost_kfd::GpuAddress;
use wavehost_loader::{CodeObject, Symbol, SymbolKind};

use crate::Result;

/// A kernel, function or variable of loaded code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeSymbol {
    pub name: String,
    pub kind: SymbolKind,
    pub address: GpuAddress,
    pub size: u64,
}

/// One code object's.
pub(crate) struct Symbols {
    pub all: Vec<CodeSymbol>,
    /// The hash of each symbol's name, and its place. In order.
    by_name: Vec<(u64, usize)>,
}

impl Symbols {
    pub fn of(object: &CodeObject<'_>, base: GpuAddress) -> Result<Self> {
        // A library has thousands, and each page that a list grows through costs a fault.
        let exported = object.each_symbol();
        let mut all = Vec::with_capacity(exported.size_hint().1.unwrap_or(0));
        for symbol in exported {
            let Symbol { name, kind, offset, size } = symbol?;
            all.push(CodeSymbol { name: name.to_owned(), kind, address: base + offset, size });
        }
        let mut by_name: Vec<_> = all.iter().map(|it| hash_of(&it.name)).zip(0..).collect();
        by_name.sort_unstable();
        Ok(Self { all, by_name })
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        let hash = hash_of(name);
        let from_there = &self.by_name[self.by_name.partition_point(|entry| entry.0 < hash)..];
        let alike = from_there.iter().take_while(|entry| entry.0 == hash);
        alike.map(|entry| entry.1).find(|&place| self.all[place].name == name)
    }
}

fn hash_of(name: &str) -> u64 {
    FxBuildHasher.hash_one(name)
}

/// The symbols of all loaded code.
#[derive(Default)]
pub(crate) struct SymbolIndex(pub Mutex<AddressMap<GpuAddress, Arc<Symbols>>>);

impl SymbolIndex {
    pub fn kernel_name(&self, kernel: GpuAddress) -> Option<String> {
        let symbols = self.0.lock().at(kernel)?.1.clone();
        let mut there = symbols.all.iter().filter(|symbol| symbol.address == kernel);
        there.find_map(|symbol| symbol.name.strip_suffix(".kd")).map(demangle)
    }
}
