"""Real NCCL ranks that share one GPU. Their order and their hangs are real, but not their speed."""

import contextlib
import socket
import subprocess
import sys

import pytest
from harness import CUTRACE, cutrace_json, environment, marked_line
from toolkit import HERE, results_folder

SCRIPT = HERE / "workloads/ranks.py"


@pytest.fixture
def job(tmp_path_factory, tmp_path):
    """Runs it, and returns `report` and `hang`."""

    def run(case, script=SCRIPT, count=4):
        folder = results_folder(tmp_path_factory) / "ranks" / case
        with socket.create_server(("127.0.0.1", 0)) as free:
            env = {"STORE": tmp_path / "store", "PORT": free.getsockname()[1]}
        command = [CUTRACE, "run", "--quiet", "-o", folder / "%r", sys.executable, script, case]
        with contextlib.ExitStack() as stack:
            ranks = [
                subprocess.Popen(command, env=environment(RANK=n, **env)) for n in range(count)
            ]
            for rank in ranks:
                stack.callback(rank.terminate)
            for rank in ranks:
                rank.wait(150)
        return cutrace_json("report", folder), cutrace_json("hang", folder)

    return run


def counts(report, name="AllReduce"):
    return {
        tuple(communicator["ranks"]): row["count"]
        for communicator in report["communicators"]
        for row in communicator["operations"]
        if row["name"] == name
    }


def test_a_healthy_job_is_clean(job):
    report, hang = job("healthy")
    assert (hang["odd_ranks"], hang["stuck"], report["stragglers"]) == ([], [], [])
    assert [finding for finding in report["findings"] if finding["ending"]] == []
    # DDP reduces the first step's gradients in one bucket, and each later step's in two.
    assert counts(report) == {(0, 1, 2, 3): 30 + 1 + 2 * 29, (0, 1, 2): 30, (2, 3): 30}


@pytest.mark.parametrize(("case", "rank"), [("absent", 3), ("mismatch", 1), ("killed", 3)])
def test_the_rank_at_the_root_is_named(job, case, rank):
    report, hang = job(case)
    assert hang["odd_ranks"] == [rank]
    finding = report["findings"][0]
    assert finding["rule"] == "stuck_collective"
    if case != "killed":
        assert finding["stack"][0]["line"] == marked_line(SCRIPT, case)


def test_a_slow_rank_is_named_with_its_line(job):
    report, hang = job("slow")
    (slow,) = report["stragglers"]
    assert (slow["rank"], slow["arrives_last"], hang["odd_ranks"]) == (1, True, [])
    assert slow["stack"][0]["line"] == marked_line(SCRIPT, "slow")


def test_a_graphs_collectives_count_at_each_replay(job):
    report, hang = job("graph")
    assert (counts(report), hang["odd_ranks"]) == ({(0, 1, 2, 3): 1 + 3 * 31}, [3])
    (party,) = hang["stuck"][0]["entered"]
    assert party["stack"][0]["line"] == marked_line(SCRIPT, "captured")


def test_a_pipeline_is_followed_to_the_stage_that_stopped(job):
    assert job("pipeline")[1]["odd_ranks"] == [1]


@pytest.mark.parametrize("route", ["through_ctypes", "through_jax"])
def test_nccl_is_seen_without_pytorch(job, route):
    report, _ = job(route, HERE / "workloads/other_ranks.py", 2)
    assert list(counts(report).values()) == [20]
