"""However a process ends, and whatever its storage does, its trace keeps every call."""

import os
import random
import re
import shutil
import signal
import struct
import time
from collections import defaultdict

import pytest
from every_source import EverySource
from harness import (
    CUTRACE,
    PROGRAMS,
    SIMULATOR,
    counts,
    cutrace,
    cutrace_json,
    execute,
)
from worker import BAD_STORAGE, KILLS, Worker, eventually, folder_size, launches

LANES = 8


def numbers_by_lane(folder):
    lanes = defaultdict(list)
    for call in cutrace_json("dump", "--name", "cuLaunchKernel", folder)["calls"]:
        lanes[call["args"]["gridDimY"] - 1].append((call["args"]["gridDimX"], call["result"]))
    return lanes


@pytest.mark.parametrize("seed", range(KILLS))
def test_every_call_that_returned_is_there_exactly_once(tmp_path, rings, seed):
    draw = random.Random(seed)
    tally = tmp_path / "returned"
    tally.write_bytes(bytes(4096))
    command = [PROGRAMS / "linked", "runs_until_killed", tally, LANES, draw.choice([3, 30, 300])]
    env = {"CUTRACE_CALLS": "all", "CUTRACE_COMPRESS": draw.choice(["zstd", "deflate", "none"])}
    with Worker(tmp_path / "traces", command, **env) as worker:
        assert worker.stdout.readline() == "done\n"
        time.sleep(draw.choice([0.002, 0.02, 0.15]) * draw.random())
        worker.murder()
    returned = struct.unpack_from(f"{LANES}I", tally.read_bytes())
    before = worker.read("report")
    done = cutrace("recover", worker.folder)
    assert (done.returncode, "damaged" in done.stderr, list(rings.iterdir())) == (0, False, [])

    lanes = numbers_by_lane(worker.folder)
    for lane, count in enumerate(returned):
        found = sorted(lanes[lane], key=lambda call: call[0])
        assert found[:count] == [(number + 1, "CUDA_SUCCESS") for number in range(count)]
        assert [number for number, _ in found[count:]] in ([], [count + 1])
    report = worker.read("report")
    assert (report["dropped"], report["processes"][0]["ending"]) == (0, "recovered")
    assert counts(report["calls"]) == counts(before["calls"])
    assert report["leaked_bytes"] - returned[1] in (0, 1)


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_with_every_source_on_loses_no_count(tmp_path, rings, seed):
    draw = random.Random(seed)
    env = {"CUTRACE_START": "manual" if seed % 3 == 2 else "now"}
    env["CUTRACE_MAX_SIZE"] = "256K" if seed % 3 == 1 else None
    with EverySource(tmp_path, 10**9, **env) as job:
        eventually(job.rounds)
        time.sleep(draw.choice([0.02, 0.2, 1]) * draw.random())
        job.murder()
    before = job.check_counts()
    done = cutrace("recover", job.folder)
    assert (done.returncode, "damaged" in done.stderr, list(rings.iterdir())) == (0, False, [])
    assert counts(job.check_counts()["calls"]) == counts(before["calls"])


ENDINGS = {"kill": -9, "term": -15, "segfault": -11, "abort": -6, "failed_exec": -9}
ENDINGS |= dict.fromkeys(["_exit", "exit_group", "exec", "raw_exec"], 0)


@pytest.mark.parametrize("how", ENDINGS)
def test_run_recovers_by_itself(tmp_path, rings, how):
    orders = f"leak 123\nlaunch 500\ngetters 5000\ndie {how}\n"
    command = ["run", "--", PROGRAMS / "linked", "obeys"]
    done = cutrace(*command, input=orders, cwd=tmp_path, env={"LD_LIBRARY_PATH": SIMULATOR})
    assert (done.returncode, list(rings.iterdir())) == (ENDINGS[how], [])
    assert "cutrace: /" not in done.stderr
    report = cutrace_json("report", tmp_path)
    assert (launches(report), counts(report["calls"])["cuCtxGetDevice"]) == (500, 5000)
    assert report["processes"][0]["complete"]
    (leak,) = (row for row in cutrace_json("leaks", tmp_path)["leaks"] if row["counted"])
    assert (leak["bytes"], leak["stack"][0]["function"]) == (123, "leak")


@pytest.mark.parametrize("order", ["launch 1", "die _exit", "die exec", "fork"])
def test_a_normal_end_leaves_nothing_behind(start, rings, order):
    worker = start().do("launch 1")
    (ring,) = rings.iterdir()
    assert ring.stat().st_mode & 0o777 == 0o600
    worker.send(order)
    worker.finish()
    assert list(rings.iterdir()) == []


