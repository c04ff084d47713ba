//! The runner must be able to fail: here it is given programs and tables that are wrong on purpose.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use wavehost_conformance::{built_libraries, output_of, workspace_root};

/// A folder of programs, with a table of expectations.
struct Suite(TempDir);

impl Suite {
    /// One C program, `probe`, with these cases. It links the HSA library.
    fn new(cases: &str, expectations: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let source = format!(
            "#include <hsa/hsa.h>\n#include \"harness.h\"\nvoid *linked = hsa_init;\n{cases}\n"
        );
        for header in ["harness.h", "idle.h"] {
            let original = workspace_root().join("conformance/programs").join(header);
            symlink(original, folder.path().join(header)).unwrap();
        }
        fs::write(folder.path().join("probe.c"), source).unwrap();
        fs::write(folder.path().join("expectations.toml"), expectations).unwrap();
        Self(folder)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    #[track_caller]
    fn expect(&self, arguments: &str, succeeds: bool, texts: &[&str]) {
        let mut runner = Command::new(env!("CARGO_BIN_EXE_wavehost-conformance"));
        runner.current_dir(self.path()).env("WAVEHOST_TEST_CACHE", "cache");
        runner.args(arguments.split(' '));
        runner.args(["--expectations", "expectations.toml", "--junit", "junit.xml", "--libraries"]);
        let output = runner.arg(built_libraries().unwrap()).output().unwrap();
        let junit = fs::read_to_string(self.path().join("junit.xml")).unwrap_or_default();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned() + &junit;
        assert_eq!(output.status.success(), succeeds, "{printed}");
        for text in texts {
            assert!(printed.contains(text), "no {text:?} in:\n{printed}");
        }
    }
}

const PROGRAMS: &str = "programs --programs .";

#[test]
fn each_way_to_go_wrong_fails_only_its_own_case() {
    let cases = r#"
        CASE(wrong) { CHECK_EQ(2 + 2, 5); }
        CASE(crashes) { puts("<&>"); fflush(stdout); abort(); }
        CASE(hangs) { pause(); }
        ISOLATED_CASE(wrong_alone) { CHECK(0); }
        FATAL_CASE(survives, SIGABRT, "") {}
        FATAL_CASE(dies_silently, SIGABRT, "why") { abort(); }
        FATAL_CASE(dies, SIGABRT, "why") { fputs("why", stderr); abort(); }
        ISOLATED_CASE(does_not_apply) { SKIP("not today"); }
        CASE(right) { CHECK_EQ(0.5, 1 / 2.0); }"#;
    let texts = [
        "2 passed, 1 skipped, 0 known to fail, 6 failed",
        "2 + 2 is 4 (0x4), but 5 is 5",
        "FAILED probe::hangs: no end after 5 s",
        "skipped probe::does_not_apply: not today",
        r#"tests="9" failures="6" skipped="1""#,
        "&lt;&amp;&gt;",
    ];
    Suite::new(cases, "").expect(&format!("{PROGRAMS} --time-limit 5"), false, &texts);
}

#[test]
fn a_known_failure_must_fail_where_it_is_listed_and_only_there() {
    let cases =
        r#"CASE(right) {} CASE(picky) { CHECK(strcmp(getenv("WAVEHOST_GPUS"), "gfx906")); }"#;
    let table =
        |gpu| format!("[[failure]]\ncases = ['probe::picky']\ngpus = ['{gpu}']\ncause = 'Known.'");
    let arguments = &format!("{PROGRAMS} --gpu gfx906,gfx942");
    let (listed, misplaced) =
        (Suite::new(cases, &table("gfx906")), Suite::new(cases, &table("gfx942")));
    listed.expect(arguments, true, &["3 passed, 0 skipped, 1 known to fail, 0 failed"]);
    misplaced.expect(arguments, false, &["passed, but the expectations say", "2 failed"]);
}

#[test]
fn a_case_that_fails_on_amds_libraries_alone_has_no_referee() {
    let cases = r#"
        CASE(right) {}
        CASE(wrong_everywhere) { CHECK(0); }
        CASE(wrong_with_ours) {
            char link[4096];
            snprintf(link, sizeof link, "%s/libhsa-runtime64.so", getenv("LD_LIBRARY_PATH"));
            CHECK(access(link, F_OK));
        }"#;
    let suite = Suite::new(cases, "");
    let on = |hip, hsa| format!("{PROGRAMS} --hip {hip} --hsa {hsa}");
    suite.expect(&on("amd", "amd"), true, &["no referee probe::wrong_everywhere", "0 failed"]);
    let texts = ["FAILED probe::wrong_with_ours", "1 failed, 1 with no"];
    suite.expect(&on("amd", "ours"), false, &texts);
    suite.expect(&on("ours", "ours"), false, &["2 failed"]);

    let many = (0..9).map(|index| format!("CASE(wrong{index}) {{ CHECK(0); }}\n"));
    let many = String::from_iter(many) + "CASE(right) {}";
    Suite::new(&many, "").expect(&on("amd", "amd"), false, &["suspect `wavehost emulate`"]);
}

#[test]
fn running_nothing_is_no_success() {
    Suite::new("CASE(right) {}", "").expect(&format!("{PROGRAMS} misspelt"), false, &["0 passed"]);
}

#[test]
fn another_library_of_the_same_name_is_noticed() {
    let elsewhere = tempfile::tempdir().unwrap();
    let name = "libhsa-runtime64.so.1";
    fs::copy(built_libraries().unwrap().join(name), elsewhere.path().join(name)).unwrap();
    let flags = format!("-Wl,--disable-new-dtags,-rpath,{}", elsewhere.path().display());
    let suite = Suite::new(&format!("// flags: {flags}\nCASE(right) {{}}"), "");
    suite.expect(PROGRAMS, false, &["was loaded in place of our libhsa-runtime64.so"]);
}

#[test]
fn an_example_that_exits_with_0_is_judged_by_its_output() {
    let suite = Suite::new("", "");
    let outputs = [
        ("hip_saxpy", "[ 3, 5, 7, 9, 11, 13, 15, 17, 19, 21 ]"),
        ("hip_streams", "streams abandoned"),
        ("applications_bitonic_sort", "Validation failed. Errors: 3"),
    ];
    for (name, output) in outputs {
        let source = format!("int puts(const char *); int main() {{ puts(\"{output}\"); }}");
        fs::write(suite.path().join("example.c"), source).unwrap();
        let mut cc = Command::new("cc");
        cc.current_dir(suite.path()).args(["example.c", "-o", name]);
        cc.args(["-Wl,--no-as-needed", "-lhsa-runtime64", "-L"]);
        output_of(cc.arg(built_libraries().unwrap())).unwrap();
    }
    let texts = [
        "1 passed",
        "hip_streams: it did not print",
        "it printed `Validation failed`",
        "hip_events: not in the folder",
    ];
    suite.expect("examples .", false, &texts);
}

#[test]
fn a_thread_that_spins_is_not_taken_for_idle() {
    let cases = r#"
#include <pthread.h>
#include <sched.h>
#include "idle.h"
        static void *spin(void *unused) { for (;;) {} }
        static void *yield(void *unused) { for (;;) sched_yield(); }
        static void *nap(void *unused) { for (;;) usleep(1000); }
        // However busy the machine is, one of the watches must see the thread run.
        static void check_is_seen(void *(*body)(void *), struct idleness most) {
            pthread_t thread;
            pthread_create(&thread, NULL, nap, NULL);
            pthread_create(&thread, NULL, body, NULL);
            for (int watches = 0; is_within(watch_other_threads(), most);) CHECK(++watches < IDLE_WATCHES);
        }
        ISOLATED_CASE(spinning) { check_is_seen(spin, POLLING); }
        ISOLATED_CASE(yielding) { check_is_seen(yield, POLLING); }
        ISOLATED_CASE(napping) { check_is_seen(nap, ASLEEP); }"#;
    Suite::new(cases, "").expect(PROGRAMS, true, &["3 passed"]);
}
