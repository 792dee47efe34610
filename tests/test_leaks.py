"""The ledger, and what `cutrace leaks` makes of it."""

import json
import subprocess
import time
from collections import Counter

import pytest
from harness import (
    LIBRARY,
    PROGRAMS,
    ROOT,
    SIMULATOR,
    cutrace,
    cutrace_json,
    environment,
    marked_line,
    users_frame,
)

SOURCE = ROOT / "tests/programs/leaks.c"
MIB = 1 << 20
OWNED = {"device": 1001, "pitched": 512 * 7, "managed": 1003, "pinned": 1004, "registered": 60}
OWNED |= {"array": 33 * 7 * 8, "mipmap": (128 + 32 + 8 + 2 + 1) * 3 * 2}
OWNED |= {"ipc": 1008, "external": 1009}
LASTING = {"async": 1005, "virtual": 4096, "graph_memory": 1007}
VIEWS = {"external_buffer": 500, "mapping": 2 * 4096, "reservation": 8 * 4096}
OWNED_HANDLES = ["stream", "event", "module", "link_state", "texture"]
LASTING_HANDLES = ["context", "library", "graph", "graph_exec", "pool", "retain"]


def line_of(stack):
    assert stack[0]["file"] == str(SOURCE)
    return stack[0]["line"]


def sizes(leaks):
    return [row["bytes"] for row in leaks["leaks"] if row["counted"]]


@pytest.mark.parametrize("ending", ["exit", "destroy", "release", "reset"])
def test_every_kind_is_found_with_what_released_it(run, ending):
    leaks = run.same("linked", "every_kind", ending).leaks()
    rows = {row["kind"]: row for row in leaks["leaks"]}
    handles = dict.fromkeys(OWNED_HANDLES + LASTING_HANDLES, 0)
    assert {kind: row["bytes"] for kind, row in rows.items()} == OWNED | LASTING | VIEWS | handles
    assert len(rows) == len(leaks["leaks"])
    assert leaks["leaked_bytes"] == sum((OWNED | LASTING).values())
    assert [row["bytes"] for row in leaks["leaks"]] == sorted(
        (row["bytes"] for row in leaks["leaks"]), reverse=True
    )
    torn_down = {*OWNED, *OWNED_HANDLES, "external_buffer"} if ending != "exit" else set()
    assert {kind: row["released_by"] for kind, row in rows.items()} == {
        kind: "context" if kind in torn_down else "exit" for kind in rows
    }
    assert line_of(rows["device"]["stack"]) == marked_line(SOURCE, "plain")
    assert line_of(rows["graph_memory"]["stack"]) == marked_line(SOURCE, "captured")
    assert [rows[kind]["devices"] for kind in ("device", "async", "pinned")] == [[0], [1], []]
    assert leaks["errors"] == []


def test_a_clean_program_has_nothing_to_report(run):
    traced = run.same("linked", "every_kind", "clean")
    leaks = traced.leaks()
    assert (leaks["leaked_bytes"], leaks["leaks"], leaks["errors"]) == (0, [], [])
    everything = "leaks,errors,growth,kept,handles,oom"
    done = cutrace("leaks", "--error-exitcode", 7, "--fail-on", everything, traced.trace)
    assert (done.returncode, done.stderr) == (0, "")
    assert "0 B never freed" in done.stdout


def test_imported_memory_compressed_arrays_and_host_pools(run):
    rows = [row for row in run.same("linked", "odd_memory").leaks()["leaks"] if row["counted"]]
    assert [(row["kind"], row["bytes"], row["count"], row["devices"]) for row in rows] == [
        ("virtual", 4096, 1, [0]),
        ("async", 77, 1, []),
        ("array", 3 * 2 * 8, 1, [0]),
    ]


