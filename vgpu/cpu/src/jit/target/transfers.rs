//! Moves a slice to and from places in memory that have been checked.
//!
//! A vector is cut in halves until its pieces lie side by side, so lanes that are neighbours move
//! together, whatever the pattern. Processors' own gathers and scatters are slower than its worst.

use iced_x86::Code::{
    EVEX_Vextracti32x8_ymmm256_k1z_zmm_imm8, EVEX_Vinserti32x4_zmm_k1z_zmm_xmmm128_imm8,
    EVEX_Vinserti32x8_zmm_k1z_zmm_ymmm256_imm8,
};
use smallvec::SmallVec;

use super::vectors::Vectors;
use crate::jit::x86::Operand::{self, At, Immediate, Read};
use crate::jit::x86::codes::*;
use crate::jit::x86::{Flags, Temp, View};

/// The bytes that one instruction can put anywhere in a vector, and within which shuffles are cheap.
pub const CHUNK: usize = 16;

/// For a lane and one of four words, which word of the other four goes there.
pub type Order<'a> = &'a dyn Fn(usize, usize) -> Option<usize>;

/// A pointer and a displacement.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Spot(pub Temp, pub i32);

impl Spot {
    pub fn plus(self, bytes: usize) -> Self {
        self.offset(bytes as i32)
    }

    pub fn offset(self, bytes: i32) -> Self {
        Self(self.0, self.1 + bytes)
    }

    pub fn operand(self) -> Operand {
        At(self.0, self.1)
    }
}

/// Where some equal pieces are. Those that are nowhere are not stored, and are loaded with anything.
pub type Spots = [Option<Spot>];

/// Where pieces of `size` bytes start, if they are side by side.
fn start_of(spots: &Spots, size: usize) -> Option<Spot> {
    spots[0].filter(|first| (0..).zip(spots).all(|(n, &spot)| spot == Some(first.plus(n * size))))
}

fn is_empty(spots: &Spots) -> bool {
    spots.iter().all(Option::is_none)
}

/// Picks the entry for 1, 2, 4 or more bytes.
fn by_size<T: Copy>(bytes: usize, entries: &[T]) -> T {
    entries[bytes.ilog2() as usize]
}

fn view_of(bytes: usize) -> View {
    match bytes {
        ..=16 => View::Xmm,
        32 => View::Ymm,
        _ => View::Vector,
    }
}

impl Vectors {
    /// Loads the start of a vector.
    pub fn load_bytes(&mut self, from: Spot, bytes: usize) -> Temp {
        self.produce_as(
            by_size(bytes / 4, &[LOAD_4, LOAD_8, LOAD_16, LOAD_32, LOAD]),
            view_of(bytes),
            &[from.operand()],
        )
    }

    /// Loads a word for each lane, or fewer bytes and zeros.
    pub fn load_words(&mut self, spots: &Spots, size: usize) -> Temp {
        match start_of(spots, size) {
            Some(start) if size == 2 => {
                let packed = self.load_bytes(start, 2 * spots.len());
                self.spread_halves(packed)
            }
            Some(start) if size == 1 => self.produce(VPMOVZXBD, &[start.operand()]),
            _ => self.load_vector(spots, size),
        }
    }

    /// Loads 8 or 16 bytes for each lane, as words.
    pub fn load_rows(&mut self, spots: &Spots, size: usize) -> SmallVec<[Temp; 4]> {
        if size == CHUNK {
            return self.load_chunks(spots, &|_, word| Some(word));
        }
        let row = |row| {
            let pieces = self.pieces_of_row(spots, size / 4, row);
            self.load_vector(&pieces, size)
        };
        let rows: SmallVec<[Temp; 4]> = (0..size / 4).map(row).collect();
        self.words_of(&rows)
    }

    /// Loads a chunk for each lane, and gives its words in some `order`.
    pub fn load_chunks(&mut self, spots: &Spots, order: Order) -> SmallVec<[Temp; 4]> {
        self.either_way(|x, lanes, is_dealt| {
            let rows = lanes.each_ref().map(|lanes| {
                let row = x.load_vector(
                    &SmallVec::<[_; 4]>::from_iter(lanes.iter().map(|&it| spots[it])),
                    CHUNK,
                );
                x.reorder(row, lanes, order)
            });
            if is_dealt { x.transpose(rows).into() } else { x.words_of(&rows) }
        })
    }

