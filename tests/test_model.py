"""The model of a run: joins, steps, phases, estimates in parts of a run, and very many names."""

import itertools
import re

import pytest
from harness import ROOT, counts, cutrace, cutrace_json

FIXTURES = ROOT / "tests/fixtures"
MS = 1_000_000
EVERY_CALL = {"CUTRACE_CALLS": "all"}


def phases_of(process):
    return {phase["name"]: phase for phase in process["phases"]}


def row_named(rows, name):
    (row,) = (row for row in rows if row["name"] == name)
    return row


def test_work_names_the_very_start_of_its_call(run):
    items = run.traced("linked", "generated", 2, env=EVERY_CALL).calls("--timeline")
    calls = {(item["tid"], item["start_ns"]): item for item in items if item["result"]}
    kinds = {"gpu_kernel": "launch", "gpu_copy": "copy", "gpu_memset": "memset"}
    work = [item for item in items if item["category"] in kinds]
    assert len(work) > 1000
    for item in work:
        call = calls[item["args"]["tid"], item["start_ns"] - item["args"]["queued_ns"]]
        assert call["category"] == kinds[item["category"]]


@pytest.mark.parametrize("source", ["ranges", "launches"])
def test_a_step_lasts_until_its_work_is_done(run, source):
    traced = run.traced("linked", "host_runs_ahead", source)
    steps = traced.report()["processes"][0]["steps"]
    ends = [
        s["start_ns"] + s["duration_ns"]
        for s in traced.slices("gpu_kernel")
        if s["name"] == "sleep"
    ]
    truth = sorted(later - earlier for earlier, later in itertools.pairwise(ends[:-1]))
    assert (steps["count"], steps["launches"], steps["clock"]) == (30, 4, "device")
    assert truth[11] <= steps["median_ns"] <= truth[16]
    assert steps["median_ns"] >= 20 * MS
    slow = next(step for step in steps["slowest"] if step["number"] == 12)
    assert (slow["duration_ns"], slow["cause"]) == (ends[11] - ends[10], "busy")


def test_without_timing_steps_say_that_they_are_the_hosts(run):
    traced = run.traced("linked", "host_runs_ahead", "ranges", env={"CUTRACE_GPU": "off"})
    assert traced.report()["processes"][0]["steps"]["clock"] == "host"
    assert "no work was timed" in " ".join(cutrace("report", traced.trace).stdout.split())


def test_steps_of_a_real_job_whose_host_runs_ahead():
    (process,) = cutrace_json("report", FIXTURES / "phases/ahead.pftrace")["processes"]
    assert (process["steps"]["count"], round(process["steps"]["median_ns"] / MS)) == (30, 81)


def test_a_real_jax_loop_is_not_mistaken_for_its_tuning():
    report = cutrace_json("report", FIXTURES / "phases/jax.pftrace")
    (process,) = report["processes"]
    assert (process["steps"]["count"], process["steps"]["marker"]) == (150, "Graph")
    measured_by_the_job = 987_203
    assert process["steps"]["median_ns"] == pytest.approx(measured_by_the_job, rel=0.01)
    assert round(phases_of(process)["warm_up"]["duration_ns"] / 1e9) == 19
    assert [finding["rule"] for finding in report["findings"]] == ["host_pause"]


