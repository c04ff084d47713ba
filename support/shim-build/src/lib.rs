//! Turns a Cargo cdylib into a stand-in for one of AMD's libraries, from its build script.
//!
//! [`build`] writes its C functions, with the signatures of our headers, and gives it AMD's
//! file names, SONAME and symbol versions. It exports exactly the symbols that AMD's has.

#![expect(clippy::disallowed_methods, reason = "a build script's process is its own")]

mod generate;
mod api;
mod linker;
mod symbols;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

pub use api::{Api, HIP, HSA};
pub use generate::Exports;

/// Writes the functions, tells Cargo how to link the library, and creates its aliases.
pub fn build(exports: &Exports<'_>) -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let (api, out_dir) = (exports.api, out_dir());
    exports.write(&out_dir)?;
    let script = out_dir.join("exports.map");
    fs::write(&script, symbols::version_script(&api.symbols()))?;
    linker::write_wrapper(&out_dir, &script)?;
    for argument in [
        &format!("-B{}", out_dir.display()),
        "-fuse-ld=bfd",
        &format!("-Wl,-soname,{}", api.soname),
        // A tool that interposes on one export must not see the calls that another makes to it.
        "-Wl,-Bsymbolic-functions",
    ] {
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
    link_as_guest();
    create_aliases(api, &out_dir)
}

/// The links dangle until the linker has run, so nothing can load a half-written library through them.
fn create_aliases(api: &Api, out_dir: &Path) -> io::Result<()> {
    // OUT_DIR is <profile>/build/<package>-<hash>/out.
    let profile_dir = out_dir.ancestors().nth(3).expect("OUT_DIR is inside a profile's folder");
    for alias in api.aliases.iter().chain([&api.soname]) {
        let link = profile_dir.join(alias);
        if fs::read_link(&link).is_ok_and(|target| target == Path::new(api.cargo_name)) {
            continue;
        }
        let staged = profile_dir.join(format!("{alias}.{}", std::process::id()));
        std::os::unix::fs::symlink(api.cargo_name, &staged)?;
        fs::rename(staged, link)?;
    }
    Ok(())
}

/// Links the cdylib for life in someone else's process.
pub fn link_as_guest() {
    for argument in [
        // Our threads outlive any `dlclose`.
        "-Wl,-z,nodelete",
        // Rust would register thread-local destructors with this function, which takes the dynamic
        // loader's lock and has `exit` run them before the program's static destructors. The
        // reference is weak, and once renamed finds nothing, so Rust uses a POSIX key instead.
        "-Wl,--wrap=__cxa_thread_atexit_impl",
    ] {
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
}

/// Makes the crate depend on a library, which is looked for beside it at run time.
///
/// It links against a generated stub, so the real library need not be built yet and may be anybody's.
pub fn import_from(api: &Api) -> io::Result<()> {
    let stub = linker::build_stub(&out_dir(), api.soname, &api.symbols())?;
    println!("cargo::rustc-link-arg={}", stub.display());
    // RUNPATH, unlike RPATH, yields to LD_LIBRARY_PATH.
    println!("cargo::rustc-link-arg=-Wl,--enable-new-dtags,-rpath,$ORIGIN");
    Ok(())
}

pub fn out_dir() -> PathBuf {
    env::var_os("OUT_DIR").expect("called from a build script").into()
}