def test_a_forked_child_does_not_keep_its_dead_parent_alive(start):
    worker = start().do("launch 7", "fork")
    worker.murder()
    assert "recovered" in cutrace("recover").stderr
    assert launches(worker.read("report")) == 7


def test_reading_includes_the_ring_and_changes_nothing(start, rings):
    worker = start().do("launch 1")
    worker.send_signal(signal.SIGSTOP)
    assert worker.read("report")["processes"][0]["ending"] == "running"
    assert "still runs" in cutrace("recover", *worker.folder.iterdir()).stderr
    worker.send_signal(signal.SIGCONT)
    worker.do("launch 99").murder()
    files = {path: path.stat().st_size for path in [*worker.folder.iterdir(), *rings.iterdir()]}
    done = cutrace("dump", "--name", "cuLaunchKernel", worker.folder)
    assert (done.stdout.count("cuLaunchKernel"), "`cutrace recover`" in done.stderr) == (100, True)
    assert files == {path: path.stat().st_size for path in files}


def test_doctor_finishes_dead_traces_and_leaves_live_ones(start, rings):
    dead, orphan, _ = (start().do(f"launch {count}") for count in (5, 6, 7))
    dead.murder()
    orphan.murder()
    next(dead.folder.glob(f"*-{orphan.pid}.pftrace")).unlink()
    (unborn := rings / "cutrace-0.ring").touch()
    os.utime(unborn, (0, 0))
    before = sorted(rings.iterdir())
    done = cutrace("doctor", "--dry-run", cwd=dead.folder, env={"LD_LIBRARY_PATH": SIMULATOR})
    assert (f"dead process {dead.pid} has left" in done.stdout, done.returncode) == (True, 0)
    assert sorted(rings.iterdir()) == before
    checks = cutrace_json("doctor", cwd=dead.folder, env={"LD_LIBRARY_PATH": SIMULATOR})["checks"]
    details = " ".join(check["detail"] for check in checks)
    assert f"finished the trace of dead process {dead.pid}" in details
    assert f"removed the ring of dead process {orphan.pid}" in details
    assert (len(list(rings.iterdir())), launches(dead.read("report"))) == (1, 12)


def test_a_trace_that_moved_was_joined_or_is_gone(start, rings, tmp_path):
    worker = start().do("leak 9", "launch 30")
    time.sleep(1)
    worker.do("launch 12").murder()
    (trace,), (ring,) = worker.folder.iterdir(), rings.iterdir()
    moved = trace.rename(tmp_path / "moved.pftrace")
    assert (cutrace("recover").returncode, ring.exists()) == (1, True)

    assert cutrace("recover", ring, "-o", tmp_path / "rest.pftrace").returncode == 0
    rest = cutrace_json("report", tmp_path / "rest.pftrace")
    assert (launches(rest), rest["leaked_bytes"]) == (42, 9)

    joined = tmp_path / "joined.pftrace"
    joined.write_bytes(content := moved.read_bytes() + (tmp_path / "rest.pftrace").read_bytes())
    assert (cutrace("recover", joined).returncode, joined.read_bytes()) == (1, content)

    assert (cutrace("recover", moved).returncode, ring.exists()) == (0, False)
    assert launches(cutrace_json("report", moved)) == 42
    assert "nothing to recover" in cutrace("recover", moved).stderr


def test_a_ring_that_gets_no_pipe_is_an_error(start, rings):
    worker = start().do("launch 5")
    worker.murder()
    few_files = ["sh", "-c", 'ulimit -n 4; exec "$@"', "sh", CUTRACE]
    done = execute([*few_files, "report", *worker.folder.iterdir()])
    assert (done.returncode, "cannot make a pipe" in done.stderr) == (1, True), done.stderr
    assert len(list(rings.iterdir())) == 1


@pytest.mark.parametrize("room", [4096, 1 << 20, 8 << 20, 40 << 20, 140 << 20])
def test_shared_memory_that_runs_out_causes_no_sigbus(start, rings, room):
    worker = start(preload=BAD_STORAGE, RING_ROOM=room, CUTRACE_CALLS="all")
    errors = worker.do("leak 5", "launch 200000").finish()
    assert (errors.count("\n"), "CUTRACE_RINGS" in errors) == (1, True)
    report = worker.read("report")
    assert (launches(report), report["leaked_bytes"], list(rings.iterdir())) == (200_000, 5, [])