def test_steps_are_found_in_spite_of_tuning_and_evaluation(run):
    report = run.traced("linked", "has_phases").report()
    (process,) = report["processes"]
    phases = phases_of(process)
    assert list(phases)[:4] == ["start_up", "warm_up", "steady", "pause"]
    assert (process["steps"]["count"], process["steps"]["launches"]) == (40, 12)
    assert process["steps"]["median_ns"] >= 30 * MS
    assert phases["warm_up"]["duration_ns"] >= 39 * 5 * MS
    assert phases["pause"]["count"] >= 2
    assert phases["pause"]["duration_ns"] >= 2 * 12 * 19 * MS
    assert sum(phase["duration_ns"] for phase in phases.values()) == process["duration_ns"]
    assert not {"repeated_compilation", "sync_in_loop"} & {f["rule"] for f in report["findings"]}


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        (("launch_named", "a", "b"), "too little"),
        (("repeats", "launch", 100), "a loop and not a step"),
    ],
)
def test_a_run_without_steps_says_why(run, job, reason):
    traced = run.traced("linked", *job)
    (process,) = traced.report()["processes"]
    assert (process["steps"], reason in process["no_steps"]) == (None, True)
    assert reason in " ".join(cutrace("report", traced.trace).stdout.split())


def test_a_cut_carries_the_means_of_what_it_leaves_out(run, tmp_path):
    trace = run.traced("linked", "rare_kernels_return", 30000, env=EVERY_CALL).trace
    cut, again = tmp_path / "cut.pftrace", tmp_path / "again.pftrace"
    assert cutrace("cut", "--range", "late", "-o", cut, trace).returncode == 0
    assert cutrace("cut", "--range", "late", "-o", again, cut).returncode == 0
    late = row_named(cutrace_json("report", trace)["ranges"], "late")
    assert late["total_ns"] >= 20 * 5 * MS
    for part in (cut, again):
        report = cutrace_json("report", part)
        for row in (row_named(report["kernels"], "sleep"), row_named(report["ranges"], "late")):
            assert abs(row["total_ns"] - late["total_ns"]) <= 20
            assert row["error_ns"] is not None


def test_the_means_in_a_stored_cut_are_still_found():
    """It is 20 ms of the fixture that waits in a loop, with nothing timed."""
    kernels = cutrace_json("report", FIXTURES / "phases/cut.pftrace")["kernels"]
    whole = cutrace_json("report", FIXTURES / "format-1-h200-item.pftrace")["kernels"]
    costliest, in_all = kernels[0], row_named(whole, kernels[0]["name"])
    assert (costliest["timed"], costliest["error_ns"] is None) == (0, False)
    assert costliest["total_ns"] / costliest["count"] == pytest.approx(
        in_all["total_ns"] / in_all["count"], rel=0.02
    )


def test_work_that_is_still_queued_at_a_cuts_end_is_not_busy_time_in_it():
    """The cut launches two steps' work, and the wait for the second outlasts it by over 5 ms."""
    report = cutrace_json("report", FIXTURES / "phases/cut.pftrace")
    launched_ns = sum(
        row["total_ns"] for key in ("kernels", "copies", "other_work") for row in report[key]
    )
    assert 5 * MS < launched_ns - report["processes"][0]["devices"][0]["busy_ns"] < 7 * MS


def test_a_segments_device_time_covers_its_calls_and_no_more():
    """Its one gap began in the segment before, and its last was never written."""
    trace = FIXTURES / "format-1-h200-segment.pftrace"
    report, calls = cutrace_json("report", trace), cutrace_json("dump", trace)["calls"]
    launches = [call["start_ns"] for call in calls if call["category"] == "launch"]
    device = report["processes"][0]["devices"][0]
    launched_ns = sum(
        row["total_ns"] for key in ("kernels", "copies", "other_work") for row in report[key]
    )
    assert device["span_ns"] == pytest.approx(launches[-1] - launches[0], rel=0.05)
    assert device["busy_ns"] == pytest.approx(launched_ns, rel=0.05)


def test_a_segment_carries_the_means_of_earlier_ones(run):
    env = {**EVERY_CALL, "CUTRACE_MAX_SIZE": "1M", "CUTRACE_COMPRESS": "none"}
    traced = run.traced("linked", "rare_kernels_return", 60000, env=env)
    report = traced.report()
    sleep = row_named(report["kernels"], "sleep")
    assert (sleep["count"], sleep["unrecorded"]) == (60, 40)
    assert sleep["total_ns"] >= 20 * 5 * MS
    assert sleep["error_ns"] is not None


