"""The reference clients without a GPU. gpu/test_clients_on_gpu.py runs them on one."""

import re
import shutil
import sys

import conda
import pytest
from clients import expected
from harness import (
    BUILD,
    PROGRAMS,
    ROOT,
    SIMULATOR,
    SIMULATOR_SOURCES,
    Run,
    counts,
    cutrace,
    cutrace_json,
    execute,
    output_of,
)

CLIENTS = ROOT / "tests/clients"
KERNEL = {"CUTRACE_ARGS": "kernel"}


def with_short_name(folder, driver=SIMULATOR):
    (folder / "libcuda.so").symlink_to(driver / "libcuda.so.1")
    return f"{folder}:{driver}"


def recorded(name, folder):
    shutil.copy(ROOT / f"tests/fixtures/clients/{name}.pftrace", folder)
    return Run(0, "", "", folder)


@pytest.mark.parametrize("mode", ["legacy", "per-thread"])
def test_numbas_ctypes_binding(run, tmp_path, mode):
    script = CLIENTS / "numba_binding.py"
    traced = run.same(sys.executable, script, mode, driver=with_short_name(tmp_path))
    expected.check_numba_binding(traced, mode)


def test_a_helper_library_finds_the_real_driver(run, tmp_path):
    library = tmp_path / "libhelper.so"
    flags = ["-shared", "-Xcompiler=-fPIC", "-cudart=static"]
    output_of(conda.nvcc(), *flags, "-o", library, CLIENTS / "helper.cu")
    options = {"driver": conda.install("driver") / "cuda-compat", "status": 3}
    env = {"CUDA_VISIBLE_DEVICES": ""}
    traced = run.same(sys.executable, CLIENTS / "helper_user.py", library, env=env, **options)
    assert traced.call("cuInit")["result"].startswith("CUDA_ERROR_")


def test_the_helper_librarys_recorded_trace(tmp_path):
    expected.check_helper(recorded("helper", tmp_path))


def test_cuda_bindings_with_kernel_parameters(run):
    command = [conda.install("python-3.11") / "bin/python", CLIENTS / "bindings.py"]
    env = {"PYTHONPATH": conda.install("bindings") / "lib/python3.11/site-packages"}
    expected.check_kernel_params(run.same(*command, env={**env, **KERNEL}))
    assert "param[" not in str(run.same(*command, env=env).calls())


def test_cuda_bindings_recorded_trace(tmp_path):
    expected.check_bindings(recorded("bindings", tmp_path))


def test_each_shape_of_typed_pointer(run):
    traced = run.same(sys.executable, CLIENTS / "typed_pointers.py", driver=PROGRAMS / "echo")
    fabric = bytes(range(64)).hex()
    assert [
        [(k.removeprefix("CU_"), v) for k, v in call["args"].items() if k.startswith("CU_")]
        for call in traced.calls()
    ] == [
        [("MEMPOOL_ATTR_RELEASE_THRESHOLD", 1 << 40)],
        [
            (
                "MEMPOOL_ATTR_EXPORT_HANDLE_TYPES",
                "CU_MEM_HANDLE_TYPE_FABRIC|CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR",
            )
        ],
        [(f"MEM_RANGE_ATTRIBUTE_ACCESSED_BY[{i}]", v) for i, v in enumerate((1, 0, -2))],
        [
            ("MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE", "CU_MEM_LOCATION_TYPE_DEVICE"),
            ("MEM_RANGE_ATTRIBUTE_ACCESSED_BY[0]", 1),
            ("MEM_RANGE_ATTRIBUTE_ACCESSED_BY[1]", 0),
        ],
        [
            ("POINTER_ATTRIBUTE_P2P_TOKENS.p2pToken", 3),
            ("POINTER_ATTRIBUTE_P2P_TOKENS.vaSpaceToken", 4),
        ],
        [("POINTER_ATTRIBUTE_SYNC_MEMOPS", 1)],
        [("POINTER_ATTRIBUTE_MEMORY_TYPE", "CU_MEMORYTYPE_HOST")],
        [],
        [("GRAPH_MEM_ATTR_USED_MEM_HIGH", "(unreadable)")],
        *[
            [("MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR", 17)],
            [("MEM_HANDLE_TYPE_FABRIC", fabric)],
        ]
        * 2,
        [("COREDUMP_FILE", "core.%p")],
        [],
        [
            (
                "COREDUMP_GENERATION_FLAGS",
                "CU_COREDUMP_SKIP_GLOBAL_MEMORY|CU_COREDUMP_SKIP_NONRELOCATED_ELF_IMAGES",
            )
        ],
        [
            ("JIT_WALL_TIME", 1.5),
            ("JIT_INFO_LOG_BUFFER", "fine"),
            ("JIT_INFO_LOG_BUFFER_SIZE_BYTES", 4),
            ("JIT_ERROR_LOG_BUFFER", "(unreadable)"),
            ("JIT_ERROR_LOG_BUFFER_SIZE_BYTES", 9),
            ("JIT_TARGET", "CU_TARGET_COMPUTE_90"),
            ("JIT_GLOBAL_SYMBOL_NAMES[0]", "a"),
            ("JIT_GLOBAL_SYMBOL_NAMES[1]", "b"),
            ("JIT_GLOBAL_SYMBOL_COUNT", 2),
            ("JIT_MAX_REGISTERS", 32),
        ],
        [
            ("LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE.functionTable", "0x10"),
            ("LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE.functionWindowSize", 1),
            ("LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE.dataTable", "0x20"),
            ("LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE.dataWindowSize", 2),
            ("LIBRARY_BINARY_IS_PRESERVED", 1),
        ],
    ]
    assert traced.call("cuDeviceGetGraphMemAttribute")["args"]["attr"] == 777


