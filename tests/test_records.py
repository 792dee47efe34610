"""What a record holds, what is folded, and what is counted when there is no room."""

import platform
import subprocess
import time

import pytest
from harness import LIBRARY, PROGRAMS, SIMULATOR, counts, cutrace, cutrace_json, environment


def test_calls_have_times_threads_and_results(run):
    before = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    traced = run.same("linked", "work")
    after = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    assert "host[0] = 3" in traced.stdout
    calls = traced.calls()
    times = [t for c in calls for t in (c["start_ns"], c["start_ns"] + c["duration_ns"])]
    assert [before, *times, after] == sorted([before, *times, after])
    assert {(c["tid"] == c["pid"], c["thread"]) for c in calls} == {(True, "linked")}
    sleep = traced.calls("--name", "cuLaunchKernel")[-1]
    wait = traced.call("cuStreamSynchronize")
    assert wait["start_ns"] + wait["duration_ns"] - sleep["start_ns"] >= 30_000_000
    assert [c["result"] for c in calls[-2:]] == ["CUDA_SUCCESS", "CUDA_ERROR_INVALID_VALUE"]


def test_a_launch_has_its_kernel_shape_and_stream(run):
    traced = run.traced("linked", "work")
    launch = traced.calls("--name", "cuLaunchKernel")[0]["args"]
    assert launch["hStream"] == traced.call("cuStreamCreate")["args"]["phStream"]
    shape = [launch[f"{part}Dim{axis}"] for part in ("grid", "block") for axis in "XYZ"]
    assert (launch["kernel"], shape, launch["sharedMemBytes"]) == (
        "add_one",
        [2, 1, 1, 8, 2, 2],
        48,
    )


def test_arguments_are_decoded(run):
    traced = run.traced("linked", "decoding")
    device, pinned = traced.stdout.split()
    assert traced.call("cuMemAlloc")["args"] == {"bytesize": 1024, "dptr": device}
    assert traced.call("cuMemHostAlloc")["args"] == {
        "bytesize": 1024,
        "Flags": "CU_MEMHOSTALLOC_DEVICEMAP|CU_MEMHOSTALLOC_PORTABLE",
        "pp": pinned,
    }
    assert [c["args"] for c in traced.calls("--name", "cuDeviceGetAttribute")] == [
        {"attrib": "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT", "dev": 1, "pi": 16},
        {"attrib": 9999, "dev": 0, "pi": 9999},
    ]
    assert traced.call("cuDeviceGetName")["args"]["name"] == "Simulated GPU 1"
    assert traced.call("cuMemsetD8Async")["args"]["uc"] == 200
    failed, created = (c["args"] for c in traced.calls("--name", "cuEventCreate"))
    assert failed == {"Flags": "CU_EVENT_DISABLE_TIMING|0x40"}
    assert created["Flags"] == "CU_EVENT_DEFAULT"
    assert traced.call("cuEventElapsedTime")["args"]["pMilliseconds"] == 0
    assert traced.call("cuCtxSynchronize")["result"] == "4242"

    copy = traced.call("cuMemcpy2D")["args"]
    assert (copy["bytes"], copy["direction"]) == (128, "HtoD")
    assert copy["pCopy.srcMemoryType"] == "CU_MEMORYTYPE_HOST"
    assert (copy["pCopy.dstDevice"], copy["pCopy.dstPitch"]) == (device, 128)

    launch = traced.call("cuLaunchKernelEx")["args"]
    assert (launch["kernel"], launch["gridDimY"], launch["blockDimX"]) == ("empty", 5, 3)
    assert {k: v for k, v in launch.items() if k.startswith("attrs[")} == {
        "attrs[0].id": "CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION",
        "attrs[0].value.clusterDim.x": 2,
        "attrs[0].value.clusterDim.y": 1,
        "attrs[0].value.clusterDim.z": 1,
        "attrs[1].id": "CU_LAUNCH_ATTRIBUTE_PRIORITY",
        "attrs[1].value.priority": -3,
    }


def test_bad_pointers_are_never_followed(run):
    traced = run.same("linked", "bad_pointers")
    args = [call["args"] for call in traced.calls("--failed")]
    assert args[:4] == [
        {"bytesize": 8},
        {"dptr": "NULL", "bytesize": 8},
        {"pCopy": "(unreadable)"},
        {"pCopy": "(unreadable)"},
    ]
    assert [a["name"] for a in args[5:8]] == ["(unreadable)", "xxxxx", "x" * 1021 + "..."]
    assert args[8]["config"] == args[9]["attrs"] == "(unreadable)"
    assert traced.call("cuDeviceGetName")["args"]["name"] == "Simulated GPU 0"


def test_not_ready_is_shown_but_is_no_error(run):
    traced = run.same("linked", "not_ready")
    assert traced.call("cuStreamQuery")["result"] == "CUDA_ERROR_NOT_READY"
    assert traced.report()["errors"] == traced.calls("--failed") == []


def test_kernel_names_are_demangled(run):
    parts = [f"Tile{number:04}" for number in range(200)]
    # Each template argument names the one before it twice, so this stands for terabytes.
    bomb = "_Z1f1AIiiE" + "".join(f"S_IS{n:X}_S{n:X}_E" for n in range(16))
    bomb += "".join(f"S_IS{c}_S{c}_E" for c in "GHIJKLMNOPQRSTUVWXYZ")
    names = {
        "_ZN2at6native4fillIfLi4EEEvPT_": "void at::native::fill<float, 4>(float*)",
        "f": "f",
        "_Z_broken": "_Z_broken",
        "_Z4gemm" + "".join(f"8{part}" for part in parts): f"gemm({', '.join(parts)})",
        bomb: bomb,
    }
    traced = run.same("linked", "launch_named", *names)
    launches = traced.calls("--name", "cuLaunchKernel")
    assert [call["args"]["kernel"] for call in launches] == list(names.values())


