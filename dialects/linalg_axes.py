"""The `linalg` ops that speak of axes, not of maps: map, reduce, broadcast, transpose, softmax."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import (
    I64,
    AnyFloat,
    DenseArrayBase,
    IntegerAttr,
    MemRefType,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.irdl import (
    IRDLOperation,
    base,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from .linalg_bodies import append, body_for
from .linalg_syntax import (
    create,
    parse_operands,
    parse_result_types,
    print_operands,
    print_result_type,
)
from .stock import element_of, is_tensor, shape_of

_SHAPED = base(TensorType[Attribute]) | base(MemRefType[Attribute])


def projection(rank: int, axes: Sequence[int]) -> AffineMap:
    return AffineMap(rank, 0, tuple(map(AffineExpr.dimension, axes)))


def without(rank: int, axes: Sequence[int]) -> AffineMap:
    if len(set(axes)) < len(axes) or not all(0 <= axis < rank for axis in axes):
        raise VerifyException(f"{list(axes)} must be distinct axes from 0 to {rank - 1}")
    return projection(rank, [axis for axis in range(rank) if axis not in axes])


class AxesOperation(IRDLOperation, ABC):
    """A structured op whose maps follow from the ranks and from one list of axes."""

    AXES: ClassVar[str] = ""
    """The name of the property that lists them."""
    SHOWS_BODY: ClassVar[bool] = False

    shaped = var_operand_def(_SHAPED)
    res = var_result_def(TensorType)
    body = region_def("single_block")

    @property
    def axes(self) -> tuple[int, ...]:
        return cast(DenseArrayBase[I64], self.properties[self.AXES]).get_values()

    @property
    def output_count(self) -> int:
        return 1

    def maps(self) -> list[AffineMap]:
        raise NotImplementedError

    def verify_(self) -> None:
        if not self.shaped or not (self.SHOWS_BODY or len(self.shaped) == 2):
            raise VerifyException(f"can't take {len(self.shaped)} operands")

    @classmethod
    def payload_operands(cls, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """What the op of the short form `{ arith.addf }` takes."""
        return arguments[:-1]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, payload = parser.pos, None
        if cls.SHOWS_BODY and parser.parse_optional_punctuation("{"):
            if (kind := parser.ctx.get_optional_op(name := parser.parse_identifier())) is None:
                parser.raise_error(f"there is no op {name}", start)
            payload = kind, parser.parse_optional_attr_dict()
            parser.parse_punctuation("}")
        inputs, outputs = parse_operands(parser, "ins"), parse_operands(parser, "outs")
        named: dict[str, Attribute] = {}
        if cls.AXES:
            parser.parse_keyword(cls.AXES)
            parser.parse_punctuation("=")
            axes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
            named[cls.AXES] = DenseArrayBase.from_list(i64, axes)
        named |= parser.parse_optional_attr_dict()

        def compute(block: Block) -> Sequence[SSAValue]:
            if payload is None:
                return block.args[:1]
            operands, types = cls.payload_operands(block.args), block.arg_types[-1:]
            return [append(block, create(*payload, operands=operands, result_types=types))]

        def parse_argument() -> Parser.Argument:
            argument = parser.parse_argument()
            parser.parse_optional_location()
            return argument

        operands = [*inputs, *outputs]
        if cls.SHOWS_BODY and payload is None:
            body = parser.parse_region(
                parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
            )
        else:
            body = body_for(operands, compute)
        types = [output.type for output in outputs if is_tensor(output)]
        op = cast(Self, create(cls, named, operands=operands, result_types=types, regions=[body]))
        if len(outputs) != op.output_count:
            parser.raise_error(f"expected {op.output_count} outputs, not {len(outputs)}", start)
        return op

    def print(self, printer: Printer) -> None:
        count = self.output_count
        print_operands(printer, ins=self.shaped[:-count], outs=self.shaped[-count:])
        if self.AXES:
            printer.print_string(f" {self.AXES} = {list(self.axes)}")
        printer.print_op_attributes(self.attributes)
        if self.SHOWS_BODY:
            printer.print_string(" (")
            printer.print_list(self.body.block.args, printer.print_block_argument)
            printer.print_string(") ")
            printer.print_region(self.body, print_entry_block_args=False)


@irdl_op_definition
class MapOp(AxesOperation):
    """out[i...] = body(ins[i...])."""

    name = "linalg.map"
    SHOWS_BODY: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        # Before MLIR 22 the body had no argument for the output.
        for block in (block for region in self.regions for block in region.blocks):
            if len(block.args) == len(self.operands) - 1:
                block.insert_arg(element_of(self.operands[-1]), len(block.args))

    def maps(self) -> list[AffineMap]:
        return [AffineMap.identity(len(shape_of(self.shaped[-1])))] * len(self.shaped)


@irdl_op_definition
class ReduceOp(AxesOperation):
    """Folds each input into its output along `dimensions`."""

    name = "linalg.reduce"
    AXES: ClassVar[str] = "dimensions"
    SHOWS_BODY: ClassVar[bool] = True
    dimensions = prop_def(DenseArrayBase.constr(i64))

    @property
    def output_count(self) -> int:
        return max(len(self.shaped) // 2, 1)

    @classmethod
    def payload_operands(cls, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return [*arguments[-1:], *arguments[:-1]]

    def maps(self) -> list[AffineMap]:
        rank, count = len(shape_of(self.shaped[0])), self.output_count
        return [AffineMap.identity(rank)] * count + [without(rank, self.axes)] * count


@irdl_op_definition
class BroadcastOp(AxesOperation):
    """Repeats the input along the output's `dimensions`."""

    name = "linalg.broadcast"
    AXES: ClassVar[str] = "dimensions"
    dimensions = prop_def(DenseArrayBase.constr(i64))

    def maps(self) -> list[AffineMap]:
        rank = len(shape_of(self.shaped[-1]))
        return [without(rank, self.axes), AffineMap.identity(rank)]


