# shellcheck shell=bash
# For clients that compile kernels as they run. Sourced in place of lib.sh.
# shellcheck source=conformance/clients/lib.sh
source "$ROOT/conformance/clients/lib.sh"

# Installs AMD's hiprtc and comgr from conda-forge into ROCM_PATH, which these clients share.
compiler_install() {
  export ROCM_PATH=${WORK%/*}/conda-hip
  [ ! -e "$ROCM_PATH/lib/libhiprtc.so.6" ] || return 0
  command -v micromamba >/dev/null || skip "micromamba is needed, to install AMD's compiler libraries"
  micromamba create --quiet --yes --prefix "$ROCM_PATH" --channel conda-forge hip-runtime-amd=6
}
