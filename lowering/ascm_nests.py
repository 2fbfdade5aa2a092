"""From nests on buffers in UB to `ascm` instructions, for a chip without vector registers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from typing import cast

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import MemRefType, UnitAttr, i8
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ..analysis.buffers import place_buffers
from ..analysis.expr import Expr
from ..analysis.formulas import COUNTER, PREVIOUS, READ, Access, Formula, rewritten, scalar
from ..analysis.lifetimes import loops_around
from ..analysis.nests import Nest
from ..analysis.structure import ancestors, function_around
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import SCRATCH_ATTR, UnifiedBufferAttr, name_of
from ..passes.emitter import Emitter, insert_before
from ..targets.chips import BLOCK_BYTES, KIB, MAX_SHORT_STRIDE
from .ascm_axes import Addresses, Axes, access_of, choose_axes
from .ascm_plan import MOST_CHUNKS_DOWN, Program
from .ascm_steps import check_types
from .ascm_sweeps import Sweeper
from .ascm_writer import PlanWriter

LEAST_SCRATCH_BYTES = 16 * KIB
"""What the sizes of tiles must leave of UB for temporaries, on a chip without registers."""
GOOD_SCRATCH_BYTES = 64 * KIB
"""More would hardly make instructions longer."""


def _users(buffer: SSAValue) -> Iterator[Operation]:
    for user in (use.operation for use in buffer.uses):
        if isinstance(user, memref.SubviewOp | memref.CastOp):
            yield from _users(user.results[0])
        elif not isinstance(user, memref.DimOp):
            yield user


def _scope_of(op: Operation) -> asc.LaunchOp | func.FuncOp:
    return next(each for each in ancestors(op) if isinstance(each, asc.LaunchOp | func.FuncOp))


def _scratch_type(size_bytes: int) -> MemRefType:
    return MemRefType(i8, [size_bytes], memory_space=UnifiedBufferAttr())


class Scratch:
    """One buffer for the temporaries of all vector functions of a launch."""

    def __init__(self, scope: asc.LaunchOp | func.FuncOp, depth: int):
        function = scope if isinstance(scope, func.FuncOp) else function_around(scope)
        taken_bytes = 0
        for each in place_buffers(function):
            owner = each.buffer.owner
            launch = _scope_of(owner) if isinstance(owner, Operation) else function
            if each.space == "ub" and launch in (scope, function):
                copies = (op for op in _users(each.buffer) if isinstance(op, asc.CopyOperation))
                will_rotate = each.slots == 1 and any(map(loops_around, copies))
                taken_bytes += each.size_bytes * (depth if will_rotate else 1)
        left_bytes = asc.chip_of(function).spaces["ub"].usable_bytes - taken_bytes
        self.budget_bytes = min(max(left_bytes, LEAST_SCRATCH_BYTES), GOOD_SCRATCH_BYTES)
        self.used_bytes = 0
        self.alloc = asc.AllocOp([], _scratch_type(self.budget_bytes))
        self.alloc.attributes[SCRATCH_ATTR] = UnitAttr()
        insert_before(next(iter(scope.body.block.ops)), self.alloc, "scratch")

    def shrink(self) -> None:
        size_bytes = max(self.used_bytes, BLOCK_BYTES)
        Rewriter.replace_value_with_new_type(self.alloc.buffer, _scratch_type(size_bytes))


class NestLowering:
    def __init__(self, emitter: Emitter, depth: int):
        self._emitter, self._depth, function = emitter, depth, emitter.indices.function
        self._scratches: dict[Operation, Scratch] = {}
        order = {op: position for position, op in enumerate(function.walk())}
        self._last_readers: dict[SSAValue, Operation] = {}
        """Where it may overwrite the buffer: nothing reads that later, or copies it out."""
        for alloc in (op for op in order if isinstance(op, asc.AllocOp)):
            users = sorted(_users(alloc.buffer), key=order.__getitem__)
            copies = (op for op in users if isinstance(op, asc.CopyOperation))
            is_own = all(op.source is not alloc.buffer for op in copies)
            if users and is_own and loops_around(users[-1]) == loops_around(alloc):
                self._last_readers[alloc.buffer] = users[-1]

    def finish(self) -> None:
        for scratch in self._scratches.values():
            scratch.shrink()

    def write(self, nests: Sequence[tuple[Nest, Sequence[Expr]]], end: Operation) -> None:
        """Each nest comes with the extents of its loops."""
        if (scope := _scope_of(end)) not in self._scratches:
            self._scratches[scope] = Scratch(scope, self._depth)
        sweeper = Sweeper(self._emitter, end)
        for nest, extents in nests:
            check_types(nest.values, asc.chip_of(end).name)
            end.location = nest.op.location
            addresses = Addresses(self._emitter.indices, extents, end)
            if (axes := choose_axes(nest, addresses)) is None:
                names = ", ".join(f"%{name_of(each.init)}" for each in nest.outputs)
                message = f"no loop runs along adjacent elements of {names} in rows that start on"
                message += f" multiples of {BLOCK_BYTES} B, and the vector unit has no scatter"
                raise InputError(nest.op, f"can't lower this linalg op: {message}")
            with ExitStack() as loops:
                position = {
                    loop: loops.enter_context(sweeper.loop(extents[loop], "i"))
                    for loop in range(nest.rank)
                    if loop not in axes
                }
                self._write_nest(sweeper, nest, addresses, axes, position, self._scratches[scope])

    def _values(
        self,
        nest: Nest,
        addresses: Addresses,
        axes: Axes,
        position: Mapping[int, Expr],
        here: Operation,
    ) -> list[Formula]:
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

    def _spare(self, nest: Nest, addresses: Addresses, axes: Axes) -> list[Access]:
        """The inputs whose elements are each read once, and then never again."""
        roots = [addresses.root(each) for each in (*nest.reads, *map(access_of, nest.outputs))]
        return [
            access
            for access in nest.reads
            if self._last_readers.get(root := addresses.root(access)) is nest.op
            and roots.count(root) == 1
            and {each.loop for each in access.index if each.terms} == set(range(nest.rank))
            and (reach := addresses.reach(access, axes))
            and reach.block_stride == 1
        ]

    def _write_nest(
        self,
        sweeper: Sweeper,
        nest: Nest,
        addresses: Addresses,
        axes: Axes,
        position: Mapping[int, Expr],
        scratch: Scratch,
    ) -> None:
        values = self._values(nest, addresses, axes, position, sweeper.here)
        program, spare = Program(nest, addresses, axes, values), self._spare(nest, addresses, axes)
        for is_down in self._directions(sweeper, nest, addresses, axes):
            writer = PlanWriter(
                sweeper,
                addresses,
                program,
                program.plan(not is_down, spare),
                position,
                scratch.alloc.buffer,
                scratch.budget_bytes,
            )
            writer.write()
            scratch.used_bytes = max(scratch.used_bytes, writer.used_bytes)

    def _directions(
        self, sweeper: Sweeper, nest: Nest, addresses: Addresses, axes: Axes
    ) -> Iterator[bool]:
        """Repeats run down short rows, if a stride can span them. The run may have to choose."""
        indices, here = self._emitter.indices, sweeper.here
        accesses = (*nest.reads, *map(access_of, nest.outputs))
        reaches = filter(None, (addresses.reach(each, axes) for each in accesses))
        excesses = [each.row_pitch_bytes - MAX_SHORT_STRIDE * BLOCK_BYTES for each in reaches]
        if not any(axes.rows in nest.reduced_by(each) for each in nest.outputs):
            excesses.append(addresses.extents[axes.lanes] - MOST_CHUNKS_DOWN * 64)
        excesses = [each for each in dict.fromkeys(excesses) if not indices.at_most(each, 0, here)]
        if addresses.most_trips[axes.rows] == 1 or any(
            indices.at_most(1, each, here) for each in excesses
        ):
            return iter([False])
        if not excesses:
            return iter([True])
        worst = reduce(lambda a, b: indices.maximum(a, b, here), excesses)
        return sweeper.branches(worst, "is_short")
