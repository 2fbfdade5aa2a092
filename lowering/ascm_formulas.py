"""Formulas in terms of what `ascm` has.

It computes in f32, f16 and i32, and compares and selects in f32. Other types go by way of those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from xdsl.dialects.builtin import IndexType, bf16, f16, f32, i1, i8, i16, i32
from xdsl.ir import Attribute

from ..analysis.formulas import COUNTER, READ, Formula, in_order, rewritten
from ..dialects import ascm
from ..dialects.ascv import ui8
from ..dialects.memory import width_bytes
from ..passes.narrowing import INDEX_CASTS
from ..passes.saturation import fitted_to_lanes

CAST = "cast"
"""One `Cast`. The detail is its rounding, or `EXACT` if the value is known to stay the same."""
GATHER = "gather"
"""The element at an offset in bytes. The detail is the buffer."""
BITCAST = "arith.bitcast"
EXACT = "exact"

_ROUNDINGS = {"roundeven": "rint", **{name: name for name in ("round", "floor", "ceil", "trunc")}}
_NOT_IN_F16 = ("arith.cmpf", "arith.select", *(f"math.{name}" for name in _ROUNDINGS))
_MOST_IN_RAMPS = 2**22
"""f32 holds every integer up to four times this."""


def converted(value: Formula, type_: Attribute, rounding: str = EXACT) -> Formula:
    """It starts from as far back as exact casts allow."""
    if value.name == CAST and value.detail == EXACT:
        earlier = value.operands[0]
        if earlier.type == type_ or (earlier.type, type_) in ascm.CASTS:
            return converted(earlier, type_, rounding)
    if value.type == type_ and rounding in (EXACT, "rint"):
        return value
    return Formula(CAST, type_, value.origin, (value,), rounding)


def _wide(value: Formula, is_signed: bool = True) -> Formula:
    """As an f32 or an i32."""
    if value.type in (f32, i32, i1):
        return value
    if value.is_float and (number := value.number) is not None:
        return value.constant(number, f32)
    if value.is_uniform:
        name = "extf" if value.is_float else "extsi" if is_signed else "extui"
        return value.convert(f"arith.{name}", f32 if value.is_float else i32)
    if value.is_float:
        return converted(value, f32)
    if value.type == i8:
        return converted(converted(value if is_signed else value.convert(BITCAST, ui8), f16), i32)
    whole = converted(converted(value, f32), i32)
    return whole if is_signed else whole & 0xFFFF


def _narrow(value: Formula, type_: Attribute) -> Formula:
    """From an i32 that the type can hold."""
    return converted(converted(converted(value, f32), f16) if type_ == i8 else value, type_)


def _as_float(value: Formula, rounding: str = EXACT) -> Formula:
    if value.is_uniform:
        return value.convert("arith.sitofp", f32)
    return converted(value, f32, rounding)


def accumulated(value: Formula) -> Formula:
    """As the f32 or i32 in which a row of it is reduced."""
    return value.convert(*(("arith.extf", f32) if value.is_float else ("arith.extsi", i32)))


def as_halves(value: Formula) -> Formula:
    """The f16 from which a cast makes the byte in memory of an i8 or an i1."""
    if value.type == i1:
        return (
            converted(value.constant(1, f32).where(value, 0), f16)
            if value.loops
            else (value.constant(1, f16).where(value, 0))
        )
    return value.convert("arith.sitofp", f16) if value.is_uniform else converted(value, f16)


def _without_indices(formula: Formula) -> Formula | None:
    """An index takes 32 bits."""
    operands = tuple(
        each.convert("arith.index_cast", i32)
        if each.is_uniform and each.type == IndexType()
        else each
        for each in formula.operands
    )
    type_ = i32 if formula.type == IndexType() else formula.type
    if formula.name in INDEX_CASTS:
        widening = "arith.extui" if formula.name.endswith("ui") else "arith.extsi"
        is_wider = width_bytes(type_) > width_bytes(operands[0].type)
        return operands[0].convert(widening if is_wider else "arith.trunci", type_)
    is_same = (type_, operands) == (formula.type, formula.operands)
    return None if is_same else replace(formula, type=type_, operands=operands)


def _conversion(formula: Formula) -> Formula | None:
    mnemonic, source, type_ = formula.name.partition(".")[2], formula.operands[0], formula.type
    if mnemonic in ("extsi", "extui") and source.type != i1:
        return _narrow(_wide(source, mnemonic == "extsi"), type_)
    if mnemonic == "trunci" and type_ != i1:
        spare = 32 - 8 * width_bytes(type_)
        return _narrow(_wide(source).apply("arith.shli", spare).apply("arith.shrsi", spare), type_)
    if mnemonic in _ROUNDINGS and type_ == f32:
        return Formula(CAST, f32, formula.origin, (source,), _ROUNDINGS[mnemonic])
    rounding = {"extf": EXACT, "truncf": "rint", "sitofp": "rint", "fptosi": "trunc"}.get(mnemonic)
    if rounding and (source.type, type_) in ascm.CASTS and "roundingmode" not in formula.properties:
        return converted(source, type_, rounding)
    return None


def _widened(formula: Formula) -> Formula | None:
    name, type_ = formula.name, formula.operands[-1].type
    is_comparison = name.startswith("arith.cmp")
    if formula.type != type_ and not is_comparison:
        return None
    if type_ not in (bf16, i8, i16) and not (type_ == f16 and name in _NOT_IN_F16):
        return None
    is_unsigned = name.endswith("ui") or (name == "arith.cmpi" and formula.predicate[0] == "u")
    operands = tuple(_wide(each, not is_unsigned) for each in formula.operands)
    if name == "arith.cmpi":
        relation = formula.predicate[-2:]
        a, b = map(_as_float, operands)
        return a.compare("une" if relation == "ne" else f"o{relation}", b)
    wide = replace(formula, type=i1 if is_comparison else operands[-1].type, operands=operands)
    if name == "arith.select" and not formula.is_float:
        return _narrow(wide, type_)
    return wide.convert("arith.truncf" if formula.is_float else "arith.trunci", formula.type)


def _integer_comparison(formula: Formula) -> Formula | None:
    """The chip tells only whether two integers are equal."""
    predicate, (a, b) = formula.predicate, formula.operands
    if predicate[0] == "u":
        return (a + -(2**31)).compare(f"s{predicate[1:]}", b + -(2**31))
    if opposite := {"ne": "eq", "slt": "sge", "sgt": "sle"}.get(predicate):
        return a.compare(opposite, b) ^ -1
    extreme = {"sle": "arith.minsi", "sge": "arith.maxsi"}.get(predicate)
    return a.apply(extreme, b).compare("eq", a) if extreme else None


def is_negation(formula: Formula) -> bool:
    return formula.name == "arith.xori" and formula.type == i1 and bool(formula.operands[1].number)


def _negated(value: Formula) -> Formula:
    if not value.is_float:
        return value.constant(0) - value
    return value.apply("arith.negf") if value.number is None else value.constant(-value.number)


def _quotient(a: Formula, b: Formula) -> Formula:
    """Two divisions in f32 give the nearest integer or its neighbour, exactly."""
    above, below = _as_float(a, "rint"), _as_float(b, "rint")
    near = converted(above / below, i32, "trunc")
    near += converted(_as_float(a - near * b, "rint") / below, i32, "rint")
    is_past = (_as_float(a - near * b, "rint") * above).compare("olt", 0)
    step = a.constant(-1).where((above * below).compare("ogt", 0), 1)
    return (near + step).where(is_past, near)


def _unsigned_quotient(a: Formula, b: Formula) -> Formula:
    half = a.apply("arith.shrui", 1).apply("arith.divsi", b)
    near = (half + half).where(b.compare("sge", 0), 0)
    return (near + 1).where((a - near * b).compare("uge", b), near)


def _gathered_byte(formula: Formula) -> Formula:
    """It comes with its neighbour."""
    (offset,) = formula.operands
    pair = _wide(replace(formula, type=i16, operands=(offset & -2,)))
    byte = pair.where((offset & 1).compare("eq", 0), pair.apply("arith.shrsi", 8))
    whole = byte.convert("arith.trunci", i8)
    return whole if formula.type == i8 else whole.compare("ne", 0)


def _missing(formula: Formula) -> Formula | None:
    """What has no instruction in any type."""
    a, b = formula.operands[0], formula.operands[-1]
    match formula.name.partition(".")[2]:
        case "cmpi" if a.type == i32:
            return _integer_comparison(formula)
        case "select" if is_negation(a):
            return b.where(a.operands[0], formula.operands[1])
        case "select" if formula.type == i32:
            chosen, other = (each.convert(BITCAST, f32) for each in formula.operands[1:])
            return chosen.where(a, other).convert(BITCAST, i32)
        case "xori" if formula.type == i32:
            return (a | b) - (a & b)
        case "xori" if formula.type == i1 and not is_negation(formula):
            return (a | b) & (a & b ^ -1)
        case "maxui" | "minui" if formula.type == i32:
            signed = formula.name.replace("ui", "si")
            return (a + -(2**31)).apply(signed, b + -(2**31)) + -(2**31)
        case "divsi" if formula.type == i32:
            return _quotient(a, b)
        case "divui" if formula.type == i32:
            return _unsigned_quotient(a, b)
        case "negf":
            return a * -1
        case "absi":
            return a.apply("arith.maxsi", a * -1)
        case "subf" | "subi" if b.is_uniform:
            return a + _negated(b)
        case "subf" if a.name == "arith.mulf" and b.loops < a.loops:  # It becomes a multiply-add.
            return a + b * -1
        case "fma":
            return a * formula.operands[1] + b
        case _:
            return None


def _simpler(formula: Formula) -> Formula | None:
    if formula.name == GATHER and formula.type in (i1, i8):
        return _gathered_byte(formula)
    if formula.is_uniform or formula.name in (CAST, GATHER, BITCAST):
        return None
    if formula.name == READ and formula.type == i1:
        return replace(formula, type=i8).compare("ne", 0)
    if not formula.operands:
        return None
    return _conversion(formula) or _widened(formula) or _missing(formula)


def _linear(formula: Formula) -> tuple[dict[int, int], Formula] | None:
    """An index as a slope for each loop, and a scalar."""
    if formula.is_uniform:
        return {}, formula
    if formula.name == COUNTER:
        return {cast(int, formula.detail): 1}, formula.constant(0)
    if formula.name not in ("arith.addi", "arith.subi", "arith.muli"):
        return None
    a, b = formula.operands
    if (first := _linear(a)) is None or (second := _linear(b)) is None:
        return None
    rest = first[1].apply(formula.name, second[1])
    if formula.name == "arith.muli":
        slopes, factor = (second[0], a.number) if a.is_uniform else (first[0], b.number)
        return None if factor is None else ({n: s * int(factor) for n, s in slopes.items()}, rest)
    sign = 1 if formula.name == "arith.addi" else -1
    return {n: first[0].get(n, 0) + sign * second[0].get(n, 0) for n in formula.loops}, rest


def _on_ramps(formula: Formula, most_trips: Mapping[int, int]) -> Formula | None:
    """Indices compare exactly in f32, with a ramp along one loop on each side."""
    if formula.name != "arith.cmpi" or formula.is_uniform or formula.predicate[0] == "u":
        return None
    a, b = formula.operands
    if a.type != IndexType() or (linear := _linear(a - b)) is None:
        return None
    slopes, rest = linear
    if sum(abs(slope) * most_trips[loop] for loop, slope in slopes.items()) >= _MOST_IN_RAMPS:
        return None

    def ramp(loop: int, slope: int) -> Formula:
        plain = Formula(COUNTER, f32, formula.origin, detail=loop)
        return plain if slope == 1 else plain * slope

    (loop, slope), *others = sorted(slopes.items(), key=lambda each: -each[1])
    clamped = rest.apply("arith.minsi", _MOST_IN_RAMPS).apply("arith.maxsi", -_MOST_IN_RAMPS)
    right = _as_float(_negated(clamped).convert("arith.index_cast", i32))
    for other, factor in others:
        right = ramp(other, -factor) + right
    relation = formula.predicate[-2:]
    return ramp(loop, slope).compare("une" if relation == "ne" else f"o{relation}", right)


def legal(values: Sequence[Formula], most_trips: Mapping[int, int]) -> list[Formula]:
    """Only the loops in `most_trips`, which are at most two, may have counters."""
    values = rewritten(values, lambda each: _on_ramps(each, most_trips) or fitted_to_lanes(each))
    values = rewritten(
        values, lambda each: each if each.is_uniform else _without_indices(each) or each
    )
    while any(map(_simpler, in_order(values))):
        values = rewritten(values, lambda each: _simpler(each) or each)
    return rewritten(values)
