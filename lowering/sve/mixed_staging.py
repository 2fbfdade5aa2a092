"""The copies that widen and transpose a kernel's operands, each as far outside its loops as it can.

A product gets factors of the type that it sums in, and one of them has the lanes of its result.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from xdsl.ir import Attribute, Operation

from ...analysis.expr import ZERO, Expr, call
from ...analysis.formulas import PREVIOUS, Formula
from ...analysis.indices import Indices
from ...analysis.structure import counter_of, terminator_of
from ..mixed_axes import dense_axis
from ..mixed_reader import converted
from ..mixed_schedule import is_invariant
from ..mixed_steps import (
    Array,
    Compute,
    Move,
    Product,
    Repeat,
    Result,
    Step,
    all_steps,
    carried_arrays,
    products_in,
)
from .mixed_plan import CachePlan


@dataclass(frozen=True)
class Part:
    """An array that is one trip's part of another, or all of it along another axis."""

    whole: Array
    axis: int
    whole_axis: int
    start: Expr


@dataclass
class Depth:
    """The steps within so many loops over tiles, on either side of the next."""

    before: list[Step] = field(default_factory=list[Step])
    after: list[Step] = field(default_factory=list[Step])


def _copy(op: Operation, source: Array, target: Array) -> Compute:
    return Compute.of(op, target, converted(source.read(op), target.element))


def _as_generic(product: Product) -> Compute:
    """With a vector for a factor nothing is reused, so the other is widened on its way."""
    op, result = product.op, product.result
    left, right = (converted(each.read(op), result.element) for each in product.factors)
    value = Formula(PREVIOUS, result.element, op, detail=op) + left * right
    return Compute(op, (*result.axes, product.summed), [Result(result, value, op, product.start)])


