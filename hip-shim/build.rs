//! Links the library as AMD's is linked, exporting what `src/exports` declares.

use std::path::Path;
use std::{fs, io};

use wavehost_shim_build::{Library, Symbol, declared_symbols, import_from};

const EXPORTS: &str = "src/exports";
const HSA_BINDINGS: &str = "../support/abi/src/hsa.rs";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={EXPORTS}");
    println!("cargo::rerun-if-changed={HSA_BINDINGS}");
    Library {
        cargo_name: "libamdhip64.so",
        soname: "libamdhip64.so.7",
        aliases: &["libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"],
        exports: &exports()?,
    }
    .link()?;
    import_from("libhsa-runtime64.so.1", &hsa_functions()?)
}

fn exports() -> io::Result<Vec<Symbol>> {
    let mut symbols = Vec::new();
    for file in Path::new(EXPORTS).read_dir()? {
        symbols.extend(declared_symbols(&fs::read_to_string(file?.path())?));
    }
    symbols.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(symbols)
}

fn hsa_functions() -> io::Result<Vec<Symbol>> {
    let bindings = fs::read_to_string(HSA_BINDINGS)?;
    let declarations = bindings.lines().filter_map(|line| line.trim().strip_prefix("pub fn "));
    let names = declarations.filter_map(|declaration| Some(declaration.split_once('(')?.0));
    Ok(names.map(|name| Symbol::new(name, "ROCR_1")).collect())
}
