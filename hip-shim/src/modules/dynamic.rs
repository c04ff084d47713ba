//! Modules that the program loads itself, from a file or from memory.

use std::borrow::Cow;
use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::image::Image;
use super::variables::{ManagedVariable, construct, destruct};
use crate::code::{Module, Refusal, Variable, code_for};
use crate::device::Device;
use crate::error::Result;
use crate::handle::{FunctionHandle, ModuleHandle};
use crate::services::Services;
use crate::transfer::Copier;
use crate::waiting::Disposal;

/// The compiler keeps a managed variable's first value under its name with this suffix, and under
/// its plain name a pointer for us to fill in.
const MANAGED_SUFFIX: &str = ".managed";

pub struct DynamicModule {
    pub module: Module,
    /// A library's modules share them.
    managed: Vec<(String, Arc<ManagedVariable>)>,
    /// Its handle, if it is a library's and the program has asked for it.
    pub lent_as: OnceCell<ModuleHandle>,
}

impl DynamicModule {
    /// `twin` is the same library's module on another device, if it has one.
    pub fn load(
        copier: &'static Copier,
        image: &Image,
        device: &'static Device,
        twin: Option<&Self>,
    ) -> Result<Self> {
        Self::prepare(copier, &image.bytes, device, twin)
            .map_err(|why| why.report(&image.subject, device))
    }

    fn prepare(
        copier: &'static Copier,
        image: &[u8],
        device: &'static Device,
        twin: Option<&Self>,
    ) -> Result<Self, Refusal> {
        let code = Cow::Owned(code_for(image, device)?.into_owned());
        let module = Module::load(copier.builtins.loader, device, code)?;
        let mut managed = Vec::new();
        for first_value in module.variable_names() {
            if let Some(name) = first_value.strip_suffix(MANAGED_SUFFIX) {
                let create = || {
                    let first_value = module.variable(first_value)?;
                    let mut bytes = vec![0; first_value.size];
                    copier.download(device, &mut bytes, first_value.address)?;
                    ManagedVariable::new(&copier.memory.ledger, &bytes, 1).map(Arc::new)
                };
                let shared = twin.and_then(|twin| twin.managed(name)).cloned();
                let variable = shared.map_or_else(create, Ok)?;
                variable.bind(copier, &module, name)?;
                managed.push((name.to_owned(), variable));
            }
        }
        construct(&module)?;
        Ok(Self { module, managed, lent_as: OnceCell::new() })
    }

    /// Makes it safe to drop the module. Its code stays until the launches so far have finished.
    pub fn unload(&self) -> Result {
        let (code, device) = (&self.module.code, self.module.device());
        let Services { streams, memory, .. } = code.loader.services;
        let has_managed_variables = !self.managed.is_empty();
        streams.wait_before(Disposal::Module { has_managed_variables }, device)?;
        destruct(&self.module)?;
        memory.pools.retirement.keep(code.clone(), streams.fences([device])?);
        Ok(())
    }

    pub fn variable(&self, name: &str) -> Result<Variable> {
        self.managed_variable(name).map_or_else(|| self.module.variable(name), Ok)
    }

    pub fn managed_variable(&self, name: &str) -> Option<Variable> {
        self.managed(name).map(|managed| managed.variable)
    }

    /// The handles of its first kernels, in order of name.
    pub fn functions(&self, most: usize) -> Result<Vec<FunctionHandle>> {
        let names = self.module.kernel_names().into_iter().take(most);
        names.map(|name| self.module.kernel(&name)?.handle()).collect()
    }

    fn managed(&self, name: &str) -> Option<&Arc<ManagedVariable>> {
        self.managed.iter().find(|(other, _)| other == name).map(|(_, managed)| managed)
    }
}
