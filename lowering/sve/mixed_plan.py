"""Whether a group becomes one kernel on the A64FX, and the loops over its tiles."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

from xdsl.dialects.builtin import bf16, f16, f32, f64
from xdsl.ir import Attribute, Operation

from ...analysis.expr import Expr
from ...analysis.formulas import COUNTER, Formula, counter, in_order
from ...analysis.indices import varies_in
from ...dialects.linalg_structure import Structure
from ...dialects.memory import width_bytes
from ...dialects.stock import element_of
from ...dialects.sve import VectorType
from ...passes.base import DeclinedError
from ...targets.a64fx import A64FX, VECTOR_BYTES
from ..mixed_axes import Roles, share_axes
from ..mixed_outline import Outline, Planner
from ..mixed_reader import GroupReader, converted, where
from ..mixed_steps import Array, Compute, Move, Product, Repeat, Step, all_steps, products_in
from .microkernel_shape import choose_shape

SUM_TYPES: Mapping[Attribute, Attribute] = {f16: f32, bf16: f32, f32: f32, f64: f64}
"""For each type of factor: the one that it is widened to, and summed in."""
SHORT_AXIS = 512
"""Beside a product that is this deep, a trip to memory and back costs about 5%."""
_FEW_ROWS = 4
"""So many are quicker one by one, with the lanes along another axis."""
_COLUMNS = 80
"""Two tiles of so many columns fit L1, as the scores and their gradients must."""


class _Reader(GroupReader):
    memory = "memory"

    def _check_types(self, op: Operation, structure: Structure | None) -> None:
        left, right, *_, total = map(element_of, op.operands)
        if structure is None or left not in SUM_TYPES:
            raise DeclinedError(f"{where(op)} is not of f16, bf16, f32 or f64")
        if left != right or total not in (left, SUM_TYPES[left]):
            raise DeclinedError(f"{where(op)} takes {left} and {right} to {total}")

    def _product_steps(self, product: Product, start: Formula | None) -> list[Step]:
        op, whole, wide = product.op, product.result, SUM_TYPES[product.factors[0].element]
        product.start = converted(start, wide) if start else counter(0, op).constant(0, wide)
        if whole.element == wide:
            return [product]
        product.result = total = replace(whole, element=wide)
        return [product, Compute.of(op, whole, converted(total.read(op), whole.element))]


@dataclass(frozen=True)
class CachePlan(Outline):
    """The rows of its roles lie along the lanes, unless a tile has only one."""

    stores: Sequence[Move]
    roles: Roles
    levels: Sequence[Mapping[int, int]]
    """The loops over tiles, outermost first. Each walks some axes, so many indices at a time."""
    is_threaded: bool
    """Whether threads share the first of them."""

    @property
    def tile(self) -> dict[int, int]:
        return self.tile_within(len(self.levels))

    def tile_within(self, depth: int) -> dict[int, int]:
        """Along the axes that so many of the loops over tiles walk."""
        return {axis: size for level in self.levels[:depth] for axis, size in level.items()}

    @property
    def loops(self) -> list[Repeat]:
        return [step for step in all_steps(self.steps) if isinstance(step, Repeat)]

    def varies(self, extent: Expr) -> bool:
        """Whether it changes from trip to trip in one of the source's loops."""
        return any(varies_in(extent, loop.op) for loop in self.loops)

    def visible(self, axes: Sequence[int]) -> list[int]:
        """Those along which a tile may have several indices."""
        return [axis for axis in axes if self.tile.get(axis) != 1]

    def has_several_tiles(self, axis: int) -> bool:
        most = self.ranges[axis][1]
        return most is None or most > self.tile[axis]

    def is_short(self, axis: int) -> bool:
        most = self.ranges[axis][1]
        return most is not None and most <= SHORT_AXIS

    @property
    def rows_may_differ(self) -> bool:
        """Whether their index counts, as under a causal mask, where later ones take longer."""
        steps = (step for step in all_steps(self.steps) if isinstance(step, Compute))
        formulas = in_order(result.value for step in steps for result in step.results)
        return any(each.name == COUNTER and each.detail == self.roles.rows for each in formulas)

    @property
    def pays(self) -> bool:
        """Between products that are all long, whole GEMMs block better than tiles of rows do."""
        products = products_in(self.steps)
        if len(products) == 1 and element_of(products[0].op.results[0]) == f16 and not self.loops:
            return False  # By itself it sums in f16, at twice the rate.
        others = {axis for x in products for factor in x.factors for axis in factor.axes}
        return bool(self.loops) or any(map(self.is_short, others - {*products[0].result.axes}))


