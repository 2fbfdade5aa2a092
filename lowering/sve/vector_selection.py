"""Choosing the SVE instruction for each formula.

A narrow value lies in the low bytes of its lane. Arithmetic runs on all lanes, and on all of their
bytes, so the rest holds junk but never poison. Only accesses and folds are predicated.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from xdsl.dialects.builtin import IndexType, i1
from xdsl.ir import Attribute, SSAValue

from ...analysis.formulas import Formula
from ...dialects import sve
from ...dialects.diagnostics import InputError
from ...dialects.memory import width_bytes
from ...passes.sve_forms import FUNCTIONS
from ..scopes import ScopedWriter
from .stored_floats import STORED_FLOATS
from .vector_forms import MULTIPLY_SUBTRACT, RECIPROCAL, TABLE

Kind = type[sve.Instruction]


def _each(kind: Kind, *mnemonics: str) -> dict[str, Kind]:
    return {name if "." in name else f"arith.{name}": kind for name in mnemonics}


SHIFTS = {
    **_each(sve.ShiftLeftOp, "shli"),
    **_each(sve.ShiftRightOp, "shrui"),
    **_each(sve.ShiftRightSignedOp, "shrsi"),
}
_DIRECT = {
    **_each(sve.AddOp, "addf", "addi"),
    **_each(sve.SubOp, "subf", "subi"),
    **_each(sve.MulOp, "mulf", "muli"),
    **_each(sve.DivOp, "divf", "divsi", "divui"),
    **_each(sve.MaxOp, "maximumf", "maxsi", "maxui"),
    **_each(sve.MinOp, "minimumf", "minsi", "minui"),
    **_each(sve.MaxNumberOp, "maxnumf"),
    **_each(sve.MinNumberOp, "minnumf"),
    **_each(sve.AndOp, "andi"),
    **_each(sve.OrOp, "ori"),
    **_each(sve.XorOp, "xori"),
    **_each(sve.AbsOp, "math.absf", "math.absi"),
    **_each(sve.NegOp, "negf"),
    **SHIFTS,
    "math.fma": sve.MultiplyAddOp,
    MULTIPLY_SUBTRACT: sve.MultiplySubtractOp,
}
_ON_PREDICATES = {
    **_each(sve.PredicateAndOp, "andi"),
    **_each(sve.PredicateOrOp, "ori"),
    **_each(sve.PredicateXorOp, "xori"),
}
_ROUNDINGS = {
    "math.roundeven": "even",
    "math.round": "away",
    **{f"math.{name}": name for name in ("floor", "ceil", "trunc")},
}
_RESIZES = ("bitcast", "extsi", "extui", "trunci", "index_cast", "index_castui")
_CONVERSIONS = ("extf", "truncf", "sitofp", "uitofp", "fptosi", "fptoui")
_RELATIONS = {"une": "ne", "uno": "uo"}


def function_of(formula: Formula) -> str | None:
    """The `sve.function` that it is."""
    return formula.name.removeprefix("math.") if formula.name in (*FUNCTIONS, RECIPROCAL) else None


def register_of(formula: Formula, index_type: Attribute) -> sve.VectorType:
    type_ = index_type if isinstance(formula.type, IndexType) else formula.type
    if type_ in sve.LANE_TYPES:
        return sve.VectorType(type_)
    if type_ == i1 or str(type_) in STORED_FLOATS:
        return sve.integer_vector(width_bytes(type_), signed=False)
    message = f"can't lower {formula.origin.name} on {type_}: the A64FX has no such lanes"
    raise InputError(formula.origin, message)


def unsigned(type_: sve.VectorType) -> sve.VectorType:
    return sve.integer_vector(type_.lane_bytes, signed=False)


def _refusal(formula: Formula) -> InputError:
    types = " to ".join(dict.fromkeys(str(each.type) for each in (*formula.operands[-1:], formula)))
    cause = "the A64FX has no such instruction, and xasc has no expansion of it"
    return InputError(formula.origin, f"can't lower {formula.origin.name} on {types}: {cause}")


class Selector(ScopedWriter, ABC):
    slot_bytes: int
    index_type: Attribute

    @abstractmethod
    def uniform(self, formula: Formula) -> SSAValue: ...

    @abstractmethod
    def all_lanes(self, lane_bytes: int) -> SSAValue: ...

    def reinterpret(self, value: SSAValue, type_: Attribute) -> SSAValue:
        if value.type != type_ and isinstance(value.owner, sve.ReinterpretOp):
            value = value.owner.operands[0]
        if value.type == type_:
            return value
        return self.insert(sve.ReinterpretOp.of([value], type_))

    def arithmetic(
        self, name: str, operands: Sequence[SSAValue], mask: SSAValue | None = None
    ) -> SSAValue:
        """Outside the mask it gives the first operand, which for a fused product is the addend."""
        own = sve.vector_type(operands[0])
        type_ = unsigned(own) if name.endswith("ui") else own
        values = [self.reinterpret(operands[0], type_)]
        values += (
            self.reinterpret(x, unsigned(own) if name in SHIFTS else type_) for x in operands[1:]
        )
        words = {"inactive": "merge"} if mask else {}
        op = _DIRECT[name].of([mask or self.all_lanes(own.lane_bytes), *values], type_, **words)
        return self.reinterpret(self.insert(op), own)

    def select(self, formula: Formula, operands: Sequence[SSAValue]) -> SSAValue:
        name, first = formula.name, formula.operands[0]
        mnemonic = name.removeprefix("arith.")
        if mnemonic in ("cmpf", "cmpi") and first.type != i1:
            return self._compare(formula, operands)
        if formula.type == i1 and name in _ON_PREDICATES:
            every = self.all_lanes(self.slot_bytes)
            if name == "arith.xori" and formula.operands[1].number:
                return self.insert(sve.PredicateNotOp.of([every, operands[0]]))
            return self.insert(_ON_PREDICATES[name].of([every, *operands]))
        own = register_of(formula, self.index_type)
        if mnemonic == "select":
            return self.insert(sve.SelectOp.of(operands, own))
        if name == TABLE:
            slots = sve.integer_vector(self.slot_bytes, signed=False)
            given = [self.reinterpret(each, slots) for each in operands]
            return self.reinterpret(self.insert(sve.TableOp.of(given, slots)), own)
        if i1 in (formula.type, first.type) or "roundingmode" in formula.properties:
            raise _refusal(formula)
        if mnemonic in _RESIZES:
            return self._resize(formula, operands[0], own)
        if str(formula.type) in STORED_FLOATS:
            raise _refusal(formula)
        if mnemonic in _CONVERSIONS:
            source = sve.vector_type(operands[0])
            value = self.reinterpret(
                operands[0], unsigned(source) if mnemonic == "uitofp" else source
            )
            every = self.all_lanes(max(source.lane_bytes, own.lane_bytes))
            op = sve.ConvertOp.of([every, value], unsigned(own) if mnemonic == "fptoui" else own)
            return self.reinterpret(self.insert(op), own)
        if name in _DIRECT:
            return self.arithmetic(name, [operands[2], *operands[:2]] if operands[2:] else operands)
        given = [self.all_lanes(own.lane_bytes), *operands]
        if name in _ROUNDINGS:
            return self.insert(sve.RoundOp.of(given, own, rounding=_ROUNDINGS[name]))
        if function := function_of(formula):
            return self.insert(sve.FunctionOp.of(given, own, function=function))
        raise _refusal(formula)

    def _compare(self, formula: Formula, operands: Sequence[SSAValue]) -> SSAValue:
        predicate, type_ = formula.predicate, sve.vector_type(operands[0])
        if formula.name == "arith.cmpi" and predicate[0] == "u":
            operands = [self.reinterpret(each, unsigned(type_)) for each in operands]
        relation = _RELATIONS.get(predicate, predicate[-2:])
        every = self.all_lanes(type_.lane_bytes)
        return self.insert(sve.CompareOp.of([every, *operands], relation=relation))

    def _resize(self, formula: Formula, source: SSAValue, own: sve.VectorType) -> SSAValue:
        value, source_bits = self.reinterpret(source, own), 8 * sve.vector_type(source).lane_bytes
        if (gap := 8 * own.lane_bytes - source_bits) <= 0:
            return value
        if formula.name.endswith("ui"):
            low_bits = self.uniform(formula.constant(2**source_bits - 1))
            return self.arithmetic("arith.andi", [value, low_bits])
        count = self.uniform(formula.constant(gap))
        return self.arithmetic(
            "arith.shrsi", [self.arithmetic("arith.shli", [value, count]), count]
        )
