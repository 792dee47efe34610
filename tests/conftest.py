import contextlib
import itertools
import os
import tempfile
from pathlib import Path

import pytest
from harness import LIBRARY, PROGRAMS, SHARED, SIMULATOR, run_in
from worker import Worker

pytest.register_assert_rewrite("clients.expected")

# Each list holds parts of tests' ids. These start first, so that no core idles at the end.
LONGEST = [
    *(
        "test_the_page_in_chromium",
        "test_under_emulation",
        "test_a_clone",
        "source[git]",
        "test_fuzz",
    ),
    *("test_dask", "test_types_and_lint", "churns_while_unwritable", "tidy[src/api]"),
]
NEED_OTHER_BUILDS = [
    *(
        "test_arm.py",
        "test_install.py",
        "test_wheel.py",
        "test_hot_path.py",
        "test_a_pages_commands",
        "test_clang",
        "test_fuzz",
    ),
    *("a_sanitizer", "under_tsan", "address_sanitizer", "wants_its_token", "without_node"),
]
# They take seconds each, or need a download.
SLOW = [
    *("test_clients.py", "test_containers.py", "test_invisible.py", "test_nvidia.py", "perfetto"),
    *("test_recovery", "test_stacks.py", "test_viewer.py", "test_ruff", "test_mypy"),
    *("test_host_samples.py", "forward_line_and_layer", "unknown_pytorch", "generated_code"),
    *("test_dask", "pandas", "pprof", "memory_does_not_grow", "of_64_ranks", "any_cut_gives"),
    *("python_line_of_a_blocked", "exactly_what_overlaps_it", "machines_on_one_clock"),
]
# gcov's own code in the library allocates and opens files, and the old driver is linked without it.
NOTICE_GCOV = ["own_stubs", "replaced_malloc", "descriptor_limit_does_not_matter", "an_old_driver_"]
LEFT_OUT = {
    None: [],
    "coverage": [*NEED_OTHER_BUILDS, *NOTICE_GCOV, "test_lint.py"],
    "quick": NEED_OTHER_BUILDS + SLOW,
}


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


def pytest_addoption(parser):
    parser.addoption("--only", choices=["quick", "coverage"], help="leave the other tests out")


def pytest_collection_modifyitems(config, items):
    def first_match(item, parts):
        return next((n for n, part in enumerate(parts) if part in item.nodeid), len(parts))

    left_out = LEFT_OUT[config.getoption("only", None)]
    kept = [item for item in items if first_match(item, left_out) == len(left_out)]
    longest = [item for item in kept if first_match(item, LONGEST) < len(LONGEST)]
    longest.sort(key=lambda item: first_match(item, LONGEST))
    others = [item for item in kept if first_match(item, LONGEST) == len(LONGEST)]
    # A worker holds three tests at a time, so short ones go between the long ones that start later.
    at_once = getattr(config, "workerinput", {}).get("workercount", len(longest))
    items[:] = longest[:at_once] + others
    for position, item in enumerate(longest[at_once:]):
        items.insert(3 * at_once + 8 * position, item)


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
