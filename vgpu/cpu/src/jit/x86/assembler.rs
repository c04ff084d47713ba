//! Encodes instructions, with labels for jumps in either direction.

use iced_x86::{Code, Encoder, Instruction, MemoryOperand, Register, RoundingControl};

use super::listing::Condition;

#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Register(Register),
    Memory(MemoryOperand),
    Immediate(i32),
    Rounding(RoundingControl),
    /// Comes last. Lanes that it leaves out are kept, or made zero.
    Mask {
        register: Register,
        zeroes: bool,
    },
}

impl From<Register> for Argument {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i32> for Argument {
    fn from(number: i32) -> Self {
        Self::Immediate(number)
    }
}

impl Argument {
    pub fn at(base: Register, displacement: i64) -> Self {
        Self::Memory(MemoryOperand::with_base_displ(base, displacement))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Label(usize);

pub struct Assembler {
    encoder: Encoder,
    position: usize,
    labels: Vec<Option<usize>>,
    /// Where each jump ends, and where it goes.
    jumps: Vec<(usize, Label)>,
}

impl Assembler {
    /// The code starts with the constant pool.
    pub fn new(pool: &[u32]) -> Self {
        let bytes = bytemuck::cast_slice(pool).to_vec();
        let (mut encoder, position) = (Encoder::new(64), bytes.len());
        encoder.set_buffer(bytes);
        Self { encoder, position, labels: Vec::new(), jumps: Vec::new() }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0] = Some(self.position);
    }

    fn encode(&mut self, code: Code, instruction: Result<Instruction, iced_x86::IcedError>) {
        let encoded = instruction.and_then(|it| self.encoder.encode(&it, self.position as u64));
        self.position += encoded.unwrap_or_else(|error| panic!("cannot encode {code:?}: {error}"));
    }

    pub fn emit(&mut self, code: Code, arguments: &[Argument]) {
        use Argument::{Immediate as I, Memory as M, Register as R};
        let (arguments, mask, zeroes) = match *arguments {
            [ref rest @ .., Argument::Mask { register, zeroes }] => (rest, register, zeroes),
            _ => (arguments, Register::None, false),
        };
        let (arguments, rounding) = match *arguments {
            [ref rest @ .., Argument::Rounding(direction)] => (rest, direction),
            _ => (arguments, RoundingControl::None),
        };
        let mut instruction = match *arguments {
            [] => Ok(Instruction::with(code)),
            [R(a)] => Instruction::with1(code, a),
            [M(a)] => Instruction::with1(code, a),
            [R(a), R(b)] => Instruction::with2(code, a, b),
            [R(a), M(b)] => Instruction::with2(code, a, b),
            [M(a), R(b)] => Instruction::with2(code, a, b),
            [R(a), I(b)] => Instruction::with2(code, a, b),
            [M(a), I(b)] => Instruction::with2(code, a, b),
            [R(a), R(b), R(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), M(c)] => Instruction::with3(code, a, b, c),
            [R(a), M(b), R(c)] => Instruction::with3(code, a, b, c),
            [M(a), R(b), R(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), I(c)] => Instruction::with3(code, a, b, c),
            [R(a), M(b), I(c)] => Instruction::with3(code, a, b, c),
            [M(a), R(b), I(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), R(c), R(d)] => Instruction::with4(code, a, b, c, d),
            [R(a), R(b), M(c), R(d)] => Instruction::with4(code, a, b, c, d),
            [R(a), R(b), R(c), I(d)] => Instruction::with4(code, a, b, c, d),
            [R(a), R(b), M(c), I(d)] => Instruction::with4(code, a, b, c, d),
            _ => panic!("{code:?} cannot take {arguments:?}"),
        };
        if let Ok(instruction) = &mut instruction {
            instruction.set_rounding_control(rounding);
            instruction.set_op_mask(mask);
            instruction.set_zeroing_masking(zeroes);
        }
        self.encode(code, instruction);
    }

    /// Sets a 64-bit register, and leaves the flags alone.
    pub fn set(&mut self, register: Register, bits: u64) {
        let low_half = Register::EAX + (register as u32 - Register::RAX as u32);
        let (code, register) = match u32::try_from(bits) {
            Ok(_) => (Code::Mov_r32_imm32, low_half),
            Err(_) => (Code::Mov_r64_imm64, register),
        };
        self.encode(code, Instruction::with2(code, register, bits));
    }

    fn branch(&mut self, code: Code, target: Label) {
        self.encode(code, Instruction::with_branch(code, 0));
        self.jumps.push((self.position, target));
    }

    pub fn jump(&mut self, target: Label) {
        self.branch(Code::Jmp_rel32_64, target);
    }

    pub fn jump_if(&mut self, condition: Condition, target: Label) {
        let [jump, ..] = condition.codes();
        self.branch(jump, target);
    }

    /// Calls a function whose arguments are in place.
    pub fn call(&mut self, function: usize) {
        use Register::{RAX, RSP};
        self.set(RAX, function as u64);
        // It expects the stack to be aligned.
        self.emit(Code::Sub_rm64_imm8, &[RSP.into(), 8.into()]);
        self.emit(Code::Call_rm64, &[RAX.into()]);
        self.emit(Code::Add_rm64_imm8, &[RSP.into(), 8.into()]);
    }

    pub fn call_label(&mut self, target: Label) {
        self.branch(Code::Call_rel32_64, target);
    }

    pub fn finish(mut self) -> Vec<u8> {
        let mut code = self.encoder.take_buffer();
        for (end, label) in self.jumps {
            let target = self.labels[label.0].expect("every label that is jumped to is placed");
            code[end - 4..end].copy_from_slice(&(target as i32 - end as i32).to_le_bytes());
        }
        code
    }
}
