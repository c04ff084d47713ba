//! A wave and its memory, as plain data.

use std::fmt::Debug;

use fastrand::Rng;
use wavehost_isa::WaveSize;
use wavehost_isa::ir::{LDS_APERTURE, Lanes, SCRATCH_APERTURE, ScalarRegister};

pub const VECTORS: usize = 24;
/// Vector registers below this hold small indices, mostly in a pattern.
pub const INDEX_VECTORS: u16 = 3;
/// Scalar registers below this hold small numbers.
pub const SMALL_SCALARS: u8 = 3;

/// Counts the rounds of loops, from zero.
pub const ROUNDS: ScalarRegister = ScalarRegister(3);

const GLOBAL_SIZE: usize = 32 << 10;
/// Addresses are formed around here, so that some carry into the high word and some do not.
pub const GLOBAL_MIDDLE: u64 = 1 << 32;
pub const GLOBAL_START: u64 = GLOBAL_MIDDLE - 20 * 1024;
pub const SCRATCH_SLOT: u64 = GLOBAL_START;
/// The register pair that holds [`GLOBAL_MIDDLE`], more or less.
pub const POINTER: ScalarRegister = ScalarRegister(4);

#[derive(Clone)]
pub struct State {
    pub scalars: Vec<u32>,
    pub vectors: Vec<Vec<u32>>,
    pub lds: Vec<u8>,
    pub global: Vec<u8>,
}

/// Where a byte is.
#[derive(Clone, Copy)]
pub enum Byte {
    Lds(u32),
    Global(u64),
}

impl Byte {
    pub fn private(address: u32, lane: usize, lanes: usize) -> Self {
        let word = (address / 4).wrapping_mul(lanes as u32).wrapping_add(lane as u32);
        Self::Global(SCRATCH_SLOT + u64::from(word.wrapping_mul(4) + address % 4))
    }

    pub fn flat(address: u64, offset: i32, lane: usize, lanes: usize) -> Self {
        let local = (address as u32).wrapping_add_signed(offset);
        match address >> 32 << 32 {
            LDS_APERTURE => Self::Lds(local),
            SCRATCH_APERTURE => Self::private(local, lane, lanes),
            _ => Self::Global(address.wrapping_add_signed(offset.into())),
        }
    }
}

/// Bits that arithmetic gets wrong, whether it takes them for integers, floats or half a double.
pub fn awkward_word(rng: &mut Rng) -> u32 {
    const EDGES: [u32; 14] = [
        0,
        1,
        31,
        32,
        63,
        0xffff,
        0x7fff_ffff,
        0x7f80_0000,
        0x7ff0_0000,
        0x4f00_0000,
        0x4f80_0000,
        0x41e0_0000,
        0x41f0_0000,
        0x3f00_0000,
    ];
    let word = match rng.u8(..4) {
        0 => EDGES[rng.usize(..EDGES.len())],
        1 => EDGES[rng.usize(..EDGES.len())].wrapping_sub(1),
        2 => (rng.f32() * 300.0).to_bits(),
        _ => rng.u32(..),
    };
    word ^ u32::from(rng.u8(..3) == 0) << 31
}

impl State {
    /// Waves with the same `pattern` have indices that step alike.
    pub fn random(rng: &mut Rng, pattern: u64, wave_size: WaveSize, active: Lanes) -> Self {
        let lanes = wave_size.lanes() as i32;
        let mut scalars: Vec<u32> = (0..ScalarRegister::COUNT).map(|_| awkward_word(rng)).collect();
        scalars[..SMALL_SCALARS.into()].fill_with(|| rng.u32(..8) * 4);
        scalars[usize::from(ROUNDS.0)] = 0;
        let pointer = GLOBAL_MIDDLE - 512 + rng.u64(..64) * 16;
        let exec = match (active, rng.u8(..8)) {
            (Lanes::All, _) => u64::MAX,
            (Lanes::Any, 0) => 0,
            (_, 1 | 2) => u64::MAX >> (64 - (1 << rng.u8(..5))),
            _ => rng.u64(..) & !(1 << rng.u8(..32)),
        };
        for (register, bits) in [(POINTER, pointer), (ScalarRegister::EXEC_LO, exec)] {
            scalars[register.0.into()..][..2].copy_from_slice(&[bits as u32, (bits >> 32) as u32]);
        }

        let mut pattern = Rng::with_seed(pattern);
        let mut vectors: Vec<Vec<u32>> = vec![Vec::new(); VECTORS];
        vectors.fill_with(|| (0..lanes).map(|_| awkward_word(rng)).collect());
        for indices in &mut vectors[..INDEX_VECTORS.into()] {
            let (run, stride) = (8 << pattern.u8(..4), [0, 1, 1, 1, 2, 3, -1][pattern.usize(..7)]);
            let starts: Vec<i32> = (0..8)
                .map(|_| if rng.u8(..16) == 0 { rng.i32(-8..0) } else { rng.i32(64..96) })
                .collect();
            *indices = (0..lanes)
                .map(|lane| (starts[(lane / run) as usize] + lane % run * stride) as u32)
                .collect();
            if pattern.u8(..8) == 0 {
                indices[rng.usize(..lanes as usize)] = rng.u32(..200);
            }
        }
        let [mut lds, mut global] = [vec![0; 2048], vec![0; GLOBAL_SIZE]];
        [&mut lds, &mut global].into_iter().for_each(|bytes| rng.fill(bytes));
        Self { scalars, vectors, lds, global }
    }

    /// `None` for a fault. A byte beyond the LDS is `nowhere`.
    pub fn byte<'a>(&'a mut self, byte: Byte, nowhere: &'a mut u8) -> Option<&'a mut u8> {
        match byte {
            Byte::Lds(address) => Some(self.lds.get_mut(address as usize).unwrap_or(nowhere)),
            Byte::Global(address) => {
                self.global.get_mut(address.wrapping_sub(GLOBAL_START) as usize)
            }
        }
    }

    pub fn difference(&self, model: &Self) -> Option<String> {
        fn first<T: PartialEq + Debug>(name: &str, got: &[T], model: &[T]) -> Option<String> {
            let at = got.iter().zip(model).position(|(got, model)| got != model)?;
            Some(format!("{name}{at} is {:x?}, not {:x?}", got[at], model[at]))
        }
        first("s", &self.scalars, &model.scalars)
            .or_else(|| first("v", &self.vectors, &model.vectors))
            .or_else(|| first("LDS byte ", &self.lds, &model.lds))
            .or_else(|| first("global byte ", &self.global, &model.global))
    }
}
