"""Runs programs with and without the preload, and reads their traces through the CLI."""

import contextlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TEST_BUILD", ROOT / "build")).resolve()
# Another architecture's library and programs, and the command that runs them.
TARGET = Path(os.environ.get("TEST_TARGET", BUILD)).resolve()
EMULATOR = os.environ.get("TEST_EMULATOR", "").split()
LIBRARY = TARGET / "libcutrace.so"
CUTRACE = BUILD / "cutrace"
PROGRAMS = TARGET / "tests"
SIMULATOR = PROGRAMS / "sim"
# For tests that build it another way than tests.mk does.
SIMULATOR_SOURCES = [
    *(path for path in ROOT.glob("tests/sim/*.c") if path.stem != "echo"),
    *ROOT.glob("src/api/*.c"),
    *(ROOT / f"src/base/os/{name}.c" for name in ("files", "peek", "shield")),
]
TIMEOUT = 120
# Each test gets a folder for its rings, so that it sees only its own processes.
SHARED = {"CUTRACE_RINGS": None}


def environment(**overrides):
    """The test run's own environment, less anything that would steer cutrace."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("CUTRACE_", "LD_PRELOAD"))}
    return {k: str(v) for k, v in {**kept, **SHARED, **overrides}.items() if v is not None}


def is_for_arm(program):
    machine_at, aarch64 = 18, b"\xb7"
    return program.is_file() and program.read_bytes().startswith(aarch64, machine_at)


def invocation(command, env):
    """The words and the environment that run a command, under the emulator if it needs one."""
    words = [word if isinstance(word, bytes) else str(word) for word in command]
    env = environment(**(env or {}))
    if not EMULATOR or not is_for_arm(Path(words[0])):
        return words, env
    guest = [f"{name}={env.pop(name)}" for name in ("LD_PRELOAD", "LD_LIBRARY_PATH") if name in env]
    return [*EMULATOR, *(word for entry in guest for word in ("-E", entry)), *words], env


def execute(command, env=None, **options):
    options = {"capture_output": True, "timeout": TIMEOUT, "errors": "replace", **options}
    words, env = invocation(command, env)
    return subprocess.run(words, env=env, check=False, **options)


def output_of(*command, env=None, **options):
    """Its stdout. It must succeed."""
    done = execute(command, env, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cutrace(*arguments, **options):
    return execute([CUTRACE, *arguments], **options)


def cutrace_json(verb, *arguments, **options):
    done = cutrace(verb, "--json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def counts(rows, key="count"):
    return {row["name"]: row[key] for row in rows}


def marked_line(path, mark):
    """The number of the one line of a source file that ends with this comment."""
    lines = Path(path).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith((f"// {mark}", f"# {mark}")))
    return number


def users_frame(row):
    return next((frame for frame in row["stack"] if frame["user"]), {"file": "", "line": 0})


@dataclass
class Run:
    returncode: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def traces(self):
        return sorted(self.folder.rglob("*.pftrace"))

    @property
    def trace(self):
        assert len(self.traces) == 1, (self.traces, self.stderr)
        return self.traces[0]

    def report(self):
        return cutrace_json("report", self.folder)

    def leaks(self, *options):
        return cutrace_json("leaks", *options, self.folder)

    def counts(self):
        return counts(self.report()["calls"])

    def calls(self, *filters):
        return cutrace_json("dump", *filters, self.folder)["calls"]

    def slices(self, category):
        return [item for item in self.calls("--timeline") if item["category"] == category]

    def call(self, name):
        (call,) = self.calls("--name", name)
        return call


def run_in(folder, command, env, **options):
    folder.mkdir(parents=True)
    done = execute(command, env, cwd=folder, **options)
    return Run(done.returncode, done.stdout, done.stderr, folder)


@contextlib.contextmanager
def crowded_core(rivals):
    """Gives the options that start a process on a core where so many others spin."""
    core = {min(os.sched_getaffinity(0))}
    pinned = {"preexec_fn": lambda: os.sched_setaffinity(0, core)}
    with contextlib.ExitStack() as stack:
        for _ in range(rivals):
            rival = subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"], **pinned)
            stack.enter_context(rival)
            stack.callback(rival.kill)
        yield pinned
