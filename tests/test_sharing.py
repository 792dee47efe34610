"""Processes that have work on one GPU at the same time."""

import shutil

import pytest
from harness import cutrace, cutrace_json

MS = 1_000_000


def run_two(start, overlap, **env):
    """The first is busy for 120 ms, and the second for 30, between the first's kernels or after."""
    first, second = start(**env).do("spin 60", "sync"), start(**env)
    turns = [(second, "spin 30"), (first, "spin 60")]
    for worker, order in turns if overlap else reversed(turns):
        worker.do(order, "sync")
        worker.finish()
    paths = {process["pid"]: process["path"] for process in first.read("report")["processes"]}
    return [paths[first.pid], paths[second.pid]]


def devices(*inputs):
    return [process["devices"][0] for process in cutrace_json("report", *inputs)["processes"]]


def kernel_bounds(*inputs):
    (row,) = cutrace_json("report", *inputs)["kernels"]
    (hotspot,) = cutrace_json("hotspots", "--by", "kernel", *inputs)["rows"]
    return row["error_ns"], hotspot["error_ns"]


def test_a_shared_gpu_is_named_and_widens_the_bounds(start, tmp_path):
    traces = run_two(start, overlap=True)
    alone, together = [devices(trace)[0] for trace in traces], devices(*traces)
    assert [(d["shared_with"], d["shared_ns"]) for d in alone] == [(0, 0)] * 2
    assert [(d["shared_with"], d["shared_ns"]) for d in together] == [(1, alone[1]["busy_ns"])] * 2
    shared_ns = 2 * alone[1]["busy_ns"]
    assert shared_ns > 59 * MS
    for before, after in zip(alone, together, strict=True):
        assert after["busy_error_ns"] == before["busy_error_ns"] + after["shared_ns"]
    own = [sum(bounds) for bounds in zip(*map(kernel_bounds, traces), strict=True)]
    assert kernel_bounds(*traces) == pytest.approx([ns + shared_ns for ns in own], abs=2)

    assert cutrace_json("hotspots", *traces)["shared_ns"] == shared_ns
    assert "shared with 1 other process " in " ".join(cutrace("report", *traces).stdout.split())
    for verb in ("report", "hotspots"):
        assert "Processes took turns on a GPU" in cutrace(verb, *traces).stdout
        assert "took turns" not in cutrace(verb, traces[0]).stdout

    digests = [tmp_path / f"{number}.digest" for number in (0, 1)]
    for trace, digest in zip(traces, digests, strict=True):
        assert cutrace("report", "--digest", digest, trace).returncode == 0
    assert devices(*digests) == together

    copy = shutil.copy(traces[0], tmp_path / "copy.pftrace")
    assert {device["shared_with"] for device in devices(traces[0], copy)} == {0}


@pytest.mark.parametrize(
    ("overlap", "env"), [(False, {}), (True, {"SIM_MIG": 1})], ids=["in_sequence", "mig"]
)
def test_processes_that_take_no_turns_share_nothing(start, overlap, env):
    traces = run_two(start, overlap, **env)
    assert [(d["shared_with"], d["busy_ns"] > 29 * MS) for d in devices(*traces)] == [(0, True)] * 2
