//! Loads and stores whose bounds the guards have checked.

use iced_x86::Code::{self, *};
use wavehost_isa::ir::Value;

use super::Selector;
use super::vector::Vectors;
use crate::jit::SLICE;
use crate::jit::x86::Operand::{self, At, Immediate, Read};
use crate::jit::x86::{Class, Flags, Temp, View};

/// Where the lanes of one slice are.
#[derive(Clone, Copy)]
struct Place {
    pointer: Temp,
    offset: i32,
    stride: i32,
    pitch: i32,
}

impl Place {
    fn at(self, lane: usize, word: usize) -> Operand {
        At(self.pointer, self.offset + lane as i32 * self.stride + word as i32 * self.pitch)
    }
}

impl Selector<'_> {
    fn place(&mut self, access: Value, slice: usize) -> Place {
        let direct = self.plan.direct[&access];
        let (run, lane) = (slice * SLICE / self.plan.run, slice * SLICE % self.plan.run);
        let first = direct.offset - self.plan.regions[direct.region].reach.start;
        Place {
            pointer: self.pointer(direct.region, run),
            offset: first + lane as i32 * direct.stride,
            stride: direct.stride,
            pitch: direct.pitch,
        }
    }

    pub(super) fn load_scalar(&mut self, load: Value, bytes: u8) {
        let place = self.place(load, 0);
        let code = match bytes {
            1 => Movzx_r32_rm8,
            2 => Movzx_r32_rm16,
            _ => Mov_r32_rm32,
        };
        let word = |n| self.x.listing.produce(code, Class::Word, &[place.at(0, n)]);
        let words = (0..bytes.div_ceil(4).into()).map(word).collect();
        self.loaded.insert((load, 0), words);
    }

    pub(super) fn load(&mut self, load: Value, bytes: u8, slice: usize) {
        let (place, x) = (self.place(load, slice), &mut self.x);
        let each_word = 0..usize::from(bytes.div_ceil(4));
        let words = match (bytes, place.stride, place.pitch) {
            (1, 1, _) => vec![x.load(VEX_Vpmovzxbd_ymm_xmmm64, place.at(0, 0))],
            (2, 2, _) => vec![x.load(VEX_Vpmovzxwd_ymm_xmmm128, place.at(0, 0))],
            (1 | 2, ..) => vec![x.load_narrow(place, bytes)],
            (_, 4, _) => {
                each_word.map(|n| x.load(VEX_Vmovups_ymm_ymmm256, place.at(0, n))).collect()
            }
            (_, 0, _) => {
                each_word.map(|n| x.load(VEX_Vpbroadcastd_ymm_xmmm32, place.at(0, n))).collect()
            }
            (8, 8, 4) => {
                let pairs = [0, 2].map(|lane| x.load_halves(place, lane));
                x.split(pairs).into()
            }
            (16, _, 4) => {
                let lanes = [0, 1, 2, 3].map(|lane| x.load_halves(place, lane));
                x.transpose(lanes).into()
            }
            _ => each_word.map(|n| x.load_each(VEX_Vpbroadcastd_ymm_xmmm32, place, n)).collect(),
        };
        self.loaded.insert((load, slice), words);
    }

    pub(super) fn store(&mut self, store: Value, bytes: u8, words: &[Value], slice: usize) {
        let place = self.place(store, slice);
        let words: Vec<Temp> = words.iter().map(|&word| self.word(word, slice)).collect();
        match (bytes, place.stride, &words[..]) {
            (4.., 4, _) => {
                for (n, &word) in words.iter().enumerate() {
                    let old =
                        |this: &mut Self| this.x.load(VEX_Vmovups_ymm_ymmm256, place.at(0, n));
                    let word = self.keep_inactive(word, slice, old);
                    self.x.store(VEX_Vmovups_ymmm256_ymm, &[place.at(0, n), Read(word, View::Ymm)]);
                }
            }
            (8, stride, &[low, high]) => {
                for (lane, pairs) in [0, 2].into_iter().zip(self.x.join([low, high])) {
                    if stride == 8 {
                        self.x.store_halves(place, lane, pairs);
                    } else {
                        self.x.store_each(VEX_Vpextrq_rm64_xmm_imm8, pairs, 2, 1, |n| {
                            place.at(lane + n, 0)
                        });
                    }
                }
            }
            (16, _, &[a, b, c, d]) => {
                for (lane, row) in self.x.transpose([a, b, c, d]).into_iter().enumerate() {
                    self.x.store_halves(place, lane, row);
                }
            }
            _ => {
                let (code, spacing) = match bytes {
                    1 => (VEX_Vpextrb_r32m8_xmm_imm8, 4),
                    2 => (VEX_Vpextrw_r32m16_xmm_imm8, 2),
                    _ => (VEX_Vpextrd_rm32_xmm_imm8, 1),
                };
                for (n, &word) in words.iter().enumerate() {
                    self.x.store_each(code, word, 4, spacing, |lane| place.at(lane, n));
                }
            }
        }
    }
}