    /// Stores four words for each lane, in some `order`. No two lanes may overlap.
    pub fn store_chunks(&mut self, spots: &Spots, words: [Temp; 4], order: Order) {
        self.either_way(|x, lanes, is_dealt| {
            let rows = if is_dealt { x.transpose(words).into() } else { x.rows_of(&words) };
            for (row, lanes) in rows.into_iter().zip(lanes) {
                let row = x.reorder(row, lanes, order);
                x.store_part(
                    &SmallVec::<[_; 4]>::from_iter(lanes.iter().map(|&it| spots[it])),
                    CHUNK,
                    row,
                    0,
                );
            }
        });
    }

    /// Tells `transfer` the lanes in each of four rows of chunks. The target's own rows may keep
    /// neighbours together. Lanes that are *dealt* to the rows in turn need only cheap shuffles.
    fn either_way<T>(
        &mut self,
        transfer: impl Fn(&mut Self, &[SmallVec<[usize; 4]>; 4], bool) -> T,
    ) -> T {
        let pieces = 0..self.lanes() / 4;
        let own =
            [0, 1, 2, 3].map(|row| pieces.clone().map(|n| self.lane_in_row(4, row, n)).collect());
        let dealt = [0, 1, 2, 3].map(|row| pieces.clone().map(|n| 4 * n + row).collect());
        let if_dealt = |x: &mut Self| (own != dealt).then(|| transfer(x, &dealt, true));
        self.shortest(4, &[&|x| Some(transfer(x, &own, false)), &if_dealt])
    }

    fn reorder(&mut self, row: Temp, lanes: &[usize], order: Order) -> Temp {
        let pick = |to: usize| order(lanes[to / 4], to % 4).unwrap_or(to % 4);
        if (0..self.lanes()).all(|to| pick(to) == to % 4) {
            return row;
        }
        let picks = self.table(|to| pick(to) as u32);
        self.op(VPERMILPS, row, picks)
    }

    /// Transposes each square of four chunks.
    fn transpose(&mut self, [a, b, c, d]: [Temp; 4]) -> [Temp; 4] {
        let pairs = [VPUNPCKLDQ, VPUNPCKHDQ].map(|code| (self.op(code, a, b), self.op(code, c, d)));
        std::array::from_fn(|n| {
            self.op([VPUNPCKLQDQ, VPUNPCKHQDQ][n % 2], pairs[n / 2].0, pairs[n / 2].1)
        })
    }

    fn pieces_of_row(
        &self,
        spots: &Spots,
        words: usize,
        row: usize,
    ) -> SmallVec<[Option<Spot>; 8]> {
        (0..self.lanes() / words).map(|piece| spots[self.lane_in_row(words, row, piece)]).collect()
    }

    fn load_vector(&mut self, spots: &Spots, size: usize) -> Temp {
        let periods =
            (0..spots.len().ilog2()).map(|bits| 1 << bits).take_while(|&it| size >= 4 || it == 1);
        for period in periods {
            let repeats = |start: &Spot| {
                (0..)
                    .zip(spots)
                    .all(|(n, spot)| spot.is_none_or(|it| it == start.plus(n % period * size)))
            };
            let first = if period == 1 {
                spots.iter().flatten().next().copied()
            } else {
                start_of(&spots[..period], size)
            };
            if let Some(start) = first.filter(repeats) {
                let codes = [
                    VPBROADCASTB,
                    VPBROADCASTW,
                    VPBROADCASTD,
                    VPBROADCASTQ,
                    BROADCAST_16,
                    BROADCAST_32,
                ];
                let repeated = self.produce(by_size(period * size, &codes), &[start.operand()]);
                return self.truncate(repeated, size);
            }
        }
        self.load_part(spots, size)
    }

