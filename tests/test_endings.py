"""How a job ended: faults, core dumps, fatal errors, and calls that never returned."""

import json
import re

import conda
import cores
import pytest
from harness import (
    CUTRACE,
    PROGRAMS,
    ROOT,
    SIMULATOR,
    cutrace,
    cutrace_json,
    execute,
    marked_line,
    users_frame,
)
from worker import eventually

SOURCE, SCRIPT = ROOT / "tests/programs/endings.c", ROOT / "tests/stacks/waits.py"
ILLEGAL_ADDRESS, ASSERTION = 14, 12


def endings(report):
    return [finding for finding in report["findings"] if finding["ending"]]


def lines(row):
    return [frame["line"] for frame in row["stack"]]


def first_finding(run, rule, mark):
    findings = run.report()["findings"]
    assert findings[0]["rule"] == rule
    assert marked_line(SOURCE, mark) in lines(findings[0])
    assert "failed_calls" not in [finding["rule"] for finding in findings]
    return findings[0]


@pytest.mark.parametrize(
    ("case", "name", "new", "timing"),
    [
        ("bad_index", "at::faulty_index", None, "auto"),
        ("bad_index", "at::faulty_index", None, "off"),
        ("in_graph", "at::faulty_index", None, "auto"),
        ("new_shape", "at::faulty_add", "shape", "auto"),
        ("new_kernel", "faulty_own", "kernel", "off"),
    ],
)
def test_the_guilty_kernel_is_the_first_suspect(run, case, name, new, timing):
    traced = run.same("linked", "faults", case, env={"CUTRACE_GPU": timing})
    finding = first_finding(traced, "device_fault", "bad_index" if case == "in_graph" else case)
    first, *others = finding["suspects"]
    assert (first["name"], first["new"], first["in_graph"]) == (name, new, case == "in_graph")
    assert (first["stack"], first["completed"]) == (finding["stack"], 0 if new else 6000)
    assert "at::faulty_mul" in [suspect["name"] for suspect in others]
    assert not finding["certain"]
    assert f"endings.c:{marked_line(SOURCE, 'reports')}, but that call only" in finding["evidence"]


def test_the_ending_opens_the_report_and_closes_a_run(tmp_path):
    command = [CUTRACE, "run", PROGRAMS / "linked", "faults", "new_kernel"]
    text = execute(command, {"LD_LIBRARY_PATH": SIMULATOR}, cwd=tmp_path).stderr
    assert "\n1. A kernel faulted on the device\n" in text
    assert "Their order is a guess" in " ".join(text.split())
    assert text.split("\n\n")[-1].startswith(
        "How it ended: A kernel faulted on the device. The lik"
    )
    assert cutrace("report", "--digest", tmp_path / "digest", tmp_path).returncode == 0
    assert cutrace_json("report", tmp_path / "digest") == cutrace_json("report", tmp_path)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    return cores.relocated_kernel(tmp_path_factory.mktemp("kernel"), "-lineinfo")


def fault_with_core(run, folder, core):
    (folder / "core").write_bytes(core)
    env = {"CUTRACE_FAULTS": "core", "SIM_CORE": folder / "core"}
    return run.same("linked", "faults", "new_kernel", env=env)


@pytest.mark.parametrize(
    ("exception", "how", "words"),
    [
        (ILLEGAL_ADDRESS, "thread", "an illegal address"),
        (ILLEGAL_ADDRESS, "multiprocessor", "an illegal address"),
        (ASSERTION, "caller", "a failed assertion"),
        (ASSERTION, "call", "a failed assertion"),
    ],
)
def test_a_core_names_the_kernel_the_fault_and_its_line(
    run, tmp_path, kernel, exception, how, words
):
    traced = fault_with_core(run, tmp_path, cores.core_of(*kernel, exception, how))
    traced.folder = traced.folder.rename(tmp_path / "moved")
    finding = first_finding(traced, "device_fault", "new_kernel")
    assert (finding["certain"], finding["fault"]) == (True, words)
    assert [suspect["name"] for suspect in finding["suspects"]] == ["faulty_own"]
    assert finding["source"]["file"].endswith("/kernel.cu")
    assert finding["source"]["line"] == cores.FAULTY_LINE
    assert ("block (3, 0, 0), thread (37, 0, 0)" in finding["evidence"]) == (
        how != "multiprocessor"
    )


