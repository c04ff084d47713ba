//! The operations that kernels are written in, each with its instructions for AVX2 and for AVX-512.

use std::arch::x86_64::*;
use std::mem::transmute;

use wavehost_isa::ir::Minifloat;

use crate::jit::matrix::job::Table;

/// An instruction that leaves products in its first operand. The order of the operands decides between
/// NaNs, and with an intrinsic the compiler would choose its own.
macro_rules! in_order {
    ($instruction:literal, $class:ident, $sum:expr, $a:expr, $b:expr) => {{
        let mut sum = $sum;
        // SAFETY: it touches nothing but its operands.
        unsafe {
            std::arch::asm!(
                concat!($instruction, " {}, {}, {}"),
                inout($class) sum, in($class) $a, in($class) $b,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sum
    }};
}
pub(super) use in_order;

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident $arguments:tt -> $result:ty = $ymm:expr, $zmm:expr;)*) => {
        /// A vector of 32-bit words. Its functions need the host to have such vectors.
        pub trait Vector: Copy {
            const LANES: usize = size_of::<Self>() / 4;

            $($(#[$doc])* unsafe fn $name $arguments -> $result;)*
        }

        operations!(__m256i, "avx2,fma,f16c", $($name $arguments -> $result = $ymm;)*);
        operations!(__m512i, "avx512bw,avx512vbmi,avx512vnni", $($name $arguments -> $result = $zmm;)*);
    };
    ($vector:ty, $features:literal, $($name:ident $arguments:tt -> $result:ty = $body:expr;)*) => {
        impl Vector for $vector {$(
            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn $name $arguments -> $result {
                $body
            }
        )*}
    };
}

operations! {
    splat(word: u32) -> Self = _mm256_set1_epi32(word as i32), _mm512_set1_epi32(word as i32);
    splat_pair(words: u64) -> Self =
        _mm256_set1_epi64x(words as i64), _mm512_set1_epi64(words as i64);
    and(a: Self, b: Self) -> Self = _mm256_and_si256(a, b), _mm512_and_si512(a, b);
    xor(a: Self, b: Self) -> Self = _mm256_xor_si256(a, b), _mm512_xor_si512(a, b);
    shl(a: Self, bits: u32) -> Self =
        _mm256_sll_epi32(a, _mm_cvtsi32_si128(bits as i32)),
        _mm512_sll_epi32(a, _mm_cvtsi32_si128(bits as i32));
    shr(a: Self, bits: u32) -> Self =
        _mm256_srl_epi32(a, _mm_cvtsi32_si128(bits as i32)),
        _mm512_srl_epi32(a, _mm_cvtsi32_si128(bits as i32));
    sub_shorts(a: Self, b: Self) -> Self = _mm256_sub_epi16(a, b), _mm512_sub_epi16(a, b);

    /// Each word picks one from its own group of four.
    permute(a: Self, picks: Self) -> Self =
        _mm256_castps_si256(_mm256_permutevar_ps(_mm256_castsi256_ps(a), picks)),
        _mm512_castps_si512(_mm512_permutevar_ps(_mm512_castsi512_ps(a), picks));
    /// Makes doubles of their words.
    interleave(low: Self, high: Self) -> [Self; 2] =
        [_mm256_unpacklo_epi32(low, high), _mm256_unpackhi_epi32(low, high)],
        [_mm512_unpacklo_epi32(low, high), _mm512_unpackhi_epi32(low, high)];

    mul_floats(a: Self, b: Self) -> Self =
        in_order!("vmulps", ymm_reg, a, a, b), in_order!("vmulps", zmm_reg, a, a, b);
    fma_floats(sum: Self, a: Self, b: Self) -> Self =
        in_order!("vfmadd231ps", ymm_reg, sum, a, b), in_order!("vfmadd231ps", zmm_reg, sum, a, b);
    fma_doubles(sum: Self, a: Self, b: Self) -> Self =
        in_order!("vfmadd231pd", ymm_reg, sum, a, b), in_order!("vfmadd231pd", zmm_reg, sum, a, b);
    dot_shorts(sum: Self, a: Self, b: Self) -> Self =
        _mm256_add_epi32(sum, _mm256_madd_epi16(a, b)), in_order!("vpdpwssd", zmm_reg, sum, a, b);

    /// Widens the two in each word.
    halves(words: Self) -> [Self; 2] = avx2_halves(words), avx512_halves(words);
    /// Widens the four in each word.
    minifloats(words: Self, format: Minifloat, _table: &Table) -> [Self; 4] =
        avx2_minifloats(words, format), avx512_minifloats(words, format, _table);
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn avx2_halves(words: __m256i) -> [__m256i; 2] {
    const LOWER: i64 = 0x0d0c_0908_0504_0100;
    const UPPER: i64 = 0x0f0e_0b0a_0706_0302;
    let sorted = _mm256_shuffle_epi8(words, _mm256_setr_epi64x(LOWER, UPPER, LOWER, UPPER));
    let sorted = _mm256_permute4x64_epi64::<0b11_01_10_00>(sorted);
    let widen = |halves| _mm256_castps_si256(_mm256_cvtph_ps(halves));
    [widen(_mm256_castsi256_si128(sorted)), widen(_mm256_extracti128_si256::<1>(sorted))]
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn avx512_halves(words: __m512i) -> [__m512i; 2] {
    let widen = |words| _mm512_castps_si512(_mm512_cvtph_ps(_mm512_cvtepi32_epi16(words)));
    [widen(words), widen(_mm512_srli_epi32::<16>(words))]
}

/// A byte that is a NaN, and the only one that the bits below its sign do not show to be.
const fn negative_nan(format: Minifloat) -> u8 {
    if format.unsigned_zero { 0x80 } else { 0xff }
}

/// Goes by way of `f16`, in which E5M2 keeps its value, and E4M3 its exponent's bits.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn avx2_minifloats(words: __m256i, format: Minifloat) -> [__m256i; 4] {
    // What to take from a size unless shifting it leaves more, the largest that is no NaN, and what
    // makes up for the greater bias of an `f16`.
    let (less, largest, scale) = match (format.wide_exponent, format.unsigned_zero) {
        (false, false) => (0x7f, 0x7e, 256.0),
        (false, true) => (0x7f, 0x7f, 128.0),
        (true, false) => (0, 0x7c, 1.0),
        (true, true) => (4, 0x7f, 1.0),
    };
    let on_top = |byte: u8| _mm256_set1_epi16(i16::from(byte) << 8);
    let widen = |bits| {
        let size = _mm256_and_si256(bits, on_top(0x7f));
        let number =
            _mm256_max_epi16(_mm256_sub_epi16(size, on_top(less)), _mm256_srli_epi16::<1>(size));
        let is_nan = _mm256_or_si256(
            _mm256_cmpgt_epi16(size, on_top(largest)),
            _mm256_cmpeq_epi16(bits, on_top(negative_nan(format))),
        );
        let sign = _mm256_xor_si256(bits, size);
        avx2_halves(_mm256_or_si256(sign, _mm256_blendv_epi8(number, on_top(0x7e), is_nan)))
    };
    let scaled =
        |it| _mm256_castps_si256(_mm256_mul_ps(_mm256_castsi256_ps(it), _mm256_set1_ps(scale)));
    let [first, third] = widen(_mm256_slli_epi16::<8>(words));
    let [second, fourth] = widen(_mm256_and_si256(words, on_top(0xff)));
    [scaled(first), scaled(second), scaled(third), scaled(fourth)]
}

#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi")]
fn avx512_minifloats(words: __m512i, format: Minifloat, table: &Table) -> [__m512i; 4] {
    let is_nan = _mm512_cmpeq_epi8_mask(words, _mm512_set1_epi8(negative_nan(format) as i8));
    let look_up = |byte: usize| {
        // SAFETY: any bytes will do for a vector.
        let [first, second] = unsafe { transmute::<[u8; 128], [__m512i; 2]>(table.0[byte]) };
        let of_nan = _mm512_set1_epi8(f32::NAN.to_le_bytes()[2 + byte] as i8);
        _mm512_mask_mov_epi8(_mm512_permutex2var_epi8(first, words, second), is_nan, of_nan)
    };
    let signs = _mm512_and_si512(words, _mm512_set1_epi8(i8::MIN));
    let (lower, upper) = (look_up(0), _mm512_or_si512(look_up(1), signs));
    // The `bf16` of the first and third elements, and of the second and fourth.
    const ODD_BYTES: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    let even = _mm512_mask_mov_epi8(lower, ODD_BYTES, _mm512_slli_epi16::<8>(upper));
    let odd = _mm512_mask_mov_epi8(_mm512_srli_epi16::<8>(lower), ODD_BYTES, upper);
    let high = |pairs| _mm512_and_si512(pairs, _mm512_set1_epi32(!0xffff));
    [_mm512_slli_epi32::<16>(even), _mm512_slli_epi32::<16>(odd), high(even), high(odd)]
}
