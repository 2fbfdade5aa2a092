"""How often each block of assembly runs, from how often the statements that it holds must.

Whatever a compiler does to a loop, the runs of all copies of a statement add up to the runs of that
statement, and what enters a block leaves it. These are linear equations in the counts of the jumps.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..interpreter.numerics import Array
from .sve_assembly import Block, Loop

Edge: TypeAlias = tuple[Block | None, Block | None]
"""None is the caller."""
_ZERO = 1e-7


class _Simplex:
    """Unknowns that are not negative, and meet equations as nearly as they can.

    Each objective chooses only among the solutions that are best by those before it. SciPy has a
    solver, but would be 100 MB more to install for this alone.
    """

    def __init__(self, rows: Array, totals: Array):
        count, self._unknowns = rows.shape
        self._table = np.hstack([rows, np.eye(count), -np.eye(count), totals[:, None]])
        self._basis: Array = np.arange(self._unknowns, self._unknowns + count)
        self._is_open = np.ones(self._table.shape[1] - 1, bool)

    def _minimize(self, costs: Array) -> Array | None:
        """What raising each unknown from there would cost. None if there is no least value."""
        table, basis = self._table, self._basis
        slopes = costs - costs[basis] @ table[:, :-1]
        while len(better := np.flatnonzero(self._is_open & (slopes < -_ZERO))):
            column = better[0]  # Bland's rule, which never goes in circles.
            if not len(rows := np.flatnonzero(table[:, column] > _ZERO)):
                return None
            room = np.maximum(table[rows, -1], 0) / table[rows, column]
            rows = rows[room <= room.min() + _ZERO]
            row = rows[basis[rows].argmin()]
            pivot = table[row] / table[row, column]
            changed = np.flatnonzero(np.abs(table[:, column]) > _ZERO**2)
            table[changed] -= np.outer(table[changed, column], pivot)
            table[row], basis[row] = pivot, column
            slopes -= slopes[column] * pivot[:-1]
        return slopes

    def meet(self, weights: Array) -> None:
        """Make the weighted sum of the equations' errors least, and keep it so."""
        slopes = self._minimize(np.concatenate([np.zeros(self._unknowns), weights, weights]))
        assert slopes is not None
        self._is_open &= slopes < _ZERO

    def least(self, costs: Array) -> Array | None:
        if self._minimize(np.pad(costs, (0, len(self._is_open) - len(costs)))) is None:
            return None
        values = np.zeros(len(self._is_open))
        values[self._basis] = self._table[:, -1]
        return np.where(values > 1e-3, values, 0)[: self._unknowns]


@dataclass(frozen=True)
class Flow:
    edges: Mapping[Edge, float]
    runs: Mapping[Block, float]
    doubt: float
    """The share of the work that the equations leave open, or in which they contradict each other.
    Where they leave it open, the counts are the least."""

    def entries(self, loop: Loop) -> float:
        return sum(self.edges[edge] for edge in _edges_into(self.edges, loop.blocks))


def _edges_into(edges: Iterable[Edge], blocks: Iterable[Block]) -> list[Edge]:
    within = set(blocks)
    return [edge for edge in edges if edge[1] in within and edge[0] not in within]


def solve_flow(
    function: Loop,
    runs_of: Callable[[tuple[int, int]], float | None],
    entries: Sequence[tuple[Sequence[Block], float]],
) -> Flow:
    """`runs_of` counts the statement at a line and column, if it can. `entries` says how often
    sets of blocks are entered, and yields to the statements."""
    edges: list[Edge] = [(None, function.head)]
    for block in function.blocks:
        edges += [(block, each) for each in dict.fromkeys(block.successors) or [None]]
    arrivals = {b: np.array([to is b for _, to in edges], float) for b in function.blocks}
    places = defaultdict[tuple[int, int], list[Block]](list)
    for block in function.blocks:
        for statement in block.statements.elements():
            places[statement].append(block)
    votes = Counter(
        (tuple(blocks), runs)
        for statement, blocks in places.items()
        if (runs := runs_of(statement)) is not None
    )

    def row_of(some: Iterable[Edge]) -> Array:
        chosen = set(some)
        return np.array([edge in chosen for edge in edges], float)

    # Each equation has its rank, its weight within that rank, its row and its total.
    equations: list[tuple[int, float, Array, float]] = [(0, 1, row_of(edges[:1]), 1)]
    for block, row in arrivals.items():
        equations.append((0, 1, row - row_of(edge for edge in edges if edge[0] is block), 0))
    for (blocks, runs), count in votes.items():
        equations.append((1, count, np.sum([arrivals[block] for block in blocks], 0), runs))
    equations += [(2, 1, row_of(_edges_into(edges, blocks)), runs) for blocks, runs in entries]
    ranks, weights, rows, totals = map(np.array, zip(*equations, strict=True))

    simplex = _Simplex(rows, totals.astype(float))
    for rank in range(3):
        simplex.meet(weights * (ranks == rank))
    sizes = np.array([len(to.instructions) if to else 0 for _, to in edges], float)
    most, least = simplex.least(-sizes), simplex.least(sizes)
    assert least is not None
    open_share = 1.0
    if most is not None:  # Runs that may be of one copy or of another are open too.
        moved = sizes @ np.maximum(most - least, 0)
        open_share = moved / max(sizes @ most, 1)
    weights = weights * (ranks == 1)
    contradicted = weights @ np.abs(rows @ least - totals) / max(weights @ totals, 1)
    return Flow(
        dict(zip(edges, least.tolist(), strict=True)),
        {block: float(row @ least) for block, row in arrivals.items()},
        float(min(open_share + contradicted, 1)),
    )
