"""What a count of errors says of their rate."""

import math

# Two-sided, 95%.
_Z = 1.96


def divergence(rate: float, null: float) -> float:
    """The log-likelihood ratio, for each trial, of the rate that was seen to the rate `null`."""
    sides = ((rate, null), (1 - rate, 1 - null))
    return sum(seen * math.log(seen / assumed) for seen, assumed in sides if seen > 0)


def highest_rate(null: float, count: float, rarity: float) -> float:
    """A true rate of `null` shows more than this with a chance below e^−rarity (Chernoff)."""
    low, high = null, 1.0
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if count * divergence(middle, null) < rarity else (low, middle)
    return high


def wilson_interval(rate: float, count: float) -> tuple[float, float]:
    """95%. `count` may be an effective one, of weighted labels."""
    rate, padding = min(max(rate, 0), 1), _Z**2 / count
    middle = (rate + padding / 2) / (1 + padding)
    margin = math.sqrt(padding * rate * (1 - rate) + padding**2 / 4) / (1 + padding)
    return max(min(middle - margin, rate), 0), min(max(middle + margin, rate), 1)
