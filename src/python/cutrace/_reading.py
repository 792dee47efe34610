"""Reads traces. Every figure comes from the `cutrace` program, which does all the analysis.

A traced program imports this too, so whatever is slow to import is imported where it is used.
"""

import contextlib
import os
from typing import IO, TYPE_CHECKING, Any, Dict, Iterator, List, Optional, Sequence, Union

if TYPE_CHECKING:
    import pandas
    import pyarrow

Path = Union[str, "os.PathLike[str]"]
Time = Union[str, float]
Json = Dict[str, Any]

BATCH_BYTES = 32 << 20
# In the export's order. Each is a text or else an integer.
COLUMNS = (
    *("process", "host", "rank", "pid", "tid", "track", "kind", "category", "name", "start_ns"),
    *("duration_ns", "count", "result", "kernel", "bytes", "direction", "device", "stream"),
    *("queued_ns", "stack"),
)
TEXTS = ("host", "track", "kind", "category", "name", "result", "kernel", "direction", "stack")


class TraceError(Exception):
    """A trace could not be read, or an argument was wrong. The message says why."""


class MissingTrace(TraceError, FileNotFoundError):
    pass


class TraceWarning(UserWarning):
    """The answer stands, with a caveat, such as that the trace was cut."""


@contextlib.contextmanager
def output_of(arguments: List[str]) -> Iterator[IO[bytes]]:
    """The program's output, as it comes. Its complaints follow, as an error or as warnings."""
    import subprocess
    import tempfile
    import warnings

    from cutrace import _command

    command = [_command.find(), *arguments]
    with tempfile.TemporaryFile() as complaints:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=complaints
            )
        except OSError as error:
            raise TraceError(f"cannot run {command[0]}: {error.strerror}") from None
        with process:
            assert process.stdout
            try:
                yield process.stdout
            except BaseException:
                process.kill()
                raise
        complaints.seek(0)
        lines = complaints.read().decode(errors="replace").splitlines()
    lines = [line.replace("cutrace: ", "", 1) for line in lines]
    if process.returncode:
        raise TraceError("\n".join(lines) or f"cutrace ended with status {process.returncode}")
    for line in lines:
        warnings.warn(line, TraceWarning, stacklevel=6)


def _flags(**options: object) -> List[str]:
    """None and False leave an option out."""
    return [
        "--" + name.rstrip("_").replace("_", "-") + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]


def _time(time: Optional[Time]) -> Optional[str]:
    return time if time is None or isinstance(time, str) else f"{time:.9f}s"


def arrow_schema(columns: Sequence[str] = COLUMNS) -> "pyarrow.Schema":
    import pyarrow

    return pyarrow.schema(
        (name, pyarrow.string() if name in TEXTS else pyarrow.int64()) for name in columns
    )


def arrow_batches(lines: IO[bytes], schema: "pyarrow.Schema") -> Iterator["pyarrow.RecordBatch"]:
    """From `cutrace export --format jsonl`."""
    import io

    import pyarrow.json

    options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
    for piece in iter(lambda: lines.read(BATCH_BYTES) + lines.readline(), b""):
        yield from pyarrow.json.read_json(io.BytesIO(piece), parse_options=options).to_batches()


class Events(Iterator[Json]):
    """A row for each call, device operation, callback and range, read as it is asked for.

    It iterates over dictionaries. Each of its methods reads the trace from the start.
    """

    def __init__(self, paths: List[str]) -> None:
        self._arguments = ["export", "--format=jsonl", "--output=-", "--", *paths]
        self._rows = _rows_of(self._arguments)

    def __next__(self) -> Json:
        return next(self._rows)

    def batches(self) -> "pyarrow.RecordBatchReader":
        """Arrow's batches, in bounded memory. They have every column but `args`."""
        import pyarrow

        def generate() -> Iterator["pyarrow.RecordBatch"]:
            with output_of(self._arguments) as lines:
                yield from arrow_batches(lines, arrow_schema())

        return pyarrow.RecordBatchReader.from_batches(arrow_schema(), generate())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.batches().__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> "pyarrow.Table":
        return self.batches().read_all()

    def to_pandas(self) -> "pandas.DataFrame":
        """Its integers are nullable ones, since a float would round a time."""
        import pandas

        rows = pandas.DataFrame(_rows_of(self._arguments), columns=[*COLUMNS, "args"], dtype=object)
        return rows.astype({name: "Int64" for name in COLUMNS if name not in TEXTS})


def _rows_of(arguments: List[str]) -> Iterator[Json]:
    import json

    with output_of(arguments) as lines:
        # A line with no end is from a program that died, which the error then says.
        yield from (json.loads(line) for line in lines if line.endswith(b"\n"))


class Trace:
    """One or more traces. Its methods give the JSON of the verbs that have their names.

    A time is in seconds, or else a text such as "90ms". It counts from the first call.
    """

    def __init__(self, paths: List[str]) -> None:
        self.paths = paths

    def _output(self, verb: str, flags: List[str]) -> bytes:
        with output_of([verb, *flags, "--", *self.paths]) as output:
            return output.read()

    def _json(self, verb: str, **options: object) -> Json:
        import json

        answer: Json = json.loads(self._output(verb, _flags(json=True, **options)))
        return answer

    def report(self) -> Json:
        return self._json("report")

    def leaks(
        self,
        *,
        peak: bool = False,
        start: Optional[Time] = None,
        end: Optional[Time] = None,
        device: Optional[int] = None,
        suppressions: Optional[Path] = None,
    ) -> Json:
        """What was never freed, or live at the peak, or made after `start` and live at `end`."""
        return self._json(
            "leaks",
            peak=peak,
            from_=_time(start),
            to=_time(end),
            device=device,
            suppressions=suppressions and os.fspath(suppressions),
        )

    def hotspots(
        self, by: str = "line", *, start: Optional[Time] = None, end: Optional[Time] = None
    ) -> Json:
        """Device time by line, function, layer, operator, kernel or graph."""
        return self._json("hotspots", by=by, from_=_time(start), to=_time(end))

    def ranges(self, name: str = "*") -> Json:
        """What each instance of the ranges with such a name cost."""
        return self._json("ranges", name=name)

    def events(self) -> Events:
        return Events(self.paths)

    def __repr__(self) -> str:
        return f"cutrace.read({', '.join(map(repr, self.paths))})"

    def _repr_html_(self) -> str:
        import html

        page = html.escape(self._output("view", ["--html=-"]).decode())
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe title="cutrace" style="{style}" srcdoc="{page}"></iframe>'


def read(path: Path, *more: Path) -> Trace:
    """Opens traces, or folders of them. They are read when the result is asked something."""
    paths = [os.path.abspath(os.path.expanduser(each)) for each in (path, *more)]
    for each in paths:
        if not os.path.exists(each):
            raise MissingTrace(f"{each} does not exist")
    return Trace(paths)
