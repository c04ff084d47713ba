//! Products of integers with AVX-512's VNNI, which multiplies four pairs of bytes in each lane.
//!
//! One of each pair must be signed and the other not. Where A and B are alike, A is flipped to the
//! other kind, which adds to each of its elements what a flipped zero is worth. The product of that
//! and B is then taken from the sums.

use std::arch::x86_64::*;

use wavehost_isa::ir::Element;

use super::vector::{Vector, in_order};
use super::walk::{each_tile, fill, unrolled};
use crate::jit::matrix::job::{Job, Widening};
use crate::jit::matrix::place::Areas;

type Zmm = __m512i;

const SIGNS: u32 = 0x8080_8080;

#[inline(always)]
pub unsafe fn run(job: &Job, areas: Areas) {
    // SAFETY: the caller's promise.
    unsafe {
        for widening in &job.widenings {
            widen(widening, areas);
        }
        match job.packed.elements[1] {
            Element::Integer { signed: true, .. } => {
                multiply(job, areas, |sum, a, b| dot(sum, a, b))
            }
            _ => multiply(job, areas, |sum, a, b| dot(sum, b, a)),
        }
    }
}

#[inline]
#[target_feature(enable = "avx512vnni")]
fn dot(sum: Zmm, unsigned: Zmm, signed: Zmm) -> Zmm {
    in_order!("vpdpbusd", zmm_reg, sum, unsigned, signed)
}

#[inline(always)]
unsafe fn widen(job: &Widening, areas: Areas) {
    // SAFETY: the caller's promise.
    unsafe {
        let flips = Zmm::splat(if job.factor.is_flipped { SIGNS } else { 0 });
        let Element::Integer { bits: 4, signed } = job.factor.element else {
            return fill(job, areas, |word| [Zmm::xor(word, flips)]);
        };
        let signs = Zmm::splat(if signed { SIGNS >> 4 } else { 0 });
        let extend = |word| {
            let nibbles = Zmm::and(word, Zmm::splat(0x0f0f_0f0f));
            Zmm::xor(_mm512_sub_epi8(Zmm::xor(nibbles, signs), signs), flips)
        };
        fill(job, areas, |word| [extend(word), extend(Zmm::shr(word, 4))]);
    }
}

#[inline(always)]
unsafe fn multiply(job: &Job, areas: Areas, add: impl Fn(Zmm, Zmm, Zmm) -> Zmm) {
    let [a, b] = job.packed.elements;
    // SAFETY: the caller's promise.
    unsafe {
        let zero_of_a = Zmm::splat(if a == b { SIGNS } else { 0 });
        each_tile!(job, areas, |sums| {
            let mut excess = sums.one_row(Zmm::splat(0));
            excess.add(|sum, term| add(sum, zero_of_a, term.b()));
            sums.add(|sum, term| add(sum, term.a(), term.b()));
            unrolled(sums.rows * sums.width, |n| {
                sums.vectors[n] = _mm512_sub_epi32(sums.vectors[n], excess.vectors[n % sums.width]);
            });
        },);
    }
}
