"""Copies between memory spaces: logical boxes, and the instructions that move them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    IndexType,
    MemRefType,
    UnitAttr,
    bf16,
    f16,
    f32,
    i8,
    i16,
    i32,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryReadEffect,
    MemoryWriteEffect,
)
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import PADDED_COPY_PATHS
from ..memory import (
    GLOBAL_MEMORY,
    WORKSPACE,
    memref_type,
    space_of,
)
from ..stock import element_of
from ..syntax import (
    parse_bracketed_values,
    parse_flags,
    parse_value,
    parse_value_after,
    print_flags,
    print_parts,
)
from .buffers import ViewOp, is_global_root, verify_whole_buffer
from .chip import chip_of, require_of_chip
from .cores import is_on_cube, verify_on_cube


def verify_drained_types(source: Attribute, destination: Attribute) -> None:
    if (source, destination) not in ((f32, f32), (f32, f16), (f32, bf16), (i32, i32)):
        raise VerifyException(
            f"f32 leaves L0C as f32, f16 or bf16, and i32 as i32; not {source} as {destination}"
        )


DUAL_FLAGS = ("dual_rows", "dual_columns")
DRAIN_FLAGS = ("relu", "atomic", *DUAL_FLAGS, "second")
_BETWEEN_CORES = (("l0c", "ub"), ("ub", "l1"))
_ATOMIC_TYPES = (i8, i16, i32, f16, bf16, f32)


class QueuedOperation(IRDLOperation, ABC):
    """The scalar unit queues it on a pipe, where it reads and writes buffers."""

    @property
    @abstractmethod
    def pipe(self) -> str: ...


class CopyOperation(QueuedOperation):
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    @property
    def dual_axis(self) -> int | None:
        """The axis that a copy out of L0C shares between the two vector cores."""
        return next((axis for axis, flag in enumerate(DUAL_FLAGS) if flag in self.properties), None)

    @property
    def source(self) -> SSAValue:
        return self.operands[0]

    @property
    def destination(self) -> SSAValue:
        return self.operands[1]

    @property
    def path(self) -> tuple[str, str]:
        return space_of(self.source), space_of(self.destination)

    @property
    def route(self) -> tuple[str, str]:
        """The path as the chip sees it, for which a workspace is GM."""
        source, destination = (GLOBAL_MEMORY if x == WORKSPACE else x for x in self.path)
        return source, destination

    @property
    def pipe(self) -> str:
        chip = chip_of(self)
        return chip.copy_pipes.get(self.route) or chip.cube_copy_pipes[self.route]

    def verify_buffers(self) -> None:
        verify_whole_buffer(self.source)
        verify_whole_buffer(self.destination)

    def verify_(self) -> None:
        self.verify_buffers()
        chip = chip_of(self)
        if self.route not in (chip.cube_copy_pipes if is_on_cube(self) else chip.copy_pipes):
            if self.route in chip.cube_copy_pipes:
                verify_on_cube(self)
            if self.route in _BETWEEN_CORES and not chip.meets_on_chip:
                path = "copy from {} to {}".format(*map(str.upper, self.route))
                advice = "its cube and vector cores meet through workspaces in GM"
                require_of_chip(self, False, path, advice)
            raise VerifyException("the chip has no copy from {} to {}".format(*self.path))
        self._verify_flags()

    def _verify_flags(self) -> None:
        flags, element = self.properties, element_of(self.destination)
        targets = [each for each in (*DUAL_FLAGS, "second") if each in flags]
        if targets and (self.path != ("l0c", "ub") or len(targets) > 1):
            message = "only a copy from L0C to UB takes dual_rows, dual_columns or second"
            raise VerifyException(f"{message}, and just one of them")
        if self.dual_axis is not None and ("relu" in flags or element != element_of(self.source)):
            raise VerifyException("a copy to both vector cores can neither convert nor clamp")
        if "atomic" in flags and (self.path[1] != GLOBAL_MEMORY or element not in _ATOMIC_TYPES):
            kinds = ", ".join(map(str, _ATOMIC_TYPES))
            raise VerifyException(f"atomic adds to global memory, and takes {kinds}")


@irdl_op_definition
class CopyOp(CopyOperation):
    """`asc.copy %a[%i, %j] to %b[%k, %l] size [%m, %n]`: a box of elements, between any layouts.

    Where the box reaches the end of an axis of the destination, the padding beyond is undefined.
    A copy out of L0C may narrow f32 and clamp at zero with `relu`. Into GM, `atomic` adds. Into
    L1, `zero_fill` zeroes all else of the destination from the start of the box on.

    From L0C it reaches the first vector core, or the `second`. With `dual_rows` or `dual_columns`
    the first gets the box, and the second the box that follows it along that axis of the source.
    """

    name = "asc.copy"
    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)
    source_start = var_operand_def(IndexType)
    destination_start = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    relu = opt_prop_def(UnitAttr)
    atomic = opt_prop_def(UnitAttr)
    dual_rows = opt_prop_def(UnitAttr)
    dual_columns = opt_prop_def(UnitAttr)
    second = opt_prop_def(UnitAttr)
    zero_fill = opt_prop_def(UnitAttr)
    irdl_options = (SameVariadicOperandSize(),)

    FLAGS: ClassVar[tuple[str, ...]] = (*DRAIN_FLAGS, "zero_fill")

    def __init__(
        self,
        source: SSAValue,
        source_start: Sequence[SSAValue],
        destination: SSAValue,
        destination_start: Sequence[SSAValue],
        sizes: Sequence[SSAValue],
    ):
        super().__init__(operands=[source, destination, source_start, destination_start, sizes])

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
            properties=parse_flags(parser, cls.FLAGS),
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, "[", self.source_start, "] to ", self.destination)
        print_parts(printer, "[", self.destination_start, "] size [", self.sizes, "]")
        print_flags(printer, self, self.FLAGS)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        super().verify_()
        source, destination = memref_type(self.source), memref_type(self.destination)
        if self.zero_fill and not (is_on_cube(self) and self.path[1] == "l1"):
            raise VerifyException("only a cube core's copy into L1 takes zero_fill")
        if (self.zero_fill or self.path[0] == "l0c") and len(self.sizes) != 2:
            raise VerifyException("takes buffers of two axes")
        if self.path[0] == "l0c":
            verify_drained_types(source.element_type, destination.element_type)
        elif self.relu:
            raise VerifyException("only a copy out of L0C takes relu")
        elif source.element_type != destination.element_type:
            raise VerifyException(
                f"can't convert {source.element_type} to {destination.element_type}"
            )
        if not source.get_num_dims() == destination.get_num_dims() == len(self.sizes):
            raise VerifyException(
                f"has {len(self.sizes)} sizes for buffers of {source.get_num_dims()} and "
                f"{destination.get_num_dims()} axes"
            )


class CopyInstruction(CopyOperation):
    """One call, with byte offsets. It may finish after later ones have started."""

    FIELDS: ClassVar[tuple[str, ...]]
    OPTIONAL_FIELDS: ClassVar[tuple[str, ...]] = ()
    FLAGS: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def parse_operands(cls, parser: Parser) -> list[SSAValue]:
        source, source_offset = parse_value(parser), parse_value_after(parser, "+")
        destination = parse_value_after(parser, "to")
        destination_offset = parse_value_after(parser, "+")
        fields = [
            parse_value_after(parser, field)
            for field in cls.FIELDS
            if field not in cls.OPTIONAL_FIELDS
        ]
        return [source, destination, source_offset, destination_offset, *fields]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(
            operands=cls.parse_operands(parser),
            properties=parse_flags(parser, cls.FLAGS),
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, " + ", self.operands[2])
        print_parts(printer, " to ", self.destination, " + ", self.operands[3])
        for field, value in zip(self.FIELDS, self.operands[4:], strict=False):
            print_parts(printer, f" {field} ", value)
        print_flags(printer, self, self.FLAGS)
        printer.print_op_attributes(self.attributes)

    def verify_buffers(self) -> None:
        # Byte offsets need no layout, so any root of a view will do.
        for buffer in self.operands[:2]:
            if space_of(buffer) == WORKSPACE and self.path[0] != "l0c":  # That takes unit flags.
                raise VerifyException("takes no workspace; run asc-lower-workspaces first")
            if isinstance(buffer.owner, ViewOp):
                raise VerifyException("takes the root of a view, with the offset in bytes")
            if not is_global_root(buffer):
                verify_whole_buffer(buffer)


class BurstCopyOperation(CopyInstruction):
    """An instruction that moves evenly spaced bursts.

    A gap runs from the end of one burst to the start of the next. No bursts, or a length of 0,
    does nothing. Into GM, `atomic` adds to what is there, as after `SetAtomicAdd`.
    """

    atomic = opt_prop_def(UnitAttr)

    FIELDS: ClassVar[tuple[str, ...]] = ("bursts", "length", "src_gap", "dst_gap")
    FLAGS: ClassVar[tuple[str, ...]] = ("atomic",)

    def verify_(self) -> None:
        super().verify_()
        if self.path not in chip_of(self).copy_pipes and self.path != (GLOBAL_MEMORY, "l1"):
            raise VerifyException("can't copy from {} to {}".format(*self.path))


@irdl_op_definition
class DataCopyOp(BurstCopyOperation):
    """Ascend C's `DataCopy` with `DataCopyParams`.

    Burst i moves `length` blocks, from i * (length + source gap) blocks past the source offset to
    i * (length + destination gap) blocks past the destination offset.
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


