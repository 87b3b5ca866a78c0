"""Compares two contenders on the same rows. Only the rows on which they differ say which is better."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from scipy import stats

from sortyard.optimize.scores import Estimate


class Paired(BaseModel):
    rows: int
    wins: int
    losses: int
    gain: Estimate
    """In accuracy, as a share of all rows."""

    @property
    def p_better(self) -> float:
        """McNemar's exact test, one-sided: how often an equal contender would win at least so many of these rows."""
        return float(stats.binom.sf(self.wins - 1, self.wins + self.losses, 0.5))

    @property
    def p_different(self) -> float:
        return min(1.0, 2 * float(stats.binom.cdf(min(self.wins, self.losses), self.wins + self.losses, 0.5)))


def pair(scores: Sequence[float], against: Sequence[float]) -> Paired:
    gains = np.subtract(scores, against)
    # Agresti and Min's interval: with half a row added to each outcome, no disagreement does not mean no doubt.
    count = len(gains) + 2
    centre = gains.sum() / count
    reach = stats.norm.ppf(0.975) * np.sqrt(((gains**2).sum() + 1) / count - centre**2) / np.sqrt(count)
    value = gains.sum() / max(1, len(gains))
    gain = Estimate(value=value, low=max(-1, min(value, centre - reach)), high=min(1, max(value, centre + reach)))
    return Paired(rows=len(gains), wins=(gains > 0).sum(), losses=(gains < 0).sum(), gain=gain)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust for having made several comparisons at once."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(np.argsort(p_values).tolist()):
        adjusted[at] = floor = min(1.0, max(floor, (len(p_values) - rank) * p_values[at]))
    return adjusted
