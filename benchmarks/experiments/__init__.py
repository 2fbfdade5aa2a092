"""The published experiments on Ascend 950, rebuilt as kernels. Each module has `cases()`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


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
