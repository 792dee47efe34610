"""A call is recorded alike, whether or not it takes the short cut."""

import pytest
from harness import PROGRAMS, counts
from worker import eventually

FORMS, REPEATS = 18, 70
ADDRESSES = ("f", "hStream", "attrs")
# Timing every operation sends each launch the long way.
SHORT, LONG = {"CUTRACE_GPU": "off"}, {"CUTRACE_GPU": "all"}
STOPPED = {"CUTRACE_START": "manual"}


def launches(run, env):
    traced = run.same("linked", "launch_forms", env=env)
    calls = [call for call in traced.calls() if call["category"] == "launch"]
    for call in calls:
        for key in ADDRESSES:
            if str(call["args"].get(key)).startswith("0x"):
                call["args"][key] = call["args"][key] != "0x0"
    return [(call["symbol"], call["result"], call["args"]) for call in calls]


def test_both_ways_give_the_same_records(run):
    short = launches(run, SHORT)
    assert short == launches(run, LONG)
    assert short[: FORMS * REPEATS] == short[:FORMS] * REPEATS
    assert short[FORMS * REPEATS][2] == {**short[0][2], "captured": True}
    priorities = [[v for k, v in args.items() if k.endswith("priority")] for _, _, args in short]
    assert priorities[3:15] == [list(range(100, 100 + n)) for n in (*range(9), 8, 1, 2)]
    assert short[15][2]["attrs"] == "(unreadable)"


@pytest.mark.parametrize(("stacks", "results"), [("auto", 2), ("launch", FORMS)])
def test_a_short_cut_keeps_the_callers_stack(run, stacks, results):
    traced = run.traced("linked", "launch_forms", env={**SHORT, "CUTRACE_STACKS": stacks})
    calls = [call for call in traced.calls("--stacks") if call["category"] == "launch"]
    chosen = [c for c in calls if stacks == "launch" or c["result"] != "CUDA_SUCCESS"]
    assert len(chosen) == 2 * REPEATS * results
    assert {c["stack"][0]["file"].rpartition("/")[2] for c in chosen} == {"short_cuts.c"}


def test_streams_are_asked_about_only_while_a_capture_is_open(run):
    traced = run.traced("linked", "captures_overlap", env=SHORT)
    assert traced.stdout.split() == [str(REPEATS), str(REPEATS), "0"]
    (kernel,) = traced.report()["kernels"]
    assert (counts([kernel]), kernel["captured"]) == ({"empty": REPEATS}, 2 * REPEATS)


@pytest.mark.parametrize("env", [{}, {"CUTRACE_GRAPHS": "counts"}, SHORT], ids=str)
def test_both_ways_give_the_same_updates_of_a_node(run, env):
    def updates(**more):
        traced = run.same("linked", "update_forms", REPEATS, env=env | more)
        calls = traced.calls("--name", "cuGraphExecKernelNodeSetParams")
        plain = [{k: v for k, v in c["args"].items() if "0x" not in str(v)} for c in calls]
        return [(call["result"], args) for call, args in zip(calls, plain, strict=True)]

    short = updates()
    assert short == [first for first in short[::REPEATS] for _ in range(REPEATS)]
    assert [
        (args.get("kernel"), args.get("nodeParams.gridDimX")) for _, args in short[::REPEATS]
    ] == [*(("empty", 5), ("sleep", 5), ("sleep", 6), ("empty", 7), ("sleep", 0), (None, None))]
    # Reading a kernel's arguments sends each the long way.
    for (result, args), (long_result, long_args) in zip(
        short, updates(CUTRACE_ARGS="kernel"), strict=True
    ):
        assert result == long_result
        assert args.items() <= long_args.items()


def interrupted(run, event):
    traced = run.same("linked", "launch_is_interrupted", event, env=SHORT)
    calls = [call for call in traced.calls("--stacks") if call["category"] == "launch"]
    (outer,) = (call for call in calls if call["args"]["gridDimX"] == 77)
    assert (outer["result"], outer["args"]["kernel"]) == ("CUDA_SUCCESS", "empty")
    return outer, [call for call in calls if call is not outer]


def test_a_slow_launch_gets_its_stack(run):
    outer, _ = interrupted(run, "slow")
    assert outer["duration_ns"] > 40_000_000
    assert outer["stack"][0]["function"] == "scenario_launch_is_interrupted"


def test_launches_inside_a_launch(run):
    outer, others = interrupted(run, "nested")
    inside = [c for c in others if 0 < c["start_ns"] - outer["start_ns"] < outer["duration_ns"]]
    assert len(inside) == REPEATS


@pytest.mark.parametrize("how", ["fork", "raw"])
def test_a_fork_inside_a_launch_leaves_the_parents_records_alone(run, how):
    outer, others = interrupted(run, how)
    assert [call["pid"] == outer["pid"] for call in others].count(True) == 3
    assert len(others) == 4


def counted(traced):
    report = traced.report()
    tables = [counts(report[table]) for table in ("calls", "errors", "kernels")]
    return tables, counts(report["kernels"], "captured")


@pytest.mark.parametrize(
    "scenario",
    [
        *(pytest.param([name], id=name) for name in ("launch_forms", "kernel_handles")),
        *(pytest.param(["launch_is_interrupted", e], id=e) for e in ("slow", "nested", "fork")),
        pytest.param(["launch_is_interrupted", "raw"], id="raw fork"),
        pytest.param(["update_forms", REPEATS], id="update_forms"),
    ],
)
def test_calls_are_counted_alike_while_recording_is_off(run, scenario):
    # Only with no thread for timing is a child of a raw fork sure to be traced.
    env = SHORT if "raw" in scenario else {}
    stopped = run.traced("linked", *scenario, env=env | STOPPED)
    assert counted(stopped) == counted(run.traced("linked", *scenario, env=env))
    assert stopped.report()["unrecorded"] == stopped.report()["total_calls"]


def test_a_launch_during_which_recording_starts_is_only_counted(run):
    env = {"CUTRACE_START": "profiler"}
    traced = run.traced("linked", "launch_is_interrupted", "start", env=env)
    (kernel,) = traced.report()["kernels"]
    assert (kernel["count"], kernel["unrecorded"]) == (4 + REPEATS, 4)
    assert len(traced.calls("--name", "cuLaunchKernel*")) == REPEATS


@pytest.mark.parametrize("env", [SHORT, STOPPED], ids=["recording", "stopped"])
def test_a_blocked_launch_shows_its_stack(start, env):
    def in_flight():
        found = worker.read("hang")["processes"][0]["in_flight"]
        return found and found[0].get("stack") and found

    command = [PROGRAMS / "linked", "new_thread_blocks"]
    worker = start(command=command, CUTRACE_RINGS="none", **env)
    eventually(lambda: [p for p in worker.folder.glob("*.pftrace") if p.stat().st_size])
    (call,) = eventually(in_flight)
    assert call["call"] == "cuLaunchKernel"
    assert call["stack"][0]["function"] == "launch_and_block"
