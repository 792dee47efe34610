"""Starts a runner under each tool, and checks what it recorded."""

import glob
import os
import random
import select
import shutil
import signal
import socket
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path

from harness import LIBRARY, ROOT, cutrace_json, environment, execute, output_of
from plans import RELEASE, RELEASE_OFF
from toolkit import build_counter

HERE = Path(__file__).parent
SETTINGS = {
    "cutrace": {},
    "cutrace, all": {"CUTRACE_GPU": "all"},
    "cutrace, cupti": {"CUTRACE_GPU": "cupti"},
    "cutrace, stopped": {"CUTRACE_START": "manual"},
    "cutrace, tensors": {"CUTRACE_TENSORS": "on"},
    RELEASE: {},
    RELEASE_OFF: {"CUTRACE_GPU": "off"},
}


def find_nsys():
    folders = ("/opt/nvidia", "/usr/local/cuda*", "/usr/local/cuda*/nsight*", "/opt/nvidia/nsight*")
    found = [p for folder in folders for p in glob.glob(f"{folder}/*/host/target-linux-x64/nsys")]
    nsys = shutil.which("nsys") or next(iter(found), None)
    assert nsys, "put Nsight Systems' nsys on the PATH"
    return nsys


def padding():
    """Moves the heap. Otherwise a tool would meet the same lucky or unlucky layout each time."""
    return {f"BENCH_PADDING_{i}": "x" * random.randrange(900) for i in range(random.randrange(40))}


class Kit:
    """What is built once."""

    def __init__(self, folder, release):
        self.release, self.runner = release, HERE / "runner.py"
        self.helper, self.starter = folder / "helper.so", folder / "starter"
        gcc = ["gcc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/src", HERE / "calls.c", "-ldl", "-o"]
        switch = [HERE / name for name in ("switch.c", "inside.c", "stretches.c")]
        for rest in ([self.starter], [self.helper, *switch, "-shared", "-fPIC"]):
            output_of(*gcc, *rest)
        symbols = [line.split() for line in execute(["nm", LIBRARY]).stdout.splitlines()]
        (self.offset,) = (int(words[0], 16) for words in symbols if words[-1] == "recording")
        self.counter, self.nsys = build_counter(folder), find_nsys()


class Remote:
    def __init__(self, kit, tool, folder):
        folder.mkdir(parents=True)
        self.tool, self.folder, self.link = tool, folder, None
        self.prepared = []
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(folder / "socket"))
        self.listener.listen()
        command = [sys.executable, kit.runner, folder / "socket", tool]
        env = {"BENCH_HELPER": kit.helper, "OMP_NUM_THREADS": 1} | padding()
        if tool in SETTINGS:
            env |= {"LD_PRELOAD": kit.release, "CUTRACE_QUIET": 1} | SETTINGS[tool]
        if tool.startswith("cutrace"):
            env |= {"LD_PRELOAD": LIBRARY, "BENCH_OFFSET": kit.offset}
        elif tool == "CUPTI":
            env |= {"CUDA_INJECTION64_PATH": kit.counter, "KERNEL_COUNTER_FOLDER": folder}
        elif tool == "nsys":
            env["TMPDIR"] = folder
            command = [kit.nsys, "profile", "-t", "cuda", "-s", "none", "-o", "report", *command]
        with open(folder / "log", "w") as log:
            self.process = subprocess.Popen(
                command,
                env=environment(**env),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def fail(self):
        self.end(2)
        log = (self.folder / "log").read_text()
        sys.exit(f"{self.tool} failed with {self.process.returncode}:\n{log[-3000:]}")

    def send(self, *order):
        while not self.link:
            if select.select([self.listener], [], [], 1)[0]:
                self.link = Connection(self.listener.accept()[0].detach())
            elif self.process.poll() is not None:
                self.fail()
        self.link.send(order)

    def receive(self):
        try:
            return self.link.recv()
        except (EOFError, ConnectionError):
            return self.fail()

    def ask(self, method, *arguments):
        self.send(method, *arguments)
        return self.receive()

    def leave(self):
        self.traced_steps, self.missed_calls = self.ask("account")
        self.link.send(None)
        self.link.close()
        self.listener.close()

    def end(self, patience):
        """False if it had to be killed. nsys may never finish its report."""
        try:
            self.process.wait(patience)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.wait() == 0

    def check_trace(self, kernels):
        """`kernels` has CUPTI's counts: of the start, and of each workload's making and step."""
        if not self.end(20):
            return f"{self.tool} did not end well: {(self.folder / 'log').read_text()[-500:]}"
        report = self.report = cutrace_json("report", self.folder)
        launches = self.launches = sum(k["count"] + k["in_graphs"] for k in report["kernels"])
        wanted = kernels["start"] + sum(kernels[name, "making"] for name in self.prepared)
        wanted += sum(kernels[name, "step"] * n for name, n in self.traced_steps.items())
        problems = {key: report[key] for key in ("dropped", "dropped_events") if report[key]}
        if self.missed_calls:
            problems["calls in a turn that were not switched"] = self.missed_calls
        if launches != wanted:
            problems["launches"] = f"{launches} in place of {wanted}"
        return f"{self.prepared} under {self.tool}: {problems}" if problems else None


def ask_all(remotes, *order):
    """They work on it at the same time."""
    for remote in remotes:
        remote.send(*order)
    return [remote.receive() for remote in remotes]
