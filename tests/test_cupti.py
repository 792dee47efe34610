"""CUTRACE_GPU=cupti, on a simulated CUPTI whose records have known times."""

import sys

import pytest
from harness import PROGRAMS, ROOT, SIMULATOR

MS = 1_000_000
# What cupti_job.py has CUPTI report: name, start, duration, and the call that queued it.
WORK = [
    ("empty", 0, 1234, ("cuLaunchKernel", 0)),
    ("empty", 1000, 6000, ("cuLaunchKernel", 2)),
    ("empty", 5000, 3001, ("cuLaunchKernel", 1)),
    ("Memcpy HtoD", 10_000, 4000, ("cuMemcpyHtoDAsync", 0)),
    ("Memcpy DtoH", 20_000, 6000, ("cuMemcpyDtoHAsync", 0)),
    ("Memcpy DtoD", 30_000, 250, ("cuMemcpyDtoDAsync", 0)),
    ("Memset", 40_000, 700, ("cuMemsetD8Async", 0)),
    ("empty", 50_000, 5000, ("cuGraphLaunch", 0)),
    ("Memset", 56_000, 900, ("cuGraphLaunch", 0)),
]


@pytest.fixture
def job(run):
    env = {"CUTRACE_GPU": "cupti", "LD_LIBRARY_PATH": f"{SIMULATOR}:{PROGRAMS}/cupti"}

    def traced(*arguments, script="cupti_job.py", **more):
        program = ROOT / "tests/programs" / script
        done = run.traced(sys.executable, program, *arguments, env={**env, **more})
        assert done.returncode == 0, done.stderr
        return done

    return traced


def work_of(traced):
    categories = ("gpu_kernel", "gpu_copy", "gpu_memset")
    work = [item for item in traced.calls("--timeline") if item["category"] in categories]
    return sorted(work, key=lambda item: item["start_ns"])


def pick(row, keys):
    return tuple(row.get(key) for key in keys.split())


@pytest.mark.parametrize("ending", ["running", "exit", "reset"])
def test_records_keep_their_times_and_move_to_the_hosts_clock(job, ending):
    traced = job(ending)
    assert traced.stderr == ""
    work = work_of(traced)
    origin = work[0]["start_ns"]
    assert abs(origin - int(traced.stdout)) < MS
    times = [(item["name"], item["start_ns"] - origin, item["duration_ns"]) for item in work]
    assert times == [row[:3] for row in WORK]
    assert all(item["args"]["exact"] for item in work)
    # CUPTI's own two counts, a record with no times, and one with no call.
    assert traced.report()["dropped_events"] == 70 + 200 + 2


def test_each_record_is_joined_to_its_call_and_its_stream(job):
    traced = job("exit")
    calls = [call for call in traced.calls() if not call["args"].get("captured")]
    streams = {}
    for item, (*_, (name, position)) in zip(work_of(traced), WORK, strict=True):
        call = [call for call in calls if call["name"] == name][position]
        queued = item["start_ns"] - item["args"]["queued_ns"]
        assert call["start_ns"] <= queued <= call["start_ns"] + call["duration_ns"]
        assert item["args"]["tid"] == call["tid"]
        assert item["args"].get("in_graph", False) == (name == "cuGraphLaunch")
        assert streams.setdefault(call["args"]["hStream"], item["thread"]) == item["thread"]
    assert len(set(streams.values())) == 2
    # The graph as a whole is still timed by events, on a track beside its nodes.
    (graph,) = traced.slices("gpu_graph")
    assert graph["thread"] == work_of(traced)[-1]["thread"] + " graphs and events"
    assert "exact" not in graph["args"]


def test_slices_carry_what_the_records_say(job):
    kernel, _, _, *transfers, _, _ = (item["args"] for item in work_of(job("exit")))
    shape = "gridDimX gridDimY gridDimZ blockDimX blockDimY blockDimZ shared_bytes registers"
    assert pick(kernel, shape) == (2, 3, 4, 5, 6, 7, 100 + 20, 33)
    assert [pick(args, "bytes host_memory megabytes_per_second") for args in transfers] == [
        (8000, "pinned", 2000),
        (3000, "pageable", 500),
        (500, None, 2000),
        (100, None, 142),
    ]


def test_the_report_has_exact_totals_and_owns_up_to_the_lost_record(job):
    report = job("exit").report()
    keys = "count in_graphs timed total_ns estimated error_ns"
    kernels = {row["name"]: row for row in report["kernels"]}
    assert sorted(kernels) == ["empty", "lost"]
    assert pick(kernels["empty"], keys) == (3, 1, 4, 1234 + 6000 + 3001 + 5000, False, 0)
    assert pick(kernels["lost"], "count timed") == (1, 0)
    assert {row["direction"]: pick(row, f"{keys} bytes") for row in report["copies"]} == {
        "HtoD": (1, 0, 1, 4000, False, 0, 8000),
        "DtoH": (1, 0, 1, 6000, False, 0, 3000),
        "DtoD": (1, 0, 1, 250, False, 0, 500),
    }
    (fills,) = (row for row in report["other_work"] if row["name"] == "Memset")
    assert pick(fills, keys) == (1, 1, 2, 700 + 900, False, 0)


def test_a_cupti_that_is_taken_is_left_alone_and_events_time_the_work(job):
    traced = job("taken")
    assert traced.stderr.startswith("cutrace: CUPTI is taken or unusable (its error 39)")
    assert traced.stderr.count("\n") == 1
    work = work_of(traced)
    assert sorted(item["name"] for item in work) == sorted(
        ["lost", *(name for name, *_, (call, _) in WORK if call != "cuGraphLaunch")]
    )
    assert not any("exact" in item["args"] for item in work)
    assert traced.report()["dropped_events"] == 0


@pytest.mark.parametrize("queues", [None, 1])
def test_spells_give_exact_times_and_end_with_cupti_finalized(job, queues):
    traced = job(
        script="cupti_spells.py", CUTRACE_GPU="cupti-sampled", CUDA_DEVICE_MAX_CONNECTIONS=queues
    )
    launches, finalizations = map(int, traced.stdout.split())
    assert (finalizations, traced.stderr) == (2, "")
    report = traced.report()
    (row,) = report["kernels"]
    assert pick(row, "count in_graphs") == (launches, 2 * launches)
    assert 6 <= row["timed"] < 3 * launches
    assert row["total_ns"] == 3 * launches * 1500
    assert (report["dropped_events"], "cuDeviceGetCount" in traced.counts()) == (0, False)
    assert report["graphs"][0]["obstacle"] is None
    assert max(gap["duration_ns"] for gap in traced.slices("gpu_gap")) >= 500 * MS
    graphs = traced.slices("gpu_graph")
    assert graphs
    assert not queues or {graph["duration_ns"] for graph in graphs} == {3500}


@pytest.mark.parametrize("mode", ["cupti", "cupti-sampled"])
@pytest.mark.parametrize("is_linked", [False, True])
def test_cupti_is_given_up_when_the_program_starts_a_profiler(job, mode, is_linked):
    client = PROGRAMS / "cupti/client.so" if is_linked else "looks_up"
    traced = job(client, script="cupti_spells.py", CUTRACE_GPU=mode)
    assert traced.stderr.startswith("cutrace: the program is starting a profiler")
    assert traced.stderr.count("\n") == 1
    launches = int(traced.stdout.split()[0])
    alone = [item for item in work_of(traced) if not item["args"].get("in_graph")]
    assert "exact" in alone[0]["args"]
    assert sum("exact" not in item["args"] for item in alone) == launches - 10
    assert not any(item["args"].get("twin") for item in traced.slices("gpu_graph"))
