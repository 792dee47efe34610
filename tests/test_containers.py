"""What a container is made of: its own pids, and a small shared-memory folder."""

import pytest
from harness import LIBRARY, PROGRAMS, counts, cutrace, cutrace_json, execute

UNSHARE = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child"]
TRACED = f"exec env LD_PRELOAD={LIBRARY} {PROGRAMS}/linked obeys"


@pytest.fixture
def contain(start):
    if execute([*UNSHARE, "mount", "-t", "tmpfs", "none", "/dev/shm"]).returncode:
        pytest.skip("needs to make user, mount and pid namespaces")
    return lambda setup, **env: start(
        command=[*UNSHARE, "sh", "-ec", f"{setup}; {TRACED}"], LD_PRELOAD=None, **env
    )


@pytest.mark.parametrize("size", ["4k", "1m", "9m"])
def test_a_real_tmpfs_that_is_small_or_fills_up(contain, size):
    setup = f"mount -t tmpfs -o size={size} none /dev/shm"
    worker = contain(setup, CUTRACE_RINGS=None, CUTRACE_CALLS="all").do("leak 5", "fill /dev/shm/x")
    errors = worker.do("churn 300000", *["thread"] * 5).finish()
    assert (errors.count("\n"), "CUTRACE_RINGS" in errors) == (1, True)
    report = worker.read("report")
    assert (counts(report["kernels"]), report["leaked_bytes"]) == ({"empty": 298_800}, 5)


@pytest.mark.parametrize("cap", [None, "1M"])
def test_containers_with_one_pid_and_host_name_are_kept_apart(contain, rings, cap):
    workers = [contain("true", CUTRACE_MAX_SIZE=cap).do(f"launch {n}") for n in (1, 20, 300)]
    processes = cutrace_json("top", "--interval", "50ms")["processes"]
    assert [(p["pid"], p["launches"]) for p in processes] == [(1, 1), (1, 20), (1, 300)]
    for worker in workers:
        worker.send("die exit_group")
        worker.wait()
    assert (cutrace("recover", workers[0].folder).returncode, list(rings.iterdir())) == (0, [])
    report = workers[0].read("report")
    assert (len(report["processes"]), counts(report["kernels"])) == (3, {"empty": 321})
