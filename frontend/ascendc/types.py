"""C++ types, as far as a vector function has a use for them."""

import math
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import IntegerType, Signedness, bf16, f16, f32, f64
from xdsl.ir import Attribute

from ...dialects import ascv

Kind = Literal[
    "integer", "float", "code", "pointer", "reference", "array", "struct",
    "register", "mask", "stream", "address", "other",
]  # fmt: skip

_FORMATS: dict[Attribute, tuple[int, int]] = {f16: (11, 15), bf16: (8, 127), f32: (24, 127)}
"""The bits of the significand, and the greatest exponent."""


@dataclass(frozen=True)
class CType:
    """A `code` is a float of a byte, with no arithmetic. An `address` is an `AddrReg`."""

    kind: Kind
    name: str
    bits: int = 0
    is_signed: bool = False
    lanes: Attribute | None = None
    """What a register of this type holds."""
    target: "CType | None" = None
    """What it points at, refers to or consists of."""
    is_in_ub: bool = False
    fields: tuple[tuple[str, "CType"], ...] = ()
    """Of a struct. Those of an array are named by their index."""

    @property
    def size_bytes(self) -> int:
        return -(-self.bits // 8)

    @property
    def is_number(self) -> bool:
        return self.kind in ("integer", "float")

    @property
    def limits(self) -> tuple[int, int]:
        if self.is_signed:
            return -(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1
        return 0, 2**self.bits - 1

    @property
    def scalar_type(self) -> Attribute:
        """The type of an `arith` value."""
        if self.kind == "integer" or isinstance(self.lanes, ascv.CodeType):
            return IntegerType(self.bits)
        assert self.lanes is not None
        return self.lanes

    def wrapped(self, number: int) -> int:
        least, _ = self.limits
        return (number - least) % 2**self.bits + least

    def rounded(self, number: float) -> float:
        """To the nearest value of this float type, ties to even."""
        if self.lanes == f64 or number == 0 or not math.isfinite(number):
            return float(number)
        digits, greatest = _FORMATS[self.scalar_type]
        unit = 2.0 ** (max(math.frexp(number)[1], 2 - greatest) - digits)
        size = round(abs(number) / unit) * unit
        return math.copysign(size if size < 2.0 ** (greatest + 1) else math.inf, number)


def integer_type(bits: int, is_signed: bool) -> CType:
    lanes = IntegerType(bits, Signedness.SIGNLESS if is_signed else Signedness.UNSIGNED)
    return CType("integer", f"{'' if is_signed else 'u'}int{bits}_t", bits, is_signed, lanes)


BOOL = CType("integer", "bool", 1, lanes=ascv.ui8)
INT16, INT32, INT64 = (integer_type(bits, True) for bits in (16, 32, 64))
UINT16, UINT32 = integer_type(16, False), integer_type(32, False)
HALF = CType("float", "half", 16, lanes=f16)
BFLOAT16 = CType("float", "bfloat16_t", 16, lanes=bf16)
FLOAT = CType("float", "float", 32, lanes=f32)
DOUBLE = CType("float", "double", 64, lanes=f64)
