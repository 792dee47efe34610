"""What a program calls while it runs. It talks to the preloaded library, if there is one."""

import ctypes
import functools
import os
import sys
from typing import TYPE_CHECKING, Any, Callable, List, Optional, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# A PyDLL keeps the GIL, so a range gives no other thread a turn that it would not have had.
_library = ctypes.PyDLL(None)
_is_traced = hasattr(_library, "cutrace_flush")
if _is_traced:
    _library.cutrace_start_range.restype = ctypes.c_uint64
    _library.cutrace_end_range.argtypes = [ctypes.c_uint64]
_open_steps: List[int] = []


def is_traced() -> bool:
    """Whether cutrace is preloaded in this process."""
    return _is_traced


class Range:
    """A context manager and a decorator. This one does nothing."""

    __slots__ = ()

    if TYPE_CHECKING:

        def __enter__(self) -> None: ...

        def __exit__(self, *details: object) -> None: ...

    else:
        # Functions of C that take those arguments and return something false. Python's own would
        # cost three times as much.
        __enter__ = type(None)
        __exit__ = "".format

    def __call__(self, function: Function) -> Function:
        return function


def _is_in_event_loop() -> bool:
    asyncio = sys.modules.get("asyncio")
    return bool(asyncio and getattr(asyncio, "_get_running_loop", bool)())


class _RecordedRange(Range):
    __slots__ = ("_entries", "_name")

    def __init__(self, name: object) -> None:
        self._name = str(name)
        self._entries: List[int] = []

    # Tasks take turns on one thread, so their ranges do not nest, and cannot be pushed and popped.
    def __enter__(self) -> None:
        text = self._name.encode(errors="backslashreplace")
        if _is_in_event_loop():
            self._entries.append(_library.cutrace_start_range(text))
        else:
            self._entries.append(0)
            _library.cutrace_push_range(text)

    def __exit__(self, *details: object) -> None:
        started = self._entries.pop()
        if started:
            _library.cutrace_end_range(started)
        else:
            _library.cutrace_pop_range()

    def __call__(self, function: Function) -> Function:
        import inspect

        def call(*arguments: Any, **keywords: Any) -> Any:
            with _RecordedRange(self._name):
                return function(*arguments, **keywords)

        async def call_and_wait(*arguments: Any, **keywords: Any) -> Any:
            with _RecordedRange(self._name):
                return await function(*arguments, **keywords)

        # A wrapper would hide what these are from a framework that asks.
        if inspect.isclass(function) or inspect.isasyncgenfunction(function):
            return function
        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            wrapper = call_and_wait
        elif inspect.isgeneratorfunction(function):
            wrapper = self._around_generator(function)
        return cast(Function, functools.wraps(function)(wrapper))

    def _around_generator(self, function: Function) -> Callable[..., Any]:
        def generate(*arguments: Any, **keywords: Any) -> Any:
            started = _library.cutrace_start_range(self._name.encode(errors="backslashreplace"))
            try:
                return (yield from function(*arguments, **keywords))
            finally:
                _library.cutrace_end_range(started)

        return generate


_NOTHING = Range()


def range(name: str) -> Range:
    """Names a stretch of the program: `with cutrace.range("load"):`, or as a decorator."""
    return _RecordedRange(name) if _is_traced else _NOTHING


def step() -> None:
    """Marks where one step ends and the next begins. Call it once in each round of the loop."""
    if _is_traced:
        if _open_steps:
            _library.cutrace_end_range(_open_steps.pop())
        _open_steps.append(_library.cutrace_start_range(b"step"))


def start() -> None:
    """Starts recording calls. With CUTRACE_START=manual, none is recorded before."""
    if _is_traced:
        _library.cutrace_set_recording(1)


def stop() -> None:
    """Stops recording calls. They are still counted, and memory is still followed."""
    if _is_traced:
        _library.cutrace_set_recording(0)


def flush() -> Optional[str]:
    """Puts all so far in the trace, and returns its path. None if nothing has called CUDA."""
    if not _is_traced:
        return None
    function = ctypes.CDLL(None).cutrace_flush
    function.restype = ctypes.c_char_p
    path = function()
    return os.fsdecode(path) if path else None
