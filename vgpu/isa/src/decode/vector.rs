//! The vector ALU's encodings: VOP1, VOP2, VOPC, VOP3, VOP3P and VOPD, with DPP and SDWA.

use super::{
    DecodeError, Decoder, Dpp, FIRST_VECTOR, Form, Generation, Instruction, Op, Operand, Padding,
    Part, Pattern, Registers, Result, Shape, Source, Space, named,
};
use crate::{Family, Target, WaveSize};

/// First-source codes that announce one more word.
const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;
const SDWA: u32 = 249;
const DPP16: u32 = 250;

/// Where VOP2's opcodes start among VOP3's.
const FIRST_VOP2: u32 = 0x100;

fn first_vop1(generation: Generation) -> u32 {
    if generation == Generation::Gfx9 { 0x140 } else { 0x180 }
}

impl Op {
    /// Whether it has a VOP1, VOP2 or VOPC encoding.
    pub(crate) fn has_short_form(self, target: Target) -> bool {
        let first_vop1 = first_vop1(target.family().generation());
        self.opcode(target).map(u32::from).is_some_and(|opcode| {
            opcode < FIRST_VOP2 + 64 || (first_vop1..first_vop1 + 128).contains(&opcode)
        })
    }

    /// Whether it is a compare that writes EXEC.
    pub(crate) fn is_cmpx(self) -> bool {
        self.name().starts_with("v_cmpx")
    }
}

impl Decoder {
    /// VOP1, VOP2 and VOPC.
    pub(super) fn short_vector(&mut self) -> Result<Instruction> {
        let opcode = match self.field(30, 25) {
            0x3f if self.bit(16) => return Err(DecodeError::Encoding),
            0x3f => first_vop1(self.generation) + self.field(15, 9),
            0x3e => self.field(24, 17),
            opcode => FIRST_VOP2 + opcode,
        };
        let mut instruction = self.instruction(Space::Valu, opcode)?;
        let op = instruction.op;
        instruction.form = Form::Short;

        let mut codes = [self.field(8, 0), FIRST_VECTOR + self.field(16, 9), named::VCC.into()];
        let mut result = if opcode < FIRST_VOP2 { named::VCC.into() } else { self.field(24, 17) };
        if op.source_shape(0) != Shape::Unused || op == Op::v_nop {
            if codes[0] == SDWA && self.generation <= Generation::Gfx10 {
                self.sdwa(&mut instruction, &mut codes, &mut result)?;
            } else if self.dpp(&mut instruction, &mut codes[0])? && self.field(8, 0) == DPP16 {
                for (source, bit) in instruction.sources.iter_mut().zip([52, 54]) {
                    (source.negate, source.absolute) = (self.bit(bit), self.bit(bit + 1));
                }
            }
        }

        // Since gfx11, the top bit of a 16-bit operand's register number picks the half.
        if self.generation >= Generation::Gfx11 {
            const HALF: u32 = 0x80;
            for (index, code) in codes.iter_mut().enumerate() {
                if op.source_shape(index) == Shape::Half && *code >= FIRST_VECTOR + HALF {
                    (*code, instruction.sources[index].high) = (*code - HALF, true);
                }
            }
            if op.result_shape() == Shape::Half && result >= HALF {
                (result, instruction.destination.high) = (result - HALF, true);
            }
        }
        self.vector_operands(&mut instruction, result, codes, named::VCC.into())?;
        self.embedded_constant(&mut instruction);
        Ok(instruction)
    }

    /// VOP3.
    pub(super) fn long_vector(&mut self) -> Result<Instruction> {
        self.take(2)?;
        let mut instruction = self.instruction(Space::Valu, self.field(25, 16))?;
        // A carry-out register takes the place of the `abs` and `op_sel` bits.
        let has_selects = !instruction.op.has_carry_out();
        for (source, index) in instruction.sources.iter_mut().zip(0..) {
            source.negate = self.bit(61 + index);
            source.absolute = has_selects && self.bit(8 + index);
            source.high = has_selects && self.bit(11 + index);
        }
        instruction.destination.high = has_selects && self.bit(14);
        instruction.destination.clamp = self.bit(15);
        instruction.destination.scale = self.field(60, 59) as u8;
        self.long_operands(&mut instruction)?;
        self.borrowed_modifiers(&mut instruction);
        Ok(instruction)
    }

