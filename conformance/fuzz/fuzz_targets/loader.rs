//! Any bytes, as an image and as a host file.

#![no_main]

#[path = "../../../loader/tests/loader/exercise.rs"]
mod exercise;

use wavehost_loader::{FatBinarySection, images};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = exercise::load_all(bytes);
    if let Ok(Some(section)) = FatBinarySection::find(bytes) {
        for image in images(&bytes[section.file_range]).flatten() {
            let _ = exercise::load_all(image);
        }
    }
});
