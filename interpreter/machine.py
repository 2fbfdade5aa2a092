"""The state of one run: memory, open loops, counts, and where each poison came from."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from time import thread_time
from typing import Any, NoReturn

import numpy as np
from xdsl.ir import Block, Operation

from ..dialects.diagnostics import Diagnostic, Position
from ..targets.chips import BLOCK_BYTES, Chip
from .cores import Core, Counters, Work
from .hazards import Hazards, Races
from .memory import Buffer, Memory, Touch
from .numerics import Array
from .plans import EngineUse, Place, Plan, ReplanError
from .races import Histories
from .threads import Threads
from .values import POISON_DTYPE, UNTRACED

SECOND_UB = "second ub"


class FaultError(Exception):
    """The kernel did something after which running on means nothing."""

    def __init__(self, finding: Diagnostic):
        super().__init__(str(finding))
        self.finding = finding


class UntracedError(Exception):
    """Only a run in the reference engine can tell where this poison came from."""


@dataclass(slots=True)
class Trip:
    """The current trip of an open loop. `counter` is an array while trips run together."""

    loop: Operation
    counter: Any
    first_access: int
    counters: Counters | None = None
    """Those of the loops around it, and its own, when last asked for."""


def counters_of(trips: list[Trip]) -> Counters:
    """All the work of a trip shares one list, since a run keeps that of each piece of work."""
    if not trips:
        return []
    trip = trips[-1]
    if trip.counters is None or trip.counters[-1][1] is not trip.counter:
        trip.counters = [*counters_of(trips[:-1]), (trip.loop, trip.counter)]
    return trip.counters


@dataclass(frozen=True)
class Origin:
    """The access at which undefined data entered the computation."""

    op: Operation
    rule: str
    cause: str


@dataclass
class Batch:
    """Trips that run together. Their effects wait until they are known not to interfere."""

    trips: int
    span: int
    """How many of them one trip of the loop last entered stands for."""
    open_trips: list[Trip] = field(default_factory=list[Trip])
    effects: list[Callable[[], None]] = field(default_factory=list[Callable[[], None]])
    touches: list[Touch] = field(default_factory=list[Touch])


def in_trips(counters: list[tuple[Operation, Any]], row: int = 0) -> str:
    named: list[str] = []
    for loop, values in counters:
        name = loop.regions[0].block.args[0].name_hint or "i"
        named.append(f"%{name} = {values.flat[row % values.size]}")
    return f" (at {', '.join(named)})" if named else ""


class Machine:
    def __init__(
        self, chip: Chip, used_bytes: Mapping[str, int], sanitize: bool, races: Races | None = None
    ):
        self.chip, self.sanitize = chip, sanitize
        self.spaces = {
            name: Memory(max(chip.spaces[name].size_bytes, used), used)
            for name, used in used_bytes.items()
        }
        self.globals: dict[Operation, Buffer] = {}
        self.accesses: list[Operation | None] = [None]
        """The op of each access so far, by number."""
        self._op_numbers: dict[Operation, int] = {}
        self.trips: list[Trip] = []
        self.batch: Batch | None = None
        self.touches: list[Touch] | None = None
        """Those of the running copy or vector function."""
        self.core = Core(chip.pipes)
        self.work: list[Work] = []
        """All that the pipes have run so far. It is numbered from 1."""
        self.may_batch, self.plan, self.native_calls = True, Plan(), 0
        self._native_cores: list[tuple[range, Place]] = []
        self.engine_uses: dict[Operation, EngineUse] = {}
        self.hazards = Hazards(self.accesses, races or {})
        self.unfenced: Histories = {}
        """What the `ascm` instructions since the last barrier have touched."""
        self.sound_bits: dict[Memory, tuple[Array, Array]] = {}
        """For each byte of a mask: its bits that are not poison, and the access that wrote them."""
        self.block_runs: Counter[Block] = Counter()
        self.bank_conflict_cycles = 0
        self.copy_calls = self.copy_bursts = 0
        self.call_depth = 0
        self._origin_starts: list[int] = []
        self._origins: list[Callable[[int], Origin]] = []
        self.origin_count = 0
        self.threads = Threads()
        self.repeat: Callable[[Plan], object] = lambda _: None
        """Runs the same kernel on the same arguments, on another machine."""

    def number_access(self, op: Operation) -> int:
        self.accesses.append(op)
        return len(self.accesses) - 1

    def number_op(self, op: Operation) -> int:
        """One number for all its accesses, where their order does not matter."""
        if op not in self._op_numbers:
            self._op_numbers[op] = self.number_access(op)
        return self._op_numbers[op]

    def number_core(self, place: Place, ops: Collection[Operation]) -> int:
        """The first of the numbers under which native code stores, one for each op."""
        first = len(self.accesses)
        self.accesses += ops
        self._native_cores.append((range(first, len(self.accesses)), place))
        return first

    def native_core_of(self, access: int) -> Place | None:
        return next((place for numbers, place in self._native_cores if access in numbers), None)

    def check_patience(self) -> None:
        if (deadline := self.plan.deadline_seconds) is not None and thread_time() > deadline:
            raise ReplanError(replace(self.plan, is_native=True, deadline_seconds=None))

    def count_copy(self, bursts: int, calls: int = 1) -> None:
        self.copy_calls, self.copy_bursts = self.copy_calls + calls, self.copy_bursts + bursts

    def commit(self, effect: Callable[[], None]) -> None:
        if self.batch is None:
            effect()
        else:
            self.batch.effects.append(effect)

    def touch(self, touch: Touch) -> None:
        """Note what an access reaches within its buffer."""
        if self.batch is not None:
            self.batch.touches.append(touch)
            if self.touches is not None:
                self.commit(partial(self.touches.append, touch))
        elif self.touches is not None:
            self.touches.append(touch)

    def share(self, op: Operation, buffer: Buffer, place: Any, is_store: bool) -> None:
        """Within an `sve.threads` loop, no other trip may have written these bytes, nor read them
        if this is a store."""
        threads = self.threads
        if threads.loop is None or not (clash := threads.touch(buffer.memory, place, is_store)):
            return
        counter = next(trip.counter for trip in self.trips if trip.loop is threads.loop)
        rival = in_trips([(threads.loop, counter - (threads.trip - clash.trip) * threads.step)])
        line = self.line_of_access(buffer.memory.writer_at(clash.byte))
        own = f"{op.name} {'writes' if is_store else 'reads'}"
        other = f"on line {line} another trip{rival} writes"
        other = other if clash.was_store else f"another trip{rival} reads"
        byte = f"byte {clash.byte - buffer.start_bytes:,} of %{buffer.name}"
        self.fault(op, "thread-race", f"{other} {byte}, which this {own}")

    def space(self, name: str) -> Memory:
        if name == SECOND_UB and name not in self.spaces:
            first = self.spaces["ub"]
            self.spaces[name] = Memory(len(first.data), first.tracked_bytes - BLOCK_BYTES)
        return self.spaces[name]

    def on_second_core(self, buffer: Buffer) -> Buffer:
        """The same place in the UB of a cube core's second vector core."""
        twin = copy(buffer)
        twin.memory = self.space(SECOND_UB)
        return twin

    def is_on_chip(self, buffer: Buffer) -> bool:
        return buffer.memory in self.spaces.values()

    def fault(self, op: Operation, rule: str, message: str) -> NoReturn:
        trips = in_trips([(trip.loop, trip.counter) for trip in self.trips])
        raise FaultError(Diagnostic.at(op, "error", rule, message + trips))

    def new_poison(
        self, op: Operation, rule: str, bad: Array, cause: Callable[[int], str]
    ) -> Array:
        """Poison for the `bad` entries. `cause` describes the first of a row, by its flat index.

        Nothing is put into words until some of it reaches a result.
        """
        row_length, rows = bad.shape[-1], bad.size // bad.shape[-1]
        counters = [(trip.loop, trip.counter) for trip in self.trips]

        def describe(row: int) -> Origin:
            first = row * row_length + int(bad.reshape(rows, row_length)[row].argmax())
            return Origin(op, rule, cause(first) + in_trips(counters, row))

        numbers = UNTRACED - 1 - self.origin_count - np.arange(rows, dtype=POISON_DTYPE)
        self._origin_starts.append(self.origin_count)
        self._origins.append(describe)
        self.origin_count += rows
        return bad * numbers.reshape(*bad.shape[:-1], 1)

    def count_origins(self, total: int, describe: Callable[[int], Origin]) -> None:
        """Native code has let poison in until there are so many. `describe` takes one's number."""
        if total > (start := self.origin_count):
            self._origin_starts.append(start)
            self._origins.append(lambda row: describe(start + row))
            self.origin_count = total

    def origin(self, poison: int) -> Origin:
        if poison == UNTRACED:
            raise UntracedError
        number = UNTRACED - 1 - poison
        entry = bisect_right(self._origin_starts, number) - 1
        return self._origins[entry](number - self._origin_starts[entry])

    def poison_finding(self, poison: int, effect: str) -> Diagnostic:
        origin = self.origin(poison)
        return Diagnostic.at(origin.op, "error", origin.rule, f"{origin.cause}, and {effect}")

    def line_of_access(self, number: int) -> int:
        op = self.accesses[number]
        return 0 if op is None else Position.of(op).line
