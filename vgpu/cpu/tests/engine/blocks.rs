//! Random blocks, run by every back end and held against a model that works lane by lane.
//!
//! The model follows the calls that build a block, not the block, so the builder's shortcuts are
//! under test too. A program is a few blocks, with loops and changes of `EXEC`. It meets several
//! waves: the first shapes what the JIT assumes, and the later ones keep to that or break it.

use std::ptr::NonNull;
use std::sync::Arc;

use fastrand::Rng;
use wavehost_cpu::{Backend, Extensions, Probe, Settings};
use wavehost_engine::{AccessKind, Gpu, Mapping, WaveId};
use wavehost_isa::ir::{Block, Exit, Lanes, Location};
use wavehost_isa::{Kernel, Target, WaveSize};

use crate::generate::Generator;
use crate::model::{GLOBAL_START, State, VECTORS};

const WAVES: usize = 5;

/// A program's blocks come first. The next two places are the ways out of it.
pub fn location(number: usize) -> Location {
    Location { pc: 0x1000 * (number as u64 + 1), mode: 0 }
}

/// Global memory, as two mappings that meet at a GPU address but not on the host.
struct TwoMappings([Mapping; 2]);

impl TwoMappings {
    fn new(contents: &[u8]) -> Self {
        let sizes = [contents.len() / 4 * 3, contents.len() / 4];
        Self([0, 1].map(|n| {
            let offset = n * sizes[0];
            let (start, bytes) = (GLOBAL_START + offset as u64, &contents[offset..][..sizes[n]]);
            let mut words =
                Vec::from_iter(bytes.chunks(8).map(bytemuck::pod_read_unaligned::<u64>));
            let host = NonNull::new(words.as_mut_ptr().cast()).unwrap();
            // SAFETY: the mapping owns the words, and nothing else refers to them.
            unsafe { Mapping::new(start, bytes.len() as u64, host, true, Arc::new(words)) }
        }))
    }

    fn contents(&self) -> Vec<u8> {
        self.0.iter().flat_map(|mapping| mapping.read(mapping.start(), u64::MAX).unwrap()).collect()
    }
}

impl Gpu for TwoMappings {
    fn translate(&self, address: u64, _: AccessKind) -> Option<Mapping> {
        self.0.iter().find(|it| address.wrapping_sub(it.start()) < it.size()).cloned()
    }

    fn mapping_generation(&self) -> u64 {
        0
    }

    fn interrupt(&self, _: &WaveId, _: u32) {}

    fn clock(&self) -> u64 {
        0
    }
}

pub fn kernel(wave_size: WaveSize) -> Kernel {
    let mut descriptor = [0; Kernel::DESCRIPTOR_SIZE];
    let wave32 = wave_size == WaveSize::Wave32;
    descriptor[48] = (VECTORS / if wave32 { 8 } else { 4 } - 1) as u8;
    descriptor[57] = u8::from(wave32) << 2;
    Kernel::new(Target::GFX1100, 0, &descriptor)
}

/// The state after the program and the way that it left, or `None` if it faulted.
type Outcome = Option<(State, Location)>;

pub fn run(probe: &Probe, before: &State) -> Outcome {
    let mut state = before.clone();
    let gpu = TwoMappings::new(&state.global);
    let next = probe.run(&gpu, &mut state.scalars, &mut state.vectors, &mut state.lds)?;
    state.global = gpu.contents();
    Some((state, next))
}

struct Program {
    seed: u64,
    length: usize,
    wave_size: WaveSize,
}

impl Program {
    /// A block, and what it does to a wave.
    fn block(&self, number: usize, lanes: Lanes, before: State) -> (Block, Outcome) {
        let seed = self.seed << 8 | number as u64;
        let mut generator = Generator::new(seed, before, self.wave_size, lanes);
        generator.statements(location(number).pc, self.length);
        let (target, (condition, holds)) = match Rng::with_seed(seed).usize(..=2 * number + 1) {
            _ if number == self.length - 1 => (number + 2, generator.condition()),
            earlier if earlier <= number => (earlier, generator.count_round()),
            _ => (number + 2, generator.condition()),
        };
        if self.length > 1 {
            generator.change_exec();
        }
        let (taken, otherwise) = (location(target), location(number + 1));
        let block = generator.builder.finish(Exit::Branch { condition, taken, otherwise });
        (
            block,
            (!generator.faulted)
                .then_some((generator.state, if holds { taken } else { otherwise })),
        )
    }

