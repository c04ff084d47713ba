//! A dispatch in flight, shared by the threads that work on it.

use std::cell::RefCell;
use std::num::NonZero;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::Waker;

use wavehost_engine::{Dispatch, Fault, FaultKind, Gpu, Progress};
use wavehost_host::per_thread;
use wavehost_host::sync::{Condvar, Mutex};
use wavehost_isa::routine::Plane;

use super::roster::{Roster, Task};
use crate::global_barrier::GlobalBarriers;
use crate::memory::Translations;
use crate::profile::{self, Activity};
use crate::program::Program;
use crate::rank;
use crate::workgroup::{Fuel, Surroundings, Turn, Workgroup, waves_in};

pub const SLICE: i64 = 128 << 10;
/// What taking up a workgroup is worth in instructions, so that polling too ends a slice.
const TURN_COST: i64 = 256;

/// How a thread's slice went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slice {
    Worked,
    /// Every resident workgroup had a turn, and only repeated its last one.
    Polled,
    NothingToDo,
}

/// What a thread keeps from one slice to the next, only so as not to allocate it again.
#[derive(Default)]
struct Tools {
    translations: Translations,
    planes: Vec<Plane>,
    spare: Option<Workgroup>,
}

per_thread!(static TOOLS: RefCell<Tools>);

#[derive(Default)]
struct State {
    roster: Roster<Workgroup>,
    /// Threads that are inside a slice.
    workers: usize,
    /// Turns in a row in which a workgroup only repeated itself.
    idle_turns: usize,
    stopped: bool,
    fault: Option<Box<Fault>>,
    executed: u64,
}

pub struct Job {
    gpu: Arc<dyn Gpu>,
    dispatch: Dispatch,
    program: Arc<Program>,
    global_barriers: Arc<GlobalBarriers>,
    pub threads: NonZero<usize>,
    /// The pool's threads that are in it, or that it has asked for.
    pub helpers: AtomicUsize,
    pub waker: Waker,
    state: Mutex<State, rank::Job>,
    worker_left: Condvar,
}

impl Job {
    pub fn new(
        gpu: Arc<dyn Gpu>,
        dispatch: Dispatch,
        program: Arc<Program>,
        global_barriers: Arc<GlobalBarriers>,
        threads: NonZero<usize>,
        waker: Waker,
    ) -> Self {
        let counts = dispatch.workgroups().map(u64::from);
        let workgroups = counts.into_iter().fold(1, u64::saturating_mul);
        let mut resident_waves = dispatch.resident_waves;
        if dispatch.scratch.slots > 0 {
            resident_waves = resident_waves.min(dispatch.scratch.slots);
        }
        let seats = (resident_waves / waves_in(dispatch.workgroup, program.layout)).max(1);
        let roster = Roster::new(workgroups, seats, threads.get());
        let state = Mutex::new(State { roster, ..State::default() });
        let (helpers, worker_left) = Default::default();
        Self {
            gpu,
            dispatch,
            program,
            global_barriers,
            threads,
            helpers,
            waker,
            state,
            worker_left,
        }
    }

    /// Whether there is work for more than one thread, besides what is running now.
    pub fn has_work_to_share(&self) -> bool {
        let state = self.state.lock();
        !state.stopped && (state.roster.can_start() || state.roster.paused() > 1)
    }

    /// How the dispatch ended, once it has and every thread has left it.
    pub fn outcome(&self) -> Option<Progress> {
        let mut state = self.state.lock();
        if state.workers > 0 {
            return None;
        }
        if let Some(fault) = state.fault.take() {
            return Some(Progress::Faulted(fault));
        }
        state.roster.is_done().then(|| {
            let (entry, executed) = (self.dispatch.kernel.entry(), state.executed);
            log::debug!("the kernel at {entry:#x} ran {executed} wave instructions");
            Progress::Finished
        })
    }

    /// Lets no more waves run, and waits for those that are running.
    pub fn cancel(&self) {
        let mut state = self.state.lock();
        state.stopped = true;
        drop(self.worker_left.wait_while(state, None, |state| state.workers > 0));
    }

