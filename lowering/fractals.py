"""Matrices in the cube's NZ and ZZ orders: writing such layouts, and recognising them."""

from dataclasses import dataclass, replace

from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import ONE, Expr
from ..analysis.indices import Indices
from ..analysis.layouts import SymbolicLayout
from ..dialects.asc import chip_of
from ..dialects.diagnostics import InputError
from ..dialects.layout import Mode, Size
from ..dialects.memory import element_bytes, name_of, space_of, width_bytes
from ..targets.chips import BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_ROWS, L0C_ROW_BYTES


def row_bytes_in(space: str) -> int:
    return L0C_ROW_BYTES if space == "l0c" else BLOCK_BYTES


def granule_of(element: Attribute) -> int:
    """The side of the squares in which the cube transposes."""
    return max(FRACTAL_ROWS, BLOCK_BYTES // width_bytes(element))


def nz_modes(
    rows: Size, most_columns: int, element_bytes: int, row_bytes: int
) -> tuple[tuple[Mode, ...], tuple[Mode, ...]]:
    """Of the rows, and of the columns."""
    block = row_bytes // element_bytes
    pitch = Size(rows.scale * row_bytes, rows.symbol, rows.granule)
    columns = Mode(Size(block), Size(element_bytes)), Mode(Size(-(-most_columns // block)), pitch)
    return (Mode(rows, Size(row_bytes)),), columns


def zz_modes(
    most_rows: int, blocks: Size, element_bytes: int = 1, row_bytes: int = 2
) -> tuple[tuple[Mode, ...], tuple[Mode, ...]]:
    """Of the rows, and of the columns, with `blocks` fractals to a row. By default of MX scales."""
    fractal_bytes, bands = FRACTAL_ROWS * row_bytes, -(-most_rows // FRACTAL_ROWS)
    pitch = replace(blocks, scale=blocks.scale * fractal_bytes)
    block = Mode(Size(row_bytes // element_bytes), Size(element_bytes))
    rows = Mode(Size(FRACTAL_ROWS), Size(row_bytes)), Mode(Size(bands), pitch)
    return rows, (block, Mode(blocks, Size(fractal_bytes)))


def scale_pairs(layout: SymbolicLayout) -> Expr | None:
    """The fractals from one row of them to the next, if this is a layout of MX scales."""
    if [len(modes) for modes in layout.axes] != [2, 2]:
        return None
    (rows, (_, pitch)), (pair, (_, step)) = layout.axes
    return (
        pitch // BLOCK_BYTES
        if (rows, pair, step) == ((FRACTAL_ROWS, 2), (2, 1), BLOCK_BYTES)
        else None
    )


@dataclass(frozen=True)
class Fractals:
    column_axis: int
    """The axis that is cut into blocks."""
    block_elements: int
    pitch_rows: Expr
    """From one column block to the next."""
    row_bytes: int
    band_fractals: Expr | None = None
    """In ZZ order: from one row of fractals to the next."""

    @property
    def row_axis(self) -> int:
        return 1 - self.column_axis

    @property
    def is_zz(self) -> bool:
        return self.band_fractals is not None

    def elements_along(self, axis: int) -> int:
        """Of one fractal."""
        return self.block_elements if axis == self.column_axis else FRACTAL_ROWS

    def step_fractals(self, axis: int) -> Expr:
        """From a fractal to its neighbour along an axis."""
        if axis == self.column_axis:
            return self.pitch_rows // FRACTAL_ROWS
        return ONE if self.band_fractals is None else self.band_fractals

    @staticmethod
    def find(indices: Indices, buffer: SSAValue, at: Operation) -> "Fractals | None":
        axes, width = SymbolicLayout(indices, buffer).axes, element_bytes(buffer)
        row_bytes = row_bytes_in(space_of(buffer))
        block = row_bytes // width
        for axis in range(2) if len(axes) == 2 else ():
            if len(axes[axis]) != 2 or axes[axis][0] != (block, width):
                continue
            ((rows, row_stride), *bands), (_, pitch) = axes[1 - axis], axes[axis][1]
            if row_stride != row_bytes:
                continue
            if not bands and indices.is_multiple(pitch, FRACTAL_ROWS * row_bytes, at):
                return Fractals(axis, block, pitch // row_bytes, row_bytes)
            is_zz = len(bands) == 1 and (rows, pitch) == (FRACTAL_ROWS, FRACTAL_BYTES)
            if is_zz and indices.is_multiple(bands[0][1], FRACTAL_BYTES, at):
                return Fractals(axis, block, rows, row_bytes, bands[0][1] // FRACTAL_BYTES)
        return None

    @staticmethod
    def of(indices: Indices, buffer: SSAValue, at: Operation) -> "Fractals":
        """In the order that the chip wants there. Where it loads lines, L1 may have either."""
        found, space, chip = Fractals.find(indices, buffer, at), space_of(buffer), chip_of(at)
        wants_zz = space == "l0a" and chip.cube.left_is_zz
        if found and (found.is_zz == wants_zz or (space == "l1" and not chip.cube.loads_windows)):
            return found
        rows = f"rows of {row_bytes_in(space)} B"
        layout = (
            f"a ZZ layout on {chip.name}, with fractals of 16 {rows} that lie row by row"
            if wants_zz
            else f"an NZ layout, with {rows} and a multiple of 16 of them to a block"
        )
        raise InputError(at, f"can't lower {at.name}: %{name_of(buffer)} needs {layout}")
