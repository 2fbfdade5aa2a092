"""When each on-chip allocation holds something, in whole copies and vector functions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects import func, memref, scf
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from ..dialects import asc, ascm, ascv
from .structure import all_ops, ancestors, blocks_of, ops_in

_RUN_ONCE = scf.IfOp | scf.IndexSwitchOp | scf.ExecuteRegionOp | asc.VectorCoresOp
_PLAIN_USERS = (
    asc.QueuedOperation
    | ascv.AccessOperation
    | ascm.Instruction
    | memref.LoadOp
    | memref.StoreOp
    | memref.CopyOp
    | memref.DimOp
    | memref.DeallocOp
)


def escapes(buffer: SSAValue) -> bool:
    """Whether some op may reach the buffer under another name."""
    return not all(isinstance(use.operation, _PLAIN_USERS) for use in buffer.uses)


def loops_around(op: Operation) -> list[Operation]:
    """The ops that may run `op` more than once on one core, innermost first."""
    loops: list[Operation] = []
    for parent in ancestors(op):
        if isinstance(parent, asc.LaunchOp | func.FuncOp):
            break
        if not isinstance(parent, _RUN_ONCE | asc.VectorFunctionOp):
            loops.append(parent)
    return loops


@dataclass(frozen=True)
class Lifetime:
    first_user: Operation
    """The statement before which the allocation may wait."""
    start: int
    stop: int

    def meets(self, other: "Lifetime") -> bool:
        return self.start <= other.stop and other.start <= self.stop


def _users(buffer: SSAValue) -> Iterator[Operation]:
    """Those of its subviews too."""
    for user in (use.operation for use in buffer.uses):
        yield from _users(user.result) if isinstance(user, memref.SubviewOp) else (user,)


def _statements(alloc: asc.AllocOp) -> list[Operation]:
    """The ops that hold the users, in the innermost block that holds all and runs at most once."""
    paths: list[list[Operation]] = []
    outside = {alloc, *ancestors(alloc)}
    for user in _users(alloc.buffer):
        around = (user, *ancestors(user))
        paths.append([op for op in reversed(around) if op not in outside])
    if not paths:
        return [alloc]
    depth = 0
    for outer, inner in pairwise(paths[0]):
        if not isinstance(outer, _RUN_ONCE) or any(
            len(path) <= depth + 1 or path[depth + 1].parent is not inner.parent for path in paths
        ):
            break
        depth += 1
    return [path[depth] for path in paths]


def lifetimes(function: func.FuncOp | asc.LaunchOp) -> dict[SSAValue, Lifetime]:
    """From the first statement that uses each allocation to the end of the last one."""
    order = {op: position for position, op in enumerate(all_ops(function))}
    found: dict[SSAValue, Lifetime] = {}
    for alloc in ops_in(function, asc.AllocOp):
        if not all(isinstance(op, _PLAIN_USERS | GenericOp) for op in _users(alloc.buffer)):
            launches = [op for op in ancestors(alloc) if isinstance(op, asc.LaunchOp)]
            scope = [*launches, function][0]
            first_user, first, last = alloc, scope, scope
        else:
            statements = sorted(_statements(alloc), key=order.__getitem__)
            first_user, first, last = statements[0], statements[0], statements[-1]
        found[alloc.buffer] = Lifetime(first_user, order[first], order[_last_within(last)])
    return found


def _last_within(op: Operation) -> Operation:
    ends = [block.last_op for block in blocks_of(op) if block.last_op is not None]
    return _last_within(ends[-1]) if ends else op
