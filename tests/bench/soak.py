"""A billion calls under a size cap, on the simulated driver. An argument gives another number."""

import resource
import sys
import tempfile
import time
from pathlib import Path

from every_source import CALLS_IN_A_ROUND, EverySource
from harness import counts
from worker import Worker, folder_size

MIB = 1 << 20
CAP = 64 * MIB
ROUNDS = 500
MOST_GROWTH = 2 * MIB


def resident_bytes(pid):
    """Zero once it has ended."""
    pages = Path(f"/proc/{pid}/statm").read_text().split()[1]
    return int(pages) * resource.getpagesize()


def check_steady(resident, warm_share, largest, report, began):
    settled, highest = max(resident[: int(len(resident) * warm_share)]), max(resident)
    print(f"{report['total_calls']:,} calls in {time.monotonic() - began:.0f} s")
    print(f"resident: {settled / MIB:.1f} MiB once warm, {highest / MIB:.1f} MiB at most")
    print(f"on disk: {largest / MIB:.1f} MiB at most, under a cap of {CAP / MIB:.0f} MiB")
    assert largest <= CAP
    assert highest - settled <= MOST_GROWTH


def soak_launches(folder, calls):
    resident, largest, began = [], 0, time.monotonic()
    with Worker(folder, CUTRACE_MAX_SIZE=CAP, CUTRACE_CALLS="all") as worker:
        worker.do("leak 4321")
        for _ in range(ROUNDS):
            worker.do(f"churn {calls // ROUNDS}", "thread")
            resident.append(resident_bytes(worker.pid))
            largest = max(largest, folder_size(worker.folder) or 0)
        errors = worker.finish()
        report, leaks = worker.read("report"), worker.read("leaks")
    check_steady(resident, 0.1, largest, report, began)
    assert (errors, report["dropped"]) == ("", 0)
    assert counts(report["calls"])["cuLaunchKernel"] == calls // 1000 * 996
    assert (leaks["leaked_bytes"], leaks["leaks"][0]["stack"][0]["function"]) == (4321, "leak")


def soak_every_source(folder, calls):
    """With default settings, but for the cap."""
    resident, largest, began = [], 0, time.monotonic()
    with EverySource(folder, calls // CALLS_IN_A_ROUND, CUTRACE_MAX_SIZE=CAP) as job:
        while job.poll() is None:
            resident.append(resident_bytes(job.pid))
            largest = max(largest, folder_size(job.folder) or 0)
            time.sleep(0.1)
        errors = job.finish()
    # The budget takes about a minute to go once round the table of timed operations, of 6 MiB.
    check_steady(resident, 0.5, largest, job.check_counts(), began)
    job.check_frameworks()
    assert errors == ""


if __name__ == "__main__":
    total = int(sys.argv[1]) if sys.argv[1:] else 1_000_000_000
    for soak, share in ((soak_every_source, 8), (soak_launches, 1)):
        with tempfile.TemporaryDirectory() as temporary:
            soak(Path(temporary), total // share)
