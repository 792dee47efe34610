"""The nodes of graphs: exact counts, times from twins, and programs that cannot tell."""

import pytest
from harness import PROGRAMS, ROOT, SIMULATOR, counts, cutrace, cutrace_json, marked_line

MS = 1_000_000
SOURCE = ROOT / "tests/programs/graphs.c"


def kernels_of(report):
    return {row["name"]: row for row in report["kernels"]}


def lines_of(row):
    return [frame["line"] for frame in row["stack"] if frame["file"].endswith("graphs.c")]


def twins_of(traced):
    return [item for item in traced.slices("gpu_graph") if item["args"].get("twin")]


def test_nodes_have_exact_counts_and_times_from_a_few_replays(run):
    traced = run.traced("linked", "replays_graph", 60)
    assert (traced.stdout, traced.stderr) == ("sim_executables() = 0\n", "2\n")
    report = traced.report()
    kernels = kernels_of(report)
    samples = len(twins_of(traced))
    assert 1 <= samples <= 3
    assert counts(report["kernels"], "in_graphs") == {"sleep_long": 60, "sleep_short": 180}
    assert counts(report["kernels"], "timed") == {"sleep_long": samples, "sleep_short": 3 * samples}
    assert counts(report["other_work"], "in_graphs") == {"Graph": 0, "Memset": 60}
    assert {row["direction"]: row["in_graphs"] for row in report["copies"]} == {
        "DtoD": 60,
        "UtoU": 0,
    }
    assert kernels["sleep_long"]["total_ns"] >= 60 * 5.9 * MS
    assert kernels["sleep_short"]["total_ns"] >= 180 * 0.9 * MS
    assert report["dropped_events"] == 0
    (graph,) = report["graphs"]
    assert (graph["count"], graph["obstacle"], graph["counts_are_exact"]) == (60, None, True)
    assert marked_line(SOURCE, "ends capture") in lines_of(graph)


def test_a_sampled_replay_shows_its_nodes_in_order_inside_it(run):
    traced = run.traced("linked", "replays_graph", 4)
    (twin,) = twins_of(traced)
    nodes = [item for item in traced.calls("--timeline") if item["args"].get("in_graph")]
    nodes.sort(key=lambda node: node["start_ns"])
    assert [node["name"] for node in nodes] == [
        *("sleep_long", "sleep_short", "sleep_short", "sleep_short", "Memset", "Memcpy DtoD")
    ]
    assert twin["start_ns"] <= nodes[0]["start_ns"]
    assert sum(node["duration_ns"] for node in nodes) <= twin["duration_ns"] + 20_000
    assert [node["args"].get("bytes") for node in nodes[3:]] == [None, 64, 128]
    assert {node["args"]["graph_id"] for node in nodes} == {twin["args"]["graph_id"]}


@pytest.mark.parametrize(
    ("scenario", "runs"), [(("replays_graph", 30), 30), (("nests_captured_graph",), 24)]
)
def test_replays_are_charged_to_the_lines_that_were_captured(run, scenario, runs):
    traced = run.traced("linked", *scenario)
    rows = cutrace_json("hotspots", "--by", "kernel", traced.folder)["rows"]
    rows = {row["name"]: row for row in rows}
    for name, mark, count, least_ms in (
        ("sleep_long", "long", 1, 5.9),
        ("sleep_short", "short", 3, 2.7),
    ):
        assert marked_line(SOURCE, mark) in lines_of(rows[name])
        assert rows[name]["count"] == count * runs
        assert rows[name]["total_ns"] >= runs * least_ms * MS
    assert marked_line(SOURCE, "replays") in lines_of(rows["Graph"])
    assert traced.report()["unplaced_ns"] == 0
    (whole,) = traced.report()["graphs"]
    nodes_ns = sum(row["total_ns"] for name, row in rows.items() if name != "Graph")
    # The launches keep what is left, and no time is charged twice.
    own_ns = rows["Graph"]["total_ns"]
    assert whole["total_ns"] - nodes_ns - 100 <= own_ns <= whole["total_ns"] - runs * 8 * MS


def test_a_kernel_that_dominates_a_graph_is_found_at_its_line(run):
    findings = run.traced("linked", "replays_graph", 300).report()["findings"]
    (finding,) = (each for each in findings if each["rule"] == "dominant_kernel")
    assert "sleep_long" in finding["evidence"]
    assert marked_line(SOURCE, "long") in lines_of(finding)


