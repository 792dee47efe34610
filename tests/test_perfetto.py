"""A real Perfetto must see what cutrace's own reader sees."""

from collections import Counter

import perfetto
from harness import cutrace, cutrace_json
from worker import eventually

# Perfetto counts events that it could not parse as mere information.
PROBLEMS = """select name from stats
    where value > 0 and (severity != 'info' or name = 'track_event_parser_errors')"""
CALLS = """slice join thread_track on track_id = thread_track.id join thread using (utid)
    join process using (upid)"""


def test_perfetto_loads_joined_traces_and_sql_confirms_the_rows(run, tmp_path):
    runs = [
        run.traced("linked", "decoding"),
        run.traced("linked", "threads", 3, 4, 500),
        run.traced("linked", "leaves_calls"),
        run.traced("linked", "forks", "fork"),
    ]
    trace = tmp_path / "joined.pftrace"
    trace.write_bytes(b"".join(path.read_bytes() for each in runs for path in each.traces))
    calls = cutrace_json("dump", trace)["calls"]
    report = cutrace_json("report", trace)

    with perfetto.load(trace) as query:
        assert query(PROBLEMS) == []

        rows = query(f"select slice.name, pid, tid, ts, dur from {CALLS}")
        keys = ("name", "pid", "tid", "start_ns", "duration_ns")
        assert len(rows) > 6000
        assert Counter(map(tuple, rows)) == Counter(tuple(str(c[k]) for k in keys) for c in calls)

        def arguments(name, *keys):
            columns = ", ".join(f"extract_arg(arg_set_id, 'debug.{key}')" for key in keys)
            return query(f"select {columns} from slice where name = '{name}' order by ts limit 1")

        assert arguments("cuLaunchKernelEx", "kernel", "gridDimX", "result") == [
            ["empty", "6", "CUDA_SUCCESS"]
        ]
        assert arguments("cuMemcpy2D", "symbol", "bytes", "pCopy_srcMemoryType") == [
            ["cuMemcpy2D_v2", "128", "CU_MEMORYTYPE_HOST"]
        ]
        assert arguments("Device", "name") == [["Simulated GPU 0"]]
        assert arguments("Process", "format_version") == [["1"]]
        folded = "select sum(extract_arg(arg_set_id, 'debug.count')) from slice"
        assert query(f"{folded} where name = 'Folded calls'") == [[str(report["folded"])]]
        names = Counter(name for (name,) in query("select name from thread"))
        assert [names[f"worker-{i}"] for i in range(4)] == [3] * 4, names
        assert query("select name from slice where depth = 1") == [["cuDriverGetVersion"]]


def test_perfetto_shows_streams_flows_callbacks_and_ranges(run, tmp_path):
    scenarios = [["timeline"], ["callback_kinds"], ["annotates"]]
    trace = tmp_path / "joined.pftrace"
    trace.write_bytes(b"".join(run.traced("linked", *s).trace.read_bytes() for s in scenarios))
    items = cutrace_json("dump", "--timeline", "--samples", trace)["calls"]
    assert "host_sample" in {item["category"] for item in items}

    with perfetto.load(trace) as query:
        assert query(PROBLEMS) == []
        rows = query("select name, ts, dur from slice where category != 'cutrace'")
        keys = ("name", "start_ns", "duration_ns")
        assert Counter(map(tuple, rows)) == Counter(tuple(str(i[k]) for k in keys) for i in items)
        tracks = query(
            "select distinct track.name from slice join track on track.id = track_id"
            " where category = 'gpu_copy'"
        )
        assert [name.split()[0] for (name,) in tracks] == ["Stream"] * 2

        # Whether a wait began before a short piece of work had ended is a matter of luck.
        flows = query(
            "select a.name, b.name from flow join slice a on a.id = slice_out"
            " join slice b on b.id = slice_in "
            " where 'sync' not in (a.category, b.category) or min(a.dur, b.dur) > 1e8"
            " or a.category = 'event'"
        )
        # From v58 on, a flow always leaves the slice that began first.
        assert Counter(tuple(pair[::-1] if pair[0] == "sleep" else pair) for pair in flows) == {
            ("cuLaunchKernel", "sleep"): 3 + 9,
            ("cuLaunchKernel", "empty"): 1,
            ("cuMemcpyHtoDAsync", "Memcpy HtoD"): 1,
            ("cuMemcpyDtoH", "Memcpy DtoH"): 1,
            ("cuMemsetD8Async", "Memset"): 1,
            ("cuEventRecord", "Event"): 1,
            ("cuEventRecord", "cuStreamWaitEvent"): 2,
            ("cuEventRecord", "cuEventSynchronize"): 1,
            ("cuEventSynchronize", "sleep"): 1,
            ("cuStreamSynchronize", "sleep"): 1,
            ("cuCtxSynchronize", "sleep"): 1,
            ("cuLaunchHostFunc", "nap"): 1,
            ("cuStreamAddCallback", "add_status"): 1,
            ("cuGraphLaunch", "Graph"): 3,
            ("cuGraphLaunch", "add_one"): 2,
        }