    /// Some instructions keep a constant in the bits of modifiers that they have no use for.
    fn borrowed_modifiers(&self, instruction: &mut Instruction) {
        let Instruction { op, sources, destination, immediate, .. } = instruction;
        if op.word(1) == "bitop3" {
            *immediate =
                (self.field(60, 59) << 6 | self.field(10, 8) << 3 | self.field(63, 61)) as u16;
            destination.scale = 0;
            sources.iter_mut().for_each(|it| (it.negate, it.absolute) = (false, false));
        } else if op.word(2) == "scale" && op.word(1) == "cvt" {
            *immediate = self.field(14, 11) as u16;
            destination.high = false;
            sources.iter_mut().for_each(|it| it.high = false);
        }
    }

    /// VOP3P.
    pub(super) fn packed(&mut self) -> Result<Instruction> {
        self.take(2)?;
        let opcode = self.field(self.pick([22, 22, 22, 23]), 16);
        if let Some(block) = self.scale_block(opcode) {
            return self.scaled_product(block);
        }
        let mut instruction = self.instruction(Space::Packed, opcode)?;
        instruction.factors = self.factors(instruction.op)?;
        self.long_operands(&mut instruction)?;
        if instruction.op.is_mfma() {
            self.mfma_modifiers(&mut instruction);
        } else {
            let Instruction { sources, destination, .. } = &mut instruction;
            for (source, (index, upper)) in sources.iter_mut().zip([(0, 59), (1, 60), (2, 14)]) {
                (source.negate, source.high) = (self.bit(61 + index), self.bit(11 + index));
                (source.upper_negate, source.upper_high) = (self.bit(8 + index), self.bit(upper));
            }
            destination.clamp = self.bit(15);
        }
        Ok(instruction)
    }

    /// VOPD.
    pub(super) fn dual(&mut self) -> Result<Instruction> {
        self.take(2)?;
        if self.wave_size == WaveSize::Wave64 {
            return Err(DecodeError::Encoding);
        }
        // The two results are always in registers of opposite parity.
        let x_result = self.field(63, 56);
        let y_result = self.field(55, 49) << 1 | !x_result & 1;
        let mut x = self.dual_half(self.field(25, 22), x_result, 0)?;
        x.partner = Some(Box::new(self.dual_half(self.field(21, 17), y_result, 32)?));
        Ok(x)
    }

    fn dual_half(&mut self, opcode: u32, result: u32, at: u32) -> Result<Instruction> {
        let mut instruction = self.instruction(Space::Dual, opcode)?;
        if matches!(instruction.op, Op::v_dual_bitop2_b32 | Op::v_dual_fma_f32) {
            return Err(DecodeError::Opcode { space: Space::Dual, opcode });
        }
        instruction.form = Form::Short;
        let codes = [self.field(at + 8, at), FIRST_VECTOR + self.field(at + 16, at + 9), 0];
        self.vector_operands(&mut instruction, result, codes, 0)?;
        if instruction.op == Op::v_dual_cndmask_b32 {
            let vcc = Operand::Scalar(Registers { first: named::VCC.into(), count: 1 });
            instruction.sources[2] = vcc.into();
        }
        self.embedded_constant(&mut instruction);
        Ok(instruction)
    }

    /// VOPD3, whose halves can have three sources and negations.
    pub(super) fn long_dual(&mut self) -> Result<Instruction> {
        self.take(3)?;
        let mut x = self.long_dual_half(self.field(23, 18), [64, 0, 48, 41])?;
        x.partner = Some(Box::new(self.long_dual_half(self.field(17, 12), [88, 32, 72, 44])?));
        if self.literal_words != 0 { Err(DecodeError::Operand(x.op)) } else { Ok(x) }
    }

