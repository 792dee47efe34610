"""A billion calls under a size cap, on the simulated driver. An argument gives another number."""

import re
import sys
import tempfile
import time
from pathlib import Path

from harness import counts
from worker import Worker, folder_size

MIB = 1 << 20
CAP = 64 * MIB
ROUNDS = 500
SETTLED_ROUND = ROUNDS // 10
MOST_GROWTH = 2 * MIB


def resident_bytes(pid):
    return 1024 * int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def main(calls):
    resident, largest, began = [], 0, time.monotonic()
    env = {"CUTRACE_MAX_SIZE": CAP, "CUTRACE_CALLS": "all"}
    with tempfile.TemporaryDirectory() as folder, Worker(Path(folder), **env) as worker:
        worker.do("leak 4321")
        for _ in range(ROUNDS):
            worker.do(f"churn {calls // ROUNDS}", "thread")
            resident.append(resident_bytes(worker.pid))
            largest = max(largest, folder_size(worker.folder) or 0)
        errors = worker.finish()
        newest = max(worker.folder.iterdir()).name
        report, leaks = worker.read("report"), worker.read("leaks")
    settled, highest = max(resident[:SETTLED_ROUND]), max(resident)
    print(f"{report['total_calls']:,} calls in {time.monotonic() - began:.0f} s, up to {newest}")
    print(f"resident: {settled / MIB:.1f} MiB in the first tenth, {highest / MIB:.1f} MiB at most")
    print(f"on disk: {largest / MIB:.1f} MiB at most, under a cap of {CAP / MIB:.0f} MiB")
    assert (errors, report["dropped"]) == ("", 0)
    assert counts(report["calls"])["cuLaunchKernel"] == calls // 1000 * 996
    assert (leaks["leaked_bytes"], leaks["leaks"][0]["stack"][0]["function"]) == (4321, "leak")
    assert largest <= CAP
    assert highest - settled <= MOST_GROWTH


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000_000)
