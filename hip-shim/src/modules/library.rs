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
        let twin = modules.first().map(Arc::as_ref);
        let loaded = Arc::new(DynamicModule::load(copier, &self.image, device, twin)?);
        modules.push(loaded.clone());
        Ok(loaded)
    }

    /// `lent` has the handles that the program has been given for its modules.
    pub fn unload(&self, lent: &Table<ModuleHandle, DynamicModule>) -> Result {
        let modules = std::mem::take(&mut *self.modules.lock());
        modules.iter().filter_map(|it| it.lent_as.get()).for_each(|it| _ = lent.remove(*it));
        modules.iter().try_for_each(|module| module.unload())
    }
}
