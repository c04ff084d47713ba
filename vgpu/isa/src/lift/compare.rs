//! Comparisons. Their names are regular, `v_cmp_lt_f32`, and so say all that a table would.

use super::{Meaning, Step, scalar};
use crate::decode::{Op, Space, Type};
use crate::ir::{ScalarRegister, Value};

pub fn meaning(op: Op) -> Option<Meaning> {
    match op.word(1) {
        "cmp" | "cmpx" if op.space() == Space::Valu => Some(compare_lanes),
        "cmp" => Some(|s| s.write_scc(holds(s, s.source(0), s.source(1)))),
        "cmpk" => Some(|s| s.write_scc(holds(s, scalar::old(s), scalar::immediate(s)))),
        _ => None,
    }
}

fn compare_lanes(s: &Step) {
    let mask = s.mask_of(match s.op.word(2) {
        "class" => is_in_class(s),
        _ => holds(s, s.source(0), s.source(1)),
    });
    s.write_bits(s.instruction.destination.operand, mask);
    if s.op.is_cmpx() {
        s.write_mask(ScalarRegister::EXEC_LO, mask);
    }
}

fn holds(s: &Step, a: Value, b: Value) -> Value {
    let ty = s.op.source_type();
    let less = |a, b| match ty {
        _ if ty.is_float() => s.float_lt(a, b),
        _ if ty.is_signed() => s.less(a, b),
        _ => s.below(a, b),
    };
    let at_most = |a, b| match ty {
        _ if ty.is_float() => s.float_le(a, b),
        _ if ty.is_signed() => s.not_greater(a, b),
        _ => s.not_above(a, b),
    };
    // A leading `n` negates, and so holds for a NaN too.
    let (relation, negated) = match s.op.word(2) {
        "ne" => ("lg", false),
        "o" => ("u", true),
        name => name.strip_prefix('n').map_or((name, false), |rest| (rest, true)),
    };
    let holds = match relation {
        "lt" => less(a, b),
        "gt" => less(b, a),
        "le" => at_most(a, b),
        "ge" => at_most(b, a),
        "eq" if ty.is_float() => s.float_eq(a, b),
        "eq" => s.equal(a, b),
        "lg" if ty.is_float() => s.or_bool(less(a, b), less(b, a)),
        "lg" => s.unequal(a, b),
        "u" => s.unordered(a, b),
        always_or_never => s.constant(always_or_never == "t"),
    };
    s.xor_bool(holds, negated)
}

/// The second source has a bit for each class: signalling and quiet NaN, and then from negative
/// infinity up to positive infinity.
fn is_in_class(s: &Step) -> Value {
    let ty = s.op.source_type();
    let bits = s.read_bits(0, ty);
    // One word with the sign on top, whose lowest bit stands for all that an `f64` has below it.
    let (word, mantissa_bits) = match ty {
        Type::F16 => (s.shl(bits, 16), 26),
        Type::F32 => (bits, 23),
        _ => (s.or(s.high(bits), s.min_u(s.low(bits), 1)), 20),
    };
    let classes = s.read(1, if ty == Type::F16 { Type::U16 } else { Type::U32 });
    // A constant mask is applied at once, so that all the classes in it look alike.
    let known = s.known(classes).map(|it| it as u32);
    let wanted = |class: u32| s.constant(known.map_or(1 << class, |it| it >> class & 1));
    let signed = |rank: u32| s.select(s.is_negative(word), wanted(5 - rank), wanted(6 + rank));

    let least_normal = 1u32 << mantissa_bits;
    let infinity = (1 << 31) - least_normal;
    let below = [
        (1, signed(0)),
        (least_normal, signed(1)),
        (infinity, signed(2)),
        (infinity + 1, signed(3)),
        (infinity + least_normal / 2, wanted(0)),
    ];
    let (mut result, mut last) = (wanted(1), wanted(1));
    for (limit, class) in below.into_iter().rev() {
        // With a constant mask, neighbouring classes that agree need no test between them.
        if class != last {
            result = s.select(s.lt_u(s.magnitude(word), limit), class, result);
        }
        last = class;
    }
    s.ne(if known.is_some() { result } else { s.and(result, classes) }, 0)
}
