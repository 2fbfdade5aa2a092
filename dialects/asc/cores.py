"""Running on several cores, and ordering the pipes of one."""

from collections.abc import Sequence
from types import UnionType
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    IndexType,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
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

from ...targets.chips import SCALAR_PIPE
from ..diagnostics import InputError
from ..memory import (
    GLOBAL_MEMORY,
    WORKSPACE,
    is_buffer,
    name_of,
    space_of,
)
from ..syntax import (
    parse_value,
    parse_value_after,
    print_parts,
)
from .chip import chip_of
from .vector_function import VectorFunctionOp

_ASK_VECTOR_CORES = "put this in asc.vector_cores"


@irdl_op_definition
class LaunchOp(IRDLOperation):
    """`asc.launch %core to %count { ... }`: the body runs once on each of `count` vector cores.

    Each core has its own UB and flags. All earlier work is complete when the launch starts, and
    so is its own when it exits. `asc.launch cube` takes cube cores, each with its own L1 and L0.
    """

    name = "asc.launch"
    count = operand_def(IndexType)
    body = region_def("single_block")
    cube = opt_prop_def(UnitAttr)
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, count: SSAValue, body: Region, on_cube: bool = False):
        kind = {"cube": UnitAttr() if on_cube else None}
        super().__init__(operands=[count], regions=[body], properties=kind)

    @property
    def core(self) -> SSAValue:
        return self.body.block.args[0]

    @property
    def is_mixed(self) -> bool:
        return bool(self.cube) and any(type(op) is VectorCoresOp for op in self.body.walk())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        on_cube = parser.parse_optional_keyword("cube") is not None
        core = parser.parse_argument(expect_type=False).resolve(IndexType())
        count = parse_value_after(parser, "to")
        op = cls(count, parser.parse_region([core]), on_cube)
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        print_parts(printer, " cube " if self.cube else " ", self.core, " to ", self.count, " ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        if [argument.type for argument in self.body.block.args] != [IndexType()]:
            raise VerifyException("takes one block argument, the index of the core")
        for op in self.body.walk():
            if isinstance(op, LaunchOp):
                raise InputError(op, "asc.launch can't stand inside another")
            if isinstance(op, VectorFunctionOp) and is_on_cube(op):
                raise InputError(op, f"a cube core runs no vector function; {_ASK_VECTOR_CORES}")
            for buffer in filter(is_buffer, op.operands):
                is_drain = is_buffer(op.operands[0]) and space_of(op.operands[0]) == "l0c"
                if space_of(buffer) == "ub" and not is_drain and is_on_cube(op):
                    message = f"a cube core has no UB, where %{name_of(buffer)} lies"
                    raise InputError(op, f"{message}; {_ASK_VECTOR_CORES}")
                is_own = buffer.owner is not self and self.is_ancestor(buffer.owner)
                if space_of(buffer) != GLOBAL_MEMORY and not is_own:
                    message = f"each core has its own memory, so allocate %{name_of(buffer)}"
                    raise InputError(op, f"{message} inside the asc.launch")


@irdl_op_definition
class VectorCoresOp(IRDLOperation):
    """`asc.vector_cores %half { ... }`: what the two vector cores of a cube core run, as 0 and 1.

    This is Ascend C's `if ASCEND_IS_AIV`. The rest of the launch is the cube's, except that all
    three compute its scalars. Each vector core has its own copy of every buffer in UB.
    """

    name = "asc.vector_cores"
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, ops: Sequence[Operation] = ()):
        super().__init__(regions=[Region(Block(ops, arg_types=[IndexType()]))])
        self.half.name_hint = "half"

    @property
    def half(self) -> SSAValue:
        return self.body.block.args[0]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if (half := parser.parse_optional_argument(expect_type=False)) is None:
            body = parser.parse_region(())
            body = body if body.blocks else Region(Block())
            body.blocks[0].insert_arg(IndexType(), 0)
        else:
            body = parser.parse_region([half.resolve(IndexType())])
        return cls.create(regions=[body], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        print_parts(printer, *(() if self.half.first_use is None else (" ", self.half)), " ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        if [argument.type for argument in self.body.block.args] != [IndexType()]:
            raise VerifyException("takes one block argument, the number of the vector core")
        if not is_on_cube(self):
            raise VerifyException("must stand in an asc.launch cube, and not within another")
        for op in self.body.walk():
            for buffer in filter(is_buffer, (*op.operands, *op.results)):
                is_sent = len(op.operands) > 1 and op.operands[1] is buffer and _is_in_ub(op, 0)
                space = space_of(buffer)
                is_shared = space in (GLOBAL_MEMORY, WORKSPACE) or (space == "l1" and is_sent)
                if space != "ub" and not is_shared:
                    message = f"%{name_of(buffer)} lies in the cube core's {space.upper()}"
                    raise InputError(op, f"{message}; a vector core can only copy from UB to L1")


def _is_in_ub(op: Operation, position: int) -> bool:
    return is_buffer(op.operands[position]) and space_of(op.operands[position]) == "ub"


def _around(op: Operation, kinds: type[Operation] | UnionType) -> Operation | None:
    around = op.parent_op()
    while around is not None and not isinstance(around, kinds):
        around = around.parent_op()
    return around


def is_on_cube(op: Operation) -> bool:
    around = _around(op, LaunchOp | VectorCoresOp)
    return isinstance(around, LaunchOp) and around.cube is not None


def is_beside_cube(op: Operation) -> bool:
    """Whether it runs on the vector cores of a mixed launch."""
    return _around(op, VectorCoresOp) is not None


def verify_on_cube(op: Operation) -> None:
    if is_beside_cube(op):
        raise VerifyException("runs on the cube core; move it out of asc.vector_cores")
    if not is_on_cube(op):
        raise VerifyException("must stand in an asc.launch cube")


def mixed_launch_of(op: Operation) -> LaunchOp | None:
    """The launch around `op`, if both a cube core and its vector cores work in it."""
    launch = _around(op, LaunchOp)
    return launch if isinstance(launch, LaunchOp) and launch.is_mixed else None


def verify_pipes(op: Operation, *names: str) -> None:
    chip = chip_of(op)
    kind, pipes = ("cube", chip.cube_pipes) if is_on_cube(op) else ("vector", chip.pipes)
    for name in names:
        if name not in pipes:
            raise VerifyException(f"a {kind} core has no pipe {name}; it has {', '.join(pipes)}")


class SignalOperation(IRDLOperation):
    """Sets a flag of any kind, or waits for one."""

    id = operand_def(IndexType)

    IS_SET: ClassVar[bool] = False


class FlagOperation(SignalOperation):
    """A flag is one bit, named by the pipe that sets it, the pipe that waits for it, and an id."""

    setter = prop_def(StringAttr)
    waiter = prop_def(StringAttr)

    def __init__(self, setter: str, waiter: str, id_: SSAValue):
        pipes = {"setter": StringAttr(setter), "waiter": StringAttr(waiter)}
        super().__init__(operands=[id_], properties=pipes)

    @property
    def pipes(self) -> tuple[str, str]:
        return self.setter.data, self.waiter.data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        setter = parser.parse_identifier()
        parser.parse_punctuation("->")
        op = cls(setter, parser.parse_identifier(), parse_value(parser))
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        print_parts(printer, " {} -> {} ".format(*self.pipes), self.id)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        verify_pipes(self, *self.pipes)
        if self.setter == self.waiter:
            raise VerifyException("a flag joins two pipes; within one, use asc.pipe_barrier")


@irdl_op_definition
class SetFlagOp(FlagOperation):
    """`asc.set_flag mte2 -> v %id`, Ascend C's `SetFlag`.

    It sets the flag once all earlier work on the first pipe has finished, and holds nothing up.
    """

    name = "asc.set_flag"

    IS_SET: ClassVar[bool] = True


@irdl_op_definition
class WaitFlagOp(FlagOperation):
    """`asc.wait_flag mte2 -> v %id`, Ascend C's `WaitFlag`.

    It holds the second pipe until the flag is set, and then clears the flag.
    """

    name = "asc.wait_flag"


ALL_PIPES = "all"


@irdl_op_definition
class PipeBarrierOp(IRDLOperation):
    """`asc.pipe_barrier mte2`, Ascend C's `PipeBarrier`.

    Later work on the pipe starts once all earlier work on it has finished. `all` drains every pipe
    of its core.
    """

    name = "asc.pipe_barrier"
    pipe = prop_def(StringAttr)

    def __init__(self, pipe: str):
        super().__init__(properties={"pipe": StringAttr(pipe)})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(parser.parse_identifier())
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.pipe.data}")
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        if self.pipe.data == SCALAR_PIPE:
            raise VerifyException("the scalar pipe orders itself, and takes no barrier")
        if self.pipe.data != ALL_PIPES:
            verify_pipes(self, self.pipe.data)
