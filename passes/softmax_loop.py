"""Writing the loop over tiles of keys, and what turns its results into the source's values."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import cast

from xdsl.dialects import arith, scf, tensor
from xdsl.dialects.builtin import (
    IndexType,
    TensorType,
    f32,
    f64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ..analysis.formulas import (
    COUNTER,
    READ,
    SCALAR,
    Access,
    Formula,
    element_read,
    in_order,
    in_other_loops,
    rewritten,
    scalar,
    substituted,
)
from ..analysis.nests import Fold, Nest, Output, splat_of
from ..analysis.subscripts import Index, Subscript, loops_of
from ..dialects import asc
from ..dialects.diagnostics import described
from ..dialects.memory import name_of
from ..dialects.stock import element_of, shape_of
from .base import DeclinedError
from .emitter import insert_before, move_before
from .generics import write_nest
from .scores import Scores, is_on_values
from .shapes import Extent, Shapes, as_value, empty_tensor, slice_lists, unmixed
from .softmax_terms import Terms, as_type

_LEAST = {f32: -(2 - 2**-23) * 2**127, f64: -sys.float_info.max}
"""The floor of the shift, so that -inf less the shift is no NaN."""


class LoopWriter:
    """Raises `DeclinedError` when it is made, and changes nothing before `write`.

    Formulas stay in the loops of the scores, and the last product's other loops follow those.
    """

    def __init__(self, scores: Scores, shapes: Shapes):
        self._scores, self._shapes, self._terms = scores, shapes, Terms(scores)
        self._before, last = scores.last.op, scores.last
        self._all = tuple(map(Subscript.of, range(len(scores.loops))))
        self._row = tuple(each for each in self._all if each.loop != scores.key)
        own = list(
            dict.fromkeys((*last.loops[scores.side], *last.loops[2], *last.loops[1 - scores.side]))
        )
        self._values, self._output = (
            tuple(Subscript.of(own.index(loop)) for loop in last.loops[position])
            for position in (1 - scores.side, 2)
        )
        self._extents: dict[int, Extent] = {}
        self._tiles: dict[Access, SSAValue] = {}
        self._check()

    def _check(self) -> None:
        scores, terms, last = self._scores, self._terms, self._scores.last
        splits = [terms.factor, *terms.sums.values()]
        inside = [terms.logit, *terms.gates.values(), *(each.term for each in terms.others)]
        inside += (each.per_score for each in splits if each.per_score)
        inside += (start for _, _, start in scores.products.values() if start)
        needed = [last.operands[1 - scores.side], *_sources([*inside, terms.power(terms.shift)])]
        needed = [each for each in needed if each not in scores.products]
        needed += (x for product, _, _ in scores.products.values() for x in product.operands[:2])
        after = [*_sources(each.per_row for each in splits if each.per_row), last.operands[2]]
        after += (each.output.init for each in scores.reductions)
        scores.check_unneeded([*needed, *after])
        for value in needed:
            op = value.owner
            is_after = (
                isinstance(op, Operation)
                and op.parent is last.op.parent
                and last.op.is_before_in_block(op)
            )
            if op in scores.late_ops or is_after:
                raise DeclinedError(f"%{name_of(value)} is not known before the scores' reductions")
        for each in (each for each in in_order(inside) if each.name == READ):
            if any(x.loop is None and scores.key in loops_of([x]) for x in each.access.index):
                raise DeclinedError(f"%{name_of(each.access.source)} is not read key by key")
        users = [*(each.owner for each in scores.products), *(x.op for x in scores.reductions)]
        ops = list(cast(Block, last.op.parent).ops)
        places = [ops.index(cast(Operation, each)) for each in (*users, last.op)]
        for op in ops[min(places) : max(places)]:
            if not is_on_values(op):
                raise DeclinedError(f"{described(op)} stands between its ops")

    def _extent(self, value: SSAValue, axis: int) -> Extent:
        """With any bound that the source gives it."""
        extent = self._shapes.extent(value, axis)
        for op in () if isinstance(extent, int) else (use.operation for use in extent.uses):
            user = op.parent and op.parent.find_ancestor_op_in_block(self._before)
            if isinstance(op, asc.BoundOp) and user and op.is_before_in_block(user):
                return op.result
        return extent

    def _empty(self, index: Index, element: Attribute) -> SSAValue:
        shape = [1 if each.loop is None else self._extents[each.loop] for each in index]
        return empty_tensor(shape, element, self._before)

    def _tile(self, source: SSAValue, index: Index) -> SSAValue:
        """The part of a tensor that this trip's keys have."""
        is_cut = [each.loop == self._scores.key for each in index]
        if (access := Access(source, index)) not in self._tiles:
            count = self._extents[self._scores.key]
            sizes = [count if cut else self._extent(source, i) for i, cut in enumerate(is_cut)]
            offsets = [self._first if cut else 0 for cut in is_cut]
            self._tiles[access] = _slice(source, offsets, sizes, self._before)
        return self._tiles[access]

    def _in_tile(self, value: Formula) -> Formula:
        def rule(each: Formula) -> Formula:
            if each.name == COUNTER and self._scores.is_per_score(each):
                return each + scalar(self._first, each.origin)
            if each.name == READ and self._scores.is_per_score(each):
                tile = self._tile(each.access.source, each.access.index)
                return replace(each, detail=Access(tile, each.access.index))
            return each

        return rewritten([value], rule)[0]

    def _read(self, source: SSAValue, index: Index) -> Formula:
        return element_read(source, index, self._before)

    def _generic(self, output: Output, loops: Index, name: str | None = None) -> SSAValue:
        moved = dict.fromkeys(self._extents, Subscript())
        own = [each.loop for each in loops if each.loop is not None]
        moved |= {loop: Subscript.of(position) for position, loop in enumerate(own)}
        (value,) = in_other_loops([output.value], moved)
        index = tuple(each.substitute(moved) for each in output.index)
        space = self._empty(tuple(map(Subscript.of, own)), value.type)
        extents = tuple(((space, axis),) for axis in range(len(own)))
        nest = Nest(self._before, extents, (replace(output, index=index, value=value),))
        op = write_nest(self._shapes, nest, self._before)
        op.location = value.origin.location
        op.results[0].name_hint = name or op.results[0].name_hint
        return op.results[0]

    def _made(self, value: Formula, index: Index, name: str) -> Formula:
        """A new tensor of these elements."""
        output = Output(self._empty(index, value.type), index, value, None)
        return self._read(self._generic(output, index, name), index)

    def _folded(self, fold: Fold, start: Formula, name: str) -> Formula:
        output = Output(self._made(start, self._row, "start").access.source, self._row, start, name)
        output = replace(output, value=output.previous.apply(fold.name, fold.term))
        return self._read(self._generic(output, self._all, name), self._row)

    def _score_tiles(self) -> None:
        for source, (product, index, start) in self._scores.products.items():
            along = dict(zip(product.loops[2], index, strict=True))
            factors = [
                self._tile(factor, tuple(along.get(loop, Subscript()) for loop in loops))
                for factor, loops in zip(product.operands[:2], product.loops, strict=False)
            ]
            init = self._empty(index, element_of(source))
            if start is not None:
                init = self._made(self._in_tile(start), index, "start").access.source
            self._tiles[Access(source, index)] = product.write([*factors, init], self._before)

    def _trip(self, state: Mapping[object, Formula], folds: Mapping[object, Fold]) -> list[Formula]:
        terms, scores, wide = self._terms, self._scores, self._terms.wide
        self._score_tiles()
        # The logits are written once, however many ops need them.
        core = self._in_tile(terms.core)
        core = core if core.name == READ else self._made(core, self._all, "logits")

        def per_score(value: Formula, given: dict[Formula, Formula]) -> Formula:
            given = {terms.core: core} | given
            marks = {old: Formula(f"mark{i}", old.type, old.origin) for i, old in enumerate(given)}
            tiled = self._in_tile(substituted(value, marks))
            return substituted(tiled, {marks[old]: new for old, new in given.items()})

        maximum = Fold(folds["max"].name, core)
        top = self._folded(maximum, maximum.identity, "top")
        scaled = as_type(substituted(terms.logit, {terms.core: top}), wide)
        shift = state["shift"].apply("arith.maximumf", scaled)
        shift = self._made(shift.apply("arith.maximumf", _LEAST[wide]), self._row, "new_shift")
        alpha = self._made(terms.power(state["shift"] - shift), self._row, "alpha")
        weights = terms.power(as_type(per_score(terms.logit, {}), wide) - shift)
        given = {terms.weight: self._made(weights, self._all, "weights")}
        new: dict[object, Formula] = {"shift": shift}
        new["max"] = self._made(state["max"].apply(maximum.name, top), self._row, "new_max")
        for key, fold in (each for each in folds.items() if each[0] not in new):
            start = alpha * state[key] if key in terms.sums else state[key]
            term = per_score(fold.term, given)
            new[key] = self._folded(
                replace(fold, term=term), start, "new_sum" if key in terms.sums else "fold"
            )
        factors = [self._tile(scores.last.operands[1 - scores.side], self._values)]
        weights = per_score(cast(Formula, terms.factor.per_score), given)
        if weights is not given[terms.weight]:
            weights = self._made(weights, self._all, "p")
        factors.insert(scores.side, weights.access.source)
        kept = as_type(alpha, state["acc"].type) * state["acc"]
        init = self._made(kept, self._output, "rescaled").access.source
        new["acc"] = self._read(scores.last.write([*factors, init], self._before), self._output)
        return [new[key] for key in state]

    def _folds(self) -> dict[object, Fold]:
        """What the loop carries for each row, beside the shift."""
        terms = self._terms
        name = terms.maxima[0].name if terms.maxima else "arith.maximumf"
        folds: dict[object, Fold] = {"max": Fold(name, terms.core)}
        for each, split in terms.sums.items():
            folds[each] = Fold(each.name, as_type(cast(Formula, split.per_score), terms.wide))
        folds |= {each: Fold(each.name, each.term) for each in terms.others}
        return folds | {gate: Fold("arith.maximumf", term) for gate, term in terms.gates.items()}

    def write(self, width: int) -> scf.ForOp:
        scores, terms, last = self._scores, self._terms, self._scores.last
        for value, index in ((last.operands[2], self._output), (scores.tensor, self._all)):
            for axis, each in enumerate(index):
                if not isinstance(self._extents.get(loop := cast(int, each.loop)), int):
                    known = self._extents.get(loop) or self._extent(value, axis)
                    self._extents[loop] = 1 if shape_of(value)[axis] == 1 else known
        keys, folds = self._extents[scores.key], self._folds()
        starts = {"shift": terms.shift.constant(_LEAST[terms.wide])}
        starts |= {key: fold.identity for key, fold in folds.items()}
        total = f64 if element_of(last.operands[2]) == f64 else f32
        starts["acc"] = terms.shift.constant(0, total)
        indices = [self._output if key == "acc" else self._row for key in starts]
        inits = [
            self._made(*each, "start").access.source
            for each in zip(starts.values(), indices, strict=True)
        ]

        block = Block([end := scf.YieldOp()], arg_types=[IndexType(), *(x.type for x in inits)])
        start, stop, step = (as_value(each, last.op) for each in (0, keys, width))
        loop = insert_before(last.op, scf.ForOp(start, stop, step, inits, block))
        self._before, self._first, end.location = end, block.args[0], loop.location
        self._first.name_hint = "first"
        for key, argument in zip(starts, block.args[1:], strict=True):
            argument.name_hint = (
                key if isinstance(key, str) else "sum" if key in terms.sums else None
            )
        left = insert_before(end, arith.SubiOp(stop, self._first), "left")
        is_even = isinstance(keys, int) and keys % width == 0
        count = insert_before(end, arith.MinSIOp(left, step), "keys").result
        self._extents[scores.key] = width if is_even else count
        state = dict(zip(starts, map(self._read, block.args[1:], indices), strict=True))
        end.operands = [each.access.source for each in self._trip(state, folds)]

        for op in [op for op in scores.late_ops if op.is_before_in_block(loop)]:
            move_before(last.op, op)
        self._finish(dict(zip(starts, map(self._read, loop.results, indices), strict=True)), keys)
        return loop

    def _finish(self, state: Mapping[object, Formula], keys: Extent) -> None:
        """Each reduction of the source, and its product, gives way to a generic in its place."""
        scores, terms, last = self._scores, self._terms, self._scores.last
        given = {terms.shift: state["shift"]} | {gate: state[gate] for gate in terms.gates}
        renamed: dict[SSAValue, SSAValue] = {}

        def current(each: Formula) -> Formula:
            new = renamed.get(each.access.source) if each.name == READ else None
            return each if new is None else self._read(new, each.access.index)

        def factor(value: Formula | None, name: str) -> Formula:
            """With no key at all, the source's sums are empty whatever their terms."""
            (value,) = rewritten([substituted(cast(Formula, value), given)], current)
            if not (isinstance(keys, int) and keys):
                count = scalar(as_value(keys, self._before), value.origin)
                value = value.where(count.compare("ne", 0), 0)
            return self._made(value, self._row, name)

        def give_way(output: Output, name: str, value: Formula) -> None:
            assert output.result is not None
            init = renamed.get(output.init, output.init)
            start = splat_of(init) or self._read(init, output.index)
            is_idle = start.number == Fold(name, start).identity.number
            if not (is_idle or isinstance(init.owner, tensor.EmptyOp)):
                value = (as_type(start, value.type) if value.is_float else start).apply(name, value)
            value = as_type(value, start.type) if value.is_float else value
            own = replace(output, init=init, value=value)
            renamed[output.result] = self._generic(own, output.index)

        final = Output(last.operands[2], self._output, terms.weight, None, last.op.results[0])
        places = {each.op: None for each in scores.reductions} | {last.op: None}
        for op in [op for op in cast(Block, last.op.parent).ops if op in places]:
            self._before = op
            for each in (each for each in scores.reductions if each.op is op):
                if each in terms.maxima:
                    value = substituted(each.term, {terms.core: state["max"]})
                elif each in terms.sums:
                    value = state[each] * factor(terms.sums[each].per_row, "correction")
                else:
                    value = state[each]
                give_way(each.output, each.name, value)
            if op is last.op:
                inverse = as_type(factor(terms.factor.per_row, "inverse"), state["acc"].type)
                give_way(final, "arith.addf", state["acc"] * inverse)


def _sources(values: Iterable[Formula]) -> list[SSAValue]:
    leaves = (each for each in in_order(values) if each.name in (READ, SCALAR))
    return [
        each.access.source if each.name == READ else cast(SSAValue, each.detail) for each in leaves
    ]


def _slice(
    source: SSAValue, offsets: Sequence[Extent], sizes: Sequence[Extent], before: Operation
) -> SSAValue:
    lists, properties = slice_lists(offsets, sizes)
    type_ = TensorType(element_of(source), unmixed(sizes)[0])
    op = tensor.ExtractSliceOp.build(
        operands=[source, *lists], result_types=[type_], properties=properties
    )
    return insert_before(before, op, source.name_hint and f"{source.name_hint}_tile").result
