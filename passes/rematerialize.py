"""`asc-rematerialize`: where masks or registers would spill, make some again at each use.

    %m = update_mask %n;  (9 masks are live);  store %x, %m

becomes

    (8 masks are live);  %m = update_mask %n;  store %x, %m

Only what one instruction makes from scalars moves, and only while more are live than the chip has.
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Attribute, Operation

from ..analysis.registers import Pressure
from ..analysis.structure import all_ops, ancestors, vector_functions_in
from ..dialects import asc, ascv
from .base import RegisterPass
from .emitter import clone_before

_FROM_SCALARS = ascv.CreateMaskOp | ascv.UpdateMaskOp | ascv.DuplicateOp | ascv.ArangeOp


def _is_remakable(op: Operation, kind: type[Attribute]) -> bool:
    if not isinstance(op, _FROM_SCALARS) or not isinstance(op.result_types[0], kind):
        return False
    return all(other.first_use is None for other in op.results[1:])


def _relieve(vf: asc.VectorFunctionOp, kind: type[Attribute], limit: int) -> bool:
    """Remake one value that is live where most are: the one that takes the fewest new ops."""
    pressure = Pressure(vf, kind)
    order = {op: position for position, op in enumerate(all_ops(vf))}
    for peak in sorted(
        (op for op, live in pressure.live_at.items() if live > limit), key=order.__getitem__
    ):
        around = [peak, *ancestors(peak)]

        def spans_peak(op: Operation, around: list[Operation] = around) -> bool:
            beside = next((each for each in around if each.parent is op.parent), None)
            if beside is None or order[op] >= order[beside]:
                return False
            users = [use.operation for use in op.results[0].uses]
            is_needed = any(
                beside.is_ancestor(user) or order[user] > order[beside] for user in users
            )
            return is_needed and not _is_beside_its_user(op, users)

        if makers := [op for op in order if _is_remakable(op, kind) and spans_peak(op)]:
            maker = min(makers, key=lambda op: op.results[0].uses.get_length())
            for use in list(maker.results[0].uses):
                use.operation.operands[use.index] = clone_before(use.operation, maker, {}).results[
                    0
                ]
            maker.detach()
            maker.erase()
            return True
    return False


def _is_beside_its_user(op: Operation, users: list[Operation]) -> bool:
    after = op.next_op
    while isinstance(after, _FROM_SCALARS):
        after = after.next_op
    return users == [after]


@dataclass(frozen=True)
class RematerializePass(RegisterPass):
    name = "asc-rematerialize"

    def rewrite(self, function: func.FuncOp) -> bool:
        chip = asc.chip_of(function)
        files = (ascv.MaskType, chip.mask_registers), (ascv.RegisterType, chip.vector_registers)
        for vf in vector_functions_in(function):
            for kind, limit in files:
                while _relieve(vf, kind, limit):
                    pass
        return False
