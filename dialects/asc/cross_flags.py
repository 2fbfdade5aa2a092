"""Flags between a cube core and its two vector cores."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import SCALAR_PIPE
from ..syntax import parse_flags, parse_value, print_flags, print_parts
from .chip import chip_of, require_of_chip
from .cores import SignalOperation, mixed_launch_of, verify_pipes


class CrossFlagOperation(SignalOperation):
    """A flag between a cube core and its vector cores is a counter on the side that waits.

    The cube's set reaches both vector cores, and its wait needs a set from each (mode 2). With
    `single` (mode 4) the cube names one of them, by adding 16 to the id for the second.
    """

    pipe = prop_def(StringAttr)
    single = opt_prop_def(UnitAttr)

    def __init__(self, pipe: str, id_: SSAValue):
        super().__init__(operands=[id_], properties={"pipe": StringAttr(pipe)})

    @property
    def acting_pipe(self) -> str:
        """The A2's wait holds the scalar pipe, whichever it names."""
        stops_issue = not self.IS_SET and chip_of(self).cross_wait_stops_issue
        return SCALAR_PIPE if stops_issue else self.pipe.data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(parser.parse_identifier(), parse_value(parser))
        op.properties |= parse_flags(parser, ["single"])
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        print_parts(printer, f" {self.pipe.data} ", self.id)
        print_flags(printer, self, ["single"])
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        if mixed_launch_of(self) is None:
            raise VerifyException("must stand in an asc.launch cube that has asc.vector_cores")
        verify_pipes(self, self.pipe.data)
        has_it = not self.single or chip_of(self).has_single_flags
        require_of_chip(self, has_it, "`single` flags", "let both vector cores take part")
        if self.IS_SET and self.pipe.data == SCALAR_PIPE and not self.single:
            raise VerifyException("the scalar pipe can set only a `single` flag")


@irdl_op_definition
class SetCrossFlagOp(CrossFlagOperation):
    """`asc.set_cross_flag fix %id`, Ascend C's `CrossCoreSetFlag`.

    The counter rises once all earlier work on the pipe has finished.
    """

    name = "asc.set_cross_flag"

    IS_SET: ClassVar[bool] = True


@irdl_op_definition
class WaitCrossFlagOp(CrossFlagOperation):
    """`asc.wait_cross_flag v %id`, Ascend C's `CrossCoreWaitFlag`.

    It holds the pipe until the counter is above 0, and then lowers it. On the A2 it holds up all
    that follows on its core.
    """

    name = "asc.wait_cross_flag"
