"""Reading a group of products, generics and loops on tensors as the steps of one kernel."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from xdsl.dialects import bufferization, scf, tensor
from xdsl.dialects.builtin import AnyFloat
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr
from ..analysis.formulas import PREVIOUS, READ, Formula, in_other_loops, rewritten
from ..analysis.indices import Indices, varies_in
from ..analysis.nests import Nest, read_nest, splat_of
from ..analysis.structure import (
    ancestors,
    body_ops,
    carried_by,
    is_defined_in,
    ops_in,
    terminator_of,
)
from ..analysis.subscripts import Index, Subscript
from ..dialects import asc, sve
from ..dialects.diagnostics import Position, described
from ..dialects.linalg_structure import Structure, plain_loops, structure_of
from ..dialects.memory import name_of
from ..dialects.stock import element_of, is_tensor, shape_of
from ..passes.base import DeclinedError
from ..passes.generics import touches_no_memory
from ..passes.shapes import keeps_extent
from .contractions import MatrixProduct, check_types, permuted_by, window_on
from .mixed_steps import Array, Compute, Product, Repeat, Result, Step, vector_side
from .windows import Window, Windows

_SCALED_LOOPS = (0, 2), (0, 3), (1, 2), (1, 3), (0, 1)
"""Of the operands and the result of `asc.scaled_matmul`."""


def where(op: Operation, memory: str = "GM") -> str:
    if isinstance(op, bufferization.MaterializeInDestinationOp):  # Earlier passes make these.
        return f"a write to {memory}, such as tensor.insert_slice, on line {Position.of(op).line}"
    return described(op)


def _loops_of_product(op: Operation) -> Sequence[tuple[SSAValue, Sequence[int]]]:
    """The factors, any scales, any init and the result, each with the loops of its axes."""
    if (structure := structure_of(op)) is None:
        return list(zip((*op.operands, *op.results), _SCALED_LOOPS, strict=True))
    loops = [plain_loops(each) or [] for each in structure.maps]
    return list(zip((*op.operands, *op.results), (*loops, loops[-1]), strict=True))


def converted(value: Formula, element: Attribute) -> Formula:
    if not isinstance(value.type, AnyFloat) or not isinstance(element, AnyFloat):
        return value
    is_wider = element.bitwidth > value.type.bitwidth
    return value.convert("arith.extf" if is_wider else "arith.truncf", element)


class GroupReader:
    """Loops that run over one tensor in step become one *axis*. Raises `DeclinedError`.

    An extent of 1 is no axis. With `one_row`, all that the group makes gets one such all the same,
    and so does a factor that is a vector. Products are read as Ascend's cube computes them.
    """

    memory: ClassVar[str] = "GM"
    """What remarks call it."""

    def __init__(
        self, indices: Indices, windows: Windows, ops: Sequence[Operation], one_row: bool = False
    ):
        self._indices, self._windows, self._ops = indices, windows, ops
        self._parents: dict[Hashable, Hashable] = {}
        self._given: list[tuple[Hashable, Expr, Operation]] = []
        self._inside: set[SSAValue] = set()
        self._members: dict[Operation, Nest | None] = {}
        for op in ops:
            self._link(op)
        self._numbers: dict[Hashable, int] = {}
        self.extents: dict[int, Expr] = {}
        self.ranges: dict[int, tuple[int, int | None]] = {}
        self._number_axes()
        self.added_axes = (len(self._numbers),) if one_row else ()
        for axis in self.added_axes:
            self.extents[axis], self.ranges[axis] = ONE, (1, 1)
        self.arrays: dict[SSAValue, Array] = {}
        self._inputs: dict[Hashable, Array] = {}
        self.steps = self._steps_of(ops)

    def _root(self, node: Hashable) -> Hashable:
        while (parent := self._parents.setdefault(node, node)) != node:
            node = parent
        return node

    def _join(self, node: Hashable, value: SSAValue, axis: int, op: Operation) -> None:
        self._given.append((node, self._windows.extent(value, axis), op))
        if value in self._inside:
            self._parents[self._root((value, axis))] = self._root(node)

    def _is_member(self, op: Operation) -> bool:
        """Of the ops in a loop, fills and views of tensors from outside are only read through."""
        if isinstance(op, GenericOp) and op.results:
            permuted = permuted_by(op)
            is_view = permuted is not None and permuted[0] not in self._inside
            return not (is_view or all(map(splat_of, op.results)))
        if isinstance(op, MatrixProduct | scf.ForOp) and op.results:
            return True
        is_quiet = touches_no_memory(op) or isinstance(op, tensor.ExtractOp)
        if not is_quiet or not self._inside.isdisjoint(op.operands):
            raise DeclinedError(f"it holds {where(op, self.memory)}")
        return False

    def _link(self, op: Operation) -> None:
        if isinstance(op, GenericOp) and ops_in(op, tensor.ExtractOp) and sve.is_for_a64fx(op):
            raise DeclinedError(f"{where(op)} reads at computed indices")
        self._members[op] = nest = read_nest(op) if isinstance(op, GenericOp) else None
        self._inside.update(op.results)
        if isinstance(op, scf.ForOp):
            self._link_loop(op)
            return
        indexed: list[tuple[SSAValue, Index]]
        if nest is None:
            self._check_types(op, structure_of(op))
            indexed = [(v, tuple(map(Subscript.of, loops))) for v, loops in _loops_of_product(op)]
        else:
            indexed = [(access.source, access.index) for access in nest.reads]
            indexed += ((v, o.index) for o in nest.outputs for v in (o.init, o.result) if v)
            for loop, ((source, axis), *_) in enumerate(nest.extents):
                self._given.append(((op, loop), self._windows.extent(source, axis), op))
        for value, index in indexed:
            for axis, subscript in enumerate(index):
                if subscript.loop is not None:
                    self._join((op, subscript.loop), value, axis, op)
                elif subscript.terms or (value in self._inside and shape_of(value)[axis] != 1):
                    raise DeclinedError(f"{where(op)} takes %{name_of(value)} in groups or in part")
                elif value in self._inside:
                    self._join((value, axis), value, axis, op)

    def _check_types(self, op: Operation, structure: Structure | None) -> None:
        if structure is not None:
            check_types(op, structure)

    def _link_loop(self, loop: scf.ForOp) -> None:
        self._inside.update(carried_by(loop))
        if not all(map(is_tensor, loop.results)):
            raise DeclinedError(f"{where(loop)} carries a scalar")
        for op in body_ops(loop):
            if self._is_member(op):
                self._link(op)
        ends = loop.iter_args, carried_by(loop), terminator_of(loop.body.block).operands
        for position, values in enumerate(zip(*ends, loop.results, strict=True)):
            for axis in range(len(shape_of(values[0]))):
                if not keeps_extent(loop, position, axis):
                    raise DeclinedError(f"the shape of %{name_of(values[1])} may change")
                for value in values:
                    self._join((values[1], axis), value, axis, loop)

    def _number_axes(self) -> None:
        """An axis takes the best bounded of the extents that all of its users can see."""
        by_root: dict[Hashable, list[tuple[Expr, Operation]]] = {}
        for node, extent, op in self._given:
            by_root.setdefault(self._root(node), []).append((extent, op))
        for root, given in by_root.items():
            if any(extent == 1 for extent, _ in given):
                continue
            users = [op for _, op in given]
            loops = {loop for op in users for loop in (op, *ancestors(op)) if loop in self._members}
            own = [each for each in loops if not all(each in ancestors(op) for op in users)]
            known = [
                (self._indices.bounds(extent, op), extent)
                for extent, op in given
                if not any(varies_in(extent, loop) for loop in own)
            ]
            if not known:
                raise DeclinedError(f"an extent of {where(users[0])} is known only within a loop")
            _, extent = min(known, key=lambda each: (each[0][1] is None, each[0][1], each[1].size))
            bounds = [each for each, _ in known]
            if all(high is None for _, high in bounds):
                bounds += self._bounds_elsewhere({each for _, each in known}, by_root.values())
            self._numbers[root] = number = len(self._numbers)
            self.extents[number] = extent
            limits = [high for _, high in bounds if high is not None]
            self.ranges[number] = (
                max(0, *(low or 0 for low, _ in bounds)),
                min(limits, default=None),
            )

    def _bounds_elsewhere(
        self, extents: set[Expr], axes: Iterable[Sequence[tuple[Expr, Operation]]]
    ) -> Iterator[tuple[int | None, int | None]]:
        """Of the extents that an op which surely runs requires to equal one of these."""
        for given in axes:
            sure = [(extent, op) for extent, op in given if op in self._ops]
            if any(extent in extents for extent, _ in sure):
                yield from (self._indices.bounds(extent, op) for extent, op in sure)

    def _axis(self, node: Hashable) -> Subscript:
        number = self._numbers.get(self._root(node))
        return Subscript() if number is None else Subscript.of(number)

    def index_of(self, value: SSAValue) -> Index:
        return tuple(self._axis((value, axis)) for axis in range(len(shape_of(value))))

    def _define(self, value: SSAValue) -> Array:
        array = Array(name_of(value), element_of(value), _axes(self.index_of(value), value))
        return self.arrays.setdefault(value, array.with_axes(self.added_axes))

    def _array(self, value: SSAValue, index: Index, user: Operation) -> Array:
        if value in self.arrays:
            return self.arrays[value]
        if (value, index) not in self._inputs:
            window = window_on(self._windows, value, user)
            if any(is_defined_in(window.root, op) for op in self._ops):
                raise DeclinedError(f"%{name_of(value)} is made in the loop, but not on the chip")
            self._inputs[value, index] = in_global_memory(value, window, index)
        return self._inputs[value, index]

    def _element(self, value: SSAValue, index: Index, user: Operation) -> Formula | None:
        if isinstance(value.owner, tensor.EmptyOp):
            return None
        splat = None if value in self.arrays else splat_of(value)
        return splat or self._array(value, index, user).read(user)

    def _steps_of(self, ops: Sequence[Operation]) -> list[Step]:
        steps: list[Step] = []
        for op in (op for op in ops if op in self._members):
            if nest := self._members[op]:
                steps.append(self._compute(nest))
            else:
                steps += self._repeat(op) if isinstance(op, scf.ForOp) else self._product(op)
        return steps

    def _compute(self, nest: Nest) -> Compute:
        op = nest.op
        loops: Mapping[int, Subscript] = {n: self._axis((op, n)) for n in range(nest.rank)}
        indices = {o.key: tuple(each.substitute(loops) for each in o.index) for o in nest.outputs}
        axes = _axes(tuple(loops.values()), op.results[0])
        reducing = {key for key, index in indices.items() if len(_axes(index, op)) < len(axes)}
        inits = {each.key: each.init for each in nest.outputs}

        def rule(formula: Formula) -> Formula:
            if formula.name == READ:
                place = formula.access.source, formula.access.index
            elif formula.name == PREVIOUS and formula.detail not in reducing:
                place = inits[formula.detail], indices[formula.detail]
            else:
                return formula
            if (element := self._element(*place, op)) is None:
                raise DeclinedError(f"{where(op)} reads a tensor.empty")
            return element

        values, results = rewritten(in_other_loops(nest.values, loops), rule), list[Result]()
        for result, key, value in zip(op.results, inits, values, strict=True):
            start = self._element(inits[key], indices[key], op) if key in reducing else None
            results.append(Result(self._define(result), value, key, start))
        return Compute(op, (*self.added_axes, *axes), results)

    def _product(self, op: Operation) -> list[Step]:
        *given, _ = (
            (value, tuple(self._axis((op, loop)) for loop in loops))
            for value, loops in _loops_of_product(op)
        )
        is_scaled, whole = isinstance(op, asc.ScaledMatmulOp), self._define(op.results[0])
        start = None if is_scaled else self._element(*given.pop(), op)
        arrays = [self._array(*each, op) for each in given]
        factors, scales = (arrays[::2], arrays[1::2]) if is_scaled else (arrays, [])
        if scales and not all(each.window for each in arrays):
            raise DeclinedError(f"the operands of {where(op)} must come from global memory")
        if all(each.window for each in factors) and (side := vector_side(factors)) is not None:
            for own in filter(None, (factors, scales)):
                own[side] = own[side].with_axes(self.added_axes)
        summed = [{*each.axes} - {*whole.axes} for each in factors]
        if len(summed[0]) != 1 or summed[0] != summed[1]:
            raise DeclinedError(f"{where(op)} does not sum along one loop of several trips")
        return self._product_steps(Product(op, factors, whole, min(summed[0]), scales), start)

    def _product_steps(self, product: Product, start: Formula | None) -> list[Step]:
        """The cube starts from zeros, in its own type; the vector cores do the rest."""
        op, whole = product.op, product.result
        total = replace(whole, element=product.type.accumulator)
        value = total.read(op)
        if start is not None and start.number != 0:
            value += converted(start, total.element)
        value = converted(value, whole.element)
        product.result = whole if value.name == READ else total
        return [product] if value.name == READ else [product, Compute.of(op, whole, value)]

    def _repeat(self, loop: scf.ForOp) -> list[Step]:
        before, repeat = list[Step](), Repeat(loop, [])
        for init, argument in zip(loop.iter_args, carried_by(loop), strict=True):
            state = self._define(argument)
            if (start := self._element(init, self.index_of(argument), loop)) is None:
                raise DeclinedError(f"%{state.name} starts from a tensor.empty")
            before.append(Compute.of(loop, state, start))
        repeat.steps = self._steps_of(body_ops(loop))
        end = terminator_of(loop.body.block)
        for argument, value, result in zip(
            carried_by(loop), end.operands, loop.results, strict=True
        ):
            state, new = self.arrays[argument], self.arrays.get(value)
            computed = (a for s in repeat.steps if isinstance(s, Compute) for a in s.writes)
            if new is None or new not in computed or new in repeat.carried.values():
                element = self._element(value, self.index_of(argument), end) or state.read(end)
                repeat.steps.append(Compute.of(end, new := replace(state), element))
            repeat.carried[state], self.arrays[result] = new, state
        return [*before, repeat]


def _axes(index: Index, owner: SSAValue | Operation) -> tuple[int, ...]:
    axes = tuple(each.loop for each in index if each.loop is not None)
    if len(set(axes)) < len(axes):
        name = owner.name if isinstance(owner, Operation) else f"%{name_of(owner)}"
        raise DeclinedError(
            f"two axes of {name} are one, as when a product replaces its own factor"
        )
    return axes


def in_global_memory(value: SSAValue, window: Window, index: Index) -> Array:
    if any(axis.period for axis in window.axes):
        raise DeclinedError(f"%{name_of(value)} has a blocked layout")
    pairs = list(zip(window.axes, index, strict=True))
    past_bytes = sum((axis.stride_bytes * each.offset for axis, each in pairs), ZERO)
    kept = tuple(axis for axis, each in pairs if each.terms)
    own = Window(window.root, window.offset_bytes + past_bytes, kept)
    return Array(name_of(value), element_of(value), _axes(index, value), own)
