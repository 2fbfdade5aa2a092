"""A contraction as matrices whose result has the lanes along its rows."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, bf16, f16
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from ...analysis.expr import Expr
from ...analysis.indices import Indices
from ...analysis.overlap import are_apart
from ...dialects import asc, sve
from ...dialects.diagnostics import InputError
from ...dialects.linalg_structure import Structure, is_permutation, structure_of
from ...dialects.memory import name_of
from ...dialects.stock import is_tensor
from ...passes.base import DeclinedError
from ...passes.generics import touches_no_memory
from ...passes.shapes import Shapes
from ..contractions import ProductReader, loop_names, window_on
from ..matrices import Contraction, K, M, Matrix, N
from ..windows import Window


def _fills_with_zeros(structure: Structure) -> bool:
    if len(structure.outputs) != 1 or not is_permutation(structure.maps[-1]):
        return False
    given = dict[SSAValue, SSAValue](zip(structure.body.args, structure.inputs, strict=False))
    maker = given.get(value := structure.yielded[0], value).owner
    number = maker.value if isinstance(maker, arith.ConstantOp) else None
    return isinstance(number, FloatAttr | IntegerAttr) and number.value.data == 0


def _elements(window: Window) -> tuple[SSAValue, Expr, set[object]]:
    return window.root, window.offset_bytes, {axis for axis in window.axes if axis.extent != 1}


def _has_lanes_along_m(product: Matrix) -> bool:
    return product.adjacent(M, M) is not None and (
        product.axis(N).extent == 1 or product.adjacent(N, N) is None
    )


class GemmReader(ProductReader):
    def __init__(self, indices: Indices, shapes: Shapes):
        super().__init__(indices, shapes)
        self._indices = indices

    def _overwrites(
        self, op: Operation, output: SSAValue, factor: SSAValue, matrix: Matrix
    ) -> bool:
        """The microkernel and packing touch no element outside their views."""
        return not are_apart(self._indices, output, factor, op)

    def check(self, op: Operation, structure: Structure) -> None:
        """Declines what no microkernel suits. It changes nothing, unlike `read`."""
        try:
            loops = loop_names(op, structure)
        except InputError:
            raise DeclinedError("it does not sum along just one loop, of both factors") from None
        windows = [window_on(self._windows, each, op) for each in structure.inputs]
        (init,) = structure.outputs
        is_in_place = isinstance(op, GenericOp) and not op.results
        if is_in_place and not all(are_apart(self._indices, init, x, op) for x in structure.inputs):
            raise DeclinedError(f"%{name_of(init)} may overlap one of its factors")
        windows.append(
            Window.dense(init, self._windows.shape(init))
            if is_tensor(init)
            else self._windows.of_memref(init, op)
        )
        left, right, product = map(Matrix, map(name_of, structure.operands), windows, loops)
        for matrix, pair in ((left, (M, K)), (right, (N, K)), (product, (M, N))):
            # A tensor can be stored anew, though only with its axes in their order.
            stored = replace(matrix, window=Window.dense(matrix.window.root, matrix.window.shape))
            if not (matrix.adjacent(*pair) or (op.results and stored.adjacent(*pair))):
                cause = f"neither the rows nor the columns of %{matrix.name} are dense"
                remedy = "; if one of its strides is 1, write that for the ?"
                raise DeclinedError(cause + remedy * bool(sve.dynamic_strides(matrix.window.root)))
        rows, lanes, loaded = (N, M, left) if _has_lanes_along_m(product) else (M, N, right)
        if product.axis(lanes).extent == 1 and product.axis(rows).extent != 1:
            raise DeclinedError(f"the elements of %{product.name} are not adjacent")
        is_across = product.axis(lanes).extent == 1 or loaded.adjacent(lanes, lanes) is None
        is_narrow = product.element in (f16, bf16)  # A generic would round each product too.
        if product.axis(rows).extent == 1 and is_across and not is_narrow:
            raise DeclinedError(f"each element of %{loaded.name} is used once, and K runs along it")

    def _zeroing(self, buffer: SSAValue, op: Operation) -> Operation | None:
        before = op.prev_op
        while before and (touches_no_memory(before) or isinstance(before, asc.ViewOp)):
            if before.dialect_name() == "bufferization":  # It may read the zeros.
                break
            before = before.prev_op
        structure = structure_of(before) if before and not before.results else None
        if structure and _fills_with_zeros(structure):
            filled, ours = (self._windows.of_memref(x, op) for x in (structure.outputs[0], buffer))
            return before if _elements(filled) == _elements(ours) else None
        return super()._zeroing(buffer, op)

    def read_as(
        self, op: Operation, structure: Structure, multipliers: Sequence[Sequence[SSAValue]]
    ) -> Contraction:
        """Leaves `op` without uses. It is the caller's to erase."""
        matmul = self._read(op, structure, multipliers)
        return matmul.transposed() if _has_lanes_along_m(matmul.product) else matmul
