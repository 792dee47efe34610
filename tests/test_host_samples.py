"""The sampler of threads, and the findings that say what the host did while a device idled."""

import os
import re
import shutil
from collections import defaultdict

import conda
import pytest
from harness import LIBRARY, PROGRAMS, ROOT, crowded_core, execute, marked_line, output_of

PLACES = ROOT / "tests/places"
THREADS, CAUSES = PLACES / "threads.py", PLACES / "causes.py"
FRAMEWORKS = {
    "torch/utils/data/dataloader.py": "fetch",
    "torch/serialization.py": "save",
    "torch/distributed/distributed_c10d.py": "barrier",
    "jax/_src/compiler.py": "compile",
    "jax/_src/array.py": "_value",
}


def python(version="3.12"):
    return conda.install(f"python-{version}") / "bin/python"


def samples_of(traced):
    return [c for c in traced.calls("--samples", "--stacks") if c["category"] == "host_sample"]


def check_known_threads(traced):
    threads = defaultdict(list)
    for sample in samples_of(traced):
        threads[sample["args"]["thread"]].append(sample)
    for name, mark in (("näpper", "nap"), ("hog", "hog")):
        assert threads[name][-1]["stack"][0]["line"] == marked_line(THREADS, mark)
    assert threads["näpper"][-1]["name"] == "sleeping"
    assert any(sample["args"].get("holds_gil") for sample in threads["hog"])
    assert "waiting for the GIL" in {sample["name"] for sample in threads["MainThread"]}


@pytest.mark.parametrize("version", conda.PYTHONS)
def test_threads_have_their_names_states_and_lines(run, version):
    check_known_threads(run.traced(python(version), THREADS, "known"))


@pytest.mark.parametrize("version", conda.PYTHONS)
def test_threads_may_start_and_end_under_the_sampler_until_shutdown(run, version):
    traced = run.traced(python(version), THREADS, "churn")
    assert (traced.returncode, traced.stdout) == (0, "done\n"), traced.stderr
    assert "cutrace" not in traced.stderr
    frames = [frame for sample in samples_of(traced) for frame in sample.get("stack", [])]
    assert "work" in {frame["function"] for frame in frames}
    for frame in frames:
        made = re.fullmatch(r"made(\d+)\.py", frame["file"])
        assert (
            frame["function"] in (f"f{made[1]}", "<module>") if made else frame["file"][0] in "/<"
        )


def test_the_samplers_id_may_equal_half_of_a_pointer(run):
    """With no randomisation, a thread's addresses begin with 0x7fff, which is a valid id."""
    fixed = [shutil.which("unshare"), "--map-root-user", "--pid", "--fork", "--mount-proc"]
    fixed += ["setarch", "--addr-no-randomize", "sh", "-ec"]
    prepare = f"echo {0x7FFF - 1} >/proc/sys/kernel/ns_last_pid"
    if os.uname().machine != "x86_64" or execute([*fixed, prepare]).returncode:
        pytest.skip("needs x86-64, and a pid namespace whose next id it can choose")
    job = f"exec env LD_PRELOAD={LIBRARY} {python()} {THREADS} known"
    check_known_threads(run.bare(*fixed, f"{prepare}; {job}"))


def test_a_sandbox_that_kills_debuggers_leaves_the_sampler_working(run):
    check_known_threads(run.traced("linked", "without_debugging", python(), THREADS, "known"))


def test_a_sandbox_that_refuses_its_reads_leaves_it_the_states(run):
    traced = run.traced(python(), THREADS, "known", env={"REFUSER": PROGRAMS / "librefuser.so"})
    assert (traced.returncode, traced.stdout, traced.stderr) == (0, "done\n", "")
    assert {"stack" in sample for sample in samples_of(traced)} == {False}


def test_the_sampler_can_be_turned_off(run):
    assert not samples_of(run.traced(python(), THREADS, "known", env={"CUTRACE_HOST": "off"}))


def report_of(run, folder, cause, **options):
    for path, function in FRAMEWORKS.items():
        (folder / "site-packages" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "site-packages" / path).write_text(f"def {function}(inner):\n    inner()\n")
    env = {"PYTHONPATH": folder / "site-packages"}
    traced = run.traced(python(), CAUSES, cause, env=env, **options)
    assert traced.returncode == 0, traced.stderr
    return traced.report()


