//! What an atomic operation does to a word of memory.

use half::{bf16, f16};

use super::{Primitive, Type};

/// A read-modify-write of 32 or 64 bits. The old value is the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Swap,
    CompareSwap,
    /// Compares as floats.
    CompareSwapFloat,
    Add,
    Sub,
    /// `data - old`.
    ReverseSub,
    /// Subtracts, stopping at zero.
    SaturatingSub,
    /// Subtracts unless that would go below zero.
    ConditionalSub,
    MinSigned,
    MaxSigned,
    MinUnsigned,
    MaxUnsigned,
    And,
    Or,
    Xor,
    /// Clears the bits of `compare`, then sets those of `data`.
    MaskedOr,
    /// Counts up to `data`, then wraps to zero.
    Increment,
    /// Counts down to zero, then wraps to `data`.
    Decrement,
    /// Counts down a barrier's low 29 bits. Below zero, they borrow from its phase and start again
    /// from the count in the upper word.
    Arrive,
    AddFloat,
    MinFloat,
    MaxFloat,
    AddPackedF16,
    AddPackedBf16,
}

impl AtomicOp {
    /// The bits of a barrier that count the arrivals still to come.
    pub const PENDING: u64 = (1 << 29) - 1;

    /// Whether it does float arithmetic, which PCIe has no atomic operation for.
    pub fn is_float(self) -> bool {
        use AtomicOp::*;
        matches!(self, AddFloat | MinFloat | MaxFloat | AddPackedF16 | AddPackedBf16)
    }

    /// The new contents of memory. 32-bit arguments are zero-extended, and only the low half of
    /// such a result counts.
    #[inline]
    pub fn apply(self, ty: Type, old: u64, data: u64, compare: u64) -> u64 {
        use Primitive as P;
        let by_width = |narrow: P, wide: P, other: u64| {
            if ty == Type::B64 { wide } else { narrow }.evaluate([old, other, 0])
        };
        let data_if = |condition: bool| if condition { data } else { old };
        let halves = |add: fn(u16, u16) -> u16| {
            let half = |at: u32| u64::from(add((old >> at) as u16, (data >> at) as u16)) << at;
            half(0) | half(16)
        };
        match self {
            Self::Swap => data,
            Self::CompareSwap => data_if(old == compare),
            Self::CompareSwapFloat => data_if(by_width(P::EqF32, P::EqF64, compare) != 0),
            Self::Add => old.wrapping_add(data),
            Self::Sub => old.wrapping_sub(data),
            Self::ReverseSub => data.wrapping_sub(old),
            Self::SaturatingSub => old.saturating_sub(data),
            Self::ConditionalSub => old.checked_sub(data).unwrap_or(old),
            Self::MinSigned => data_if(by_width(P::LtS, P::LtS64, data) == 0),
            Self::MaxSigned => data_if(by_width(P::LtS, P::LtS64, data) != 0),
            Self::MinUnsigned => old.min(data),
            Self::MaxUnsigned => old.max(data),
            Self::And => old & data,
            Self::Or => old | data,
            Self::Xor => old ^ data,
            Self::MaskedOr => old & !compare | data,
            Self::Increment if old >= data => 0,
            Self::Increment => old + 1,
            Self::Decrement if old == 0 || old > data => data,
            Self::Decrement => old - 1,
            Self::Arrive => {
                let counted = old & !0xffff_ffff | old.wrapping_sub(data) & 0xffff_ffff;
                let restarted = counted & !Self::PENDING | old >> 32 & 0xffff;
                if data > old & Self::PENDING { restarted } else { counted }
            }
            Self::AddFloat => by_width(P::AddF32, P::AddF64, data),
            Self::MinFloat => by_width(P::MinF32, P::MinF64, data),
            Self::MaxFloat => by_width(P::MaxF32, P::MaxF64, data),
            Self::AddPackedF16 => halves(|a, b| (f16::from_bits(a) + f16::from_bits(b)).to_bits()),
            Self::AddPackedBf16 => {
                halves(|a, b| (bf16::from_bits(a) + bf16::from_bits(b)).to_bits())
            }
        }
    }
}
