"""C++ loops: `scf.for` if a counter decides the trips, and otherwise `scf.while`.

The body is first read on trial, with an unknown in each variable that it changes. That shows the
counter, and the pointers and integers that move by a fixed step, which become affine in it.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import scf
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from ...analysis.expr import ONE, ZERO, Expr
from ...dialects import ascv
from ...dialects.diagnostics import Position
from .builder import INDEX, suggest_name
from .scalars import Int
from .types import INT64, UINT16, integer_type
from .variables import Cell, Pointer, Value, Variables, more_telling

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class Source:
    """A loop as the reader of statements offers it."""

    key: Hashable
    position: Position
    keyword: str
    test: Callable[[], Int]
    trip: Callable[[], object]


@dataclass(frozen=True)
class _Count:
    """`cell` goes from `start` by `step` while it is short of `stop`."""

    cell: Cell
    start: Expr
    stop: Expr
    step: Expr
    is_unsigned: bool

    @property
    def falls(self) -> bool:
        return (self.step.constant or 0) < 0


def _expr_of(value: Value | None) -> Expr | None:
    if isinstance(value, Pointer):
        return value.offset_bytes
    return value.expr if isinstance(value, Int) else None


def _moved(value: Value | None, distance: Expr) -> Value:
    if isinstance(value, Pointer):
        return replace(value, offset_bytes=value.offset_bytes + distance)
    assert isinstance(value, Int)
    return Int.of(value.expr + distance, value.type)


class Loops:
    def __init__(self, variables: Variables):
        self.variables, self.builder, self.scalars = variables, variables.builder, variables.scalars
        self.conforming: set[Operation] = set()
        """The loops whose headers are those of a Hardware Loop."""
        self._changing: dict[Hashable, dict[Cell, Value]] = {}
        self._is_trial = False

    def read(self, loop: Source) -> None:
        variables, before, last = self.variables, self.variables.state, self.builder.block.last_op
        variables.state = dict(before)
        first_test = loop.test()  # Divisions in the bound are now ahead of the loop.
        self.builder.position, op = loop.position, self.builder.block.last_op
        while op is not None and op is not last:
            if any(each.dialect_name() in ("asc", "ascv") for each in op.walk()):
                raise self.builder.error("a loop's condition can't hold vector instructions")
            op = op.prev_op
        if first_test.expr == 0:
            return
        variables.state = before
        samples, steps, count = self._try(loop)
        if self._is_trial:
            self._guess_results(samples, steps, count)
        elif count is None:
            self._write_while(loop, samples)
        else:
            self._write_for(loop, samples, steps, count)

    def _unknowns(self, block: Block, samples: Mapping[Cell, Value]) -> dict[Cell, Value]:
        """An argument of `block` for each cell."""
        unknowns: dict[Cell, Value] = {}
        for cell, sample in samples.items():
            argument = block.insert_arg(self.variables.lowered_type(cell, sample), len(block.args))
            unknowns[cell] = self.variables.lifted(cell, argument, sample)
        return unknowns

    def _try(self, loop: Source) -> tuple[dict[Cell, Value], dict[Cell, Expr], _Count | None]:
        """A sample of each variable that changes, the steps that are fixed, and the counter."""
        variables, before, was_trial = self.variables, self.variables.state, self._is_trial
        known = self._changing.setdefault(loop.key, {})
        self._is_trial = True
        while True:
            samples = {
                cell: more_telling(before[cell], sample) or sample
                for cell, sample in known.items()
                if cell in before
            }
            with self.builder.inside(block := Block()):
                unknowns = self._unknowns(block, samples)
                variables.state = (start := before | unknowns).copy()
                test = loop.test()
                is_pure = all(variables.state[cell] is value for cell, value in start.items())
                loop.trip()
            block.drop_all_references()
            after = variables.state
            new = {
                cell: sample
                for cell, old in before.items()
                if cell not in samples and after[cell] is not old and after[cell] != old
                if (sample := more_telling(after[cell], old)) is not None
            }
            if not new:
                break
            known.update(new)
        variables.state, self._is_trial, self.builder.position = before, was_trial, loop.position
        if test.expr == 1:
            raise self.builder.error("this loop never ends: its condition holds for every value")
        steps = {
            cell: step
            for cell, unknown in unknowns.items()
            if (step := self._step(before[cell], unknown, after[cell])) is not None
        }
        return samples, steps, self._count(test, unknowns, steps) if is_pure else None

    def _step(self, initial: Value | None, old: Value, new: Value | None) -> Expr | None:
        first, second = _expr_of(old), _expr_of(new)
        if first is None or second is None or _expr_of(initial) is None:
            return None
        if isinstance(old, Pointer) and isinstance(new, Pointer) and old.buffer is not new.buffer:
            return None
        step = second - first
        if isinstance(old, Int):
            if old.type.bits == 1:
                return None
            if old.type.bits <= 32 and not self.builder.is_available(step):
                step = self.scalars.unwrapped(step) if not old.type.is_signed else step
            if step.constant is not None:
                step = Expr.of(integer_type(old.type.bits, True).wrapped(step.constant))
        return step if self.builder.is_available(step) else None

    def _count(
        self, test: Int, unknowns: Mapping[Cell, Value], steps: Mapping[Cell, Expr]
    ) -> _Count | None:
        known = self.scalars.comparisons.get(test.expr)
        if known is None or known.relation not in _MIRRORED:
            return None
        sides = (
            (known.left, known.relation, known.right),
            (known.right, _MIRRORED[known.relation], known.left),
        )
        for moving, relation, bound in sides:
            for cell, step in steps.items():
                unknown, initial = unknowns[cell], self.variables.state[cell]
                if not (isinstance(unknown, Int) and isinstance(initial, Int)) or step == 0:
                    continue
                start, rises = self.scalars.exact(initial), relation.startswith("<")
                lead = moving.expr - unknown.expr
                if not self.builder.is_available(lead):
                    # Compared as unsigned, which changes nothing while it rises from 0 or more.
                    lead = self.scalars.unwrapped(moving.expr) - unknown.expr
                    if not (
                        rises
                        and self.builder.is_available(lead)
                        and self.builder.is_natural(start + lead)
                    ):
                        continue
                if self.builder.is_available(bound.expr) and rises == ((step.constant or 1) > 0):
                    stop = bound.expr - lead + {"<=": 1, ">=": -1}.get(relation, 0)
                    return _Count(cell, start, stop, step, not bound.type.is_signed and lead == 0)
        return None

    def _trips(self, count: _Count) -> Expr:
        span = count.stop - count.start
        if count.is_unsigned and (count.start, count.step) == (0, 1):
            return span
        return self.scalars.trips(*((-span, -count.step) if count.falls else (span, count.step)))

    def _guess_results(
        self, samples: Mapping[Cell, Value], steps: Mapping[Cell, Expr], count: _Count | None
    ) -> None:
        """Within the trial of an outer loop no IR is kept, so the body need not be read again."""
        state = self.variables.state
        for cell, sample in samples.items():
            if count is not None and cell in steps:
                state[cell] = _moved(state[cell], steps[cell] * self._trips(count))
            else:
                unknown = ascv.UndefinedOp.of([], self.variables.lowered_type(cell, sample))
                state[cell] = self.variables.lifted(cell, self.builder.add(unknown).result, sample)

    def _lowered(self, samples: Mapping[Cell, Value]) -> list[SSAValue]:
        return [self.variables.lowered(cell, sample) for cell, sample in samples.items()]

    def _lifted(
        self, samples: Mapping[Cell, Value], values: Sequence[SSAValue]
    ) -> dict[Cell, Value]:
        pairs = zip(samples.items(), values, strict=True)
        return {cell: self.variables.lifted(cell, value, sample) for (cell, sample), value in pairs}

    def _write_for(
        self, loop: Source, samples: Mapping[Cell, Value], steps: Mapping[Cell, Expr], count: _Count
    ) -> None:
        variables, builder, before = self.variables, self.builder, self.variables.state
        trips = self._trips(count)
        header = (ZERO, trips, ONE) if count.falls else (count.start, count.stop, count.step)
        start, stop, step = header
        # What each variable gains when the counter gains 1.
        slopes: dict[Cell, Expr] = {} if count.falls else {count.cell: ONE}
        for cell in steps.keys() - slopes.keys() if step.constant else ():
            slope, rest = steps[cell].split_multiples(step.constant or 1)
            if rest == 0:
                slopes[cell] = slope
        carried = {cell: sample for cell, sample in samples.items() if cell not in slopes}
        initial = self._lowered(carried)

        block = Block(arg_types=[INDEX])
        suggest_name(block.args[0], count.cell.name)
        with builder.inside(block):
            is_small = count.cell.type.bits < 64 and not count.falls
            limits = count.cell.type.limits if is_small else INT64.limits
            counter = builder.counter(block.args[0], start, stop - 1, limits)
            variables.state = before | self._unknowns(block, carried)
            for cell, slope in slopes.items():
                variables.state[cell] = _moved(before[cell], slope * (counter - start))
            if not count.falls:
                variables.state[count.cell] = Int(counter, count.cell.type)
            loop.trip()
            builder.position = loop.position
            builder.add(scf.YieldOp(*self._lowered(carried)))

        is_plain = (start, step) == (0, 1)
        flaw = _flaw(loop.keyword, count)
        end = trips if is_plain and not flaw else stop
        lower, upper, stride = map(builder.index, (start, end, step))
        op = builder.add(scf.ForOp(lower, upper, stride, initial, block))
        if flaw:
            op.attributes[ascv.SOURCE_LOOP_ATTR] = StringAttr(flaw)
        elif is_plain:
            self.conforming.add(op)
        moved = {cell: _moved(before[cell], steps[cell] * trips) for cell in slopes}
        variables.state = before
        before |= self._lifted(carried, op.results) | moved

    def _write_while(self, loop: Source, samples: Mapping[Cell, Value]) -> None:
        variables, builder, before = self.variables, self.builder, self.variables.state
        initial = self._lowered(samples)
        with builder.inside(head := Block()):
            variables.state = before | self._unknowns(head, samples)
            test = self.scalars.value(loop.test())
            builder.add(scf.ConditionOp(test, *self._lowered(samples)))
        with builder.inside(body := Block()):
            variables.state = before | self._unknowns(body, samples)
            loop.trip()
            builder.position = loop.position
            builder.add(scf.YieldOp(*self._lowered(samples)))
        op = builder.add(scf.WhileOp(initial, body.arg_types, Region(head), Region(body)))
        variables.state = before
        before |= self._lifted(samples, op.results)


def _flaw(keyword: str, count: _Count) -> str | None:
    """Why it is no Hardware Loop, where the IR would not show that."""
    if keyword != "for":
        return f"it is a {keyword} loop"
    if count.falls:
        return "it counts down"
    return None if count.cell.type == UINT16 else f"its counter is {count.cell.type.name}"
