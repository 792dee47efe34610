"""A traced program that a test steers a line at a time. See `obeys` in programs/recorder.c."""

import contextlib
import os
import pty
import subprocess
import time

from harness import (
    CUTRACE,
    LIBRARY,
    PROGRAMS,
    SIMULATOR,
    TIMEOUT,
    counts,
    cutrace_json,
    environment,
    invocation,
)

KILLS = int(os.environ.get("TEST_KILLS", "12"))
BAD_STORAGE = [PROGRAMS / "libbad_storage.so"]


class Worker(subprocess.Popen):
    def __init__(self, folder, command=(PROGRAMS / "linked", "obeys"), preload=(), **env):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        libraries = ":".join(map(str, [LIBRARY, *preload]))
        env = {"LD_LIBRARY_PATH": SIMULATOR, "LD_PRELOAD": libraries, "CUTRACE_QUIET": 1, **env}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        words, env = invocation(command, env)
        super().__init__(words, env=env, cwd=folder, text=True, **pipes)

    def __exit__(self, *details):
        self.kill()
        with contextlib.suppress(BrokenPipeError):
            super().__exit__(*details)

    def send(self, order):
        self.stdin.write(f"{order}\n")
        self.stdin.flush()

    def do(self, *orders):
        for order in orders:
            self.send(order)
            assert self.stdout.readline() == "done\n", self.stderr.read()
        return self

    def finish(self):
        """Lets it exit, and returns its stderr."""
        _, errors = self.communicate(timeout=TIMEOUT)
        assert self.returncode == 0, errors
        return errors

    def murder(self):
        self.kill()
        self.wait()

    def read(self, verb, *options):
        return cutrace_json(verb, *options, self.folder)


def eventually(look):
    """Waits until it gives something true, and returns that."""
    deadline = time.monotonic() + TIMEOUT / 2
    while not (seen := look()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return seen


def launches(report):
    return counts(report["calls"]).get("cuLaunchKernel", 0)


def folder_size(folder):
    """None if files came or went while they were being looked at."""
    paths = sorted(folder.iterdir())
    try:
        size = sum(path.stat().st_size for path in paths)
    except FileNotFoundError:
        return None
    return size if paths == sorted(folder.iterdir()) else None


def pictures_of_top(count, stderr=None):
    """What a terminal holds just before each time that `top` clears it."""
    screen, terminal = pty.openpty()
    command, clear, seen = [CUTRACE, "top", "--interval", "50ms"], b"\033[H\033[J", b""
    with subprocess.Popen(
        command, env=environment(), stdout=terminal, stderr=stderr or terminal
    ) as top:
        os.close(terminal)
        while seen.count(clear) <= count:
            seen += os.read(screen, 4096)
        top.terminate()
    os.close(screen)
    return [picture.decode() for picture in seen.split(clear)[1 : count + 1]]