def test_a_pointer_is_traced_to_the_allocation_that_holds_it(run):
    traced = run.traced("linked", "points_into_allocations", 11, env=KERNEL)
    launches = [call["args"] for call in traced.calls("--name", "cuLaunchKernel")]
    found = [f"{a.get('param[0].base', '(nil)')} {a.get('param[0].size', 0)}" for a in launches]
    assert found == traced.stdout.splitlines()
    assert 200 < found.count("(nil) 0") < len(found) - 200


@pytest.mark.parametrize(
    ("tensors", "wanted"), [("on", ("tensor", 4096)), ("off", ("device", 65536))]
)
def test_a_pointer_into_pytorchs_cache_names_its_tensor(run, tensors, wanted):
    script = """if True:
        from ctypes import CDLL, byref, c_void_p, pointer
        cuda, torch = CDLL("libcuda.so.1"), CDLL("libc10_cuda.so")
        torch.tensor_new.restype = c_void_p
        context, module, kernel = c_void_p(), c_void_p(), c_void_p()
        cuda.cuInit(0), cuda.cuCtxCreate_v2(byref(context), 0, 0)
        cuda.cuModuleLoadData(byref(module), b".entry k(.param .u64 p)")
        cuda.cuModuleGetFunction(byref(kernel), module, b"k")
        inside = c_void_p([torch.tensor_new() for _ in range(3)][1] + 100)
        cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, byref(pointer(inside)), None)
    """
    traced = run.same(sys.executable, "-c", script, env={**KERNEL, "CUTRACE_TENSORS": tensors})
    args = traced.call("cuLaunchKernel")["args"]
    assert (args["param[0].allocation"].split()[0], args["param[0].size"]) == wanted


def test_parameters_that_do_not_fit_are_marked(run):
    args = run.same("linked", "huge_parameters", env=KERNEL).call("cuLaunchKernel")["args"]
    assert (args["param[0]"], args["params_cut"]) == ("00" * 512 + "...", True)


def gpuarray_names():
    library = conda.install("gpuarray") / "lib/libgpuarray.so"
    texts = re.findall(r"^cu[A-Z]\w+$", execute(["strings", library]).stdout, re.M)
    loaded = execute(["nm", library]).stdout
    return library, {name for name in texts if f" {name.removesuffix('_v2')}\n" in loaded}


def test_libgpuarrays_names_keep_their_abi(run):
    _, texts = gpuarray_names()
    names = sorted(name for name in texts if f"{name}_v2" not in texts)
    assert (len(names), "cuLinkCreate" in names) == (48, True)
    calls = f"[cuda[name](*[None] * 11) for name in {names}]"
    script = f"import ctypes; cuda = ctypes.CDLL('libcuda.so.1'); print({calls})"
    traced = run.same(sys.executable, "-c", script, driver=conda.install("driver") / "cuda-compat")
    assert [call["symbol"] for call in traced.calls()] == names


