"""Native and Python stacks, from the capture to the names that the CLI prints."""

import ctypes
import json
import os
import re
import select
import shutil
import socket

import conda
import pytest
from harness import (
    EMULATOR,
    LIBRARY,
    PROGRAMS,
    ROOT,
    SIMULATOR,
    cutrace,
    execute,
    marked_line,
    users_frame,
)

NATIVE = ROOT / "tests/stacks/frames.cpp"
SCRIPT = ROOT / "tests/stacks/frames.py"
LOAD = "void app::load<1>()"


def build(tool, *arguments):
    done = execute([f"aarch64-linux-gnu-{tool}" if EMULATOR else tool, *arguments])
    assert done.returncode == 0, done.stderr


def build_program(folder, compiler="g++", *flags):
    driver = [SIMULATOR / "libcuda.so.1", "-pthread"]
    flags = ["-O2", "-g", "-fomit-frame-pointer", *flags]
    build(compiler, *flags, NATIVE, "-o", folder / "frames", *driver)
    return folder / "frames"


def stacks_by_size(leaks):
    rows = [row for row in leaks["leaks"] if row["counted"]]
    stacks = {row["bytes"] // row["count"]: row["stack"] for row in rows}
    assert len(stacks) == len(rows), "one place was split into several"
    return stacks


def functions(stack):
    return [frame["function"].split("(")[0] for frame in stack if frame["type"] != "inlined"]


def first_places(traced, *options):
    stack = stacks_by_size(traced.leaks(*options))[1]
    return [(frame["function"], frame["file"], frame["line"]) for frame in stack[:3]]


def has_lines(traced, *options):
    places = first_places(traced, *options)
    if places[0][1]:
        assert places[0][0].startswith("inlined")
        assert [place[1:] for place in places] == [
            (str(NATIVE), marked_line(NATIVE, mark))
            for mark in ("call", "inlined here", "from main")
        ]
    else:
        assert places[:2] == [(LOAD, "", 0), ("main", "", 0)]
    return bool(places[0][1])


@pytest.mark.parametrize(
    "command",
    [["g++"], ["g++", "-no-pie", "-gdwarf-4"], ["g++", "-gsplit-dwarf"], ["clang++"]],
    ids=" ".join,
)
def test_native_stacks_without_frame_pointers(run, tmp_path, command):
    traced = run.same(build_program(tmp_path, *command))
    stacks = stacks_by_size(traced.leaks())
    assert has_lines(traced)
    assert functions(stacks[1])[-1] == "_start"
    assert functions(stacks[2])[:4] == ["void app::load<2>", "realigned", "large", "main"]
    assert set(functions(stacks[3])[1:-1]) == {"recurse"}
    assert stacks[3][-1]["function"] == "(more frames)"
    assert functions(stacks[4])[1] == "on_coroutine"
    assert stacks[5][2]["line"] == marked_line(NATIVE, "from lambda")


def test_plugins_that_reuse_an_address_or_lack_unwind_tables(run, tmp_path):
    no_tables = ["-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer"]
    garbage = ["-fno-asynchronous-unwind-tables", "-fomit-frame-pointer"]
    plugins = {"first": [], "other": [], "chained": no_tables, "blind": garbage}
    for name, own_flags in plugins.items():
        flags = ["-shared", "-fPIC", "-O2", "-D_GNU_SOURCE", f"-DINNER={name}", *own_flags]
        build("gcc", *flags, ROOT / "tests/libraries/relay.c", "-o", tmp_path / f"{name}.so")
    traced = run.same(build_program(tmp_path), *(tmp_path / f"{name}.so" for name in plugins))
    found = [functions(row["stack"])[1:4] for row in traced.leaks()["leaks"] if row["bytes"] == 6]
    assert {stack[0] for stack in found} == set(plugins)
    for name in ("first", "other", "chained"):
        assert [name, "relay", "through_plugin"] in found


def test_separate_debug_files(run, tmp_path):
    program = build_program(tmp_path)
    debug, folder = tmp_path / "frames.debug", tmp_path / "symbols"
    build("objcopy", "--only-keep-debug", program, debug)
    build("objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", program)
    traced = run.traced(program)
    assert has_lines(traced)

    build_id = re.search(r"Build ID: (\w+)", execute(["readelf", "-n", program]).stdout)[1]
    (folder / ".build-id" / build_id[:2]).mkdir(parents=True)
    debug.rename(folder / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug")
    assert not has_lines(traced)
    assert has_lines(traced, "--debug-dir", folder)

    build("strip", program)
    stripped = run.traced(program)
    assert first_places(stripped)[0][0].startswith("frames+0x")
    program.unlink()
    assert has_lines(stripped, "--debug-dir", folder)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_binary_that_is_missing_or_has_changed_is_not_trusted(run, tmp_path, build_id):
    flag = f"-Wl,--build-id={build_id}"
    program = build_program(tmp_path, "g++", flag)
    traced = run.traced(program)
    assert has_lines(traced)
    (tmp_path / "kept").mkdir()
    shutil.move(program, tmp_path / "kept")
    assert not has_lines(traced)
    assert "is not on this machine" in cutrace("leaks", traced.trace).stderr
    os.mkfifo(program)
    assert not has_lines(traced)
    program.unlink()
    build_program(tmp_path, "g++", flag, "-O1")
    assert not has_lines(traced)
    assert "has changed since it was traced" in cutrace("leaks", traced.trace).stderr
    assert has_lines(traced, "--debug-dir", tmp_path / "kept")


def test_glibcs_frames_get_lines_only_with_a_debug_folder(run, tmp_path):
    traced = run.traced(build_program(tmp_path))

    def below_main(*options):
        stack = stacks_by_size(traced.leaks(*options))[1]
        frame = stack[[frame["function"] for frame in stack].index("main") + 1]
        return frame["function"], os.path.basename(frame["file"])

    assert below_main() == ("__libc_start_call_main", "")
    assert below_main("--debug-dir", tmp_path) == (
        "__libc_start_call_main",
        "libc_start_call_main.h",
    )


def test_no_server_of_debug_files_is_asked(run, tmp_path):
    try:
        ctypes.CDLL("libdebuginfod.so.1")
    except OSError:
        pytest.skip("needs libdebuginfod1, through which libdw would ask")
    program = build_program(tmp_path)
    build("objcopy", "--strip-debug", program)
    traced = run.traced(program)
    with socket.create_server(("127.0.0.1", 0)) as server:
        env = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
            "DEBUGINFOD_CACHE_PATH": tmp_path / "cache",
            "DEBUGINFOD_TIMEOUT": 1,
            "no_proxy": "127.0.0.1",
        }
        done = cutrace("leaks", traced.trace, env=env)
        assert select.select([server], [], [], 0)[0] == []
    assert (done.returncode, f"{LOAD}  in frames" in done.stdout) == (0, True)


def python_frames(stack):
    return [[f["function"], f["file"], f["line"]] for f in stack if f["type"] == "python"]


@pytest.mark.parametrize("version", conda.PYTHONS)
def test_python_frames_equal_the_interpreters_own(run, version):
    python = conda.install(f"python-{version}") / "bin/python3"
    traced = run.same(python, SCRIPT)
    leaks = traced.leaks()
    stacks = stacks_by_size(leaks)
    expected = {int(size): stack for size, stack in json.loads(traced.stdout).items()}
    del expected[7]
    assert stacks.pop(900)[-1]["function"] == "(no Python frames in thread backward)"
    assert stacks[5][-1]["function"] == "(more frames)"
    expected[5] = expected[5][:128]
    assert {size: python_frames(stack) for size, stack in stacks.items()} == expected

    order = ["allocate", "called_back", "relay_inner", "relay", "calls_native", "<module>"]
    assert [f["function"] for f in stacks[1] if f["function"] in order] == order
    assert users_frame({"stack": stacks[1]})["function"] == "call_and_look"
    assert {row["released_by"] for row in leaks["leaks"]} == {"exit"}
    assert leaks["processes"][0]["unknown_python"] is None


def test_an_unknown_interpreter_gives_native_frames_and_a_note(run):
    traced = run.same(conda.install("python-free-threaded") / "bin/python3", SCRIPT)
    leaks = traced.leaks()
    assert leaks["processes"][0]["unknown_python"].endswith("(free-threaded)")
    assert "ffi_call" in functions(leaks["leaks"][0]["stack"])
    assert not any(python_frames(row["stack"]) for row in leaks["leaks"])
    assert "so stacks have only native frames" in cutrace("leaks", traced.trace).stdout


@pytest.mark.parametrize("version", ["3.8.20", "3.9.1", "3.12.1", "3.14.0", "3.14.0b1", "3.99.0"])
def test_an_impostor_of_python_causes_no_crash(run, version):
    preload = [LIBRARY, PROGRAMS / "libfalse_python.so"]
    traced = run.same("linked", "phases", preload=preload, env={"FALSE_PYTHON": version})
    leaks = traced.leaks()
    assert leaks["processes"][0]["unknown_python"] == version
    assert {functions(row["stack"])[0] for row in leaks["leaks"]} == {"allocate"}


def test_an_interpreter_that_was_unloaded_vouches_for_no_other(run):
    home = conda.install("python-3.12")
    libraries = [home / "lib/libpython3.12.so", PROGRAMS / "libfalse_python.so"]
    env = {"PYTHONHOME": home, "FALSE_PYTHON": "3.12.1"}
    traced = run.same("loader", "swaps_interpreters", *libraries, env=env)
    first, second = traced.calls("--stacks", "--name", "cuCtxSynchronize")
    assert ["<module>" in functions(call["stack"]) for call in (first, second)] == [True, False]


def test_a_full_arena_is_named_as_the_cause(start):
    worker = start().do("names", "leak 123")
    assert "for stacks and names are used up" in worker.finish()
    (row,) = (row for row in worker.read("leaks")["leaks"] if row["counted"])
    assert [frame["function"] for frame in row["stack"]] == ["(too many different stacks)"]


FRAME = "_PyInterpreterFrame"
STATE = "PyInterpreterState"
FIELDS = {
    "thread_frame": {9: "PyThreadState, frame", 11: None, 13: "PyThreadState, current_frame"},
    "thread_cframe": {10: "PyThreadState, cframe", 13: None},
    "thread_id": {9: "PyThreadState, thread_id"},
    "cframe_frame": {11: "_PyCFrame, current_frame", 13: None},
    "cframe_previous": {10: "CFrame, previous", 11: "_PyCFrame, previous", 12: None},
    "frame_previous": {9: "PyFrameObject, f_back", 11: f"{FRAME}, previous"},
    "frame_code": {
        9: "PyFrameObject, f_code",
        11: f"{FRAME}, f_code",
        13: f"{FRAME}, f_executable",
    },
    "frame_position": {
        9: "PyFrameObject, f_lasti",
        11: f"{FRAME}, prev_instr",
        13: f"{FRAME}, instr_ptr",
    },
    "frame_is_entry": {11: f"{FRAME}, is_entry", 12: None},
    "frame_owner": {12: f"{FRAME}, owner"},
    "code_first_line": {9: "PyCodeObject, co_firstlineno"},
    "code_file": {9: "PyCodeObject, co_filename"},
    "code_name": {9: "PyCodeObject, co_name"},
    "code_lines": {9: "PyCodeObject, co_lnotab", 10: "PyCodeObject, co_linetable"},
    "code_bytecode": {11: "PyCodeObject, co_code_adaptive"},
    "code_qualified_name": {11: "PyCodeObject, co_qualname"},
    "interpreter_threads": {9: f"{STATE}, tstate_head", 11: f"{STATE}, threads.head"},
    "interpreter_collecting": {9: f"{STATE}, gc.collecting"},
    "interpreter_to_gil": {9: f"{STATE}, runtime", 12: f"{STATE}, ceval.gil"},
    "gil": {9: "_PyRuntimeState, ceval.gil", 12: None},
    "frame_locals": {9: "PyFrameObject, f_localsplus", 11: f"{FRAME}, localsplus"},
    "type_keys": {11: "PyHeapTypeObject, ht_cached_keys"},
    "values_start": {11: "PyDictValues, values"},
}


@pytest.mark.parametrize("version", conda.PYTHONS)
def test_the_layouts_agree_with_each_versions_headers(tmp_path, version):
    minor = int(version[2:])
    header = "internal/pycore_" + ("frame.h" if minor < 14 else "interpframe_structs.h")
    wanted = {"ascii_text": "sizeof(PyASCIIObject)", "other_text": "sizeof(PyCompactUnicodeObject)"}
    for field, since in FIELDS.items():
        place = since.get(max((first for first in since if first <= minor), default=0))
        wanted[field] = f"offsetof({place})" if place else "0"
    includes = ["stddef.h", "Python.h", "frameobject.h", "preload/unwind/python_layouts.h"]
    includes += ["internal/pycore_interp.h", "internal/pycore_runtime.h"]
    includes += [header, "internal/pycore_dict.h"] * (minor >= 11)
    lines = [f'#include "{name}"' for name in includes]
    checks = [f"assert(python_layouts[{minor - 9}].{f} == {value});" for f, value in wanted.items()]
    (tmp_path / "check.c").write_text("\n".join([*lines, "int main() {", *checks, "}"]))
    headers = conda.install(f"python-{version}") / f"include/python{version}"
    flags = ["-DPy_BUILD_CORE", f"-I{headers}", f"-I{ROOT / 'src'}"]
    flags += [f"-I{headers}/internal", f"-I{headers}/internal/mimalloc"]
    build("gcc", *flags, tmp_path / "check.c", "-o", tmp_path / "check")
    build(tmp_path / "check")


TENSORS = """
import ctypes
cuda, torch = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libc10_cuda.so")
torch.tensor_new.restype = context = ctypes.c_void_p
context = context()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
for _ in range(40):
    scratch = [torch.tensor_new() for _ in range(2)]
    for block in scratch:
        torch.tensor_free(ctypes.c_void_p(block))
    torch.tensor_new()
hook = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
print(torch.tensor_refuse(), hasattr(ctypes.CDLL(None), hook))
"""


def test_tensors_are_charged_to_their_own_lines(run):
    python = conda.install("python-3.13") / "bin/python3"
    off = run.same(python, "-c", TENSORS, env={"CUTRACE_TENSORS": "off"})
    on = run.same(python, "-c", TENSORS, env={"CUTRACE_TENSORS": "on"})
    assert on.stdout == f"{40 * 4096 + 1} False\n"

    def lines(rows):
        return [(row["kind"], row["bytes"], users_frame(row)["line"]) for row in rows]

    segments = ("device", 3 * 65536, 9)
    assert lines(off.leaks()["leaks"]) == [segments]
    leaks = on.leaks()
    assert lines(leaks["leaks"]) == [segments, ("tensor", 40 * 4096, 12)]
    assert leaks["leaked_bytes"] == leaks["kept_bytes"] == 3 * 65536
    (device,) = leaks["processes"][0]["devices"]
    assert (device["cache_bytes"], device["tensor_bytes"]) == (3 * 65536, 40 * 4096)
    assert "160 KiB in tensors, and 32.0 KiB beyond them" in cutrace("leaks", on.trace).stdout
    assert lines(leaks["out_of_memory"][0]["holders"]) == [("tensor", 40 * 4096, 12)]
    peak = lines(row for row in on.leaks("--peak")["leaks"] if row["kind"] == "tensor")
    assert peak == [("tensor", 39 * 4096, 12), ("tensor", 2 * 4096, 9)]
