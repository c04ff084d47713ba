//! Makes a closure into a step, compiled for the host's vector instructions.

use wavehost_isa::WaveSize;

use crate::host::Avx2;
use crate::machine::{Machine, Outcome};

pub type Step = Box<dyn Fn(&mut Machine<'_>) -> Outcome + Send + Sync>;

/// What a step does for one row.
pub trait RowBody<T>: Fn(&mut Machine<'_>, usize) -> T + Clone + Send + Sync + 'static {}
impl<T, F: Fn(&mut Machine<'_>, usize) -> T + Clone + Send + Sync + 'static> RowBody<T> for F {}

/// The instructions that steps are compiled to, and the lanes that they work on.
#[derive(Clone, Copy, Debug)]
pub struct Simd {
    pub avx2: Option<Avx2>,
    pub wave_size: WaveSize,
}

impl Simd {
    /// `body` must be `#[inline(always)]`, or it is compiled apart, for the baseline processor.
    pub fn step(self, body: impl Fn(&mut Machine<'_>) -> Outcome + Send + Sync + 'static) -> Step {
        #[cfg(target_arch = "x86_64")]
        if self.avx2.is_some() {
            #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
            fn with_avx2(
                body: impl Fn(&mut Machine<'_>) -> Outcome + Send + Sync + 'static,
            ) -> Step {
                // A closure takes on the features of the function that it is written in.
                Box::new(move |machine| body(machine))
            }
            // SAFETY: an `Avx2` exists only on a host with these features.
            return unsafe { with_avx2(body) };
        }
        Box::new(body)
    }

    /// Makes steps that do `body` for one row. A loop over the rows inside a step would cost more.
    pub fn row(self, body: impl RowBody<Outcome>) -> impl Fn(usize) -> Step {
        move |row| {
            let body = body.clone();
            self.step(
                #[inline(always)]
                move |machine| body(machine, row),
            )
        }
    }

    /// Makes steps that try `body` for one row, and take another step if it gives up.
    pub fn try_row(self, body: impl RowBody<Option<()>>) -> impl Fn(usize, Step) -> Step {
        move |row, otherwise| {
            let body = body.clone();
            self.step(
                #[inline(always)]
                move |machine| body(machine, row).map_or_else(|| otherwise(machine), Ok),
            )
        }
    }

    /// Joins the steps for the rows of a plane.
    pub fn rows(self, step_for: impl Fn(usize) -> Step) -> Step {
        match self.wave_size {
            WaveSize::Wave32 => step_for(0),
            WaveSize::Wave64 => in_turn(step_for(0), step_for(1)),
        }
    }

    pub fn each_row(self, body: impl RowBody<Outcome>) -> Step {
        self.rows(self.row(body))
    }
}

pub fn in_turn(first: Step, second: Step) -> Step {
    Box::new(move |machine| first(machine).and_then(|()| second(machine)))
}

/// A step that is not worth compiling twice, and cannot fail.
pub fn rare(body: impl Fn(&mut Machine<'_>) + Send + Sync + 'static) -> Step {
    Box::new(move |machine| {
        body(machine);
        Ok(())
    })
}
