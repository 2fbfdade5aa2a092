"""Nests in the forms that `ascm` needs: outputs that lie alike, and no groups."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import permutations

from xdsl.ir import Operation, SSAValue

from ..analysis.expr import Expr, ceil_div
from ..analysis.formulas import COUNTER, READ, Access, Formula, counter, rewritten, scalar
from ..analysis.nests import Nest, Output
from ..analysis.subscripts import Index, Subscript
from ..dialects.diagnostics import InputError
from ..passes.emitter import Emitter
from .ascm_axes import access_of


def by_output(nest: Nest, root: Callable[[Access], SSAValue]) -> list[Nest] | None:
    """A nest for each output, or for those that need each other. None if it must stay whole."""
    parts = list(
        {part.outputs: part for o in nest.outputs if (part := nest.needed_for([o]))}.values()
    )
    parts = [a for a in parts if not any({*a.outputs} < {*b.outputs} for b in parts)]
    if len(parts) == 1 or sum(len(each.outputs) for each in parts) > len(nest.outputs):
        return None

    def spoils(earlier: Nest, later: Nest) -> bool:
        written = {root(access_of(each)) for each in earlier.outputs}
        return not written.isdisjoint(map(root, later.reads))

    ordered: list[Nest] = []
    while parts:
        spoilers = [a for a, b in permutations(parts, 2) if spoils(a, b)]
        if (first := next((each for each in parts if each not in spoilers), None)) is None:
            return None
        ordered.append(first)
        parts.remove(first)
    return ordered


def ungrouped(
    nest: Nest, extents: Sequence[Expr], loop: int, size: int, emitter: Emitter, here: Operation
) -> tuple[Nest, list[Expr]]:
    """`loop` counts the groups that all outputs reduce, and a new last loop runs through each."""
    inner, op = nest.rank, nest.op
    later = [each for each in nest.reduced_by(nest.outputs[0]) if each > loop]
    if later and not nest.is_order_free:
        raise InputError(op, "can't lower this linalg op: in order, only its last loop has groups")

    def moved(index: Index) -> Index:
        def part(each: Subscript) -> Subscript:
            total = Subscript(offset=each.offset)
            for digit, factor in each.terms:
                term = Subscript(((digit, 1),))
                if digit.loop == loop and digit.group % size == 0:
                    term = Subscript.of(loop, digit.group // size)
                elif digit.loop == loop and size % digit.group == 0:
                    term = Subscript.of(loop) * (size // digit.group) + Subscript.of(
                        inner, digit.group
                    )
                elif digit.loop == loop:
                    sizes = f"groups of {size} and of {digit.group}"
                    raise InputError(op, f"can't lower this linalg op: it mixes {sizes}")
                total += term * factor
            return total

        return tuple(map(part, index))

    trip = counter(loop, op) * size + counter(inner, op)

    def rule(formula: Formula) -> Formula:
        if formula.name == READ:
            return replace(
                formula, detail=Access(formula.access.source, moved(formula.access.index))
            )
        return trip if formula.name == COUNTER and formula.detail == loop else formula

    def within(output: Output) -> Output:
        """The last group may be short."""
        if emitter.indices.is_multiple(extents[loop], size, here):
            return replace(output, index=moved(output.index))
        limit = scalar(emitter.index(extents[loop], here), op)
        is_inside, fold = trip.compare("slt", limit), output.fold
        if fold is None:
            value = output.value.where(is_inside, output.previous)
        else:
            value = output.previous.apply(fold.name, fold.term.where(is_inside, fold.identity))
        return replace(output, index=moved(output.index), value=value)

    outputs = tuple(map(within, nest.with_values(rewritten(nest.values, rule)).outputs))
    counts = [ceil_div(each, size) if n == loop else each for n, each in enumerate(extents)]
    return Nest(op, (*nest.extents, ()), outputs), [
        *counts,
        emitter.indices.minimum(Expr.of(size), extents[loop], here),
    ]
