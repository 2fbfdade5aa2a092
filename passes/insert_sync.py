"""`asc-insert-sync`: the flags and barriers that order the pipes of each core.

                                        set_flag v -> mte2 0, 1
    for t:                              for t:
      copy x[t] to in (slot t mod 2)      wait_flag v -> mte2 t mod 2
      vf { reads in }            ->       copy;  set_flag mte2 -> v t mod 2
                                          wait_flag mte2 -> v t mod 2;  vf
                                          set_flag v -> mte2 t mod 2
                                        wait_flag v -> mte2 0, 1

A logical copy gets what its instructions will need. Flags that are there already stay, and count.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, Region, SSAValue

from ..analysis.conflicts import Conflicts
from ..analysis.expr import Expr
from ..analysis.flag_lint import broken_flags
from ..analysis.indices import Indices
from ..analysis.lifetimes import loops_around
from ..analysis.structure import all_ops, is_called, ops_after, ops_in
from ..analysis.task_graph import VECTOR_UNIT, Sync, TaskGraph, joins_cores, scopes_of, unit_of
from ..dialects import asc
from ..dialects.diagnostics import kernel_error, remark
from ..targets.chips import FRACTAL_ROWS, LEAST_SELF_ORDERED_FRACTALS
from .base import FunctionPass
from .emitter import Emitter, insert_before
from .sync_plan import SyncPlanner
from .vector_regions import join_vector_regions

_NAME = "asc-insert-sync"


def _op_for(sync: Sync, id_: SSAValue) -> Operation:
    own, *pipes = (each.removeprefix(VECTOR_UNIT) for each in (sync.pipe, *sync.pipes))
    if sync.kind == "barrier":
        return asc.PipeBarrierOp(own)
    if joins_cores(sync.pipes):
        return (asc.SetCrossFlagOp if sync.kind == "set" else asc.WaitCrossFlagOp)(own, id_)
    return (asc.SetFlagOp if sync.kind == "set" else asc.WaitFlagOp)(pipes[0], pipes[1], id_)


def _insert(
    graph: TaskGraph, syncs: Sequence[Sync], placeholder: SSAValue
) -> dict[Operation, Expr]:
    """Insert the ops, and return the id that each flag is to get."""
    ids: dict[Operation, Expr] = {}
    for sync in sorted(syncs, key=lambda each: each.place.position):
        op, near = _op_for(sync, placeholder), graph.op_near(sync.place)
        op.location = near.location
        if sync.kind != "barrier":
            ids[op] = sync.id
        if unit_of(sync.pipe) and not asc.is_beside_cube(near):
            op = asc.VectorCoresOp([op])
            op.location = near.location
        if (following := graph.op_after(sync.place)) is None:
            sync.place.block.add_op(op)
        else:
            sync.place.block.insert_op_before(op, following)
    return ids


def _fence_small_products(emitter: Emitter, op: asc.ProductOperation) -> None:
    """Only a large product is complete in time for the next."""
    indices, after = emitter.indices, op.next_op
    beyond = takewhile(lambda each: not isinstance(each, asc.ProductOperation), ops_after(op))
    fences = (inner for each in beyond for inner in each.walk())
    if any(isinstance(each, asc.PipeBarrierOp) and each.pipe.data == op.pipe for each in fences):
        return
    users = (use.operation for use in op.product.uses)
    is_only_one = sum(isinstance(each, asc.ProductOperation) for each in users) == 1
    if after is None or (is_only_one and not loops_around(op)):
        return
    m, n = (
        (indices.expr(op.m), indices.expr(op.n))
        if isinstance(op, asc.MmadOp)
        else indices.shape(op.product)
    )
    fractals = (m // FRACTAL_ROWS) * (n // FRACTAL_ROWS)
    if indices.at_most(LEAST_SELF_ORDERED_FRACTALS, fractals, op):
        return
    if not indices.at_most(fractals + 1, LEAST_SELF_ORDERED_FRACTALS, op):
        count = emitter.index(fractals, after, "fractals")
        test = arith.CmpiOp(count, emitter.constant(LEAST_SELF_ORDERED_FRACTALS), "slt")
        insert_before(after, test, "is_small")
        insert_before(after, scf.IfOp(test, [], [after := scf.YieldOp()], Region()))
    insert_before(after, asc.PipeBarrierOp(op.pipe)).location = op.location


@dataclass(frozen=True)
class InsertSyncPass(FunctionPass):
    name = _NAME

    def rewrite(self, function: func.FuncOp) -> bool:
        if not any(
            isinstance(op, asc.CopyOperation | asc.VectorFunctionOp) for op in function.walk()
        ):
            return False
        indices = Indices(function)
        conflicts, plans = Conflicts(indices), list[tuple[TaskGraph, list[Sync]]]()
        for scope in scopes_of(function):
            graph = TaskGraph(indices, scope, is_called(function), trusts_pools=True)
            broken = broken_flags(indices, scope)
            for finding in broken.values():
                kernel_error(finding)
            if (wait := graph.early_wait(broken)) is not None:
                message = "no flags added: this waits for a later op, so program order says nothing"
                remark(wait, _NAME, message)
                continue
            planner = SyncPlanner(conflicts, graph)
            plans.append((graph, planner.plan()))
            for pipes in dict.fromkeys(channel.pipes for channel in planner.lacking):
                message = "no ids are left for {} -> {}, so barriers drain all pipes in its place"
                remark(scope, _NAME, message.format(*pipes))
        # The emitter moves constants, so it waits until the ops have found their places.
        placeholder, ids = Block(arg_types=[IndexType()]).args[0], dict[Operation, Expr]()
        for graph, syncs in plans:
            ids |= _insert(graph, syncs, placeholder)
        emitter = Emitter(indices, share=True)
        slots = {op.slot for op in ops_in(function, asc.AllocOp)}
        for op in all_ops(function) if ids else ():
            if op in ids:
                op.operands = [emitter.index(ids[op], op, "id")]
            elif op.results and op.results[0] in slots:
                emitter.offer(op.results[0])
        for op in ops_in(function, asc.ProductOperation):
            _fence_small_products(Emitter(indices), op)
        for op in function.walk():
            op.attributes.pop(asc.POOLED_ATTR, None)
        join_vector_regions(function)
        return False
