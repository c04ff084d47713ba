//! Where one side of a copy lies.

use super::geometry::{Extent, Layout};
use crate::device::Device;
use crate::ffi::Address;
use crate::memory::Staging;
use crate::waiting::MemoryKind;

#[derive(Clone, Copy)]
pub enum Place {
    /// Ordinary memory, which no GPU can use.
    Pageable,
    /// Host memory that every GPU can use. The host knows it by this address.
    Pinned(Address),
    Device(&'static Device),
}

#[derive(Clone, Copy)]
pub struct Side {
    /// At the GPUs' address, unless pageable.
    pub layout: Layout,
    pub place: Place,
}

impl Side {
    pub fn staged(staging: &Staging, extent: Extent) -> Self {
        Self {
            layout: Layout::packed(staging.address(), extent),
            place: Place::Pinned(staging.address()),
        }
    }

    pub fn at(self, origin: [usize; 3]) -> Self {
        let layout = self.layout.at(origin);
        let place = match self.place {
            Place::Pinned(host) => Place::Pinned(host + (layout.start - self.layout.start)),
            other => other,
        };
        Self { layout, place }
    }

    pub fn owner(self) -> Option<&'static Device> {
        if let Place::Device(owner) = self.place { Some(owner) } else { None }
    }

    pub fn host_layout(self) -> Option<Layout> {
        match self.place {
            Place::Pageable => Some(self.layout),
            Place::Pinned(start) => Some(Layout { start, ..self.layout }),
            Place::Device(_) => None,
        }
    }

    pub fn memory(self) -> MemoryKind {
        match self.place {
            Place::Pageable => MemoryKind::Pageable,
            Place::Pinned(_) => MemoryKind::Host,
            Place::Device(_) => MemoryKind::Device,
        }
    }

    pub fn is_pageable(self) -> bool {
        matches!(self.place, Place::Pageable)
    }
}
