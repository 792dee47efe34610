"""What cutrace says that it cost, and what it spares a server."""

import sys
import time

import pytest
from every_source import EverySource
from harness import PROGRAMS, ROOT, SIMULATOR, counts, crowded_core, cutrace, cutrace_json

PARTS = ("calls", "start_up", "timing", "stacks", "samples", "memory", "graphs")
FREE_OPERATIONS, LEAST_TIMING_NS = 10_000, 4300


def cost_of(tmp_path, rounds, **env):
    with EverySource(tmp_path, rounds, **env) as job:
        job.finish()
    return job.check_counts()["cost"], job


def test_the_report_says_what_each_purpose_took(tmp_path):
    cost, job = cost_of(tmp_path, 3000)
    job.check_frameworks()
    parts = {part: cost[f"{part}_ns"] for part in PARTS}
    assert (sum(parts.values()), cost["partial"]) == (cost["total_ns"], False)
    assert all(parts[part] > 0 for part in PARTS if part != "samples"), parts
    assert parts["start_up"] >= FREE_OPERATIONS // 2 * LEAST_TIMING_NS
    assert 0 < cost["working_ns"] <= job.read("report")["processes"][0]["duration_ns"]
    timed = sum(row["timed"] for row in job.read("report")["kernels"] if row["name"] == "empty")
    assert parts["start_up"] + parts["timing"] >= timed * LEAST_TIMING_NS
    text = " ".join(cutrace("report", job.folder).stdout.split())
    assert "Cost cutrace added roughly" in text
    assert "for timing and stacks at the start" in text


def test_nothing_is_charged_for_a_source_that_is_off(tmp_path):
    env = {"CUTRACE_GPU": "off", "CUTRACE_STACKS": "none", "CUTRACE_HOST": "off"}
    with EverySource(tmp_path, 300, **env) as job:
        job.finish()
    cost = job.read("report")["cost"]
    assert [part for part in PARTS if cost[f"{part}_ns"]] == ["calls", "memory"]


@pytest.mark.parametrize("setting", ["STACKS=launch", "TENSORS=on", "ARGS=kernel"])
def test_a_setting_whose_work_is_not_measured_makes_it_a_lower_bound(tmp_path, setting):
    cost, job = cost_of(tmp_path, 10, **dict([f"CUTRACE_{setting}".split("=")]))
    assert cost["partial"]
    assert "cutrace added more than" in cutrace("report", job.folder).stdout


def test_the_costs_of_processes_add_up(run):
    traces = [run.traced("linked", "repeats", "launch", count) for count in (100, 20_000)]
    both = cutrace_json("report", *(trace.folder for trace in traces))["cost"]
    for key in ("total_ns", "working_ns", "start_up_ns"):
        assert both[key] == sum(trace.report()["cost"][key] for trace in traces) > 0


def test_an_older_trace_states_no_cost():
    trace = ROOT / "tests/fixtures/format-1-h200-healthy.pftrace"
    assert "cost" not in cutrace_json("report", trace)
    assert "cutrace added" not in cutrace("report", trace).stdout


def test_a_server_that_idles_does_not_have_all_its_first_requests_timed(start):
    worker = start()
    for _ in range(40):
        worker.do("launch 200", "sync")
        time.sleep(0.05)
    worker.finish()
    kernels = worker.read("report")["kernels"]
    assert 100 < counts(kernels, "timed")["empty"] < counts(kernels)["empty"] == 8000


def test_a_job_that_waits_for_a_core_is_no_server(run):
    with crowded_core(5) as pinned:
        traced = run.traced("linked", "bursts", 1, 9000, 0, 50_000, **pinned)
    assert counts(traced.report()["kernels"], "timed") == {"empty": 9000}


SERVER = """
import os, sys, time, torch
for _ in range(40):
    for _ in range(100):
        torch.Tensor(512)
    time.sleep(float(sys.argv[1]))
kept = [torch.Tensor(512) for _ in range(200)]
os._exit(0)
"""


@pytest.mark.parametrize("pause", [0, 0.05])
def test_nor_are_all_its_first_tensors_followed(run, pause):
    env = {
        "PYTHONPATH": ROOT / "tests/python/site-packages",
        "PYTHONDONTWRITEBYTECODE": 1,
        "LD_LIBRARY_PATH": f"{SIMULATOR}:{PROGRAMS}",
        # A busy job must not be taken for a server because other tests hold it up.
        "CUTRACE_GPU": "auto" if pause else "off",
    }
    leaks = run.traced(sys.executable, "-c", SERVER, pause, env=env).leaks()["leaks"]
    followed = sum(row["count"] for row in leaks if row["kind"] == "tensor")
    assert followed < 100 if pause else followed == 200
