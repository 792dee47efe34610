"""The Python package, from the checkout: in a program, for analysis, and as a pytest plugin."""

import json
import os
import re
import sys
from xml.etree import ElementTree

import conda
import pytest
from harness import (
    BUILD,
    PROGRAMS,
    ROOT,
    SIMULATOR,
    counts,
    cutrace,
    cutrace_json,
    execute,
    marked_line,
    output_of,
)

HERE, REAL = ROOT / "tests/python", ROOT / "tests/fixtures/format-1-h200-item.pftrace"
SUITE = HERE / "suite.py"
PACKAGE = {
    "PYTHONPATH": f"{ROOT}/src/python:{HERE}/site-packages",
    "PYTHONDONTWRITEBYTECODE": 1,
    "PATH": f"{BUILD}:{os.environ['PATH']}",
    "LD_LIBRARY_PATH": f"{SIMULATOR}:{PROGRAMS}",
    "PYTEST_ADDOPTS": None,
}


def marked(run, job, **env):
    return run.same(sys.executable, HERE / "marked.py", job, env={**PACKAGE, **env})


def python(code, *arguments, interpreter=sys.executable):
    return output_of(interpreter, "-c", f"import cutrace, sys\n{code}", *arguments, env=PACKAGE)


def test_ranges_and_steps_reach_the_trace(run):
    traced = marked(run, "train")
    report = traced.report()
    assert counts(report["ranges"]) == {"load": 12, "é \\udcff": 12, "step": 11, "fails": 1}
    assert counts(report["ranges"], "operations")["load"] == 12
    assert report["processes"][0]["steps"]["marker"] == "step"
    steps = cutrace_json("ranges", "--name", "step", traced.folder)["ranges"]
    assert [(step["launches"], step["syncs"]) for step in steps] == [(4, 1)] * 11


def test_ranges_of_tasks_need_not_nest(run):
    spans = {item["name"]: item for item in marked(run, "interleave").slices("nvtx")}
    assert spans["request"]["duration_ns"] >= 400_000_000
    assert spans["first"]["duration_ns"] < spans["request"]["duration_ns"]
    assert "batches" in spans


@pytest.mark.parametrize("start", ["now", "manual"])
def test_a_program_chooses_what_is_recorded(run, start):
    traced = marked(run, "record_a_part", CUTRACE_START=start)
    assert len(traced.calls("--name", "cuLaunchKernel")) == 5
    assert (traced.counts()["cuLaunchKernel"], traced.calls("--name", "cuInit")) == (15, [])


def test_the_package_imports_little_and_starts_no_trace(run):
    for launch, is_traced in ((run.bare, False), (run.traced, True)):
        done = launch(sys.executable, HERE / "marked.py", "imports", env=PACKAGE)
        assert (done.stdout, done.traces) == (f"{is_traced} []\n", [])


def test_reading_gives_the_verbs_json():
    calls = "t.report(), t.leaks(), t.leaks(peak=True), t.hotspots('kernel', start=1.5, end='9s')"
    printed = python(
        f"import json; t = cutrace.read(sys.argv[1]); print(json.dumps([{calls}]))", REAL
    )
    verbs = ["report", "leaks", "leaks --peak", "hotspots --by kernel --from 1.5s --to 9s"]
    assert json.loads(printed) == [cutrace_json(*verb.split(), REAL) for verb in verbs]


def test_events_stream_and_go_into_pandas_and_arrow():
    code = """import pandas, pyarrow
trace = cutrace.read(sys.argv[1])
first, table = next(trace.events()), pyarrow.table(trace.events())
frame, plain = trace.events().to_pandas(), pandas.DataFrame(trace.events())
assert first["start_ns"] == frame.start_ns[0] == table["start_ns"][0].as_py()
assert len(frame) == len(plain) == table.num_rows == trace.events().to_arrow().num_rows
assert list(frame.columns) == list(first)
print(frame[frame.kind.isin(["call", "counted"])]["count"].sum())"""
    printed = python(code, REAL, interpreter=conda.install("tables") / "bin/python")
    assert int(printed) == cutrace_json("report", REAL)["total_calls"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("cutrace.read('none')", "none does not exist"),
        ("cutrace.read(sys.argv[1]).report()", "is not a"),
        ("list(cutrace.read(sys.argv[1]).events())", "is not a"),
        ("cutrace.read(sys.argv[2]).hotspots('colour')", "--by cannot be"),
    ],
)
def test_an_error_is_an_exception_with_its_cause(code, cause):
    guarded = f"try: {code}\nexcept cutrace.TraceError as error: print(error)"
    assert cause in python(guarded, ROOT / "LICENSE", REAL)


def test_a_cut_trace_is_read_with_a_warning(tmp_path):
    (cut := tmp_path / "-cut.pftrace").write_bytes(REAL.read_bytes()[:300_000])
    code = "import cutrace; print(cutrace.read('-cut.pftrace').report()['total_calls'])"
    done = execute([sys.executable, "-c", code], PACKAGE, cwd=tmp_path)
    assert int(done.stdout) == cutrace_json("report", cut)["total_calls"]
    assert done.stderr.startswith("<string>:1: TraceWarning")


