"""Measures cutrace against the simulated driver. Exits with 1 if it misses a target."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ranks
from harness import (
    CUTRACE,
    LIBRARY,
    PROGRAMS,
    ROOT,
    SIMULATOR,
    counts,
    cutrace_json,
    environment,
    execute,
    output_of,
    run_in,
)

PAIRS = 5
MILLION = 1_000_000
FLAT = 1.25  # The most that a cost may grow and still be called flat.
missed = []


def measure(operation, threads=1, calls=MILLION, rate=MILLION, traced=True, gpu="off"):
    env = {"LD_LIBRARY_PATH": SIMULATOR, "LD_PRELOAD": LIBRARY if traced else None}
    env["CUTRACE_GPU"] = gpu
    with tempfile.TemporaryDirectory() as folder:
        command = [PROGRAMS / "bench", "measure", operation, threads, calls, rate]
        run = run_in(Path(folder) / "run", command, env)
        assert run.returncode == 0, run.stdout + run.stderr
        figures = json.loads(run.stdout)
        if traced:
            report = run.report()
            figures["dropped"] = report["dropped"]
            figures["file_bytes"] = run.trace.stat().st_size
            assert counts(report["calls"])[operation] == figures["calls"], "the trace lacks calls"
        return figures


def paired(operation, pairs=PAIRS, **options):
    """Alternates bare and traced runs. The cost is the median of the pairs' differences."""
    runs = [
        (measure(operation, traced=False, **options), measure(operation, **options))
        for _ in range(pairs)
    ]
    added = statistics.median(traced["extra_ns"] - bare["extra_ns"] for bare, traced in runs)
    return added, runs


def show(what, value, unit, limit=None):
    verdict = (
        "" if limit is None else f"at most {limit:.1f}: {'ok' if value <= limit else 'MISSED'}"
    )
    if limit is not None and value > limit:
        missed.append(what)
    print(f"{what:58} {value:8.1f} {unit:6} {verdict}".rstrip(), flush=True)


def start_up_ms(preload):
    start = time.perf_counter()
    execute(["/bin/true"], {"LD_PRELOAD": preload})
    return 1e3 * (time.perf_counter() - start)