def test_the_real_libgpuarray(run, tmp_path):
    library, _ = gpuarray_names()
    names = set(re.findall(r"^nvrtc[A-Z]\w+$", execute(["strings", library]).stdout, re.M))
    (tmp_path / "nvrtc.c").write_text("".join(f"void {name}(void) {{}}\n" for name in names))
    output_of("gcc", "-shared", "-o", tmp_path / "libnvrtc.so", tmp_path / "nvrtc.c")
    script = CLIENTS / "gpuarray.py"
    traced = run.same(sys.executable, script, library, driver=with_short_name(tmp_path))
    assert traced.stdout == f"{list(range(8))}\n"
    expected.check_gpuarray(traced)


@pytest.fixture(scope="module")
def driver_11_4(tmp_path_factory):
    """The simulated driver, less every function that NVIDIA's headers date after CUDA 11.4."""
    folder, since = tmp_path_factory.mktemp("old"), {}
    header = conda.install("headers") / "targets/x86_64-linux/include/cudaTypedefs.h"
    for name, version in re.findall(r"\*PFN_(cu\w+?)_v(\d+)\)", header.read_text()):
        since.setdefault(name, set()).add(int(version))
    newer = [
        name + (f"_v{number}" if number > 1 else "") + stream
        for name, versions in since.items()
        for number, version in enumerate(sorted(versions), 1)
        for stream in ("", "_ptsz", "_ptds")
        if version > 11040
    ]
    assert {"cuStreamGetId", "cuFuncGetName", "cuGraphKernelNodeGetParams_v2"} <= set(newer)
    (folder / "newer.map").write_text(f"{{ local: {'; '.join(newer)}; }};")
    objects = [BUILD / "obj" / c.relative_to(ROOT).with_suffix(".o") for c in SIMULATOR_SOURCES]
    flags = f"-Wl,-soname,libcuda.so.1,-Bsymbolic,--version-script={folder}/newer.map"
    output_of("gcc", "-shared", flags, "-pthread", "-o", folder / "libcuda.so.1", *objects)
    return folder


@pytest.mark.parametrize(
    "scenario", [["timeline"], ["capture"], ["leak_model", 7, 1, 2000], ["phases"]], ids=str
)
def test_an_old_driver_gives_the_same_answers_and_a_note(run, driver_11_4, scenario):
    def answers(traced):
        leaks = [(r["kind"], r["bytes"], r["released_by"]) for r in traced.leaks()["leaks"]]
        kernels = traced.report()["kernels"]
        timed = [row for row in kernels if not row["in_graphs"]]
        return counts(kernels), counts(kernels, "in_graphs"), counts(timed, "timed"), sorted(leaks)

    old, new = run.same("linked", *scenario, driver=driver_11_4), run.traced("linked", *scenario)
    assert answers(old) == answers(new)
    assert "too old: the driver's own stream numbers" in cutrace("report", old.trace).stdout
    assert new.report()["processes"][0]["left_out"] == ""


def test_an_old_driver_gives_the_counts_of_nodes_and_says_why_they_have_no_times(run, driver_11_4):
    """A twin's stamps need CUDA 12.5."""
    traced = run.traced("linked", "replays_graph", 4, driver=driver_11_4)
    rows = {row["name"]: (row["in_graphs"], row["timed"]) for row in traced.report()["kernels"]}
    assert rows == {"sleep_long": (4, 0), "sleep_short": (12, 0)}
    (graph,) = cutrace_json("hotspots", "--by", "graph", traced.trace)["rows"]
    assert graph["obstacle"] == "driver"
    lines = cutrace_json("hotspots", traced.trace)["rows"]
    assert "capture_layers" in {frame["function"] for row in lines for frame in row["stack"]}


def test_an_old_driver_still_gives_a_packed_buffer(run, driver_11_4):
    traced = run.same("linked", "packed_parameters", driver=driver_11_4, env=KERNEL, warns=True)
    by_pointers, packed = (call["args"] for call in traced.calls("--name", "cuLaunchKernel"))
    assert ("12.4" in traced.stderr, "param[0]" in by_pointers) == (True, False)
    assert (len(packed["param[0]"]), packed["param[0]+8.size"]) == (48, 4096)
