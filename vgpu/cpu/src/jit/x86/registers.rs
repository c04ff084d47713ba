//! The registers that temporaries may have, and how each kind is named, loaded and stored.

use iced_x86::{Code, Register};

use super::assembler::Argument;
use super::codes::{LOAD, STORE, Width};
use super::listing::{Class, View};
use crate::file::{Area, Slot};
use crate::jit::runtime::{SHARED_AREA, WAVE_AREA};

/// The general registers come first, then the masks, then the vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number(pub usize);

/// A bit for each [`Number`].
pub type Set = u64;

pub const COUNT: usize = 64;
const FIRST_MASK: usize = 16;
const FIRST_VECTOR: usize = 32;
/// RBX and RBP.
pub const KEPT_BY_CALLS: Set = 0b10_1000;

pub fn members(set: Set) -> impl Iterator<Item = Number> {
    wavehost_compiler::specialize::lanes_in(set).map(Number)
}

pub fn bank(class: Class, width: Width) -> Set {
    match class {
        Class::Word | Class::Quad => 0b1111_1100_0111 | KEPT_BY_CALLS,
        // K0 cannot mask an instruction.
        Class::Mask => 0b1111_1110 << FIRST_MASK,
        Class::Vector => ((1 << width.registers()) - 1) << FIRST_VECTOR,
    }
}

impl Number {
    pub fn bit(self) -> Set {
        1 << self.0
    }

    /// The class that fills it.
    pub fn class(self) -> Class {
        match self.0 {
            ..FIRST_MASK => Class::Quad,
            FIRST_MASK..FIRST_VECTOR => Class::Mask,
            _ => Class::Vector,
        }
    }

    pub fn name(self, view: View, width: Width) -> Register {
        let (first, number) = (self.0 as u32, (self.0 % FIRST_VECTOR) as u32);
        match (view, width) {
            (View::Byte, _) if first < 4 => Register::AL + first,
            (View::Byte, _) => Register::SPL + (first - 4),
            (View::Short, _) => Register::AX + first,
            (View::Word, _) => Register::EAX + first,
            (View::Quad, _) => Register::RAX + first,
            (View::Mask, _) => Register::K0 + (first - FIRST_MASK as u32),
            (View::Xmm, _) | (View::Half, Width::Ymm) => Register::XMM0 + number,
            (View::Ymm | View::Half, _) | (View::Vector, Width::Ymm) => Register::YMM0 + number,
            (View::Vector, Width::Zmm) => Register::ZMM0 + number,
        }
    }
}

/// The instruction that loads or copies a register, and the one that stores it.
pub fn moves(class: Class, width: Width) -> [Code; 2] {
    match class {
        Class::Word => [Code::Mov_r32_rm32, Code::Mov_rm32_r32],
        Class::Quad => [Code::Mov_r64_rm64, Code::Mov_rm64_r64],
        Class::Mask => [Code::VEX_Kmovw_kr_km16, Code::VEX_Kmovw_m16_kr],
        Class::Vector => [LOAD, STORE].map(|it| it.encoding(width)),
    }
}

pub fn in_file(slot: Slot) -> Argument {
    let area = if slot.area == Area::Wave { WAVE_AREA } else { SHARED_AREA };
    Argument::at(area, i64::from(slot.offset) * 4)
}