def _turned(roles: Roles) -> Roles:
    return (
        roles if roles.columns is None else replace(roles, rows=roles.columns, columns=roles.rows)
    )


@dataclass(frozen=True)
class CachePlanner(Planner[CachePlan]):
    rows: int
    columns: int
    """Those of a tile, or 0 to choose."""
    threads: bool

    reader = _Reader

    def tiling_of(self, plan: CachePlan) -> Hashable:
        return tuple(tuple(level.values()) for level in plan.levels)

    def has_small_tiles(self, plan: CachePlan) -> bool:
        axes = products_in(plan.steps)[0].result.axes
        return all(axis in plan.tile or plan.is_short(axis) for axis in axes)

    def _roles(self, reader: GroupReader, stores: Sequence[Move], sums: Sequence[Product]) -> Roles:
        roles = share_axes(reader.steps, [store.target for store in stores], sums)
        summed = {each.summed for each in sums if each.adds}
        if summed:  # A sum along the columns stays within a tile of rows.
            return roles if roles.columns in summed else _turned(roles)
        # The lanes follow the result, so that it needs no transposing.
        return roles if self._has_few(reader, roles.rows) else _turned(roles)

    @staticmethod
    def _has_few(reader: GroupReader, axis: int) -> bool:
        most = reader.ranges[axis][1]
        return most is not None and most <= _FEW_ROWS

    def _sizes(self, reader: GroupReader, roles: Roles) -> dict[int, int]:
        wide = max((x.result.element for x in products_in(reader.steps)), key=width_bytes)
        lanes, most = VectorType(wide).lanes, reader.ranges[roles.rows][1]
        # Lengths tend to be multiples of a line of the cache, which then leaves no tail.
        vectors = -(-most // lanes) if most else A64FX.l1.line_bytes // VECTOR_BYTES
        shape = choose_shape(None, vectors, is_packed=False)
        rows = 1 if self._has_few(reader, roles.rows) else shape.vectors * lanes
        sizes = {roles.rows: self.rows or rows}
        if roles.columns is not None:
            sizes[roles.columns] = self.columns or _COLUMNS // shape.rows * shape.rows
        return sizes

    def _levels(
        self, roles: Roles, sizes: Mapping[int, int], summed: set[int]
    ) -> tuple[list[dict[int, int]], bool]:
        """Threads share the axes outside the first that is summed, as one loop."""
        steps = [*((axis, 1) for axis in roles.batch), *sizes.items()]
        outer = next((n for n, (axis, _) in enumerate(steps) if axis in summed), len(steps))
        shared = outer if self.threads else 0
        levels = [dict(steps[:shared]), *(dict([each]) for each in steps[shared:])]
        return list(filter(None, levels)), shared > 0

    def _plan(
        self, ops: Sequence[Operation], reader: GroupReader, sums: Sequence[Operation] = ()
    ) -> CachePlan:
        anchor, written, stores = self._stores(ops, reader)
        last = [each for each in products_in(reader.steps) if each.op in sums]
        roles = self._roles(reader, stores, last)
        summed = {each.summed for each in last if each.adds}
        levels, is_threaded = self._levels(roles, self._sizes(reader, roles), summed)
        outline = ops, anchor, written, reader.steps, reader.extents, reader.ranges
        plan = CachePlan(*outline, stores, roles, levels, is_threaded)
        _check(plan)
        return plan


def _least_bytes(plan: CachePlan, array: Array) -> int:
    sizes = (plan.tile.get(axis, plan.ranges[axis][0]) for axis in array.axes)
    return prod(sizes) * width_bytes(array.element)


def _check(plan: CachePlan) -> None:
    share_bytes = A64FX.usable_l2_bytes // A64FX.l2.cores
    for step in all_steps(plan.steps):
        if isinstance(step, Compute):
            step.check_extents()
        if summed := next((x for x in plan.sums if x.result in step.reads), None):
            raise DeclinedError(f"%{summed.result.name} is needed before all tiles are summed")
        for array in (*step.reads, *step.writes):
            for axis in array.axes:
                if plan.varies(plan.extents[axis]) and plan.ranges[axis][1] is None:
                    message = f"an extent of %{array.name} changes from trip to trip"
                    raise DeclinedError(f"{message}, and has no bound; give it an asc.bound")
            is_held = array.window is None and plan.roles.rows in array.axes
            if is_held and (size_bytes := _least_bytes(plan, array)) > share_bytes:
                raise DeclinedError(
                    f"a tile of %{array.name} takes {size_bytes:,} B, and a core's share of L2 "
                    f"is {share_bytes:,} B"
                )
