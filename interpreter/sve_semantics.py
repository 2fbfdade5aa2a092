"""What each instruction computes, as a function of whole arrays of lanes."""

from functools import partial

import numpy as np

from ..dialects import sve
from ..targets.a64fx import VECTOR_BYTES
from . import sve_floats as floats
from .numerics import Array, DType, bits_of, maximum, minimum, reciprocal_root, truncating_divide
from .scalar_semantics import required_dtype
from .sve_floats import Function, propagating


def _divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else truncating_divide(a, b)  # NumPy's x // 0 is 0 too.


def _shift_left(a: Array, count: Array) -> Array:
    return (bits_of(a) << count).view(a.dtype)


def _shift_right_signed(a: Array, count: Array) -> Array:
    return a >> np.minimum(count, 8 * a.itemsize - 1).view(a.dtype)


def _multiply_subtract(a: Array, b: Array, c: Array) -> Array:
    return floats.multiply_add(a, -b, c)


def _dot(a: Array, b: Array, c: Array) -> Array:
    return a + (b.astype(a.dtype) * c).reshape(-1, 4).sum(axis=1, dtype=a.dtype)


def _duplicate(a: Array) -> Array:
    return a.repeat(VECTOR_BYTES // a.itemsize)


def _index(start: Array, step: Array) -> Array:
    return start + step * np.arange(VECTOR_BYTES // start.itemsize, dtype=start.dtype)


def _in_more_bits(function: Function, a: Array) -> Array:
    return function(a.astype(np.longdouble if a.itemsize == 8 else np.float64)).astype(a.dtype)


def _is_unordered(a: Array, b: Array) -> Array:
    return np.isnan(a) | np.isnan(b)


_LANEWISE: dict[type[sve.Instruction], Function] = {
    sve.AddOp: propagating(np.add),
    sve.SubOp: propagating(np.subtract),
    sve.MulOp: propagating(np.multiply),
    sve.DivOp: propagating(_divide),
    sve.MaxOp: propagating(maximum),
    sve.MinOp: propagating(minimum),
    sve.MaxNumberOp: floats.maximum_number,
    sve.MinNumberOp: floats.minimum_number,
    sve.AndOp: np.bitwise_and,
    sve.OrOp: np.bitwise_or,
    sve.XorOp: np.bitwise_xor,
    sve.ShiftLeftOp: _shift_left,
    sve.ShiftRightOp: np.right_shift,
    sve.ShiftRightSignedOp: _shift_right_signed,
    sve.ScaleOp: floats.scale,
    sve.MultiplyAddOp: floats.multiply_add,
    sve.MultiplySubtractOp: _multiply_subtract,
    sve.AbsOp: np.abs,
    sve.NegOp: np.negative,
    sve.NotOp: np.invert,
    sve.SqrtOp: propagating(np.sqrt),
    sve.ReciprocalEstimateOp: propagating(floats.reciprocal_estimate),
    sve.ReciprocalStepOp: floats.reciprocal_step,
    sve.RootEstimateOp: propagating(floats.root_estimate),
    sve.RootStepOp: floats.root_step,
    sve.ExpTableOp: floats.exp_table,
    sve.TrigSquareOp: floats.trig_square,
    sve.TrigSelectOp: floats.trig_select,
    sve.DotOp: _dot,
    sve.DuplicateOp: _duplicate,
    sve.IndexOp: _index,
}
_ROUNDINGS: dict[str, Function] = {
    "even": np.rint,
    "away": floats.round_half_away,
    "trunc": np.trunc,
    "floor": np.floor,
    "ceil": np.ceil,
}
_RELATIONS: dict[str, Function] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "uo": _is_unordered,
}
COMBINERS: dict[str, type[sve.Instruction]] = {
    "add": sve.AddOp,
    "max": sve.MaxOp,
    "min": sve.MinOp,
    "and": sve.AndOp,
    "orr": sve.OrOp,
    "eor": sve.XorOp,
}
LOGIC: dict[type[sve.Instruction], Function] = {
    sve.PredicateAndOp: np.bitwise_and,
    sve.PredicateOrOp: np.bitwise_or,
    sve.PredicateXorOp: np.bitwise_xor,
    sve.PredicateNotOp: np.invert,
}


def lane_dtype(op: sve.Instruction) -> DType:
    return required_dtype(op.vector.element, op)


def _convert(dtype: DType, lane_bytes: int, a: Array) -> Array:
    result = floats.convert(a[:: lane_bytes // a.itemsize], dtype)
    whole = result if dtype.kind == "i" else bits_of(result)
    return whole.astype(f"i{lane_bytes}").view(dtype)


def lanewise_function(op: sve.Instruction) -> Function | None:
    """It takes the operands but the predicate, and computes every lane."""
    match op:
        case sve.RoundOp():
            return propagating(_ROUNDINGS[op.rounding.data])
        case sve.FunctionOp():
            name = op.function.data
            function = reciprocal_root if name == "rsqrt" else getattr(np, name)
            return propagating(partial(_in_more_bits, function))
        case sve.TrigStepOp():
            return partial(floats.trig_step, op.term.value.data)
        case sve.ConvertOp():
            return partial(_convert, lane_dtype(op), op.lane_bytes)
        case sve.CompareOp():
            return _RELATIONS[op.relation.data]
        case _:
            return _LANEWISE.get(type(op))


def pair_order(op: sve.PairOperation) -> Array:
    """For each lane of the result, its place among the lanes of a and then b."""
    count, part = op.vector.lanes, int(op.part.data == "second")
    pair, side = np.divmod(np.arange(count), 2)
    if isinstance(op, sve.ZipOp):
        return side * count + part * count // 2 + pair
    return (
        2 * np.arange(count) + part
        if isinstance(op, sve.UnzipOp)
        else side * count + 2 * pair + part
    )


def identity_of(op: sve.ReduceOp) -> Array:
    dtype = lane_dtype(op)
    if dtype.kind == "f":
        return np.array({"max": -np.inf, "min": np.inf}.get(op.kind.data, 0), dtype)
    limits = np.iinfo(dtype)
    values = {"max": limits.min, "min": limits.max, "and": limits.min | limits.max}
    return np.array(values.get(op.kind.data, 0), dtype)


def reduce_lanes(kind: str, lanes: Array) -> Array:
    while len(lanes) > 1:
        lanes = _LANEWISE[COMBINERS[kind]](lanes[::2].copy(), lanes[1::2].copy())
    return lanes
