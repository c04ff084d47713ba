//! Uniform integer arithmetic, in general registers. Truth is 1 or 0.

use iced_x86::Code::{self, *};
use wavehost_isa::ir::Primitive as P;
use wavehost_isa::ir::{Op, Shape, Value};

use super::state::{Selector, class_of};
use crate::jit::x86::Operand::{self, Immediate, Read, ReadAnywhere, Update, Write};
use crate::jit::x86::{Class, Condition, Flags, Home, Listing, Temp, View};

/// The condition that a comparing primitive asks about.
fn comparison(primitive: P) -> Option<Condition> {
    Some(match primitive {
        P::Eq | P::Eq64 => Condition::Equal,
        P::Ne | P::Ne64 => Condition::NotEqual,
        P::LtU | P::LtU64 => Condition::Below,
        P::LeU | P::LeU64 => Condition::BelowOrEqual,
        P::LtS | P::LtS64 => Condition::Less,
        P::LeS | P::LeS64 => Condition::LessOrEqual,
        _ => return None,
    })
}

/// A two-operand instruction: for words then quads, with a register then an immediate.
fn two_operand(primitive: P) -> Option<[[Code; 2]; 2]> {
    Some(match primitive {
        P::Add | P::Add64 => [[Add_r32_rm32, Add_rm32_imm32], [Add_r64_rm64, Add_rm64_imm32]],
        P::Sub | P::Sub64 => [[Sub_r32_rm32, Sub_rm32_imm32], [Sub_r64_rm64, Sub_rm64_imm32]],
        P::And | P::And64 | P::AndBool => {
            [[And_r32_rm32, And_rm32_imm32], [And_r64_rm64, And_rm64_imm32]]
        }
        P::Or | P::Or64 | P::OrBool => [[Or_r32_rm32, Or_rm32_imm32], [Or_r64_rm64, Or_rm64_imm32]],
        P::Xor | P::Xor64 | P::XorBool => {
            [[Xor_r32_rm32, Xor_rm32_imm32], [Xor_r64_rm64, Xor_rm64_imm32]]
        }
        _ => return None,
    })
}

/// A shift: by a register, then by an immediate.
fn shift(primitive: P) -> Option<[Code; 2]> {
    Some(match primitive {
        P::Shl => [VEX_Shlx_r32_rm32_r32, Shl_rm32_imm8],
        P::Shr => [VEX_Shrx_r32_rm32_r32, Shr_rm32_imm8],
        P::Sar => [VEX_Sarx_r32_rm32_r32, Sar_rm32_imm8],
        P::Shl64 => [VEX_Shlx_r64_rm64_r64, Shl_rm64_imm8],
        P::Shr64 => [VEX_Shrx_r64_rm64_r64, Shr_rm64_imm8],
        P::Sar64 => [VEX_Sarx_r64_rm64_r64, Sar_rm64_imm8],
        _ => return None,
    })
}

type Recipe = fn(&mut Listing, [Temp; 3]) -> Temp;

fn recipe(primitive: P) -> Option<Recipe> {
    use Class::{Quad, Word};
    Some(match primitive {
        P::NotBool => |x, [a, ..]| x.update(Xor_rm32_imm8, Word, a, &[Immediate(1)]),
        P::AddCarry => |x, terms| chain(x, P::Add, Word, terms),
        P::SubBorrow => |x, terms| chain(x, P::Sub, Word, terms),
        P::CarryOut => |x, terms| bit_of_wide(x, P::Add, terms, 32),
        P::BorrowOut => |x, terms| bit_of_wide(x, P::Sub, terms, 63),
        P::Mul => |x, [a, b, _]| x.update(Imul_r32_rm32, Word, a, &[ReadAnywhere(b, View::Word)]),
        P::MulWideU => |x, [a, b, _]| multiply_wide(x, a, b),
        P::MulWideS => |x, [a, b, _]| {
            let [a, b] = [a, b].map(|it| x.produce(Movsxd_r64_rm32, Quad, &[Read(it, View::Word)]));
            multiply_wide(x, a, b)
        },
        P::MinU => |x, [a, b, _]| first_if(x, Condition::Below, a, b),
        P::MaxU => |x, [a, b, _]| first_if(x, Condition::Above, a, b),
        P::MinS => |x, [a, b, _]| first_if(x, Condition::Less, a, b),
        P::MaxS => |x, [a, b, _]| first_if(x, Condition::Greater, a, b),
        P::CountOnes => |x, [a, ..]| unary(x, Popcnt_r32_rm32, a),
        P::LeadingZeros => |x, [a, ..]| unary(x, Lzcnt_r32_rm32, a),
        P::TrailingZeros => |x, [a, ..]| unary(x, Tzcnt_r32_rm32, a),
        P::Low => |x, [a, ..]| low(x, a),
        P::High => |x, [a, ..]| high(x, a),
        P::Pack => |x, [low, high, _]| {
            if x.known(high) == Some(0) {
                let operands = [ReadAnywhere(low, View::Word)];
                return x.produce_as(Mov_r32_rm32, Quad, View::Word, &operands);
            }
            let high = shift_left(x, Quad, high, 32);
            arithmetic(x, P::Or, Quad, high, low)
        },
        _ => return None,
    })
}