def test_kernel_handles_of_each_kind_and_reused_ones(run):
    launches = run.same("linked", "kernel_handles").calls("--name", "cuLaunchKernel")
    expected = ["from_library"] * 3 + ["enumerated"] * 2 + ["on_an_old_driver"]
    expected += ["first_alias"] * 2 + ["second_alias"] * 2
    assert [call["args"]["kernel"] for call in launches] == expected


def test_more_kernels_than_one_table_of_labels_holds(run):
    traced = run.traced("linked", "many_kernels", 40000, env={"CUTRACE_CALLS": "all"})
    assert counts(traced.report()["kernels"]) == {f"kernel_{i}": 1 for i in range(40000)}


def test_the_trace_describes_the_process_driver_and_devices(run):
    (process,) = run.traced("linked", "work", "two words").report()["processes"]
    assert process["command"] == f"{PROGRAMS / 'linked'} work two words"
    assert (process["host"], process["format_version"]) == (platform.node(), 1)
    assert (process["driver_path"], process["cuda_version"]) == (f"{SIMULATOR}/libcuda.so.1", 13020)
    assert process["complete"]
    idle = dict(process["devices"][1])
    assert not any({**idle.pop("measured_ns"), **idle.pop("estimated_ns")}.values())
    assert idle == {
        "host_gaps": [],
        "index": 1,
        "name": "Simulated GPU 1",
        "memory_bytes": 1 << 30,
        "compute_capability": "7.8",
        "pci_bus_id": "0000:01:00.0",
        "span_ns": 0,
        "busy_ns": 0,
        "busy_error_ns": 0,
        "shared_with": 0,
        "shared_ns": 0,
        "unmeasured_ns": 0,
        "estimated": False,
    }


def test_chatty_getters_fold_into_exact_counts_and_failures_never_do(run):
    traced = run.same("linked", "getters", 100_000)
    rows = {row["name"]: row for row in traced.report()["calls"]}
    assert rows["cuCtxGetCurrent"]["count"] == rows["cuDeviceGetAttribute"]["count"] == 100_000
    assert rows["cuCtxGetCurrent"]["folded"] > 90_000
    assert rows["cuDeviceGetAttribute"]["folded"] > 0
    failures = traced.calls("--failed")
    assert [call["args"]["dev"] for call in failures] == [77] * 100
    assert any(call["args"].get("untimed") for call in failures)


def test_calls_all_folds_and_drops_nothing(run):
    report = run.traced("linked", "getters", 500_000, env={"CUTRACE_CALLS": " ALL "}).report()
    assert counts(report["calls"])["cuCtxGetCurrent"] == 500_000
    assert report["folded"] == report["dropped"] == 0


def test_a_getter_that_calms_down_is_timed_again(run):
    calls = run.traced("linked", "getter_calms_down").calls()
    assert [call["name"] for call in calls[-2:]] == ["cuCtxSynchronize", "cuCtxGetDevice"]


def test_each_thread_has_its_own_ordered_track(run):
    traced = run.same("linked", "threads", 1, 16, 1000, env={"CUTRACE_CALLS": "all"})
    grids = {}
    for call in traced.calls("--name", "cuLaunchKernel"):
        grids.setdefault(call["tid"], []).append(call["args"]["gridDimX"])
    assert list(grids.values()) == [list(range(1, 1001))] * 16


def test_a_thread_that_is_named_after_its_first_call(run):
    assert run.traced("linked", "renames_thread").calls()[-1]["thread"] == "renamed"


def test_more_short_threads_than_there_are_queues(run):
    traced = run.same("linked", "threads", 625, 8, 2, env={"CUTRACE_CALLS": "all"})
    assert traced.counts()["cuLaunchKernel"] == 10_000


def test_totals_stay_exact_in_a_flood(run):
    report = run.same("linked", "threads", 1, 8, 250_000).report()
    calls = counts(report["calls"])
    assert calls["cuLaunchKernel"] == calls["cuCtxGetDevice"] == 2_000_000
    assert counts(report["kernels"]) == {"empty": 2_000_000}
    assert report["unfinished"] == 0


def test_captured_launches_are_counted_apart(run):
    traced = run.same("linked", "capture")
    assert "result = 7" in traced.stdout
    kernels = traced.report()["kernels"]
    assert counts(kernels) == {"add_one": 1, "empty": 2}
    assert counts(kernels, "captured") == {"add_one": 2, "empty": 0}
    assert "cuStreamIsCapturing" not in traced.counts()


@pytest.fixture
def hanging_program(tmp_path):
    env = environment(LD_PRELOAD=LIBRARY, LD_LIBRARY_PATH=SIMULATOR, CUTRACE_RINGS="none")
    command = [PROGRAMS / "linked", "hangs"]
    with subprocess.Popen(command, env=env, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"waiting\n"
        yield process
        process.kill()


def test_a_blocked_call_reaches_the_file_and_survives_sigkill(hanging_program, tmp_path):
    deadline = time.monotonic() + 60
    while "cuStreamSynchronize" not in cutrace("dump", tmp_path).stdout:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    hanging_program.kill()
    hanging_program.wait()
    assert "is cut short" in cutrace("report", tmp_path).stderr
    report = cutrace_json("report", tmp_path)
    assert (report["unfinished"], report["processes"][0]["complete"]) == (1, False)
    last = cutrace_json("dump", tmp_path)["calls"][-1]
    assert (last["name"], last["result"]) == ("cuStreamSynchronize", None)
