"""The program of one core as a graph, with a node for each statement in each phase of its loops."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from math import ceil
from typing import Literal, NamedTuple, TypeAlias

from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation

from ..dialects import asc
from ..dialects.memory import GLOBAL_MEMORY
from ..targets.chips import SCALAR_PIPE, SECOND_CORE_FLAG_OFFSET, VECTOR_PIPE
from .conflicts import Moment, Use, uses_of, value_at
from .expr import ZERO, Expr
from .indices import Indices
from .phases import Phases, phases_of
from .structure import ancestors, blocks_of, ops_in

Scope: TypeAlias = func.FuncOp | asc.LaunchOp


def scopes_of(function: func.FuncOp) -> list[Scope]:
    """The programs that run on one core, with flags of their own."""
    return [function, *ops_in(function, asc.LaunchOp)]


VECTOR_UNIT = "aiv."
"""In a mixed launch it starts the names of the vector cores' pipes. Both run the same program, and
count as one here."""


def unit_of(pipe: str) -> str:
    return VECTOR_UNIT if pipe.startswith(VECTOR_UNIT) else ""


def joins_cores(pipes: tuple[str, str]) -> bool:
    return unit_of(pipes[0]) != unit_of(pipes[1])


def id_pool(pipes: tuple[str, str]) -> tuple[str, str]:
    """Flags with the same pool and id are one. Between cores, only the direction counts."""
    return (unit_of(pipes[0]), unit_of(pipes[1])) if joins_cores(pipes) else pipes


def pipe_of(op: Operation, name: str | None = None) -> str:
    """The pipe that runs `op`, or the one of that name on the same core."""
    own = VECTOR_PIPE if isinstance(op, asc.VectorFunctionOp) else SCALAR_PIPE
    own = name or (op.pipe if isinstance(op, asc.QueuedOperation) else own)
    return VECTOR_UNIT * asc.is_beside_cube(op) + own


class Place(NamedTuple):
    """The ops of a block stand at 0, 1, 2 and so on. New ones go between."""

    block: Block
    position: Fraction


@dataclass(frozen=True, eq=False)
class Task:
    """A copy, a vector function or a scalar access."""

    place: Place
    pipe: str
    op: Operation
    uses: Sequence[Use]


@dataclass(frozen=True, eq=False)
class Sync:
    """A set, a wait or a barrier on `pipe`. It has an op if it is in the program already."""

    place: Place
    pipe: str
    kind: Literal["set", "wait", "barrier"]
    pipes: tuple[str, str] = ("", "")
    id: Expr = ZERO
    op: Operation | None = None


Gap: TypeAlias = tuple[Block, int]
"""The room before a statement of a block, or after the last."""


@dataclass(eq=False)
class Node:
    what: Task | Gap
    moment: Moment
    edges: list["_Edge"] = field(default_factory=list["_Edge"])
    values: dict[Expr, int | None] = field(default_factory=dict[Expr, int | None])

    def value_of(self, expr: Expr) -> int | None:
        if expr not in self.values:
            self.values[expr] = value_at(expr, self.moment)
        return self.values[expr]


class _Edge(NamedTuple):
    node: Node
    repeats: Operation | None = None


def _rotating(indices: Indices, ops: Sequence[Operation]) -> list[Expr]:
    """Slots, flag ids, and the places in a buffer that may stand for slots."""
    expr, exprs = indices.expr, list[Expr]()
    for op in ops:
        if isinstance(op, asc.AllocOp) and op.slot is not None:
            exprs.append(expr(op.slot))
        elif isinstance(op, asc.SignalOperation):
            exprs.append(expr(op.id))
        elif isinstance(op, asc.CopyOperation):
            starts = [op.operands[2:3], op.operands[3:4]]
            if isinstance(op, asc.CopyOp):
                starts = [op.source_start, op.destination_start]
            elif isinstance(op, asc.LoadDataOp):
                starts[0] = [*starts[0], op.first_row_fractals, op.first_column_fractals]
            for space, start in zip(op.path, starts, strict=True):
                calls = (call for each in start for call in expr(each).calls())
                exprs += (Expr.of(c) for c in calls if c.kind == "mod" and space != GLOBAL_MEMORY)
    return list(dict.fromkeys(exprs))


class TaskGraph:
    def __init__(
        self,
        indices: Indices,
        scope: Scope,
        drains_on_return: bool = False,
        trusts_pools: bool = False,
    ):
        """With `trusts_pools` it leaves out pooled buffers and their flags, and is much smaller."""
        self._trusts_pools, self.pool_flags = trusts_pools, list[Sync]()
        self.indices, self.scope, self._drains = indices, scope, drains_on_return
        self.places: dict[Operation, Place] = {}
        self.tasks: list[Task] = []
        self.existing: list[Sync] = []
        self._statements: dict[Block, list[Task | Operation]] = {}
        self._read(scope.body.block)
        self._ops = {place: op for op, place in self.places.items()}
        self._positions = {
            block: [self.places[s.op if isinstance(s, Task) else s].position for s in statements]
            for block, statements in self._statements.items()
        }
        self.rotating = _rotating(indices, [op for op in self.places if not self._is_trusted(op)])
        self.phases = cache(self._phases)
        self.nodes: dict[Task | Gap, list[Node]] = {}
        self._link(scope.body.block, ())
        nodes = (node for own in self.nodes.values() for node in own)
        self._ways_in = Counter(edge.node for node in nodes for edge in node.edges)

    def _phases(self, loop: scf.ForOp) -> Phases:
        return phases_of(self.indices, loop, self.rotating)

    def _is_trusted(self, op: object) -> bool:
        return self._trusts_pools and isinstance(op, Operation) and asc.POOLED_ATTR in op.attributes

    def _uses(self, op: Operation) -> list[Use]:
        return [use for use in uses_of(op) if not self._is_trusted(use.buffer and use.buffer.owner)]

    def _read(self, block: Block) -> bool:
        """List the block's statements, and say whether it holds anything of ours."""
        statements = self._statements[block] = []
        known = len(self.existing)
        for position, op in enumerate(block.ops):
            place = self.places[op] = Place(block, Fraction(position))
            is_exit = self._drains and isinstance(op, func.ReturnOp)
            if uses := [Use(op, None, True)] if is_exit else self._uses(op):
                self.tasks.append(Task(place, pipe_of(op), op, uses))
                statements.append(self.tasks[-1])
            elif isinstance(op, asc.SignalOperation):
                signals = self.pool_flags if self._is_trusted(op) else self.existing
                signals.append(self._signal(op, place))
            elif isinstance(op, asc.PipeBarrierOp | asc.LaunchOp):
                pipe = op.pipe.data if isinstance(op, asc.PipeBarrierOp) else asc.ALL_PIPES
                self.existing.append(Sync(place, pipe_of(op, pipe), "barrier", op=op))
            elif not isinstance(op, asc.VectorFunctionOp) and sum(map(self._read, blocks_of(op))):
                statements.append(op)
        return bool(statements) or len(self.existing) > known

    def _signal(self, op: asc.SignalOperation, place: Place) -> Sync:
        id_ = self.indices.expr(op.id)
        if isinstance(op, asc.FlagOperation):
            pipes = pipe_of(op, op.pipes[0]), pipe_of(op, op.pipes[1])
        else:
            assert isinstance(op, asc.CrossFlagOperation)
            own = pipe_of(op, op.acting_pipe)
            other = VECTOR_UNIT * (not unit_of(own)) + "any"
            pipes = (own, other) if op.IS_SET else (other, own)
            if op.single:  # These have ids of their own, and stand for both vector cores here.
                id_ = id_ % SECOND_CORE_FLAG_OFFSET + SECOND_CORE_FLAG_OFFSET
        return Sync(place, pipes[not op.IS_SET], "set" if op.IS_SET else "wait", pipes, id_, op)

    def _node(self, what: Task | Gap, moment: Moment) -> Node:
        self.nodes.setdefault(what, []).append(node := Node(what, moment))
        return node

    def _link(self, block: Block, moment: Moment) -> tuple[Node, Node]:
        """The first and last nodes of one run of the block."""
        first = last = self._node((block, 0), moment)
        for number, statement in enumerate(self._statements[block], start=1):
            before, last = last, self._node((block, number), moment)
            if isinstance(statement, Task):
                before.edges.append(_Edge(node := self._node(statement, moment)))
                node.edges.append(_Edge(last))
            elif isinstance(statement, scf.ForOp):
                self._link_loop(statement, moment, before, last)
            else:
                self._link_regions(statement, moment, before, last)
        return first, last

    def _link_loop(self, loop: scf.ForOp, moment: Moment, before: Node, after: Node) -> None:
        phases = self.phases(loop)
        trips = [self._link(loop.body.block, (*moment, (phases, n))) for n in range(phases.count)]
        before.edges += (_Edge(trips[phase][0]) for phase in phases.first)
        if not phases.least_trips:
            before.edges.append(_Edge(after))
        for phase, (_, end) in enumerate(trips):
            if (following := phases.after(phase)) is not None:
                end.edges.append(_Edge(trips[following][0], loop))
            if phases.may_end_after(phase):
                end.edges.append(_Edge(after))

    def _link_regions(self, op: Operation, moment: Moment, before: Node, after: Node) -> None:
        runs = [self._link(block, moment) for block in blocks_of(op)]
        if isinstance(op, scf.WhileOp):
            (test, tested), (body, end) = runs
            before.edges.append(_Edge(test))
            tested.edges += _Edge(body), _Edge(after)
            end.edges.append(_Edge(test, op))
            return
        is_branch = isinstance(op, scf.IfOp | scf.IndexSwitchOp | asc.VectorCoresOp)
        if not is_branch or len(runs) < len(op.regions):
            before.edges.append(_Edge(after))
        for start, end in runs:
            before.edges.append(_Edge(start))
            end.edges += _Edge(after), *(_Edge(again, op) for again, _ in runs if not is_branch)

    def straight_run(self, node: Node) -> list[Node]:
        """The node, and those that follow it where no paths part or meet."""
        run = [node]
        while len(edges := run[-1].edges) == 1 and edges[0].repeats is None:
            if self._ways_in[edges[0].node] > 1:
                break
            run.append(edges[0].node)
        return run

    def gap(self, place: Place) -> Gap:
        return place.block, bisect_left(self._positions[place.block], place.position)

    def op_near(self, place: Place) -> Operation:
        """The op at `place`, or the one that it was put beside."""
        return self._ops[Place(place.block, Fraction(round(place.position)))]

    def op_after(self, place: Place) -> Operation | None:
        return self._ops.get(Place(place.block, Fraction(ceil(place.position))))

    def values_of(self, expr: Expr, place: Place) -> set[int | None]:
        """What `expr` is at `place` in each phase; None where that is not known."""
        return {node.value_of(expr) for node in self.nodes.get(self.gap(place), ())}

    def early_wait(self, ignored: Container[Operation | None]) -> Operation | None:
        """A wait that comes before every set of its pipes, so that program order means nothing."""
        ready: set[tuple[str, str]] = set()
        for sync in (each for each in self.existing if each.op not in ignored):
            if sync.kind == "set":
                ready.add(id_pool(sync.pipes))
            is_early = sync.kind == "wait" and id_pool(sync.pipes) not in ready
            # Under a branch, it may be for the set of an earlier trip.
            if is_early and not any(isinstance(op, scf.IfOp) for op in owners(sync)):
                return sync.op
        return None


def owners(step: Task | Sync) -> list[Operation]:
    """The ops around it, innermost first."""
    owner = step.place.block.parent_op()
    return [] if owner is None else [owner, *ancestors(owner)]
