"""On-chip buffers, and windows on global memory."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    IndexType,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryAllocEffect,
    NoMemoryEffect,
)
from xdsl.utils.exceptions import VerifyException

from ..diagnostics import InputError
from ..memory import (
    GLOBAL_MEMORY,
    declared_layout,
    element_bytes,
    function_of,
    is_dynamic_row_major,
    memref_type,
    name_of,
    space_of,
    verify_layout,
    verify_view_layout,
)
from ..syntax import (
    parse_value,
    parse_value_after,
    print_parts,
)
from .chip import chip_of, require_of_chip

MAX_SLOTS = 64
POOLED_ATTR = "asc.pooled"
"""On an `asc.alloc` and its flags: these order all work on it, so `asc-insert-sync` need not."""


def _parse_symbols(parser: Parser) -> list[SSAValue]:
    paren = parser.Delimiter.PAREN
    return parser.parse_optional_comma_separated_list(paren, lambda: parse_value(parser)) or []


def _parse_number(parser: Parser) -> IntegerAttr:
    start, value = parser.pos, parser.parse_integer(allow_boolean=False, allow_negative=False)
    if value >= 2**31:
        parser.raise_error("expected a number below 2^31", start)
    return IntegerAttr(value, i64)


def _parse_type(parser: Parser) -> Attribute:
    parser.parse_punctuation(":")
    return parser.parse_type()


def _print_type(printer: Printer, op: Operation) -> None:
    printer.print_op_attributes(op.attributes)
    printer.print_string(" : ")
    printer.print_attribute(op.results[0].type)


def _verify_symbols(buffer: SSAValue, symbols: Sequence[SSAValue]) -> None:
    layout = declared_layout(buffer)
    expected = len(layout.symbols) if layout else 0
    if len(symbols) != expected:
        raise VerifyException(f"has {len(symbols)} operands for a layout with {expected} symbols")


def verify_space(op: Operation, buffer: SSAValue) -> None:
    space = space_of(buffer)
    require_of_chip(op, space in (GLOBAL_MEMORY, *chip_of(op).spaces), f"#asc.{space}")


@irdl_op_definition
class AllocOp(IRDLOperation):
    """An on-chip buffer, unwritten at first. The operands give its layout's symbols, in order.

    Without a layout the buffer is *open*: the compiler chooses one. `slot %s of 2` reserves room
    for two and takes the one numbered %s, and `at 4096` says where that room starts. The
    slots lie end to end, or with `apart 8192` start that many bytes from each other.
    """

    name = "asc.alloc"
    numbers = var_operand_def(IndexType)
    buffer = result_def(MemRefType)
    slots = opt_prop_def(IntegerAttr)
    address = opt_prop_def(IntegerAttr)
    apart = opt_prop_def(IntegerAttr)
    traits = traits_def(MemoryAllocEffect())

    def __init__(self, symbols: Sequence[SSAValue], type_: Attribute):
        super().__init__(operands=[symbols], result_types=[type_])

    @property
    def is_open(self) -> bool:
        return isinstance(memref_type(self.buffer).layout, NoneAttr)

    @property
    def symbols(self) -> Sequence[SSAValue]:
        return self.numbers if self.slots is None else self.numbers[:-1]

    @property
    def slot(self) -> SSAValue | None:
        return None if self.slots is None else self.numbers[-1]

    @property
    def slot_count(self) -> int:
        return 1 if self.slots is None else self.slots.value.data

    @property
    def address_bytes(self) -> int | None:
        return None if self.address is None else self.address.value.data

    def set_symbols(self, symbols: Sequence[SSAValue]) -> None:
        self.operands = [*symbols, *self.numbers[len(self.symbols) :]]

    def set_slot(self, slot: SSAValue, count: int) -> None:
        self.operands = [*self.symbols, slot]
        self.slots = IntegerAttr(count, i64)

    def set_address(self, address_bytes: int | None, apart_bytes: int | None = None) -> None:
        self.apart = None if apart_bytes is None else IntegerAttr(apart_bytes, i64)
        self.address = None if address_bytes is None else IntegerAttr(address_bytes, i64)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        numbers, properties = _parse_symbols(parser), dict[str, Attribute]()
        if parser.parse_optional_keyword("slot"):
            numbers.append(parse_value(parser))
            parser.parse_keyword("of")
            properties["slots"] = _parse_number(parser)
        if parser.parse_optional_keyword("at"):
            properties["address"] = _parse_number(parser)
            if parser.parse_optional_keyword("apart"):
                properties["apart"] = _parse_number(parser)
        return cls.create(
            operands=numbers,
            properties=properties,
            attributes=parser.parse_optional_attr_dict(),
            result_types=[_parse_type(parser)],
        )

    def print(self, printer: Printer) -> None:
        if self.symbols:
            print_parts(printer, "(", self.symbols, ")")
        if self.slot is not None:
            print_parts(printer, " slot ", self.slot, f" of {self.slot_count}")
        if self.address is not None:
            printer.print_string(f" at {self.address_bytes}")
        if self.apart is not None:
            printer.print_string(f" apart {self.apart.value.data}")
        _print_type(printer, self)

    def verify_(self) -> None:
        if space_of(self.buffer) == GLOBAL_MEMORY:
            raise VerifyException("needs a memory space, #asc.ub or #asc.l1")
        verify_space(self, self.buffer)
        verify_layout(self.buffer)
        if self.slots is not None and not (1 <= self.slot_count <= MAX_SLOTS and self.numbers):
            raise VerifyException(f"takes 1 to {MAX_SLOTS} slots, and an operand that chooses one")
        _verify_symbols(self.buffer, self.symbols)
        alignment = chip_of(self).spaces[space_of(self.buffer)].alignment_bytes
        if (address := self.address_bytes or 0) < 0 or address % alignment:
            raise VerifyException(f"its address must be a multiple of {alignment}, not {address}")
        if self.apart is not None and (layout := declared_layout(self.buffer)) is not None:
            apart, least = self.apart.value.data, layout.size_bytes(element_bytes(self.buffer))
            if apart % alignment or apart < least or self.address is None:
                message = f"a multiple of {alignment} that is at least {least}, after an address"
                raise VerifyException(f"apart takes {message}")


def is_global_root(buffer: SSAValue) -> bool:
    is_whole = isinstance(buffer.owner, memref.AllocOp | memref.GetGlobalOp)
    return space_of(buffer) == GLOBAL_MEMORY and (is_whole or function_of(buffer) is not None)


@irdl_op_definition
class ViewOp(IRDLOperation):
    """`asc.view %x + %offset (%m, %n)`: the bytes of a GM buffer from an offset, in another layout.

    The operands give the layout's symbols, which need no bounds. A view has no padding.
    """

    name = "asc.view"
    root = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    symbols = var_operand_def(IndexType)
    buffer = result_def(MemRefType)
    traits = traits_def(NoMemoryEffect())

    def __init__(
        self, root: SSAValue, offset_bytes: SSAValue, symbols: Sequence[SSAValue], type_: Attribute
    ):
        super().__init__(operands=[root, offset_bytes, symbols], result_types=[type_])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(
            operands=[parse_value(parser), parse_value_after(parser, "+"), *_parse_symbols(parser)],
            attributes=parser.parse_optional_attr_dict(),
            result_types=[_parse_type(parser)],
        )

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.root, " + ", self.offset_bytes)
        if self.symbols:
            print_parts(printer, " (", self.symbols, ")")
        _print_type(printer, self)

    def verify_(self) -> None:
        if not is_global_root(self.root) or space_of(self.buffer) != GLOBAL_MEMORY:
            raise VerifyException(
                "is a window in global memory, on a function argument, a memref.alloc or a "
                "memref.get_global"
            )
        elements = [memref_type(each).element_type for each in (self.root, self.buffer)]
        if elements[0] != elements[1]:
            raise VerifyException("can't see {} as {}".format(*elements))
        verify_view_layout(self.buffer)
        _verify_symbols(self.buffer, self.symbols)
        for use in self.buffer.uses:
            user = use.operation
            if user.name not in ("asc.copy", "memref.dim") and user.dialect_name() != "linalg":
                message = f"{user.name} can't take the view %{name_of(self.buffer)}"
                raise InputError(user, f"{message}; only asc.copy, memref.dim and linalg can")


def root_of(buffer: SSAValue) -> SSAValue:
    """The buffer that a view is a window on, or else the buffer itself."""
    return buffer.owner.root if isinstance(buffer.owner, ViewOp) else buffer


def verify_whole_buffer(buffer: SSAValue) -> None:
    """Our ops address a buffer by name, so that analyses need not chase aliases."""
    if is_global_root(buffer) and is_dynamic_row_major(buffer):
        return
    if function_of(buffer) is not None or is_global_root(buffer):
        verify_layout(buffer)
    elif not isinstance(buffer.owner, AllocOp | ViewOp):
        raise VerifyException(
            f"%{name_of(buffer)} must be a function argument or an asc.alloc (in global memory: a "
            "memref.alloc, a memref.get_global or an asc.view), not an alias; put the offset in "
            "the indices"
        )
