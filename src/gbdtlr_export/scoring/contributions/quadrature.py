"""Gauss-Legendre rules on [0, 1]."""

from functools import cache

import numpy as np

from gbdtlr_export.model.arrays import Array

_NEWTON_STEPS = 6


def points_needed(players: Array) -> Array:
    """For trees that have up to so many players on a path.

    `n` points are exact for `2n` players. They also err by less than `exp(-2 n**2 / players)` of
    the leaves' size, which past 84 players is below rounding with fewer points than that.
    """
    return np.asarray(np.ceil(np.minimum(players / 2, np.sqrt(21 * players))), np.int64)


@cache
def gauss_legendre(count: int) -> tuple[Array, Array]:
    """The points and their weights, by plain arithmetic: NumPy's own vary with its LAPACK."""
    guesses = np.cos(np.pi * (np.arange(count) + 0.75) / (count + 0.5))
    roots = np.round(guesses * 2**32) / 2**32  # so that the last bits of `cos` do not matter
    for _ in range(_NEWTON_STEPS):
        before, value = np.ones(count), roots
        for n in range(1, count):
            before, value = value, ((2 * n + 1) * roots * value - n * before) / (n + 1)
        slope = count * (before - roots * value) / (1 - roots * roots)
        roots = roots - value / slope
    return (1 - roots) / 2, 1 / ((1 - roots * roots) * slope * slope)
