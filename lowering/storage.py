"""Which tensors of a run reach global memory, and where they go."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import count
from typing import Any, get_args

from xdsl.dialects import arith, bufferization, func, memref, tensor
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import SymbolTable

from ..analysis.expr import ONE, ZERO
from ..analysis.formulas import READ, Access, Formula
from ..analysis.fusion_groups import Group, Grouper, Member, inputs_of, writes_all
from ..analysis.indices import Indices
from ..analysis.nests import Nest, Output, read_nest, splat_of
from ..analysis.structure import ancestors, ops_in
from ..analysis.subscripts import IrregularError, identity
from ..dialects import sve
from ..dialects.diagnostics import InputError, is_as_written
from ..dialects.stock import element_of, is_tensor, shape_of
from ..passes.emitter import insert_before, replace_op
from ..passes.generics import write_generic
from ..passes.shapes import Cast, Collapse, Expand, Shapes, Slice, empty_tensor, new_buffer
from .tile_plan import TilePlan
from .windows import Window, Windows

VIEWS: tuple[type[Operation], ...] = get_args(Slice | Collapse | Expand | Cast)
_Write = bufferization.MaterializeInDestinationOp


def _origin(value: SSAValue, views: Any = VIEWS) -> SSAValue:
    while isinstance(op := value.owner, Operation) and isinstance(op, views):
        value = op.operands[0]
    return value


def _global_for(op: arith.ConstantOp) -> SSAValue:
    if not isinstance(op.value, DenseIntOrFPElementsAttr):
        raise InputError(op, "can't lower a constant whose elements are not in the file")
    module = next(each for each in ancestors(op) if isinstance(each, ModuleOp))
    names = (f"{op.result.name_hint or 'constant'}_{number}" for number in count())
    name = next(each for each in names if SymbolTable.lookup_symbol(module, each) is None)
    type_ = MemRefType(element_of(op.result), shape_of(op.result))
    symbol = memref.GlobalOp.get(StringAttr(name), type_, op.value, constant=UnitAttr())
    insert_before(next(iter(module.ops)), symbol).location = op.location
    get = memref.GetGlobalOp.create(result_types=[type_], properties={"name": SymbolRefAttr(name)})
    return insert_before(op, get, op.result.name_hint).memref


class Storage:
    def __init__(self, indices: Indices, shapes: Shapes, fits: Callable[[TilePlan], bool]):
        self._shapes, self._windows, self._fits = shapes, Windows(indices, shapes), fits
        self._places: dict[SSAValue, Window] = {}
        self._gathers = sve.is_for_a64fx(indices.function)

    def window_of(self, value: SSAValue | Window) -> Window:
        if isinstance(value, Window):
            return value
        if value not in self._places:
            self._places[value] = self._locate(value)
        return self._places[value]

    def _locate(self, value: SSAValue) -> Window:
        op = value.owner
        assert isinstance(op, Operation)
        if isinstance(op, bufferization.ToTensorOp):
            return self._windows.of_memref(op.memref, op)
        if isinstance(op, Slice | Collapse | Expand | Cast):
            return self._windows.through(op, self.window_of(op.operands[0]))
        if isinstance(op, arith.ConstantOp):
            return Window.dense(_global_for(op), self._windows.shape(value))
        self._shapes.shape(value)  # Its ops go before the next op, so they must come first.
        assert op.next_op is not None
        return Window.dense(
            new_buffer(self._shapes, value, op.next_op, value.name_hint), self._windows.shape(value)
        )

    def _copied(self, value: SSAValue, before: Operation) -> SSAValue:
        shape = self._shapes.shape(value)
        access = Access(value, identity(len(shape)))
        element = Formula(READ, element_of(value), before, detail=access)
        output = Output(empty_tensor(shape, element.type, before), access.index, element, None)
        return write_generic(len(shape), [access], [output], before).results[0]

    def _has_even_strides(self, view: Operation) -> bool:
        """A result of a generic will be dense, wherever it goes, unless it is sliced."""
        if not isinstance(view, Slice | Collapse | Expand | Cast):
            return True
        try:
            self._windows.through(view, self._rehearse(view.operands[0]))
        except IrregularError:
            return False
        return True

    def _rehearse(self, value: SSAValue) -> Window:
        if isinstance(op := value.owner, Slice | Collapse | Expand | Cast):
            return self._windows.through(op, self._rehearse(op.operands[0]))
        if isinstance(op, bufferization.ToTensorOp):
            return self.window_of(value)
        return Window.dense(value, self._windows.shape(value))

    def _can_tile(self, group: Group) -> bool:
        """Whether the group fits UB, even if every result that others may need leaves the chip."""
        own = {member.nest.op for member in group.members}
        targets = {
            output.key: self._rehearse(result)
            for member in group.members
            for output in member.nest.outputs
            if (result := output.result) and any(use.operation not in own for use in result.uses)
        }
        return self._fits(TilePlan(group, self._rehearse, targets))

    def _generics(self, run: Sequence[Operation]) -> list[GenericOp]:
        """Those of the run, with copies added so that all that is written comes from one."""
        generics: list[GenericOp] = []
        for op in run:
            is_view = isinstance(op, VIEWS) and is_tensor(op.results[0])
            needs_copy = is_view and not self._has_even_strides(op)
            if isinstance(op, _Write):
                maker = _origin(op.source, Collapse | Expand | Cast).owner
                needs_copy = maker not in generics
            if needs_copy:
                op.operands[0] = copy = self._copied(op.operands[0], op)
                generics += [copy.owner] if isinstance(copy.owner, GenericOp) else []
                if not self._has_even_strides(op):
                    raise InputError(op, f"can't lower {op.name} with a step that is not positive")
            generics += [op] if isinstance(op, GenericOp) else []
        return generics

    def _live_nests(self, generics: Sequence[GenericOp]) -> tuple[list[Nest], set[SSAValue]]:
        """The nests that must run, and the results that others than the generics need."""

        def escapes(value: SSAValue) -> bool:
            users = [use.operation for use in value.uses]
            return any(
                escapes(op.results[0]) if isinstance(op, VIEWS) else op not in generics
                for op in users
            )

        escaping = {result for op in generics for result in op.results if escapes(result)}
        needed, nests = set[SSAValue](escaping), list[Nest]()
        for nest in (read_nest(op, self._gathers) for op in reversed(generics)):
            if wanted := [each for each in nest.outputs if each.result in needed]:
                nests.insert(0, nest := nest.needed_for(wanted))
                needed.update(_origin(access.source) for access in inputs_of(nest))
                partial = (o.init for o in nest.outputs if not self._is_whole(nest, o))
                needed.update(_origin(init) for init in partial if not splat_of(init))
        return nests, set(escaping)

    def _is_whole(self, nest: Nest, output: Output) -> bool:
        return writes_all(nest, output, self._windows.extent)

    def _may_overwrite(self, target: Window, result: SSAValue, groups: Sequence[Group]) -> bool:
        """Whether all that reads the target's old contents has done so before they go."""
        position, writer, output = next(
            (i, member, output)
            for i, group in enumerate(groups)
            for member in group.members
            for output in member.nest.outputs
            if output.result is result
        )
        group = groups[position]
        last = [each for each in group.members if each.axes & group.inner][-1:] or [writer]
        is_safe_in_place = last == [writer] or bool(writer.reduced_axes(output))
        for number, each in enumerate(groups[position:]):
            for member in each.members:
                nest = member.nest
                kept = [o for o in nest.outputs if not self._is_whole(nest, o)]
                for access in (*inputs_of(nest), *(Access(o.init, o.index) for o in kept)):
                    if not isinstance(_origin(access.source).owner, bufferization.ToTensorOp):
                        continue
                    window = self.window_of(access.source)
                    in_step = window == target and member.on_axes(access.index) == writer.on_axes(
                        output.index
                    )
                    is_whole = self._is_whole(writer.nest, output) or access.source is output.init
                    if window.root is target.root and not (
                        number == 0 and in_step and is_safe_in_place and is_whole
                    ):
                        return False
        return True

    def _copy(self, source: Window | Formula, target: Window, op: Operation) -> TilePlan:
        index = identity(len(target.axes))
        if isinstance(source, Window):
            source = Formula(READ, element_of(target.root), op, detail=Access(source, index))
        nest = Nest(op, ((),) * len(index), (Output(target.root, index, source, op),))
        group = Group([Member(nest, dict(enumerate(index)))], target.shape)
        return TilePlan(group, self.window_of, {op: target})

    def _untouched_part(self, nest: Nest, output: Output, target: Window) -> Iterator[TilePlan]:
        """Copy the init to where the nest may not write: past the last whole group, or anywhere."""
        if isinstance(output.init.owner, tensor.EmptyOp):
            return
        source = splat_of(output.init) or self.window_of(output.init)
        starts, digits = [ZERO] * len(output.index), [each.digit for each in output.index]
        grouped = [(axis, d) for axis, d in enumerate(digits) if d and d.group > 1]
        has_all = all(
            extent == 1 if d is None else d.modulus in (0, extent)
            for d, extent in zip(digits, shape_of(output.init), strict=True)
        )
        if len(grouped) == 1 and has_all and not any(axis.period for axis in target.axes):
            ((axis, digit),) = grouped
            starts[axis] = self._windows.extent(*nest.extents[digit.loop][0]) // digit.group
        sizes = [extent - start for extent, start in zip(target.shape, starts, strict=True)]
        box = starts, sizes, [ONE] * len(sizes)
        if source != target and all(size != 0 for size in sizes):
            part = source.sliced(*box) if isinstance(source, Window) else source
            yield self._copy(part, target.sliced(*box), nest.op)

    def plans(self, run: Sequence[Operation]) -> Iterator[TilePlan]:
        """What computes the run, in order."""
        nests, stored = self._live_nests(self._generics(run))
        groups = Grouper(self._windows.extent, _origin, self._can_tile).groups(nests)
        for group in groups:
            own = {member.nest.op for member in group.members}
            for nest in (member.nest for member in group.members):
                if not group.is_uniform:
                    raise InputError(
                        nest.op,
                        "can't lower a linalg.generic whose outputs reduce along different loops; "
                        "run asc-fuse, which parts them unless they depend on each other",
                    )
                partial = [o for o in nest.outputs if not self._is_whole(nest, o)]
                sources = [*(a.source for a in inputs_of(nest)), *(o.init for o in partial)]
                stored.update(each for each in map(_origin, sources) if each.owner not in own)

        writes = [
            (op, self._windows.of_memref(op.dest, op)) for op in run if isinstance(op, _Write)
        ]
        roots, late = Counter(target.root for _, target in writes), list[tuple[_Write, Window]]()
        for op, target in writes:
            result = _origin(op.source)
            is_reshaped = self._windows.shape(result) != self._windows.shape(op.source)
            own = (
                Window.dense(target.root, self._windows.shape(result), target.offset_bytes)
                if is_reshaped
                else target
            )
            if (
                roots[target.root] == 1
                and result not in self._places
                and (target.is_dense or not (is_reshaped or _is_viewed(result)))
                and all(_is_within(use.operation, run) for use in result.uses)
                and self._may_overwrite(own, result, groups)
            ):
                self._places[result] = own
            else:
                late.append((op, target))

        for group in groups:
            targets: dict[Hashable, Window] = {}
            for nest in (member.nest for member in group.members):
                for output in nest.outputs:
                    if output.result in stored and output.result is not None:
                        targets[output.key] = target = self.window_of(output.result)
                        if not self._is_whole(nest, output):
                            yield from self._untouched_part(nest, output, target)
            yield TilePlan(group, self.window_of, targets)
        for op, target in late:
            yield self._copy(self.window_of(op.source), target, op)

    def lower_extracts(self, function: func.FuncOp) -> None:
        for op in [op for op in ops_in(function, tensor.ExtractOp) if op.result.first_use]:
            if any(isinstance(parent, GenericOp) for parent in ancestors(op)):
                continue
            window = self.window_of(op.tensor)
            if window != self._windows.of_memref(window.root, op):
                what = "tensor.extract" if is_as_written(op) else "the read of a single element"
                raise InputError(op, f"can't lower {what} of a slice or a reshape")
            load = memref.LoadOp.get(window.root, list(op.indices))
            replace_op(op, insert_before(op, load).results)


def _is_viewed(result: SSAValue) -> bool:
    return any(isinstance(use.operation, VIEWS) for use in result.uses)


def _is_within(op: Operation, run: Sequence[Operation]) -> bool:
    is_view = isinstance(op, VIEWS)
    return op in run and not (
        is_view and not all(_is_within(u.operation, run) for u in op.results[0].uses)
    )