@irdl_op_definition
class DataCopyPadOp(BurstCopyOperation):
    """Ascend C's `DataCopyPad`, between GM and UB.

    The length and the gap in GM count bytes. In UB each burst is rounded up to whole blocks, and
    the gap counts blocks. Into UB, `left %l right %r` puts that many elements around each burst.
    If both are 0 the rounding repeats the burst's first element. If not, the pads and the
    rounding hold the value of `fill %v`, and are undefined without one. Elements are those of
    the GM buffer.
    """

    name = "asc.data_copy_pad"
    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)
    source_offset_bytes = operand_def(IndexType)
    destination_offset_bytes = operand_def(IndexType)
    bursts = operand_def(IndexType)
    length_bytes = operand_def(IndexType)
    source_gap = operand_def(IndexType)
    destination_gap = operand_def(IndexType)
    padding = var_operand_def()

    OPTIONAL_FIELDS: ClassVar[tuple[str, ...]] = ("left", "right", "fill")
    FIELDS: ClassVar[tuple[str, ...]] = (*BurstCopyOperation.FIELDS, *OPTIONAL_FIELDS)

    @classmethod
    def parse_operands(cls, parser: Parser) -> list[SSAValue]:
        operands = super().parse_operands(parser)
        if parser.parse_optional_keyword("left"):
            operands += parse_value(parser), parse_value_after(parser, "right")
            if parser.parse_optional_keyword("fill"):
                operands.append(parse_value(parser))
        return operands

    def verify_(self) -> None:
        super().verify_()
        if self.path not in PADDED_COPY_PATHS:
            raise VerifyException("copies between gm and ub, not from {} to {}".format(*self.path))
        if self.padding and self.path[0] != GLOBAL_MEMORY:
            raise VerifyException("pads only what it copies into UB")
        pads, element = [IndexType()] * 2, memref_type(self.source).element_type
        if [value.type for value in self.padding] not in ([], pads, [*pads, element]):
            raise VerifyException(f"left and right must be of type index, and fill of {element}")
