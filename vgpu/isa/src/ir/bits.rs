//! What is known of a value's bits, and how the primitives pass that on.

use super::{Input, Op, Primitive as P, Type, Value};
use crate::WaveSize;

/// The bits that are sure to be clear, and those that are sure to be set. A value is taken to be
/// extended with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    zeros: u64,
    ones: u64,
}

fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

impl Bits {
    pub fn exactly(value: u64) -> Self {
        Self { zeros: !value, ones: value }
    }

    pub fn unknown(ty: Type) -> Self {
        Self::within(ty.all_ones())
    }

    /// Has no bits set but those of `mask`.
    pub fn within(mask: u64) -> Self {
        Self { zeros: !mask, ones: 0 }
    }

    pub fn value(self) -> Option<u64> {
        (self.zeros | self.ones == u64::MAX).then_some(self.ones)
    }

    pub fn greatest(self) -> u64 {
        !self.zeros
    }

    pub fn allows(self, value: u64) -> bool {
        value & self.zeros == 0 && !value & self.ones == 0
    }

    /// Every value that is allowed, if at most so many bits are in doubt.
    pub fn values(self, most_in_doubt: u32) -> Option<Vec<u64>> {
        let doubt = !(self.zeros | self.ones);
        let subsets = std::iter::successors(Some(doubt), |set| Some(set.checked_sub(1)? & doubt));
        (doubt.count_ones() <= most_in_doubt).then(|| subsets.map(|set| set | self.ones).collect())
    }

    /// The greatest power of two that the value is sure to be a multiple of.
    pub fn alignment(self) -> u64 {
        1 << self.zeros.trailing_ones().min(63)
    }

    /// What holds of both.
    pub fn meet(self, other: Self) -> Self {
        Self { zeros: self.zeros & other.zeros, ones: self.ones & other.ones }
    }

    /// Forgets all of a word above its lowest bit that is in doubt.
    pub fn low_part(self) -> Self {
        let kept = low_bits((self.zeros | self.ones).trailing_ones()) | !low_bits(32);
        Self { zeros: self.zeros & kept, ones: self.ones & kept }
    }

    pub fn plus(self, other: Self) -> Self {
        let greatest = self.greatest().wrapping_add(other.greatest());
        let least = self.ones.wrapping_add(other.ones);
        // A carry is known where the least and the greatest sums agree on it.
        let carries = !(greatest ^ self.zeros ^ other.zeros) | (least ^ self.ones ^ other.ones);
        let known = (self.zeros | self.ones) & (other.zeros | other.ones) & carries;
        Self { zeros: !greatest & known, ones: least & known }
    }

    fn not(self) -> Self {
        Self { zeros: self.ones, ones: self.zeros }
    }

    fn and(self, other: Self) -> Self {
        Self { zeros: self.zeros | other.zeros, ones: self.ones & other.ones }
    }

    fn or(self, other: Self) -> Self {
        self.not().and(other.not()).not()
    }

    fn shl(self, count: u32) -> Self {
        Self { zeros: !(self.greatest() << count), ones: self.ones << count }
    }

    fn shr(self, count: u32) -> Self {
        Self { zeros: !(self.greatest() >> count), ones: self.ones >> count }
    }

    /// Any value up to `limit`, that is a multiple of two to the `zeros`.
    fn bounded(limit: u64, zeros: u32) -> Self {
        Self::within(u64::MAX.unbounded_shr(limit.leading_zeros()) & !low_bits(zeros))
    }

    /// Of an operation's result, given the same of its operands.
    pub fn of(op: &Op, ty: Type, wave_size: WaveSize, of: impl Fn(Value) -> Self) -> Self {
        match *op {
            Op::Constant(bits) => Self::exactly(bits),
            Op::LaneId => Self::within((wave_size.lanes() - 1).into()),
            Op::Input(Input::WorkItemId(_)) => Self::within(low_bits(10)),
            Op::LaneTable(ref table) => {
                let words = table.iter().map(|&word| Self::exactly(word.into()));
                words.reduce(Self::meet).expect("a wave has lanes")
            }
            Op::Apply(primitive, ref operands) => {
                let operand = |n| operands.get(n).copied().map_or(Self::exactly(0), &of);
                Self::apply(primitive, [0, 1, 2].map(operand))
            }
            // What has parts stands for each of them.
            Op::Part(whole, _) => of(whole),
            Op::Load { bytes: bytes @ ..4, .. } => Self::within(low_bits(8 * u32::from(bytes))),
            _ => Self::unknown(if ty == Type::None { Type::B32 } else { ty }),
        }
    }

