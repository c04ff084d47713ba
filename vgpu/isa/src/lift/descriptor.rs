//! The fields that every buffer descriptor has. gfx1250 lays them out anew, for longer addresses.

use super::Step;
use crate::ir::Value;

#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    s: &'a Step<'a>,
    pub words: [Value; 4],
}

impl<'a> Descriptor<'a> {
    pub fn of(s: &'a Step<'a>) -> Self {
        Self { s, words: [0, 1, 2, 3].map(|word| s.word(s.instruction.address.base, word)) }
    }

    pub fn base(self) -> Value {
        let Self { s, words: [low, high, ..] } = self;
        s.pack(low, s.field(high, 0, if s.is_gfx1250() { 25 } else { 16 }, false))
    }

    /// gfx1250 has 45 bits for this. More than 32 count as the most that an offset can reach.
    pub fn records(self) -> Value {
        let Self { s, words: [_, lowest, middle, highest] } = self;
        if !s.is_gfx1250() {
            return middle;
        }
        let beyond = s.or(s.shr(middle, 25), s.and(highest, 0x3f));
        s.select(s.eq(beyond, 0), s.or(s.shr(lowest, 25), s.shl(middle, 7)), u32::MAX)
    }

    pub fn stride(self) -> Value {
        let Self { s, words } = self;
        if s.is_gfx1250() {
            s.field(words[3], 12, 14, false)
        } else {
            s.field(words[1], 16, 14, false)
        }
    }
}
