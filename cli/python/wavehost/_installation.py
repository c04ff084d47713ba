"""The command and the libraries that came with this package."""

import os
import subprocess
from functools import cache
from importlib.metadata import files
from pathlib import Path

REDIRECT = "libwavehost_redirect.so"


@cache
def command() -> Path:
    for file in files("wavehost") or []:
        if file.parts[-2:] == ("bin", "wavehost") and os.path.exists(file.locate()):
            return Path(file.locate()).resolve()
    raise FileNotFoundError(
        "the wavehost command is not where pip recorded it: "
        "install the package again, without --target"
    )


def rocm_path() -> Path:
    """A folder shaped like ROCm's, with Wavehost's libraries and headers."""
    return command().parent.parent / "lib/wavehost/rocm"


def libraries_in_use() -> Path | None:
    """Their folder, if this process is under `wavehost run` or has been activated."""
    auditors = map(Path, os.environ.get("LD_AUDIT", "").split(":"))
    return next((it.parent for it in auditors if it.name == REDIRECT), None)


def environment_of_run(gpus: str | None, device: str | None) -> dict[str, str]:
    """What `wavehost run` would give a program. It also judges the names."""
    options = [f"--gpu={gpus or ''}", f"--device={device or ''}"]
    run = subprocess.run([command(), "run", *options, "env", "-0"], capture_output=True)
    if run.returncode != 0:
        reason = os.fsdecode(run.stderr).partition("\n\n")[0]
        raise ValueError(reason.removeprefix("error: "))
    entries = (it.partition("=") for it in os.fsdecode(run.stdout).split("\0") if it)
    return {name: value for name, _, value in entries}