    pub fn apply(primitive: P, [a, b, c]: [Self; 3]) -> Self {
        if let [Some(a), Some(b), Some(c)] = [a, b, c].map(Self::value) {
            return Self::exactly(primitive.evaluate([a, b, c]));
        }
        let ty = primitive.signature().1;
        let count = b.value().map(|count| count as u32 % u32::from(ty.bits()));
        let [a_zeros, b_zeros] = [a, b].map(|it| it.zeros.trailing_ones());
        let differ = a.zeros & b.ones | a.ones & b.zeros != 0;
        let result = match (primitive, count) {
            (P::And | P::And64 | P::AndBool, _) => a.and(b),
            (P::Or | P::Or64 | P::OrBool, _) => a.or(b),
            (P::Xor | P::Xor64, _) => a.and(b.not()).or(a.not().and(b)),
            (P::Select | P::Select64, _) => a.value().map_or(b.meet(c), |is| [c, b][is as usize]),
            (P::Add | P::Add64, _) => a.plus(b),
            (P::Sub | P::Sub64, _) => a.not().plus(b).not(),
            (P::Mul | P::MulWideU, _) => {
                Self::bounded(a.greatest() * b.greatest(), a_zeros + b_zeros)
            }
            (P::MulWideS, _) => Self::bounded(u64::MAX, a_zeros + b_zeros),
            (P::Shl | P::Shl64, Some(count)) => a.shl(count),
            (P::Shl | P::Shl64, None) => Self::bounded(u64::MAX, a_zeros),
            (P::Shr | P::Shr64, Some(count)) => a.shr(count),
            (P::Sar, Some(count)) if a.greatest() < 1 << 31 => a.shr(count),
            (P::Sar, Some(count)) => a.shr(count).or(Self::within(!low_bits(32 - count))),
            (P::Sar64, Some(count)) => a.shr(count).or(Self::within(!low_bits(64 - count))),
            (P::MinU | P::MaxU | P::MinS | P::MaxS, _) => a.meet(b),
            (P::CountOnes | P::LeadingZeros | P::TrailingZeros, _) => Self::bounded(32, 0),
            (P::F32ToF16 | P::TruncToF16, _) => Self::within(0xffff),
            (P::Pack, _) => a.or(b.shl(32)),
            (P::Low, _) => a,
            (P::High, _) => a.shr(32),
            (P::Eq | P::Eq64, _) if differ => Self::exactly(0),
            (P::Ne | P::Ne64, _) if differ => Self::exactly(1),
            _ => Self::unknown(ty),
        };
        result.and(Self::exactly(ty.all_ones()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_claimed_of_a_result_holds_of_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = |ty: Type| {
            let mask = ty.all_ones();
            let value = rng.u64(..) >> rng.u32(..64) << rng.u32(..8) & mask;
            let doubts = [0, rng.u64(..), rng.u64(..) & rng.u64(..) >> rng.u32(..64)];
            (value, Bits::exactly(value).meet(Bits::exactly(value ^ doubts[rng.usize(..3)] & mask)))
        };
        for &primitive in P::ALL {
            for _ in 0..2000 {
                let arguments = primitive.signature().0.map(&mut draw);
                let result = primitive.evaluate(arguments.map(|it| it.0));
                let claim = Bits::apply(primitive, arguments.map(|it| it.1));
                assert!(claim.allows(result), "{primitive:?} of {arguments:x?} is not {claim:x?}");
            }
        }
    }

    #[test]
    fn an_index_into_an_aligned_array_is_aligned_and_bounded() {
        let none = Bits::exactly(0);
        let offset = Bits::apply(P::Shl, [Bits::within(15), Bits::exactly(2), none]);
        let address = Bits::apply(P::Add, [offset, Bits::exactly(1024), none]);
        assert_eq!((address.alignment(), address.greatest()), (4, 1024 + 60));
        assert_eq!(Bits::within(5).values(2), Some(vec![5, 4, 1, 0]));
    }
}
