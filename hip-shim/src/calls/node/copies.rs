//! The descriptions of copy nodes. Each call checks a copy's stated direction in a way of its own.

use super::site::Site;
use crate::calls::copies::{driver_3d, from_symbol, read_driver_3d, runtime_3d, to_symbol};
use crate::graph::{Operation, StatedCopy};
use crate::platform::HIP;
use crate::prelude::*;
use crate::transfer::Transfer;
use crate::waiting::MemoryKind;

pub fn solid(site: Site<'_>, given: &hipMemcpy3DParms) -> Result<Operation> {
    site.check_direction(given.kind)?;
    let copy = in_any_direction(site, given);
    copy.map_err(|error| if site.is_instantiated { Error::InvalidValue } else { error })
}

/// The same through the calls that take any kind of node.
pub(super) fn generic(site: Site<'_>, given: &hipMemcpy3DParms) -> Result<Operation> {
    if from_hip_7() {
        site.check_direction(given.kind)?;
    }
    in_any_direction(site, given)
}

fn in_any_direction(site: Site<'_>, given: &hipMemcpy3DParms) -> Result<Operation> {
    let transfer = runtime_3d(site.device, given)?;
    valid(site.old.is_none() || !transfer.is_misdirected())?;
    Ok(Operation::copy(transfer, StatedCopy::Runtime(Verbatim(*given))))
}

pub fn driver(site: Site<'_>, given: In<HIP_MEMCPY3D>) -> Result<Operation> {
    let given = read_driver_3d(given)?;
    Ok(Operation::copy(driver_3d(site.device, &given)?, StatedCopy::Driver(Verbatim(given))))
}

pub fn linear(
    site: Site<'_>,
    to: Address,
    from: Address,
    size: usize,
    kind: hipMemcpyKind,
) -> Result<Operation> {
    valid(!to.is_null() && !from.is_null() && size > 0 && (site.old.is_none() || to != from))?;
    site.check_direction(kind)?;
    let transfer = HIP.copier.copy_range(site.device, to, from, size, kind)?;
    let is_staged = transfer.is_pageable() && transfer.memories().contains(&MemoryKind::Device);
    valid(!(transfer.is_misdirected() || is_staged && kind == hipMemcpyHostToHost))?;
    Ok(Operation::copy(transfer, StatedCopy::Otherwise))
}

/// A copy between a part of a symbol and other memory.
#[derive(Clone, Copy)]
pub struct SymbolCopy {
    pub symbol: Address,
    pub other: Address,
    pub size: usize,
    pub offset: usize,
    pub kind: hipMemcpyKind,
}

impl SymbolCopy {
    pub fn writing(self, site: Site<'_>) -> Result<Operation> {
        let Self { symbol, other, size, offset, .. } = self.checked(site)?;
        let transfer = to_symbol(site.device, symbol, other, size, offset, hipMemcpyDefault)?;
        let [_, source] = transfer.memories();
        valid(
            site.old.is_none() || self.suits(source, hipMemcpyHostToDevice, hipMemcpyDeviceToHost),
        )?;
        Ok(self.node(transfer))
    }

    pub fn reading(self, site: Site<'_>) -> Result<Operation> {
        let Self { symbol, other, size, offset, .. } = self.checked(site)?;
        let transfer = from_symbol(site.device, other, symbol, size, offset, hipMemcpyDefault)?;
        let [target, _] = transfer.memories();
        let suits = self.suits(target, hipMemcpyDeviceToHost, hipMemcpyHostToDevice);
        ensure(site.old.is_none() || suits, Error::InvalidMemcpyDirection)?;
        Ok(self.node(transfer))
    }

    fn checked(self, site: Site<'_>) -> Result<Self> {
        valid(!self.other.is_null() && self.size > 0)?;
        valid(site.old.is_none() || HIP.registry.variable(self.other, site.device).is_err())?;
        site.check_direction(self.kind).map(|()| self)
    }

    /// Whether a node may be changed to the stated direction. A new one may state any. `forwards` is
    /// the copy's direction if the other memory is the host's.
    fn suits(self, other: MemoryKind, forwards: hipMemcpyKind, backwards: hipMemcpyKind) -> bool {
        match other {
            MemoryKind::Pageable => [hipMemcpyDefault, forwards].contains(&self.kind),
            MemoryKind::Host => ![hipMemcpyHostToHost, backwards].contains(&self.kind),
            MemoryKind::Device => matches!(
                self.kind,
                hipMemcpyDefault | hipMemcpyDeviceToDevice | hipMemcpyDeviceToDeviceNoCU
            ),
        }
    }

    fn node(self, mut transfer: Transfer) -> Operation {
        transfer.kind = self.kind;
        Operation::copy(transfer, StatedCopy::Otherwise)
    }
}
