//! Conversions of `f16` that have no branches, so that a loop over lanes vectorises.

/// The bits of a mantissa that `f32` has more.
const EXTRA: u32 = 13;
const INFINITY: u32 = 0x7c00;
const QUIET: u32 = 0x0200;
const LEAST_NORMAL: f32 = 1.0 / 16384.0;

#[inline(always)]
pub fn widen(bits: u32) -> f32 {
    let size = bits & 0x7fff;
    let denormal = (size as i32 as f32 * (LEAST_NORMAL / 1024.0)).to_bits();
    let normal = (size << EXTRA) + (LEAST_NORMAL / 2.0).to_bits();
    let finite = if size < 0x0400 { denormal } else { normal };
    let special =
        (size | if size > INFINITY { QUIET } else { 0 }) << EXTRA | f32::INFINITY.to_bits();
    f32::from_bits(if size < INFINITY { finite } else { special } | (bits & 0x8000) << 16)
}

#[inline(always)]
pub fn narrow(number: f32) -> u32 {
    let limited = number.abs().to_bits().min(65536f32.to_bits());
    let binade = (limited & f32::INFINITY.to_bits()).max(LEAST_NORMAL.to_bits());
    // Its last place is the half's.
    let rounder = binade + (EXTRA << 23);
    let places = (f32::from_bits(limited) + f32::from_bits(rounder)).to_bits() - rounder;
    let size = ((binade - LEAST_NORMAL.to_bits()) >> EXTRA) + places;
    let payload = if number.is_nan() { QUIET | number.to_bits() >> EXTRA & 0x03ff } else { 0 };
    size | payload | number.to_bits() >> 16 & 0x8000
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;

    #[test]
    fn agree_with_the_half_crate_on_every_half_and_tie() {
        for half in (0..=u16::MAX).map(f16::from_bits) {
            let wide = half.to_f32().to_bits();
            assert_eq!(widen(half.to_bits().into()).to_bits(), wide);
            let next = f16::from_bits(half.to_bits().wrapping_add(1)).to_f32();
            let tie = half.to_f32().midpoint(next).to_bits();
            for bits in
                [wide, wide.wrapping_sub(1), tie.wrapping_sub(1), tie, tie.wrapping_add(1), !wide]
            {
                let number = f32::from_bits(bits);
                assert_eq!(narrow(number), f16::from_f32(number).to_bits().into(), "{bits:#x}");
            }
        }
    }
}
