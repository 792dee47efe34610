"""Estimates with 95% confidence intervals."""

import math
import random
import statistics
from dataclasses import dataclass

STUDENT = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 7: 2.36, 10: 2.23, 20: 2.09, 60: 2.0}
RESAMPLES = 200


@dataclass
class Estimate:
    value: float
    margin: float

    def __sub__(self, other):
        return Estimate(self.value - other.value, math.hypot(self.margin, other.margin))

    def __truediv__(self, other):
        """The margin allows for the worst of both intervals."""
        if other.value <= other.margin:
            return Estimate(math.inf, math.inf)
        value = self.value / other.value
        return Estimate(value, (self.value + self.margin) / (other.value - other.margin) - value)

    def verdict(self, most):
        if self.value + self.margin <= most:
            return "met"
        return "MISSED" if self.value - self.margin > most else "UNDECIDED"


def estimate(values):
    """The mean without the highest and lowest 5%, which other programs' bursts decide.

    The margin is Tukey and McLaughlin's, from the variance of the winsorised values.
    """
    values, cut = sorted(values), len(values) // 20
    kept = values[cut : len(values) - cut]
    if len(kept) < 2:
        return Estimate(kept[0], math.inf)
    spread = statistics.stdev([kept[0]] * cut + kept + [kept[-1]] * cut)
    factor = STUDENT[max(degrees for degrees in STUDENT if degrees < len(kept))]
    return Estimate(statistics.fmean(kept), factor * spread * len(values) ** 0.5 / len(kept))


def resampled(figure, pairs, block):
    """The margin of any figure of pairs, by the bootstrap. Neighbours are drawn together."""
    blocks = [pairs[at : at + block] for at in range(0, len(pairs), block)]
    draw = random.Random(0).choices
    again = [figure([p for b in draw(blocks, k=len(blocks)) for p in b]) for _ in range(RESAMPLES)]
    return Estimate(figure(pairs), 2 * statistics.stdev(again))
