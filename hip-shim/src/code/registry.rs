//! The fat binaries, kernels and variables that compiler-generated constructors register.
//!
//! Registration only records. A binary is opened when a device first needs something in it, so
//! code that is never launched costs nothing, and code for the wrong GPU fails only its own launch.

use std::slice;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavehost_loader as loader;

use super::choice::{Refusal, code_for};
use super::{FunctionHandle, Kernel, Module, Variable};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::ffi::{Address, Text};
use crate::forked::{check_not_forked, is_forked};
use crate::handle::{Handle, Table};
use crate::memory::ManagedVariable;
use crate::platform::started_devices;
use crate::settings::settings;
use crate::{process, thread};

static BINARIES: Table<FatBinary> = Table::new(b'B');
/// By the host address that stands for each.
static SYMBOLS: LazyLock<RwLock<FxHashMap<Address, Rivals>>> = LazyLock::new(RwLock::default);
/// Counts the binaries unregistered, since their addresses may come to mean something else.
static EPOCH: AtomicU64 = AtomicU64::new(0);

pub type FatBinaryHandle = Handle<FatBinary>;

/// Several binaries may register one template's instance.
type Rivals = SmallVec<[Arc<Symbol>; 1]>;
type Loaded = Result<Arc<Module>, Refusal>;

pub struct FatBinary {
    wrapper: Address,
    keys: Mutex<Vec<Address>>,
    managed: Mutex<Vec<(Text, ManagedVariable)>>,
    /// For each device, by ordinal.
    modules: OnceLock<Box<[Mutex<Option<Loaded>>]>>,
}

struct Symbol {
    binary: Arc<FatBinary>,
    name: Text,
    kind: SymbolKind,
    /// Whether the user has been told that it could not be loaded.
    reported: AtomicBool,
}

#[derive(Clone, Copy)]
enum SymbolKind {
    Kernel,
    Variable,
    Managed(Variable),
}

impl FatBinary {
    fn image(&self) -> loader::Result<&'static [u8]> {
        // SAFETY: the compiler made the wrapper and its image, which stay mapped while registered.
        let bytes =
            |start: Address, size| unsafe { slice::from_raw_parts(start.pointer::<u8>(), size) };
        let image = loader::wrapped_image_address(bytes(self.wrapper, loader::WRAPPER_SIZE))?;
        loader::measure(|size| bytes(Address(image as usize), size))
    }

    fn module(&self, device: &'static Device) -> Loaded {
        let slots = self
            .modules
            .get_or_init(|| started_devices().iter().map(|_| Mutex::default()).collect());
        let mut slot = slots[device.ordinal].lock();
        let loaded = slot.clone().unwrap_or_else(|| self.load(device));
        // A failure of the driver may pass, but the image will not change.
        if !matches!(loaded, Err(Refusal::Failed(_))) {
            *slot = Some(loaded.clone());
        }
        loaded
    }

    fn load(&self, device: &'static Device) -> Loaded {
        let module = Module::load(device, code_for(self.image()?, device)?)?;
        for (name, managed) in self.managed.lock().iter() {
            match module.bind_managed(name.name()?, managed.variable.address) {
                // The compiler drops a variable that no kernel uses.
                Ok(()) | Err(Error::NotFound) => {}
                Err(error) => return Err(error.into()),
            }
        }
        module.initialize()?;
        Ok(Arc::new(module))
    }

    fn loaded_modules(&self) -> impl Iterator<Item = Arc<Module>> {
        self.modules.get().into_iter().flatten().filter_map(|slot| slot.lock().clone()?.ok())
    }

    fn add(self: Arc<Self>, key: Address, name: Text, kind: SymbolKind) {
        self.keys.lock().push(key);
        let symbol = Symbol { binary: self, name, kind, reported: AtomicBool::new(false) };
        SYMBOLS.write().entry(key).or_default().push(Arc::new(symbol));
    }
}

impl Symbol {
    fn describe(&self) -> String {
        let name = self.name.name().unwrap_or_default();
        let demangled = cpp_demangle::Symbol::new(name)
            .ok()
            .and_then(|symbol| symbol.demangle(&Default::default()).ok());
        let noun = if matches!(self.kind, SymbolKind::Kernel) { "kernel" } else { "variable" };
        let file = process::object_path(self.binary.wrapper).unwrap_or_else(|| "memory".to_owned());
        format!("{noun} `{}` in {file}", demangled.as_deref().unwrap_or(name))
    }
}

pub fn register_binary(wrapper: Address) -> Result<FatBinaryHandle> {
    let (keys, managed, modules) = Default::default();
    BINARIES.insert(Arc::new(FatBinary { wrapper: wrapper.non_null()?, keys, managed, modules }))
}

impl FatBinaryHandle {
    fn get(self) -> Result<Arc<FatBinary>> {
        BINARIES.get(self).ok_or(Error::InvalidHandle)
    }

    pub fn register_kernel(self, key: Address, name: Text) -> Result {
        self.get()?.add(key, name, SymbolKind::Kernel);
        Ok(())
    }

    pub fn register_variable(self, key: Address, name: Text) -> Result {
        self.get()?.add(key, name, SymbolKind::Variable);
        Ok(())
    }

