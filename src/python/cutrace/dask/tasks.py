"""What runs on the workers. A task may run twice if its worker dies, so each can be repeated."""

import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import IO, TypedDict

import pyarrow.parquet

from cutrace._reading import COLUMNS, TEXTS, arrow_batches, arrow_schema


class Part(TypedDict):
    digest: bytes
    messages: str
    has_failed: bool


def run_cli(command: list[str]) -> Part:
    done = subprocess.run(command, capture_output=True, check=False)
    messages = done.stderr.decode(errors="replace")
    return {"digest": done.stdout, "messages": messages, "has_failed": done.returncode != 0}


def copy_rows(lines: IO[bytes], target: Path) -> None:
    # These files have the integers first, and a reader may go by position.
    schema = arrow_schema(sorted(COLUMNS, key=lambda name: name in TEXTS))
    with pyarrow.parquet.ParquetWriter(target, schema, compression="zstd") as writer:
        for batch in arrow_batches(lines, schema):
            writer.write_batch(batch)


def write_parquet(cli: str, traces: list[str], folder: Path) -> int:
    """Returns the CLI's status. Readers pass over a hidden file, so they never see half of one."""
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{uuid.uuid4().hex}"
    command = [cli, "export", "--format=jsonl", "--output=-", *traces]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as export:
        assert export.stdout
        copy_rows(export.stdout, partial)
    partial.replace(folder / "events.parquet")
    return export.returncode


def analyse(cli: str, traces: list[str], parquet: str | None) -> Part:
    part = run_cli([cli, "report", "--digest=-", *traces])
    if parquet and write_parquet(cli, traces, Path(parquet)) and not part["has_failed"]:
        part["messages"] += f"cutrace: {traces[0]} could not be exported in full\n"
        part["has_failed"] = True
    return part


def store_digests(parts: list[Part], folder: str) -> list[str]:
    paths = {f"{folder}/{n}.digest": part for n, part in enumerate(parts) if part["digest"]}
    for path, part in paths.items():
        Path(path).write_bytes(part["digest"])
    return list(paths)


def combine(cli: str, parts: list[Part]) -> Part:
    whole: Part = {"digest": b"", "messages": "", "has_failed": False}
    with tempfile.TemporaryDirectory() as folder:
        if paths := store_digests(parts, folder):
            whole = run_cli([cli, "report", "--digest=-", *paths])
    whole["messages"] = "".join(part["messages"] for part in [*parts, whole])
    whole["has_failed"] = any(part["has_failed"] for part in [*parts, whole])
    return whole
