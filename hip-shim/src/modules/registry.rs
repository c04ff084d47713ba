//! The fat binaries, kernels and variables that compiler-generated constructors register.
//!
//! Registration only records. A binary is opened when a device first needs something in it, so
//! code that is never launched costs nothing, and code for the wrong GPU fails only its own launch.

use std::borrow::Cow;
use std::cell::RefCell;
use std::slice;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use wavehost_host::per_thread;
use wavehost_loader::kpack::Reference;
use wavehost_loader::{self as loader, Wrapper};

use super::image::readable;
use super::variables::{ManagedVariable, construct, destruct};
use crate::code::{Kernel, Module, Refusal, Variable, code_for, packed_code_for};
use crate::device::{Device, PerDevice, devices, started_devices};
use crate::forked::{check_not_forked, is_forked};
use crate::prelude::*;
use crate::stream::Streams;
use crate::transfer::Copier;
use crate::{process, settings, thread};

pub struct Registry {
    pub copier: &'static Copier,
    binaries: Table<FatBinaryHandle, FatBinary>,
    /// By the host address that stands for each.
    symbols: RwLock<FxHashMap<Address, Rivals>>,
    /// Counts the binaries unregistered, since their addresses may come to mean something else.
    epoch: AtomicU64,
    has_seen_start: AtomicBool,
}

/// Several binaries may register one template's instance.
type Rivals = SmallVec<[Arc<Symbol>; 1]>;
type Loaded = Result<Arc<Module>, Refusal>;

struct FatBinary {
    wrapper: Address,
    keys: Mutex<Vec<Address>>,
    managed: Mutex<Vec<(Text, ManagedVariable)>, rank::ManagedVariables>,
    modules: PerDevice<Mutex<Option<Loaded>, rank::Loading>>,
}

struct Symbol {
    binary: Arc<FatBinary>,
    name: Text,
    kind: SymbolKind,
    /// Whether the user has been told that it could not be loaded.
    reported: AtomicBool,
}

#[derive(Clone, Copy)]
pub enum SymbolKind {
    Kernel,
    Variable,
    Managed(Variable),
}

impl FatBinary {
    fn code(&self, device: &Device) -> Result<Cow<'static, [u8]>, Refusal> {
        // SAFETY: the compiler made the wrapper and its image, which stay mapped while registered.
        let bytes =
            |start: Address, size| unsafe { slice::from_raw_parts(start.pointer::<u8>(), size) };
        match Wrapper::parse(bytes(self.wrapper, Wrapper::SIZE))? {
            Wrapper::Embedded { image } => {
                code_for(loader::measure(|size| bytes(Address(image as usize), size))?, device)
            }
            Wrapper::Packed { reference, index } => {
                let start = Address(reference as usize);
                let most = loader::limits::KPACK_REFERENCE_SIZE.most as usize;
                let reference = Reference::parse(readable(start, most))?;
                let binary = process::object_file(self.wrapper).unwrap_or_default();
                packed_code_for(&reference, index, &binary, device)
            }
        }
    }

    fn module(&self, copier: &'static Copier, device: &'static Device) -> Loaded {
        let mut slot = self.modules.of(device).lock();
        let loaded = slot.clone().unwrap_or_else(|| self.load(copier, device));
        // A failure of the driver may pass, but the image will not change.
        if !matches!(loaded, Err(Refusal::Failed(_))) {
            *slot = Some(loaded.clone());
        }
        loaded
    }

    fn load(&self, copier: &'static Copier, device: &'static Device) -> Loaded {
        let module = Module::load(copier.builtins.loader, device, self.code(device)?)?;
        for (name, managed) in self.managed.lock().iter() {
            match managed.bind(copier, &module, name.name()?) {
                // The compiler drops a variable that no kernel uses.
                Ok(()) | Err(Error::NotFound) => {}
                Err(error) => return Err(error.into()),
            }
        }
        construct(&module)?;
        Ok(Arc::new(module))
    }

    /// Waits for every device, and destroys the variables.
    fn finish(&self, streams: &Streams) -> Result {
        started_devices().iter().try_for_each(|device| streams.synchronize(device))?;
        let mut modules = self.modules.iter().filter_map(|slot| slot.lock().clone()?.ok());
        modules.try_for_each(|module| destruct(&module))
    }
}

impl Symbol {
    fn describe(&self) -> String {
        let name = self.name.name().unwrap_or_default();
        let noun = if matches!(self.kind, SymbolKind::Kernel) { "kernel" } else { "variable" };
        let file = process::object_path(self.binary.wrapper).unwrap_or_else(|| "memory".to_owned());
        format!("{noun} `{}` in {file}", wavehost_host::demangle(name))
    }
}

/// The kernels that one thread has launched, so that launching them again takes no shared lock.
#[derive(Default)]
struct KernelCache {
    epoch: u64,
    /// By key and device ordinal.
    kernels: FxHashMap<(Address, usize), Arc<Kernel>>,
}

per_thread!(static KERNELS: RefCell<KernelCache>);

impl Registry {
    pub const fn new(copier: &'static Copier) -> Self {
        let symbols = RwLock::new(FxHashMap::with_hasher(FxBuildHasher));
        Self {
            copier,
            binaries: Table::new(),
            symbols,
            epoch: AtomicU64::new(0),
            has_seen_start: AtomicBool::new(false),
        }
    }

    pub fn register_binary(&self, wrapper: Address) -> Result<FatBinaryHandle> {
        let (keys, managed, modules) = Default::default();
        let binary = FatBinary { wrapper: wrapper.non_null()?, keys, managed, modules };
        self.binaries.insert(Arc::new(binary))
    }

