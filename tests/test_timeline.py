"""The device's timeline, callbacks, graphs and NVTX, on the simulated driver.

Its kernels sleep, so a test can bound their times from below and by the calls around them.
"""

import pytest
from harness import LIBRARY, PROGRAMS, counts, cutrace

MS = 1_000_000
SLACK = MS // 10  # More than the overheads that cutrace takes off a pair of events.


def end_of(item):
    return item["start_ns"] + item["duration_ns"]


def test_each_stream_has_a_track_with_its_work_in_order(run):
    traced = run.same("linked", "timeline")
    launches = [call for call in traced.slices("launch") if call["result"] == "CUDA_SUCCESS"]
    first, second, empty, _ = kernels = traced.slices("gpu_kernel")
    assert [kernel["name"] for kernel in kernels] == ["sleep", "sleep", "empty", "sleep"]
    assert all(k["start_ns"] > c["start_ns"] for k, c in zip(kernels, launches, strict=True))
    assert min(first["duration_ns"], second["duration_ns"]) > 300 * MS - SLACK
    assert first["thread"] != second["thread"]

    (event,) = traced.slices("gpu_event")
    assert event["args"]["event"] == traced.call("cuEventRecord")["args"]["hEvent"]
    assert event["thread"] == first["thread"]
    # cutrace's own event follows the program's, so the waiting stream may get going first.
    assert end_of(first) <= event["start_ns"] < end_of(second)
    assert end_of(first) < second["start_ns"] + SLACK
    assert end_of(second) < end_of(traced.call("cuStreamSynchronize")) + SLACK

    assert empty["thread"].endswith("(per-thread default)")
    shape = {
        key: empty["args"][key] for key in ("gridDimX", "gridDimY", "shared_bytes", "registers")
    }
    assert shape == {"gridDimX": 3, "gridDimY": 2, "shared_bytes": 5 + 10, "registers": 40}


def test_copies_and_memsets(run):
    traced = run.traced("linked", "timeline")
    copies = {copy["name"]: copy for copy in traced.slices("gpu_copy")}
    up, down = copies["Memcpy HtoD"], copies["Memcpy DtoH"]
    assert (up["args"]["bytes"], up["args"]["host_memory"]) == (4096, "pinned")
    assert up["args"]["megabytes_per_second"] == 4096_000 // up["duration_ns"]
    assert (down["args"]["host_memory"], "(legacy default)" in down["thread"]) == ("pageable", True)
    (fill,) = traced.slices("gpu_memset")
    assert (fill["name"], fill["args"]["bytes"]) == ("Memset", 100)


def transfers_by_size(traced, prefix):
    slices = traced.slices(f"{prefix}copy") + traced.slices(f"{prefix}memset")
    return {s["args"]["bytes"]: s for s in slices}


def test_transfers_that_run_inside_their_calls_keep_their_time(run):
    work = transfers_by_size(run.traced("linked", "transfers"), "gpu_")
    assert {size: (s["name"], s["args"].get("host_memory")) for size, s in work.items()} == {
        1: ("Memcpy DtoH", "pinned"),
        2: ("Memcpy HtoD", "pinned"),
        3: ("Memcpy HtoD", "pageable"),
        4: ("Memcpy HtoH", "pinned"),
        5: ("Memcpy DtoH", "pinned"),
        6: ("Memset", "pinned"),
        **dict.fromkeys([7, 8, 9, 13], ("Memset", None)),
        **dict.fromkeys([10, 11, 12], ("Memcpy DtoD", None)),
    }
    assert [size for size, s in work.items() if s["duration_ns"] < 10 * MS] == []


@pytest.mark.parametrize("drift", [0, 200_000])
def test_a_transfer_ends_before_the_call_that_waits_for_it(run, drift):
    """With the drift, the two clocks disagree by milliseconds."""
    traced = run.traced("linked", "transfers", env={"SIM_DRIFT_PPM": drift})
    work, calls = transfers_by_size(traced, "gpu_"), transfers_by_size(traced, "")
    for size in (1, 2, 4, 6, 11, 13):
        assert end_of(work[size]) <= end_of(calls[size]), size


def test_the_report_resolves_unified_directions(run):
    traced = run.traced("linked", "transfers")
    rows = {row["direction"]: row["resolved_direction"] for row in traced.report()["copies"]}
    assert rows == {"UtoU": "HtoD, DtoH, HtoH", "DtoD": "DtoD"}
    text = cutrace("report", traced.trace).stdout
    assert "  UtoU: HtoD, DtoH, HtoH\n" in text
    assert "  DtoD\n" in text
    untimed = run.traced("linked", "transfers", env={"CUTRACE_GPU": "off"}).report()
    assert [row["resolved_direction"] for row in untimed["copies"]] == [None, None]


