"""Marks ranges and steps in a program that cutrace traces, and reads its traces.

Without `cutrace run`, `range`, `step`, `start` and `stop` do nothing.
"""

from cutrace._program import Range, is_traced, range, start, step, stop
from cutrace._reading import Events, Trace, TraceError, TraceWarning, read

__all__ = [
    "Events",
    "Range",
    "Trace",
    "TraceError",
    "TraceWarning",
    "is_traced",
    "range",
    "read",
    "start",
    "step",
    "stop",
]
