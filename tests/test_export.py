"""Each export is read by a real consumer, and agrees with the report. And the same over Dask."""

import contextlib
import csv
import json
import os
import re
import shutil
import sqlite3
import subprocess
from collections import Counter

import conda
import perfetto
import pytest
from harness import BUILD, CUTRACE, ROOT, counts, cutrace, cutrace_json, execute
from worker import eventually

FIXTURES = ROOT / "tests/fixtures"
REAL = FIXTURES / "format-1-h200-cache.pftrace"
AWKWARD = [b"=cmd|'/Ccalc'!A0", b"';DROP/**/TABLE/**/events;--", b'a;"b",\x1b[31m\xff\xfe', b"@A1"]


def export(tmp_path, name, *arguments):
    done = cutrace("export", "--format", name, "-o", tmp_path / name, *arguments)
    assert done.returncode == 0, done.stderr
    return tmp_path / name


def rows_of(path):
    if path.name == "sqlite":
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute("select * from events")]
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file) if path.name == "csv" else map(json.loads, file))


@pytest.mark.parametrize("name", ["sqlite", "csv", "jsonl"])
def test_rows_add_up_to_the_report(tmp_path, name):
    report, rows = cutrace_json("report", REAL), rows_of(export(tmp_path, name, REAL))
    calls, kernels = Counter(), Counter()
    for row in rows:
        if row["kind"] in ("call", "counted"):
            calls[row["name"]] += int(row["count"])
        elif row["category"] == "gpu_kernel":
            kernels[row["kernel"]] += int(row["duration_ns"])
    assert (calls, kernels) == (counts(report["calls"]), counts(report["kernels"], "total_ns"))
    documented = re.findall(r"`(\w+)`", (ROOT / "docs/export.md").read_text())
    assert set(rows[0]) <= set(documented)
    free = [row for row in rows if row["name"] == "cuMemFree"][100]
    assert "dptr" in (free["args"] if name == "jsonl" else json.loads(free["args"]))
    assert "train.py:45" in free["stack"]


def test_the_sqlite_shell_reads_it(tmp_path):
    if not shutil.which("sqlite3"):
        pytest.skip("needs the sqlite3 shell")
    sql = """pragma integrity_check;
        select command, count(*) from calls join processes using (process)
        where name = 'cuMemFree';"""
    frees = counts(cutrace_json("report", REAL)["calls"])["cuMemFree"]
    done = execute(["sqlite3", export(tmp_path, "sqlite", REAL), sql])
    assert done.stdout == f"ok\npython3 train.py cache 40|{frees}\n"


def test_perfetto_reads_the_chrome_format(tmp_path):
    items = cutrace_json("dump", "--timeline", REAL)["calls"]
    with perfetto.load(export(tmp_path, "chrome", REAL), is_cutraces=False) as query:
        rows = query("select category, count(*) from slice where category != 'cutrace' group by 1")
        assert {name: int(count) for name, count in rows} == Counter(i["category"] for i in items)
        assert query("select count(*) > 0 from thread where name glob 'Stream 7*'") == [["1"]]


def test_pprof_and_folded_stacks_hold_the_reports_totals(tmp_path):
    report = cutrace_json("report", REAL)
    work = sum(
        row["total_ns"] for key in ("kernels", "copies", "other_work") for row in report[key]
    )
    host = sum(row["total_ns"] for row in report["calls"])
    go = conda.install("go") / "bin/go"
    env = {"GOCACHE": BUILD / "conda/go-cache", "CGO_ENABLED": 0, "GOFLAGS": None, "HOME": tmp_path}
    profile = export(tmp_path, "pprof", REAL)
    for weight, total, unit in (
        ("device", work, "ns"),
        ("host", host, "ns"),
        ("memory", report["leaked_bytes"], "B"),
    ):
        lines = cutrace(
            "export", "--format=folded", "--weight", weight, "-o-", REAL
        ).stdout.splitlines()
        assert sum(int(line.rpartition(" ")[2]) for line in lines) == total
        flags = ["-top", "-lines", "-symbolize=none", f"-sample_index={weight}", f"-unit={unit}"]
        done = execute([go, "tool", "pprof", *flags, profile], env=env, timeout=600)
        assert f"of {total}{unit} total" in done.stdout, done.stderr
        assert "/tmp/app/train.py:" in done.stdout


