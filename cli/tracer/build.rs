fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    wavehost_shim_build::link_as_guest();
}
