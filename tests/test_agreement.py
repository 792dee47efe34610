"""`report`, `leaks`, `hang`, the viewer and a cut give the same figures, on any trace."""

import bisect
import random
import shutil
from collections import Counter

import pytest
from harness import ROOT, cutrace, cutrace_json
from serving import ask, fetch, serve

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="the viewer needs Node.js and npm")
FIXTURES = sorted((ROOT / "tests/fixtures").rglob("*.pftrace"))
WINDOWS = 3


def work_of(report):
    """By name: how many ran, how many were timed, and their time."""
    rows = report["kernels"] + report["other_work"] + report["copies"]
    return Counter(
        {
            (row.get("name") or row["direction"], figure): value
            for row in rows
            for figure, value in (
                ("count", row["count"] - row["unrecorded"] + row["in_graphs"]),
                ("timed", row["timed"]),
                ("total_ns", row["total_ns"]),
            )
        }
    )


def assert_same_work(window, names, report, whole):
    """`whole` has the names, which the viewer cuts short."""
    full_names = {name for name, _ in work_of(whole)}
    shown = Counter()
    for row in window["work"]:
        for figure in ("count", "timed", "total_ns"):
            shown[names["work"][row["row"]]["name"], figure] += row[figure]
    reported = work_of(report)
    for figure, slack in (("count", 0), ("timed", 0), ("total_ns", 1000)):
        for name in full_names & {row["name"] for row in names["work"]}:
            assert abs(shown[name, figure] - reported[name, figure]) <= slack, (name, figure)
        sums = [
            sum(value for key, value in each.items() if key[1] == figure)
            for each in (shown, reported)
        ]
        assert abs(sums[0] - sums[1]) <= slack, figure


def states_of(device):
    parts = [*device["measured_ns"].values(), *device["estimated_ns"].values()]
    return [*parts, device["span_ns"] - sum(parts)]


def check_whole_run(trace, address, report):
    run, names, window = (ask(address, route) for route in ("run", "names", "window"))
    for key in ("processes", "findings", "stragglers", "total_calls"):
        assert run["report"][key] == report[key], key
    assert {
        names["calls"][row["row"]]: (row["count"], row["total_ns"]) for row in window["calls"]
    } == {row["name"]: (row["count"], row["total_ns"]) for row in report["calls"]}
    assert_same_work(window, names, report, report)
    assert_same_places(window, names, cutrace_json("hotspots", trace))
    (process,) = report["processes"]
    devices = {device["index"]: device for device in process["devices"] if device["span_ns"]}
    assert {
        d["device"]: [state["total_ns"] for state in d["states"]] for d in window["devices"]
    } == {index: states_of(device) for index, device in devices.items()}
    for device in devices.values():
        assert device["busy_ns"] == device["measured_ns"]["busy"] + device["estimated_ns"]["busy"]
    assert sum(phase["duration_ns"] for phase in process["phases"]) <= process["duration_ns"]
    assert sum(finding["share"] for finding in report["findings"]) <= len(devices or "1") + 0.001

    leaks = cutrace_json("leaks", trace)
    assert (leaks["leaked_bytes"], leaks["kept_bytes"], leaks["processes"][0]["peak_bytes"]) == (
        report["leaked_bytes"],
        report["kept_bytes"],
        report["peak_bytes"],
    )
    (state,) = cutrace_json("hang", trace)["processes"]
    assert (state["state"], state["ending"], state["collectives"]) == (
        run["ranks"][0]["state"],
        process["ending"],
        process["collectives"],
    )
    assert sum(not call["callback"] for call in state["in_flight"]) == report["unfinished"]


def quiet_edges(trace, start_ns, duration_ns, bin_ns):
    """Edges of the viewer's bins that nothing spans, since a cut keeps all that overlaps it."""
    spans = sorted(
        (
            item["start_ns"] - item["args"].get("queued_ns", 0),
            item["start_ns"] + item["duration_ns"],
        )
        for item in cutrace_json("dump", "--timeline", trace)["calls"]
        if item["category"] not in ("nvtx", "gpu_gap")
    )
    starts, latest_ends = [start for start, _ in spans], [0]
    for _, end in spans:
        latest_ends.append(max(latest_ends[-1], end))
    edges = range(bin_ns, duration_ns, bin_ns)
    quiet = [
        e
        for e in edges
        if latest_ends[bisect.bisect_right(starts, start_ns + e)] < start_ns + e - 1
    ]
    # One edge for each quiet stretch, or most windows would lie in the start-up.
    return list({bisect.bisect_right(starts, start_ns + edge): edge for edge in quiet}.values())


def bytes_in(leaks, has_tensors):
    """With tensors, those stand for the pool that they lie in."""
    total = sum(row["bytes"] for row in leaks["leaks"] if row["counted"] or row["kind"] == "tensor")
    return total - has_tensors * sum(
        device["cache_bytes"] or 0 for device in leaks["processes"][0]["devices"]
    )


