//! A module's variables: the memory of the managed ones, and the kernels that construct and destroy.

use wavehost_loader::KernelKind;

use crate::code::{Module, Variable};
use crate::device::current_device;
use crate::launch::{Launch, Shape};
use crate::memory::{Kind, Ledger, ManagedMemory};
use crate::prelude::*;
use crate::stream::Job;
use crate::transfer::Copier;

/// The memory of a `__managed__` variable, which the program cannot free.
pub struct ManagedVariable {
    pub variable: Variable,
    ledger: &'static Ledger,
    _memory: ManagedMemory,
}

impl ManagedVariable {
    pub fn new(ledger: &'static Ledger, first_value: &[u8], alignment: usize) -> Result<Self> {
        let (device, size, alignment) = (current_device()?, first_value.len(), alignment.max(1));
        let memory = ManagedMemory::new(device, size + alignment)?;
        let address = Address(memory.address().0.next_multiple_of(alignment));
        // SAFETY: it is new host memory, with room for the value once aligned.
        unsafe { address.pointer::<u8>().copy_from_nonoverlapping(first_value.as_ptr(), size) };
        ledger.borrow(device, Kind::Managed, address, size)?;
        Ok(Self { variable: Variable { address, size }, ledger, _memory: memory })
    }

    /// Points `module`'s variable `name` at this memory, which all devices share.
    pub fn bind(&self, copier: &'static Copier, module: &Module, name: &str) -> Result {
        let pointer = self.variable.address.0.to_le_bytes();
        copier.upload(module.device(), module.variable(name)?.part(0, pointer.len())?, &pointer)
    }
}

impl Drop for ManagedVariable {
    fn drop(&mut self) {
        self.ledger.withdraw(self.variable.address);
    }
}

pub fn construct(module: &Module) -> Result {
    run_each(module, module.names_of(KernelKind::Init))?;
    *module.finalizers.lock() = module.names_of(KernelKind::Fini);
    Ok(())
}

/// Runs the destructors once only, after the device's other work.
pub fn destruct(module: &Module) -> Result {
    let finalizers = std::mem::take(&mut *module.finalizers.lock());
    if !finalizers.is_empty() {
        module.code.loader.services.streams.synchronize(module.device())?;
    }
    run_each(module, finalizers)
}

fn run_each(module: &Module, names: Vec<String>) -> Result {
    let run = |name: &String| Launch::internal(module.kernel(name)?, Shape::SINGLE, &[])?.run();
    names.iter().try_for_each(run)
}
