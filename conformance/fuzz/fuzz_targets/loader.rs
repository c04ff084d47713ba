//! Any bytes, as an image and as a host file.

#![no_main]

#[path = "../../../loader/tests/loader/exercise.rs"]
#[expect(dead_code, reason = "archives have a target of their own")]
mod exercise;

use wavehost_loader::{containers, library_members};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = exercise::load_all(bytes);
    let _ = library_members(bytes);
    // The input must not choose files to open.
    let inside = containers(bytes).into_iter().flatten().filter(|it| !it.is_in_archives());
    for opened in inside.flat_map(|it| it.open("".as_ref(), &Default::default(), None)) {
        let variants = opened.units.flatten().flat_map(|unit| unit.variants);
        for code in variants.take(4).flat_map(|variant| variant.code()) {
            let _ = exercise::load_all(&code);
        }
    }
});
