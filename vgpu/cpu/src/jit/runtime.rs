//! The way into compiled code, and the calls that it makes back.
//!
//! Blocks jump straight to one another, and return only to pause or to ask for something. They keep
//! four registers fixed and may destroy the others.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use iced_x86::Register;
use wavehost_isa::ir::{Instruction, Location};

use crate::file::Area;
use crate::interpreter::Step;
use crate::machine::Machine;
use crate::memory::Window;
use crate::profile::{self, Activity};
use crate::wave::{State, Wave};

pub const WAVE_AREA: Register = Register::R12;
pub const SHARED_AREA: Register = Register::R13;
pub const CONTEXT: Register = Register::R14;
pub const FUEL: Register = Register::R15;

/// The size of shared area, in words, that a block may use without asking.
pub const SHARED_WORDS_ASSURED: u32 = 1024;

/// Where compiled code is found, or zero while there is none.
#[derive(Default)]
#[repr(transparent)]
pub struct Entry(AtomicUsize);

impl Entry {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Acquire) != 0
    }

    pub fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }

    pub fn clear(&self) {
        self.0.store(0, Ordering::Release);
    }

    /// # Safety
    /// `code` must be the address of a compiled block that outlives every use of this entry, as
    /// must all that its links point to.
    pub unsafe fn set(&self, code: usize) {
        self.0.store(code, Ordering::Release);
    }
}

/// Why compiled code returned, as it says in `edx`. A number comes with it in `eax`.
#[derive(Clone, Copy)]
pub enum Status {
    Interpret,
    Barrier,
    Sleep,
    Yield,
    Ended,
    JumpTo,
    Failed,
    /// The block at that node needs the shared area to be [`Context::shared_words`] long.
    Grow,
}

/// Why compiled code returned. Numbers are those of nodes.
pub enum Return {
    /// That block has no code that will take this wave, or the fuel has run out.
    Interpret(u32),
    /// That block can run now.
    Retry(u32),
    Barrier(u32),
    Sleep(u32),
    Yield(u32),
    Ended,
    JumpTo(Location),
    /// The reason is in the machine.
    Failed(Option<Instruction>),
}

/// What compiled code reaches through [`CONTEXT`].
#[repr(C)]
pub struct Context {
    pub windows: *const Window,
    pub lds: Window,
    pub active: u64,
    pub target_pc: u64,
    pub target_mode: u32,
    pub shared_words: u32,
    /// The wave that is running, which [`WAVE_AREA`] follows.
    pub wave: *mut Wave,
    pub last_wave: *mut Wave,
    /// The workgroup's first wave and its area, if that is the one with which the code was entered.
    /// Otherwise this is null.
    pub first_wave: *mut Wave,
    pub first_area: *mut u32,
    /// [`FUEL`], during a call of [`run_helper`].
    pub fuel: i64,
    /// What was taken from it, so that the code would return.
    withheld: i64,
    machine: *mut Machine<'static>,
    failed: Option<Instruction>,
    panic: Option<Box<dyn Any + Send>>,
}

impl Context {
    #[inline]
    fn select_wave(&self, machine: &mut Machine) {
        let bytes = self.wave.addr() - machine.waves.as_ptr().addr();
        machine.file.select_wave(bytes / size_of::<Wave>());
    }

    /// Lends the machine to `work`, and keeps a panic from unwinding into compiled code.
    fn call_back(&mut self, work: impl FnOnce(&mut Machine) -> bool) -> bool {
        // SAFETY: `enter` lent the machine for as long as the context lives, and compiled code
        // touches nothing until this call returns.
        let machine = unsafe { &mut *self.machine };
        self.select_wave(machine);
        catch_unwind(AssertUnwindSafe(|| work(machine))).unwrap_or_else(|panic| {
            self.panic = Some(panic);
            false
        })
    }
}

/// Something whose address is in compiled code.
pub type Pinned = std::pin::Pin<Box<dyn Send + Sync>>;

/// An interpreter step that compiled code calls.
pub struct Helper {
    pub step: Step,
    pub instruction: Option<Instruction>,
}

