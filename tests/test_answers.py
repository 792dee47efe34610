"""The report's first screen: findings, idle time by cause, steps and stragglers. And `diff`."""

import fcntl
import itertools
import json
import os
import pty
import re
import struct
import subprocess
import termios

import pytest
from harness import CUTRACE, ROOT, cutrace, cutrace_json, environment

FIXTURES = ROOT / "tests/fixtures"
# test_host_samples.py has these.
SAMPLED = re.findall(r"rule (\w+)_rule", (ROOT / "src/analysis/rules/host_doings.c").read_text())
# And test_endings.py those from ENDINGS on.
NAMED = (ROOT / "src/analysis/findings/rule.h").read_text().split("ENDINGS")[0]
RULES = [rule for rule in re.findall(r" X\((\w+)\)", NAMED) if rule not in SAMPLED]
MS = 1_000_000


def findings_of(run, *arguments, **env):
    report = run.traced("linked", "fault", *arguments, env=env).report()
    costs = [finding["cost_ns"] for finding in report["findings"]]
    assert costs == sorted(costs, reverse=True)
    assert sum(finding["share"] for finding in report["findings"]) <= 1.001
    return {finding["rule"]: finding for finding in report["findings"]}


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_names_its_fault_and_spares_the_healthy_twin(run, rule):
    finding = findings_of(run, rule)[rule]
    assert all(finding[key] for key in ("title", "evidence", "remedy"))
    if rule == "long_callback":
        assert finding["subject"] == "write_log"
    else:
        assert rule in [frame["function"] for frame in finding["stack"]]
    assert rule not in findings_of(run, rule, "healthy")


@pytest.mark.parametrize("company", ["bystander", "second_device"])
@pytest.mark.parametrize("rule", RULES)
def test_each_rule_holds_beside_another_thread(run, rule, company):
    findings = findings_of(run, rule, company)
    assert rule in findings
    if rule != "long_callback":
        assert rule in [frame["function"] for frame in findings[rule]["stack"]]
    innocent = {"stand_by", "use_second_device"}
    assert not innocent & {frame["function"] for f in findings.values() for frame in f["stack"]}


def test_time_that_two_rules_see_goes_to_one(run):
    findings = findings_of(run, "repeated_compilation")
    assert (findings["repeated_compilation"]["count"], "host_pause" in findings) == (29, False)


def test_a_fault_that_first_shows_in_a_getter_is_a_finding(run):
    (finding,) = run.traced("linked", "fault_in_getter").report()["findings"]
    assert (finding["rule"], finding["subject"]) == ("device_fault", "trap")
    assert finding["evidence"].startswith("cuMemGetInfo returned CUDA_ERROR_LAUNCH_FAILED")


def test_a_finding_with_no_line_says_why(run):
    finding = findings_of(run, "slow_input", CUTRACE_STACKS="none")["slow_input"]
    assert (finding["stack"], finding["setting"]) == ([], "CUTRACE_STACKS=auto")
    assert "CUTRACE_STACKS" in finding["no_line"]
    assert "DataLoader" not in finding["remedy"]
    assert "callback" in findings_of(run, "long_callback")["long_callback"]["no_line"]


def assert_parts_add_up(device):
    assert sum(device["measured_ns"].values()) + device["unmeasured_ns"] == device["span_ns"]
    assert sum(device["estimated_ns"].values()) <= device["unmeasured_ns"]


def test_idle_time_is_split_by_cause(run):
    traced = run.traced("linked", "idles", env={"CUTRACE_STACKS": "launch"})
    device, other = traced.report()["processes"][0]["devices"]
    assert_parts_add_up(device)
    assert device["unmeasured_ns"] == 0
    for cause in ("host_elsewhere", "callback", "other_stream"):
        assert device["measured_ns"][cause] > 120 * MS, device["measured_ns"]
    assert other["measured_ns"]["busy"] > 150 * MS
    gap = device["host_gaps"][0]
    assert (gap["range"], gap["stack"][0]["function"]) == ("late", "work_on")


def idle_inside(items, names):
    """How long those calls took between the first work and the last, while no work ran."""
    work = [
        (i["start_ns"], i["start_ns"] + i["duration_ns"])
        for i in items
        if i["category"].startswith("gpu_")
    ]
    total = 0
    for call in (item for item in items if item["name"] in names):
        start = max(call["start_ns"], work[0][0])
        end = max(start, min(call["start_ns"] + call["duration_ns"], work[-1][1]))
        total += end - start - sum(max(0, min(end, b) - max(start, a)) for a, b in work)
    return total


