"""With default settings: device time by line, operator and layer, and findings with causes."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import LIBRARY, Run, cutrace_json, marked_line, run_in
from profiles import Profile, overlap, traced_backward_by_layer
from toolkit import HERE, compile_with_nvcc, results_folder

WORKLOADS = HERE / "workloads"
MODELS = ("llama", "convnet", "compiled")
PROFILED_STEPS = 5
# The script, the job, the rules that may name its cause, and the marks of the lines that do.
FAULTS = [
    ("torch_causes.py", "loader", {"slow_input"}, ("loader", "batches")),
    ("torch_causes.py", "checkpoint", {"checkpoint"}, ("checkpoint",)),
    ("torch_causes.py", "metrics", {"evaluation"}, ("evaluation",)),
    ("torch_causes.py", "garbage", {"garbage_collection"}, ("garbage",)),
    ("torch_causes.py", "shapes", {"compilation", "repeated_compilation"}, ("model", "backward")),
    ("torch_causes.py", "hog", {"gil_contention"}, ("hog",)),
    ("torch_causes.py", "starved", {"starved_cpu"}, ("forward", "gradients")),
    ("torch_causes.py", "indexing", {"dominant_kernel"}, ("indexing",)),
    ("torch_causes.py", "unaligned", {"unaligned_matmul"}, ("forward",)),
    ("torch_causes.py", "fp32", {"fp32_matmul"}, ("forward",)),
    ("jax_causes.py", "read_backs", {"sync_in_loop"}, ("read-back",)),
    ("jax_causes.py", "shapes", {"compilation"}, ("step",)),
    ("server_causes.py", "server", {"host_pause"}, ("spelling",)),
]
JOBS = [
    *(("real_models.py", model, 150, "profile.json") for model in MODELS),
    *((script, job, twin) for script, job, *_ in FAULTS for twin in ("faulty", "healthy")),
    ("cupy_arrays.py",),
    ("triton_kernel.py",),
    ("numba_kernel.py",),
    ("torch_training.py",),
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """By a job's first three words. A run that GPU_TEST_FOLDER already holds is not made again."""
    folder = results_folder(tmp_path_factory) / "places"

    def run(job):
        place = folder / "-".join(map(str, job[:3]))
        if place.exists():
            return Run(0, "", "", place)
        env = {"LD_PRELOAD": LIBRARY, "GPU_TURN_FILE": folder / "turn"}
        done = run_in(place, [sys.executable, WORKLOADS / job[0], *job[1:]], env, timeout=400)
        assert done.returncode == 0, done.stderr
        return done

    with ThreadPoolExecutor(3) as pool:
        started = {job[:3]: pool.submit(run, job) for job in JOBS}
        yield lambda *job: started[job].result()


def in_steady_state(run, grouping):
    (process,) = (process for process in run.report()["processes"] if process["steps"])
    (steady,) = (phase for phase in process["phases"] if phase["name"] == "steady")
    start, end = steady["longest_at_ns"], steady["longest_at_ns"] + steady["longest_ns"]
    window = ("--from", f"{start}ns", "--to", f"{end}ns")
    return cutrace_json("hotspots", "--by", grouping, *window, run.folder)


@pytest.mark.parametrize("model", MODELS)
def test_steady_time_has_lines_and_operators_agree_with_the_profiler(runs, model):
    run = runs("real_models.py", model, 150)
    lines = in_steady_state(run, "line")
    print(f"\n{model}: {1 - lines['unplaced_ns'] / lines['total_ns']:.2%} has a line", end="")
    assert lines["unplaced_ns"] < 0.05 * lines["total_ns"]
    assert lines["rows"][0]["stack"][0]["line"] == marked_line(WORKLOADS / "real_models.py", model)

    profile = Profile(run.folder / "profile.json")
    steps = sum(row["count"] for row in lines["rows"]) / len(profile.work) * PROFILED_STEPS
    ours = {
        row["name"]: row["total_ns"] / steps for row in in_steady_state(run, "operator")["rows"]
    }
    theirs = profile.ns_by_operator()
    errors = {
        name: ours.get(name, 0) * PROFILED_STEPS / ns - 1
        for name, ns in theirs.most_common()
        if ns > 0.02 * theirs.total()
    }
    print("".join(f"\n  {error:+.1%} {name}" for name, error in errors.items()), end="")
    assert len(errors) >= 5
    assert max(map(abs, errors.values())) < 0.05


@pytest.mark.parametrize("model", MODELS[:2])
def test_backward_time_names_the_layer_that_the_profilers_numbers_do(runs, model):
    run = runs("real_models.py", model, 150)
    profile = Profile(run.folder / "profile.json")
    same = overlap(profile.backward_by_layer(), traced_backward_by_layer(run.trace, profile))
    print(f"\n{model}: {same:.1%} of backward time has the same kernel and layers", end="")
    assert same > 0.9


@pytest.mark.parametrize(("script", "job", "rules", "marks"), FAULTS, ids=[f[1] for f in FAULTS])
def test_the_first_finding_gives_the_cause_and_the_line(runs, script, job, rules, marks):
    first = runs(script, job, "faulty").report()["findings"][0]
    print(f"\n{job}: {first['rule']}, {first['share']:.0%}, at {first['stack'][:1]}", end="")
    assert first["rule"] in rules
    assert Path(first["stack"][0]["file"]).name == script
    assert first["stack"][0]["line"] in [marked_line(WORKLOADS / script, mark) for mark in marks]
    healthy = {finding["rule"] for finding in runs(script, job, "healthy").report()["findings"]}
    assert not healthy & {*rules, "slow_input"}


def test_starting_nccl_is_no_slow_loader(runs):
    assert "slow_input" not in {f["rule"] for f in runs("torch_training.py").report()["findings"]}


def line_of_kernel(folder, name):
    rows = cutrace_json("hotspots", "--by", "kernel", folder)["rows"]
    return next(row["stack"][0]["line"] for row in rows if name in row["name"])


@pytest.mark.parametrize(
    ("job", "kernel", "mark"),
    [
        (("jax_causes.py", "read_backs", "healthy"), "Graph", "step"),
        (("cupy_arrays.py",), "shift", "launch"),
        (("triton_kernel.py",), "scale_kernel", "launch"),
        (("numba_kernel.py",), "increment", "launch"),
    ],
)
def test_other_frameworks_kernels_have_their_lines(runs, job, kernel, mark):
    assert line_of_kernel(runs(*job).folder, kernel) == marked_line(WORKLOADS / job[0], mark)


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
def test_a_triple_chevron_launch_has_its_line(tmp_path, optimisation):
    source = WORKLOADS / "runtime.cu"
    program = compile_with_nvcc(tmp_path / "runtime", source, "-arch=native", "-g", optimisation)
    run = run_in(tmp_path / "run", [program], {"LD_PRELOAD": LIBRARY})
    assert line_of_kernel(run.folder, "twice") == marked_line(source, "launch")
