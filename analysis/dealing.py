"""How a launch deals its tiles to its cores, and how the work of a tile varies with its number."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Block, SSAValue

from ..dialects import asc
from .expr import ONE, ZERO, Atom, Call, CallKind, Expr, Leaf, Symbol, call, ceil_div, product
from .indices import Indices, varies_in
from .slices import unpinned
from .structure import counter_of

MOST_RUN = 16
"""Tiles that a core takes in a row. Longer runs spread the cores over more data than L2 holds."""

NUMBER = Symbol("tile")


def run_length(rows: Expr, trips: Expr) -> Expr:
    """For matrices of `rows` tiles, each of which sweeps over the same data in `trips` trips.

    The longer the runs, the more matrices are under way, so a long sweep gets short runs.
    """
    fitting = rows * MOST_RUN // call("max", trips, ONE)
    return call("max", call("min", fitting, Expr.of(MOST_RUN)), ONE)


@dataclass(frozen=True)
class Dealing:
    """`body` runs once for each `NUMBER` below `tiles`, in any order and on any core."""

    launch: asc.LaunchOp
    body: Block
    tiles: Expr
    given: Mapping[SSAValue, Expr]
    """The values through which the body knows its tile."""


def _round_robin(indices: Indices, launch: asc.LaunchOp, loop: scf.ForOp) -> Dealing | None:
    number, count, core = Expr.of(NUMBER), indices.expr(launch.count), Expr.of(launch.core)
    start, stop, step = indices.start(loop), indices.stop(loop), indices.step(loop)
    counter, is_strided = counter_of(loop), start == core
    if asc.INDEPENDENT_ATTR not in loop.attributes or loop.results:
        return None
    if not is_strided and (start, step) != (ZERO, ONE):
        return None
    if is_strided:
        tiles, cores = stop, step
    elif not varies_in(stop, launch):
        tiles, cores = stop * count, count
    else:
        rounds = (each for each in stop.calls() if launch.core in each.arguments[0].leaves)
        rest, cores, *_ = next((each.arguments for each in rounds), (ZERO, ONE))
        tiles = (stop - rest // cores - 1) * cores + rest + core + 1
        if ceil_div(tiles - core, cores) != stop:
            return None
    if varies_in(tiles + cores, launch) or not (
        indices.lies_in(count, call("min", tiles, cores), cores, launch)
    ):
        return None
    round_ = number // cores
    given: dict[SSAValue, Expr] = {
        launch.core: number - round_ * cores,
        counter: number if is_strided else round_,
    }
    for op in loop.body.ops:
        if isinstance(op, asc.BoundOp) and asc.TILE_ATTR in op.attributes:
            given = {op.result: number}
    return Dealing(launch, loop.body.block, tiles, given)


def dealings_of(indices: Indices, launch: asc.LaunchOp) -> Iterator[Dealing]:
    """The ways to read the launch: a loop over each core's tiles, and else one tile to a core."""
    for loop in launch.body.ops:
        if isinstance(loop, scf.ForOp) and (dealing := _round_robin(indices, launch, loop)):
            yield dealing
            if varies_in(indices.start(loop) + indices.stop(loop), launch):
                return
    yield Dealing(
        launch, launch.body.block, indices.expr(launch.count), {launch.core: Expr.of(NUMBER)}
    )


def _multiples(value: Expr, factor: Expr) -> Expr:
    """The terms of `value` that `factor` divides."""
    if len(factor.terms) != 1:
        return factor if value == factor else ZERO
    ((atoms, divisor),) = factor.terms.items()
    return Expr(
        (monomial, coefficient)
        for monomial, coefficient in value.terms.items()
        if coefficient % divisor == 0 and all(monomial.count(a) >= atoms.count(a) for a in atoms)
    )


def _simplified_call(kind: CallKind, *arguments: Expr) -> Expr:
    first, second = arguments[:2]
    if kind == "mod":
        for inner in first.calls():
            is_finer = (
                inner.kind == "mod" and _multiples(inner.arguments[1], second) == inner.arguments[1]
            )
            if is_finer and first == Expr.of(inner):
                return _simplified_call(kind, inner.arguments[0], second)
        return (first - _multiples(first, second)) % second
    for size, left in ((first, second), (second, first)) if kind == "min" else ():
        # min(size, extent - size * tile) is only less for the last tile, which counts as whole.
        passed = Expr(term for term in left.terms.items() if NUMBER in Expr([term]).leaves)
        is_ragged = passed == _multiples(passed, size) and all(c < 0 for c in passed.terms.values())
        if is_ragged and passed != 0 and size != 1 and NUMBER not in size.leaves:
            return size
    return call(kind, *arguments)


def _simplified(expr: Expr) -> Expr:
    def of_atom(atom: Atom) -> Expr:
        if isinstance(atom, Call):
            return _simplified_call(atom.kind, *map(_simplified, atom.arguments))
        return Expr.of(atom)

    return sum((product(map(of_atom, m)) * factor for m, factor in expr.terms.items()), ZERO)


def period_of(indices: Indices, dealing: Dealing, loop: scf.ForOp) -> Expr:
    """After how many tiles the loop's count of trips repeats. It divides the number of tiles."""
    launch, tiles = dealing.launch, dealing.tiles
    span = unpinned(indices, indices.stop(loop) - indices.start(loop), launch, dealing.given)
    given: dict[Leaf, Expr] = dict(dealing.given.items())
    span = _simplified(span.substitute(given))
    if varies_in(span + indices.step(loop), launch):
        return tiles
    if NUMBER not in span.leaves:
        return ONE
    divisors = [each.arguments[1] for each in span.calls() if each.kind in ("div", "mod")]
    whole = unpinned(indices, tiles, indices.function)
    for period in dict.fromkeys([*divisors, *(a * b for a in divisors for b in divisors)]):
        divides = _multiples(tiles, period) == tiles or (
            _multiples(whole, unpinned(indices, period, indices.function)) == whole
        )
        if divides and _simplified(span.substitute({NUMBER: Expr.of(NUMBER) + period})) == span:
            return period
    return tiles
