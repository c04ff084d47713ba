//! Libraries: images that become a module on each device that asks for their kernels.

use super::dynamic::DynamicModule;
use super::image::Image;
use crate::code::Kernel;
use crate::device::Device;
use crate::prelude::*;
use crate::transfer::Copier;

pub struct Library {
    image: Image<'static>,
    modules: Mutex<Vec<Arc<DynamicModule>>, rank::Loading>,
}

impl Library {
    pub fn new(image: Image) -> Arc<Self> {
        Arc::new(Self { image: image.into_owned(), modules: Mutex::default() })
    }

    pub fn holds(&self, kernel: &Kernel) -> bool {
        self.modules.lock().iter().any(|it| it.module.holds(kernel))
    }

    pub fn on(
        &self,
        copier: &'static Copier,
        device: &'static Device,
    ) -> Result<Arc<DynamicModule>> {
        let mut modules = self.modules.lock();
        if let Some(loaded) = modules.iter().find(|it| it.module.device() == device) {
            return Ok(loaded.clone());
        }
        let loaded = Arc::new(DynamicModule::load(copier, &self.image, device)?);
        modules.push(loaded.clone());
        Ok(loaded)
    }

    pub fn unload(&self) -> Result {
        let modules = std::mem::take(&mut *self.modules.lock());
        modules.iter().try_for_each(|module| module.unload())
    }
}