def test_the_report_sums_up_device_time(run):
    traced = run.traced("linked", "timeline")
    report = traced.report()
    durations = sorted(
        k["duration_ns"] for k in traced.slices("gpu_kernel") if k["name"] == "sleep"
    )
    row = report["kernels"][0]
    assert (row["name"], row["count"], row["timed"], row["estimated"]) == ("sleep", 3, 3, False)
    assert row["total_ns"] == sum(durations)
    assert [row["median_ns"], row["p99_ns"]] == pytest.approx(durations[1:], rel=0.004)
    device = report["processes"][0]["devices"][0]
    assert sum(durations) - SLACK < device["busy_ns"] <= device["span_ns"]
    assert (
        f"busy {100 * device['busy_ns'] / device['span_ns']:.1f}%"
        in cutrace("report", traced.trace).stdout
    )


def test_own_driver_calls_never_appear(run):
    seen = [
        run.traced("linked", "timeline", env={"CUTRACE_GPU": m}).counts() for m in ("all", "off")
    ]
    assert seen[0] == seen[1]


def test_off_adds_no_driver_work_and_claims_no_times(run):
    traced = run.same("linked", "bursts", 1, 100, 50, env={"CUTRACE_GPU": "off"})
    assert traced.stderr == "0 0\n"
    (row,) = traced.report()["kernels"]
    assert (row["count"], row["timed"], row["total_ns"], row["error_ns"]) == (100, 0, 0, None)


def test_several_devices_and_contexts(run):
    traced = run.same("linked", "several_contexts")
    kernels = traced.slices("gpu_kernel")
    assert sorted((k["name"], k["args"]["device"]) for k in kernels) == [
        (name, device) for name in ("empty", "sleep") for device in (0, 1, 1)
    ]
    assert len({kernel["thread"] for kernel in kernels}) == 6
    second = traced.report()["processes"][0]["devices"][1]
    on_second = [k for k in kernels if k["args"]["device"] == 1 and k["name"] == "sleep"]
    assert 100 * MS - SLACK < second["busy_ns"] < sum(k["duration_ns"] for k in on_second)


def test_contexts_are_destroyed_reset_and_released_while_work_is_timed(run):
    traced = run.same("linked", "tears_down_while_busy")
    assert traced.stdout == "sim_stale_uses() = 0\n"
    (row,) = traced.report()["kernels"]
    assert (row["count"], row["timed"] >= 1200) == (2400, True)


def test_a_release_that_is_not_the_last_loses_nothing_and_exit_waits_for_nothing(run):
    traced = run.same("linked", "releases_but_keeps")
    (kernel,) = traced.slices("gpu_kernel")
    (gap,) = traced.slices("gpu_gap")
    assert gap["start_ns"] >= end_of(kernel)
    assert traced.report()["kernels"][0]["estimated"]


def test_work_that_outlives_the_thread_that_launched_it(run):
    assert len(run.same("linked", "outlives_its_thread").slices("gpu_kernel")) == 1


def test_a_pause_earns_no_timing(run):
    """Three seconds would pay for over a thousand operations."""
    traced = run.traced("linked", "bursts", 60, 500, 50)
    working_ns = sum(row["total_ns"] for row in traced.report()["calls"])
    assert len(traced.slices("gpu_kernel")) - 10_000 < 200 + working_ns / 400 / 4300


def test_auto_times_the_first_ten_thousand_and_then_whole_bursts(run):
    traced = run.traced("linked", "bursts", 60, 2000, 5, 20_000)
    items = traced.calls("--timeline")
    launches = [item for item in items if item["category"] == "launch"]
    kernels = [item for item in items if item["category"] == "gpu_kernel"]
    launched_at = sorted(k["start_ns"] - k["args"]["queued_ns"] for k in kernels)
    assert launched_at[9999] < launches[10_000]["start_ns"]
    assert 10_100 < len(kernels) < 60_000

    (row,) = traced.report()["kernels"]
    assert (row["count"], row["timed"], row["estimated"]) == (120_000, len(kernels), True)
    mean = sum(kernel["duration_ns"] for kernel in kernels) / len(kernels)
    assert row["total_ns"] == pytest.approx(120_000 * mean)
    text = cutrace("report", traced.trace).stdout
    assert "busy an estimated" in text
    assert " ~" in next(line for line in text.splitlines() if line.endswith("  empty"))

    # Each launch that was not timed lies in a marked gap, on the stream and on the device.
    gaps = [item for item in items if item["category"] == "gpu_gap"]
    for track in ("GPU 0", kernels[0]["thread"]):
        spans = [(gap["start_ns"] - SLACK, end_of(gap)) for gap in gaps if gap["thread"] == track]
        assert 1 < len(spans) < (len(kernels) - 10_000) / 2 + 2
        covered = sum(any(a <= call["start_ns"] <= b for a, b in spans) for call in launches[::10])
        assert 10 * covered >= 120_000 - len(kernels) - 10 * len(spans)