impl Vectors {
    fn load(&mut self, code: Code, from: Operand) -> Temp {
        self.produce(code, &[from])
    }

    fn store(&mut self, code: Code, operands: &[Operand]) {
        self.listing.emit(code, operands, Flags::Ignored);
    }

    /// Loads lane by lane, with an instruction that fills a vector.
    fn load_each(&mut self, broadcast: Code, place: Place, word: usize) -> Temp {
        let first = self.load(broadcast, place.at(0, word));
        (1..SLICE).filter(|_| place.stride != 0).fold(first, |so_far, lane| {
            let next = self.load(broadcast, place.at(lane, word));
            self.mix(VEX_Vpblendd_ymm_ymm_ymmm256_imm8, so_far, next, 1 << lane)
        })
    }

    fn load_narrow(&mut self, place: Place, bytes: u8) -> Temp {
        let code =
            if bytes == 1 { VEX_Vpbroadcastb_ymm_xmmm8 } else { VEX_Vpbroadcastw_ymm_xmmm16 };
        let repeated = self.load_each(code, place, 0);
        self.with_immediate(VEX_Vpsrld_ymm_ymm_imm8, repeated, 32 - 8 * i32::from(bytes))
    }

    /// Sixteen bytes from `lane`, and sixteen from the lane four further on.
    fn load_halves(&mut self, place: Place, lane: usize) -> Temp {
        let low = self.produce_half(VEX_Vmovups_xmm_xmmm128, &[place.at(lane, 0)]);
        let operands = [Read(low, View::Ymm), place.at(lane + 4, 0), Immediate(1)];
        self.produce(VEX_Vinserti128_ymm_ymm_xmmm128_imm8, &operands)
    }

    fn store_halves(&mut self, place: Place, lane: usize, halves: Temp) {
        self.store(VEX_Vmovups_xmmm128_xmm, &[place.at(lane, 0), Read(halves, View::Xmm)]);
        let operands = [place.at(lane + 4, 0), Read(halves, View::Ymm), Immediate(1)];
        self.store(VEX_Vextracti128_xmmm128_ymm_imm8, &operands);
    }

    /// Stores `count` elements from each half of a vector: those of lanes 0 and 4 onwards.
    fn store_each(
        &mut self,
        extract: Code,
        vector: Temp,
        count: usize,
        spacing: usize,
        to: impl Fn(usize) -> Operand,
    ) {
        for half in 0..2 {
            let elements = Read(self.half(vector, half), View::Xmm);
            for n in 0..count {
                self.store(extract, &[to(half * 4 + n), elements, Immediate((n * spacing) as i32)]);
            }
        }
    }

    /// Transposes the 4 by 4 matrix of words in each half. What is loaded only to be stored goes
    /// back for nothing.
    fn transpose(&mut self, rows @ [a, b, c, d]: [Temp; 4]) -> [Temp; 4] {
        if let Some(&original) = self.transposed.get(&rows) {
            return original;
        }
        let ([ab_low, ab_high], [cd_low, cd_high]) =
            (self.interleave([a, b]), self.interleave([c, d]));
        let columns = [
            self.op(VEX_Vpunpcklqdq_ymm_ymm_ymmm256, ab_low, cd_low),
            self.op(VEX_Vpunpckhqdq_ymm_ymm_ymmm256, ab_low, cd_low),
            self.op(VEX_Vpunpcklqdq_ymm_ymm_ymmm256, ab_high, cd_high),
            self.op(VEX_Vpunpckhqdq_ymm_ymm_ymmm256, ab_high, cd_high),
        ];
        self.transposed.insert(columns, rows);
        columns
    }
}
