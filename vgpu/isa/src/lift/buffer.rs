//! Memory reached through a buffer descriptor, which gives its base, stride, size and format.

use super::descriptor::Descriptor;
use super::memory::{atomic, atomic_op, data_bytes, finish_load, stored_words};
use super::step::Words;
use super::{Meaning, Step, entry, image};
use crate::decode::{Generation, Op};
use crate::ir::{Access, Space, Value};

pub fn meaning(op: Op) -> Option<Meaning> {
    Some(match op {
        _ if op.says("format") => image::transfer_formatted,
        _ if op.says("load") => load,
        _ if op.says("store") => store,
        _ if atomic_op(op).is_some() => |s| {
            let bytes = (s.op.source_type().bits() / 8).max(4);
            atomic(s, Buffer::new(s).access(0, bytes as u8));
        },
        _ => return None,
    })
}

/// A descriptor, and where in it each lane points.
pub struct Buffer<'a> {
    s: &'a Step<'a>,
    descriptor: Descriptor<'a>,
    index: Value,
    /// The per-lane offset, without the instruction's and the scalar one.
    offset: Value,
    /// Whether this is the wave's scratch memory, if it can be.
    is_private: Option<Value>,
}

impl<'a> Buffer<'a> {
    pub fn new(s: &'a Step<'a>) -> Self {
        let address = &s.instruction.address;
        let descriptor = Descriptor::of(s);
        let vector =
            |present, word| if present { s.word(address.vector, word) } else { s.constant(0) };
        let index = vector(address.has_index, 0);
        let offset = vector(address.has_offset, address.has_index.into());

        // Only scratch descriptors add the lane's number to the index. Where compilers use them,
        // they get the IR's own scratch access, which is faster and allows any alignment.
        let adds_lane = s.and_bool(s.has_bit(descriptor.words[3], 23), !s.is_gfx1250());
        let may_be_private = s.kernel.uses_scratch()
            && !entry::sets_flat_scratch(s.kernel.target().family())
            && (s.op.says("load") || s.op.says("store"))
            && !(address.has_index || s.op.says("format"));
        match may_be_private {
            true => Self { s, descriptor, index, offset, is_private: Some(adds_lane) },
            false => {
                let index = s.add(index, s.select(adds_lane, s.lane_id(), 0));
                Self { s, descriptor, index, offset, is_private: None }
            }
        }
    }

    fn stride(&self) -> Value {
        let (s, stride) = (self.s, self.descriptor.stride());
        if !s.is_gfx1250() {
            return stride;
        }
        // Two more bits multiply it by 1, 4, 8 or 32.
        let scale = s.field(self.descriptor.words[3], 26, 2, false);
        s.shl(stride, s.and(s.shr(0x5320, s.shl(scale, 2)), 0xf))
    }

    fn scalar_offset(&self) -> Value {
        self.s.word(self.s.instruction.address.scalar_offset, 0)
    }

    fn base(&self) -> Value {
        self.s.add64(self.descriptor.base(), self.s.pack(self.scalar_offset(), 0))
    }

    /// Whether the bytes up to `end`, beyond each lane's offset, are in the buffer.
    fn contains(&self, end: i32) -> Value {
        let (s, records) = (self.s, self.descriptor.records());
        let room = |size| s.sub_or_zero(size, s.constant(end - 1));
        let raw = room(s.sub_or_zero(records, self.scalar_offset()));
        if s.is_gfx1250() {
            // It counts bytes always, checks the place in a record if asked, and trusts a swizzle.
            let place = s.add(s.mul(self.index, self.stride()), self.offset);
            let in_record = room(s.sub_or_zero(self.stride(), self.scalar_offset()));
            let in_record = s.select(s.has_bit(self.descriptor.words[3], 29), in_record, u32::MAX);
            if !s.instruction.address.has_index {
                return s.lt_u(self.offset, s.min_u(raw, in_record));
            }
            let fits = s.and_bool(s.lt_u(place, raw), s.lt_u(self.offset, in_record));
            return s.or_bool(fits, s.has_bit(self.descriptor.words[3], 28));
        }
        // 0 checks the index and the offset in its record, 1 the index, 2 nothing, 3 the offset.
        let check = match s.generation() {
            Generation::Gfx9 if s.instruction.address.has_index => {
                s.select(s.eq(self.stride(), 0), 3, 1)
            }
            Generation::Gfx9 => s.constant(3),
            _ => s.field(self.descriptor.words[3], 28, 2, false),
        };
        let unlimited = s.select(s.eq(records, 0), 0, u32::MAX);
        let structured = s.select(s.eq(check, 0), room(self.stride()), unlimited);
        let offset_fits = s.lt_u(self.offset, s.select(s.eq(check, 3), raw, structured));
        s.and_bool(offset_fits, s.or_bool(s.le_u(2, check), s.lt_u(self.index, records)))
    }

