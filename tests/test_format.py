"""The bytes of a trace, and what the reader does with files that are not whole traces."""

import gzip
import json
import random
import subprocess
import zlib

import pytest
from harness import ROOT, cutrace, cutrace_json
from wire import DEFLATE, ZSTD, field, header, packet, packets, varint

FIXTURES = ROOT / "tests/fixtures"
THREAD = packet(field(60, field(1, 5) + field(4, field(1, 1) + field(2, 1))))
START = header() + THREAD + packet(field(10, 1), field(13, 1), field(59, field(11, field(11, 5))))
BEGIN = packet(field(10, 1), field(11, field(9, 1)))


def zstd(data, *flags):
    return subprocess.run(
        ["zstd", "-c", *flags], input=data, capture_output=True, check=True
    ).stdout


@pytest.fixture
def long_trace(run):
    env = {"CUTRACE_CALLS": "all", "CUTRACE_GPU": "off"}
    return run.traced("linked", "threads", 1, 2, 20_000, env=env).trace


def test_zstd_chunks_are_plain_frames_of_whole_packets(long_trace):
    stored = packets(long_trace.read_bytes())
    assert b"needs Perfetto v58, or run `cutrace convert`" in stored[1][11]
    chunks = [zstd(p[ZSTD], "-d") for p in stored[2:] if ZSTD in p]
    assert len(chunks) > 10
    assert max(map(len, chunks)) < 512_000
    inner = [p for chunk in chunks for p in packets(chunk)]
    assert not any(ZSTD in p or DEFLATE in p for p in inner)
    assert sum(11 in p for p in inner) > 2 * 80_000


def test_deflate_chunks_are_zlib_streams(run):
    trace = run.traced("linked", "work", env={"CUTRACE_COMPRESS": "deflate"}).trace
    stored = packets(trace.read_bytes())
    assert not any(ZSTD in p for p in stored)
    assert b"cuLaunchKernel" in b"".join(
        zlib.decompress(p[DEFLATE]) for p in stored if DEFLATE in p
    )


@pytest.mark.parametrize("trace", sorted(FIXTURES.glob("*.pftrace")), ids=lambda path: path.name)
def test_stored_traces_of_every_format_still_open_whole(trace):
    """A later release may add keys, and must keep these."""

    def holds(actual, expected):
        if isinstance(expected, dict):
            return all(key in actual and holds(actual[key], v) for key, v in expected.items())
        if isinstance(expected, list):
            return len(actual) == len(expected) and all(map(holds, actual, expected))
        return actual == expected

    expected = json.loads(trace.with_suffix(".json").read_text())
    assert holds(cutrace_json("report", trace.name, cwd=FIXTURES), expected["report"])
    launches = cutrace_json("dump", "--name", "cuLaunchKernelEx,cuMemcpy2D*", trace)["calls"]
    assert holds(launches, expected.get("calls", launches))
    assert holds(cutrace_json("leaks", trace), expected.get("leaks", {}))


def test_gzipped_copies_folders_and_standard_input(long_trace, tmp_path):
    expected = cutrace_json("report", long_trace)["calls"]
    folder = tmp_path / "copies"
    (folder / "node 1").mkdir(parents=True)
    copy = folder / "node 1/copy.pftrace.gz"
    copy.write_bytes(gzip.compress(long_trace.read_bytes()))
    (folder / "notes.txt").write_text("not a trace")
    (folder / "._copy.pftrace").write_text("left by macOS")
    assert cutrace_json("report", folder)["calls"] == expected
    with open(copy) as stream:
        assert cutrace_json("report", "-", stdin=stream)["calls"] == expected


def test_joined_traces(run, tmp_path):
    joined = tmp_path / "joined.pftrace"
    joined.write_bytes(
        b"".join(t.read_bytes() for t in run.traced("linked", "forks", "fork").traces)
    )
    report = cutrace_json("report", joined)
    assert (report["total_calls"], [p["complete"] for p in report["processes"]]) == (8, [True] * 2)


