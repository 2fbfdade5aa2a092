"""Which engine runs which part of one attempt at a run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from xdsl.ir import Operation

EngineName = Literal["auto", "reference", "native"]


class Place(NamedTuple):
    """One core in one call of native code. The calls of a run are numbered in order."""

    call: int
    core: int


class Spread(NamedTuple):
    jobs: int
    map: Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
    """As the built-in, in processes that are forked when it is called."""


@dataclass(frozen=True)
class Plan:
    is_native: bool = False
    """Whether native code runs all that it covers, but for what follows."""
    declined: frozenset[Operation] = frozenset()
    """The launches, or the function, that native code has given up."""
    traced: Place | None = None
    """A core that the reference engine runs, to find where its poison comes from."""
    suspect: tuple[Place, int] | None = None
    """A core that native code gave up, and how much work it had started by then."""
    deadline_seconds: float | None = None
    """The thread's time at which compiling would have been cheaper."""
    spread: Spread | None = None
    rival: int | None = None
    """The reference engine runs the cores from this one to the suspect, which raced with some."""
    watched_origin: int | None = None
    """Native `sve` code stops where poison comes in for this time, to describe it."""


class ReplanError(Exception):
    """The run must start again."""

    def __init__(self, plan: Plan):
        super().__init__()
        self.plan = plan


@dataclass
class EngineUse:
    """The calls of one launch, or of a function that has none."""

    native: int = 0
    replayed: int = 0
    """Given up by native code, and run by the reference engine."""
    reference: int = 0
    not_covered: str | None = None
    """What keeps it from being compiled."""
    traced: int = 0
    """Of the native calls: those that were repeated to find where some poison came from."""
