"""Which `sve` instructions are the multiply-adds of a matrix product."""

from xdsl.dialects import memref, scf
from xdsl.ir import BlockArgument, Operation, SSAValue

from ..dialects import sve
from .structure import all_ops, terminator_of

Widening = sve.ConvertOp | sve.UnpackOp | sve.ShiftLeftOp
_MOVES = Widening | sve.ReinterpretOp | sve.PairOperation | sve.DuplicateOp | sve.AndOp
_STEPS = sve.MultiplyAddOp | sve.MultiplySubtractOp | sve.DotOp


def vectors_of(op: Operation) -> list[SSAValue]:
    return [each for each in op.operands if isinstance(each.type, sve.VectorType)]


def moves_to(factor: SSAValue) -> list[Operation]:
    """The ops that only widen or rearrange it on its way here, the last of them first."""
    moves: list[Operation] = []
    while isinstance(op := factor.owner, _MOVES):
        moves.append(op)
        factor = (vectors_of(op) or op.operands)[0]
    return moves


def _is_fetched(factor: SSAValue, user: Operation) -> bool:
    """Rather than computed, as the terms of a polynomial are."""
    if moves := moves_to(factor):
        factor = (vectors_of(moves[-1]) or moves[-1].operands)[0]
    if isinstance(factor, BlockArgument) and isinstance(
        loop := factor.block.parent_op(), scf.ForOp
    ):
        factor = terminator_of(loop.body.block).operands[factor.index - 1]  # Loaded a trip ahead.
        return isinstance(factor.owner, sve.LoadOperation)
    maker = factor.owner
    is_earlier = not isinstance(maker, Operation) or maker.parent is not user.parent
    return is_earlier or isinstance(maker, sve.LoadOperation | memref.LoadOp)


def products_in(root: Operation) -> set[Operation]:
    """They multiply two different values from memory, and add to a sum of more such terms."""
    terms: set[Operation] = set()
    for op in all_ops(root):
        if isinstance(op, _STEPS | sve.MulOp):
            left, right = op.operands[-2:]
            if left is not right and _is_fetched(left, op) and _is_fetched(right, op):
                terms.add(op)
    found: set[Operation] = set()
    for op in terms:
        if isinstance(op, _STEPS):
            before = op.operands[-3]
            if isinstance(before.owner, Operation) and before.owner in terms:
                found |= {op, before.owner}
            elif isinstance(before, BlockArgument) and before.block is op.parent:
                found.add(op)
                if isinstance(loop := op.parent_op(), scf.ForOp):  # A product may open the sum.
                    found |= terms & {loop.iter_args[before.index - 1].owner}
    return found


def multiply_adds_per_lane(op: Operation) -> int:
    return 4 if isinstance(op, sve.DotOp) else 1
