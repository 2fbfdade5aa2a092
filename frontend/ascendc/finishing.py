"""From the IR as it was written to the IR that is handed out."""

from collections.abc import Container, Iterator, Sequence
from typing import cast

from xdsl.dialects import arith, func, scf
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from ...dialects import ascv
from ...dialects.diagnostics import InputError
from ...targets.chips import MAX_HARDWARE_LOOP_DEPTH

_CONTROL = scf.ForOp | scf.IfOp | scf.WhileOp
_ENDS = scf.YieldOp | scf.ConditionOp
_FREE = ascv.BitcastOp | ascv.UndefinedOp | ascv.EmptyStreamOp


def _is_ours(op: Operation) -> bool:
    """Whether it stands for no instruction of the source. Those stay, used or not."""
    return op.dialect_name() == "arith" or isinstance(op, _FREE | _CONTROL | _ENDS)


def _blocks(op: Operation) -> list[Block]:
    return [block for region in op.regions for block in region.blocks]


def _passers(op: Operation) -> list[Operation]:
    """The ops whose last operands are what `op` carries."""
    ends = [cast(Operation, block.last_op) for block in _blocks(op)]
    return ends if isinstance(op, scf.IfOp) else [op, *ends]


def _steering(op: Operation) -> Iterator[SSAValue]:
    if not isinstance(op, _CONTROL):
        yield from op.operands
        return
    for passer in dict.fromkeys([op, *_passers(op)]):
        carried = 0 if passer is op and isinstance(op, scf.IfOp) else len(op.results)
        yield from passer.operands[: len(passer.operands) - carried]


def _liveness(function: func.FuncOp) -> tuple[set[Operation], set[tuple[Operation, int]]]:
    """The ops that are needed, and the carried values, each counted from the last."""
    ops, slots, pending = set[Operation](), set[tuple[Operation, int]](), list[SSAValue]()

    def keep(op: Operation | None) -> None:
        while op is not None and op not in ops:
            ops.add(op)
            pending.extend(_steering(op))
            op = op.parent_op()

    for op in function.body.walk():
        if not _is_ours(op):
            keep(op)
    while pending:
        value = cast(OpResult | BlockArgument, pending.pop())
        owner = value.op if isinstance(value, OpResult) else value.block.parent_op()
        keep(owner)
        if isinstance(owner, _CONTROL):
            slot = value.index - len(
                owner.results if isinstance(value, OpResult) else value.block.args
            )
            if -slot <= len(owner.results) and (owner, slot) not in slots:
                slots.add((owner, slot))
                pending += (passer.operands[slot] for passer in _passers(owner))
    return ops, slots


def _replace(old: Operation, new: Operation, results: Sequence[SSAValue]) -> None:
    new.location = old.location
    block = cast(Block, old.parent)
    block.insert_op_before(new, old)
    for before, after in zip(results, new.results, strict=True):
        after.name_hint = before.name_hint
        before.replace_all_uses_with(after)
    block.erase_op(old, safe_erase=False)


def _drop_slots(op: Operation, dead: Sequence[int]) -> None:
    def kept(values: Sequence[SSAValue]) -> list[SSAValue]:
        return [value for index, value in enumerate(values) if index - len(values) not in dead]

    for passer in _passers(op):
        passer.operands = kept(passer.operands)
    for block in _blocks(op) if not isinstance(op, scf.IfOp) else ():
        for argument in [block.args[slot] for slot in dead]:
            block.erase_arg(argument, safe_erase=False)


def _is_hardware_loop(loop: scf.ForOp) -> bool:
    def height(op: Operation) -> int:
        inner = (height(child) for block in _blocks(op) for child in block.ops if child.regions)
        return 1 + max(inner, default=0)

    if any(isinstance(op, scf.ForOp) for op in loop.body.walk()):
        return False
    return height(loop) <= MAX_HARDWARE_LOOP_DEPTH and not any(ascv.body_breaches(loop.body))


def finish(function: func.FuncOp, conforming: Container[Operation]) -> None:
    """Drop what nothing needs, and make a Hardware Loop of each loop that can be one."""
    ops, slots = _liveness(function)
    for op in list(function.body.walk(reverse=True)):
        if op not in ops and not isinstance(op, _ENDS) and op.parent is not None:
            op.parent.erase_op(op, safe_erase=False)
    for op in list(function.body.walk(region_first=True)):
        if isinstance(op, ascv.UndefinedOp) and isinstance(op.result.type, ascv.LoadStreamType):
            raise InputError(
                op, f"{op.result.name_hint} may be used before LoadUnAlignPre primes it"
            )
        if not isinstance(op, _CONTROL):
            continue
        count = len(op.results)
        results = [result for result in op.results if (op, result.index - count) in slots]
        _drop_slots(op, [slot for slot in range(-count, 0) if (op, slot) not in slots])
        if isinstance(op, scf.ForOp) and op in conforming and _is_hardware_loop(op):
            end = cast(Operation, op.body.block.last_op)
            _replace(end, ascv.YieldOp(*end.operands), [])
            _replace(op, ascv.LoopOp(op.ub, op.iter_args, op.detach_region(op.body)), results)
            continue
        if isinstance(op, scf.IfOp) and not results and len(op.false_region.block.ops) == 1:
            op.false_region.erase_block(0)
        regions = [op.detach_region(region) for region in op.regions]
        types = [result.type for result in results]
        new = op.create(
            operands=op.operands, result_types=types, attributes=op.attributes, regions=regions
        )
        _replace(op, new, results)
    used = {operand for op in function.body.walk() for operand in op.operands}
    entry = function.body.block
    for op in [op for op in entry.ops if isinstance(op, arith.ConstantOp)][::-1]:
        entry.detach_op(op)
        if op.result in used:
            entry.insert_op_before(op, cast(Operation, entry.first_op))
