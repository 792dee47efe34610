"""`cut` and `merge` write whole traces, which cutrace and Perfetto both read."""

import json

import perfetto
import pytest
from harness import LIBRARY, PROGRAMS, ROOT, counts, cutrace, cutrace_json, execute
from test_perfetto import PROBLEMS

REAL = ROOT / "tests/fixtures/format-1-h200-cache.pftrace"
SECOND = 1_000_000_000


def slices(trace):
    return cutrace_json("dump", "--timeline", trace)["calls"]


def write(verb, output, *arguments):
    done = cutrace(verb, "-o", output, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_window_of_a_real_trace_has_exactly_what_overlaps_it(tmp_path):
    (process,) = cutrace_json("report", REAL)["processes"]
    since = process["steps"]["slowest"][1]["at_ns"] + 1_000_000
    until = since + 60_000_000
    cut = tmp_path / "cut.pftrace"
    write("cut", cut, "--from", f"{since}ns", "--to", f"{until}ns", REAL)

    def overlaps(item):
        start = item["start_ns"] - process["start_ns"]
        return start <= until and start + item["duration_ns"] >= since

    wanted = list(filter(overlaps, slices(REAL)))
    assert len(wanted) > 300
    assert slices(cut) == wanted
    assert cutrace_json("report", cut)["processes"][0]["complete"]
    live = [cutrace_json("leaks", "--at", f"{until}ns", t)["leaked_bytes"] for t in (cut, REAL)]
    assert live[0] == live[1] > 0
    with perfetto.load(cut) as query:
        assert query(PROBLEMS) == []
        assert query("select count(*) from slice where category != 'cutrace'") == [
            [str(len(wanted))]
        ]
        assert query("select end_ts - start_ts < 1e8 from trace_bounds") == [["1"]]
        assert query("select count(*) > 100 from flow") == [["1"]]


def test_an_unmeasured_stretch_is_clipped_to_the_window(tmp_path):
    trace, cut = ROOT / "tests/fixtures/format-1-h200-item.pftrace", tmp_path / "cut.pftrace"
    (process,) = cutrace_json("report", trace)["processes"]
    gaps = [item for item in slices(trace) if item["category"] == "gpu_gap"]
    gap = max(gaps, key=lambda item: item["duration_ns"])
    since = gap["start_ns"] + gap["duration_ns"] // 2 - process["start_ns"]
    write("cut", cut, "--from", f"{since}ns", "--to", f"{since + 1_000_000}ns", trace)
    kept = {item["duration_ns"] for item in slices(cut) if item["category"] == "gpu_gap"}
    assert kept == {1_000_000}


@pytest.mark.parametrize("cap", [None, "64K"])
def test_a_range_is_cut_out_of_a_file_or_of_segments(run, tmp_path, cap):
    traced = run.traced("linked", "steps", 400, 0, 0, "ranges", env={"CUTRACE_MAX_SIZE": cap})
    cut = tmp_path / "cut.pftrace"
    write("cut", cut, "--range", "iteration 39?", "--nth", 6, traced.folder)
    report = cutrace_json("report", cut)
    assert (len(report["processes"]), counts(report["ranges"])) == (1, {"iteration 395": 1})
    assert counts(report["calls"])["cuLaunchKernel"] == 8
    assert 395 in [row["count"] for row in cutrace_json("leaks", cut)["leaks"]]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "give --from"),
        (["--from", "2s", "--to", "1s"], 2, "later than"),
        (["--from", "9h"], 1, "nothing happened"),
        (["--range", "absent"], 1, "has no ranges named absent"),
    ],
)
def test_a_bad_cut_leaves_no_file(tmp_path, arguments, status, words):
    done = cutrace("cut", "-o", tmp_path / "cut", *arguments, REAL)
    assert (done.returncode, words in done.stderr, [*tmp_path.iterdir()]) == (status, True, [])


