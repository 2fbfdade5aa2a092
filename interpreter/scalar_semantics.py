"""The stock `arith` and `math` ops, on NumPy scalars and on arrays alike.

Signless integers are held as signed ones, and wrap.
"""

import math
import operator as _operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects import affine, arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Operation
from xdsl.utils.type import get_element_type_or_self

from ..dialects.diagnostics import InputError
from .numerics import (
    DType,
    dtype_of,
    fused_multiply_add,
    is_float,
    maximum,
    minimum,
    reciprocal_root,
    round_half_away,
    round_once,
    truncating_divide,
)

Function = Callable[..., Any]
Unary = Callable[[Any], Any]
Binary = Callable[[Any, Any], Any]

operator: Any = _operator
"""Its stubs have no types for NumPy operands."""


class UndefinedError(Exception):
    """The operands give the op no defined result. `where` marks the last one's bad elements."""

    def __init__(self, message: str, where: Any = True):
        super().__init__(message)
        self.where = where


def _first(values: Any, where: Any) -> Any:
    return np.asarray(values)[where].flat[0]


def required_dtype(type_: Attribute, op: Operation) -> DType:
    element = get_element_type_or_self(type_)
    if (dtype := dtype_of(element)) is None:
        raise InputError(op, f"the interpreter does not compute with {element}")
    return dtype


def _unsigned(value: Any) -> Any:
    return value.astype(f"u{value.dtype.itemsize}")


def _signed(value: Any) -> Any:
    """An i1 that is set is -1."""
    return -value.astype(np.int8) if value.dtype.kind == "b" else value


def _as_unsigned(function: Function) -> Binary:
    return lambda a, b: function(_unsigned(a), _unsigned(b)).astype(a.dtype)


def _dividing(function: Function) -> Function:
    def divide(a: Any, b: Any) -> Any:
        if not (b.all() if b.ndim else b):
            raise UndefinedError("divides by zero", b == 0)
        return function(a, b)

    return divide


def _shifting(function: Function) -> Function:
    def shift(a: Any, b: Any) -> Any:
        if (bad := _unsigned(b) >= 8 * a.dtype.itemsize).any():
            message = f"shifts by {_first(b, bad)}, which is not below the width of its type"
            raise UndefinedError(message, bad)
        return function(a, b)

    return shift


def _population(x: Any) -> Any:
    return np.bitwise_count(_unsigned(x)).astype(x.dtype)


def _ceil_divide(a: Any, b: Any) -> Any:
    return a // b + (a % b != 0)


def _in_float64(function: Function) -> Function:
    def compute(*operands: Any) -> Any:
        result = function(*(np.asarray(operand, np.float64) for operand in operands))
        return round_once(np.asarray(result), operands[0].dtype)[()]

    return compute


def _on_arrays(function: Function) -> Function:
    return lambda *operands: np.asarray(function(*map(np.asarray, operands)))[()]


def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    if a.dtype.itemsize < 8 or not (a.ndim or b.ndim or c.ndim):
        return fused_multiply_add(a, b, c)
    return (a.astype(np.longdouble) * b + c).astype(np.float64)


_MATH: dict[str, Function] = {
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "atanh": np.arctanh,
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "fpowi": np.float_power,
    "powf": np.float_power,
    "round": round_half_away,
    "roundeven": np.rint,
    "rsqrt": reciprocal_root,
    **{
        function.__name__: function
        for family in (
            (np.cbrt, np.sqrt, np.ceil, np.floor, np.trunc, np.copysign),
            (np.exp, np.exp2, np.expm1, np.log, np.log10, np.log1p, np.log2),
            (np.cos, np.cosh, np.sin, np.sinh, np.tan, np.tanh),
        )
        for function in family
    },
}

