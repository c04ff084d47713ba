//! Programs that were linked against each of AMD's version nodes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use wavehost_conformance::{built_libraries, output_of};
use wavehost_shim_build::HIP;

/// Each node of AMD's version script, the major version of the first library that we serve with it,
/// and the version that brought it.
const NODES: &[(&str, u32, (u32, u32))] = &[
    ("hip_4.2", 5, (4, 2)),
    ("hip_4.3", 5, (4, 3)),
    ("hip_4.4", 5, (4, 4)),
    ("hip_4.5", 5, (4, 5)),
    ("hip_5.0", 5, (5, 0)),
    ("hip_5.1", 5, (5, 1)),
    ("hip_5.2", 5, (5, 2)),
    ("hip_5.3", 5, (5, 3)),
    ("hip_5.5", 5, (5, 5)),
    ("hip_5.6", 5, (5, 6)),
    ("hip_6.0", 6, (6, 0)),
    ("hip_6.1", 6, (6, 1)),
    ("hip_6.2", 6, (6, 2)),
    ("hip_6.4", 6, (6, 4)),
    ("hip_6.5", 7, (6, 5)),
    ("hip_7.1", 7, (7, 1)),
    ("hip_7.2", 7, (7, 2)),
    ("hip_profiler_ext", 7, (7, 14)),
    ("hip_7.14", 7, (7, 14)),
    ("hip_7.15", 7, (7, 15)),
    ("hip_7.16", 7, (7, 16)),
    ("hip_7.17", 7, (7, 17)),
    ("hip_7.18", 7, (7, 18)),
];

fn compile(folder: &Path, source: &str, arguments: &str) -> Result<()> {
    fs::write(folder.join("source.c"), source)?;
    let mut compiler = Command::new("cc");
    output_of(compiler.current_dir(folder).arg("source.c").args(arguments.split(' '))).map(drop)
}

#[test]
fn a_program_that_imports_a_node_loads_and_is_told_no_older_version() -> Result<()> {
    let mut nodes = BTreeMap::<_, Vec<_>>::new();
    HIP.symbols().iter().for_each(|it| nodes.entry(it.version).or_default().push(it.name));
    assert_eq!(nodes.len(), NODES.len());
    let folder = tempfile::tempdir()?;
    let folder = folder.path();

    // These stand in for AMD's libraries as the programs are linked.
    let script = nodes.iter().map(|(node, names)| format!("{node} {{ {}; }};", names.join("; ")));
    fs::write(folder.join("script"), String::from_iter(script))?;
    let stub =
        String::from_iter(nodes.values().flatten().map(|it| format!("void {it}(void) {{}}")));
    for major in 5..=7 {
        let linker = format!("-Wl,--version-script=script,-soname,libamdhip64.so.{major}");
        compile(folder, &stub, &format!("-shared {linker} -o {major}.so"))?;
    }

    for &(node, major, least) in NODES {
        let names = nodes[node].join(", ");
        let source = format!(
            "int {}(), hipRuntimeGetVersion(), printf(const char *, ...);\n\
             void *imports[] = {{{names}}};\n\
             int main() {{ int it; return hipRuntimeGetVersion(&it) || !printf(\"%d\", it); }}",
            nodes[node].join("(), ")
        );
        compile(folder, &source, &format!("-std=gnu11 {major}.so -o program"))?;
        let mut program = Command::new(folder.join("program"));
        program.env("LD_LIBRARY_PATH", built_libraries()?).env("LD_BIND_NOW", "1");
        let told: u32 = output_of(&mut program)?.trim().parse()?;
        let told = (told / 10_000_000, told / 100_000 % 100);
        assert!(told.0 == major && told >= least, "{node} is told {told:?}");
    }
    Ok(())
}
