"""From nests on buffers in UB to `ascm` instructions, for a chip without vector registers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from ..analysis.expr import Expr
from ..analysis.formulas import COUNTER, PREVIOUS, READ, Access, Formula, rewritten, scalar
from ..analysis.nests import Nest
from ..dialects.diagnostics import InputError
from ..dialects.memory import name_of
from ..passes.emitter import Emitter
from ..targets.chips import BLOCK_BYTES, MAX_SHORT_STRIDE
from .ascm_axes import F32_LANES, Addresses, Axes, access_of, choose_axes
from .ascm_plan import MOST_CHUNKS_DOWN, Program
from .ascm_scratch import Scratch, last_readers, scope_of
from .ascm_splits import by_output, ungrouped
from .ascm_sweeps import Sweeper
from .ascm_writer import PlanWriter


class _Part(NamedTuple):
    nest: Nest
    addresses: Addresses
    axes: Axes


def _spare(part: _Part, readers: Mapping[SSAValue, Operation]) -> list[Access]:
    """The inputs whose elements are each read once, and then never again."""
    nest, addresses, axes = part
    roots = [addresses.root(each) for each in (*nest.reads, *map(access_of, nest.outputs))]
    return [
        access
        for access in nest.reads
        if readers.get(root := addresses.root(access)) is nest.op
        and roots.count(root) == 1
        and {each.loop for each in access.index if each.terms} == set(range(nest.rank))
        and (reach := addresses.reach(access, axes))
        and reach.block_stride == 1
    ]


def _directions(sweeper: Sweeper, part: _Part) -> Iterator[bool]:
    """Repeats run down short rows, if a stride can span them. The run may have to choose."""
    (nest, addresses, axes), indices, here = part, sweeper.emitter.indices, sweeper.here
    accesses = (*nest.reads, *map(access_of, nest.outputs))
    reaches = filter(None, (addresses.reach(each, axes) for each in accesses))
    excesses = [each.row_pitch_bytes - MAX_SHORT_STRIDE * BLOCK_BYTES for each in reaches]
    if not any(axes.rows in nest.reduced_by(each) for each in nest.outputs):
        excesses.append(addresses.extents[axes.lanes] - MOST_CHUNKS_DOWN * F32_LANES)
    excesses = [each for each in dict.fromkeys(excesses) if not indices.at_most(each, 0, here)]
    if addresses.most_trips[axes.rows] == 1 or any(
        indices.at_most(1, each, here) for each in excesses
    ):
        return iter([False])
    if not excesses:
        return iter([True])
    worst = reduce(lambda a, b: indices.maximum(a, b, here), excesses)
    return sweeper.branches(worst, "is_short")


class NestLowering:
    def __init__(self, emitter: Emitter, depth: int):
        self._emitter, self._depth, function = emitter, depth, emitter.indices.function
        self._scratches: dict[Operation, Scratch] = {}
        self._last_readers = last_readers(function)

    def finish(self) -> None:
        for scratch in self._scratches.values():
            scratch.shrink()

    def write(self, nests: Sequence[tuple[Nest, Sequence[Expr]]], end: Operation) -> None:
        """Each nest comes with the extents of its loops."""
        if (scope := scope_of(end)) not in self._scratches:
            self._scratches[scope] = Scratch(scope, self._depth)
        sweeper = Sweeper(self._emitter, end)
        for nest, extents in nests:
            end.location = nest.op.location
            parts = self._parts(nest, extents, end)
            for part in parts:
                spare = _spare(part, self._last_readers) if part is parts[-1] else []
                self._write_part(sweeper, part, spare, self._scratches[scope])

    def _parts(self, nest: Nest, extents: Sequence[Expr], here: Operation) -> list[_Part]:
        addresses = Addresses(self._emitter.indices, extents, here)
        reduced = {tuple(nest.reduced_by(each).items()) for each in nest.outputs}
        groups = [(loop, size) for each in reduced for loop, size in each if size]
        if groups and len(reduced) == 1:
            return self._parts(*ungrouped(nest, extents, *groups[0], self._emitter, here), here)
        if not groups and (axes := choose_axes(nest, addresses)):
            return [_Part(nest, addresses, axes)]
        if smaller := by_output(nest, addresses.root):
            return [part for each in smaller for part in self._parts(each, extents, here)]
        names = ", ".join(f"%{name_of(each.init)}" for each in nest.outputs)
        message = (
            f"can't lower this linalg op: no loop runs along adjacent elements of {names} in rows "
            f"that start on multiples of {BLOCK_BYTES} B, and the vector unit has no scatter"
        )
        raise InputError(nest.op, message)

    def _values(self, part: _Part, position: Mapping[int, Expr], here: Operation) -> list[Formula]:
        nest, addresses, axes = part
        previous = {each.key: access_of(each) for each in nest.outputs}

        def read(formula: Formula) -> Formula:
            if formula.name == PREVIOUS:
                formula = replace(formula, name=READ, detail=previous[formula.detail])
            if formula.name == READ and addresses.reach(formula.access, axes) is None:
                return addresses.gather(formula, axes, self._emitter)
            return formula

        def count(formula: Formula) -> Formula:
            if formula.name != COUNTER or formula.detail not in position:
                return formula
            return scalar(self._emitter.index(position[cast(int, formula.detail)], here), nest.op)

        values = [
            each.fold.term if each.fold and nest.reduced_by(each).keys() & set(axes) else each.value
            for each in nest.outputs
        ]
        return rewritten(rewritten(values, read), count)

    def _write_part(
        self, sweeper: Sweeper, part: _Part, spare: Sequence[Access], scratch: Scratch
    ) -> None:
        nest, addresses, axes = part
        with ExitStack() as loops:
            position = {
                loop: loops.enter_context(sweeper.loop(addresses.extents[loop], "i"))
                for loop in range(nest.rank)
                if loop not in axes
            }
            program = Program(nest, addresses, axes, self._values(part, position, sweeper.here))
            for is_down in _directions(sweeper, part):
                plan = program.plan(not is_down, spare)
                PlanWriter(sweeper, program, plan, position, scratch).write()
