"""How the axes of a mixed kernel are shared out: between launches' cores, and within one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..dialects.memory import width_bytes
from ..passes.base import DeclinedError
from .mixed_steps import Array, Compute, Product, Step, all_steps, products_in


def dense_axis(array: Array) -> int | None:
    """The axis along which its elements are neighbours in GM."""
    axes = zip(array.axes, array.window.axes if array.window else (), strict=False)
    return next((n for n, axis in axes if axis.stride_bytes == width_bytes(array.element)), None)


@dataclass(frozen=True)
class Roles:
    """An axis that every array on the chip has is never reduced, so its parts are independent."""

    batch: Sequence[int]
    """Such axes, of which a tile takes one index."""
    rows: int
    """One that is cut into tiles, and each tile in two for the vector cores."""
    columns: int | None
    """Another that is cut into tiles."""
    across_rows: frozenset[int]
    """The axes that are reduced with a row in each lane, so that no reduction crosses lanes."""

    @property
    def tiled(self) -> tuple[int, ...]:
        return (self.rows,) if self.columns is None else (self.rows, self.columns)

    def visible(self, axes: Sequence[int]) -> tuple[int, ...]:
        """Those that a tile has."""
        return tuple(axis for axis in axes if axis not in self.batch)

    def in_memory_order(self, array: Array) -> tuple[int, ...]:
        """The axes of its tile in UB, outermost first."""
        axes = self.visible(array.axes)
        inner = self.rows if self.across_rows.intersection(axes) else None
        inner = dense_axis(array) if dense_axis(array) in axes else inner
        return tuple(sorted(axes, key=lambda axis: (axis == inner, axis != self.rows)))

    def free_axis(self, product: Product, side: int) -> int:
        (axis,) = {*self.visible(product.factors[side].axes)} - {product.summed}
        return axis


def _tiled_axes(products: Sequence[Product], parallel: Sequence[int]) -> list[int]:
    """Each factor keeps one axis of its own in a tile."""
    tiled: list[int] = []
    for product in products:
        for own, other in (product.factors, product.factors[::-1]):
            free = [n for n in product.result.axes if n in own.axes and n not in other.axes]
            if all(axis in parallel and axis not in tiled for axis in free):
                tiled += free[-1:]
    return tiled


def share_axes(
    steps: Sequence[Step], outputs: Sequence[Array], sums: Sequence[Product] = ()
) -> Roles:
    """What holds on any chip. The columns are what the first of `outputs` is dense along.

    `outputs` are in GM, and `sums` may sum across tiles. Raises `DeclinedError`.
    """
    every, products = list(all_steps(steps)), products_in(steps)
    spanned = [
        (*array.axes, step.summed) if isinstance(step, Product) and step in sums else array.axes
        for step in every
        for array in step.writes
    ]
    parallel = [n for n in products[0].result.axes if all(n in axes for axes in spanned)]
    if not 1 <= len(tiled := _tiled_axes(products, parallel)) <= 2:
        raise DeclinedError(
            "it has no rows to share out: every tensor that it makes must have one axis in common, "
            "which only one factor of each product has"
        )
    tiled.sort(key=lambda axis: axis in map(dense_axis, outputs[:1]))
    roles = Roles(
        [axis for axis in parallel if axis not in tiled],
        tiled[0],
        tiled[1] if tiled[1:] else None,
        frozenset(),
    )
    for product in products:
        product.adds = product.summed in tiled
        shapes = [{*roles.visible(each.axes)} for each in (*product.factors, product.result)]
        if list(map(len, shapes)) != [2] * 3 or shapes[0] ^ shapes[1] != shapes[2]:
            message = f"a tile of %{product.result.name} is no product of two matrices"
            has_vector = min(map(len, shapes)) < 2
            raise DeclinedError(
                message + "; only its rows may have a static extent of 1" * has_vector
            )
    return roles


def assign_roles(
    steps: Sequence[Step],
    outputs: Sequence[Array],
    most: Mapping[int, int | None],
    sums: Sequence[Product] = (),
) -> Roles:
    """`share_axes` for Ascend, whose buffers limit a tile. Raises `DeclinedError`."""
    roles, every = share_axes(steps, outputs, sums), list(all_steps(steps))
    made, tiled = [array for step in every for array in step.writes], roles.tiled
    computes = [step for step in every if isinstance(step, Compute)]
    reduced = {
        axis for each in computes for result in each.results for axis in each.reduces(result)
    }
    if most[tiled[0]] == 1:  # A single row would leave all other lanes idle.
        reduced.clear()
    in_gm = [*outputs, *(array for step in computes for array in step.reads)]
    for array in (*made, *in_gm):
        if len(axes := roles.visible(array.axes)) > 2:
            raise DeclinedError(f"a tile of %{array.name} has more than two axes")
        if any(most[axis] is None for axis in axes if axis not in tiled):
            message = f"%{array.name} must fit on the chip, and one of its extents has no bound"
            raise DeclinedError(f"{message}; make that static, or give it an asc.bound")
    along_lanes = {dense_axis(array) for array in in_gm if roles.rows in array.axes}
    return replace(roles, across_rows=frozenset(reduced - along_lanes))
