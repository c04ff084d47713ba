//! What VOP3P's fields mean to a matrix product, and the prefixes that give one its scales.

use super::{
    Broadcast, DecodeError, Decoder, FACTOR_TYPES, Factor, Generation, Instruction, Op, Result,
    ScaleFormat, Scales, Shape,
};
use crate::Family;

impl Op {
    pub(crate) fn is_mfma(self) -> bool {
        self.name().starts_with("v_mfma") || self.name().starts_with("v_smfmac")
    }

    pub(crate) fn is_wmma(self) -> bool {
        self.name().starts_with("v_wmma") || self.name().starts_with("v_swmmac")
    }

    /// M, N and K of a matrix instruction, from the `16x16x4` in its name.
    pub(crate) fn matrix_size(self) -> [u32; 3] {
        let mut numbers = self.word(3).split('x').map_while(|number| number.parse().ok());
        std::array::from_fn(|_| numbers.next().unwrap_or(0))
    }
}

impl Decoder {
    /// The values of k that share a scale, if this VOP3P opcode is a prefix that loads scales.
    pub(super) fn scale_block(&self, opcode: u32) -> Option<u8> {
        match (self.target.family(), opcode) {
            (Family::Cdna4, 0x2c) | (Family::Cdna5, 0x35) => Some(32),
            (Family::Cdna5, 0x3a) => Some(16),
            _ => None,
        }
    }

    /// A prefix, and the product that follows it.
    pub(super) fn scaled_product(&mut self, block: u8) -> Result<Instruction> {
        self.take(4)?;
        let (prefix, opcode) = (self.code, self.code[2] >> 16 & 0xff);
        if prefix[2] >> 24 != prefix[0] >> 24 || self.scale_block(opcode & 0x7f).is_some() {
            return Err(DecodeError::Encoding);
        }
        self.code.copy_within(2.., 0);
        let mut instruction = self.packed()?;
        self.code = prefix;

        let (op, is_wmma) = (instruction.op, instruction.op.is_wmma());
        let factors = instruction.factors.as_mut().ok_or(DecodeError::Operand(op))?;
        for (factor, index) in factors.iter_mut().zip(0..) {
            let code = self.field(40 + 9 * index, 32 + 9 * index);
            let (selection, format) = match (is_wmma, index) {
                (false, _) => (self.byte_selected(11 + index, 59 + index), 0),
                (true, 0) => (self.bit(11).into(), self.field(62, 61)),
                (true, _) => (self.bit(59).into(), self.field(9, 8)),
            };
            let formats = [ScaleFormat::E8M0, ScaleFormat::E5M3, ScaleFormat::E4M3];
            factor.scales = Some(Scales {
                operand: self.operand(op, code, Shape::Vector(32 / block))?,
                selection,
                format: *formats.get(format as usize).ok_or(DecodeError::Operand(op))?,
                block,
            });
        }
        self.words = 4;
        if self.literal_words != 0 { Err(DecodeError::Operand(op)) } else { Ok(instruction) }
    }

    fn byte_selected(&self, low: u32, high: u32) -> u8 {
        u8::from(self.bit(low)) + 2 * u8::from(self.bit(high))
    }

    /// The factors' formats, if the instruction can have scales.
    pub(super) fn factors(&self, op: Op) -> Result<Option<Box<[Factor; 2]>>> {
        let formats = match op {
            Op::v_wmma_f32_32x16x128_fp4 => [4, 4],
            Op::v_wmma_f32_16x16x128_f8f6f4 => {
                [self.field(13, 11), self.field(60, 59) | self.field(14, 14) << 2]
            }
            _ if op.says("f8f6f4") => [self.field(10, 8), self.field(63, 61)],
            _ => return Ok(None),
        };
        if formats.iter().any(|&format| format as usize >= FACTOR_TYPES.len()) {
            return Err(DecodeError::Operand(op));
        }
        Ok(Some(Box::new(formats.map(|format| Factor { format: format as u8, scales: None }))))
    }

    /// Corrects the table's shapes, which are for 8-bit factors, and gfx1250's or else wave64's.
    pub(super) fn product_shapes(&self, instruction: &Instruction, shapes: &mut [Shape; 4]) {
        let (op, lanes) = (instruction.op, self.wave_size.lanes());
        let registers =
            |elements: u32, bits: u32| Shape::Vector((elements * bits).div_ceil(32 * lanes) as u8);
        let [rows, columns, depth] = op.matrix_size();
        if let Some(factors) = &instruction.factors {
            shapes[1] = registers(rows * depth, factors[0].element_type().bits());
            shapes[2] = registers(columns * depth, factors[1].element_type().bits());
        } else if op.is_wmma() && !self.is_gfx1250() {
            let is_sparse = op.says("swmmac");
            // On gfx11 every 16 lanes hold all of A and of B, and each sum has a whole register.
            let (copies, sum_bits) = match self.generation {
                Generation::Gfx11 => (lanes / 16, 32),
                _ => (1, op.result_type().bits()),
            };
            let (inputs, bits) = (rows * depth * copies, op.source_type().bits());
            let sums = registers(rows * columns, sum_bits);
            let a = registers(if is_sparse { inputs / 2 } else { inputs }, bits);
            *shapes = [sums, a, registers(inputs, bits), if is_sparse { shapes[3] } else { sums }];
        }
    }

    pub(super) fn mfma_modifiers(&self, instruction: &mut Instruction) {
        let Instruction { op, sources, destination, broadcast, factors, .. } = instruction;
        let sums_are_accumulators = self.bit(15) || self.target.family() == Family::Cdna1;
        // A sparse instruction's third source is its indices, which are never accumulators.
        let chosen = [self.bit(59), self.bit(60), sums_are_accumulators && !op.says("smfmac")];
        for (source, chosen) in sources.iter_mut().zip(chosen) {
            source.operand = source.operand.accumulator_if(chosen);
        }
        destination.operand = destination.operand.accumulator_if(sums_are_accumulators);
        if factors.is_none() {
            *broadcast = Broadcast {
                group: self.field(10, 8) as u8,
                block: self.field(14, 11) as u8,
                lanes: self.field(63, 61) as u8,
            };
        }
    }
}
