"""Choosing the `ascm` instruction for each formula."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import bf16, f16, f32, i1, i8, i16, i32
from xdsl.ir import Attribute

from ..analysis.formulas import COUNTER, READ, Access, Formula, in_order
from ..dialects import ascm
from ..dialects.ascv import ui8, ui32
from ..dialects.diagnostics import InputError
from ..dialects.memory import width_bytes
from .ascm_formulas import BITCAST, CAST, EXACT, GATHER, is_negation

Kind = type[ascm.Instruction]

_TYPES = (f32, f16, bf16, i32, i16, i8, ui8, i1)
_DIRECT: dict[str, tuple[Kind, Kind | None]] = {
    **dict.fromkeys(("arith.addf", "arith.addi"), (ascm.AddOp, ascm.AddsOp)),
    **dict.fromkeys(("arith.subf", "arith.subi"), (ascm.SubOp, None)),
    **dict.fromkeys(("arith.mulf", "arith.muli"), (ascm.MulOp, ascm.MulsOp)),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi"), (ascm.MaxOp, ascm.MaxsOp)),
    **dict.fromkeys(("arith.minimumf", "arith.minsi"), (ascm.MinOp, ascm.MinsOp)),
    "arith.divf": (ascm.DivOp, None),
    "math.absf": (ascm.AbsOp, None),
    "math.exp": (ascm.ExpOp, None),
    "math.log": (ascm.LnOp, None),
    "math.sqrt": (ascm.SqrtOp, None),
}
"""The instruction on buffers, and the one that takes either operand as a scalar."""
_ON_BITS: dict[str, Kind] = {"arith.andi": ascm.AndOp, "arith.ori": ascm.OrOp}
_SHIFTS: dict[str, tuple[Kind, Attribute]] = {
    "arith.shli": (ascm.ShiftLeftOp, ui32),
    "arith.shrui": (ascm.ShiftRightOp, ui32),
    "arith.shrsi": (ascm.ShiftRightOp, i32),
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


@dataclass(frozen=True, eq=False)
class Step:
    """How a formula gets into memory. With no `kind` it is there already.

    If the instruction reads its destination, the first source is what that must hold.
    """

    formula: Formula
    kind: Kind | None
    sources: tuple["Step", ...] = ()
    scalar: Formula | None = None
    keyword: str | None = None
    given_element: Attribute | None = None

    @property
    def element(self) -> Attribute:
        return self.given_element or self.formula.type

    @property
    def is_bits(self) -> bool:
        return self.formula.type == i1

    @property
    def width_bytes(self) -> int:
        """0 for bits."""
        return 0 if self.is_bits else width_bytes(self.formula.type)

    def copied(self) -> "Step":
        if self.kind is ascm.DuplicateOp:
            return Step(self.formula, self.kind, scalar=self.scalar)
        return Step(self.formula, ascm.CopyOp, (self,))


def folding_instruction(name: str, type_: Attribute) -> Kind | None:
    """The one that can fold all its repeats into one."""
    kind = _DIRECT.get(name, (None,))[0]
    is_folding = kind is not None and issubclass(kind, ascm.FoldingOperation)
    return kind if is_folding and type_ in (f32, f16, i32) else None


def _refusal(formula: Formula, reason: str = "has no such instruction") -> InputError:
    types = dict.fromkeys(str(each.type) for each in (*formula.operands[-1:], formula))
    message = f"can't lower {formula.origin.name} on {' to '.join(types)}: the vector unit"
    return InputError(formula.origin, f"{message} {reason}")


def check_types(values: Sequence[Formula], chip_name: str) -> None:
    for each in in_order(values, lambda formula: formula.is_uniform and formula not in values):
        if each.type not in _TYPES and str(each.type) != "index":
            hint = f"; use {str(each.type)[0]}32" if str(each.type) in ("i64", "f64") else ""
            raise _refusal(each, f"of {chip_name} has no {each.type}{hint}")


class Steps:
    """Of legal formulas. Only a `Copy` has strides long enough for what `is_blocked`."""

    def __init__(self, roots: Sequence[Formula], is_blocked: Callable[[Access], bool]):
        self._is_blocked = is_blocked
        formulas = in_order(roots, lambda each: each.is_uniform)
        self._uses = Counter([*roots, *(each for formula in formulas for each in formula.operands)])
        self._steps: dict[Formula, Step] = {}
        for formula in formulas:
            self._steps[formula] = self._choose(formula)

    def of(self, formula: Formula) -> Step:
        if formula not in self._steps:  # A scalar, which fills one block.
            self._steps[formula] = Step(formula, ascm.DuplicateOp, scalar=formula)
            if formula.type == i1:
                flag = self.of(formula.constant(1, f32).where(formula, 0))
                self._steps[formula] = Step(
                    formula, ascm.CompareScalarOp, (flag,), flag.formula.constant(0), "ne", f32
                )
        return self._steps[formula]

    def _step(
        self,
        formula: Formula,
        kind: Kind,
        operands: Sequence[Formula],
        keyword: str | None = None,
        element: Attribute | None = None,
    ) -> Step:
        """If the instruction takes a scalar, that is the last operand."""
        scalar = operands[-1] if kind.TAKES_SCALAR else None
        sources = tuple(map(self.of, operands[: len(operands) - kind.TAKES_SCALAR]))
        step = Step(formula, kind, sources, scalar, keyword, element)
        if step.element not in kind.ELEMENTS:
            raise _refusal(formula)
        return step

    def _choose(self, formula: Formula) -> Step:
        name, operands = formula.name, formula.operands
        if name == READ:
            given = Step(formula, None)
            return given.copied() if self._is_blocked(formula.access) else given
        if name == COUNTER:
            return Step(formula, ascm.RampOp)
        if name == BITCAST:
            return self.of(operands[0])
        if name == GATHER:
            return self._step(formula, ascm.GatherOp, operands)
        if name == CAST:
            roundings = ascm.CASTS[operands[0].type, formula.type]
            rounding = formula.detail if formula.detail != EXACT else None
            word = next((each for each in roundings if each == rounding), roundings[0])
            return self._step(formula, ascm.CastOp, operands, word, operands[0].type)
        if name in ("arith.cmpf", "arith.cmpi"):
            return self._compare(formula)
        if name == "arith.select":
            kind = ascm.SelectScalarOp if operands[2].is_uniform else ascm.SelectOp
            return self._step(formula, kind, operands)
        if is_negation(formula):
            return self._step(formula, ascm.NotOp, operands[:1], element=i16)
        if name in _ON_BITS:
            return self._step(formula, _ON_BITS[name], operands, element=i16)
        if name in _SHIFTS:
            if not operands[1].is_uniform:
                raise _refusal(formula, "shifts all lanes by one count")
            return self._step(formula, _SHIFTS[name][0], operands, element=_SHIFTS[name][1])
        if name not in _DIRECT:
            raise _refusal(formula)
        if name == "arith.addf" and (fused := self._multiply_add(formula)):
            return fused
        kind, with_scalar = _DIRECT[name]
        if with_scalar and any(each.is_uniform for each in operands):
            return self._step(formula, with_scalar, sorted(operands, key=lambda x: x.is_uniform))
        return self._step(formula, kind, operands)

    def _compare(self, formula: Formula) -> Step:
        predicate, (a, b) = formula.predicate, formula.operands
        relation = predicate[-2:]
        if relation not in _MIRRORED or (
            a.is_float and (predicate[0] == "u") != (relation == "ne")
        ):
            raise _refusal(formula)
        if a.is_uniform:
            a, b, relation = b, a, _MIRRORED[relation]
        kind = ascm.CompareScalarOp if b.is_uniform else ascm.CompareOp
        return self._step(formula, kind, (a, b), relation, a.type)

    def _multiply_add(self, formula: Formula) -> Step | None:
        """It overwrites the addend or a factor, so nothing else may need that."""

        def is_spare(part: Formula) -> bool:
            return self._uses[part] == 1 and part.loops == formula.loops

        for product, addend in (formula.operands, formula.operands[::-1]):
            if product.name != "arith.mulf" or not is_spare(product):
                continue
            a, b = sorted(product.operands, key=lambda each: (each.is_uniform, not is_spare(each)))
            if is_spare(addend):
                kind = ascm.AxpyOp if b.is_uniform else ascm.MulAddDstOp
                return self._step(formula, kind, (addend, a, b))
            if is_spare(a):
                return self._step(formula, ascm.FusedMulAddOp, (a, b, addend))
        return None