class Staging:
    """It takes over the steps of the plan, as `body`."""

    def __init__(self, indices: Indices, plan: CachePlan):
        self._indices, self._plan, self._rows = indices, plan, plan.roles.rows
        self.extents, self.ranges = dict(plan.extents), dict(plan.ranges)
        self.body, self.depths = list(plan.steps), [Depth() for _ in range(len(plan.levels) + 1)]
        self.parts: dict[Array, Part] = {}
        self._inner: dict[Array, int | None] = {}
        self._staged: dict[tuple[Array, Attribute, int | None, Repeat | None], Array] = {}
        self._hoists: list[tuple[Array, Array]] = []
        sums = {each.result: each for each in plan.sums}
        for store in plan.stores:
            if store.source in sums:
                self._sum_across_tiles(sums[store.source], store)
            else:
                self.body.append(_copy(store.op, store.source, store.target))
        self._stage(self.body, [])

    def order_of(self, array: Array) -> list[int]:
        """Its axes as they lie in memory or in its buffer, outermost first."""
        inner = self._inner.get(array, self._rows)
        if array.window is not None:
            inner = dense_axis(array)
        elif self._plan.tile.get(inner if inner is not None else -1) == 1:
            inner = self._plan.roles.columns
        return sorted(array.axes, key=lambda x: (x not in self._plan.roles.batch, x == inner))

    def _depth_of(self, axis: int) -> int:
        """Within the loop that walks it."""
        return next(n for n, level in enumerate(self._plan.levels, 1) if axis in level)

    def _sum_across_tiles(self, product: Product, store: Move) -> None:
        """The sum has a buffer for as long as the loop along its summed axis runs."""
        total, depth = product.result, self.depths[self._depth_of(product.summed) - 1]
        if product.summed == self._rows:
            self._inner[total] = next(x for x in total.axes if x not in self._plan.tile)
        assert product.start is not None
        depth.before.append(Compute.of(product.op, total, product.start))
        depth.after.append(_copy(store.op, total, store.target))
        product.start = None

    def _stage(self, block: list[Step], loops: Sequence[tuple[Repeat, list[Step]]]) -> None:
        """`loops` are those around the block, each with its own block."""
        for step in list(block):
            if isinstance(step, Repeat):
                self._stage(step.steps, [*loops, (step, block)])
            elif isinstance(step, Compute):
                self._stage_inputs(step, block, loops)
            elif isinstance(step, Product):
                if min(len(self._plan.visible(x.axes)) for x in (*step.factors, step.result)) < 2:
                    block[block.index(step)] = _as_generic(step)
                    continue
                for side in (0, 1):
                    step.factors[side] = self._factor(step, step.factors[side], block, loops)

    def _stage_inputs(
        self, step: Compute, block: list[Step], loops: Sequence[tuple[Repeat, list[Step]]]
    ) -> None:
        """What would be gathered more than once is transposed first."""
        for array in dict.fromkeys(step.operands):
            has_lanes = self._rows in self._plan.visible(array.axes)
            if array.window is None or not has_lanes or dense_axis(array) == self._rows:
                continue
            is_shared = any(array in each.reads for each in block if each is not step)
            is_known = any(array is each for each, *_ in self._staged)
            is_reused = self._reuse_depth(array) < len(self._plan.levels) or (
                loops and is_invariant(array, self.extents, loops[-1][0])
            )
            if is_shared or is_known or is_reused:
                staged = self._input(array, array.element, self._rows, step, block, loops)
                step.substitute(array, staged.read(step.op))

    def _factor(
        self,
        product: Product,
        factor: Array,
        block: list[Step],
        loops: Sequence[tuple[Repeat, list[Step]]],
    ) -> Array:
        wide, lanes = product.result.element, self.order_of(product.result)[-1]
        if factor.window is None:
            return factor if factor.element == wide else self._widened(factor, product, block)
        if lanes in factor.axes:
            return self._input(factor, wide, lanes, product, block, loops)
        if factor.element == wide:
            return factor
        return self._input(factor, wide, dense_axis(factor), product, block, loops)

    def _widened(self, narrow: Array, product: Product, block: list[Step]) -> Array:
        """Its maker rounds it as the source does, and stores it wide."""
        wide, every = replace(narrow, element=product.result.element), list(all_steps(self.body))
        maker = next(step for step in every if narrow in step.writes)
        states = carried_arrays(self.body)
        starts = (array for each in products_in(self.body) for array in each.starts_from)
        is_pinned = narrow in (*states, *states.values(), *starts)
        if is_pinned or not isinstance(maker, Compute) or {*maker.axes} != {*narrow.axes}:
            block.insert(block.index(product), _copy(product.op, narrow, wide))
            return wide
        position = maker.writes.index(narrow)
        maker.results[position] = Result(
            wide, converted(maker.results[position].value, wide.element)
        )
        for step in every:
            if isinstance(step, Compute) and narrow in step.reads:
                step.substitute(narrow, converted(wide.read(step.op), narrow.element))
            elif isinstance(step, Product):
                step.factors[:] = [wide if each is narrow else each for each in step.factors]
        return wide

    def _reuse_depth(self, array: Array) -> int:
        """Just outside the first loop over tiles that would copy the same elements again."""
        plan = self._plan
        first = self._depth_of(self._rows) if self._rows in array.axes else 0
        for depth, level in list(enumerate(plan.levels))[first:]:
            if any(axis not in array.axes and plan.has_several_tiles(axis) for axis in level):
                return depth
        return len(plan.levels)

    def _all_trips(self, array: Array, loop: Repeat) -> Part | None:
        """If the loop walks along one axis of the array with no gaps: what it reads in all."""
        indices, op, window = self._indices, loop.op, array.window
        assert window is not None
        counter, end = counter_of(op), terminator_of(op.body.block)
        start, stop, here = indices.start(op), indices.stop(op), Expr.of(counter)
        size = call("min", indices.step(op), stop - here)
        first_bytes = window.offset_bytes.substitute({counter: start})
        for axis, own in zip(array.axes, window.axes, strict=True):
            if window.offset_bytes == first_bytes + (here - start) * own.stride_bytes and (
                indices.lies_in(self.extents[axis], size, size, end)
            ):
                whole_axis = max(self.extents) + 1
                self.extents[whole_axis] = call("max", stop - start, ZERO)
                self.ranges[whole_axis] = 0, indices.bounds(self.extents[whole_axis], op)[1]
                axes = tuple(whole_axis if each == axis else each for each in array.axes)
                whole = replace(array, axes=axes, window=replace(window, offset_bytes=first_bytes))
                if is_invariant(whole, self.extents, loop):
                    return Part(whole, axis, whole_axis, here - start)
        return None

    def _twin(self, source: Array, target: Array, other: Array, copy: Array) -> Part | None:
        """Two products may see one operand along axes of their own, and need it only once."""
        if (source.window, target.element) != (other.window, copy.element):
            return None
        pairs = zip(self.order_of(target), self.order_of(copy), strict=True)
        apart = [pair for pair in pairs if pair[0] != pair[1]]
        renamed = tuple(dict(apart).get(axis, axis) for axis in source.axes)
        is_whole = len(apart) == 1 and {*apart[0]} <= self._plan.ranges.keys() - self._plan.tile
        return Part(copy, *apart[0], ZERO) if is_whole and renamed == other.axes else None

    def _hoisted(self, op: Operation, source: Array, target: Array, inner: int | None) -> Array:
        self._inner[target] = inner
        for other, copy in self._hoists:
            if part := self._twin(source, target, other, copy):
                self.parts[target] = part
                return target
        self._hoists.append((source, target))
        self.depths[self._reuse_depth(source)].before.append(_copy(op, source, target))
        return target

    def _input(
        self,
        array: Array,
        element: Attribute,
        inner: int | None,
        user: Step,
        block: list[Step],
        loops: Sequence[tuple[Repeat, list[Step]]],
    ) -> Array:
        """A copy of an array in memory, in which the elements along `inner` are neighbours."""
        varying = [
            n for n, (x, _) in enumerate(loops, 1) if not is_invariant(array, self.extents, x)
        ]
        depth = max(varying, default=0)
        key = array, element, inner, loops[depth - 1][0] if depth else None
        if key in self._staged:
            return self._staged[key]
        self._staged[key] = copy = replace(array, element=element, window=None)
        is_reused = self._reuse_depth(array) < len(self._plan.levels)
        if is_reused and depth == 0:
            return self._hoisted(user.op, array, copy, inner)
        if is_reused and depth == 1 and (part := self._all_trips(array, loops[0][0])):
            whole = replace(part.whole, element=element, window=None)
            self._hoisted(
                user.op, part.whole, whole, part.whole_axis if inner == part.axis else inner
            )
            self.parts[copy] = replace(part, whole=whole)
        else:
            follower, home = loops[depth] if depth < len(loops) else (user, block)
            home.insert(home.index(follower), _copy(user.op, array, copy))
        self._inner[copy] = inner
        return copy
