"""Formatters, linters and the type checker. Any warning is a failure."""

import functools
import hashlib
import json
import os
import re
import shutil
from collections import Counter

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
    "python",
]
C_FOLDERS = sorted({path.parent for top in ("src", "tests") for path in (ROOT / top).rglob("*.c")})
INCLUDED = (".h", ".def")
WARNINGS = re.search(r"^WARNINGS = (.*)", (ROOT / "Makefile").read_text(), re.M)[1].split()


def check(*command):
    # Tests that measure time come first.
    output_of("nice", *command, cwd=ROOT, timeout=900)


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


@functools.cache
def all_that_a_file_may_depend_on():
    included = [
        p for top in ("src", "tests") for p in (ROOT / top).rglob("*") if p.suffix in INCLUDED
    ]
    files = [ROOT / ".clang-tidy", ROOT / "tests/conda.py", *sorted(included)]
    whole = [output_of("clang-tidy", "--version"), *((path, path.read_bytes()) for path in files)]
    return hashlib.sha256(repr(whole).encode()).digest()


def stamp_of(path, flags):
    """A file that exists once this source has passed, with these flags and headers."""
    key = repr([all_that_a_file_may_depend_on(), flags, path, path.read_bytes()])
    return BUILD / "tidy" / hashlib.sha256(key.encode()).hexdigest()


@pytest.mark.parametrize("folder", C_FOLDERS, ids=lambda path: str(path.relative_to(ROOT)))
def test_clang_tidy(folder):
    flags = ["-std=gnu11", "-D_GNU_SOURCE", "-Isrc", *WARNINGS]
    if folder in (ROOT / "tests/gpu", ROOT / "tests/nvidia"):
        toolkit = conda.install("headers") / "targets/x86_64-linux/include"
        flags += ["-isystem", toolkit]
    # The analyser's usual depth takes minutes for each folder.
    flags += ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000"]
    stamps = {path: stamp_of(path, flags) for path in sorted(folder.glob("*.c"))}
    if unchecked := [path for path, stamp in stamps.items() if not stamp.exists()]:
        check("clang-tidy", "--quiet", *unchecked, "--", *flags)
    (BUILD / "tidy").mkdir(exist_ok=True)
    for stamp in stamps.values():
        stamp.touch()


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
        for path in (ROOT / "src" / layer).rglob("*.*") if layer != "python" else []:
            assert set(re.findall(r'#include "(\w+)/', path.read_text())) <= allowed, path


def test_no_folder_has_more_than_24_files():
    sizes = Counter(path.parent for path in (ROOT / "src").rglob("*") if path.is_file())
    assert {str(folder.relative_to(ROOT)): n for folder, n in sizes.items() if n > 24} == {}


@pytest.mark.parametrize("layer", ["support", "reader", "analysis", "rewrite"])
def test_the_library_layers_neither_print_nor_exit(layer):
    # The compiler may put one of these in the place of another.
    banned = r"stdout|stderr|(__)?v?printf(_chk)?|puts|putchar|perror|exit"
    sources = sorted((ROOT / "src" / layer).rglob("*.c"))
    objects = [BUILD / "obj" / path.relative_to(ROOT).with_suffix(".o") for path in sources]
    lines = output_of("nm", "--undefined-only", "--print-file-name", *objects).splitlines()
    assert lines
    assert [line for line in lines if re.fullmatch(banned, line.split()[-1])] == []


def test_compile_commands_hold_every_source_and_work(tmp_path):
    for name in ("src", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, copy_function=os.symlink)
    make = ["make", "-f", ROOT / "Makefile", "-I", ROOT, "compile_commands.json"]
    output_of(*make, cwd=tmp_path, env={"MAKEFLAGS": None})
    entries = json.loads((tmp_path / "compile_commands.json").read_text())
    commands = {ROOT / entry["file"]: entry["command"] for entry in entries}
    assert set(commands) == {path for folder in C_FOLDERS for path in folder.glob("*.c")}
    output_of("sh", "-c", commands[ROOT / "src/base/map.c"], cwd=entries[0]["directory"])


def test_the_docs_name_only_sources_that_exist():
    sources = [str(path) for path in (ROOT / "src").rglob("*.*")]
    for page in ROOT.glob("docs/*.md"):
        for name in re.findall(r"`([\w/]+\.(?:c|h|def))`", page.read_text()):
            is_elsewhere = name.startswith("tests/") or name in ("cuda.h", "cudla.h")
            assert is_elsewhere or any(
                path.endswith("/" + name.replace("ARCH", "x86_64")) for path in sources
            ), (page, name)
