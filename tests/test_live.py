"""Windows, ranks, and the verbs that watch and steer running processes."""

import json
import os
import shutil
import sys
import time

import conda
import pytest
from harness import (
    BUILD,
    PROGRAMS,
    ROOT,
    counts,
    cutrace,
    cutrace_json,
    execute,
    marked_line,
)
from worker import eventually, pictures_of_top

SOURCE = ROOT / "tests/programs/recorder.c"
COLLECTIVE = "ncclDevKernel_AllReduce"


def listed_and_counted(worker):
    listed = worker.read("dump", "--name", "cuLaunchKernel")["calls"]
    return len(listed), counts(worker.read("report")["calls"])["cuLaunchKernel"]


def steer(*arguments):
    done = cutrace(*arguments)
    assert done.returncode == 0, done.stderr


def test_the_profiler_calls_make_exact_windows(start):
    worker = start(CUTRACE_START="Profiler", CUTRACE_QUIET=0).do("leak 7", "launch 100")
    for _ in range(3):
        worker.do("profiler start", "launch 10", "sync", "profiler stop", "launch 1000")
    assert "while recording was off" in worker.do("getters 9000").finish()
    assert listed_and_counted(worker) == (30, 3130)
    report = worker.read("report")
    (kernel,) = report["kernels"]
    assert (kernel["count"], kernel["unrecorded"], kernel["timed"]) == (3130, 3100, 30)
    assert (counts(report["calls"])["cuCtxGetDevice"], report["dropped"]) == (9000, 0)
    assert worker.read("leaks")["leaks"][0]["stack"][0]["line"] == marked_line(SOURCE, "leak")


def test_the_profiler_calls_do_nothing_by_default(start):
    worker = start().do("profiler stop", "launch 5")
    worker.finish()
    assert listed_and_counted(worker) == (5, 5)


def test_a_delay_and_a_duration(start):
    def is_recording():
        return cutrace_json("top", "--interval", "50ms")["processes"][0]["recording"]

    worker = start(CUTRACE_START="2s", CUTRACE_DURATION="2s").do("launch 1")
    eventually(is_recording)
    worker.do("launch 20")
    eventually(lambda: not is_recording())
    worker.do("launch 300").finish()
    assert listed_and_counted(worker) == (20, 321)


def test_start_stop_and_snapshot(start, tmp_path):
    worker = start(CUTRACE_START="manual").do("leak 5", "launch 1")
    steer("start", worker.pid)
    worker.do("launch 20")
    steer("stop", os.getpid())
    worker.do("launch 300")
    steer("snapshot", "-o", tmp_path / "now.pftrace", worker.pid)
    steer("start", "--all", "--duration", "50ms")
    time.sleep(0.1)
    worker.do("launch 4000", "leak 5").murder()
    assert listed_and_counted(worker) == (20, 4321)
    then = cutrace_json("report", tmp_path / "now.pftrace")
    assert (counts(then["kernels"]), then["leaked_bytes"]) == ({"empty": 321}, 5)
    assert then["processes"][0]["ending"] == "running"


def test_the_cap_keeps_the_newest_call_whichever_thread_made_it(run):
    traced = run.traced("linked", "first_thread_calls_last", 20000, env={"CUTRACE_MAX_SIZE": "64K"})
    assert traced.report()["unrecorded"] > 0
    assert traced.calls()[-1]["name"] == "cuCtxSynchronize"


def test_a_snapshot_of_segments_is_one_file_and_overwrites_nothing(start, tmp_path):
    worker = start(CUTRACE_MAX_SIZE="128K", CUTRACE_CALLS="all").do("leak 5", "launch 100000")
    for _ in range(2):
        steer("snapshot", "--all", "-o", f"{tmp_path}/saved/")
    first, second = sorted((tmp_path / "saved").iterdir())
    for snapshot in (first, second):
        report = cutrace_json("report", snapshot)
        assert (counts(report["kernels"]), len(report["processes"])) == ({"empty": 100_000}, 1)
    assert cutrace("snapshot", "-o", first, worker.pid).returncode == 1


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["start"], 2, "give process ids"),
        (["stop", "train.py"], 2, "is not a process id"),
        (["start", "--duration", "5", 1], 2, "give a number and a unit"),
        (["stop", 999_999_999], 1, "does not exist"),
        (["snapshot", 1], 1, "has no ring"),
        (["start", "--all"], 1, "none of your processes"),
        (["hang"], 2, "none of your processes"),
        (["top", "--json", "--prometheus"], 2, "only one"),
        (["run", "--ranks", "3-1", "true"], 2, "such as 0,8-15"),
        (["run", "--max-size", "1K", "true"], 2, "at least 64K"),
        (["run", "--start", "5", "true"], 2, "a delay such as"),
        (["run", "--rings", "here", "true"], 2, "full path"),
    ],
)
def test_bad_use(arguments, status, words):
    done = cutrace(*arguments)
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr


