"""What all SVE ops share. Their operands are in the order of the intrinsic's."""

from abc import ABC
from collections.abc import Mapping, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import opt_prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ..keywords import Keyword, KeywordOperation
from ..memory import is_buffer, name_of
from ..syntax import parse_value, parse_value_after
from .types import LANE_TYPES, SIGNED, PredicateType, VectorType, integer_vector, vector_type

INACTIVE = Keyword("inactive", ("any", "merge", "zero"), "any")


class Instruction(KeywordOperation, ABC):
    inputs = var_operand_def()

    SIGNATURE: ClassVar[str]
    """A letter for each operand:

    p  a predicate         v  `vector`           a  any vector         x  a scalar of one lane
    i  an index            m  a buffer           o  the offset in bytes that follows a buffer
    s  signed lanes as wide as those of `vector`, and u unsigned ones
    h  integer lanes half as wide, with the same sign, and q a quarter
    """
    ELEMENTS: ClassVar[Sequence[Attribute]] = LANE_TYPES

    @property
    def vector(self) -> VectorType:
        """The type that the op works on."""
        return vector_type(self.results[0])

    @property
    def lane_bytes(self) -> int:
        """Of the lanes that its predicate governs."""
        return self.vector.lane_bytes

    @classmethod
    def parse_operands(cls, parser: Parser) -> tuple[list[SSAValue], Mapping[str, Attribute]]:
        words = ["+" if letter == "o" else "," for letter in cls.SIGNATURE[1:]]
        first = [parse_value(parser)] if cls.SIGNATURE else []
        return [*first, *(parse_value_after(parser, word) for word in words)], {}

    def expected_type(self, letter: str) -> Attribute:
        if letter in "pio":
            return PredicateType() if letter == "p" else IndexType()
        vector = self.vector
        if vector.element not in self.ELEMENTS:
            ours = ", ".join(map(str, self.ELEMENTS))
            raise VerifyException(f"takes lanes of {ours}; not {vector.element}")
        if letter in "vx":
            return vector if letter == "v" else vector.scalar
        is_signed = vector.element in SIGNED if letter in "hq" else letter == "s"
        return integer_vector(vector.lane_bytes // {"h": 2, "q": 4}.get(letter, 1), is_signed)

    def verify_result(self) -> None:
        """Beyond what the operands imply."""

    def verify_(self) -> None:
        super().verify_()
        if len(self.operands) != len(self.SIGNATURE):
            raise VerifyException(f"takes {len(self.SIGNATURE)} operands, not {len(self.operands)}")
        for letter, value in zip(self.SIGNATURE, self.operands, strict=True):
            if letter == "a":
                vector_type(value)
            elif not (
                is_buffer(value) if letter == "m" else value.type == self.expected_type(letter)
            ):
                wanted = "a memref" if letter == "m" else self.expected_type(letter)
                raise VerifyException(f"%{name_of(value)} must be {wanted}, not {value.type}")
        self.verify_result()


class ComputeOperation(Instruction, ABC):
    result = result_def()
    traits = traits_def(Pure())

    def verify_result(self) -> None:
        self.expected_type("v")


class PredicatedOperation(ComputeOperation, ABC):
    """Inactive lanes hold `any` value, which is poison; or that of a with `merge`; or `zero`.

    These are the intrinsic's `_x`, `_m` and `_z`.
    """

    inactive = opt_prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (INACTIVE,)

    @property
    def inactive_lanes(self) -> str:
        return "any" if self.inactive is None else self.inactive.data

    def verify_(self) -> None:
        has_choice = any(each.property == "inactive" for each in self.KEYWORDS)
        if has_choice and self.inactive is None:
            raise VerifyException("needs the property inactive")
        if self.inactive is not None and not has_choice:
            raise VerifyException("has no choice of what its inactive lanes hold")
        super().verify_()


class PredicateOperation(Instruction, ABC):
    result = result_def(PredicateType)
    traits = traits_def(Pure())

    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = (PredicateType(),)
