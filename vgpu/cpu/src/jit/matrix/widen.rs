//! Widens factors with AVX2, to the bits that [`Element::widen`] gives.

use std::arch::x86_64::*;

use wavehost_isa::ir::Element;
use wavehost_isa::ir::Minifloat;

use super::job::{Areas, STRIP, Widening};

const SLICE: usize = 8;

/// # Safety
/// The host must have AVX2 and F16C, and the areas must hold the job's planes and its panel.
type Kernel = unsafe extern "C" fn(&Widening, Areas);

pub fn kernel(job: &Widening) -> Kernel {
    match (job.factor.element, job.factor.is_paired) {
        (Element::Integer { bits: 8, signed: true }, true) => pairs::<8, true>,
        (Element::Integer { bits: 8, signed: false }, true) => pairs::<8, false>,
        (Element::Integer { signed: true, .. }, true) => pairs::<4, true>,
        (Element::Integer { signed: false, .. }, true) => pairs::<4, false>,
        (Element::Integer { signed: true, .. }, false) => integers::<true>,
        (Element::Integer { signed: false, .. }, false) => integers::<false>,
        (Element::Minifloat(Minifloat { wide_exponent, unsigned_zero }), _) => {
            match (wide_exponent, unsigned_zero) {
                (false, false) => minifloats::<false, false>,
                (false, true) => minifloats::<false, true>,
                (true, false) => minifloats::<true, false>,
                (true, true) => minifloats::<true, true>,
            }
        }
        (Element::F16, _) => halves,
        (Element::BF16, _) => brain_floats,
        (Element::XF32, _) => floats::<{ !0x1fff }>,
        (Element::F32, _) => floats::<{ !0 }>,
        (Element::F64, _) => doubles,
    }
}