@pytest.mark.parametrize(
    ("fault", "cause", "calls"),
    [
        ("allocation_churn", "allocation", ("cuMemAlloc", "cuMemFree")),
        ("repeated_compilation", "module_load", ("cuModuleLoadData", "cuModuleGetFunction")),
    ],
)
def test_a_cause_is_charged_its_calls_and_the_short_pauses_after_them(run, fault, cause, calls):
    traced = run.traced("linked", "fault", fault)
    device, items = traced.report()["processes"][0]["devices"][0], traced.calls("--timeline")
    assert_parts_add_up(device)
    least = idle_inside(items, calls)
    pauses = sum(
        min(later["start_ns"] - call["start_ns"] - call["duration_ns"], 100_000)
        for call, later in itertools.pairwise(item for item in items if item["result"])
        if call["name"] in calls
    )
    first_launch = next(item for item in items if item["category"] == "launch")["duration_ns"]
    assert 0 < least <= device["measured_ns"][cause] <= least + pauses + first_launch


@pytest.mark.parametrize("fault", ["sync_in_loop", "launch_bound"])
def test_busy_time_is_that_of_the_slices_and_the_rest_is_idle(run, fault):
    traced = run.traced("linked", "fault", fault)
    measured = traced.report()["processes"][0]["devices"][0]["measured_ns"]
    work = sorted(
        (i["start_ns"], i["start_ns"] + i["duration_ns"])
        for i in traced.calls("--timeline")
        if i["category"].startswith("gpu_")
    )
    busy = until = 0
    for start, end in work:
        busy, until = busy + max(0, end - max(start, until)), max(until, end)
    assert (measured["busy"], sum(measured.values())) == (busy, until - work[0][0])
    assert (measured["blocking_call"] > 0, measured["launch_overhead"] > 0) == (
        fault == "sync_in_loop",
        True,
    )
    assert measured["allocation"] == measured["callback"] == measured["other_stream"] == 0


@pytest.mark.parametrize("source", ["range", "launches"])
def test_steps_are_found_and_the_slow_one_is_explained(run, source):
    traced = run.traced("linked", "steps", 20, 3, 1, *(["ranges"] * (source == "range")))
    steps = traced.report()["processes"][0]["steps"]
    assert (steps["source"], steps["count"], steps["launches"]) == (source, 20, 9)
    assert steps["median_ns"] >= 4 * MS
    assert (steps["slowest"][0]["number"], steps["slowest"][0]["cause"]) == (7, "host_elsewhere")


def test_a_folder_names_the_straggler_whose_peers_wait_in_nccl(run, tmp_path):
    for rank in range(4):
        times = (25, 5) if rank == 2 else (5, 25)
        run.traced(
            "linked",
            "steps",
            12,
            *times,
            env={"RANK": rank, "CUTRACE_OUTPUT": f"{tmp_path}/job/%r"},
        )
    (tmp_path / "job/1-damaged.pftrace").write_text("not a trace")
    done = cutrace("report", "--json", tmp_path / "job")
    assert (done.returncode, done.stderr.count("1-damaged.pftrace")) == (1, 1)
    assert json.loads(done.stdout)["stragglers"][0]["rank"] == 2
    assert "Straggler: rank 2 on " in cutrace("report", tmp_path / "job").stdout


def test_all_cores_one_core_and_digests_give_one_report(tmp_path):
    traces = sorted(FIXTURES.glob("*.pftrace"))
    whole = cutrace_json("report", *traces)
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})}
    assert cutrace_json("report", *traces, **one_core) == whole
    digests = [tmp_path / "first", tmp_path / "rest"]
    for digest, part in zip(digests, (traces[:2], traces[2:]), strict=True):
        assert cutrace("report", "--digest", digest, *part).returncode == 0
    assert cutrace_json("report", *digests) == whole
    digests[0].write_bytes(digests[0].read_bytes()[:-9])
    done = cutrace("report", *digests)
    assert (done.returncode, "cut or damaged" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("fault", "rule", "line"),
    [
        ("item", "sync_in_loop", 33),
        ("loader", "slow_input", 38),
        ("unpinned", "pageable_copy", 38),
        ("cache", "allocation_churn", 45),
    ],
)
def test_faults_recorded_on_a_real_gpu(fault, rule, line):
    trace, healthy = (FIXTURES / f"format-1-h200-{name}.pftrace" for name in (fault, "healthy"))
    report = cutrace_json("report", trace)
    # All five jobs multiply in fp32.
    top = next(finding for finding in report["findings"] if finding["rule"] != "fp32_matmul")
    assert (top["rule"], top["stack"][0]["file"], top["stack"][0]["line"]) == (
        rule,
        "/tmp/app/train.py",
        line,
    )
    assert_parts_add_up(report["processes"][0]["devices"][0])
    assert [f["rule"] for f in cutrace_json("report", healthy)["findings"]] == ["fp32_matmul"]
    assert cutrace_json("diff", trace, healthy)["run"][0]["verdict"] == "better"
    assert cutrace("diff", "--error-exitcode", 7, healthy, trace).returncode == 7


