//! The loader against files that are built here byte by byte, and against the toolchain's.

mod containers;
mod damage;
mod exercise;
mod files;
mod host_files;
mod kpack;
mod kpack_files;
mod matching;
mod objects;
mod toolchain;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
