"""Guards the calling thread's cost by counts of instructions, which no other load can move."""

import platform
import re
import shutil

import pytest
from harness import LIBRARY

# Instructions inside libcutrace.so for each call, with gcc 12 at -O2, and about a fifth more.
LIMITS = [
    ("launch", {"CUTRACE_GPU": "off"}, 215),
    ("launch", {"CUTRACE_GPU": "auto", "CUTRACE_START": "manual"}, 190),
    ("launch", {"CUTRACE_GPU": "all"}, 4200),
    ("configured launch", {"CUTRACE_GPU": "off"}, 265),
    ("fill", {"CUTRACE_GPU": "off"}, 340),
    ("update of a node", {"CUTRACE_GRAPHS": "counts"}, 335),
    ("step of XLA", {}, 29_000),
    ("getter", {}, 30),
    ("allocation", {}, 5100),
    ("tensor", {}, 200),
]
pytestmark = pytest.mark.skipif(
    not shutil.which("valgrind") or platform.machine() != "x86_64",
    reason="needs valgrind, and x86-64",
)


def profile(run, call, count, env):
    tool = ["--tool=callgrind", "--separate-threads=yes", "--compress-strings=no"]
    options = [*tool, "--compress-pos=no", "--callgrind-out-file=counts"]
    program = [LIBRARY.parent / "tests/linked", "repeats", call, count]
    if call == "tensor":
        program = [LIBRARY.parent / "tests/tensors", "makes_tensors", 10_000 + count]
    elif call == "step of XLA":
        program[1:3] = ["steps_of_xla"]
    env = {**env, "CUTRACE_RINGS": "none"}
    done = run.traced(shutil.which("valgrind"), *options, *program, env=env)
    assert done.returncode == 0, done.stderr
    assert done.report()["dropped"] == 0
    return (done.folder / "counts-01").read_text()


def instructions(text):
    # The line after "calls=" is the cost of that call, which belongs to the callee.
    text = re.sub(r"^calls=.*\n.*\n", "", text, flags=re.M)
    parts = [part for part in text.split("\nob=") if part.startswith(f"{LIBRARY}\n")]
    return sum(int(n) for part in parts for n in re.findall(r"^\d+ (\d+)$", part, re.M))


def mappings(text):
    """Each takes longer than thousands of instructions, of which callgrind sees few."""
    return sum(int(n) for n in re.findall(r"^cfn=pages_map\ncalls=(\d+)", text, re.M))


@pytest.mark.parametrize(("call", "env", "limit"), LIMITS, ids=str)
def test_a_call_stays_short(run, call, env, limit):
    count = 1000 if call == "step of XLA" else 20_000
    few, many = (profile(run, call, n, env) for n in (2000, 2000 + count))
    assert limit / 2 < (instructions(many) - instructions(few)) / count <= limit
    assert 0 < mappings(many) <= mappings(few) + count / 100
