//! From bytes to an [`Instruction`].
//!
//! The top bits of the first word give the encoding, the encoding's opcode field gives a row of
//! the table, and the row says which of the other fields count.

mod instruction;
mod matrix;
mod memory;
mod scalar;
mod table;
mod text;
mod vector;

pub use instruction::Instruction;
pub(crate) use instruction::*;
pub use table::{Op, Space};
pub(crate) use table::{Shape, Type};

use crate::{Family, Target, WaveSize};

/// Why some bytes are no instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the code ends inside an instruction")]
    Truncated,
    #[error("not a compute instruction's encoding")]
    Encoding,
    #[error("no {space:?} compute instruction has opcode {opcode}")]
    Opcode { space: Space, opcode: u32 },
    #[error("{} has an invalid operand or modifier", .0.name())]
    Operand(Op),
}

type Result<T> = std::result::Result<T, DecodeError>;

/// Decodes the instruction that `code` begins with.
pub fn decode(target: Target, wave_size: WaveSize, code: &[u8]) -> Result<Instruction> {
    let mut decoder = Decoder::new(target, wave_size, code);
    decoder.take(1)?;
    let mut instruction = decoder.any_encoding()?;
    instruction.size = 4 * (decoder.words + decoder.literal_words);
    if instruction.size() > code.len() {
        return Err(DecodeError::Truncated);
    }
    Ok(instruction)
}

/// The generations, as far as their encodings go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Generation {
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

impl Family {
    pub(crate) fn generation(self) -> Generation {
        match self {
            Self::Vega | Self::Cdna1 | Self::Cdna2 | Self::Cdna3 | Self::Cdna4 => Generation::Gfx9,
            Self::Rdna2 => Generation::Gfx10,
            Self::Rdna3 => Generation::Gfx11,
            Self::Rdna4 | Self::Cdna5 => Generation::Gfx12,
        }
    }
}

/// The source code that stands for the word after the instruction.
const LITERAL: u32 = 255;
/// On gfx1250, the one that stands for the two words after it.
const WIDE_LITERAL: u32 = 254;
/// The source code of `v0`.
const FIRST_VECTOR: u32 = 256;

struct Decoder {
    target: Target,
    generation: Generation,
    wave_size: WaveSize,
    /// The code, padded with zeros so that any field can be read.
    code: [u32; Instruction::MAX_SIZE / 4 + 2],
    available: usize,
    /// The words of the encoding, a literal apart.
    words: u8,
    literal_words: u8,
}

impl Decoder {
    fn new(target: Target, wave_size: WaveSize, bytes: &[u8]) -> Self {
        let words = bytes.as_chunks().0;
        Self {
            target,
            generation: target.family().generation(),
            wave_size,
            code: std::array::from_fn(|i| words.get(i).copied().map_or(0, u32::from_le_bytes)),
            available: words.len(),
            words: 0,
            literal_words: 0,
        }
    }

    fn any_encoding(&mut self) -> Result<Instruction> {
        use Generation::*;
        match (self.field(31, 26), self.generation) {
            (0b00_0000..=0b01_1111, _) => self.short_vector(),
            (0b10_0000..=0b10_1111, _) => self.scalar(),
            (0b11_0000, Gfx9) | (0b11_1101, Gfx10 | Gfx11 | Gfx12) => self.scalar_memory(),
            (0b11_0010, Gfx11 | Gfx12) => self.dual(),
            (0b11_0011, Gfx12) if self.is_gfx1250() && self.field(25, 24) == 3 => self.long_dual(),
            (0b11_0100, Gfx12) if self.is_gfx1250() => self.tensor(),
            (0b11_0100, Gfx9) if self.field(25, 23) == 0b111 => self.packed(),
            (0b11_0011, Gfx10 | Gfx11 | Gfx12) if self.field(25, 24) == 0 => self.packed(),
            (0b11_0100, Gfx9) | (0b11_0101, Gfx10 | Gfx11 | Gfx12) => self.long_vector(),
            (0b11_0110, _) => self.data_share(),
            (0b11_0111, Gfx9 | Gfx10 | Gfx11) | (0b11_1011, Gfx12) => self.flat(),
            (0b11_1000, Gfx9 | Gfx10 | Gfx11) => self.buffer(Space::Buffer),
            (0b11_1010, Gfx9 | Gfx10 | Gfx11) => self.buffer(Space::Typed),
            (0b11_0001, Gfx12) if self.bit(21) => self.buffer(Space::Typed),
            (0b11_0001, Gfx12) => self.buffer(Space::Buffer),
            (0b11_1100, Gfx9 | Gfx10 | Gfx11) | (0b11_0100 | 0b11_1001, Gfx12) => self.image(),
            _ => Err(DecodeError::Encoding),
        }
    }

