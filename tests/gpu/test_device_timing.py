"""Device timing against CUPTI. These run one at a time, so that each has the GPU to itself."""

import json
import statistics
import sys
from collections import defaultdict

import pytest
from harness import counts
from toolkit import HERE, compile_with_nvcc, cupti_times, results_folder, starter

WORKLOADS = HERE / "workloads"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = results_folder(tmp_path_factory) / "timing"
    path.mkdir(parents=True)
    return path


@pytest.fixture(scope="module")
def start(folder):
    return starter(folder)


@pytest.fixture(scope="module", params=[[], ["dependent"]], ids=["plain", "dependent"])
def known_times(folder, start, request):
    program = [compile_with_nvcc(folder / "known", WORKLOADS / "known_times.cu", "-arch=native")]
    program += request.param
    reference = cupti_times(start(program, under_cupti=True))
    return program, {name: statistics.median(times) for name, times in reference.items()}


@pytest.mark.parametrize(("mode", "queues"), [("all", None), ("all", 1), ("cupti", None)])
def test_kernels_read_as_cupti_reads_them(start, known_times, mode, queues):
    program, reference = known_times
    run = start(program, mode, CUDA_DEVICE_MAX_CONNECTIONS=queues)
    launches, kernels = run.slices("launch"), run.slices("gpu_kernel")
    assert [k["name"] for k in kernels] == [call["args"]["kernel"] for call in launches]
    assert all(k["start_ns"] > c["start_ns"] for k, c in zip(kernels, launches, strict=True))
    assert all(k["args"].get("exact", False) == (mode == "cupti") for k in kernels)
    assert all(k["args"]["registers"] > 0 and k["args"]["blockDimX"] == 32 for k in kernels)
    shares, misread = [], []
    for name, true_ns in reference.items():
        errors = sorted(k["duration_ns"] - true_ns for k in kernels if k["name"] == name)
        within = sum(abs(error) <= max(2000, 0.02 * true_ns) for error in errors) / len(errors)
        middle = statistics.median(errors)
        print(
            f"\n{mode} {name}: median error {middle:.0f} ns, {within:.1%} within the bound", end=""
        )
        if abs(middle) > max(2000, 0.02 * true_ns):
            misread.append(name)
        if true_ns >= 10_000:
            shares.append(within)
    assert not misread
    # A host thread that is interrupted between an event and its launch spoils that one reading.
    assert min(shares) >= 0.95


def test_transfers_read_as_the_host_saw_them(start, folder):
    program = compile_with_nvcc(folder / "transfers", WORKLOADS / "transfers.cu", "-lcuda")
    run = start([program], "all")
    on_host, on_device = defaultdict(list), defaultdict(list)
    for line in run.stdout.splitlines():
        size, ns = map(int, line.split())
        on_host[size].append(ns)
    for item in run.slices("gpu_copy") + run.slices("gpu_memset"):
        on_device[item["args"]["bytes"]].append(item["duration_ns"])
    assert on_device.keys() == on_host.keys()
    # The host's reading also holds the call and the wait.
    for size, readings in on_host.items():
        expected = pytest.approx(statistics.median(readings), rel=0.1, abs=50_000)
        assert statistics.median(on_device[size]) == expected, size


@pytest.mark.parametrize("queues", [None, 1, 3])
def test_kernels_that_wait_for_each_other_still_meet(start, folder, queues):
    program = [compile_with_nvcc(folder / "handshake", WORKLOADS / "handshake.cu", "-arch=native")]
    bare = start(program, CUDA_DEVICE_MAX_CONNECTIONS=queues).stdout
    assert "1:0 2:0" in bare
    for mode in ("auto", "cupti"):
        assert start(program, mode, CUDA_DEVICE_MAX_CONNECTIONS=queues).stdout == bare


