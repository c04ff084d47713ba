//! The AVX2 instructions for the higher operations.

use iced_x86::Code::*;
use wavehost_isa::ir::{Compound, Dot, Elements, Op};

use super::vector::Vectors;
use crate::jit::x86::Temp;

/// Whether a higher operation has instructions of its own, and so is not to be expanded.
pub fn claims(op: &Op) -> bool {
    match *op {
        Op::Compound(Compound::Dot(dot), _) => dot.width == 8,
        Op::Compound(Compound::Product(_), _) => true,
        _ => false,
    }
}

impl Vectors {
    pub fn compound(&mut self, compound: Compound, operands: &[Temp]) -> Temp {
        match compound {
            Compound::Dot(dot) => {
                let sum = self.dot_bytes(dot, [operands[0], operands[1]]);
                self.add(sum, operands[2])
            }
            _ => unreachable!("{compound:?} is a call, or is expanded"),
        }
    }

    fn dot_bytes(&mut self, dot: Dot, words: [Temp; 2]) -> Temp {
        let [a, b] = [0, 1].map(|n| self.widen_bytes(words[n], dot.elements[n]));
        let [even, odd] = [0, 1].map(|n| self.op(VEX_Vpmaddwd_ymm_ymm_ymmm256, a[n], b[n]));
        self.add(even, odd)
    }

    /// The even bytes and the odd ones, in 16 bits each.
    fn widen_bytes(&mut self, word: Temp, elements: Elements) -> [Temp; 2] {
        if elements == Elements::Signed {
            let ones = self.splat(0x0001_0001);
            let even = self.op(VEX_Vpmaddubsw_ymm_ymm_ymmm256, ones, word);
            return [even, self.with_immediate(VEX_Vpsraw_ymm_ymm_imm8, word, 8)];
        }
        let low_bytes = self.splat(0x00ff_00ff);
        [self.and(word, low_bytes), self.with_immediate(VEX_Vpsrlw_ymm_ymm_imm8, word, 8)]
    }
}