def test_all_times_everything_with_pooled_events(run):
    traced = run.traced("linked", "bursts", 30, 1000, 100, env={"CUTRACE_GPU": "all"})
    (row,) = traced.report()["kernels"]
    assert (row["timed"], row["estimated"]) == (30_000, False)
    assert int(traced.stderr.split()[0]) < 30_000


@pytest.mark.parametrize(
    ("mode", "queues", "milliseconds", "timed"),
    [("auto", None, 500, 6), ("auto", 4, 500, 2), ("auto", None, 0, 12), ("all", 1, 500, 12)],
)
def test_events_never_hold_up_every_hardware_queue(run, mode, queues, milliseconds, timed):
    env = {"CUTRACE_GPU": mode, "CUDA_DEVICE_MAX_CONNECTIONS": queues}
    traced = run.same("linked", "many_streams", milliseconds, env=env)
    assert (len(traced.slices("gpu_kernel")), len(traced.slices("gpu_gap"))) == (timed, 12 - timed)


def test_a_drifting_device_clock_is_followed(run):
    """Uncorrected, a clock that is 1% fast would put the last kernel 30 ms late."""
    traced = run.traced("linked", "bursts", 30, 1, 100, env={"SIM_DRIFT_PPM": 10_000})
    pairs = zip(traced.slices("gpu_kernel"), traced.slices("launch"), strict=True)
    assert max(kernel["start_ns"] - end_of(call) for kernel, call in pairs) < 3 * MS


def test_cupti_mode_without_a_usable_cupti_says_so_and_uses_events(run, tmp_path):
    (tmp_path / "libcupti.so.13").symlink_to(PROGRAMS / "libimpostor.so")
    env = {"CUTRACE_GPU": "cupti", "LD_LIBRARY_PATH": f"{PROGRAMS}/sim:{tmp_path}"}
    traced = run.same("linked", "work", env=env, warns=True)
    assert "cannot load libcupti.so" in traced.stderr
    assert len(traced.slices("gpu_kernel")) == 4


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_callbacks_are_named_and_timed_on_the_drivers_thread(run, mode):
    traced = run.same("linked", "callback_kinds", env={"CUTRACE_GPU": mode})
    assert "count = 3\n" in traced.stdout
    assert "total = 1021\n" in traced.stdout
    nap, status, *replays = traced.slices("callback")
    assert (nap["name"], nap["duration_ns"] >= 50 * MS, nap["tid"] != nap["pid"]) == (
        "nap",
        True,
        True,
    )
    assert (status["name"], status["args"]["status"]) == ("add_status", "CUDA_SUCCESS")
    queued = traced.calls("--name", "cuStreamAddCallback")[0]
    assert queued["start_ns"] < status["start_ns"] - status["args"]["queued_ns"] <= end_of(queued)
    assert [(c["name"], c["args"]) for c in replays] == [("add_number", {})] * 3
    assert counts(traced.report()["callbacks"]) == {"nap": 1, "add_status": 1, "add_number": 3}


def test_a_callback_after_a_device_error(run):
    last = run.same("linked", "callbacks").slices("callback")[-1]
    assert (last["name"], last["args"]["status"]) == ("keep_status", "CUDA_ERROR_LAUNCH_FAILED")


def test_a_graph_launch_is_one_slice_with_its_nodes(run):
    traced = run.traced("linked", "callback_kinds")
    graphs = traced.slices("gpu_graph")
    assert [graph["args"].get("twin", False) for graph in graphs] == [False, False, True]
    assert [kernel["args"]["in_graph"] for kernel in traced.slices("gpu_kernel")] == [True, True]
    assert {key: value for key, value in graphs[2]["args"].items() if key.startswith("node")} == {
        "nodes[0].name": "Host function",
        "nodes[0].count": 1,
        "nodes[1].name": "add_one",
        "nodes[1].count": 2,
        "node_count": 3,
    }
    captured = [call["name"] for call in traced.calls() if call["args"].get("captured")]
    assert captured == ["cuLaunchHostFunc", "cuLaunchKernel", "cuLaunchKernel"]


def test_memory_does_not_grow_with_callbacks_events_or_launches(run):
    first, second = map(int, run.traced("linked", "keeps_going").stdout.split())
    assert second - first < 4096  # KiB; 32 bytes kept for each callback would pass it.


