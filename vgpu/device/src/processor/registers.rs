//! The compute registers, through which PM4 commands start a kernel with no AQL packet.

use std::ops::Range;

use wavehost_isa::{Family, Kernel, WaveSize};

use super::context::Context;
use super::dispatch::{Checked, Launch, Origin};
use super::pm4::{address, unsupported};
use super::ring::{Halt, Ring, demand};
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

const STARTS_AT_ORIGIN: u32 = 1 << 2;
const COUNTS_WORK_ITEMS: u32 = 1 << 5;
const WAVE32: u32 = 1 << 15;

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
        if initiator & STARTS_AT_ORIGIN == 0 && self.three(register::START) != [0; 3] {
            return Err(unsupported("DISPATCH_DIRECT is modelled only from the origin".into()));
        }
        let [rsrc1, rsrc2] = [register::RSRC1, register::RSRC2].map(|at| self.0[at]);
        let rsrc3 = self.0[if gpu.model.family() < Family::Rdna2 {
            register::RSRC3_GFX9
        } else {
            register::RSRC3
        }];
        let wave_size = if initiator & WAVE32 != 0 { WaveSize::Wave32 } else { WaveSize::Wave64 };
        let entry = self.shifted_address(register::PROGRAM);
        let kernel =
            Kernel::from_registers(gpu.model.target, entry, [rsrc1, rsrc2, rsrc3], wave_size);
        let wanted = kernel.user_registers();
        let most = if gpu.model.family() == Family::Cdna5 { Kernel::MAX_USER_DATA } else { 16 };
        demand!(wanted <= most, "a dispatch wants {wanted} user registers, and there are {most}");

        let workgroup = self.three(register::THREADS).map(|threads| threads & 0xffff);
        let unit = if initiator & COUNTS_WORK_ITEMS != 0 { [1; 3] } else { workgroup };
        let grid = std::array::from_fn(|axis| size[axis].saturating_mul(unit[axis]));
        let checked = Checked::from_registers(gpu, kernel, grid, workgroup, rsrc2 >> 15 & 0x1ff)?;
        if checked.is_empty() {
            return Ok(None);
        }
        let user: [u32; _] = std::array::from_fn(|word| self.0[register::USER_DATA + word]);
        let base = self.shifted_address(register::SCRATCH_BASE);
        let scratch = scratch::decode(
            gpu,
            self.0[register::TMPRING_SIZE],
            base,
            [user[0], user[1], user[2], user[3]],
        );
        // Engines count on a packet that can be read, and the ring will do.
        let origin = Origin {
            packet_address: ring.address,
            queue_address: 0,
            index: 0,
            user_data: Some(Box::new(user)),
        };
        checked.launch(context, ring, origin, scratch, None).map(Some)
    }
}
