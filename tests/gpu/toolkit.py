"""Builds the GPU tests' CUDA programs and their CUPTI reference."""

import shutil
from pathlib import Path

from harness import execute

HERE = Path(__file__).parent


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
