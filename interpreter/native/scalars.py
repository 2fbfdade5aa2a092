"""Native forms of the scalar ops. A value is held as an integer of its bits."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from ..numerics import Array, DType, bits_of, dtype_of
from ..scalar_semantics import UndefinedError, affine_function, constant_value, scalar_function
from .assembly import NotCoveredError, Value, constant
from .requests import in_numpy
from .terms import Code
from .work import Like

_PLAIN = {"addi": "add", "subi": "sub", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor"}
_EXTREMES = {"minsi": "smin", "maxsi": "smax", "minui": "umin", "maxui": "umax"}
_SHIFTS = {"shli": "shl", "shrui": "lshr", "shrsi": "ashr"}
_DIVISIONS = {"divui": "udiv", "remui": "urem", "divsi": "sdiv", "remsi": "srem"}
_SIGNED_CASTS, _UNSIGNED_CASTS = ("index_cast", "extsi", "trunci"), ("index_castui", "extui")


def scalar_dtype(value: SSAValue) -> DType:
    if (dtype := dtype_of(value.type)) is None:
        raise NotCoveredError(f"a value of type {value.type}")
    return dtype


def element_for(value: SSAValue) -> str:
    dtype = scalar_dtype(value)
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def _divided(code: Code, name: str, a: Value, b: Value) -> Value:
    """By a positive divisor."""
    if name in _DIVISIONS:
        return code.op(_DIVISIONS[name], a, b)
    is_signed = name != "ceildivui"
    quotient, rest = (code.term(code.op("us"[is_signed] + x, a, b)) for x in ("div", "rem"))
    if name == "floordivsi":
        return (quotient - (rest < 0)).value
    return (quotient + (rest > 0)).value


@cache
def _on_bits(like: Like) -> Callable[..., Array | None]:
    op = like.op
    if (function := affine_function(op) or scalar_function(op)) is None:
        raise NotCoveredError
    dtypes, result = list(map(scalar_dtype, op.operands)), scalar_dtype(op.results[0])

    def apply(*operands: Array) -> Array | None:
        values = (each.view(dtype)[0] for each, dtype in zip(operands, dtypes, strict=True))
        try:
            return bits_of(np.asarray(function(*values), result))
        except UndefinedError:
            return None

    return apply


def _in_numpy(code: Code, op: Operation, *operands: Value) -> Value:
    def in_bytes(value: Value) -> Value:
        return code.cast("zext", value, "i8") if value.element == "i1" else value

    element = element_for(op.results[0])
    model = Value("", "i8" if element == "i1" else element)
    result = in_numpy(code, _on_bits(Like.of(op)), model, *map(in_bytes, operands))
    return code.cast("trunc", result, element)


def scalar_result(code: Code, op: Operation, *operands: Any) -> Value:
    """What is rare, as floats are, is left to the reference engine's function."""
    name, element = op.name.removeprefix("arith."), element_for(op.results[0])
    if isinstance(op, arith.ConstantOp):
        return constant(int(bits_of(constant_value(op))), element)
    if isinstance(op, arith.CmpiOp):
        relation = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        return code.op(f"icmp {relation}", *operands)
    if name in _PLAIN:
        return code.op(_PLAIN[name], *operands)
    if name == "select":
        return code.select(*operands)
    if name in _SIGNED_CASTS and operands[0].bits < int(element[1:]):
        return code.cast("sext", operands[0], element)
    if name in (*_SIGNED_CASTS, *_UNSIGNED_CASTS):
        return code.term(operands[0]).to(element).value
    if element == "i1":
        return _in_numpy(code, op, *operands)
    if name in _EXTREMES:
        return code.intrinsic(_EXTREMES[name], *operands)
    if name in _SHIFTS:
        code.guard(code.op("icmp ult", operands[1], operands[1].bits))
        return code.op(_SHIFTS[name], *operands)
    if name in (*_DIVISIONS, "floordivsi", "ceildivsi", "ceildivui"):
        code.guard(code.op("icmp sgt", operands[1], 0))
        return _divided(code, name, *operands)
    return _in_numpy(code, op, *operands)
