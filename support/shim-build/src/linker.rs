//! What we run the system's linker for: a wrapper that swaps version scripts, and import stubs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::symbols::{Symbol, version_script};

/// Writes `directory/ld.bfd`, which runs the real linker with `script` in place of rustc's version script.
///
/// rustc always passes an anonymous script. Given a second, GNU ld fails and lld leaves the exports unversioned.
pub(crate) fn write_wrapper(directory: &Path, script: &Path) -> io::Result<()> {
    let wrapper = directory.join("ld.bfd");
    let text = format!(
        r#"#!/bin/sh
for argument do
    shift
    case $argument in
        --version-script=*) ;;
        *) set -- "$@" "$argument" ;;
    esac
done
exec {linker} "$@" --no-undefined-version --version-script={script}
"#,
        linker = shell_quoted(&real_linker()?),
        script = shell_quoted(script),
    );
    fs::write(&wrapper, text)?;
    fs::set_permissions(wrapper, fs::Permissions::from_mode(0o755))
}

/// Builds a library that has `soname` and defines `symbols`, and is good only for linking against.
pub(crate) fn build_stub(
    directory: &Path,
    soname: &str,
    symbols: &[Symbol],
) -> io::Result<PathBuf> {
    // Not stored under its SONAME, so it cannot be loaded by accident.
    let [source, script, stub] =
        ["c", "map", "so"].map(|suffix| directory.join(format!("stub-{soname}.{suffix}")));
    fs::write(
        &source,
        symbols
            .iter()
            .map(|symbol| format!("void {}(void) {{}}\n", symbol.name))
            .collect::<String>(),
    )?;
    fs::write(&script, version_script(symbols))?;
    output_of(
        c_compiler()?
            .args(["-shared", "-nostdlib", &format!("-Wl,-soname,{soname}"), "-Xlinker"])
            .arg(format!("--version-script={}", script.display()))
            .arg(source)
            .arg("-o")
            .arg(&stub),
    )?;
    Ok(stub)
}

/// The toolchain's own lld, which is much the faster, or else the C compiler's GNU ld.
fn real_linker() -> io::Result<PathBuf> {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let libraries = output_of(Command::new(rustc).args(["--print", "target-libdir"]))?;
    let lld = Path::new(&libraries).with_file_name("bin").join("gcc-ld/ld.lld");
    if lld.exists() {
        return Ok(lld);
    }
    output_of(c_compiler()?.arg("-print-prog-name=ld.bfd")).map(PathBuf::from)
}

fn c_compiler() -> io::Result<Command> {
    Ok(cc::Build::new().try_get_compiler().map_err(io::Error::other)?.to_command())
}

fn output_of(command: &mut Command) -> io::Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!(
            "{command:?} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn shell_quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