def test_another_users_ring_is_left_alone_and_no_socket_is_open(start, rings):
    worker = start().do("launch 1")
    links = [
        os.readlink(f"/proc/{worker.pid}/task/{thread}/fd/{fd}")
        for thread in os.listdir(f"/proc/{worker.pid}/task")
        for fd in os.listdir(f"/proc/{worker.pid}/task/{thread}/fd")
        if int(fd) > 2 and os.path.exists(f"/proc/{worker.pid}/task/{thread}/fd/{fd}")
    ]
    assert links
    assert not any(link.startswith("socket:") for link in links)
    (ring,) = rings.iterdir()
    assert ring.stat().st_mode & 0o077 == 0
    if os.geteuid() == 0:
        os.chown(ring, 12345, -1)
        assert cutrace_json("top")["processes"] == []
        assert cutrace("stop", worker.pid).returncode == 1


@pytest.mark.parametrize(
    "variable", ["RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"]
)
def test_only_the_listed_ranks_are_traced(start, variable):
    env = {"CUTRACE_RANKS": " 0, 8 - 9", "CUTRACE_OUTPUT": "rank-%r"}
    workers = [start(**env, **{variable: rank}).do("launch 3") for rank in (0, 1, 8, 9, 10)]
    assert [len(os.listdir(f"/proc/{worker.pid}/task")) for worker in workers[1::3]] == [1, 1]
    assert [worker.finish() for worker in workers] == [""] * 5
    processes = workers[0].read("report")["processes"]
    assert [(p["rank"], os.path.basename(p["path"])) for p in processes] == [
        (rank, f"rank-{rank}.pftrace") for rank in (0, 8, 9)
    ]


@pytest.mark.parametrize(
    "words",
    [("loader", "shows_whose_functions_it_got"), ("linked", "counts_calls_that_are_not_its_own")],
    ids=" ".join,
)
def test_a_rank_that_is_left_out_is_as_if_nothing_were_preloaded(run, words):
    env = {"CUTRACE_RANKS": 0, "RANK": 1, "CUTRACE_QUIET": 0, "CUTRACE_GPU": "wrong"}
    assert run.same(*words, env=env).traces == []


@pytest.mark.parametrize("variable", ["SLURM_PROCID", "RANK"])
@pytest.mark.parametrize("command", [["torchrun"], ["-u", "-m", "torch.distributed.run"]], ids=len)
def test_a_launcher_does_not_take_its_nodes_number_for_a_rank(run, tmp_path, variable, command):
    (tmp_path / "torch/distributed").mkdir(parents=True)
    for name in ("torchrun", "torch/distributed/run.py"):
        (tmp_path / name).write_text(
            "import ctypes, os, subprocess\n"
            "ctypes.CDLL('libcuda.so.1').cuInit(0)\n"
            "env = os.environ | {'RANK': '0'}\n"
            f"subprocess.run(['{PROGRAMS}/linked', 'mark', '1'], env=env)\n"
        )
    words = [tmp_path / word if word == "torchrun" else word for word in command]
    env = {variable: 0, "CUTRACE_OUTPUT": "rank-%r", "PYTHONPATH": tmp_path}
    traces = run.traced(sys.executable, "-B", *words, env=env).traces
    assert {trace.stem: counts(cutrace_json("report", trace)["calls"]) for trace in traces} == {
        "rank-none": {"cuInit": 1},
        "rank-0": {"cuDriverGetVersion": 1},
    }


@pytest.mark.parametrize("cap", [None, "64K"])
def test_processes_with_one_name_never_share_a_file(start, cap):
    workers = [start(CUTRACE_OUTPUT="same", CUTRACE_MAX_SIZE=cap) for _ in range(6)]
    for worker in workers:
        worker.send("launch 20000")
    for worker in workers:
        worker.finish()
    report = workers[0].read("report")
    assert (len(report["processes"]), counts(report["kernels"])) == (6, {"empty": 120_000})


