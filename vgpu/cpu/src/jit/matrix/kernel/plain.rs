//! Products by fused multiply-adds, or of 16-bit integers, with vectors of either width.

use wavehost_isa::ir::Element;
use wavehost_isa::routine::Sum;

use super::vector::Vector;
use super::walk::{Sums, Term, each_tile, each_vector, fill, load, store, unrolled};
use crate::jit::matrix::job::{Job, Widening};
use crate::jit::matrix::panel::{Packing, word_of_double};
use crate::jit::matrix::place::Areas;

#[inline(always)]
pub unsafe fn run<V: Vector>(job: &Job, areas: Areas) {
    // SAFETY: the caller's promise.
    unsafe {
        for widening in &job.widenings {
            widen::<V>(widening, areas);
        }
        match job.packed.product.sum {
            Sum::I32 => each_tile!(job, areas, |sums| {
                add_words(job, sums, |sum, a, b| V::dot_shorts(sum, a, b));
            }),
            Sum::F32 => each_tile!(job, areas, |sums| {
                add_words(job, sums, |sum, a, b| V::fma_floats(sum, a, b));
            }),
            Sum::F64 => each_tile!(job, areas, |sums| add_doubles::<V>(job, sums)),
        }
    }
}

/// Gives the bits that [`Element::widen`] does.
#[inline(always)]
unsafe fn widen<V: Vector>(job: &Widening, areas: Areas) {
    // SAFETY: the caller's promise.
    unsafe {
        match job.factor.element {
            Element::Integer { bits, signed } => integers::<V>(job, areas, bits.into(), signed),
            Element::Minifloat(format) => {
                let table = job.table.expect("minifloats have a table");
                fill(job, areas, |word| V::minifloats(word, format, table));
            }
            Element::Scaled { format, boost } => {
                let (table, pitch) =
                    (job.table.expect("minifloats have a table"), job.factor.pitch());
                let boost = V::splat(((1 << boost) as f32).to_bits());
                each_vector::<V>(
                    job,
                    areas,
                    1,
                    #[inline(always)]
                    |[word, scale], to| {
                        for (row, number) in
                            V::minifloats(load(word), format, table).into_iter().enumerate()
                        {
                            store(
                                to.add(row * pitch),
                                V::mul_floats(V::mul_floats(number, boost), load(scale)),
                            );
                        }
                    },
                );
            }
            Element::F16 => fill(job, areas, |word| V::halves(word)),
            Element::BF16 => {
                fill(job, areas, |word| [V::shl(word, 16), V::and(word, V::splat(!0xffff))]);
            }
            Element::XF32 => fill(job, areas, |word| [V::and(word, V::splat(!0x1fff))]),
            Element::F32 => fill(job, areas, |word: V| [word]),
            Element::F64 => each_vector::<V>(job, areas, 2, |[low, high], to| {
                let [first, second] = V::interleave(load(low), load(high));
                store(to, first);
                store(to.add(V::LANES), second);
            }),
        }
    }
}

/// The order of an integer sum does not matter, so elements are paired with those 16 bits away.
#[inline(always)]
unsafe fn integers<V: Vector>(job: &Widening, areas: Areas, bits: u32, signed: bool) {
    let one = if job.factor.packing == Packing::Shorts { 0x1_0001 } else { 1 };
    let (rows, pitch) = (job.rows, job.factor.pitch());
    // SAFETY: the caller's promise.
    unsafe {
        let kept = V::splat((one << bits) - one);
        let signs = V::splat(if signed { one << (bits - 1) } else { 0 });
        each_vector::<V>(job, areas, 1, |[from, _], to| {
            let mut word = load(from);
            for row in 0..rows {
                store(to.add(row * pitch), V::sub_shorts(V::xor(V::and(word, kept), signs), signs));
                word = V::shr(word, bits);
            }
        });
    }
}

/// Blocks of 4 × 4 lie side by side in a tile, so A differs from one group of lanes to the next.
#[inline(always)]
fn has_small_blocks<V>(job: &Job, sums: &Sums<V>) -> bool {
    sums.rows == 4 && job.packed.product.size == 4
}

#[inline(always)]
unsafe fn add_words<V: Vector>(job: &Job, sums: &mut Sums<V>, add: impl Fn(V, V, V) -> V) {
    let (pitch, to_indices) = (job.pitch, sums.to_indices);
    // SAFETY: the caller's promise. If A is sparse, B has twice its rows, and indices are below 4.
    unsafe {
        if job.packed.is_sparse {
            // Each element of A meets the row of B, among four, that its index names.
            sums.add(|sum, term| {
                let index = term.a.offset(to_indices).add(term.row).read() as usize;
                let first = term.b.sub(term.k * pitch).add(term.k / 2 * 4 * pitch);
                add(sum, term.a(), Term { b: first.add(index * pitch), ..term }.b())
            });
        } else if has_small_blocks(job, sums) {
            sums.add(|sum, term| {
                let a = load(term.a.add(term.vector * V::LANES));
                add(sum, V::permute(a, V::splat(term.row as u32)), term.b())
            });
        } else {
            sums.add(|sum, term| add(sum, term.a(), term.b()));
        }
    }
}

#[inline(always)]
unsafe fn add_doubles<V: Vector>(job: &Job, sums: &mut Sums<V>) {
    // SAFETY: the caller's promise.
    unsafe {
        interleave(sums);
        if has_small_blocks(job, sums) {
            sums.add(|sum, term| {
                let a = load(term.a.add(term.row / 2 * V::LANES));
                let picks = V::splat_pair([0x1_0000_0000, 0x3_0000_0002][term.row % 2]);
                V::fma_doubles(sum, V::permute(a, picks), term.b())
            });
        } else {
            sums.add(|sum, term| {
                let a = term.a.add(word_of_double(term.row, V::LANES)).cast::<u64>().read();
                V::fma_doubles(sum, V::splat_pair(a), term.b())
            });
        }
        // Three times in all leaves the words as they were.
        interleave(sums);
        interleave(sums);
    }
}

#[inline(always)]
unsafe fn interleave<V: Vector>(sums: &mut Sums<V>) {
    let rows = sums.vectors.as_chunks_mut().0;
    // SAFETY: the caller's promise.
    unrolled(sums.rows, |n| rows[n] = unsafe { V::interleave(rows[n][0], rows[n][1]) });
}
