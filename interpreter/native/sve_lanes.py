"""What `sve_semantics` computes, on lanes of bits, without predicates or poison."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import f64
from xdsl.ir import Attribute

from ...dialects import sve
from ...targets.a64fx import VECTOR_BYTES
from .. import sve_floats
from ..numerics import bits_of, float_info
from ..sve_semantics import COMBINERS, lane_dtype
from . import floats
from .arithmetic import is_float, lanewise, resized, sign_letter
from .assembly import Value, like, listed
from .lookups import looked_up
from .terms import Code, Term

_ROUNDINGS = {"even": "rint", "away": "round"}
_FUSED = sve.TernaryOperation | sve.ReciprocalStepOp | sve.RootStepOp | sve.TrigStepOp


class _Lanes:
    """Operations on the bits of lanes of one type."""

    def __init__(self, code: Code, element: Attribute):
        self.code, self.element = code, element
        self.width = sve.VectorType(element).lane_bytes
        self.dtype, self.sign = np.dtype(f"f{max(self.width, 2)}"), 1 << (8 * self.width - 1)

    def number(self, value: float) -> int:
        return int(bits_of(np.array(value, self.dtype)))

    def apply(self, kind: str, *operands: Term, **options: Any) -> Term:
        values = (each.value for each in operands)
        return self.code.term(lanewise(self.code, kind, self.element, *values, **options))

    def size(self, a: Term) -> Term:
        return a & (self.sign - 1)

    def is_nan(self, a: Term) -> Term:
        return self.size(a) > self.number(np.inf)

    def is_quiet(self, a: Term) -> Term:
        return self.size(a) >= self.number(np.nan)

    def is_zero_times_infinity(self, a: Term, b: Term) -> Term:
        x, y = self.size(a), self.size(b)
        return x.at_most(y).equals(0) & x.at_least(y).equals(self.number(np.inf))

    def with_nans(self, result: Term, *operands: Term) -> Term:
        if not is_float(self.element):
            return result
        code, cell = self.code, self.code.cell(result)
        with code.when((is_nan := self.is_nan(result)).any(), likely=False):
            chosen = code.term(like(result.value, self.number(np.nan)))
            for each in reversed(operands):
                chosen = self.is_nan(each).chooses(each, chosen)
            for each in reversed(operands):
                chosen = (self.is_nan(each) & ~self.is_quiet(each)).chooses(each, chosen)
            cell.value = is_nan.chooses(chosen | self.number(np.nan), result)
        return cell.value

    def plain(self, *operands: Term, kind: str, **options: Any) -> Term:
        return self.with_nans(self.apply(kind, *operands, **options), *operands)

    def divide(self, a: Term, b: Term) -> Term:
        if is_float(self.element):
            return self.plain(a, b, kind="div", keeps_subnormals=True)
        letter = sign_letter(self.element)
        negates = b.equals(-1 if letter == "s" else 0)
        divisor = (negates | b.equals(0)).chooses(1, b)
        quotient = self.code.term(self.code.op(f"{letter}div", a.value, divisor.value))
        return b.equals(0).chooses(0, negates.chooses(-a, quotient))

    def prefer_number(self, a: Term, b: Term, kind: str) -> Term:
        x = (self.is_quiet(a) & ~self.is_nan(b)).chooses(b, a)
        y = (self.is_quiet(b) & ~self.is_nan(a)).chooses(a, b)
        return self.with_nans(self.apply(kind, x, y), a, b)

    def shift(self, a: Term, count: Term, kind: str) -> Term:
        return self.apply(kind, a, count.is_below(8 * self.width).chooses(count, 8 * self.width))

    def multiply_add(self, addend: Term, a: Term, b: Term) -> Term:
        result = self.apply("mul_add_dst", addend, a, b)
        if not is_float(self.element):
            return result
        cell = self.code.cell(result)
        with self.code.when(self.is_nan(result).any(), likely=False):
            is_hidden = self.is_quiet(addend) & self.is_zero_times_infinity(a, b)
            cell.value = self.with_nans(result, is_hidden.chooses(a, addend), a, b)
        return cell.value

    def multiply_subtract(self, addend: Term, a: Term, b: Term) -> Term:
        return self.multiply_add(addend, self.apply("neg", a), b)

    def _filled(self, model: Term, value: float) -> Term:
        return self.code.term(like(model.value, self.number(value)))

    def _step(self, a: Term, b: Term, addend: float, x: Term, y: Term) -> Term:
        constant = self._filled(a, addend)
        result = self.apply("mul_add_dst", constant, x ^ self.sign, y)
        result = self.is_zero_times_infinity(a, b).chooses(constant, result)
        return self.with_nans(result, a ^ self.sign, b)

    def reciprocal_step(self, a: Term, b: Term) -> Term:
        return self._step(a, b, 2, a, b)

    def root_step(self, a: Term, b: Term) -> Term:
        is_greater = self.size(a) > self.size(b)
        halved = self.apply("mul", is_greater.chooses(a, b), self._filled(a, 0.5))
        return self._step(a, b, 1.5, halved, is_greater.chooses(b, a))

    def _doubled(self, a: Term) -> Value:
        return floats.doubled(self.code, a.value, self.element)

    def _scaled(self, value: Value, power: Term) -> Term:
        """A float64 times 2 to the power, as our type. No step but the last rounds what counts."""
        code = self.code

        def times(value: Value, power: Term) -> Value:
            return code.op("fmul", value, floats.as_float(code, ((power + 1023) << 52).value))

        for _ in range(2 * (self.element == f64)):
            step = (power > 1023).chooses(power.at_most(1023), 0)
            step = (power < -1022).chooses(-969, step)
            value, power = times(value, step), power - step
        value = times(value, power.at_most(1023).at_least(-1022))
        return code.term(floats.narrowed(code, value, self.element))

    def scale(self, a: Term, power: Term) -> Term:
        wide = self.code.term(self.code.cast("sext", power.value, "i64"))
        return self.with_nans(self._scaled(self._doubled(a), wide), a)

    def _parts(self, a: Term) -> tuple[Term, Term]:
        """The fraction in 512ths and the exponent, as `frexp` gives them."""
        code, size = self.code, self._doubled(self.size(a))
        is_tiny = code.term(code.op("fcmp olt", size, 2.0**-1000))
        normal = code.select(is_tiny.value, code.op("fmul", size, 2.0**64), size)
        bits = code.term(floats.as_bits(code, normal))
        exponent = (bits >> 52) - 1022
        return (bits >> 44) & 255 | 256, is_tiny.chooses(exponent - 64, exponent)

    def _estimate(self, a: Term, table: Any, place: Term, power: Term) -> Term:
        entries = looked_up(self.code, np.asarray(table / 256), place.value)
        result = self._scaled(floats.as_float(self.code, entries), power)
        result = self.size(a).equals(0).chooses(self.number(np.inf), result)
        return self.size(a).equals(self.number(np.inf)).chooses(0, result) | a & self.sign

    def reciprocal_estimate(self, a: Term) -> Term:
        fraction, exponent = self._parts(a)
        result = self._estimate(a, sve_floats.RECIPROCALS, fraction, -exponent)
        return self.with_nans(self.is_nan(a).chooses(a, result), a)

    def root_estimate(self, a: Term) -> Term:
        fraction, exponent = self._parts(a)
        halved = self.code.term(self.code.op("ashr", (exponent + 1).value, 1))
        result = self._estimate(a, sve_floats.ROOTS, fraction >> (exponent & 1), -halved)
        is_invalid = self.is_nan(a) | ((a < 0) & a.differs(self.sign))
        return self.with_nans(is_invalid.chooses(self.number(np.nan), result), a)

    def exp_table(self, a: Term) -> Term:
        table, info = sve_floats.power_fractions(self.width), float_info(self.dtype)
        fraction = self.code.term(looked_up(self.code, table, (a % len(table)).value))
        return (a // len(table) % 2**info.nexp) << info.nmant | fraction

    def trig_square(self, a: Term, quadrant: Term) -> Term:
        return self.with_nans(self.apply("mul", a, a) | quadrant << (8 * self.width - 1), a)

    def trig_select(self, a: Term, quadrant: Term) -> Term:
        chosen = (quadrant & 1).differs(0).chooses(self.number(1), a)
        return chosen ^ (quadrant & 2) << (8 * self.width - 2)

    def trig_step(self, a: Term, b: Term, term: int) -> Term:
        sine, cosine = sve_floats.trig_terms(self.width)[:, term]
        addend = (b < 0).chooses(self._filled(a, cosine), self._filled(a, sine))
        return self.multiply_add(addend, a, self.size(b))

    def dot(self, a: Term, b: Term, c: Term) -> Term:
        quarter = 2 * self.width
        extend = "ashr" if sign_letter(self.element) == "s" else "lshr"
        for part in range(4):
            x, y = (self.code.op(extend, (z << part * quarter).value, 3 * quarter) for z in (b, c))
            a += self.code.term(self.code.op("mul", x, y))
        return a

    def duplicate(self, a: Term) -> Term:
        return a.spread(f"i{8 * self.width}", VECTOR_BYTES // self.width)

    def index(self, start: Term, step: Term) -> Term:
        places = self.code.term(listed(range(VECTOR_BYTES // self.width), f"i{8 * self.width}"))
        return places * step + start

    def is_unordered(self, a: Term, b: Term) -> Term:
        return self.is_nan(a) | self.is_nan(b)

    def _converted_nan(self, source: "_Lanes", a: Term) -> Term:
        ours, theirs = (float_info(each.dtype).nmant for each in (self, source))
        payload = (a & (2**theirs - 1)).to("i64") << (52 - theirs) >> (52 - ours)
        nan = payload.to(f"i{8 * self.width}") | self.number(np.nan)
        return (a < 0).chooses(nan | self.sign, nan)

    def convert(self, a: Term, op: sve.ConvertOp) -> Term:
        code, source = self.code, _Lanes(self.code, op.source_element)
        bits, whole = a.to(f"i{8 * source.width}"), f"i{8 * self.width}"
        if not is_float(source.element):
            real = "double" if self.element == f64 else "float"
            value = code.cast(f"{sign_letter(source.element)}itofp", bits.value, real)
            return code.term(floats.narrowed(code, value, self.element)).to(a.value.element)
        value = floats.widened(code, bits.value, source.element)
        if is_float(self.element):
            result = code.term(floats.narrowed(code, value, self.element))
            nan = self._converted_nan(source, bits)
            return source.is_nan(bits).chooses(nan, result).to(a.value.element)
        limits = np.iinfo(lane_dtype(op))
        least = floats.clamped(code, floats.without_nan(code, value), float(limits.min), np.inf)
        is_within = code.op("fcmp olt", value, float(limits.max + 1))
        within = code.cast(f"fpto{sign_letter(self.element)}i", least, whole)
        result = code.select(
            code.op("or", is_within, source.is_nan(bits).value), within, limits.max
        )
        return code.term(resized(code, result, self.element, a.value.bits))


_FORMS: dict[type[sve.Instruction], Callable[..., Term]] = {
    **{
        kind: partial(_Lanes.plain, kind=kind.name.removeprefix("sve."))
        for kind in (sve.AddOp, sve.SubOp, sve.MulOp, sve.MaxOp, sve.MinOp, sve.AndOp, sve.NotOp)
    },
    sve.OrOp: partial(_Lanes.plain, kind="or"),
    sve.XorOp: partial(_Lanes.plain, kind="xor"),
    sve.SqrtOp: partial(_Lanes.plain, kind="sqrt", keeps_subnormals=True),
    sve.DivOp: _Lanes.divide,
    sve.MaxNumberOp: partial(_Lanes.prefer_number, kind="max"),
    sve.MinNumberOp: partial(_Lanes.prefer_number, kind="min"),
    sve.ShiftLeftOp: partial(_Lanes.shift, kind="shift_left"),
    sve.ShiftRightOp: partial(_Lanes.shift, kind="shift_right"),
    sve.ShiftRightSignedOp: partial(_Lanes.shift, kind="shift_right"),
    sve.ScaleOp: _Lanes.scale,
    sve.MultiplyAddOp: _Lanes.multiply_add,
    sve.MultiplySubtractOp: _Lanes.multiply_subtract,
    sve.ReciprocalEstimateOp: _Lanes.reciprocal_estimate,
    sve.ReciprocalStepOp: _Lanes.reciprocal_step,
    sve.RootEstimateOp: _Lanes.root_estimate,
    sve.RootStepOp: _Lanes.root_step,
    sve.ExpTableOp: _Lanes.exp_table,
    sve.TrigSquareOp: _Lanes.trig_square,
    sve.TrigSelectOp: _Lanes.trig_select,
    sve.DotOp: _Lanes.dot,
    sve.DuplicateOp: _Lanes.duplicate,
    sve.IndexOp: _Lanes.index,
}


def is_left_to_numpy(code: Code, op: sve.Instruction) -> bool:
    is_fused_double = isinstance(op, _FUSED) and op.vector.element == f64
    return isinstance(op, sve.FunctionOp) or (is_fused_double and not floats.can_fuse(code))


def computed(code: Code, op: sve.Instruction, *operands: Term) -> Term:
    """The operands have lanes of `op.lane_bytes`. A comparison gives lanes of `i1`."""
    lanes = _Lanes(code, op.vector.element)
    match op:
        case sve.AbsOp() | sve.NegOp():
            return lanes.apply(op.name.removeprefix("sve."), *operands)
        case sve.RoundOp():
            rounding = _ROUNDINGS.get(op.rounding.data, op.rounding.data)
            return lanes.plain(*operands, kind="truncate", rounding=rounding)
        case sve.TrigStepOp():
            return lanes.trig_step(*operands, term=op.term.value.data)
        case sve.ConvertOp():
            return lanes.convert(*operands, op=op)
        case sve.CompareOp() if op.relation.data == "uo":
            return lanes.is_unordered(*operands)
        case sve.CompareOp():
            return lanes.apply(op.relation.data, *operands)
        case _:
            return _FORMS[type(op)](lanes, *operands)


def reduced(code: Code, op: sve.ReduceOp, bits: Value) -> Term:
    lanes, combine = _Lanes(code, op.vector.element), _FORMS[COMBINERS[op.kind.data]]
    while bits.lanes > 1:
        halves = (code.term(code.shuffle(bits, range(first, bits.lanes, 2))) for first in (0, 1))
        bits = combine(lanes, *halves).value
    return code.term(bits)
