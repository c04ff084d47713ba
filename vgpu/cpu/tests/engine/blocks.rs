//! Random blocks, run by every back end and held against a model that works lane by lane.
//!
//! The model follows the calls that build a block, not the block, so the builder's shortcuts are
//! under test too. Each block meets several waves: the first shapes what the JIT assumes, and the
//! later ones keep to that or break it.

use std::ptr::NonNull;
use std::sync::Arc;

use fastrand::Rng;
use wavehost_cpu::{Backend, Probe, Settings};
use wavehost_engine::{AccessKind, Gpu, Mapping, WaveId};
use wavehost_isa::ir::{Class, Exit, Instruction, Lanes, Location};
use wavehost_isa::{Kernel, Target, WaveSize};

use crate::generate::Generator;
use crate::model::{GLOBAL_START, State, VECTORS};

const START: Location = Location { pc: 0x100, mode: 0 };
const TAKEN: Location = Location { pc: 0x200, mode: 0 };
const OTHERWISE: Location = Location { pc: 0x300, mode: 0 };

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

fn kernel(wave_size: WaveSize) -> Kernel {
    let mut descriptor = [0; Kernel::DESCRIPTOR_SIZE];
    let wave32 = wave_size == WaveSize::Wave32;
    descriptor[48] = (VECTORS / if wave32 { 8 } else { 4 } - 1) as u8;
    descriptor[57] = u8::from(wave32) << 2;
    Kernel::new(Target::GFX1100, 0, &descriptor)
}

/// The state after the block and whether its branch was taken, or `None` if it faulted.
fn run(probe: &Probe, before: &State) -> Option<(State, bool)> {
    let mut state = before.clone();
    let gpu = TwoMappings::new(&state.global);
    let next = probe.run(&gpu, &mut state.scalars, &mut state.vectors, &mut state.lds)?;
    state.global = gpu.contents();
    Some((state, next == TAKEN))
}

/// Gives how many of the block's waves ran to its end.
fn check(seed: u64, backends: &[Backend]) -> usize {
    let mut rng = Rng::with_seed(seed);
    let wave_size = if rng.bool() { WaveSize::Wave32 } else { WaveSize::Wave64 };
    let lanes = if rng.u8(..3) == 0 { Lanes::Any } else { Lanes::All };
    let pattern = rng.u64(..);
    let mut probes: Vec<Probe> = Vec::new();
    let mut finished = 0;
    for wave in 0..4 {
        let pattern = if wave > 0 && rng.u8(..3) == 0 { rng.u64(..) } else { pattern };
        let before = State::random(&mut rng, pattern, wave_size, lanes);
        let mut generator = Generator::new(seed, before.clone(), wave_size, lanes);
        generator.builder.begin(Instruction::plain(START.pc, "random", Class::Vector));
        let (condition, taken) = generator.statements();
        let exit = Exit::Branch { condition, taken: TAKEN, otherwise: OTHERWISE };
        let block = generator.builder.finish(exit);
        let expected = (!generator.faulted).then_some((generator.state, taken));
        finished += usize::from(expected.is_some());

        for (n, &backend) in backends.iter().enumerate() {
            if wave == 0 {
                let settings =
                    Settings { backend, threads: 1.try_into().unwrap(), ..Settings::default() };
                probes.push(Probe::new(kernel(wave_size), settings, START, block.clone()));
            }
            let difference = match (run(&probes[n], &before), &expected) {
                (Some((state, taken)), Some((model, branch))) if taken == *branch => {
                    state.difference(model)
                }
                (None, None) => None,
                (got, _) => Some(format!("the branch or the fault: {:?}", got.map(|got| got.1))),
            };
            if let Some(difference) = difference {
                panic!(
                    "{block}\nseed {seed}, wave {wave}, {wave_size:?}, {lanes:?}, {backend:?}: {difference}"
                );
            }
        }
    }
    finished
}

fn check_seeds(seeds: std::ops::Range<u64>) {
    let backends = [Backend::Portable, Backend::Interpreter, Backend::Jit];
    let finished: usize = seeds.clone().map(|seed| check(seed, &backends)).sum();
    assert!(finished > 2 * seeds.count(), "most waves faulted, and so tested little");
}

#[test]
fn random_blocks_do_what_the_model_does() {
    check_seeds(0..1_000);
}

#[test]
#[ignore = "takes minutes"]
fn many_more_random_blocks_do_what_the_model_does() {
    check_seeds(1_000..100_000);
}