def check_finding(report, rule):
    (finding,) = (finding for finding in report["findings"] if finding["rule"] == rule)
    place = (finding["stack"][0]["file"], finding["stack"][0]["line"])
    assert place == (str(CAUSES), marked_line(CAUSES, rule))
    assert any(row["stack"][:1] == finding["stack"][:1] for row in report["host"])
    assert rule == "slow_input" or "slow_input" not in {f["rule"] for f in report["findings"]}
    return finding


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ("slow_input", "num_workers"),
        ("checkpoint", "async_save"),
        ("evaluation", "less often"),
        ("garbage_collection", "gc.freeze"),
        ("compilation", "JAX_EXPLAIN_CACHE_MISSES"),
        ("gil_contention", "another process"),
        ("host_pause", "cheaper"),
        ("sync_in_loop", "jax.device_get"),
    ],
)
def test_a_gap_is_judged_by_what_the_host_did(run, tmp_path, rule, advice):
    finding = check_finding(report_of(run, tmp_path, rule), rule)
    assert advice in finding["remedy"]
    assert rule != "gil_contention" or "the thread metrics" in finding["evidence"]


def test_compiling_for_each_new_shape_is_no_warm_up(run, tmp_path):
    findings = report_of(run, tmp_path, "new_shapes")["findings"]
    lines = [f["stack"][0]["line"] for f in findings if f["rule"] == "compilation"]
    assert lines == [marked_line(CAUSES, "new_shapes")]


def test_a_healthy_job_has_none_of_those(run, tmp_path):
    """A loaded test machine may really starve it."""
    found = {finding["rule"] for finding in report_of(run, tmp_path, "healthy")["findings"]}
    assert found <= {"starved_cpu", "sync_in_loop", "host_pause"}


def test_a_job_that_shares_its_core_is_starved(run, tmp_path):
    with crowded_core(3) as pinned:
        check_finding(report_of(run, tmp_path, "starved_cpu", **pinned), "starved_cpu")


@pytest.mark.parametrize(("cause", "doing"), [("server", "idle"), ("starting_nccl", "other_ranks")])
def test_waiting_for_requests_or_ranks_is_no_fault(run, tmp_path, cause, doing):
    report = report_of(run, tmp_path, cause)
    assert report["host"][0]["doing"] == doing
    assert "slow_input" not in {finding["rule"] for finding in report["findings"]}
    assert sum(f["share"] for f in report["findings"] if f["rule"] == "host_pause") < 0.2


def test_a_native_server_is_idle_but_a_busy_producer_is_a_slow_loader(run):
    server = run.traced("linked", "consumer", "server").report()
    assert server["host"][0]["doing"] == "idle"
    assert sum(f["share"] for f in server["findings"] if f["rule"] == "slow_input") < 0.2
    loader = run.traced("linked", "consumer", "loader").report()
    assert "slow_input" in {finding["rule"] for finding in loader["findings"]}


@pytest.mark.parametrize(("library", "blamed"), [("libnccl.so.2", False), ("libother.so", True)])
def test_nccls_own_pauses_are_not_blamed(run, tmp_path, library, blamed):
    (tmp_path / "start.c").write_text(
        "int cuMemsetD8Async(long, char, long, void *), usleep(unsigned);\n"
        "void start(long at) { for (int i = 0; i < 20; i++) "
        "usleep(9000), cuMemsetD8Async(at, 0, 8, 0); }"
    )
    output_of("gcc", "-shared", "-fPIC", tmp_path / "start.c", "-o", tmp_path / library)
    job = f"from simulated import *; ctypes.CDLL('{tmp_path / library}').start(memory); wait()"
    report = run.traced(python(), "-c", job, env={"PYTHONPATH": PLACES}).report()
    assert ("host_pause" in {finding["rule"] for finding in report["findings"]}) == blamed


def test_no_sample_follows_the_end_of_a_process_that_is_slow_to_exit(run):
    (process,) = run.traced("linked", "lingers_after_exit").report()["processes"]
    assert process["ending"] == "exited"
