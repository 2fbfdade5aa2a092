"""`asc-share-memory`: temporaries that are never live together take the same memory.

    %a = memref.alloc;  write %a;  read %a        %a = memref.alloc;  write %a;  read %a
    %b = memref.alloc;  write %b;  read %b   ->   write %a;  read %a

A temporary lasts until its block ends, so only this turns a shorter life into less memory. Run it
after tiling.
"""

from dataclasses import dataclass

from xdsl.dialects import func, memref
from xdsl.ir import Block, Operation, SSAValue

from ..analysis.indices import Indices
from ..analysis.slices import unpinned
from ..analysis.structure import ancestors, ops_in
from ..dialects import asc, sve
from ..dialects.diagnostics import InputError, remark
from ..dialects.memory import GLOBAL_MEMORY, element_bytes, is_buffer, name_of, space_of
from ..targets.a64fx import A64FX
from .base import FunctionPass, check_range
from .emitter import replace_op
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


def _share(function: func.FuncOp, indices: Indices) -> None:
    block = function.body.block
    places = {op: place for place, op in enumerate(block.ops)}
    own = (op for op in _temporaries(function) if op.parent is block)
    lives = {op: life for op in own if (life := _life(op.memref, block, places))}
    busy_until: dict[memref.AllocOp, int] = {}

    def kind(op: memref.AllocOp) -> object:
        return op.memref.type, [unpinned(indices, indices.expr(x), function) for x in op.operands]

    for op, (first, last) in sorted(lives.items(), key=lambda pair: pair[1]):
        free = (x for x, end in busy_until.items() if end < first and kind(x) == kind(op))
        if (other := next(free, None)) is not None:
            del busy_until[other]
            op, later = sorted((op, other), key=places.__getitem__)
            replace_op(later, [op.memref])
        busy_until[op] = last


def _copies(op: memref.AllocOp) -> int:
    """In a loop that threads share, each has its own. A group of cores runs one thread on each."""
    is_threaded = any(sve.THREADS_ATTR in each.attributes for each in ancestors(op))
    return A64FX.l2.cores if is_threaded else 1


def share_memory(function: func.FuncOp, extent: int) -> tuple[dict[SSAValue, int], str]:
    """Returns the bytes of each temporary that is left, and in words what those assume."""
    _share(function, indices := Indices(function))
    sizes = GreatestSizes(indices, extent)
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
