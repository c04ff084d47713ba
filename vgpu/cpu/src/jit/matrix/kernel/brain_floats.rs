//! Products of `bf16`, and of minifloats widened to it, with `vdpbf16ps`.
//!
//! That instruction is two fused multiply-adds in a row, except that it takes denormals for zero and
//! has its own choice of NaN. So it is used only where neither can arise: when the factors are
//! *tame*, which is to say zero, or finite and at least 2⁻⁵⁰, and no sum starts as a denormal or a
//! NaN. A product is then zero or at least 2⁻¹⁰⁰, and any sum that it nearly cancels is, like itself,
//! a multiple of 2⁻¹²⁴.

use std::arch::x86_64::*;

use wavehost_isa::ir::Element;

use super::vector::{Vector, in_order};
use super::walk::{each_tile, fill, unrolled};
use crate::jit::matrix::job::{Job, Widening};
use crate::jit::matrix::place::Areas;

type Zmm = __m512i;

/// As `bf16`, without the sign's bit.
const LEAST_TAME: u16 = (127 - 50) << 8;
const INFINITY: u16 = 0xff << 8;
/// As `vfpclassps` numbers the classes.
const NAN_OR_DENORMAL: i32 = 0b1010_0001;

#[inline(always)]
pub unsafe fn run(job: &Job, areas: Areas) {
    // SAFETY: the caller's promise.
    unsafe {
        for widening in &job.widenings {
            widen(widening, areas);
        }
        let has_wild_factor = job.notes.iter().any(|&at| areas.shared(at).read() != 0);
        each_tile!(job, areas, |sums| {
            let mut wild_sums = 0;
            unrolled(sums.rows * sums.width, |n| {
                let vector = _mm512_castsi512_ps(sums.vectors[n]);
                wild_sums |= _mm512_fpclass_ps_mask::<NAN_OR_DENORMAL>(vector);
            });
            if !has_wild_factor && wild_sums == 0 {
                return sums.add(|sum, term| dot(sum, term.a(), term.b()));
            }
            sums.add(|sum, term| {
                let (a, b, upper) = (term.a(), term.b(), Zmm::splat(!0xffff));
                let sum = Zmm::fma_floats(sum, Zmm::and(a, upper), Zmm::and(b, upper));
                Zmm::fma_floats(sum, Zmm::shl(a, 16), Zmm::shl(b, 16))
            });
        },);
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn dot(sum: Zmm, a: Zmm, b: Zmm) -> Zmm {
    in_order!("vdpbf16ps", zmm_reg, sum, a, b)
}

/// The panel's note is zero if all of it is tame.
#[inline(always)]
unsafe fn widen(job: &Widening, areas: Areas) {
    // SAFETY: the caller's promise.
    unsafe {
        let splat = |bits: u16| _mm512_set1_epi16(bits as i16);
        // Taking one away makes zero the greatest.
        let (mut least_less_one, mut greatest) = (splat(!0), splat(0));
        let mut watched = |pairs| {
            let sizes = _mm512_add_epi16(pairs, pairs);
            least_less_one = _mm512_min_epu16(least_less_one, _mm512_sub_epi16(sizes, splat(1)));
            greatest = _mm512_max_epu16(greatest, sizes);
            pairs
        };
        if let (Element::Minifloat(format), Some(table)) = (job.factor.element, job.table) {
            fill(job, areas, |word| {
                let [first, second, third, fourth] = Zmm::minifloats(word, format, table);
                let pair = |first, second| _mm512_or_si512(first, Zmm::shr(second, 16));
                [watched(pair(first, second)), watched(pair(third, fourth))]
            });
        } else {
            fill(job, areas, |word| [watched(_mm512_rol_epi32::<16>(word))]);
        }
        let wild = _mm512_cmplt_epu16_mask(least_less_one, splat(LEAST_TAME - 1))
            | _mm512_cmpge_epu16_mask(greatest, splat(INFINITY));
        areas.shared(job.notes).write(wild);
    }
}
