//! Arrays, and the textures and surfaces through which kernels use them.
//!
//! Every image is laid out in rows, never in tiles. An array is therefore ordinary device memory,
//! which ordinary copies fill, and its descriptor needs nothing from HSA's image extension.

pub mod array;
mod descriptor;
pub mod driver;
mod format;
pub mod object;
pub mod reference;
mod resource;
pub mod transfer;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use descriptor::{LARGEST_BUFFER, LARGEST_DEPTH, LARGEST_SIDE};
pub use format::Format;
pub use resource::Resource;

use crate::device::Device;
use crate::error::{Error, Result, ensure};
use crate::ffi::Address;
use crate::platform::current_device;
use crate::release::Release;

/// Live objects whose handles must be addresses, because kernels or old programs read through them.
struct Directory<T>(Mutex<BTreeMap<Address, Arc<T>>>);

impl<T> Directory<T> {
    const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn insert(&self, handle: Address, object: Arc<T>) -> Address {
        self.0.lock().insert(handle, object);
        handle
    }

    fn get(&self, handle: Address) -> Option<Arc<T>> {
        self.0.lock().get(&handle).cloned()
    }

    fn remove(&self, handle: Address) -> Option<Arc<T>> {
        self.0.lock().remove(&handle)
    }

    fn remove_where(&self, doomed: impl Fn(&T) -> bool) {
        self.0.lock().retain(|_, object| !doomed(object));
    }
}

/// The current device, if it has a texture unit. CDNA 3 and its successors have none.
fn image_device() -> Result<&'static Device> {
    let device = current_device()?;
    ensure(device.hardware.has_images(), Error::NotSupported).map(|()| device)
}

/// HIP 7 has other codes for some invalid values.
pub fn invalid_or_since_hip_7(error: Error) -> Error {
    if Release::current() >= Release::Hip7 { error } else { Error::InvalidValue }
}

pub fn destroy_all(device: &Device) {
    object::OBJECTS.remove_where(|object| object.device == device);
    array::ARRAYS.remove_where(|array| array.memory.device == device);
}
