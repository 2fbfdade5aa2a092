"""What padding holds, and in which trips it leaves a reduction unchanged.

Padding is any part of a buffer where a store left a constant, or something computed from padding.
A NaN that enters a loop from outside is ignored: it reaches the result through the other trips.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from ..dialects import asc, ascv
from .footprints import Cells, Footprints, is_cell
from .ranges import (
    ANYTHING,
    FOLLOWED,
    ZERO,
    Range,
    is_understood,
    product_range,
    result_range,
    scalar_range,
)
from .sets import EVERYTHING, NOTHING, Set, difference, intersection, union
from .structure import (
    Loop,
    Reduction,
    blocks_of,
    enables_every_lane,
    is_defined_in,
    reduction_of,
)

_MAX_CASES = 4
_MAX_DEPTH = 200

Content = tuple[Attribute, Range]
Known = dict[SSAValue, Mapping[Content, Set]]
"""For each buffer: the cells that hold values of a given type and range."""


@dataclass(frozen=True)
class Case:
    """In these trips a value lies in this range. A value's first case covers all trips."""

    trips: Set
    range: Range


def _element_of(value: SSAValue) -> Attribute:
    return value.type.element if isinstance(value.type, ascv.RegisterType) else value.type


class Padding:
    """A forward walk over a function that follows known values through memory."""

    def __init__(self, footprints: Footprints):
        self._footprints, self._solver = footprints, footprints.solver
        self._seen_by: dict[Operation, Mapping[Content, Set]] = {}
        self._cases: dict[tuple[SSAValue, SSAValue | None], list[Case]] = {}
        self._depth = 0
        self._walk(footprints.indices.function.body.block, {})

    def _walk(self, block: Block, known: Known) -> None:
        for op in block.ops:
            if isinstance(op, ascv.AccessOperation) and not op.is_store:
                self._seen_by[op] = known.get(op.buffer, {})
            elif op in self._footprints.opaque:
                self._erase(known, self._footprints.of(op).writes)
            elif isinstance(op, asc.VectorFunctionOp):
                self._walk(op.body.block, known)
                self._leave(op, known)
            elif op.regions:
                self._walk_nested(op, known)
            else:
                self._erase(known, self._footprints.of(op).writes)
                if isinstance(op, ascv.AccessOperation):
                    self._record(op, known)

    def _leave(self, vf: asc.VectorFunctionOp, known: Known) -> None:
        for buffer in self._footprints.of(vf).writes.keys() & known.keys():
            known[buffer] = {
                content: cells
                for content, cells in known[buffer].items()
                if self._footprints.is_exact(cells, vf)
            }

    def _walk_nested(self, op: Operation, known: Known) -> None:
        effects = self._footprints.of(op)
        touched = [buffer for buffer in (*effects.reads, *effects.writes) if buffer in known]
        made: Known = {}
        for block in blocks_of(op):
            inner = {buffer: known[buffer] for buffer in touched}
            if not isinstance(op, Loop):
                self._erase(inner, effects.writes)
                self._walk(block, inner)
                continue
            written = self._footprints.of_block(block).writes
            self._erase(inner, self._in_other_trips(written, op, later=False))
            self._walk(block, inner)
            self._erase(inner, self._in_other_trips(written, op, later=True))
            for buffer in written.keys() & inner.keys():
                made[buffer] = {
                    content: self._footprints.over_all_runs({buffer: own}, op)[buffer]
                    for content, cells in inner[buffer].items()
                    if self._footprints.is_exact(own := cells.intersect(written[buffer]), op)
                }
        self._erase(known, effects.writes)
        for buffer, contents in made.items():
            for content, cells in contents.items():
                self._add(known, buffer, content, cells)

    def _in_other_trips(self, cells: Cells, loop: Loop, later: bool) -> Cells:
        return {b: self._footprints.in_other_trips(c, loop, later) for b, c in cells.items()}

    @staticmethod
    def _erase(known: Known, written: Cells) -> None:
        for buffer in written.keys() & known.keys():
            left = {
                content: difference(c, written[buffer], NOTHING)
                for content, c in known[buffer].items()
            }
            known[buffer] = {content: c for content, c in left.items() if not c.is_empty()}

    @staticmethod
    def _add(known: Known, buffer: SSAValue, content: Content, cells: Set) -> None:
        contents = dict(known.get(buffer, {}))
        if content in contents:
            contents[content] = union((contents[content], cells))
        elif len(contents) < _MAX_CASES and not cells.is_empty():
            contents[content] = cells
        known[buffer] = contents

    def _record(self, store: ascv.AccessOperation, known: Known) -> None:
        cells = self._footprints.of(store).overwrites.get(store.buffer)
        if (
            cells is None
            or store.mode_name != "norm"
            or isinstance(store, ascv.MaskAccessOperation)
            or not self._footprints.is_tracked(store.buffer)
        ):
            return
        value = store.operands[1]
        general, *padded = self.cases(value, store.governing_mask)
        is_splat = isinstance(value.owner, ascv.DuplicateOp)
        is_constant = general.range.least == general.range.greatest
        for case in [general] if is_splat or is_constant else padded:
            if case.range != ANYTHING:
                content = store.register.element, case.range
                self._add(known, store.buffer, content, cells.intersect(case.trips))

    def cases(self, value: SSAValue, mask: SSAValue | None) -> list[Case]:
        """The ranges of `value` in the lanes that `mask` enables."""
        if self._depth > _MAX_DEPTH or _element_of(value) not in FOLLOWED:
            return [Case(EVERYTHING, ANYTHING)]
        if (value, mask) not in self._cases:
            self._depth += 1
            general, *others = self._compute(value, mask)
            self._depth -= 1
            informative = [c for c in others if c.range != general.range and not c.trips.is_empty()]
            self._cases[value, mask] = [general, *informative[-_MAX_CASES:]]
        return self._cases[value, mask]

    def _operand_cases(self, value: SSAValue, mask: SSAValue | None, user: Operation) -> list[Case]:
        cases, parent = self.cases(value, mask), user.parent_op()
        if isinstance(parent, Loop) and not is_defined_in(value, parent):
            return [Case(case.trips, replace(case.range, may_be_nan=False)) for case in cases]
        return cases

    def _compute(self, value: SSAValue, mask: SSAValue | None) -> list[Case]:
        op = value.owner
        if isinstance(op, ascv.AccessOperation):
            gaps = op.spacing > 1 and not all(self._skips_gaps(use.operation) for use in value.uses)
            loaded = [
                replace(c, range=c.range | ZERO) if gaps else c for c in self._loaded(op, mask)
            ]
            return [Case(EVERYTHING, ANYTHING), *loaded]
        if isinstance(op, ascv.CastOp) and self._skips_gaps(op):
            return self.cases(op.source, mask)
        if isinstance(op, Operation) and is_understood(op):
            floats = [v for v in op.operands if not isinstance(v.type, ascv.MaskType)]
            zeroes = isinstance(op, ascv.LanewiseOperation) and not (
                op.operands[-1] is mask
                or enables_every_lane(op.operands[-1], op.register.lane_bytes)
            )
            cases: list[Case] = []
            for choice in product(*(self._operand_cases(v, mask, op) for v in floats)):
                result = result_range(op, [case.range for case in choice], _element_of(value))
                trips = intersection(case.trips for case in choice)
                cases.append(Case(trips, result | ZERO if zeroes else result))
            return cases
        return [Case(EVERYTHING, self._unconditional(value, mask))]

    @staticmethod
    def _skips_gaps(op: Operation) -> bool:
        """Whether `op` widens exactly the lanes that an unpacking load has filled."""
        if not isinstance(op, ascv.CastOp):
            return False
        source = op.source.owner
        unpacked = isinstance(source, ascv.AccessOperation) and source.mode_name == "unpack"
        return unpacked and op.pair[1] == f32 and not op.position and enables_every_lane(op.mask, 4)

    def _unconditional(self, value: SSAValue, mask: SSAValue | None) -> Range:
        op = value.owner
        if isinstance(value, OpResult) and isinstance(op, Loop):
            reduction = reduction_of(op, value.index)
            if reduction is not None and (not reduction.is_masked or reduction.mask is mask):
                start = self.cases(op.iter_args[value.index], mask)[0].range
                if reduction.kind == "max":
                    return Range(start.least, math.inf, may_be_nan=True)
                if reduction.kind == "min":
                    return Range(-math.inf, start.greatest, may_be_nan=True)
        return scalar_range(value)

    def _loaded(self, load: ascv.AccessOperation, mask: SSAValue | None) -> list[Case]:
        contents = self._seen_by.get(load)
        if (
            not contents
            or load.governing_mask is not None
            or isinstance(load, ascv.StreamOperation)
        ):
            return []
        # A mask of wide lanes does not count the elements of an unpacking load.
        read, _ = self._footprints.of_access(load, mask if load.mode_name == "norm" else None)
        trips = self._footprints.indices.context(load)

        def reading_only(cells: Set) -> Set:
            others = self._solver.forget(difference(read, cells, otherwise=read), is_cell)
            return difference(trips, others, otherwise=NOTHING)

        return [
            Case(reading_only(cells), known)
            for (element, known), cells in contents.items()
            if element == load.register.element
        ]

    def padded_trips(self, load: ascv.AccessOperation, mask: SSAValue | None) -> Set:
        """The trips in which `load` reads nothing but padding."""
        return union(case.trips for case in self._loaded(load, mask))

    def folded(self, reduction: Reduction, step: Operation) -> list[Case]:
        """What `step` folds into the accumulator."""
        operands = reduction.operands_folded_by(step)
        return [
            Case(intersection(c.trips for c in choice), product_range([c.range for c in choice]))
            for choice in product(*(self._operand_cases(v, reduction.mask, step) for v in operands))
        ]

    def idle_trips(self, reduction: Reduction, initial: SSAValue, step: Operation) -> Set:
        """The trips in which `step` leaves the active lanes of the accumulator as they are."""
        start = self.cases(initial, reduction.mask)[0].range

        def is_identity(folded: Range) -> bool:
            match reduction.kind:
                case "sum":
                    return folded == ZERO
                case "max":
                    return folded.greatest <= start.least and not folded.may_be_nan
                case "min":
                    return folded.least >= start.greatest and not folded.may_be_nan

        return union(c.trips for c in self.folded(reduction, step) if is_identity(c.range))
