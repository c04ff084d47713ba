//! What steady work asks of the driver and of the GPU's caches, beside AMD's runtime.

use anyhow::Result;
use wavehost_conformance::Vendor;

use crate::bench::{Bench, Figures};
use crate::runtime::on_libraries_of;
use crate::table::Table;
use crate::table::Target::AtMost;

/// A conformance program, which makes each of these a hundred times and counts.
const PROGRAM: &str = "../../programs/hip/economy.hip";
const WORK: [(&str, &str); 5] = [
    ("launch", "launches"),
    ("copy", "launches, each with a copy in VRAM"),
    ("download", "launches, each with a download"),
    ("scratch", "launches with large scratch"),
    ("sync", "synchronisations"),
];
const COUNTED: [(&str, &str); 4] = [
    ("ioctls", "ioctls"),
    ("waits", "waits"),
    ("acquires", "system acquires"),
    ("releases", "system releases"),
];

pub fn against_amd(bench: &Bench) -> Result<Vec<Table>> {
    let on = |gpu: &str| {
        let program = bench.compile(PROGRAM, gpu, &["-DONLY_COUNT"])?;
        let commands = [Vendor::Ours, Vendor::Amd].map(|vendor| {
            let mut command = on_libraries_of(bench, vendor, &[], &program);
            command.env("WAVEHOST_GPUS", gpu).env("WAVEHOST_LOG", "ioctl=debug,packet=debug");
            command
        });
        let [ours, amd] = Figures::compared(3, commands)?;
        let mut table =
            Table::new(&[&format!("In 100, on {gpu}"), "Wavehost", "AMD's", "More", "Target"]);
        for (work, title) in WORK {
            for (counted, what) in COUNTED {
                let name = format!("{work}-{counted}");
                let (ours, amd) = (ours.value(&name)?, amd.value(&name)?);
                table.judged(&format!("{title}: {what}"), &[ours, amd, ours - amd], AtMost(0.0));
            }
        }
        Ok(table)
    };
    ["gfx1100", "gfx942"].into_iter().map(on).collect()
}
