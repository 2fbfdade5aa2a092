"""What each core runs, as a graph in which all that repeats is held once.

A loop is unfolded once for each different set of outer values that its time depends on. Trips that
take the same steps become one node, and stretches of trips that recur become a `Repeat`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from xdsl.dialects import arith, cf, memref, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from ..analysis.structure import counter_of, is_defined_in
from ..dialects import asc, ascm
from ..dialects.diagnostics import InputError
from ..dialects.stock import is_on_tensors
from ..interpreter.numerics import Array
from ..targets.chips import VECTOR_CORES_PER_CUBE
from .operands import Lookup, numbers_of
from .results import VectorTimer
from .runs import Runs, sources_of

MAX_TRIPS = 2**24
"""Of all loops together, once those that repeat one another are left out."""
_LONGEST_PERIOD = 64

_STEPS = (
    asc.CopyInstruction,
    asc.MmadOp,
    asc.FillOp,
    asc.SignalOperation,
    asc.PipeBarrierOp,
    asc.VectorFunctionOp,
    ascm.Instruction,
    memref.LoadOp,
    memref.StoreOp,
)
_CONTROL = (scf.ForOp, scf.IfOp, scf.IndexSwitchOp, asc.LaunchOp, asc.VectorCoresOp)
_FREE = (
    arith.ConstantOp,
    asc.AllocOp,
    asc.AssumeOp,
    asc.BoundOp,
    asc.ViewOp,
    cf.AssertOp,
    memref.AllocOp,
    memref.AllocaOp,
    memref.DeallocOp,
    memref.DimOp,
    memref.GetGlobalOp,
    memref.CastOp,
    memref.SubviewOp,
    memref.CollapseShapeOp,
    memref.ExpandShapeOp,
    memref.ReinterpretCastOp,
)


@dataclass(frozen=True, eq=False)
class Node:
    """
    | kind     | numbers             | parts                  |
    |----------|---------------------|------------------------|
    | `step`   | see `numbers_of`    |                        |
    | `block`  | its scalar ops      | in order               |
    | `repeat` | times; trips in all | in order               |
    | `cores`  |                     | what each core runs    |
    """

    kind: Literal["step", "block", "repeat", "cores"]
    op: Operation
    numbers: tuple[int, ...]
    parts: tuple["Node", ...] = ()

    @property
    def trips(self) -> int:
        return self.numbers[1] if self.kind == "repeat" else 1


def node_counts(root: Node) -> Counter[Node]:
    """How often each node runs, on all cores together."""
    order: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in order:
            for part in node.parts:
                visit(part)
            order[node] = None

    visit(root)
    counts = Counter({root: 1})
    for node in reversed(order):
        times = counts[node] * (node.numbers[0] if node.kind == "repeat" else 1)
        for part in node.parts:
            counts[part] += times
    return counts


def distinct_rows(columns: Sequence[Any], count: int) -> tuple[Array, Array]:
    """The first of each set of equal rows, and the set that each row is in."""
    key, size = np.zeros(count, np.int64), 1
    for column in columns:
        if np.ndim(column) and column.min() != column.max():
            values, codes = np.unique(column, return_inverse=True)
            if size * len(values) >= 2**62:
                key, size = np.unique(key, return_inverse=True)[1], count
            key, size = key * len(values) + codes, size * len(values)
    _, firsts, sets = np.unique(key, return_index=True, return_inverse=True)
    return firsts, sets


def _recurrence(items: Sequence[int], start: int) -> tuple[int, int]:
    """The period and the times of the longest stretch from `start` that repeats itself."""
    best_period, best_times = 1, 1
    for period in range(1, min(_LONGEST_PERIOD, (len(items) - start) // 2) + 1):
        is_covered = period % best_period == 0 and period < best_period * best_times
        if items[start + period] == items[start] and not is_covered:
            pattern, end = items[start : start + period], start + period
            while items[end : end + period] == pattern:
                end += period
            if end - start > max(best_period * best_times, period):
                best_period, best_times = period, (end - start) // period
    return best_period, best_times


def _is_scalar(op: Operation) -> bool:
    return op.dialect_name() in ("arith", "math", "affine") and not (
        op.regions or is_on_tensors(op)
    )


def verify_level(block: Block) -> None:
    for op in block.ops:
        if isinstance(op, _CONTROL):
            for region in op.regions:
                verify_level(region.first_block or Block())
        elif not (isinstance(op, _STEPS + _FREE) or _is_scalar(op) or op.has_trait(IsTerminator)):
            if op.dialect_name() in ("scf", "func"):
                raise InputError(op, f"the timing model can't follow {op.name}")
            message = f"the timing model reads instructions, and {op.name} is none"
            raise InputError(op, f"{message}; compile first, with -p asc-compile or sve-compile")


def check_followed_trips(loop: scf.ForOp, trips: int) -> None:
    if trips > MAX_TRIPS:
        message = f"the timing model follows at most {MAX_TRIPS:,} trips"
        raise InputError(loop, f"{message}, not counting loops that repeat one another")


class Tracer:
    def __init__(self, vector_models: Mapping[Operation, VectorTimer]):
        self._vector_models = vector_models
        self._nodes: list[Node] = []
        self._ids: dict[tuple[Any, ...], int] = {}
        self._trips = 0
        self._outer_values, self._folded = cache(self._find_outer_values), cache(self._fold)

    def trace(self, runs: Runs) -> Node:
        self._trips = 0
        return self._nodes[int(self._block(runs)[0])]

    def _id(self, kind: Any, op: Operation, numbers: Sequence[int], parts: Sequence[int]) -> int:
        if (key := (kind, op, tuple(numbers), tuple(parts))) not in self._ids:
            self._ids[key] = len(self._nodes)
            self._nodes.append(Node(kind, op, key[2], tuple(self._nodes[part] for part in parts)))
        return self._ids[key]

    def _numbers(self, op: Operation, value: Lookup) -> tuple[Any, ...]:
        if op in self._vector_models:
            return tuple(map(value, self._vector_models[op].inputs))
        return numbers_of(op, value)

    def _find_outer_values(self, loop: scf.ForOp) -> list[SSAValue]:
        asked: list[SSAValue] = []

        def ask(value: SSAValue) -> Any:
            asked.append(value)
            return np.int64(1)

        for op in _walk(loop):
            if isinstance(op, scf.ForOp):
                asked.append(counter_of(op))
            elif isinstance(op, _CONTROL):
                asked += op.operands
            else:
                self._numbers(op, ask)
        return [value for value in sources_of(asked, loop) if not is_defined_in(value, loop)]

    def _block(self, runs: Runs) -> Array:
        """The id of the node of each run."""
        owner = runs.block.parent_op()
        assert owner is not None
        timed = [op for op in runs.block.ops if isinstance(op, _STEPS + _CONTROL)]
        columns = [runs.each(self._op(runs, op)) for op in timed]
        arithmetic = sum(_is_scalar(op) and not isinstance(op, _FREE) for op in runs.block.ops)
        # A trip also counts and jumps, and a branch jumps.
        scalar_ops = arithmetic + isinstance(owner, scf.ForOp) * 2 + isinstance(owner, scf.IfOp)
        firsts, sets = distinct_rows(columns, runs.count)
        rows = ([int(each[row]) for each in columns if each[row] >= 0] for row in firsts)
        return np.array([self._id("block", owner, [scalar_ops], row) for row in rows])[sets]

    def _op(self, runs: Runs, op: Operation) -> Any:
        if isinstance(op, scf.ForOp):
            return self._loop(runs, op)
        if isinstance(op, scf.IfOp | scf.IndexSwitchOp):
            ids = np.full(runs.count, -1)
            for arm in runs.arms(op):
                ids[arm.rows] = self._block(arm)
            return ids
        if isinstance(op, asc.LaunchOp | asc.VectorCoresOp):
            counts = core_counts(runs, op)
            ids = self._block(runs.cores(op, counts)) if counts.any() else counts[:0]
            each_run = np.split(ids, np.cumsum(counts)[:-1])
            return np.array([self._id("cores", op, (), cores.tolist()) for cores in each_run])
        columns = self._numbers(op, runs.__getitem__)
        if not any(map(np.ndim, columns)):
            return self._id("step", op, list(map(int, columns)), ())
        firsts, sets = distinct_rows(columns, runs.count)
        rows = zip(*(runs.each(column)[firsts].tolist() for column in columns), strict=True)
        return np.array([self._id("step", op, list(map(int, row)), ()) for row in rows])[sets]

    def _loop(self, runs: Runs, loop: scf.ForOp) -> Array:
        firsts, sets = distinct_rows(
            [runs[value] for value in self._outer_values(loop)], runs.count
        )
        counts = np.zeros(runs.count, np.int64)
        counts[firsts] = runs.trip_counts(loop)[firsts]
        self._trips += sum(counts[firsts].tolist())
        check_followed_trips(loop, self._trips)
        trips = np.concatenate([counts[:0], *(self._block(r) for r, _ in runs.trips(loop, counts))])
        starts = np.cumsum(counts) - counts
        each_run = (tuple(trips[starts[row] :][: counts[row]].tolist()) for row in firsts)
        blocks = [self._id("block", loop, [0], self._folded(loop, ids)) for ids in each_run]
        return np.array(blocks)[sets]

    def _fold(self, loop: scf.ForOp, items: Sequence[int]) -> list[int]:
        """A fold can bring out a longer period, as of rows that each end in a shorter tile.
        A long period may hold shorter ones."""
        folded, start = list[int](), 0
        while start < len(items):
            period, times = _recurrence(items, start)
            pattern = items[start : start + period]
            trips = times * sum(self._nodes[each].trips for each in pattern)
            if times > 1:
                pattern = [self._id("repeat", loop, (times, trips), self._fold(loop, pattern))]
            folded += pattern
            start += period * times
        return self._fold(loop, folded) if len(folded) < len(items) else folded


def _walk(op: Operation) -> Iterator[Operation]:
    yield op
    for region in op.regions if isinstance(op, _CONTROL) else ():
        for inner in region.ops if region.blocks else ():
            yield from _walk(inner)


def core_counts(runs: Runs, op: asc.LaunchOp | asc.VectorCoresOp) -> Array:
    if isinstance(op, asc.VectorCoresOp):
        return runs.each(np.int64(VECTOR_CORES_PER_CUBE))
    chip, counts = asc.chip_of(op), runs.each(runs[op.count])
    kind, most = ("cube", chip.cube_cores) if op.cube else ("vector", chip.vector_cores)
    for count in (counts.min(), counts.max()):
        if not 0 <= count <= most:
            raise InputError(
                op, f"this launches {count} cores, and the chip has {most} {kind} cores"
            )
    return counts