    /// Host code uses the variable through the address returned, from now on, so this alone among
    /// registrations has to start the runtime. `key` is where the program keeps that address.
    pub fn register_managed(
        self,
        key: Address,
        name: Text,
        first_value: &[u8],
        alignment: usize,
    ) -> Result<Address> {
        check_not_forked()?;
        let (binary, managed) = (self.get()?, ManagedVariable::new(first_value, alignment)?);
        let variable = managed.variable;
        binary.managed.lock().push((name, managed));
        // In host code the variable's address is the shared memory's.
        binary.clone().add(variable.address, name, SymbolKind::Managed(variable));
        binary.add(key, name, SymbolKind::Managed(variable));
        Ok(variable.address)
    }

    /// Runs when a library is closed, and at exit.
    pub fn unregister(self) -> Result {
        if is_forked() {
            return Ok(());
        }
        let binary = self.get()?;
        // If a callback or a signal handler has called `exit`, what it interrupted never finishes.
        let finished = match thread::with(|thread| thread.depth.get() > 1) {
            true => Ok(()),
            false => (started_devices().iter().try_for_each(|device| device.streams.synchronize()))
                .and_then(|()| binary.loaded_modules().try_for_each(|module| module.finalize())),
        };
        // Static destructors run after this, and may launch the program's kernels still.
        if !process::is_in_program(binary.wrapper) {
            BINARIES.remove(self);
            forget_symbols(&binary);
            // A library's destructors may likewise read its managed variables.
            std::mem::forget(std::mem::take(&mut *binary.managed.lock()));
        }
        finished
    }
}

fn forget_symbols(binary: &Arc<FatBinary>) {
    let keys = std::mem::take(&mut *binary.keys.lock());
    let mut symbols = SYMBOLS.write();
    for key in keys {
        let Some(rivals) = symbols.get_mut(&key) else { continue };
        rivals.retain(|symbol| !Arc::ptr_eq(&symbol.binary, binary));
        if rivals.is_empty() {
            symbols.remove(&key);
        }
    }
    EPOCH.fetch_add(1, Ordering::Release);
}

/// Loads every registered binary on every device, if the user has turned deferred loading off.
/// One that fails says so when it is used.
pub fn load_eagerly_if_asked() {
    if !settings().deferred_loading {
        for (_, binary) in BINARIES.entries() {
            started_devices().iter().for_each(|device| drop(binary.module(device)));
        }
    }
}

/// Finds `key` with `look_up`, in the first binary that has both registered it and code for `device`.
fn resolve<T>(
    key: Address,
    device: &'static Device,
    look_up: impl Fn(&Symbol, &Module) -> Result<T>,
) -> Result<T> {
    let symbols = SYMBOLS.read().get(&key).cloned().ok_or(Error::NotFound)?;
    let mut first_refusal = None;
    for symbol in &symbols {
        match symbol.binary.module(device) {
            Ok(module) => return look_up(symbol, &module),
            Err(refusal) => first_refusal = first_refusal.or(Some((symbol, refusal))),
        }
    }
    let (symbol, refusal) = first_refusal.ok_or(Error::NotFound)?;
    if !symbol.reported.swap(true, Ordering::Relaxed) {
        refusal.report(&symbol.describe(), device);
    }
    Err(refusal.error())
}

/// The kernels that one thread has launched, so that launching them again takes no shared lock.
#[derive(Default)]
pub struct KernelCache {
    epoch: u64,
    /// By key and device ordinal.
    kernels: FxHashMap<(Address, usize), Arc<Kernel>>,
}

/// The kernel that `key` stands for on `device`. A function handle is accepted as a key too.
pub fn kernel(key: Address, device: &'static Device) -> Result<Arc<Kernel>> {
    let (epoch, slot) = (EPOCH.load(Ordering::Acquire), (key, device.ordinal));
    let cached = thread::with(|thread| {
        let mut cache = thread.kernels.borrow_mut();
        if std::mem::replace(&mut cache.epoch, epoch) != epoch {
            cache.kernels.clear();
        }
        cache.kernels.get(&slot).cloned()
    });
    if let Some(kernel) = cached.or_else(|| FunctionHandle::from_bits(key.0).get().ok()) {
        return Ok(kernel);
    }
    let kernel = resolve(key, device, |symbol, module| module.kernel(symbol.name.name()?));
    let kernel = kernel.map_err(|error| error.or_if_not_found(Error::InvalidDeviceFunction))?;
    thread::with(|thread| thread.kernels.borrow_mut().kernels.insert(slot, kernel.clone()));
    Ok(kernel)
}

pub fn variable(key: Address, device: &'static Device) -> Result<Variable> {
    let variable = resolve(key, device, |symbol, module| match symbol.kind {
        SymbolKind::Managed(variable) => Ok(variable),
        SymbolKind::Kernel | SymbolKind::Variable => module.variable(symbol.name.name()?),
    });
    variable.map_err(|error| error.or_if_not_found(Error::InvalidSymbol))
}

impl Error {
    fn or_if_not_found(self, replacement: Self) -> Self {
        if self == Self::NotFound { replacement } else { self }
    }
}