    /// `places` are those of the result, the first source, the other two, and the negations.
    fn long_dual_half(&mut self, opcode: u32, places: [u32; 4]) -> Result<Instruction> {
        let [result, first, others, negations] = places;
        let mut instruction = self.instruction(Space::Dual, opcode)?;
        let (op, second, third) = (instruction.op, self.byte(others), self.byte(others + 8));
        let codes = [self.field(first + 8, first), FIRST_VECTOR + second, FIRST_VECTOR + third];
        self.vector_operands(&mut instruction, self.byte(result), codes, 0)?;
        match op {
            Op::v_dual_cndmask_b32 => {
                instruction.sources[2] = self.register(op, third, Shape::Mask)?.into();
            }
            Op::v_dual_bitop2_b32 => instruction.immediate = third as u16,
            Op::v_dual_fmaak_f32 | Op::v_dual_fmamk_f32 => return Err(DecodeError::Operand(op)),
            _ => {}
        }
        if op.source_type().is_float() || op == Op::v_dual_cndmask_b32 {
            let sources = instruction.sources.iter_mut().filter(|it| !it.operand.is_none());
            sources.zip(negations..).for_each(|(source, bit)| source.negate = self.bit(bit));
        }
        Ok(instruction)
    }

    fn long_operands(&mut self, instruction: &mut Instruction) -> Result<()> {
        let mut codes = [self.field(40, 32), self.field(49, 41), self.field(58, 50)];
        if self.generation >= Generation::Gfx11 && instruction.op.source_shape(0) != Shape::Unused {
            self.dpp(instruction, &mut codes[0])?;
        }
        self.vector_operands(instruction, self.field(7, 0), codes, self.field(14, 8))?;
        if self.literal_words != 0 && self.generation == Generation::Gfx9 {
            return Err(DecodeError::Operand(instruction.op));
        }
        Ok(())
    }

    fn vector_operands(
        &mut self,
        instruction: &mut Instruction,
        result: u32,
        codes: [u32; 3],
        carry_out: u32,
    ) -> Result<()> {
        let op = instruction.op;
        let [result_shape, source_shapes @ ..] = self.shapes(instruction);
        for ((source, code), shape) in instruction.sources.iter_mut().zip(codes).zip(source_shapes)
        {
            source.operand = self.operand(op, code, shape)?;
        }
        let reads_accumulator = matches!(op, Op::v_accvgpr_read_b32 | Op::v_accvgpr_mov_b32);
        let writes_accumulator = matches!(op, Op::v_accvgpr_write_b32 | Op::v_accvgpr_mov_b32);
        let first = &mut instruction.sources[0].operand;
        *first = first.accumulator_if(reads_accumulator);
        instruction.destination.operand =
            self.register(op, result, result_shape)?.accumulator_if(writes_accumulator);
        if op.has_carry_out() {
            instruction.carry_out = self.register(op, carry_out, Shape::Mask)?;
        }
        Ok(())
    }

    /// The shapes of the result and the sources.
    fn shapes(&self, instruction: &Instruction) -> [Shape; 4] {
        let op = instruction.op;
        let mut shapes =
            [op.result_shape(), op.source_shape(0), op.source_shape(1), op.source_shape(2)];
        if op.is_cmpx() && self.generation > Generation::Gfx9 {
            shapes[0] = Shape::Unused;
        } else if op.space() == Space::Packed && (op.is_wmma() || op.is_mfma()) {
            self.product_shapes(instruction, &mut shapes);
        }
        shapes
    }

