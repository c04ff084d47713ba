//! A resident workgroup: its registers, its LDS, and the turns that its waves take.

use wavehost_engine::{Dispatch, Fault, Gpu, Watch};
use wavehost_isa::ir::Input;
use wavehost_isa::routine::Plane;

use crate::file::{EXEC, File, Layout, Row};
use crate::global_barrier::GlobalBarriers;
use crate::listener::Digest;
use crate::machine::Machine;
use crate::memory::{Memory, Translations};
use crate::program::{Pause, Program, Stop};
use crate::wave::{State, Wave};

/// The instructions that a wave runs before the next wave of its workgroup has a turn.
const WAVE_TURN: i64 = 8192;
/// A loop that polls is doing something else as well, if it is longer than this.
const LONGEST_POLL: i64 = 1024;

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
    Waiting {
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
    /// The dispatch's workgroups in each dimension.
    counts: [u32; 3],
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
        (self.capacity, self.counts) = (waves as usize, dispatch.workgroups());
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
        for (dimension, count) in (0..).zip(self.counts) {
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

    /// The id of the dispatch's `number`th workgroup, x fastest.
    pub fn id_of(&self, number: u64) -> [u32; 3] {
        let (width, height) = (u64::from(self.counts[0]), u64::from(self.counts[1]));
        if number < width {
            return [number as u32, 0, 0];
        }
        let row = number / width;
        [(number % width) as u32, (row % height) as u32, (row / height) as u32]
    }

    pub fn id_after(&self, id: [u32; 3]) -> [u32; 3] {
        match id {
            [x, y, z] if x + 1 < self.counts[0] => [x + 1, y, z],
            [_, y, z] if y + 1 < self.counts[1] => [0, y + 1, z],
            [.., z] => [0, 0, z + 1],
        }
    }

    /// Whether any of its waves has made an access that could bring it news from outside.
    pub fn has_listened(&self) -> bool {
        self.waves.iter().any(|wave| wave.habits.listener.has_listened())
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
            must_yield: false,
        };
        // A bit for each wave that has waited in this turn, and done nothing else since.
        let (mut waiting, mut idle) = (0u32, true);
        loop {
            while let Some(wave) = machine.waves.get(self.cursor) {
                if fuel.left <= 0 {
                    return Turn::OutOfFuel;
                }
                let is_open = |ticket| machine.global_barriers.is_open(ticket);
                let is_held = wave.state == State::AtGlobalBarrier;
                if wave.state != State::Ready && !(is_held && wave.ticket.is_some_and(is_open)) {
                    waiting |= u32::from(is_held) << self.cursor;
                    self.cursor += 1;
                    continue;
                }
                machine.file.select_wave(self.cursor);
                let mut left = WAVE_TURN;
                machine.memory.has_polled = false;
                let pause = program.run(machine, &mut left);
                let (spent, number) = (WAVE_TURN - left, machine.file.selected_wave());
                *fuel = Fuel { left: fuel.left - spent, executed: fuel.executed + spent as u64 };
                idle &= number == self.cursor;
                self.cursor = number + 1;

                let (state, conduct) = match pause {
                    Pause::Ended => (State::Ended, Conduct::Works),
                    Pause::Barrier => (State::AtBarrier, Conduct::Works),
                    Pause::Yielded => (State::Ready, conduct(machine, false, spent)),
                    Pause::Sleep => (State::Ready, conduct(machine, true, spent)),
                    Pause::GlobalBarrier(ticket) => {
                        machine.wave().ticket = Some(ticket);
                        (State::AtGlobalBarrier, Conduct::Waits)
                    }
                    Pause::Failed(stop) => return Turn::Faulted(Box::new(fault(machine, *stop))),
                };
                machine.wave().state = state;
                match conduct {
                    Conduct::Works => {
                        (waiting, idle) = (waiting & !(1 << number), false);
                        machine.wave().habits.is_suspect = false;
                    }
                    Conduct::Waits => (waiting, idle) = (waiting | 1 << number, false),
                    Conduct::Idles => waiting |= 1 << number,
                    Conduct::Dozes => {}
                }
            }
            self.cursor = 0;

            let (mut at_barrier, mut on_the_way) = (false, 0u32);
            for (number, wave) in machine.waves.iter().enumerate() {
                at_barrier |= wave.state == State::AtBarrier;
                let is_on_the_way = matches!(wave.state, State::Ready | State::AtGlobalBarrier);
                on_the_way |= u32::from(is_on_the_way) << number;
            }
            if on_the_way == 0 && !at_barrier {
                return Turn::Finished;
            } else if on_the_way == 0 {
                let held = machine.waves.iter_mut().filter(|wave| wave.state == State::AtBarrier);
                held.for_each(|wave| wave.state = State::Ready);
                waiting = 0;
                if let Some(watch) = &mut machine.watch {
                    watch.barrier();
                }
            } else if on_the_way & !waiting == 0 {
                return Turn::Waiting { idle };
            }
        }
    }
}

/// What a wave's turn says of it.
enum Conduct {
    Works,
    /// It did something, and then came to wait.
    Waits,
    /// It is still waiting.
    Idles,
    /// It slept without having polled. A loop that only counts its sleeps waits for nothing.
    Dozes,
}

/// Judges the machine's wave, which could go on, after a turn of `spent` instructions.
fn conduct(machine: &mut Machine, sleeps: bool, spent: i64) -> Conduct {
    let file = &machine.file;
    let Wave { at, habits, .. } = &mut machine.waves[file.selected_wave()];
    habits.has_slept |= sleeps;
    let waits = habits.listener.has_repeated() || sleeps && machine.memory.has_polled;
    if sleeps && !waits {
        return Conduct::Dozes;
    } else if !waits && spent >= LONGEST_POLL {
        return Conduct::Works;
    }
    let stance = if waits { &mut habits.waiting } else { &mut habits.yielding };
    let looks_still =
        stance.repeats(Digest::of((*at, file.scalars())), || Digest::of(file.registers()));
    let is_still = std::mem::replace(&mut habits.is_suspect, looks_still) && looks_still;
    if !waits {
        return match (is_still, looks_still) {
            (true, _) => Conduct::Idles,
            (false, true) => Conduct::Waits,
            (false, false) => Conduct::Works,
        };
    }
    // A loop that sleeps is taken at its word, whatever it counts meanwhile.
    let has_slept = std::mem::take(&mut habits.has_slept) && spent < LONGEST_POLL;
    let (has_news, has_moved) =
        (habits.listener.wait(), habits.last_wait.replace(*at) != Some(*at));
    if is_still || has_slept && !has_news && !has_moved {
        habits.listener.lose_patience();
        return Conduct::Idles;
    }
    Conduct::Waits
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
