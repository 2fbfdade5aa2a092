"""Writing formulas and nests back as ops."""

from collections.abc import Iterable, Sequence
from typing import cast

from xdsl.dialects import arith, bufferization, func, math, memref, tensor
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import GenericOp, IndexOp, YieldOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap

from ..analysis.formulas import (
    COUNTER,
    LOOKUP,
    PREVIOUS,
    READ,
    SCALAR,
    Access,
    Formula,
    in_order,
    rewritten,
)
from ..analysis.nests import Nest, Output
from ..analysis.structure import blocks_of
from ..analysis.subscripts import Index, Subscript, groups_of
from ..dialects import asc, sve
from ..dialects.stock import element_of, is_tensor
from .emitter import insert_before
from .shapes import Cast, Collapse, Expand, Shapes, Slice, empty_tensor

_CLASSES = {op.name: op for dialect in (arith.Arith, math.Math) for op in dialect.operations}
_ON_SCALARS = ("affine.apply", "affine.min", "cf.assert")


def name_of_formula(formula: Formula) -> str | None:
    origin = formula.origin
    return origin.results[0].name_hint if origin.name == formula.name else None


def write_formulas(
    roots: Iterable[Formula], values: dict[Formula, SSAValue], before: Operation
) -> None:
    """Add to `values`, which must hold the elements that the formulas read."""
    for formula in in_order(roots, values.__contains__):
        if formula.name == SCALAR:
            values[formula] = cast(SSAValue, formula.detail)
            continue
        if formula.name == COUNTER:
            op = IndexOp(cast(int, formula.detail))
        elif formula.name == LOOKUP:
            op = (tensor.ExtractOp if is_tensor(formula.table) else memref.LoadOp).create(
                operands=[formula.table, *(values[operand] for operand in formula.operands)],
                result_types=[formula.type],
            )
        else:
            op = _CLASSES.get(formula.name, type(formula.origin)).create(
                operands=[values[operand] for operand in formula.operands],
                result_types=[formula.type],
                properties=formula.properties,
            )
        insert_before(before, op, name_of_formula(formula)).location = formula.origin.location
        values[formula] = op.results[0]


def write_generic(
    rank: int, inputs: Sequence[Access], outputs: Sequence[Output], before: Operation
) -> GenericOp:
    """`inputs` holds all that the outputs read, and any operand that only gives an extent."""
    operands = [*inputs, *(Access(output.init, output.index) for output in outputs)]
    block = Block([end := YieldOp()], arg_types=[element_of(each.source) for each in operands])
    arguments = dict(zip([*inputs, *(output.key for output in outputs)], block.args, strict=True))
    roots = rewritten([output.value for output in outputs])
    values: dict[Formula, SSAValue] = {
        each: arguments[each.detail] for each in in_order(roots) if each.name in (READ, PREVIOUS)
    }
    end.location = before.location
    write_formulas(roots, values, end)
    end.operands = [values[root] for root in roots]

    def affine_map(index: Index) -> AffineMapAttr:
        return AffineMapAttr(AffineMap(rank, 0, tuple(each.affine() for each in index)))

    iterators = [
        IteratorTypeAttr.parallel()
        if all(groups_of(output.index).get(loop) == 1 for output in outputs)
        else IteratorTypeAttr.reduction()
        for loop in range(rank)
    ]
    op = GenericOp(
        [each.source for each in inputs],
        [output.init for output in outputs],
        Region(block),
        [affine_map(each.index) for each in operands],
        iterators,
        [output.init.type for output in outputs if is_tensor(output.init)],
    )
    return insert_before(before, op)


def write_nest(shapes: Shapes, nest: Nest, before: Operation) -> GenericOp:
    """The new op takes over the uses of the outputs' results."""
    inputs = nest.reads
    for loop, ((source, axis), *_) in enumerate(nest.extents):
        indices = [each.index for each in (*inputs, *nest.outputs)]
        if not any(Subscript.of(loop) in index for index in indices):
            extent = empty_tensor([shapes.extent(source, axis)], element_of(source), before)
            inputs.append(Access(extent, (Subscript.of(loop),)))
    op = write_generic(nest.rank, inputs, nest.outputs, before)
    op.location = nest.op.location
    for output, result in zip(nest.outputs, op.results, strict=False):
        if output.result is not None:
            result.name_hint = output.result.name_hint
            output.result.replace_all_uses_with(result)
    return op


def erase_generic(op: Operation) -> None:
    op.detach()
    op.erase()


def is_tensor_value_op(op: Operation) -> bool:
    """Whether `op` only makes tensors, or tells their extents."""
    if isinstance(op, GenericOp):
        return bool(op.results)
    return op.dialect_name() == "tensor" or isinstance(op, bufferization.ToTensorOp)


def drop_dead_tensors(function: func.FuncOp) -> None:
    for op in list(function.body.walk(reverse=True)):
        is_pure = is_tensor_value_op(op) or op.dialect_name() in ("arith", "math")
        if is_pure and op.parent and all(result.first_use is None for result in op.results):
            erase_generic(op)


def drop_unused(function: func.FuncOp, kinds: tuple[type[Operation], ...]) -> None:
    """Of ops that have one result. The last go first, so that whole chains of views do."""
    for op in list(function.body.walk(reverse=True)):
        if isinstance(op, kinds) and op.results[0].first_use is None:
            erase_generic(op)


def touches_no_memory(op: Operation) -> bool:
    if isinstance(op, tensor.ExtractOp):
        return False
    describes = memref.DimOp | memref.AllocOp | memref.GetGlobalOp | asc.AssumeOp | asc.BoundOp
    describes |= sve.StrideOp
    is_scalar = op.dialect_name() in ("arith", "math") or op.name in _ON_SCALARS
    is_view = isinstance(op, Slice | Collapse | Expand | Cast)
    return is_scalar or is_view or is_tensor_value_op(op) or isinstance(op, describes)


def runs_in(function: func.FuncOp) -> list[list[Operation]]:
    """Stretches of ops on tensors, within which order is free. Each ends with its writes to memory.

    Every op of a stretch can wait until the op that follows it.
    """
    runs: list[list[Operation]] = []
    for block in (block for op in function.walk() for block in blocks_of(op)):
        has_written = True
        for op in block.ops:
            is_write = isinstance(op, bufferization.MaterializeInDestinationOp) and not op.results
            is_member = is_write or touches_no_memory(op)
            if not is_member or op is block.first_op or (has_written and is_tensor_value_op(op)):
                runs.append([])
                has_written = False
            runs[-1] += [op] if is_member else []
            has_written |= is_write
    return [run for run in runs if run]
