"""Each hazard to a traced program. Runner.same() compares a traced run with a bare one."""

import os
import sys

import pytest
from harness import LIBRARY, PROGRAMS, counts, cutrace, cutrace_json

MARK = "cuDriverGetVersion"
# The second has no close_range, and the third refuses unshare too.
KERNELS = ["new_kernel", "old_kernel", "sandbox"]
BAD_STORAGE = [LIBRARY, PROGRAMS / "libbad_storage.so"]


def marks_by_trace(traced):
    reports = [cutrace_json("report", trace) for trace in traced.traces]
    assert all(report["processes"][0]["complete"] for report in reports)
    return sorted(counts(report["calls"])[MARK] for report in reports)


def test_a_process_without_cuda_gets_no_thread_file_or_output(run):
    env = {"CUTRACE_QUIET": 0, "CUTRACE_CALLS": "wrong", "CUTRACE_OUTPUT": "new/folder/"}
    traced = run.same("linked", "no_cuda", env=env)
    assert 'task") = 1' in traced.stdout
    assert list(traced.folder.iterdir()) == []


def test_a_shell_pipeline_is_left_alone(run):
    traced = run.same("/bin/sh", "-c", "echo b a | tr ' ' '\\n' | sort; exit 3", status=3)
    assert (traced.stdout, traced.traces) == ("a\nb\n", [])


def test_python_with_ctypes_and_multiprocessing(run):
    script = (
        "import ctypes, multiprocessing\n"
        "cuda = ctypes.CDLL('libcuda.so.1')\n"
        "call = lambda: cuda.cuDriverGetVersion(ctypes.byref(ctypes.c_int()))\n"
        "print(call(), hasattr(cuda, 'cuMemAlloc_v9'), hasattr(ctypes.CDLL(None), 'cuInit'))\n"
        "child = multiprocessing.get_context('fork').Process(target=lambda: (call(), call()))\n"
        "child.start(); child.join(); print(child.exitcode)\n"
    )
    traced = run.same(sys.executable, "-Wignore", "-c", script)
    assert traced.stdout == "0 False False\n0\n"
    assert marks_by_trace(traced) == [1, 2]


@pytest.mark.parametrize("output", [None, "/proc/nowhere/"])
def test_errno_is_kept(run, output):
    traced = run.same("linked", "keeps_errno", env={"CUTRACE_OUTPUT": output}, warns=bool(output))
    assert traced.stdout == "changes = 0\n"


def test_signals_go_where_the_program_expects(run):
    assert "received = 15" in run.same("linked", "waits_for_signal").stdout


@pytest.mark.parametrize("others", [[], [PROGRAMS / "libinterrupted_loader.so"]], ids=len)
def test_calls_from_a_signal_handler_are_all_counted(run, others):
    traced = run.traced("linked", "calls_in_handler", preload=[LIBRARY, *others])
    launches, handler_calls = map(int, traced.stdout.split())
    report = traced.report()
    calls = counts(report["calls"])
    assert (calls["cuLaunchKernel"], calls["cuStreamDestroy"]) == (launches, handler_calls)
    assert report["unfinished"] == 0


def test_a_closed_stderr_pipe_raises_no_signal(run):
    reader, writer = os.pipe()
    os.close(reader)
    options = {"capture_output": False, "stderr": writer, "env": {"CUTRACE_QUIET": 0}}
    assert run.traced("linked", "mark", 1, **options).returncode == 0
    os.close(writer)


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_descriptor_shows(run, kernel):
    assert run.same("linked", "counts_descriptors", kernel).counts()["cuInit"] == 1


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_descriptor_is_kept_open(run, kernel):
    assert run.same("linked", "closes_pipe", kernel).stdout.endswith("= 0\n")


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_program_churns_descriptors_while_segments_rotate(run, kernel):
    traced = run.same("linked", "churns_descriptors", kernel, env={"CUTRACE_MAX_SIZE": "64K"})
    assert traced.stdout == "surprises = 0\n"
    assert (traced.folder / "own-file").read_bytes() == b""
    assert not traced.traces[0].name.endswith(".000001.pftrace")
    assert traced.report()["processes"][0]["complete"]


