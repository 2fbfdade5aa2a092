"""The `asc` dialect: on-chip buffers, copies, vector functions and barriers."""

import math
from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    NoneAttr,
    StringAttr,
    f64,
    i64,
)
from xdsl.ir import Attribute, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    MemoryAllocEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoTerminator,
    RecursiveMemoryEffect,
)
from xdsl.utils.exceptions import VerifyException

from ..targets.chips import CHIPS, DEFAULT_CHIP, Chip
from .diagnostics import InputError
from .layout import LayoutAttr
from .memory import (
    GLOBAL_MEMORY,
    L1Attr,
    UnifiedBufferAttr,
    declared_layout,
    function_of,
    memref_type,
    name_of,
    space_of,
    verify_layout,
)
from .syntax import (
    parse_bracketed_values,
    parse_choice,
    parse_value,
    parse_value_after,
    print_parts,
)

CHIP_ATTR = "asc.chip"


def chip_named(name: str, where: Operation | None = None) -> Chip:
    if name not in CHIPS:
        raise InputError(where, f"chip {name} is not supported; choose from {', '.join(CHIPS)}")
    return CHIPS[name]


def chip_of(op: Operation) -> Chip:
    """The chip that the module around `op` records, or the default."""
    while (parent := op.parent_op()) is not None:
        op = parent
    recorded = op.attributes.get(CHIP_ATTR, StringAttr(DEFAULT_CHIP.name))
    return chip_named(recorded.data if isinstance(recorded, StringAttr) else str(recorded), op)


@irdl_op_definition
class AllocOp(IRDLOperation):
    """An on-chip buffer, unwritten at first. The operands give its layout's symbols, in order.

    Without a layout the buffer is *open*: the compiler chooses one.
    """

    name = "asc.alloc"
    symbols = var_operand_def(IndexType)
    buffer = result_def(MemRefType)
    traits = traits_def(MemoryAllocEffect())
    assembly_format = "(`(` $symbols^ `)`)? attr-dict `:` type($buffer)"

    def __init__(self, symbols: Sequence[SSAValue], type_: Attribute):
        super().__init__(operands=[symbols], result_types=[type_])

    @property
    def is_open(self) -> bool:
        return isinstance(memref_type(self.buffer).layout, NoneAttr)

    def verify_(self) -> None:
        if space_of(self.buffer) == GLOBAL_MEMORY:
            raise VerifyException("needs a memory space, #asc.ub or #asc.l1")
        verify_layout(self.buffer)
        layout = declared_layout(self.buffer)
        expected = len(layout.symbols) if layout else 0
        if len(self.symbols) != expected:
            raise VerifyException(
                f"has {len(self.symbols)} operands for a layout with {expected} symbols"
            )


def verify_whole_buffer(buffer: SSAValue) -> None:
    """Our ops address a buffer by name, so that analyses need not chase aliases."""
    if function_of(buffer) is not None:
        verify_layout(buffer)
    elif not isinstance(buffer.owner, AllocOp):
        raise VerifyException(
            f"%{name_of(buffer)} must be a function argument or an asc.alloc, not a view or an "
            "alias; put the offset in the indices"
        )


def _parse_limit(parser: Parser, is_float: bool, is_least: bool) -> Attribute | None:
    start = parser.pos
    negative = parser.parse_optional_punctuation("-") is not None
    if parser.parse_optional_keyword("inf"):
        if negative != is_least:
            parser.raise_error(f"expected a number or {'-inf' if is_least else 'inf'}", start)
        return None
    value = parser.parse_number() * (-1 if negative else 1)
    if is_float:
        return FloatAttr(float(value), f64)
    if not isinstance(value, int) or abs(value) >= 2**63:
        parser.raise_error("expected a 64-bit integer", start)
    return IntegerAttr(value, i64)


