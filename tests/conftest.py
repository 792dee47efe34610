import contextlib
import itertools
import os
import tempfile
from pathlib import Path

import pytest
from harness import LIBRARY, PROGRAMS, SHARED, SIMULATOR, run_in
from worker import Worker

pytest.register_assert_rewrite("clients.expected")


class Runner:
    """Runs a test program's scenario, each time in a new folder."""

    def __init__(self, folder):
        self.folders = (folder / f"run-{number}" for number in itertools.count())

    def bare(self, program, *arguments, preload=(), driver=SIMULATOR, env=None, **options):
        env = {
            "LD_LIBRARY_PATH": f"{driver}:{PROGRAMS}",
            "LD_PRELOAD": ":".join(str(library) for library in preload) or None,
            **(env or {}),
        }
        return run_in(next(self.folders), [PROGRAMS / program, *arguments], env, **options)

    def traced(self, program, *arguments, preload=(LIBRARY,), env=None, **options):
        env = {"CUTRACE_QUIET": 1, **(env or {})}
        return self.bare(program, *arguments, preload=preload, env=env, **options)

    def same(self, program, *arguments, preload=(LIBRARY,), status=0, warns=False, **options):
        """Runs with and without cutrace, checks that the program could not tell, and returns
        the traced run."""
        others = [library for library in preload if library != LIBRARY]
        bare = self.bare(program, *arguments, preload=others, **options)
        traced = self.traced(program, *arguments, preload=preload, **options)
        assert bare.returncode == status, bare.stdout + bare.stderr
        assert (traced.returncode, traced.stdout) == (status, bare.stdout), traced.stderr
        if warns:
            assert traced.stderr.startswith("cutrace: ")
            assert traced.stderr.count("\n") == 1, traced.stderr
        else:
            assert traced.stderr == bare.stderr
        return traced


@pytest.fixture(autouse=True)
def rings():
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="cutrace-test-") as folder:
        SHARED["CUTRACE_RINGS"] = folder
        yield Path(folder)
        SHARED["CUTRACE_RINGS"] = None


@pytest.fixture
def start(tmp_path):
    """Starts a traced program that takes orders, and kills it at the test's end."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(Worker(tmp_path / "traces", **options))


@pytest.fixture
def run(tmp_path):
    return Runner(tmp_path)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"No test may skip in CI. {report.longrepr[2]}"


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        count = {
            key: len(reporter.stats.get(key, []))
            for key in ("passed", "failed", "error", "skipped")
        }
        skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
        print(f"{count['passed']} passed, {count['failed'] + count['error']} failed{skipped}")
