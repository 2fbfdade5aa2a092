"""`asc-sink-loops`: one launch for a whole nest of independent trips, in place of one for each.

    for b {asc.independent}:           launch %core:  for b:
      launch %core to tiles(b)    ->     if this core has one of tiles(b):  ...

Each trip deals out its tiles from the core at which the trip before it stopped, so that short trips
keep all cores busy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, Region, SSAValue

from ..analysis.expr import Call, Expr, Leaf
from ..analysis.facts import limits_of
from ..analysis.indices import Indices
from ..analysis.intervals import ANY, Interval, interval_of
from ..analysis.stages import is_recomputable
from ..analysis.structure import ancestors, body_ops, carried_by, ops_in, terminator_of
from ..dialects import asc
from ..dialects.diagnostics import remark
from .base import DeclinedError, FunctionPass, check_range
from .emitter import Emitter, insert_before, move_before, replace_op

_NAME = "asc-sink-loops"


def _is_independent(op: Operation | None) -> bool:
    return isinstance(op, scf.ForOp) and asc.INDEPENDENT_ATTR in op.attributes


def _nest_around(launch: asc.LaunchOp) -> list[scf.ForOp]:
    """The independent loops that hold nothing else but scalars, outermost first."""
    loops, inner = list[scf.ForOp](), launch
    while isinstance(loop := inner.parent_op(), scf.ForOp) and _is_independent(loop):
        others = (op for op in body_ops(loop) if not isinstance(op, memref.SubviewOp))
        other = next((op for op in others if op is not inner and not is_recomputable(op)), None)
        if other or loop.results:
            if loops:
                break
            raise DeclinedError(f"it also holds {other.name}" if other else "it carries values")
        loops.insert(0, inner := loop)
    return loops


def _tiles(count: Expr, cores: int) -> Expr:
    """A launch takes min(tiles, cores) cores, and deals out its tiles in turn."""
    atom = next(count.atoms(), None)
    is_least = isinstance(atom, Call) and atom.kind == "min" and count == Expr.of(atom)
    others = [each for each in atom.arguments if each != cores] if isinstance(atom, Call) else []
    return others[0] if is_least and len(others) == 1 else count


def _most_cores(indices: Indices, launch: asc.LaunchOp) -> float:
    """Unlike other analyses, this looks through each `asc.bound`."""

    @cache
    def of_leaf(leaf: Leaf) -> Interval:
        least, most = limits_of(leaf)
        op = leaf.owner if isinstance(leaf, SSAValue) else None
        low, high = ANY
        if isinstance(op, asc.BoundOp):
            low, high = interval_of(indices.expr(op.value), of_leaf)
        return low if least is None else max(low, least), high if most is None else min(high, most)

    return interval_of(indices.expr(launch.count), of_leaf)[1]


def _remark_on_idle_cores(function: func.FuncOp, cores: int) -> None:
    """A loop is judged by its launches on the cube cores, if it has any."""
    chip, indices = asc.chip_of(function), Indices(function)
    by_loop: dict[scf.ForOp, list[asc.LaunchOp]] = {}
    for launch in ops_in(function, asc.LaunchOp):
        if loops := [op for op in ancestors(launch) if isinstance(op, scf.ForOp)]:
            by_loop.setdefault(loops[-1], []).append(launch)
    for loop, launches in by_loop.items():
        on_cube = [each for each in launches if each.cube]
        kind, most = ("cube", chip.cube_cores) if on_cube else ("vector", chip.vector_cores)
        used = max(_most_cores(indices, each) for each in on_cube or launches)
        if 2 * used <= (most := min(cores or most, most)):
            message = (
                f"the trips of this loop run in series, with launches on at most {int(used)} of "
                f"{most} {kind} cores; write the ops on whole tensors, as the examples do, and "
                "asc-compile shares them between the cores"
            )
            remark(loop, _NAME, message)


def _carry(loop: scf.ForOp, first: SSAValue) -> scf.ForOp:
    loop.body.block.insert_arg(IndexType(), 1).name_hint = "first_core"
    new = scf.ForOp(loop.lb, loop.ub, loop.step, [first], loop.detach_region(loop.body))
    insert_before(loop, new).attributes = loop.attributes
    replace_op(loop)
    return new


def _sink(
    function: func.FuncOp, loops: Sequence[scf.ForOp], launch: asc.LaunchOp, cores: int
) -> None:
    chip, indices = asc.chip_of(function), Indices(function)
    most = chip.cube_cores if launch.cube else chip.vector_cores
    needed = indices.bounds(indices.expr(launch.count), launch)[1]
    cores = min(max(cores or most, most if needed is None else needed), most)
    emitter, body = Emitter(indices), Block([anchor := scf.YieldOp()], arg_types=[IndexType()])
    outer = asc.LaunchOp(emitter.constant(cores), Region(body), launch.cube is not None)
    insert_before(loops[0], outer).location, outer.core.name_hint = launch.location, "core"
    move_before(anchor, loops[0])
    body.erase_op(anchor)
    first, carrying = emitter.constant(0), list[scf.ForOp]()
    for loop in loops:
        carrying.append(_carry(loop, first))
        (first,) = carried_by(carrying[-1])
    for loop, inner in pairwise(carrying):
        terminator_of(loop.body.block).operands = inner.results

    emitter = Emitter(Indices(function))
    start = Expr.of(insert_before(launch, asc.BoundOp(first, 0, cores - 1), "first_core").result)
    turn = emitter.index((Expr.of(outer.core) - start + cores) % cores, launch, "turn")
    dealt = (start + _tiles(emitter.indices.expr(launch.count), cores)) % cores
    terminator_of(carrying[-1].body.block).operands = [emitter.index(dealt, launch, "next_core")]
    test = insert_before(launch, arith.CmpiOp(turn, launch.count, "slt"), "has_work")
    insert_before(launch, scf.IfOp(test, [], [end := scf.YieldOp()], Region()))
    end.location = launch.location
    launch.core.replace_all_uses_with(
        insert_before(end, asc.BoundOp(turn, 0, cores - 1), "turn").result
    )
    for op in list(launch.body.ops):
        move_before(end, op)
    replace_op(launch)


@dataclass(frozen=True)
class SinkLoopsPass(FunctionPass):
    name = _NAME

    cores: int = 0
    """0 is all that the chip has."""

    def __post_init__(self) -> None:
        check_range("cores", self.cores, 0, 2**16)

    def rewrite(self, function: func.FuncOp) -> bool:
        changed, refused = False, set[Operation | None]()
        for launch in ops_in(function, asc.LaunchOp):
            try:
                if ops_in(launch, asc.SignalOperation):
                    continue
                if loops := _nest_around(launch):
                    _sink(function, loops, launch, self.cores)
                    changed = True
            except DeclinedError as reason:
                if (loop := launch.parent_op()) not in refused and loop:
                    refused.add(loop)
                    remark(
                        loop, self.name, f"each trip of this loop has its own launches: {reason}"
                    )
        _remark_on_idle_cores(function, self.cores)
        return changed
