"""Vector functions, and the barriers within them."""

from typing import Self

from xdsl.dialects.builtin import (
    StringAttr,
)
from xdsl.ir import Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    region_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    NoTerminator,
    RecursiveMemoryEffect,
)
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import CHIPS, VECTOR_PIPE
from ..diagnostics import InputError
from ..syntax import (
    parse_choice,
)
from .chip import CHIP_ATTR, chip_of


@irdl_op_definition
class VectorFunctionOp(IRDLOperation):
    """`asc.vf { ... }`: one `__simd_vf__` function and its call.

    Scalars and UB buffers from outside are its parameters. It is complete when it exits. On a chip
    without registers it is a run of `ascm` calls, ordered by `asc.pipe_barrier v`.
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
        chip = chip_of(self)
        for op in self.body.walk():
            scalar = op.dialect_name() in ("arith", "math", "scf") or op.name == "memref.dim"
            on_registers = op.dialect_name() == "ascv" or isinstance(op, BarrierOp)
            if on_registers and not chip.has_registers:
                message = f"{op.name} needs vector registers, and {chip.name} has none"
                raise InputError(op, f"{message}; write the kernel in linalg or ascm")
            if op.dialect_name() == "ascm" and chip.has_registers:
                message = f"{op.name} is for a chip without vector registers, unlike {chip.name}"
                other = next(name for name, each in CHIPS.items() if not each.has_registers)
                header = f'module attributes {{{CHIP_ATTR} = "{other}"}}'
                raise InputError(op, f"{message}; put the function in `{header} {{ ... }}`")
            is_fence = op.name == "asc.pipe_barrier" and not chip.has_registers
            is_fence = is_fence and op.properties.get("pipe") == StringAttr(VECTOR_PIPE)
            if not (scalar or on_registers or is_fence or op.dialect_name() == "ascm"):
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
