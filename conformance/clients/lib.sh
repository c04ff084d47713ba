# shellcheck shell=bash
# Sourced by each client's `check`, which `run` gives ROOT, the checkout, and WORK, a folder that it may keep.
set -euo pipefail

# pip_install ARGUMENT...: into the check's own virtual environment, which it also activates.
pip_install() {
  [ -x "$WORK/venv/bin/pip" ] || python3 -m venv "$WORK/venv"
  export VIRTUAL_ENV=$WORK/venv PATH=$WORK/venv/bin:$PATH
  pip install --quiet "$@"
}

# toolchain LIBRARY...: prints the prefix of a toolchain that has them, which the checks share.
toolchain() {
  "$ROOT/scripts/toolchain" --into "$WORK/../rocm" "$@"
}

# skip REASON
skip() {
  echo "$1"
  exit 77
}