@irdl_op_definition
class AssumeOp(IRDLOperation):
    """`asc.assume %n in [1, 256]`: a scalar argument lies in a closed range.

    Passes rely on it, and the interpreter checks it.
    """

    name = "asc.assume"
    value = operand_def(IndexType | IntegerType | AnyFloat)
    least = opt_prop_def(IntegerAttr | FloatAttr)
    greatest = opt_prop_def(IntegerAttr | FloatAttr)
    traits = traits_def(HasParent(func.FuncOp))

    @property
    def limits(self) -> tuple[float, float]:
        return (
            -math.inf if self.least is None else self.least.value.data,
            math.inf if self.greatest is None else self.greatest.value.data,
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_value(parser)
        is_float = isinstance(value.type, AnyFloat)
        parser.parse_keyword("in")
        with parser.in_square_brackets():
            least = _parse_limit(parser, is_float, is_least=True)
            parser.parse_punctuation(",")
            greatest = _parse_limit(parser, is_float, is_least=False)
        return cls.build(
            operands=[value],
            properties={"least": least, "greatest": greatest},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        # MLIR's lexer wants a point in every float, and Python prints 1e-08.
        least, greatest = (
            text if "." in text else text.replace("e", ".0e") for text in map(repr, self.limits)
        )
        print_parts(printer, " ", self.value, f" in [{least}, {greatest}]")
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        if function_of(self.value) is None:
            raise VerifyException("states the range of a function argument, and nothing else")
        least, greatest = self.limits
        if not least <= greatest:
            raise VerifyException(f"the range [{least}, {greatest}] is empty")


_COPY_PATHS = {("gm", "ub"), ("ub", "gm"), ("gm", "l1"), ("ub", "ub"), ("ub", "l1")}


class CopyOperation(IRDLOperation):
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    @property
    def source(self) -> SSAValue:
        return self.operands[0]

    @property
    def destination(self) -> SSAValue:
        return self.operands[1]

    def verify_(self) -> None:
        verify_whole_buffer(self.source)
        verify_whole_buffer(self.destination)
        path = space_of(self.source), space_of(self.destination)
        if path not in _COPY_PATHS:
            raise VerifyException(f"the chip has no copy from {path[0]} to {path[1]}")


@irdl_op_definition
class CopyOp(CopyOperation):
    """`asc.copy %a[%i, %j] to %b[%k, %l] size [%m, %n]`: a box of elements, between any layouts.

    Where the box reaches the end of an axis of the destination, the padding beyond is undefined.
    """

    name = "asc.copy"
    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)
    source_start = var_operand_def(IndexType)
    destination_start = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    irdl_options = (SameVariadicOperandSize(),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        source, source_start = parse_value(parser), parse_bracketed_values(parser)
        destination = parse_value_after(parser, "to")
        destination_start = parse_bracketed_values(parser)
        parser.parse_keyword("size")
        sizes = parse_bracketed_values(parser)
        if not len(source_start) == len(destination_start) == len(sizes):
            parser.raise_error("both starts and the size need one entry per axis", start)
        return cls.create(
            operands=[source, destination, *source_start, *destination_start, *sizes],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, "[", self.source_start, "] to ", self.destination)
        print_parts(printer, "[", self.destination_start, "] size [", self.sizes, "]")
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        super().verify_()
        source, destination = memref_type(self.source), memref_type(self.destination)
        if source.element_type != destination.element_type:
            raise VerifyException(
                f"can't convert {source.element_type} to {destination.element_type}"
            )
        if not source.get_num_dims() == destination.get_num_dims() == len(self.sizes):
            raise VerifyException(
                f"has {len(self.sizes)} sizes for buffers of {source.get_num_dims()} and "
                f"{destination.get_num_dims()} axes"
            )


@irdl_op_definition
class DataCopyOp(CopyOperation):
    """Ascend C's `DataCopy` with `DataCopyParams`.

    Burst i moves `length` blocks, from i * (length + source gap) blocks past the source offset to
    i * (length + destination gap) blocks past the destination offset. No bursts, or a length of
    0, does nothing.
    """

    name = "asc.data_copy"
    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)
    source_offset_bytes = operand_def(IndexType)
    destination_offset_bytes = operand_def(IndexType)
    bursts = operand_def(IndexType)
    length_blocks = operand_def(IndexType)
    source_gap_blocks = operand_def(IndexType)
    destination_gap_blocks = operand_def(IndexType)

    FIELDS: ClassVar[tuple[str, ...]] = ("bursts", "length", "src_gap", "dst_gap")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, source_offset = parse_value(parser), parse_value_after(parser, "+")
        destination = parse_value_after(parser, "to")
        destination_offset = parse_value_after(parser, "+")
        fields = [parse_value_after(parser, field) for field in cls.FIELDS]
        return cls.create(
            operands=[source, destination, source_offset, destination_offset, *fields],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, " + ", self.source_offset_bytes)
        print_parts(printer, " to ", self.destination, " + ", self.destination_offset_bytes)
        for field, value in zip(self.FIELDS, self.operands[4:], strict=True):
            print_parts(printer, f" {field} ", value)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class VectorFunctionOp(IRDLOperation):
    """`asc.vf { ... }`: one `__simd_vf__` function and its call.

    Scalars and UB buffers from outside are its parameters. It is complete when it exits.
    """

    name = "asc.vf"
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        body: Region = parser.parse_region(arguments=())
        return cls.create(regions=[body], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.body, print_empty_block=False)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        if self.body.block.args:
            raise VerifyException("takes no block arguments")
        for op in self.body.walk():
            scalar = op.dialect_name() in ("arith", "math", "scf") or op.name == "memref.dim"
            if not (scalar or op.dialect_name() == "ascv" or isinstance(op, BarrierOp)):
                raise InputError(op, f"{op.name} can't stand inside a vector function")


def enclosing_vector_function(op: Operation) -> VectorFunctionOp | None:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, VectorFunctionOp):
        parent = parent.parent_op()
    return parent


def verify_in_vector_function(op: Operation) -> None:
    if enclosing_vector_function(op) is None:
        raise VerifyException("must stand inside an asc.vf")


BARRIER_KINDS = (("store", "load"), ("store", "store"), ("load", "store"))


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """`asc.barrier store -> load`, Ascend C's `LocalMemBar`.

    Later accesses of the second kind wait until all earlier ones of the first kind have finished.
    """

    name = "asc.barrier"
    earlier = prop_def(StringAttr)
    later = prop_def(StringAttr)

    def __init__(self, earlier: str, later: str):
        super().__init__(properties={"earlier": StringAttr(earlier), "later": StringAttr(later)})

    @property
    def kind(self) -> tuple[str, str]:
        return self.earlier.data, self.later.data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        earlier = parse_choice(parser, ("store", "load"))
        parser.parse_punctuation("->")
        op = cls(earlier, parse_choice(parser, ("store", "load")))
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" {} -> {}".format(*self.kind))
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        verify_in_vector_function(self)
        if self.kind not in BARRIER_KINDS:
            raise VerifyException("the chip has no barrier for {} -> {}".format(*self.kind))


ASC = Dialect(
    "asc",
    [AllocOp, AssumeOp, CopyOp, DataCopyOp, VectorFunctionOp, BarrierOp],
    [LayoutAttr, UnifiedBufferAttr, L1Attr],
)