def test_mistaken_frees_have_their_stacks(run):
    traced = run.same("linked", "mistaken_frees", env={"CUTRACE_STACKS": "all"})
    leaks = traced.leaks()
    twice, wrong, unknown, late = leaks["errors"]
    assert [(row["kind"], row["count"], line_of(row["stack"])) for row in leaks["errors"]] == [
        ("double_free", 3, marked_line(SOURCE, "second free")),
        ("wrong_free", 1, marked_line(SOURCE, "wrong free")),
        ("unknown_free", 1, marked_line(SOURCE, "unknown free")),
        ("double_free", 1, marked_line(SOURCE, "after teardown")),
    ]
    assert line_of(twice["first_free_stack"]) == marked_line(SOURCE, "first free")
    assert line_of(twice["allocation_stack"]) == marked_line(SOURCE, "allocate")
    assert (wrong["allocation_kind"], unknown["allocation_stack"]) == ("pinned", None)
    assert (twice["after_teardown"], late["after_teardown"]) == (False, True)
    assert sizes(leaks) == [3000, 50], "a free that failed must leave its memory in the ledger"
    done = cutrace("leaks", "--error-exitcode", 9, "--threshold", "1G", traced.trace)
    assert done.returncode == 9
    assert "second free of 0x" in done.stdout


def test_an_address_that_is_reused_before_its_free_returns(run):
    leaks = run.same("linked", "address_is_reused_during_its_free").leaks()
    assert (sizes(leaks), leaks["errors"]) == ([20], [])
    assert leaks["processes"][0]["peak_bytes"] == 20


