"""Fills, moves between lanes, and reductions."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr, f16
from xdsl.irdl import irdl_op_definition, prop_def

from ...targets.chips import MAX_BLOCK_STRIDE, MAX_COPY_REPEAT_STRIDE
from ..ascv.types import Types, ui32
from ..keywords import Keyword
from .arithmetic import FLOATS, MOVABLE, NUMBERS, UNARY_PORT, WORDS
from .base import Instruction, Masking, Port

_LONG_PORT = Port("lanes", MAX_BLOCK_STRIDE, MAX_COPY_REPEAT_STRIDE)
_REDUCED_PORT = Port("lanes", MAX_BLOCK_STRIDE, MAX_BLOCK_STRIDE)
_DENSE_PORT = Port("lanes", None, None)


@irdl_op_definition
class DuplicateOp(Instruction):
    """`Duplicate`: s in every lane."""

    name = "ascm.duplicate"
    CALL: ClassVar[str] = "Duplicate"
    PORTS: ClassVar[tuple[Port, ...]] = (UNARY_PORT,)
    ELEMENTS: ClassVar[Types] = MOVABLE
    TAKES_SCALAR: ClassVar[bool] = True


@irdl_op_definition
class RampOp(Instruction):
    """`CreateVecIndex` with a count: s, s + 1, s + 2 and so on."""

    name = "ascm.ramp"
    CALL: ClassVar[str] = "CreateVecIndex"
    PORTS: ClassVar[tuple[Port, ...]] = (_DENSE_PORT,)
    ELEMENTS: ClassVar[Types] = NUMBERS
    MASKINGS: ClassVar[tuple[Masking, ...]] = ("count",)
    TAKES_SCALAR: ClassVar[bool] = True


@irdl_op_definition
class CopyOp(Instruction):
    """`Copy`: a."""

    name = "ascm.copy"
    CALL: ClassVar[str] = "Copy"
    PORTS: ClassVar[tuple[Port, ...]] = (_LONG_PORT, _LONG_PORT)
    ELEMENTS: ClassVar[Types] = MOVABLE
    MASKINGS: ClassVar[tuple[Masking, ...]] = ("mask", "bits")


@irdl_op_definition
class BrcbOp(Instruction):
    """`Brcb`: each repeat reads the next 8 elements, and fills a block with each."""

    name = "ascm.brcb"
    CALL: ClassVar[str] = "Brcb"
    PORTS: ClassVar[tuple[Port, ...]] = (_LONG_PORT, Port("per_block", None, None))
    ELEMENTS: ClassVar[Types] = MOVABLE
    MASKINGS: ClassVar[tuple[Masking, ...]] = ("none",)


@irdl_op_definition
class GatherOp(Instruction):
    """`Gather`: for each lane, the element of a at the offset in bytes that b has, as a ui32.

    The destination has only a repeat stride.
    """

    name = "ascm.gather"
    CALL: ClassVar[str] = "Gather"
    PORTS: ClassVar[tuple[Port, ...]] = (
        Port("lanes", None, MAX_COPY_REPEAT_STRIDE),
        Port("table", None, None),
        Port("lanes", None, None, ui32),
    )
    ELEMENTS: ClassVar[Types] = MOVABLE


@irdl_op_definition
class TransposeOp(Instruction):
    """`Transpose` of one square of 16 x 16 adjacent elements, so its count is 256."""

    name = "ascm.transpose"
    CALL: ClassVar[str] = "Transpose"
    PORTS: ClassVar[tuple[Port, ...]] = (_DENSE_PORT, _DENSE_PORT)
    ELEMENTS: ClassVar[Types] = (f16, *WORDS)
    MASKINGS: ClassVar[tuple[Masking, ...]] = ("count",)
    SIDE: ClassVar[int] = 16


class ReduceOperation(Instruction, ABC):
    """Adjacent lanes combine in a tree. The destination has only a repeat stride, which counts
    what one repeat writes."""

    kind = prop_def(StringAttr)

    ELEMENTS: ClassVar[Types] = FLOATS
    MASKINGS: ClassVar[tuple[Masking, ...]] = ("mask", "bits")
    KEYWORD: ClassVar[Keyword | None] = Keyword("kind", ("sum", "max", "min"))


@irdl_op_definition
class ReduceRepeatOp(ReduceOperation):
    """`ReduceRepeat` with `ORDER_ONLY_VALUE`: one element for the active lanes of each repeat."""

    name = "ascm.reduce_repeat"
    CALL: ClassVar[str] = "ReduceRepeat"
    PORTS: ClassVar[tuple[Port, ...]] = (Port("per_repeat", None, MAX_BLOCK_STRIDE), _REDUCED_PORT)


@irdl_op_definition
class ReduceBlockOp(ReduceOperation):
    """`ReduceDataBlock`: one element for each block that has an active lane."""

    name = "ascm.reduce_block"
    CALL: ClassVar[str] = "ReduceDataBlock"
    PORTS: ClassVar[tuple[Port, ...]] = (Port("per_block", None, MAX_BLOCK_STRIDE), _REDUCED_PORT)
