"""What runs on the GPU, and what the job's own profiler sees, are the same as without cutrace."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import CUTRACE, counts, run_in
from toolkit import HERE, compile_with_nvcc, results_folder

WORKLOADS = HERE / "workloads"
TRACE = [CUTRACE, "run", "--quiet"]
TOOLS = {
    "bare": [],
    "default": TRACE,
    "untimed": [*TRACE, "--gpu=off"],
    "left out": ["env", "RANK=1", *TRACE, "--ranks=0"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = results_folder(tmp_path_factory) / "unchanged"
    path.mkdir(parents=True)
    return path


def unchanged(folder, command, *options):
    bare = run_in(folder / "bare", command, {})
    traced = run_in(folder / "traced", [*TRACE, *options, "--", *command], {})
    assert (bare.returncode, traced.returncode) == (0, 0), bare.stdout + traced.stderr
    assert traced.stdout == bare.stdout
    return traced


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_training_gives_the_same_results_and_the_same_profile(folder, framework):
    def run(tool):
        command = [*TOOLS[tool], sys.executable, WORKLOADS / f"{framework}_profiled.py"]
        done = run_in(folder / framework / tool, command, {}, timeout=200)
        (done.folder / "stdout").write_text(done.stdout)
        return done

    with ThreadPoolExecutor(len(TOOLS)) as pool:
        runs = dict(zip(TOOLS, pool.map(run, TOOLS), strict=True))
    for tool, done in runs.items():
        assert done.returncode == 0, done.stderr
        assert done.stdout.splitlines() == runs["bare"].stdout.splitlines(), tool
    report = runs["default"].report()
    assert sum(counts(report["kernels"], "timed").values()) > 0
    assert runs["left out"].traces == []
    if framework == "jax":
        kernels, named = map(int, runs["bare"].stdout.split()[-2:])
        assert kernels == named > 0
    else:
        assert counts(report["ranges"])["step"] == 15
        assert "aten::addmm" in runs["bare"].stdout


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_kernels_that_are_launched_to_overlap_do(folder, mode):
    program = compile_with_nvcc(folder / "overlap", WORKLOADS / "overlap.cu", "-arch=native")
    traced = unchanged(folder / mode, [program, "meet"], f"--gpu={mode}")
    assert traced.stdout == "50 50 cudaSuccess\n"
    assert len(traced.slices("gpu_kernel")) > 150


@pytest.fixture(scope="module")
def contexts(folder):
    flags = ["-arch=native", "-lcuda"]
    program = compile_with_nvcc(folder / "contexts", WORKLOADS / "contexts.cu", *flags)
    return lambda case: unchanged(folder / case, [program, case])


def test_green_contexts_are_timed(contexts):
    kernels = contexts("green").slices("gpu_kernel")
    assert [kernel["duration_ns"] >= 4_900_000 for kernel in kernels] == [True] * 8


def test_a_context_is_timed_after_the_primary_one_ends(contexts):
    assert len(contexts("primary").slices("gpu_kernel")) == 8


def test_a_moved_graph_and_host_pools_have_the_right_owner(contexts):
    traced = contexts("owners")
    assert [row for row in traced.leaks()["leaks"] if row["kind"] == "graph"] == []
    assert (traced.leaks()["leaked_bytes"], traced.leaks("--device", 0)["leaked_bytes"]) == (
        3000,
        0,
    )
