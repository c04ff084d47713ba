//! The versions of a GPU's blocks, as sysfs gives them.

use std::collections::{BTreeMap, BTreeSet};

use wavehost_device::Model;

use crate::client::{Client, strict};

fn version(client: &Client, minor: u32, block: &str) -> String {
    let files = BTreeMap::from_iter(client.device.ip_discovery(minor));
    let part = |part| files[&format!("die/0/{block}/0/{part}")].trim_end();
    ["major", "minor", "revision"].map(part).join(".")
}

/// The expected versions are those that Linux gives these cards.
#[test]
fn each_gpu_has_its_own_versions() {
    let client = Client::unprepared(strict("gfx90a,gfx906"));
    for (minor, expected) in
        [(128, ["9.4.2", "4.4.0", "7.4.4"]), (129, ["9.4.0", "4.2.0", "7.4.0"])]
    {
        for blocks in [["11", "42", "108"], ["GC", "SDMA0", "NBIF"]] {
            assert_eq!(blocks.map(|block| version(&client, minor, block)), expected);
        }
    }
}

#[test]
fn every_model_has_a_graphics_core_of_its_own() {
    let mut cores = BTreeSet::new();
    for model in Model::all() {
        let core = version(&Client::unprepared(strict(&model.to_string())), 128, "GC");
        assert!(core.starts_with(&format!("{}.", model.target.version().0)), "{model} has {core}");
        assert!(cores.insert(core), "{model}");
    }
}
