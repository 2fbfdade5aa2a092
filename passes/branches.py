"""Removing branches from loops, for `asc-nest-loops`."""

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, i32
from xdsl.ir import Block, Operation, SSAValue

from ..analysis.expr import Expr
from ..analysis.structure import Loop, ancestors, is_coarse, terminator_of
from ..dialects import asc, ascv
from ..targets.chips import REGISTER_BYTES
from .cleanup import is_harmless
from .emitter import Emitter, insert_before, replace_op, zero_constant, zero_register


def _is_harmless(block: Block) -> bool:
    """Whether the block may run even when its branch is not taken."""
    free = ascv.BitcastOp | ascv.MaskLogicOperation
    return all(is_harmless(op) or isinstance(op, free) for op in list(block.ops)[:-1])


def _move_body(block: Block, before: Operation) -> list[SSAValue]:
    assert before.parent is not None
    *ops, terminator = block.ops
    for op in ops:
        op.detach()
        before.parent.insert_op_before(op, before)
    return list(terminator.operands)


def _as_count(condition: SSAValue, before: Operation) -> Expr:
    """1 if the condition holds, else 0."""
    return Expr.of(insert_before(before, arith.ExtUIOp(condition, i32), "taken").result)


def _select(
    emitter: Emitter, condition: SSAValue, a: SSAValue, b: SSAValue, before: Operation
) -> SSAValue:
    if not isinstance(a.type, ascv.RegisterType):
        return insert_before(before, arith.SelectOp(condition, a, b)).result
    lanes = emitter.index(_as_count(condition, before) * REGISTER_BYTES, before)
    mask = insert_before(before, ascv.UpdateMaskOp.of([lanes], width="b8"), "chosen").mask
    return insert_before(before, ascv.SelectOp.of([a, b, mask], a.type)).result


def _placeholder(value: SSAValue, before: Operation) -> SSAValue:
    if isinstance(value.type, ascv.RegisterType):
        return zero_register(value.type, before)
    if isinstance(value.type, ascv.MaskType):
        return insert_before(before, ascv.CreateMaskOp.of([], width="b8", pattern="none")).mask
    return insert_before(before, zero_constant(value.type)).result


def _flatten(emitter: Emitter, branch: scf.IfOp) -> None:
    arms = [
        (region.block, taken)
        for region, taken in ((branch.true_region, True), (branch.false_region, False))
        if region.blocks
    ]
    harmless = [arm for arm in arms if _is_harmless(arm[0])]
    # A scalar select is a branch to the chip, so in a vector function only registers use one.
    selectable = asc.enclosing_vector_function(branch) is None or all(
        isinstance(type_, ascv.RegisterType) for type_ in branch.result_types
    )
    if len(harmless) == 2 and selectable:
        pairs = zip(*(_move_body(block, branch) for block, _ in arms), strict=True)
        replace_op(branch, [_select(emitter, branch.cond, a, b, branch) for a, b in pairs])
        return
    if harmless:
        arms.remove(harmless[-1])
        values = _move_body(harmless[-1][0], branch)
    else:
        values = [_placeholder(result, branch) for result in branch.results]
    count = _as_count(branch.cond, branch)
    for block, taken in arms:
        loop = emitter.loop(count if taken else -count + 1, values, branch, "once")
        end = terminator_of(loop.body.block)
        end.operands, values = _move_body(block, end), list(loop.results)
    replace_op(branch, values)


def _is_worth_flattening(branch: scf.IfOp) -> bool:
    """A branch around whole vector functions or copies costs nothing."""
    plain = AnyFloat | IntegerType | IndexType | ascv.RegisterType | ascv.MaskType
    is_free = asc.is_on_cube(branch) or is_coarse(branch)
    return not is_free and all(isinstance(type_, plain) for type_ in branch.result_types)


def remove_branches(emitter: Emitter, function: func.FuncOp) -> bool:
    """Turn each branch within a loop into selects, or into loops of 0 or 1 trips."""
    changed = False
    for op in list(function.walk(region_first=True)):
        if not any(isinstance(parent, Loop) for parent in ancestors(op)):
            continue
        if isinstance(op, arith.SelectOp) and isinstance(op.result.type, ascv.RegisterType):
            replace_op(op, [_select(emitter, op.cond, op.lhs, op.rhs, op)])
            changed = True
        elif isinstance(op, scf.IfOp) and _is_worth_flattening(op):
            _flatten(emitter, op)
            changed = True
    return changed