@irdl_op_definition
class TransposeOp(AxesOperation):
    """Axis k of the output is axis `permutation[k]` of the input."""

    name = "linalg.transpose"
    AXES: ClassVar[str] = "permutation"
    permutation = prop_def(DenseArrayBase.constr(i64))

    def maps(self) -> list[AffineMap]:
        rank = len(shape_of(self.shaped[-1]))
        if sorted(self.axes) != list(range(rank)):
            raise VerifyException(f"{list(self.axes)} is no permutation of {rank} axes")
        inverse = [self.axes.index(axis) for axis in range(rank)]
        return [projection(rank, inverse), AffineMap.identity(rank)]


@irdl_op_definition
class SoftmaxOp(IRDLOperation):
    """out = exp(in - max) / sum(exp(in - max)), with the max and the sum along `dimension`."""

    name = "linalg.softmax"
    input = operand_def(_SHAPED)
    output = operand_def(_SHAPED)
    res = var_result_def(TensorType)
    dimension = prop_def(IntegerAttr[I64])

    @property
    def axis(self) -> int:
        return self.dimension.value.data

    def verify_(self) -> None:
        if not 0 <= self.axis < len(shape_of(self.input)):
            raise VerifyException(f"{self.input.type} has no axis {self.axis}")
        if is_tensor(self.input) != is_tensor(self.output):
            raise VerifyException("expected only tensors or only memrefs")
        if not all(isinstance(element_of(each), AnyFloat) for each in self.operands):
            raise VerifyException("expected floats")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        named = parser.parse_optional_attr_dict()
        parser.parse_keyword("dimension")
        with parser.in_parens():
            named["dimension"] = IntegerAttr(parser.parse_integer(), i64)
        operands = [*parse_operands(parser, "ins"), *parse_operands(parser, "outs")]
        types = parse_result_types(parser)
        return cast(Self, create(cls, named, operands=operands, result_types=types))

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" dimension({self.axis})")
        print_operands(printer, ins=[self.input], outs=[self.output])
        print_result_type(printer, self)


AXES_OPS: list[type[Operation]] = [MapOp, ReduceOp, BroadcastOp, TransposeOp, SoftmaxOp]
