//! The checks with which a block begins. They are all that stands between a direct access and the
//! host's memory.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU32, Ordering};

use iced_x86::Code::*;
use wavehost_isa::ir::{Primitive, Value};

use super::{Selector, scalar};
use crate::jit::SLICE;
use crate::jit::runtime::Context;
use crate::jit::speculate::{Domain, Guard, Plan};
use crate::jit::x86::Operand::{At, Field, Read};
use crate::jit::x86::{Class, Condition, Escape, Home, Listing, Temp, View};
use crate::memory::{Site, Window};

/// The first of as many site numbers as the plan needs.
pub fn claim_sites(plan: &Plan, sites: &AtomicU32) -> u32 {
    let global = plan.regions.iter().filter(|region| region.domain != Domain::Lds);
    sites.fetch_add(global.map(|region| region.anchors.len() as u32).sum(), Ordering::Relaxed)
}

impl Selector<'_> {
    pub(super) fn check_guards(&mut self) {
        let mut strays = None;
        for &guard in &self.plan.guards {
            match guard {
                Guard::Holds(condition) => {
                    let holds = self.test(condition);
                    self.x.listing.escape_if(!holds, Escape::Decline);
                }
                Guard::Steps { value, stride } => strays = self.add_strays(strays, value, stride),
                Guard::Matches { value, constant } => {
                    for slice in 0..self.slices {
                        let expected = self.word(constant, slice);
                        strays = self.add_differences(strays, value, slice, expected);
                    }
                }
            }
        }
        if let Some(strays) = strays {
            self.x.listing.compare(VEX_Vptest_ymm_ymmm256, &[Read(strays, View::Ymm); 2]);
            self.x.listing.escape_if(Condition::NotEqual, Escape::Decline);
        }
        for (number, region) in self.plan.regions.iter().enumerate() {
            (0..region.anchors.len()).for_each(|run| _ = self.pointer(number, run));
        }
    }

    /// Adds to `strays` the bits in which lanes differ from what the first of their run implies.
    fn add_strays(&mut self, mut strays: Option<Temp>, value: Value, stride: i32) -> Option<Temp> {
        let slices_in_run = self.plan.run / SLICE;
        for first in (0..self.slices).step_by(slices_in_run) {
            let start = self.word(value, first);
            let start = self.x.unary_narrow(VEX_Vpbroadcastd_ymm_xmmm32, start);
            for slice in 0..slices_in_run {
                let mut expected = start;
                if stride != 0 {
                    let steps =
                        self.x.table(|lane| ((slice * SLICE + lane) as i32 * stride) as u32);
                    expected = self.x.op(VEX_Vpaddd_ymm_ymm_ymmm256, start, steps);
                }
                strays = self.add_differences(strays, value, first + slice, expected);
            }
        }
        strays
    }

    fn add_differences(
        &mut self,
        strays: Option<Temp>,
        value: Value,
        slice: usize,
        expected: Temp,
    ) -> Option<Temp> {
        let actual = self.word(value, slice);
        let differing = self.x.xor(actual, expected);
        Some(strays.map_or(differing, |strays| self.x.or(strays, differing)))
    }

    /// The host address of the first byte that one run of a region reaches, bounds-checked.
    pub(super) fn pointer(&mut self, region: usize, run: usize) -> Temp {
        let anchors = &self.plan.regions[region].anchors;
        let run = anchors.iter().position(|&anchor| anchor == anchors[run]).unwrap_or(run);
        if let Some(&pointer) = self.pointers.get(&(region, run)) {
            return pointer;
        }
        let (domain, reach) = (self.plan.regions[region].domain, &self.plan.regions[region].reach);
        let (anchor, x) = (self.scalar(anchors[run]), &mut self.x.listing);
        let plus = |x: &mut Listing, class, temp, number: i32| {
            let number = x.define(class, Home::Immediate(i64::from(number) as u64));
            scalar::arithmetic(x, Primitive::Add, class, temp, number)
        };
        let class = x.class(anchor);
        let start = if reach.start == 0 { anchor } else { plus(x, class, anchor, reach.start) };
        let size = reach.end - reach.start;
        let end_of = |x: &mut Listing, start| x.produce(Lea_r64_m, Class::Quad, &[At(start, size)]);

        let pointer = match domain {
            Domain::Lds => {
                let (end, limit) = (end_of(x, start), Field(offset_of!(Context, lds_size)));
                x.compare(Cmp_r64_rm64, &[Read(end, View::Quad), limit]);
                x.escape_if(Condition::Above, Escape::Decline);
                x.update(Add_r64_rm64, Class::Quad, start, &[Field(offset_of!(Context, lds))])
            }
            Domain::Global(access) => {
                let site = Site::new(access, self.next_site);
                self.next_site = self.next_site.wrapping_add(1);
                let windows = x.define(Class::Quad, Home::Context(offset_of!(Context, windows)));
                let field = |offset: usize| {
                    At(windows, (site.index() * size_of::<Window>() + offset) as i32)
                };
                let refill = Escape::Refill { address: start, site, size: size as u32 };

                let window_start = [field(offset_of!(Window, start))];
                let distance = x.update(Sub_r64_rm64, Class::Quad, start, &window_start);
                // Checking the distance too keeps the end from wrapping round into range.
                for edge in [distance, end_of(x, distance)] {
                    let operands = [Read(edge, View::Quad), field(offset_of!(Window, size))];
                    x.compare(Cmp_r64_rm64, &operands);
                    x.escape_if(Condition::Above, refill);
                }
                x.update(Add_r64_rm64, Class::Quad, distance, &[field(offset_of!(Window, host))])
            }
        };
        self.pointers.insert((region, run), pointer);
        pointer
    }
}
