"""The cube core: its matrix product, and the copies that feed and drain it.

A *fractal* is 16 rows of 32 B. In NZ order a matrix is cut into column blocks one fractal wide,
each with all of its rows one after another. In L0C a row of a column block has 16 elements.
"""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import IndexType, MemRefType, UnitAttr, bf16, f16, f32, i1, i8, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import MATRIX_PIPE
from ..memory import memref_type, name_of, space_of
from ..stock import element_of, shape_of
from ..syntax import parse_flags, parse_value, parse_value_after, print_flags, print_parts
from .buffers import verify_whole_buffer
from .copies import CopyInstruction, verify_drained_types
from .cores import is_on_cube

ACCUMULATORS: dict[Attribute, Attribute] = {f16: f32, bf16: f32, f32: f32, i8: i32}
"""The element type of the product, by that of the factors."""


class CubeCopyOperation(CopyInstruction):
    PATHS: ClassVar[tuple[tuple[str, str], ...]]

    def verify_(self) -> None:
        if self.path not in self.PATHS:
            ours = " or ".join("from {} to {}".format(*path) for path in self.PATHS)
            raise VerifyException("copies {}, not from {} to {}".format(ours, *self.path))
        if not is_on_cube(self):
            raise VerifyException("must stand in an asc.launch cube")
        super().verify_()
        source, destination = element_of(self.source), element_of(self.destination)
        if isinstance(self, FixpipeOp):
            verify_drained_types(source, destination)
        elif source != destination:
            raise VerifyException(f"can't convert {source} to {destination}")
        elif source not in ACCUMULATORS:
            raise VerifyException(f"the cube takes f16, bf16, f32 and i8, not {source}")


@irdl_op_definition
class NdToNzOp(CubeCopyOperation):
    """Ascend C's `DataCopy` with `Nd2NzParams`, or if `transposed` with `Dn2NzParams`.

    The source pitch counts elements from row to row, or if transposed from column to column. The
    destination pitch counts rows from one column block to the next. Zeros complete the last block.
    """

    name = "asc.nd_to_nz"
    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)
    source_offset_bytes = operand_def(IndexType)
    destination_offset_bytes = operand_def(IndexType)
    rows = operand_def(IndexType)
    columns = operand_def(IndexType)
    source_pitch_elements = operand_def(IndexType)
    destination_pitch_rows = operand_def(IndexType)
    transposed = opt_prop_def(UnitAttr)

    PATHS: ClassVar = (("gm", "l1"),)
    FIELDS: ClassVar = ("rows", "columns", "src_pitch", "dst_pitch")
    FLAGS: ClassVar = ("transposed",)


@irdl_op_definition
class LoadDataOp(CubeCopyOperation):
    """Ascend C's `LoadData` with `LoadData2DParamsV2`: a window of an NZ matrix, or its transpose.

    Rows count in sixteens, columns in blocks of 32 B, and pitches in fractals.
    """

    name = "asc.load_data"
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
    transposed = opt_prop_def(UnitAttr)

    PATHS: ClassVar = (("l1", "l0a"), ("l1", "l0b"))
    FIELDS: ClassVar = ("first_row", "first_column", "rows", "columns", "src_pitch", "dst_pitch")
    FLAGS: ClassVar = ("transposed",)


@irdl_op_definition
class FixpipeOp(CubeCopyOperation):
    """Ascend C's `Fixpipe`, from NZ in L0C to rows in GM, in the destination's element type.

    The source pitch counts rows from one column block to the next, and the destination pitch
    elements from row to row. `atomic` adds to what is there.
    """

    name = "asc.fixpipe"
    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)
    source_offset_bytes = operand_def(IndexType)
    destination_offset_bytes = operand_def(IndexType)
    rows = operand_def(IndexType)
    columns = operand_def(IndexType)
    source_pitch_rows = operand_def(IndexType)
    destination_pitch_elements = operand_def(IndexType)
    relu = opt_prop_def(UnitAttr)
    atomic = opt_prop_def(UnitAttr)

    PATHS: ClassVar = (("l0c", "gm"),)
    FIELDS: ClassVar = ("rows", "columns", "src_pitch", "dst_pitch")
    FLAGS: ClassVar = ("relu", "atomic")


