"""Puts the library and the CLI in the wheel. Hatchling runs this."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NEEDS = "gcc, make, and the Debian packages in scripts/libraries.txt or their like"


def build_natively(root: Path) -> Path:
    """Returns an installation for this machine's glibc."""
    prefix = root / "build/wheel"
    shutil.rmtree(prefix, ignore_errors=True)
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    command = ["make", "-s", jobs, "install", "DESTDIR=", "PREFIX=build/wheel"]
    if not shutil.which("make") or subprocess.run(command, cwd=root, check=False).returncode:
        raise SystemExit(f"Could not build cutrace. It needs {NEEDS}. A wheel needs none of them.")
    return prefix


class NativeHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # `make wheel` has built for an older glibc already, and perhaps for another architecture.
        prefix = os.environ.get("WHEEL_PREFIX") or build_natively(Path(self.root))
        platform = os.environ.get("WHEEL_PLATFORM") or sysconfig.get_platform().replace("-", "_")
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False
        if version == "editable":
            link = Path(self.root, "src/python/cutrace/native")
            link.unlink(missing_ok=True)
            link.symlink_to(prefix)
        else:
            build_data["force_include"][str(prefix)] = "cutrace/native"
