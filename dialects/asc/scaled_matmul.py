"""The product of MX matrices, at the compute level. Stock MLIR has no packed 4-bit tensors."""

from typing import Self

from xdsl.dialects.builtin import Float8E4M3FNType, Float8E5M2Type, TensorType, f32, i8
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ..memory import SCALE_TYPE
from ..stock import element_of, shape_of
from ..syntax import parse_value, parse_value_after, print_parts
from .chip import chip_of, require_of_chip

FP8_TYPES = (Float8E4M3FNType(), Float8E5M2Type())


def require_mx(op: Operation) -> None:
    require_of_chip(
        op, chip_of(op).has_mx, "MX or fp8 products", "its cube takes f16, bf16, f32 and i8"
    )


def verify_scaled_types(left: Attribute, right: Attribute) -> None:
    if not (left == right == i8 or (left in FP8_TYPES and right in FP8_TYPES)):
        raise VerifyException(
            "MX factors are both f8E4M3FN or f8E5M2, or both i8 that hold two e2m1 each; "
            f"not {left} and {right}"
        )


@irdl_op_definition
class ScaledMatmulOp(IRDLOperation):
    """`asc.scaled_matmul %a by %a_scales, %b by %b_scales : tensor<?x?xf32>`: A times Bᵀ.

    A is [M, K] and B is [N, K]. An i8 holds two e2m1 elements, the first in its low bits. Each 32
    elements of a row share a scale, and a row has an even number of scales.
    """

    name = "asc.scaled_matmul"
    left = operand_def(TensorType)
    left_scales = operand_def(TensorType)
    right = operand_def(TensorType)
    right_scales = operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = [parse_value(parser), *(parse_value_after(parser, w) for w in ("by", ",", "by"))]
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = [parser.parse_type()]
        return cls.create(operands=operands, result_types=types, attributes=attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.left, " by ", self.left_scales, ", ")
        print_parts(printer, self.right, " by ", self.right_scales)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.result.type)

    def verify_(self) -> None:
        require_mx(self)
        if any(len(shape_of(each)) != 2 for each in (*self.operands, self.result)):
            raise VerifyException("takes and gives tensors of two axes")
        verify_scaled_types(element_of(self.left), element_of(self.right))
        if {element_of(self.left_scales), element_of(self.right_scales)} != {SCALE_TYPE}:
            raise VerifyException(f"its scales must be {SCALE_TYPE}")
        if element_of(self.result) != f32:
            raise VerifyException("its result must be f32; narrow it with arith.truncf")
        if shape_of(self.result) != (shape_of(self.left)[0], shape_of(self.right)[0]):
            raise VerifyException("its result has the rows of A by the rows of B")