def assert_same_places(window, names, hotspots):
    """By the user's innermost line."""
    shown, reported = Counter(), Counter()

    def line_of(path):
        frames = [names["frames"][i] for i in names["places"][path[0]]["stack"]]
        return next((frame["line"] for frame in reversed(frames) if frame["user"]), None)

    for path, launched_ns, _, _ in window["paths"]:
        shown["total_ns", line_of(names["paths"][path])] += launched_ns
    for path, idle_ns in window["idle"]:
        shown["idle_ns", line_of(names["idle_paths"][path])] += idle_ns
    reported["total_ns", None] = hotspots["unplaced_ns"]
    del shown["idle_ns", None]
    for row in hotspots["rows"]:
        for figure in ("total_ns", "idle_ns"):
            reported[figure, row["stack"][0]["line"]] += row[figure]
    # The viewer rounds each gap's share to a nanosecond.
    for key in {*shown, *reported}:
        assert shown[key] == pytest.approx(reported[key], abs=1000, rel=1e-4), key


def check_window(trace, address, report, edges, cut):
    window = ask(address, "window", **{"from": edges[0], "to": edges[1]})
    assert [window["from_ns"], window["to_ns"]] == edges
    since, until = f"{edges[0]}ns", f"{edges[1] - 1}ns"
    grown = cutrace_json("leaks", "--from", since, "--to", until, trace)
    live = cutrace_json("leaks", "--at", until, trace)
    names = ask(address, "names")
    has_tensors = live["processes"][0]["tensor_peak_bytes"] > 0
    assert sum(size for _, size in window["growth"]) == bytes_in(grown, has_tensors)
    assert sum(size for _, size in window["live"]) == bytes_in(live, has_tensors)
    assert sum(band[-1] for band in window["memory"]) == live["leaked_bytes"]
    hotspots = cutrace_json("hotspots", "--from", since, "--to", f"{edges[1]}ns", trace)
    assert_same_places(window, names, hotspots)

    assert cutrace("cut", "--from", since, "--to", until, "-o", cut, trace).returncode == 0
    part = cutrace_json("report", cut)
    assert_same_work(window, names, part, report)
    assert cutrace_json("leaks", "--at", until, cut)["leaked_bytes"] == live["leaked_bytes"]
    cut.write_bytes(fetch(address, "cut", **{"from": edges[0], "to": edges[1] - 1}))
    assert work_of(cutrace_json("report", cut)) == work_of(part)
    cut.unlink()


def check(trace, seed, folder):
    report = cutrace_json("report", trace)
    (process,) = report["processes"]
    with serve(trace) as address:
        check_whole_run(trace, address, report)
        bin_ns = ask(address, "window", **{"from": 0, "to": 1})["to_ns"]
        edges = quiet_edges(trace, process["start_ns"], process["duration_ns"], bin_ns)
        luck = random.Random(seed)
        for _ in range(WINDOWS):
            check_window(trace, address, report, sorted(luck.sample(edges, 2)), folder / "cut")


@pytest.mark.parametrize("trace", FIXTURES, ids=lambda path: path.stem)
def test_on_every_fixture(trace, tmp_path):
    check(trace, 1, tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_on_generated_runs(run, tmp_path, seed):
    env = {"CUTRACE_GPU": ("auto", "all", "auto", "off")[seed % 4], "CUTRACE_CALLS": "all"}
    traced = run.traced("linked", "generated", seed, *["hangs"] * (seed % 5 == 0), env=env)
    assert traced.returncode == (-9 if seed % 5 == 0 else 0), traced.stderr
    check(traced.trace, seed, tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_on_runs_with_a_stretch_that_was_not_recorded(run, tmp_path, seed):
    env = {"CUTRACE_START": "profiler", "CUTRACE_CALLS": "all"}
    traced = run.traced("linked", "generated", seed, "skips", env=env)
    assert traced.returncode == 0, traced.stderr
    devices = [d for d in traced.report()["processes"][0]["devices"] if d["span_ns"]]
    unknown_ns = [states_of(device)[-1] for device in devices]
    assert min(unknown_ns) >= 10_000_000, "the program sleeps that long, unrecorded"
    assert all(d["busy_error_ns"] >= ns for d, ns in zip(devices, unknown_ns, strict=True))
    check(traced.trace, seed, tmp_path)


def test_on_graphs(run, tmp_path):
    check(run.traced("linked", "replays_graph", 40).trace, 1, tmp_path)


def test_the_viewer_shows_the_hang_in_a_merged_trace(run, tmp_path):
    for rank in range(3):
        env = {"RANK": rank, "CUTRACE_OUTPUT": f"{tmp_path}/job/%r"}
        run.traced("linked", "generated", 3, *["hangs"] * (rank == 1), env=env)
    merged = tmp_path / "merged.pftrace"
    assert cutrace("merge", "-o", merged, tmp_path / "job").returncode == 0
    hang = cutrace_json("hang", merged)
    assert hang["odd_ranks"] == [1]
    with serve(merged) as address:
        assert [(rank["state"], rank["odd"]) for rank in ask(address, "run")["ranks"]] == [
            (process["state"], process["rank"] == 1) for process in hang["processes"]
        ]
