"""Runs programs/every_source.c, and checks that its trace counts all that it did."""

from harness import PROGRAMS, SIMULATOR, counts
from worker import Worker

LAUNCHES, CALLS_IN_A_ROUND = 100, 213
LEAKED_BYTES, JAX_POOL_BYTES = 4321, 768 << 20


class EverySource(Worker):
    def __init__(self, folder, most_rounds, **env):
        self.tally = folder / "rounds"
        self.tally.write_bytes(bytes(8))
        command = [PROGRAMS / "every_source", "uses_every_source", self.tally, most_rounds]
        path = f"{SIMULATOR}:{PROGRAMS}"
        super().__init__(folder / "traces", command, LD_LIBRARY_PATH=path, **env)

    def rounds(self):
        return int.from_bytes(self.tally.read_bytes(), "little")

    def check_counts(self):
        """If it was killed, one more round may have begun. Returns the report."""
        report, rounds = self.read("report"), self.rounds()
        calls, (communicator,) = counts(report["calls"]), report["communicators"]
        for count, in_a_round in (
            (counts(report["kernels"])["empty"], LAUNCHES),
            (counts(report["kernels"], "in_graphs")["sleep"], 2),
            (calls["cuCtxGetDevice"], LAUNCHES),
            (calls["cuGraphExecKernelNodeSetParams"], 1),
            (calls["cuLaunchHostFunc"], 1),
            (calls["cuMemFree"], 1),
            (counts(communicator["operations"])["AllReduce"], 1),
        ):
            extra = count - rounds * in_a_round
            assert 0 <= extra <= in_a_round * (self.returncode != 0), (count, rounds, in_a_round)
        leaks = [row["bytes"] for row in self.read("leaks")["leaks"] if row["kind"] == "device"]
        assert LEAKED_BYTES in leaks
        return report

    def check_frameworks(self):
        """It must have been recording, and for long enough to time a backward pass."""
        assert any(row["backward_ns"] for row in self.read("report")["lines"])
        assert self.read("leaks")["pooled_bytes"] == JAX_POOL_BYTES
