"""What the trace of each reference client must hold, on a real driver or the simulated one."""

import re
from pathlib import Path

from harness import counts, marked_line

HERE = Path(__file__).parent


def check_numba_binding(run, mode):
    source = (HERE / "numba_binding.py").read_text()
    names = set(re.findall(r'"(cu\w+)"', source)) - {"cuCtxSynchronize_v2", "cuCtxGetDevice_v2"}
    for name in ("MaxActiveBlocksPerMultiprocessor", "MaxPotentialBlockSize"):
        names |= {f"cuOccupancy{name}", f"cuOccupancy{name}WithFlags"}
    calls = run.calls()
    assert (len(names), {call["name"] for call in calls}) == (75, names)
    bare = {"cuCtxSynchronize", "cuProfilerStart", "cuProfilerStop"}
    assert {call["name"] for call in calls if not call["args"]} == bare
    assert "(unreadable)" not in str(calls)
    assert {c["name"] for c in calls if c["result"] != "CUDA_SUCCESS"} == {"cuCtxEnablePeerAccess"}
    symbols = {call["symbol"] for call in calls}
    endings = ("_ptsz", "_ptds") if mode == "per-thread" else ("", "")
    assert {f"cuLaunchKernel{endings[0]}", f"cuMemcpyHtoD_v2{endings[1]}"} <= symbols

    args = {call["name"]: call["args"] for call in calls}
    assert args["cuLinkCreate"]["CU_JIT_MAX_REGISTERS"] == 32
    assert args["cuLaunchCooperativeKernel"]["kernel"] == "add_one"
    assert args["cuPointerGetAttribute"]["CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL"] == 0
    assert args["cuIpcOpenMemHandle"]["handle"] == args["cuIpcGetMemHandle"]["pHandle"]
    assert run.call("cuIpcOpenMemHandle")["pid"] != run.call("cuIpcGetMemHandle")["pid"]
    assert len(run.slices("callback")) == 1
    assert "[2, 3, 4, 5, 6, 7, 8, 9]" in run.stdout
    assert "[(True, 0, False)]" in run.stdout
    assert "shared [0, 11, 12, 13, 14, 15, 16, 17]" in run.stdout
    leaks = run.leaks()
    assert (leaks["leaks"], leaks["errors"]) == ([], [])


def check_helper(run):
    arrays = [call["args"] for call in run.calls("--name", "cuArray3DCreate")]
    formats = ["SIGNED_INT8", "SIGNED_INT16", "HALF", "FLOAT"]
    assert [(a["pAllocateArray.Format"], a["pAllocateArray.Flags"]) for a in arrays] == [
        (f"CU_AD_FORMAT_{name}", flags) for name in formats for flags in (0, "CUDA_ARRAY3D_LAYERED")
    ]
    for name, direction in (("cuMemcpy3DAsync", "HtoA"), ("cuMemcpy3D", "AtoH")):
        keys = ("pCopy.WidthInBytes", "pCopy.Height", "pCopy.Depth", "bytes", "direction")
        assert [tuple(c["args"][key] for key in keys) for c in run.calls("--name", name)] == [
            (row, 8, 4, 32 * row, direction) for row in (16, 16, 32, 32, 32, 32, 64, 64)
        ]
    report = run.report()
    assert {"HtoD", "DtoH", "DtoD"} <= {row["direction"] for row in report["copies"]}
    assert {name.split("(")[0]: n for name, n in counts(report["kernels"]).items()} == {
        f"void {name}<{kind}>": 1
        for name in ("add_to_each", "transpose")
        for kind in ("float", "int")
    }
    leaks = run.leaks()
    rows = {row["bytes"]: row["released_by"] for row in leaks["leaks"] if row["counted"]}
    assert (rows, leaks["errors"]) == ({1001: "context", 2002: "context", 3003: "exit"}, [])


def check_kernel_params(run):
    memory = run.calls("--name", "cuMemAlloc")[0]["args"]["dptr"]
    script = HERE / "bindings.py"
    launches = [c["args"] for c in run.calls("--name", "cuLaunchKernel")[:2]]
    assert [args["kernelParams"] == "0x0" for args in launches] == [False, True]
    for args in launches:
        assert (args["param[0]"], int(args["param[1]"], 16)) == (5, int(memory, 16) + 16)
        assert args["param[2]"][:16] + args["param[2]"][32:] == "01000000000000000200000000000000"
        assert (args["param[1].base"], args["param[1].size"]) == (memory, 4096)
        assert args["param[2]+8.base"] == memory
        assert re.fullmatch(
            rf"device memory from launch_both_ways \(.*:{marked_line(script, 'allocates')}\)",
            args["param[1].allocation"],
        )
        assert sum(key.endswith(".base") for key in args) == 2


def check_bindings(run):
    check_kernel_params(run)
    assert run.calls("--name", "cuLaunchKernel")[2]["args"]["param[0].size"] == 32
    values = {key: value for call in run.calls() for key, value in call["args"].items()}
    wanted = {
        "CU_MEMPOOL_ATTR_RELEASE_THRESHOLD": 1 << 33,
        "CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC": 1,
        "CU_POINTER_ATTRIBUTE_MEMORY_TYPE": "CU_MEMORYTYPE_DEVICE",
        "CU_POINTER_ATTRIBUTE_RANGE_SIZE": 4096,
        "CU_POINTER_ATTRIBUTE_IS_MANAGED": 0,
        "CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY": 0,
        "CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY[2]": -2,
        "CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT": 0,
        "CU_COREDUMP_ENABLE_ON_EXCEPTION": 0,
        "CU_JIT_MAX_REGISTERS": 32,
        "CU_LIBRARY_BINARY_IS_PRESERVED": 1,
    }
    assert {key: values.get(key) for key in wanted} == wanted
    assert "nonsense" in values["CU_JIT_ERROR_LOG_BUFFER"]
    assert values["CU_COREDUMP_FILE"] == ""
    descriptors = [
        call["args"]["CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR"]
        for call in run.calls("--name", "cuMem*ShareableHandle")
    ]
    assert descriptors[0] == descriptors[1] > 2


def check_gpuarray(run, leaked=0):
    symbols = {call["symbol"] for call in run.calls()}
    assert {"cuDevicePrimaryCtxSetFlags", "cuMemAlloc_v2"} <= symbols
    copies = {row["direction"]: row["bytes"] for row in run.report()["copies"]}
    assert copies == {"HtoD": 32, "DtoD": 32, "DtoH": 32}
    leaks = run.leaks()
    assert (leaks["leaked_bytes"], leaks["errors"]) == (leaked, [])
