"""Each way to reach the driver is traced exactly once, and look-ups give what they always gave."""

import re

import pytest
from harness import BUILD, EMULATOR, LIBRARY, PROGRAMS, ROOT, execute

TABLE = re.findall(
    r"^FUNCTION\((\w+), (\w+)",
    "".join((ROOT / f"src/api/{name}.def").read_text() for name in ("cuda", "cudla")),
    re.M,
)


def test_every_route_gives_one_address_and_one_record(run):
    traced = run.same("linked", "every_route")
    assert traced.stdout.count("routes[i] == routes[0] = 1") == 7
    assert traced.counts() == {"cuDriverGetVersion": 7, "cuGetProcAddress": 2}


def test_the_whole_table_is_forwarded_and_decoded(run):
    traced = run.same("whole_api", driver=PROGRAMS / "echo", env={"CUTRACE_CALLS": "all"})
    assert traced.stdout == f"{len(TABLE)} arrived\n"
    calls = traced.calls()
    assert [(c["symbol"], c["name"]) for c in calls] == [row for row in TABLE for _ in range(2)]
    args = {call["symbol"]: call["args"] for call in calls}
    assert args["cuMemsetD16_v2_ptds"] == {"dstDevice": "0x1", "us": 2, "N": 3, "bytes": 6}
    assert args["cuMemFree"] == {"dptr": "0x1"}
    assert args["cuParamSetf"]["value"] == 3.5
    assert args["cuTexRefSetMipmapLevelClamp"]["maxMipmapLevelClamp"] == 3.5
    handle = "00" * 64 if EMULATOR else "0200000000000000" * 8
    assert args["cuIpcOpenMemHandle_v2"] == {
        "Flags": "CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS|0x2",
        "pdptr": "0x0",
        "handle": handle,
    }
    assert args["cuMemAdvise_v2"]["location.type"] == "CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT"
    assert args["cuTensorMapEncodeIm2col"]["pixelsPerColumn"] == 10
    assert [k for k in args["cuMemcpyBatchAsync_v2"] if k.startswith("sizes")] == [
        f"sizes[{i}]" for i in range(4)
    ]


def test_lookups_as_the_runtime_makes_them(run):
    asked = {
        ("cuCtxCreate", 3020, 0): "cuCtxCreate_v2",
        ("cuCtxCreate", 11040, 0): "cuCtxCreate_v3",
        ("cuCtxCreate", 12050, 0): "cuCtxCreate_v4",
        ("cuMemAlloc", 2000, 0): "cuMemAlloc",
        ("cuCtxGetDevice", 12000, 0): "cuCtxGetDevice",
        ("cuCtxGetDevice", 13000, 0): "cuCtxGetDevice_v2",
        ("cuLaunchKernel", 7000, 2): "cuLaunchKernel_ptsz",
        ("cuMemcpyHtoD", 7000, 2): "cuMemcpyHtoD_v2_ptds",
    }
    traced = run.same("loader", "like_the_runtime", *[word for key in asked for word in key])
    calls = [c for c in traced.calls() if c["name"] != "cuGetProcAddress"]
    assert [(c["name"], c["symbol"]) for c in calls] == [(k[0], v) for k, v in asked.items()]
    assert traced.counts()["cuGetProcAddress"] == 2 + 6 + len(asked)


def test_probes_find_only_what_they_would_without_cutrace(run):
    traced = run.same("loader", "probes")
    assert "cuInit: 0" in traced.stdout
    assert "cuInit: 1" in traced.stdout
    assert traced.traces == []


def test_functions_newer_than_the_table_are_timed_by_name(run):
    traced = run.same("loader", "unknown_functions")
    assert traced.stdout.count("= 819\n") == 4
    calls = traced.calls("--name", "cuFuture*,cuUnexported*")
    assert [(c["name"], c["symbol"], c["result"], c["args"]) for c in calls] == [
        ("cuFutureCall", "cuFutureCall_v3", "819", {}),
        ("cuFutureCall", "cuFutureCall_v3", "819", {}),
        ("cuUnexportedCall", "cuUnexportedCall", "819", {}),
    ]


@pytest.mark.parametrize("function", ["plugin_linked", "plugin_default", "plugin_next"])
def test_a_driver_in_a_plugins_local_scope(run, function):
    traced = run.same("loader", "plugins", "libplugin.so", function)
    assert "= 1302" in traced.stdout
    assert traced.counts() == {"cuDriverGetVersion": 1}


def test_runpath_still_belongs_to_the_caller(run):
    assert run.same("loader", "plugins", "libplugin.so", "plugin_runpath").stdout.endswith("= 1\n")


def test_a_deepbind_library_works_and_is_not_traced(run):
    assert run.same("loader", "plugins", "libplugin.so", "plugin_deep").traces == []


def test_a_name_alone_does_not_make_a_library_the_driver(run):
    traced = run.same("loader", "plugins", "libimpostor.so", "cuInit")
    assert traced.stdout.endswith("= 1234\n")
    assert traced.traces == []