@pytest.mark.parametrize(
    ("obstacle", "env"),
    [
        *((name, {}) for name in ("collectives", "memory_nodes", "conditional", "device_control")),
        *((name, {}) for name in ("memory", "room", "driver", "profiler", "rare", "busy")),
        ("profiler", {"CUDA_INJECTION64_PATH": "tool.so"}),
        ("setting", {"CUTRACE_GRAPHS": "counts"}),
        ("queues", {"CUDA_DEVICE_MAX_CONNECTIONS": 1}),
    ],
)
def test_a_graph_with_no_twin_keeps_its_counts_and_says_why(run, obstacle, env):
    path = {"LD_LIBRARY_PATH": f"{SIMULATOR}:{PROGRAMS}/cupti"}
    traced = run.same("linked", "untwinned_graph", "plain" if env else obstacle, env=path | env)
    report = traced.report()
    row = kernels_of(report)["sleep_short"]
    assert (row["in_graphs"], row["timed"]) == (4 if obstacle == "rare" else 16, 0)
    assert (row["total_ns"], row["error_ns"]) == (0, None)
    (graph,) = report["graphs"]
    is_exact = obstacle not in ("conditional", "device_control")
    assert (graph["obstacle"], graph["counts_are_exact"]) == (obstacle, is_exact)
    assert report["dropped_events"] == 0
    text = " ".join(cutrace("report", traced.folder).stdout.split())
    assert ("counts but no times for its nodes" if is_exact else "cannot be counted") in text


@pytest.mark.parametrize("mode", ["off", "counts"])
def test_nodes_that_one_run_did_not_time_are_no_regression(run, mode):
    before = run.traced("linked", "replays_graph", 30, "warm-up", env={"CUTRACE_GRAPHS": mode})
    after = run.traced("linked", "replays_graph", 30, "warm-up")
    assert kernels_of(before.report())["sleep_long"]["timed"] == 1
    compared = counts(cutrace_json("diff", before.folder, after.folder)["kernels"], "name")
    assert "sleep_long" not in compared


def test_graphs_can_be_left_alone(run):
    traced = run.traced("linked", "replays_graph", 5, env={"CUTRACE_GRAPHS": "off"})
    assert traced.stderr == "1\n"
    assert not any(row["in_graphs"] for row in traced.report()["kernels"])
    assert len(traced.slices("gpu_graph")) == 5


@pytest.mark.parametrize("seed", range(6))
def test_counts_and_results_survive_random_updates(run, seed):
    traced = run.same("graph_model", "random_graphs", seed, 600)
    lines = (line.split() for line in traced.stdout.splitlines() if line.startswith("add_one"))
    assert counts(traced.report()["kernels"], "in_graphs") == {name: int(n) for name, n in lines}
    assert twins_of(traced)


@pytest.mark.parametrize("seed", range(4))
def test_counts_stay_exact_when_updates_that_repeat_go_unobserved(run, seed):
    traced = run.traced(
        "graph_model", "random_graphs", seed, 6000, env={"CUTRACE_GRAPHS": "counts"}
    )
    lines = (line.split() for line in traced.stdout.splitlines() if line.startswith("add_one"))
    assert counts(traced.report()["kernels"], "in_graphs") == {name: int(n) for name, n in lines}


@pytest.mark.parametrize("start", ["now", "manual"])
@pytest.mark.parametrize(
    ("scenario", "runs"),
    [
        (("steps_of_xla", 50), {"empty": 13 * 50, "sleep": 7 * 50}),
        (("updates_inside_a_child", 50), {"empty": 50, "sleep": 50}),
        (("update_forms", 50), {"empty": 4, "sleep": 2}),
        (("races_after_updates", 1500), {"empty": 2000, "sleep": 1000}),
    ],
    ids=["xla", "inside a child", "forms", "two threads"],
)
def test_counts_follow_updates_of_single_nodes(run, scenario, runs, start):
    traced = run.traced("linked", *scenario, env={"CUTRACE_START": start})
    assert traced.returncode == 0, traced.stderr
    assert counts(traced.report()["kernels"], "in_graphs") == runs


def test_a_graph_that_is_updated_for_each_launch_is_counted_and_sampled(run):
    report = run.same("linked", "graph_updated_for_each_launch").report()
    assert counts(report["kernels"], "in_graphs") == {"sleep_long": 300, "sleep_short": 600}
    assert sum(row["timed"] for row in report["kernels"]) >= 3


