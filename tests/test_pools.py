"""What cutrace sees inside the pools of PyTorch and JAX, and why memory ran out."""

import subprocess
import sys

import pytest
from harness import (
    LIBRARY,
    PROGRAMS,
    ROOT,
    SIMULATOR,
    cutrace,
    cutrace_json,
    environment,
    marked_line,
)
from worker import eventually

TORCH, JAX = (ROOT / f"tests/pools/{name}_jobs.py" for name in ("torch", "jax"))
SIMULATED = {"PYTHONPATH": ROOT / "tests/places", "PYTHONDONTWRITEBYTECODE": 1}
KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture
def job(run):
    def begin(source, *words, **env):
        traced = run.same(sys.executable, source, *map(str, words), env={**SIMULATED, **env})
        assert traced.returncode == 0, traced.stderr
        return traced

    return begin


def lines_of(row):
    return [frame["line"] for frame in row["stack"] if frame["file"] in (str(TORCH), str(JAX))]


def findings_of(traced, rule):
    return [finding for finding in traced.report()["findings"] if finding["rule"] == rule]


def check_totals(traced):
    leaks = traced.leaks()
    (process,) = leaks["processes"]
    (device,) = process["devices"]
    own = [int(word) for word in traced.stdout.split()]
    assert [device["tensor_bytes"], device["cache_bytes"], process["tensor_peak_bytes"]] == own
    assert sum(row["bytes"] for row in leaks["leaks"] if row["kind"] == "tensor") == own[0]
    return leaks


@pytest.mark.parametrize("mode", ["auto", "on"])
@pytest.mark.parametrize(
    ("source", "name"),
    [
        *((TORCH, name) for name in ("healthy", "varying", "generates", "generates_and_copies")),
        *((JAX, name) for name in ("healthy", "keeps_donated_arrays")),
    ],
    ids=lambda value: getattr(value, "stem", value),
)
def test_a_healthy_job_has_exact_totals_and_no_growth(job, source, name, mode):
    traced = job(source, name, CUTRACE_TENSORS=mode)
    assert check_totals(traced)["growth"] == []
    assert "Nothing grows steadily" in cutrace("leaks", traced.trace).stdout


def test_followed_tensors_that_replace_others_are_no_growth(job):
    assert check_totals(job(TORCH, "replaces"))["growth"] == []


def test_a_healthy_job_has_few_of_its_tensors_followed(job):
    """It is long, since the first 10,000 are all followed, and their times compress unevenly."""
    auto, on = (job(TORCH, "healthy_for_long", CUTRACE_TENSORS=mode).trace for mode in ("", "on"))
    assert auto.stat().st_size < on.stat().st_size / 2


@pytest.mark.parametrize(
    ("source", "words", "mark", "size", "steps"),
    [
        (TORCH, ["leaks", 512], "leak", 512, 500),
        (TORCH, ["leaks", 16 * KIB], "leak", 16 * KIB, 500),
        (TORCH, ["leaks", 256 * KIB], "leak", 256 * KIB, 500),
        (TORCH, ["leaks_late"], "late leak", 16 * KIB, 600),
        (JAX, ["leaks"], "leak", 16 * KIB, 2000),
    ],
    ids=["tiny", "small", "common", "late", "jax"],
)
def test_a_leak_has_its_line_and_lies_within_its_bounds(job, source, words, mark, size, steps):
    traced = job(source, *words)
    leaks = check_totals(traced)
    (growth,) = leaks["growth"]
    assert marked_line(source, mark) in lines_of(growth)
    assert growth["block_bytes"] == size
    assert growth["least_per_second"] <= growth["bytes_per_second"] <= growth["most_per_second"]
    assert size / 2 < growth["per_step"] < size * 2
    (row,) = (row for row in leaks["leaks"] if row["growing"])
    assert row["sampled"]
    assert row["bytes"] <= size * steps <= row["most_bytes"]
    assert (
        cutrace("leaks", "--error-exitcode", 3, "--threshold", "2K", traced.trace).returncode == 3
    )
    (finding,) = findings_of(traced, "growing_memory")
    assert marked_line(source, mark) in lines_of(finding)
    assert " a step" in finding["evidence"]


def test_a_tensor_that_is_replaced_by_ever_longer_ones_is_growth(job):
    (growth,) = job(TORCH, "lengthens").leaks()["growth"]
    assert marked_line(TORCH, "longer") in lines_of(growth)


def test_a_leak_among_freed_tensors_of_many_sizes_is_not_taken_for_a_cache(job):
    (growth,) = job(TORCH, "leaks_among_others_and_cleans_up").leaks()["growth"]
    assert marked_line(TORCH, "among others") in lines_of(growth)


def test_a_gradient_has_its_forward_line_its_backward_line_and_its_operator(job):
    traced = job(TORCH, "keeps_gradients", PROGRAMS / "libtorch_cpu.so")
    (growth,) = traced.leaks()["growth"]
    forward, backward = (marked_line(TORCH, mark) for mark in ("forward", "backward"))
    assert lines_of(growth)[::2] == [forward, backward]
    assert growth["operator"] == "aten::mul"
    text = cutrace("leaks", traced.trace).stdout
    assert text.index(f":{forward}\n") < text.index("started by") < text.index(f":{backward}\n")


