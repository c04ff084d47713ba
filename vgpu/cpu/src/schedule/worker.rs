//! A thread's part in a dispatch: the turns that it gives to workgroups.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use wavehost_engine::{Dispatch, Fault, FaultKind, Gpu};
use wavehost_host::per_thread;
use wavehost_isa::routine::Plane;

use crate::global_barrier::GlobalBarriers;
use crate::memory::Translations;
use crate::profile::{self, Activity};
use crate::program::Program;
use crate::workgroup::{Fuel, Surroundings, Turn, Workgroup};

/// What starting a workgroup and resuming one are worth in instructions, so that these too end a slice.
const START_COST: i64 = 32;
const RESUME_COST: i64 = 256;

/// A dispatch, with all that its workgroups need.
#[derive(Clone)]
pub struct Launch {
    pub gpu: Arc<dyn Gpu>,
    pub dispatch: Dispatch,
    pub program: Arc<Program>,
    pub global_barriers: Arc<GlobalBarriers>,
}

/// What a thread keeps from one dispatch to the next, only so as not to allocate it again.
#[derive(Default)]
struct Tools {
    planes: Vec<Plane>,
    spare: Option<Box<Workgroup>>,
}

per_thread!(static TOOLS: RefCell<Tools>);

pub struct Worker<'a> {
    dispatch: &'a Dispatch,
    around: Surroundings<'a>,
    spare: &'a mut Option<Box<Workgroup>>,
    pub fuel: Fuel,
}

impl Worker<'_> {
    /// Lends `work` the calling thread's tools, and fuel for about this many instructions.
    #[inline]
    pub fn with<T>(
        launch: &Launch,
        translations: &mut Translations,
        instructions: i64,
        work: impl FnOnce(&mut Worker) -> T,
    ) -> T {
        let Launch { gpu, dispatch, program, global_barriers } = launch;
        profile::spent(Activity::Elsewhere);
        translations.tidy(&**gpu);
        let result = TOOLS.with(|tools| {
            let Tools { planes, spare } = &mut *tools.borrow_mut();
            let around =
                Surroundings { program, gpu: &**gpu, global_barriers, translations, planes };
            let fuel = Fuel { left: instructions, executed: 0 };
            work(&mut Worker { dispatch, around, spare, fuel })
        });
        profile::spent(Activity::Scheduling);
        result
    }

    /// Storage for workgroups that occupy the GPU's `seat`th place.
    pub fn occupy(&mut self, seat: u32) -> Box<Workgroup> {
        let mut workgroup = self.spare.take().unwrap_or_default();
        workgroup.occupy(self.dispatch, self.around.program.layout, seat);
        workgroup.watch = self.around.gpu.monitor().map(|monitor| monitor.clone().watch());
        workgroup
    }

    pub fn vacate(&mut self, mut workgroup: Box<Workgroup>) {
        workgroup.watch = None;
        *self.spare = Some(workgroup);
    }

    pub fn resume(&mut self, workgroup: &mut Workgroup) -> Turn {
        self.fuel.left -= RESUME_COST;
        self.contain(|this| workgroup.run(&mut this.around, &mut this.fuel))
    }

    /// Runs workgroups from the front of `numbers` for as long as they finish and fuel lasts.
    pub fn start(&mut self, workgroup: &mut Workgroup, numbers: &mut Range<u64>) -> Turn {
        self.contain(|this| {
            let mut id = workgroup.id_of(numbers.start);
            loop {
                workgroup.launch(this.dispatch, this.around.program, id);
                numbers.start += 1;
                let turn = workgroup.run(&mut this.around, &mut this.fuel);
                this.fuel.left -= START_COST;
                if !matches!(turn, Turn::Finished) || numbers.is_empty() || this.fuel.left <= 0 {
                    return turn;
                }
                id = workgroup.id_after(id);
            }
        })
    }

    /// Makes a panic the kernel's fault.
    #[inline]
    fn contain(&mut self, turn: impl FnOnce(&mut Self) -> Turn) -> Turn {
        catch_unwind(AssertUnwindSafe(|| turn(self))).unwrap_or_else(|_| {
            let what =
                "Wavehost's CPU engine failed on this kernel; please report the message above";
            let kind = FaultKind::IllegalInstruction(what.into());
            Turn::Faulted(Fault::of_kernel(self.dispatch.kernel.entry(), kind))
        })
    }
}
