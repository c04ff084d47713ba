//! The lists of AMD's symbols, and the manual's page of them.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use wavehost_conformance::{Toolchain, built_libraries, output_of, workspace_root};
use wavehost_shim_build::HIP;

/// Each symbol that `library` defines, as `name@@version`.
fn versioned_exports(library: &Path) -> Result<BTreeSet<String>> {
    let listing = output_of(Command::new("nm").args(["-D", "--defined-only"]).arg(library))?;
    Ok(listing.split_whitespace().filter(|word| word.contains("@@")).map(str::to_owned).collect())
}

fn expect_file(path: &Path, fresh: &str) -> Result<()> {
    if env::var_os("WAVEHOST_REGENERATE").is_some() {
        fs::write(path, fresh)?;
    }
    ensure!(fs::read_to_string(path)? == fresh, "{path:?} is stale: set WAVEHOST_REGENERATE=1");
    Ok(())
}

/// A list only grows: programs that were built for an older release still want its symbols.
#[test]
fn every_export_of_the_toolchains_libraries_resolves_with_its_version() -> Result<()> {
    let toolchain = Toolchain::find()?;
    for (api, library, major, example) in [
        ("hip", "libamdhip64.so", toolchain.hip_major()?, "hipMalloc@@hip_4.2"),
        ("hsa", "libhsa-runtime64.so", 1, "hsa_init@@ROCR_1"),
    ] {
        let places = ["lib", "lib64", "lib/x86_64-linux-gnu"];
        let mut paths = places.iter().map(|place| toolchain.prefix().join(place).join(library));
        let mut all = versioned_exports(&paths.find(|path| path.exists()).context(library)?)?;
        assert!(all.contains(example));
        let path = workspace_root().join(format!("support/abi/symbols/{api}.list"));
        let listed = fs::read_to_string(&path)?;
        let (banner, listed) = listed.split_once('\n').context("no banner")?;
        all.extend(listed.lines().map(str::to_owned));
        expect_file(&path, &all.iter().fold(format!("{banner}\n"), |text, it| text + it + "\n"))?;
        assert_eq!(versioned_exports(&built_libraries()?.join(format!("{library}.{major}")))?, all);
    }
    Ok(())
}

#[test]
fn the_manual_lists_what_is_built() -> Result<()> {
    let library = fs::read(built_libraries()?.join("libamdhip64.so"))?;
    let working = wavehost_loader::working_exports(&library)?;
    let names = BTreeSet::from_iter(HIP.symbols().into_iter().map(|symbol| symbol.name.to_owned()));
    let list = |names: Vec<&String>| {
        (names.len(), Vec::from_iter(names.iter().map(|name| format!("`{name}`"))).join(",\n"))
    };
    let (unbuilt_count, unbuilt) = list(names.difference(&working).collect());
    let (working_count, working) = list(working.iter().collect());
    let page = format!(
        "<!-- @generated: WAVEHOST_REGENERATE=1 cargo test --workspace --test exports -->\n\
         # HIP exports\n\n\
         The library exports all {} symbols of AMD's HIP, from 5.2 to 7.18, each with its version. \
         {working_count} are implemented. The other {unbuilt_count} log their name and fail, with \
         `hipErrorNotSupported` where they return a status. [HIP](hip.md) lists where behaviour \
         differs from AMD's.\n\n\
         ## Not supported\n\n{unbuilt}\n\n## Implemented\n\n{working}\n",
        names.len()
    );
    expect_file(&workspace_root().join("docs/reference/hip-exports.md"), &page)
}
