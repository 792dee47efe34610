"""Collectives by communicator: counts and times, stragglers, and who a stuck job waits for."""

import json
import time

import pytest
from harness import PROGRAMS, ROOT, cutrace, cutrace_json, marked_line, users_frame
from worker import eventually

SOURCE = ROOT / "tests/programs/ranks.c"
HOUR_US = 3600 * 10**6
WORLD, LEFT, RIGHT = 1001, 1002, 1003
GROUPS = {WORLD: [0, 1, 2, 3], LEFT: [0, 1, 2], RIGHT: [2, 3]}


@pytest.fixture
def join(start):
    """Starts the ranks of a job, each in its communicators."""

    def begin(groups, **env):
        count = 1 + max(map(max, groups.values()))
        command = [PROGRAMS / "linked", "is_a_rank"]
        ranks = [start(command=command, RANK=rank, **env) for rank in range(count)]
        for communicator, members in groups.items():
            for position, rank in enumerate(members):
                ranks[rank].do(f"init {communicator} {len(members)} {position}")
        return ranks

    return begin


def finish(ranks):
    for rank in ranks:
        rank.do("sync").finish()
    return ranks[0].read("report")


def operations(report):
    return {
        (tuple(communicator["ranks"]), operation["name"]): operation
        for communicator in report["communicators"]
        for operation in communicator["operations"]
    }


def totals(report):
    return {key: (row["count"], row["bytes"]) for key, row in operations(report).items()}


def train(ranks, groups=GROUPS):
    for communicator, members in groups.items():
        for rank in members:
            ranks[rank].do(f"AllReduce {communicator} 64 0 0 {communicator - 990}", "sync")


def block(rank, *orders):
    rank.do(*orders).send("sync")


def stuck(ranks, count=1):
    """`hang`, once the waits are long enough and it has stopped changing."""

    def look():
        hang = ranks[0].read("hang")
        return len(hang["stuck"]) >= count and min(s["age_ns"] for s in hang["stuck"]) > 15e8

    eventually(look)
    return ranks[0].read("hang")


def test_a_healthy_job_with_groups_is_counted_by_communicator_and_accuses_nobody(join, tmp_path):
    ranks = join(GROUPS)
    train(ranks)
    ranks[2].do(f"Send {RIGHT} 10 0 1 3")
    ranks[3].do(f"Recv {RIGHT} 10 0 0 3")
    assert cutrace_json("hang")["odd_ranks"] == []
    report = finish(ranks)
    assert totals(report) == {
        ((0, 1, 2, 3), "AllReduce"): (11, 704),
        ((0, 1, 2), "AllReduce"): (12, 768),
        ((2, 3), "AllReduce"): (13, 832),
        ((2, 3), "Send"): (3, 30),
        ((2, 3), "Recv"): (3, 30),
    }
    assert all(row["timed"] == row["count"] for row in operations(report).values())
    assert (report["stragglers"], [f for f in report["findings"] if f["ending"]]) == ([], [])
    hang = ranks[0].read("hang")
    assert (hang["odd_ranks"], hang["stuck"]) == ([], [])
    digests = [tmp_path / f"{number}.digest" for number in range(4)]
    for digest, trace in zip(digests, sorted(ranks[0].folder.iterdir()), strict=True):
        assert cutrace("report", "--digest", digest, trace).returncode == 0
    assert cutrace_json("report", *digests)["communicators"] == report["communicators"]


@pytest.mark.parametrize(
    "env", [{"CUTRACE_START": "manual"}, {"CUTRACE_MAX_SIZE": "64K"}, {"CUTRACE_GPU": "off"}]
)
def test_counts_are_exact_without_the_records_and_after_a_kill(join, env):
    (rank,) = join({WORLD: [0]}, **env)
    rank.do(f"AllReduce {WORLD} 8 0 0 30000", f"AllGather {WORLD} 3 0 0 7", "sync").murder()
    expected = {((0,), "AllReduce"): (30000, 240000), ((0,), "AllGather"): (7, 21)}
    assert totals(rank.read("report")) == expected


@pytest.mark.parametrize(
    "env", [{"CUTRACE_START": "manual"}, {"CUTRACE_MAX_SIZE": "256K"}], ids=str
)
def test_operations_that_follow_a_total_are_added_to_it(join, env):
    (rank,) = join({WORLD: [0]}, CUTRACE_CALLS="all", **env)
    rank.do(f"AllReduce {WORLD} 8 0 0 30000", "sync")
    # The files alone have it once a total has been written.
    stored = {"CUTRACE_RINGS": "none"}
    eventually(
        lambda: (
            totals(cutrace_json("report", rank.folder, env=stored))
            == {((0,), "AllReduce"): (30000, 240000)}
        )
    )
    assert cutrace("start", rank.pid).returncode == 0
    report = finish([rank.do(f"AllReduce {WORLD} 8 0 0 5")])
    assert totals(report) == {((0,), "AllReduce"): (30005, 240040)}