_SAME_TYPE: dict[str, Function] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.divsi": _dividing(truncating_divide),
    "arith.remsi": _dividing(np.fmod),
    "arith.floordivsi": _dividing(operator.floordiv),
    "arith.ceildivsi": _dividing(_ceil_divide),
    "arith.divui": _dividing(_as_unsigned(operator.floordiv)),
    "arith.remui": _dividing(_as_unsigned(operator.mod)),
    "arith.ceildivui": _dividing(_as_unsigned(_ceil_divide)),
    "arith.minsi": np.minimum,
    "arith.maxsi": np.maximum,
    "arith.minui": _as_unsigned(np.minimum),
    "arith.maxui": _as_unsigned(np.maximum),
    "arith.shli": _shifting(operator.lshift),
    "arith.shrsi": _shifting(operator.rshift),
    "arith.shrui": _shifting(_as_unsigned(operator.rshift)),
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "arith.remf": np.fmod,
    "arith.negf": operator.neg,
    "arith.maximumf": _on_arrays(maximum),
    "arith.minimumf": _on_arrays(minimum),
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.select": _on_arrays(np.where),
    "math.absf": np.abs,
    "math.absi": np.abs,
    "math.ctpop": _population,
    "math.fma": _on_arrays(_multiply_add),
    **{f"math.{name}": _in_float64(function) for name, function in _MATH.items()},
}

_ON_CONDITIONS: dict[str, Function] = {
    "arith.addi": operator.xor,
    "arith.subi": operator.xor,
    **{
        name: _SAME_TYPE[name]
        for name in ("arith.muli", "arith.andi", "arith.ori", "arith.xori", "arith.select")
    },
}


def _comparison(op: arith.CmpiOp | arith.CmpfOp) -> Binary:
    number = op.predicate.value.data
    if isinstance(op, arith.CmpiOp):
        name = arith.CMPI_COMPARISON_OPERATIONS[number]
        relation, view = getattr(operator, name[-2:]), _unsigned if name[0] == "u" else _signed
        return lambda a, b: relation(view(a), view(b))
    name = arith.CMPF_COMPARISON_OPERATIONS[number]
    relation = getattr(operator, name[1:], None)
    if_unordered = name[0] == "u" or name == "true"

    def compare(a: Any, b: Any) -> Any:
        ordered = relation(a, b) if relation else name in ("true", "ord")
        return np.where(np.isnan(a) | np.isnan(b), if_unordered, ordered)[()]

    return compare


def _conversion(name: str, dtype: DType) -> Unary | None:
    def convert(value: Any) -> Any:
        if is_float(dtype):
            return round_once(np.asarray(value), dtype)[()]
        if is_float(value.dtype):
            value, limits = (
                np.trunc(np.float64(value)),
                np.iinfo(f"{name[-2]}{dtype.itemsize}".replace("s", "i")),
            )
            if (bad := ~((value >= limits.min) & (value < limits.max + 1))).any():
                message = f"converts {_first(value, bad)}, which its result type can't hold"
                raise UndefinedError(message, bad)
            value = value.astype(limits.dtype)
        return (value & 1 if dtype.kind == "b" else value).astype(dtype)

    match name:
        case "arith.extui" | "arith.uitofp" | "arith.index_castui":
            return lambda value: convert(_unsigned(value))
        case "arith.extsi" | "arith.sitofp" | "arith.index_cast":
            return lambda value: convert(_signed(value))
        case "arith.trunci" | "arith.extf" | "arith.truncf" | "arith.fptosi" | "arith.fptoui":
            return convert
        case "arith.bitcast":
            return lambda value: value.view(dtype)
        case _:
            return None


def constant_value(op: arith.ConstantOp) -> Any:
    dtype, value = required_dtype(op.result.type, op), op.value
    if isinstance(value, DenseIntOrFPElementsAttr):
        dense: Any = value
        return np.array(dense.get_values()).astype(dtype).reshape(dense.get_shape())
    if not isinstance(value, IntegerAttr | FloatAttr):
        raise InputError(op, "the interpreter reads only numbers and dense constants")
    number = value.value.data
    return np.array(number % 2**64 if isinstance(number, int) else number).astype(dtype)[()]


def affine_function(op: Operation) -> Function | None:
    """`affine.apply` and `affine.min`, on scalars and on arrays alike."""
    if not isinstance(op, affine.ApplyOp | affine.MinOp):
        return None
    map_ = op.map.data

    def apply(*operands: Any) -> Any:
        results = map_.eval(operands[: map_.num_dims], operands[map_.num_dims :])
        return np.min(np.broadcast_arrays(*results), axis=0).astype(np.int64)

    return apply


def scalar_function(op: Operation) -> Function | None:
    if len(op.results) != 1:
        return None
    dtype = required_dtype(op.results[0].type, op)
    if isinstance(op, arith.CmpiOp | arith.CmpfOp):
        return _comparison(op)
    table = _ON_CONDITIONS if dtype.kind == "b" else _SAME_TYPE
    return table.get(op.name) or _conversion(op.name, dtype)
