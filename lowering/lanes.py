"""Which loop of a nest runs along the lanes of a register."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import i1

from ..analysis.expr import ZERO, Expr
from ..analysis.formulas import Access, in_order
from ..analysis.indices import Indices
from ..analysis.layouts import SymbolicLayout
from ..analysis.nests import Nest
from ..analysis.subscripts import Digit
from ..dialects.memory import width_bytes
from ..targets.chips import BLOCK_BYTES, REGISTER_BLOCKS, REGISTER_BYTES
from .selection import lane_type, reduce_kind
from .vector_writer import whole_buffer

_GATHER_COST = 4
"""In plain accesses: a gather takes two cycles, and meets bank conflicts."""
_MOST_MERGED = 16


@dataclass(frozen=True)
class Lanes:
    slot_bytes: int
    order: Sequence[int]
    """The loops, outermost first."""
    loop: int | None = None
    step: int = 1
    """Trips from one lane to the next. Above 1, each lane reduces a group of that many."""
    merged: int = 0
    """If groups lie along the lanes: how many registers fold into one."""


def _registers_per_merge(nest: Nest, size: int, slot_bytes: int) -> int:
    folds = [output.fold for output in nest.outputs]
    if size.bit_count() > 1 or not all(folds) or len(nest.reduced_by(nest.outputs[0])) > 1:
        return 0
    if (
        slot_bytes == 4
        and size >= REGISTER_BLOCKS
        and all(
            fold and reduce_kind(fold) and width_bytes(lane_type(fold.term)) == 4 for fold in folds
        )
    ):
        size //= BLOCK_BYTES // slot_bytes
        return size if size * len(folds) <= _MOST_MERGED else 0
    return size if size <= REGISTER_BLOCKS else 0


def _axes_along(access: Access, loop: int) -> list[tuple[int, Digit, int]]:
    terms = ((axis, term) for axis, each in enumerate(access.index) for term in each.terms)
    return [(axis, digit, factor) for axis, (digit, factor) in terms if digit.loop == loop]


def choose_lanes(indices: Indices, nest: Nest, extents: Sequence[Expr]) -> Lanes:
    """The loop that fills most lanes with the fewest gathers, of those that may run in parallel."""
    varying = [each for each in in_order(nest.values) if not each.is_uniform] + nest.values
    slot_bytes = max(2, *(width_bytes(lane_type(each)) for each in varying))
    accesses = [*nest.reads, *(Access(each.init, each.index) for each in nest.outputs)]
    reductions = [each for each in nest.outputs if nest.reduced_by(each)]
    reduced = nest.reduced_by(reductions[0]) if reductions else {}
    in_any_order = all(
        (each.fold and each.value.type != i1)
        if each in reductions
        else nest.needed_for([each]).outputs == (each,)
        for each in nest.outputs
    )
    widest = max(accesses, key=lambda access: len(access.index))
    order = list(
        dict.fromkeys(
            [*(d.loop for each in widest.index for d, _ in each.terms), *range(nest.rank)]
        )
    )

    def candidate(loop: int) -> Lanes | None:
        size = reduced.get(loop, 1)
        if size < 2:
            return Lanes(slot_bytes, order, loop) if size or in_any_order else None
        if len(reductions) < len(nest.outputs) or any(o.value.type == i1 for o in reductions):
            return None
        merged = _registers_per_merge(nest, size, slot_bytes)
        # Within a group the lanes count in 32 bits, to find the end of the last one.
        return (
            Lanes(slot_bytes, order, loop, merged=merged) if merged else Lanes(4, order, loop, size)
        )

    def cost(lanes: Lanes) -> float | None:
        assert lanes.loop is not None
        total = 1
        for access in accesses:
            buffer, _, axes = whole_buffer(indices, access.source, [ZERO] * len(access.index))
            layout, along = SymbolicLayout(indices, buffer), _axes_along(access, lanes.loop)
            for axis, digit, factor in along:
                step, modes = lanes.step * factor, layout.axes[axes[axis]]
                is_plain = step == digit.group and modes[0][1] == layout.element_bytes
                is_repeated = digit.group > step and (
                    access.index[axis].digit is None or buffer is not access.source
                )
                is_stored = any(access.source is each.init for each in nest.outputs)
                if (
                    len(along) > 1
                    or max(step, digit.group) % min(step, digit.group)
                    or is_repeated
                    or (is_stored and step > digit.group)
                    or (len(modes) > 1 and not is_plain)
                ):
                    return None
                total += 1 if is_plain or digit.group > step else _GATHER_COST
        most = indices.bounds(extents[lanes.loop], nest.op)[1]
        room = REGISTER_BYTES // lanes.slot_bytes * lanes.step
        # An access that lacks the loop is made once for all its trips, whichever loop that is.
        total += sum(not _axes_along(access, lanes.loop) for access in accesses)
        return total * room / min(room, room if most is None else max(most, 1))

    choices = [
        (c, -i, each)
        for i, loop in enumerate(order)
        if (each := candidate(loop)) and (c := cost(each))
    ]
    return min(choices, key=lambda choice: choice[:2])[2] if choices else Lanes(slot_bytes, order)
