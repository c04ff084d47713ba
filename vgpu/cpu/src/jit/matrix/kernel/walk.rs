//! The loops that all kernels share: over the words of a factor, over tiles, and along K.

use super::vector::Vector;
use crate::jit::matrix::job::{Job, Widening};
use crate::jit::matrix::panel::LINE;
use crate::jit::matrix::place::Areas;
use crate::jit::matrix::tile::{Shape, Tile};

/// A loop that is certain to be unrolled, so that the arrays that it indexes can be registers.
#[inline(always)]
pub fn unrolled(count: usize, mut body: impl FnMut(usize)) {
    macro_rules! each {
        ($($n:literal)*) => { $(if $n < count { body($n) })* };
    }
    each!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}

#[inline(always)]
pub unsafe fn load<V: Vector>(from: *const u32) -> V {
    // SAFETY: the caller's promise. Planes and panels are aligned.
    unsafe { from.cast::<V>().read() }
}

#[inline(always)]
pub unsafe fn store<V: Vector>(to: *mut u32, vector: V) {
    // SAFETY: the caller's promise. Planes and panels are aligned.
    unsafe { to.cast::<V>().write(vector) }
}

/// Tells `widen` where each vector of a factor's words is, and where it goes in its first row.
#[inline(always)]
pub fn each_vector<V: Vector>(
    job: &Widening,
    areas: Areas,
    words: usize,
    mut widen: impl FnMut([*const u32; 2], *mut u32),
) {
    for piece in &job.pieces {
        let ([low, high], to) = (piece.from.map(|it| areas.pointer(it)), areas.shared(piece.to));
        for lane in (0..LINE / V::LANES).map(|n| n * V::LANES) {
            widen([low.wrapping_add(lane), high.wrapping_add(lane)], to.wrapping_add(lane * words));
        }
    }
}

/// Fills a panel with the rows that `widen` makes of each word.
#[inline(always)]
pub unsafe fn fill<V: Vector, const ROWS: usize>(
    job: &Widening,
    areas: Areas,
    mut widen: impl FnMut(V) -> [V; ROWS],
) {
    let pitch = job.factor.pitch();
    each_vector::<V>(
        job,
        areas,
        1,
        #[inline(always)]
        // SAFETY: the caller's promise.
        |[from, _], to| unsafe {
            for (row, vector) in widen(load(from)).into_iter().enumerate() {
                store(to.add(row * pitch), vector);
            }
        },
    );
}

/// A tile in registers, and its part of the panels.
pub struct Sums<V> {
    /// Row after row. They come and go as [`Tile::sums`] has them.
    pub vectors: [V; Shape::MOST_VECTORS],
    pub rows: usize,
    /// The vectors in a row.
    pub width: usize,
    a: *const u32,
    pub to_indices: isize,
    b: [*const u32; 2],
    depth: usize,
    pitch: usize,
}

/// One value of k, for one vector of a tile.
#[derive(Clone, Copy)]
pub struct Term {
    pub k: usize,
    pub row: usize,
    /// Which of the row's vectors it is.
    pub vector: usize,
    /// The tile's part of this row of A's panel, and the vector's part of B's.
    pub a: *const u32,
    pub b: *const u32,
}

impl Term {
    /// The row's word of A, in every lane.
    #[inline(always)]
    pub unsafe fn a<V: Vector>(self) -> V {
        // SAFETY: the caller's promise.
        unsafe { V::splat(self.a.add(self.row).read()) }
    }

    /// The word of B for each of the vector's columns.
    #[inline(always)]
    pub unsafe fn b<V: Vector>(self) -> V {
        // SAFETY: the caller's promise.
        unsafe { load(self.b) }
    }
}

impl<V: Vector> Sums<V> {
    /// A tile of one row over the same part of the panels, with `vector` for each sum.
    #[inline(always)]
    pub fn one_row(&self, vector: V) -> Self {
        Self { vectors: [vector; Shape::MOST_VECTORS], rows: 1, ..*self }
    }

    /// Adds each term to its sum, in order of k.
    #[inline(always)]
    pub fn add(&mut self, add: impl Fn(V, Term) -> V) {
        let Self { width, a, b, pitch, .. } = *self;
        for k in 0..self.depth {
            unrolled(
                self.rows * width,
                #[inline(always)]
                |n| {
                    let (row, vector) = (n / width, n % width);
                    let (a, b) = (a.wrapping_add(k * pitch), b[vector].wrapping_add(k * pitch));
                    let term = Term { k, row, vector, a, b };
                    self.vectors[n] = add(self.vectors[n], term);
                },
            );
        }
    }
}

/// Takes each tile from C through the closure `work` to D.
macro_rules! each_tile {
    ($job:expr, $areas:expr, $work:expr $(,)?) => {
        super::walk::by_shape(
            $job,
            $areas,
            #[inline(always)]
            $work,
        )
    };
}
pub(super) use each_tile;

/// Each shape is a constant in code of its own.
#[inline(always)]
pub unsafe fn by_shape<V: Vector>(job: &Job, areas: Areas, work: impl Fn(&mut Sums<V>)) {
    let is_wide = V::LANES == LINE;
    for tile in &job.tiles {
        // SAFETY: the caller's promise.
        unsafe {
            match tile.shape {
                Shape::High if is_wide => run(job, areas, tile, Shape::High, &work),
                Shape::Narrow if is_wide => run(job, areas, tile, Shape::Narrow, &work),
                Shape::Middling if !is_wide => run(job, areas, tile, Shape::Middling, &work),
                _ => run(job, areas, tile, Shape::Low, &work),
            }
        }
    }
}

#[inline(always)]
unsafe fn run<V: Vector>(
    job: &Job,
    areas: Areas,
    tile: &Tile,
    shape: Shape,
    work: &impl Fn(&mut Sums<V>),
) {
    let [rows, width] = shape.size();
    let place = |n: usize, matrix: usize| match shape {
        // These are never paired, nor of doubles, so a row is in one piece.
        Shape::Middling => areas.pointer(tile.sums[n & !1][matrix]).wrapping_add(n % 2 * V::LANES),
        _ => areas.pointer(tile.sums[n][matrix]),
    };
    // SAFETY: the caller's promise.
    unsafe {
        let mut sums = Sums {
            vectors: [V::splat(0); Shape::MOST_VECTORS],
            rows,
            width,
            a: areas.shared(tile.a),
            to_indices: tile.to_indices as isize,
            b: tile.b.map(|it| areas.shared(it).cast_const()),
            depth: job.depth,
            pitch: job.pitch,
        };
        unrolled(rows * width, |n| sums.vectors[n] = load(place(n, 0)));
        work(&mut sums);
        unrolled(rows * width, |n| store(place(n, 1), sums.vectors[n]));
    }
}
