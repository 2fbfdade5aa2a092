"""The loads from L1 into the L0s: of a window of fractals, or on the A2 of a line of them."""

from typing import ClassVar

from xdsl.dialects.builtin import IndexType, MemRefType, UnitAttr
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def
from xdsl.utils.exceptions import VerifyException

from ..memory import SCALE_TYPE, element_bytes
from .chip import chip_of, require_of_chip
from .cube import CubeCopyOperation

_TO_L0 = (("l1", "l0a"), ("l1", "l0b"))


class CubeLoadOperation(CubeCopyOperation):
    """A window of fractals, from L1 to one of the L0s."""

    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)
    source_offset_bytes = operand_def(IndexType)
    destination_offset_bytes = operand_def(IndexType)
    first_row_fractals = operand_def(IndexType)
    first_column_fractals = operand_def(IndexType)
    row_fractals = operand_def(IndexType)
    column_fractals = operand_def(IndexType)
    source_pitch_fractals = operand_def(IndexType)
    destination_pitch_fractals = operand_def(IndexType)

    FIELDS: ClassVar = ("first_row", "first_column", "rows", "columns", "src_pitch", "dst_pitch")


@irdl_op_definition
class LoadDataOp(CubeLoadOperation):
    """Ascend C's `LoadData` with `LoadData2DParamsV2`: a window of an NZ matrix, or its transpose.

    Rows count in sixteens, columns in blocks of 32 B, and pitches in fractals.
    """

    name = "asc.load_data"
    transposed = opt_prop_def(UnitAttr)

    PATHS: ClassVar = _TO_L0
    FLAGS: ClassVar = ("transposed",)

    def verify_(self) -> None:
        has_it, advice = chip_of(self).cube.loads_windows, "use asc.load_fractals"
        require_of_chip(self, has_it, "load of a window of fractals", advice)
        super().verify_()


@irdl_op_definition
class LoadScalesOp(CubeLoadOperation):
    """The half of Ascend C's MX `LoadData` that `LoadData2DMxParams` describes.

    All count fractals of 16 rows by 2 scales, which lie row by row.
    """

    name = "asc.load_scales"

    PATHS: ClassVar = (("l1", "l0a_mx"), ("l1", "l0b_mx"))
    ELEMENTS: ClassVar = (SCALE_TYPE,)


class LineLoadOperation(CubeCopyOperation):
    """Each repeat moves one unit, which is a fractal or a square of them.

    Repeat i reads unit i * `src_stride`, and writes from fractal i * (1 + `dst_gap`) on.
    `startIndex` is always 0, since the offset does its work.
    """

    PATHS: ClassVar = _TO_L0
    FIELDS: ClassVar[tuple[str, ...]] = ("repeats", "src_stride", "dst_gap")

    @property
    def unit_fractals(self) -> int:
        return 1

    def verify_(self) -> None:
        has_it, advice = not chip_of(self).cube.loads_windows, "use asc.load_data"
        require_of_chip(self, has_it, "load of a line of fractals", advice)
        super().verify_()


@irdl_op_definition
class LoadFractalsOp(LineLoadOperation):
    """Ascend C's `LoadData` with `LoadData2DParams`. `transposed` transposes each fractal."""

    name = "asc.load_fractals"
    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)
    source_offset_bytes = operand_def(IndexType)
    destination_offset_bytes = operand_def(IndexType)
    repeats = operand_def(IndexType)
    source_stride_units = operand_def(IndexType)
    destination_gap_fractals = operand_def(IndexType)
    transposed = opt_prop_def(UnitAttr)

    FLAGS: ClassVar = ("transposed",)

    def verify_(self) -> None:
        super().verify_()
        if self.transposed and element_bytes(self.source) != 2:
            raise VerifyException("transposes only 2-byte elements; use asc.load_squares")


@irdl_op_definition
class LoadSquaresOp(LineLoadOperation):
    """Ascend C's `LoadDataWithTranspose`: it transposes squares of two adjacent fractals.

    Those of 1-byte elements are the upper and the lower half of 32 by 32, and those of 4-byte
    elements the left and the right half of 16 by 16. They land `fractal_gap` fractals apart.
    """

    name = "asc.load_squares"
    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)
    source_offset_bytes = operand_def(IndexType)
    destination_offset_bytes = operand_def(IndexType)
    repeats = operand_def(IndexType)
    source_stride_units = operand_def(IndexType)
    destination_gap_fractals = operand_def(IndexType)
    gap_within_fractals = operand_def(IndexType)

    FIELDS: ClassVar = (*LineLoadOperation.FIELDS, "fractal_gap")

    @property
    def unit_fractals(self) -> int:
        return 2

    def verify_(self) -> None:
        super().verify_()
        if element_bytes(self.source) == 2:
            raise VerifyException("takes elements of 1 or 4 bytes; use asc.load_fractals")
