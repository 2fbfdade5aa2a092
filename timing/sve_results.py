"""What the model of the A64FX reports. All of it is modelled, for one core that always hits L1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..dialects.diagnostics import Position
from .results import Timing

MOST_DOUBT = 0.01
"""With more, a report says that it can't tell how often the code runs."""
ASSUMPTIONS = "Modelled by llvm-mca for one core; it assumes that every load hits L1."
BLOCKING_CAVEAT = f"{ASSUMPTIONS} So it can't judge the sizes of cache blocks and tiles."


class _AgainstPeak:
    cycles: float
    eco_cycles: float
    peak_cycles: float

    @property
    def share_of_peak(self) -> float | None:
        """None if it has no products."""
        return self.peak_cycles / self.cycles if self.peak_cycles else None

    @property
    def eco_share_of_peak(self) -> float | None:
        """Of the peak of one pipe."""
        return 2 * self.peak_cycles / self.eco_cycles if self.peak_cycles else None


@dataclass(frozen=True)
class LoopTime(_AgainstPeak):
    """All copies that GCC made of one loop, without the loops inside them."""

    position: Position
    c_line: int
    """In the output of `-t sve-c` for this function."""
    is_innermost: bool
    trips: float
    """Of all its runs together."""
    cycles: float
    eco_cycles: float
    peak_cycles: float
    """What its products' multiply-adds on live lanes need of two pipes."""
    vector_cycles: float
    """The busy time of both vector pipes together."""
    instructions: float
    spills: Mapping[str, float]
    """Saves and reloads in a trip, of `vector`, `predicate` and `scalar` registers."""
    bound: str

    @property
    def cycles_per_trip(self) -> float:
        return self.cycles / self.trips

    @property
    def eco_cycles_per_trip(self) -> float:
        return self.eco_cycles / self.trips


@dataclass(frozen=True)
class SveTiming(Timing, _AgainstPeak):
    """`gm_bytes` are those of the arguments and results, each counted once."""

    eco_cycles: float
    multiply_adds: float
    """Of its products."""
    counts_source: bool
    """Whether those are the source's. Else they are all that it makes on live lanes."""
    peak_cycles: float
    peak_types: Sequence[str]
    """Of the factors, as the instructions take them."""
    memory_cycles: float
    """What `gm_bytes` take on one core's path to L2. `cycles` does not include it."""
    loops: Sequence[LoopTime]
    """Costliest first. The code outside all loops is one with a single trip."""
    calls: Mapping[str, float]
    """How often it calls each function. Their time is not included."""
    doubt: float
    """The share of its instructions of which it is not known how often they run."""
