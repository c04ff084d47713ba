//! The checks of uniform addresses. They are all that stands between a direct access and the host's
//! memory.

use std::mem::offset_of;

use iced_x86::Code::*;
use wavehost_compiler::specialize::{Domain, Region};
use wavehost_engine::AccessKind;
use wavehost_isa::ir::{Op, Primitive, Value};

use super::scalar;
use super::state::Selector;
use crate::file::Slot;
use crate::interpreter::Step;
use crate::jit::runtime::Context;
use crate::jit::target::Spot;
use crate::jit::x86::Operand::{self, At, Field, Read};
use crate::jit::x86::codes::{STORE_8, STORE_16, STORE_32};
use crate::jit::x86::{Class, Condition, Flags, Home, Temp, Translation, View};
use crate::memory::{Site, Window};

impl Selector<'_> {
    /// Where a region's anchor is on the host. The first call checks the region's bounds.
    pub(super) fn region(&mut self, number: usize) -> Spot {
        if let Some(anchor) = self.anchors[number] {
            return anchor;
        }
        assert!(self.may_decline, "every region is checked before the first effect");
        let Region { domain, anchor, ref reach, pc, .. } = self.plan.regions[number];
        let (start, size) = (self.plus(anchor, reach.start), reach.end - reach.start);
        let end = match domain {
            Domain::Lds => {
                let (x, field) =
                    (&mut self.x.listing, |offset| Field(offset_of!(Context, lds) + offset));
                let end = x.produce(Lea_r64_m, Class::Quad, &[At(start, size)]);
                x.compare(Cmp_r64_rm64, &[Read(end, View::Quad), field(offset_of!(Window, size))]);
                x.decline_if(Condition::Above);
                x.update(Add_r64_rm64, Class::Quad, end, &[field(offset_of!(Window, host))])
            }
            Domain::Global { for_writing } => {
                let site = self
                    .sites
                    .at(pc, if for_writing { AccessKind::Write } else { AccessKind::Read });
                self.translate(start, size, site, self.desk.refill(site, size as u32), None)
            }
        };
        *self.anchors[number].insert(Spot(end, -reach.end))
    }

    fn plus(&mut self, address: Value, offset: i32) -> Temp {
        let (address, x) = (self.scalar(address), &mut self.x.listing);
        let (class, offset) = (x.class(address), i64::from(offset) as u64);
        let number = x.define(class, Home::Immediate(offset));
        if offset == 0 {
            address
        } else {
            scalar::arithmetic(x, Primitive::Add, class, address, number)
        }
    }

    pub(super) fn windows(&mut self) -> Temp {
        *self.windows.get_or_insert_with(|| {
            self.x.listing.define(Class::Quad, Home::Context(offset_of!(Context, windows)))
        })
    }

    /// Where some bytes end on the host.
    fn translate(
        &mut self,
        address: Temp,
        size: i32,
        site: Site,
        miss: Step,
        blamed: Option<Value>,
    ) -> Temp {
        let (windows, window) = (self.windows(), site.index() * size_of::<Window>());
        let (helper, exchange) = (self.pin_helper(miss, blamed), self.desk.exchange);
        self.x.listing.translate(Translation {
            address,
            size,
            windows,
            window,
            helper,
            exchange,
            is_guard: self.may_decline,
        })
    }

    pub(super) fn load_scalar(&mut self, load: Value) {
        let Op::LoadScalar { address, offset, bytes } = self.block[load].op else { unreachable!() };
        let spot = match self.plan.direct.get(&load).and_then(|direct| direct.lanes[0]) {
            Some((region, offset)) => self.region(region).offset(offset),
            None => {
                let (start, site) =
                    (self.plus(address, offset), self.site_of(load, AccessKind::Read));
                let miss = match self.may_decline {
                    true => self.desk.refill(site, bytes.into()),
                    false => self.desk.load_scalar(site, bytes.into()),
                };
                Spot(self.translate(start, bytes.into(), site, miss, Some(load)), -i32::from(bytes))
            }
        };
        if bytes >= 4 && self.plan.direct.contains_key(&load) {
            self.scalar_spots.insert(load, spot);
            return;
        }
        let code = match bytes {
            1 => Movzx_r32_rm8,
            2 => Movzx_r32_rm16,
            _ => Mov_r32_rm32,
        };
        let word = |at| self.x.listing.produce(code, Class::Word, &[spot.plus(at).operand()]);
        let words = (0..bytes.into()).step_by(4).map(word).collect();
        self.loaded.insert((load, 0), words);
    }

    /// The words of a direct load are fetched one by one, but all before the first store.
    pub(super) fn scalar_part(&mut self, whole: Value, word: usize) -> Temp {
        match self.scalar_spots.get(&whole) {
            Some(spot) => {
                self.x.listing.produce(Mov_r32_rm32, Class::Word, &[spot.plus(4 * word).operand()])
            }
            None => self.loaded[&(whole, 0)][word],
        }
    }

    /// Kernels begin by loading their arguments, which mostly go straight to registers.
    pub(super) fn copy_scalars(&mut self) {
        let mut copies = std::mem::take(&mut self.copies);
        copies.sort_by_key(|(register, _)| register.0);
        let copies = Vec::from_iter(copies.into_iter().map(|(register, word)| {
            (
                Slot::scalar(register),
                self.in_memory(word).expect("nothing has been stored since"),
                word,
            )
        }));
        for mut run in copies.chunk_by(|a, b| (a.0.plus(1), a.1.plus(4)) == (b.0, b.1)) {
            while let Some(&(to, from, word)) = run.first() {
                let words =
                    run.split_off(..1 << run.len().min(8).ilog2()).expect("no more than there are");
                if words.len() == 1 {
                    self.x.listing.put(self.scalar(word), to);
                    continue;
                }
                words.iter().for_each(|&(slot, ..)| self.x.listing.overwrite(slot));
                let vector = self.x.load_bytes(from, 4 * words.len());
                let (code, view) =
                    [(STORE_8, View::Xmm), (STORE_16, View::Xmm), (STORE_32, View::Ymm)]
                        [words.len().ilog2() as usize - 1];
                self.x.listing.emit(code, &[Operand::Slot(to), Read(vector, view)], Flags::Ignored);
            }
        }
    }
}
