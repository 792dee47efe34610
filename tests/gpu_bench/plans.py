"""What the benchmark runs: each workload, under which tools, and for how long."""

from dataclasses import dataclass, field

RELEASE, RELEASE_OFF = "first release", "first release, off"
PEERS_WITH_LINES = ("Proton", "torch.profiler, stacks")
JAX = ("jax", "jax-cublas")
OTHER_MODES = ("cutrace, all", "cutrace, cupti", "cutrace, tensors")
OTHER_PEERS = ("nsys", "torch.profiler", "torch.profiler, stopped", "memory history")


@dataclass(frozen=True)
class Steady:
    """Measured once the free operations are used up."""

    switched: dict[str, float]  # The seconds for which each tool is switched in and out.
    rare: tuple[str, ...] = ()  # These cost enough for a few visits to show.
    passes: int = 20
    rare_passes: int = 5
    steps: int = 2  # In a visit, and in a turn of switching.
    is_interleaved: bool = False
    fits_together: bool = True

    @property
    def tools(self) -> list[str]:
        return list(dict.fromkeys(["bare", "control", *self.switched, *self.rare, "CUPTI"]))


@dataclass(frozen=True)
class Served:
    """Every request counts, from a fresh process's first."""

    visits: list[int]  # How many requests each has in a row.
    busy_share: float = 1
    tools: list[str] = field(default_factory=lambda: ["bare", "cutrace", "CUPTI"])


REAL_MODEL = {"cutrace": 6.0, RELEASE_OFF: 6.0}
STEADY = {
    "launch-bound": Steady(
        {"control": 2, "cutrace": 16, "cutrace, stopped": 20, RELEASE: 8, RELEASE_OFF: 5}
        | {"cutrace, tensors": 1, "memory history": 1},
        (*OTHER_MODES, *OTHER_PEERS, *PEERS_WITH_LINES),
        is_interleaved=True,
    ),
    "transformers": Steady(REAL_MODEL, ("nsys", *PEERS_WITH_LINES), 14, 14, 1, True),
    "generate": Steady(REAL_MODEL, ("nsys", *PEERS_WITH_LINES), 14, 14, 1, True),
    # The peers' cost for the servers' work.
    "request": Steady({"cutrace": 3}, ("nsys", *PEERS_WITH_LINES), 14, 14, 5),
    "launch": Steady({"control": 0.3, "cutrace": 0.5}, ("nsys", "torch.profiler"), 20, 20, 5),
    "getter": Steady({"control": 0.1, "cutrace": 0.1}, ("nsys", "torch.profiler"), 5, 5, 5),
    "gpu-bound": Steady({"cutrace": 6}, ("nsys",), 4, 4, 1, fits_together=False),
    **dict.fromkeys(JAX, Steady({"cutrace": 18, RELEASE_OFF: 18}, ("nsys",), 40, 40, 1)),
}
SERVED = {
    "server": Served([1] * 3000, 0.1),
    # Other processes' turns are pauses too, so the first one lasts through the free operations.
    "no-pauses": Served([100] + [10] * 190),
    "decoding": Served([400] + [20] * 480),
}