@pytest.mark.parametrize("folder", ["/no/such/folder", "/proc"])
def test_shared_memory_that_is_missing(run, folder):
    traced = run.same("linked", "mark", 9, env={"CUTRACE_RINGS": folder}, warns=True)
    assert "a kill would lose the last second" in traced.stderr
    assert traced.report()["total_calls"] == 9


@pytest.mark.parametrize("at_once", [0, 1])
def test_a_stalled_disk_holds_neither_the_program_nor_its_exit(start, at_once):
    day_ms = 86_400_000
    worker = start(preload=BAD_STORAGE, DISK_DELAY_MS=day_ms, DISK_IS_SLOW_AT_ONCE=at_once)
    worker.do("leak 11", "launch 600000", *["thread"] * 20, "leak 22")
    (process,) = cutrace_json("top", "--interval", "50ms")["processes"]
    assert (process["launches"], process["device_bytes"]) == (600_000, 33)
    assert "the disk is too slow" in worker.finish()
    assert cutrace("recover").returncode == 0
    report = worker.read("report")
    assert (launches(report), report["leaked_bytes"]) == (600_000, 33)
    assert report["dropped"] > 0


def test_a_slow_disk_does_not_hold_the_exit_until_it_has_everything(start):
    worker = start(preload=BAD_STORAGE, DISK_DELAY_MS=1000).do("launch 150000")
    assert "`cutrace recover` can finish" in worker.finish()
    assert launches(worker.read("report")) == 150_000


def test_what_a_full_disk_refused_can_be_recovered(start):
    worker = start(preload=BAD_STORAGE, DISK_ROOM=20_000).do("leak 3", "launch 100000", "leak 4")
    assert "No space left on device" in worker.finish()
    assert cutrace("recover").returncode == 0
    report = worker.read("report")
    assert (launches(report), report["leaked_bytes"], report["unstored"]) == (100_000, 7, 0)


@pytest.mark.parametrize("room", [-1, 10])
def test_a_disk_that_was_full_from_the_start_is_recovered_by_its_folder(start, rings, room):
    worker = start(preload=BAD_STORAGE, DISK_ROOM=room).do("leak 3", "launch 100")
    assert "`cutrace recover` can finish" in worker.finish()
    done = cutrace("recover", worker.folder)
    assert (done.returncode, list(rings.iterdir())) == (0, []), done.stderr
    report = worker.read("report")
    assert (launches(report), report["leaked_bytes"]) == (100, 3)


LOSSES = {
    "removed": lambda trace: trace.unlink(),
    "removed with its folder": lambda trace: shutil.rmtree(trace.parent),
    "removed by NFS": lambda trace: trace.rename(trace.with_name(".nfs0001")),
    "truncated": lambda trace: os.truncate(trace, 0),
    "truncated in part": lambda trace: os.truncate(trace, 100),
}


