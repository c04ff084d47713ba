//! Modules that the program loads itself, from a file or from memory.

use std::borrow::Cow;
use std::sync::Arc;

use super::choice::{Refusal, code_for};
use super::image::Image;
use super::{Module, Variable};
use crate::device::Device;
use crate::error::{Error, Result, ensure};
use crate::handle::{Handle, Table};
use crate::memory::ManagedVariable;
use crate::platform::current_device;
use crate::transfer;
use crate::waiting::Disposal;

/// The compiler keeps a managed variable's first value under its name with this suffix, and under
/// its plain name a pointer for us to fill in.
const MANAGED_SUFFIX: &str = ".managed";

static MODULES: Table<DynamicModule> = Table::new(b'M');

pub type ModuleHandle = Handle<DynamicModule>;

pub struct DynamicModule {
    pub module: Module,
    managed: Vec<(String, ManagedVariable)>,
}

impl ModuleHandle {
    pub fn get(self) -> Result<Arc<DynamicModule>> {
        MODULES.get(self).ok_or(Error::InvalidHandle)
    }

    pub fn load(image: Image) -> Result<Self> {
        MODULES.insert(Arc::new(DynamicModule::load(&image, current_device()?)?))
    }

    pub fn unload(self) -> Result {
        ensure(!self.is_null(), Error::InvalidHandle)?;
        MODULES.remove(self).ok_or(Error::NotFound)?.unload()
    }
}

impl DynamicModule {
    pub fn load(image: &Image, device: &'static Device) -> Result<Self> {
        Self::prepare(&image.bytes, device).map_err(|why| why.report(&image.subject, device))
    }

    fn prepare(image: &[u8], device: &'static Device) -> Result<Self, Refusal> {
        let module = Module::load(device, Cow::Owned(code_for(image, device)?.into_owned()))?;
        let mut managed = Vec::new();
        for first_value in module.variable_names() {
            if let Some(name) = first_value.strip_suffix(MANAGED_SUFFIX) {
                let first_value = module.variable(first_value)?;
                let mut bytes = vec![0; first_value.size];
                transfer::download(device, &mut bytes, first_value.address)?;
                let variable = ManagedVariable::new(&bytes, 1)?;
                module.bind_managed(name, variable.variable.address)?;
                managed.push((name.to_owned(), variable));
            }
        }
        module.initialize()?;
        Ok(Self { module, managed })
    }

    pub fn unload(&self) -> Result {
        let disposal = Disposal::Module { has_managed_variables: !self.managed.is_empty() };
        disposal.wait_on(self.module.device())?;
        self.module.unload()
    }

    pub fn variable(&self, name: &str) -> Result<Variable> {
        let managed = self.managed.iter().find(|(other, _)| other == name);
        managed.map_or_else(|| self.module.variable(name), |(_, managed)| Ok(managed.variable))
    }
}
