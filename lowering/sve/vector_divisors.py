"""Which divisors surely have a normal number as their reciprocal.

A divisor is often what an earlier generic stored, such as the sum of a softmax. So the generics of
a run are followed, and each read stands for the formula that was last written there.
"""

import math
from collections.abc import Callable, Sequence
from typing import cast

from xdsl.dialects.builtin import f16, f32, f64
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.expr import Expr
from ...analysis.formulas import LOOKUP, READ, SCALAR, Access, Formula, in_order, rewritten
from ...analysis.nests import Nest, Output
from ...analysis.subscripts import Index
from ..windows import Window

_UNKNOWN = "unknown"
_FOLDED = "folded"
"""The operands are a term and a start. The detail is the op, and the loops with their extents."""
_MODERATE = ("math.sqrt", "math.rsqrt", "math.cos", "arith.sitofp", "arith.uitofp")
_FAR_WIDER = ((f16, f32), (f16, f64), (f32, f64))
_MAXIMA = ("arith.maximumf", "arith.maxnumf")


def _unknown(like: Formula) -> Formula:
    return Formula(_UNKNOWN, like.type, like.origin, detail=object())


def _folding(total: Formula, names: Sequence[str], start: float) -> tuple[Formula, object] | None:
    """The term and the loops, if it is such a fold."""
    if total.name != _FOLDED:
        return None
    (name, loops), (term, first) = cast(tuple[str, object], total.detail), total.operands
    return (term, loops) if name in names and first.number == start else None


def _is_sum_of_softmax(total: Formula) -> bool:
    """The greatest of its terms exp(x - max x) is 1."""
    power, loops = _folding(total, ["arith.addf"], 0) or (total, None)
    if loops is None or power.name not in ("math.exp", "math.exp2"):
        return False
    if (gap := power.operands[0]).name != "arith.subf":
        return False
    score, most = gap.operands
    return _folding(most, _MAXIMA, -math.inf) == (score, loops)


def is_moderate(value: Formula) -> bool:
    """Whether it is far from both ends of its type's range, unless it is 0, infinite or NaN."""
    maker = cast(SSAValue, value.detail).owner if value.name == SCALAR else value
    if isinstance(maker, Block):
        return False
    if maker.name == "arith.extf":
        return (maker.operands[0].type, value.type) in _FAR_WIDER
    return maker.name in _MODERATE or _is_sum_of_softmax(value)


class Contents:
    """What the generics so far have left in their buffers."""

    def __init__(self, window_of: Callable[[SSAValue], Window]):
        self._window_of = window_of
        self._held: dict[SSAValue, dict[tuple[Window, Index | None], Formula]] = {}
        """By buffer. What fills a window has no index."""

    def _read(self, access: Access, like: Formula) -> Formula:
        window = self._window_of(access.source)
        held = self._held.setdefault(window.root, {})
        return held.get((window, None)) or held.setdefault((window, access.index), _unknown(like))

    def _traced(self, value: Formula) -> Formula:
        def rule(formula: Formula) -> Formula:
            if formula.name == READ:
                return self._read(formula.access, formula)
            return _unknown(formula) if formula.name == LOOKUP else formula

        return rewritten([value], rule)[0]

    def _after(self, nest: Nest, output: Output, extents: Sequence[Expr]) -> Formula | None:
        if not (reduced := nest.reduced_by(output)):
            return None if output.value.recurs else self._traced(output.value)
        if (fold := output.fold) is None or any(reduced.values()):
            return None
        term, start = (
            self._traced(fold.term),
            self._read(Access(output.init, output.index), fold.term),
        )
        loops = tuple((loop, extents[loop]) for loop in reduced)
        return Formula(_FOLDED, term.type, nest.op, (term, start), (fold.name, loops))

    def note(self, nest: Nest, extents: Sequence[Expr], filled: Sequence[Output]) -> None:
        """The nest has run, and has stored to all elements of the `filled` outputs."""
        values = [(each, self._after(nest, each, extents)) for each in filled]
        for output in nest.outputs:
            self._held[self._window_of(output.init).root] = {}
        for output, value in values:
            window, index = self._window_of(output.init), output.index
            if value is not None:
                self._held[window.root] = {
                    (window, None if output.value.is_uniform else index): value
                }

    def with_moderate_divisors(self, nest: Nest) -> set[Operation]:
        """Those of the nest's divisions."""
        return {
            each.origin
            for each in in_order(nest.values)
            if each.name == "arith.divf"
            and is_moderate(rewritten([self._traced(each.operands[1])])[0])
        }
