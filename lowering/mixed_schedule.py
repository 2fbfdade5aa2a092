"""The order of a mixed kernel's steps, and the copies between them.

A *stage* is some products, and then all that the vector cores can do with them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from ..analysis.expr import Expr
from ..analysis.indices import varies_in
from ..passes.base import DeclinedError
from ..targets.chips import Chip
from .mixed_axes import Roles, dense_axis
from .mixed_reader import GroupReader
from .mixed_steps import Array, Compute, Move, Product, Repeat, Step, all_steps, carried_arrays

_ROUNDS_TO_SETTLE = 3


def is_invariant(array: Array, extents: Mapping[int, Expr], loop: Repeat) -> bool:
    """Whether it lies in GM, and is the same in every trip."""
    if (window := array.window) is None:
        return False
    parts = [window.offset_bytes, *(axis.stride_bytes for axis in window.axes)]
    return not any(
        varies_in(each, loop.op) for each in (*parts, *map(extents.get, array.axes)) if each
    )


def _stages(steps: Sequence[Step], given: Mapping[Array, int]) -> dict[Step | Array, int]:
    """The earliest for each step, and for each array that one of them makes."""
    stages, computed = dict[Step | Array, int](given.items()), set(given)
    for step in steps:
        waits = isinstance(step, Product)
        stage = max((stages.get(a, 0) + (waits and a in computed) for a in step.reads), default=0)
        stages |= dict.fromkeys((step, *step.writes), stage)
        computed.update(() if waits else step.writes)
    return stages


def _in_stages(steps: Sequence[Step], carried: Mapping[Array, Array]) -> Iterator[list[Step]]:
    """What a loop carries is read in the stage that renews it, unless a product needs it sooner.

    Then the stages of different trips can overlap.
    """
    stages = earliest = _stages(steps, {})
    for _ in range(_ROUNDS_TO_SETTLE):
        given = {state: stages[new] for state, new in carried.items() if new in stages}
        if (later := _stages(steps, given)) == stages:
            break
        stages = later
    else:
        stages = earliest
    ordered = sorted(steps, key=lambda step: (stages[step], not isinstance(step, Product)))
    return (list(own) for _, own in groupby(ordered, stages.__getitem__))


class Scheduler:
    """`stores` take the kernel's results to GM."""

    def __init__(self, group: GroupReader, stores: Sequence[Move], roles: Roles, chip: Chip):
        self._chip = chip
        steps, self._extents, self._ranges = group.steps, group.extents, group.ranges
        self._roles, self._stores = roles, list(stores)
        self._all, self.orders = steps, dict[Array, tuple[int, ...]]()
        """The axes of the arrays that are copied out of UB, as the other side has them."""
        self._sends: dict[Array, Move] = {}
        self._states = carried_arrays(steps)
        for block in self._blocks():
            self._inline(block)
        for store in stores:
            self._prepare_store(store)
        for block in self._blocks():
            for product in [step for step in block if isinstance(step, Product)]:
                self._prepare_factors(product, block)
        self.steps = self._ordered(steps, [])

    def _blocks(self) -> list[list[Step]]:
        return [self._all, *(s.steps for s in all_steps(self._all) if isinstance(s, Repeat))]

    def _is_kept(self, array: Array) -> bool:
        """Whether more than its readers need it."""
        is_carried = array in self._states or array in self._states.values()
        return is_carried or any(array is store.source for store in self._stores)

    def _readers(self, array: Array) -> list[Step]:
        return [s for s in all_steps(self._all) if not isinstance(s, Repeat) and array in s.reads]

    def _maker(self, array: Array) -> Step:
        return next(step for step in all_steps(self._all) if array in step.writes)

    def _inline(self, block: list[Step]) -> None:
        """`asc-fuse` has not seen the steps that we added."""
        for step in [each for each in block if isinstance(each, Compute)]:
            result, *others = step.results
            if others or step.reduces(result) or self._is_kept(result.array):
                continue
            reader, *more = self._readers(result.array) or [None]
            is_ours = isinstance(reader, Compute) and (step.is_ours or reader.is_ours)
            if is_ours and not more and reader in block and isinstance(reader, Compute):
                reader.substitute(result.array, result.value)
                block.remove(step)

    def _copy_of(self, array: Array, step: Step, block: list[Step]) -> Array:
        position = block.index(step) if step in block else len(block)
        block.insert(position, Compute.of(step.op, copy := replace(array), array.read(step.op)))
        return copy

    def _prepare_store(self, store: Move) -> None:
        maker, order = self._maker(store.source), self._roles.in_memory_order(store.target)
        is_dense = dense_axis(store.target) == order[-1]
        has_terms = isinstance(maker, Product) and (maker.adds or self._ranges[maker.summed][0] > 0)
        if (
            isinstance(maker, Product)
            and has_terms
            and is_dense
            and not self._readers(store.source)
        ):
            maker.result = store.target
            self._stores.remove(store)
            return
        if isinstance(maker, Product) and maker.adds:
            raise DeclinedError(f"the rows or the columns of %{store.source.name} must be dense")
        if not isinstance(maker, Compute) or store.source in self._states:
            store.source = self._copy_of(store.source, store, self._all)
        self.orders[store.source] = order

    def _prepare_factors(self, product: Product, block: list[Step]) -> None:
        """The axis that is innermost in UB must be N, so a product may become its transpose."""
        roles = self._roles
        if roles.free_axis(product, 0) == roles.in_memory_order(product.result)[-1]:
            product.factors, product.scales = product.factors[::-1], product.scales[::-1]
        for side, factor in enumerate(product.factors):
            order = (roles.free_axis(product, side), product.summed)[:: 1 - 2 * side]
            if factor.window is not None:
                if dense_axis(factor) not in order:
                    raise DeclinedError(f"the rows or the columns of %{factor.name} must be dense")
                continue
            if side == 0 and (product.adds or not self._chip.has_registers):
                # The cube takes a left factor either way round, so its products can share it.
                order = self.orders.get(factor, roles.in_memory_order(factor))
            is_free = isinstance(self._maker(factor), Compute) and not self._is_kept(factor)
            if not is_free or self.orders.get(factor, order) != order:
                factor = product.factors[side] = self._copy_of(factor, product, block)
            self.orders[factor] = order
            self._sends.setdefault(factor, Move(product.op, factor, replace(factor)))

    def _load(self, step: Compute, loops: Sequence[Repeat], loads: list[list[Step]]) -> None:
        """Each input is copied in before the outermost loop in which it does not change."""
        for array in [each for each in dict.fromkeys(step.reads) if each.window is not None]:
            varying = (
                n for n, loop in enumerate(loops) if not is_invariant(array, self._extents, loop)
            )
            home = loads[max(varying, default=-1) + 1]
            move = next((each for each in home if array in each.reads), None)
            if not isinstance(move, Move):
                home.append(move := Move(step.op, array, array.on_chip()))
                self.orders[move.target] = self._roles.in_memory_order(array)
            step.substitute(array, move.target.read(step.op))

    def _ordered(
        self, block: Sequence[Step], loops: list[Repeat], loads: Sequence[list[Step]] = ()
    ) -> list[Step]:
        ordered: list[Step] = []
        for is_loop, run in groupby(block, lambda step: isinstance(step, Repeat)):
            steps = list(run)
            is_whole_body = loops and len(steps) == len(block)
            carried = loops[-1].carried if is_whole_body else {}
            for stage in ([each] for each in steps) if is_loop else _in_stages(steps, carried):
                own: list[Step] = []
                for step in stage:
                    if isinstance(step, Repeat):
                        step.steps = self._ordered(step.steps, [*loops, step], [*loads, own])
                    elif isinstance(step, Compute):
                        self._load(step, loops, [*loads, own])
                products = [step for step in stage if isinstance(step, Product)]
                made = [
                    array for step in stage if isinstance(step, Compute) for array in step.writes
                ]
                ordered += [*products, *own, *stage[len(products) :]]
                moves = [self._sends[array] for array in made if array in self._sends]
                for move in (*moves, *(each for each in self._stores if each.source in made)):
                    # With no registers to keep values in, a copy goes first and frees its tile.
                    last = ordered[-1] if self._chip.has_registers else self._maker(move.source)
                    ordered.insert(ordered.index(last) + 1, move)
        for product in (step for step in ordered if isinstance(step, Product)):
            product.factors = [
                self._sends[a].target if a in self._sends else a for a in product.factors
            ]
        return ordered
