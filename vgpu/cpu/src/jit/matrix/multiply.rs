//! Multiplies panels with AVX2, a tile at a time.
//!
//! A tile's sums stay in eight registers for all values of k, which is as many as two multipliers
//! with a latency of four cycles keep busy.

use std::arch::asm;
use std::arch::x86_64::*;

use wavehost_isa::routine::{Rows, Sum};

use super::job::{Areas, Multiplication, STRIP, TILE_ROWS, word_of_lane, words_in};

const SLICE: usize = 8;

/// # Safety
/// The host must have AVX2 and FMA, and the areas must hold the job's planes and filled panels.
type Kernel = unsafe extern "C" fn(&Multiplication, Areas);

type Row = [__m256; 2];
type Tile = [Row; TILE_ROWS];

/// A [`Sum`], as a type.
trait Arithmetic {
    const SUM: Sum;
    const WORDS: usize = words_in(Self::SUM);
    /// The words from one row of a panel's strip to the next.
    const PITCH: usize = STRIP * Self::WORDS;
}

struct I32;
struct F32;
struct F64;

impl Arithmetic for I32 {
    const SUM: Sum = Sum::I32;
}

impl Arithmetic for F32 {
    const SUM: Sum = Sum::F32;
}

impl Arithmetic for F64 {
    const SUM: Sum = Sum::F64;
}

pub fn kernel(job: &Multiplication) -> Kernel {
    match job.packed.product.sum {
        Sum::I32 => kernel_for::<I32>(job),
        Sum::F32 => kernel_for::<F32>(job),
        Sum::F64 => kernel_for::<F64>(job),
    }
}

fn kernel_for<A: Arithmetic>(job: &Multiplication) -> Kernel {
    let (product, runs) = (job.packed.product, job.tiles_in_band / A::WORDS);
    match product.rows {
        _ if job.packed.is_sparse => sparse::<A>,
        _ if product.size == 4 => small_blocks::<A>,
        Rows::Interleaved(1) if runs == 2 => dense::<A, 2>,
        Rows::Interleaved(1) => dense::<A, 4>,
        _ => dense::<A, 1>,
    }
}

/// For tiles that have every `STEP`th row of the result.
#[target_feature(enable = "avx2,fma")]
unsafe extern "C" fn dense<A: Arithmetic, const STEP: usize>(job: &Multiplication, areas: Areas) {
    // SAFETY: the caller's promise. Both panels have `depth` rows.
    unsafe {
        each_tile::<A>(job, areas, |tile, k, [a, b]| {
            let (a, b) = (a.add(k * A::PITCH), load_row(b.add(k * A::PITCH)));
            for (row, sums) in tile.iter_mut().enumerate() {
                let factor = broadcast::<A>(a.add(word_of_lane(A::SUM, row * STEP)));
                add_products::<A>(sums, [factor; 2], b);
            }
        });
    }
}

/// For blocks of 4 × 4, of which a tile has several side by side.
#[target_feature(enable = "avx2,fma")]
unsafe extern "C" fn small_blocks<A: Arithmetic>(job: &Multiplication, areas: Areas) {
    // SAFETY: the caller's promise. Both panels have `depth` rows.
    unsafe {
        each_tile::<A>(job, areas, |tile, k, [a, b]| {
            let (a, b) = (load_row(a.add(k * A::PITCH)), load_row(b.add(k * A::PITCH)));
            for (row, sums) in tile.iter_mut().enumerate() {
                let factors = if A::SUM == Sum::F64 {
                    let words = [0x1_0000_0000, 0x3_0000_0002][row % 2];
                    [_mm256_permutevar_ps(a[row / 2], _mm256_set1_epi64x(words)); 2]
                } else {
                    let word = _mm256_set1_epi32(row as i32);
                    [_mm256_permutevar_ps(a[0], word), _mm256_permutevar_ps(a[1], word)]
                };
                add_products::<A>(sums, factors, b);
            }
        });
    }
}

/// Each element of A meets the row of B, among four, that its index names.
#[target_feature(enable = "avx2,fma")]
unsafe extern "C" fn sparse<A: Arithmetic>(job: &Multiplication, areas: Areas) {
    let to_indices = job.to_indices;
    // SAFETY: the caller's promise. B's panel has twice `depth` rows, and indices are below 4.
    unsafe {
        each_tile::<A>(job, areas, |tile, k, [a, b]| {
            let (a, b) = (a.add(k * A::PITCH), b.add(k / 2 * 4 * A::PITCH));
            for (row, sums) in tile.iter_mut().enumerate() {
                let index = a.add(row).wrapping_offset(to_indices).read() as usize;
                let b = load_row(b.add(index * A::PITCH));
                add_products::<A>(sums, [broadcast::<A>(a.add(row)); 2], b);
            }
        });
    }
}

