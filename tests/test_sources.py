"""The shape of the preloaded library: sources are reached through their one interface."""

import re

from harness import ROOT

PRELOAD = ROOT / "src/preload"
SOURCES = PRELOAD / "sources"
FILES = {path: path.read_text() for path in PRELOAD.rglob("*.*")}


def test_nothing_outside_the_sources_includes_one():
    doors = {
        (str(path.relative_to(PRELOAD)), header)
        for path, text in FILES.items()
        if SOURCES not in path.parents
        for header in re.findall(r'#include "preload/sources/(\w+/[^"]+)"', text)
    }
    # The assembly has to emit a stub for each function that a source exports.
    lists = ("torch/calls.def", "cupti/rival_calls.def")
    assert doors == {("hook/stubs.inc", name) for name in lists}


def test_each_folder_defines_one_source_and_is_listed():
    defined = sorted(
        (path.relative_to(SOURCES).parts[0], name)
        for path, text in FILES.items()
        if SOURCES in path.parents
        for name in re.findall(r"^const struct source (\w+)_source", text, re.M)
    )
    folders = sorted(path.name for path in SOURCES.iterdir() if path.is_dir())
    assert defined == [(name, name) for name in folders]
    listed = re.findall(r"\bX\((\w+)\)", FILES[SOURCES / "sources.c"])
    assert sorted(listed) == sorted([*folders, "lookup"])


def test_no_source_knows_a_call_by_the_text_of_its_name():
    by_name = re.compile(r'"cu(dla)?[A-Z]|function->name')
    assert [p for p, text in FILES.items() if SOURCES in p.parents and by_name.search(text)] == []
