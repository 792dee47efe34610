"""The wheel, in a fresh environment with no compiler on the PATH, with the real PyTorch."""

import re
import shutil
import site
import sys

import pytest
from harness import ROOT, execute, output_of
from serving import ask, serve
from toolkit import HERE, compile_with_nvcc

ENV = {"PATH": "/nowhere", "PYTHONPATH": None}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")
    output_of(sys.executable, "-m", "venv", "--without-pip", venv)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "frameworks.pth").write_text("\n".join(site.getsitepackages()))
    (wheel,) = ROOT.glob("build/cutrace-*x86_64.whl")
    output_of(venv / "bin/python", "-m", "pip", "install", "--no-index", wheel, env=ENV)
    return venv / "bin"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "docs/tutorial", tmp_path / "tutorial")


def test_the_tutorials_job_is_traced_and_served(programs, folder):
    cutrace = programs / "cutrace"
    output_of(cutrace, "run", "-o", "slow", "train.py", env=ENV, cwd=folder)
    with serve(folder / "slow.pftrace", cli=cutrace) as address:
        findings = ask(address, "run")["report"]["findings"]
    lines = {
        finding["rule"]: finding["stack"][0]["line"] for finding in findings if finding["stack"]
    }
    assert (lines["sync_in_loop"], lines["growing_memory"]) == (14, 9)


def test_native_frames_have_lines(programs, tmp_path):
    program = compile_with_nvcc(tmp_path / "job", HERE / "workloads/endings.cu", "-g")
    output_of(programs / "cutrace", "run", "-o", "job", program, "well", env=ENV, cwd=tmp_path)
    printed = output_of(programs / "cutrace", "leaks", tmp_path / "job.pftrace", env=ENV)
    assert re.search(r"main  at .*endings\.cu:\d+", printed)


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_the_plugin_fails_a_leak_and_passes_its_fix(programs, folder, options):
    command = [programs / "python", "-m", "pytest", "--cutrace", *options]
    done = execute(command, ENV, cwd=folder)
    assert (done.returncode, "leaked 4.00 MiB" in done.stdout) == (1, True), done.stdout
    assert "train.py:9" in done.stdout
    shutil.copy(folder / "fixed.py", folder / "train.py")
    output_of(*command, env=ENV, cwd=folder)
