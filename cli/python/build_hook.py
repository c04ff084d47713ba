"""Puts an installation of Wavehost in the wheel, for pip to unpack into its prefix."""

import os
import platform
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StagingHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.prefix = TemporaryDirectory()
        script = Path(self.root, "scripts/stage-wheel")
        profile = os.environ.get("WAVEHOST_CARGO_PROFILE", "release")
        glibc = subprocess.check_output([script, self.prefix.name, profile], text=True)
        major, minor, *_ = glibc.strip().split(".")
        # An older glibc does not look past a stub, to the library that it depends on.
        oldest = max(int(minor), 30)
        build_data["tag"] = f"py3-none-manylinux_{major}_{oldest}_{platform.machine()}"
        build_data["shared_data"] = {self.prefix.name: ""}

    def finalize(
        self, version: str, build_data: dict[str, Any], artifact_path: str
    ) -> None:
        self.prefix.cleanup()
