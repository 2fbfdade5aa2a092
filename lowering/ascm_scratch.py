"""Room in UB for what `ascm` instructions compute on the way."""

from collections.abc import Iterator

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import MemRefType, UnitAttr, i8
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import IsTerminator

from ..analysis.buffers import place_buffers
from ..analysis.lifetimes import loops_around
from ..analysis.structure import all_ops, ancestors, function_around
from ..dialects import asc
from ..dialects.memory import SCRATCH_ATTR, UnifiedBufferAttr
from ..passes.emitter import insert_before
from ..targets.chips import BLOCK_BYTES, KIB

LEAST_SCRATCH_BYTES = 16 * KIB
"""What the sizes of tiles must leave of UB for temporaries, on a chip without registers."""
GOOD_SCRATCH_BYTES = 64 * KIB
"""More would hardly make instructions longer."""


def _users(buffer: SSAValue) -> Iterator[Operation]:
    for user in (use.operation for use in buffer.uses):
        if isinstance(user, memref.SubviewOp | memref.CastOp):
            yield from _users(user.results[0])
        elif not isinstance(user, memref.DimOp):
            yield user


def scope_of(op: Operation) -> asc.LaunchOp | func.FuncOp:
    return next(each for each in ancestors(op) if isinstance(each, asc.LaunchOp | func.FuncOp))


def _scratch_type(size_bytes: int) -> MemRefType:
    return MemRefType(i8, [size_bytes], memory_space=UnifiedBufferAttr())


class Scratch:
    """One buffer for the temporaries of all vector functions of a launch."""

    def __init__(self, scope: asc.LaunchOp | func.FuncOp, depth: int):
        function = scope if isinstance(scope, func.FuncOp) else function_around(scope)
        taken_bytes = 0
        for each in place_buffers(function):
            owner = each.buffer.owner
            launch = scope_of(owner) if isinstance(owner, Operation) else function
            if each.space == "ub" and launch in (scope, function):
                copies = (op for op in _users(each.buffer) if isinstance(op, asc.CopyOperation))
                will_rotate = each.slots == 1 and any(map(loops_around, copies))
                taken_bytes += each.size_bytes * (depth if will_rotate else 1)
        left_bytes = asc.chip_of(function).spaces["ub"].usable_bytes - taken_bytes
        self.budget_bytes = min(max(left_bytes, LEAST_SCRATCH_BYTES), GOOD_SCRATCH_BYTES)
        self.used_bytes = 0
        self.alloc = asc.AllocOp([], _scratch_type(self.budget_bytes))
        self.alloc.attributes[SCRATCH_ATTR] = UnitAttr()
        insert_before(next(iter(scope.body.block.ops)), self.alloc, "scratch")

    def shrink(self) -> None:
        size_bytes = max(self.used_bytes, BLOCK_BYTES)
        Rewriter.replace_value_with_new_type(self.alloc.buffer, _scratch_type(size_bytes))


def last_readers(function: func.FuncOp) -> dict[SSAValue, Operation]:
    """The op that may overwrite each buffer: nothing reads that later, or copies it out."""
    order = {op: position for position, op in enumerate(all_ops(function))}
    found: dict[SSAValue, Operation] = {}
    for alloc in (op for op in order if isinstance(op, asc.AllocOp)):
        users = sorted(_users(alloc.buffer), key=order.__getitem__)
        copies = (op for op in users if isinstance(op, asc.CopyOperation))
        is_own = all(op.source is not alloc.buffer for op in copies) and not any(
            op.results or isinstance(op, func.CallOp) or op.has_trait(IsTerminator) for op in users
        )
        if users and is_own and loops_around(users[-1]) == loops_around(alloc):
            found[alloc.buffer] = users[-1]
    return found
