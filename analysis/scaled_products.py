"""Which `linalg.generic`s are matrix products, perhaps negated, or scaled by uniform values."""

from dataclasses import dataclass, replace

from xdsl.dialects import tensor

from .formulas import PREVIOUS, READ, Access, Formula, reads_in
from .nests import Nest, Output, covers
from .subscripts import loops_of

_FROM_SIGNED, _FROM_UNSIGNED = ("arith.extsi", "arith.sitofp"), ("arith.extui", "arith.uitofp")


class NoProductError(Exception):
    """Its text says why."""


@dataclass(frozen=True)
class Factor:
    element: Formula
    """A read."""
    cast: str = ""
    """The first op that converts it, if it is an integer."""
    scales: tuple[Formula, ...] = ()
    """They multiply it, in this order, before the other factor does."""


@dataclass(frozen=True)
class Term:
    """What each point of the loops adds to the output."""

    factors: tuple[Factor, ...] = ()
    scales: tuple[Formula, ...] = ()
    is_negated: bool = False

    def negated(self) -> "Term":
        return replace(self, is_negated=not self.is_negated)

    def __mul__(self, other: "Term") -> "Term":
        factors, scales = self.factors + other.factors, self.scales + other.scales
        if len(factors) == 1:
            factors, scales = (replace(factors[0], scales=factors[0].scales + scales),), ()
        return Term(factors, scales, self.is_negated != other.is_negated)

    @property
    def is_unsigned(self) -> bool:
        return any(each.cast in _FROM_UNSIGNED for each in self.factors)


def _are_crossed(left: Access, right: Access, output: Output) -> bool:
    ours, theirs, kept = loops_of(left.index), loops_of(right.index), loops_of(output.index)
    return all((ours & theirs - kept, ours & kept - theirs, theirs & kept - ours))


def has_maps_of_product(nest: Nest) -> bool:
    """Whether two operands share a reduced loop, and each gives an output a loop of its own."""
    reads = nest.reads
    return any(_are_crossed(a, b, each) for each in nest.outputs for a in reads for b in reads)


_MOST_DEPTH = 16
_NO_SUM = "its body does not just add or subtract a product of two elements and values from outside"


def _is_scale(value: Formula) -> bool:
    """Scalars decide it, and whole operands that have no axes."""
    if value.loops or value.recurs:
        return False
    views = tensor.ExtractSliceOp | tensor.CollapseShapeOp | tensor.CastOp
    return not any(x.index or isinstance(x.source.owner, views) for x in reads_in([value]))


def _term(value: Formula, total: Formula, depth: int = 0) -> Term:
    """A product that is widened is not rounded first, as one that is fused into a sum is not."""
    name, operands = value.name, value.operands
    if _is_scale(value):
        return Term(scales=(value,))
    if name == READ:
        return Term((Factor(value),))
    if name in (*_FROM_SIGNED, *_FROM_UNSIGNED) and value.type == total.type:
        source = operands[0]
        if source.name == "arith.extui" or (source.name == "arith.extsi" and name in _FROM_SIGNED):
            name, source = source.name, source.operands[0]
        if source.name == READ:
            return Term((Factor(source, name),))
    if depth < _MOST_DEPTH:
        if name in ("arith.mulf", "arith.muli"):
            return _term(operands[0], total, depth + 1) * _term(operands[1], total, depth + 1)
        if name == "arith.extf":
            return _term(operands[0], total, depth + 1)
        if name == "arith.negf" or (name == "arith.subi" and operands[0].number == 0):
            return _term(operands[-1], total, depth + 1).negated()
    raise NoProductError(_NO_SUM)


def _added(total: Formula) -> Term:
    name, operands = total.name, total.operands
    if name in ("arith.addf", "arith.addi"):
        operands = sorted(operands, key=lambda each: each.name != PREVIOUS)
        if operands[0].name == PREVIOUS:
            return _term(operands[1], total)
    if name in ("arith.subf", "arith.subi") and operands[0].name == PREVIOUS:
        return _term(operands[1], total).negated()
    if name == "math.fma" and operands[2].name == PREVIOUS:
        return _term(operands[0], total) * _term(operands[1], total)
    raise NoProductError(_NO_SUM)


def term_of(nest: Nest) -> Term:
    """Of a nest that has the maps of a product. It has two factors."""
    if len(nest.outputs) != 1:
        raise NoProductError("it has several outputs")
    term = _added(nest.outputs[0].value)
    if len(term.factors) != 2:
        raise NoProductError(f"it multiplies {len(term.factors)} elements, not two")
    if term.is_unsigned and any(each.cast in _FROM_SIGNED for each in term.factors):
        raise NoProductError("one factor is signed, and the other unsigned")
    if not all(covers(each.source, each.index) for each in nest.accesses):
        raise NoProductError("its maps do more than pick loops")
    summed = nest.reduced_by(nest.outputs[0])
    if len(summed) != 1:
        raise NoProductError("it does not sum along just one loop")
    return term