pub fn handles(primitive: P) -> bool {
    let tabled = comparison(primitive).is_some()
        || two_operand(primitive).is_some()
        || shift(primitive).is_some();
    tabled || recipe(primitive).is_some() || matches!(primitive, P::Select | P::Select64)
}

/// The form of a two-operand instruction that suits `b`, and `b` as its second operand.
fn with_second(x: &Listing, codes: [[Code; 2]; 2], class: Class, b: Temp) -> (Code, Operand) {
    let [with_register, with_immediate] = codes[usize::from(class == Class::Quad)];
    let fits = |bits: u64| {
        if class == Class::Word { Some(bits as i32) } else { i32::try_from(bits as i64).ok() }
    };
    match x.known(b).and_then(fits) {
        Some(number) => (with_immediate, Immediate(number)),
        None if x.class(b) == class => (with_register, ReadAnywhere(b, class.view())),
        None => (with_register, Read(b, class.view())),
    }
}

/// A two-operand primitive. Words given to a quad operation are extended with zeros.
pub fn arithmetic(x: &mut Listing, primitive: P, class: Class, a: Temp, b: Temp) -> Temp {
    let (code, second) = with_second(x, two_operand(primitive).expect("in the table"), class, b);
    match second {
        // This leaves `a` as it is, and so needs no copy.
        Immediate(number) if primitive == P::Add || primitive == P::Add64 => {
            let code = if class == Class::Quad { Lea_r64_m } else { Lea_r32_m };
            x.produce(code, class, &[Operand::At(a, number)])
        }
        _ => x.update(code, class, a, &[second]),
    }
}

pub fn shift_left(x: &mut Listing, class: Class, a: Temp, count: i32) -> Temp {
    let code = if class == Class::Quad { Shl_rm64_imm8 } else { Shl_rm32_imm8 };
    x.update(code, class, a, &[Immediate(count)])
}

pub fn low(x: &mut Listing, a: Temp) -> Temp {
    match x.known(a) {
        Some(bits) => x.define(Class::Word, Home::Immediate(bits & u64::from(u32::MAX))),
        None => unary(x, Mov_r32_rm32, a),
    }
}

pub fn high(x: &mut Listing, a: Temp) -> Temp {
    match x.known(a) {
        Some(bits) => x.define(Class::Word, Home::Immediate(bits >> 32)),
        None => top_bits(x, a, 32),
    }
}

/// A quad shifted right until it fits a word.
fn top_bits(x: &mut Listing, from: Temp, count: i32) -> Temp {
    let to = x.temp(Class::Word);
    let first = Update { from, to, view: View::Quad };
    x.emit(Shr_rm64_imm8, &[first, Immediate(count)], Flags::Ignored);
    to
}

fn unary(x: &mut Listing, code: Code, a: Temp) -> Temp {
    x.produce(code, Class::Word, &[ReadAnywhere(a, View::Word)])
}

fn multiply_wide(x: &mut Listing, a: Temp, b: Temp) -> Temp {
    x.update(Imul_r64_rm64, Class::Quad, a, &[Read(b, View::Quad)])
}

fn chain(x: &mut Listing, primitive: P, class: Class, [a, b, c]: [Temp; 3]) -> Temp {
    let partial = arithmetic(x, primitive, class, a, b);
    if x.known(c) == Some(0) { partial } else { arithmetic(x, primitive, class, partial, c) }
}

fn bit_of_wide(x: &mut Listing, primitive: P, terms: [Temp; 3], bit: i32) -> Temp {
    let wide = chain(x, primitive, Class::Quad, terms);
    top_bits(x, wide, bit)
}

