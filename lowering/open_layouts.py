"""Fixing the layouts that no pass has chosen."""

from xdsl.dialects import func

from ..analysis.buffers import is_private, layout_of
from ..dialects import asc
from ..passes.emitter import set_layout


def settle_open_layouts(function: func.FuncOp) -> None:
    """Write down each open buffer's default layout, which follows from its logical users."""
    for op in function.walk():
        if isinstance(op, asc.AllocOp) and op.is_open and is_private(op.buffer):
            layout = layout_of(op.buffer)
            if layout is not None and layout.axes:
                set_layout(op, layout, ())
