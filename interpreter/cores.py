"""The state of a core's pipes, and of the launch that it belongs to."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from xdsl.ir import Operation

from .races import Histories, Reach

Clock: TypeAlias = dict[str, int]
"""For each pipe: the number of its last work that is known to be complete, with all before it."""

Flag: TypeAlias = tuple[str, str, int]
Counters: TypeAlias = list[tuple[Operation, Any]]
"""The loops around some work, each with its counter."""


class Work(NamedTuple):
    op: Operation
    pipe: str
    counters: Counters


class Step(NamedTuple):
    """An entry in the queue of a pipe. It can't run until `awaited`, if any, is set."""

    work: Work
    run: Callable[[Work], None]
    awaited: Flag | None = None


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
        self.held: dict[str, deque[Step]] = {}
        """The queue of each pipe that waits for a flag."""
        self.raised: dict[Flag, deque[tuple[Work, Clock]]] = {}
        self.last_use: dict[Flag, tuple[Work, int]] = {}
        """The set that a flag's last wait took, and the number of that wait."""
        self.histories: Histories = {}

    def learn(self, pipe: str, known: Clock) -> None:
        clock = self.clocks[pipe]
        for other, number in known.items():
            clock[other] = max(clock[other], number)
