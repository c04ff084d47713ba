//! HIP inside someone else's process: in each awkward place, and beside each tool that changes the
//! process, however the program is started. A tool that the machine lacks makes its tests ignored.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use wavehost_conformance::{
    Compiler, Finished, Toolchain, built_libraries, output_of, run_within, workspace_root,
};

/// Functions of `host.cpp`, each of which exercises the plugin once.
const PLACES: [&str; 12] = [
    "in_dlopen",
    "in_dlclose",
    "beside_dlopen",
    "closed_and_reopened",
    "in_atexit",
    "in_a_static_destructor",
    "in_a_key_destructor",
    "in_a_thread_local_destructor",
    "on_a_small_stack",
    "on_a_fibre",
    "in_several_threads",
    "with_floating_point_traps",
];

/// Between them, these reach all of our threads and both ways in which a thread's state ends.
const SOME_PLACES: [&str; 4] =
    ["in_dlopen", "in_several_threads", "in_a_key_destructor", "in_a_static_destructor"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Launcher {
    Plain,
    Run,
    Emulate,
    Check,
    Trace,
    /// AMD's libraries under `emulate`.
    Amd,
}

const OUR_LAUNCHERS: [Launcher; 5] =
    [Launcher::Plain, Launcher::Run, Launcher::Emulate, Launcher::Check, Launcher::Trace];

/// What else is in the process.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Company {
    Alone,
    Jemalloc,
    Asan,
    Lsan,
    Tsan,
    Valgrind,
}

const COMPANIES: [Company; 5] =
    [Company::Jemalloc, Company::Asan, Company::Lsan, Company::Tsan, Company::Valgrind];

static TOOLCHAIN: LazyLock<Toolchain> = LazyLock::new(|| Toolchain::find().unwrap());
static LIBRARIES: LazyLock<PathBuf> = LazyLock::new(|| built_libraries().unwrap().to_owned());

fn source(name: &str) -> PathBuf {
    workspace_root().join("cli/tests/embedding").join(name)
}

fn output(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("embedding-{name}"))
}

/// The files that `host.cpp` and the plugin open, by the variables that name them.
static FILES: LazyLock<[(&str, PathBuf); 3]> = LazyLock::new(|| {
    let compiler = Compiler::new(&TOOLCHAIN, &LIBRARIES).unwrap();
    let hipcc = |name, flags: &str| {
        let flags = flags.split(' ').chain(["--offload-arch=gfx1100"]).map(str::to_owned);
        compiler.hipcc(&source(name), &Vec::from_iter(flags)).unwrap()
    };
    let plugin = hipcc("plugin.hip", "-O1 -shared -fPIC");
    let module = hipcc("module.hip", "--genco -c -nogpuinc --offload-compress");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC"]).args([&source("hooks.c"), &plugin]);
    output_of(cc.arg("-o").arg(output("hooks"))).unwrap();
    [("PLUGIN", plugin), ("MODULE", module), ("HOOKS", output("hooks"))]
});

impl Company {
    fn flag(self) -> Option<&'static str> {
        match self {
            Self::Alone | Self::Valgrind => None,
            Self::Jemalloc => Some("-Wl,--no-as-needed,-l:libjemalloc.so.2"),
            Self::Asan => Some("-fsanitize=address"),
            Self::Lsan => Some("-fsanitize=leak"),
            Self::Tsan => Some("-fsanitize=thread"),
        }
    }

    fn wrapper(self) -> &'static [&'static str] {
        match self {
            Self::Valgrind => &[
                "valgrind",
                "-q",
                "--error-exitcode=9",
                "--leak-check=full",
                "--show-leak-kinds=definite",
                "--errors-for-leak-kinds=definite",
            ],
            _ => &[],
        }
    }

    /// Valgrind takes seconds for each run. `trace` includes all that `run` does.
    fn coverage(self) -> (&'static [Launcher], &'static [&'static str]) {
        match self {
            Self::Valgrind => (&[Launcher::Emulate, Launcher::Trace], &["in_dlopen"]),
            _ => (&OUR_LAUNCHERS, &SOME_PLACES),
        }
    }

    /// Whether a program that does nothing runs with it. A sanitizer may not suit the kernel.
    fn is_usable(self) -> bool {
        let mut sh = Command::new("sh");
        let script = r#"echo 'int main() {}' | c++ -x c++ - $1 -o "$0" && $2 "$0""#;
        sh.args(["-c", script]).arg(output(&format!("{self:?}-probe")));
        output_of(sh.args([self.flag().unwrap_or_default(), &self.wrapper().join(" ")])).is_ok()
    }

    fn host(self) -> &'static Path {
        static BUILT: [OnceLock<PathBuf>; 6] = [const { OnceLock::new() }; _];
        let company = self.flag().map_or(Self::Alone, |_| self);
        BUILT[company as usize].get_or_init(|| {
            let (mut cxx, host) = (Command::new("c++"), output(&format!("{company:?}")));
            cxx.args(["-g", "-Wall", "-pthread", "-rdynamic"]).arg(source("host.cpp"));
            output_of(cxx.args(company.flag()).args(["-ldl", "-o"]).arg(&host)).unwrap();
            host
        })
    }
}

