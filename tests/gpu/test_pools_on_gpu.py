"""Leaks inside the real pools of PyTorch and JAX, and running out, with default settings."""

import sys

import pytest
from harness import LIBRARY, marked_line, run_in
from toolkit import HERE, results_folder

SCRIPT = HERE / "workloads/pools.py"
KIB, MIB = 1 << 10, 1 << 20
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


@pytest.fixture
def job(tmp_path_factory, request):
    def begin(*words, **env):
        folder = results_folder(tmp_path_factory) / "pools" / request.node.name
        env = {"LD_PRELOAD": LIBRARY, "XLA_PYTHON_CLIENT_MEM_FRACTION": 0.1, **env}
        done = run_in(folder, [sys.executable, SCRIPT, *words], env, timeout=300)
        assert done.returncode == 0, done.stderr
        return done

    return begin


def lines(row):
    return [frame["line"] for frame in row["stack"] if frame["file"] == str(SCRIPT)]


def growth_with_exact_totals(done):
    leaks = done.leaks()
    (device,) = (device for process in leaks["processes"] for device in process["devices"])
    in_use, reserved = map(int, done.stdout.split()[-2:])
    assert (device["tensor_bytes"], device["cache_bytes"]) == (in_use, reserved)
    return leaks["growth"]


@pytest.mark.parametrize(
    ("name", "env"),
    [
        ("healthy", EXPANDABLE),
        *((n, {}) for n in ("healthy", "compiled", "generates", "jax_healthy")),
    ],
    ids=["expandable", "training", "compiled", "generates", "jax"],
)
def test_a_healthy_job_has_exact_totals_and_no_growth(job, name, env):
    assert growth_with_exact_totals(job(name, **env)) == []


@pytest.mark.parametrize(
    ("name", "size", "mark"),
    [
        ("leaks", 16 * KIB, "leak"),
        ("leaks", 256 * KIB, "leak"),
        ("jax_leaks", 512 * KIB, "jax leak"),
    ],
)
def test_a_leak_has_its_line_and_its_pace(job, name, size, mark):
    growth, *others = growth_with_exact_totals(job(name, size))
    # Each of JAX's arrays holds an event.
    assert [other["kind"] for other in others] == ["event"] * (name == "jax_leaks")
    assert (lines(growth)[0], growth["block_bytes"]) == (marked_line(SCRIPT, mark), size)
    assert growth["per_step"] == pytest.approx(size, rel=0.25)


def test_kept_gradients_have_both_lines(job):
    (growth,) = growth_with_exact_totals(job("keeps_gradients"))
    assert lines(growth)[0] == marked_line(SCRIPT, "forward")
    assert marked_line(SCRIPT, "backward") in lines(growth)
    assert (growth["layer"], growth["operator"] is not None) == ("Linear", True)


@pytest.mark.parametrize(
    ("name", "case", "mark"),
    [("dies_of_growth", "growth", "fatal leak"), ("fragments", "fragmentation", "pins")],
)
def test_running_out_comes_first_with_its_cause(job, name, case, mark):
    first = job(name).report()["findings"][0]
    assert (first["rule"], first["case"], first["ending"]) == ("out_of_memory", case, True)
    assert lines(first)[0] == marked_line(SCRIPT, mark)
