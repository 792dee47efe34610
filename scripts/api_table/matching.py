"""Looks names up in the annotations, and remembers which annotations were of use."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

Value = TypeVar("Value")
used: set[str] = set()


def first_pattern(patterns: Iterable[str], key: str) -> str | None:
    for pattern in patterns:
        if re.fullmatch(pattern, key):
            used.add(pattern)
            return pattern
    return None


def listed(patterns: Iterable[str], key: str) -> bool:
    return first_pattern(patterns, key) is not None


def find(table: Mapping[str, Value], key: str) -> Value | None:
    pattern = first_pattern(table, key)
    return None if pattern is None else table[pattern]
