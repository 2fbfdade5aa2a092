"""Which instruction multiplies factors of given types, and how elements reach its lanes."""

from dataclasses import dataclass

from xdsl.dialects.builtin import bf16, f16, f32
from xdsl.ir import Attribute, SSAValue

from ...dialects import sve
from ...dialects.memory import width_bytes
from ...dialects.sve import VectorType, integer_vector
from ...passes.base import DeclinedError
from .gemm_cursor import Address, Cursor

_BF16_SHIFT_BITS = 16


@dataclass(frozen=True)
class Arithmetic:
    factor: VectorType
    total: VectorType
    """Of the accumulators. It is four times as wide for a dot product."""
    is_unsigned: bool = False
    flush: int = 0
    """After so many steps the accumulators, which are f16, are added to sums in f32."""
    subtracts: bool = False
    """Whether each product of floats is taken from the sum."""
    sum_scale: SSAValue | None = None
    """A scalar that multiplies the sums of integers. They wrap, so that is exact."""

    @property
    def group(self) -> int:
        """How many elements along K one step takes."""
        return self.total.lane_bytes // self.factor.lane_bytes

    def holds(self, element: Attribute) -> bool:
        """Whether a factor of this type needs neither converting nor grouping."""
        return self.group == 1 and element == self.factor.scalar

    def rounds_into(self, element: Attribute) -> bool:
        """Whether storing a partial sum as this type would lose some of it."""
        return element == bf16 or (element == f16 and self.flush > 0)


def arithmetic_for(
    left: Attribute, right: Attribute, result: Attribute, is_unsigned: bool, flush: int
) -> Arithmetic:
    """Factors are converted to the result's type and then multiplied, as `linalg` has it."""
    known = (*sve.FLOATS, *sve.SIGNED, bf16)
    is_known = all(each in known for each in (left, right, result))
    factor_bytes = max(map(width_bytes, (left, right))) if is_known else 0
    if is_known and factor_bytes <= width_bytes(result):
        if flush and left == right == f16 and result in (f16, f32):
            return Arithmetic(VectorType(f16), VectorType(f16), flush=flush)
        if result in sve.FLOATS or left == right == result == bf16:
            lanes = VectorType(f32 if result == bf16 else result)
            return Arithmetic(lanes, lanes, is_unsigned)
        if all(each in sve.SIGNED for each in (left, right, result)):
            # Sums wrap, so the low bits of a wider one are right.
            own, summed = width_bytes(result), max(4 * factor_bytes, width_bytes(result))
            widths = (summed // 4, summed) if factor_bytes <= 2 else (own, own)
            factor, total = (integer_vector(each, not is_unsigned) for each in widths)
            return Arithmetic(factor, total, is_unsigned)
    raise DeclinedError(f"no microkernel multiplies {left} and {right} into {result}")


def _narrowed_to(element: Attribute, vector: VectorType) -> dict[str, int]:
    return {"bytes": width} if (width := width_bytes(element)) < vector.lane_bytes else {}


def load_widened(
    at: Cursor,
    lanes: SSAValue,
    address: Address,
    element: Attribute,
    vector: VectorType,
    name: str,
    is_unsigned: bool = False,
) -> SSAValue:
    """One element of memory for each lane. Inactive lanes are 0."""
    narrowed = _narrowed_to(element, vector)
    if element == vector.element or vector.element in sve.INTEGERS:
        return at.add(sve.LoadOp, [lanes, address], vector, name, **narrowed)
    bits = integer_vector(vector.lane_bytes, element in sve.SIGNED and not is_unsigned)
    value = at.add(sve.LoadOp, [lanes, address], bits, name, **narrowed)
    if element == bf16:
        shift = at.splat(_BF16_SHIFT_BITS, bits)
        value, element = at.add(sve.ShiftLeftOp, [at.all_lanes(), value, shift], bits, name), f32
    if element in sve.FLOATS:
        value = at.viewed(value, VectorType(element))
    if value.type == vector:
        return value
    return at.add(sve.ConvertOp, [at.all_lanes(), value], vector, name)


def _rounded_to_bf16(at: Cursor, value: SSAValue) -> SSAValue:
    """To nearest even. A NaN that came of bf16 factors has no low bits to carry from."""
    bits, every = integer_vector(4, False), at.all_lanes()
    value, shift = at.viewed(value, bits), at.splat(_BF16_SHIFT_BITS, bits)
    high = at.add(sve.ShiftRightOp, [every, value, shift], bits)
    odd = at.add(sve.AndOp, [every, high, at.splat(1, bits)], bits)
    for term in (odd, at.splat(0x7FFF, bits)):
        value = at.add(sve.AddOp, [every, value, term], bits)
    return at.add(sve.ShiftRightOp, [every, value, shift], bits, "rounded")


def store_narrowed(
    at: Cursor, lanes: SSAValue, address: Address, element: Attribute, value: SSAValue
) -> None:
    vector = value.type
    assert isinstance(vector, VectorType)
    if element == bf16:
        value = _rounded_to_bf16(at, value)
    elif element in sve.FLOATS and element != vector.element:
        rounded = at.add(sve.ConvertOp, [lanes, value], VectorType(element), "rounded")
        value = at.viewed(rounded, integer_vector(vector.lane_bytes, False))
    at.add(sve.StoreOp, [lanes, address, value], **_narrowed_to(element, vector))
