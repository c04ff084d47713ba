//! Libraries: images that become a module on each device that asks for their kernels.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Kernel;
use super::dynamic::DynamicModule;
use super::image::Image;
use crate::error::{Error, Result, valid};
use crate::handle::{Handle, Table};
use crate::platform::current_device;

static LIBRARIES: Table<Library> = Table::new(b'L');

pub type LibraryHandle = Handle<Library>;

pub struct Library {
    image: Image<'static>,
    modules: Mutex<Vec<Arc<DynamicModule>>>,
}

impl LibraryHandle {
    pub fn load(image: Image) -> Result<Self> {
        LIBRARIES.insert(Arc::new(Library { image: image.into_owned(), modules: Mutex::default() }))
    }

    pub fn holding(kernel: &Kernel) -> Result<Self> {
        let holds = |it: &Library| it.modules.lock().iter().any(|it| it.module.holds(kernel));
        let found = LIBRARIES.entries().into_iter().find(|(_, library)| holds(library));
        found.map(|(handle, _)| handle).ok_or(Error::InvalidHandle)
    }

    pub fn on_current_device(self) -> Result<Arc<DynamicModule>> {
        valid(!self.is_null())?;
        let (library, device) =
            (LIBRARIES.get(self).ok_or(Error::InvalidHandle)?, current_device()?);
        let mut modules = library.modules.lock();
        if let Some(loaded) = modules.iter().find(|it| it.module.device().ordinal == device.ordinal)
        {
            return Ok(loaded.clone());
        }
        let loaded = Arc::new(DynamicModule::load(&library.image, device)?);
        modules.push(loaded.clone());
        Ok(loaded)
    }

    pub fn unload(self) -> Result {
        let library = LIBRARIES.remove(self).ok_or(Error::InvalidHandle)?;
        let modules = std::mem::take(&mut *library.modules.lock());
        modules.iter().try_for_each(|module| module.unload())
    }
}
