"""`asc-share-memory`: temporaries that are never live together take the same memory.

    %a = memref.alloc;  write %a;  read %a        %a = memref.alloc;  write %a;  read %a
    %b = memref.alloc;  write %b;  read %b   ->   write %a;  read %a

A temporary lasts until its block ends, so only this turns a shorter life into less memory. Those
that are reached only through `asc.view` need not have one shape. Run it after tiling.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import takewhile

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Block, Operation, SSAValue

from ..analysis.expr import Expr, call, product
from ..analysis.indices import Indices
from ..analysis.slices import unpinned
from ..analysis.structure import dominates, ops_in, threads_around
from ..dialects import asc
from ..dialects.diagnostics import InputError, remark
from ..dialects.memory import GLOBAL_MEMORY, element_bytes, is_buffer, name_of, space_of
from ..dialects.stock import element_of
from ..targets.a64fx import A64FX
from .base import FunctionPass, check_range
from .emitter import Emitter, insert_before, replace_op
from .temporaries import GreatestSizes


def _users(buffer: SSAValue) -> list[Operation]:
    """Of it and of its views."""
    direct = [use.operation for use in buffer.uses]
    views = (result for op in direct for result in op.results if is_buffer(result))
    return [*direct, *(user for view in views for user in _users(view))]


def _life(buffer: SSAValue, block: Block, places: dict[Operation, int]) -> tuple[int, int] | None:
    """None if it is unused, or if not all of its uses can be followed."""
    users = _users(buffer)
    if any(op.name.endswith(("yield", "dealloc", "to_tensor", "scf.for")) for op in users):
        return None
    touching = (op for op in users if not isinstance(op, memref.DimOp | asc.ViewOp))
    steps = [places[top] for op in touching if (top := block.find_ancestor_op_in_block(op))]
    return (min(steps), max(steps)) if steps else None


def _temporaries(function: func.FuncOp) -> list[memref.AllocOp]:
    return [
        op
        for op in ops_in(function, memref.AllocOp)
        if space_of(op.memref) == GLOBAL_MEMORY
        and not any(isinstance(user, func.ReturnOp) for user in _users(op.memref))
    ]


def _lives(function: func.FuncOp) -> dict[memref.AllocOp, tuple[int, int]]:
    """Of those in the outermost block, in its order."""
    block = function.body.block
    places = {op: place for place, op in enumerate(block.ops)}
    own = (op for op in _temporaries(function) if op.parent is block)
    return {op: life for op in own if (life := _life(op.memref, block, places))}


def _share_alike(function: func.FuncOp, indices: Indices) -> None:
    lives = _lives(function)
    busy_until: dict[memref.AllocOp, int] = {}

    def kind(op: memref.AllocOp) -> object:
        return op.memref.type, [unpinned(indices, indices.expr(x), function) for x in op.operands]

    for op, (first, last) in sorted(lives.items(), key=lambda pair: pair[1]):
        free = (x for x, end in busy_until.items() if end < first and kind(x) == kind(op))
        if (other := next(free, None)) is not None:
            del busy_until[other]
            op, later = sorted((op, other), key=list(lives).index)
            replace_op(later, [op.memref])
        busy_until[op] = last


def _room_for(indices: Indices, ops: Sequence[memref.AllocOp]) -> Expr | None:
    """The elements of the largest, if that can be known where the first is allocated."""
    earlier = takewhile(lambda op: op is not ops[0], indices.function.body.block.ops)
    known = {result for op in earlier for result in op.results}
    sizes = (
        unpinned(indices, product(indices.shape(x.memref)), indices.function, known) for x in ops
    )
    room = reduce(partial(call, "max"), sizes)
    values = (leaf for leaf in room.leaves if isinstance(leaf, SSAValue))
    return room if all(dominates(each, ops[0]) for each in values) else None


def _share_viewed(function: func.FuncOp, indices: Indices, sizes: GreatestSizes) -> None:
    """A view has its own layout, so any root will do that is large enough. The largest go first."""
    lives, groups = _lives(function), list[list[memref.AllocOp]]()
    viewed = [x for x in lives if all(isinstance(u.operation, asc.ViewOp) for u in x.memref.uses)]

    def can_meet(a: memref.AllocOp, b: memref.AllocOp) -> bool:
        is_apart = lives[a][1] < lives[b][0] or lives[b][1] < lives[a][0]
        return is_apart and element_of(a.memref) == element_of(b.memref)

    for op in sorted(viewed, key=lambda op: -sizes.elements(indices.shape(op.memref))):
        for group in groups:
            joint = sorted((*group, op), key=viewed.index)
            if all(can_meet(op, each) for each in group) and _room_for(indices, joint) is not None:
                group[:] = joint
                break
        else:
            groups.append([op])
    emitter = Emitter(indices)
    rooms = [(group, _room_for(indices, group)) for group in groups if group[1:]]
    for group, room in rooms:
        assert room is not None
        first = group[0]
        extents = [emitter.index(room, first, "room")] if room.constant is None else []
        shape = [DYNAMIC_INDEX if room.constant is None else room.constant]
        whole = memref.AllocOp(extents, [], MemRefType(element_of(first.memref), shape))
        insert_before(first, whole, first.memref.name_hint)
        for op in group:
            replace_op(op, [whole.memref])


def _copies(op: memref.AllocOp) -> int:
    """In a loop that threads share, each has its own. A group of cores runs one thread on each."""
    return 1 if threads_around(op) is None else A64FX.l2.cores


def share_memory(function: func.FuncOp, extent: int) -> tuple[dict[SSAValue, int], str]:
    """Returns the bytes of each temporary that is left, and in words what those assume."""
    _share_alike(function, indices := Indices(function))
    _share_viewed(function, indices, GreatestSizes(indices, extent))
    sizes = GreatestSizes(indices := Indices(function), extent)
    taken, per_thread_bytes = dict[SSAValue, int](), 0
    for op in _temporaries(function):
        size_bytes = sizes.elements(indices.shape(op.memref)) * element_bytes(op.memref)
        taken[op.memref] = size_bytes * _copies(op)
        per_thread_bytes += size_bytes * (_copies(op) > 1)
    threads = f", counting {per_thread_bytes:,} B for each of {A64FX.l2.cores} threads"
    return taken, threads * bool(per_thread_bytes) + sizes.assumption


@dataclass(frozen=True)
class ShareMemoryPass(FunctionPass):
    name = "asc-share-memory"

    budget: int = 0
    """In bytes. A function whose temporaries still take more is refused; 0 is no limit."""
    extent: int = 8192

    def __post_init__(self) -> None:
        check_range("budget", self.budget, 0, 2**62)
        check_range("extent", self.extent, 1, 2**31)

    def rewrite(self, function: func.FuncOp) -> bool:
        taken, assumption = share_memory(function, self.extent)
        total = f"the temporaries take {sum(taken.values()):,} B{assumption}"
        if self.budget and sum(taken.values()) > self.budget:
            largest = sorted(taken, key=taken.__getitem__, reverse=True)[:4]
            names = ", ".join(f"%{name_of(each)} ({taken[each]:,} B)" for each in largest)
            message = f"can't keep to the budget of {self.budget:,} B: {total}"
            raise InputError(function, f"{message}; the largest are {names}")
        if self.budget and taken:
            remark(function, self.name, f"{total}; the budget is {self.budget:,} B")
        return False
