//! A resident workgroup: its registers, its LDS, and the turns that its waves take.

use wavehost_engine::{Dispatch, Fault, Gpu, Watch};
use wavehost_isa::ir::Input;
use wavehost_isa::routine::Plane;

use crate::file::{EXEC, File, Layout, Row};
use crate::global_barrier::GlobalBarriers;
use crate::machine::Machine;
use crate::memory::{Memory, Translations};
use crate::program::{Pause, Program, Stop};
use crate::wave::{State, Wave};

/// The instructions that a wave runs before the next wave of its workgroup has a turn.
const WAVE_TURN: i64 = 8192;

/// What a thread may still run before it looks for other work, in machine instructions.
#[derive(Clone, Copy, Debug)]
pub struct Fuel {
    pub left: i64,
    /// Instructions run, no-ops apart. Waiting burns fuel too, and is not counted here.
    pub executed: u64,
}

/// How a workgroup's turn on a thread ended.
pub enum Turn {
    Finished,
    OutOfFuel,
    /// Its waves all wait on something outside it. If `idle`, they did just the same last turn.
    Asleep {
        idle: bool,
    },
    Faulted(Box<Fault>),
}

/// What a thread lends to the workgroup that it runs.
pub struct Surroundings<'a> {
    pub program: &'a Program,
    pub gpu: &'a dyn Gpu,
    pub global_barriers: &'a GlobalBarriers,
    pub translations: &'a mut Translations,
    pub planes: &'a mut Vec<Plane>,
}

/// Storage that one workgroup after another runs in, of any dispatch.
#[derive(Default)]
pub struct Workgroup {
    rows: Vec<Row>,
    lds: Vec<u8>,
    waves: Vec<Wave>,
    /// The waves of a full-sized workgroup, for which the file has room.
    capacity: usize,
    /// The size and layout for which the work-item ids are filled in.
    numbered: Option<([u32; 3], usize, Layout)>,
    /// The wave whose turn is next.
    cursor: usize,
    pub watch: Option<Box<dyn Watch>>,
}

fn set_input(file: &mut File, input: Input, bits: u64) {
    if let Some(slot) = file.layout.input(input) {
        file.set_words(&[slot, slot.plus(1)][..input.ty().words()], bits);
    }
}

pub fn waves_in(size: [u32; 3], layout: Layout) -> u32 {
    size.iter().product::<u32>().div_ceil(layout.lanes())
}

impl Workgroup {
    /// Readies the storage for workgroups of `dispatch` that occupy the GPU's `seat`th place.
    pub fn occupy(&mut self, dispatch: &Dispatch, layout: Layout, seat: u32) {
        let waves = waves_in(dispatch.workgroup, layout);
        self.capacity = waves as usize;
        self.numbered = self.numbered.filter(|it| (it.1, it.2) == (self.capacity, layout));
        self.lds.resize(dispatch.lds_size as usize, 0);

        let file = &mut File::new(&mut self.rows, layout, self.capacity);
        let (scratch, trap) = (&dispatch.scratch, dispatch.trap_handler);
        for (input, bits) in [
            (Input::PacketAddress, dispatch.packet_address),
            (Input::QueueAddress, dispatch.queue_address),
            (Input::KernargAddress, dispatch.kernarg_address),
            (Input::DispatchId, dispatch.id),
            (Input::ScratchBase, scratch.base),
            (Input::TrapHandler, trap.map_or(0, |trap| trap.code)),
            (Input::TrapMemory, trap.map_or(0, |trap| trap.memory)),
            (Input::PrivateSize, dispatch.private_size.into()),
            (Input::LdsSize, dispatch.lds_size.into()),
            (Input::DoorbellId, dispatch.doorbell_id.into()),
        ] {
            set_input(file, input, bits);
        }
        for (word, bits) in (0..).zip(scratch.descriptor) {
            set_input(file, Input::ScratchDescriptor(word), bits.into());
        }
        for (dimension, count) in (0..).zip(dispatch.workgroups()) {
            set_input(file, Input::WorkgroupCount(dimension), count.into());
        }
        set_input(file, Input::ComputeUnit, (seat % dispatch.compute_units.max(1)).into());
        for wave in 0..waves {
            let slot = scratch.slots.saturating_sub(seat * waves + wave + 1);
            file.select_wave(wave as usize);
            let offset = slot.wrapping_mul(scratch.bytes_per_wave);
            set_input(file, Input::ScratchWaveOffset, offset.into());
        }
    }

    /// Starts the workgroup with this `id` in storage that `dispatch` occupies.
    pub fn launch(&mut self, dispatch: &Dispatch, program: &Program, id: [u32; 3]) {
        let layout = program.layout;
        let size = [0, 1, 2].map(|dimension| {
            let full = dispatch.workgroup[dimension];
            full.min(dispatch.grid[dimension] - id[dimension] * full)
        });
        let waves = waves_in(size, layout);
        let file = &mut File::new(&mut self.rows, layout, self.capacity);
        if self.numbered.replace((size, self.capacity, layout)).is_none_or(|old| old.0 != size) {
            number_work_items(file, size);
        }
        for (dimension, id) in (0..).zip(id) {
            set_input(file, Input::WorkgroupId(dimension), id.into());
        }
        set_input(file, Input::WavesInGroup, waves.into());
        // The entry block runs with every lane active, and sets `EXEC` itself.
        for wave in 0..waves as usize {
            file.select_wave(wave);
            file.set_words(&EXEC, u64::MAX);
        }
        self.waves.clear();
        self.waves.resize(waves as usize, program.new_wave());
        self.cursor = 0;
        if let Some(watch) = &mut self.watch {
            watch.begin_workgroup(id, size);
        }
    }

