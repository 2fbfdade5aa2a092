"""Choosing the instruction for each formula.

All values of a nest share one width of *slot*, that of the widest. A narrower value lies in the low
bytes of its slot, where a cast leaves it, and the mask of the slots governs it there.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from xdsl.dialects.builtin import IndexType, f16, f32, i1, i16, i32
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.formulas import Formula
from ..analysis.nests import Fold
from ..analysis.uses import Uses
from ..dialects import ascv
from ..dialects.ascv.types import LANE_TYPES
from ..dialects.diagnostics import InputError

_EXP_SUB, _MUL_DST_ADD = "exp_sub", "mul_dst_add"

Kind = type[ascv.ComputeOperation]

_DIRECT: dict[str, tuple[Kind, Kind | None]] = {
    **dict.fromkeys(("arith.addf", "arith.addi"), (ascv.AddOp, ascv.AddsOp)),
    **dict.fromkeys(("arith.subf", "arith.subi"), (ascv.SubOp, None)),
    **dict.fromkeys(("arith.mulf", "arith.muli"), (ascv.MulOp, ascv.MulsOp)),
    **dict.fromkeys(("arith.divf", "arith.divsi", "arith.divui"), (ascv.DivOp, None)),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi", "arith.maxui"), (ascv.MaxOp, ascv.MaxsOp)),
    **dict.fromkeys(("arith.minimumf", "arith.minsi", "arith.minui"), (ascv.MinOp, ascv.MinsOp)),
    **dict.fromkeys(("math.absf", "math.absi"), (ascv.AbsOp, None)),
    "arith.negf": (ascv.NegOp, None),
    "arith.andi": (ascv.AndOp, None),
    "arith.ori": (ascv.OrOp, None),
    "arith.xori": (ascv.XorOp, None),
    "math.exp": (ascv.ExpOp, None),
    "math.log": (ascv.LnOp, None),
    "math.sqrt": (ascv.SqrtOp, None),
    _EXP_SUB: (ascv.ExpSubOp, None),
    _MUL_DST_ADD: (ascv.MulDstAddOp, None),
}
"""The instruction on registers, and the one that takes either operand as a scalar."""

_SHIFTS: dict[str, tuple[Kind, Kind]] = {
    "arith.shli": (ascv.ShiftLeftOp, ascv.ShiftLeftsOp),
    **dict.fromkeys(("arith.shrsi", "arith.shrui"), (ascv.ShiftRightOp, ascv.ShiftRightsOp)),
}
_ON_MASKS = {"arith.andi": ascv.MaskAndOp, "arith.ori": ascv.MaskOrOp, "arith.xori": ascv.MaskXorOp}
_ROUNDINGS = {"roundeven": "rint", **{name: name for name in ("round", "floor", "ceil", "trunc")}}
_CASTS = (
    "extf",
    "truncf",
    "sitofp",
    "fptosi",
    "extsi",
    "extui",
    "trunci",
    "index_cast",
    "index_castui",
    "bitcast",
)
_REDUCTIONS = {"add": "sum", "max": "max", "min": "min"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def lane_type(formula: Formula) -> Attribute:
    """An index takes 32 bits."""
    type_ = i32 if isinstance(formula.type, IndexType) else formula.type
    if type_ != i1 and type_ not in LANE_TYPES:
        hint = f"; use {str(type_)[0]}32" if str(type_) in ("i64", "f64") else ""
        message = f"can't lower {formula.origin.name} on {type_}: the vector unit has no such lanes"
        raise InputError(formula.origin, message + hint)
    return type_


def register_of(formula: Formula) -> ascv.RegisterType:
    return ascv.RegisterType(lane_type(formula))


def is_unsigned(name: str) -> bool:
    # The vendor's manual and its code disagree on a left shift of signed lanes.
    return name.endswith("ui") or name == "arith.shli"


def reduce_kind(fold: Fold) -> str | None:
    """The `Reduce` instruction for a fold, if there is one whose result has the same type."""
    kind, type_ = _REDUCTIONS.get(fold.name.removeprefix("arith.")[:3]), lane_type(fold.term)
    return kind if type_ in (f32, f16, i32) or (type_ == i16 and kind != "sum") else None


def contracted(roots: Sequence[Formula]) -> list[Formula]:
    """Use the instructions that do two ops, where that frees one and takes no extra move."""
    uses = Uses(roots)
    is_spare = uses.is_spare

    def multiply_add(formula: Formula, a: Formula, b: Formula, addend: Formula) -> Formula | None:
        if is_spare(addend, formula):
            return replace(formula, name="math.fma", operands=(a, b, addend))
        for spare, other in ((a, b), (b, a)) if formula.is_float else ():
            if is_spare(spare, formula):
                return replace(formula, name=_MUL_DST_ADD, operands=(spare, other, addend))
        return None

    def choose(formula: Formula) -> Formula | None:
        operands = formula.operands
        if formula.is_uniform:
            return None
        if formula.name == "math.fma":
            return multiply_add(formula, *operands)
        if formula.name == "math.exp" and operands[0].name == "arith.subf" and formula.type == f32:
            is_own = uses.is_single(operands[0])
            return (
                replace(formula, name=_EXP_SUB, operands=operands[0].operands) if is_own else None
            )
        for side in (0, 1) if formula.name == "arith.addf" else ():
            product, addend = operands[side], operands[1 - side]
            is_product = product.name == "arith.mulf" and is_spare(product, formula)
            if is_product and (
                found := multiply_add(formula, product.operands[0], product.operands[1], addend)
            ):
                return found
        return None

    return uses.rewritten(choose)


class Registers(Protocol):
    """What selection needs of the code around it."""

    def value(self, formula: Formula) -> SSAValue: ...
    def scalar(self, formula: Formula) -> SSAValue: ...
    def all_lanes(self) -> SSAValue: ...


class Selector:
    """`insert` places an op, and gives its first result."""

    def __init__(self, registers: Registers, insert: Callable[[Operation], SSAValue]):
        self._registers, self._insert = registers, insert

    def bitcast(self, value: SSAValue, type_: Attribute) -> SSAValue:
        if isinstance(value.owner, ascv.BitcastOp) and value.owner.operands[0].type == type_:
            return value.owner.operands[0]
        return value if value.type == type_ else self._insert(ascv.BitcastOp.of([value], type_))

    def masked(
        self,
        kind: type[ascv.VectorOperation],
        operands: Sequence[SSAValue],
        type_: Attribute | None,
        /,
        **words: str | int,
    ) -> SSAValue:
        return self._insert(kind.of([*operands, self._registers.all_lanes()], type_, **words))

    def _operand(self, formula: Formula, type_: Attribute) -> SSAValue:
        return self.bitcast(self._registers.value(formula), type_)

    def select(self, formula: Formula, is_fold: bool) -> SSAValue:
        """`is_fold` says that the formula is a step of a reduction, whose order is free."""
        name, operands = formula.name, formula.operands
        mnemonic, words = name.partition(".")[2], {"reassoc": is_fold and formula.is_float}
        if name in ("arith.cmpf", "arith.cmpi") and operands[0].type != i1:
            return self._compare(formula)
        if formula.type == i1 and name in _ON_MASKS:
            if name == "arith.xori" and operands[1].number:
                return self.masked(ascv.MaskNotOp, [self._registers.value(operands[0])], None)
            return self.masked(_ON_MASKS[name], list(map(self._registers.value, operands)), None)
        if name == "arith.select" and formula.type != i1:
            own = register_of(formula)
            moved = (
                own
                if own.element in ascv.SelectOp.ELEMENTS
                else ascv.integer_register(own.lane_bytes, False)
            )
            arms = [self._operand(each, moved) for each in operands[1:]]
            chosen = ascv.SelectOp.of([*arms, self._registers.value(operands[0])], moved)
            return self.bitcast(self._insert(chosen), own)
        if i1 in (formula.type, operands[0].type):
            raise self._refusal(formula)
        if mnemonic in _CASTS:
            return self._cast(formula, mnemonic)

        own = register_of(formula)
        type_ = ascv.integer_register(own.lane_bytes, False) if is_unsigned(name) else own
        if name in ("arith.subf", "arith.subi") and operands[1].is_uniform:
            name, operands = "arith.addf", (operands[0], _negated(operands[1]))
        kind, with_scalar = _DIRECT.get(name) or _SHIFTS.get(name) or (None, None)
        scalars = [each for each in operands if each.is_uniform]
        if name in _SHIFTS:
            source, count = self._operand(operands[0], type_), operands[1]
            kind, given = (
                (with_scalar, self._registers.scalar(count.constant(count.number, i16)))
                if count.number is not None
                else (kind, self._registers.value(count))
            )
            values, words = [source, given], {}
        elif name == "math.fma":
            a, b = sorted(operands[:2], key=lambda each: each.is_uniform)
            is_axpy = b.is_uniform and not is_fold and own.element in ascv.AxpyOp.ELEMENTS
            kind, words = (ascv.AxpyOp, {}) if is_axpy else (ascv.MulAddDstOp, words)
            values = [self._operand(each, own) for each in (formula.operands[2], a)]
            values.append(self._registers.scalar(b) if is_axpy else self._operand(b, own))
        elif mnemonic in _ROUNDINGS:
            kind, words = ascv.TruncateOp, {"rounding": _ROUNDINGS[mnemonic]}
            values = [self._operand(operands[0], own)]
        elif with_scalar and scalars and type_.element in with_scalar.ELEMENTS and not is_fold:
            (other,) = (each for each in operands if not each.is_uniform)
            kind, words = with_scalar, {}
            values = [self._operand(other, type_), self._registers.scalar(scalars[0])]
        else:
            values = [self._operand(each, type_) for each in operands] if kind else []
            words = words if kind is ascv.AddOp else {}
        if kind is None or type_.element not in kind.ELEMENTS:
            raise self._refusal(formula)
        return self.bitcast(self.masked(kind, values, type_, **words), own)

    def _compare(self, formula: Formula) -> SSAValue:
        predicate, (a, b) = formula.predicate, formula.operands
        type_, relation = register_of(a), predicate[-2:]
        if (a.is_float and (predicate[0] == "u") != (relation == "ne")) or relation not in (
            *_MIRRORED,
            "eq",
            "ne",
        ):
            raise self._refusal(formula)
        if not a.is_float and predicate[0] == "u":
            type_ = ascv.integer_register(type_.lane_bytes, False)
        if type_.element not in ascv.CompareOp.ELEMENTS:
            raise self._refusal(formula)
        if a.is_uniform:
            a, b, relation = b, a, _MIRRORED.get(relation, relation)
        kind, right = (
            (ascv.ComparesOp, self._registers.scalar(b))
            if b.is_uniform
            else (ascv.CompareOp, self._operand(b, type_))
        )
        return self.masked(kind, [self._operand(a, type_), right], None, predicate=relation)

    def _cast(self, formula: Formula, mnemonic: str) -> SSAValue:
        (source,) = formula.operands
        before, after = register_of(source), register_of(formula)
        is_integral = not (source.is_float or formula.is_float)
        if mnemonic == "bitcast" or (is_integral and after.lane_bytes <= before.lane_bytes):
            return self._operand(source, after)
        own = after
        if is_unsigned(mnemonic):
            before, after = (
                ascv.integer_register(each.lane_bytes, False) for each in (before, after)
            )
        mode = formula.properties.get("roundingmode")
        if (before.element, after.element) not in ascv.CASTS or mode is not None:
            raise self._refusal(formula)
        words = {"rounding": "trunc"} if mnemonic == "fptosi" else {}
        return self.bitcast(
            self.masked(ascv.CastOp, [self._operand(source, before)], after, **words), own
        )

    @staticmethod
    def _refusal(formula: Formula) -> InputError:
        types = dict.fromkeys(str(each.type) for each in (*formula.operands[-1:], formula))
        message = (
            f"can't lower {formula.origin.name} on {' to '.join(types)}: the vector unit has no "
            "such instruction, and asc-expand-math has left no other form of it"
        )
        return InputError(formula.origin, message)


def _negated(formula: Formula) -> Formula:
    if formula.is_float:
        number = formula.number
        return formula.apply("arith.negf") if number is None else formula.constant(-number)
    is_small = formula.number is not None and abs(formula.number) < 128
    return formula.constant(-(formula.number or 0)) if is_small else formula.constant(0) - formula
