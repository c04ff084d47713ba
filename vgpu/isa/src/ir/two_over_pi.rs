//! The bits of 2/π, with which a huge angle is reduced.

/// The 1201 bits of 2/π that the hardware holds.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

pub fn bits_after(skipped: u32) -> f64 {
    let word = |index| u128::from(TWO_OVER_PI.get(index).copied().unwrap_or(0));
    let first = skipped as usize / 64;
    ((word(first) << 64 | word(first + 1)) << (skipped % 64) >> (128 - 53)) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_bits_are_those_of_the_hosts_constant() {
        let first = bits_after(0) * 2f64.powi(-53) + bits_after(53) * 2f64.powi(-106);
        assert_eq!(first, std::f64::consts::FRAC_2_PI);
    }
}
