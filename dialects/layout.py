"""Layouts: maps from logical indices to bytes, as nested (extent, stride) pairs per axis."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import MemRefLayoutAttr
from xdsl.ir import Data
from xdsl.ir.affine import AffineMap
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..targets.chips import BLOCK_BYTES

UNBOUNDED = 2**63 - 1
"""The bound of a symbol that declares none, as those of a view may."""


def align_up(value: int, granule: int) -> int:
    return -(-value // granule) * granule


@dataclass(frozen=True)
class Size:
    """An extent or a stride: `scale`, or `scale` times a symbol rounded up to `granule`."""

    scale: int
    symbol: str | None = None
    granule: int = 1

    def value(self, symbols: Mapping[str, int]) -> int:
        if self.symbol is None:
            return self.scale
        return self.scale * align_up(symbols[self.symbol], self.granule)

    def __str__(self) -> str:
        if self.symbol is None:
            return str(self.scale)
        rounded = self.symbol if self.granule == 1 else f"align{self.granule}({self.symbol})"
        return rounded if self.scale == 1 else f"{self.scale}*{rounded}"


@dataclass(frozen=True)
class Mode:
    """One digit of an index: it takes `extent` values, `stride_bytes` apart."""

    extent: Size
    stride_bytes: Size


@dataclass(frozen=True)
class Layout:
    """Each axis lists its modes, least significant digit first.

    An axis may have room for more indices than the buffer's extent: that room is padding.
    """

    axes: tuple[tuple[Mode, ...], ...]
    bounds: tuple[tuple[str, int], ...] = ()
    """Each symbol with its greatest value. The first ones are the buffer's dynamic extents."""
    within_bytes: int | None = None
    """The room to reserve, where the symbols are never all at their bounds at once."""

    @staticmethod
    def strided(shape: Sequence[int], strides_bytes: Sequence[int]) -> "Layout":
        pairs = zip(shape, strides_bytes, strict=True)
        return Layout(tuple((Mode(Size(extent), Size(stride)),) for extent, stride in pairs))

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.bounds)

    def modes(self) -> Iterator[Mode]:
        return (mode for axis in self.axes for mode in axis)

    def capacity(self, symbols: Mapping[str, int]) -> tuple[int, ...]:
        """How many indices each axis has room for."""
        return tuple(prod(mode.extent.value(symbols) for mode in axis) for axis in self.axes)

    def size_bytes(self, element_bytes: int) -> int:
        """The room to reserve on the chip: whole blocks."""
        return align_up(self.span_bytes(element_bytes), BLOCK_BYTES)

    def span_bytes(self, element_bytes: int) -> int:
        """The most bytes that the layout may cover, the last padding included."""
        return self.within_bytes or self.covered_bytes(element_bytes, dict(self.bounds))

    def covered_bytes(self, element_bytes: int, symbols: Mapping[str, int]) -> int:
        pairs = [(m.extent.value(symbols), m.stride_bytes.value(symbols)) for m in self.modes()]
        span = element_bytes + sum((extent - 1) * stride for extent, stride in pairs)
        return max(span, 0, *(extent * stride for extent, stride in pairs))

    def __str__(self) -> str:
        bounds = ", ".join(
            name if bound == UNBOUNDED else f"{name} <= {bound}" for name, bound in self.bounds
        )
        axes = ", ".join(
            "(" + ", ".join(f"{mode.extent}:{mode.stride_bytes}" for mode in axis) + ")"
            for axis in self.axes
        )
        within = "" if self.within_bytes is None else f" within {self.within_bytes}"
        return (f"[{bounds}] {axes}" if bounds else axes) + within


def _parse_positive(parser: AttrParser, what: str) -> int:
    start = parser.pos
    value = parser.parse_optional_integer(allow_boolean=False)
    if value is None or value < 1:
        parser.raise_error(f"expected {what}, a positive integer", start)
    return value


def _parse_bound(parser: AttrParser) -> tuple[str, int]:
    name = parser.parse_identifier()
    if parser.parse_optional_punctuation("<") is None:
        return name, UNBOUNDED
    parser.parse_punctuation("=")
    return name, _parse_positive(parser, f"the bound of {name}")


def _parse_size(parser: AttrParser, symbols: Mapping[str, int]) -> Size:
    scale, start = 1, parser.pos
    name = parser.parse_optional_identifier()
    if name is None:
        scale = _parse_positive(parser, "an extent or a stride")
        if parser.parse_optional_punctuation("*") is None:
            return Size(scale)
        name = parser.parse_identifier()
    granule = 1
    if rounding := re.fullmatch(r"align([1-9]\d{0,5})", name):
        granule = int(rounding[1])
        with parser.in_parens():
            name = parser.parse_identifier()
    if name not in symbols:
        parser.raise_error(f"layout symbol {name} has no bound; declare [{name} <= ...]", start)
    return Size(scale, name, granule)


@irdl_attr_definition
class LayoutAttr(MemRefLayoutAttr, Data[Layout]):
    """`#asc.layout<[n <= 256] (16:2, 4:32*align16(n)), (align16(n):32)>`"""

    name = "asc.layout"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Layout:
        def parse_mode() -> Mode:
            extent = _parse_size(parser, symbols)
            parser.parse_punctuation(":", " between an extent and its stride")
            return Mode(extent, _parse_size(parser, symbols))

        def parse_axis() -> tuple[Mode, ...]:
            modes = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_mode)
            if not modes:
                parser.raise_error("a layout axis needs at least one extent:stride pair")
            return tuple(modes)

        with parser.in_angle_brackets():
            bounds = parser.parse_optional_comma_separated_list(
                parser.Delimiter.SQUARE, lambda: _parse_bound(parser)
            )
            symbols = dict(bounds or ())
            if len(symbols) != len(bounds or ()):
                parser.raise_error("a layout symbol is declared twice")
            axes = parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_axis)
            has_limit = parser.parse_optional_keyword("within") is not None
            within = _parse_positive(parser, "a size in bytes") if has_limit else None
        return Layout(tuple(axes), tuple(symbols.items()), within)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(str(self.data))

    def get_affine_map(self) -> AffineMap:
        # xDSL asks for element offsets, and a layout does not know its element type.
        raise NotImplementedError("an #asc.layout counts bytes and has no affine map")
