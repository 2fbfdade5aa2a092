"""Matrices in the NZ order of the cube's buffers: writing such layouts, and recognising them."""

from dataclasses import dataclass, replace

from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import Expr
from ..analysis.indices import Indices
from ..analysis.layouts import SymbolicLayout
from ..dialects.diagnostics import InputError
from ..dialects.layout import Mode, Size
from ..dialects.memory import element_bytes, name_of, space_of, width_bytes
from ..targets.chips import BLOCK_BYTES, FRACTAL_ROWS, L0C_ROW_BYTES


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


def zz_modes(most_rows: int, pairs: Size) -> tuple[tuple[Mode, ...], tuple[Mode, ...]]:
    """Of the rows of MX scales, and of their columns. `pairs` is half the width."""
    pitch = replace(pairs, scale=pairs.scale * BLOCK_BYTES)
    rows = Mode(Size(FRACTAL_ROWS), Size(2)), Mode(Size(-(-most_rows // FRACTAL_ROWS)), pitch)
    return rows, (Mode(Size(2), Size(1)), Mode(pairs, Size(BLOCK_BYTES)))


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
    row_bytes: int

    @property
    def row_axis(self) -> int:
        return 1 - self.column_axis

    @staticmethod
    def find(indices: Indices, buffer: SSAValue, at: Operation) -> "Fractals | None":
        axes, width = SymbolicLayout(indices, buffer).axes, element_bytes(buffer)
        row_bytes = row_bytes_in(space_of(buffer))
        if sorted(map(len, axes)) != [1, 2]:
            return None
        axis = int(len(axes[1]) == 2)
        ((_, row_stride),), (block, (_, pitch)) = axes[1 - axis], axes[axis]
        is_nz = row_stride == row_bytes and block == (row_bytes // width, width)
        if not (is_nz and indices.is_multiple(pitch, FRACTAL_ROWS * row_bytes, at)):
            return None
        return Fractals(axis, row_bytes // width, pitch // row_bytes, row_bytes)

    @staticmethod
    def of(indices: Indices, buffer: SSAValue, at: Operation) -> "Fractals":
        if (found := Fractals.find(indices, buffer, at)) is None:
            raise InputError(
                at,
                f"can't lower {at.name}: %{name_of(buffer)} needs an NZ layout, with rows of "
                f"{row_bytes_in(space_of(buffer))} B and a multiple of 16 of them to a block",
            )
        return found
