"""`cutrace leaks` against compute-sanitizer, and on leaks planted in real frameworks."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import LIBRARY, cutrace, execute, marked_line, run_in, users_frame
from toolkit import HERE, compile_with_nvcc, results_folder

MIB = 1 << 20
TORCH = HERE / "workloads/torch_leak.py"
ARRAYS = HERE / "workloads/array_leak.py"
TENSORS = {"CUTRACE_TENSORS": "on"}
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
ASYNC = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
SCRIPTS = {
    "tensors": (TORCH, "forward", TENSORS),
    "expandable": (TORCH, "forward", {**TENSORS, **EXPANDABLE}),
    "async": (TORCH, "forward", ASYNC),
    "segments": (TORCH, "forward", {"CUTRACE_TENSORS": "off"}),
    "backward": (TORCH, "backward", TENSORS),
    "out": (TORCH, "out", TENSORS),
    "healthy": (TORCH, "healthy", {}),
    "healthy-tensors": (TORCH, "healthy", TENSORS),
    **{name: (ARRAYS, name, {}) for name in ("cupy", "cupy-unpooled", "numba")},
}
PLANTED = {
    **{"device": 1001, "pitched": 3584, "managed": 1003, "pinned": 1004, "async": 1005},
    **{"registered": 1006, "array": 462, "mipmap": 336, "virtual": 2 * MIB, "graph_memory": 1007},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return results_folder(tmp_path_factory) / "leaks"


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    output = tmp_path_factory.mktemp("planted") / "planted"
    return compile_with_nvcc(output, HERE / "workloads/planted.cu", "-g", "-arch=native", "-lcuda")


def traced(place, command, env=None):
    done = run_in(place, command, {"LD_PRELOAD": LIBRARY, **(env or {})}, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def scripts(folder):
    def run(name):
        script, argument, env = SCRIPTS[name]
        return traced(folder / name, [sys.executable, script, argument], env)

    with ThreadPoolExecutor(4) as pool:
        return dict(zip(SCRIPTS, pool.map(run, SCRIPTS), strict=True))


@pytest.mark.parametrize("ending", ["exit", "reset"])
def test_planted_leaks_agree_with_compute_sanitizer(folder, planted, ending):
    leaks = traced(folder / ending, [planted, ending]).leaks()
    rows = {row["kind"]: row for row in leaks["leaks"] if row["counted"]}
    assert {kind: row["bytes"] for kind, row in rows.items()} == PLANTED
    for kind, row in rows.items():
        outlives_context = kind in ("async", "virtual", "graph_memory")
        assert row["released_by"] == ("exit" if outlives_context or ending == "exit" else "context")
        assert users_frame(row)["function"].startswith("plant_")

    output = execute(["compute-sanitizer", "--leak-check", "full", planted, ending]).stdout
    sizes = [int(size.replace(",", "")) for size in re.findall(r"Leaked ([\d,]+) bytes", output)]
    print(f"\ncompute-sanitizer, {ending}: {sorted(sizes)}")
    mipmap_levels = [256, 64, 16]
    # It does not know that memory lives on in a mapping after its handle is released.
    ours = [size for kind, size in PLANTED.items() if kind not in ("mipmap", "virtual")]
    assert sorted(sizes) == sorted(ours + mipmap_levels)
    assert sum(sizes) == leaks["leaked_bytes"] - PLANTED["virtual"]


def test_mistakes_and_local_memory_are_named(folder, planted):
    done = traced(folder / "mistakes", [planted, "mistakes"])
    assert done.stdout == execute([planted, "mistakes"]).stdout
    leaks = done.leaks()
    assert [row["kind"] for row in leaks["errors"]] == ["double_free", "wrong_free", "unknown_free"]
    (lack,) = leaks["out_of_memory"]
    assert (lack["requested_bytes"], lack["holders"][0]["bytes"]) == (1 << 40, 2 * MIB)
    jumps = leaks["processes"][0]["jumps"]
    (jump,) = (j for j in jumps if j["cause"].startswith("first launch of needs_local_memory"))
    assert jump["bytes"] > 100 * MIB


def place_of(row):
    frame = users_frame(row)
    return Path(frame["file"]), frame["line"]


@pytest.mark.parametrize("name", ["tensors", "expandable", "async", "segments"])
def test_a_pytorch_leak_is_charged_to_its_line(scripts, name):
    leaks = scripts[name].leaks()
    line = TORCH, marked_line(TORCH, "leak")
    (device,) = leaks["processes"][0]["devices"]
    assert device["full_in_ns"] > 0
    if name == "segments":
        assert leaks["growth"]
        return
    assert [place_of(row) for row in leaks["growth"]] == [line]
    kind = "async" if name == "async" else "tensor"
    rows = [row for row in leaks["leaks"] if row["kind"] == kind]
    assert (place_of(rows[0]), rows[0]["bytes"]) == (line, 400 * 4 * MIB)
    allocated, reserved = map(int, scripts[name].stdout.split())
    assert sum(row["bytes"] for row in rows) == allocated
    if kind == "tensor":
        assert (device["tensor_bytes"], device["cache_bytes"]) == (allocated, reserved)


def test_a_tensor_of_the_backward_pass_has_a_line(scripts):
    (row,) = scripts["backward"].leaks()["growth"]
    assert place_of(row)[0] == TORCH
    assert "(backward of)" in [frame["function"] for frame in row["stack"]]


def test_running_out_names_the_request_and_the_holder(scripts):
    lacks = scripts["out"].leaks()["out_of_memory"]
    assert {place_of(row) for row in lacks} == {(TORCH, marked_line(TORCH, "too large"))}
    for row in lacks:
        assert row["requested_bytes"] == 1 << 40
        assert place_of(row["holders"][0]) == (TORCH, marked_line(TORCH, "leak"))


@pytest.mark.parametrize("name", ["healthy", "healthy-tensors"])
def test_a_healthy_loop_passes_the_gate(scripts, name):
    done = cutrace("leaks", "--fail-on", "leaks,errors,growth", scripts[name].folder)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", ["cupy", "cupy-unpooled", "numba"])
def test_an_array_leak_is_charged_to_its_line(scripts, name):
    leaks = scripts[name].leaks()
    row = leaks["leaks"][0]
    assert place_of(row) == (ARRAYS, marked_line(ARRAYS, name.split("-")[0]))
    assert (row["bytes"], row["count"], row["kept"]) == (200 * MIB, 200, False)
    assert [place_of(row) for row in leaks["growth"]] == [place_of(row)]
