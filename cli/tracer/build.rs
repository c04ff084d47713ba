use wavehost_shim_build::{HSA, link_as_guest, out_dir};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    link_as_guest();
    std::fs::write(out_dir().join("types.rs"), HSA.function_types())
}
