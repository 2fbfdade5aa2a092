"""The named `linalg` ops whose body follows from their name, as MLIR writes them."""

from abc import ABC
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, DenseArrayBase, i32
from xdsl.dialects.linalg.abstract_ops import NamedOperation
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Block, Data, Operation, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, opt_prop_def, prop_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from .linalg_bodies import LANEWISE, body_for, converted, lanewise, multiply_accumulate
from .linalg_syntax import (
    create,
    parse_operands,
    parse_result_types,
    print_operands,
    print_result_type,
)
from .stock import shape_of

Named = Mapping[str, Attribute]
_IMPLIED = ("operandSegmentSizes", "linalg.memoized_indexing_maps", "kind", "indexing_maps")


class _WordAttribute(Data[str], ABC):
    WORDS: ClassVar[Sequence[str]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            start, word = parser.pos, parser.parse_identifier()
            if word not in cls.WORDS:
                parser.raise_error(f"expected one of {', '.join(cls.WORDS)}", start)
            return word

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class TypeFnAttr(_WordAttribute):
    name = "linalg.type_fn"
    WORDS: ClassVar[Sequence[str]] = ("cast_signed", "cast_unsigned")


@irdl_attr_definition
class ElementwiseKindAttr(_WordAttribute):
    name = "linalg.elementwise_kind"
    WORDS: ClassVar[Sequence[str]] = [word for word in LANEWISE if word not in ("max", "min")]


def _casts_unsigned(named: Named) -> bool:
    return named.get("cast") == TypeFnAttr("cast_unsigned")


class LanewiseOperation(NamedOperation, ABC):
    """out[i...] = f(ins[i...]), where the op's name gives f. A scalar input is broadcast."""

    @classmethod
    def compute(cls, block: Block, named: Named) -> SSAValue:
        return lanewise(block, cls.name.removeprefix("linalg."))

    @classmethod
    def get_hidden_region(
        cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue], named: Named | None = None
    ) -> Region:
        if len(outputs) != 1:
            raise VerifyException(f"{cls.name} takes one output, not {len(outputs)}")
        return body_for([*inputs, *outputs], lambda block: [cls.compute(block, named or {})])

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        rank = len(shape_of(self.operands[-1]))
        identity, scalar = AffineMap.identity(rank), AffineMap(rank, 0, ())
        return [identity if shape_of(operand) else scalar for operand in self.operands]

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        given = cast(ArrayAttr[AffineMapAttr] | None, self.properties.get("indexing_maps"))
        return given or super().get_indexing_maps()

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        return ArrayAttr([IteratorTypeAttr.parallel()] * len(shape_of(self.operands[-1])))

    def verify_(self) -> None:
        self.get_hidden_region(self.inputs, self.outputs, self.properties).erase()
        super().verify_()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, named = parser.pos, dict[str, Attribute]()
        for keyword in ("kind", "indexing_maps"):
            if parser.parse_optional_keyword(keyword):
                parser.parse_punctuation("=")
                named[keyword] = parser.parse_attribute()
        named |= parser.parse_optional_attr_dict()
        inputs, outputs = parse_operands(parser, "ins"), parse_operands(parser, "outs")
        if parser.parse_optional_keyword("attrs"):  # As xDSL prints them.
            parser.parse_punctuation("=")
        named |= parser.parse_optional_attr_dict()
        named["operandSegmentSizes"] = DenseArrayBase.from_list(i32, [len(inputs), len(outputs)])
        try:
            body = cls.get_hidden_region(inputs, outputs, named)
        except VerifyException as error:
            parser.raise_error(str(error), start)
        operands, types = [*inputs, *outputs], parse_result_types(parser)
        op = cast(Self, create(cls, named, operands=operands, result_types=types, regions=[body]))
        if "indexing_maps" in cls.get_irdl_definition().properties:
            op.properties["indexing_maps"] = op.get_indexing_maps()
        return op

    def print(self, printer: Printer) -> None:
        if (kind := self.properties.get("kind")) is not None:
            printer.print_string(f" kind={kind}")
        maps = self.get_indexing_maps()
        if [each.data for each in maps] != list(self.get_default_indexing_maps()):
            printer.print_string(f" indexing_maps = {maps}")
        printer.print_op_attributes(self.properties | self.attributes, reserved_attr_names=_IMPLIED)
        print_operands(printer, ins=self.inputs, outs=self.outputs)
        print_result_type(printer, self)


