//! Formatting a kernel's `printf`. The C library converts each value, so the bytes are the host's.

use std::ffi::{CString, c_char, c_int};
use std::ptr;

const WORD: usize = size_of::<u64>();
/// The bit of a call's control word that sends it to standard error.
const TO_STDERR: u64 = 1;

// Output goes through the program's own streams, to keep its place among the program's.
unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
}

/// What a kernel sent: eight-byte words, with strings inline and padded to whole words.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.0.iter().position(|byte| *byte == 0)?;
        let string = &self.0[..length];
        self.0 = self.0.get((length + 1).next_multiple_of(WORD)..).unwrap_or_default();
        Some(string)
    }
}

/// Prints one call in one piece, and returns its length.
pub fn print(control: u64, format: &[u8], arguments: Fields<'_>) -> usize {
    let text = render(format, arguments);
    // SAFETY: the C library's streams are always valid.
    unsafe {
        let stream = if control & TO_STDERR != 0 { stderr } else { stdout };
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream)
    }
}

/// Stops at a conversion that is malformed or has no argument.
fn render(mut format: &[u8], mut arguments: Fields<'_>) -> Vec<u8> {
    let mut text = Vec::new();
    while let Some(&byte) = format.split_off_first() {
        if byte != b'%' {
            text.push(byte);
        } else if let Some(converted) = convert(&mut format, &mut arguments) {
            text.extend(converted);
        } else {
            break;
        }
    }
    text
}

/// Takes what follows a percent sign, and its arguments.
fn convert(format: &mut &[u8], arguments: &mut Fields<'_>) -> Option<Vec<u8>> {
    let (mut specification, mut modifiers) = (String::from("%"), String::new());
    let conversion = loop {
        match char::from(*format.split_off_first()?) {
            '*' => match arguments.word()? as c_int {
                // A negative precision counts as none.
                ..0 if specification.ends_with('.') => _ = specification.pop(),
                number => specification += &number.to_string(),
            },
            flag @ ('-' | '+' | ' ' | '#' | '\'' | '.' | '0'..='9') => specification.push(flag),
            modifier @ ('h' | 'l' | 'j' | 'z' | 't' | 'L') => modifiers.push(modifier),
            conversion => break conversion,
        }
    };
    let unused_bits = match modifiers.as_str() {
        "hh" => 56,
        "h" => 48,
        "" => 32,
        _ => 0,
    };
    let length = if "diouxX".contains(conversion) { "ll" } else { "" };
    let specification = CString::new(format!("{specification}{length}{conversion}")).ok()?;
    macro_rules! formatted {
        ($value:expr) => {{
            let value = $value;
            // SAFETY: the specification has one conversion, and `value` has the type that it takes.
            with_buffer(|buffer, size| unsafe {
                libc::snprintf(buffer, size, specification.as_ptr(), value)
            })
        }};
    }
    match conversion {
        '%' => Some(vec![b'%']),
        'd' | 'i' => formatted!((arguments.word()? << unused_bits) as i64 >> unused_bits),
        'o' | 'u' | 'x' | 'X' => formatted!(arguments.word()? << unused_bits >> unused_bits),
        'c' => formatted!(arguments.word()? as c_int),
        'p' => formatted!(ptr::without_provenance::<u8>(arguments.word()? as usize)),
        'a' | 'A' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' => {
            formatted!(f64::from_bits(arguments.word()?))
        }
        's' => {
            let string = CString::new(arguments.string()?).ok()?;
            formatted!(string.as_ptr())
        }
        'n' => arguments.word().map(|_| Vec::new()),
        _ => None,
    }
}

/// Calls `snprintf` once for the length, and again for the text.
fn with_buffer(snprintf: impl Fn(*mut c_char, usize) -> c_int) -> Option<Vec<u8>> {
    let mut text = vec![0; usize::try_from(snprintf(ptr::null_mut(), 0)).ok()? + 1];
    snprintf(text.as_mut_ptr().cast(), text.len());
    text.pop();
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(format: &str, words: &[u64]) -> String {
        String::from_utf8(render(format.as_bytes(), Fields(bytemuck::cast_slice(words)))).unwrap()
    }

    #[test]
    fn a_padded_string_takes_only_its_own_words() {
        assert_eq!(
            rendered("%10s %i\n", &[u64::from_le_bytes(*b"123\0\0\0\0\0"), 1]),
            "       123 1\n"
        );
        assert_eq!(rendered("%.2s %i", &[u64::from_le_bytes(*b"eightch!"), 0, 7]), "ei 7");
    }

    #[test]
    fn integers_have_the_width_that_their_modifiers_say() {
        let all_ones = u64::from(u32::MAX);
        assert_eq!(rendered("%d %ld %hhu %hx", &[all_ones; 4]), "-1 4294967295 255 ffff");
    }

    #[test]
    fn stars_take_arguments() {
        let (minus_four, half) = (u64::from(-4i32 as u32), 0.5f64.to_bits());
        assert_eq!(
            rendered("[%*d][%*.*f][%.*f]", &[minus_four, 7, 6, 2, half, minus_four, half]),
            "[7   ][  0.50][0.500000]"
        );
    }

    #[test]
    fn output_stops_where_the_call_goes_wrong() {
        assert_eq!(rendered("100%% %d and %d.", &[1]), "100% 1 and ");
        assert_eq!(rendered("a%yb", &[1]), "a");
    }
}
