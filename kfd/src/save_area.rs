//! The size of the memory into which a queue's waves are saved when it is preempted.

use crate::PAGE_SIZE;
use crate::topology::{GfxVersion, Properties};
use crate::uapi::SaveAreaHeader;

const CONTROL_STACK_HEADER: u64 = 48;
const GFX10_CONTROL_STACK_LIMIT: u64 = 0x7000;
const SMALL_REGISTER_FILE: u64 = 0x40000;
const LDS_PER_CU: u64 = 0x10000;
const DEBUGGER_BYTES_PER_WAVE: u64 = 32;
const DEBUGGER_ALIGNMENT: u64 = 64;

/// Sizes in bytes for one XCC. The driver refuses a queue whose sizes differ from its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SaveArea {
    pub control_stack: u32,
    /// The control stack and the waves' state together.
    pub context: u32,
    pub debugger: u32,
    pub xccs: u32,
}

impl SaveArea {
    /// The sizes that the kernel publishes or, if it is too old to, those that it may compute.
    /// Until 6.12.59 it took a gfx1151 to have the smaller register file, and accepted nothing else.
    pub fn candidates(gpu: &Properties) -> Vec<Self> {
        let computed = Self::computed(gpu);
        match (gpu.ctl_stack_size, gpu.cwsr_size, gpu.gfx_version().parts()) {
            (control_stack @ 1.., context @ 1.., _) => {
                vec![Self { control_stack, context, ..computed }]
            }
            (.., (11, 5, 1)) => vec![computed, Self::with_registers(gpu, SMALL_REGISTER_FILE)],
            _ => vec![computed],
        }
    }

    pub fn computed(gpu: &Properties) -> Self {
        Self::with_registers(gpu, vector_registers_per_cu(gpu.gfx_version()))
    }

    fn with_registers(gpu: &Properties, vector_registers: u64) -> Self {
        let version = gpu.gfx_version();
        let units = u64::from(gpu.compute_units() / gpu.xccs());
        // Not `max_waves_per_simd`, which the kernel's own formula ignores.
        let (waves, bytes_per_wave) = match version.parts() {
            (..=9, ..) => ((40 * units).min(512 * u64::from(gpu.shader_engines())), 8),
            (12, 5, _) => (64 * units, 12),
            _ => (32 * units, 12),
        };
        let mut control_stack =
            (CONTROL_STACK_HEADER + waves * bytes_per_wave).next_multiple_of(PAGE_SIZE);
        if version.major == 10 {
            control_stack = control_stack.min(GFX10_CONTROL_STACK_LIMIT);
        }
        let lds = LDS_PER_CU.max(u64::from(gpu.lds_size_in_kb) * 1024);
        let unit = vector_registers + other_registers_per_cu(version) + lds;
        Self {
            control_stack: control_stack as u32,
            context: (control_stack + (units * unit).next_multiple_of(PAGE_SIZE)) as u32,
            debugger: (waves * DEBUGGER_BYTES_PER_WAVE).next_multiple_of(DEBUGGER_ALIGNMENT) as u32,
            xccs: gpu.xccs(),
        }
    }

    /// The allocation: every XCC's context, then every XCC's debugger memory.
    pub fn total(&self) -> u64 {
        (u64::from(self.context + self.debugger) * u64::from(self.xccs)).next_multiple_of(PAGE_SIZE)
    }

    /// Each XCC's offset and header, given where the queue's exceptions are to be reported.
    pub(crate) fn headers(
        self,
        err_payload_addr: u64,
        err_event_id: u32,
    ) -> impl Iterator<Item = (usize, SaveAreaHeader)> {
        (0..self.xccs).map(move |xcc| {
            let header = SaveAreaHeader {
                debug_offset: (self.xccs - xcc) * self.context,
                debug_size: self.xccs * self.debugger,
                err_payload_addr,
                err_event_id,
                ..Default::default()
            };
            ((xcc * self.context) as usize, header)
        })
    }
}

/// The scalar registers, and those of the hardware's own state.
fn other_registers_per_cu(version: GfxVersion) -> u64 {
    if matches!(version.parts(), (12, 5, _)) { 0x8000 + 0x8000 } else { 0x4000 + 0x1000 }
}

fn vector_registers_per_cu(version: GfxVersion) -> u64 {
    match version.parts() {
        (9, 0, 8 | 10) | (9, 4 | 5, _) | (12, 5, _) => 0x80000,
        (11, 0, 0 | 1) | (11, 5, 1) | (12, 0, _) => 0x60000,
        _ => SMALL_REGISTER_FILE,
    }
}
