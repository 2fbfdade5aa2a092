"""Whether a loop can be a Hardware Loop, and if not, why."""

from collections.abc import Iterator

from xdsl.ir import Operation

from ..dialects import asc, ascv
from ..dialects.ascv import Breach
from ..targets.chips import MAX_HARDWARE_LOOP_DEPTH, MAX_HARDWARE_LOOP_TRIPS
from .addressing import Address, address_of
from .expr import Expr
from .indices import Indices, is_affine_in, is_integer, varies_in
from .structure import Loop, accesses_in, body_ops, counter_of


def _height(loop: Loop) -> int:
    """How many levels of loops this one heads, itself included."""

    def below(op: Operation) -> int:
        inner = (child for region in op.regions for block in region.blocks for child in block.ops)
        return isinstance(op, Loop) + max(map(below, inner), default=0)

    return below(loop)


def _trips_fit(indices: Indices, loop: Loop) -> bool:
    if indices.at_most(indices.stop(loop) - indices.start(loop), MAX_HARDWARE_LOOP_TRIPS, loop):
        return True
    if indices.at_most(indices.trips(loop), MAX_HARDWARE_LOOP_TRIPS, loop):
        return True
    # A load that advances with each trip would leave UB long before the counter wraps.
    ub_bytes = asc.chip_of(loop).spaces["ub"].size_bytes
    for op in body_ops(loop):
        if isinstance(op, ascv.StreamOperation) and op.is_store:
            continue  # It may have nothing to write.
        if isinstance(op, ascv.AccessOperation) and op.mode_name != "broadcast":
            address = address_of(indices, op)
            mask = op.governing_mask
            touches = mask is None or (
                isinstance(mask.owner, ascv.CreateMaskOp) and mask.owner.active_lanes > 0
            )
            if isinstance(address, Address) and address.lanes is None and touches:
                slope, _ = address.offset_bytes.linear_in(counter_of(loop)) or (0, None)
                if abs(slope) * MAX_HARDWARE_LOOP_TRIPS > ub_bytes:
                    return True
    return False


def _folds_away(indices: Indices, breach: Breach, loop: Loop) -> bool:
    results = breach.op.results
    if breach.op.regions or len(results) != 1 or not is_integer(results[0]):
        return False
    expr = indices.expr(results[0])
    return expr != Expr.of(results[0]) and is_affine_in(expr, loop)


def breaches(indices: Indices, loop: Loop) -> Iterator[Breach]:
    """Each broken rule, after folding what ranges allow. Inner loops must be asked too."""
    if indices.start(loop) != 0:
        yield Breach(loop, "loop-start", "the loop does not start at 0", "run asc-nest-loops")
    if indices.step(loop) != 1:
        yield Breach(loop, "loop-step", "the loop does not step by 1", "run asc-nest-loops")
    if not _trips_fit(indices, loop):
        cause = f"the trip count may exceed the {MAX_HARDWARE_LOOP_TRIPS} of a 16-bit counter"
        yield Breach(loop, "loop-counter", cause, "bound it with asc.assume, or split the loop")
    if (height := _height(loop)) > MAX_HARDWARE_LOOP_DEPTH:
        cause = f"the loop heads {height} levels, and only {MAX_HARDWARE_LOOP_DEPTH} can nest"
        yield Breach(loop, "loop-depth", cause, "merge two levels, or move one out of the asc.vf")
    in_body = [b for b in ascv.body_breaches(loop.body) if not _folds_away(indices, b, loop)]
    yield from in_body
    if in_body:
        return
    for op in accesses_in(loop):
        address = address_of(indices, op)
        if isinstance(address, Address) and (
            not is_affine_in(address.offset_bytes, loop) or varies_in(address.stride_blocks, loop)
        ):
            cause = "the address is not a sum of counters times fixed strides"
            remedy = "keep strides fixed within the loop"
            if isinstance(op, ascv.LogicalAccessOperation):
                remedy = "run asc-lower-layouts and then asc-nest-loops"
            yield Breach(op, "loop-address", cause, remedy)