class _CopyOperation(LanewiseOperation, ABC):
    @classmethod
    def compute(cls, block: Block, named: Named) -> SSAValue:
        if len(block.args) != 2:
            raise VerifyException(f"{cls.name} takes one input, not {len(block.args) - 1}")
        return converted(block, block.args[0], block.args[1].type, _casts_unsigned(named))


@irdl_op_definition
class CopyOp(_CopyOperation):
    """out[i...] = in[i...], converted to the output's element type."""

    name = "linalg.copy"
    cast = opt_prop_def(TypeFnAttr)


@irdl_op_definition
class FillOp(_CopyOperation):
    """out[i...] = in, which is a scalar."""

    name = "linalg.fill"

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        rank = len(shape_of(self.operands[-1]))
        return [AffineMap(rank, 0, ()), AffineMap.identity(rank)]


@irdl_op_definition
class ElementwiseOp(LanewiseOperation):
    """A lane-wise op with its function as an attribute, whose inputs may be broadcast."""

    name = "linalg.elementwise"
    kind = prop_def(ElementwiseKindAttr)
    indexing_maps = opt_prop_def(ArrayAttr[AffineMapAttr])

    @classmethod
    def compute(cls, block: Block, named: Named) -> SSAValue:
        if not isinstance(kind := named.get("kind"), ElementwiseKindAttr):
            raise VerifyException("expected kind=#linalg.elementwise_kind<...>")
        return lanewise(block, kind.data)

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        return [AffineMap.identity(len(shape_of(self.operands[-1])))] * len(self.operands)


_SUBSCRIPTS = {
    "linalg.matmul": ("mk", "kn", "mn"),
    "linalg.batch_matmul": ("bmk", "bkn", "bmn"),
    "linalg.matvec": ("mk", "k", "m"),
    "linalg.vecmat": ("k", "kn", "n"),
    "linalg.dot": ("k", "k", ""),
}


class ContractionOperation(LanewiseOperation, ABC):
    """out += left * right, over the subscripts that the output lacks."""

    @classmethod
    def compute(cls, block: Block, named: Named) -> SSAValue:
        if len(block.args) != 3:
            raise VerifyException(f"{cls.name} takes two inputs, not {len(block.args) - 1}")
        return multiply_accumulate(block, _casts_unsigned(named))

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        loops = _SUBSCRIPTS[self.name][-1] + "k"
        return [
            AffineMap(len(loops), 0, tuple(AffineExpr.dimension(loops.index(x)) for x in word))
            for word in _SUBSCRIPTS[self.name]
        ]

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        parallel = [IteratorTypeAttr.parallel()] * len(_SUBSCRIPTS[self.name][-1])
        return ArrayAttr([*parallel, IteratorTypeAttr.reduction()])


class _MappedContractionOperation(ContractionOperation, ABC):
    cast = opt_prop_def(TypeFnAttr)
    indexing_maps = opt_prop_def(ArrayAttr[AffineMapAttr])


@irdl_op_definition
class ContractOp(_MappedContractionOperation):
    """A contraction with any number of loops, which its maps spell out."""

    name = "linalg.contract"

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        return []

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        output = self.get_indexing_maps().data[-1].data
        kinds = IteratorTypeAttr.reduction(), IteratorTypeAttr.parallel()
        loops = map(AffineExpr.dimension, range(output.num_dims))
        return ArrayAttr([kinds[loop in output.results] for loop in loops])

    def verify_(self) -> None:
        maps = [each.data for each in self.get_indexing_maps()]
        if len(maps) != 3 or len({each.num_dims for each in maps}) > 1:
            raise VerifyException(
                "expected indexing_maps = [...], with three maps of the same loops"
            )
        if not all(each.is_projected_permutation() for each in maps):
            raise VerifyException("each of its maps may only pick loops, and each loop once")
        super().verify_()


def _define(mnemonic: str, family: type[LanewiseOperation]) -> type[Operation]:
    class_name = mnemonic.title().replace("_", "") + "Op"
    namespace = {"name": f"linalg.{mnemonic}", "__module__": __name__}
    return irdl_op_definition(type(class_name, (family,), namespace))


NAMED_OPS: list[type[Operation]] = [
    CopyOp,
    FillOp,
    ElementwiseOp,
    ContractOp,
    *(
        _define(function, LanewiseOperation)
        for function in LANEWISE
        if not function.startswith(("max_", "min_"))
    ),
    _define("matmul", _MappedContractionOperation),
    _define("batch_matmul", _MappedContractionOperation),
    _define("matvec", ContractionOperation),
    _define("vecmat", ContractionOperation),
    _define("dot", ContractionOperation),
]
