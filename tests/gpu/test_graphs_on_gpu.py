"""Graphs, one hardware queue and spells of CUPTI, against CUPTI and bare runs."""

import statistics
import sys

import pytest
from harness import PROGRAMS, counts
from toolkit import HERE, compile_with_nvcc, cupti_times, results_folder, starter

JOBS = [sys.executable, HERE / "workloads/graph_jobs.py"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = results_folder(tmp_path_factory) / "graphs"
    path.mkdir(parents=True)
    return path


@pytest.fixture(scope="module")
def start(folder):
    return starter(folder)


def node_times(run):
    times = {}
    for item in run.slices("gpu_kernel"):
        if item["args"].get("in_graph"):
            times.setdefault(item["name"], []).append(item["duration_ns"])
    return times


@pytest.mark.parametrize(
    ("job", "mode"), [("decoding", "auto"), ("compiled", "auto"), ("decoding", "cupti-sampled")]
)
def test_nodes_read_as_cupti_reads_them(start, job, mode):
    command = [*JOBS, job, 3000]
    reference = cupti_times(start(command, under_cupti=True), "nodes")
    run = start(command, mode)
    in_graphs = counts(run.report()["kernels"], "in_graphs")
    expected = {name: len(times) for name, times in reference.items()}
    assert {name: count for name, count in in_graphs.items() if count} == expected
    measured, whole_ns, misread = node_times(run), sum(map(sum, reference.values())), []
    for name, times in reference.items():
        true_ns = statistics.fmean(times)
        error_ns = statistics.fmean(measured[name]) - true_ns
        if sum(times) > whole_ns / 100:
            print(f"\n{job} {true_ns:8.0f} ns {error_ns:+6.0f} ns  {name[:60]}", end="")
            misread += [name] * (abs(error_ns) > max(500, 0.05 * true_ns))
    assert misread == []


@pytest.mark.parametrize("mode", ["auto", "cupti", "cupti-sampled"])
def test_pytorchs_profiler_sees_the_same_graph(start, mode):
    command = [*JOBS, "profiled", 20]
    seen = [start(command, each).stdout.splitlines() for each in (mode, None)]
    if mode != "auto":
        # The driver turns a small copy into a kernel, unless CUPTI sees the graph instantiated.
        seen = [[row for row in rows if "memcpy" not in row.lower()] for rows in seen]
    assert seen[0] == seen[1] != []


@pytest.mark.parametrize("job", ["torch_captures", "cupy_captures", "jax_updates"])
def test_frameworks_give_the_same_results(start, job):
    command = [*JOBS, job, 3000]
    traced = start(command, "auto")
    assert traced.stdout == start(command).stdout != ""
    if job == "jax_updates":
        # XLA replaces a child graph for each matrix product, which no twin follows.
        assert traced.report()["graphs"][0]["obstacle"] == "updates"
    else:
        assert node_times(traced)


@pytest.mark.parametrize("seed", range(3))
def test_counts_and_results_survive_random_updates(start, seed):
    command = [PROGRAMS / "graph_model", "random_graphs", seed, 10_000]
    traced = start(command, "auto")
    assert traced.stdout == start(command).stdout
    lines = (line.split() for line in traced.stdout.splitlines() if line.startswith("add_one"))
    assert counts(traced.report()["kernels"], "in_graphs") == {name: int(n) for name, n in lines}
    assert node_times(traced)


@pytest.mark.parametrize(
    ("mode", "lengths"),
    [("auto", {"compute()": 100}), ("cupti-sampled", {"compute()": 100, "communicate()": 600})],
)
def test_a_job_with_one_queue_gets_times(start, folder, mode, lengths):
    program = compile_with_nvcc(folder / "queue", HERE / "workloads/one_queue.cu", "-arch=native")
    report = start([program], mode, CUDA_DEVICE_MAX_CONNECTIONS=1).report()
    means = {r["name"]: r["total_ns"] / r["count"] / 1000 for r in report["kernels"] if r["timed"]}
    assert means == pytest.approx(lengths, rel=0.05)


def test_a_graph_that_is_made_while_a_kernel_waits_for_the_host(start, folder):
    program = compile_with_nvcc(folder / "waits", HERE / "workloads/graph_beside_waiter.cu")
    traced = start([program], "auto")
    assert traced.stdout == start([program]).stdout == "released\n"
    assert node_times(traced)