    /// Reads the DPP word, if `first` announces one, and replaces `first` with the real source.
    fn dpp(&mut self, instruction: &mut Instruction, first: &mut u32) -> Result<bool> {
        let at = 32 * u32::from(self.words);
        let is_rdna = self.generation > Generation::Gfx9;
        instruction.dpp = Some(match *first {
            DPP8 | DPP8_FETCH_INACTIVE if is_rdna => Dpp {
                pattern: Pattern::Octet(self.field(at + 31, at + 8)),
                row_mask: 0xf,
                bank_mask: 0xf,
                zero_fill: true,
                fetch_inactive: *first == DPP8_FETCH_INACTIVE,
            },
            DPP16 => Dpp {
                pattern: (self.dpp_pattern(self.field(at + 16, at + 8)))
                    .ok_or(DecodeError::Operand(instruction.op))?,
                row_mask: self.field(at + 31, at + 28) as u8,
                bank_mask: self.field(at + 27, at + 24) as u8,
                zero_fill: self.bit(at + 19),
                fetch_inactive: is_rdna && self.bit(at + 18),
            },
            _ => return Ok(false),
        });
        self.take(self.words + 1)?;
        *first = FIRST_VECTOR + self.field(at + 7, at);
        Ok(true)
    }

    fn dpp_pattern(&self, control: u32) -> Option<Pattern> {
        let is_gfx9 = self.generation == Generation::Gfx9;
        let amount = control as u8 & 0xf;
        Some(match control {
            0..=0xff => Pattern::Quad(control as u8),
            0x101..=0x10f => Pattern::RowShiftLeft(amount),
            0x111..=0x11f => Pattern::RowShiftRight(amount),
            0x121..=0x12f => Pattern::RowRotateRight(amount),
            0x130 if is_gfx9 => Pattern::WaveShiftLeft,
            0x134 if is_gfx9 => Pattern::WaveRotateLeft,
            0x138 if is_gfx9 => Pattern::WaveShiftRight,
            0x13c if is_gfx9 => Pattern::WaveRotateRight,
            0x140 => Pattern::RowMirror,
            0x141 => Pattern::RowHalfMirror,
            0x142 if is_gfx9 => Pattern::Broadcast15,
            0x143 if is_gfx9 => Pattern::Broadcast31,
            0x150..=0x15f if self.target.family() > Family::Cdna1 => Pattern::RowShare(amount),
            0x160..=0x16f if !is_gfx9 => Pattern::RowXor(amount),
            _ => return None,
        })
    }

    /// Reads the SDWA word, which may replace the sources' codes and a compare's result.
    fn sdwa(
        &mut self,
        instruction: &mut Instruction,
        codes: &mut [u32; 3],
        result: &mut u32,
    ) -> Result<()> {
        self.take(2)?;
        instruction.form = Form::Sdwa;
        let invalid = DecodeError::Operand(instruction.op);
        let part = |at: u32| match self.field(at + 2, at) as u8 {
            byte @ 0..=3 => Ok(Part::Byte(byte)),
            word @ 4..=5 => Ok(Part::Word(word - 4)),
            6 => Ok(Part::Whole),
            _ => Err(invalid),
        };
        for (index, (number, at)) in [(39, 48), (16, 56)].into_iter().enumerate() {
            if instruction.op.source_shape(index) != Shape::Unused {
                let is_scalar = self.bit(at + 7);
                codes[index] =
                    self.field(number, number - 7) + if is_scalar { 0 } else { FIRST_VECTOR };
                instruction.sources[index] = Source {
                    part: part(at)?,
                    sign_extend: self.bit(at + 3),
                    negate: self.bit(at + 4),
                    absolute: self.bit(at + 5),
                    ..Source::default()
                };
            }
        }
        if instruction.op.result_shape() == Shape::Mask {
            if self.bit(47) {
                *result = self.field(46, 40);
            }
            return Ok(());
        }
        let paddings = [Padding::Zero, Padding::SignExtend, Padding::Preserve];
        let destination = &mut instruction.destination;
        destination.part = part(40)?;
        destination.padding = *paddings.get(self.field(44, 43) as usize).ok_or(invalid)?;
        destination.clamp = self.bit(45);
        destination.scale = self.field(47, 46) as u8;
        Ok(())
    }
}