    fn model(&self, before: State) -> Outcome {
        let (mut state, mut at) = (before, location(0));
        while let Some(number) = (0..self.length).find(|&number| location(number) == at) {
            (state, at) = self.block(number, Lanes::Any, state).1?;
        }
        Some((state, at))
    }

    /// Both versions of every block.
    fn blocks(&self, wave: &State) -> Vec<(Location, Block)> {
        let versions = (0..self.length)
            .flat_map(|number| [Lanes::All, Lanes::Any].map(|lanes| (number, lanes)));
        versions
            .map(|(number, lanes)| (location(number), self.block(number, lanes, wave.clone()).0))
            .collect()
    }
}

/// Gives how many of the program's waves ran to its end.
fn check(seed: u64, engines: &[Settings]) -> usize {
    let mut rng = Rng::with_seed(seed);
    let wave_size = if rng.bool() { WaveSize::Wave32 } else { WaveSize::Wave64 };
    let program = Program { seed, length: [1, 1, 2, 4][rng.usize(..4)], wave_size };
    let (lanes, pattern) = (if rng.u8(..3) == 0 { Lanes::Any } else { Lanes::All }, rng.u64(..));
    let waves: [State; WAVES] = std::array::from_fn(|wave| {
        let pattern = if wave > 0 && rng.u8(..3) == 0 { rng.u64(..) } else { pattern };
        State::random(&mut rng, pattern, wave_size, lanes)
    });
    let (blocks, expected) = (program.blocks(&waves[0]), waves.clone().map(|it| program.model(it)));
    for &settings in engines {
        let probe = Probe::new(kernel(wave_size), settings, location(0), blocks[0].1.clone());
        blocks.iter().for_each(|(location, block)| probe.add(*location, block.clone()));
        for (wave, (before, expected)) in waves.iter().zip(&expected).enumerate() {
            let difference = match (run(&probe, before), expected) {
                (Some((state, next)), Some((model, way))) if next == *way => {
                    state.difference(model)
                }
                (None, None) => None,
                (got, _) => Some(format!(
                    "left by {:?}, not {:?}",
                    got.map(|it| it.1),
                    expected.as_ref().map(|it| it.1)
                )),
            };
            if let Some(difference) = difference {
                let listing: String =
                    blocks.iter().map(|(at, block)| format!("{at:x?}\n{block}")).collect();
                panic!(
                    "{listing}\nseed {seed}, wave {wave}, {wave_size:?}, {settings:?}: {difference}"
                );
            }
        }
    }
    expected.iter().flatten().count()
}

/// Every back end that the host has, the plainest first.
pub fn engines() -> Vec<Settings> {
    let settings = Settings { threads: 1.try_into().unwrap(), ..Settings::default() };
    let interpreters =
        [Backend::Portable, Backend::Interpreter].map(|backend| Settings { backend, ..settings });
    let compilers = Extensions::of_host().map(|it| Settings {
        backend: Backend::Jit,
        extensions: Some(it),
        ..settings
    });
    interpreters.into_iter().chain(compilers).collect()
}

fn check_seeds(seeds: std::ops::Range<u64>) {
    let engines = engines();
    let finished: usize = seeds.clone().map(|seed| check(seed, &engines)).sum();
    assert!(2 * finished > WAVES * seeds.count(), "most waves faulted, and so tested little");
}

#[test]
fn random_blocks_do_what_the_model_does() {
    check_seeds(0..1_000);
}

#[test]
fn a_branch_that_an_expansion_settles_goes_the_right_way() {
    assert_ne!(check(46_946, &engines()), 0);
}

#[test]
#[ignore = "takes minutes"]
fn many_more_random_blocks_do_what_the_model_does() {
    check_seeds(1_000..100_000);
}
