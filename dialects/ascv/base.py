"""What all vector instructions share."""

from abc import ABC

from xdsl.dialects.builtin import StringAttr

from ..asc import verify_in_vector_function
from ..keywords import Keyword, KeywordOperation

HALF = Keyword("half", ("low", "high"), "low")
WIDTH = Keyword("width", ("b8", "b16", "b32"))


def width_keyword(lane_bytes: int) -> str:
    return f"b{8 * lane_bytes}"


def width_in_bytes(width: StringAttr) -> int:
    return int(width.data[1:]) // 8


class VectorOperation(KeywordOperation, ABC):
    def verify_(self) -> None:
        verify_in_vector_function(self)
        super().verify_()