@pytest.mark.parametrize("cap", [None, "10M"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_live_trace_that_is_lost_goes_on_in_a_file_that_reads_alone(start, loss, cap):
    worker = start(CUTRACE_QUIET=0, CUTRACE_MAX_SIZE=cap).do("leak 7", "range epoch", "launch 30")
    (trace,) = worker.folder.iterdir()
    eventually(
        lambda: (
            cutrace("dump", "-", input=trace.read_bytes(), errors=None).stdout.count(
                b"cuLaunchKernel"
            )
            == 30
        )
    )
    LOSSES[loss](trace)
    trouble, closing = worker.do("launch 500", "leak 2").finish().splitlines()
    assert f"was {loss.split()[0]} while it was being written" in trouble
    (trace,) = re.findall(r"wrote (.*): .* from before a file was lost", closing)
    report = cutrace_json("report", trace)
    assert (launches(report), report["leaked_bytes"], report["processes"][0]["complete"]) == (
        530,
        9,
        True,
    )
    assert len(cutrace_json("dump", "--name", "cuLaunchKernel", trace)["calls"]) >= 500
    assert len(list(worker.folder.glob("*.pftrace"))) == 1 + (loss == "truncated in part")


def test_a_truncation_just_before_a_write_leaves_no_hole(start):
    worker = start(preload=BAD_STORAGE, DISK_TRUNCATES_AT_SECOND_WRITE=1).do("launch 30")
    assert "was truncated" in worker.finish()
    assert launches(worker.read("report")) == 30


def test_a_kill_after_a_truncation_is_recovered(start):
    worker = start().do("launch 30")
    (trace,) = worker.folder.iterdir()
    os.truncate(trace, 0)
    eventually(lambda: folder_size(worker.folder))
    worker.do("launch 12").murder()
    assert cutrace("recover", worker.folder).returncode == 0
    assert launches(worker.read("report")) == 42


def test_a_live_trace_that_is_moved_goes_by_its_new_name(start):
    worker = start(CUTRACE_QUIET=0).do("launch 30")
    moved = next(worker.folder.iterdir()).rename(worker.folder / "moved.pftrace")
    assert worker.do("launch 12").finish().startswith(f"cutrace: wrote {moved}: ")
    assert len(worker.read("dump", "--name", "cuLaunchKernel")["calls"]) == 42


@pytest.mark.parametrize("compression", ["zstd", "none"])
def test_the_cap_holds_and_each_segment_knows_the_whole_run(start, compression):
    worker = start(CUTRACE_MAX_SIZE="256K", CUTRACE_CALLS="all", CUTRACE_COMPRESS=compression)
    worker.do("leak 4321", "range epoch", "spin 3600000", "sync_elsewhere")
    for _ in range(30):
        worker.do("launch 5000")
        assert (folder_size(worker.folder) or 0) <= 256 << 10
    worker.do("launch 50000").murder()
    assert cutrace("recover").returncode == 0
    assert 128 << 10 < folder_size(worker.folder) <= 256 << 10

    segments = sorted(worker.folder.iterdir())
    assert not segments[0].name.endswith(".000001.pftrace")
    for order in (segments, segments[::-1], segments[-1:]):
        report = cutrace_json("report", *order)
        assert (len(report["processes"]), launches(report), report["unfinished"]) == (1, 200_001, 1)
        assert counts(report["kernels"]) == {"empty": 200_000, "sleep": 1}
        assert counts(report["ranges"]) == {"epoch": 1}
    listed = len(worker.read("dump", "--name", "cuLaunchKernel")["calls"])
    assert listed + worker.read("report")["kernels"][0]["unrecorded"] in (200_000, 200_001)
    for segment in segments:
        row = cutrace_json("leaks", segment)["leaks"][0]
        assert (row["bytes"], row["count"], row["stack"][0]["function"]) == (4321, 1, "leak")
    assert worker.read("leaks")["leaked_bytes"] == 4321
    assert "follows a gap" in cutrace("report", segments[0], segments[-1]).stderr


@pytest.mark.parametrize("seed", range(KILLS // 2))
def test_a_kill_during_rotation_keeps_the_newest_calls_exactly_once(tmp_path, seed):
    tally = tmp_path / "returned"
    tally.write_bytes(bytes(4096))
    command = [PROGRAMS / "linked", "runs_until_killed", tally, LANES, 30]
    env = {"CUTRACE_CALLS": "all", "CUTRACE_MAX_SIZE": "96K"}
    with Worker(tmp_path / "traces", command, **env) as worker:
        assert worker.stdout.readline() == "done\n"
        time.sleep(0.05 + 0.2 * random.Random(seed).random())
        worker.murder()
    returned = sum(struct.unpack_from(f"{LANES}I", tally.read_bytes()))
    before = launches(worker.read("report"))
    assert cutrace("recover", worker.folder).returncode == 0
    assert returned <= launches(worker.read("report")) == before <= returned + LANES
    assert folder_size(worker.folder) <= 96 << 10
    for calls in numbers_by_lane(worker.folder).values():
        assert len({number for number, _ in calls}) == len(calls)


def test_a_segment_that_a_kill_left_empty_is_passed_over(start):
    worker = start(CUTRACE_MAX_SIZE="1M").do("launch 5")
    worker.murder()
    (first,) = worker.folder.iterdir()
    first.with_name(first.name.replace(".000001.", ".000002.")).touch()
    assert launches(worker.read("report")) == 5
    assert (cutrace("recover", worker.folder).returncode, [*worker.folder.iterdir()]) == (
        0,
        [first],
    )


def test_a_blocked_call_reaches_the_file_while_it_is_blocked(start):
    worker = start(CUTRACE_RINGS="none", CUTRACE_START="manual").do("spin 3600000")
    worker.send("sync")
    (call,) = eventually(lambda: worker.read("hang")["processes"][0]["in_flight"])
    assert (call["call"], call["stack"][0]["function"]) == (
        "cuStreamSynchronize",
        "wait_for_stream",
    )