def test_perfetto_shows_the_leaks_as_a_heap_profile_and_counters(run, tmp_path):
    scenarios = [["training", 1, 1], ["every_kind", "reset"], ["first_launch_takes_memory"]]
    runs = [run.traced("linked", *scenario) for scenario in scenarios]
    trace = tmp_path / "joined.pftrace"
    trace.write_bytes(b"".join(each.trace.read_bytes() for each in reversed(runs)))
    training, every_kind, launch = (each.leaks() for each in runs)

    def pid(leaks):
        return f"pid = {leaks['processes'][0]['pid']}"

    with perfetto.load(trace) as query:
        assert query(PROBLEMS) == []
        heap = "heap_profile_allocation join process using (upid)"
        for leaks in (training, every_kind):
            unreleased = query(f"select sum(size) from {heap} where {pid(leaks)}")
            assert unreleased == [[str(leaks["leaked_bytes"])]]
        callers = """join stack_profile_callsite leaf on callsite_id = leaf.id
            join stack_profile_callsite inner_call on leaf.parent_id = inner_call.id
            join stack_profile_callsite outer_call on inner_call.parent_id = outer_call.id
            join stack_profile_frame frame on outer_call.frame_id = frame.id"""
        largest = f"select frame.name, sum(size) from {heap} {callers} group by 1 order by 2 desc"
        assert query(f"{largest} limit 1") == [["leak_one_step", str(200 << 20)]]

        counters = """counter join process_counter_track track on track_id = track.id
            join process using (upid)"""
        highest = f"select track.name, cast(max(value) as int) from {counters}"
        assert dict(query(f"{highest} where {pid(launch)} group by 1")) == {
            "GPU 0 memory: device": str(10 << 20),
            "GPU 0 memory: in use, by the driver's count": str(74 << 20),
            "GPU 0 memory: in use without an allocation": str(64 << 20),
        }
        peak = query(f"{highest} where {pid(training)} and track.name glob '*: device'")
        assert peak[0][1] == str(training["processes"][0]["peak_bytes"])
        stack = "select extract_arg(arg_set_id, 'debug.stack') glob 'plant_owned*main*' from slice"
        assert query(f"{stack} where name = 'cuMemAllocPitch'") == [["1"], ["1"]]


def test_perfetto_opens_a_segment_alone(start):
    worker = start(CUTRACE_MAX_SIZE="256K", CUTRACE_CALLS="all", RANK=3)
    worker.do("leak 4321", "range epoch", "spin 3600000", "sync_elsewhere", "launch 150000")
    worker.murder()
    assert cutrace("recover").returncode == 0
    segment = sorted(worker.folder.iterdir())[-3]
    launches = cutrace_json("dump", "--name", "cuLaunchKernel", segment)["calls"]

    with perfetto.load(segment) as query:
        assert query(PROBLEMS) == []
        assert query("select sum(size) from heap_profile_allocation") == [["4321"]]
        names = dict(query("select name, count(*) from slice group by 1"))
        assert [int(names[name]) for name in ("cuLaunchKernel", "epoch")] == [len(launches), 1]
        assert query(f"select name glob 'rank 3*' from process where pid = {worker.pid}") == [["1"]]


def test_perfetto_opens_recovered_traces_and_windows(start, tmp_path):
    killed = start().do("leak 100", "range step", "launch 50")
    windowed = start(CUTRACE_START="profiler").do("leak 7", "range step", "launch 9")
    windowed.do("profiler start", "launch 20", "range inner", "profiler stop", "launch 5").finish()
    eventually(lambda: next(killed.folder.glob(f"*-{killed.pid}.*")).stat().st_size > 2000)
    killed.do("leak 11", "launch 50", "spin 3600000", "sync_elsewhere").murder()
    assert cutrace("recover").returncode == 0
    trace = tmp_path / "joined.pftrace"
    trace.write_bytes(b"".join(path.read_bytes() for path in killed.folder.iterdir()))

    with perfetto.load(trace) as query:
        assert query(PROBLEMS) == []
        heap = "select pid, sum(size) from heap_profile_allocation join process using (upid)"
        assert dict(query(f"{heap} group by 1")) == {str(killed.pid): "111", str(windowed.pid): "7"}
        launches = f"select pid, count(*) from {CALLS} where slice.name = 'cuLaunchKernel'"
        assert dict(query(f"{launches} group by 1")) == {
            str(killed.pid): "101",
            str(windowed.pid): "20",
        }
