//! The registers that a wave starts with, as the kernel descriptor asks for them.

use super::Mode;
use crate::ir::{Block, Builder, Exit, Input, Lanes, Location};
use crate::ir::{ScalarRegister, Value, VectorRegister};
use crate::{Family, Kernel};

/// A kernel that preloads its arguments begins with this much code for firmware that cannot.
/// gfx1250's firmware always can.
const PRELOAD_PROLOGUE_BYTES: u64 = 256;

/// The block that sets a wave up and jumps to the kernel's first instruction.
pub fn entry_block(kernel: &Kernel) -> Block {
    let builder = Builder::new(kernel.wave_size(), Lanes::All);
    let (b, family) = (&builder, kernel.target().family());

    let mut scalars = user_registers(b, kernel);
    scalars.resize(kernel.user_registers(), b.constant(0));
    scalars.extend(system_registers(b, kernel));
    for (value, number) in scalars.into_iter().zip(0..) {
        b.write_scalar(ScalarRegister(number), value);
    }
    if family >= Family::Rdna4 {
        let id = |dimension| b.input(Input::WorkgroupId(dimension));
        let temporary = |number| ScalarRegister::TTMP0.plus(number);
        // This would say where the workgroup is in its cluster.
        b.write_scalar(temporary(6), 0);
        b.write_scalar(temporary(7), b.or(b.and(id(1), 0xffff), b.shl(id(2), 16)));
        b.write_scalar(temporary(8), b.shl(b.input(Input::WaveInGroup), 25));
        b.write_scalar(temporary(9), id(0));
    }
    if sets_flat_scratch(family) {
        let offset = b.pack(b.input(Input::ScratchWaveOffset), 0);
        b.write_pair(ScalarRegister::FLAT_SCRATCH_LO, b.add64(b.input(Input::ScratchBase), offset));
    }
    work_item_ids(b, kernel);
    b.write_pair(ScalarRegister::EXEC_LO, b.input(Input::InitialExec));

    let has_prologue = !kernel.preloaded_arguments().is_empty() && family != Family::Cdna5;
    let skipped = if has_prologue { PRELOAD_PROLOGUE_BYTES } else { 0 };
    let mode = Mode::initial(kernel.rsrc1(), family < Family::Rdna4);
    builder.finish(Exit::Jump(Location { pc: kernel.entry().wrapping_add(skipped), mode: mode.0 }))
}

/// Whether the hardware points `FLAT_SCRATCH` at the wave's slot. Otherwise the kernel does.
pub fn sets_flat_scratch(family: Family) -> bool {
    family.is_gfx94() || family >= Family::Rdna3
}

/// What the command processor passes, in the order of the descriptor's property bits.
fn user_registers(b: &Builder, kernel: &Kernel) -> Vec<Value> {
    if !kernel.has_descriptor() {
        let count = kernel.user_registers().min(Kernel::MAX_USER_DATA) as u8;
        return (0..count).map(|word| b.input(Input::UserData(word))).collect();
    }
    let descriptor = [0, 1, 2, 3].map(Input::ScratchDescriptor);
    let by_bit: [&[Input]; 7] = [
        &descriptor,
        &[Input::PacketAddress],
        &[Input::QueueAddress],
        &[Input::KernargAddress],
        &[Input::DispatchId],
        &[Input::ScratchBase],
        &[Input::PrivateSize],
    ];
    let mut words = Vec::new();
    let wanted = by_bit.into_iter().zip(0..).filter(|&(_, bit)| kernel.has_property(bit));
    for &input in wanted.flat_map(|(inputs, _)| inputs) {
        words.extend(b.split(b.input(input)));
    }
    for word in kernel.preloaded_arguments() {
        words.extend(b.load_scalar(b.input(Input::KernargAddress), 4 * i32::from(word), 4));
    }
    words
}

/// What the workgroup dispatcher adds after the user registers.
fn system_registers(b: &Builder, kernel: &Kernel) -> Vec<Value> {
    let family = kernel.target().family();
    let mut words = Vec::new();
    if family < Family::Rdna4 {
        let wanted = (0..3).filter(|&dimension| kernel.wants_workgroup_id(dimension));
        words.extend(wanted.map(|dimension| b.input(Input::WorkgroupId(dimension))));
    }
    if kernel.wants_workgroup_info() {
        let wave = b.input(Input::WaveInGroup);
        let is_first = b.select(b.eq(wave, 0), 1u32 << 31, 0);
        let wave = b.shl(wave, if family >= Family::Rdna2 { 20 } else { 6 });
        words.push(b.or(b.or(is_first, wave), b.input(Input::WavesInGroup)));
    }
    if kernel.uses_scratch() && !sets_flat_scratch(family) {
        words.push(b.input(Input::ScratchWaveOffset));
    }
    words
}

/// Older families give each dimension a register; newer ones give each ten bits of `v0`.
fn work_item_ids(b: &Builder, kernel: &Kernel) {
    let ids =
        (0..kernel.work_item_dimensions()).map(|axis| (axis, b.input(Input::WorkItemId(axis))));
    if matches!(kernel.target().family(), Family::Vega | Family::Cdna1 | Family::Rdna2) {
        ids.for_each(|(axis, id)| b.write_vector(VectorRegister(axis.into()), id));
    } else {
        let place = |packed, (axis, id)| b.or(packed, b.shl(id, 10 * u32::from(axis)));
        b.write_vector(VectorRegister(0), ids.fold(b.constant(0), place));
    }
}
