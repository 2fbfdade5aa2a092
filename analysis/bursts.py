"""Where the bursts of a copy instruction lie, symbolically."""

from xdsl.dialects import scf
from xdsl.ir import Operation

from ..dialects import asc, ascm, ascv
from ..dialects.memory import GLOBAL_MEMORY, element_bytes
from ..targets.chips import BLOCK_BYTES
from .addressing import Runs
from .buffers import users_of
from .expr import ZERO, round_up
from .indices import Indices, varies_in
from .layouts import SymbolicLayout
from .structure import all_ops, ancestors


def bursts_of(indices: Indices, op: asc.BurstCopyOperation) -> tuple[Runs, Runs]:
    """The bytes that `op` reads, and those that it writes, pads included."""
    *offsets, count, length, source_gap, destination_gap = map(indices.expr, op.operands[2:8])
    pads = sum(map(indices.expr, op.operands[8:10]), ZERO) * element_bytes(op.source)

    def side(position: int) -> Runs:
        gap = (source_gap, destination_gap)[position]
        if isinstance(op, asc.DataCopyOp):
            covered, gap = length * BLOCK_BYTES, gap * BLOCK_BYTES
            return Runs(offsets[position], count, covered + gap, covered)
        if op.path[position] == GLOBAL_MEMORY:
            return Runs(offsets[position], count, length + gap, length)
        room = round_up(length + pads, BLOCK_BYTES)
        return Runs(
            offsets[position], count, room + gap * BLOCK_BYTES, room if position else length
        )

    return side(0), side(1)


def may_round_up(indices: Indices, op: asc.CopyOp) -> bool:
    """Whether the rest of each block in which a run of the box ends is padding, or unwritten."""
    layout = SymbolicLayout(indices, op.destination)
    starts, sizes = (list(map(indices.expr, each)) for each in (op.destination_start, op.sizes))
    cut_short = [
        axis
        for axis, modes in enumerate(layout.axes)
        if not all(indices.is_multiple(stride, BLOCK_BYTES, op) for _, stride in modes)
        and not indices.at_most(layout.shape[axis], starts[axis] + sizes[axis], op)
    ]
    if not cut_short:
        return True
    if not isinstance(alloc := op.destination.owner, asc.AllocOp):
        return False
    since = [each for each in ancestors(op) if not each.is_ancestor(alloc)]
    loops = [each for each in since if isinstance(each, scf.ForOp | scf.WhileOp)]
    if loops and any(
        varies_in(value, loops[-1]) for axis in cut_short for value in (starts[axis], sizes[axis])
    ):
        return False

    def only_reads(user: Operation) -> bool:
        if isinstance(user, asc.CopyOperation):
            return user.destination is not op.destination
        if isinstance(user, ascm.Instruction):
            return user.places[0].buffer is not op.destination
        return isinstance(user, ascv.AccessOperation) and not user.is_store

    order = {each: position for position, each in enumerate(all_ops(indices.function))}
    last = max(order[each] for each in (loops[-1] if loops else op).walk())
    return all(
        user is op or only_reads(user) or order[user] > last for user in users_of(op.destination)
    )
