"""Installs with pip, into fresh environments outside the checkout, and uses each."""

import re
import shutil

import conda
import pytest
from harness import PROGRAMS, ROOT, SIMULATOR, execute
from serving import serve
from test_install import ARCH, VERSION, built, clone_working_tree, succeed
from test_viewer import status_of

ENV = {
    "PATH": "/nowhere",
    "PYTHONPATH": ROOT / "tests/python/site-packages",
    "PYTHONDONTWRITEBYTECODE": 1,
    "LD_LIBRARY_PATH": f"{SIMULATOR}:{PROGRAMS}",
}
PIP = ["-m", "pip", "install", "-q", "--no-index"]


def wheel():
    return built(f"cutrace-{VERSION}-py3-none-manylinux_2_28_{ARCH}.whl")


def environment_of(python, folder, *options):
    succeed(python, "-m", "venv", *options, folder / "venv")
    return folder / "venv/bin"


def do_the_main_job(programs, folder):
    script = shutil.copy(ROOT / "tests/python/marked.py", folder)
    for number, command in enumerate(
        [[programs / "cutrace"], [programs / "python", "-m", "cutrace"]]
    ):
        done = execute([*command, "run", "-o", f"{number}", script, "train"], ENV, cwd=folder)
        assert (done.returncode, done.stdout) == (0, "raised\n"), done.stderr
        assert "Steps: 11" in done.stderr
    code = "import cutrace; print(len(cutrace.read('0.pftrace').ranges('step')['ranges']))"
    assert succeed(programs / "python", "-c", code, env=ENV, cwd=folder) == "11\n"
    library = succeed(programs / "cutrace", "library", env=ENV)
    assert re.fullmatch(rf"{folder}/venv/.*/libcutrace.so\n", library)
    with serve(folder / "0.pftrace", cli=programs / "cutrace") as address:
        assert status_of(address, address.path) == 200


@pytest.mark.parametrize("python", ["oldest-python", "python-3.14"])
def test_the_wheel(tmp_path, python):
    # The pip that comes with the oldest one's venv does not know the wheel's tag.
    base = conda.install(python) / "bin/python"
    programs = environment_of(base, tmp_path, "--without-pip", "--system-site-packages")
    succeed(programs / "python", *PIP, wheel())
    do_the_main_job(programs, tmp_path)


@pytest.mark.parametrize("source", ["checkout", "git"])
def test_pip_builds_from_source(tmp_path, source):
    wheel()
    packager = ROOT / "build/conda/packaging/bin/python"
    programs = environment_of(packager, tmp_path, "--system-site-packages")
    place = ROOT if source == "checkout" else f"git+file://{clone_working_tree(tmp_path)}"
    # The usual flags take three times as long.
    succeed("nice", programs / "python", *PIP, "--no-build-isolation", place, env={"CFLAGS": "-O0"})
    do_the_main_job(programs, tmp_path)
