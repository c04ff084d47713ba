//! Modules that the program loads itself, from a file or from memory.

use std::borrow::Cow;

use super::image::Image;
use super::variables::{ManagedVariable, construct, destruct};
use crate::code::{Module, Refusal, Variable, code_for};
use crate::device::Device;
use crate::error::Result;
use crate::services::Services;
use crate::transfer::Copier;
use crate::waiting::Disposal;

/// The compiler keeps a managed variable's first value under its name with this suffix, and under
/// its plain name a pointer for us to fill in.
const MANAGED_SUFFIX: &str = ".managed";

pub struct DynamicModule {
    pub module: Module,
    managed: Vec<(String, ManagedVariable)>,
}

impl DynamicModule {
    pub fn load(copier: &'static Copier, image: &Image, device: &'static Device) -> Result<Self> {
        Self::prepare(copier, &image.bytes, device)
            .map_err(|why| why.report(&image.subject, device))
    }

    fn prepare(
        copier: &'static Copier,
        image: &[u8],
        device: &'static Device,
    ) -> Result<Self, Refusal> {
        let code = Cow::Owned(code_for(image, device)?.into_owned());
        let module = Module::load(copier.builtins.loader, device, code)?;
        let mut managed = Vec::new();
        for first_value in module.variable_names() {
            if let Some(name) = first_value.strip_suffix(MANAGED_SUFFIX) {
                let first_value = module.variable(first_value)?;
                let mut bytes = vec![0; first_value.size];
                copier.download(device, &mut bytes, first_value.address)?;
                let variable = ManagedVariable::new(&copier.memory.ledger, &bytes, 1)?;
                variable.bind(copier, &module, name)?;
                managed.push((name.to_owned(), variable));
            }
        }
        construct(&module)?;
        Ok(Self { module, managed })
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
        let managed = self.managed.iter().find(|(other, _)| other == name);
        managed.map_or_else(|| self.module.variable(name), |(_, managed)| Ok(managed.variable))
    }
}
