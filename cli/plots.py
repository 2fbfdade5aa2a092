"""Where the lines, ticks and labels of a plot go. `templates/plot.svg` draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
"""Okabe and Ito's, which the colour-blind can tell apart."""
_TICKS = 6
_WIDE_RATIO = 30


@dataclass(frozen=True)
class Axis:
    """Places are shares of its length."""

    places: list[float]
    ticks: list[tuple[float, str]]


def _linear(values: Sequence[float], low: float, high: float, is_whole: bool = False) -> Axis:
    rough = (high - low) / _TICKS or 1
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    if is_whole:  # Sizes and widths are read in powers of two.
        step = max(2 ** round(math.log2(rough)), 1)
    else:
        low, high = step * math.floor(low / step), step * math.ceil(high / step)
    length = high - low or 1
    marks = [
        step * n for n in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    ]
    return Axis(
        [(value - low) / length for value in values],
        [((mark - low) / length, f"{mark:,.10g}") for mark in marks],
    )


def _logarithmic(values: Sequence[float]) -> Axis:
    powers = list(map(math.log10, values))
    low, high = math.floor(min(powers)), math.ceil(max(powers))
    return Axis(
        [(power - low) / (high - low) for power in powers],
        [((n - low) / (high - low), f"{10**n:,.10g}") for n in range(low, high + 1)],
    )


def x_axis(values: Sequence[Any]) -> Axis:
    """A short list, such as of doubling sizes, is spaced evenly and labelled with its values."""
    if len(values) > 2 * _TICKS and all(
        type(v) in (int, float) and math.isfinite(v) for v in values
    ):
        is_whole = all(isinstance(value, int) for value in values)
        return _linear(values, min(values), max(values), is_whole)
    places = [at / max(len(values) - 1, 1) for at in range(len(values))]
    ticks = list(zip(places, map(str, values), strict=True))
    return Axis(places, ticks[:: math.ceil(len(ticks) / (2 * _TICKS))])


def y_axis(values: Sequence[float], from_zero: bool) -> Axis:
    if 0 < _WIDE_RATIO * min(values) < max(values):
        return _logarithmic(values)
    margin = max(values) / 200
    return _linear(values, 0 if from_zero else min(values) - margin, max(values) + margin)


@dataclass(frozen=True)
class Series:
    name: str
    number: int
    """It chooses the colour."""
    values: Sequence[float]

    @property
    def colour(self) -> str:
        return COLOURS[self.number % len(COLOURS)]


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    xs: Sequence[Any]
    series: Sequence[Series]
    from_zero: bool = True
    width: int = 560

    HEIGHT: ClassVar[int] = 240
    """Of the area within the axes."""

    def layout(self) -> tuple[Axis, Axis, list[list[tuple[float, float, Any, float]]]]:
        """Both axes, and for each series its points from left to right: places, then values."""
        x, count = x_axis(self.xs), len(self.xs)
        y = y_axis([value for each in self.series for value in each.values], self.from_zero)
        lines = [
            zip(x.places, y.places[at * count :], self.xs, each.values, strict=False)
            for at, each in enumerate(self.series)
        ]
        return x, y, [sorted(line, key=lambda point: point[0]) for line in lines]
