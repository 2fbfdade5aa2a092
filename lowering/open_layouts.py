"""Fixing the layouts that no pass has chosen, and dropping those that nothing needs."""

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, i8
from xdsl.rewriter import Rewriter

from ..analysis.buffers import is_private, layout_of, place_buffers
from ..dialects import asc, ascm, ascv
from ..dialects.memory import memref_type
from ..passes.emitter import set_layout


def settle_open_layouts(function: func.FuncOp) -> None:
    """Write down each open buffer's default layout, which follows from its logical users."""
    for op in function.walk():
        if isinstance(op, asc.AllocOp) and op.is_open and is_private(op.buffer):
            layout = layout_of(op.buffer)
            if layout is not None and layout.axes:
                set_layout(op, layout, ())


def erase_unused_layouts(function: func.FuncOp) -> None:
    """A buffer that only byte offsets reach becomes plain bytes."""
    for placement in place_buffers(function):
        buffer = placement.buffer
        by_byte = ascv.ByteAccessOperation | ascm.Instruction | asc.BurstCopyOperation
        if isinstance(alloc := buffer.owner, asc.AllocOp) and all(
            isinstance(use.operation, by_byte) for use in buffer.uses
        ):
            alloc.set_symbols([])
            space = memref_type(buffer).memory_space
            Rewriter.replace_value_with_new_type(
                buffer, MemRefType(i8, [placement.slot_bytes], memory_space=space)
            )