    /// Runs the waves in turn until they end, all wait, or the fuel is spent.
    pub fn run(&mut self, around: &mut Surroundings, fuel: &mut Fuel) -> Turn {
        let program = around.program;
        let machine = &mut Machine {
            file: File::new(&mut self.rows, program.layout, self.capacity),
            waves: &mut self.waves,
            memory: Memory::new(around.gpu, around.translations, &mut self.lds),
            global_barriers: around.global_barriers,
            planes: around.planes,
            active: 0,
            watch: self.watch.as_mut(),
        };
        let mut idle = true;
        loop {
            // A round that was cut short last time says nothing about the waves before the cut.
            let (mut busy, mut asleep) = (self.cursor != 0, false);
            while let Some(wave) = machine.waves.get(self.cursor) {
                if fuel.left <= 0 {
                    return Turn::OutOfFuel;
                }
                let is_open = |ticket| machine.global_barriers.is_open(ticket);
                let waits = wave.state == State::AtGlobalBarrier;
                if wave.state != State::Ready && !(waits && wave.ticket.is_some_and(is_open)) {
                    asleep |= waits;
                    self.cursor += 1;
                    continue;
                }
                machine.file.select_wave(self.cursor);
                let mut left = WAVE_TURN;
                machine.memory.has_polled = false;
                let pause = match program.run(machine, &mut left) {
                    // A loop that only counts its sleeps waits for nothing, and others may wait for it.
                    Pause::Sleep if !machine.memory.has_polled => Pause::Yielded,
                    pause => pause,
                };
                let spent = WAVE_TURN - left;
                *fuel = Fuel { left: fuel.left - spent, executed: fuel.executed + spent as u64 };
                idle &= machine.file.selected_wave() == self.cursor;
                self.cursor = machine.file.selected_wave() + 1;

                let wave = machine.wave();
                let sleep = matches!(pause, Pause::Sleep).then_some((wave.at, spent as u32));
                idle &= sleep.is_some() && std::mem::replace(&mut wave.last_sleep, sleep) == sleep;
                busy |= matches!(pause, Pause::Yielded);
                asleep |= matches!(pause, Pause::Sleep | Pause::GlobalBarrier(_));
                wave.state = match pause {
                    Pause::Yielded | Pause::Sleep => State::Ready,
                    Pause::Barrier => State::AtBarrier,
                    Pause::GlobalBarrier(ticket) => {
                        wave.ticket = Some(ticket);
                        State::AtGlobalBarrier
                    }
                    Pause::Ended => State::Ended,
                    Pause::Failed(stop) => return Turn::Faulted(Box::new(fault(machine, *stop))),
                };
            }
            self.cursor = 0;

            let states =
                machine.waves.iter().fold(0, |states, wave| states | 1 << wave.state as u32);
            let only = |wanted: u32| states & !wanted == 0;
            if only(1 << State::Ended as u32) {
                return Turn::Finished;
            } else if only(1 << State::Ended as u32 | 1 << State::AtBarrier as u32) {
                let waiting =
                    machine.waves.iter_mut().filter(|wave| wave.state == State::AtBarrier);
                waiting.for_each(|wave| wave.state = State::Ready);
                if let Some(watch) = &mut machine.watch {
                    watch.barrier();
                }
            } else if asleep && !busy {
                return Turn::Asleep { idle };
            }
        }
    }
}

/// Gives each lane its place in a workgroup of `size`, x fastest, and each wave its first `EXEC`.
fn number_work_items(file: &mut File, size: [u32; 3]) {
    let (layout, items) = (file.layout, size.iter().product::<u32>());
    let planes = [0, 1, 2].map(|dimension| layout.input(Input::WorkItemId(dimension)));
    let mut id = [0; 3];
    for wave in 0..waves_in(size, layout) {
        file.select_wave(wave as usize);
        let lanes = layout.lanes().min(items - wave * layout.lanes());
        set_input(file, Input::InitialExec, u64::MAX >> (64 - lanes));
        set_input(file, Input::WaveInGroup, wave.into());
        for lane in 0..layout.lanes() {
            for (plane, id) in planes.iter().flatten().zip(id) {
                file.set_word(plane.plus(lane), id);
            }
            for (id, size) in id.iter_mut().zip(size) {
                *id = if *id + 1 == size { 0 } else { *id + 1 };
                if *id != 0 {
                    break;
                }
            }
        }
    }
}

fn fault(machine: &Machine, stop: Stop) -> Fault {
    Fault {
        kind: stop.failure.kind,
        wave: machine.wave_id(stop.pc),
        work_item: stop.failure.lane.map(|lane| machine.work_item(lane)),
        instruction: stop.instruction.map(str::to_owned),
    }
}
