fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Loading the system's libgcc_s first would keep a program from a newer one of its own.
    println!("cargo::rustc-link-lib=static:+whole-archive,-bundle=gcc_eh");
    println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=malloc,--wrap=free");
    wavehost_shim_build::link_as_guest();
}
