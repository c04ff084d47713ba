//! GPUs add and subtract 64 bits in two halves, with a carry between them. As one sum, an address
//! keeps what is known of it, and an analysis can follow it.

use rustc_hash::FxHashMap;
use wavehost_isa::ir::{Builder, Op, Primitive as P, Value};

/// Joins such halves into `Add64` and `Sub64`, for one call of [`Builder::append_with`]. Whatever
/// uses a low word alone still gets it from 32-bit arithmetic.
#[derive(Default)]
pub struct Carries {
    /// Each sum so far, by its low and high words.
    sums: FxHashMap<[Value; 2], Value>,
}

impl Carries {
    /// What to build in the place of `op`, if it is the high word of a sum or packs one's words.
    pub fn join(&mut self, b: &Builder, op: &Op) -> Option<Value> {
        let Op::Apply(primitive, ref operands) = *op else { return None };
        let (low, sum) = match (primitive, &operands[..]) {
            (P::AddCarry, &[x, y, carry]) => {
                let [low_x, low_y, carried_in] = b.arguments_of(carry, P::CarryOut)?;
                (b.known(carried_in) == Some(0)).then_some(())?;
                // The halves may be paired either way round. The right way keeps like with like.
                let fit = |x, y| self.kinship(b, low_x, x) + self.kinship(b, low_y, y);
                let (x, y) = if fit(y, x) > fit(x, y) { (y, x) } else { (x, y) };
                (b.add(low_x, low_y), b.add64(self.pack(b, low_x, x), self.pack(b, low_y, y)))
            }
            (P::SubBorrow, &[x, y, borrow]) => {
                let [low_x, low_y] = b.arguments_of(borrow, P::LtU)?;
                (b.sub(low_x, low_y), b.sub64(self.pack(b, low_x, x), self.pack(b, low_y, y)))
            }
            (P::Pack, &[low, high]) => return self.whole(b, low, high),
            _ => return None,
        };
        let high = b.high(sum);
        self.sums.insert([low, high], sum);
        Some(high)
    }

    fn pack(&self, b: &Builder, low: Value, high: Value) -> Value {
        self.whole(b, low, high).unwrap_or_else(|| b.pack(low, high))
    }

    /// The value that two words are the halves of.
    fn whole(&self, b: &Builder, low: Value, high: Value) -> Option<Value> {
        self.sums.get(&[low, high]).copied().or_else(|| {
            let [whole] = b.arguments_of(high, P::High)?;
            (b.low(whole) == low).then_some(whole)
        })
    }

    /// How likely two words are to be the halves of one number.
    fn kinship(&self, b: &Builder, low: Value, high: Value) -> u32 {
        let is_sign = b.arguments_of(high, P::Sar).is_some_and(|[extended, _]| extended == low);
        match (b.op_of(low), b.op_of(high)) {
            _ if is_sign || self.whole(b, low, high).is_some() => 3,
            (Op::Constant(_), Op::Constant(_)) => 2,
            (Op::ReadVector { register, .. }, Op::ReadVector { register: next, .. }) => {
                1 + u32::from(register.plus(1) == next)
            }
            _ => (b.shape_of(low) == b.shape_of(high)).into(),
        }
    }
}