def test_a_total_with_shapes_that_were_never_timed_has_no_bound(run):
    # With stacks, the third round of a loop is timed in full.
    env = {**EVERY_CALL, "CUTRACE_STACKS": "minimal"}
    traced = run.traced("linked", "rare_kernels_return", 30000, "new shapes", env=env)
    report = traced.report()
    assert row_named(report["kernels"], "empty")["error_ns"] is None
    assert row_named(report["ranges"], "late")["error_ns"] is None
    assert row_named(report["ranges"], "early")["error_ns"] is not None
    assert re.search(r" \? .* late\n", cutrace("report", traced.trace).stdout)


def test_a_healthy_framework_opens_with_no_failures_and_no_leak():
    trace = FIXTURES / "format-1-h200-healthy.pftrace"
    text, report = cutrace("report", trace).stdout, cutrace_json("report", trace)
    assert (": 0 failed" in text, " 0 B never freed" in text, "CUDA_ERROR" in text) == (
        True,
        True,
        False,
    )
    assert sum(row["count"] for row in report["errors"]) == report["expected_errors"] == 32
    assert report["leaked_bytes"] == report["kept_bytes"] == 874_776_576


@pytest.mark.parametrize(
    ("job", "table", "joined"),
    [
        (("distinct", "ranges"), "ranges", "aten::add, seq = #"),
        (("many_kernels",), "kernels", "kernel_#"),
    ],
)
def test_names_with_counters_are_joined_in_the_text_alone(run, job, table, joined):
    traced = run.traced("linked", *job, 300, env=EVERY_CALL)
    assert len(traced.report()[table]) == 300
    assert re.search(rf"^ +300 .* {joined}$", cutrace("report", traced.trace).stdout, re.M)


def test_names_past_the_limit_share_a_row_and_stay_counted(run):
    env = {**EVERY_CALL, "CUTRACE_GPU": "off"}
    report = run.traced("linked", "distinct", "ranges", 161_000, env=env).report()
    assert (len(report["ranges"]), report["shared_rows"]) == (160_001, 1)
    assert counts(report["ranges"])["aten::add, seq = #"] == 1000


def test_streams_come_and_go_in_any_number(run):
    traced = run.traced("linked", "distinct", "streams", 6000, env=EVERY_CALL)
    (kernel,) = traced.report()["kernels"]
    assert (kernel["count"], kernel["timed"]) == (6000, len(traced.slices("gpu_kernel")))


def test_a_digest_is_the_same_on_every_run(tmp_path):
    traces = sorted(FIXTURES.glob("*.pftrace"))
    for name in "abc":
        assert (
            cutrace(
                "report", "--digest", tmp_path / name, *traces, env={"PAD": name * ord(name)}
            ).returncode
            == 0
        )
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_half_a_packet_after_the_end_is_not_complete(tmp_path):
    trace = tmp_path / "more.pftrace"
    trace.write_bytes((FIXTURES / "format-1-h200.pftrace").read_bytes() + b"\x0a\x20\x08")
    assert "cut short" in cutrace("report", trace).stderr
    assert cutrace_json("report", trace)["processes"][0]["complete"] is False


def test_a_loop_is_no_step_for_what_another_thread_launches_meanwhile(run):
    (process,) = run.traced("linked", "two_loops").report()["processes"]
    assert process["steps"] is None
    assert "a loop and not a step" in process["no_steps"]


@pytest.mark.parametrize("step", [1, 2, 15, 28, 29, 30])
def test_what_another_thread_adds_to_one_step_is_not_the_usual(run, step):
    (process,) = run.traced("linked", "one_step_has_company", step).report()["processes"]
    assert (process["steps"]["count"], process["steps"]["launches"]) == (30, 4)
    assert phases_of(process)["steady"]["duration_ns"] >= 20 * 20 * MS