@pytest.mark.parametrize("shape", [(1000, 256, 128), (400, 1024, 1024)], ids=["small", "large"])
def test_sampled_totals_of_a_training_run(start, shape):
    command = [sys.executable, WORKLOADS / "transformer.py", *shape]
    counted = start(command, under_cupti=True)
    reference = cupti_times(counted)
    run = start(command, "auto")
    report = run.report()
    rows = {row["name"]: row for row in report["kernels"]}
    device = report["processes"][0]["devices"][0]
    print(f"\n{run.stdout.strip()}, busy {device['busy_share']:.1%}", end="")
    failures = []
    for name, times in sorted(reference.items(), key=lambda item: -sum(item[1]))[:10]:
        row, total = rows[name], sum(times)
        error = row["total_ns"] - total
        print(
            f"\n{total / len(times) / 1e3:7.1f} us, {row['timed']} of {row['count']} timed: "
            f"{error / total:+.1%}, bound {row['error_ns'] / total:.1%}  {name[:50]}",
            end="",
        )
        assert (row["count"], row["estimated"]) == (len(times), True)
        is_long = total / len(times) > 10_000
        if abs(error) > row["error_ns"] or (is_long and abs(error) > 0.05 * total):
            failures.append(name)
    assert failures == []

    ranges = {row["name"]: row for row in report["ranges"]}
    assert ranges["step"]["count"] == ranges["forward"]["count"] == shape[0]
    everything = sum(
        row["total_ns"] for key in ("kernels", "copies", "other_work") for row in report[key]
    )
    assert ranges["step"]["total_ns"] == pytest.approx(everything, rel=0.05)
    true_ns = sum(map(sum, reference.values()))
    true_ns += sum(json.loads(p.read_text())["other_ns"] for p in counted.folder.glob("*.json"))
    print(f"\nbusy {device['busy_ns'] / true_ns - 1:+.1%} against CUPTI", end="")
    assert abs(device["busy_ns"] - true_ns) < min(device["busy_error_ns"], 0.05 * true_ns)
    assert 0 < ranges["forward"]["total_ns"] < ranges["step"]["total_ns"] / 2


@pytest.mark.parametrize(
    ("hazard", "status"), [("graphs", 0), ("profiler", 0), ("device_assert", 4)]
)
def test_pytorch_behaves_as_without_cutrace(start, hazard, status):
    command = [sys.executable, WORKLOADS / "torch_hazards.py", hazard]
    bare = start(command, status=status)
    for mode in ("auto", "all"):
        traced = start(command, mode, status=status)
        assert traced.stdout == bare.stdout != ""
        assert sum(counts(traced.report()["kernels"], "timed").values()) > 0
    if hazard == "graphs":
        graphs = traced.slices("gpu_graph")
        assert [graph["args"]["node_count"] for graph in graphs] == [2] * 200
        assert "elementwise" in graphs[0]["args"]["nodes[0].name"]


def test_callbacks_directly_in_graphs_and_after_an_error(start):
    command = [sys.executable, WORKLOADS / "callbacks.py"]
    traced = start(command, "all")
    assert traced.stdout == start(command).stdout
    assert "True 22\n719\n[(True, 0, 11), 22, 22, 22, (True, 719, 44)]" in traced.stdout
    callbacks = traced.slices("callback")
    assert ["queued_ns" in c["args"] for c in callbacks] == [True, False, False, False, True, True]
    assert (callbacks[4]["name"], callbacks[4]["duration_ns"] > 2e8) == ("usleep", True)


@pytest.fixture(scope="module")
def runtime(folder):
    return [compile_with_nvcc(folder / "runtime", WORKLOADS / "runtime.cu", "-arch=native")]


@pytest.mark.parametrize("mode", ["auto", "cupti"])
def test_a_short_program_is_seen_whole(start, runtime, mode):
    run = start(runtime, mode)
    report = run.report()
    assert not any(
        row["estimated"] and (mode == "cupti" or not row["in_graphs"])
        for key in ("kernels", "copies", "other_work")
        for row in report[key]
    )
    assert report["dropped_events"] == 0
    assert sum(counts(report["kernels"], "in_graphs").values()) == 15
    assert counts(report["other_work"], "timed") == {"Graph": 5}
    assert counts(report["callbacks"]) == {"count_callback(void*)": 1}
    copies = [(c["name"], c["args"]["bytes"]) for c in run.slices("gpu_copy")]
    assert copies == [("Memcpy HtoD", 4096), ("Memcpy DtoH", 4096)]
    assert run.slices("gpu_copy")[0]["args"]["host_memory"] == "pageable"


def test_cupti_mode_times_every_launch_of_pytorch(start):
    report = start([sys.executable, WORKLOADS / "transformer.py", 30, 256, 128], "cupti").report()
    assert counts(report["kernels"], "timed") == counts(report["kernels"])


def test_cupti_mode_falls_back_when_cupti_is_taken(start, runtime):
    run = start(runtime, "cupti", under_cupti=True)
    assert "CUPTI is taken" in run.stderr
    assert sum(map(len, cupti_times(run).values())) == 102 + 15
    assert len(run.slices("gpu_kernel")) == 102