def run_suite(folder, *options):
    plugin = ["-p", "cutrace.pytest_plugin", "--strict-markers", "-c", os.devnull]
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--noconftest", *plugin]
    done = execute(
        [*command, "--rootdir", HERE, "--junit-xml=junit.xml", *options, SUITE],
        {**PACKAGE, "TMPDIR": folder, "COLUMNS": 200},
        cwd=folder,
    )
    cases = ElementTree.parse(folder / "junit.xml").iter("testcase")
    failures = {case.get("name"): case.findtext("failure") for case in cases}
    return done, {name: text for name, text in failures.items() if text}


def test_the_plugin_does_nothing_unless_asked(tmp_path):
    done, failures = run_suite(tmp_path)
    assert list(failures) == ["test_fails_by_itself"]
    assert "= cutrace =" not in done.stdout
    assert not list(tmp_path.rglob("*.pftrace"))


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_the_plugin_fails_tests_with_their_lines(tmp_path, options):
    done, failures = run_suite(tmp_path, "--cutrace", "--cutrace-top=2", *options)
    assert (done.returncode, "1 xfailed" in done.stdout) == (1, True), done.stdout + done.stderr
    expected = {
        "test_leaks": ("leaked 80.0 KiB", "leak"),
        "test_holds_too_much": ("held 1.88 MiB at its peak", "peak"),
        "test_waits_too_often": ("waited for the GPU 3 times, and the limit is 2", "wait"),
        "test_has_a_bad_size": ("lots", None),
        "test_has_no_count": ("takes one argument, its count", None),
        "test_fails_by_itself": ("its own", None),
    }
    assert set(failures) == set(expected)
    for name, (words, mark) in expected.items():
        assert words in failures[name]
        assert not mark or f"suite.py:{marked_line(SUITE, mark)}\n" in failures[name] + "\n"
    summary = done.stdout.partition("= cutrace =")[2]
    worst = r"peak of GPU memory:\n +1.88 MiB  suite.py::test_holds_too_much  \(suite.py:\d+\)\n"
    assert re.search(worst, summary), summary
    assert re.search(r"left allocated:\n +0.08 MiB  suite.py::test_leaks", summary)
    traces = re.search(r"Traces: (.*)", summary)[1]
    assert len(cutrace_json("ranges", traces)["ranges"]) == 30


def test_a_limit_that_could_not_be_checked_is_not_passed(run):
    traced = marked(run, "train")
    assert cutrace("ranges", "--name", "step", "--max-syncs", 1, traced.folder).returncode == 0
    done = cutrace(
        "ranges", "--name", "epoch", "--max-syncs", 1, "--error-exitcode", 7, traced.folder
    )
    assert (done.returncode, "nothing was checked" in done.stderr) == (7, True)
    assert len(cutrace("ranges", "--last", "--name", "l*", traced.folder).stdout.splitlines()) == 2


@pytest.mark.parametrize(
    ("name", "first_line", "mode"),
    [
        ("job.py", "", 0o644),
        ("./job.py", "", 0o755),
        ("./job.py", "#!/no/such/python", 0o755),
        ("job", "#!/usr/bin/env python3", 0o644),
    ],
)
def test_run_gives_a_script_to_python(tmp_path, name, first_line, mode):
    (script := tmp_path / name).write_text(f"{first_line}\nimport sys; print(sys.argv)")
    script.chmod(mode)
    for options in ([], ["--python", sys.executable]):
        done = cutrace("run", "--quiet", *options, name, "--a", "b c", cwd=tmp_path)
        assert (done.returncode, done.stdout) == (0, f"{[name, '--a', 'b c']}\n"), done.stderr
    done = cutrace("run", "--python", "none", name, cwd=tmp_path)
    assert (done.returncode, "cannot run none" in done.stderr) == (127, True)


def test_run_leaves_other_files_as_they_were(tmp_path):
    (tmp_path / "job.py").write_text("#!/bin/sh\necho shell")
    (tmp_path / "job.py").chmod(0o755)
    (tmp_path / "notes").write_text("print(1)")
    assert cutrace("run", "./job.py", cwd=tmp_path).stdout == "shell\n"
    statuses = [cutrace("run", name, cwd=tmp_path).returncode for name in ("./notes", "none.py")]
    assert statuses == [126, 127]


def test_the_module_passes_on_its_first_environment_and_signals():
    code = "env | sort | grep -v -e ^CUTRACE_ -e ^LD_PRELOAD -e ^_=; grep SigIgn /proc/self/status"
    env = {**PACKAGE, "LANG": "C", "LC_ALL": None, "LC_CTYPE": None}
    run = [sys.executable, "-m", "cutrace", "run", "--quiet"]
    assert output_of(*run, "sh", "-c", code, env=env) == output_of("sh", "-c", code, env=env)
    library = output_of(sys.executable, "-m", "cutrace", "library", env=env)
    assert library == f"{BUILD}/libcutrace.so\n"
