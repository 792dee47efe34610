"""Makes the first inputs of a fuzz target. Usage: seeds.py TARGET FOLDER"""

import itertools
import os
import re
import shutil
import struct
import sys
import tempfile
from pathlib import Path

import cores
from harness import CUTRACE, LIBRARY, PROGRAMS, ROOT, SIMULATOR, output_of
from worker import Worker, eventually

OF_TRACE = 1 << 31
RING_CHOICES = 6


def reader(folder):
    scenarios = [["decoding"], ["mark", 300], ["annotates"], ["phases"], ["mistaken_frees"]]
    scenarios += [["consumer", "server"], ["two_lines", 20, 100], ["ruins_capture"]]
    for compression, words in itertools.product(("none", "zstd", "deflate"), scenarios):
        env = {"CUTRACE_COMPRESS": compression, "CUTRACE_OUTPUT": f"{folder}/"}
        output_of(
            PROGRAMS / "linked",
            *words,
            env={"LD_LIBRARY_PATH": SIMULATOR, "LD_PRELOAD": LIBRARY, **env},
        )
    record_ranks(folder)


def record_ranks(folder):
    """Two ranks that disagree, and whose last operations never end."""
    for rank, kind in enumerate(("AllGather", "Broadcast")):
        command = [PROGRAMS / "linked", "is_a_rank"]
        with Worker(folder, command, RANK=rank, CUTRACE_COMPRESS="none", CUTRACE_RINGS="none") as w:
            w.do(f"init 7 2 {rank}", f"split 8 7 2 {rank} 0", "AllReduce 7 64 0 0 3", "capture")
            w.do(
                "AllReduce 8 4",
                "instantiate",
                "replay 2",
                f"{('Send', 'Recv')[rank]} 8 4 0 {1 - rank}",
            )
            w.do("sync", f"{kind} 7 8 9000000", "watchdog 2").send("sync")
            w.wait()


def digest(folder):
    with tempfile.TemporaryDirectory() as name:
        record_ranks(Path(name))
        env = {"LD_LIBRARY_PATH": SIMULATOR, "LD_PRELOAD": LIBRARY}
        output_of(PROGRAMS / "linked", "faults", "new_shape", env=env, cwd=name)
        output_of(CUTRACE, "report", "--digest", folder / "endings", name)
    for trace in (ROOT / "tests/fixtures").rglob("*.pftrace"):
        output_of(
            CUTRACE, "report", "--digest", folder / f"{trace.parent.name}-{trace.stem}", trace
        )


def extents(path):
    """The offset and bytes of each part of a sparse file that holds data."""
    with open(path, "rb") as file:
        end = 0
        while True:
            try:
                start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            except OSError:
                return
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            yield start, os.pread(file.fileno(), end - start, start)


def pieces(path, flag=0):
    """As ring.c unpacks them. Long runs of zeros are left out."""
    runs = rb"(?s).{1,60000}" if flag else rb"[^\0](?:\0{0,32}[^\0]){0,1500}"
    return b"".join(
        struct.pack("<IH", flag | start + run.start(), len(run[0])) + run[0]
        for start, content in extents(path)
        for run in re.finditer(runs, content)
    )


def ring(folder):
    orders = ["leak 9", "range step", "launch 8", "thread", "getters 3", "churn 4", "collectives 2"]
    variants = [{}, {"CUTRACE_MAX_SIZE": "64K"}, {"CUTRACE_GPU": "all", "CUTRACE_COMPRESS": "none"}]
    for number, env in enumerate(variants):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
            place = Path(name)
            with Worker(place, CUTRACE_RINGS=place, **env) as worker:
                worker.do("launch 1")
                (trace,) = place.glob("*.pftrace")
                size = trace.stat().st_size
                # So that there is a checkpoint with some of everything before it, and after it.
                worker.do(*orders)
                eventually(lambda trace=trace, size=size: trace.stat().st_size > size)
                worker.do(*orders).murder()
            packed = pieces(next(place.glob("*.ring"))) + pieces(trace, OF_TRACE)
        for choice in range(RING_CHOICES):
            (folder / f"{number}-{choice}").write_bytes(bytes([choice]) + packed)


def core(folder):
    with tempfile.TemporaryDirectory() as name:
        kernel = cores.relocated_kernel(Path(name), "-lineinfo")
    for exception, how in itertools.product((0, 14), ("thread", "caller", "multiprocessor")):
        (folder / f"{how}-{exception}").write_bytes(cores.core_of(*kernel, exception, how))


SEEDERS = {"core": core, "reader": reader, "digest": digest, "ring": ring}

if __name__ == "__main__":
    seeds = Path(sys.argv[2]).resolve()
    shutil.rmtree(seeds, ignore_errors=True)
    seeds.mkdir(parents=True)
    SEEDERS[sys.argv[1]](seeds)
