"""Putting a function's arguments and results where the cores can reach them."""

from xdsl.dialects import bufferization, func, memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ..analysis.conflicts import root_behind
from ..analysis.structure import ops_in, terminator_of
from ..dialects.memory import GLOBAL_MEMORY, is_buffer, space_of
from ..dialects.stock import element_of, is_tensor, shape_of
from ..passes.emitter import insert_before, replace_op
from ..passes.generics import runs_in
from ..passes.shapes import Shapes, new_buffer, store_tensor


def leave_the_stack(function: func.FuncOp) -> None:
    """The cores can't copy from or to the stack of whoever launches them."""
    for op in ops_in(function, memref.AllocaOp):
        if space_of(op.memref) == GLOBAL_MEMORY:
            twin = memref.AllocOp(op.dynamic_sizes, op.symbol_operands, op.memref.type)
            replace_op(op, insert_before(op, twin, op.memref.name_hint).results)


def _finished_buffer(result: SSAValue) -> SSAValue | None:
    """The allocation that holds this tensor, if nothing touches that afterwards."""
    read = result.owner
    if not isinstance(read, bufferization.ToTensorOp) or (block := read.parent) is None:
        return None
    buffer, plain = read.memref, MemRefType(element_of(result), shape_of(result))
    if not isinstance(buffer.owner, memref.AllocOp) or buffer.type != plain:
        return None
    later = (each for op in block.ops if read.is_before_in_block(op) for each in op.walk())
    users = (op for op in later if not isinstance(op, memref.DimOp))
    roots = (root_behind(each) for op in users for each in op.operands if is_buffer(each))
    return None if buffer in roots else buffer


def bufferize_signature(function: func.FuncOp, shapes: Shapes) -> None:
    block = function.body.block
    for argument in [each for each in block.args if is_tensor(each)]:
        type_, uses = argument.type, list(argument.uses)
        buffer = Rewriter.replace_value_with_new_type(
            argument, MemRefType(element_of(argument), shape_of(argument))
        )
        whole = bufferization.ToTensorOp.create(operands=[buffer], result_types=[type_])
        insert_before(next(iter(block.ops)), whole, buffer.name_hint)
        for use in uses:
            use.operation.operands[use.index] = whole.tensor
    shapes.resolve_dims(function)
    end = terminator_of(block)
    # A result is written at the end of the run that makes it, and so needs no second copy.
    after_run = {op: run[-1].next_op or end for run in runs_in(function) for op in run}
    for position, result in enumerate(end.operands):
        if (own := _finished_buffer(result)) is not None and own not in end.operands:
            end.operands[position] = own
        elif is_tensor(result):
            maker = result.owner
            anchor = (isinstance(maker, Operation) and after_run.get(maker, maker.next_op)) or end
            end.operands[position] = buffer = new_buffer(
                shapes, result, anchor, f"result{position}"
            )
            store_tensor(result, buffer, anchor).location = end.location
    function.update_function_type()
