"""Steps towards the ops that a vector unit has, which serve every chip."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import f32, i1
from xdsl.ir import Attribute

from ..analysis.formulas import Formula, in_order, rewritten
from .narrowing import INDEX_CASTS

KEEPS_BITS = ("arith.select", "arith.bitcast")
TO_FLOAT = {"arith.sitofp": "arith.extsi", "arith.uitofp": "arith.extui"}

Step = Callable[[Formula], Formula | None]
"""The same value in simpler ops, or None if the chip has this one or we know of no way."""


def legal(values: Sequence[Formula], step: Step) -> list[Formula]:
    while any(step(formula) for formula in in_order(values)):
        values = rewritten(values, lambda formula: step(formula) or formula)
    return rewritten(values)


def widened(x: Formula) -> Formula:
    if (number := x.number) is not None and x.is_float:
        return x.constant(number, f32)
    return x.convert("arith.extf", f32) if x.is_float else x


def is_narrow_float(formula: Formula) -> bool:
    return formula.is_float and getattr(formula.type, "bitwidth", 32) < 32


def on_conditions(formula: Formula) -> Formula | None:
    name, (first, *others) = formula.name, formula.operands
    if name == "arith.trunci" and formula.type == i1:
        return (first & 1).compare("ne", 0)
    if first.type != i1:
        return None
    if name in ("arith.extui", "arith.extsi", *TO_FLOAT, *INDEX_CASTS):
        is_signed = name in ("arith.extsi", "arith.sitofp", "arith.index_cast")
        return formula.constant(-1 if is_signed else 1).where(first, 0)
    if name == "arith.select" and formula.type == i1:
        return first & others[0] | (first ^ -1) & others[1]
    if name == "arith.cmpi" and formula.predicate in ("eq", "ne"):
        return first ^ others[0] if formula.predicate == "ne" else first ^ others[0] ^ -1
    return None


def by_ordered_relations(formula: Formula) -> Formula | None:
    """Each chip has the ordered relations, and "unordered or not equal"."""
    predicate, (a, b) = formula.predicate, formula.operands
    opposite = {"ueq": "one", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt"}
    if predicate in opposite:
        return a.compare(opposite[predicate], b) ^ -1
    if predicate == "one":
        return a.compare("olt", b) | a.compare("ogt", b)
    if predicate == "ord":
        return a.compare("oeq", a) & b.compare("oeq", b)
    if predicate == "uno":
        return a.compare("une", a) | b.compare("une", b)
    return formula.constant(-(predicate == "true")) if predicate in ("true", "false") else None


def in_f32(formula: Formula) -> Formula:
    type_ = f32 if formula.is_float else formula.type
    wide = replace(formula, type=type_, operands=tuple(map(widened, formula.operands)))
    return wide.convert("arith.truncf", formula.type)


def in_wider_integers(formula: Formula, extension: str, type_: Attribute) -> Formula:
    operands = tuple(each.convert(extension, type_) for each in formula.operands)
    return replace(formula, type=type_, operands=operands).convert("arith.trunci", formula.type)
