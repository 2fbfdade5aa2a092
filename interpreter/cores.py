"""The state of a core's pipes, and of the launch that it belongs to.

A cube core and its two vector cores count as one core here, with three *units*. The names of the
vector cores' pipes then start with their unit, as in `aiv0.mte3`.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from xdsl.ir import Operation

from .races import Histories, Reach

Clock: TypeAlias = dict[str, int]
"""For each pipe: the number of its last work that is known to be complete, with all before it."""

Counters: TypeAlias = list[tuple[Operation, Any]]
"""The loops around some work, each with its counter."""

VECTOR_UNITS = ("aiv0.", "aiv1.")


def unit_of(pipe: str) -> str:
    return pipe[: pipe.find(".") + 1]


class Work(NamedTuple):
    op: Operation
    pipe: str
    counters: Counters


def _nothing() -> None:
    return None


class Step(NamedTuple):
    """An entry in the queue of a pipe. It can't run while `lacks` names something."""

    work: Work
    run: Callable[[Work], None]
    lacks: Callable[[], str | None] = _nothing


class Taken(NamedTuple):
    """A set, and the wait that took it."""

    set_by: Work
    wait: Work
    number: int


@dataclass
class Flag:
    name: str
    capacity: int
    """How many sets it can hold."""
    raised: deque[tuple[Work, Clock]] = field(default_factory=deque[tuple[Work, Clock]])
    taken: list[Taken] = field(default_factory=list[Taken])
    """The last few."""


@dataclass(eq=False)
class Flip:
    """A change of the unit flags of some stretches of L0C."""

    is_full: bool
    work: Work
    known: Clock


@dataclass
class Launch:
    finished: Histories = field(default_factory=Histories)
    """What the cores that have run so far did to global memory."""
    running: list[Reach] = field(default_factory=list[Reach])


class Core:
    def __init__(self, pipes: Sequence[str], launch: Launch | None = None):
        self.launch = launch
        self.started: Clock = dict.fromkeys(pipes, 0)
        self.clocks = {pipe: self.started.copy() for pipe in pipes}
        self.is_mixed, self.unit = any(map(unit_of, pipes)), ""
        """The unit whose code is being issued."""
        self.held: dict[str, deque[Step]] = {}
        """The queue of each pipe that waits."""
        self.flags: dict[str, Flag] = {}
        self.unit_flags: dict[int, Flip] = {}
        """For each stretch of L0C whose bit has flipped: the last flip."""
        self.histories: Histories = {}

    @property
    def own_pipes(self) -> list[str]:
        return [pipe for pipe in self.clocks if unit_of(pipe) == self.unit]

    def flag(self, name: str, capacity: int = 1) -> Flag:
        return self.flags.get(name) or self.flags.setdefault(name, Flag(name, capacity))

    def after(self, pipe: str) -> Clock:
        """What is known once all work that the pipe has started is complete."""
        return self.clocks[pipe] | {pipe: self.started[pipe]}

    def learn(self, pipe: str, known: Clock) -> None:
        clock = self.clocks[pipe]
        for other, number in known.items():
            if number > clock[other]:
                clock[other] = number