def test_a_core_tells_of_a_fault_that_no_call_reported(run, tmp_path, kernel):
    (tmp_path / "core").write_bytes(cores.core_of(*kernel, ILLEGAL_ADDRESS))
    env = {"CUTRACE_FAULTS": "core", "SIM_CORE": tmp_path / "core", "SIM_HIDES_FAULTS": 1}
    traced = run.traced("linked", "faults", "new_kernel", env=env)
    finding = first_finding(traced, "device_fault", "new_kernel")
    assert (finding["certain"], traced.report()["errors"]) == (True, [])


def test_a_core_of_code_without_lines_still_names_the_kernel(run, tmp_path):
    core = cores.core_of(*cores.relocated_kernel(tmp_path), ILLEGAL_ADDRESS)
    finding = first_finding(fault_with_core(run, tmp_path, core), "device_fault", "new_kernel")
    assert finding["source"] == {"function": "faulty_own", "file": None, "line": 0}


def test_a_damaged_core_is_refused_and_the_suspects_remain(run, tmp_path, kernel):
    whole = cores.core_of(*kernel, ILLEGAL_ADDRESS)
    traced = fault_with_core(run, tmp_path, whole)
    (path,) = traced.folder.glob("*.cudacore")
    damages = [
        (whole[:size], "cut or damaged") for size in (0, 40, len(whole) // 2, len(whole) - 9)
    ]
    for content, words in [*damages, (kernel[0], "is no core dump"), (None, "is missing")]:
        path.unlink() if content is None else path.write_bytes(content)
        done = cutrace("report", "--json", traced.folder)
        assert (done.returncode, path.name in done.stderr, words in done.stderr) == (0, True, True)
        finding = json.loads(done.stdout)["findings"][0]
        assert (finding["certain"], finding["suspects"][0]["name"]) == (False, "faulty_own")


def test_cores_are_never_the_default_and_give_way_to_the_users_own(run, tmp_path, kernel):
    (tmp_path / "core").write_bytes(cores.core_of(*kernel, ILLEGAL_ADDRESS))
    for env in ({}, {"CUTRACE_FAULTS": "core", "CUDA_COREDUMP_FILE": "mine"}):
        options = {"env": {"SIM_CORE": tmp_path / "core", **env}, "warns": bool(env)}
        traced = run.same("linked", "faults", "new_kernel", **options)
        assert list(traced.folder.iterdir()) == [traced.trace]


def test_a_childs_failure_names_the_parents_line(run):
    traced = run.same("linked", "forks_after_init")
    finding = first_finding(traced, "init_before_fork", "starts")
    assert f"cuInit failed at endings.c:{marked_line(SOURCE, 'child')}" in finding["evidence"]
    (child,) = (trace for trace in traced.traces if endings(cutrace_json("report", trace)))
    assert cutrace_json("report", child)["findings"][0]["stack"] == finding["stack"]
    assert endings(run.same("linked", "forks_after_init", "healthy").report()) == []


@pytest.mark.parametrize(
    ("error", "rule", "words"),
    [
        (209, "no_kernel_image", "Simulated GPU 0, whose compute capability is"),
        (222, "unfit_driver", "PTX is from a newer toolkit"),
        (803, "unfit_driver", "of different releases"),
    ],
)
def test_a_fatal_error_is_explained_unless_the_job_went_on(run, error, rule, words):
    fatal = run.same("linked", "meets_error", "cuModuleLoadData", error, 5)
    assert words in first_finding(fatal, rule, "meets_error")["evidence"]
    report = run.same("linked", "meets_error", "cuModuleLoadData", error, 500).report()
    assert (endings(report), "failed_calls" in str(report["findings"])) == ([], True)


def test_the_call_that_ruined_a_capture_is_named(run):
    finding = first_finding(run.same("linked", "ruins_capture"), "ruined_capture", "ruins")
    assert finding["subject"] == "cuStreamSynchronize"


def test_a_job_that_exits_while_a_call_is_blocked_says_where(run):
    traced = run.traced("linked", "meets_watchdog", 2000, 0)
    finding = first_finding(traced, "stuck_call", "stuck")
    assert float(re.search(r"blocked for ([\d.]+) s", finding["evidence"])[1]) >= 1.95
    assert "The device was running sleep" in finding["evidence"]
    (process,) = cutrace_json("hang", traced.folder)["processes"]
    assert process["ending"] == "exited"
    assert process["state"].startswith("blocked in cuStreamSynchronize at endings.c:")


def test_a_wait_that_is_usual_for_the_job_is_no_ending(run):
    assert endings(run.traced("linked", "meets_watchdog", 1200, 1200).report()) == []


@pytest.mark.parametrize("timing", ["auto", "off"])
def test_default_streams_of_two_devices_are_kept_apart(start, timing):
    worker = start(command=[PROGRAMS / "linked", "hangs_on_one_device"], CUTRACE_GPU=timing)
    worker.stdout.readline()
    eventually(lambda: "blocked" in cutrace_json("hang", worker.pid)["processes"][0]["state"])
    (stream,) = cutrace_json("hang", worker.pid)["processes"][0]["streams"]
    assert (stream["device"], stream["first"], stream["operations"]) == (0, "sleep", 1)
    assert "the default stream of GPU 0" in cutrace("hang", worker.pid).stdout


@pytest.fixture
def python_job(start):
    python = conda.install("python-3.12") / "bin/python3"
    return lambda order, **env: start(command=[python, SCRIPT], **env).do(order)


@pytest.mark.parametrize("when", ["now", "manual"])
def test_pythons_threads_and_the_gils_holder_show_live_and_in_files(python_job, rings, when):
    worker = python_job("outside", CUTRACE_START=when)

    def threads(*source, **options):
        (process,) = cutrace_json("hang", *source, **options)["processes"]
        seen = [thread for thread in process["threads"] if thread["stack"]]
        holders = [each["thread"] for each in seen if each["tid"] == process["gil_holder"]]
        return holders, {each["thread"]: users_frame(each)["function"] for each in seen}

    functions = {"MainThread": "<module>", "bystander": "stand_by", "spinner": "spin"}
    eventually(lambda: threads(worker.pid) == (["spinner"], functions))
    assert f"waits.py:{marked_line(SCRIPT, 'outside')}" in cutrace("hang", worker.pid).stdout
    elsewhere = {"env": {"CUTRACE_RINGS": rings / "none"}}
    eventually(lambda: threads(worker.folder, **elsewhere) == (["spinner"], functions))


def test_a_callback_that_waits_for_the_gil_is_a_deadlock(python_job, rings):
    worker = python_job("deadlock")
    eventually(lambda: cutrace_json("hang", worker.pid)["processes"][0]["gil_deadlock"])
    assert "This is a deadlock. Thread" in cutrace("hang", worker.pid).stdout
    elsewhere = {"env": {"CUTRACE_RINGS": rings / "none"}}
    eventually(
        lambda: "gil_deadlock" in cutrace("report", "--json", worker.folder, **elsewhere).stdout
    )
    worker.murder()
    (finding,) = endings(worker.read("report"))
    assert (finding["rule"], lines(finding)[0]) == ("gil_deadlock", marked_line(SCRIPT, "deadlock"))


def test_a_callback_that_only_sleeps_is_no_such_deadlock(python_job):
    worker = python_job("sleeps")

    def callback_is_old():
        (process,) = cutrace_json("hang", worker.pid)["processes"]
        return any(c["callback"] and c["age_ns"] > 1e9 for c in process["in_flight"]) and process

    assert not eventually(callback_is_old)["gil_deadlock"]
