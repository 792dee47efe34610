"""NVIDIA's own headers, driver and runtime. None of this needs a GPU."""

import re
import sys

import conda
import pytest
from harness import ROOT, SIMULATOR, cutrace, execute, output_of

TABLE = (ROOT / "src/api/cuda.def").read_text()
SYMBOLS = re.findall(r"^FUNCTION\((\w+)", TABLE, re.M)
NO_DEVICES = {"CUDA_VISIBLE_DEVICES": ""}


def test_the_table_is_what_the_headers_give():
    include = conda.install("headers") / "targets/x86_64-linux/include"
    done = execute([sys.executable, "-m", "api_table", include], {"PYTHONPATH": ROOT / "scripts"})
    assert done.returncode == 0, done.stderr
    assert done.stdout == TABLE, "run `make table`"


@pytest.mark.parametrize("release", ["driver", "older-driver"])
def test_the_table_holds_every_export_and_every_lookup_is_unchanged(run, release):
    folder = conda.install(release) / "cuda-compat"
    listing = execute(["nm", "-D", "--defined-only", "-j", folder / "libcuda.so.1"]).stdout
    exports = re.findall(r"^cu[A-Z]\w+", listing, re.M)
    assert len(exports) > 600
    assert set(exports) <= set(SYMBOLS)

    names = [*SYMBOLS, "cuNothing", "cudbgGetAPI"]
    versions = [0, 2000, 3020, 7000, 11030, 11040, 12000, 12050, 12080, 13000, 13010, 13020, 99000]
    options = {"driver": folder, "input": "\n".join(names), "env": {"CUTRACE_CALLS": "all"}}
    traced = run.same("loader", "compares_lookups", *versions, **options)
    assert "/?" not in traced.stdout
    assert "0/0/cuMemcpyHtoD_v2_ptds" in traced.stdout
    assert traced.counts() == {"cuGetProcAddress": len(names) * len(versions) * 2}


def test_a_call_through_the_real_drivers_lookup_is_traced_under_its_exact_symbol(run):
    asked = ["cuCtxGetDevice", 13000, 0, "cuCtxCreate", 11040, 0, "cuLaunchKernel", 7000, 2]
    folder = conda.install("driver") / "cuda-compat"
    traced = run.same("loader", "like_the_runtime", *asked, driver=folder)
    symbols = [c["symbol"] for c in traced.calls() if c["name"] != "cuGetProcAddress"]
    assert symbols == ["cuCtxGetDevice_v2", "cuCtxCreate_v3", "cuLaunchKernel_ptsz"]


def test_a_program_on_the_static_runtime(run, tmp_path):
    program = tmp_path / "runtime"
    source = ROOT / "tests/gpu/workloads/runtime.cu"
    output_of(conda.nvcc(), "-cudart=static", "-o", program, source)

    folder = conda.install("driver") / "cuda-compat"
    traced = run.same(program, driver=folder, status=3, env=NO_DEVICES)
    counts = traced.counts()
    assert counts["cuGetProcAddress"] > 400
    assert counts["cuGetExportTable"] >= 1
    assert traced.call("cuInit")["result"].startswith("CUDA_ERROR_")


def compile_with_headers(*arguments):
    include = conda.install("headers") / "targets/x86_64-linux/include"
    done = execute(["gcc", "-D_GNU_SOURCE", "-isystem", include, "-Isrc", *arguments], cwd=ROOT)
    assert done.returncode == 0, done.stderr


def test_own_declarations_match_the_headers():
    compile_with_headers("-fsyntax-only", "tests/nvidia/layouts.c")


def test_nvtx_through_its_own_headers(run, tmp_path):
    sources = ["tests/nvidia/nvtx_user.c", "tests/programs/scenario.c", "tests/programs/gpu.c"]
    compile_with_headers("-o", tmp_path / "user", *sources, SIMULATOR / "libcuda.so.1")
    traced = run.same(tmp_path / "user", "nvtx")
    assert [(item["name"], item["thread"], item["args"]) for item in traced.slices("nvtx")] == [
        ("wide é€😀", "NVTX", {}),
        ("registered", "NVTX library", {"domain": "library", "category": "io", "payload": -5}),
        ("ends with a payload", "NVTX", {}),
        ("(payload)", "NVTX", {}),
        ("(payload)", "NVTX ranges", {}),
        ("mark", "NVTX", {}),
        ("started", "NVTX ranges", {}),
    ]
    ended = traced.slices("nvtx")[2]
    assert ended["start_ns"] + ended["duration_ns"] < traced.call("cuCtxSynchronize")["start_ns"]
    assert traced.slices("gpu_kernel")[0]["thread"].endswith(": compute")
    cutrace("convert", "--compress", "none", traced.trace, "-o", tmp_path / "plain")
    assert b"a name of more than sixteen bytes" in (tmp_path / "plain").read_bytes()
    assert b"GPU 0: left" in (tmp_path / "plain").read_bytes()
