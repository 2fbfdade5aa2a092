"""The instructions for the cube core's logical copies and products."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import UnitAttr, i8
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, call, ceil_div, round_up
from ..analysis.indices import Indices
from ..analysis.layouts import SymbolicLayout
from ..analysis.structure import counter_of, terminator_of
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.layout import UNBOUNDED
from ..dialects.memory import SCALE_TYPE, element_bytes, name_of
from ..dialects.stock import element_of
from ..passes.emitter import Emitter, insert_before, replace_op
from ..targets.chips import BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_ROWS, MX_K_GRANULE
from .fractals import Fractals, granule_of, scale_pairs


def _require(holds: object, op: Operation, rule: str) -> None:
    if not holds:
        raise InputError(op, f"can't lower {op.name}: {rule}")


class _Line(NamedTuple):
    """Evenly spaced fractals or squares, with the step from one to the next on each side."""

    units: Expr
    source_fractals: Expr
    target_fractals: Expr


def _by_call(
    indices: Indices, lines: Sequence[_Line], unit_fractals: int, at: Operation
) -> tuple[_Line, _Line]:
    """What one call repeats, and what is left for a loop of calls."""

    def merit(line: _Line) -> tuple[bool, int]:
        can_repeat = indices.is_multiple(line.source_fractals, unit_fractals, at)
        return can_repeat, indices.bounds(line.units, at)[1] or 0

    for inner, outer in (lines, lines[::-1]):
        if merit(inner)[0] and all(
            inner.units * a == b for a, b in zip(inner[1:], outer[1:], strict=True)
        ):
            return inner._replace(units=inner.units * outer.units), _Line(ONE, ZERO, ZERO)
    outer, inner = sorted(lines, key=merit)
    return inner, outer


class _CopyLowering:
    def __init__(self, emitter: Emitter, op: asc.CopyOp):
        self._emitter, self._indices, self._op = emitter, emitter.indices, op
        self._cube = asc.chip_of(op).cube
        self._read, self._written, self._sizes = (
            list(map(self._indices.expr, each))
            for each in (op.source_start, op.destination_start, op.sizes)
        )
        self._source, self._target = (
            SymbolicLayout(self._indices, each) for each in (op.source, op.destination)
        )

    def _emit(
        self,
        kind: type[asc.CubeCopyOperation],
        fields: Sequence[Expr],
        is_transposed: bool = False,
        before: Operation | None = None,
    ) -> Operation:
        """`fields` starts with the two offsets."""
        op, before, names = self._op, before or self._op, ("from", "to", *kind.FIELDS)
        pairs = zip(fields, names, strict=True)
        values = [self._emitter.index(field, before, name) for field, name in pairs]
        flags: dict[str, Attribute] = {"transposed": UnitAttr()} if is_transposed else {}
        flags |= {name: value for name, value in op.properties.items() if name in kind.FLAGS}
        roots = map(asc.root_of, (op.source, op.destination))
        return insert_before(before, kind.create(operands=[*roots, *values], properties=flags))

    def _loop(self, trips: Expr, before: Operation, name: str) -> tuple[Expr, Operation]:
        """Its counter, and where its body goes."""
        if trips == 1:
            return ZERO, before
        loop = self._emitter.loop(trips, [], before, name)
        return Expr.of(counter_of(loop)), terminator_of(loop.body.block)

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
        if element_of(op.source) == SCALE_TYPE:
            return self._scales_to_l1()
        if (target := Fractals.find(indices, op.destination, op)) is None:
            return False
        axis = target.column_axis
        plain, transposed = self._pitch(self._source, axis), self._pitch(self._source, 1 - axis)
        stop = self._written[axis] + self._sizes[axis]
        may_fill = stop == self._target.shape[axis] or indices.is_multiple(
            stop, target.block_elements, op
        )
        if (pitch := transposed if plain is None else plain) is None or not (
            may_fill or op.zero_fill
        ):
            return False
        self._in_fractals(self._written[axis], target.block_elements, op.destination)
        if plain is None:
            advice = f"cut {self._target.name} into blocks along the axis that is dense in GM"
            asc.require_of_chip(op, self._cube.has_dn_to_nz, "Dn2Nz", advice)
            _require(not target.is_zz, op, f"to take a transpose, {self._target.name} must be NZ")
            fields = self._sizes[1 - axis], self._sizes[axis], pitch, target.pitch_rows
            self._emit(asc.NdToNzOp, [*self._offsets(), *fields], is_transposed=True)
        else:
            self._rows_to_l1(target, pitch)
        if op.zero_fill:
            self._fill_the_rest(target)
        return True

    def _rows_to_l1(self, target: Fractals, pitch: Expr) -> None:
        """Rows that lie further apart than the instruction can say go one at a time."""
        op, emitter, most = self._op, self._emitter, self._cube.max_nd_pitch_elements
        rows, columns = self._sizes[target.row_axis], self._sizes[target.column_axis]

        def emit(height: int | None, said_pitch: Expr, before: Operation) -> None:
            first, count = ZERO, rows
            if height is not None:
                part, before = self._loop(ceil_div(rows, height), before, "part")
                first = part * height
                count = ONE if height == 1 else call("min", Expr.of(height), rows - first)
            written = [
                i + first * (axis == target.row_axis) for axis, i in enumerate(self._written)
            ]
            read = self._offsets()[0] + first * pitch * self._source.element_bytes
            fields = self._target.offset(written, before), count, columns, said_pitch
            self._emit(asc.NdToNzOp, [read, *fields, target.pitch_rows], before=before)

        band = FRACTAL_ROWS if target.is_zz else None
        if target.is_zz:
            self._in_fractals(self._written[target.row_axis], FRACTAL_ROWS, op.destination)
        if most >= UNBOUNDED or self._indices.at_most(pitch, most, op):
            emit(band, pitch, op)
        elif rows == 1 or self._indices.at_most(most + 1, pitch, op):
            emit(1, ONE, op)
        else:
            test = arith.CmpiOp(emitter.index(pitch, op, "pitch"), emitter.constant(most), "sle")
            near, far = scf.YieldOp(), scf.YieldOp()
            insert_before(op, scf.IfOp(insert_before(op, test, "is_near"), [], [near], [far]))
            near.location = far.location = op.location
            emit(band, pitch, near)
            emit(1, ONE, far)

    def _fill_the_rest(self, target: Fractals) -> None:
        op, axis, shape = self._op, target.column_axis, self._target.shape
        is_plain = self._written == [0, 0] and self._sizes[1 - axis] == shape[1 - axis]
        _require(not target.is_zz, op, "zero_fill needs an NZ layout in L1")
        _require(is_plain, op, "with zero_fill, the box may only lack the last columns")
        done, blocks = (
            ceil_div(n, target.block_elements) for n in (self._sizes[axis], shape[axis])
        )
        if done != blocks:
            fields = done * target.pitch_rows * BLOCK_BYTES, (blocks - done) * target.pitch_rows
            values = map(self._emitter.index, fields, (op, op), ("to", "blocks"))
            insert_before(op, asc.FillOp.create(operands=[op.destination, *values]))

    def _in_pairs(self, columns: Expr) -> Expr:
        _require(self._indices.is_multiple(columns, 2, self._op), self._op, "scales move in pairs")
        return columns // 2

    def _scales_to_l1(self) -> bool:
        """A pair of scales is one element, and the transposed NZ order of those is Zz."""
        op, pitch = self._op, self._pitch(self._source, 1)
        if pitch is None or (pairs := scale_pairs(self._target)) is None:
            return False
        self._in_fractals(self._written[0], FRACTAL_ROWS, op.destination)
        self._in_pairs(self._written[1])
        fields = self._in_pairs(self._sizes[1]), self._sizes[0], self._in_pairs(pitch), pairs
        self._emit(asc.NdToNzOp, [*self._offsets(), *fields], is_transposed=True)
        return True

    def scales_to_l0(self) -> None:
        op, pitches = self._op, [scale_pairs(self._source), scale_pairs(self._target)]
        _require(None not in pitches, op, "scales need the Zz layout in L1 and L0")
        _require(self._written == [0, 0], op, f"it must start at the start of {self._target.name}")
        firsts = (
            self._in_fractals(self._read[0], FRACTAL_ROWS, op.source),
            self._in_pairs(self._read[1]),
        )
        counts = ceil_div(self._sizes[0], FRACTAL_ROWS), self._in_pairs(self._sizes[1])
        self._emit(
            asc.LoadScalesOp, [ZERO, ZERO, *firsts, *counts, *(each or ONE for each in pitches)]
        )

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
            side = granule_of(element_of(op.source))
            rule = f"to take a transpose, {self._target.name} needs room for a multiple of {side}"
            rows = self._target.capacity[target.row_axis] if target.is_zz else target.pitch_rows
            rooms = (rows, self._target.capacity[target.column_axis])
            _require(all(self._indices.is_multiple(n, side, op) for n in rooms), op, rule)
        if not self._cube.loads_windows:
            self._lines_to_l0(source, target)
            return
        pitches = [each.pitch_rows // FRACTAL_ROWS for each in (source, target)]
        self._emit(asc.LoadDataOp, [ZERO, ZERO, *firsts, *counts, *pitches], is_transposed)

    def _lines_to_l0(self, source: Fractals, target: Fractals) -> None:
        """A call for each line of fractals or of squares, in the direction that takes fewer."""
        op, indices, width = self._op, self._indices, element_bytes(self._op.source)
        is_transposed = source.column_axis != target.column_axis
        in_squares = is_transposed and width != 2
        sides = [source.elements_along(axis) for axis in range(2)]
        if in_squares:
            sides = [granule_of(element_of(op.source))] * 2
            order = "NZ" if width == 1 else "ZZ"
            rule = f"to be transposed, {width}-byte elements need the {order} order in L1"
            _require(source.is_zz == (width == 4), op, rule)

        def step(side: Fractals, axis: int) -> Expr:
            return side.step_fractals(axis) * (sides[axis] // side.elements_along(axis))

        lines = [
            _Line(ceil_div(self._sizes[axis], sides[axis]), step(source, axis), step(target, axis))
            for axis in range(2)
        ]
        inner, outer = _by_call(indices, lines, 1 + in_squares, op)
        line, before = self._loop(outer.units, op, "line")
        fields = [
            self._offsets()[0] + line * outer.source_fractals * FRACTAL_BYTES,
            line * outer.target_fractals * FRACTAL_BYTES,
            inner.units,
            inner.source_fractals // (1 + in_squares),
            inner.target_fractals - 1,
        ]
        if in_squares:
            paired = target.row_axis if width == 1 else target.column_axis
            self._emit(
                asc.LoadSquaresOp, [*fields, target.step_fractals(paired) - 1], False, before
            )
        else:
            self._emit(asc.LoadFractalsOp, fields, is_transposed, before)

    def out_of_l0c(self) -> None:
        op = self._op
        source = Fractals.of(self._indices, op.source, op)
        pitch = self._pitch(self._target, source.column_axis)
        _require(pitch is not None, op, f"the rows of {self._target.name} must be dense")
        self._in_fractals(self._read[source.column_axis], source.block_elements, op.source)
        axes = source.row_axis, source.column_axis
        sizes = (self._sizes[axis] * (1 + (axis == op.dual_axis)) for axis in axes)
        fields = [*self._offsets(), *sizes, source.pitch_rows, pitch or ONE]
        fixpipe = self._emit(asc.FixpipeOp, fields)
        if (axis := op.dual_axis) is not None:
            rule = f"each vector core must get a multiple of {FRACTAL_ROWS} columns"
            is_even = self._indices.is_multiple(self._sizes[axis], FRACTAL_ROWS, op)
            _require(axis == source.row_axis or is_even, op, rule)
            del fixpipe.properties[asc.DUAL_FLAGS[axis]]
            fixpipe.properties[asc.DUAL_FLAGS[axes.index(axis)]] = UnitAttr()


def lower_cube_copy(emitter: Emitter, op: asc.CopyOp) -> bool:
    lowering = _CopyLowering(emitter, op)
    if op.path[1] == "l1":
        if not lowering.to_l1():
            _require(not op.zero_fill, op, "zero_fill needs a plain matrix, and an NZ layout in L1")
            return False
    elif op.path[0] == "l0c":
        lowering.out_of_l0c()
    else:
        (lowering.scales_to_l0 if op.path[1].endswith("_mx") else lowering.to_l0)()
    replace_op(op)
    return True


def mmad_extents(indices: Indices, op: asc.ProductOperation) -> tuple[Expr, Expr, Expr]:
    """The m, n and k of the instruction for an `asc.matmul`."""
    left, right, product = (Fractals.of(indices, each, op) for each in op.operands[:3])
    k_axis = int("transposed" not in op.properties)
    _require(
        [each.column_axis for each in (left, right, product)] == [k_axis, 0, 1],
        op,
        "the factors must be cut into blocks along k, and the product along n",
    )
    _require(
        left.is_zz or left.pitch_rows == product.pitch_rows,
        op,
        "the left factor and the product need the same number of rows to a column block",
    )
    m, k, n = (
        *(indices.shape(op.left)[axis] for axis in (1 - k_axis, k_axis)),
        indices.shape(op.right)[1],
    )
    # Mmad takes its pitches from m and n. Rows beyond the matrix only make more padding.
    m, n = (
        extent if own.pitch_rows == round_up(extent, FRACTAL_ROWS) else own.pitch_rows
        for extent, own in ((m, product), (n, right))
    )
    if scales := op.buffers[3:]:
        k *= 2 if element_of(op.left) == i8 else 1
        pairs = [scale_pairs(SymbolicLayout(indices, each)) for each in scales]
        _require(
            pairs == [k // MX_K_GRANULE] * 2, op, "its scales need a Zz layout just as wide as k"
        )
    return m, n, k


def _aligns_k(indices: Indices, op: asc.ProductOperation, k: Expr) -> bool:
    """Whether a left factor in ZZ order has whole squares to a row, and not just whole fractals."""
    left = Fractals.of(indices, op.left, op)
    if (band := left.band_fractals) is None:
        return False

    def is_rounded_to(unit: int) -> bool:
        fractals = ceil_div(k, unit) * (unit // left.block_elements)
        return indices.at_most(band, fractals, op) and indices.at_most(fractals, band, op)

    if is_rounded_to(left.block_elements):
        return False
    rule = f"a row of fractals of %{name_of(op.left)} must be just as wide as k"
    _require(is_rounded_to(granule_of(element_of(op.left))), op, rule)
    return True


def lower_matmul(emitter: Emitter, op: asc.ProductOperation) -> asc.MmadOp:
    indices, (m, n, k) = emitter.indices, mmad_extents(emitter.indices, op)
    may_be_one_row, cube = not indices.at_most(2, m, op), asc.chip_of(op).cube
    if may_be_one_row and not cube.can_disable_gemv:  # A second row only fills padding.
        two = call("max", m, Expr.of(2))
        m = two if indices.at_most(1, m, op) else call("min", two, m * 2)
    fields = zip((ZERO, ZERO, ZERO, m, n, k), "abcmnk", strict=True)
    values = [emitter.index(field, op, name) for field, name in fields]
    mmad = insert_before(
        op, asc.MmadOp.of([*op.buffers[:3], *values], op.buffers[3:], op.accumulate)
    )
    mmad.no_gemv = UnitAttr() if may_be_one_row and cube.can_disable_gemv else None
    mmad.k_align = UnitAttr() if _aligns_k(indices, op, k) else None
    replace_op(op)
    return mmad
