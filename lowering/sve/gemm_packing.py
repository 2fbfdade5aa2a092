"""Copying a part of a factor into panels, in the order and the type that a microkernel reads.

A line is a row of the left factor, or a column of the right. A panel holds a few lines, step by
step along K: in each step, one element of each line, or for a dot product four.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Attribute, SSAValue

from ...analysis.expr import ONE, ZERO, Expr, call, ceil_div, round_up
from ...dialects import sve
from ...dialects.memory import width_bytes
from ...targets.a64fx import A64FX, VECTOR_BYTES
from .gemm_cursor import Address, Cursor
from .gemm_types import Arithmetic, load_widened


@dataclass(frozen=True)
class Lines:
    """A part of a factor where it lies. One of its strides is that of adjacent elements."""

    address: Address
    element: Attribute
    count: Expr
    depth: Expr
    line_bytes: Expr
    depth_bytes: Expr
    multipliers: Sequence[SSAValue] = ()
    """Scalars that packing multiplies it by."""

    def narrowed(self, first: Expr, count: Expr) -> "Lines":
        return replace(self, address=self.address + first * self.line_bytes, count=count)

    def between(self, start: Expr, depth: Expr) -> "Lines":
        return replace(self, address=self.address + start * self.depth_bytes, depth=depth)

    @property
    def lie_side_by_side(self) -> bool:
        return self.line_bytes == width_bytes(self.element) or self.count == 1

    @property
    def are_contiguous(self) -> bool:
        return self.depth_bytes == width_bytes(self.element) or self.depth == 1


def _interleaved(at: Cursor, vectors: Sequence[SSAValue]) -> list[SSAValue]:
    """The first lane of each, then the second of each, and so on. They are a power of two."""
    if len(vectors) == 1:
        return list(vectors)
    pairs = zip(_interleaved(at, vectors[::2]), _interleaved(at, vectors[1::2]), strict=True)
    parts = "first", "second"
    return [at.add(sve.ZipOp, each, each[0].type, part=part) for each in pairs for part in parts]


@dataclass(frozen=True)
class Panels:
    arithmetic: Arithmetic
    lines: int
    """In each. There is room for a power of two of them, or for whole vectors."""
    most_depth: Expr

    @property
    def step_bytes(self) -> int:
        used = self.lines * self.arithmetic.total.lane_bytes
        return min(1 << (used - 1).bit_length(), -(-used // VECTOR_BYTES) * VECTOR_BYTES)

    @property
    def panel_bytes(self) -> Expr:
        """A line more than it needs keeps the panels out of one another's sets in L1."""
        steps = ceil_div(self.most_depth, self.arithmetic.group)
        return round_up(steps, self.arithmetic.total.lanes) * self.step_bytes + A64FX.l1.line_bytes

    def allocate(self, at: Cursor, panels: Expr, name: str) -> Address:
        total = self.arithmetic.total
        return at.scratch(total.scalar, panels * (self.panel_bytes // total.lane_bytes), name)

    def pack(self, at: Cursor, source: Lines, target: Address, threads: bool = False) -> None:
        """K is padded with zeros to whole steps. Lines that a panel lacks hold anything,
        and whole vectors of them may be left unwritten unless there is just one panel."""
        assert source.are_contiguous or source.lie_side_by_side
        is_transposed = source.are_contiguous and (source.depth != 1 or not source.lie_side_by_side)
        (self._transpose if is_transposed else self._copy)(at, source, target, threads)

    def _load(self, at: Cursor, lanes: SSAValue, source: Lines, past_bytes: Expr) -> SSAValue:
        factor, is_unsigned = self.arithmetic.factor, self.arithmetic.is_unsigned
        address = source.address + past_bytes
        part = load_widened(at, lanes, address, source.element, factor, "part", is_unsigned)
        for each in source.multipliers:
            scale = at.add(sve.DuplicateOp, [each], factor, "scale")
            part = at.add(sve.MulOp, [at.all_lanes(), part, scale], factor, "part")
        return part

    def _is_single(self, at: Cursor, source: Lines) -> bool:
        return at.emitter.indices.at_most(source.count, self.lines, at.before)

    def _copy(self, at: Cursor, source: Lines, target: Address, threads: bool) -> None:
        """K is the outer loop, so that reading runs along memory."""
        factor, total, group = self.arithmetic.factor, self.arithmetic.total, self.arithmetic.group
        panels = ONE if self._is_single(at, source) else ceil_div(source.count, self.lines)
        written = at.lanes_below(0, self.step_bytes // total.lane_bytes, total, "written")
        at, step = at.loop(ceil_div(source.depth, group), "step", threads)
        at, panel = at.loop(panels, "panel")
        target += panel * self.panel_bytes + step * self.step_bytes
        for start_bytes in range(0, self.step_bytes, group * VECTOR_BYTES):
            first, parts = panel * self.lines + start_bytes // total.lane_bytes, list[SSAValue]()
            for k in (step * group + each for each in range(group)):
                is_inside = k == step * group or source.depth % group == 0
                stop = source.count
                stop = stop if is_inside else call("select", source.depth - 1 - k, stop, ZERO)
                lanes = at.lanes_below(first, stop, factor, "inside")
                past_bytes = k * source.depth_bytes + first * width_bytes(source.element)
                parts.append(self._load(at, lanes, source, past_bytes))
            places = range(start_bytes, self.step_bytes, VECTOR_BYTES)
            for place, value in zip(places, _interleaved(at, parts), strict=False):
                at.add(sve.StoreOp, [written, target + place, at.viewed(value, total)])

    def _transpose(self, at: Cursor, source: Lines, target: Address, threads: bool) -> None:
        """As many lines at a time as share a vector."""
        factor, total = self.arithmetic.factor, self.arithmetic.total
        together = min(self.step_bytes, VECTOR_BYTES) // total.lane_bytes
        across, every = -(-self.step_bytes // VECTOR_BYTES), at.all_lanes()
        if self._is_single(at, source):
            at, number = at.loop(Expr.of(across), "vector", threads)
            target += number * VECTOR_BYTES
        else:
            at, number = at.loop(ceil_div(source.count, together), "vector", threads)
            target += number // across * self.panel_bytes + number % across * VECTOR_BYTES
        lines = [
            at.clamped(number * together + each, source.count)
            for each in range(min(together, self.lines))
        ]
        at, chunk = at.loop(ceil_div(source.depth, factor.lanes), "chunk")
        lanes = at.lanes_below(chunk * factor.lanes, source.depth, factor, "inside")
        past_bytes = chunk * factor.lanes * width_bytes(source.element)
        parts = [
            at.viewed(self._load(at, lanes, source, line * source.line_bytes + past_bytes), total)
            for line in lines
        ]
        parts += parts[-1:] * (together - len(parts))
        target += chunk * total.lanes * self.step_bytes
        for position, value in enumerate(_interleaved(at, parts)):
            at.add(sve.StoreOp, [every, target + position * across * VECTOR_BYTES, value])
