"""Reading a `linalg` contraction: where its factors lie, and where its result goes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from xdsl.dialects import bufferization, tensor
from xdsl.dialects.builtin import bf16, f16, f32, i32
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue, Use
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from ..analysis.formulas import READ, Access, Formula, counter
from ..analysis.indices import Indices
from ..analysis.nests import Output, covers, splat_of, try_read_nest
from ..analysis.subscripts import IrregularError, identity
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.linalg_named import ContractionOperation
from ..dialects.linalg_structure import Structure, structure_of
from ..dialects.memory import GLOBAL_MEMORY, SCALE_TYPE, name_of, space_of
from ..dialects.stock import element_of, is_tensor, shape_of
from ..passes.emitter import insert_before, replace_op
from ..passes.generics import touches_no_memory, write_generic
from ..passes.shapes import (
    Cast,
    Collapse,
    Expand,
    Shapes,
    Slice,
    empty_tensor,
    new_buffer,
    store_tensor,
)
from .matrices import BATCH, Contraction, K, M, Matrix, N
from .matrices import Factors as Factors
from .matrices import FactorType as FactorType
from .windows import Window, Windows

MatrixProduct = ContractionOperation | asc.ScaledMatmulOp
_Write = bufferization.MaterializeInDestinationOp


def _loops_picked(map_: AffineMap) -> list[int]:
    """An axis of one element may be indexed by 0, which gives it a negative loop of its own."""
    picked = [
        each.position if isinstance(each, AffineDimExpr) else -1 - axis
        for axis, each in enumerate(map_.results)
        if isinstance(each, AffineDimExpr) or each == AffineConstantExpr(0)
    ]
    return picked if len(set(picked)) == len(map_.results) else []


def loop_names(op: Operation, structure: Structure) -> list[list[str]]:
    """For each operand, the loop of each axis."""
    left, right, result = used = list(map(_loops_picked, structure.maps))
    summed = [loop for loop in range(len(structure.reduces)) if loop not in result]
    if len(summed) != 1 or not (summed[0] in left and summed[0] in right):
        raise InputError(op, f"can't lower {op.name}: it must sum along one loop, of both factors")
    names = {loop: f"{BATCH}{loop}" for loop in result} | {summed[0]: K}
    names |= {loop: f"unit{loop}" for each in used for loop in each if loop < 0}
    extents = dict(zip(result, shape_of(structure.outputs[0]), strict=True))
    for name, own, other in ((M, left, right), (N, right, left)):
        free = sorted(
            (x for x in result if x >= 0 and x in own and x not in other),
            key=lambda x: extents[x] != 1,
        )
        names |= dict.fromkeys(free[-1:], name)
    return [[names[loop] for loop in each] for each in used]


def casts_unsigned(structure: Structure) -> bool:
    return any(each.name in ("arith.extui", "arith.uitofp") for each in structure.body.ops)


def check_types(op: Operation, structure: Structure) -> None:
    left, right, product = map(element_of, structure.operands)
    total = asc.ACCUMULATORS.get(left)
    is_unsigned = casts_unsigned(structure)
    if left != right or is_unsigned or product not in (total, *((left,) if total == f32 else ())):
        raise InputError(
            op,
            f"can't lower {op.name} of {'unsigned ' * is_unsigned}{left} and {right} to {product}: "
            "the cube takes two of f16, bf16 or f32 to that type or f32, and signed i8 to i32",
        )
    if any(not is_tensor(each) and space_of(each) != GLOBAL_MEMORY for each in structure.operands):
        raise InputError(op, f"can't lower {op.name} on the chip's buffers; write asc.matmul")


def _is_zero(value: Formula | None) -> bool:
    return value is not None and value.number == 0


def _epilogue(result: SSAValue) -> tuple[SSAValue, bool] | None:
    """What the only reader makes of `result`, if Fixpipe can do that, and whether it clamps."""
    use = result.get_unique_use()
    nest = use and try_read_nest(use.operation)
    if not nest or len(nest.outputs) != 1 or nest.op.parent is not result.owner.parent:
        return None
    (output,), relu = nest.outputs, False
    value = output.value
    while value.name != READ:
        others = [each for each in value.operands if not _is_zero(each)]
        if value.name in ("arith.maximumf", "arith.maxsi") and len(others) == 1:
            relu = True
        elif (
            not (value.name == "arith.truncf" and value.type in (f16, bf16) and not value.detail)
            or others[0].type != f32
        ):
            return None
        value = others[0]
    is_in_step = value.access.source is result and value.access.index == output.index
    if output.result and is_in_step and nest.is_pointwise(output):
        return output.result, relu
    return None


def _starts_from_zeros(init: SSAValue) -> bool:
    return _is_zero(splat_of(init)) or isinstance(init.owner, tensor.EmptyOp)


def fixpipe_can_finish(op: Operation) -> bool:
    """Whether the only reader of this product needs no vector core."""
    is_plain = isinstance(op, ContractionOperation) and _starts_from_zeros(op.outputs[0])
    is_wide = element_of(op.results[0]) in (f32, i32)
    return (
        (is_plain or isinstance(op, asc.ScaledMatmulOp))
        and is_wide
        and bool(_epilogue(op.results[0]))
    )


def permuted_by(op: object) -> tuple[SSAValue, list[int]] | None:
    """If `op` only transposes a tensor: that one, and its axis for each of the result."""
    nest = try_read_nest(op)
    if not nest or len(nest.outputs) != 1 or (output := nest.outputs[0]).value.name != READ:
        return None
    access = output.value.access
    is_permuted = set(access.index) == set(output.index) and covers(access.source, access.index)
    if not (is_permuted and nest.is_pointwise(output)):
        return None
    return access.source, list(map(access.index.index, output.index))


def window_on(windows: Windows, value: SSAValue, user: Operation) -> Window:
    """Look through views and transpositions. A root that is a tensor is yet to be stored."""
    op = value.owner
    if not is_tensor(value):
        return windows.of_memref(value, user)
    if isinstance(op, bufferization.ToTensorOp):
        return windows.of_memref(op.memref, user)
    if isinstance(op, Slice | Collapse | Expand | Cast):
        with suppress(IrregularError):
            return windows.through(op, window_on(windows, op.operands[0], user))
    if permuted := permuted_by(op):
        source = window_on(windows, permuted[0], user)
        return replace(source, axes=tuple(source.axes[axis] for axis in permuted[1]))
    return Window.dense(value, windows.shape(value))


def transposed(
    shapes: Shapes, value: SSAValue, order: Sequence[int], before: Operation
) -> SSAValue:
    """`order` gives the old axis for each new one."""
    element, loops = element_of(value), identity(len(order))
    read = Access(value, tuple(loops[order.index(axis)] for axis in range(len(order))))
    room = empty_tensor([shapes.extent(value, axis) for axis in order], element, before)
    output = Output(room, loops, Formula(READ, element, before, detail=read), None)
    return write_generic(len(order), [read], [output], before).results[0]


def _products_reading(use: Use) -> list[Operation]:
    """Those that have the value as a factor, through views or not. Empty if others read it too."""
    op = use.operation
    if use.index == 0 and (isinstance(op, Slice | Collapse | Expand | Cast) or permuted_by(op)):
        found = list(map(_products_reading, op.results[0].uses))
        return [each for own in found for each in own] if all(found) else []
    return [op] if isinstance(op, ContractionOperation) and use.index < len(op.inputs) else []


def store_for_products(
    shapes: Shapes, value: SSAValue, before: Operation, name: str | None, own: Sequence[Operation]
) -> SSAValue:
    """A new memref that holds `value` for the ops `own`.

    The other products of the block then read it there too, and store no second copy.
    """
    block, others = before.parent, dict[Use, Operation]()
    assert block is not None
    for use in value.uses:
        is_other = (not any(op.is_ancestor(x) for op in own) for x in _products_reading(use))
        if any(is_other) and (outer := block.find_ancestor_op_in_block(use.operation)):
            others[use] = outer
    first = next(op for op in block.ops if op is before or op in others.values())
    store_tensor(value, buffer := new_buffer(shapes, value, first, name), first)
    if others:
        read = bufferization.ToTensorOp.create(operands=[buffer], result_types=[value.type])
        value.replace_uses_with_if(insert_before(first, read, name).tensor, others.__contains__)
    return buffer


class ProductReader:
    """For any chip. Tensors that are not in memory yet are sent there, for tiling to compute."""

    def __init__(self, indices: Indices, shapes: Shapes):
        self._shapes, self._windows = shapes, Windows(indices, shapes)

    def _finished(self, result: SSAValue) -> tuple[SSAValue, bool]:
        """What a product that starts from zeros is stored as, and whether that clamps it."""
        return result, False

    def _in_memory(self, value: SSAValue, user: Operation) -> Window | None:
        window = window_on(self._windows, value, user)
        return None if is_tensor(window.root) else window

    def _factor(
        self,
        op: Operation,
        value: SSAValue,
        loops: Sequence[str],
        own: str,
        only_along: str | None = None,
    ) -> Matrix:
        name, window = name_of(value), self._in_memory(value, op)
        if window and (adjacent := (matrix := Matrix(name, window, loops)).adjacent(own, K)):
            # Scales move in pairs, which only the rows of a whole tensor surely keep aligned.
            is_paired = matrix.element != SCALE_TYPE or (
                window.is_dense and window.offset_bytes == 0
            )
            if only_along in (None, adjacent) and is_paired:
                return matrix
        if not is_tensor(value):
            message = f"can't lower {op.name}: the rows or the columns of %{name} must be dense"
            raise InputError(op, message)
        dense = Matrix(name, Window.dense(value, self._windows.shape(value)), loops)
        if not dense.adjacent(own, K):  # A loop of the batch is innermost.
            order = sorted(range(len(loops)), key=lambda axis: loops[axis] in (own, K))
            value, loops = transposed(self._shapes, value, order, op), [loops[n] for n in order]
        buffer = store_for_products(self._shapes, value, op, name, [op])
        return Matrix(name, self._windows.of_memref(buffer, op), loops)

    def _zeroing(self, buffer: SSAValue, op: Operation) -> Operation | None:
        """The write that has just filled the memref with zeros."""
        before = op.prev_op
        while before and touches_no_memory(before) and buffer not in before.operands:
            before = before.prev_op
        if isinstance(before, _Write) and before.dest is buffer:
            return before if _is_zero(splat_of(before.source)) else None
        return None

    def _destination(
        self, result: SSAValue, op: Operation, factors: Sequence[Matrix]
    ) -> _Write | None:
        """The write that is all that happens to `result`, if the launch can stand in for it."""
        use, after = result.get_unique_use(), op.next_op
        while after and touches_no_memory(after):
            after = after.next_op
        if not (use and isinstance(write := use.operation, _Write) and write is after):
            return None
        window = self._windows.of_memref(write.dest, write)
        is_apart = all(window.root is not each.window.root for each in factors)
        return write if is_apart and window.is_dense else None

    def fill_with_zeros(self, buffer: SSAValue, before: Operation) -> None:
        shape, element = self._shapes.shape(buffer), element_of(buffer)
        zero = counter(0, before).constant(0, element)
        output = Output(empty_tensor(shape, element, before), identity(len(shape)), zero, None)
        store_tensor(write_generic(len(shape), [], [output], before).results[0], buffer, before)

    def read(self, op: Operation) -> Contraction:
        """Leaves `op` without uses. It is the caller's to erase."""
        structure = structure_of(op)
        assert structure is not None
        return self._read(op, structure)

    def _overwrites(
        self, op: Operation, output: SSAValue, factor: SSAValue, matrix: Matrix
    ) -> bool:
        """Whether writing this memref may change the factor."""
        return self._windows.of_memref(output, op).root is matrix.window.root

    def _read(
        self,
        op: Operation,
        structure: Structure,
        multipliers: Sequence[Sequence[SSAValue]] = ((), ()),
    ) -> Contraction:
        loops, (init,) = loop_names(op, structure), structure.outputs
        left, right = (
            replace(self._factor(op, value, its_loops, own), multipliers=scalars)
            for scalars, value, its_loops, own in zip(
                multipliers, structure.inputs, loops, (M, N), strict=False
            )
        )
        if op.results:
            output, anchor, adds, relu = self._place_result(op, init, (left, right))
        else:
            output, anchor, relu = init, op, False
            pairs = zip(structure.inputs, (left, right), strict=True)
            if any(self._overwrites(op, init, *each) for each in pairs):
                raise InputError(op, f"can't lower {op.name} into the memory of one of its factors")
            adds = (zeroing := self._zeroing(init, op)) is None
            if zeroing is not None:
                replace_op(zeroing)
        window = self._windows.of_memref(output, op)
        product = Matrix(name_of((op.results or [init])[0]), window, loops[2])
        whole = Contraction(left, right, product, output, anchor, adds, relu)
        if (adjacent := product.adjacent(M, N)) is None:
            message = f"the rows or the columns of %{product.name} must be dense"
            raise InputError(op, f"can't lower {op.name}: {message}")
        return whole.transposed() if adjacent == M else whole

    def _place_result(
        self, op: Operation, init: SSAValue, factors: Sequence[Matrix]
    ) -> tuple[SSAValue, Operation, bool, bool]:
        adds = not _starts_from_zeros(init)
        result, relu = (op.results[0], False) if adds else self._finished(op.results[0])
        if write := self._destination(result, op, factors):
            anchor, buffer = write.next_op, write.dest
            assert anchor is not None
            replace_op(write)
        else:
            anchor = op
            buffer = new_buffer(self._shapes, init, op, result.name_hint, element_of(result))
            whole = bufferization.ToTensorOp.create(operands=[buffer], result_types=[result.type])
            assert op.next_op is not None
            result.replace_all_uses_with(insert_before(op.next_op, whole, result.name_hint).tensor)
        if isinstance(epilogue := result.owner, GenericOp) and epilogue is not op:
            epilogue.detach()
            epilogue.erase()
        if adds:
            store_tensor(init, buffer, anchor)
        return buffer, anchor, adds, relu


class ContractionReader(ProductReader):
    """For the cube: its types, its scaled products, and the epilogues of its Fixpipe."""

    def _finished(self, result: SSAValue) -> tuple[SSAValue, bool]:
        return (element_of(result) in (f32, i32) and _epilogue(result)) or (result, False)

    def read(self, op: Operation) -> Contraction:
        if isinstance(op, asc.ScaledMatmulOp):
            return self._scaled(op)
        structure = structure_of(op)
        assert structure is not None
        check_types(op, structure)
        return self._read(op, structure)

    def _scaled(self, op: asc.ScaledMatmulOp) -> Contraction:
        matrices = [
            self._factor(op, value, (own, K), own, only_along=K)
            for value, own in zip(op.operands, (M, M, N, N), strict=True)
        ]
        init = empty_tensor(self._shapes.shape(op.result), f32, op)
        output, anchor, _, relu = self._place_result(op, init, matrices)
        product = Matrix(name_of(op.result), self._windows.of_memref(output, op), (M, N))
        return Contraction(
            matrices[0], matrices[2], product, output, anchor, False, relu, matrices[1::2]
        )