def test_launches_of_one_graph_stay_in_order_across_streams(run):
    traced = run.same("linked", "graph_on_many_streams")
    assert traced.stdout == "overlaps = 0\n"
    assert twins_of(traced)


def test_launches_of_one_graph_stay_in_order_across_threads(run):
    traced = run.same("linked", "graph_on_many_threads")
    assert traced.stdout == "overlaps = 0\n"
    assert kernels_of(traced.report())["sleep_short"]["in_graphs"] == 120


def test_user_objects_are_released_when_they_would_have_been(run):
    traced = run.same("linked", "graph_with_user_object")
    assert traced.stdout == "is_released = 0\nis_released = 1\n" * 2
    assert len(twins_of(traced)) == 2


@pytest.mark.parametrize(("env", "edges"), [({}, 15), ({"SIM_HOPPER": 1}, 15 + 3)])
def test_a_twin_keeps_programmatic_edges(run, env, edges):
    """Where a stamp can relay, each of the twin's three becomes two."""
    traced = run.traced("linked", "graph_with_programmatic_edges", env=env)
    assert traced.stdout == f"sim_programmatic_edges() = {edges}\n"
    (twin,) = twins_of(traced)
    nodes = traced.slices("gpu_kernel")
    assert len(nodes) == 4
    assert (
        max(node["start_ns"] + node["duration_ns"] for node in nodes) >= twin["start_ns"] + 3.9 * MS
    )


def test_the_graph_itself_runs_if_its_twin_cannot(run):
    traced = run.same("linked", "twin_fails_to_launch")
    assert traced.stdout == "counter[0] = 7\nsim_executables() = 1\n"
    assert traced.report()["errors"] == []


@pytest.mark.parametrize("trouble", ["reset", "out_of_memory"])
def test_a_twin_goes_before_its_context_and_when_memory_runs_out(run, trouble):
    assert run.traced("linked", "twin_meets_trouble", trouble).stderr == "2 1 0\n"


def test_each_size_of_a_model_has_its_own_samples(run):
    nodes = run.traced("linked", "graphs_of_two_sizes").slices("gpu_kernel")
    graphs = {(node["args"]["gridDimX"], node["args"]["graph_id"]) for node in nodes}
    assert len(graphs) == len({graph for _, graph in graphs}) == 2


def test_twins_share_a_limit(run):
    """Each is reckoned at nearly 11 MiB."""
    traced = run.traced("linked", "many_graphs")
    assert 1 <= int(traced.stderr) <= 2
    assert kernels_of(traced.report())["empty"]["in_graphs"] == 12 * 3 * 1000


def test_counts_are_of_the_whole_run_when_old_segments_are_gone(run):
    env = {"CUTRACE_MAX_SIZE": "256K", "CUTRACE_COMPRESS": "none", "CUTRACE_CALLS": "all"}
    traced = run.traced("linked", "graph_in_segments", 20_000, env=env)
    assert len(traced.calls("--name", "cuGraphLaunch")) < 20_000
    expected = {"sleep_long": 20, "empty": 60_000}
    assert counts(traced.report()["kernels"], "in_graphs") == expected
    assert counts(cutrace_json("report", traced.traces[-1])["kernels"], "in_graphs") == expected


def test_counts_go_on_while_recording_is_off(run):
    traced = run.traced("linked", "replays_graph", 8, env={"CUTRACE_START": "manual"})
    assert traced.stderr == "1\n"
    assert counts(traced.report()["kernels"], "in_graphs") == {"sleep_long": 8, "sleep_short": 24}


def test_a_cut_knows_the_graph_and_the_times_of_samples_outside_it(run, tmp_path):
    traced = run.traced("linked", "replays_graph", 60)
    start_ns = (
        traced.calls("--name", "cuGraphLaunch")[30]["start_ns"] - traced.calls()[0]["start_ns"]
    )
    cut = tmp_path / "cut.pftrace"
    assert (
        cutrace("cut", "--from", f"{start_ns // 1000}us", "-o", cut, traced.trace).returncode == 0
    )
    report = cutrace_json("report", cut)
    row = kernels_of(report)["sleep_long"]
    assert (row["in_graphs"], row["timed"]) == (counts(report["calls"])["cuGraphLaunch"], 0)
    assert row["total_ns"] >= row["in_graphs"] * 5.9 * MS > 0
    assert report["graphs"][0]["obstacle"] is None
