//! Installations, each used outside the checkout and with the checkout hidden.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use wavehost_conformance::{built_libraries, workspace_root};

use crate::cmake::{build_and_test_host_project, configure};
use crate::{
    Judged, SAXPY, SAXPY_PASSED, command, public_folder, shared_folder, with_private_mounts,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Cargo's target folder, and the profile that is under test.
pub fn built_profile() -> (PathBuf, OsString) {
    let built = built_libraries().unwrap();
    let profile = built.file_name().filter(|name| *name != "debug").unwrap_or("dev".as_ref());
    (built.parent().unwrap().to_owned(), profile.to_owned())
}

/// The tarball, the wheel and the `.deb`, of the profile that is under test.
static PACKAGES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let (target, profile) = built_profile();
    let mut package = command(workspace_root().join("scripts/package"));
    package.arg(shared_folder()).arg(profile).env("CARGO_TARGET_DIR", target);
    let output = package.exits_with(0, &[]);
    output.lines().filter(|line| line.starts_with('/')).map(PathBuf::from).collect()
});

/// As an ordinary user in `home`: runs `install`, then uses what it left in `home/prefix`.
fn install_and_use(home: &Path, install: &str, prefix: &str) {
    let mut copy = command("cp");
    copy.arg("-R")
        .arg(&*SAXPY)
        .arg(workspace_root().join("cmake/tests/host"))
        .arg(home)
        .exits_with(0, &[]);
    let session = format!(
        r#"
        {install}
        prefix="$HOME/{prefix}"
        "$prefix/bin/wavehost" run --gpu gfx90a ./saxpy
        "$prefix/bin/wavehost" emulate --gpu gfx1100 -- "$prefix/bin/wavehost" doctor
        cmake -S host -B build -DHOW=CONFIG -DVERSION={VERSION} -DCOMPONENTS="hip;hsa;cli" -DCMAKE_PREFIX_PATH="$prefix"
        cmake --build build
        ctest --test-dir build --output-on-failure
        if cmake -S host -B newer -DHOW=CONFIG -DVERSION=99 -DCMAKE_PREFIX_PATH="$prefix"; then exit 1; fi
        eval c++ host/host.cpp -o by-pkg-config "$(PKG_CONFIG_PATH="$prefix/lib/pkgconfig" pkg-config --cflags --libs wavehost wavehost-hsa)"
        WAVEHOST_DEVICE=cpu ./by-pkg-config
        zcat "$prefix/share/man/man1/wavehost.1.gz" | grep '^.SH DOCTOR'
        bash -ec '. "$0" && complete -p wavehost' "$prefix/share/bash-completion/completions/wavehost""#
    );
    let hide = r#"mount -t tmpfs none "$BUILT"; mount -t tmpfs none "$CHECKOUT"; $UNPRIVILEGED sh -exc "$SESSION""#;
    let mut user = with_private_mounts(hide);
    user.current_dir(home).env("HOME", home).env("SESSION", session);
    user.env("CHECKOUT", workspace_root()).env("BUILT", built_libraries().unwrap());
    user.exits_with(0, &[SAXPY_PASSED, "0 tests failed out of 2", "./by-pkg-config: 1 x gfx1100"]);
}

#[test]
fn the_tarball_in_a_path_with_a_space() {
    let home = public_folder();
    fs::copy(&PACKAGES[0], home.path().join("wavehost.tar.gz")).unwrap();
    let install = "mkdir 'my tools' && tar -xf wavehost.tar.gz -C 'my tools' --strip-components=1";
    install_and_use(home.path(), install, "my tools");
}

#[test]
fn the_debs_contents_hide_nothing_of_rocms() {
    let home = public_folder();
    fs::copy(&PACKAGES[2], home.path().join("wavehost.deb")).unwrap();
    install_and_use(home.path(), "dpkg-deb -x wavehost.deb root", "root/usr");
    let contents = command("dpkg-deb")
        .arg("--contents")
        .arg(&PACKAGES[2])
        .exits_with(0, &["libamdhip64.so.6"]);
    let files = contents.lines().filter(|line| !line.starts_with('d'));
    assert_eq!(
        files.filter(|line| !line.to_lowercase().contains("wavehost")).collect::<Vec<_>>(),
        [""; 0]
    );
}

/// Makes `home/python`, installs `requirement` there with `pip`, and runs the Python package's tests.
fn test_in_new_environment(home: &Path, requirement: &str, settings: &[(&str, &OsStr)]) {
    command("python3").args(["-m", "venv"]).arg(home.join("python")).exits_with(0, &[]);
    let tool = |name: &str| {
        let mut tool = command(home.join("python/bin").join(name));
        tool.current_dir(home).env("TRITON_HOME", home).env("TRITON_DEFAULT_FP_FUSION", "1");
        tool
    };
    let mut pip = tool("pip");
    pip.args(["install", "--no-compile", requirement, "triton==3.9.*", "numpy", "pytest"]);
    pip.envs(settings.iter().copied()).exits_with(0, &[]);
    let tests = workspace_root().join("cli/python/tests");
    command("cp").arg("-R").arg(tests).arg(home).exits_with(0, &[]);
    tool("pytest")
        .args(["tests/test_triton.py", "--wavehost-gpu", "gfx942,gfx1100"])
        .exits_with(0, &["gfx942 passed, gfx1100 passed"]);
    tool("pytest").arg("tests/test_processes.py").exits_with(0, &[" passed"]);
}

#[test]
fn the_wheel_runs_triton_and_is_an_installation_too() {
    let home = public_folder();
    test_in_new_environment(home.path(), PACKAGES[1].to_str().unwrap(), &[]);
    install_and_use(home.path(), "", "python");
}

fn checkout_url() -> String {
    format!("file://{}", workspace_root().display())
}

#[test]
#[ignore = "builds the last commit from scratch; scripts/test-long runs it"]
fn from_a_git_url() {
    let (home, build) = (public_folder(), tempfile::tempdir().unwrap());
    let target = build.path().join("target");

    let commit = command("git").args(["rev-parse", "HEAD"]).exits_with(0, &[]);
    let definitions = [
        "HOW=fetch".to_owned(),
        format!("URL={}", checkout_url()),
        format!("TAG={}", commit.trim()),
        "WAVEHOST_CARGO_PROFILE=dev".to_owned(),
        format!("WAVEHOST_CARGO_TARGET_DIR={}", target.display()),
    ];
    configure(command("cmake"), "host", build.path(), &definitions).exits_with(0, &[]);
    build_and_test_host_project(build.path());

    // This build shares the dependencies of the one above.
    fs::copy(workspace_root().join("scripts/install"), home.path().join("install")).unwrap();
    let mut install = command("bash");
    install.current_dir(&home).env("CARGO_TARGET_DIR", &target);
    install
        .args(["install", "--prefix", "local", "--profile", "dev", "--git", &checkout_url()])
        .exits_with(0, &["Installed"]);
    let settings =
        [("CARGO_TARGET_DIR", target.as_ref()), ("WAVEHOST_CARGO_PROFILE", "dev".as_ref())];
    test_in_new_environment(home.path(), &format!("git+{}", checkout_url()), &settings);
    drop(build);
    install_and_use(home.path(), "", "local");
}
