"""Prints what `cutrace report` would, with the work spread over a Dask cluster."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cutrace import _command
from cutrace.dask.runs import find_runs


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m cutrace.dask", description=__doc__)
    add = parser.add_argument
    program = "cutrace" if shutil.which("cutrace") else _command.find()
    add("traces", nargs="+", type=Path, help="files or folders, which every worker can read")
    add("--scheduler", metavar="ADDRESS", help="such as tcp://head:8786; else a local cluster")
    add("--parquet", metavar="FOLDER", type=Path, help="write the rows here, a folder for each run")
    add("--cutrace", metavar="PATH", default=program, help="the CLI, here and on the workers")
    add("--json", action="store_true", help="print the report as JSON")
    arguments = parser.parse_args()
    if not shutil.which(arguments.cutrace):
        parser.error(f"cannot find {arguments.cutrace}: put it on the PATH, or give --cutrace")
    if "/" in arguments.cutrace:
        arguments.cutrace = str(Path(arguments.cutrace).absolute())
    if arguments.parquet and arguments.parquet.exists() and any(arguments.parquet.iterdir()):
        parser.error(f"{arguments.parquet} is not empty: remove it, or choose another folder")
    return arguments


def report(arguments: argparse.Namespace) -> int:
    runs = find_runs(arguments.traces)
    if not runs:
        sys.exit("cutrace: there is no .pftrace file there")
    try:
        import distributed

        from cutrace.dask import job, tasks
    except ImportError as error:
        sys.exit(f"cutrace: {error}: install 'cutrace[dask]'")

    local = {"host": "127.0.0.1", "dashboard_address": None}
    options = {"address": arguments.scheduler} if arguments.scheduler else local
    with distributed.Client(**options) as client:
        whole = job.map_and_reduce(client, arguments.cutrace, runs, arguments.parquet)
    sys.stderr.write(whole["messages"])
    with tempfile.TemporaryDirectory() as folder:
        digests = tasks.store_digests([whole], folder)
        command = [arguments.cutrace, "report", *(["--json"] * arguments.json), *digests]
        status = subprocess.run(command, check=False).returncode if digests else 1
    return int(status != 0 or whole["has_failed"])


def main() -> None:
    try:
        sys.exit(report(parse_arguments()))
    except OSError as failure:
        sys.exit(f"cutrace: {failure}")


if __name__ == "__main__":
    main()