/// Takes each tile from C to D, with a `step` for each row of A's panel. That is told where the
/// tile's first row of A and first column of B start.
///
/// # Safety
/// The areas must hold the job's planes.
#[inline]
#[target_feature(enable = "avx2,fma")]
unsafe fn each_tile<A: Arithmetic>(
    job: &Multiplication,
    areas: Areas,
    step: impl Fn(&mut Tile, usize, [*const u32; 2]),
) {
    for band in &job.bands {
        let mut planes = [[areas.shared; 2]; 2 * TILE_ROWS];
        for (planes, slots) in planes.iter_mut().zip(&band.words).take(TILE_ROWS * A::WORDS) {
            *planes = slots.map(|slot| areas.pointer(slot));
        }
        for (n, starts) in band.tiles.iter().take(job.tiles_in_band).enumerate() {
            // Where a row's two registers are in C or in D: side by side, or as the words of doubles.
            let halves = |row: usize, matrix: usize| {
                let at = |plane: usize| planes[plane][matrix].wrapping_add(n * STRIP / A::WORDS);
                match A::SUM {
                    Sum::F64 => [at(2 * row), at(2 * row + 1)],
                    _ => [at(row), at(row).wrapping_add(SLICE)],
                }
            };
            let mut tile = [[_mm256_setzero_ps(); 2]; TILE_ROWS];
            for (row, sums) in tile.iter_mut().enumerate() {
                let [first, second] = halves(row, 0);
                // SAFETY: the caller's promise.
                let [x, y] =
                    unsafe { [_mm256_load_ps(first.cast()), _mm256_load_ps(second.cast())] };
                *sums = match A::SUM {
                    Sum::F64 => [_mm256_unpacklo_ps(x, y), _mm256_unpackhi_ps(x, y)],
                    _ => [x, y],
                };
            }
            let starts = starts.map(|start| areas.shared.wrapping_add(start as usize).cast_const());
            (0..job.depth).for_each(|k| step(&mut tile, k, starts));
            for (row, [x, y]) in tile.into_iter().enumerate() {
                let words = match A::SUM {
                    Sum::F64 => [
                        _mm256_shuffle_ps::<0b10_00_10_00>(x, y),
                        _mm256_shuffle_ps::<0b11_01_11_01>(x, y),
                    ],
                    _ => [x, y],
                };
                for (to, words) in halves(row, 1).into_iter().zip(words) {
                    // SAFETY: the caller's promise.
                    unsafe { _mm256_store_ps(to.cast(), words) };
                }
            }
        }
    }
}

/// # Safety
/// `at` must be the start of two slices.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn load_row(at: *const u32) -> Row {
    // SAFETY: the caller's promise.
    unsafe { [_mm256_load_ps(at.cast()), _mm256_load_ps(at.add(SLICE).cast())] }
}

/// # Safety
/// `at` must be an element of a panel.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn broadcast<A: Arithmetic>(at: *const u32) -> __m256 {
    // SAFETY: the caller's promise.
    unsafe {
        match A::SUM {
            Sum::F64 => _mm256_castpd_ps(_mm256_set1_pd(at.cast::<f64>().read())),
            _ => _mm256_set1_ps(at.cast::<f32>().read()),
        }
    }
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn add_products<A: Arithmetic>(sums: &mut Row, a: Row, b: Row) {
    // The order of the operands decides between NaNs, and the compiler would choose its own.
    macro_rules! fused {
        ($instruction:literal, $sum:expr, $a:expr, $b:expr) => {
            // SAFETY: it touches nothing but its operands.
            unsafe {
                asm!(
                    concat!($instruction, " {}, {}, {}"),
                    inout(ymm_reg) $sum, in(ymm_reg) $a, in(ymm_reg) $b,
                    options(pure, nomem, nostack, preserves_flags),
                )
            }
        };
    }
    for half in 0..2 {
        let (sum, a, b) = (&mut sums[half], a[half], b[half]);
        match A::SUM {
            Sum::F32 => fused!("vfmadd231ps", *sum, a, b),
            Sum::F64 => fused!("vfmadd231pd", *sum, a, b),
            Sum::I32 => {
                let products = _mm256_madd_epi16(_mm256_castps_si256(a), _mm256_castps_si256(b));
                *sum = _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(*sum), products));
            }
        }
    }
}