fn run(launcher: Launcher, company: Company, places: &[&str]) -> Finished {
    let trace = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(LIBRARIES.join("wavehost"));
    command.env_remove("LD_LIBRARY_PATH");
    match launcher {
        Launcher::Plain => {
            command = Command::new("env");
            command.env("LD_LIBRARY_PATH", &*LIBRARIES)
        }
        Launcher::Run => command.arg("run"),
        Launcher::Emulate => command.arg("emulate").env("LD_LIBRARY_PATH", &*LIBRARIES),
        Launcher::Check => command.arg("check"),
        Launcher::Trace => command.args(["trace", "-o"]).arg(trace.path()),
        Launcher::Amd => command.arg("emulate").arg(sysroot_wrapper()),
    };
    command.args(company.wrapper()).arg(company.host()).args(places).envs(FILES.clone());
    command.envs([("WAVEHOST_DEVICE", "cpu"), ("WAVEHOST_GPUS", "gfx1100")]);
    run_within(&mut command, Duration::from_secs(300)).unwrap()
}

fn sysroot_wrapper() -> PathBuf {
    TOOLCHAIN.prefix().join("bin/in-sysroot")
}

fn works(launcher: Launcher, company: Company, places: &[&str]) {
    let Finished { ending, output, .. } = run(launcher, company, places);
    let count = |line| output.lines().filter(|&it| it == line).count();
    assert!(ending.is_success() && !output.contains("panicked"), "{ending}:\n{output}");
    assert_eq!(count("exercised"), places.len(), "{output}");
    assert_ne!(count("a kernel says hello"), 0, "{output}");
    if launcher == Launcher::Trace {
        // The last kernel of all is in the trace.
        let row = output.lines().find(|row| row.ends_with(" mark"));
        let launches = row.and_then(|row| row.split_whitespace().next()?.parse().ok());
        assert_eq!(launches, Some(places.len()), "{output}");
    }
}

fn a_real_race_is_found() {
    let Finished { output, .. } = run(Launcher::Plain, Company::Tsan, &["racing_with_a_callback"]);
    assert_eq!(output.matches("WARNING: ThreadSanitizer: data race").count(), 1, "{output}");
    assert!(output.contains("global 'shared'"), "{output}");
}

fn amds_runtime_is_emulated_in_dlopen() {
    let Finished { ending, output, .. } =
        run(Launcher::Amd, Company::Alone, &["one_kernel_in_dlopen"]);
    assert!(ending.is_success() && output.contains("ran one kernel"), "{ending}:\n{output}");
}

fn trial(name: String, can_run: bool, test: impl FnOnce() + Send + 'static) -> Trial {
    let test = || {
        test();
        Ok(())
    };
    Trial::test(name.to_lowercase(), test).with_ignored_flag(!can_run)
}

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for place in PLACES {
        for launcher in OUR_LAUNCHERS {
            let test = move || works(launcher, Company::Alone, &[place]);
            trials.push(trial(format!("{launcher:?}::{place}"), true, test));
        }
    }
    for company in COMPANIES {
        let can_run = company.is_usable();
        let (launchers, places) = company.coverage();
        for &launcher in launchers {
            let test = move || works(launcher, company, places);
            trials.push(trial(format!("{launcher:?}::beside_{company:?}"), can_run, test));
        }
        if company == Company::Tsan {
            trials.push(trial("a_real_race_is_found".into(), can_run, a_real_race_is_found));
        }
    }
    let has_amds = sysroot_wrapper().exists();
    trials.push(trial(
        "amds_runtime_is_emulated_in_dlopen".into(),
        has_amds,
        amds_runtime_is_emulated_in_dlopen,
    ));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