    /// A piece of less than a word is given a word.
    fn load_part(&mut self, spots: &Spots, size: usize) -> Temp {
        let (room, start_of) = (size.max(4), |spots| start_of(spots, size).filter(|_| size >= 4));
        let bytes = spots.len() * room;
        let (lower, upper) = spots.split_at(spots.len() / 2);
        if let Some(start) = start_of(spots) {
            return self.load_bytes(start, bytes);
        } else if is_empty(spots) {
            return self.splat(0);
        } else if is_empty(upper) && room * lower.len() >= 8 {
            return self.load_part(lower, size);
        } else if bytes <= 16 {
            let first = match spots[0] {
                Some(first) if size >= 4 => self.load_bytes(first, size),
                _ => self.splat(0),
            };
            let rest = spots.iter().enumerate().skip(usize::from(size >= 4));
            return rest.filter_map(|(n, spot)| Some((n, (*spot)?))).fold(
                first,
                |so_far, (n, spot)| {
                    let operands = [
                        Read(so_far, View::Xmm),
                        spot.operand(),
                        Immediate((n * room / size) as i32),
                    ];
                    self.produce_as(
                        by_size(size, &[INSERT_1, INSERT_2, INSERT_4, INSERT_8]),
                        View::Xmm,
                        &operands,
                    )
                },
            );
        }
        let lower = Read(self.load_part(lower, size), view_of(bytes));
        if let (CHUNK, &[Some(third), Some(fourth)], None) = (size, upper, start_of(upper)) {
            let code = EVEX_Vinserti32x4_zmm_k1z_zmm_xmmm128_imm8;
            let three =
                Read(self.produce(code, &[lower, third.operand(), Immediate(2)]), View::Vector);
            return self.produce(code, &[three, fourth.operand(), Immediate(3)]);
        }
        let upper = start_of(upper)
            .map_or_else(|| Read(self.load_part(upper, size), view_of(bytes / 2)), Spot::operand);
        let insert =
            if bytes == 32 { INSERT_16 } else { EVEX_Vinserti32x8_zmm_k1z_zmm_ymmm256_imm8.into() };
        self.produce_as(insert, view_of(bytes), &[lower, upper, Immediate(1)])
    }

    /// Stores the low `size` bytes of each word. No two may overlap.
    pub fn store_words(&mut self, spots: &Spots, size: usize, words: Temp) {
        let packed = if size < 4 { self.narrow(words, size) } else { words };
        self.store_part(spots, size, packed, 0);
    }

    /// Stores two or four words for each lane. No two lanes may overlap.
    pub fn store_rows(&mut self, spots: &Spots, words: &[Temp]) {
        if let Ok(words) = words.try_into() {
            return self.store_chunks(spots, words, &|_, word| Some(word));
        }
        for (number, row) in self.rows_of(words).into_iter().enumerate() {
            self.store_part(
                &self.pieces_of_row(spots, words.len(), number),
                4 * words.len(),
                row,
                0,
            );
        }
    }

    /// Stores the pieces that start `skipped` bytes into a vector.
    fn store_part(&mut self, spots: &Spots, size: usize, mut vector: Temp, mut skipped: usize) {
        let bytes = spots.len() * size;
        if is_empty(spots) {
            return;
        }
        let Some(start) = start_of(spots, size) else {
            if bytes == 16 {
                (vector, skipped) = (self.sixteen_bytes(vector, skipped / 16), 0);
            }
            let (lower, upper) = spots.split_at(spots.len() / 2);
            self.store_part(lower, size, vector, skipped);
            return self.store_part(upper, size, vector, skipped + bytes / 2);
        };
        let (to, place) = (start.operand(), Immediate((skipped / bytes) as i32));
        if skipped == 0 && bytes >= 4 {
            let code = by_size(bytes / 4, &[STORE_4, STORE_8, STORE_16, STORE_32, STORE]);
            return self.listing.emit(code, &[to, Read(vector, view_of(bytes))], Flags::Ignored);
        }
        let codes = [
            EXTRACT_1,
            EXTRACT_2,
            EXTRACT_4,
            EXTRACT_8,
            EXTRACT_16,
            EVEX_Vextracti32x8_ymmm256_k1z_zmm_imm8.into(),
        ];
        let from = Read(vector, if bytes < 16 { View::Xmm } else { View::Vector });
        self.listing.emit(by_size(bytes, &codes), &[to, from, place], Flags::Ignored);
    }
}
