"""`asc-generalize`: every computation on whole arrays becomes a `linalg.generic` on tensors."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from xdsl.context import Context
from xdsl.dialects import arith, func, math, memref, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FloatAttr,
    ModuleOp,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import SymbolTable

from ..analysis.indices import Indices
from ..analysis.nests import try_read_nest
from ..analysis.overlap import are_apart
from ..analysis.scaled_products import NoProductError, has_maps_of_product, term_of
from ..analysis.structure import all_ops, functions_in, ops_in, terminator_of
from ..dialects import asc, sve
from ..dialects.diagnostics import remark
from ..dialects.linalg_axes import AxesOperation, SoftmaxOp, without
from ..dialects.linalg_bodies import append, body_for, converted
from ..dialects.linalg_named import ContractionOperation, LanewiseOperation
from ..dialects.linalg_structure import Structure, structure_of
from ..dialects.memory import GLOBAL_MEMORY, is_buffer, space_of
from ..dialects.stock import element_of, is_on_tensors, is_shaped, is_tensor, shape_of
from .array_builder import ArrayBuilder, splat_element
from .concat import as_insertions
from .lookups import lookups_to_operands
from .packed_floats import as_generics
from .tensorize import tensorize


def _works_on_arrays(op: Operation) -> bool:
    if isinstance(op, memref.CopyOp):
        return _is_in_global_memory(op)
    return op.dialect_name() == "linalg" or any(map(is_tensor, op.results))


def _is_in_global_memory(op: Operation) -> bool:
    return all(is_buffer(each) and space_of(each) == GLOBAL_MEMORY for each in op.operands)


def _callee(op: Operation) -> func.FuncOp | None:
    callee = SymbolTable.lookup_symbol(op, op.callee) if isinstance(op, func.CallOp) else None
    return callee if isinstance(callee, func.FuncOp) and len(callee.body.blocks) == 1 else None


def _inline_calls(function: func.FuncOp, inlined: set[func.FuncOp], open_: list[Operation]) -> None:
    """Inline the calls that compute on arrays or stand in a `linalg` body, but no recursion."""
    for call in all_ops(function):
        if (callee := _callee(call)) is None or callee in (function, *open_):
            continue
        _inline_calls(callee, inlined, [function, *open_])
        parent = call.parent_op()
        in_body = parent is not None and parent.dialect_name() == "linalg"
        if not (in_body or any(map(_works_on_arrays, callee.walk()))):
            continue
        values = dict[SSAValue, SSAValue](zip(callee.args, call.operands, strict=True))
        copies = [op.clone(values) for op in list(callee.body.block.ops)[:-1]]
        returned = terminator_of(callee.body.block).operands
        Rewriter.replace_op(call, copies, [values[each] for each in returned])
        inlined.add(callee)


def _replace(op: Operation, values: Sequence[SSAValue]) -> None:
    for old, new in zip(op.results, values, strict=True):
        new.name_hint = old.name_hint
    Rewriter.replace_op(op, [], values)


def _as_generic(op: Operation, structure: Structure) -> None:
    """Scalar inputs become values that the body captures."""
    build, body = ArrayBuilder(op), structure.body
    outputs = structure.outputs
    if is_on_tensors(op):
        outputs = [build.empty_like(op.operands[-1], element_of(op.results[0]))]
    for operand, argument in zip(structure.inputs, body.args, strict=False):
        if not is_shaped(operand):
            argument.replace_all_uses_with(operand)
            body.erase_arg(argument)
    maps = [m for m, v in zip(structure.maps, structure.operands, strict=True) if is_shaped(v)]
    assert body.parent is not None
    generic = build.generic(
        list(filter(is_shaped, structure.inputs)),
        outputs,
        maps,
        structure.reduces,
        Rewriter.move_region_contents_to_new_regions(body.parent),
    )
    generic.attributes = {k: v for k, v in op.attributes.items() if not k.startswith("linalg.")}
    _replace(op, generic.results)


def _softmax(op: SoftmaxOp) -> None:
    """Narrow floats are widened as they are read, and rounded once as they are written."""
    build, rank = ArrayBuilder(op), len(shape_of(op.input))
    wide = f64 if f64 in map(element_of, op.operands) else f32
    whole, row = AffineMap.identity(rank), without(rank, [op.axis])
    others = [axis for axis in range(rank) if axis != op.axis]

    def step(
        inputs: Sequence[SSAValue], output: SSAValue, compute: Callable[..., SSAValue], name: str
    ) -> SSAValue:
        def fill(block: Block) -> list[SSAValue]:
            read = [converted(block, each, wide) for each in block.args[:-1]]
            return [converted(block, compute(block, *read, block.args[-1]), element_of(output))]

        operands = [*inputs, output]
        maps = [whole if len(shape_of(each)) == rank else row for each in operands]
        reduces = [maps[-1] == row and axis == op.axis for axis in range(rank)]
        generic = build.generic(inputs, [output], maps, reduces, body_for(operands, fill))
        result = generic.results[0] if generic.results else output
        result.name_hint = result.name_hint or name or None
        return result

    def temporary(axes: Sequence[int]) -> SSAValue:
        return build.allocate(op.input, axes, wide)

    def start(value: float) -> SSAValue:
        return build.fill(build.add(arith.ConstantOp(FloatAttr(value, wide))), temporary(others))

    def greater(block: Block, x: SSAValue, most: SSAValue) -> SSAValue:
        return append(block, arith.MaximumfOp(x, most))

    def power(block: Block, x: SSAValue, most: SSAValue, _: SSAValue) -> SSAValue:
        return append(block, math.ExpOp(append(block, arith.SubfOp(x, most))))

    def add(block: Block, x: SSAValue, total: SSAValue) -> SSAValue:
        return append(block, arith.AddfOp(x, total))

    def divide(block: Block, x: SSAValue, total: SSAValue, _: SSAValue) -> SSAValue:
        return append(block, arith.DivfOp(x, total))

    most = step([op.input], start(-inf), greater, "max")
    powers = step([op.input, most], temporary(range(rank)), power, "exp")
    total = step([powers], start(0), add, "sum")
    result = step([powers, total], op.output, divide, "")
    _replace(op, [result] if op.results else [])


def _splat_constant(op: arith.ConstantOp) -> None:
    build = ArrayBuilder(op)
    scalar = build.add(arith.ConstantOp(splat_element(op.value)))
    _replace(op, [build.fill(scalar, build.add(tensor.EmptyOp([], op.result.type)))])


def _copy(op: memref.CopyOp) -> None:
    rank = len(shape_of(op.source))
    body = body_for(op.operands, lambda block: block.args[:1])
    maps = [AffineMap.identity(rank)] * 2
    ArrayBuilder(op).generic([op.source], [op.destination], maps, [False] * rank, body)
    _replace(op, [])


def _generalize(op: Operation) -> None:
    match op:
        case SoftmaxOp():
            on_chip = is_buffer(op.input) and space_of(op.input) != GLOBAL_MEMORY
            if on_chip and DYNAMIC_INDEX in shape_of(op.input):
                remark(op, GeneralizePass.name, "a softmax on the chip needs a static shape")
            else:
                _softmax(op)
        case asc.ShortFloatOperation():
            _replace(op, [as_generics(op)])
        case tensor.ConcatOp():
            _replace(op, [as_insertions(op)])
        case tensor.SplatOp():
            build = ArrayBuilder(op)
            empty = build.add(tensor.EmptyOp(op.dynamicSizes, op.result.type))
            _replace(op, [build.fill(op.input, empty)])
        case arith.ConstantOp() if is_tensor(op.result) and splat_element(op.value) is not None:
            _splat_constant(op)
        case memref.CopyOp() if _is_in_global_memory(op):
            _copy(op)
        case GenericOp() if all(map(is_shaped, op.inputs)):
            pass
        case ContractionOperation():
            pass
        case _ if isinstance(op, GenericOp | LanewiseOperation | AxesOperation) or is_on_tensors(
            op
        ):
            structure = structure_of(op)
            assert structure is not None
            _as_generic(op, structure)
        case _:
            pass


def _products_in_place(function: func.FuncOp) -> set[Operation]:
    """Not those of temporaries, which may fuse away, nor those whose sums must be widened."""
    indices, found = Indices(function), set[Operation]()
    for op in ops_in(function, GenericOp):
        nest = None if op.results else try_read_nest(op)
        if nest is None or not has_maps_of_product(nest):
            continue
        output = op.outputs[0]
        is_temporary = (isinstance(x.owner, memref.AllocOp | memref.AllocaOp) for x in op.operands)
        if any(is_temporary) or element_of(output) not in (f32, f64, i8, i16, i32, i64):
            continue
        with suppress(NoProductError):
            term_of(nest)
            if all(are_apart(indices, output, each.source, op) for each in nest.reads):
                found.add(op)
    return found


@dataclass(frozen=True)
class GeneralizePass(ModulePass):
    """Leaves `linalg.generic` on tensors as the only op that computes on arrays in global memory.

        linalg.add ins(%a, %s : memref<8xf32>, f32) outs(%b : memref<8xf32>)

    becomes

        %0 = bufferization.to_tensor %a restrict
        %1 = linalg.generic ins(%0) outs(%empty) { arith.addf %in, %s }
        bufferization.materialize_in_destination %1 in writable %b

    Contractions and convolutions stay as they are, and so do the operands of ops on the chip.
    For the A64FX, so does a generic that is a matrix product, which is then done in place.
    """

    name = "asc-generalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(map(_works_on_arrays, op.walk())):
            return
        inlined = set[func.FuncOp]()
        for function in functions_in(op):
            _inline_calls(function, inlined, [])
        for callee in inlined - set(map(_callee, op.walk())):
            if callee.sym_visibility is not None and callee.sym_visibility.data == "private":
                Rewriter.erase_op(callee)
        for function in functions_in(op):
            if found := list(filter(_works_on_arrays, function.walk())):
                for each in found:
                    _generalize(each)
                tensorize(
                    function, _products_in_place(function) if sve.is_for_a64fx(function) else ()
                )
                for each in all_ops(function):
                    if isinstance(each, GenericOp) and each.results:
                        lookups_to_operands(each)
