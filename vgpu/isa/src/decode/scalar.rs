//! The scalar ALU's encodings: SOP1, SOP2, SOPC, SOPK and SOPP.

use super::{Decoder, Instruction, Op, Result, Space};

impl Decoder {
    pub(super) fn scalar(&mut self) -> Result<Instruction> {
        let (space, opcode) = match self.field(29, 23) {
            0b111_1111 => (Space::Sopp, self.field(22, 16)),
            0b111_1110 => (Space::Sopc, self.field(22, 16)),
            0b111_1101 => (Space::Sop1, self.field(15, 8)),
            0b110_0000.. => (Space::Sopk, self.field(27, 23)),
            opcode => (Space::Sop2, opcode),
        };
        let mut instruction = self.instruction(space, opcode)?;
        let op = instruction.op;
        instruction.destination.operand =
            self.register(op, self.field(22, 16), op.result_shape())?;
        for (index, code) in [self.field(7, 0), self.field(15, 8)].into_iter().enumerate() {
            instruction.sources[index] = self.operand(op, code, op.source_shape(index))?.into();
        }
        instruction.immediate = match op {
            _ if matches!(space, Space::Sopk | Space::Sopp) => self.field(15, 0),
            Op::s_sendmsg_rtn_b32 | Op::s_sendmsg_rtn_b64 => self.field(7, 0),
            Op::s_set_gpr_idx_on => self.field(15, 8),
            _ => 0,
        } as u16;
        if op == Op::s_setreg_imm32_b32 {
            instruction.sources[0] = self.literal().into();
        }
        self.embedded_constant(&mut instruction);
        Ok(instruction)
    }

    /// Gives the multiply-adds that always carry a literal their three sources, in order.
    pub(super) fn embedded_constant(&mut self, instruction: &mut Instruction) {
        use Op::*;
        let sources = &mut instruction.sources;
        match instruction.op {
            s_fmaak_f32 | v_fmaak_f16 | v_fmaak_f32 | v_dual_fmaak_f32 | v_madak_f16
            | v_madak_f32 => sources[2] = self.literal().into(),
            s_fmamk_f32 | v_fmamk_f16 | v_fmamk_f32 | v_dual_fmamk_f32 | v_madmk_f16
            | v_madmk_f32 => *sources = [sources[0], self.literal().into(), sources[1]],
            v_fmaak_f64 => sources[2] = self.wide_literal().into(),
            v_fmamk_f64 => *sources = [sources[0], self.wide_literal().into(), sources[1]],
            _ => {}
        }
    }
}
