"""Real frameworks on a real GPU, each run bare, traced, and traced under CUPTI."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import LIBRARY, PROGRAMS, counts, cutrace, run_in
from toolkit import HERE, build_counter, compile_with_nvcc, results_folder

RUN_SECONDS = 300
# Each workload, and a kernel that it must launch this often.
WORKLOADS = {
    "runtime": ("void demo::add<int>(int*, int)", 100),
    "runtime_per_thread": ("twice(int*)", 2),
    "torch_training": ("oneRankReduce", 20),
    "jax_training": None,
    "cupy_arrays": ("shift", 7),
    "triton_kernel": ("scale_kernel", 9),
    "numba_kernel": ("increment", 11),
}
MODES = ("bare", "traced", "cupti")


def command_for(name, folder):
    if not name.startswith("runtime"):
        return [sys.executable, HERE / "workloads" / f"{name}.py"]
    stream = "per-thread" if name.endswith("per_thread") else "legacy"
    source = HERE / "workloads/runtime.cu"
    flags = ["-cudart=static", "-arch=native", f"--default-stream={stream}"]
    return [compile_with_nvcc(folder / f"{name}.bin", source, *flags)]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Starts everything at once, since start-up and compilation take most of the time."""
    folder = results_folder(tmp_path_factory)
    folder.mkdir(exist_ok=True)

    def run(name, mode):
        place = folder / name / mode
        env = dict.fromkeys(("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"), place / "cache")
        env["TORCHINDUCTOR_COMPILE_THREADS"] = 2
        if mode != "bare":
            env["LD_PRELOAD"] = LIBRARY
        if mode == "cupti":
            env.update(CUDA_INJECTION64_PATH=counter.result(), KERNEL_COUNTER_FOLDER=place)
        return run_in(place, commands[name].result(), env, timeout=RUN_SECONDS)

    with ThreadPoolExecutor(max(4, os.cpu_count() or 0)) as pool:
        counter = pool.submit(build_counter, folder)
        commands = {name: pool.submit(command_for, name, folder) for name in WORKLOADS}
        started = {
            (name, mode): pool.submit(run, name, mode) for name in WORKLOADS for mode in MODES
        }

        def finished(name, mode):
            result = started[name, mode].result()
            assert result.returncode == 0, result.stdout + result.stderr
            return result

        yield finished


@pytest.mark.parametrize("name", WORKLOADS)
def test_results_are_unchanged(runs, name):
    assert runs(name, "bare").stdout
    assert runs(name, "traced").stdout == runs(name, "bare").stdout


@pytest.mark.parametrize("name", WORKLOADS)
def test_launches_equal_cuptis_kernels(runs, name):
    run = runs(name, "cupti")
    references = [json.loads(path.read_text()) for path in run.folder.glob("cupti-*.json")]
    total = {key: sum(r[key] for r in references) for key in ("kernels", "graph_kernels", "lost")}
    report = run.report()
    launches = sum(counts(report["kernels"]).values())
    captured = sum(counts(report["kernels"], "captured").values())
    replays = counts(report["calls"]).get("cuGraphLaunch", 0)
    print(f"\n{name}: {launches} launches, {captured} captured, {replays} replays; CUPTI {total}")
    assert total["lost"] == 0
    assert launches == total["kernels"] > 0
    assert (replays > 0) == (total["graph_kernels"] > 0)
    if name != "jax_training":  # The others have one graph at most, and build it by capture.
        assert captured * replays == total["graph_kernels"]
    assert sum(counts(report["kernels"], "in_graphs").values()) == total["graph_kernels"]


@pytest.mark.parametrize("name", WORKLOADS)
def test_trace_is_whole_and_names_every_kernel(runs, name):
    run = runs(name, "traced")
    report = run.report()
    assert report["dropped"] == report["unfinished"] == 0
    assert all(process["complete"] for process in report["processes"])
    assert any(process["devices"] for process in report["processes"])
    kernels = counts(report["kernels"])
    assert kernels
    assert [k for k in kernels if k == "(unnamed)" or k.startswith("_Z")] == []
    if WORKLOADS[name]:
        part, count = WORKLOADS[name]
        assert sum(n for kernel, n in kernels.items() if part in kernel) == count


def test_nccls_own_ranges_are_taken(runs):
    assert counts(runs("torch_training", "traced").report()["ranges"])["ncclAllReduce"] >= 20


def test_runtime_arguments_are_decoded(runs):
    run = runs("runtime", "traced")
    launch = run.call("cuLaunchKernelEx")["args"]
    assert (launch["kernel"], launch["gridDimX"], launch["blockDimX"]) == ("twice(int*)", 4, 256)
    assert launch["attrs[0].id"] == "CU_LAUNCH_ATTRIBUTE_PRIORITY"
    assert launch["attrs[0].value.priority"] == -1
    copies = {row["direction"]: row["bytes"] for row in run.report()["copies"]}
    assert copies == {"HtoD": 4096, "DtoH": 4096}
    (failure,) = run.calls("--failed", "--name", "cuMemAlloc")
    assert failure["result"] == "CUDA_ERROR_OUT_OF_MEMORY"
    assert failure["args"] == {"bytesize": 1 << 50}


def test_per_thread_forms_are_told_apart(runs):
    launches = runs("runtime_per_thread", "traced").calls("--name", "cuLaunchKernel")
    assert {call["symbol"] for call in launches} == {"cuLaunchKernel_ptsz"}


def test_the_demo_runs_on_the_real_driver(tmp_path):
    run = run_in(tmp_path / "demo", [PROGRAMS / "demo", "demo"], {"LD_PRELOAD": LIBRARY})
    assert run.returncode == 0, run.stdout
    assert counts(run.report()["kernels"]) == {"add_one": 200}


def test_doctor_passes():
    done = cutrace("doctor")
    assert done.returncode == 0, done.stdout