@pytest.fixture
def on_machine(start, tmp_path):
    """Starts a rank with a host name, a boot id, a clock and pids of its own."""
    unshare = [
        "unshare",
        "--map-root-user",
        "--mount",
        "--uts",
        "--pid",
        "--fork",
        "--kill-child",
        "--time",
    ]
    if execute([*unshare, "true"]).returncode:
        pytest.skip("needs to make namespaces, a time namespace among them")

    def begin(rank, seconds_ahead, scenario="obeys"):
        (tmp_path / f"boot-{rank}").write_text(f"boot-{rank}\n")
        script = f"""hostname node{rank}
            mount --bind {tmp_path}/boot-{rank} /proc/sys/kernel/random/boot_id
            exec env LD_PRELOAD={LIBRARY} {PROGRAMS}/linked {scenario}"""
        command = [*unshare, f"--boottime={seconds_ahead}", "sh", "-ec", script]
        return start(command=command, LD_PRELOAD=None, RANK=rank)

    return begin


def test_merge_follows_communicators_to_a_machine_that_shares_none_with_the_first(
    on_machine, tmp_path
):
    ranks = [on_machine(rank, ahead, "is_a_rank") for rank, ahead in enumerate((7000, 2000, 500))]
    pairs = {11: ranks[:2], 12: ranks[1:]}
    for communicator, pair in pairs.items():
        for position, rank in enumerate(pair):
            rank.do(f"init {communicator} 2 {position}")
    for _ in range(5):
        for communicator, pair in pairs.items():
            for rank in pair:
                rank.do(f"AllReduce {communicator} 64 100000")
            for rank in pair:
                rank.do("sync")
    for rank in ranks:
        rank.finish()
    merged = json.loads(write("merge", tmp_path / "merged", "--json", ranks[0].folder))
    first, *others = sorted(merged["processes"], key=lambda each: each["method"] != "same_clock")
    ahead = {"node0": 7000, "node1": 2000, "node2": 500}
    assert [process["method"] for process in others] == ["collectives"] * 2
    for process in others:
        behind = ahead[first["host"]] - ahead[process["host"]]
        assert abs(process["shift_ns"] - behind * SECOND) <= process["error_ns"] < SECOND


@pytest.mark.parametrize("method", ["collectives", "wall_clock"])
def test_merge_puts_machines_on_one_clock(on_machine, tmp_path, method):
    workers = [on_machine(*own).do("leak 10", "range job") for own in ((0, 7000), (1, 2000))]
    for _ in range(5):
        for worker in workers:
            worker.send("collective 400" if method == "collectives" else "launch 1")
        for worker in workers:
            worker.stdout.readline()
            worker.do("sync")
    for worker in workers:
        worker.finish()
    merged = tmp_path / "merged.pftrace"
    first, second = json.loads(write("merge", merged, "--json", workers[0].folder))["processes"]
    assert (first["method"], first["shift_ns"], second["method"]) == ("same_clock", 0, method)
    assert abs(second["shift_ns"] - 5000 * SECOND) <= (second["error_ns"] or SECOND // 10)
    assert "node1: " in write("merge", tmp_path / "again", workers[0].folder)

    apart, joined = workers[0].read("report"), cutrace_json("report", merged)
    for key in ("calls", "kernels", "ranges", "leaked_bytes"):
        assert joined[key] == apart[key]
    assert (
        joined["processes"][1]["start_ns"] == apart["processes"][1]["start_ns"] + second["shift_ns"]
    )
    assert cutrace_json("leaks", "--at", "1h", merged)["leaked_bytes"] == 20
    with perfetto.load(merged) as query:
        assert query(PROBLEMS) == []
        assert query("select end_ts - start_ts < 1e11 from trace_bounds") == [["1"]]
        assert query("select count(*) from process where name glob 'rank *'") == [["2"]]
        assert query("select count(distinct upid) from heap_profile_allocation") == [["2"]]
