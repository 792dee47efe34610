"""A real Perfetto must see what cutrace's own reader sees."""

from collections import Counter

import perfetto
from harness import cutrace_json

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
        assert query("select name from stats where severity != 'info' and value > 0") == []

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
