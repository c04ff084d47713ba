//! Which devices may use memory whose access the program grants itself.

use smallvec::SmallVec;
use wavehost_abi::hsa::*;

use crate::device::{Device, device};
use crate::hsa::Mapping;
use crate::prelude::*;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
pub enum Access {
    #[default]
    None = hipMemAccessFlagsProtNone,
    Read = hipMemAccessFlagsProtRead,
    /// No header has a name for it, but AMD's runtime takes it.
    Write = hipMemAccessFlagsProtReadWrite - hipMemAccessFlagsProtRead,
    ReadWrite = hipMemAccessFlagsProtReadWrite,
}

impl Access {
    pub fn new(flags: hipMemAccessFlags) -> Result<Self> {
        let mut kinds = [Self::None, Self::Read, Self::Write, Self::ReadWrite].into_iter();
        kinds.find(|access| *access as u32 == flags).ok_or(Error::InvalidValue)
    }

    pub fn permissions(self) -> hsa_access_permission_t {
        match self {
            Self::None => HSA_ACCESS_PERMISSION_NONE,
            Self::Read => HSA_ACCESS_PERMISSION_RO,
            Self::Write => HSA_ACCESS_PERMISSION_WO,
            Self::ReadWrite => HSA_ACCESS_PERMISSION_RW,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Grant {
    pub device: &'static Device,
    pub access: Access,
}

impl Grant {
    pub fn full(device: &'static Device) -> Self {
        Self { device, access: Access::ReadWrite }
    }

    pub fn read(given: &hipMemAccessDesc) -> Result<Self> {
        Ok(Self { device: device_at(given.location)?, access: Access::new(given.flags)? })
    }

    pub fn all(descriptions: &[hipMemAccessDesc]) -> Result<Vec<Self>> {
        descriptions.iter().map(Self::read).collect()
    }

    pub fn describe(&self) -> hipMemAccessDesc {
        hipMemAccessDesc { location: location_of(self.device), flags: self.access as u32 }
    }

    /// Fails if the device has no path to `owner`'s memory.
    pub fn check_reaches(self, owner: &Device) -> Result {
        let reaches = self.device == owner || self.device.can_access(owner);
        ensure(reaches || self.access == Access::None, Error::InvalidDevice)
    }

    pub fn apply_to(self, mapping: &Mapping) -> Result {
        mapping.set_access(self.device.agent, self.access.permissions())
    }
}

/// The devices that have any access.
#[derive(Clone, Default)]
pub struct Grants(SmallVec<[Grant; 2]>);

impl Grants {
    pub fn of(&self, device: &Device) -> Access {
        self.0.iter().find(|grant| grant.device == device).map_or(Access::None, |it| it.access)
    }

    pub fn set(&mut self, grant: Grant) {
        self.0.retain(|other| other.device != grant.device);
        self.0.extend((grant.access != Access::None).then_some(grant));
    }

    pub fn iter(&self) -> impl Iterator<Item = Grant> {
        self.0.iter().copied()
    }
}

pub fn device_at(location: hipMemLocation) -> Result<&'static Device> {
    valid(location.type_ == hipMemLocationTypeDevice).and_then(|()| device(location.id))
}

pub fn location_of(device: &Device) -> hipMemLocation {
    hipMemLocation { type_: hipMemLocationTypeDevice, id: device.id() }
}
