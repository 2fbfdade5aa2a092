"""`asc-forward-stores`: keep in its register what a vector function stores and then loads again.

    store %m -> max[0:];  ...;  %x = load max[0:]      ->      store %m -> max[0:];  ...;  %m

That spares the load and its barrier, and lets `asc-prune-tail` follow the value. A store goes too
if another replaces it unread, or if nothing is left that reads its buffer.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ..analysis.indices import Indices
from ..analysis.structure import accesses_in, enables_every_lane, vector_functions_in
from ..dialects import asc, ascv
from .base import RegisterPass
from .emitter import replace_op

_MOST_KEPT = 8
"""Older values are loaded again, which leaves registers for unrolling."""


def _place(indices: Indices, op: Operation) -> Hashable | None:
    """Where it loads or stores, if that is one whole register of adjacent elements."""
    if not isinstance(op, ascv.LoadOp | ascv.StoreOp) or op.mode_name != "norm":
        return None
    is_masked = isinstance(op, ascv.StoreOp) and not enables_every_lane(op.mask, op.mask_lane_bytes)
    if is_masked or op.index_step * op.repeats * len(op.starts) > 1:
        return None
    return op.buffer, op.axis, op.register, *map(indices.expr, op.starts[0])


def _forward(indices: Indices, vf: asc.VectorFunctionOp) -> list[SSAValue]:
    """Returns the buffers that lost a reader."""
    kept, unread = dict[Hashable, ascv.StoreOp](), set[Operation]()
    forwarded: list[SSAValue] = []
    for op in list(vf.body.block.ops):
        earlier = kept.get(place := _place(indices, op))
        if earlier and isinstance(op, ascv.LoadOp):
            forwarded.append(op.buffer)
            replace_op(op, [earlier.value])
            continue
        if earlier in unread and earlier:
            replace_op(kept.pop(place))
        for access in accesses_in(op):
            own = {key: store for key, store in kept.items() if store.buffer is access.buffer}
            unread -= {*own.values()}
            kept = {k: v for k, v in kept.items() if not (access.is_store and k in own)}
        if place is not None and isinstance(op, ascv.StoreOp):
            kept = dict([*kept.items(), (place, op)][-_MOST_KEPT:])
            unread.add(op)
    return forwarded


@dataclass(frozen=True)
class ForwardStoresPass(RegisterPass):
    name = "asc-forward-stores"

    def rewrite(self, function: func.FuncOp) -> bool:
        indices = Indices(function)
        buffers = [each for vf in vector_functions_in(function) for each in _forward(indices, vf)]
        for buffer in dict.fromkeys(buffers):
            users = [use.operation for use in buffer.uses]
            if isinstance(alloc := buffer.owner, asc.AllocOp) and all(
                isinstance(user, ascv.StoreOp) for user in users
            ):
                for op in (*users, alloc):
                    op.detach()
                    op.erase()
        return bool(buffers)
