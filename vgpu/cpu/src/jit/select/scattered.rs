//! Accesses whose addresses are not known until they run.
//!
//! A slice's addresses are checked against the site's window together, and turned into host
//! pointers, which the lanes then follow one by one. A lane that takes no part is pointed somewhere
//! harmless, so there is one branch, and it is taken only if a lane misses the window.

use std::mem::offset_of;

use iced_x86::Code::*;
use smallvec::{SmallVec, smallvec};
use wavehost_compiler::specialize::{Plan, lanes_in};
use wavehost_engine::AccessKind;
use wavehost_isa::ir::{Access, AtomicOp, Op, Primitive as P, Shape, Space, Type, Value};

use super::scalar;
use super::state::{Selector, Words};
use crate::file::Slot;
use crate::jit::misses::{Action, Scattered};
use crate::jit::runtime::Context;
use crate::jit::target::{Logic, Slice, Spot};
use crate::jit::x86::Operand::{self, At, Field, Read};
use crate::jit::x86::codes::*;
use crate::jit::x86::{Class, Condition, Flags, Home, Temp, View};
use crate::memory::{Request, Window};

static ZEROS: [u32; 4] = [0; 4];

/// The arithmetic of an atomic that needs no more than that in LDS.
fn arithmetic_of(op: AtomicOp) -> Option<P> {
    Some(match op {
        AtomicOp::Add => P::Add,
        AtomicOp::Sub => P::Sub,
        AtomicOp::And => P::And,
        AtomicOp::Or => P::Or,
        AtomicOp::Xor => P::Xor,
        _ => return None,
    })
}

pub fn handles(plan: &Plan, value: Value) -> bool {
    let has_a_window =
        |access: Access| !matches!(access.space, Space::Scratch(_)) && !plan.mixed.contains(&value);
    match plan.block[value].op {
        Op::Load { access, .. } => has_a_window(access) && !access.coherent,
        Op::Store { access, .. } => has_a_window(access),
        Op::Atomic { access, op, .. } => {
            access.space == Space::Lds
                && plan.block[value].ty == Type::B32
                && arithmetic_of(op).is_some()
        }
        _ => false,
    }
}

