"""The reference clients on a real GPU, traced by the tarball's copy of cutrace."""

import glob
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from clients import expected
from harness import ROOT, counts, execute, run_in
from toolkit import HERE, compile_with_nvcc, results_folder

CLIENTS = ROOT / "tests/clients"
GPUARRAY = ROOT / "build/conda/gpuarray/lib/libgpuarray.so.3.0"


def link_short_names(folder):
    """Two clients open libcuda.so and libnvrtc.so, which only a development machine has."""
    cache = execute(["ldconfig", "-p"]).stdout.split()
    places = [
        *os.environ.get("LD_LIBRARY_PATH", "").split(":"),
        Path(shutil.which("nvcc")).resolve().parent.parent / "lib64",
    ]
    for name in ("libcuda.so", "libnvrtc.so"):
        found = [path for place in places for path in glob.glob(f"{place}/{name}.*")]
        found += [path for path in cache if f"/{name}." in path]
        (folder / name).symlink_to(found[0])
    return ":".join(map(str, [folder, *places]))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = results_folder(tmp_path_factory) / "clients"
    folder.mkdir(parents=True)
    (tarball,) = (ROOT / "build").glob(f"cutrace-*-{os.uname().machine}.tar.gz")
    assert execute(["tar", "-xf", tarball, "-C", folder, "--strip-components=1"]).returncode == 0
    flags = ["-shared", "-Xcompiler=-fPIC", "-cudart=static", "-arch=native"]
    helper = compile_with_nvcc(folder / "libhelper.so", CLIENTS / "helper.cu", *flags)
    env = {"LD_LIBRARY_PATH": link_short_names(folder)}
    commands = {
        "legacy": [CLIENTS / "numba_binding.py", "legacy"],
        "per-thread": [CLIENTS / "numba_binding.py", "per-thread"],
        "helper": [CLIENTS / "helper_user.py", helper],
        "bindings": [CLIENTS / "bindings.py", "real"],
        "gpuarray": [CLIENTS / "gpuarray.py", GPUARRAY, "kernel"],
        "numba-cuda": [HERE / "workloads/numba_kernel.py"],
    }
    tools = {"bare": [], "traced": [folder / "bin/cutrace", "run", "--quiet", "--args=kernel"]}
    with ThreadPoolExecutor(len(commands)) as pool:
        started = {
            (name, mode): pool.submit(
                run_in, folder / name / mode, [*tool, sys.executable, *command], env
            )
            for name, command in commands.items()
            for mode, tool in tools.items()
        }

        def unchanged(name):
            bare, traced = (started[name, mode].result() for mode in tools)
            assert bare.returncode == 0, bare.stdout + bare.stderr
            assert (traced.returncode, traced.stdout) == (0, bare.stdout), traced.stderr
            return traced

        yield unchanged


@pytest.mark.parametrize("mode", ["legacy", "per-thread"])
def test_numbas_ctypes_binding(runs, mode):
    expected.check_numba_binding(runs(mode), mode)


def test_a_helper_library(runs):
    expected.check_helper(runs("helper"))


def test_cuda_bindings(runs):
    expected.check_bindings(runs("bindings"))


def test_libgpuarray(runs):
    traced = runs("gpuarray")
    # Its cache of kernels keeps the context alive, with one block and an error buffer.
    expected.check_gpuarray(traced, leaked=(4 << 20) + 16)
    assert traced.stdout == f"{list(range(0, 24, 3))}\n"
    assert traced.call("cuLinkCreate")["symbol"] == "cuLinkCreate"
    assert counts(traced.report()["kernels"]) == {"triple": 1}


def test_numba_cuda(runs):
    launches = [call["args"] for call in runs("numba-cuda").calls("--name", "cuLaunchKernel*")]
    assert len(launches) == 11
    assert all("numba_kernel.py:" in str(args) for args in launches)
