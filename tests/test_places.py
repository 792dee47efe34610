"""Device time by line, function, layer and operator, from the stacks that the budget allows."""

import shutil
import statistics
from collections import defaultdict

import conda
import pytest
from harness import CUTRACE, ROOT, cutrace, cutrace_json, marked_line, output_of

NATIVE = ROOT / "tests/programs/places.c"
PLACES = ROOT / "tests/places"
US = 1000


def row_at(rows, mark, source=NATIVE):
    (row,) = (
        row
        for row in rows
        if (row["stack"][0]["file"], row["stack"][0]["line"])
        == (str(source), marked_line(source, mark))
    )
    return row


def timed_by_position(traced, period):
    """The simulated kernels' times depend on the machine. This goes by no stack."""
    items = traced.calls("--timeline")
    starts = [item["start_ns"] for item in items if item["category"] == "launch"]
    positions = {start: number % period for number, start in enumerate(starts)}
    times = defaultdict(list)
    for kernel in (item for item in items if item["category"] == "gpu_kernel"):
        times[positions[kernel["start_ns"] - kernel["args"]["queued_ns"]]].append(
            kernel["duration_ns"]
        )
    return times


def test_one_kernel_and_grid_serve_a_cheap_line_and_a_costly_one(run):
    steps = 6000
    traced = run.traced("linked", "two_lines", steps, 400)
    report = traced.report()
    assert report["kernels"][0]["timed"] < 2 * steps
    assert report["lines"][0] == row_at(report["lines"], "costly")
    times = timed_by_position(traced, 3)
    for position, mark in enumerate(("cheap", "costly")):
        row = row_at(report["lines"], mark)
        assert row["count"] == pytest.approx(steps, abs=10)
        assert abs(row["total_ns"] - steps * statistics.mean(times[position])) <= row["error_ns"]
        assert row["error_ns"] < row["total_ns"] / 2
    assert (row_at(report["lines"], "once")["count"], report["unplaced_ns"]) == (1, 0)
    assert "places.c:" in cutrace("report", traced.trace).stdout

    hotspots = cutrace_json("hotspots", traced.trace)
    assert [row for row in hotspots["rows"] if row["count"]] == report["lines"]
    functions = cutrace_json("hotspots", "--by", "function", traced.trace)["rows"]
    assert (functions[0]["name"], functions[0]["count"]) == ("scenario_two_lines", 2 * steps + 1)

    folded = output_of(CUTRACE, "export", "--format", "folded", "-o", "-", traced.trace)
    costly = f"(places.c:{marked_line(NATIVE, 'costly')})"
    exported = sum(int(line.split()[-1]) for line in folded.splitlines() if costly in line)
    assert exported == pytest.approx(report["lines"][0]["total_ns"], abs=10)

    half = f"{report['processes'][0]['duration_ns'] // 2}ns"
    parts = [cutrace_json("hotspots", flag, half, traced.trace) for flag in ("--from", "--to")]
    counts = [row_at(part["rows"], "costly")["count"] for part in parts]
    assert (min(counts) > 0, sum(counts)) == (True, pytest.approx(steps, abs=10))


def test_a_loop_after_a_long_start_up_has_every_shape_timed(run):
    report = run.traced("linked", "loop_after_tuning").report()
    assert [row["error_ns"] is not None for row in report["kernels"]] == [True, True]


def test_a_kernels_slice_has_the_place_of_its_launch(run):
    traced = run.traced("linked", "two_lines", 3, 100)
    kernels = [c for c in traced.calls("--timeline", "--stacks") if c["category"] == "gpu_kernel"]
    lines = [next(f["line"] for f in kernel["stack"] if f["user"]) for kernel in kernels]
    assert lines[:2] == [marked_line(NATIVE, mark) for mark in ("cheap", "costly")]


@pytest.mark.parametrize("mode", ["minimal", "none"])
def test_launch_stacks_can_be_turned_off(run, mode):
    traced = run.traced("linked", "two_lines", 100, 100, env={"CUTRACE_STACKS": mode})
    quick = [call for call in traced.calls("--stacks") if call["duration_ns"] < 500 * US]
    assert not any("stack" in call for call in quick if call["category"] == "launch")
    assert cutrace_json("hotspots", "--by", "kernel", traced.trace)["rows"][0]["name"] == "sleep"


def test_diff_names_the_line_that_changed(run):
    before, after = (run.traced("linked", "two_lines", 300, us).trace for us in (100, 3000))
    lines = cutrace_json("diff", before, after)["lines"]
    assert (lines[0], lines[0]["verdict"]) == (row_at(lines, "costly"), "worse")
    assert f"places.c:{marked_line(NATIVE, 'costly')}" in cutrace("diff", before, after).stdout


