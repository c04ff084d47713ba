//! The text of a GPU's `ip_discovery` folder in sysfs, which gives the version of each of its blocks.
//!
//! It has the first instance of the three blocks whose commands and registers a queue can use.

use wavehost_isa::Family;

use super::Device;
use crate::Model;

type Version = [u8; 3];

/// Linux tells chips apart by their graphics core, whose version need not be the target's.
#[rustfmt::skip]
const VERSIONS: &[(Version, [Version; 3])] = &[
    // target      GC          SDMA       NBIF
    ([ 9, 0,  0], [[ 9, 0, 1], [4, 0, 0], [6,  1, 0]]),
    ([ 9, 0,  6], [[ 9, 4, 0], [4, 2, 0], [7,  4, 0]]),
    ([ 9, 0,  8], [[ 9, 4, 1], [4, 2, 2], [7,  4, 1]]),
    ([ 9, 0, 10], [[ 9, 4, 2], [4, 4, 0], [7,  4, 4]]),
    ([ 9, 0, 12], [[ 9, 3, 0], [4, 1, 2], [2,  5, 0]]),
    ([ 9, 4,  2], [[ 9, 4, 3], [4, 4, 2], [7,  9, 0]]),
    ([ 9, 5,  0], [[ 9, 5, 0], [4, 4, 4], [7,  9, 1]]),
    ([10, 3,  0], [[10, 3, 0], [5, 2, 0], [3,  3, 0]]),
    ([10, 3,  1], [[10, 3, 2], [5, 2, 2], [3,  3, 1]]),
    ([10, 3,  2], [[10, 3, 4], [5, 2, 4], [3,  3, 2]]),
    ([10, 3,  3], [[10, 3, 1], [5, 2, 1], [7,  2, 0]]),
    ([10, 3,  4], [[10, 3, 5], [5, 2, 5], [3,  3, 3]]),
    ([10, 3,  5], [[10, 3, 3], [5, 2, 3], [7,  5, 0]]),
    ([10, 3,  6], [[10, 3, 6], [5, 2, 6], [7,  3, 0]]),
    ([11, 0,  0], [[11, 0, 0], [6, 0, 0], [4,  3, 0]]),
    ([11, 0,  1], [[11, 0, 3], [6, 0, 3], [4,  3, 0]]),
    ([11, 0,  2], [[11, 0, 2], [6, 0, 2], [4,  3, 1]]),
    ([11, 0,  3], [[11, 0, 1], [6, 0, 1], [7,  7, 0]]),
    ([11, 5,  0], [[11, 5, 0], [6, 1, 0], [7, 11, 0]]),
    ([11, 5,  1], [[11, 5, 1], [6, 1, 1], [7, 11, 1]]),
    ([11, 5,  2], [[11, 5, 2], [6, 1, 2], [7, 11, 3]]),
    ([11, 5,  3], [[11, 5, 3], [6, 1, 3], [7, 11, 2]]),
    ([12, 0,  0], [[12, 0, 0], [7, 0, 0], [6,  3, 1]]),
    ([12, 0,  1], [[12, 0, 1], [7, 0, 1], [6,  3, 1]]),
    ([12, 5,  0], [[12, 1, 0], [7, 1, 0], [6,  3, 2]]),
];

impl Device {
    /// Every file of the folder, by its path, for the GPU that has this render node.
    pub fn ip_discovery(&self, minor: u32) -> Vec<(String, String)> {
        let gpus = self.gpus().filter(|gpu| gpu.render_minor() == minor);
        gpus.flat_map(|gpu| files(&gpu.model)).collect()
    }
}

fn files(model: &Model) -> Vec<(String, String)> {
    let row =
        VERSIONS.iter().find(|(target, _)| *target == <Version>::from(model.target.version()));
    let (_, [core, sdma, bus]) = row.expect("every model has a row");
    // Where the first segments of each block's registers start. From gfx10 on, SDMA is in the core.
    let [core_bases, sdma_bases]: [&[u32]; 2] = match model.family() < Family::Rdna2 {
        true => [&[0x2000, 0xa000], &[0x1260]],
        false => [&[0x1260, 0xa000]; 2],
    };
    let blocks = [
        ("GC", 11, core, core_bases),
        ("SDMA0", 42, sdma, sdma_bases),
        ("NBIF", 108, bus, &[0, 0x14, 0xd20, 0x1_0400]),
    ];
    let mut files = vec![("die/0/num_ips".into(), format!("{}\n", blocks.len()))];
    for (name, id, [major, minor, revision], bases) in blocks {
        let attributes = [
            ("hw_id", format!("{id}\n")),
            ("num_instance", "0\n".into()),
            ("major", format!("{major}\n")),
            ("minor", format!("{minor}\n")),
            ("revision", format!("{revision}\n")),
            ("harvest", "0x0\n".into()),
            ("num_base_addresses", format!("{}\n", bases.len())),
            ("base_addr", bases.iter().map(|base| format!("{base:#010X}\n")).collect()),
        ];
        for folder in [&id.to_string(), name] {
            let place = |(file, text)| (format!("die/0/{folder}/0/{file}"), text);
            files.extend(attributes.clone().map(place));
        }
    }
    files
}
