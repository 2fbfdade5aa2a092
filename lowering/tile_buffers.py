"""The buffer of a tile in UB, and the view of GM that it is copied from or to."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import ONE, Expr, ceil_div, round_up
from ..analysis.subscripts import Digit
from ..dialects import asc
from ..dialects.layout import UNBOUNDED, Layout, LayoutAttr, Mode, Size, align_up
from ..dialects.memory import UnifiedBufferAttr, name_of, width_bytes
from ..passes.emitter import Emitter, insert_before
from ..targets.chips import BLOCK_BYTES
from .tile_plan import Tile
from .tile_sizes import digit_room


def shape_in(tile: Tile, sizes: Mapping[int, Expr]) -> list[Expr]:
    """Registers need an axis to run along, so a tile with none gets one."""
    return [ceil_div(sizes[each.loop], each.group) for each in tile.coordinates] or [ONE]


class _LayoutWriter:
    def __init__(self, tile: Tile, shape: Sequence[Expr], bounds: Sequence[int]):
        self._tile, self._shape = tile, shape
        self._symbols: dict[str, tuple[Expr, int]] = {}
        names = ("planes", "rows", "columns")[-len(shape) :] if len(shape) > 1 else ("length",)
        names = [*(f"extent{axis}" for axis in range(len(shape) - len(names))), *names]
        self.extents = {
            coordinate.loop: self._size(name, extent, bound)
            for coordinate, name, extent, bound in zip(
                tile.coordinates, names, shape, bounds, strict=False
            )
        }
        self.modes: dict[Digit, Mode] = {}

    def _size(self, name: str, value: Expr, bound: int) -> Size:
        if value.constant:
            return Size(value.constant)
        self._symbols[name] = value, bound
        return Size(1, name)

    def size(self, stem: str, value: Expr, unit: int, bound: int = UNBOUNDED) -> Size:
        """`value`, a multiple of `unit`, by way of a symbol that is there already if possible."""
        if value.constant:
            return Size(value.constant)
        for name, (known, _) in self._symbols.items():
            for granule in (1, BLOCK_BYTES // self._tile.step_bytes):
                for scale in (unit, self._tile.step_bytes, *value.terms.values()):
                    if scale > 0 and value == round_up(known, granule) * scale:
                        return Size(scale, name, granule)
        name = f"{stem}{len(self._symbols)}" if stem in self._symbols else stem
        self._size(name, value // unit, bound)
        return Size(unit, name)

    def finish(
        self, emitter: Emitter, space: Attribute, within_bytes: int | None, before: Operation
    ) -> tuple[list[SSAValue], Attribute]:
        tile = self._tile
        axes = tuple(
            tuple(self.modes[d] for d in sorted(tile.digits) if d.loop == coordinate.loop)
            for coordinate in tile.coordinates
        ) or ((Mode(Size(1), Size(width_bytes(tile.element))),),)
        bounds = tuple((name, bound) for name, (_, bound) in self._symbols.items())
        shape = [extent.constant or DYNAMIC_INDEX for extent in self._shape]
        layout = LayoutAttr(Layout(axes, bounds, within_bytes))
        values = [emitter.index(value, before, name) for name, (value, _) in self._symbols.items()]
        return values, MemRefType(tile.element, shape, layout, space)


def view_of(
    emitter: Emitter, tile: Tile, extents: Mapping[int, Expr], before: Operation, suffix: str = "gm"
) -> SSAValue:
    place = tile.place
    assert place is not None
    writer = _LayoutWriter(tile, shape := shape_in(tile, extents), [UNBOUNDED] * len(shape))
    for digit, stride_bytes in place.by_digit:
        extent = (
            Expr.of(digit.modulus) if digit.modulus else ceil_div(extents[digit.loop], digit.group)
        )
        stride = writer.size("pitch", stride_bytes, width_bytes(tile.element))
        writer.modes[digit] = Mode(writer.size("blocks", extent, 1), stride)
    symbols, type_ = writer.finish(emitter, NoneAttr(), None, before)
    view = asc.ViewOp(place.root, emitter.index(place.offset_bytes, before), symbols, type_)
    insert_before(before, view, f"{name_of(place.root).lstrip('0123456789') or 'arg'}_{suffix}")
    view.location = tile.origin.location
    return view.buffer


def allocate(
    emitter: Emitter,
    tile: Tile,
    sizes: Mapping[int, Expr],
    most: Mapping[int, int],
    within_bytes: int | None,
    before: Operation,
    is_skewed: bool = False,
) -> SSAValue:
    """With `within_bytes` the strides follow the `sizes`; without, they suit the `most`.

    In a skewed tile, what an instruction reads across lies an odd number of blocks apart.
    """
    bounds = [digit_room(each, most[each.loop]) for each in tile.coordinates]
    writer = _LayoutWriter(tile, shape_in(tile, sizes), bounds)
    stride, most_bytes = Expr.of(tile.step_bytes), tile.step_bytes
    for position, digit in enumerate(tile.digits):
        granule = 1 if position else BLOCK_BYTES // tile.step_bytes
        room = align_up(digit_room(digit, most[digit.loop]), 1 if digit.modulus else granule)
        extent, size = Expr.of(room), Size(room)
        if within_bytes is not None:
            own = writer.extents[digit.loop]
            extent = round_up(ceil_div(sizes[digit.loop], digit.group), granule)
            size = Size(1, own.symbol, granule) if own.symbol else Size(extent.constant or 1)
        is_across = position == 1
        if tile.digits[0].modulus:
            is_across = position > 0 and digit.loop == tile.digits[0].loop
        if is_skewed and is_across:
            stride = Expr.of(most_bytes := most_bytes | BLOCK_BYTES)
        pitch = writer.size("pitch", stride, BLOCK_BYTES, most_bytes // BLOCK_BYTES)
        writer.modes[digit] = Mode(size, pitch)
        stride, most_bytes = stride * extent, most_bytes * room
        if not position and digit.modulus:
            most_bytes = align_up(most_bytes, BLOCK_BYTES)
            stride = Expr.of(most_bytes)
    alloc = asc.AllocOp(*writer.finish(emitter, UnifiedBufferAttr(), within_bytes, before))
    insert_before(before, alloc, f"{tile.name.lstrip('0123456789') or 'arg'}_ub")
    alloc.location = tile.origin.location
    return alloc.buffer
