"""One task for each run, and then a tree of tasks that add their digests up, in order."""

import sys
import tempfile
import zipfile
from pathlib import Path

import distributed

from cutrace.dask import tasks

FAN_IN = 16


def upload_package(client: distributed.Client) -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive, root = f"{folder}/cutrace.zip", Path(__file__).parents[1]
        with zipfile.ZipFile(archive, "w") as package:
            for source in [*root.glob("*.py"), *root.glob("dask/*.py")]:
                package.write(source, f"cutrace/{source.relative_to(root)}")
        client.upload_file(archive)


def map_and_reduce(
    client: distributed.Client, cli: str, runs: list[list[str]], parquet: Path | None = None
) -> tasks.Part:
    upload_package(client)
    folders = [parquet and f"{parquet.absolute()}/run={number}" for number in range(len(runs))]
    level = client.map(tasks.analyse, [cli] * len(runs), runs, folders, pure=False)
    first_level = level
    while len(level) > 1:
        level = [
            client.submit(tasks.combine, cli, level[at : at + FAN_IN], pure=False)
            for at in range(0, len(level), FAN_IN)
        ]
    if sys.stderr.isatty():
        for count, _ in enumerate(distributed.as_completed(first_level), 1):
            print(f"\rRead {count:,} of {len(runs):,} runs", end="", file=sys.stderr)
        print(file=sys.stderr)
    del first_level
    whole: tasks.Part = level[0].result()
    return whole
