"""f32 with fewer fraction bits, for storage. docs/packed-floats.md has the layouts and bounds."""

from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, StringAttr, TensorType, f32, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ..keywords import Keyword, KeywordOperation
from ..stock import element_of, shape_of
from ..syntax import parse_value

WORD_BITS = 32
TF32_BITS = 19
MOST_PACKED_COLUMNS = 2**30
"""Compiled code finds an element's place in its group with 32-bit arithmetic."""


@dataclass(frozen=True)
class Packing:
    """A group's fields fill its words from the lowest bit on. Each is the top of an f32."""

    field_bits: tuple[int, ...]

    @property
    def fields(self) -> int:
        return len(self.field_bits)

    @property
    def words(self) -> int:
        return -(-sum(self.field_bits) // WORD_BITS)

    @property
    def first_bits(self) -> tuple[int, ...]:
        return (0, *accumulate(self.field_bits[:-1]))

    def packed_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        *rows, columns = shape
        groups = columns if columns == DYNAMIC_INDEX else -(-columns // self.fields)
        return (*rows, groups, self.words)


PACKINGS = {"f21x3": Packing((21, 22, 21)), "f18x7": Packing((18,) * 7)}


class ShortFloatOperation(KeywordOperation, ABC):
    result = result_def(TensorType)
    traits = traits_def(Pure())

    @property
    def source(self) -> SSAValue:
        return self.operands[0]


class PackingOperation(ShortFloatOperation, ABC):
    format = prop_def(StringAttr)

    KEYWORDS: ClassVar = (Keyword("format", tuple(PACKINGS)),)

    @property
    def packing(self) -> Packing:
        return PACKINGS[self.format.data]

    def verify_pair(self, floats: SSAValue, words: SSAValue) -> None:
        if element_of(floats) != f32 or not (shape := shape_of(floats)):
            raise VerifyException(f"the floats are f32, with at least one axis; not {floats.type}")
        if shape[-1] > MOST_PACKED_COLUMNS:
            raise VerifyException(f"a row has at most 2^30 floats, not {shape[-1]}")
        wanted = TensorType(i32, self.packing.packed_shape(shape))
        if words.type != wanted:
            raise VerifyException(f"{floats.type} packs into {wanted}, not {words.type}")


@irdl_op_definition
class RoundTF32Op(ShortFloatOperation):
    """`asc.round_tf32 %x : tensor<?xf32>`: the nearest f32 with 10 fraction bits, ties to even."""

    name = "asc.round_tf32"
    floats = operand_def(TensorType)

    def verify_(self) -> None:
        if element_of(self.source) != f32 or self.result.type != self.source.type:
            raise VerifyException("takes a tensor of f32, and gives the same type")


@irdl_op_definition
class PackOp(PackingOperation):
    """`asc.pack f21x3 %x : tensor<?x?x2xi32>`: the last axis becomes groups, and their words.

    Each float is rounded to nearest even. Bits that no float takes are 0.
    """

    name = "asc.pack"
    floats = operand_def(TensorType)

    def verify_(self) -> None:
        super().verify_()
        self.verify_pair(self.source, self.result)


@irdl_op_definition
class UnpackOp(PackingOperation):
    """`asc.unpack f21x3 %words, %n : tensor<?x?xf32>`: rows of `%n` floats, exactly as packed.

    `%n` is left out if the type gives it.
    """

    name = "asc.unpack"
    words = operand_def(TensorType)
    columns = opt_operand_def(IndexType)

    @classmethod
    def parse_operands(cls, parser: Parser) -> tuple[list[SSAValue], Mapping[str, Attribute]]:
        words = parse_value(parser)
        columns = [parse_value(parser)] if parser.parse_optional_punctuation(",") else []
        return [words, *columns], {}

    def misfit(self, columns: int, groups: int) -> str | None:
        """Why so many floats can't come from so many groups."""
        fields = self.packing.fields
        fits = columns >= 0 and groups == -(-columns // fields)
        return None if fits else f"a row of {columns} floats is not {groups} groups of {fields}"

    def verify_(self) -> None:
        super().verify_()
        self.verify_pair(self.result, self.source)
        if (shape_of(self.result)[-1] == DYNAMIC_INDEX) != (self.columns is not None):
            raise VerifyException("takes the length of a row if, and only if, its type has none")
