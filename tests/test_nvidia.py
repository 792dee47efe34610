"""NVIDIA's own headers, driver and runtime. None of this needs a GPU."""

import itertools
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


def test_a_runtime_that_is_too_new_for_the_driver_is_explained(run, tmp_path):
    program = tmp_path / "runtime"
    source = ROOT / "tests/gpu/workloads/runtime.cu"
    output_of(conda.nvcc(), "-cudart=static", "-g", "-o", program, source)
    older, newer = (
        run.traced(program, driver=conda.install(name) / "cuda-compat", env=NO_DEVICES).report()
        for name in ("older-driver", "driver")
    )
    (finding,) = older["findings"]
    assert (finding["rule"], finding["stack"][0]["function"]) == ("unfit_driver", "main")
    assert re.search(r"runtime .* gave up before cuInit.* for CUDA 12\.9", finding["evidence"])
    assert not any(finding["ending"] for finding in newer["findings"])


def test_the_operations_of_a_real_nccl_are_read(run):
    words = [ROOT / "tests/nvidia/real_nccl.py", conda.install("nccl") / "lib/libnccl.so.2"]
    seen = [
        (item["name"], *(item["args"].get(key) for key in ("sequence", "bytes", "peer")))
        for item in run.same(sys.executable, *words).slices("collective")
    ]
    names = ["AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce"]
    collectives = [(name, number, 400, None) for number, name in enumerate(names, 1)]
    assert seen == [*collectives, ("Send", 1, 400, 3), ("Recv", 1, 400, 3)]


def compile_with_headers(*arguments, headers="headers"):
    include = conda.install(headers) / "targets/x86_64-linux/include"
    done = execute(["gcc", "-D_GNU_SOURCE", "-isystem", include, "-Isrc", *arguments], cwd=ROOT)
    assert done.returncode == 0, done.stderr


def test_own_declarations_match_the_headers():
    compile_with_headers("-fsyntax-only", "tests/nvidia/layouts.c")


def build_nvtx_user(folder, *more, **options):
    sources = ["tests/nvidia/nvtx_user.c", "tests/programs/scenario.c", "tests/programs/gpu.c"]
    compile_with_headers(
        "-o", folder / "user", *sources, *more, SIMULATOR / "libcuda.so.1", **options
    )
    return folder / "user"


@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-s"]], ids=" ".join)
def test_nvtx_through_its_own_headers(run, tmp_path, flags):
    traced = run.same(build_nvtx_user(tmp_path, *flags), "nvtx")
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


TOOL = "tests/nvidia/nvtx_tool.c"


@pytest.fixture(params=itertools.product(["headers", "older-nvtx"], ["-O0", "-O3"]), ids=" ".join)
def nvtx_user(request, tmp_path):
    """Builds it with each kind of loader. The older one never marks its load as started."""
    headers, level = request.param
    return lambda *more: build_nvtx_user(tmp_path, *more, level, "-s", headers=headers)


def test_ranges_are_taken_when_two_threads_load_at_once(run, nvtx_user):
    program = nvtx_user()
    for _ in range(20):
        marks = run.traced(program, "loads_on_two_threads").slices("nvtx")
        assert [mark["name"] for mark in marks].count("second") == 2


def test_one_threads_load_never_undoes_anothers(run, nvtx_user):
    assert run.traced(nvtx_user(), "races_to_load").stdout == "losses = 0\n"


def test_a_program_sees_the_variable_unset_and_its_ranges_are_taken(run, nvtx_user):
    traced = run.same(nvtx_user(), "brings_tool")
    assert traced.stdout.count("getenv(variable) != NULL = 0") == 2
    assert [item["name"] for item in traced.slices("nvtx")] == ["step"]


def test_a_tool_that_is_linked_in_wins(run, nvtx_user):
    traced = run.same(nvtx_user("-DLINKED_IN", TOOL), "brings_tool")
    assert "the tool is attached\nthe tool got step\n" in traced.stdout
    assert traced.slices("nvtx") == []


def test_a_tool_that_is_set_only_if_there_is_none_wins(run, tmp_path, nvtx_user):
    compile_with_headers("-shared", "-fPIC", "-o", tmp_path / "tool.so", TOOL)
    traced = run.same(nvtx_user(), "brings_tool", tmp_path / "tool.so")
    assert "the tool got step" in traced.stdout


@pytest.mark.parametrize(
    ("env", "handles"),
    [
        ({}, ["0", "1"]),
        ({"CUTRACE_NVTX": "all"}, ["1", "1"]),
        ({"CUTRACE_NVTX": "off"}, ["0", "0"]),
        ({"CUTRACE_NVTX": "all", "CUTRACE_RANKS": 0, "RANK": 1}, ["0", "0"]),
    ],
    ids=str,
)
def test_xla_gets_a_domain_only_if_all_ranges_are_wanted(run, tmp_path, env, handles):
    traced = run.traced(build_nvtx_user(tmp_path), "asks_for_domains", env=env)
    assert [line.split()[-1] for line in traced.stdout.splitlines()] == handles


def test_nvtx_through_its_older_library(run):
    library = conda.install("older-nvtx") / "lib/libnvToolsExt.so.1"
    script = f"""
import ctypes
cuda, nvtx = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("{library}")
nvtx.nvtxRangePushA(b"step"), cuda.cuInit(0), nvtx.nvtxRangePop()
"""
    assert [r["name"] for r in run.same(sys.executable, "-c", script).slices("nvtx")] == ["step"]
