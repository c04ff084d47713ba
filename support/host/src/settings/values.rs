//! The kinds of value that several variables take. Each parser is given lower case.

pub fn parse_switch(text: &str) -> Option<bool> {
    match text {
        "1" | "true" | "yes" | "y" | "on" => Some(true),
        "0" | "false" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

/// A number of bytes, such as `4096`, `512m`, `1.5 gb` or `64gi`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let prefix = unit.strip_suffix('b').unwrap_or(unit);
    let power = match prefix.strip_suffix('i').filter(|it| !it.is_empty()).unwrap_or(prefix) {
        "" => 0,
        "k" => 1,
        "m" => 2,
        "g" => 3,
        "t" => 4,
        _ => return None,
    };
    // In whole numbers, since this runs on a thread whose floating-point traps may be on.
    let (whole, fraction) = match number.trim_end().split_once('.') {
        Some(parts) if power > 0 => parts,
        _ => (number.trim_end(), ""),
    };
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let bytes =
        digits.checked_mul(1 << (10 * power))? / 10u128.checked_pow(fraction.len() as u32)?;
    bytes.try_into().ok()
}

/// The number with which `text` begins, or zero.
pub fn leading_integer(text: &str) -> i64 {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
    text[..text.len() - rest.len()].parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_size_may_have_a_fraction_but_nothing_ambiguous() {
        assert_eq!(parse_size("1.5g"), Some(3 << 29));
        assert_eq!(parse_size(".5 mib"), Some(512 << 10));
        for wrong in ["", "g", "1,5g", "1.5", "1.2.3m", "-1m", "16x", "16ib", "99999999999t"] {
            assert_eq!(parse_size(wrong), None, "{wrong:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_spelling_of_a_size_means_the_same(
            count in 0..1u64 << 20,
            power in 1..5usize,
            space in " ?",
            ending in "i?b?",
        ) {
            let prefix = ["k", "m", "g", "t"][power - 1];
            let size = parse_size(&format!("{count}{space}{prefix}{ending}"));
            prop_assert_eq!(size, Some(count << (10 * power)));
        }
    }
}
