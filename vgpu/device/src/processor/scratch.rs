//! A queue's scratch memory: reading its geometry, and asking the runtime for more.

use std::sync::atomic::Ordering;

use wavehost_engine::{AccessKind, Scratch};
use wavehost_isa::WaveSize;

use super::aql::{Descriptor, field};
use super::context::Context;
use super::ring::{Blame, Halt, demand};
use super::signal::Signal;
use crate::ReportKind;
use crate::gpu::Gpu;

/// What firmware stores to the queue's inactive signal.
mod request {
    pub const WAVE64: u64 = 1;
    pub const WAVE32: u64 = 0x400;
    /// Scratch that was good for one dispatch may now be freed.
    pub const RECLAIM: u64 = 0x200;
}

/// From the MI300 on, a runtime may take scratch back unasked. Firmware records the last packet
/// that used it, and the runtime allows no later one to, and waits for that one to end.
mod reclaim {
    pub const FIRMWARE_CAN: u32 = 1;
    pub const RUNTIME_MAY: u32 = 2;
}

const SCRATCH_ONCE: u32 = 1 << 4;
const TMPRING_WAVES_BITS: u32 = 12;

/// The scratch that a dispatch cannot start without.
#[derive(Clone, Copy)]
pub struct Need {
    pub private_size: u32,
    pub wave_size: WaveSize,
    pub waves_per_workgroup: u32,
}

impl Need {
    fn bytes_per_wave(self) -> u64 {
        u64::from(self.private_size) * u64::from(self.wave_size.lanes())
    }

    pub fn is_met_by(self, scratch: &Scratch) -> bool {
        self.bytes_per_wave() <= scratch.bytes_per_wave.into()
            && self.waves_per_workgroup <= scratch.slots
    }
}

/// Where the queue stands with its runtime.
#[derive(Default)]
pub struct Handshake {
    state: State,
    /// How often the packet at the head of the queue has asked.
    requests: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Running,
    /// Stalled until the runtime zeroes the signal.
    Asked,
    /// A dispatch is using scratch that must be given back when it ends.
    Borrowed,
    /// Stalled until the runtime zeroes the signal and clears the scratch-once bit.
    Returned,
}

fn is_scratch_once(descriptor: &Descriptor) -> bool {
    descriptor.properties() & SCRATCH_ONCE != 0
}

/// Whether the runtime may take scratch back unasked. If so, it is told that firmware takes part.
fn agree_on_reclaim(descriptor: &Descriptor) -> bool {
    let capabilities = descriptor.fields.u32_at(field::CAPABILITIES);
    let may = capabilities.load(Ordering::Acquire) & reclaim::RUNTIME_MAY != 0;
    if may {
        capabilities.fetch_or(reclaim::FIRMWARE_CAN, Ordering::Release);
    }
    may
}

fn inactive_signal(context: &Context, descriptor: &Descriptor) -> Result<Signal, Halt> {
    let handle = descriptor.fields.u64_at(field::INACTIVE_SIGNAL).load(Ordering::Acquire);
    demand!(
        handle != 0,
        "the kernel needs more scratch, and the queue has no inactive signal to ask with"
    );
    Signal::at(context, "the queue's inactive signal", handle, AccessKind::Write)
}

impl Handshake {
    /// Whether no packet may start. `drained` says that none is in flight.
    pub fn is_stalled(
        &mut self,
        context: &mut Context,
        descriptor: &Descriptor,
        drained: bool,
    ) -> Result<bool, Halt> {
        match self.state {
            State::Running => {}
            State::Borrowed if drained => {
                inactive_signal(context, descriptor)?.store(context, request::RECLAIM)?;
                self.state = State::Returned;
            }
            State::Borrowed => {}
            State::Returned if is_scratch_once(descriptor) => {}
            State::Asked | State::Returned => {
                if inactive_signal(context, descriptor)?.value() == 0 {
                    self.state = State::Running;
                }
            }
        }
        Ok(self.state != State::Running)
    }

    /// Stalls the queue until the runtime has had a chance to meet `need`.
    pub fn ask(
        &mut self,
        context: &mut Context,
        descriptor: &Descriptor,
        need: Need,
        has: &Scratch,
    ) -> Result<(), Halt> {
        let format = &context.gpu.model.facts().scratch;
        let most = u64::from(format.granule) * ((1 << format.size_bits) - 1);
        // Asking for the impossible is how the runtime gets to report it.
        if self.requests == 1 && need.bytes_per_wave() <= most {
            let text = format!(
                "the runtime was asked for scratch of {} bytes a wave, and answered with {} slots of {}; asking again",
                need.bytes_per_wave(),
                has.slots,
                has.bytes_per_wave
            );
            context.gpu.report(ReportKind::Warning, &text);
        }
        self.requests = self.requests.saturating_add(1);
        self.state = State::Asked;
        let code =
            if need.wave_size == WaveSize::Wave32 { request::WAVE32 } else { request::WAVE64 };
        inactive_signal(context, descriptor)?.store(context, code)
    }

