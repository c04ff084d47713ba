//! Any bytes as machine code: decoded, then lifted to the IR. The first two choose the GPU and the mode.

#![no_main]

use wavehost_isa::ir::{Lanes, Location};
use wavehost_isa::{Kernel, Target, decode, lift};

#[rustfmt::skip]
const TARGETS: [(u8, u8, u8); 10] = [
    (9, 0, 6), (9, 0, 8), (9, 0, 10), (9, 4, 2), (9, 5, 0),
    (10, 3, 0), (11, 0, 0), (11, 5, 1), (12, 0, 1), (12, 5, 0),
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [choice, mode, code @ ..] = bytes else { return };
    let (major, minor, stepping) = TARGETS[usize::from(choice & 15) % TARGETS.len()];
    let target = Target::new(major, minor, stepping).expect("a known target");
    let mut descriptor = [0; Kernel::DESCRIPTOR_SIZE];
    // All the vector registers, and either wave size.
    descriptor[48] = 0x3f;
    descriptor[57] = choice >> 2 & 4;
    let kernel = Kernel::new(target, 0, &descriptor);

    if let Ok(instruction) = decode(target, kernel.wave_size(), code) {
        let alone = decode(target, kernel.wave_size(), &code[..instruction.size()]);
        assert_eq!(alone.map(|again| again.name()), Ok(instruction.name()));
    }
    let lanes = if choice & 32 == 0 { Lanes::All } else { Lanes::Any };
    lift(&kernel, Location { pc: 0x1000, mode: u32::from(*mode) }, lanes, code);
});
