"""cuDLA, against a simulated libcudla.so.1."""

import re

import pytest
from harness import PROGRAMS, ROOT, SIMULATOR, counts

NAMES = re.findall(r"X\((cudla\w+)", (ROOT / "tests/libraries/cudla.h").read_text())


@pytest.fixture(params=["linked", "linked_to_dla"])
def traced(run, request):
    return run.same(request.param, "dla", driver=f"{SIMULATOR}:{PROGRAMS}/dla")


def test_a_probe_fails_until_the_real_library_is_loaded(run):
    lines = run.same("linked", "dla", driver=f"{SIMULATOR}:{PROGRAMS}/dla").stdout.splitlines()
    assert lines[:2] == ["cudlaGetVersion is missing", "cudlaDeviceGetCount is there"]


def test_every_function_is_decoded_with_its_status(traced):
    calls = traced.calls("--name", "cudla*")
    assert (len(NAMES), {call["name"] for call in calls}) == (16, set(NAMES))
    assert [(c["name"], c["result"]) for c in traced.calls("--failed")] == [
        ("cudlaCreateDevice", "cudlaErrorInvalidDevice"),
        ("cudlaDeviceGetAttribute", "cudlaErrorInvalidAttribute"),
        ("cudlaGetLastError", "cudlaErrorDlaErrEngineTimeout"),
        ("cudlaMemUnregister", "cudlaErrorInvalidAddress"),
    ]
    assert sum(counts(traced.report()["calls"], "errors").values()) == 4
    values = {key: value for call in calls for key, value in call["args"].items()}
    wanted = {
        "version": 1004000,
        "CUDLA_UNIFIED_ADDRESSING": 1,
        "CUDLA_DEVICE_VERSION": 0x20000,
        "CUDLA_NUM_INPUT_TENSORS": 3,
        "ptrToTasks[0].numInputTensors": 3,
        "ptrToTasks[1].moduleHandle": "0x0",
    }
    assert {key: values[key] for key in wanted} == wanted


def test_only_a_hybrid_task_shows_on_its_stream(traced):
    (task,) = traced.slices("gpu_kernel")
    assert task["name"] == "DLA task"
    assert re.fullmatch(r"Stream \d+", task["thread"])
    assert task["duration_ns"] > 100_000_000
    assert counts(traced.report()["kernels"]) == {"DLA task": 2}


def test_the_ledger(traced):
    leaks = traced.leaks()
    rows = [row for row in leaks["leaks"] if row["kind"].startswith("dla")]
    assert sorted(
        (row["kind"], row["bytes"], row["count"], row["released_by"]) for row in rows
    ) == [
        ("dla_device", 0, 1, "exit"),
        ("dla_memory", 4096, 1, "context"),
        ("dla_module", 0, 1, "exit"),
    ]
    assert [(row["kind"], row["call"]) for row in leaks["errors"]] == [
        ("double_free", "cudlaMemUnregister")
    ]
    assert leaks["leaked_bytes"] == 0
