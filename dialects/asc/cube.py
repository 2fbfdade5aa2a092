"""The cube core: its matrix product, and the copies that feed and drain it.

A *fractal* is 16 rows of 32 B. In NZ order a matrix is cut into column blocks one fractal wide,
each with all of its rows one after another. In L0C a row of a column block has 16 elements.
"""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    MemRefType,
    UnitAttr,
    bf16,
    f16,
    f32,
    i1,
    i8,
    i32,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import MATRIX_PIPE
from ..memory import GLOBAL_MEMORY, SCALE_TYPE, is_buffer, memref_type, name_of, space_of
from ..stock import element_of, shape_of
from ..syntax import parse_flags, parse_value, parse_value_after, print_flags, print_parts
from .buffers import verify_whole_buffer
from .chip import chip_of, require_of_chip
from .copies import DRAIN_FLAGS, CopyInstruction, QueuedOperation, verify_drained_types
from .cores import is_on_cube, verify_on_cube
from .scaled_matmul import FP8_TYPES, require_mx, verify_scaled_types

ACCUMULATORS: dict[Attribute, Attribute] = {f16: f32, bf16: f32, f32: f32, i8: i32}
"""The element type of the product, by that of the factors."""


class CubeCopyOperation(CopyInstruction):
    PATHS: ClassVar[tuple[tuple[str, str], ...]]
    ELEMENTS: ClassVar[tuple[Attribute, ...]] = (*ACCUMULATORS, *FP8_TYPES)

    def verify_(self) -> None:
        if self.route not in self.PATHS:
            ours = " or ".join("from {} to {}".format(*path) for path in self.PATHS)
            raise VerifyException("copies {}, not from {} to {}".format(ours, *self.path))
        verify_on_cube(self)
        super().verify_()
        source, destination = element_of(self.source), element_of(self.destination)
        if source in (*FP8_TYPES, SCALE_TYPE):
            require_mx(self)
        if isinstance(self, FixpipeOp):
            verify_drained_types(source, destination)
        elif source != destination:
            raise VerifyException(f"can't convert {source} to {destination}")
        elif source not in self.ELEMENTS:
            raise VerifyException(f"takes {', '.join(map(str, self.ELEMENTS))}; not {source}")


@irdl_op_definition
class NdToNzOp(CubeCopyOperation):
    """Ascend C's `DataCopy` with `Nd2NzParams`, or if `transposed` with `Dn2NzParams`.

    The source pitch counts elements from row to row, or if transposed from column to column. The
    destination pitch counts rows from one column block to the next. Zeros complete the last block.
    Each two MX scales count as one element.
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
    ELEMENTS: ClassVar = (*CubeCopyOperation.ELEMENTS, SCALE_TYPE)
    FIELDS: ClassVar = ("rows", "columns", "src_pitch", "dst_pitch")
    FLAGS: ClassVar = ("transposed",)

    def verify_(self) -> None:
        has_it = not self.transposed or chip_of(self).cube.has_dn_to_nz
        require_of_chip(self, has_it, "Dn2Nz", "transpose on the way to L0")
        super().verify_()


@irdl_op_definition
class FillOp(QueuedOperation):
    """`asc.fill %buffer + %offset blocks %count`: Ascend C's `Fill` of L1, with zeros."""

    name = "asc.fill"
    buffer = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    blocks = operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())

    @property
    def pipe(self) -> str:
        return chip_of(self).cube_copy_pipes[GLOBAL_MEMORY, "l1"]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = [parse_value(parser), *(parse_value_after(parser, w) for w in ("+", "blocks"))]
        return cls.create(operands=operands, attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.buffer, " + ", self.offset_bytes, " blocks ", self.blocks)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        verify_whole_buffer(self.buffer)
        if space_of(self.buffer) != "l1" or not is_on_cube(self):
            raise VerifyException("takes a buffer in L1, within an asc.launch cube")


