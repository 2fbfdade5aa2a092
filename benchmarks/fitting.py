"""Fitting a few constants to measured times, by damped Gauss-Newton steps on the logarithms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

_ROBUST_ERROR = 0.08
"""A row that is further off than this counts less and less, so that a miss bends nothing."""
_PRIOR_WEIGHT = 0.02
"""The error that moving a constant by its `scale` is worth."""


@dataclass(frozen=True)
class Constant:
    name: str
    prior: float
    """Its value if no row says anything of it."""
    scale: float


class Fit:
    def __init__(
        self,
        constants: Sequence[Constant],
        measured: Sequence[float],
        model: Callable[[dict[str, float]], Sequence[float]],
    ):
        self._names = [each.name for each in constants]
        self._priors = np.array([each.prior for each in constants], float)
        self._scales = np.array([each.scale for each in constants], float)
        self._measured, self._model = np.array(measured), model

    def _values(self, point):
        return dict(zip(self._names, (self._priors + point * self._scales).tolist(), strict=True))

    def _point(self, values):
        return (np.array([values[name] for name in self._names]) - self._priors) / self._scales

    def _errors(self, point):
        return np.log(np.array(self._model(self._values(point))) / self._measured)

    def slopes(self, values, step=0.25):
        point = self._point(values)
        errors = self._errors(point)
        moved = [self._errors(point + step * unit) for unit in np.eye(len(point))]
        return (np.array(moved) - errors).T / step

    def improve(self, values, slopes, weights, rounds):
        """The best constants on the way, for rows with these weights."""
        point, seen = self._point(values), []
        for _ in range(rounds + 1):
            errors = self._errors(point)
            loss = weights @ np.log1p((errors / _ROBUST_ERROR) ** 2) * _ROBUST_ERROR**2
            seen.append((loss + _PRIOR_WEIGHT**2 * point @ point, point))
            roots = np.sqrt(weights / (1 + (errors / _ROBUST_ERROR) ** 2))
            matrix = np.vstack([roots[:, None] * slopes, _PRIOR_WEIGHT * np.eye(len(point))])
            target = -np.concatenate([roots * errors, _PRIOR_WEIGHT * point])
            step = np.linalg.lstsq(matrix, target)[0]
            point = np.maximum(point + np.clip(step, -2, 2), -self._priors / self._scales)
        return self._values(min(seen, key=lambda each: each[0])[1])