def longest_flush_gap():
    """Watches the file of a program whose calls are too few to fill a chunk."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "slow.pftrace"
        env = environment(LD_LIBRARY_PATH=SIMULATOR, LD_PRELOAD=LIBRARY, CUTRACE_OUTPUT=trace)
        command = [PROGRAMS / "linked", "trickles"]
        first_seen = {}
        with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                first_seen.setdefault(trace.exists() and trace.stat().st_size, time.monotonic())
                time.sleep(0.005)
    return max(b - a for a, b in itertools.pairwise([*first_seen.values(), time.monotonic()]))


def run_for_json(command, traced=True):
    env = {"LD_LIBRARY_PATH": f"{SIMULATOR}:{PROGRAMS}", "LD_PRELOAD": LIBRARY if traced else None}
    with tempfile.TemporaryDirectory() as folder:
        run = run_in(Path(folder) / "run", command, env)
        assert run.returncode == 0, run.stdout + run.stderr
        return json.loads(run.stdout), traced and run.leaks("--peak")


def show_allocations():
    chain = [f"def level_{n + 1}(): level_{n}()" for n in range(29)]
    load = f"import ctypes; level_0 = ctypes.CDLL('{PROGRAMS}/libbench.so').measure_allocations"
    python = [sys.executable, "-c", "\n".join([load, *chain, "level_29()"])]
    for what, command, python_frames, limit in (
        ("a native stack", [PROGRAMS / "bench", "allocations"], 0, 1500),
        ("30 Python frames too", python, 30, 3000),
    ):
        runs = [run_for_json(command) for _ in range(PAIRS)]
        types = [frame["type"] for frame in runs[0][1]["leaks"][0]["stack"]]
        assert types.count("native") >= 32
        assert types.count("python") == python_frames
        for step, most in (("allocation", limit), ("free", None)):
            cost = statistics.median(figures[f"{step}_ns"] for figures, _ in runs)
            show(f"added to each {step}, with {what}", cost, "ns", most)
    command = [PROGRAMS / "bench", "holds_a_million"]
    (bare, _), (traced, leaks) = (run_for_json(command, traced) for traced in (False, True))
    assert leaks["leaked_bytes"] == 8 * MILLION
    growth = (traced["peak_kib"] - bare["peak_kib"]) / 1024
    show("added memory, a million live allocations", growth, "MiB", 100)


def show_tensors():
    def run(count, traced=True):
        return run_for_json([PROGRAMS / "tensors", "makes_tensors", count], traced)[0]

    bare, few, many = run(10 * MILLION, False), run(MILLION), run(100 * MILLION)
    show("added to a tensor and its free", many["each_ns"] - bare["each_ns"], "ns")
    growth = (many["peak_kib"] - few["peak_kib"]) / 1024
    show("more memory for 100 million tensors than for one million", growth, "MiB", 4)


def show_python():
    timer = "import timeit; print(min(timeit.repeat({!r}, 'import cutrace', number=10**6)) * 1e3)"
    for statement in ("with cutrace.range('a'): pass", "cutrace.step()"):
        env = {"PYTHONPATH": ROOT / "src/python", "PYTHONDONTWRITEBYTECODE": 1}
        printed = output_of(sys.executable, "-c", timer.format(statement), env=env)
        show(f"`{statement}`, untraced", float(printed), "ns", 200)


def time_report(*traces, cores=None):
    """Seconds, and the peak memory in MiB."""
    pin = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
    start = time.perf_counter()
    child = subprocess.Popen([*pin, CUTRACE, "report", *traces], stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def show_viewer(trace, page):
    done = execute(["node", "bench.js", CUTRACE, trace], cwd=ROOT / "viewer")
    assert done.returncode == 0, done.stderr
    times = json.loads(done.stdout)
    show("viewer of 10 million calls: the first picture", times["first_ms"], "ms", 5000)
    show("its slowest of 20 new windows", times["window_ms"], "ms", 200)
    assert execute([CUTRACE, "view", "--html", page, trace]).returncode == 0
    show("its single file", page.stat().st_size / 1e6, "MB", 5)


def show_report():
    cores = os.sched_getaffinity(0)
    env = {"LD_LIBRARY_PATH": SIMULATOR, "LD_PRELOAD": LIBRARY, "CUTRACE_CALLS": "all"}
    with tempfile.TemporaryDirectory() as folder:

        def record(name, millions):
            command = [PROGRAMS / "bench", "measure", "cuLaunchKernel", 2, millions * MILLION, 0]
            return run_in(Path(folder) / name, command, env).trace

        traces = {millions: record(str(millions), millions) for millions in (10, 100)}
        for millions, trace in traces.items():
            seconds, memory = time_report(trace, cores={min(cores)})
            show(
                f"report of {millions} million calls on one core, for each",
                1e3 * seconds / millions,
                "ns",
                1e3 / 3,
            )
            show(f"its memory, for {millions} million", memory, "MiB", 256)
        several = [traces[10], *(record(f"more-{n}", 10) for n in range(len(cores) - 1))]
        gain = time_report(*several, cores={min(cores)})[0] / time_report(*several)[0]
        show(f"its gain from {len(cores)} cores, on as many files", gain, "times")
        show_viewer(traces[10], Path(folder) / "page.html")


def show_many_names_and_ranks():
    core = {min(os.sched_getaffinity(0))}
    env = {"LD_LIBRARY_PATH": SIMULATOR, "LD_PRELOAD": LIBRARY, "CUTRACE_CALLS": "all"}
    jobs = {
        "range names": ("distinct", "ranges"),
        "kernel names": ("many_kernels",),
        "streams": ("distinct", "streams"),
    }
    with tempfile.TemporaryDirectory() as folder:
        for what, job in jobs.items():
            # Streams have tracks only where their work is timed.
            gpu = {"CUTRACE_GPU": "all"} if what == "streams" else {}
            run = run_in(Path(folder) / what, [PROGRAMS / "linked", *job, MILLION], env | gpu)
            seconds, memory = time_report(run.trace, cores=core)
            show(
                f"report with a million {what}, for each call",
                1e9 * seconds / run.report()["total_calls"],
                "ns",
                1e3 / 3,
            )
            show("its memory", memory, "MiB", 256)
        for rank in range(400):
            run_in(
                Path(folder) / "job" / str(rank),
                [PROGRAMS / "linked", "steps", 6, 0, 0],
                env | {"RANK": rank},
            )
        show("report of 400 small ranks", time_report(Path(folder) / "job")[0], "s", 2)


def show_updates():
    def step_ns(preload):
        env = {"LD_LIBRARY_PATH": SIMULATOR, "LD_PRELOAD": preload}
        with tempfile.TemporaryDirectory() as folder:
            return float(output_of(PROGRAMS / "linked", "steps_of_xla", 5000, env=env, cwd=folder))

    added = statistics.median(step_ns(LIBRARY) - step_ns(None) for _ in range(PAIRS))
    show("added to updates of 13 kernel nodes and 7 child graphs", added / 1e3, "us")


def show_collectives():
    def each_ns(setting):
        env = {"LD_LIBRARY_PATH": SIMULATOR, "LD_PRELOAD": LIBRARY, "CUTRACE_COLLECTIVES": setting}
        with tempfile.TemporaryDirectory() as folder:
            return float(output_of(PROGRAMS / "bench", "collectives", env=env, cwd=folder))

    added = statistics.median(each_ns("auto") - each_ns("off") for _ in range(PAIRS))
    show("added to a collective, with its share of timing", added, "ns", 300)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        live, stored = ranks.seconds_of_hang(Path(folder))
    show("hang of 1,024 running ranks", live, "s", 5)
    show("the same from their files alone", stored, "s", 5)


def main():
    with tempfile.TemporaryDirectory() as folder:
        checks = cutrace_json("doctor", cwd=folder, env={"LD_LIBRARY_PATH": SIMULATOR})["checks"]
    is_stable = any(check["name"] == "clock" and check["status"] == "ok" for check in checks)
    clock = "cycle counter" if is_stable else "system clock"
    print("Simulated driver. Unless noted: one thread, a million calls a second, CUTRACE_GPU=off.")
    read = measure(clock, rate=0, traced=False)["extra_ns"]
    show(f"one read of the {clock}", read, "ns")

    added, runs = paired("cuLaunchKernel")
    show("added to a launch", added, "ns", 2 * read + 25)
    show(
        "added to a folded getter",
        paired("cuCtxGetCurrent", calls=20 * MILLION, rate=0)[0],
        "ns",
        5,
    )
    traced = [run for _, run in runs]
    show("file size for a launch", max(r["file_bytes"] / r["calls"] for r in traced), "bytes", 12)

    longer, long_runs = paired("cuLaunchKernel", pairs=1, calls=10 * MILLION)
    show("added to a launch, at ten times the length", longer, "ns", FLAT * added)
    bare, long_run = long_runs[0]
    show("rate sustained for 10 s", long_run["calls"] / long_run["seconds"] / 1e3, "k/s")
    show("dropped at that rate", sum(r["dropped"] for r in [*traced, long_run]), "calls", 0)
    extra_cpu = long_run["cpu_seconds"] - bare["cpu_seconds"]
    show("all added processor time, the writer's too", 1e9 * extra_cpu / long_run["calls"], "ns")

    sampled = paired("cuLaunchKernel", pairs=1, calls=5 * MILLION, gpu="auto")[0]
    show("added to a launch, with CUTRACE_GPU=auto", sampled, "ns")

    for threads in (8, 64):
        cost = paired("cuLaunchKernel", pairs=3, threads=threads, calls=2 * MILLION)[0]
        show(f"added to a launch, on {threads} threads", cost, "ns", FLAT * added)
    _, flooded = paired("cuLaunchKernel", pairs=1, threads=8, calls=40 * MILLION, rate=0)
    growth = (flooded[0][1]["peak_kib"] - flooded[0][0]["peak_kib"]) / 1024
    show("added memory, 8 threads calling without a pause", growth, "MiB", 32)

    show_allocations()
    show_tensors()
    show_updates()
    show_python()
    show_report()
    show_many_names_and_ranks()
    show_collectives()
    show("longest time between flushes", 1e3 * longest_flush_gap(), "ms", 1000)
    start_up = statistics.median(start_up_ms(LIBRARY) - start_up_ms(None) for _ in range(200))
    show("added to the start of a process without CUDA", 1e3 * start_up, "us")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