def test_a_tensors_place_has_its_layer(job):
    rows = job(TORCH, "dies_in_first_step").leaks("--peak")["leaks"]
    assert {row["layer"] for row in rows if marked_line(TORCH, "activation") in lines_of(row)} == {
        "Block"
    }


@pytest.mark.parametrize(
    ("source", "words", "case", "mark", "advice"),
    [
        (TORCH, ["dies_of_growth"], "growth", "fatal leak", "references"),
        (TORCH, ["dies_of_small_growth"], "growth", "small leak", "references"),
        (TORCH, ["dies_in_first_step"], "peak", None, "smaller batch"),
        (TORCH, ["dies_of_long_batch"], "peak", None, "smaller batch"),
        (TORCH, ["fragments", "limited"], "fragmentation", "pins", "expandable_segments"),
        (TORCH, ["fragments", "free"], "fragmentation", "pins", "expandable_segments"),
        (TORCH, ["meets_limit"], "limit", "over the limit", "memory_fraction"),
        (TORCH, ["shares_device"], "outside", "no room left", "nvidia-smi"),
        (TORCH, ["starves_library"], "idle_pool", "refused", "empty_cache"),
        (JAX, ["dies_of_growth"], "growth", "fatal leak", "references"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, list) else "",
)
def test_running_out_comes_first_with_its_case(job, source, words, case, mark, advice):
    traced = job(source, *words)
    first, *others = traced.report()["findings"]
    assert (first["rule"], first["case"], first["ending"]) == ("out_of_memory", case, True)
    assert not mark or marked_line(source, mark) in lines_of(first)
    assert advice in first["remedy"]
    assert not {"out_of_memory", "failed_calls", "growing_memory"} & {f["rule"] for f in others}
    assert ("a limit of its own" in first["evidence"]) == (
        source == JAX or words[-1] in ("limited", "meets_limit")
    )


def test_fragmentation_has_the_free_bytes_the_largest_block_and_the_pins(job):
    (lack,) = job(TORCH, "fragments", "limited").leaks()["out_of_memory"]
    assert (lack["cache_bytes"], lack["tensor_bytes"]) == (240 * MIB, 32 * MIB)
    assert (lack["largest_free_bytes"], lack["unsampled_bytes"]) == (208 * MIB, 0)
    (pin,) = lack["pins"]
    assert (pin["bytes"], pin["free_bytes"]) == (32 * MIB, 208 * MIB)
    assert marked_line(TORCH, "pins") in lines_of(pin)


def test_a_late_peak_has_nearly_all_its_holders(job):
    lack = job(TORCH, "dies_of_long_batch").leaks()["out_of_memory"][-1]
    assert marked_line(TORCH, "activation") in lines_of(lack["holders"][0])
    assert lack["unsampled_bytes"] < lack["tensor_bytes"] / 20


def test_a_search_for_what_fits_is_one_finding_and_no_ending(job, tmp_path):
    traced = job(TORCH, "searches")
    (finding,) = findings_of(traced, "out_of_memory")
    assert (finding["count"], finding["ending"]) == (3, False)
    assert cutrace("report", "--digest", tmp_path / "digest", traced.trace).returncode == 0
    assert finding in cutrace_json("report", tmp_path / "digest")["findings"]


def test_a_refusal_that_the_pool_gets_over_is_no_lack_of_memory(job):
    assert findings_of(job(TORCH, "empties_cache"), "out_of_memory") == []


@pytest.mark.parametrize(
    ("source", "name", "env", "note"),
    [
        (TORCH, "is_unknown", {}, "This version of PyTorch is unknown"),
        (JAX, "healthy", {"PJRT_IS_NEWER": 1}, "This version of JAX is unknown"),
        (JAX, "healthy", {"PJRT_HAS_NO_POOL": 1}, "did not see inside the pool"),
        (JAX, "healthy", {"CUTRACE_TENSORS": "off"}, "did not see inside the pool"),
        (TORCH, "healthy", {"CUTRACE_TENSORS": "off"}, "did not see inside the pool"),
    ],
)
def test_a_pool_that_is_not_followed_gets_one_note_and_is_no_librarys(job, source, name, env, note):
    traced = job(source, name, **env)
    text = " ".join(cutrace("leaks", traced.trace).stdout.split())
    assert text.count(note) == 1
    assert "Libraries keep" not in text
    assert [row for row in traced.leaks()["leaks"] if row["kind"] == "tensor"] == []


def test_top_shows_growth_inside_the_pool_and_the_time_left(tmp_path):
    env = environment(LD_PRELOAD=LIBRARY, LD_LIBRARY_PATH=f"{SIMULATOR}:{PROGRAMS}", **SIMULATED)
    command = [sys.executable, TORCH, "leaks_until_told"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}

    def growing():
        processes = cutrace_json("top")["processes"]
        rows = [row for process in processes for row in process["stacks"]]
        return [row for row in rows if row["kind"] == "tensor" and row["bytes_per_second"] > 0]

    with subprocess.Popen(command, env=env, cwd=tmp_path, **pipes):
        eventually(lambda: len(growing()) == 1)
        eventually(lambda: "full in" in cutrace("top", "--once").stdout)
        eventually(
            lambda: "cutrace_device_full_in_seconds{" in cutrace("top", "--prometheus").stdout
        )
