"""What `sve-note-extents` has found, as conditions on the parameters of a C function."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import AffineSetAttr
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr

from ...dialects import sve
from ...dialects.diagnostics import InputError
from .c_program import Parameter, Program

_MIRRORED = str.maketrans("<>", "><")


class Condition(NamedTuple):
    text: str
    parameters: list[Parameter]


def _is_linear(expr: AffineExpr) -> bool:
    kinds = {each.kind for each in expr.post_order() if isinstance(each, AffineBinaryOpExpr)}
    return kinds <= {AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul}


def _side(terms: Sequence[tuple[str, int]], constant: int = 0) -> str:
    text = " + ".join(name if factor == 1 else f"{factor} * {name}" for name, factor in terms)
    if not (text and constant):
        return text or str(constant)
    return f"{text} {'+-'[constant < 0]} {abs(constant)}"


def conditions_of(program: Program, name: Callable[[Parameter], str]) -> Iterator[Condition]:
    function = program.function
    if (noted := function.attributes.get(sve.EXTENTS_ATTR)) is None:
        return
    sizes = [
        Parameter("scalar", value) if axis is None else Parameter("extent", value, axis)
        for value, axis in sve.size_arguments(function)
    ]
    if not (
        isinstance(noted, AffineSetAttr)
        and (noted.data.num_dims, noted.data.num_symbols) == (0, len(sizes))
        and all(_is_linear(each.lhs - each.rhs) for each in noted.data.constraints)
    ):
        wanted = f"a linear affine_set of {len(sizes)} symbols"
        raise InputError(function, f"{sve.EXTENTS_ATTR} must be {wanted}; or leave it out")
    for constraint in noted.data.constraints:
        gap = constraint.lhs - constraint.rhs
        constant = gap.eval((), [0] * len(sizes))
        factors = {x: gap.eval((), [int(x == y) for y in sizes]) - constant for x in sizes}
        left = [(name(each), factor) for each, factor in factors.items() if factor > 0]
        right = [(name(each), -factor) for each, factor in factors.items() if factor < 0]
        relation = constraint.kind.value
        text = f"{_side(left)} {relation} {_side(right, -constant)}"
        if not left:
            text = f"{_side(right)} {relation.translate(_MIRRORED)} {constant}"
        yield Condition(text, [each for each in sizes if factors[each]])