    fn is_gfx1250(&self) -> bool {
        self.target.family() == Family::Cdna5
    }

    /// Notes that the encoding is `words` long.
    fn take(&mut self, words: u8) -> Result<()> {
        self.words = words;
        if usize::from(words) > self.available { Err(DecodeError::Truncated) } else { Ok(()) }
    }

    /// Bits `high` down to `low`, which lie in one word.
    fn field(&self, high: u32, low: u32) -> u32 {
        self.code[low as usize / 32] >> (low % 32) & u32::MAX >> (31 - (high - low))
    }

    fn signed_field(&self, high: u32, low: u32) -> i32 {
        let spare = 31 - (high - low);
        (self.field(high, low) << spare) as i32 >> spare
    }

    fn bit(&self, bit: u32) -> bool {
        self.field(bit, bit) != 0
    }

    /// The choice for this generation, of those for gfx9 to gfx12.
    fn pick<T: Copy>(&self, choices: [T; 4]) -> T {
        choices[self.generation as usize]
    }

    fn instruction(&self, space: Space, opcode: u32) -> Result<Instruction> {
        let op = Op::find(self.target, space, opcode);
        Ok(Instruction::new(self.target, op.ok_or(DecodeError::Opcode { space, opcode })?))
    }

    fn literal(&mut self) -> Operand {
        self.literal_words = self.literal_words.max(1);
        Operand::Literal(self.code[usize::from(self.words)])
    }

    fn wide_literal(&mut self) -> Operand {
        self.literal_words = 2;
        let word = |index: u8| u64::from(self.code[usize::from(self.words + index)]);
        Operand::WideLiteral(word(0) | word(1) << 32)
    }

    /// What a 9-bit source code names, as an operand of `op` with this shape.
    fn operand(&mut self, op: Op, code: u32, shape: Shape) -> Result<Operand> {
        let count = match shape {
            Shape::Unused => return Ok(Operand::None),
            Shape::Half => 1,
            Shape::Mask => (self.wave_size.lanes() / 32) as u8,
            Shape::Scalar(count) | Shape::Vector(count) => count,
        };
        let invalid = DecodeError::Operand(op);
        let registers = |first: u32, limit: u32| {
            let fits = first + u32::from(count) <= limit;
            fits.then_some(Registers { first: first as u16, count }).ok_or(invalid)
        };
        let is_vector_shape = matches!(shape, Shape::Half | Shape::Vector(_));
        Ok(match code {
            0..=123 => Operand::Scalar(registers(code, 124)?),
            124 | 125 if code == self.pick([124, 124, 125, 125]) => {
                Operand::Scalar(registers(named::M0.into(), 125)?)
            }
            124 | 125 if self.generation > Generation::Gfx9 => Operand::Null,
            126 | 127 => Operand::Scalar(registers(code, 128)?),
            128..=192 => Operand::Integer((code - 128) as i8),
            193..=208 => Operand::Integer(-((code - 192) as i8)),
            230 | 231 if self.is_gfx1250() => Operand::FlatScratchBase(code as u8 - 230),
            235 => Operand::SharedBase,
            236 => Operand::SharedLimit,
            237 => Operand::PrivateBase,
            238 => Operand::PrivateLimit,
            240..=248 => Operand::Float((code - 240) as u8),
            251 => Operand::VccIsZero,
            252 => Operand::ExecIsZero,
            253 => Operand::Scc,
            WIDE_LITERAL if self.is_gfx1250() => self.wide_literal(),
            LITERAL => self.literal(),
            FIRST_VECTOR.. if is_vector_shape => {
                // On gfx1250, a range may run on into the next bank of 256.
                let limit = if self.is_gfx1250() { 512 } else { 256 };
                Operand::Vector(registers(code - FIRST_VECTOR, limit)?)
            }
            _ => return Err(invalid),
        })
    }

    /// What a field that holds only a register's number names: the shape gives the file.
    fn register(&mut self, op: Op, number: u32, shape: Shape) -> Result<Operand> {
        match shape {
            Shape::Half | Shape::Vector(_) => self.operand(op, FIRST_VECTOR + number, shape),
            Shape::Scalar(_) | Shape::Mask if number >= 128 => Err(DecodeError::Operand(op)),
            _ => self.operand(op, number, shape),
        }
    }
}

impl Operand {
    /// The accumulation registers with the same numbers, if `chosen` and these are vector ones.
    fn accumulator_if(self, chosen: bool) -> Self {
        match self {
            Self::Vector(registers) if chosen => Self::Accumulator(registers),
            other => other,
        }
    }
}
