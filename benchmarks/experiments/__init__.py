"""The published experiments rebuilt as kernels. Each module has `cases()`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from xasc.targets.chips import ASCEND_910B, ASCEND_950, Chip

CHIP_SUFFIXES = {"950": ASCEND_950, "a2": ASCEND_910B}
"""The names of experiments that ran on both chips end in these."""


def experiment_of(name: str) -> str:
    return name.split(".")[0]


def chip_in(name: str) -> Chip:
    return CHIP_SUFFIXES.get(experiment_of(name).split("_")[-1], ASCEND_950)


@dataclass(frozen=True)
class Case:
    name: str
    """`experiment.variant`, as in measurements.csv."""
    source: Callable[[], str]
    """The kernel, as MLIR."""
    passes: str = ""
    """What takes it to the instruction level."""
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    arguments: Mapping[str, float] = field(default_factory=dict)