impl Selector<'_> {
    pub(super) fn load_scattered(
        &mut self,
        load: Value,
        access: Access,
        bytes: usize,
        slice: usize,
    ) -> Words {
        let pointers = self.point(load, access, bytes, Action::Load, slice);
        let spots = |at| {
            SmallVec::<[_; 16]>::from_iter(pointers.iter().map(|&it| Some(Spot(it?, 0).plus(at))))
        };
        let words = match bytes {
            8 | 16 => self.x.load_rows(&spots(0), bytes),
            _ => (0..bytes)
                .step_by(4)
                .map(|at| self.x.load_words(&spots(at), bytes.min(4)))
                .collect(),
        };
        let enabled = self.enabled(access, slice);
        let is_known = self.x.known_truth(enabled).is_some();
        words
            .into_iter()
            .map(|word| if is_known { self.x.zero_unless(enabled, word) } else { word })
            .collect()
    }

    pub(super) fn store_scattered(
        &mut self,
        store: Value,
        access: Access,
        bytes: usize,
        words: &[Temp],
        slice: usize,
    ) {
        let data = self.hand_over(words);
        let pointers = self.point(store, access, bytes, Action::Store, slice);
        for (pointer, data) in
            pointers.into_iter().zip(data).filter_map(|(it, data)| Some((it?, data)))
        {
            for (at, size) in
                if bytes == 12 { [(0, 8), (8, 4)].to_vec() } else { [(0, bytes)].to_vec() }
            {
                let (from, x) = (Operand::Slot(data.plus(at / 4)), &mut self.x.listing);
                let (code, view, temp) = match size {
                    1 => (
                        Mov_rm8_r8.into(),
                        View::Byte,
                        x.produce(Mov_r32_rm32, Class::Word, &[from]),
                    ),
                    2 => (
                        Mov_rm16_r16.into(),
                        View::Short,
                        x.produce(Mov_r32_rm32, Class::Word, &[from]),
                    ),
                    4 => (
                        Mov_rm32_r32.into(),
                        View::Word,
                        x.produce(Mov_r32_rm32, Class::Word, &[from]),
                    ),
                    8 => (
                        Mov_rm64_r64.into(),
                        View::Quad,
                        x.produce(Mov_r64_rm64, Class::Quad, &[from]),
                    ),
                    _ => (
                        STORE_16,
                        View::Xmm,
                        x.produce_as(LOAD_16, Class::Vector, View::Xmm, &[from]),
                    ),
                };
                x.emit(code, &[At(pointer, at as i32), Read(temp, view)], Flags::Ignored);
            }
        }
    }

    pub(super) fn update_scattered(&mut self, atomic: Value, slice: usize) -> Temp {
        let Op::Atomic { access, op, data: operand, .. } = self.block[atomic].op else {
            unreachable!()
        };
        let (primitive, word) =
            (arithmetic_of(op).expect("others are helpers"), self.word(operand, slice));
        let (data, is_used) = (self.hand_over(&[word]), self.block.uses(atomic));
        let pointers = self.point(atomic, access, 4, Action::Update(op), slice);
        for (pointer, data) in
            pointers.into_iter().zip(data).filter_map(|(it, data)| Some((it?, data)))
        {
            let operand = match self.block[operand].shape {
                Shape::Uniform => self.scalar(operand),
                Shape::Lanes => self.x.listing.define(Class::Word, Home::File(data)),
            };
            let old = self.x.listing.produce(Mov_r32_rm32, Class::Word, &[At(pointer, 0)]);
            let new = scalar::arithmetic(&mut self.x.listing, primitive, Class::Word, old, operand);
            self.write(At(pointer, 0), Class::Word, new);
            if is_used {
                self.write(Operand::Slot(data), Class::Word, old);
            }
        }
        let (old, enabled) =
            (self.x.produce(LOAD, &[Operand::Slot(self.desk.data)]), self.enabled(access, slice));
        self.x.zero_unless(enabled, old)
    }

    /// Where each lane's words are, when rows of so many are laid one after another.
    fn slots_in_rows(&self, first: Slot, words: usize) -> SmallVec<[Slot; 16]> {
        let (lanes, places) = (self.x.lanes(), self.x.places_in_rows(words));
        places[..lanes]
            .iter()
            .map(|(row, piece)| first.plus((row * lanes + piece * words) as u32))
            .collect()
    }

    fn write_rows(&mut self, first: Slot, rows: &[Temp]) {
        for (number, &row) in rows.iter().enumerate() {
            let to = Operand::Slot(self.slice_of(first, number));
            self.x.listing.emit(STORE, &[to, Read(row, View::Vector)], Flags::Ignored);
        }
    }

    /// Puts the lanes' data on the desk, and says where each one's is.
    fn hand_over(&mut self, words: &[Temp]) -> SmallVec<[Slot; 16]> {
        let mut words = Words::from_slice(words);
        words.resize(words.len().next_power_of_two(), words[0]);
        let rows = self.x.rows_of(&words);
        self.write_rows(self.desk.data, &rows);
        self.slots_in_rows(self.desk.data, words.len())
    }

    /// A host pointer for each lane that may take part. They last until the next call.
    fn point(
        &mut self,
        value: Value,
        access: Access,
        bytes: usize,
        action: Action,
        slice: usize,
    ) -> SmallVec<[Option<Temp>; 16]> {
        let enabled = self.enabled(access, slice);
        let known = self.x.known_truth(enabled);
        let mut pointers = smallvec![None; self.x.lanes()];
        if known == Some(0) {
            return pointers;
        }
        let site = self.site_of(
            value,
            if action == Action::Load { AccessKind::Read } else { AccessKind::Write },
        );
        let windows = self.windows();
        let [start, size, host] =
            [offset_of!(Window, start), offset_of!(Window, size), offset_of!(Window, host)].map(
                |offset| match access.space {
                    Space::Lds => Field(offset_of!(Context, lds) + offset),
                    _ => At(windows, (site.index() * size_of::<Window>() + offset) as i32),
                },
            );
        let [start, host] = [start, host].map(|field| self.x.produce(VPBROADCASTQ, &[field]));
        let (distances, limit) =
            (self.distances(access, start, slice), self.limit(access, size, bytes));

        let x = &mut self.x;
        let outside = if access.space == Space::Lds { P::LeU } else { P::LeU64 };
        let [misses, _] = x.apply(outside, [limit, distances, distances]);
        let misses = x.combine(Logic::And, misses, enabled);
        let mut rows = x.join(distances).map(|distance| x.op(VPADDQ, distance, host));
        if known.is_none() {
            let harmless = match action {
                Action::Load => x.splat64(ZEROS.as_ptr().expose_provenance() as u64),
                _ => {
                    let spare = x.listing.produce(
                        Lea_r64_m,
                        Class::Quad,
                        &[Operand::Slot(self.desk.spare)],
                    );
                    x.listing.broadcast(spare)
                }
            };
            rows = x.target.select_rows(x, enabled, rows, [harmless; 2]);
            let bits = x.bits(enabled, Class::Word);
            self.write(Operand::Slot(self.desk.exchange), Class::Word, bits);
        }
        self.write_rows(self.desk.pointers, &rows);
        if let Space::Flat(scratch) = access.space {
            self.write(Operand::Slot(self.desk.scratch), Class::Quad, self.scalar(scratch));
        }

        let slots = self.slots_in_rows(self.desk.pointers, 2);
        let miss = self.desk.move_lanes(Scattered {
            request: Request {
                space: access.space,
                offset: access.offset,
                bytes: bytes as u32,
                site,
            },
            action,
            first_lane: (slice * self.x.lanes()) as u32,
            lanes: known,
            pointers: slots.clone(),
            data: self.slots_in_rows(self.desk.data, bytes.div_ceil(4).next_power_of_two()),
        });
        let (helper, has_missed) =
            (self.pin_helper(miss, Some(value)), self.x.target.any(&mut self.x, misses));
        self.x.listing.detour_if(has_missed, helper);
        for lane in
            lanes_in(known.map_or(u64::MAX, u64::from)).take_while(|&lane| lane < slots.len())
        {
            pointers[lane] = Some(self.x.listing.define(Class::Quad, Home::File(slots[lane])));
        }
        pointers
    }

    /// The least distance into a window of this `size` from which so many bytes do not fit.
    fn limit(&mut self, access: Access, size: Operand, bytes: usize) -> Slice {
        if let Some(&limit) = self.lds_limits.get(&bytes).filter(|_| access.space == Space::Lds) {
            return limit;
        }
        let x = &mut self.x.listing;
        let (size, excess) = (
            x.produce(Mov_r64_rm64, Class::Quad, &[size]),
            x.define(Class::Quad, Home::Immediate(bytes as u64 - 1)),
        );
        let larger = scalar::first_if(x, Condition::Above, size, excess);
        let limit = scalar::arithmetic(x, P::Sub, Class::Quad, larger, excess);
        if access.space == Space::Lds {
            let limit = scalar::low(x, limit);
            return *self.lds_limits.entry(bytes).or_insert([x.broadcast(limit); 2]);
        }
        let row = x.broadcast(limit);
        self.x.split([row; 2])
    }

    /// How far each lane's address is from the `start` of its window.
    fn distances(&mut self, access: Access, start: Temp, slice: usize) -> Slice {
        let (address, zero) = (self.slice(access.address, slice), self.x.splat(0));
        let (address, mut origin) = match access.space {
            Space::Lds => {
                let offset = self.x.splat(access.offset as u32);
                let address =
                    if access.offset == 0 { address[0] } else { self.x.add(address[0], offset) };
                return [address, zero];
            }
            Space::GlobalFrom(base) => {
                let base = self.slice(base, slice);
                let [base, _] = self.x.join(base);
                ([address[0], zero], self.x.op(VPSUBQ, start, base))
            }
            _ => (address, start),
        };
        if access.offset != 0 {
            let offset = self.x.splat64(access.offset as u64);
            origin = self.x.op(VPSUBQ, origin, offset);
        }
        let rows = self.x.join(address).map(|row| self.x.op(VPSUBQ, row, origin));
        self.x.split(rows)
    }
}