/// Says whether the step succeeded.
pub extern "C" fn run_helper(context: &mut Context, helper: &Helper) -> bool {
    profile::spent(Activity::Compiled);
    let (active, mut must_yield) = (context.active, false);
    let succeeded = context.call_back(|machine| {
        machine.active = active;
        let outcome = (helper.step)(machine);
        must_yield = machine.must_yield;
        outcome.is_ok()
    });
    profile::spent(Activity::Helper(helper.instruction.as_ref()));
    if must_yield {
        context.withheld += std::mem::take(&mut context.fuel);
    }
    if !succeeded {
        context.failed = helper.instruction;
    }
    succeeded
}

/// Runs the machine's wave from `entry`, burning `fuel`. `None` if there is no code there.
#[inline]
pub fn enter(entry: &Entry, machine: &mut Machine, fuel: &mut i64) -> Option<Return> {
    let code = Some(entry.0.load(Ordering::Acquire)).filter(|&code| code != 0)?;
    machine.file.reserve_shared(SHARED_WORDS_ASSURED);
    let areas = [Area::Wave, Area::Shared].map(|area| machine.file.area_pointer(area));
    let (waves, first) = (machine.waves.as_mut_ptr_range(), machine.file.selected_wave());
    let mut context = Context {
        wave: waves.start.wrapping_add(first),
        first_wave: if first == 0 { waves.start } else { std::ptr::null_mut() },
        first_area: areas[0],
        last_wave: waves.end.wrapping_sub(1),
        windows: machine.memory.translations.windows.as_ptr(),
        lds: machine.memory.lds_window(),
        active: 0,
        target_pc: 0,
        target_mode: 0,
        shared_words: machine.file.shared_words(),
        machine: std::ptr::from_mut(machine).cast(),
        fuel: 0,
        withheld: 0,
        failed: None,
        panic: None,
    };
    // SAFETY: `Entry::set`'s caller keeps the code alive. The code stays inside the machine's waves
    // and their register file, and checks every other access against the context.
    let (status, number) = unsafe { call(code, areas, &mut context, fuel) };
    *fuel += context.withheld;
    context.select_wave(machine);
    let passed = &mut machine.waves[first..machine.file.selected_wave()];
    for wave in passed.iter_mut().filter(|wave| wave.state != State::Ended) {
        wave.state = State::AtBarrier;
    }
    if let Some(panic) = context.panic {
        resume_unwind(panic);
    }
    Some(match status {
        Status::Interpret => Return::Interpret(number),
        Status::Barrier => Return::Barrier(number),
        Status::Sleep => Return::Sleep(number),
        Status::Yield => Return::Yield(number),
        Status::Ended => Return::Ended,
        Status::JumpTo => {
            Return::JumpTo(Location { pc: context.target_pc, mode: context.target_mode })
        }
        Status::Failed => Return::Failed(context.failed),
        Status::Grow => {
            machine.file.reserve_shared(context.shared_words);
            Return::Retry(number)
        }
    })
}

/// # Safety
/// `code` must be a compiled block, and the other arguments what it was compiled to expect.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn call(
    code: usize,
    areas: [*mut u32; 2],
    context: &mut Context,
    fuel: &mut i64,
) -> (Status, u32) {
    use Status::{Barrier, Ended, Failed, Grow, Interpret, JumpTo, Sleep, Yield};
    let (status, number): (u32, u32);
    // SAFETY: the caller's promise; blocks keep to the System V convention, but for
    // the two registers that are saved here.
    unsafe {
        std::arch::asm!(
            "push rbx",
            "push rbp",
            "call rcx",
            "pop rbp",
            "pop rbx",
            "vzeroupper",
            in("rcx") code,
            inout("r12") areas[0] => _,
            in("r13") areas[1],
            in("r14") std::ptr::from_mut(context),
            inout("r15") *fuel,
            lateout("edx") status,
            lateout("eax") number,
            clobber_abi("sysv64"),
        );
    }
    ([Interpret, Barrier, Sleep, Yield, Ended, JumpTo, Failed, Grow][status as usize], number)
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn call(_: usize, _: [*mut u32; 2], _: &mut Context, _: &mut i64) -> (Status, u32) {
    unreachable!("no block is compiled without AVX2")
}
