"""The C unit and property tests, the library under sanitizers, and a short run of each fuzzer."""

import re
import shutil

import pytest
from fuzz import seeds
from harness import BUILD, LIBRARY, ROOT, SIMULATOR, execute, output_of
from worker import eventually

UNIT_TESTS = [
    name
    for source in sorted((ROOT / "tests/unit").glob("*.c"))
    for name in re.findall(r"^SCENARIO\((\w+)\)", source.read_text(), re.M)
]
THREADED = [
    ["linked", "work"],
    ["linked", "threads", 3, 8, 3000],
    ["linked", "getters", 50_000],
    ["linked", "main_never_calls"],
    ["linked", "capture"],
    ["linked", "callbacks"],
    ["linked", "disk_fills", "frees"],
    ["linked", "timeline"],
    ["linked", "tears_down_while_busy"],
    ["linked", "annotates"],
    ["linked", "many_streams", 50],
    ["linked", "callback_kinds"],
    ["linked", "leak_model", 7, 8, 2000],
    ["linked", "churns_while_unwritable"],
    ["linked", "launches_with_attribute", 6, 1],
    ["linked", "uses_green_contexts"],
    ["linked", "ends_primary_beside_another"],
    ["linked", "graph_on_many_threads"],
    ["linked", "nests_captured_graph"],
    ["linked", "graph_updated_for_each_launch"],
]
OTHERS = [
    ["linked", "decoding"],
    ["linked", "every_kind", "reset"],
    ["linked", "mistaken_frees"],
    ["linked", "phases"],
    ["linked", "bad_pointers"],
    ["linked", "kernel_handles"],
    ["linked", "launch_forms"],
    ["linked", "every_route"],
    ["linked", "forks", "fork"],
    ["linked", "launch_named", "_Z5scalePfi", "x" * 40_000],
    ["loader", "unknown_functions"],
    ["loader", "reloads", "libcuda.so.1", "cuInit"],
    ["whole_api"],
    ["graph_model", "random_graphs", 1, 2000],
]


@pytest.mark.parametrize("name", UNIT_TESTS)
def test_unit(name, pytestconfig):
    build = BUILD if pytestconfig.getoption("only") else BUILD / "asan"
    done = execute([build / "tests/unit", name])
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("sanitizer", "command"),
    [("asan", c) for c in THREADED + OTHERS] + [("tsan", c) for c in THREADED],
    ids=lambda value: value if isinstance(value, str) else "-".join(map(str, value[:2])),
)
def test_library_and_cli_under_a_sanitizer(run, tmp_path, sanitizer, command):
    build = BUILD / sanitizer
    driver = build / "tests" / ("echo" if command[0] == "whole_api" else "sim")
    # The writer thread has no stderr, so reports go to files. The simulated driver never frees.
    logs = f"log_path={tmp_path}/log"
    env = {"ASAN_OPTIONS": f"{logs}:detect_leaks=0", "UBSAN_OPTIONS": logs, "TSAN_OPTIONS": logs}
    env["SIM_NO_DEVICE"] = 1 if "reloads" in command else None
    # Older sanitizers cannot cope with the address randomisation of newer kernels.
    words = ["-R", "env", f"LD_PRELOAD={build}/libcutrace.so", build / "tests" / command[0]]
    env["CUTRACE_QUIET"] = 1
    traced = run.bare(shutil.which("setarch"), *words, *command[1:], driver=driver, env=env)
    assert [log.read_text() for log in tmp_path.glob("log.*")] == []
    assert traced.returncode == 0, traced.stdout + traced.stderr

    trace = traced.traces[0]
    for verb in (
        ["report"],
        ["report", "--json"],
        ["dump", "--timeline", "--min-duration=1us"],
        ["leaks"],
        ["leaks", "--peak", "--json"],
        ["convert"],
        ["diff", trace],
        ["cut", "--from=0s"],
        ["merge", "-o", tmp_path / "merged"],
        *(
            ["export", "--format", name]
            for name in ("sqlite", "csv", "chrome", "pprof")
            if command[1:] == ["timeline"]
        ),
    ):
        done = execute([BUILD / "asan/cutrace", *verb, trace])
        assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module", params=["gcc", "clang"])
def program_under_tsan(request, tmp_path_factory):
    program = tmp_path_factory.mktemp("tsan") / "linked"
    names = ("scenario", "gpu", "volume", "leak_model", "annotations", "timeline", "streams")
    sources = [ROOT / f"tests/programs/{name}.c" for name in names]
    flags = ["-D_GNU_SOURCE", "-O1", "-fsanitize=thread", "-pthread", SIMULATOR / "libcuda.so.1"]
    output_of(request.param, "-o", program, *sources, *flags)
    return program


@pytest.mark.xdist_group("tsan")  # So that one worker builds the programs.
@pytest.mark.parametrize(
    "words", [["threads", 3, 8, 3000], ["leak_model", 7, 8, 2000], ["annotates"]], ids=str
)
def test_a_program_under_tsan_gets_no_report_from_the_shipped_library(
    run, program_under_tsan, words
):
    command = ["-R", "env", f"LD_PRELOAD={LIBRARY}", program_under_tsan, *words]
    traced = run.bare(shutil.which("setarch"), *command, env={"CUTRACE_QUIET": 1})
    assert (traced.returncode, traced.stderr) == (0, "")
    assert traced.report()["processes"][0]["complete"]


@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
def test_the_flight_recorder_under_a_sanitizer(start, tmp_path, sanitizer):
    build, logs = BUILD / sanitizer, f"log_path={tmp_path}/log"
    env = {"ASAN_OPTIONS": f"{logs}:detect_leaks=0", "UBSAN_OPTIONS": logs, "TSAN_OPTIONS": logs}
    preloaded = [shutil.which("setarch"), "-R", "env", f"LD_PRELOAD={build}/libcutrace.so"]
    worker = start(
        command=[*preloaded, build / "tests/linked", "obeys"],
        LD_LIBRARY_PATH=build / "tests/sim",
        CUTRACE_MAX_SIZE="128K",
        CUTRACE_CALLS="all",
        **env,
    )

    def use(*verb):
        done = execute([BUILD / "asan/cutrace", *verb], env=env, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    worker.do("leak 5", "range step", "spin 3600000", "sync_elsewhere", "thread", "launch 30000")
    eventually(lambda: "wait_for_stream" in use("hang"))
    for verb in ("stop", "start", "snapshot"):
        use(verb, "--all")
        worker.do("launch 3000", "thread")
    for form in ("--once", "--json", "--prometheus"):
        use("top", "--interval=50ms", form)
    worker.murder()
    for verb in (["hang", "--json"], ["report"], ["recover"], ["leaks"]):
        use(*verb, worker.folder)
    assert [log.read_text() for log in tmp_path.glob("log.*")] == []


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/fuzz/*.c")))
def test_fuzz(tmp_path, name):
    seeds.SEEDERS[name](tmp_path)
    # Each ring takes a process of its own, which is given 20 s of the processor.
    runs, patience = (500, 120) if name == "ring" else (8000, 20)
    flags = [f"-runs={runs}", f"-timeout={patience}", f"-artifact_prefix={BUILD}/fuzz/{name}-"]
    # Ranking inputs by entropy, and mapping shadow memory afresh, would each take a third longer.
    flags += ["-entropic=0", "-seed=1"]
    env = {"ASAN_OPTIONS": f"clear_shadow_mmap_threshold={1 << 26}"}
    done = execute([BUILD / f"fuzz/tests/fuzz_{name}", *flags, tmp_path], env, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]
    assert f"Done {runs} runs" in done.stderr
