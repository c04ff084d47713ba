//! The opcode table: one row for each instruction, with its opcode on each generation.
//!
//! A row of `opcodes.rs` reads `name Space [result source] [dst a b c carry] [opcodes]`:
//!
//! - The name is the newest spelling that every generation can share.
//! - The two [`Type`]s are the first and last that the name mentions.
//! - The five [`Shape`]s say which operand fields the instruction uses.
//! - An opcode is `_` where the instruction is absent, and is paired with the assembler's name
//!   where that differs from the row's.

use std::sync::OnceLock;

use crate::Target;

/// A set of instructions numbered together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    /// VOP1, VOP2, VOPC and VOP3, all under the numbers that VOP3 gives them.
    Valu,
    /// VOP3P: packed, dot-product and matrix instructions.
    Packed,
    /// Either half of a VOPD pair.
    Dual,
    Ds,
    Flat,
    Global,
    Scratch,
    Buffer,
    Typed,
    Image,
    /// Copies of whole tiles between global memory and LDS.
    Tensor,
}

const SPACES: usize = Space::Tensor as usize + 1;

/// The registers that an operand field names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Unused,
    /// Half of a vector register.
    Half,
    /// One bit for each lane, in one scalar register or two.
    Mask,
    Scalar(u8),
    /// So many vector registers, or whatever else a source field can name.
    Vector(u8),
}

/// A data type, as instruction names spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    B8,
    B16,
    B32,
    B64,
    I4,
    I8,
    I16,
    I24,
    I32,
    I64,
    U4,
    U8,
    U16,
    U24,
    U32,
    U64,
    /// Signed or unsigned, as the instruction's negation bits say.
    IU4,
    IU8,
    /// Two exponent bits and one of mantissa.
    FP4,
    /// Two exponent bits and three of mantissa.
    FP6,
    /// Three exponent bits and two of mantissa.
    BF6,
    /// Four exponent bits and three of mantissa.
    FP8,
    /// Five exponent bits and two of mantissa.
    BF8,
    BF16,
    F16,
    /// An `f32` of which ten mantissa bits count.
    XF32,
    F32,
    F64,
}

impl Type {
    pub const fn bits(self) -> u32 {
        use Type::*;
        match self {
            I4 | U4 | IU4 | FP4 => 4,
            FP6 | BF6 => 6,
            B8 | I8 | U8 | IU8 | FP8 | BF8 => 8,
            B16 | I16 | U16 | BF16 | F16 => 16,
            I24 | U24 => 24,
            B32 | I32 | U32 | XF32 | F32 => 32,
            B64 | I64 | U64 | F64 => 64,
        }
    }

    pub const fn is_signed(self) -> bool {
        use Type::*;
        matches!(self, I4 | I8 | I16 | I24 | I32 | I64)
    }

    pub const fn is_float(self) -> bool {
        use Type::*;
        matches!(self, FP4 | FP6 | BF6 | FP8 | BF8 | BF16 | F16 | XF32 | F32 | F64)
    }
}

const COLUMNS: usize = 10;

struct Row {
    name: &'static str,
    space: Space,
    types: [Type; 2],
    shapes: [Shape; 5],
    opcodes: [Option<u16>; COLUMNS],
    /// The assembler's names, separated by commas. An empty one is the row's.
    spellings: &'static str,
}

#[rustfmt::skip]
macro_rules! shape {
    (N) => { Shape::Unused }; (H) => { Shape::Half }; (M) => { Shape::Mask };
    (S1) => { Shape::Scalar(1) }; (S2) => { Shape::Scalar(2) }; (S3) => { Shape::Scalar(3) };
    (S4) => { Shape::Scalar(4) }; (S8) => { Shape::Scalar(8) }; (S16) => { Shape::Scalar(16) };
    (V1) => { Shape::Vector(1) }; (V2) => { Shape::Vector(2) }; (V3) => { Shape::Vector(3) };
    (V4) => { Shape::Vector(4) }; (V6) => { Shape::Vector(6) }; (V8) => { Shape::Vector(8) };
    (V16) => { Shape::Vector(16) }; (V32) => { Shape::Vector(32) };
}

#[rustfmt::skip]
macro_rules! cell {
    (opcode _) => { None };
    (opcode ($opcode:literal $spelling:ident)) => { Some($opcode) };
    (opcode $opcode:literal) => { Some($opcode) };
    (spelling ($opcode:literal $spelling:ident)) => { stringify!($spelling) };
    (spelling $other:tt) => { "" };
}

macro_rules! opcodes {
    ($($name:ident $space:ident [$($type:ident)*] [$($shape:ident)*] [$($cell:tt)*])*) => {
        /// An instruction, whatever its encoding and generation.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Op { $($name),* }

        impl Op {
            pub const ALL: &[Op] = &[$(Op::$name),*];
        }

        static ROWS: &[Row] = &[$(Row {
            name: stringify!($name),
            space: Space::$space,
            types: [$(Type::$type),*],
            shapes: [$(shape!($shape)),*],
            opcodes: [$(cell!(opcode $cell)),*],
            spellings: concat!($(cell!(spelling $cell), ","),*),
        }),*];
    };
}

include!("opcodes.rs");

/// RDNA 3.5 has a column of its own, for its scalar floating-point instructions.
fn column(target: Target) -> usize {
    target.family() as usize + usize::from(target.version() >= (11, 5, 0))
}

impl Op {
    /// The instruction that has this opcode on `target`.
    pub(super) fn find(target: Target, space: Space, opcode: u32) -> Option<Op> {
        type Index = [Vec<Option<Op>>; SPACES];
        static INDEXES: [OnceLock<Index>; COLUMNS] = [const { OnceLock::new() }; COLUMNS];
        let index = INDEXES[column(target)].get_or_init(|| {
            let mut index = Index::default();
            for &op in Op::ALL {
                let Some(opcode) = op.opcode(target).map(usize::from) else { continue };
                let space = &mut index[op.space() as usize];
                space.resize(space.len().max(opcode + 1), None);
                space[opcode] = Some(op);
            }
            index
        });
        *index[space as usize].get(opcode as usize)?
    }

    fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// The name that the table gives it.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The name that `target`'s assembler gives it.
    pub fn spelling(self, target: Target) -> &'static str {
        let spelling = self.row().spellings.split(',').nth(column(target));
        spelling.filter(|name| !name.is_empty()).unwrap_or(self.name())
    }

    pub fn space(self) -> Space {
        self.row().space
    }

    /// Its number within its [`Space`], if `target` has it.
    pub fn opcode(self, target: Target) -> Option<u16> {
        self.row().opcodes[column(target)]
    }

    /// The first type in its name, which is usually the result's.
    pub(crate) fn result_type(self) -> Type {
        self.row().types[0]
    }

    /// The last type in its name, which is usually the sources'.
    pub(crate) fn source_type(self) -> Type {
        self.row().types[1]
    }

    pub(crate) fn result_shape(self) -> Shape {
        self.row().shapes[0]
    }

    pub(crate) fn source_shape(self, index: usize) -> Shape {
        self.row().shapes[1 + index]
    }

    pub(super) fn has_carry_out(self) -> bool {
        self.row().shapes[4] != Shape::Unused
    }

    /// The part of its name at `index`, which is empty if there is none.
    pub(crate) fn word(self, index: usize) -> &'static str {
        self.name().split('_').nth(index).unwrap_or_default()
    }

    /// Whether `word` is one of the parts of its name.
    pub(crate) fn says(self, word: &str) -> bool {
        self.name().split('_').any(|part| part == word)
    }
}