    pub fn register(
        &self,
        binary: FatBinaryHandle,
        key: Address,
        name: Text,
        kind: SymbolKind,
    ) -> Result {
        let binary = self.binary(binary)?;
        binary.keys.lock().push(key);
        let symbol = Symbol { binary, name, kind, reported: AtomicBool::new(false) };
        self.symbols.write().entry(key).or_default().push(Arc::new(symbol));
        Ok(())
    }

    /// Host code uses the variable through the address returned, from now on, so this alone among
    /// registrations has to start the runtime. `key` is where the program keeps that address.
    pub fn register_managed(
        &self,
        handle: FatBinaryHandle,
        key: Address,
        name: Text,
        first_value: &[u8],
        alignment: usize,
    ) -> Result<Address> {
        check_not_forked()?;
        let binary = self.binary(handle)?;
        let managed = ManagedVariable::new(&self.copier.memory.ledger, first_value, alignment)?;
        let variable = managed.variable;
        binary.managed.lock().push((name, managed));
        // In host code the variable's address is the shared memory's.
        self.register(handle, variable.address, name, SymbolKind::Managed(variable))?;
        self.register(handle, key, name, SymbolKind::Managed(variable)).map(|()| variable.address)
    }

    /// Runs when a library is closed, and at exit.
    pub fn unregister(&self, handle: FatBinaryHandle) -> Result {
        if is_forked() || thread::has_interrupted_a_call() {
            return Ok(());
        }
        let binary = self.binary(handle)?;
        // If a callback has called `exit`, its stream never finishes.
        let is_nested = thread::with(|thread| thread.depth.get() > 1);
        let finished = if is_nested { Ok(()) } else { binary.finish(self.copier.streams) };
        // Static destructors run after this, and may launch the program's kernels still.
        if !process::is_in_program(binary.wrapper) {
            self.binaries.remove(handle);
            self.forget_symbols(&binary);
            // A library's destructors may likewise read its managed variables.
            std::mem::forget(std::mem::take(&mut *binary.managed.lock()));
        }
        finished
    }

    fn binary(&self, handle: FatBinaryHandle) -> Result<Arc<FatBinary>> {
        self.binaries.get(handle).ok_or(Error::InvalidHandle)
    }

    fn forget_symbols(&self, binary: &Arc<FatBinary>) {
        let keys = std::mem::take(&mut *binary.keys.lock());
        let mut symbols = self.symbols.write();
        for key in keys {
            let Some(rivals) = symbols.get_mut(&key) else { continue };
            rivals.retain(|symbol| !Arc::ptr_eq(&symbol.binary, binary));
            if rivals.is_empty() {
                symbols.remove(&key);
            }
        }
        self.epoch.fetch_add(1, Ordering::Release);
    }

    /// If the user has turned deferred loading off, the first call starts HIP and loads every
    /// registered binary on every device. One that fails says so when it is used.
    #[inline]
    pub fn load_eagerly_if_asked(&self) {
        if self.has_seen_start.load(Ordering::Relaxed) {
            return;
        }
        let is_asked = !settings::defers_loading();
        let devices = if is_asked { devices().unwrap_or_default() } else { started_devices() };
        if !devices.is_empty() && !self.has_seen_start.swap(true, Ordering::Relaxed) && is_asked {
            for (_, binary) in self.binaries.entries() {
                devices.iter().for_each(|device| _ = binary.module(self.copier, device));
            }
        }
    }

    /// Finds `key` with `look_up`, in the first binary that has both registered it and code for `device`.
    /// The error is `missing` if there is no such thing.
    fn resolve<T>(
        &self,
        missing: Error,
        key: Address,
        device: &'static Device,
        look_up: impl Fn(&Symbol, &Module) -> Result<T>,
    ) -> Result<T> {
        let symbols = self.symbols.read().get(&key).cloned().ok_or(missing)?;
        let or_missing = |error| if error == Error::NotFound { missing } else { error };
        let mut first_refusal = None;
        for symbol in &symbols {
            match symbol.binary.module(self.copier, device) {
                Ok(module) => return look_up(symbol, &module).map_err(or_missing),
                Err(refusal) => first_refusal = first_refusal.or(Some((symbol, refusal))),
            }
        }
        let (symbol, refusal) = first_refusal.ok_or(missing)?;
        if !symbol.reported.swap(true, Ordering::Relaxed) {
            refusal.report(&symbol.describe(), device);
        }
        Err(or_missing(refusal.error()))
    }

    /// The kernel that `key` stands for on `device`. A function handle is accepted as a key too.
    pub fn kernel(&self, key: Address, device: &'static Device) -> Result<Arc<Kernel>> {
        let (epoch, slot) = (self.epoch.load(Ordering::Acquire), (key, device.ordinal));
        let cached = KERNELS.with(|cache| {
            let mut cache = cache.borrow_mut();
            if std::mem::replace(&mut cache.epoch, epoch) != epoch {
                cache.kernels.clear();
            }
            cache.kernels.get(&slot).cloned()
        });
        let functions = &self.copier.builtins.loader.functions;
        if let Some(kernel) = cached.or_else(|| functions.get(Handle::from_bits(key.0))) {
            return Ok(kernel);
        }
        let look_up = |symbol: &Symbol, module: &Module| module.kernel(symbol.name.name()?);
        let kernel = self.resolve(Error::InvalidDeviceFunction, key, device, look_up)?;
        KERNELS.with(|cache| cache.borrow_mut().kernels.insert(slot, kernel.clone()));
        Ok(kernel)
    }

    pub fn variable(&self, key: Address, device: &'static Device) -> Result<Variable> {
        self.resolve(Error::InvalidSymbol, key, device, |symbol, module| match symbol.kind {
            SymbolKind::Managed(variable) => Ok(variable),
            SymbolKind::Kernel | SymbolKind::Variable => module.variable(symbol.name.name()?),
        })
    }
}