def test_collectives_can_be_turned_off(join):
    ranks = join(GROUPS, CUTRACE_COLLECTIVES="off")
    train(ranks)
    assert finish(ranks)["communicators"] == []


def test_a_graphs_collectives_count_at_each_replay_and_not_at_capture(join):
    (rank,) = join({WORLD: [0]})
    rank.do(f"AllReduce {WORLD} 8", "capture", f"AllReduce {WORLD} 16 0 0 3", "group")
    rank.do(f"AllGather {WORLD} 4", f"AllGather {WORLD} 2", "end", "instantiate", "replay 10")
    report = finish([rank.do(f"AllReduce {WORLD} 8")])
    assert totals(report) == {((0,), "AllReduce"): (32, 496), ((0,), "AllGather"): (20, 60)}
    assert operations(report)[(0,), "AllReduce"]["in_graphs"] == 30
    listed = [
        item for item in rank.read("dump", "--timeline")["calls"] if "sequence" in item["args"]
    ]
    assert listed[-1]["args"]["sequence"] == 52


def test_all_ranks_time_the_same_few_whatever_else_they_do(join):
    ranks = join({WORLD: [0, 1]}, CUTRACE_CALLS="all")
    for number, rank in enumerate(ranks):
        rank.do(*["compute 0"] * 777 * number, *[f"AllReduce {WORLD} 8 0 0 1000", "sync"] * 30)
    timed = operations(finish(ranks))[(0, 1), "AllReduce"]["timed"]
    assert 1200 < timed < 1550


def test_time_is_split_into_waiting_transfer_and_what_was_not_hidden(join):
    ranks = join({WORLD: [0, 1]})
    for rank, milliseconds in zip(ranks, (100, 300), strict=True):
        for _ in range(3):
            rank.do(f"AllReduce {WORLD} 50000000 {milliseconds}000", "beside 60000", "sync")
    row = operations(finish(ranks))[(0, 1), "AllReduce"]
    expected = {"transfer_ns": 3e8, "waiting_ns": 3e8, "exposed_ns": 4.2e8}
    expected["bus_bytes_per_second"] = 5e8
    assert {key: row[key] for key in expected} == pytest.approx(expected, rel=0.25)


def test_the_straggler_is_the_rank_that_comes_last_and_not_its_victim(join):
    ranks = join({LEFT: [0, 1, 2], RIGHT: [2, 3]})
    # Rank 2 waits for rank 3, and so comes late to the others.
    steps = {
        0: ["compute 1000", f"AllReduce {LEFT} 8 31000"],
        2: ["compute 1000", f"AllReduce {RIGHT} 8 31000", f"AllReduce {LEFT} 8 1000"],
        3: ["compute 31000", f"AllReduce {RIGHT} 8 1000"],
    }
    for number, rank in enumerate(ranks):
        rank.do(*[*steps.get(number, steps[0]), "sync"] * 12)
    (slow,) = finish(ranks)["stragglers"]
    assert (slow["rank"], slow["arrives_last"]) == (3, True)
    assert slow["stack"][0]["line"] == marked_line(SOURCE, "compute")
    assert "Straggler: rank 3 on " in cutrace("report", ranks[0].folder).stdout


@pytest.mark.parametrize("has_collectives", [True, False])
def test_a_difference_of_microseconds_makes_no_straggler(join, has_collectives):
    ranks = join({WORLD: [0, 1, 2]})
    for number, rank in enumerate(ranks):
        collective = [f"AllReduce {WORLD} 8 {0 if number == 1 else 250}"] * has_collectives
        rank.do("pause 200", f"compute {500 if number == 1 else 250}", *collective, "sync")
        rank.finish()
    assert ranks[0].read("report")["stragglers"] == []