def test_a_programs_own_text_stays_text(run, tmp_path):
    trace = run.traced("linked", "launch_named", *AWKWARD, env={"CUTRACE_STACKS": "none"}).trace
    for name in ("csv", "sqlite", "jsonl", "chrome", "folded"):
        path = export(tmp_path, name, trace)
        assert name == "sqlite" or "\x1b" not in path.read_text(encoding="utf-8")
    cells = [cell for row in rows_of(tmp_path / "csv") for cell in row.values()]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert {"'=cmd|'/Ccalc'!A0", 'a;"b",\\x1b[31m\\xff\\xfe'} <= set(cells)
    assert AWKWARD[1].decode() in {row["kernel"] for row in rows_of(tmp_path / "sqlite")}
    assert len(rows_of(tmp_path / "jsonl")) == len(rows_of(tmp_path / "sqlite"))
    assert json.loads((tmp_path / "chrome").read_text())["traceEvents"]
    assert {line.count(";") for line in (tmp_path / "folded").read_text().splitlines()} == {1}
    assert "\x1b" not in cutrace("diff", trace, REAL).stdout + cutrace("report", trace).stdout


def test_export_overwrites_nothing_and_reads_past_a_bad_file(tmp_path):
    shutil.copy(REAL, tmp_path / "good.pftrace")
    (tmp_path / "bad.pftrace").write_text("bad")
    done = cutrace("export", "-o", tmp_path / "all.csv", tmp_path)
    assert (done.returncode, "bad.pftrace is not" in done.stderr) == (1, True)
    size = (tmp_path / "all.csv").stat().st_size
    assert "it exists" in cutrace("export", "-o", tmp_path / "all.csv", REAL).stderr
    assert (tmp_path / "all.csv").stat().st_size == size > 100_000
    assert cutrace("export", "--format", "xml", REAL).returncode == 2


@contextlib.contextmanager
def dask_cluster(prefix, folder):
    address = folder / "scheduler.json"
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        address,
    ]
    commands = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * 2]
    with contextlib.ExitStack() as stack:
        processes = []
        for command in commands:
            processes.append(
                stack.enter_context(
                    subprocess.Popen(
                        [prefix / "bin/dask", *command, *common],
                        cwd=folder,
                        stderr=subprocess.DEVNULL,
                    )
                )
            )
            stack.callback(processes[-1].kill)
        eventually(lambda: address.exists() and address.read_text().strip().endswith("}"))
        yield json.loads(address.read_text())["address"], processes[1:]


def test_dask_gives_the_clis_report_though_a_worker_dies_and_a_trace_is_damaged(run, tmp_path):
    prefix, traces = conda.install("dask"), tmp_path / "traces"
    env = {"CUTRACE_OUTPUT": f"{traces}/rank-%r", "CUTRACE_MAX_SIZE": "64K"}
    for rank in range(20):
        run.traced("linked", "steps", 6 if rank else 300, 0, 0, env={**env, "RANK": rank})
    (traces / "damaged.pftrace").write_bytes(REAL.read_bytes()[:100_000] + bytes(300_000))
    shutil.copy(REAL, traces)
    # The first time that it runs, it kills the worker that ran it.
    cli = tmp_path / "cli"
    cli.write_text(
        f'#!/bin/sh\nmkdir {tmp_path}/once 2>/dev/null && kill -9 $PPID\nexec {CUTRACE} "$@"\n'
    )
    cli.chmod(0o755)
    dask = [prefix / "bin/python", "-m", "cutrace_dask", "--json", "--cutrace"]
    env = {"PYTHONPATH": ROOT / "scripts"}
    with dask_cluster(prefix, tmp_path) as (address, workers):
        done = execute(
            [*dask, cli, "--scheduler", address, "--parquet", tmp_path / "rows", traces], env
        )
        assert sorted(str(worker.poll()) for worker in workers) == ["-9", "None"], done.stderr
    expected = json.loads(cutrace("report", "--json", traces).stdout)
    assert (done.returncode, done.stderr.count("damaged.pftrace is damaged")) == (1, 1), done.stderr
    assert json.loads(done.stdout) == expected
    assert len(os.listdir(tmp_path / "rows")) == 22

    count = """import sys, pyarrow.dataset as d
rows = d.dataset(sys.argv[1], partitioning="hive").to_table().to_pylist()
print(sum(row["count"] for row in rows if row["kind"] in ("call", "counted")))"""
    assert (
        execute([prefix / "bin/python", "-c", count, tmp_path / "rows"]).stdout
        == f"{expected['total_calls']}\n"
    )
    names = "import sys, pyarrow.dataset as d; print(*d.dataset(sys.argv[1]).schema.names)"
    assert execute([prefix / "bin/python", "-c", names, tmp_path / "rows"]).stdout == (
        "process rank pid tid start_ns duration_ns count bytes device stream queued_ns "
        "host track kind category name result kernel direction stack\n"
    )
    local = execute([*dask, CUTRACE, REAL], env)
    assert (local.returncode, json.loads(local.stdout)) == (0, cutrace_json("report", REAL))
