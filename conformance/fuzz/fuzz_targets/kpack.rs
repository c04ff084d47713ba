//! Any bytes, as a kpack archive and as a binary's reference to one.

#![no_main]

#[path = "../../../loader/tests/loader/exercise.rs"]
#[expect(dead_code, reason = "images have a target of their own")]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = exercise::unpack_all(bytes);
    let _ = wavehost_loader::kpack::Reference::parse(bytes);
});
