"""Four faults in a PyTorch training loop: the top finding names each, and `diff` shows the gain."""

import sys

import pytest
from harness import LIBRARY, cutrace_json, marked_line, run_in
from toolkit import HERE

SCRIPT = HERE / "workloads/torch_faults.py"
FAULTS = {
    "item": ("sync_in_loop", "item"),
    "loader": ("slow_input", "loader"),
    "unpinned": ("pageable_copy", "batch"),
    "cache": ("allocation_churn", "cache"),
}


def train(folder, fault):
    done = run_in(folder, [sys.executable, SCRIPT, fault, 150], {"LD_PRELOAD": LIBRARY})
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    done = train(tmp_path_factory.mktemp("answers") / "healthy", "healthy")
    assert done.report()["findings"] == []
    return done.trace


@pytest.mark.parametrize("fault", FAULTS)
def test_the_top_finding_names_the_fault_and_its_line(tmp_path, healthy, fault):
    rule, mark = FAULTS[fault]
    done = train(tmp_path / "default", fault)
    assert cutrace_json("diff", done.trace, healthy)["run"][0]["verdict"] == "better"
    top = done.report()["findings"][0]
    assert (top["rule"], top["stack"][0]["line"]) == (rule, marked_line(SCRIPT, mark))


PHASED_JOBS = {
    "ahead": ("torch_phases.py", "ahead", 30),
    "pauses": ("torch_phases.py", "pauses", 200),
    "graphs": ("torch_phases.py", "graphs", 300),
    "compiled": ("torch_phases.py", "compiled", 100),
    "jax": ("jax_phases.py", 150),
}


@pytest.mark.parametrize("job", PHASED_JOBS)
def test_steps_last_as_long_as_the_job_itself_measures(tmp_path, job):
    script, *arguments = PHASED_JOBS[job]
    command = [sys.executable, HERE / "workloads" / script, *arguments]
    done = run_in(tmp_path / "run", command, {"LD_PRELOAD": LIBRARY}, timeout=400)
    assert done.returncode == 0, done.stderr
    report = done.report()
    (process,) = (process for process in report["processes"] if process["steps"])
    steps, phases = process["steps"], {phase["name"]: phase for phase in process["phases"]}
    print(job, done.stdout.strip(), steps["count"], steps["median_ns"], steps["marker"][:40])
    assert steps["median_ns"] == pytest.approx(1e9 * float(done.stdout), rel=0.05)
    assert steps["count"] == pytest.approx(arguments[-1], abs=3)
    assert job != "pauses" or phases["pause"]["count"] >= 5
    assert "repeated_compilation" not in {finding["rule"] for finding in report["findings"]}
    assert sum(row["count"] for row in report["errors"]) == report["expected_errors"]