def test_top(start, tmp_path):
    training = start(RANK=0).do("train")
    stuck = start(RANK=1, CUTRACE_START="manual").do("leak 77", "launch 5", "spin 3600000")
    stuck.send("sync")
    eventually(lambda: cutrace_json("top", "--interval", "50ms")["processes"][1]["in_flight"])
    busy, idle = cutrace_json("top")["processes"]
    assert [(p["pid"], p["recording"]) for p in (busy, idle)] == [
        (training.pid, True),
        (stuck.pid, False),
    ]
    # Each step is a launch of at least 2 ms, an allocation of 1,000 bytes, and two more calls.
    steps = busy["launches_per_second"]
    assert busy["calls_per_second"] == pytest.approx(4 * steps, abs=8)
    assert busy["stacks"][0]["bytes_per_second"] == pytest.approx(1000 * steps, rel=0.1)
    assert steps * 0.0019 <= busy["devices"][0]["busy_share"] <= 1
    assert (busy["kernels"][0]["name"], busy["stacks"][0]["place"]) == ("sleep", "leak")
    (line,) = busy["lines"]
    assert (line["place"], line["busy_share"]) == ("gpu_launch", busy["kernels"][0]["busy_share"])
    assert (idle["calls_per_second"], idle["launches"], idle["device_bytes"]) == (0, 6, 77)
    assert [call["call"] for call in idle["in_flight"]] == ["cuStreamSynchronize"]

    text = cutrace("top", "--once", "--interval", "50ms").stdout
    assert "cuStreamSynchronize" in text
    assert max(map(len, text.splitlines())) <= 100

    metrics = tmp_path / "cutrace.prom"
    steer("top", "--prometheus", "--interval", "50ms", "-o", metrics)
    promtool = shutil.which("promtool") or BUILD / "prometheus/usr/bin/promtool"
    if not os.path.exists(promtool):
        pytest.skip("needs promtool")
    done = execute([promtool, "check", "metrics"], input=metrics.read_text())
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    (line,) = (x for x in metrics.read_text().splitlines() if f'flight{{pid="{stuck.pid}"' in x)
    assert line.endswith('rank="1"} 1')


def test_top_keeps_refreshing_on_a_terminal(start):
    worker = start().do("launch 1")
    assert [f" {worker.pid} " in picture for picture in pictures_of_top(3)] == [True] * 3


def state_of(*arguments):
    (process,) = cutrace_json("hang", *arguments)["processes"]
    return process


def test_hang_names_the_call_its_stack_and_the_running_kernel(start):
    worker = start().do("range step", "launch 5", "sync", "spin 3600000", "launch 5")
    worker.send("sync")

    def is_known():
        process = state_of(worker.pid)
        return (
            any(call["stack"] for call in process["in_flight"])
            and process["streams"][0]["state"] == "running"
        )

    eventually(is_known)
    text = cutrace("hang").stdout
    assert "is still running sleep" in text
    assert f"wait_for_stream  at {SOURCE}:{marked_line(SOURCE, 'wait')}" in text
    live = state_of(worker.pid)
    worker.murder()
    steer("recover")
    for process in (live, state_of(worker.folder)):
        (call,), (stream,) = process["in_flight"], process["streams"]
        assert (call["call"], call["range"]) == ("cuStreamSynchronize", "step")
        assert call["age_ns"] >= 5e8
        assert (stream["first"], stream["operations"], stream["state"]) == ("sleep", 1, "running")


def test_hang_gives_a_range_where_nothing_was_timed(start):
    worker = start(CUTRACE_GPU="off").do("launch 9", "sync", "launch 2", "stuck_collective")
    worker.do("spin 1").send("sync")
    (stream,) = eventually(lambda: (p := state_of(worker.pid))["in_flight"] and p["streams"])
    assert (stream["first"], stream["last"], stream["operations"]) == ("empty", "sleep", 4)
    assert (stream["state"], stream["first_collective"]) == ("unfinished", COLLECTIVE)


@pytest.mark.parametrize("when", ["now", "manual"])
def test_hang_says_when_the_wait_is_outside_cuda(start, when):
    worker = start(CUTRACE_START=when).do("launch 3", "sync")
    process = state_of(worker.pid)
    assert (process["in_flight"], process["streams"]) == ([], [])
    assert [thread["last_call"] for thread in process["threads"]] == ["cuStreamSynchronize"]
    assert "the wait is outside CUDA" in cutrace("hang", worker.pid).stdout


