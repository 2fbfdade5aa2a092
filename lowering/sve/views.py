"""Windows on buffers as operands of `linalg` ops, and room for intermediate values."""

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.expr import Expr
from ...analysis.subscripts import identity
from ...dialects.memory import name_of
from ...dialects.stock import element_of
from ...passes.emitter import Emitter, insert_before
from ..tile_buffers import view_of
from ..tile_plan import Tile
from ..windows import Window


def scratch(
    emitter: Emitter, element: Attribute, count: Expr, before: Operation, name: str
) -> SSAValue:
    """A flat buffer, which lasts until its block ends."""
    sizes = [] if count.constant is not None else [emitter.index(count, before, "elements")]
    shape = [DYNAMIC_INDEX if count.constant is None else count.constant]
    return insert_before(before, memref.AllocOp(sizes, [], MemRefType(element, shape)), name).memref


def view_on(emitter: Emitter, window: Window, before: Operation) -> SSAValue:
    """An `asc.view` with the window's axes in their order; with no axes, one of extent 1."""
    place = window.strides(identity(len(window.axes)))
    digits = sorted((digit for digit, _ in place.by_digit), key=lambda digit: -digit.loop)
    tile = Tile(name_of(window.root), element_of(window.root), digits, before, place)
    return view_of(emitter, tile, dict(enumerate(window.shape)), before, "part")