@pytest.mark.parametrize("kernel", ["new", "old"])
def test_the_program_closes_and_reuses_every_descriptor(run, kernel):
    traced = run.same("linked", "reuses_descriptors", kernel, env={"CUTRACE_QUIET": 0})
    assert (traced.folder / "own-file").read_bytes() == b""
    assert traced.counts()["cuLaunchKernel"] == 2


def test_the_trace_stays_in_the_starting_folder(run):
    traced = run.same("linked", "changes_surroundings", env={"CUTRACE_OUTPUT": "here"})
    assert traced.traces == [traced.folder / "here.pftrace"]


@pytest.mark.parametrize("way", ["exit", "_exit", "_Exit", "quick_exit"])
def test_every_way_to_exit_completes_the_trace(run, way):
    assert marks_by_trace(run.same("linked", "ends", way, status=7)) == [3]


def test_exit_from_a_signal_handler(run):
    assert marks_by_trace(run.same("linked", "exits_in_handler", status=14)) == [1]


@pytest.mark.parametrize("way", ["fork", "raw"])
def test_a_forked_child_gets_its_own_trace_only_if_it_calls(run, way):
    traced = run.same("linked", "forks", way)
    assert marks_by_trace(traced) == [3, 5]
    assert len({process["pid"] for process in traced.report()["processes"]}) == 2


@pytest.mark.parametrize(("way", "traces"), [("fork", 2), ("raw", 1)])
def test_a_forked_child_is_not_stuck_on_a_loaders_lock_that_cutrace_took(run, way, traces):
    traced = run.traced("busy_loader", "makes_child", way)
    assert (traced.stdout, len(traced.traces)) == ("status = 0\n", traces)
    assert ("not tracing a child" in traced.stderr) == (way == "raw")


def test_fork_and_exit_while_another_thread_calls(run):
    traced = run.same("linked", "forks_and_exits_while_busy")
    assert (len(traced.traces), traced.counts()[MARK]) == (21, 20)


@pytest.mark.parametrize("way", ["execv", "execle"])
def test_an_executed_program_gets_its_own_trace(run, way):
    assert marks_by_trace(run.same("linked", "execs", way)) == [3, 5]


@pytest.mark.parametrize("way", ["exec", "exit", "_exit"])
def test_a_forked_process_that_ends_while_others_call_leaves_a_whole_trace(run, rings, way):
    options = {"preload": BAD_STORAGE, "env": {"DISK_WRITES_IN_HALVES": 1}}
    traced = run.traced("linked", "ends_while_others_call", way, 20, **options)
    assert (traced.stdout, list(rings.iterdir())) == ("status = 0\n" * 20, [])
    assert [process["complete"] for process in traced.report()["processes"]] == [True] * 20
    assert cutrace("report", traced.folder).stderr == ""


def test_a_forked_process_whose_last_flush_takes_long_leaves_a_whole_trace(run):
    env = {"DISK_WRITES_IN_HALVES": 1, "DISK_DELAY_MS": 3300, "CUTRACE_CALLS": "all"}
    env["MAIN_THREAD_IS_LATE"] = 1
    traced = run.traced("linked", "ends_while_others_call", "exec", 1, preload=BAD_STORAGE, env=env)
    assert cutrace("report", traced.folder).stderr == ""


def test_a_daemon_that_forks_leaves_no_ring(run, rings):
    assert marks_by_trace(run.same("linked", "becomes_daemon")) == [2, 5]
    assert list(rings.iterdir()) == []


def test_spawned_children_leave_the_parents_trace_alone(run):
    assert marks_by_trace(run.same("linked", "spawns")) == [3, 5]


def test_the_process_ends_with_its_own_last_thread(run):
    traced = run.same("linked", "main_thread_exits")
    assert traced.stdout == "last thread\nexit handler\n"
    assert marks_by_trace(traced) == [7]