    /// Runs about this many instructions on the calling thread.
    pub fn work(&self, instructions: i64) -> Slice {
        profile::spent(Activity::Elsewhere);
        let mut fuel = Fuel { left: instructions, executed: 0 };
        self.state.lock().workers += 1;
        let slice = TOOLS.with(|tools| {
            let tools = &mut *tools.borrow_mut();
            tools.translations.refresh(&*self.gpu);
            let slice = catch_unwind(AssertUnwindSafe(|| self.take_turns(tools, &mut fuel)));
            tools.translations.clear();
            slice
        });
        profile::spent(Activity::Scheduling);

        let mut state = self.state.lock();
        state.workers -= 1;
        state.executed += fuel.executed;
        if state.stopped {
            self.worker_left.notify_all();
        }
        slice.unwrap_or_else(|_| {
            state.stop(self.internal_error());
            Slice::NothingToDo
        })
    }

    fn take_turns(&self, tools: &mut Tools, fuel: &mut Fuel) -> Slice {
        let Tools { translations, planes, spare } = tools;
        let (program, gpu, global_barriers) = (&*self.program, &*self.gpu, &*self.global_barriers);
        let around = &mut Surroundings { program, gpu, global_barriers, translations, planes };
        let mut state = self.state.lock();
        while fuel.left > 0 {
            let task = if state.stopped { None } else { state.roster.take() };
            let Some(task) = task else { return Slice::NothingToDo };
            drop(state);

            fuel.left -= TURN_COST;
            let (seat, mut workgroup, mut numbers) = match task {
                Task::Resume { seat, workgroup } => (seat, workgroup, 0..0),
                Task::Start { seat, numbers } => (seat, spare.take().unwrap_or_default(), numbers),
            };
            let claimed = numbers.end - numbers.start;
            let turn = if claimed == 0 {
                workgroup.run(around, fuel)
            } else {
                workgroup.occupy(&self.dispatch, program.layout, seat);
                workgroup.watch = gpu.monitor().map(|monitor| monitor.clone().watch());
                self.start_each(&mut workgroup, &mut numbers, around, fuel)
            };
            let finished_some = claimed - (numbers.end - numbers.start) > 1;

            state = self.state.lock();
            state.roster.put_back(numbers);
            let idle = matches!(turn, Turn::Asleep { idle: true });
            state.idle_turns = if idle { state.idle_turns + 1 } else { 0 };
            match turn {
                Turn::Finished => {
                    state.roster.vacate(seat);
                    workgroup.watch = None;
                    *spare = Some(workgroup);
                }
                Turn::OutOfFuel | Turn::Asleep { .. } => {
                    state.roster.pause(seat, workgroup, finished_some);
                }
                Turn::Faulted(fault) => state.stop(fault),
            }
            if state.idle_turns > state.roster.residents() && !state.roster.can_start() {
                state.idle_turns = 0;
                return Slice::Polled;
            }
        }
        Slice::Worked
    }

    /// Runs workgroups from the front of `numbers` for as long as they finish and fuel lasts.
    fn start_each(
        &self,
        workgroup: &mut Workgroup,
        numbers: &mut Range<u64>,
        around: &mut Surroundings,
        fuel: &mut Fuel,
    ) -> Turn {
        let [width, height, _] = self.dispatch.workgroups().map(u64::from);
        let (row, x) = (numbers.start / width, numbers.start % width);
        let mut id = [x, row % height, row / height].map(|id| id as u32);
        loop {
            workgroup.launch(&self.dispatch, &self.program, id);
            numbers.start += 1;
            let turn = workgroup.run(around, fuel);
            if !matches!(turn, Turn::Finished) || numbers.is_empty() || fuel.left <= 0 {
                return turn;
            }
            id = match id {
                [x, y, z] if u64::from(x) + 1 < width => [x + 1, y, z],
                [_, y, z] if u64::from(y) + 1 < height => [0, y + 1, z],
                [.., z] => [0, 0, z + 1],
            };
        }
    }

    fn internal_error(&self) -> Box<Fault> {
        let what = "Wavehost's CPU engine failed on this kernel; please report the message above";
        Fault::of_kernel(self.dispatch.kernel.entry(), FaultKind::IllegalInstruction(what.into()))
    }
}

impl State {
    /// Keeps the first fault.
    fn stop(&mut self, fault: Box<Fault>) {
        if !std::mem::replace(&mut self.stopped, true) {
            self.fault = Some(fault);
        }
    }
}