def test_hang_shows_the_python_line_of_a_blocked_call(start):
    python = conda.install("python-3.12") / "bin/python3"
    script = ROOT / "tests/stacks/blocks.py"
    worker = start(command=[python, script]).do("begin")

    def python_lines():
        stacks = [call["stack"] for call in state_of(worker.pid)["in_flight"] if call["stack"]]
        return len(stacks) == 2 and {
            tuple(frame["line"] for frame in stack if frame["user"]) for stack in stacks
        }

    wait = marked_line(script, "wait")
    assert eventually(python_lines) == {(wait,), (wait, marked_line(script, "main"))}


def test_of_64_ranks_hang_names_the_one_that_skipped_a_collective(start):
    workers = [start(RANK=rank) for rank in range(64)]
    for rank, worker in enumerate(workers):
        worker.do(f"collectives {8 if rank == 41 else 9}", "stuck_collective").send("sync")

    def settled():
        groups = workers[0].read("hang")["groups"]
        return len(groups) == 2 and all(" at " in group["state"] for group in groups)

    eventually(settled)
    live = cutrace_json("hang")
    for worker in workers:
        worker.murder()
    for hang in (live, workers[0].read("hang")):
        assert hang["odd_ranks"] == [41]
        assert [(len(g["processes"]), g["collectives"]) for g in hang["groups"]] == [
            (63, 10),
            (1, 9),
        ]
    text = cutrace("hang", workers[0].folder).stdout
    assert text.startswith("The odd one out is rank 41: it launched 9 NCCL kernels where the oth")
    assert "ranks 0-40, 42-63" in text


def test_hang_names_the_rank_that_waits_elsewhere(start):
    workers = [start(RANK=rank).do("spin 3600000") for rank in range(3)]
    for worker in workers[::2]:
        worker.send("sync")
    eventually(lambda: json.loads(cutrace("hang", "--json").stdout)["odd_ranks"] == [1])


def test_a_launcher_or_a_data_loader_is_never_the_odd_one_out(start):
    env = {"CUTRACE_OUTPUT": "rank-%r"}
    launcher = start(**env).do("getters 1")
    for rank in range(4):
        worker = start(RANK=rank, **env).do("stuck_collective" if rank != 2 else "getters 1")
        worker.send("sync" if rank != 2 else "getters 1")
    for _ in range(5):
        start(RANK=0, **env).do("getters 1")
    eventually(lambda: json.dumps(launcher.read("hang")).count("recorder.c:") == 4)
    hang = launcher.read("hang")
    assert hang["odd_ranks"] == [2]
    groups = [(len(group["processes"]), group["bystander"]) for group in hang["groups"]]
    assert groups == [(3, False), (1, False), (6, True)]
    assert hang["processes"][0]["path"].endswith("rank-none.pftrace")


def test_a_wait_for_the_context_proves_that_its_only_busy_stream_is_stuck(start):
    worker = start(CUTRACE_GPU="off").do("launch 2", "spin 3600000")
    assert [stream["state"] for stream in state_of(worker.pid)["streams"]] == ["unknown"]
    worker.send("sync_context")
    (stream,) = eventually(lambda: (p := state_of(worker.pid))["in_flight"] and p["streams"])
    assert (stream["state"], stream["last"]) == ("unfinished", "sleep")


def test_top_counts_a_kernel_that_outlasts_the_interval(start):
    worker = start().do("launch 5", "sync", "spin 3600000")
    eventually(lambda: state_of(worker.pid)["streams"][0]["state"] == "running")
    (process,) = cutrace_json("top", "--interval", "50ms")["processes"]
    assert process["devices"] == [{"device": 0, "busy_share": 1}]
    assert (process["kernels"][0]["name"], process["kernels"][0]["busy_share"]) == ("sleep", 1)


def test_a_long_kernel_is_forgotten_when_it_ends(start):
    start().do("spin 1500", "sync")
    eventually(lambda: cutrace_json("top")["processes"][0]["devices"][0]["busy_share"] == 0)


def test_top_shows_only_the_processes_that_it_is_given(start):
    first, second, _ = (start().do("launch 1") for _ in range(3))
    shown = cutrace_json("top", "--interval=50ms", first.pid, second.pid, first.pid)["processes"]
    assert [process["pid"] for process in shown] == [first.pid, second.pid]
    second.finish()
    done = cutrace("top", second.pid)
    assert (done.returncode, done.stdout, "does not exist" in done.stderr) == (1, "", True)
    assert cutrace("top", "python").returncode == 2