@irdl_op_definition
class FixpipeOp(CubeCopyOperation):
    """Ascend C's `Fixpipe`, from NZ in L0C to rows in GM or UB, in the destination's element type.

    The source pitch counts rows from one column block to the next, and the destination pitch
    elements from row to row. `atomic` adds to what is there. In UB the rows reach the first vector
    core or the `second`; `dual_rows` and `dual_columns` give each a half. With `unit_flag` it waits
    until what it reads is full, and then marks that empty unless `keep_full` follows.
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
    dual_rows = opt_prop_def(UnitAttr)
    dual_columns = opt_prop_def(UnitAttr)
    second = opt_prop_def(UnitAttr)
    unit_flag = opt_prop_def(UnitAttr)
    keep_full = opt_prop_def(UnitAttr)

    PATHS: ClassVar = (("l0c", "gm"), ("l0c", "ub"))
    FIELDS: ClassVar = ("rows", "columns", "src_pitch", "dst_pitch")
    FLAGS: ClassVar = (*DRAIN_FLAGS, "unit_flag", "keep_full")

    def verify_(self) -> None:
        super().verify_()
        if self.keep_full and not self.unit_flag:
            raise VerifyException("keep_full follows unit_flag")


class ProductOperation(QueuedOperation):
    """L0C takes the product of L0A and L0B, or with a true `accumulate` adds it.

    With `scales %a, %b` the factors are MX elements, and an i8 holds two of e2m1.
    """

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    FLAGS: ClassVar[tuple[str, ...]]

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
    def buffers(self) -> list[SSAValue]:
        """The factors, the product, and any scales."""
        return list(filter(is_buffer, self.operands))

    @property
    def accumulate(self) -> SSAValue | None:
        first = next((each for each in self.operands if each.type == i1), None)
        is_only_unit_flag = self.is_last is not None and self.operands[-2].type != i1
        return None if is_only_unit_flag else first

    @property
    def is_last(self) -> SSAValue | None:
        """The operand of `unit_flag`."""
        return self.operands[-1] if "unit_flag" in self.properties else None

    @property
    def pipe(self) -> str:
        return MATRIX_PIPE

    def verify_(self) -> None:
        for buffer, space in zip(
            self.buffers, ("l0a", "l0b", "l0c", "l0a_mx", "l0b_mx"), strict=False
        ):
            verify_whole_buffer(buffer)
            if space_of(buffer) != space:
                raise VerifyException(f"%{name_of(buffer)} must be in #asc.{space}")
        verify_on_cube(self)
        conditions = sum(each.type == i1 for each in self.operands) - (self.is_last is not None)
        if conditions not in (0, 1):
            raise VerifyException("takes one condition for accumulate, and one for unit_flag")
        left, right, product = (memref_type(each).element_type for each in self.operands[:3])
        if scales := self.buffers[3:]:
            require_mx(self)
            verify_scaled_types(left, right)
            if product != f32 or list(map(element_of, scales)) != [SCALE_TYPE] * 2:
                raise VerifyException(f"takes two buffers of {SCALE_TYPE} scales, and sums in f32")
        elif left != right or ACCUMULATORS.get(left) != product:
            ours = ", ".join(f"{factor} to {total}" for factor, total in ACCUMULATORS.items())
            raise VerifyException(f"the cube takes {ours}; not {left} and {right} to {product}")

    @classmethod
    def of(
        cls, operands: Sequence[SSAValue], scales: Sequence[SSAValue], accumulate: SSAValue | None
    ) -> Self:
        return cls.build(operands=[*operands, scales, [accumulate] if accumulate else []])

    @classmethod
    def parse_options(cls, parser: Parser, operands: Sequence[SSAValue]) -> Self:
        scales: list[SSAValue] = []
        if parser.parse_optional_keyword("scales"):
            scales += parse_value(parser), parse_value_after(parser, ",")
        goes_on = parse_value(parser) if parser.parse_optional_keyword("accumulate") else None
        op = cls.of(operands, scales, goes_on)
        if isinstance(op, MmadOp) and parser.parse_optional_keyword("unit_flag"):
            op.set_unit_flag(parse_value(parser))
        op.properties |= parse_flags(parser, cls.FLAGS)
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print_options(self, printer: Printer) -> None:
        if scales := self.buffers[3:]:
            print_parts(printer, " scales ", scales)
        for word, value in (("accumulate", self.accumulate), ("unit_flag", self.is_last)):
            if value is not None:
                print_parts(printer, f" {word} ", value)
        print_flags(printer, self, self.FLAGS)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class MatmulOp(ProductOperation):
    """`asc.matmul %a, %b to %c accumulate %condition`, on whole buffers of any layout.

    With `transposed` at its end, the left factor is given as [K, M].
    """

    name = "asc.matmul"
    a = operand_def(MemRefType)
    b = operand_def(MemRefType)
    c = operand_def(MemRefType)
    scales = var_operand_def(MemRefType)
    conditions = var_operand_def(i1)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    transposed = opt_prop_def(UnitAttr)

    FLAGS: ClassVar = ("transposed",)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffers = [parse_value(parser), *(parse_value_after(parser, w) for w in (",", "to"))]
        return cls.parse_options(parser, buffers)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands[:2], " to ", self.product)
        self.print_options(printer)

    def verify_(self) -> None:
        super().verify_()
        if any(len(shape_of(each)) != 2 for each in self.buffers):
            raise VerifyException("takes buffers of two axes")


@irdl_op_definition
class MmadOp(ProductOperation):
    """Ascend C's `Mmad`. The matrices are packed at the sizes that m, n and k round up to.

    A and C are in NZ order, and so is the transpose of B. If m is 1, A is a plain vector instead,
    unless `no_gemv` is given. `MmadMx` finds its scales by the factors' addresses; naming their
    buffers lets that be checked. With `unit_flag %is_last` it waits until its part of L0C is empty,
    and the last one marks that full.

    On the A2, A is in ZZ order: its fractals lie row by row. There `k_align` (`kDirectionAlign`)
    makes a row of f32 an even number of fractals.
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
    scales = var_operand_def(MemRefType)
    conditions = var_operand_def(i1)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    no_gemv = opt_prop_def(UnitAttr)
    k_align = opt_prop_def(UnitAttr)
    unit_flag = opt_prop_def(UnitAttr)

    FLAGS: ClassVar = ("no_gemv", "k_align")

    def verify_(self) -> None:
        super().verify_()
        cube = chip_of(self).cube
        has_it = not self.no_gemv or cube.can_disable_gemv
        require_of_chip(self, has_it, "no_gemv", "give one row of a matrix an m of 2")
        require_of_chip(self, not self.k_align or cube.left_is_zz, "k_align")

    def set_unit_flag(self, is_last: SSAValue) -> None:
        sizes = [*[1] * 9, len(self.scales), len(self.conditions) + 1]
        self.operands, self.unit_flag = [*self.operands, is_last], UnitAttr()
        self.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, sizes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        places = [parse_value(parser)]
        places += (parse_value_after(parser, word) for word in ("+", ",", "+", "to", "+"))
        sizes = [parse_value_after(parser, word) for word in "mnk"]
        return cls.parse_options(parser, [*places[::2], *places[1::2], *sizes])

    def print(self, printer: Printer) -> None:
        for position, word in enumerate((" ", ", ", " to ")):
            print_parts(printer, word, self.operands[position], " + ", self.operands[position + 3])
        print_parts(printer, " m ", self.m, " n ", self.n, " k ", self.k)
        self.print_options(printer)
