"""Formatters, linters and the type checker. Any warning is a failure."""

import re

import conda
import pytest
from harness import BUILD, ROOT, output_of

LAYERS = [
    "base",
    "api",
    "format",
    "pool",
    "encode",
    "preload",
    "support",
    "reader",
    "analysis",
    "rewrite",
    "output",
    "server",
    "cli",
]
C_FOLDERS = sorted({path.parent for top in ("src", "tests") for path in (ROOT / top).rglob("*.c")})
WARNINGS = re.search(r"^WARNINGS = (.*)", (ROOT / "Makefile").read_text(), re.M)[1].split()


def check(*command):
    output_of(*command, cwd=ROOT, timeout=600)


def test_clang_format():
    files = [path for folder in C_FOLDERS for path in folder.glob("*.[ch]")]
    check(
        "clang-format",
        "--dry-run",
        "--Werror",
        *files,
        *ROOT.glob("tests/**/*.cu"),
        *ROOT.glob("tests/**/*.cpp"),
    )


@pytest.mark.parametrize("folder", C_FOLDERS, ids=lambda path: str(path.relative_to(ROOT)))
def test_clang_tidy(folder):
    flags = ["-std=gnu11", "-D_GNU_SOURCE", "-Isrc", *WARNINGS]
    if folder in (ROOT / "tests/gpu", ROOT / "tests/nvidia"):
        toolkit = conda.install("headers") / "targets/x86_64-linux/include"
        flags += ["-isystem", toolkit]
    # The analyser's usual depth takes minutes for each folder.
    flags += ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000"]
    check("clang-tidy", "--quiet", *sorted(folder.glob("*.c")), "--", *flags)


def test_ruff():
    ruff = conda.install("linters") / "bin/ruff"
    check(ruff, "check", "--no-cache")
    check(ruff, "format", "--check", "--no-cache")


def test_mypy():
    check(conda.install("linters") / "bin/mypy", f"--cache-dir={BUILD}/mypy")


def test_shellcheck():
    check(
        "shellcheck",
        ".ci/run",
        *(p for p in (ROOT / "scripts").iterdir() if p.suffix in ("", ".bash") and p.is_file()),
    )


def test_a_folder_includes_only_those_above_it():
    assert sorted(path.name for path in (ROOT / "src").iterdir()) == sorted(LAYERS)
    for position, layer in enumerate(LAYERS):
        allowed = set(LAYERS[: position + 1])
        if layer != "preload":
            allowed.discard("preload")
        for path in (ROOT / "src" / layer).rglob("*.*"):
            assert set(re.findall(r'#include "(\w+)/', path.read_text())) <= allowed, path