class ProductOperation(IRDLOperation):
    """L0C takes the product of L0A and L0B, or with a true `accumulate` adds it."""

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    @property
    def left(self) -> SSAValue:
        return self.operands[0]

    @property
    def right(self) -> SSAValue:
        return self.operands[1]

    @property
    def product(self) -> SSAValue:
        return self.operands[2]

    @property
    def pipe(self) -> str:
        return MATRIX_PIPE

    def verify_(self) -> None:
        for buffer, space in zip(self.operands, ("l0a", "l0b", "l0c"), strict=False):
            verify_whole_buffer(buffer)
            if space_of(buffer) != space:
                raise VerifyException(f"%{name_of(buffer)} must be in #asc.{space}")
        if not is_on_cube(self):
            raise VerifyException("must stand in an asc.launch cube")
        left, right, product = (memref_type(each).element_type for each in self.operands[:3])
        if left != right or ACCUMULATORS.get(left) != product:
            ours = ", ".join(f"{factor} to {total}" for factor, total in ACCUMULATORS.items())
            raise VerifyException(f"the cube takes {ours}; not {left} and {right} to {product}")


def _parse_accumulate(parser: Parser) -> list[SSAValue]:
    return [parse_value(parser)] if parser.parse_optional_keyword("accumulate") else []


@irdl_op_definition
class MatmulOp(ProductOperation):
    """`asc.matmul %a, %b to %c accumulate %condition`, on whole buffers of any layout."""

    name = "asc.matmul"
    a = operand_def(MemRefType)
    b = operand_def(MemRefType)
    c = operand_def(MemRefType)
    accumulate = opt_operand_def(i1)

    def __init__(self, buffers: Sequence[SSAValue], accumulate: SSAValue | None):
        super().__init__(operands=[*buffers, accumulate])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffers = [parse_value(parser), *(parse_value_after(parser, w) for w in (",", "to"))]
        operands = [*buffers, *_parse_accumulate(parser)]
        return cls.create(operands=operands, attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands[:2], " to ", self.product)
        if self.accumulate:
            print_parts(printer, " accumulate ", self.accumulate)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        super().verify_()
        if any(len(shape_of(each)) != 2 for each in self.operands[:3]):
            raise VerifyException("takes buffers of two axes")


@irdl_op_definition
class MmadOp(ProductOperation):
    """Ascend C's `Mmad`. The matrices are packed at the sizes that m, n and k round up to.

    A and C are in NZ order, and so is the transpose of B. If m is 1, A is a plain vector instead,
    unless `no_gemv` is given.
    """

    name = "asc.mmad"
    a = operand_def(MemRefType)
    b = operand_def(MemRefType)
    c = operand_def(MemRefType)
    left_offset_bytes = operand_def(IndexType)
    right_offset_bytes = operand_def(IndexType)
    product_offset_bytes = operand_def(IndexType)
    m = operand_def(IndexType)
    n = operand_def(IndexType)
    k = operand_def(IndexType)
    accumulate = opt_operand_def(i1)
    no_gemv = opt_prop_def(UnitAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        places = [parse_value(parser)]
        places += (parse_value_after(parser, word) for word in ("+", ",", "+", "to", "+"))
        sizes = [parse_value_after(parser, word) for word in "mnk"]
        return cls.create(
            operands=[*places[::2], *places[1::2], *sizes, *_parse_accumulate(parser)],
            properties=parse_flags(parser, ["no_gemv"]),
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        for position, word in enumerate((" ", ", ", " to ")):
            print_parts(printer, word, self.operands[position], " + ", self.operands[position + 3])
        for word, value in zip(("m", "n", "k", "accumulate"), self.operands[6:], strict=False):
            print_parts(printer, f" {word} ", value)
        print_flags(printer, self, ["no_gemv"])
        printer.print_op_attributes(self.attributes)
