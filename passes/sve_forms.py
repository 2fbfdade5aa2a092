"""What the A64FX's vector unit lacks, in terms of what it has.

Conversions between f32 and the types that are only stored stay until `sve-vectorize`, so that
products and packing can still tell them.
"""

from xdsl.dialects.builtin import bf16, f16, f32, f64, i1, i8, i16, i32

from ..analysis.formulas import Formula
from .expansions import IN_ANY_WIDTH, IN_F32, ON_BF16_BITS, SATURATING, Expansion, expanded
from .legal_forms import (
    KEEPS_BITS,
    TO_FLOAT,
    by_ordered_relations,
    in_f32,
    in_wider_integers,
    is_narrow_float,
    on_conditions,
    widened,
)
from .narrowing import narrowed
from .sve_expansions import IN_F32_AND_F64

FUNCTIONS = ("math.exp", "math.exp2", "math.log", "math.sin", "math.cos", "math.rsqrt", "math.sqrt")
"""Those that `sve.function` has."""

_NATIVE = (*FUNCTIONS, "arith.maxnumf", "arith.minnumf")
_NOT_IN_F16 = {"arith.divf", *FUNCTIONS, *IN_F32, *IN_F32_AND_F64}
_TO_INTEGER = ("arith.fptosi", "arith.fptoui")
_CONVERSIONS = (*TO_FLOAT, *_TO_INTEGER, "arith.extf", "arith.truncf")
_DIVISIONS = {"arith.divsi": "arith.extsi", "arith.divui": "arith.extui"}


def _tanh_by_expm1(x: Formula) -> Formula:
    """From 20 on it is 1 in f64."""
    grown = (x.apply("math.absf").apply("arith.minimumf", 20) * 2).apply("math.expm1")
    return (grown / (grown + 2)).apply("math.copysign", x)


_IN_F32 = IN_F32 | SATURATING | IN_F32_AND_F64
_IN_F64: dict[str, Expansion] = {
    **{name: each for name, each in IN_F32.items() if name != "math.erf"},
    "math.tanh": _tanh_by_expm1,
    **IN_F32_AND_F64,
}


def is_only_stored(formula: Formula) -> bool:
    return is_narrow_float(formula) and formula.type != f16


def _conversion(formula: Formula) -> Formula | None:
    """The chip converts between f16, f32 and f64, and between those and 32 or 64 bit integers."""
    name, (source,), type_ = formula.name, formula.operands, formula.type
    if name in TO_FLOAT and source.type in (i8, i16):
        return source.convert(TO_FLOAT[name], i32).convert("arith.sitofp", type_)
    if name in _TO_INTEGER and type_ in (i8, i16):
        return source.convert("arith.fptosi", i32).convert("arith.trunci", type_)
    if f32 in (source.type, type_):
        return None
    if is_only_stored(source):
        return widened(source).convert("arith.truncf" if is_narrow_float(formula) else name, type_)
    if is_only_stored(formula):
        wide = widened(source) if is_narrow_float(source) else source.convert(name, f32)
        return wide.convert("arith.truncf", type_)
    return None


def step_for_sve(formula: Formula) -> Formula | None:
    if formula.is_uniform or not formula.operands:
        return None
    name, first = formula.name, formula.operands[0]
    if (simpler := on_conditions(formula)) is not None:
        return simpler
    if name in _CONVERSIONS:
        return _conversion(formula)
    if name == "arith.cmpf" and (simpler := narrowed(formula)) is not None:
        return simpler
    if name == "arith.cmpf" and formula.predicate == "ord":
        return first.compare("uno", formula.operands[1]) ^ -1
    is_comparison = name == "arith.cmpf" and formula.predicate != "uno"
    if is_comparison and (simpler := by_ordered_relations(formula)) is not None:
        return simpler
    if first.type == bf16 and name in ON_BF16_BITS:
        return expanded(ON_BF16_BITS[name], formula)
    is_arithmetic = name not in KEEPS_BITS and formula.type in (first.type, i1)
    if is_arithmetic and (is_only_stored(first) or (first.type == f16 and name in _NOT_IN_F16)):
        return in_f32(formula)
    by_type = _IN_F32 if formula.type == f32 else _IN_F64 if formula.type == f64 else {}
    expansion = None if name in _NATIVE else IN_ANY_WIDTH.get(name) or by_type.get(name)
    if expansion and (simpler := expanded(expansion, formula)) is not None:
        return simpler
    if name in _DIVISIONS and formula.type in (i8, i16):
        return in_wider_integers(formula, _DIVISIONS[name], i32)
    return None
