"""Finds the `cutrace` program, and becomes it."""

import os
import signal
import sys
from typing import Dict, List, NoReturn, Optional

BUNDLED = os.path.join(os.path.dirname(os.path.abspath(__file__)), "native", "bin", "cutrace")


def find() -> str:
    """The wheel's own. A package with none, as in a checkout, uses the one on the PATH."""
    return BUNDLED if os.path.exists(BUNDLED) else "cutrace"


def first_environment() -> Dict[bytes, bytes]:
    """As the process got it. Python adds LC_CTYPE, and a job must not inherit that."""
    with open("/proc/self/environ", "rb") as file:
        entries = (entry.partition(b"=") for entry in file.read().split(b"\0"))
        return {name: value for name, is_set, value in entries if name and is_set}


def become(arguments: List[str], environment: Optional[Dict[bytes, bytes]] = None) -> NoReturn:
    # Python ignores these, and that would be inherited too.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(find(), ["cutrace", *arguments], environment or first_environment())
    except OSError as error:
        sys.exit(f"cutrace: cannot run {find()}: {error.strerror}: reinstall the wheel")


def main(is_module: bool = False) -> NoReturn:
    """A script that is run gets this Python, unless that is one that only pipx or the like uses."""
    arguments = sys.argv[1:]
    is_beside = os.path.dirname(os.path.abspath(sys.argv[0])) == os.path.dirname(sys.executable)
    if arguments[:1] == ["run"] and (is_module or is_beside):
        arguments[1:1] = ["--python", sys.executable]
    become(arguments)