    /// Notes that the dispatch at `index` starts with the scratch that it needs.
    pub fn grant(&mut self, gpu: &Gpu, descriptor: &Descriptor, index: u64) -> Result<(), Halt> {
        self.requests = 0;
        if is_scratch_once(descriptor) {
            self.state = State::Borrowed;
        }
        if agree_on_reclaim(descriptor) {
            let (start, size) =
                (descriptor.address + field::SCRATCH_LAST_USED, 16 * u64::from(gpu.model.xccs));
            let last_used = gpu.vm.span(start, size, AccessKind::Write);
            let last_used = last_used.blame("the queue's record of its use of scratch")?;
            (0..size)
                .step_by(16)
                .for_each(|at| last_used.u64_at(at).store(index, Ordering::Release));
        }
        Ok(())
    }
}

/// The scratch memory that a queue offers to the dispatch at `index`.
pub fn read(gpu: &Gpu, descriptor: &Descriptor, index: u64) -> Scratch {
    let fields = &descriptor.fields;
    let last_allowed = || fields.u64_at(field::SCRATCH_LAST_ALLOWED).load(Ordering::Acquire);
    if agree_on_reclaim(descriptor) && index > last_allowed() {
        return Scratch::default();
    }
    decode(
        gpu,
        fields.read(field::TMPRING_SIZE),
        fields.read(field::SCRATCH_ADDRESS),
        fields.read(field::SCRATCH_DESCRIPTOR),
    )
}

pub fn decode(gpu: &Gpu, tmpring: u32, base: u64, descriptor: [u32; 4]) -> Scratch {
    let format = &gpu.model.facts().scratch;
    let waves = tmpring & ((1 << TMPRING_WAVES_BITS) - 1);
    let granules = tmpring >> TMPRING_WAVES_BITS & ((1 << format.size_bits) - 1);
    let copies = if format.counts_per_engine { gpu.model.shader_engines } else { gpu.model.xccs };
    Scratch {
        base,
        bytes_per_wave: granules * format.granule,
        // Hardware uses no more slots than it can hold waves, whatever the register offers.
        slots: (waves * copies).min(
            gpu.model.compute_units.next_multiple_of(gpu.model.shader_engines)
                * format.slots_per_cu,
        ),
        descriptor,
    }
}

/// Checks that the several descriptions of the scratch memory agree, and that it is all there.
pub fn check(gpu: &Gpu, descriptor: &Descriptor, scratch: &Scratch) -> Result<(), Halt> {
    let format = &gpu.model.facts().scratch;
    let Scratch { base, bytes_per_wave, slots, descriptor: words } = *scratch;
    let size = u64::from(slots) * u64::from(bytes_per_wave);
    let mut mapped_to = base;
    while let Some(entry) =
        gpu.vm.entry_at(mapped_to).filter(|entry| entry.writable && mapped_to - base < size)
    {
        mapped_to = entry.end();
    }
    demand!(
        mapped_to - base >= size,
        "the queue's tmpring register gives {slots} scratch slots of {bytes_per_wave} bytes{}, \
         but only {} bytes are mapped at {base:#x}",
        if format.counts_per_engine { " (it counts the slots of one shader engine)" } else { "" },
        mapped_to - base
    );
    if gpu.is_strict() {
        let expected = [
            base as u32,
            (base >> 32) as u32 | format.descriptor_word_1,
            words[2],
            format.descriptor_word_3,
        ];
        demand!(
            words == expected,
            "the scratch descriptor is {words:08x?}, and should be {expected:08x?}"
        );
        let per_xcc = size / u64::from(gpu.model.xccs);
        // A size of 4 GiB does not fit the word, and reads as zero.
        demand!(
            u64::from(words[2]) >= per_xcc || words[2] == 0 && per_xcc > 1 << 31,
            "the scratch descriptor covers {} bytes, but the slots of an XCC take {per_xcc}",
            words[2]
        );
        let lane_size: u32 = descriptor.fields.read(field::SCRATCH_LANE_SIZE);
        demand!(
            (u64::from(lane_size) * 64).next_multiple_of(format.granule.into())
                == u64::from(bytes_per_wave),
            "the queue gives {lane_size} scratch bytes for each of 64 lanes, but {bytes_per_wave} for a wave"
        );
    }
    Ok(())
}
