"""Where the elements of a tensor or of a view lie in global memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, NoneAttr, StridedLayoutAttr
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, product
from ..analysis.indices import Indices
from ..analysis.layouts import SymbolicLayout
from ..analysis.subscripts import Digit, Index, IrregularError, Subscript, groups_of
from ..dialects import asc, sve
from ..dialects.diagnostics import InputError
from ..dialects.memory import declared_layout, element_bytes, function_of, memref_type, name_of
from ..passes.shapes import (
    Cast,
    Collapse,
    Expand,
    Extent,
    Shapes,
    Slice,
    kept_axes,
    mixed,
    reassociation_of,
)


@dataclass(frozen=True)
class Axis:
    """Indices lie `stride_bytes` apart. With a `period`, each that many start a new block."""

    extent: Expr
    stride_bytes: Expr
    period: int = 0
    period_bytes: Expr = ZERO


@dataclass(frozen=True)
class Strides:
    """The address of an access, as a sum over the digits of its loops."""

    root: SSAValue
    offset_bytes: Expr
    by_digit: tuple[tuple[Digit, Expr], ...]
    """Innermost first."""
    extents: tuple[tuple[Digit, Expr], ...]
    """Of the axes that a digit indexes alone."""


@dataclass(frozen=True)
class Window:
    root: SSAValue
    offset_bytes: Expr
    axes: tuple[Axis, ...]

    @staticmethod
    def dense(root: SSAValue, shape: Sequence[Expr], offset_bytes: Expr = ZERO) -> "Window":
        strides = (product(shape[i + 1 :]) * element_bytes(root) for i in range(len(shape)))
        return Window(root, offset_bytes, tuple(map(Axis, shape, strides)))

    @property
    def shape(self) -> list[Expr]:
        return [axis.extent for axis in self.axes]

    @property
    def is_dense(self) -> bool:
        dense = Window.dense(self.root, self.shape).axes
        return all(a == b or a.extent == 1 for a, b in zip(self.axes, dense, strict=True))

    def sliced(
        self, starts: Sequence[Expr], sizes: Sequence[Expr], steps: Sequence[Expr]
    ) -> "Window":
        offset, axes = self.offset_bytes, list[Axis]()
        for axis, start, size, step in zip(self.axes, starts, sizes, steps, strict=True):
            if axis.period and (step != 1 or start % axis.period != 0):
                raise IrregularError
            offset += (
                start // axis.period * axis.period_bytes
                if axis.period
                else start * axis.stride_bytes
            )
            axes.append(replace(axis, extent=size, stride_bytes=axis.stride_bytes * step))
        return Window(self.root, offset, tuple(axes))

    def strides(self, index: Index) -> Strides:
        offset, by_digit = self.offset_bytes, dict[Digit, Expr]()
        for axis, subscript in reversed(list(zip(self.axes, index, strict=True))):
            parts = [(subscript, axis.stride_bytes)]
            if axis.period:
                low, high = subscript.digit_of(1, axis.period), subscript.digit_of(axis.period, 0)
                parts = [(low, axis.stride_bytes), (high, axis.period_bytes)]
            for part, stride in parts:
                offset += stride * part.offset
                for digit, factor in sorted(part.terms, key=lambda term: term[1]):
                    by_digit[digit] = by_digit.get(digit, ZERO) + stride * factor
        groups_of([Subscript(tuple((digit, 1) for digit in by_digit))])
        # A run-time stride is a product of extents, so it lies outside the constant ones.
        ordered = sorted(by_digit.items(), key=lambda item: item[1].constant or 2**63)
        pairs = zip(index, self.axes, strict=True)
        extents = [(digit, axis.extent) for each, axis in pairs if (digit := each.digit)]
        return Strides(self.root, offset, tuple(ordered), tuple(extents))


class Windows:
    def __init__(self, indices: Indices, shapes: Shapes):
        self._indices, self._shapes = indices, shapes

    def expr(self, extent: Extent) -> Expr:
        return Expr.of(extent) if isinstance(extent, int) else self._indices.expr(extent)

    def extent(self, value: SSAValue, axis: int) -> Expr:
        return self.expr(self._shapes.extent(value, axis))

    def shape(self, value: SSAValue) -> list[Expr]:
        return list(map(self.expr, self._shapes.shape(value)))

    def of_memref(self, buffer: SSAValue, user: Operation) -> Window:
        op = buffer.owner
        if isinstance(op, Slice | Collapse | Expand | Cast):
            try:
                return self.through(op, self.of_memref(op.operands[0], user))
            except IrregularError:
                message = f"can't lower {op.name} of this layout"
                raise InputError(op, f"{message}; copy it to a dense buffer first") from None
        if isinstance(op, asc.ViewOp):
            axes = self._declared_axes(buffer, self._indices.shape(buffer), user)
            return Window(op.root, self._indices.expr(op.offset_bytes), axes)
        if not (function_of(buffer) or isinstance(op, memref.AllocOp | memref.GetGlobalOp)):
            raise InputError(
                user,
                f"can't tell where %{name_of(buffer)} lies: it must be an argument, a memref.alloc "
                "or a global, or a subview, cast or reshape of one",
            )
        layout, shape = memref_type(buffer).layout, self.shape(buffer)
        if isinstance(layout, NoneAttr):
            return Window.dense(buffer, shape)
        if declared_layout(buffer) is not None:
            return Window(buffer, ZERO, self._declared_axes(buffer, shape, user))
        if sve.passed_layout(buffer) is not None:
            offset_bytes = SymbolicLayout(self._indices, buffer).base_bytes
            return Window(buffer, offset_bytes, self._declared_axes(buffer, shape, user))
        # For Ascend, the interpreter and the caller's array are dense, which must suit the type.
        dense = Window.dense(buffer, shape)
        if isinstance(layout, StridedLayoutAttr) and layout.get_offset() in (0, None):
            pairs = zip(layout.get_strides(), dense.axes, strict=True)
            width = element_bytes(buffer)
            if all(
                s in (None, DYNAMIC_INDEX) or a.stride_bytes == s * width for s, a in pairs if s
            ):
                return dense
        raise InputError(user, f"can't lower an access to %{name_of(buffer)}, given its {layout}")

    def _declared_axes(
        self, buffer: SSAValue, shape: Sequence[Expr], user: Operation
    ) -> tuple[Axis, ...]:
        axes: list[Axis] = []
        for extent, modes in zip(shape, SymbolicLayout(self._indices, buffer).axes, strict=True):
            (period, stride), *outer = modes
            if len(outer) > 1 or (outer and period.constant is None):
                message = f"each axis of %{name_of(buffer)} may have one stride, or one within "
                raise InputError(user, message + "blocks of a fixed size and one between them")
            axes.append(
                Axis(extent, stride, *((period.constant or 0, outer[0][1]) if outer else (0, ZERO)))
            )
        return tuple(axes)

    def through(self, view: Slice | Collapse | Expand | Cast, source: Window) -> Window:
        """Raises `IrregularError` if the view's axes have no even strides."""
        if isinstance(view, Cast):
            return source
        if isinstance(view, Slice):
            starts, sizes, steps = (
                list(map(self.expr, mixed(static, dynamic)))
                for static, dynamic in (
                    (view.static_offsets, view.offsets),
                    (view.static_sizes, view.sizes),
                    (view.static_strides, view.strides),
                )
            )
            if any((step.constant or 1) < 0 or step == 0 for step in steps):
                raise IrregularError
            whole = source.sliced(starts, sizes, steps)
            return replace(whole, axes=tuple(whole.axes[axis] for axis in kept_axes(view)))
        shape, groups, axes = self.shape(view.results[0]), reassociation_of(view), list[Axis]()
        if not groups or source.is_dense:
            return Window.dense(source.root, shape, source.offset_bytes)
        if any(axis.period for axis in source.axes):
            raise IrregularError
        for position, group in enumerate(groups):
            if isinstance(view, Expand):
                inner = (product(shape[each + 1 : group[-1] + 1]) for each in group)
                stride = source.axes[position].stride_bytes
                axes += [
                    Axis(shape[each], stride * n) for each, n in zip(group, inner, strict=True)
                ]
                continue
            parts = [source.axes[each] for each in group if source.axes[each].extent != 1]
            for outer, inner_axis in pairwise(parts):
                if outer.stride_bytes != inner_axis.stride_bytes * inner_axis.extent:
                    raise IrregularError
            axes.append(Axis(shape[position], parts[-1].stride_bytes if parts else ONE))
        return replace(source, axes=tuple(axes))
