//! The instructions for the higher operations.

use wavehost_isa::ir::{Compound, Dot, Elements, Op};

use crate::jit::target::Vectors;
use crate::jit::x86::Temp;
use crate::jit::x86::codes::*;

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
        let [even, odd] = [0, 1].map(|n| self.op(VPMADDWD, a[n], b[n]));
        self.add(even, odd)
    }

    /// The even bytes and the odd ones, in 16 bits each.
    fn widen_bytes(&mut self, word: Temp, elements: Elements) -> [Temp; 2] {
        if elements == Elements::Signed {
            let ones = self.splat(0x0001_0001);
            let even = self.op(VPMADDUBSW, ones, word);
            return [even, self.with_immediate(VPSRAW, word, 8)];
        }
        let low_bytes = self.splat(0x00ff_00ff);
        [self.and(word, low_bytes), self.with_immediate(VPSRLW, word, 8)]
    }
}
