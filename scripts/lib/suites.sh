# shellcheck shell=bash
# Builds the workspace and finds the toolchain. Sourced by the test scripts, from the checkout's root.

WAVEHOST_ROCM=$(scripts/toolchain --unpack)
export WAVEHOST_ROCM
cargo build --workspace --locked
mkdir -p target/junit
runner=${CARGO_TARGET_DIR:-target}/debug/wavehost-conformance
failed=() skipped=()

# suite NAME ARGUMENT...: one run of the conformance runner, reported in target/junit/NAME.xml.
# A failure does not stop the suites after it. Many cases sleep, so there are two jobs for each core.
suite() {
  "$runner" "${@:2}" --jobs $((2 * $(nproc))) --junit "target/junit/$1.xml" || failed+=("$1")
  echo "$1 ended after $SECONDS s"
}

# compile ARGUMENT...: fills the cache for a suite, in time that nothing else wants, by asking it for
# a case that no program has. Whatever goes wrong is left for the suite to report.
compile() {
  nice -n 19 "$runner" "$@" ::no_such_case --libraries "$(dirname "$runner")" &>/dev/null || true
}

# The script's last command.
verdict() {
  [ ${#skipped[@]} = 0 ] || printf 'SKIPPED: %s\n' "${skipped[@]}"
  [ ${#failed[@]} = 0 ] || { echo "FAILED: ${failed[*]}" >&2; exit 1; }
  echo "All tests passed."
}

# on_both_engines NAME ARGUMENT...: a suite on the JIT alone and on the interpreter alone, which must
# also read back the same bits. With one thread, atomics take the same order.
on_both_engines() {
  local engine digests=$PWD/target/$1-digests library
  # The dynamic loader would split a checkout's path at a space.
  library=$(mktemp)
  cc -shared -fPIC -O1 -Iinclude conformance/digest.c -o "$library"
  for engine in jit interpreter; do
    : >"$digests.$engine"
    LD_PRELOAD=$library WAVEHOST_TEST_DIGESTS=$digests.$engine WAVEHOST_THREADS=1 \
      WAVEHOST_ENGINE=$engine suite "$1-$engine" "${@:2}"
  done
  rm "$library"
  [ -s "$digests.jit" ] && diff <(sort "$digests.jit") <(sort "$digests.interpreter") || failed+=("$1-bits")
}
