//! The arrays, objects and references that the program has.

use std::collections::BTreeMap;

use super::array::Array;
use super::resource::Resource;
use crate::device::Device;
use crate::memory::Allocation;
use crate::prelude::*;

pub struct Textures {
    pub arrays: Directory<Array>,
    pub objects: Directory<Object>,
    /// The references that we have made for loaded modules, with each one's module and name there.
    pub lent: Directory<(ModuleHandle, String)>,
    /// What a reference has no fields for, by its address.
    pub extras: Mutex<BTreeMap<Address, Extras>>,
}

/// The address of an object's descriptors.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ObjectHandle(pub Address);

pub struct Object {
    pub device: &'static Device,
    pub resource: Resource,
    pub sampling: hipTextureDesc,
    pub view: hipResourceViewDesc,
    /// Programs free the memory first and the object afterwards, or never.
    pub _memory: Option<Arc<Allocation>>,
}

#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub border: [f32; 4],
    /// How far into its texture the memory that was last bound begins.
    pub offset: usize,
}

impl Textures {
    pub const fn new() -> Self {
        Self {
            arrays: Directory::new(),
            objects: Directory::new(),
            lent: Directory::new(),
            extras: Mutex::new(BTreeMap::new()),
        }
    }

    pub fn destroy_all(&self, device: &Device) {
        self.objects.remove_where(|object| object.device == device);
        self.arrays.remove_where(|array| array.memory.device == device);
    }
}

/// Live objects whose handles must be addresses, because kernels or old programs read through them.
pub struct Directory<T>(Mutex<BTreeMap<Address, Arc<T>>>);

impl<T> Directory<T> {
    const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn insert(&self, handle: Address, object: Arc<T>) -> Address {
        self.0.lock().insert(handle, object);
        handle
    }

    pub fn get(&self, handle: Address) -> Option<Arc<T>> {
        self.0.lock().get(&handle).cloned()
    }

    pub fn remove(&self, handle: Address) -> Option<Arc<T>> {
        self.0.lock().remove(&handle)
    }

    fn remove_where(&self, doomed: impl Fn(&T) -> bool) {
        self.0.lock().retain(|_, object| !doomed(object));
    }
}
