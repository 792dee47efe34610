"""Real faults, fatal errors and hangs, with default settings and with core dumps."""

import sys

import pytest
from harness import CUTRACE, marked_line, run_in
from toolkit import HERE, compile_with_nvcc, results_folder

SCRIPT, SOURCE = HERE / "workloads/torch_endings.py", HERE / "workloads/endings.cu"


@pytest.fixture
def folder(tmp_path_factory, request):
    return results_folder(tmp_path_factory) / "endings" / request.node.name


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("endings") / "endings"
    return compile_with_nvcc(output, SOURCE, "-arch=native", "-g", "-lineinfo")


def endings_of(folder, *command, faults="suspects"):
    run = run_in(folder, [CUTRACE, "run", "--quiet", "--faults", faults, *command], {})
    findings = [finding for finding in run.report()["findings"] if finding["ending"]]
    for core in folder.glob("*.cudacore"):
        core.unlink()
    return findings


def lines(row):
    return [frame["line"] for frame in row["stack"]]


@pytest.mark.parametrize("faults", ["suspects", "core"])
@pytest.mark.parametrize("job", ["bad_index", "bad_label", "new_shape", "in_graph"])
def test_pytorchs_guilty_line_comes_first(folder, job, faults):
    (finding,) = endings_of(folder, sys.executable, SCRIPT, job, faults=faults)
    assert (finding["rule"], finding["certain"]) == ("device_fault", faults == "core")
    # Nothing tells the loss from the embedding before it: both index by data, at every step.
    position = 1 if (job, faults) == ("bad_label", "suspects") else 0
    assert lines(finding["suspects"][position])[0] == marked_line(SCRIPT, job)
    if (job, faults) == ("new_shape", "core"):
        assert finding["source"]["line"] == marked_line(SCRIPT, "kernel")


@pytest.mark.parametrize("faults", ["suspects", "core"])
@pytest.mark.parametrize(
    ("job", "kernel"), [("shape", "strays"), ("assertion", "insists"), ("graph", "strays")]
)
def test_a_native_programs_guilty_kernel_is_named(folder, program, job, kernel, faults):
    (finding,) = endings_of(folder, program, job, faults=faults)
    # Nothing tells one new node of a new graph from another.
    suspects = finding["suspects"][: 3 if (job, faults) == ("graph", "suspects") else 1]
    (guilty,) = (suspect for suspect in suspects if suspect["name"].startswith(kernel))
    assert marked_line(SOURCE, f"launch of {kernel}") in lines(guilty)
    if faults == "core":
        assert finding["source"]["line"] == marked_line(SOURCE, kernel)


@pytest.mark.parametrize("rule", ["ruined_capture", "init_before_fork", "gil_deadlock"])
def test_other_endings_have_their_line(folder, rule):
    (finding,) = endings_of(folder, sys.executable, SCRIPT, rule)
    assert (finding["rule"], lines(finding)[0]) == (rule, marked_line(SCRIPT, rule))


def test_a_loaders_forked_workers_are_no_ending(folder):
    assert endings_of(folder, sys.executable, SCRIPT, "healthy_loader") == []


def test_code_for_another_gpu_is_explained(folder, tmp_path):
    program = compile_with_nvcc(tmp_path / "old", SOURCE, "-gencode=arch=compute_75,code=sm_75")
    assert [f["rule"] for f in endings_of(folder, program, "shape")] == ["no_kernel_image"]