def on_a_terminal(columns, *arguments, **env):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = environment(**{"TERM": "xterm", "NO_COLOR": None, **env})
    with subprocess.Popen([CUTRACE, *arguments], env=env, stdout=terminal, cwd=FIXTURES):
        os.close(terminal)
        text = b""
        try:
            while more := os.read(screen, 4096):
                text += more
        except OSError:
            os.close(screen)
    return text.decode()


@pytest.mark.parametrize("columns", [60, 80, 200])
@pytest.mark.parametrize("verb", ["report", "leaks", "diff"])
def test_output_fits_the_terminal(columns, verb):
    traces = ["format-1-h200-item.pftrace", "format-1-h200-healthy.pftrace"][: 1 + (verb == "diff")]
    plain = on_a_terminal(columns, verb, *traces, NO_COLOR=1)
    assert "\033" not in plain
    assert 0 < max(map(len, plain.splitlines())) <= columns
    assert verb == "leaks" or "\033[1m" in on_a_terminal(columns, verb, *traces)


def test_shortened_names_stay_apart(run):
    names = [f"_ZN2ns6kernelI{'N4some8argumentE' * 12}Li{n}EEEvi" for n in range(3)]
    text = cutrace("report", run.traced("linked", "launch_named", *names).trace).stdout
    shown = re.findall(r"kernel<argument, .*", text)
    assert len(set(shown)) == len(shown) == 3


def test_diff_allows_for_length_and_finds_the_slower_kernel(run):
    short, long, slower = (
        run.traced("linked", "steps", *a).trace for a in ((15, 10, 0), (45, 10, 0), (15, 40, 0))
    )
    assert cutrace_json("diff", short, short)["worse"] is False
    same = cutrace_json("diff", "--threshold", "60 %", "--error-exitcode", 0, short, long)
    assert (same["per"], same["length_a"], same["length_b"], same["run"][0]["verdict"]) == (
        "step",
        15,
        45,
        "same",
    )
    assert {row["count_b"] for row in same["kernels"] if row["name"] == "empty"} == {6}
    worse = cutrace_json("diff", short, slower)
    assert (
        worse["run"][0]["verdict"],
        worse["kernels"][0]["name"],
        worse["kernels"][0]["fails"],
    ) == ("worse", "sleep", True)
    assert [
        cutrace("diff", *flags, short, slower).returncode
        for flags in ([], ["--threshold=50"], ["--threshold=9000%"])
    ] == [0, 1, 0]
    assert cutrace("diff", "--threshold=much", short, slower).returncode == 2


def test_diff_fails_on_what_the_user_chooses_and_says_why_first():
    """The second has kernels that the first lacks."""
    healthy, item = (
        ROOT / f"tests/fixtures/format-1-h200-{n}.pftrace" for n in ("healthy", "item")
    )
    for choice, status, first_line in (
        ("peak, LEAKS", 0, "A is 2.38 times as fast as B."),
        ("time", 1, "B is worse than A: step time rose from"),
        (
            "device-time",
            1,
            "B is worse than A: device time for each step rose from 8.64 ms to 9.35",
        ),
        ("new-kernels", 1, "B is worse than A: for each step, vectorized_elementwise_kernel"),
    ):
        done = cutrace("diff", "--fail-on", choice, healthy, item)
        assert (done.returncode, done.stdout[: len(first_line)]) == (status, first_line)
        answer = cutrace_json("diff", "--fail-on", choice, "--error-exitcode=0", healthy, item)
        assert (answer["worse"], answer["headline"][: len(first_line)]) == (status, first_line)
    assert "device-time" in cutrace("diff", "--fail-on", "time,colour", healthy, item).stderr


def test_device_time_that_was_not_measured_does_not_pass(run):
    untimed = run.traced("linked", "steps", 8, 1, 0, env={"CUTRACE_GPU": "off"}).trace
    done = cutrace("diff", "--fail-on", "device-time", untimed, untimed)
    assert (done.returncode, done.stdout.startswith("Device time cannot be checked")) == (1, True)


def test_a_programs_names_stay_text_in_markdown(run):
    before, after = (
        run.traced("linked", "launch_named", *[name] * 300).trace
        for name in ("a", "a|b`<img>@team*")
    )
    lines = cutrace("diff", "--markdown", "--top=0", before, after).stdout.splitlines()
    assert lines[0].startswith("### ")
    assert "| What | A | B | Change | Noise | Is |" in lines
    assert [line for line in lines if line.startswith("| `a\\|b'<img>@team*` | ")]