def test_a_source_file_is_shown_with_its_times_however_it_was_saved(run, tmp_path):
    trace = run.traced("linked", "two_lines", 100, 1000).trace
    shown = output_of(CUTRACE, "hotspots", "--annotate", NATIVE, trace)
    (costly,) = (line for line in shown.splitlines() if line.endswith("// costly"))
    ms = row_at(cutrace_json("report", trace)["lines"], "costly")["total_ns"] / 1e6
    assert (float(costly.split()[0]), costly.split()[1]) == (pytest.approx(ms, abs=1), "ms")
    copy = tmp_path / "places.c"
    copy.write_bytes(b"\xef\xbb\xbf" + NATIVE.read_bytes().replace(b"\n", b"\r\n"))
    assert output_of(CUTRACE, "hotspots", "--annotate", copy, trace) == shown
    copy.write_text("\x1b[31m\n")
    changed = output_of(CUTRACE, "hotspots", "--annotate", copy, trace)
    assert ("has changed" in changed, "\x1b" in changed) == (True, False)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--by", "file"], 2, "use line, function, layer, operator, kernel or graph"),
        (["--from", "2s", "--to", "1s"], 2, "later than --from"),
        (["--from", "5"], 2, "--from"),
        (["--annotate", NATIVE, "--by", "layer"], 2, "leave --by out"),
        (["--annotate", "missing.py"], 1, "cannot read missing.py"),
        (["--annotate", ROOT], 1, "Is a directory"),
        (["--annotate", ROOT / "README.md"], 1, "a file named README.md"),
    ],
)
def test_bad_options_get_a_clear_error(options, status, words):
    done = cutrace("hotspots", *options, ROOT / "tests/fixtures/format-1-h200-item.pftrace")
    assert (done.returncode, words in done.stderr, done.stdout) == (status, True, "")


def test_ranges_have_host_percentiles_and_their_slowest_instances_are_explained(run):
    report = run.traced("linked", "requests", 40).report()
    (row,) = (row for row in report["ranges"] if row["name"] == "request")
    assert row["host_median_ns"] < 200_000 * US < 300_000 * US < row["host_p99_ns"] * 1.01
    assert row["host_p99_ns"] <= row["host_max_ns"]
    slow = {each["name"]: each["filled_ns"] for each in report["slow_ranges"]}
    for number, cause in ((9, "blocking_call"), (19, "host_elsewhere")):
        filled = slow[f"request {number}"]
        assert max(filled, key=filled.get) == cause
    gap = report["processes"][0]["devices"][0]["host_gaps"][0]
    sides = [gap["before_gap"]["line"], gap["stack"][0]["line"]]
    assert sides == [marked_line(NATIVE, mark) for mark in ("waited", "after")]
    assert gap["state"] == "sleeping"


def train(run, folder, python, steps, *flags):
    packages, library = folder / "site-packages", folder / "libtorch_cpu.so"
    packages.mkdir()
    for name in ("layers.py", "simulated.py"):
        shutil.copy(PLACES / name, packages)
    output_of("gcc", "-shared", "-fPIC", *flags, PLACES / "autograd.c", "-o", library, "-pthread")
    script = shutil.copy(PLACES / "training.py", folder)
    program = conda.install(f"python-{python}") / "bin/python"
    return run.same(program, script, library, steps, env={"PYTHONPATH": packages}), script


@pytest.mark.parametrize(
    ("python", "pointer", "steps"),
    [*((version, "SHARED", 100) for version in conda.PYTHONS), ("3.12", "INTRUSIVE", 1600)],
)
def test_backward_work_goes_to_its_forward_line_and_layer(run, tmp_path, python, pointer, steps):
    traced, script = train(run, tmp_path, python, steps, f"-DPOINTER={pointer}")
    report = traced.report()
    times = timed_by_position(traced, 8)
    for position, mark in enumerate(("second", "norm", "first", "backward"), 4):
        row = row_at(report["lines"], mark, script)
        assert row["count"] == pytest.approx(steps * (1 if mark == "backward" else 2), rel=0.03)
        expected_ns = steps * statistics.mean(times[position])
        assert abs(row["backward_ns"] - expected_ns) <= (row["error_ns"] if steps > 100 else 1)
    assert [(row["name"], row["count"]) for row in report["operators"]] == [
        ("aten::mul", 8 * steps)
    ]
    layers = cutrace_json("hotspots", "--by", "layer", traced.trace)["rows"]
    names = ["Dense", "Dense", "Norm"] if int(python[2:]) > 10 else ["forward in layers.py"] * 3
    lines = [marked_line(script, mark) for mark in ("first", "second", "norm")]
    assert {(row["name"], row["called_at"]["line"]) for row in layers} == {
        *zip(names, lines, strict=True)
    }
    assert not report["processes"][0]["unknown_pytorch"]


@pytest.mark.parametrize("flags", [["-DPOINTER=0"], ["-DPOINTER=INTRUSIVE", "-DSHIFTED"]])
def test_an_unknown_pytorch_gets_plain_stacks_and_one_note(run, tmp_path, flags):
    traced, script = train(run, tmp_path, "3.12", 100, *flags)
    assert cutrace("report", traced.trace).stdout.count("PyTorch is unknown") == 1
    row = row_at(traced.report()["lines"], "first", script)
    assert (row["count"], row["backward_ns"]) == (100, 0)


def test_generated_code_is_never_the_users_line(run, tmp_path):
    made = ["/tmp/torchinductor_me/ab/c.py", f"/cache/ab/c{'a' * 51}.py", "<eval_with_key>.3"]
    script = tmp_path / "job.py"
    script.write_text(
        "import functools, simulated\n"
        "call = functools.partial(simulated.launch, 10)\n"
        f"for path, name in zip({[*made, '<string>']}, ['call', 'call', 'forward', 'launcher']):\n"
        "    space = {'inner': call}\n"
        "    exec(compile(f'def {name}(): inner()', path, 'exec'), space)\n"
        "    call = space[name]\n"
        "call()\n"
    )
    (tmp_path / "site-packages").mkdir()
    shutil.copy(PLACES / "simulated.py", tmp_path / "site-packages")
    env = {"PYTHONPATH": tmp_path / "site-packages"}
    (row,) = run.traced(conda.install("python-3.12") / "bin/python", script, env=env).report()[
        "lines"
    ]
    assert [(frame["file"], frame["line"]) for frame in row["stack"]] == [(str(script), 7)]
