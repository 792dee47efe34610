"""The release for aarch64, with the library's own tests under qemu-user."""

import json
import shutil
import sys

import pytest
from harness import ROOT, cutrace_json, execute
from test_install import check_lines_and_viewer
from test_stacks import build_program

TARGET = ROOT / "build/aarch64"
EMULATOR = "qemu-aarch64 -cpu max,pauth-impdef=on -L /usr/aarch64-linux-gnu"
# Words in the names of the tests that cannot run there, and why not.
IMPOSSIBLE = {
    "they start the host's programs": [
        *("python", "layouts", "interpreter", "tensors", "clang", "sanitizer", "shell_pipeline"),
        *(
            "without_cuda",
            "executed_program",
            "spawned",
            "sigkill",
            "still_running",
            "blocked_launch",
            "limit_on_file_sizes",
        ),
    ],
    "qemu 7 aborts if a forked child starts a thread": ["fork", "bad_setting", "child_inherits"],
    "translating code takes longer than their bounds on time allow": [
        *("work_in_order", "sums_up_device_time", "several_devices", "drifting", "are_charged"),
        *("whole_windows", "waits_for_nothing", "growth_is_told"),
    ],
    "they need the debug package of the emulated glibc": ["glibcs_frames"],
    "qemu has no seccomp": ["no_thread", "old_kernel", "full_disk", "every_descriptor", "sandbox"],
    "qemu's own name and memory show": ["times_threads", "memory_runs_out", "memory_does_not_grow"],
}
pytestmark = pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and (TARGET / "cutrace").exists()),
    reason="needs qemu-user, g++-aarch64-linux-gnu and micromamba, for `make arm-programs`",
)


@pytest.mark.parametrize(
    ("name", "page"),
    [
        *((name, 4096) for name in ("routes", "invisible", "records", "timeline", "trouble")),
        *((name, 65536) for name in ("leaks", "stacks", "dla", "short_cuts")),
    ],
)
def test_under_emulation(name, page, tmp_path):
    possible = " and ".join(f"not {word}" for words in IMPOSSIBLE.values() for word in words)
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}/runs", "-k", possible]
    env = {"TEST_TARGET": TARGET, "TEST_EMULATOR": f"{EMULATOR} -p {page}", "PYTEST_ADDOPTS": None}
    done = execute([*command, f"tests/test_{name}.py"], env, cwd=ROOT, timeout=1200)
    assert done.returncode == 0, done.stdout[-8000:]


def test_the_cli_gives_lines_and_serves(run, tmp_path):
    trace = run.traced(build_program(tmp_path)).trace
    check_lines_and_viewer([*EMULATOR.split(), TARGET / "cutrace"], trace)


def test_the_cli_reads_as_it_does_here():
    trace = ROOT / "tests/fixtures/format-1-h200-timeline.pftrace"
    for verb in ("dump", "leaks"):
        done = execute([*EMULATOR.split(), TARGET / "cutrace", verb, "--json", trace])
        assert json.loads(done.stdout) == cutrace_json(verb, trace)
