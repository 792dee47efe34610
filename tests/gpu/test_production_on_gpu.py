"""A PyTorch job that is killed, that hangs, that is steered, and that torchrun starts."""

import os
import signal
import sys
from pathlib import Path

import pytest
from harness import (
    CUTRACE,
    LIBRARY,
    counts,
    cutrace,
    cutrace_json,
    marked_line,
    run_in,
    users_frame,
)
from toolkit import HERE
from worker import Worker, eventually

JOB = HERE / "workloads/torch_job.py"
MIB = 1 << 20


@pytest.fixture
def folder(tmp_path, request):
    parent = Path(os.environ.get("GPU_TEST_FOLDER") or tmp_path) / "production"
    parent.mkdir(parents=True, exist_ok=True)
    return parent / request.node.name


def start_job(folder, *arguments, **env):
    real_driver = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH")}
    return Worker(folder, [sys.executable, JOB, *arguments], **real_driver, **env)


def kernels_launched(done):
    return [call["args"]["kernel"] for call in done.calls("--name", "cuLaunchKernel*")]


@pytest.mark.parametrize("cap", [None, "1M"])
def test_a_job_killed_in_mid_step_keeps_its_last_calls_and_its_leak(folder, rings, cap):
    env = {"LD_PRELOAD": LIBRARY, "CUTRACE_TENSORS": "on", "CUTRACE_MAX_SIZE": cap}
    done = run_in(folder, [sys.executable, JOB, "killed", 1500], env)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert (cutrace("recover").returncode, list(rings.iterdir())) == (0, [])
    if cap:
        assert sum(path.stat().st_size for path in done.traces) <= MIB
        assert not done.traces[0].name.endswith(".000001.pftrace")
    assert ["spin_kernel" in name for name in kernels_launched(done)[-8:]] == [False] + [True] * 7
    assert done.report()["dropped"] == 0
    rows = [row for row in done.leaks()["leaks"] if row["kind"] == "tensor"]
    assert sum(row["bytes"] for row in rows) == int(done.stdout)
    leaked = [row for row in rows if users_frame(row)["line"] == marked_line(JOB, "leak")]
    assert sum(row["bytes"] for row in leaked) == 1501 * MIB


def test_a_killed_job_has_the_same_counts_with_every_source_on_and_with_recording_off(folder):
    def kernels(name, **env):
        command = [sys.executable, JOB, "killed", 300]
        done = run_in(folder / name, command, {"LD_PRELOAD": LIBRARY, **env})
        assert (done.returncode, cutrace("recover", done.folder).returncode) == (-signal.SIGKILL, 0)
        return counts(done.report()["kernels"])

    plain = kernels("plain", CUTRACE_GPU="off", CUTRACE_CALLS="all")
    assert kernels("default") == kernels("stopped", CUTRACE_START="manual") == plain
    assert sum(plain.values()) > 10_000


@pytest.mark.parametrize(("steps", "gpu"), [(3, "auto"), (1500, "auto"), (3, "off")])
def test_hang_names_the_kernel_that_spins(folder, steps, gpu):
    def settled():
        (process,) = cutrace_json("hang", job.pid)["processes"]
        calls = process["in_flight"]
        return any(call["stack"] and call["age_ns"] > 2e9 for call in calls) and process

    with start_job(folder, "spins", steps, CUTRACE_GPU=gpu) as job:
        assert job.stdout.readline() == "spinning\n", job.stderr.read()
        process = eventually(settled)
        print(cutrace("hang", job.pid).stdout, cutrace("top", "--once").stdout)
        job.finish()
    (call,), (stream,) = process["in_flight"], process["streams"]
    assert (call["call"], call["range"]) == ("cuCtxSynchronize", "last step")
    assert users_frame(call)["line"] == marked_line(JOB, "wait")
    assert ("spin_kernel" in stream["last"], stream["state"] != "unknown") == (True, True)
    if (steps, gpu) == (3, "auto"):
        assert (stream["state"], stream["operations"]) == ("running", 1)


def test_the_profiler_calls_of_pytorch_make_a_window(folder):
    env = {"LD_PRELOAD": LIBRARY, "CUTRACE_START": "profiler"}
    done = run_in(folder, [sys.executable, JOB, "window", 20], env)
    assert ["spin_kernel" in name for name in kernels_launched(done)] == [True] * 7
    assert sum(row["count"] for row in done.report()["kernels"]) > 20 * 10


def test_torchrun_gives_ranks(folder):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3"]
    torchrun += ["--master-addr=127.0.0.1", JOB, "ends", 5]
    options = ["--ranks", "0,2", "-o", "rank-%r"]
    done = run_in(folder, [CUTRACE, "run", *options, "--", *torchrun], {"SLURM_PROCID": 0})
    assert done.returncode == 0, done.stderr
    ranks = [(Path(p["path"]).name, p.get("rank")) for p in done.report()["processes"]]
    launcher = ("rank-none.pftrace", None)
    assert set(ranks) - {launcher} == {("rank-0.pftrace", 0), ("rank-2.pftrace", 2)}
