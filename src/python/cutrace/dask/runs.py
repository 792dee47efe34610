"""Finds traces, and keeps the segments of each run together."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

EXTENSIONS = (".pftrace", ".pftrace.gz")
SEGMENT = re.compile(r"\.\d{6,}(?=\.[^/]*$)")


def natural_order(name: str) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]


def traces_in(folder: Path) -> Iterator[Path]:
    for name in sorted(os.listdir(folder), key=natural_order):
        path = folder / name
        if name.startswith("."):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from traces_in(path)
        elif name.endswith(EXTENSIONS):
            yield path


def find_runs(paths: Iterable[Path]) -> list[list[str]]:
    """In the order in which the CLI reads them. The paths are absolute, for the workers."""
    runs: dict[str, list[str]] = {}
    for path in (path.absolute() for path in paths):
        for trace in map(str, traces_in(path) if path.is_dir() else [path]):
            runs.setdefault(SEGMENT.sub(".*", trace), []).append(trace)
    return list(runs.values())
