"""The Hardware Loop, and the rules on what it may hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerAttr, i1
from xdsl.ir import Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsTerminator,
    Pure,
    RecursiveMemoryEffect,
    SingleBlockImplicitTerminator,
    ensure_terminator,
)
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import MAX_HARDWARE_LOOP_DEPTH, MAX_HARDWARE_LOOP_TRIPS
from ..asc import verify_in_vector_function
from ..diagnostics import InputError
from ..syntax import parse_value, parse_value_after, print_parts

SOURCE_LOOP_ATTR = "ascv.software_loop"
"""On an imported `scf.for`: what makes it a Software Loop in C++, and does not show in the IR."""

_BRANCHES = {"select", "minsi", "minui", "maxsi", "maxui"}
_AUX_SCALAR = {"addi", "subi", "muli", "shli", "cmpi", "index_cast", "extui", "extsi", "trunci"}
_LOGIC = {"andi", "ori", "xori"}


@dataclass(frozen=True)
class Breach:
    """An op that costs a loop its `VLOOP` instruction."""

    op: Operation
    rule: str
    cause: str
    remedy: str


def _scalar_breach(op: Operation) -> Breach | None:
    mnemonic = op.name.partition(".")[2]
    if any(isinstance(type_, AnyFloat) for type_ in (*op.operand_types, *op.result_types)):
        cause = f"{op.name} is scalar float work that changes with each trip"
        return Breach(op, "loop-scalar-float", cause, "do it on a register, or in integers")
    if mnemonic in _BRANCHES:
        cause = f"{op.name} is a scalar choice that changes with each trip"
        return Breach(op, "loop-branch", cause, "run asc-nest-loops, or peel the trips that differ")
    if mnemonic in _AUX_SCALAR or (mnemonic in _LOGIC and op.result_types[0] == i1):
        return None
    cause = f"{op.name} rebuilds an index from the counter"
    return Breach(op, "loop-division", cause, "run asc-nest-loops")


def body_breaches(body: Region) -> Iterator[Breach]:
    """The branches in a loop's body, and the scalar work per trip that the chip can't overlap."""
    varying: set[SSAValue] = set(body.block.args)
    for op in body.walk():
        if op.dialect_name() == "scf" and op.regions and not isinstance(op, scf.ForOp):
            remedy = "run asc-nest-loops" if isinstance(op, scf.IfOp) else "write an scf.for"
            yield Breach(op, "loop-branch", f"{op.name} is a run-time branch", remedy)
        if not varying.isdisjoint(op.operands) or op.regions:
            varying.update(op.results)
            if op.dialect_name() in ("arith", "math") and (breach := _scalar_breach(op)):
                yield breach


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Hands values to the next trip of a Hardware Loop."""

    name = "ascv.yield"
    values = var_operand_def()
    traits = lazy_traits_def(lambda: (IsTerminator(), HasParent(LoopOp), Pure()))

    def __init__(self, *values: SSAValue):
        super().__init__(operands=[values])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        values = parser.parse_optional_undelimited_comma_separated_list(
            lambda: None if parser.lexer.input.at(parser.pos) != "%" else parse_value(parser),
            lambda: parse_value(parser),
        )
        return cls.create(operands=values or (), attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        if self.values:
            print_parts(printer, " ", self.values)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class LoopOp(IRDLOperation):
    """`ascv.loop %i to %trips`: `for (uint16_t i = 0; i < trips; ++i)`, one `VLOOP` instruction.

    The counter has type `index` so that it feeds addresses, and holds an unsigned 16-bit value:
    the sanitizer reports a trip count outside 0..65535.
    """

    name = "ascv.loop"
    trips = operand_def(IndexType)
    iter_args = var_operand_def()
    res = var_result_def()
    body = region_def("single_block")
    traits = traits_def(SingleBlockImplicitTerminator(YieldOp), RecursiveMemoryEffect())

    def __init__(self, trips: SSAValue, iter_args: Sequence[SSAValue], body: Region):
        types = [value.type for value in iter_args]
        super().__init__(operands=[trips, iter_args], result_types=[types], regions=[body])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_carried() -> tuple[Parser.Argument, SSAValue]:
            name = parser.parse_argument(expect_type=False)
            initial = parse_value_after(parser, "=")
            return name.resolve(initial.type), initial

        counter = parser.parse_argument(expect_type=False).resolve(IndexType())
        trips = parse_value_after(parser, "to")
        carried: list[tuple[Parser.Argument, SSAValue]] = []
        if parser.parse_optional_keyword("iter_args"):
            carried = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_carried)
        body = parser.parse_region([counter, *(argument for argument, _ in carried)])
        op = cls(trips, [initial for _, initial in carried], body)
        op.attributes = parser.parse_optional_attr_dict()
        ensure_terminator(op, SingleBlockImplicitTerminator(YieldOp))
        return op

    def print(self, printer: Printer) -> None:
        counter, *carried = self.body.block.args
        print_parts(printer, " ", counter, " to ", self.trips, " ")
        for position, (argument, initial) in enumerate(zip(carried, self.iter_args, strict=True)):
            print_parts(printer, ", " if position else "iter_args(", argument, " = ", initial)
        if carried:
            printer.print_string(") ")
        printer.print_region(
            self.body,
            print_entry_block_args=False,
            print_empty_block=False,
            print_block_terminators=bool(carried),
        )
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        verify_in_vector_function(self)
        block, carried = self.body.block, tuple(value.type for value in self.iter_args)
        if block.arg_types != (IndexType(), *carried) or tuple(self.result_types) != carried:
            raise VerifyException("the body takes an index and then the types of iter_args")
        if block.last_op is None or tuple(block.last_op.operand_types) != carried:
            raise VerifyException("must yield one value of the right type for each of iter_args")
        constant = self.trips.owner
        if isinstance(constant, arith.ConstantOp) and isinstance(constant.value, IntegerAttr):
            trips = constant.value.value.data
            if not 0 <= trips <= MAX_HARDWARE_LOOP_TRIPS:
                raise VerifyException(f"{trips} trips do not fit its unsigned 16-bit counter")
        depth, outer = 1, self.parent_op()
        while outer is not None:
            depth, outer = depth + isinstance(outer, LoopOp), outer.parent_op()
        if depth > MAX_HARDWARE_LOOP_DEPTH:
            raise VerifyException(f"Hardware Loops nest at most {MAX_HARDWARE_LOOP_DEPTH} deep")
        for op in self.body.walk():
            if isinstance(op, scf.ForOp):
                raise InputError(op, "a Hardware Loop can't hold an scf.for, a Software Loop")
        if breach := next(body_breaches(self.body), None):
            raise InputError(
                breach.op,
                f"a Hardware Loop can't hold this: {breach.cause}; write the loop as scf.for "
                f"and {breach.remedy}",
            )