@pytest.mark.parametrize("env", [{}, {"CUTRACE_START": "manual"}])
def test_waits_are_followed_across_communicators_to_the_absent_rank(join, env):
    ranks = join(GROUPS, **env)
    train(ranks)
    block(ranks[2], f"AllReduce {RIGHT} 64 {HOUR_US}")
    for rank in ranks[:2]:
        block(rank, f"AllReduce {LEFT} 64 {HOUR_US}", f"AllReduce {WORLD} 64 0")
    hang = stuck(ranks, 3)
    assert hang["odd_ranks"] == [3]
    first = hang["stuck"][0]
    assert (first["ranks"], first["sequence"], first["absent"]) == ([2, 3], 14, [3])
    assert [(party["ranks"], party["name"]) for party in first["entered"]] == [([2], "AllReduce")]
    assert {(*s["ranks"],): s["absent"] for s in hang["stuck"][1:]} == {
        (0, 1, 2, 3): [2, 3],
        (0, 1, 2): [2],
    }
    assert cutrace("hang").stdout.startswith("The job waits for rank 3, which is outside CUDA")
    for rank in ranks:
        rank.murder()
    assert ranks[0].read("hang")["odd_ranks"] == [3]
    finding = ranks[0].read("report")["findings"][0]
    assert finding["rule"] == "stuck_collective"
    assert "Operation 14 of the communicator of ranks 2-3" in finding["evidence"]


@pytest.mark.parametrize("wrong", ["Broadcast {} 64 0", "AllReduce {} 32 0"])
def test_the_rank_that_entered_another_operation_is_named(join, wrong):
    ranks = join(GROUPS)
    train(ranks)
    ranks[1].do(wrong.format(WORLD), "sync")
    for rank in (0, 2, 3):
        block(ranks[rank], f"AllReduce {WORLD} 64 {HOUR_US}")
    hang = stuck(ranks)
    (stall,) = hang["stuck"]
    assert (hang["odd_ranks"], stall["mismatch"], stall["sequence"]) == ([1], True, 12)
    most, odd = stall["entered"]
    assert (most["ranks"], most["bytes"], odd["ranks"]) == ([0, 2, 3], 64, [1])
    mark = "broadcast" if odd["name"] == "Broadcast" else "collective"
    assert marked_line(SOURCE, mark) in [frame["line"] for frame in odd["stack"]]


@pytest.mark.parametrize("has_entered", [False, True])
def test_a_killed_rank_is_named(join, has_entered):
    ranks = join({WORLD: [0, 1, 2]})
    train(ranks, {WORLD: [0, 1, 2]})
    ranks[1].do(*[f"AllReduce {WORLD} 64 {HOUR_US}"] * has_entered).murder()
    for rank in ranks[::2]:
        block(rank, f"AllReduce {WORLD} 64 {HOUR_US}")
    assert stuck(ranks)["odd_ranks"] == [1]
    assert "rank 1, which was killed" in cutrace("hang", ranks[0].folder).stdout


def test_a_job_that_is_killed_in_full_flow_accuses_nobody(join):
    ranks = join({WORLD: [0, 1, 2]})
    for number, rank in enumerate(ranks):
        rank.do(f"AllReduce {WORLD} 64 {HOUR_US} 0 {3 + number}").murder()
    assert ranks[0].read("hang")["odd_ranks"] == []


def test_a_rank_whose_own_kernel_does_not_end_is_named(join):
    ranks = join({WORLD: [0, 1, 2]})
    for number, rank in enumerate(ranks):
        block(rank, f"compute {HOUR_US * (number == 2)}", f"AllReduce {WORLD} 64 {HOUR_US}")
    assert stuck(ranks)["odd_ranks"] == [2]


def test_when_all_have_entered_nobody_is_accused(join):
    ranks = join({WORLD: [0, 1, 2]})
    for rank in ranks:
        block(rank, f"AllReduce {WORLD} 64 0", "sync", f"AllReduce {WORLD} 64 {HOUR_US}")
    hang = stuck(ranks)
    assert (hang["odd_ranks"], hang["stuck"][0]["sequence"]) == ([], 2)


def test_ranks_that_wait_for_each_other_are_a_circle(join):
    ranks = join({LEFT: [0, 1, 2], RIGHT: [0, 1]})
    for rank, communicator in zip(ranks, (LEFT, RIGHT, LEFT), strict=True):
        block(rank, f"AllReduce {communicator} 64 {HOUR_US}")
    hang = stuck(ranks, 2)
    assert (hang["circle"], sorted(hang["odd_ranks"])) == (True, [0, 1])


def test_a_watchdogs_abort_does_not_hide_the_absent_rank(join):
    ranks = join({WORLD: [0, 1]})
    ranks[0].do(f"AllReduce {WORLD} 64 1500000", "pause 1300", "ncclCommAbort 1", "sync").murder()
    assert ranks[0].read("hang")["odd_ranks"] == [1]


