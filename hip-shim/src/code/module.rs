//! A code object loaded on one device.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::Range;

use once_cell::sync::OnceCell;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wavehost_loader::{CodeObject, KernelKind, KernelOutline, SymbolKind};

use super::choice::Refusal;
use super::kernel::{Code, Kernel, Loader};
use crate::device::Device;
use crate::hsa::Executable;
use crate::memory::{Kind, Ledger};
use crate::prelude::*;

/// The compiler adds a variable of this name to each translation unit.
const UNIT_ID_PREFIX: &str = "__hip_cuid_";

pub struct Module {
    pub code: Arc<Code>,
    /// In order of hash. A library has thousands, so they are small and own nothing until used.
    kernels: Vec<KernelEntry>,
    variables: FxHashMap<String, VariableEntry>,
    /// The kernels that destroy its variables, until they have run.
    pub finalizers: Mutex<Vec<String>>,
}

struct KernelEntry {
    /// That of its name.
    hash: u32,
    kind: KernelKind,
    name: Span,
    metadata: Span,
    resolved: OnceCell<Arc<Kernel>>,
}

fn hash_of(name: &[u8]) -> u32 {
    FxBuildHasher.hash_one(name) as u32
}

/// A part of a module's file.
struct Span(Range<u32>);

impl Span {
    fn of(part: &[u8], file: &[u8]) -> Result<Self> {
        let start = part.as_ptr().addr() - file.as_ptr().addr();
        let end = u32::try_from(start + part.len()).map_err(|_| Error::InvalidImage)?;
        Ok(Self(start as u32..end))
    }

    fn within<'a>(&self, file: &'a [u8]) -> &'a [u8] {
        &file[self.0.start as usize..self.0.end as usize]
    }
}

struct VariableEntry {
    size: usize,
    address: OnceCell<Address>,
}

/// A variable in device or managed memory.
#[derive(Clone, Copy)]
pub struct Variable {
    pub address: Address,
    pub size: usize,
}

impl Variable {
    /// The address of the `size` bytes at `offset`.
    pub fn part(self, offset: usize, size: usize) -> Result<Address> {
        valid(offset.checked_add(size).is_some_and(|end| end <= self.size))?;
        Ok(self.address + offset)
    }
}

impl Module {
    pub fn load(
        loader: &'static Loader,
        device: &'static Device,
        file: Cow<'static, [u8]>,
    ) -> Result<Self, Refusal> {
        let object = CodeObject::parse(&file)?;
        let metadata = object.outline()?;
        let entry = |size| VariableEntry { size: size as usize, address: OnceCell::new() };
        let variables: FxHashMap<_, _> =
            object.variables()?.iter().map(|it| (it.name.to_owned(), entry(it.size))).collect();
        let printf_formats = (!metadata.printf.is_empty()).then(|| {
            metadata.printf_formats().map(|(hash, format)| (hash, format.to_vec())).collect()
        });
        let mut kernels = Vec::with_capacity(metadata.kernels.len());
        // A kernel without a name cannot be asked for.
        for kernel in metadata.kernels.into_iter().filter(|kernel| !kernel.name.is_empty()) {
            let KernelOutline { name, kind, encoded } = kernel;
            let (hash, resolved) = (hash_of(name.as_bytes()), OnceCell::new());
            let (name, metadata) = (Span::of(name.as_bytes(), &file)?, Span::of(encoded, &file)?);
            kernels.push(KernelEntry { hash, kind, name, metadata, resolved });
        }
        // Of two descriptions of one kernel, the later is found.
        kernels.sort_unstable_by_key(|entry| (entry.hash, Reverse(entry.metadata.0.start)));
        let programs_own = variables.iter().filter(|(name, _)| !name.starts_with(UNIT_ID_PREFIX));
        let variable_bytes = programs_own.map(|(_, entry)| entry.size).sum();
        let executable = Executable::load(device.agent, file)?;
        let code = Code { loader, device, executable, printf_formats, variable_bytes };
        Ok(Self { code: Arc::new(code), kernels, variables, finalizers: Mutex::default() })
    }

    pub fn device(&self) -> &'static Device {
        self.code.device
    }

    /// The names of the kernels that a program can launch, in order.
    pub fn kernel_names(&self) -> Vec<String> {
        self.names_of(KernelKind::Normal)
    }

    pub fn kernel(&self, name: &str) -> Result<Arc<Kernel>> {
        let (file, hash) = (self.code.executable.file(), hash_of(name.as_bytes()));
        let from_there = &self.kernels[self.kernels.partition_point(|entry| entry.hash < hash)..];
        let mut alike = from_there.iter().take_while(|entry| entry.hash == hash);
        let entry = alike.find(|entry| entry.name.within(file) == name.as_bytes());
        let entry = entry.ok_or(Error::NotFound)?;
        let resolve = || {
            let metadata = describe(file, entry.metadata.within(file));
            let metadata = metadata.map_err(|error| {
                log::warn!("cannot load kernel {name}: {error}");
                Error::InvalidImage
            })?;
            Kernel::new(self.code.clone(), metadata).map(Arc::new)
        };
        entry.resolved.get_or_try_init(resolve).cloned()
    }

    pub fn holds(&self, kernel: &Kernel) -> bool {
        Arc::ptr_eq(&self.code, &kernel.code)
    }

    pub fn variable(&self, name: &str) -> Result<Variable> {
        let entry = self.variables.get(name).ok_or(Error::NotFound)?;
        let address = *entry.address.get_or_try_init(|| {
            let address = self.code.executable.variable_address(name)?;
            if entry.size > 0 {
                self.ledger().borrow(self.device(), Kind::Device, address, entry.size)?;
            }
            Result::Ok(address)
        })?;
        Ok(Variable { address, size: entry.size })
    }

    pub fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }

    fn ledger(&self) -> &'static Ledger {
        &self.code.loader.services.memory.ledger
    }

    /// In order.
    pub fn names_of(&self, kind: KernelKind) -> Vec<String> {
        let file = self.code.executable.file();
        let entries = self.kernels.iter().filter(|entry| entry.kind == kind);
        let name = |entry: &KernelEntry| String::from_utf8_lossy(entry.name.within(file)).into();
        let mut names: Vec<String> = entries.map(name).collect();
        names.sort();
        // Objects that were linked after code generation may each describe a kernel that they share.
        names.dedup();
        names
    }
}

fn describe(file: &[u8], metadata: &[u8]) -> wavehost_loader::Result<wavehost_loader::Kernel> {
    let mut kernel = wavehost_loader::Kernel::parse(metadata)?;
    // Before code object v5 the metadata lacks these two facts, and hand-written metadata often does.
    let symbol = CodeObject::parse(file)?.symbol(&kernel.symbol)?;
    if let Some(SymbolKind::Kernel(descriptor)) = symbol.map(|symbol| symbol.kind) {
        kernel.workgroup_processor_mode = descriptor.workgroup_processor_mode;
        kernel.uses_dynamic_stack |= descriptor.uses_dynamic_stack;
    }
    Ok(kernel)
}

impl Drop for Module {
    fn drop(&mut self) {
        self.kernels.iter().filter_map(|it| it.resolved.get()).for_each(|it| it.revoke_handle());
        for entry in self.variables.values().filter(|entry| entry.size > 0) {
            entry.address.get().and_then(|address| self.ledger().withdraw(*address));
        }
    }
}
