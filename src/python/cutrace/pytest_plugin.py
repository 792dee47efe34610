"""`pytest --cutrace` charges GPU time and memory to each test, and holds tests to their markers."""

import gc
import operator
import os
import subprocess
import sys
import tempfile
from typing import Any, Callable, Dict, Generator, List, Optional, Tuple

import pytest

import cutrace
from cutrace import _command, _program

MARKERS = {
    "limit_gpu_leak": ("--max-leaked", "size=0", "it leaves more GPU memory than this allocated"),
    "limit_gpu_peak": ("--max-peak", "size", "it holds more GPU memory than this at once"),
    "limit_gpu_syncs": ("--max-syncs", "count", "it waits for the GPU more often than this"),
}
# Every tensor and every wait then has its line.
SETTINGS = {b"CUTRACE_TENSORS": b"on", b"CUTRACE_STACKS": b"launch"}
PREFIX = "pytest "


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("cutrace")
    group.addoption("--cutrace", action="store_true", help="trace the tests' use of the GPU")
    group.addoption("--cutrace-output", metavar="FOLDER", help="for the traces (a temporary one)")
    group.addoption(
        "--cutrace-top", metavar="N", type=int, default=5, help="tests in each list (5; 0 for all)"
    )


def restart_traced(folder: Optional[str]) -> None:
    """Only a new process can have a library preloaded."""
    script = os.path.abspath(sys.argv[0])
    if os.path.basename(script) in ("pytest", "py.test"):
        command = [script]
    elif script == os.path.join(os.path.dirname(pytest.__file__), "__main__.py"):
        command = ["-m", "pytest"]
    else:
        raise pytest.UsageError(f"--cutrace cannot restart {script}: start it with `cutrace run`")
    folder = os.path.abspath(folder) if folder else tempfile.mkdtemp(prefix="cutrace-pytest-")
    options = ["--quiet", "--output", folder.replace("%", "%%") + "/"]
    python = [sys.executable, *subprocess._args_from_interpreter_flags()]  # type: ignore[attr-defined]
    _command.become(
        ["run", *options, "--", *python, *command, *sys.argv[1:]],
        {**SETTINGS, **_command.first_environment(), b"PYTEST_CUTRACE_RESTARTED": b"1"},
    )


# This is the first hook, so no conftest.py has run, and output is not captured yet.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: "pytest.Config") -> Generator[None, None, None]:
    options = early_config.known_args_namespace
    if options.cutrace and not cutrace.is_traced():
        if "PYTEST_CUTRACE_RESTARTED" in os.environ:
            raise pytest.UsageError("--cutrace could not preload its library: see `cutrace doctor`")
        restart_traced(options.cutrace_output)
    yield


def pytest_configure(config: "pytest.Config") -> None:
    for name, (_, argument, cause) in MARKERS.items():
        line = f"{name}({argument}): with --cutrace, fail the test if {cause}"
        config.addinivalue_line("markers", line)
    if config.getoption("cutrace") and not cutrace.is_traced():
        raise pytest.UsageError("--cutrace came too late to restart pytest: use `cutrace run`")
    if config.getoption("cutrace"):
        config.pluginmanager.register(Accounts(config), "cutrace-accounts")


def limits_of(item: "pytest.Item") -> List[str]:
    flags = []
    for name, (flag, argument, _) in MARKERS.items():
        marker = item.get_closest_marker(name)
        if not marker:
            continue
        keyword, _, default = argument.partition("=")
        values = [*marker.args, *marker.kwargs.values()] or [default]
        if len(values) > 1 or values == [""] or set(marker.kwargs) - {keyword}:
            raise ValueError(f"{name} takes one argument, its {keyword}")
        flags.append(f"{flag}={values[0]}")
    return flags


def complaint_about(trace: str, range_name: str, limits: List[str]) -> str:
    """Empty if the test kept to its limits."""
    command = [_command.find(), "ranges", f"--name={range_name} *"]
    done = subprocess.run(
        [*command, *limits, "--", trace],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode == 0:
        return ""
    return done.stdout.replace(range_name + " ", "").strip() or "cutrace could not check this test"


def line_of(parts: List[Dict[str, Any]]) -> str:
    frames = parts[0]["stack"] if parts else []
    return f"  ({os.path.basename(frames[0]['file'])}:{frames[0]['line']})" if frames else ""


def mebibytes(size: int) -> str:
    return f"{size / 2**20:,.2f} MiB" if size >= 2**14 else f"{size:,} B"


# A title, the keys of a figure and of its lines, and how to show it.
LISTS: List[Tuple[str, str, str, Callable[[int], str]]] = [
    ("device time", "device_ns", "", lambda ns: f"{ns / 1e6:,.2f} ms"),
    ("peak of GPU memory", "peak_bytes", "peak_by", mebibytes),
    ("GPU memory left allocated", "leaked_bytes", "leaked_by", mebibytes),
    ("waits for the GPU", "syncs", "syncs_by", "{:,}".format),
]


class Accounts:
    def __init__(self, config: "pytest.Config") -> None:
        self.config = config
        self.tests: List[str] = []
        self.rows: List[Dict[str, Any]] = []
        self.problems: List[str] = []
        self.complaint = ""

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: "pytest.Item") -> Generator[None, Any, None]:
        name = f"{PREFIX}{len(self.tests)}"
        self.tests.append(item.nodeid)
        with cutrace.range(f"{name} {item.nodeid}"):
            outcome = yield
            # What is only waiting for the collector is no leak.
            if item.get_closest_marker("limit_gpu_leak"):
                gc.collect()
        try:
            limits = limits_of(item)
        except ValueError as problem:
            self.complaint = str(problem)
            return
        trace = _program.flush() if limits and not outcome.excinfo else None
        self.complaint = complaint_about(trace, name, limits) if trace else ""

    # Before the hooks that judge a report, so that xfail and reruns see the failure.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: "pytest.CallInfo[None]"
    ) -> Generator[None, Any, None]:
        complaint, self.complaint = self.complaint, ""
        if complaint and not call.excinfo:
            failure = call.from_call(lambda: pytest.fail(complaint, pytrace=False), "call")
            call.excinfo = failure.excinfo
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        trace = _program.flush() if self.tests else None
        try:
            rows = cutrace.read(trace).ranges(PREFIX + "[0-9]*")["ranges"] if trace else []
        except (cutrace.TraceError, cutrace.TraceWarning) as problem:
            rows = []
            self.problems.append(str(problem))
        self.rows += [dict(row, name=self.tests[int(row["name"].split()[1])]) for row in rows]
        getattr(self.config, "workeroutput", {})["cutrace"] = [self.rows, self.problems]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        rows, problems = getattr(node, "workeroutput", {}).get("cutrace", [[], []])
        self.rows += rows
        self.problems += problems

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        write = terminalreporter.write_line
        terminalreporter.section("cutrace")
        for title, key, lines, show in LISTS:
            rows = sorted((row for row in self.rows if row[key]), key=operator.itemgetter(key))
            if rows:
                write(f"By {title}:")
            for row in rows[::-1][: self.config.getoption("cutrace_top") or None]:
                write(f"{show(row[key]):>16}  {row['name']}{line_of(row.get(lines, []))}")
        for problem in self.problems:
            write(f"Some tests are left out: {problem}")
        if self.rows:
            write(f"Traces: {os.environ.get('CUTRACE_OUTPUT', '.').replace('%%', '%')}")
        elif not self.problems:
            write("No test called CUDA.")