@pytest.mark.parametrize("before", [[], ["libcuda.so.1", "cuInit"]])
def test_a_library_with_its_own_stubs_keeps_them(run, before):
    traced = run.same("loader", "plugins", *before, "liblazy_stub.so", "stub_entry")
    assert traced.stdout.endswith("= 13021\n")
    assert traced.counts()["cuDriverGetVersion"] == 1


@pytest.mark.parametrize(
    ("library", "function", "name"),
    [("libcuda.so.1", "cuInit", "cuInit"), ("libplugin.so", "plugin_linked", "cuDriverGetVersion")],
)
def test_the_driver_unloads_and_comes_back_elsewhere(run, library, function, name):
    traced = run.same("loader", "reloads", library, function, env={"SIM_NO_DEVICE": 1})
    assert traced.stdout.count("!= NULL = 0") == 3
    assert traced.counts() == {name: 3}


def test_a_pending_dlerror_survives_a_call(run):
    assert "libnothing.so" in run.same("loader", "pending_dlerror").stdout


@pytest.mark.parametrize("uses_handle", [None, 1])
@pytest.mark.parametrize("cutrace_first", [True, False])
@pytest.mark.parametrize("other", ["libinterposer.so", "libdlsym_interposer.so"])
def test_another_preload_on_the_same_functions(run, other, cutrace_first, uses_handle):
    order = [LIBRARY, PROGRAMS / other][:: 1 if cutrace_first else -1]
    env = {"INTERPOSER_USES_HANDLE": uses_handle}
    traced = run.same("linked", "memory_info", preload=order, env=env)
    assert f"total = {1 << 29}" in traced.stdout
    # One that comes first and asks glibc's dlsym directly hides the functions that it hooks.
    is_hidden = not cutrace_first and other == "libdlsym_interposer.so"
    counts = traced.counts()
    seen = (counts.get("cuMemGetInfo"), counts.get("cuCtxGetDevice"))
    assert seen == ((None, None) if is_hidden else (2, 1000))


@pytest.mark.parametrize("cutrace_first", [True, False])
def test_tracing_calls_never_enters_a_replaced_malloc(run, cutrace_first):
    order = [LIBRARY, PROGRAMS / "libcounting_malloc.so"][:: 1 if cutrace_first else -1]
    traced = run.same(
        "linked", "launch_named", "_Z5scalePfi", preload=order, env={"CUTRACE_GPU": "off"}
    )
    assert "malloc ran" in traced.stdout
    assert traced.counts()["cuLaunchKernel"] == 1


def test_a_program_built_with_the_address_sanitizer(run):
    env = {"ASAN_OPTIONS": "detect_leaks=0"}
    traced = run.same(BUILD / "asan/tests/linked", "work", env=env)
    assert traced.counts()["cuLaunchKernel"] == 4


def test_the_library_needs_only_glibc_and_exports_only_its_hooks():
    dynamic = execute(["readelf", "-d", LIBRARY]).stdout
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", dynamic))
    assert "libc.so.6" in needed
    assert needed <= {
        "libc.so.6",
        "libdl.so.2",
        "libpthread.so.0",
        "ld-linux-x86-64.so.2",
        "ld-linux-aarch64.so.1",
    }
    symbols = execute(["nm", "-D", "--defined-only", "-j", LIBRARY]).stdout.split()
    hooks = re.findall(r"X\((\w+),", (ROOT / "src/preload/process/exit_calls.def").read_text())
    others = ["CUTRACE", "dlsym", "dlclose", "getenv", "mlockall", "__asan_default_options"]
    others += ["sigaction", "signal", "__sysv_signal"]
    torch = re.findall(r"_ZN3c10\w+", (ROOT / "src/preload/sources/torch/calls.def").read_text())
    torch += ["_ZN2at15sequence_number17get_and_incrementEv"]
    torch += re.findall(r"_ZN5torch\w+", (ROOT / "src/preload/hook/stubs.inc").read_text())
    others += [f"{symbol}@CUTRACE" for symbol in torch]
    others += ["libcudla.so.1", *(f"{s}@libcudla.so.1" for s, _ in TABLE if "dla" in s)]
    cupti = (ROOT / "src/preload/sources/cupti/rival_calls.def").read_text()
    others += (releases := ["libcupti.so.12", "libcupti.so.13"])
    for version in ("CUTRACE", *releases):
        others += [f"{symbol}@{version}" for symbol in re.findall(r"X\((\w+)", cupti)]
    package = ("push_range", "pop_range", "start_range", "end_range", "set_recording", "flush")
    others += [f"cutrace_{name}@@CUTRACE" for name in package]
    others += ["InitializeInjectionNvtx2", "InitializeInjectionNvtxExtension"]
    assert sorted(symbols) == sorted([f"{symbol}@CUTRACE" for symbol, _ in TABLE] + hooks + others)
