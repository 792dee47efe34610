"""Times jobs whose kernels overlap, bare and traced. The target for each is 1%."""

import statistics
import sys
import tempfile
from pathlib import Path

from harness import LIBRARY, output_of
from toolkit import HERE, compile_with_nvcc

TOOLS = {"bare": {}, "cutrace": {"LD_PRELOAD": LIBRARY}}
JOBS = {
    "dependent launches": ("overlap.cu", {}),
    "one hardware queue": ("one_queue.cu", {"CUDA_DEVICE_MAX_CONNECTIONS": 1}),
}
TARGET = 0.01


def cost_of(source: str, settings: dict[str, int]) -> float:
    times: dict[str, list[float]] = {tool: [] for tool in TOOLS}
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "job"
        compile_with_nvcc(program, HERE / "workloads" / source, "-arch=native")
        for _ in range(5):
            for tool, env in TOOLS.items():
                printed = output_of(program, "chain", env={**env, **settings}, cwd=folder)
                times[tool].append(float(printed.split()[0]))
    for tool, samples in times.items():
        print(f"{tool}: {statistics.median(samples)} ms ({min(samples)} to {max(samples)})")
    return statistics.median(times["cutrace"]) / statistics.median(times["bare"]) - 1


def main() -> int:
    costs = []
    for name, job in JOBS.items():
        costs.append(cost_of(*job))
        print(f"{name}: {costs[-1]:+.2%}")
    return int(max(costs) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
