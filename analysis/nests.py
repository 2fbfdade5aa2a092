"""A `linalg.generic` as a nest of loops that computes formulas."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import cast

from xdsl.dialects import affine, memref, tensor
from xdsl.dialects.builtin import AnyFloat, FixedBitwidthType, ShapedType
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from ..dialects.diagnostics import InputError
from ..dialects.stock import shape_of
from .formulas import (
    LOOKUP,
    PREVIOUS,
    READ,
    Access,
    Formula,
    counter,
    in_order,
    reads_in,
    rewritten,
    scalar,
)
from .structure import is_defined_in, terminator_of
from .subscripts import Index, IrregularError, Subscript, groups_of

_IDENTITIES: dict[str, float] = {
    **dict.fromkeys(("arith.addf", "arith.addi", "arith.ori", "arith.xori", "arith.maxui"), 0),
    **dict.fromkeys(("arith.mulf", "arith.muli"), 1),
    **dict.fromkeys(("arith.andi", "arith.minui"), -1),
    **dict.fromkeys(("arith.maximumf", "arith.maxnumf", "arith.maxsi"), -math.inf),
    **dict.fromkeys(("arith.minimumf", "arith.minnumf", "arith.minsi"), math.inf),
}
_COUNTS_REPEATS = ("arith.addf", "arith.addi", "arith.mulf", "arith.muli", "arith.xori")


@dataclass(frozen=True)
class Fold:
    """An output that one associative and commutative op folds `term` into."""

    name: str
    term: Formula

    @property
    def is_idempotent(self) -> bool:
        return self.name not in _COUNTS_REPEATS

    @property
    def identity(self) -> Formula:
        value, type_ = _IDENTITIES[self.name], self.term.type
        if math.isinf(value) and not isinstance(type_, AnyFloat):
            half = 2 ** (cast(FixedBitwidthType, type_).bitwidth - 1)
            value = -half if value < 0 else half - 1
        return self.term.constant(value)


@dataclass(frozen=True)
class Output:
    init: SSAValue
    index: Index
    value: Formula
    key: Hashable
    """The detail of the formula that reads this output's previous value."""
    result: SSAValue | None = None

    @property
    def previous(self) -> Formula:
        return Formula(PREVIOUS, self.value.type, self.value.origin, detail=self.key)

    @property
    def fold(self) -> Fold | None:
        operands = self.value.operands
        for own, term in (operands, operands[::-1]) if self.value.name in _IDENTITIES else ():
            if own.name == PREVIOUS and own.detail is self.key and not term.recurs:
                return Fold(self.value.name, term)
        return None


@dataclass(frozen=True)
class Nest:
    op: Operation
    extents: tuple[tuple[tuple[SSAValue, int], ...], ...]
    """For each loop: the operands and axes that have its extent."""
    outputs: tuple[Output, ...]

    @property
    def rank(self) -> int:
        return len(self.extents)

    @property
    def values(self) -> list[Formula]:
        return [output.value for output in self.outputs]

    @property
    def reads(self) -> list[Access]:
        return reads_in(self.values)

    @property
    def lookups(self) -> list[Access]:
        """Reads at computed indices. Each is given as of a first element, so in step with none."""
        found = (each for each in in_order(self.values) if each.name == LOOKUP)
        return [Access(each.table, (Subscript(),) * len(each.operands)) for each in found]

    @property
    def accesses(self) -> list[Access]:
        return [*self.reads, *(Access(each.init, each.index) for each in self.outputs)]

    @property
    def loop_order(self) -> list[int]:
        """Outermost first, as in the operand with most axes."""
        widest = max(self.accesses, key=lambda access: len(access.index))
        its_loops = (digit.loop for each in widest.index for digit, _ in each.terms)
        return list(dict.fromkeys([*its_loops, *range(self.rank)]))

    @property
    def is_order_free(self) -> bool:
        """Whether each reduction is a fold, and no other output sees it on its way."""
        return all(
            each.fold if self.reduced_by(each) else self.needed_for([each]).outputs == (each,)
            for each in self.outputs
        )

    def with_values(self, values: Sequence[Formula]) -> "Nest":
        pairs = zip(self.outputs, values, strict=True)
        return replace(self, outputs=tuple(replace(each, value=value) for each, value in pairs))

    def reduced_by(self, output: Output) -> dict[int, int]:
        """The loops that revisit an element: for how many trips in a row, or 0 for all."""
        groups = groups_of(output.index)
        return {loop: groups.get(loop, 0) for loop in range(self.rank) if groups.get(loop) != 1}

    def is_pointwise(self, output: Output) -> bool:
        """Whether each point of the loops writes an element of its own, and all are written."""
        return not self.reduced_by(output) and covers(output.init, output.index)

    def needed_for(self, wanted: Sequence[Output]) -> "Nest":
        """Only these outputs, and those whose previous values they read."""
        keys = {output.key for output in wanted}
        for _ in self.outputs:
            values = (output.value for output in self.outputs if output.key in keys)
            keys |= {each.detail for each in in_order(values) if each.name == PREVIOUS}
        return replace(self, outputs=tuple(each for each in self.outputs if each.key in keys))


