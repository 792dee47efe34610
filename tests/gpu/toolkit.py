"""Builds the GPU tests' CUDA programs and their CUPTI reference."""

import itertools
import os
import shutil
from collections import defaultdict
from pathlib import Path

from harness import LIBRARY, execute, run_in

HERE = Path(__file__).parent


def results_folder(tmp_path_factory):
    return Path(os.environ.get("GPU_TEST_FOLDER") or tmp_path_factory.mktemp("gpu"))


def compile_with_nvcc(output, *arguments):
    nvcc = shutil.which("nvcc")
    assert nvcc, "the GPU tests need nvcc on the PATH"
    done = execute([nvcc, "-o", output, *arguments])
    assert done.returncode == 0, done.stderr
    return output


def build_counter(folder):
    toolkit = Path(shutil.which("nvcc")).resolve().parent.parent
    places = [toolkit / "extras/CUPTI", toolkit]
    flags = [f"-I{p}/include" for p in places] + [f"-L{p}/lib64" for p in places]
    flags += [f"-Xlinker=-rpath={p}/lib64" for p in places]
    flags += ["-shared", "-Xcompiler=-fPIC", "-cudart=none", "-lcupti"]
    return compile_with_nvcc(folder / "counter.so", HERE / "kernel_counter.c", *flags)


def starter(folder):
    counter = build_counter(folder)
    numbers = itertools.count()

    def run(command, mode=None, under_cupti=False, status=0, **variables):
        place = folder / f"{next(numbers)}-{mode}"
        env = {"LD_PRELOAD": LIBRARY, "CUTRACE_GPU": mode} if mode else {}
        if under_cupti:
            env.update(CUDA_INJECTION64_PATH=counter, KERNEL_COUNTER_FOLDER=place)
        done = run_in(place, command, {**env, **variables}, timeout=200)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


def cupti_times(run, kind="tsv"):
    """Each kernel's durations, by its demangled name."""
    text = "".join(path.read_text() for path in run.folder.glob(f"cupti-*.{kind}"))
    times = defaultdict(list)
    for line in execute(
        ["c++filt", "--no-recurse-limit", "--no-verbose"], input=text
    ).stdout.splitlines():
        duration, name = line.split("\t")
        times[name].append(int(duration))
    return times
