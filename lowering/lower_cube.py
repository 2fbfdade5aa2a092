"""The instructions for the cube core's logical copies and products."""

from collections.abc import Sequence

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, ceil_div, round_up
from ..analysis.layouts import SymbolicLayout
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import element_bytes, name_of
from ..passes.emitter import Emitter, insert_before, replace_op
from ..targets.chips import FRACTAL_ROWS
from .fractals import Fractals


def _require(holds: object, op: Operation, rule: str) -> None:
    if not holds:
        raise InputError(op, f"can't lower {op.name}: {rule}")


class _CopyLowering:
    def __init__(self, emitter: Emitter, op: asc.CopyOp):
        self._emitter, self._indices, self._op = emitter, emitter.indices, op
        self._read, self._written, self._sizes = (
            list(map(self._indices.expr, each))
            for each in (op.source_start, op.destination_start, op.sizes)
        )
        self._source, self._target = (
            SymbolicLayout(self._indices, each) for each in (op.source, op.destination)
        )

    def _emit(
        self, kind: type[asc.CubeCopyOperation], fields: Sequence[Expr], is_transposed: bool = False
    ) -> None:
        """`fields` starts with the two offsets."""
        op, names = self._op, ("from", "to", *kind.FIELDS)
        pairs = zip(fields, names, strict=True)
        values = [self._emitter.index(field, op, name) for field, name in pairs]
        flags: dict[str, Attribute] = {"transposed": UnitAttr()} if is_transposed else {}
        roots = map(asc.root_of, (op.source, op.destination))
        insert_before(op, kind.create(operands=[*roots, *values], properties=op.properties | flags))
        replace_op(op)

    def _offsets(self) -> list[Expr]:
        return [
            self._source.offset(self._read, self._op),
            self._target.offset(self._written, self._op),
        ]

    def _in_fractals(self, start: Expr, unit: int, buffer: SSAValue) -> Expr:
        rule = f"the box must start on a whole fractal of %{name_of(buffer)}"
        _require(self._indices.is_multiple(start, unit, self._op), self._op, rule)
        return start // unit

    def _pitch(self, layout: SymbolicLayout, adjacent: int) -> Expr | None:
        """In elements, if the other axis of a matrix in GM is dense."""
        if [len(modes) for modes in layout.axes] != [1, 1]:
            return None
        (_, step), (_, pitch) = layout.axes[adjacent][0], layout.axes[1 - adjacent][0]
        return pitch // layout.element_bytes if step == layout.element_bytes else None

    def to_l1(self) -> bool:
        """Leaves to `DataCopy` what is not a plain matrix on its way to NZ."""
        op, indices = self._op, self._indices
        if (target := Fractals.find(indices, op.destination, op)) is None:
            return False
        axis = target.column_axis
        plain, transposed = self._pitch(self._source, axis), self._pitch(self._source, 1 - axis)
        stop = self._written[axis] + self._sizes[axis]
        may_fill = stop == self._target.shape[axis] or indices.is_multiple(
            stop, target.block_elements, op
        )
        if (pitch := transposed if plain is None else plain) is None or not may_fill:
            return False
        self._in_fractals(self._written[axis], target.block_elements, op.destination)
        fields = self._sizes[1 - axis], self._sizes[axis], pitch, target.pitch_rows
        self._emit(asc.NdToNzOp, [*self._offsets(), *fields], plain is None)
        return True

    def to_l0(self) -> None:
        op = self._op
        source, target = (Fractals.of(self._indices, each, op) for each in op.operands[:2])
        is_whole = self._written == [0, 0] and self._sizes == self._target.shape
        _require(is_whole, op, f"it must fill all of {self._target.name}")
        units = (source.row_axis, FRACTAL_ROWS), (source.column_axis, source.block_elements)
        firsts = [self._in_fractals(self._read[axis], unit, op.source) for axis, unit in units]
        counts = [ceil_div(self._sizes[axis], unit) for axis, unit in units]
        if is_transposed := source.column_axis != target.column_axis:
            # Fractals are transposed in squares, which take two of them unless elements have 2 B.
            width = element_bytes(op.source)
            counts = [round_up(counts[0], 1 + (width == 1)), round_up(counts[1], 1 + (width == 4))]
            side = max(FRACTAL_ROWS, source.block_elements)
            rule = f"to take a transpose, {self._target.name} needs room for a multiple of {side}"
            rooms = (target.pitch_rows, self._target.capacity[target.column_axis])
            _require(all(self._indices.is_multiple(n, side, op) for n in rooms), op, rule)
        pitches = [each.pitch_rows // FRACTAL_ROWS for each in (source, target)]
        self._emit(asc.LoadDataOp, [ZERO, ZERO, *firsts, *counts, *pitches], is_transposed)

    def to_gm(self) -> None:
        op = self._op
        source = Fractals.of(self._indices, op.source, op)
        pitch = self._pitch(self._target, source.column_axis)
        _require(pitch is not None, op, f"the rows of {self._target.name} must be dense")
        self._in_fractals(self._read[source.column_axis], source.block_elements, op.source)
        sizes = self._sizes[source.row_axis], self._sizes[source.column_axis]
        self._emit(asc.FixpipeOp, [*self._offsets(), *sizes, source.pitch_rows, pitch or ONE])


def lower_cube_copy(emitter: Emitter, op: asc.CopyOp) -> bool:
    lowering = _CopyLowering(emitter, op)
    if op.path[1] == "l1":
        return lowering.to_l1()
    (lowering.to_gm if op.path[0] == "l0c" else lowering.to_l0)()
    return True


def lower_matmul(emitter: Emitter, op: asc.MatmulOp) -> None:
    indices, buffers = emitter.indices, op.operands[:3]
    left, right, product = (Fractals.of(indices, each, op) for each in buffers)
    _require(
        [each.column_axis for each in (left, right, product)] == [1, 0, 1],
        op,
        "the factors must be cut into blocks along k, and the product along n",
    )
    _require(
        left.pitch_rows == product.pitch_rows,
        op,
        "the left factor and the product need the same number of rows to a column block",
    )
    (m, k), n = indices.shape(op.left), indices.shape(op.right)[1]
    # Mmad takes its pitches from m and n. Rows beyond the matrix only make more padding.
    m, n = (
        extent if own.pitch_rows == round_up(extent, FRACTAL_ROWS) else own.pitch_rows
        for extent, own in ((m, left), (n, right))
    )
    fields = zip((ZERO, ZERO, ZERO, m, n, k), "abcmnk", strict=True)
    values = [emitter.index(field, op, name) for field, name in fields]
    flags: dict[str, Attribute] = {} if indices.at_most(2, m, op) else {"no_gemv": UnitAttr()}
    operands = [*buffers, *values, *op.operands[3:]]
    insert_before(op, asc.MmadOp.create(operands=operands, properties=flags))
    replace_op(op)
