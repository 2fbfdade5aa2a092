"""Which loop of a nest runs along the lanes of a register."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from ..analysis.buffers import users_of
from ..analysis.expr import ZERO, Expr
from ..analysis.formulas import Access, in_order
from ..analysis.indices import Indices
from ..analysis.layouts import SymbolicLayout
from ..analysis.nests import Nest
from ..analysis.subscripts import Digit, Subscript
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import element_bytes, width_bytes
from ..passes.shapes import kept_axes, mixed
from ..targets.chips import BLOCK_BYTES, REGISTER_BLOCKS, REGISTER_BYTES
from .selection import lane_type, reduce_kind

_GATHER_COST = 8
"""In plain instructions: with a pitch of whole blocks, a bank group gives one element a cycle."""
_MOST_MERGED = 16


@dataclass(frozen=True)
class Lanes:
    slot_bytes: int
    order: Sequence[int]
    """The loops, outermost first."""
    loop: int | None = None
    """With None, one lane does all."""
    step: int = 1
    """Trips from one lane to the next. Above 1, each lane reduces a group of that many."""
    merged: int = 0
    """If groups lie along the lanes: how many registers fold into one."""
    span: int = 0
    """If each group gets registers of its own: its size."""


def whole_buffer(
    indices: Indices, buffer: SSAValue, index: Sequence[Expr]
) -> tuple[SSAValue, list[Expr], list[int]]:
    """Look through subviews: the buffer, the index there, and which axes the view kept."""
    index, axes = list(index), list(range(len(index)))
    while isinstance(view := buffer.owner, memref.SubviewOp | memref.CastOp):
        if isinstance(view, memref.SubviewOp):
            if any(step != 1 for step in mixed(view.static_strides, view.strides)):
                raise InputError(
                    view, "can't lower a memref.subview of UB with a step other than 1"
                )
            starts = mixed(view.static_offsets, view.offsets)
            whole = [Expr.of(s) if isinstance(s, int) else indices.expr(s) for s in starts]
            for axis, position in zip(kept := kept_axes(view), index, strict=True):
                whole[axis] += position
            index, axes = whole, [kept[axis] for axis in axes]
        buffer = view.source
    return buffer, index, axes


def _registers_per_merge(nest: Nest, size: int, slot_bytes: int) -> int:
    folds = [output.fold for output in nest.outputs]
    is_foldable = all(fold and fold.term.type != i1 for fold in folds)
    if size.bit_count() > 1 or not is_foldable or len(nest.reduced_by(nest.outputs[0])) > 1:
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


def _axis_for_the_cube(indices: Indices, buffer: SSAValue) -> int | None:
    """An open buffer is laid out along its lanes, so they must suit a copy of it to L1."""
    is_open = isinstance(buffer.owner, asc.AllocOp) and buffer.owner.is_open
    for op in users_of(buffer) if is_open else ():
        if isinstance(op, asc.CopyOp) and op.path == ("ub", "l1"):
            layout = SymbolicLayout(indices, op.destination)
            strides = [modes[0][1] for modes in layout.axes]
            return next((n for n, each in enumerate(strides) if each == layout.element_bytes), None)
    return None


def choose_lanes(indices: Indices, nest: Nest, extents: Sequence[Expr]) -> Lanes:
    """The loop that fills most lanes with the fewest gathers, of those that may run in parallel."""
    varying = [each for each in in_order(nest.values) if not each.is_uniform] + nest.values
    slot_bytes = max(2, *(width_bytes(lane_type(each)) for each in varying))
    accesses, order = nest.accesses, nest.loop_order
    reductions = [each for each in nest.outputs if nest.reduced_by(each)]
    reduced = nest.reduced_by(reductions[0]) if reductions else {}
    in_any_order = nest.is_order_free and all(each.value.type != i1 for each in reductions)

    def candidates(loop: int) -> Iterator[Lanes]:
        size = reduced.get(loop, 1)
        if size == 1 or (size == 0 and in_any_order):
            yield Lanes(slot_bytes, order, loop)
        if size < 2:
            return
        only_reduces = len(reductions) == len(nest.outputs)
        if only_reduces and (merged := _registers_per_merge(nest, size, slot_bytes)):
            yield Lanes(slot_bytes, order, loop, merged=merged)
            return
        whole = (each.source for each in accesses if Subscript.of(loop) in each.index)
        if in_any_order and all(size * element_bytes(each) % BLOCK_BYTES == 0 for each in whole):
            yield Lanes(slot_bytes, order, loop, span=size)
        if only_reduces and all(each.value.type != i1 for each in reductions):
            yield Lanes(4, order, loop, size)  # It counts in 32 bits, to end the last group.

    def cost(lanes: Lanes) -> float | None:
        assert lanes.loop is not None
        total = len(varying)
        for access in accesses:
            buffer, _, axes = whole_buffer(indices, access.source, [ZERO] * len(access.index))
            layout, along = SymbolicLayout(indices, buffer), _axes_along(access, lanes.loop)
            wanted = _axis_for_the_cube(indices, buffer)
            if wanted is not None and wanted not in (axes[axis] for axis, _, _ in along):
                return None
            for axis, digit, factor in along:
                if lanes.span and digit.group % lanes.span == 0:
                    continue
                step, modes = lanes.step * factor, layout.axes[axes[axis]]
                is_dense = modes[0][1] == layout.element_bytes or axes[axis] == wanted
                is_plain = step == digit.group and is_dense
                is_repeated = digit.group > step and (
                    access.index[axis].digit is None or buffer is not access.source
                )
                is_stored = any(access.source is each.init for each in nest.outputs)
                if (
                    len(along) > 1
                    or max(step, digit.group) % min(step, digit.group)
                    or is_repeated
                    or (lanes.span % digit.group and digit.group > 1)
                    or (is_stored and step > digit.group)
                    or (len(modes) > 1 and not is_plain)
                ):
                    return None
                total += 0 if is_plain or digit.group > step else _GATHER_COST
        most = indices.bounds(extents[lanes.loop], nest.op)[1]
        room = REGISTER_BYTES // lanes.slot_bytes * lanes.step
        used = min(lanes.span or room, room if most is None else max(most, 1))
        # Half-empty registers still beat gathers, which would need the rows padded.
        return total * max(room / (2 * used), 1)

    choices = [
        (price, -position, each)
        for position, loop in enumerate(order)
        for each in candidates(loop)
        if (price := cost(each))
    ]
    return min(choices, key=lambda choice: choice[:2])[2] if choices else Lanes(slot_bytes, order)
