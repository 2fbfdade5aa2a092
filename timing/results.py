"""What the models report. Every figure here is modelled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from xdsl.ir import Operation, SSAValue


@dataclass(frozen=True)
class VectorTime:
    """One call of a vector function."""

    cycles: float
    instructions: int
    op_cycles: Mapping[Operation, float]
    """The cycles, shared out over the ops that cause them."""
    lost_cycles: Mapping[str, float]
    """To `banks`, `barriers`, `spills` and `software loops`; or without registers to `banks`,
    `barriers` and `scalar issue`."""
    bank_reads: Sequence[int]
    bank_writes: Sequence[int]
    """In blocks, for each bank of UB."""
    peak_cycles: float
    """What its instructions need of their busiest port or unit, with no waits and no spills."""
    find_limit: Callable[[], str]
    issue_cycles: float = 0
    """What the core's scalar unit spends on it, if it queues the instructions one by one."""
    stall_cycles: float | None = None
    """From its start until the last of them is queued, if they are more than the queue holds."""

    @property
    def limit(self) -> str:
        """What holds it back most, to follow the words "bound by"."""
        return self.find_limit()


class VectorTimer(Protocol):
    """The model of one vector function."""

    @property
    def inputs(self) -> tuple[SSAValue, ...]:
        """The integers and buffers on which its time depends."""
        ...

    def time(self, values: tuple[int, ...]) -> VectorTime: ...


@dataclass(frozen=True)
class Span:
    """One instruction on its pipe, or on the pipe `repeat` trips that were not followed singly."""

    core: str
    """Such as `vector 3`, `cube 0` or `cube 0, vector 1`."""
    pipe: str
    start_cycles: float
    end_cycles: float
    op: Operation
    detail: str


@dataclass(frozen=True)
class Cost:
    """What all runs of one op take of a pipe, as a mean over the cores."""

    op: Operation
    pipe: str
    cycles: float


@dataclass(frozen=True)
class Limit:
    """A peak of the chip, and the share of it that the kernel reaches."""

    name: str
    share: float


@dataclass(frozen=True)
class Timing:
    cycles: float
    clock_mhz: float
    busy_cycles: Mapping[str, float]
    """By pipe, as a mean over the cores. If there are cube cores, the `s` and `mte2` of vector
    cores are `aiv_s` and `aiv_mte2`."""
    limits: Sequence[Limit]
    """Greatest first: `cube`, `vector`, `HBM` and `L2`, of those that it uses."""
    bound: str
    """One sentence."""
    costs: Sequence[Cost]
    """Greatest first."""
    vector_calls: Sequence[tuple[Operation, VectorTime, int]]
    """Each different call of a vector function, and how often all cores together make it."""
    gm_bytes: int
    hbm_bytes: float
    spans: Sequence[Span]
    """Of the core that ends last in each launch, if they were asked for."""

    @property
    def time_us(self) -> float:
        return self.cycles / self.clock_mhz

    @property
    def busy_us(self) -> dict[str, float]:
        return {pipe: cycles / self.clock_mhz for pipe, cycles in self.busy_cycles.items()}
