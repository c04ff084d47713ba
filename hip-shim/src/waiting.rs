//! Which calls make the host wait: the one table of it.
//!
//! A program can tell. One that reuses a buffer as soon as a call returns needs the call to have
//! waited, and one that feeds a running kernel needs it not to have. So each row is what AMD's
//! runtime does, however it came about. `docs/reference/hip.md` has the same table in words.

use crate::prelude::*;

/// Up to this size, an upload from pageable memory is staged, and so need not be waited for.
pub const LARGEST_STAGED_UPLOAD: usize = 1 << 20;

/// What the name of a call promises.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Promise {
    Synchronous,
    Asynchronous,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryKind {
    Pageable,
    /// Pinned, registered or managed.
    Host,
    /// A device's, of any grain.
    Device,
}

/// How a copy was asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// As a range of bytes. What its pointers point to decides.
    Range,
    /// As rows or slices. If the call says that both sides are one kind of
    /// memory, its word is taken for it.
    Rows(Option<MemoryKind>),
    /// With an array on either side.
    Array,
}

/// A call that waits for its own stream if it waits at all.
#[derive(Clone, Copy)]
pub enum Movement {
    Nothing,
    Copy {
        form: Form,
        to: MemoryKind,
        from: MemoryKind,
        size: usize,
        /// Whether both sides were allocated with the same device current.
        has_one_owner: bool,
    },
    Fill {
        /// Whether it is of pinned or registered memory, and not of managed or device memory.
        is_pinned: bool,
        /// Whether it begins where an allocation of coarse-grained memory does.
        starts_coarse_allocation: bool,
    },
}

/// A call that waits for every stream of the object's device if it waits at all.
#[derive(Clone, Copy)]
pub enum Disposal {
    /// Freeing, unregistering or closing memory, or destroying an array or a texture object.
    Memory,
    /// `hipFree` of what came from a pool.
    PooledMemory,
    Module {
        has_managed_variables: bool,
    },
}

/// A call that waits for a device's null stream if it waits at all.
#[derive(Clone, Copy)]
pub enum Remapping {
    /// `hipMemMap` or `hipMemUnmap`
    Explicit,
    /// `hipMemPoolTrimTo`, when it leaves a pool with nothing.
    EmptiedPool { is_shareable: bool },
}

impl Movement {
    /// `insists` says that the memory has `HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS`.
    #[rustfmt::skip]
    pub fn waits(self, promise: Promise, insists: bool) -> bool {
        use {Form::*, MemoryKind::*, Movement::*};
        let as_promised = promise == Promise::Synchronous;
        let if_insisted = as_promised && insists;
        let is_before_hip_7 = before_hip_7();
        match self {
            Nothing                                                           => false,
            Copy { to: Pageable, .. }                                         => true,
            Copy { to: Host, from: Host | Pageable, .. }                      => true,
            Copy { form: Rows(Some(Host)), .. }                               => true,
            Copy { from: Pageable, size, .. } if size > LARGEST_STAGED_UPLOAD => true,
            Copy { form: Rows(_) | Array, from: Pageable, .. }                => as_promised,
            Copy { form: Range, to: Device, from: Device, has_one_owner, .. } => if has_one_owner { if_insisted } else { as_promised },
            Copy { form: Rows(Some(Device)), .. }                             => if_insisted,
            Copy { .. }                                                       => as_promised,
            Fill { is_pinned: true, .. }                                      => as_promised || is_before_hip_7,
            Fill { starts_coarse_allocation: true, .. }                       => if_insisted,
            Fill { .. }                                                       => as_promised,
        }
    }

    /// Whether the call waits for all that its work must follow, even if not for that work.
    pub fn waits_its_turn(self) -> bool {
        matches!(
            self,
            Self::Copy { form: Form::Rows(_) | Form::Array, from: MemoryKind::Pageable, .. }
        ) && before_hip_7()
    }

    /// Whether it comes after all that the null stream would, whichever stream it is in.
    pub fn follows_null_stream(self) -> bool {
        use MemoryKind::{Device, Host, Pageable};
        matches!(self, Self::Copy { form: Form::Rows(_), to: Pageable, from: Host | Device, .. })
            && before_hip_7()
    }
}

impl Disposal {
    pub fn waits(self) -> bool {
        match self {
            Self::Memory => true,
            Self::PooledMemory => before_hip_7(),
            Self::Module { has_managed_variables } => has_managed_variables,
        }
    }
}

impl Remapping {
    pub fn waits(self) -> bool {
        match self {
            Self::Explicit => true,
            Self::EmptiedPool { is_shareable } => !is_shareable && from_hip_7(),
        }
    }
}
