"""What masks and index registers hold, lane by lane."""

from dataclasses import dataclass, replace

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import SSAValue

from ..dialects import ascv
from ..targets.chips import REGISTER_BYTES
from .expr import ONE, ZERO, Expr, ceil_div
from .indices import Indices
from .structure import enables_every_lane

_MAX_DEPTH = 8


def active_prefix(
    indices: Indices, mask: SSAValue, lane_bytes: int, depth: int = _MAX_DEPTH
) -> Expr | None:
    """How many leading lanes of this width a mask enables, if it enables no others.

    The count may exceed the lanes that a register has.
    """
    maker, lanes = mask.owner, Expr.of(REGISTER_BYTES // lane_bytes)
    if isinstance(maker, ascv.MaskOperation) and maker.lane_bytes <= lane_bytes:
        if not isinstance(maker, ascv.CreateMaskOp):
            count = indices.expr(maker.operands[0])
        elif maker.spacing == 1:
            count = Expr.of(maker.active_lanes)
        else:
            return None
        return ceil_div(count, lane_bytes // maker.lane_bytes)
    if isinstance(maker, ascv.MaskAndOp | ascv.MaskMoveOp) and depth:
        least = lanes
        for operand in maker.operands:
            if (count := active_prefix(indices, operand, lane_bytes, depth - 1)) is None:
                return None
            least = indices.minimum(least, count, maker)
        return least
    if isinstance(maker, ascv.MaskPackOp) and maker.half.data == "low" and depth:
        count = active_prefix(indices, maker.source, 2 * lane_bytes, depth - 1)
        return None if count is None else indices.minimum(count, lanes // 2, maker)
    if isinstance(maker, ascv.MaskUnpackOp) and lane_bytes > 1 and depth:
        count = active_prefix(indices, maker.source, lane_bytes // 2, depth - 1)
        is_low = maker.half.data == "low"
        return count if count is None or is_low else indices.maximum(count - lanes, ZERO, maker)
    return None


def sets_only_first_bits(mask: SSAValue, lane_bytes: int, depth: int = _MAX_DEPTH) -> bool:
    """Whether the mask enables no narrower lane but the first in each lane of this width."""
    maker = mask.owner
    if isinstance(maker, ascv.MaskAndOp) and depth:
        return any(sets_only_first_bits(each, lane_bytes, depth - 1) for each in maker.operands)
    if isinstance(maker, ascv.CompareOperation):
        return maker.register.lane_bytes >= lane_bytes
    return isinstance(maker, ascv.MaskOperation) and maker.lane_bytes >= lane_bytes


@dataclass(frozen=True)
class Ramp:
    """Entry i is `first` + (`phase` + i) div `repeats` * `step`."""

    first: Expr
    step: Expr
    repeats: int = 1
    phase: Expr = ZERO

    def scaled(self, factor: Expr | int) -> "Ramp":
        return replace(self, first=self.first * factor, step=self.step * factor)


def _scalar(indices: Indices, value: SSAValue) -> Expr:
    if isinstance(value.owner, ascv.DuplicateOp):
        value = value.owner.scalar
    return indices.expr(value.owner.input if isinstance(value.owner, arith.IndexCastOp) else value)


def ramp_of(
    indices: Indices, register: SSAValue, depth: int = _MAX_DEPTH
) -> tuple[Ramp, int] | None:
    """What an integer register holds, and in lanes of how many bytes: a bitcast keeps those.

    Like an `index`, the lanes are assumed not to overflow.
    """
    op = register.owner
    if isinstance(op, ascv.ArangeOp) and op.order.data == "increasing":
        return Ramp(_scalar(indices, op.scalar), ONE), op.register.lane_bytes
    if not isinstance(op, ascv.BitcastOp | ascv.LanewiseOperation) or not depth:
        return None
    if (found := ramp_of(indices, op.operands[0], depth - 1)) is None:
        return None
    ramp, lane_bytes = found
    if isinstance(op, ascv.BitcastOp):
        return found if isinstance(ascv.register_type(op.source).element, IntegerType) else None
    if op.register.lane_bytes != lane_bytes or not enables_every_lane(op.operands[-1], lane_bytes):
        return None
    operand = _scalar(indices, op.operands[1])
    if isinstance(op, ascv.AddsOp):
        return replace(ramp, first=ramp.first + operand), lane_bytes
    if isinstance(op, ascv.MulsOp):
        return ramp.scaled(operand), lane_bytes
    number, is_plain = operand.constant, ramp.step == 1 and ramp.repeats == 1
    if number is None or number < 1 or not is_plain or not indices.at_most(0, ramp.first, op):
        return None
    if isinstance(op, ascv.DivOp | ascv.ShiftRightsOp) and number < 2**15:
        repeats = number if isinstance(op, ascv.DivOp) else 2 ** min(number, 32)
        return Ramp(ZERO, ONE, repeats, ramp.first), lane_bytes
    return None