@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
def test_a_cut_file_is_read_up_to_the_cut(long_trace, tmp_path, wrap):
    whole = wrap(long_trace.read_bytes())
    cut = tmp_path / "cut.pftrace"
    totals = []
    for size in (len(whole) // 3, len(whole) * 2 // 3, len(whole) - 1):
        cut.write_bytes(whole[:size])
        done = cutrace("report", "--json", cut)
        assert done.returncode == 0
        assert "is cut short" in done.stderr
        totals.append(json.loads(done.stdout)["total_calls"])
    assert (
        0 < totals[0] < totals[1] < totals[2] == cutrace_json("report", long_trace)["total_calls"]
    )
    assert cutrace("convert", cut, "-o", tmp_path / "copy").returncode == 0
    assert "is cut short" in cutrace("report", tmp_path / "copy").stderr


def test_damage_fails_but_costs_only_what_follows_it(long_trace, run, tmp_path):
    data = bytearray(long_trace.read_bytes())
    middle = [p[ZSTD] for p in packets(bytes(data)) if ZSTD in p][8]
    data[data.index(middle) + len(middle) // 2] ^= 0x10
    damaged = tmp_path / "damaged.pftrace"
    damaged.write_bytes(data)
    done = cutrace("report", "--json", damaged, run.traced("linked", "work").trace)
    assert done.returncode == 1
    assert "damaged.pftrace is damaged before byte" in done.stderr
    report = json.loads(done.stdout)
    assert [p["complete"] for p in report["processes"]] == [False, True]
    assert report["total_calls"] > 1000


def chunk(data):
    return packet(field(ZSTD, zstd(data)))


BAD_FILES = {
    "empty": (lambda: b"", "is empty"),
    "text": (lambda: b"hello\n", "is not a cutrace trace"),
    "text after a newline": (lambda: b"\n{}", "is not a cutrace trace"),
    "noise": (lambda: random.Random(1).randbytes(5000), "is not a cutrace trace"),
    "another tool's trace": (lambda: THREAD + BEGIN, "is not a cutrace trace"),
    "gzipped text": (lambda: gzip.compress(b"hello"), "is not a cutrace trace"),
    "broken gzip": (lambda: gzip.compress(START)[:-8] + bytes(8), "gzip layer is corrupt"),
    "newer format": (lambda: header(2), "use a newer cutrace"),
    "zeros at the end": (lambda: START + bytes(4096), "does not start where one should"),
    "huge packet": (lambda: header() + b"\n" + varint(1 << 40), "limit of 1 MiB"),
    "endless length": (lambda: header() + b"\n" + b"\x80" * 50, "limit of 1 MiB"),
    "huge zstd chunk": (lambda: header() + chunk(packet() * (1 << 24)), "limit of 1 MiB"),
    "huge deflate chunk": (
        lambda: header() + packet(field(DEFLATE, zlib.compress(packet() * (1 << 24)))),
        "limit of 1 MiB",
    ),
    "expansion": (lambda: header() + chunk(packet(bytes([8, 0]) * 50) * 10000) * 5000, "2000 to 1"),
    "nested chunk": (lambda: header() + chunk(chunk(THREAD)), "nested in a chunk"),
    "partial chunk": (lambda: header() + chunk(THREAD[:-1]), "whole packets"),
    "deep calls": (lambda: START + BEGIN * 65, "limit of 64 deep"),
    "many sequences": (
        lambda: header() + b"".join(packet(field(10, i + 1)) for i in range(70_000)),
        "more tracks or sequences",
    ),
    "stray end": (lambda: START + packet(field(10, 1), field(11, field(9, 2))), "never began"),
    "no track": (lambda: header() + BEGIN, "has no track"),
    "undefined label": (
        lambda: START + packet(field(10, 1), field(11, field(9, 3) + field(10, 7))),
        "never defined",
    ),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_gets_one_clear_error(tmp_path, kind):
    make, words = BAD_FILES[kind]
    path = tmp_path / "bad.pftrace"
    path.write_bytes(make())
    for verb in ("report", "dump"):
        done = cutrace(verb, path)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert done.stderr.startswith(f"cutrace: {path} ")
        assert words in done.stderr


def test_missing_inputs(tmp_path):
    for path, words in ((tmp_path / "gone", "No such file"), (tmp_path, "holds no .pftrace")):
        done = cutrace("report", path)
        assert (done.returncode, done.stdout) == (1, "")
        assert words in done.stderr
    assert cutrace("convert", tmp_path / "gone").returncode == 1
    assert list(tmp_path.iterdir()) == []
