//! Random runs of loads and stores that walk a padded or swizzled tile in LDS, as matrix kernels do.
//! The JIT takes such accesses together, and must not be seen to.

use fastrand::Rng;
use wavehost_cpu::{Backend, Extensions, Probe, Settings};
use wavehost_isa::WaveSize;
use wavehost_isa::ir::{
    Access, Builder, Class, Exit, Instruction, Lanes, ScalarRegister, Space, VectorRegister,
};

use crate::products::{NoMemory, REGISTERS, START, kernel};

/// The registers that hold addresses. Data is in the others.
const ADDRESSES: usize = 8;
const LDS_SIZE: usize = 20 << 10;

#[derive(Clone, Copy)]
struct Step {
    is_store: bool,
    address: usize,
    offset: usize,
    bytes: usize,
    /// The first register.
    data: usize,
    enabled: u64,
}

struct Tile {
    rows: usize,
    pitch: usize,
    /// The bytes in an element.
    size: usize,
    /// The bits of a row's number that flip those of its columns.
    swizzle: usize,
    runs: usize,
}

impl Tile {
    /// The runs of lanes, and then the registers, go along the rows.
    fn address(&self, register: usize, lane: usize) -> usize {
        let (row, column) = (lane % self.rows, register * self.runs + lane / self.rows);
        row * self.pitch + (column ^ row & self.swizzle) * self.size
    }

    /// Mostly one address after another, and sometimes one out of turn, or one that overlaps.
    fn steps(&self, rng: &mut Rng) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..rng.u8(1..4) {
            let (is_store, offset) = (rng.bool(), [0, 0, 64, 4][rng.usize(..4)]);
            let enabled = if rng.u8(..6) == 0 { rng.u64(..) } else { u64::MAX };
            for address in 0..rng.usize(1..=ADDRESSES) {
                let data = rng.usize(ADDRESSES..REGISTERS - 4);
                let step = Step { is_store, address, offset, bytes: self.size, data, enabled };
                steps.push(step);
                match rng.u8(..24) {
                    0 => steps.push(Step { is_store: !is_store, data: data + 1, ..step }),
                    1 => {
                        steps.push(Step { offset: offset + rng.usize(..9), data: data + 1, ..step })
                    }
                    2 => steps.push(Step { bytes: [1, 2, 4, 12][rng.usize(..4)], ..step }),
                    _ => {}
                }
            }
        }
        steps
    }
}

fn model(step: Step, registers: &mut [Vec<u32>], lds: &mut [u8]) {
    for lane in 0..registers[0].len() {
        let takes_part = step.enabled >> lane & 1 != 0;
        let start = registers[step.address][lane] as usize + step.offset;
        for (bytes, register) in lds[start..][..step.bytes].chunks_mut(4).zip(step.data..) {
            let word = &mut registers[register][lane];
            if !step.is_store {
                *word = bytes.iter().rfold(0, |word, &it| word << 8 | u32::from(it));
                *word *= u32::from(takes_part);
            } else if takes_part {
                bytes.copy_from_slice(&word.to_le_bytes()[..bytes.len()]);
            }
        }
    }
}

fn build(step: Step, b: &Builder) {
    let register = |number: usize| VectorRegister(number as u16);
    let address = b.read_whole(register(step.address));
    let mut access = Access::new(Space::Lds, address, step.offset as i32);
    let mask = b.mask(step.enabled & b.wave_size().all_lanes());
    access.enabled = (step.enabled != u64::MAX).then(|| b.lane_bit(mask));
    let data = (step.data..).take(step.bytes.div_ceil(4)).map(register);
    if step.is_store {
        b.store(access, step.bytes as u8, &Vec::from_iter(data.map(|it| b.read_whole(it))));
    } else {
        data.zip(b.load(access, step.bytes as u8)).for_each(|(to, word)| b.write_whole(to, word));
    }
}

fn check(seed: u64, extensions: Extensions) {
    let mut rng = Rng::with_seed(seed);
    let wave_size = if rng.bool() { WaveSize::Wave32 } else { WaveSize::Wave64 };
    let (lanes, rows) = (wave_size.lanes() as usize, 16 << rng.u8(..2));
    let (size, swizzle) = ([4, 4, 8, 8, 16][rng.usize(..5)], [0, 1, 3, 7, 6][rng.usize(..5)]);
    let pitch = ADDRESSES * lanes / rows * size + [0, 0, 4, 16][rng.usize(..4)];
    let tile = Tile { rows, pitch, size, swizzle, runs: lanes / rows };
    let (steps, builder) = (tile.steps(&mut rng), Builder::new(wave_size, Lanes::All));
    for (&step, pc) in steps.iter().zip((START.pc..).step_by(4)) {
        builder.begin(Instruction::plain(pc, "random", Class::Lds));
        build(step, &builder);
    }
    let block = builder.finish(Exit::Jump(crate::blocks::location(0)));
    let settings =
        Settings { backend: Backend::Jit, extensions: Some(extensions), ..Settings::default() };
    let probe = Probe::new(kernel(wave_size), settings, START, block.clone());

    // The second wave has the tile elsewhere, and the third has one address out of step.
    for (base, stray) in [(0, 0), (4 * rng.usize(..64), 0), (0, 4 * rng.usize(1..8))] {
        let mut word = |register, lane| match register {
            ..ADDRESSES => (base + tile.address(register, lane) + stray * (register % 2)) as u32,
            _ => rng.u32(..),
        };
        let plane = |register| Vec::from_iter((0..lanes).map(|lane| word(register, lane)));
        let (mut registers, mut lds) =
            (Vec::from_iter((0..REGISTERS).map(plane)), vec![0; LDS_SIZE]);
        rng.fill(&mut lds);
        let mut expected = (registers.clone(), lds.clone());
        steps.iter().for_each(|&step| model(step, &mut expected.0, &mut expected.1));
        let mut scalars = [u32::MAX; ScalarRegister::COUNT];
        probe.run(&NoMemory, &mut scalars, &mut registers, &mut lds).expect("all is in bounds");
        assert!((registers, lds) == expected, "{block}\nseed {seed}, {extensions:?}");
    }
}

#[test]
fn tiles_are_loaded_and_stored_as_the_model_has_it() {
    Extensions::of_host().for_each(|it| (0..200).for_each(|seed| check(seed, it)));
}