    /// The distance from the base to the word that lies `at` so far into each lane's data.
    fn place(&self, at: i32) -> Value {
        let (s, address) = (self.s, &self.s.instruction.address);
        if s.is_gfx1250() {
            return self.place_on_gfx1250(at);
        }
        // A swizzled buffer interleaves the words of 2^shift records.
        let swizzle_at = if s.generation() < Generation::Gfx11 { 31 } else { 30 };
        let is_swizzled = s.ne(s.shr(self.descriptor.words[1], swizzle_at), 0);
        let shift =
            s.select(is_swizzled, s.add(s.field(self.descriptor.words[3], 21, 2, false), 3), 0);
        let group = s.shr(self.index, shift);
        let offset = s.add(self.offset, address.offset);
        let word = s.shl(s.add(s.mul(group, self.stride()), s.and(offset, !3)), shift);
        let within = s.add(s.shl(s.sub(self.index, s.shl(group, shift)), 2), s.and(offset, 3));
        s.add(s.add(word, within), s.shl(at, shift))
    }

    /// Here a swizzle interleaves 32 records, 16 bytes at a time.
    fn place_on_gfx1250(&self, at: i32) -> Value {
        let (s, address) = (self.s, &self.s.instruction.address);
        let offset = s.add(self.offset, address.offset + at);
        if !address.has_index {
            return offset;
        }
        let piece = s.add(s.mul(s.shr(self.index, 5), self.stride()), s.and(offset, !15));
        let within = s.or(s.shl(s.and(self.index, 31), 4), s.and(offset, 15));
        let plain = s.add(s.mul(self.index, self.stride()), offset);
        s.select(s.has_bit(self.descriptor.words[3], 28), s.add(s.shl(piece, 5), within), plain)
    }

    /// The address of each lane's data, and whether that starts inside the buffer.
    pub fn locate(&self) -> (Value, Value) {
        let address = self.s.add64(self.base(), self.s.pack(self.place(0), 0));
        (address, self.contains(self.s.instruction.address.offset + 1))
    }

    /// The `bytes` that lie `at` so far into each lane's data, unless the buffer is private.
    fn access(&self, at: i32, bytes: u8) -> Access {
        let (s, address) = (self.s, &self.s.instruction.address);
        let is_inside = self.contains(address.offset + at + i32::from(bytes));
        let is_public = self.is_private.map_or(s.constant(true), |private| s.not_bool(private));
        let enabled = Some(s.and_bool(is_inside, is_public));
        let access = Access::new(Space::GlobalFrom(self.base()), self.place(at), 0);
        Access { enabled, coherent: address.coherent, ..access }
    }

    fn private_access(&self) -> Option<Access> {
        let offset = self.s.instruction.address.offset;
        let access = Access::new(Space::Scratch(self.base()), self.offset, offset);
        self.is_private.map(|is_private| Access { enabled: Some(is_private), ..access })
    }
}

/// Each word is checked against the buffer's size, and swizzled, on its own.
fn load(s: &Step) {
    let (buffer, bytes) = (Buffer::new(s), data_bytes(s));
    let word = |at| s.load(buffer.access(at, bytes.min(4)), bytes.min(4))[0];
    let mut words: Words = (0..bytes.into()).step_by(4).map(word).collect();
    if let Some(access) = buffer.private_access() {
        for (word, private) in words.iter_mut().zip(s.load(access, bytes)) {
            *word = s.or(*word, private);
        }
    }
    finish_load(s, words);
}

fn store(s: &Step) {
    let (buffer, bytes, words) = (Buffer::new(s), data_bytes(s), stored_words(s));
    if words.is_empty() {
        return s.refuse("only loads can be directed to LDS");
    }
    for (&word, at) in words.iter().zip((0..).step_by(4)) {
        s.store(buffer.access(at, bytes.min(4)), bytes.min(4), &[word]);
    }
    if let Some(access) = buffer.private_access() {
        s.store(access, bytes, &words);
    }
}
