//! The compute registers, through which PM4 commands start a kernel with no AQL packet.

use std::ops::Range;

use wavehost_isa::{Family, Kernel};

use super::context::Context;
use super::dispatch::{Checked, Launch, Origin};
use super::pm4::{address, unsupported};
use super::ring::{Halt, Ring};
use super::scratch;

/// As `SET_SH_REG` numbers them.
const COMPUTE_REGISTERS: Range<usize> = 0x200..0x280;

/// Offsets from the first compute register.
mod register {
    pub const START: usize = 0x04;
    pub const THREADS: usize = 0x07;
    pub const PROGRAM: usize = 0x0c;
    pub const SCRATCH_BASE: usize = 0x10;
    pub const RSRC1: usize = 0x12;
    pub const RSRC2: usize = 0x13;
    pub const TMPRING_SIZE: usize = 0x18;
    pub const RSRC3: usize = 0x28;
    pub const RSRC3_GFX9: usize = 0x2d;
    pub const USER_DATA: usize = 0x40;
}

const COUNTS_WORK_ITEMS: u32 = 1 << 5;
const WAVE32: u32 = 1 << 15;

/// Engines start waves from a kernel descriptor. One with these properties asks for the scratch
/// descriptor, three addresses and an id, which between them carry any twelve user registers.
const USER_DATA_PROPERTIES: u32 = 0x1f;
const MAX_USER_DATA: u32 = 12;
const WAVE32_PROPERTY: u32 = 1 << 10;

pub struct Registers([u32; COMPUTE_REGISTERS.end - COMPUTE_REGISTERS.start]);

impl Default for Registers {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Registers {
    pub fn set(&mut self, first: usize, values: &[u32]) -> Result<(), Halt> {
        let places = first
            .checked_sub(COMPUTE_REGISTERS.start)
            .and_then(|start| self.0.get_mut(start..start + values.len()));
        let places = places.ok_or_else(|| {
            unsupported(format!("SET_SH_REG at {first:#x} is outside the compute registers"))
        })?;
        places.copy_from_slice(values);
        Ok(())
    }

    fn three(&self, first: usize) -> [u32; 3] {
        std::array::from_fn(|axis| self.0[first + axis])
    }

    /// A pair that holds an address in units of 256 bytes.
    fn shifted_address(&self, first: usize) -> u64 {
        address(self.0[first], self.0[first + 1] & 0xff) << 8
    }

    /// Runs a `DISPATCH_DIRECT`. Returns `None` if its grid is empty.
    pub fn dispatch(
        &self,
        context: &mut Context,
        ring: &Ring,
        size: [u32; 3],
        initiator: u32,
    ) -> Result<Option<Box<Launch>>, Halt> {
        let gpu = &context.gpu;
        let rsrc2 = self.0[register::RSRC2];
        if rsrc2 >> 1 & 0x1f > MAX_USER_DATA || self.three(register::START) != [0; 3] {
            let text = format!(
                "DISPATCH_DIRECT is modelled only from the origin, with at most {MAX_USER_DATA} user registers"
            );
            return Err(unsupported(text));
        }
        let rsrc3 = self.0[if gpu.model.family() < Family::Rdna2 {
            register::RSRC3_GFX9
        } else {
            register::RSRC3
        }];
        let properties =
            USER_DATA_PROPERTIES | if initiator & WAVE32 != 0 { WAVE32_PROPERTY } else { 0 };
        let mut descriptor = [0; 16];
        descriptor[11..15].copy_from_slice(&[rsrc3, self.0[register::RSRC1], rsrc2, properties]);
        let kernel = Kernel::new(
            gpu.model.target,
            self.shifted_address(register::PROGRAM),
            &bytemuck::cast(descriptor),
        );

        let workgroup = self.three(register::THREADS).map(|threads| threads & 0xffff);
        let unit = if initiator & COUNTS_WORK_ITEMS != 0 { [1; 3] } else { workgroup };
        let grid = std::array::from_fn(|axis| size[axis].saturating_mul(unit[axis]));
        let user = &self.0[register::USER_DATA..];
        let pair = |first: usize| address(user[first], user[first + 1]);
        let checked =
            Checked::from_registers(gpu, kernel, grid, workgroup, rsrc2 >> 15 & 0x1ff, pair(8))?;
        if checked.is_empty() {
            return Ok(None);
        }
        let base = self.shifted_address(register::SCRATCH_BASE);
        let scratch = scratch::decode(
            gpu,
            self.0[register::TMPRING_SIZE],
            base,
            [user[0], user[1], user[2], user[3]],
        );
        let origin = Origin { packet_address: pair(4), queue_address: pair(6), index: pair(10) };
        checked.launch(context, ring, origin, scratch, None).map(Some)
    }
}
