"""Device time by operator and by layer, from torch.profiler's trace and from cutrace's."""

import json
import re
from collections import Counter, defaultdict

from harness import cutrace

BACKWARD = "autograd::engine::evaluate_function"
LAYERS_NAMED = 2


def shares(amounts):
    return {key: amount / sum(amounts.values()) for key, amount in amounts.items()}


def overlap(first, second):
    """The part of two distributions that is the same, from 0 to 1."""
    first, second = shares(first), shares(second)
    return sum(min(share, second.get(key, 0)) for key, share in first.items())


def is_layer(file):
    return not file.endswith(("container.py", "module.py")) and not file.startswith("<")


class Profile:
    def __init__(self, path):
        events = [e for e in json.loads(path.read_text())["traceEvents"] if e.get("ph") == "X"]
        self.work = [e for e in events if e["cat"] in ("kernel", "gpu_memcpy", "gpu_memset")]
        self.operators = {e["args"]["External id"]: e for e in events if e["cat"] == "cpu_op"}
        self.first_lines = defaultdict(set)  # Of each forward(), by its file's name.
        threads = defaultdict(list)
        for event in events:
            found = re.fullmatch(r"(?:.*/)?(.*)\((\d+)\): forward", event["name"])
            if found and is_layer(found[1]):
                event["layer"] = (found[1], int(found[2]))
                self.first_lines[found[1]].add(int(found[2]))
            if event["cat"] == "cpu_op" or "layer" in event:
                threads[event["tid"]].append(event)
        for thread in threads.values():
            around = []
            for event in sorted(thread, key=lambda e: (e["ts"], -e["dur"])):
                around = [e for e in around if e["ts"] + e["dur"] > event["ts"]]
                event["around"] = around = [*around, event]

    def ns_by_operator(self):
        ns = Counter()
        for work in self.work:
            operator = self.operators.get(work["args"].get("External id"), {})
            ns[operator.get("name")] += 1000 * work["dur"]
        return ns

    def backward_by_layer(self):
        """By kernel, and by the two innermost layers of the forward call with its node's number."""
        layers = {}
        for call in sorted(self.operators.values(), key=lambda e: e["ts"]):
            if not call["around"][0]["name"].startswith(BACKWARD):
                own = [e["layer"] for e in reversed(call["around"]) if "layer" in e]
                layers[call["args"].get("Sequence number")] = tuple(own[:LAYERS_NAMED])
        ns = Counter()
        for work in self.work:
            outermost = self.operators.get(work["args"].get("External id"), {}).get("around")
            if outermost and outermost[0]["name"].startswith(BACKWARD) and work["cat"] == "kernel":
                number = outermost[0]["args"].get("Sequence number")
                ns[kind_of(work["name"]), layers[number] if number else ()] += work["dur"]
        return ns

    def layer_of(self, file, line):
        starts = [first for first in self.first_lines[file] if first <= line]
        return file, max(starts, default=0)


def kind_of(kernel):
    """The two tools spell a template's arguments differently."""
    return re.sub(r"[<(].*", "", kernel.replace("(anonymous namespace)", "")).split("::")[-1]


def traced_backward_by_layer(trace, profile):
    ns = Counter()
    for line in cutrace("export", "--format", "folded", "-o", "-", trace).stdout.splitlines():
        path, weight = line.rsplit(" ", 1)
        forward, is_backward, rest = path.partition(";(backward of);")
        if is_backward and "cuLaunch" in rest:
            found = re.findall(r";forward \((.*?):(\d+)\)", forward)
            own = [profile.layer_of(file, int(at)) for file, at in found[::-1] if is_layer(file)]
            ns[kind_of(rest.rsplit(";", 1)[1]), tuple(own[:LAYERS_NAMED])] += int(weight)
    return ns
