"""A ring from another build, or a damaged one, is told of and never crashes the CLI."""

import os
import random
import re
import signal
import struct

import pytest
from harness import (
    LIBRARY,
    PROGRAMS,
    SIMULATOR,
    cutrace,
    cutrace_json,
    output_of,
)
from worker import BAD_STORAGE, KILLS, launches, pictures_of_top


def overwrite(ring, offset, content):
    with open(ring, "r+b") as file:
        os.pwrite(file.fileno(), content, offset)


def as_a_later_build(ring, pid):
    """Only the first 656 bytes of a ring mean the same to every build."""
    overwrite(ring, 8, struct.pack("<Q", 0xABC))
    overwrite(ring, 40, b"7.8.9\0")
    build_id = re.search(r"Build ID: (\w+)", output_of("readelf", "-n", LIBRARY))[1]
    return f"cutrace 7.8.9, from {LIBRARY} with build id {build_id}; ring layout 0000000000000abc"


def as_the_first_release(ring, pid):
    namespace = os.stat("/proc/self/ns/pid").st_ino
    overwrite(ring, 8, struct.pack("<5QiiQ", 0x833541D19F563C28, 1, 2, 3, 4, pid, -1, namespace))
    return "the first release of cutrace 0.1.0, commit ed9a71c"


def as_an_early_build(ring, pid):
    overwrite(ring, 8, struct.pack("<2Q", 0xDEF, 1))
    return "an early build, which did not name itself; ring layout 0000000000000def"


def with_a_short_header(ring, pid):
    words = as_a_later_build(ring, pid)
    os.truncate(ring, 656)
    return words


def before_it_set_its_magic(ring, pid):
    overwrite(ring, 0, bytes(8))
    return as_a_later_build(ring, pid)


def with_another_magic(ring, pid):
    overwrite(ring, 0, b"whatever")
    return "is damaged, or is no ring"


def cut_to_a_few_bytes(ring, pid):
    os.truncate(ring, 5)
    return "is damaged, or is no ring"


BUILDS = [as_a_later_build, as_the_first_release, as_an_early_build]
ODDITIES = [with_a_short_header, before_it_set_its_magic, with_another_magic, cut_to_a_few_bytes]


@pytest.mark.parametrize("disguise", BUILDS + ODDITIES)
def test_another_builds_ring_is_kept_and_its_build_is_named(start, rings, disguise):
    worker = start().do("launch 5")
    worker.murder()
    (trace,), (ring,) = worker.folder.iterdir(), rings.iterdir()
    words = disguise(ring, worker.pid)
    os.utime(ring, (0, 0))
    content = trace.read_bytes()
    for status, *command in (
        (1, "recover"),
        (1, "recover", ring),
        (1, "recover", trace),
        (1, "recover", worker.folder),
        (1, "recover", ring, "-o", "copy.pftrace"),
        (0, "report", trace),
        (0, "hang", trace),
    ):
        done = cutrace(*command, cwd=worker.folder)
        assert (done.returncode, done.stderr.count(words)) == (status, 1), (command, done.stderr)
        assert f"{ring} " in done.stderr
    options = {"cwd": worker.folder.parent, "env": {"LD_LIBRARY_PATH": SIMULATOR}}
    assert sum(words in c["detail"] for c in cutrace_json("doctor", **options)["checks"]) == 1
    assert cutrace("run", PROGRAMS / "linked", "mark", 7, **options).returncode == 0
    assert (list(rings.iterdir()), ring.stat().st_mtime, trace.read_bytes()) == ([ring], 0, content)


@pytest.mark.parametrize("disguise", BUILDS)
def test_a_live_process_of_another_build_is_not_passed_over(start, rings, disguise):
    worker = start().do("launch 5")
    worker.send_signal(signal.SIGSTOP)
    (ring,) = rings.iterdir()
    words = disguise(ring, worker.pid)
    for status, *command in (
        (0, "top", "--once"),
        (2, "hang"),
        (1, "hang", worker.pid),
        (1, "stop", worker.pid),
        (1, "start", "--all"),
        (1, "snapshot", worker.pid),
    ):
        done = cutrace(*command, cwd=worker.folder)
        assert (done.returncode, done.stderr.count(words)) == (status, 1), (command, done.stderr)
    assert (cutrace("recover").returncode, ring.exists()) == (0, True)


def test_top_keeps_another_builds_name_on_the_screen(start, rings):
    worker = start().do("launch 5")
    worker.send_signal(signal.SIGSTOP)
    words = as_the_first_release(next(rings.iterdir()), worker.pid)
    assert [picture.count(words) for picture in pictures_of_top(3)] == [1] * 3


def test_top_tells_a_log_of_another_build_once(start, rings, tmp_path):
    worker = start().do("launch 5")
    worker.send_signal(signal.SIGSTOP)
    words = as_the_first_release(next(rings.iterdir()), worker.pid)
    with open(tmp_path / "log", "w") as log:
        pictures_of_top(3, log)
    assert (tmp_path / "log").read_text().count(words) == 1


def holds_data(file, offset):
    return os.lseek(file.fileno(), offset, os.SEEK_HOLE) > offset


@pytest.mark.parametrize("seed", range(KILLS // 3))
def test_a_ring_that_was_written_over_never_crashes_the_cli(start, rings, seed):
    worker = start().do("leak 9", "range step", "launch 3000")
    worker.murder()
    draw, (ring,) = random.Random(seed), rings.iterdir()
    with open(ring, "r+b") as file:
        pages = [at for at in range(0, ring.stat().st_size, 4096) if holds_data(file, at)]
        for _ in range(300):
            os.pwrite(file.fileno(), draw.randbytes(8), draw.choice(pages) + draw.randrange(4088))
    for verb in ("report", "hang", "recover"):
        assert cutrace(verb, worker.folder).returncode in (0, 1)


def first_block_with_records(ring):
    """A block starts on a page with its successor, its size, and then a record's size and kind."""
    with open(ring, "rb") as file:
        for at in range(1 << 20, ring.stat().st_size, 4096):
            if holds_data(file, at):
                _, used, size, kind = struct.unpack("<IIHB", os.pread(file.fileno(), 11, at))
                if 24 <= size <= used <= 8184 and used % 8 == size % 8 == 0 and kind == 1:
                    return at
    raise AssertionError("the ring has no records")


@pytest.mark.parametrize(
    ("offset", "content"),
    [(0, struct.pack("<I", 1)), (0, struct.pack("<I", 1 << 30)), (8, struct.pack("<H", 3))],
    ids=["a circle of blocks", "a block outside the pool", "a record too short"],
)
def test_a_damaged_queue_is_told_and_the_rest_is_recovered(start, rings, offset, content):
    worker = start(preload=BAD_STORAGE, DISK_ROOM=-1).do("leak 9", "launch 5")
    worker.finish()
    (ring,) = rings.iterdir()
    overwrite(ring, first_block_with_records(ring) + offset, content)
    done = cutrace("recover")
    assert (done.returncode, done.stderr.count("some of its last calls are lost")) == (0, 1)
    report = worker.read("report")
    assert (launches(report), report["leaked_bytes"]) == (0 if offset else 5, 9)
