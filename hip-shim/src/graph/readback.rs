//! An operation's parameters, as the program reads them back.

use super::operation::{Operation, StatedCopy};
use crate::prelude::*;

/// Each of these fails for an operation of another kind. Pointers in a result point into the node.
impl Operation {
    pub fn copy_parameters(&self) -> Result<hipMemcpy3DParms> {
        let Self::Copy(node) = self else { return Err(Error::InvalidValue) };
        Ok(match node.stated {
            StatedCopy::Runtime(stated) => stated.0,
            _ => node.transfer.describe(),
        })
    }

    pub fn driver_copy_parameters(&self) -> Result<HIP_MEMCPY3D> {
        let Self::Copy(node) = self else { return Err(Error::InvalidValue) };
        Ok(match node.stated {
            StatedCopy::Driver(stated) => stated.0,
            _ => node.transfer.describe_for_driver(),
        })
    }

    pub fn fill_parameters(&self) -> Result<hipMemsetParams> {
        if let Self::Fill(node) = self { Ok(node.stated.0) } else { Err(Error::InvalidValue) }
    }

    pub fn host_parameters(&self) -> Result<hipHostNodeParams> {
        if let Self::Host(call) = self { Ok(call.describe()) } else { Err(Error::InvalidValue) }
    }

    pub fn values_parameters(&self) -> Result<hipBatchMemOpNodeParams> {
        let Self::Values(node) = self else { return Err(Error::InvalidValue) };
        Ok(hipBatchMemOpNodeParams {
            ctx: node.context.pointer(),
            count: node.entries.len() as u32,
            paramArray: node.entries.as_ptr().cast_mut().cast(),
            flags: node.flags,
        })
    }

    pub fn allocation_parameters(&self) -> Result<hipMemAllocNodeParams> {
        let Self::Allocate(node) = self else { return Err(Error::InvalidValue) };
        Ok(node.stated.0)
    }

    pub fn freed_address(&self) -> Result<Address> {
        if let Self::Free(block) = self { Ok(block.address()) } else { Err(Error::InvalidValue) }
    }

    pub fn recorded_event(&self) -> Result<EventHandle> {
        if let Self::Record(node) = self { Ok(node.handle) } else { Err(Error::InvalidValue) }
    }

    pub fn awaited_event(&self) -> Result<EventHandle> {
        if let Self::Wait(node) = self { Ok(node.handle) } else { Err(Error::InvalidValue) }
    }
}
