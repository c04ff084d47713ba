# shellcheck shell=bash
# For the checks that need ROCm 7's own libraries and tools. They share one copy of Debian's, in $ROCM.
# shellcheck source=conformance/clients/lib.sh
source "$ROOT/conformance/clients/lib.sh"
# shellcheck source=scripts/lib/debian.sh
source "$ROOT/scripts/lib/debian.sh"
# shellcheck source=scripts/lib/mpi.sh
source "$ROOT/scripts/lib/mpi.sh"

ROCM=$(plain_path "$WORK/../rocm7")

# rocm_install PACKAGE...: also puts the sysroot's commands first on PATH.
rocm_install() {
  ROCM_SUITE=experimental "$ROOT/scripts/rocm-sysroot" "$ROCM" "$@"
  export ROCM_PATH=$ROCM PATH=$ROCM/bin:$PATH
}

# print_versions PACKAGE...
print_versions() {
  local IFS='|'
  grep -E "^($*)_" "$ROCM/packages.txt" | cut -d_ -f1,2 | tr _ ' '
}

# need_profiler LIBRARY: a client links to it, and Debian, PyPI and conda-forge do not have it.
need_profiler() {
  [ -e "${WAVEHOST_PROFILER_LIBRARIES:-}/$1" ] || skip "set WAVEHOST_PROFILER_LIBRARIES to a folder that has AMD's $1"
  export LD_LIBRARY_PATH=$WAVEHOST_PROFILER_LIBRARIES
}
