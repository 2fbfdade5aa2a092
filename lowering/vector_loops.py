"""The loops of a vector function for one nest, and the reductions that they carry."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from xdsl.ir import BlockArgument, Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, ceil_div
from ..analysis.formulas import (
    PREVIOUS,
    READ,
    Access,
    Formula,
    counter,
    in_order,
    reads_in,
    rewritten,
    scalar,
)
from ..analysis.nests import Fold, Nest, Output
from ..analysis.subscripts import Subscript, loops_of
from ..dialects import ascv
from ..passes.emitter import Emitter
from ..passes.saturation import fitted_to_lanes
from .lanes import Lanes, whole_buffer
from .scopes import Values, stem_of
from .selection import contracted, is_unsigned, reduce_kind
from .vector_writer import VectorWriter

Step = Callable[[Values], Values]

_LIGHT_FORMULAS = 8
"""A trip with more keeps the units busy while the next loop is entered."""


class NestWriter:
    """`starts` holds, by key, the one value that fills an output, where no op has stored it."""

    def __init__(
        self,
        emitter: Emitter,
        nest: Nest,
        extents: Sequence[Expr],
        lanes: Lanes,
        starts: Mapping[object, Formula],
        end: Operation,
    ):
        self._extents, self._lanes, self._indices = extents, lanes, emitter.indices
        self._writer = VectorWriter(emitter, end, lanes)
        self._reductions = [each for each in nest.outputs if nest.reduced_by(each)]
        self._reduced = nest.reduced_by(self._reductions[0]) if self._reductions else {}
        self._origin, self._pointwise = (
            nest.op,
            [o for o in nest.outputs if o not in self._reductions],
        )
        self._starts = {
            each.key: starts.get(each.key)
            or replace(each.previous, name=READ, detail=Access(each.init, each.index))
            for each in nest.outputs
        }
        self._previous = {each.key: each.previous for each in self._reductions}

        def rule(formula: Formula) -> Formula:
            if formula.name != PREVIOUS:
                return fitted_to_lanes(formula)
            return self._previous.get(formula.detail) or self._starts[formula.detail]

        # Merged registers fold their terms with each other, not with the output.
        own = [
            each.fold.term if lanes.merged and each.fold else each.value for each in nest.outputs
        ]
        values = contracted(rewritten(own, rule))
        self._previous |= {f.detail: f for f in in_order(values) if f.name == PREVIOUS}
        self._values = {each.key: value for each, value in zip(nest.outputs, values, strict=True)}
        if not lanes.merged:
            self._writer.folds = {self._values[each.key] for each in self._reductions if each.fold}
        self._counts: dict[int, Expr] = {}
        """For a grouped loop: the trips in the current group. For the lanes: how many are left."""
        self._firsts: dict[int, Expr] = {}

    def write(self) -> None:
        lanes, lane = self._lanes, self._lanes.loop
        outer = [loop for loop in lanes.order if self._reduced.get(loop, 1) and loop != lane]
        inside = self._merge_groups if lanes.merged else self._accumulate
        if lane is not None and not lanes.merged and self._reduced.get(lane, 1):
            if outer and self._has_two_registers(lane):
                inside = partial(self._both_registers, lane)
            else:
                inside = partial(self._along if lanes.span else self._along_lanes, lane, inside)
        for loop in reversed(outer):
            inside = partial(self._along, loop, inside)
        inside()

    def _repeat(
        self, trips: Expr, name: str, loop: int, first: Expr, step: int, carried: Values, body: Step
    ) -> Values:
        def trip(number: Expr, values: Values) -> Values:
            self._firsts[loop] = position = first + number * step
            with self._writer.at({loop: position}):
                return body(values)

        return self._writer.repeat(trips, carried, name, trip)

    def _along(self, loop: int, inside: Callable[[], None]) -> None:
        """A loop that is not reduced, or the groups of one that is reduced in groups."""

        def body(_: Values) -> Values:
            inside()
            return ()

        size = self._reduced.get(loop, 1)
        if size == 1:
            self._repeat(self._extents[loop], "row", loop, ZERO, 1, (), body)
            return
        whole, last, rest = self._writer.whole_and_rest(self._extents[loop], size)
        for trips, first, count in ((whole, ZERO, Expr.of(size)), (last, whole * size, rest)):
            self._counts[loop] = count
            self._repeat(trips, "group", loop, first, size, (), body)

    def _along_lanes(self, loop: int, inside: Callable[[], None]) -> None:
        """Lanes past the end compute with junk, and only the stores are masked."""
        step, lanes = self._lanes.step, self._writer.lanes
        count, here = ceil_div(self._extents[loop], step), self._writer.here
        is_even = self._indices.is_multiple(count, lanes, here)

        def body(_: Values) -> Values:
            self._counts[loop] = Expr.of(lanes) if is_even else count - self._firsts[loop] // step
            inside()
            return ()

        trips = (
            ONE
            if self._indices.at_most(count, lanes, here) and not is_even
            else ceil_div(count, lanes)
        )
        self._repeat(trips, "i", loop, ZERO, lanes * step, (), body)

    def _has_two_registers(self, loop: int) -> bool:
        """Whether a row takes at most two, with so little work that an idle one costs less than
        entering a loop. Each buffer must reach to the second even where the row does not."""
        indices, here, lanes = self._indices, self._writer.here, self._writer.lanes
        if self._reductions or len(in_order(self._values.values())) > _LIGHT_FORMULAS:
            return False
        if not lanes < (indices.bounds(self._extents[loop], here)[1] or 0) <= 2 * lanes:
            return False
        outputs = (Access(each.init, each.index) for each in self._pointwise)
        for access in (*reads_in(self._values.values()), *outputs):
            if loop not in loops_of(access.index):
                continue
            if Subscript.of(loop) not in access.index:
                return False
            second = [Expr.of(lanes * (each == Subscript.of(loop))) for each in access.index]
            buffer, index, _ = whole_buffer(indices, access.source, second)
            places = zip(index, indices.shape(buffer), strict=True)
            if not all(indices.at_most(at + 1, extent, here) for at, extent in places):
                return False
        return True

    def _both_registers(self, loop: int) -> None:
        """In place of a loop of one or two trips. Their masks are then the same in every row."""
        writer, extent = self._writer, self._extents[loop]
        for first in (0, writer.lanes):
            with writer.at({loop: Expr.of(first)}):
                self._point((), self._indices.maximum(extent - first, ZERO, writer.here))

    def _point(self, carried: Values, count: Expr, valid: SSAValue | None = None) -> Values:
        """One trip of the nest's body on `count` lanes. Those not `valid` keep what they carry."""
        writer = self._writer
        with writer.at({}):
            for output, value in zip(self._reductions, carried, strict=True):
                writer.bind(self._previous[output.key], value)
                if isinstance(value, BlockArgument):
                    value.name_hint = stem_of(output.init)
            results = {key: writer.value(formula) for key, formula in self._values.items()}
            for output in self._pointwise:
                self._store(output, results[output.key], count)
            new = [results[output.key] for output in self._reductions]
            if valid is None:
                return new
            return [
                writer.insert(ascv.SelectOp.of([a, b, valid], a.type))
                for a, b in zip(new, carried, strict=True)
            ]

    def _store(self, output: Output, value: SSAValue, count: Expr) -> None:
        self._writer.store(Access(output.init, output.index), output.value, value, count)

    def _range(self, loop: int) -> tuple[Expr, Expr]:
        """The first trip and the count of those that fold into one element."""
        if self._reduced[loop]:
            return self._firsts[loop], self._counts[loop]
        return ZERO, self._extents[loop]

    def _accumulate(self) -> None:
        lane, writer = self._lanes.loop, self._writer
        is_across = lane is not None and bool(self._lanes.span or self._reduced.get(lane) == 0)
        count = ONE if lane is None or is_across else self._counts[lane]
        body: Step = partial(self._point, count=count)
        if lane is not None and lane in self._reduced:
            body = partial(self._over_lanes if is_across else self._within_groups, lane)
        for loop in reversed(
            [each for each in self._lanes.order if each in self._reduced and each != lane]
        ):
            first, trips = self._range(loop)
            body = partial(self._repeat, trips, "k", loop, first, 1, body=body)

        firsts = [
            self._first_value(each) if is_across else self._starts[each.key]
            for each in self._reductions
        ]
        saved = dict(self._firsts)
        totals = body(list(map(writer.value, firsts)))
        self._firsts = saved
        for output, first, total in zip(self._reductions, firsts, totals, strict=True):
            if is_across and (fold := output.fold):
                total = self._across_lanes(fold, total)
                if first is not self._starts[output.key]:
                    total = self._with_start(output, fold, total)
            self._store(output, total, count)

    def _first_value(self, output: Output) -> Formula:
        """Every lane may start from the init if folding it in again changes nothing."""
        fold, start = output.fold, self._starts[output.key]
        assert fold is not None
        return (
            start if fold.is_idempotent or start.number == fold.identity.number else fold.identity
        )

    def _combined(self, fold: Fold, *operands: SSAValue | Formula) -> SSAValue:
        holders = [
            each if isinstance(each, Formula) else replace(fold.term, name=PREVIOUS, operands=())
            for each in operands
        ]
        with self._writer.at({}):
            for holder, operand in zip(holders, operands, strict=True):
                if holder is not operand:
                    self._writer.bind(holder, cast(SSAValue, operand))
            return self._writer.value(holders[0].apply(fold.name, holders[1]))

    def _with_start(self, output: Output, fold: Fold, total: SSAValue) -> SSAValue:
        start = self._starts[output.key]
        return total if start.number == fold.identity.number else self._combined(fold, total, start)

    def _over_lanes(self, loop: int, carried: Values) -> Values:
        """A masked op would zero an accumulator's other lanes, so the tail is apart."""
        writer = self._writer
        first, count = self._range(loop)
        whole, last, rest = self._writer.whole_and_rest(count, writer.lanes)
        full = partial(self._point, count=Expr.of(writer.lanes))
        carried = self._repeat(whole, "i", loop, first, writer.lanes, carried, full)

        def tail(values: Values) -> Values:
            return self._point(values, rest, writer.first_lanes(rest))

        return self._repeat(last, "tail", loop, first + whole * writer.lanes, 0, carried, tail)

    def _within_groups(self, loop: int, carried: Values) -> Values:
        """Each lane walks through a group of its own."""
        writer, extent, size = self._writer, self._extents[loop], self._lanes.step
        limit = scalar(writer.emitter.index(extent, writer.outside), self._origin)
        inside = counter(loop, self._origin).compare("slt", limit)
        is_even, first = self._indices.is_multiple(extent, size, writer.here), self._firsts[loop]

        def body(values: Values) -> Values:
            return self._point(values, ZERO, None if is_even else writer.value(inside))

        carried = self._repeat(Expr.of(size), "k", loop, first, 1, carried, body)
        self._firsts[loop] = first
        return carried

    def _pairs(self, fold: Fold, first: SSAValue, second: SSAValue) -> SSAValue:
        """Fold each two neighbours of two registers, into one."""
        selector, slots = self._writer.selector, ascv.integer_register(self._lanes.slot_bytes, True)
        type_ = first.type if ascv.register_type(first).lane_bytes == slots.lane_bytes else slots
        parts = ascv.DeinterleaveOp.of(
            [selector.bitcast(each, type_) for each in (first, second)], type_
        )
        self._writer.insert(parts)
        return self._combined(fold, *(selector.bitcast(each, first.type) for each in parts.results))

    def _reduced_by(self, op: type[ascv.VectorOperation], fold: Fold, value: SSAValue) -> SSAValue:
        selector, type_ = self._writer.selector, ascv.register_type(value)
        own = ascv.integer_register(type_.lane_bytes, False) if is_unsigned(fold.name) else type_
        total = selector.masked(
            op, [selector.bitcast(value, own)], own, kind=reduce_kind(fold) or ""
        )
        return selector.bitcast(total, type_)

    def _across_lanes(self, fold: Fold, value: SSAValue) -> SSAValue:
        if reduce_kind(fold):
            return self._reduced_by(ascv.ReduceOp, fold, value)
        for _ in range(self._writer.lanes.bit_length() - 1):
            value = self._pairs(fold, value, value)
        return value

    def _merge_groups(self) -> None:
        """Adjacent registers merge until each group is one lane, or one block to reduce."""
        writer, loop, merged = self._writer, self._lanes.loop, self._lanes.merged
        assert loop is not None
        size, span = self._reduced[loop], merged * writer.lanes

        def total(
            output: Output,
            fold: Fold,
            start: int,
            count: int,
            length: Expr,
            terms: dict[int, Values],
        ) -> SSAValue:
            if count > 1:
                halves = [
                    total(output, fold, each, count // 2, length, terms)
                    for each in (start, start + count // 2)
                ]
                return self._pairs(fold, *halves)
            if start not in terms:
                with writer.at({loop: self._firsts[loop] + start * writer.lanes}):
                    terms[start] = [
                        self._term(each, length - start * writer.lanes) for each in self._reductions
                    ]
            return terms[start][self._reductions.index(output)]

        def body(length: Expr, _: Values) -> Values:
            terms: dict[int, Values] = {}
            for output in self._reductions:
                fold = output.fold
                assert fold is not None
                value = total(output, fold, 0, merged, length, terms)
                if size > merged:
                    value = self._reduced_by(ascv.ReduceBlockOp, fold, value)
                writer.lane_step = size  # Each lane now stands for a group.
                self._store(output, self._with_start(output, fold, value), ceil_div(length, size))
                writer.lane_step = 1
            return ()

        whole, last, rest = self._writer.whole_and_rest(self._extents[loop], span)
        self._repeat(whole, "i", loop, ZERO, span, (), partial(body, Expr.of(span)))
        self._repeat(last, "tail", loop, whole * span, 0, (), partial(body, rest))

    def _term(self, output: Output, count: Expr) -> SSAValue:
        """What the lanes fold in: past the first `count`, the identity."""
        writer, fold = self._writer, output.fold
        assert fold is not None
        if self._indices.at_most(count, 0, writer.here):
            return writer.value(fold.identity)
        value = writer.value(self._values[output.key])
        if self._indices.at_most(writer.lanes, count, writer.here):
            return value
        valid = writer.first_lanes(self._indices.maximum(count, ZERO, writer.here))
        return writer.insert(
            ascv.SelectOp.of([value, writer.value(fold.identity), valid], value.type)
        )