def covers(value: SSAValue, index: Index) -> bool:
    """Whether `index` reaches every element, each axis by a loop of its own."""
    loops = [subscript.loop for subscript in index if subscript.terms]
    fixed = (extent for extent, each in zip(shape_of(value), index, strict=True) if not each.terms)
    return None not in loops and len(set(loops)) == len(loops) and set(fixed) <= {1}


def _indices(op: GenericOp) -> list[Index]:
    indices: list[Index] = []
    for position, attribute in enumerate(op.indexing_maps):
        try:
            indices.append(index := tuple(map(Subscript.parse, attribute.data.results)))
            groups_of(index)
            if position >= len(op.inputs):
                digits = [digit for subscript in index for digit, _ in subscript.terms]
                if len(set(digits)) < len(digits) or any(len(each.terms) > 1 for each in index):
                    raise IrregularError
            if any(factor < 0 for subscript in index for _, factor in subscript.terms):
                raise IrregularError
        except IrregularError:
            raise InputError(
                op,
                f"can't lower linalg.generic with the map {attribute.data}: an index may be a "
                "constant, `i`, `i floordiv k`, or `i mod k` beside that; an input's may also be "
                "a sum of those; none may count down",
            ) from None
    return indices


def _affine(expr: AffineExpr, given: Sequence[Formula], dims: int, origin: Operation) -> Formula:
    if isinstance(expr, AffineDimExpr | AffineSymExpr):
        return given[expr.position + dims * isinstance(expr, AffineSymExpr)]
    if not isinstance(expr, AffineBinaryOpExpr):
        return counter(0, origin).constant(expr.eval((), ()))
    a, b = (_affine(side, given, dims, origin) for side in (expr.lhs, expr.rhs))
    if expr.kind == AffineBinaryOpKind.Mod:
        return a - a.apply("arith.floordivsi", b) * b
    names = {"Add": "addi", "Mul": "muli", "FloorDiv": "floordivsi", "CeilDiv": "ceildivsi"}
    return a.apply(f"arith.{names[expr.kind.name]}", b)


def _is_lookup(inner: Operation, op: GenericOp) -> bool:
    is_read = isinstance(inner, tensor.ExtractOp | memref.LoadOp)
    return is_read and not is_defined_in(inner.operands[0], op)


def read_nest(op: GenericOp, with_lookups: bool = False) -> Nest:
    """Raises `InputError` for an op that formulas can't describe.

    Whoever takes lookups must heed them: their arrays are not among the `reads`.
    """
    indices, block, first_output = _indices(op), op.body.block, len(op.inputs)
    formulas: dict[SSAValue, Formula] = {}

    def formula_of(value: SSAValue) -> Formula:
        return formulas.get(value) or scalar(value, op)

    for position, (argument, operand) in enumerate(zip(block.args, op.operands, strict=True)):
        if position >= first_output:
            formulas[argument] = Formula(PREVIOUS, argument.type, op, detail=argument)
        elif isinstance(operand.type, ShapedType):
            access = Access(operand, indices[position])
            formulas[argument] = Formula(READ, argument.type, op, detail=access)
        else:
            formulas[argument] = scalar(operand, op)
    for inner in list(block.ops)[:-1]:
        if isinstance(inner, IndexOp):
            formulas[inner.result] = counter(inner.dim.value.data, inner)
        elif isinstance(inner, affine.ApplyOp):
            given, map_ = list(map(formula_of, inner.operands)), inner.map.data
            formulas[inner.result] = _affine(map_.results[0], given, map_.num_dims, inner)
        elif inner.dialect_name() in ("arith", "math") and len(inner.results) == 1:
            operands, detail = tuple(map(formula_of, inner.operands)), inner.properties.items()
            formulas[inner.results[0]] = Formula(
                inner.name, inner.result_types[0], inner, operands, tuple(sorted(detail))
            )
        elif with_lookups and _is_lookup(inner, op):
            table, *at = inner.operands
            formulas[inner.results[0]] = Formula(
                LOOKUP, inner.result_types[0], inner, tuple(map(formula_of, at)), table
            )
        else:
            raise InputError(inner, f"can't lower {inner.name} within linalg.generic")

    values = rewritten(list(map(formula_of, terminator_of(block).operands)))
    results = op.results or [None] * len(values)
    keys = block.args[first_output:]
    outputs = map(Output, op.outputs, indices[first_output:], values, keys, results)
    extents = tuple(
        tuple(
            (operand, axis)
            for operand, index in zip(op.operands, indices, strict=True)
            for axis, subscript in enumerate(index)
            if subscript.loop == loop
        )
        for loop in range(len(op.iterator_types))
    )
    if not all(extents):
        raise InputError(op, f"no operand gives the extent of loop {extents.index(())}")
    return Nest(op, extents, tuple(outputs))


def try_read_nest(op: object, with_lookups: bool = False) -> Nest | None:
    """For passes that leave it to the lowering to refuse an op."""
    try:
        return read_nest(op, with_lookups) if isinstance(op, GenericOp) else None
    except InputError:
        return None


def splat_of(tensor: SSAValue) -> Formula | None:
    """The one value of all elements, if a generic fills the tensor with it."""
    nest = try_read_nest(tensor.owner)
    for output in nest.outputs if nest else ():
        if nest and output.result is tensor and output.value.is_uniform:
            return output.value if nest.is_pointwise(output) else None
    return None