/// Declares a [`Kernel`], by what it does with `$word` to make each of so many rows.
macro_rules! kernel {
    (
        $(#[$doc:meta])*
        $name:ident $(<$(const $constant:ident: $type:ty),*>)?($job:ident) -> $rows:expr,
        |$word:ident, $row:pat_param| $body:expr
    ) => {
        $(#[$doc])*
        #[target_feature(enable = "avx2,f16c")]
        unsafe extern "C" fn $name $(<$(const $constant: $type),*>)?($job: &Widening, areas: Areas) {
            each_slice($job, areas, 1, |[from, _], to| {
                // SAFETY: the slice is in a plane, and the rows are in the panel.
                let $word = unsafe { _mm256_load_si256(from) };
                for row in 0..$rows {
                    let $row = row as i32;
                    let widened = $body;
                    // SAFETY: as above.
                    unsafe { _mm256_store_si256(to.add(row * STRIP / SLICE), widened) };
                }
            });
        }
    };
}

/// Gives `widen` each slice of each source, and the place for it in its first row.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn each_slice(
    job: &Widening,
    areas: Areas,
    words: usize,
    widen: impl Fn([*const __m256i; 2], *mut __m256i),
) {
    let pieces = &job.pieces[..];
    for source in &job.sources {
        let [low, high] = source.planes.map(|plane| areas.pointer(plane));
        let panel = areas.shared.wrapping_add(source.distance as usize);
        for (first, &piece) in (0..).step_by(STRIP).zip(pieces) {
            for lane in [0, SLICE] {
                let from =
                    [low, high].map(|plane| plane.wrapping_add(first + lane).cast_const().cast());
                widen(from, panel.wrapping_add(piece as usize + lane * words).cast());
            }
        }
    }
}

kernel! {
    /// The order of an integer sum does not matter, so elements are paired with those 16 bits away.
    pairs<const BITS: i32, const SIGNED: bool>(job) -> 16 / BITS as usize,
    |word, row| {
        let top = _mm256_sll_epi16(word, _mm_cvtsi32_si128(16 - BITS - row * BITS));
        let down = _mm_cvtsi32_si128(16 - BITS);
        if SIGNED { _mm256_sra_epi16(top, down) } else { _mm256_srl_epi16(top, down) }
    }
}

kernel! {
    integers<const SIGNED: bool>(job) -> job.rows_in_source,
    |word, row| {
        let bits = job.factor.element.bits() as i32;
        let top = _mm256_sll_epi32(word, _mm_cvtsi32_si128(32 - bits - row * bits));
        let down = _mm_cvtsi32_si128(32 - bits);
        match SIGNED {
            true => _mm256_and_si256(_mm256_sra_epi32(top, down), _mm256_set1_epi32(0xffff)),
            false => _mm256_srl_epi32(top, down),
        }
    }
}

kernel! {
    minifloats<const WIDE_EXPONENT: bool, const UNSIGNED_ZERO: bool>(job) -> 4,
    |word, row| {
        let on_top = match row % 2 {
            0 => _mm256_slli_epi16::<8>(word),
            _ => _mm256_and_si256(word, splat_half(0xff00)),
        };
        let scaled = half_of(minifloats_as_halves::<WIDE_EXPONENT, UNSIGNED_ZERO>(on_top), row / 2);
        // E4M3's exponents were taken for those of a half, whose bias is greater.
        let scale = _mm256_set1_ps(if UNSIGNED_ZERO { 128.0 } else { 256.0 });
        _mm256_castps_si256(if WIDE_EXPONENT { scaled } else { _mm256_mul_ps(scaled, scale) })
    }
}

kernel! {
    halves(job) -> 2,
    |word, row| _mm256_castps_si256(half_of(word, row))
}

kernel! {
    brain_floats(job) -> 2,
    |word, row| match row {
        0 => _mm256_slli_epi32::<16>(word),
        _ => _mm256_and_si256(word, _mm256_set1_epi32(!0xffff)),
    }
}

kernel! {
    floats<const KEPT: i32>(job) -> 1,
    |word, _| _mm256_and_si256(word, _mm256_set1_epi32(KEPT))
}

#[target_feature(enable = "avx2,f16c")]
unsafe extern "C" fn doubles(job: &Widening, areas: Areas) {
    // SAFETY: the slices are in planes, and their doubles go to the panel.
    each_slice(job, areas, 2, |[low, high], to| unsafe {
        let (low, high) = (_mm256_load_si256(low), _mm256_load_si256(high));
        _mm256_store_si256(to, _mm256_unpacklo_epi32(low, high));
        _mm256_store_si256(to.add(1), _mm256_unpackhi_epi32(low, high));
    });
}

#[inline]
#[target_feature(enable = "avx2")]
fn splat_half(bits: u16) -> __m256i {
    _mm256_set1_epi16(bits as i16)
}

/// Widens the lower `f16` of each word, or the upper.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn half_of(words: __m256i, half: i32) -> __m256 {
    const LOWER: i64 = 0x0d0c_0908_0504_0100;
    const UPPER: i64 = 0x0f0e_0b0a_0706_0302;
    let sorted = _mm256_shuffle_epi8(words, _mm256_setr_epi64x(LOWER, UPPER, LOWER, UPPER));
    let sorted = _mm256_permute4x64_epi64::<0b11_01_10_00>(sorted);
    _mm256_cvtph_ps(match half {
        0 => _mm256_castsi256_si128(sorted),
        _ => _mm256_extracti128_si256::<1>(sorted),
    })
}

/// Turns the minifloat in the upper byte of every 16 bits into an `f16`. E5M2 keeps its value, and
/// E4M3 its exponent's bits.
#[inline]
#[target_feature(enable = "avx2")]
fn minifloats_as_halves<const WIDE_EXPONENT: bool, const UNSIGNED_ZERO: bool>(
    bits: __m256i,
) -> __m256i {
    let sign = _mm256_and_si256(bits, splat_half(0x8000));
    let size = _mm256_xor_si256(bits, sign);
    let shifted = _mm256_srli_epi16::<1>(size);
    let number = match (WIDE_EXPONENT, UNSIGNED_ZERO) {
        (false, _) => shifted,
        (true, false) => size,
        // Halving takes one from the exponent, or shifts what is or becomes denormal.
        (true, true) => _mm256_max_epi16(_mm256_sub_epi16(size, splat_half(0x0400)), shifted),
    };
    let is_nan = match UNSIGNED_ZERO {
        true => _mm256_cmpeq_epi16(bits, splat_half(0x8000)),
        false => _mm256_cmpgt_epi16(size, splat_half(if WIDE_EXPONENT { 0x7c00 } else { 0x7e00 })),
    };
    _mm256_or_si256(sign, _mm256_blendv_epi8(number, splat_half(0x7e00), is_nan))
}
