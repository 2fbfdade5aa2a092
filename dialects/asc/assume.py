"""What a kernel takes for granted about its numbers and loops."""

import math
from typing import Self

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    f64,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    NoMemoryEffect,
)
from xdsl.utils.exceptions import VerifyException

from ..memory import (
    function_of,
)
from ..syntax import (
    parse_value,
    print_parts,
)

INDEPENDENT_ATTR = "asc.independent"
"""On an `scf.for`: no trip touches GM bytes that another trip writes, unless both only add."""
TILE_ATTR = "asc.tile"
"""On an `asc.bound` in such a loop of a launch: the number of the trip among those of all cores,
from 0. The rest of the trip depends on the core and on the counter only through it."""


def _parse_integer(parser: Parser) -> int:
    start, value = parser.pos, parser.parse_integer(allow_boolean=False)
    if abs(value) >= 2**63:
        parser.raise_error("expected a 64-bit integer", start)
    return value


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


@irdl_op_definition
class BoundOp(IRDLOperation):
    """`%rows = asc.bound %x in [1, 512]`: the index itself, which lies in a closed range.

    Analyses know the range of the result and nothing else of it. The interpreter checks it.
    """

    name = "asc.bound"
    value = operand_def(IndexType)
    result = result_def(IndexType)
    least = prop_def(IntegerAttr)
    greatest = prop_def(IntegerAttr)
    traits = traits_def(NoMemoryEffect())

    def __init__(self, value: SSAValue, least: int, greatest: int):
        limits = {"least": IntegerAttr(least, i64), "greatest": IntegerAttr(greatest, i64)}
        super().__init__(operands=[value], result_types=[IndexType()], properties=limits)

    @property
    def limits(self) -> tuple[int, int]:
        return self.least.value.data, self.greatest.value.data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_value(parser)
        parser.parse_keyword("in")
        with parser.in_square_brackets():
            least = _parse_integer(parser)
            parser.parse_punctuation(",")
            op = cls(value, least, _parse_integer(parser))
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.value, " in [{}, {}]".format(*self.limits))
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        if self.limits[0] > self.limits[1]:
            raise VerifyException("the range [{}, {}] is empty".format(*self.limits))