def test_a_pipeline_is_followed_through_split_communicators(join):
    ranks = join({WORLD: [0, 1, 2]})
    for number, rank in enumerate(ranks):
        rank.do(f"split {LEFT} {WORLD} 3 {number} {-number}")
    # The keys turn the order round, so the data flows from rank 2 to rank 0.
    block(ranks[0], f"Recv {LEFT} 8 {HOUR_US} 1")
    block(ranks[1], f"Recv {LEFT} 8 {HOUR_US} 0")
    hang = stuck(ranks, 2)
    assert (hang["odd_ranks"], hang["stuck"][0]["ranks"]) == ([2], [2, 1, 0])


def test_communicators_that_are_made_in_a_group_are_known_by_their_first_use(start):
    command = [PROGRAMS / "linked", "is_a_rank"]
    one = start(command=command, RANK=0).do("group", "init 0 3 0", "init 0 3 1", "end")
    other = start(command=command, RANK=1).do("group", "init 0 3 2", "end")
    one.do(f"AllReduce {WORLD} 8 0 0 10")
    other.do(f"AllReduce {WORLD} 8 0 0 5")
    report = finish([one, other])
    assert (totals(report), report["communicators"][0]["size"]) == (
        {((1, 0), "AllReduce"): (5, 40)},
        3,
    )


def test_the_rank_that_stays_away_from_a_new_communicator_is_named(join):
    ranks = join({WORLD: [0, 1, 2]})
    for rank in ranks[:2]:
        rank.send("ncclCommInitRankConfig 3600000")
    eventually(lambda: cutrace_json("hang")["odd_ranks"] == [2])
    assert "blocked in ncclCommInitRankConfig" in cutrace("hang").stdout


def test_a_hung_graph_gives_its_capture_and_its_collectives_first(join):
    ranks = join({WORLD: [0, 1]})
    for rank in ranks:
        rank.do("capture", "compute 1", f"AllReduce {WORLD} 8 {HOUR_US}", "instantiate")
    block(ranks[0], "replay 1")
    hang = stuck(ranks)
    assert (hang["odd_ranks"], hang["stuck"][0]["entered"][0]["in_graph"]) == ([1], True)
    graph = hang["processes"][0]["streams"][0]["graph"]
    assert users_frame(graph)["line"] == marked_line(SOURCE, "capture")
    assert [node["name"] for node in graph["nodes"]] == ["ncclDevKernel_Generic", "sleep"]


def test_top_has_each_communicators_counts(join):
    (rank,) = join({WORLD: [0]})
    rank.do(f"AllReduce {WORLD} 8 0 0 5", f"AllGather {WORLD} 8 0 0 2")
    (process,) = cutrace_json("top", "--interval", "50ms")["processes"]
    assert [(row["name"], row["count"]) for row in process["collectives"]] == [
        ("AllReduce", 5),
        ("AllGather", 2),
    ]
    metrics = cutrace("top", "--prometheus", "--interval", "50ms").stdout
    assert f'communicator="{WORLD:#x}",operation="AllReduce"}} 40\n' in metrics
    assert f'rank="0",communicator="{WORLD:#x}"}} 7\n' in metrics


def test_a_cut_counts_only_its_window(join, tmp_path):
    (rank,) = join({WORLD: [0]})
    rank.do(f"AllReduce {WORLD} 8 0 0 5", "sync")
    time.sleep(1)
    finish([rank.do(f"AllReduce {WORLD} 8 0 0 3", "pause 1")])
    duration_ns = rank.read("report")["processes"][0]["duration_ns"]
    part = tmp_path / "part.pftrace"
    window = ["--from", f"{duration_ns // 1000 - 500_000}us"]
    assert cutrace("cut", *window, "-o", part, rank.folder).returncode == 0
    report = json.loads(cutrace("report", "--json", part).stdout)
    assert (totals(report), report["communicators"][0]["size"]) == (
        {((0,), "AllReduce"): (3, 24)},
        1,
    )


def test_nccls_look_ups_of_kernels_for_other_gpus_are_no_ending():
    """Real jobs, in which NCCL's start-up gets CUDA_ERROR_NO_BINARY_FOR_GPU."""
    for job, endings in (("ranks", []), ("hung", ["stuck_collective", "stuck_call"])):
        report = cutrace_json("report", ROOT / "tests/fixtures/jobs" / job)
        assert "CUDA_ERROR_NO_BINARY_FOR_GPU" in json.dumps(report["errors"])
        assert [each["rule"] for each in report["findings"] if each["ending"]] == endings


def test_a_collective_in_a_graph_is_not_guessed_from_its_slow_first_call():
    report = cutrace_json("report", ROOT / "tests/fixtures/jobs/hung/2.pftrace")
    (row,) = (row for row in report["kernels"] if "AllReduce" in row["name"])
    assert (row["in_graphs"], row["total_ns"], row["error_ns"]) == (93, 48063662, None)