fn compare(x: &mut Listing, a: Temp, b: Temp) {
    let class = x.class(a);
    let (code, second) =
        with_second(x, [[Cmp_r32_rm32, Cmp_rm32_imm32], [Cmp_r64_rm64, Cmp_rm64_imm32]], class, b);
    let first = if let Immediate(_) = second { ReadAnywhere } else { Read };
    x.compare(code, &[first(a, class.view()), second]);
}

fn choose(x: &mut Listing, condition: Condition, yes: Temp, no: Temp) -> Temp {
    // A word's upper half is zero, so moving quads serves both.
    let [.., move_if] = condition.codes();
    let to = x.temp(x.class(no));
    let first = Update { from: no, to, view: View::Quad };
    x.emit(move_if, &[first, Read(yes, View::Quad)], Flags::Reads);
    to
}

pub fn first_if(x: &mut Listing, condition: Condition, a: Temp, b: Temp) -> Temp {
    compare(x, a, b);
    choose(x, condition, a, b)
}

fn truth(x: &mut Listing, condition: Condition) -> Temp {
    let [_, set_if, _] = condition.codes();
    let byte = x.temp(Class::Word);
    x.emit(set_if, &[Write(byte, View::Byte)], Flags::Reads);
    x.produce(Movzx_r32_rm8, Class::Word, &[Read(byte, View::Byte)])
}

impl Selector<'_> {
    /// Sets the flags so that the condition given back holds just when a uniform `value` is true.
    pub(super) fn test(&mut self, value: Value) -> Condition {
        debug_assert_eq!(self.block[value].shape, Shape::Uniform);
        match self.block[value].op {
            Op::Apply(P::NotBool, ref operand) => !self.test(operand[0]),
            Op::Apply(primitive @ (P::Eq | P::Ne), ref operands)
                if self.block[operands[1]].op == Op::Constant(0)
                    && let Op::Apply(P::And, ref masked) = self.block[operands[0]].op
                    && let Op::Constant(bits) = self.block[masked[1]].op =>
            {
                let word = ReadAnywhere(self.scalar(masked[0]), View::Word);
                self.x.listing.compare(Test_rm32_imm32, &[word, Immediate(bits as i32)]);
                if primitive == P::Eq { Condition::Equal } else { Condition::NotEqual }
            }
            Op::Apply(primitive, ref operands) if let Some(condition) = comparison(primitive) => {
                let [a, b] = [0, 1].map(|n| self.scalar(operands[n]));
                compare(&mut self.x.listing, a, b);
                condition
            }
            _ => {
                let operands = [Read(self.scalar(value), View::Word); 2];
                self.x.listing.compare(Test_rm32_r32, &operands);
                Condition::NotEqual
            }
        }
    }

    pub(super) fn apply_scalar(&mut self, primitive: P, arguments: &[Value]) -> Temp {
        let [a, b, c] = [0, 1, 2].map(|n| self.scalar(arguments[n.min(arguments.len() - 1)]));
        let class = class_of(primitive.signature().1);
        if matches!(primitive, P::Select | P::Select64) {
            if class == Class::Word
                && [b, c].map(|it| self.x.listing.known(it)) == [Some(1), Some(0)]
            {
                return a;
            }
            let condition = self.test(arguments[0]);
            return choose(&mut self.x.listing, condition, b, c);
        }
        let x = &mut self.x.listing;
        if primitive == P::Pack
            && let Op::Apply(P::Sar, ref shifted) = self.block[arguments[1]].op
            && (shifted[0], &self.block[shifted[1]].op) == (arguments[0], &Op::Constant(31))
        {
            x.produce(Movsxd_r64_rm32, class, &[ReadAnywhere(a, View::Word)])
        } else if let Some(condition) = comparison(primitive) {
            compare(x, a, b);
            truth(x, condition)
        } else if let Some([by_register, by_immediate]) = shift(primitive) {
            let operands = [ReadAnywhere(a, class.view()), Read(b, class.view())];
            match x.known(b) {
                Some(count) => x.update(by_immediate, class, a, &[Immediate(count as i32 & 63)]),
                None => x.produce(by_register, class, &operands),
            }
        } else if let Some(recipe) = recipe(primitive) {
            recipe(x, [a, b, c])
        } else {
            arithmetic(x, primitive, class, a, b)
        }
    }
}
