"""A launch is recorded alike, whether or not it takes the short cut."""

import pytest
from harness import counts

FORMS, REPEATS = 18, 70
ADDRESSES = ("f", "hStream", "attrs")
# Timing every operation sends each launch the long way.
SHORT, LONG = {"CUTRACE_GPU": "off"}, {"CUTRACE_GPU": "all"}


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