def test_only_short_lived_threads_call(run):
    traced = run.same("linked", "main_never_calls")
    assert traced.counts()["cuLaunchKernel"] == 1000
    assert traced.report()["processes"][0]["complete"]


def test_brief_threads_do_not_wait_for_the_disk(run):
    """A thread that waited would have had the trace completed, and that leaves a mark."""
    completion_mark = b"\x0a\x06\xca\xa1\x05\x02\x20\x01"
    options = {"preload": BAD_STORAGE, "env": {"DISK_DELAY_MS": 1}}
    traced = run.traced("linked", "calls_only_on_brief_threads", 50, **options)
    assert marks_by_trace(traced) == [50]
    assert traced.trace.read_bytes().count(completion_mark) == 1


def test_more_brief_threads_than_queues_lose_nothing_if_all_calls_are_wanted(run):
    options = {"preload": BAD_STORAGE, "env": {"DISK_DELAY_MS": 1, "CUTRACE_CALLS": "all"}}
    report = run.traced("linked", "calls_only_on_brief_threads", 4500, **options).report()
    assert (report["total_calls"], report["dropped"]) == (4500, 0)


def test_the_process_ends_with_a_last_thread_that_never_called(run):
    traced = run.same("linked", "main_thread_exits_without_calls")
    assert (traced.stdout, marks_by_trace(traced)) == ("last thread\n", [1])


def test_a_call_is_no_cancellation_point(run):
    traced = run.same("linked", "cancelled_thread", env={"CUTRACE_NOTHING": 1}, warns=True)
    assert traced.stdout == "progress = 1\n"
    assert marks_by_trace(traced) == [3]


def test_nested_calls_longjmp_and_unwinding(run):
    traced = run.same("linked", "leaves_calls")
    assert "unwound through the call" in traced.stdout
    outer, *left, last = traced.calls("--name", "cuOccupancy*")
    inner = traced.call(MARK)
    assert outer["start_ns"] <= inner["start_ns"] <= outer["start_ns"] + outer["duration_ns"]
    assert outer["result"] == last["result"] == "CUDA_SUCCESS"
    assert [call["result"] for call in left] == [None] * 41


def test_calls_before_the_constructor_and_after_the_last_handler(run):
    traced = run.same("linked", "mark", 1, preload=[LIBRARY, PROGRAMS / "libearly_late.so"])
    assert "last: 4" in traced.stdout
    calls = traced.counts()
    assert (calls[MARK], calls["cuCtxSynchronize"], calls["cuDeviceGetCount"]) == (1301, 1, 300)


def test_small_stacks(run):
    assert run.same("linked", "small_stacks").counts()["cuMemGetAttribute"] == 1


@pytest.mark.parametrize(
    "scenario", ["work", "every_kind", "callback_kinds", "annotates", "decoding"]
)
def test_a_thread_needs_little_more_stack(run, scenario):
    """The smallest thread has 16 KiB, of which glibc and the program need their share."""
    env = {
        "CUTRACE_STACKS": "all",
        "CUTRACE_ARGS": "kernel",
        "CUTRACE_NOTHING": 1,
        "LD_BIND_NOW": 1,
    }
    traced = run.traced("linked", "measures_stack", scenario, "keep", env=env)
    assert traced.returncode == 0, traced.stdout
    assert 0 < int(traced.stderr.split()[-1]) < 8192


def test_cutrace_neither_initialises_the_driver_nor_makes_a_context(run):
    assert run.same("linked", "no_context").stdout.endswith('sim_calls("cuCtxCreate_v2") = 1\n')


def test_callbacks_and_a_device_error(run):
    traced = run.same("linked", "callbacks")
    assert "refusals = 1\nstatus = 719\n" in traced.stdout
    refused = traced.call("cuCtxGetDevice")
    assert refused["result"] == "CUDA_ERROR_NOT_PERMITTED"
    assert refused["tid"] != refused["pid"]


def test_the_simulated_driver_enforces_the_rules_of_capture(run):
    lines = run.same("linked", "capture_rules").stdout.splitlines()
    assert [int(line.split()[-1]) for line in lines] == [900, 901, 906, 901, 901]