@pytest.mark.parametrize(("seed", "threads"), [(1, 1), (2, 4), (3, 16), (4, 64)])
def test_the_ledger_agrees_with_a_model(run, seed, threads):
    traced = run.traced("linked", "leak_model", seed, threads, 40_000 // threads)
    assert traced.returncode == 0, traced.stdout + traced.stderr
    model, leaks = json.loads(traced.stdout), traced.leaks()
    assert {row["kind"] for row in leaks["errors"]} == {"wrong_free"}
    assert sum(row["count"] for row in leaks["errors"]) == model.pop("mistakes")
    for kind, expected in model.items():
        rows = [row for row in leaks["leaks"] if row["kind"] == kind]
        found = [sum(row[key] for row in rows) for key in ("bytes", "count", "context_bytes")]
        assert found == expected, kind
    assert leaks["leaked_bytes"] == sum(expected[0] for expected in model.values())


def test_totals_stay_exact_when_history_is_folded(run):
    traced = run.traced("linked", "churns_while_unwritable")
    leaks = traced.leaks()
    assert leaks["folded_changes"] > 0
    assert [(row["bytes"], row["count"]) for row in leaks["leaks"]] == [(8 * 200, 200)]
    assert "were folded into sums" in cutrace("leaks", traced.trace).stdout
    assert traced.report()["folded_changes"] == leaks["folded_changes"]


def test_the_peak_a_moment_and_a_window(run):
    traced = run.same("linked", "phases")
    peak_ns = traced.leaks()["processes"][0]["peak_ns"]
    during, before = f"{peak_ns + 50_000_000}ns", f"{peak_ns - 50_000_000}ns"
    assert sizes(traced.leaks()) == [300, 100]
    assert sizes(traced.leaks("--peak")) == [600 * MIB, 200, 100]
    assert sizes(traced.leaks("--at", before)) == [100]
    assert sizes(traced.leaks("--at", f"{peak_ns}ns")) == [600 * MIB, 200, 100]
    assert sizes(traced.leaks("--from", before, "--to", f"{peak_ns}ns")) == [600 * MIB, 200]
    assert sizes(traced.leaks("--from", during)) == [300]
    assert sizes(traced.leaks("--device", 1)) == []
    report = traced.report()
    assert (report["peak_bytes"], report["leaked_bytes"]) == (600 * MIB + 300, 400)


def test_running_out_names_the_request_and_the_holders(run):
    traced = run.same("linked", "phases")
    (lack,) = traced.leaks()["out_of_memory"]
    assert (lack["requested_bytes"], lack["used_bytes"]) == (500 * MIB, 600 * MIB + 300)
    assert line_of(lack["stack"]) == marked_line(SOURCE, "refused")
    assert [row["bytes"] for row in lack["holders"]] == [600 * MIB, 200, 100]
    assert lack["holders"][0]["stack"][1]["function"] == "hold_large"
    assert cutrace("leaks", "--fail-on", "oom", traced.trace).returncode == 1


def test_a_jump_in_unexplained_memory_names_the_first_launch(run):
    (process,) = run.same("linked", "first_launch_takes_memory").leaks()["processes"]
    assert [(jump["bytes"], jump["cause"]) for jump in process["jumps"]] == [
        (64 * MIB, "first launch of sleep")
    ]
    (device,) = process["devices"]
    assert (device["used_bytes"], device["unexplained_bytes"]) == (74 * MIB, 64 * MIB)


def test_growth_is_told_from_churn_and_from_what_libraries_keep(run):
    traced = run.same("linked", "training", 1, 1)
    leaks = traced.leaks()
    memory, events = leaks["growth"]
    assert (memory["stack"][1]["function"], events["kind"]) == ("leak_one_step", "event")
    (device,) = leaks["processes"][0]["devices"]
    assert memory["bytes_per_second"] == pytest.approx(events["count_per_second"] * MIB, rel=0.1)
    assert device["full_in_ns"] / 1e9 * memory["bytes_per_second"] == pytest.approx(
        824 * MIB, rel=0.02
    )
    rows = [(row["bytes"], row["kept"], row["growing"], row["owner"]) for row in leaks["leaks"]]
    assert rows[:2] == [(200 * MIB, False, True, "linked"), (8192, True, False, "libcublas.so")]


def test_the_gate(run):
    healthy = run.traced("linked", "training", 0, 1).trace
    repeated = run.traced("linked", "training", 0, 50).trace
    leaking = run.traced("linked", "training", 1, 0).trace

    def status(trace, *options):
        return cutrace("leaks", "--error-exitcode", 5, *options, trace).returncode

    assert cutrace_json("leaks", healthy)["growth"] == []
    assert [status(trace) for trace in (healthy, repeated, leaking)] == [0, 5, 5]
    assert [status(healthy, "--fail-on", kind) for kind in ("kept", "Growth, handles")] == [5, 0]
    assert [status(leaking, "--threshold", size) for size in ("200M", "209715199")] == [0, 5]
    assert status(leaking, "--threshold", "1G", "--fail-on", "growth") == 5
    assert cutrace("leaks", leaking).returncode == 0
    assert status(healthy.with_name("missing.pftrace")) == 1


@pytest.fixture
def suppress(run, tmp_path):
    trace = run.traced("linked", "every_kind", "exit").trace

    def with_file(content, *options):
        (tmp_path / "known.supp").write_bytes(content)
        return cutrace("leaks", "--suppressions", tmp_path / "known.supp", *options, trace)

    return with_file


def test_suppressions(suppress):
    def left(text, encoding="utf-8"):
        done = suppress(text.encode(encoding), "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["leaked_bytes"]

    lasting, total = sum(LASTING.values()), sum((OWNED | LASTING).values())
    for ending in ("\n", "\r\n", "\r"):
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            text = ending.join(["Function : plant_own*  # why", "", "  ", "# a comment", ""])
            assert left(text, encoding) == lasting
    assert left("leak:owned") == lasting
    assert left("kind:pinned") == total - 1004
    assert left(f"file:programs/leaks.c:{marked_line(SOURCE, 'plain')}") == total - 1001
    assert [left("file:leaks.c"), left("file:eaks.c"), left("")] == [0, total, total]
    assert suppress(b"library:linked", "--error-exitcode", 4).returncode == 0
    assert "Nothing matches the suppression function:x" in suppress(b"function:x").stdout


def test_each_bad_suppression_is_named_by_its_line(suppress):
    done = suppress(b"\xef\xbb\xbffile:a.c\r\n\r\nplant_owned\r\nkind:pined\r\nleak:\r\n")
    assert (done.returncode, done.stdout) == (2, "")
    assert [line.split(", ")[1][:6] for line in done.stderr.splitlines()] == [
        "line 3",
        "line 4",
        "line 5",
    ]
    assert "not a text file" in suppress(b"\0\1\2").stderr


@pytest.mark.parametrize(
    "options",
    [
        ["--at", "5"],
        ["--peak", "--at", "5s"],
        ["--from", "2s", "--to", "1s"],
        ["--threshold", "lots"],
        ["--error-exitcode", "256"],
        ["--fail-on", "leaks,all"],
        ["--debug-dir", "/no/such/folder"],
        ["--suppressions", "/no/such/file"],
    ],
)
def test_bad_options(options):
    done = cutrace("leaks", *options, "any.pftrace")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_processes_are_merged_by_stack_and_a_child_inherits_nothing(run):
    first, second = (run.same("linked", "leaks_then_forks") for _ in range(2))
    leaks = cutrace_json("leaks", first.folder, second.folder)
    assert len(leaks["processes"]) == 4
    assert [(row["bytes"], row["count"]) for row in leaks["leaks"]] == [(222, 2)]
    assert leaks["errors"] == []


def test_a_process_that_is_still_running(tmp_path):
    env = environment(LD_LIBRARY_PATH=SIMULATOR, LD_PRELOAD=LIBRARY, CUTRACE_QUIET=1)
    command = [PROGRAMS / "linked", "leaks_and_runs_on"]
    with subprocess.Popen(command, env=env, cwd=tmp_path, stdin=subprocess.PIPE):
        deadline, rows = time.monotonic() + 60, []
        while not rows and time.monotonic() < deadline:
            done = cutrace("leaks", "--json", tmp_path)
            rows = json.loads(done.stdout or '{"leaks": []}')["leaks"]
    assert [(row["bytes"], row["released_by"]) for row in rows] == [(222, None)]


def test_which_calls_get_stacks(run):
    def with_stacks(mode):
        traced = run.same("linked", "stack_occasions", env={"CUTRACE_STACKS": mode})
        calls = traced.calls("--stacks")
        return traced, Counter(call["name"] for call in calls if "stack" in call), len(calls)

    assert with_stacks("auto")[1]["cuLaunchKernel"] == 101
    _, least, _ = with_stacks("minimal")
    assert {"cuMemAlloc", "cuModuleLoadData", "cuDeviceGet", "cuStreamSynchronize"} <= set(least)
    assert least["cuLaunchKernel"] < 50
    assert with_stacks("launch")[1]["cuLaunchKernel"] == 101
    _, every, total = with_stacks("all")
    assert every.total() == total
    traced, none, _ = with_stacks("none")
    assert not none
    largest = traced.leaks()["leaks"][0]
    assert (largest["bytes"], largest["stack"]) == (5, [])


def test_a_child_graph_that_was_moved_is_its_parents(run):
    rows = [
        row
        for row in run.same("linked", "adds_child_graphs").leaks()["leaks"]
        if row["kind"] == "graph"
    ]
    line = marked_line(ROOT / "tests/programs/contexts.c", "cloned")
    assert [(row["count"], users_frame(row)["line"]) for row in rows] == [(1, line)]


def test_the_drivers_pools_on_the_host_are_not_a_gpus(run):
    rows = [
        row
        for row in run.same("linked", "takes_from_drivers_pools").leaks()["leaks"]
        if row["counted"]
    ]
    assert sum(row["bytes"] for row in rows) == 7000
    traced = run.traced("linked", "takes_from_drivers_pools")
    assert [traced.leaks("--device", n)["leaked_bytes"] for n in (0, 1)] == [0, 4000]


def test_the_gate_fails_for_a_trace_that_lacks_its_end(start):
    worker = start(CUTRACE_RINGS="none").do("launch 1")
    worker.murder()
    done = cutrace("leaks", "--error-exitcode", 3, worker.folder)
    assert (done.returncode, "lacks its end" in done.stderr) == (3, True)