def test_ranges_are_charged_with_the_work_launched_in_them(run):
    traced = run.same("linked", "annotates")
    report = traced.report()
    rows = {row["name"]: row for row in report["ranges"]}
    expected = {"main": 1, "epoch": 1, "step": 3, "forward": 3, "loader": 3, "deep": 63}
    assert (counts(rows.values()), report["dropped_events"]) == (expected, 7)
    forward, orphan, loader = (
        [k["duration_ns"] for k in traced.slices("gpu_kernel")[i::3]] for i in range(3)
    )
    totals = {
        "forward": forward,
        "loader": loader,
        "step": forward + orphan,
        "main": forward + orphan,
    }
    totals.update(epoch=forward + orphan + loader, deep=[])
    assert counts(rows.values(), "total_ns") == pytest.approx(
        {k: sum(v) for k, v in totals.items()}, abs=5
    )
    assert rows["forward"]["error_ns"] == pytest.approx(
        3 * 0.02 * sum(forward + orphan + loader) / 9, abs=5
    )
    assert rows["forward"]["median_ns"] == pytest.approx(sorted(forward)[1], rel=0.004)
    assert traced.slices("nvtx")[0]["start_ns"] < traced.call("cuInit")["start_ns"]


def test_nvtx_can_be_turned_off(run):
    assert run.same("linked", "annotates", env={"CUTRACE_NVTX": "off"}).slices("nvtx") == []


def test_nvtx_alone_starts_no_trace(run):
    assert run.same("linked", "annotates", "only").traces == []


def test_another_nvtx_tool_keeps_its_place_and_the_environment_is_unchanged(run):
    env = {"NVTX_INJECTION64_PATH": "another-tool.so"}
    assert run.same("linked", "annotates", env=env).slices("nvtx") == []
    assert "NVTX" not in run.traced("/usr/bin/env").stdout


PROGRAMMATIC_SERIALIZATION, PROGRAMMATIC_EVENT, LAUNCH_COMPLETION_EVENT = 6, 7, 12
ORDERING = [PROGRAMMATIC_SERIALIZATION, PROGRAMMATIC_EVENT, LAUNCH_COMPLETION_EVENT, 99]


@pytest.mark.parametrize("mode", ["auto", "all"])
@pytest.mark.parametrize("attribute", ORDERING)
def test_no_timed_event_comes_between_kernels_that_may_overlap(run, attribute, mode):
    traced = run.same("linked", "launches_with_attribute", attribute, 1, env={"CUTRACE_GPU": mode})
    assert traced.stderr == "0\n"
    kernels = traced.slices("gpu_kernel")
    assert (len(kernels), len(traced.slices("gpu_event"))) == (20, 10)
    assert sum(kernel["duration_ns"] for kernel in kernels) > 150 * MS


def test_other_attributes_are_timed_in_their_own_stream(run):
    others = [(attribute, 1) for attribute in range(19) if attribute not in ORDERING]
    for attribute, value in [*others[::5], (PROGRAMMATIC_SERIALIZATION, 0)]:
        assert run.traced("linked", "launches_with_attribute", attribute, value).stderr == "50\n"


def test_a_green_context_stays_on_its_thread_and_gets_no_stream(run):
    traced = run.same("linked", "uses_green_contexts")
    assert traced.stdout == "sim_green_misuses() = 0\nsim_stale_uses() = 0\n"
    kernels = traced.slices("gpu_kernel")
    assert (len(kernels), len({kernel["thread"] for kernel in kernels})) == (7, 7)


@pytest.mark.parametrize("how", [[], ["reset"]], ids=len)
def test_the_end_of_a_primary_context_leaves_others_alone(run, how):
    traced = run.traced("linked", "ends_primary_beside_another", *how)
    assert (len(traced.slices("gpu_kernel")), traced.stderr) == (8, "1\n")
    assert ["queued_ns" in call["args"] for call in traced.slices("callback")] == [True] * 8


def test_a_stuck_poller_neither_holds_a_destruction_nor_touches_the_context_afterwards(run):
    traced = run.traced("linked", "destroys_context_while_poller_is_stuck", timeout=30)
    assert (traced.returncode, traced.stdout.split()[-1]) == (0, "0")


def test_nobody_waits_for_the_disk_with_the_gpu_lock(run):
    env = {"CUTRACE_CALLS": "all", "DISK_DELAY_MS": 86_400_000}
    options = {"preload": [LIBRARY, PROGRAMS / "libbad_storage.so"], "env": env, "timeout": 60}
    assert run.traced("linked", "takes_lock_while_others_wait_for_disk", **options).returncode == 0


def test_most_updates_of_a_graph_do_not_walk_it_unless_its_nodes_are_counted(run):
    traced = run.traced("linked", "updates_graph", env={"CUTRACE_GRAPHS": "off"})
    assert int(traced.stderr) < 2000  # Of 20,001.


def test_a_graph_that_is_updated_often_keeps_its_node_count(run):
    traced = run.traced("linked", "updates_graph")
    assert traced.slices("gpu_graph")[0]["args"]["node_count"] == 1000
