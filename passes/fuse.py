"""`asc-fuse`: join the `linalg.generic` ops of a chain, so that values pass through registers.

    %d = x - max;  %e = exp(%d);  %s = sum(%e);  %y = %e / %s

becomes

    %e, %s = exp(x - max) and its sum;  %y = %e / %s

A lane-wise producer moves into its only reader, or into each if it costs no more than a store and
a load. What follows from a reduction stays apart from larger readers, and is computed once per row.
Ops over the same loops then merge, unless one needs a finished reduction of the other.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from xdsl.dialects import func, tensor
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from ..analysis.formulas import (
    PREVIOUS,
    READ,
    Access,
    Formula,
    in_order,
    in_other_loops,
    reads_in,
    rewritten,
)
from ..analysis.nests import Nest, Output, covers, splat_of, try_read_nest
from ..analysis.subscripts import IrregularError, Subscript, groups_of, loops_of
from ..dialects.stock import element_of, shape_of
from .base import FunctionPass
from .emitter import insert_before
from .generics import drop_dead_tensors, erase_generic, runs_in, write_nest
from .shapes import Shapes, empty_tensor, reassociation_of

_COSTS = {
    "arith.bitcast": 0,
    **dict.fromkeys(("math.exp", "math.log", "math.sqrt", "arith.divf"), 4),
}
"""In cycles of the vector unit, where that is not 1."""
_KEEPING_COST = 2
_MOST_REPEATED_COST = 8
"""A producer with fewer loops than its reader runs again for each row, unless it costs more."""


def _cost(value: Formula) -> int:
    """Beyond the one load that reading the value would take."""
    parts = [each for each in in_order([value]) if not each.is_uniform]
    return max(sum(_COSTS.get(each.name, 1) for each in parts) - 1, 0)


def through_views(access: Access) -> Access:
    """Look through casts, and through reshapes that only add or drop axes of extent 1."""
    source, index = access.source, access.index
    while isinstance(
        op := source.owner, tensor.CastOp | tensor.ExpandShapeOp | tensor.CollapseShapeOp
    ):
        inner = op.operands[0]
        if not hasattr(inner.type, "shape"):
            break
        if not isinstance(op, tensor.CastOp):
            wide = [each for each, n in zip(index, shape_of(source), strict=True) if n != 1]
            groups = reassociation_of(op)
            finer = shape_of(max(source, inner, key=lambda value: len(shape_of(value))))
            if any(sum(finer[axis] != 1 for axis in group) > 1 for group in groups):
                break
            if len(wide) != sum(extent != 1 for extent in shape_of(inner)):
                break
            index = tuple(Subscript() if n == 1 else wide.pop(0) for n in shape_of(inner))
        source = inner
    return Access(source, index)


def _in_loops(nest: Nest, loops: dict[int, Subscript]) -> tuple[Output, ...]:
    return tuple(
        replace(output, index=tuple(each.substitute(loops) for each in output.index), value=value)
        for output, value in zip(nest.outputs, in_other_loops(nest.values, loops), strict=True)
    )


def _normal_form(shapes: Shapes, nest: Nest) -> Nest:
    """No loop of one trip, and no dependence on an init that is only overwritten."""
    kept = [
        loop
        for loop, extents in enumerate(nest.extents)
        if all(shape_of(source)[axis] != 1 for source, axis in extents)
    ]
    loops = defaultdict(Subscript, {old: Subscript.of(new) for new, old in enumerate(kept)})
    nest = Nest(nest.op, tuple(nest.extents[loop] for loop in kept), _in_loops(nest, loops))
    overwritten = {each.key: each for each in nest.outputs if nest.is_pointwise(each)}

    def rule(formula: Formula) -> Formula:
        if formula.name == PREVIOUS and (output := overwritten.get(formula.detail)):
            formula = replace(formula, name=READ, detail=Access(output.init, output.index))
        if formula.name != READ:
            return formula
        access = through_views(formula.access)
        return splat_of(access.source) or replace(formula, detail=access)

    def without_init(output: Output) -> Output:
        if output.key not in overwritten or isinstance(output.init.owner, tensor.EmptyOp):
            return output
        empty = empty_tensor(shapes.shape(output.init), element_of(output.init), nest.op)
        if empty.type != output.init.type:
            cast = tensor.CastOp.create(operands=[empty], result_types=[output.init.type])
            empty = insert_before(nest.op, cast).dest
        return replace(output, init=empty)

    nest = nest.with_values(rewritten(nest.values, rule))
    return replace(nest, outputs=tuple(map(without_init, nest.outputs)))


class _Inliner:
    """Works on nests, and leaves the ops alone until all is decided."""

    def __init__(self, nests: Sequence[Nest]):
        self.nests = {nest.op: nest for nest in nests}
        self._readers: dict[SSAValue, dict[Operation, None]] = defaultdict(dict)
        self._follow_reductions: set[SSAValue | None] = set()
        self._inits = {output.init for nest in nests for output in nest.outputs}
        for nest in nests:
            self._note_reads(nest.op, nest.reads)
            follows = any(access.source in self._follow_reductions for access in nest.reads)
            self._follow_reductions.update(
                each.result for each in nest.outputs if follows or nest.reduced_by(each)
            )

    def _note_reads(self, reader: Operation, accesses: Sequence[Access]) -> None:
        for access in accesses:
            self._readers[access.source][reader] = None

    def _is_needed_whole(self, result: SSAValue) -> bool:
        def is_needed(user: Operation) -> bool:
            is_view = isinstance(
                user, tensor.CastOp | tensor.ExpandShapeOp | tensor.CollapseShapeOp
            )
            if is_view:
                view = user.results[0]
                return bool(self._readers[view]) or self._is_needed_whole(view)
            return user not in self.nests

        return result in self._inits or any(is_needed(use.operation) for use in result.uses)

    def is_used(self, output: Output) -> bool:
        result = output.result
        return result is not None and bool(self._readers[result] or self._is_needed_whole(result))

    def _inline(self, nest: Nest, output: Output, reader: Nest, limit: float) -> None:
        """Replace the reads that cost at most `limit`, or that save a store and a load."""
        cost, remaining = _cost(output.value), list[Access]()
        reads = [access for access in reader.reads if access.source is output.result]

        def rule(formula: Formula) -> Formula:
            if formula.name != READ or formula.access not in reads:
                return formula
            index = formula.access.index
            is_repeated = len(loops_of(index)) < reader.rank or not covers(output.init, index)
            follows = output.result in self._follow_reductions
            allowed = limit if len(reads) == 1 else _KEEPING_COST
            if is_repeated:
                allowed = 0 if follows else _MOST_REPEATED_COST
            pairs = zip(output.index, index, strict=True)
            with suppress(IrregularError):
                if cost <= allowed:
                    loops = {own.loop: given for own, given in pairs if own.loop is not None}
                    (value,) = in_other_loops([output.value], loops)
                    for access in reads_in([value]):
                        groups_of(access.index)
                    self._note_reads(reader.op, reads_in([value]))
                    return value
            remaining.append(formula.access)
            return formula

        self.nests[reader.op] = reader.with_values(rewritten(reader.values, rule))
        if not remaining and output.result is not None:
            del self._readers[output.result][reader.op]

    def inline(self, op: Operation, only_reader: bool) -> None:
        nest = self.nests[op]
        for output in nest.outputs:
            if output.result and nest.is_pointwise(output) and not output.value.recurs:
                readers = list(self._readers[output.result])
                is_single = len(readers) == 1 and not self._is_needed_whole(output.result)
                for reader in readers if is_single or not only_reader else ():
                    limit = math.inf if is_single and len(nest.outputs) == 1 else _KEEPING_COST
                    self._inline(nest, output, self.nests[reader], limit)
        if not any(map(self.is_used, nest.outputs)):
            for access in nest.reads:
                self._readers[access.source].pop(op, None)


def _by_reduction(nest: Nest, used: Sequence[Output]) -> Iterator[Nest]:
    """One nest for each way to reduce, since each wants its own order of loops."""
    kinds: dict[object, list[Output]] = {}
    for output in used:
        kinds.setdefault(tuple(nest.reduced_by(output).items()), []).append(output)
    whole = [
        kind for kind, (first, *_) in kinds.items() if set(nest.reduced_by(first).values()) == {0}
    ]
    if whole and () in kinds:
        kinds[whole[0]] += kinds.pop(())
    parts = [nest.needed_for(outputs) for outputs in kinds.values()]
    overlap = sum(len(part.outputs) for part in parts) > len(nest.needed_for(used).outputs)
    yield from [nest.needed_for(used)] if overlap else parts


def _shared_loops(first: Nest, second: Nest) -> dict[int, Subscript] | None:
    """Each loop of `second` as one of `first`, if they run over one tensor in step."""
    made = [Access(output.result, output.index) for output in first.outputs]
    for theirs in (*made, *first.reads):
        for ours in (access for access in second.reads if access.source is theirs.source):
            if all(covers(each.source, each.index) for each in (ours, theirs)):
                pairs = zip(ours.index, theirs.index, strict=True)
                loops = {a.loop: b for a, b in pairs if a.loop is not None and b.terms}
                if len(loops) == first.rank == second.rank:
                    return loops
    return None


def _merged(first: Nest, second: Nest) -> Nest | None:
    if (loops := _shared_loops(first, second)) is None:
        return None
    both = replace(first, op=second.op, outputs=first.outputs + _in_loops(second, loops))
    kinds = {tuple(both.reduced_by(output).items()) for output in both.outputs} - {()}
    results = {output.result for output in first.outputs}
    passed = {
        Access(output.result, output.index): output.value
        for output in first.outputs
        if first.is_pointwise(output) and not output.value.recurs
    }
    if (
        len(kinds) > 1
        or not all(
            covers(each.init, each.index) and each.init not in results for each in both.outputs
        )
        or any(both.reduced_by(each) and not each.fold for each in both.outputs)
        or any(access.source in results and access not in passed for access in both.reads)
    ):
        return None
    values = rewritten(both.values, lambda f: passed.get(f.access, f) if f.name == READ else f)
    return both.with_values(values)


def _dependants(first: Operation, second: Operation) -> list[Operation]:
    """The ops between the two that need a result of the first."""
    found, tainted, op = list[Operation](), set[SSAValue](first.results), first.next_op
    while op is not None and op is not second:
        if any(operand in tainted for inner in op.walk() for operand in inner.operands):
            found.append(op)
            tainted.update(op.results)
        op = op.next_op
    return found


def _merge_into(shapes: Shapes, first: Operation, second: Operation) -> GenericOp | None:
    nests = try_read_nest(first), try_read_nest(second)
    both = _merged(nests[0], nests[1]) if nests[0] and nests[1] else None
    waiting = _dependants(first, second) if both else []
    late = {result for op in waiting for result in op.results}
    if both is None or any(operand in late for op in second.walk() for operand in op.operands):
        return None
    used = [
        output
        for output in both.outputs
        if output.result and any(use.operation is not second for use in output.result.uses)
    ]
    merged = write_nest(shapes, both.needed_for(used), second)
    for op in waiting:
        op.detach()
        assert second.parent is not None
        second.parent.insert_op_before(op, second)
    erase_generic(second)
    erase_generic(first)
    return merged


@dataclass(frozen=True)
class FusePass(FunctionPass):
    name = "asc-fuse"

    def rewrite(self, function: func.FuncOp) -> bool:
        if not any(isinstance(op, GenericOp) and op.results for op in function.walk()):
            return False
        (shapes := Shapes()).resolve_dims(function)
        drop_dead_tensors(function)
        for run in runs_in(function):
            inliner = _Inliner([_normal_form(shapes, n) for n in map(try_read_nest, run) if n])
            ops = list(inliner.nests)
            # Backwards, a diamond has closed by the time that its top is reached.
            for only_reader in (True, False, True):
                for op in ops[::-1] if only_reader else ops:
                    inliner.inline(op, only_reader)
            used = {op: list(filter(inliner.is_used, inliner.nests[op].outputs)) for op in ops}
            for op in reversed(ops):
                for part in _by_reduction(inliner.nests[op], used[op]):
                    write_nest(shapes, part, op)
        drop_dead_tensors(function)
        for run in runs_in(function):
            earlier: list[Operation] = []
            for op in (op for op in run if isinstance(op, GenericOp)):
                for other in earlier[::-1]:
                    if other.is_before_in_block(op) and (merged := _merge_into(shapes, other, op)):
                        earlier.remove(other)
                        op = merged
                earlier.append(op)
        drop_dead_tensors(function)
        return False
