"""The ways to compute a stored tensor again, and what each costs and saves."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import cast

from xdsl.dialects import bufferization, memref
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.ir import Operation, OpResult, SSAValue

from ..analysis.conflicts import root_behind
from ..analysis.formulas import (
    READ,
    Formula,
    element_read,
    in_order,
    in_other_loops,
    reads_in,
    rewritten,
    substituted,
)
from ..analysis.fusion_groups import inputs_of
from ..analysis.nests import Nest, Output, covers, try_read_nest
from ..analysis.subscripts import Index, loops_of
from ..analysis.throughput import Throughput
from ..dialects.memory import is_buffer
from .generics import touches_no_memory
from .stored_tensors import StoredTensors, origin_of, readers_of
from .temporaries import Life


def lanewise_maker(value: SSAValue) -> tuple[Nest, Output] | None:
    """If each element follows from one element of each input."""
    nest = try_read_nest(value.owner)
    for output in nest.outputs if nest else ():
        if nest and output.result is value and nest.is_pointwise(output):
            is_plain = all(
                each.loop is not None or not each.terms for x in nest.reads for each in x.index
            )
            is_own = not (output.value.recurs or output.value.is_uniform)
            return (nest, output) if is_plain and is_own else None
    return None


def element_at(output: Output, value: Formula, index: Index) -> Formula:
    """`value`, which is in the loops of `output`, for the element at `index`."""
    pairs = zip(output.index, index, strict=True)
    return in_other_loops([value], {a.loop: b for a, b in pairs if a.loop is not None})[0]


def formula_of(nest: Nest, output: Output, siblings: Sequence[SSAValue]) -> Formula:
    """It reads these other results of the nest, in place of the parts that make them."""
    new = {
        x.value: element_read(x.result, x.index, nest.op)
        for x in nest.outputs
        if x.result is not None and x.result in siblings
    }
    return substituted(output.value, new)


def with_makers(
    value: Formula, inlined: Sequence[SSAValue], siblings: Sequence[SSAValue]
) -> Formula:
    """With each read of these tensors replaced by the formula that makes the element."""

    def rule(each: Formula) -> Formula:
        is_inlined = each.name == READ and each.access.source in inlined
        if is_inlined and (maker := lanewise_maker(each.access.source)):
            return element_at(maker[1], formula_of(*maker, siblings), each.access.index)
        return each

    while any(access.source in inlined for access in reads_in([value])):
        (value,) = rewritten([value], rule)
    return value


def can_inline(tensor: SSAValue, reader: Operation) -> bool:
    """Whether a generic reads it directly, and each element at one point of its loops."""
    nest = try_read_nest(reader)
    if not nest or reader.parent is not tensor.owner.parent:
        return False
    accesses = [each for each in nest.reads if each.source is tensor]
    others = (
        x for x in (*reader.operands, *(each.init for each in nest.outputs)) if x is not tensor
    )
    return (
        all(covers(tensor, x.index) and len(loops_of(x.index)) == nest.rank for x in accesses)
        and all(output.init is not tensor for output in nest.outputs)
        and all(origin_of(each) is not tensor for each in others)
    )


def _written_by(op: Operation) -> Iterator[SSAValue | None]:
    """The memrefs that it may change. None may be any."""
    for each in (each for each in op.walk() if not touches_no_memory(each)):
        operands = each.outputs if isinstance(each, LinalgStructuredOperation) else each.operands
        if not isinstance(each, memref.LoadOp):
            yield from (root_behind(value) for value in operands if is_buffer(value))


def overwriter(source: SSAValue, reader: Operation) -> Operation | None:
    """An op that may change the memory which holds `source`, before `reader` is done."""
    op = origin_of(source).owner
    if not isinstance(op, bufferization.ToTensorOp):
        return None
    root = root_behind(op.memref)
    while (op := op.next_op) is not None:
        if any(root is None or each in (root, None) for each in _written_by(op)):
            return op
        if op.is_ancestor(reader):
            break
    return None


@dataclass(frozen=True)
class Choice:
    """To compute `tensor` again for `readers`, from what is stored anyway or is small."""

    tensor: OpResult
    inlined: Sequence[SSAValue]
    """It, and the tensors that it is made from and that never reach memory."""
    siblings: Sequence[SSAValue]
    """The other results of its op that it is made from. Fusion has hidden that it follows them."""
    sources: Sequence[SSAValue]
    readers: Sequence[Operation]
    copied: Sequence[float]
    """The steps that need it whole, so that a copy is made just before each."""
    saved_read_bytes: int
    saved_write_bytes: int
    read_bytes: int
    slots: float
    """Of the vector unit, for all elements, less any that the first computation no longer takes."""

    @property
    def moves_less(self) -> bool:
        """Otherwise only a budget speaks for it."""
        return not self.copied and self.read_bytes < self.saved_read_bytes + self.saved_write_bytes


class Chooser:
    def __init__(self, stored: StoredTensors, rates: Throughput):
        self.stored, self.rates = stored, rates

    def _slots(self, nest: Nest, parts: Iterable[Formula]) -> int:
        extents = [self.stored.greatest_extent(*given[0]) for given in nest.extents]
        return sum(self.rates.slots_of(x) * prod(extents[n] for n in x.loops) for x in parts)

    def _inlined(self, tensor: SSAValue, siblings: Sequence[SSAValue]) -> list[SSAValue]:
        """It stops at what is smaller, such as the statistics of a norm's rows."""
        stored, found = self.stored, [tensor]
        for each in found:
            maker = lanewise_maker(each)
            for source in (
                x.source for x in reads_in([formula_of(*maker, siblings)] if maker else [])
            ):
                is_passing = stored.reads.get(source) == set() and lanewise_maker(source)
                is_as_large = is_passing and stored.elements(source) >= stored.elements(tensor)
                found += [source] if is_as_large and source not in found else []
        return found

    def _read_by(self, step: float) -> set[SSAValue]:
        nests = (nest for op, nest in self.stored.nests.items() if self.stored.steps[op] == step)
        return {access.source for nest in nests for access in inputs_of(nest)}

    def _starts(self, tensor: OpResult) -> Iterable[tuple[SSAValue, ...]]:
        """From the inputs of its op, or from one or all of the stored results on the way to it."""
        nest, output = cast(tuple[Nest, Output], lanewise_maker(tensor))
        parts = set(in_order(output.value.operands))
        passed = (x.result for x in nest.outputs if x.value in parts and nest.is_pointwise(x))
        stored = tuple(x for x in passed if x is not None and self.stored.reads.get(x))
        return dict.fromkeys(((), *((each,) for each in stored), stored))

    def _choice(
        self, tensor: OpResult, steps: Sequence[float], siblings: Sequence[SSAValue]
    ) -> Choice | None:
        stored, maker = self.stored, lanewise_maker(tensor)
        assert maker is not None
        nest, output = maker
        by_step, inlined = stored.readers(tensor), self._inlined(tensor, siblings)
        readers = [op for step in steps for op in by_step[step]]
        copied = [s for s in steps if not all(can_inline(tensor, op) for op in by_step[s])]
        own_run = stored.run_of.get(tensor.op)
        for op in (op for step in copied for op in by_step[step]):
            if op.parent is not tensor.op.parent or own_run == stored.run_of.get(op.prev_op or op):
                return None
        value = with_makers(formula_of(nest, output, siblings), inlined, siblings)
        sources = list(dict.fromkeys(access.source for access in reads_in([value])))
        new = [x for s in steps for x in sources if s in copied or x not in self._read_by(s)]
        times = sum(1 if step in copied else len(by_step[step]) for step in steps)
        slots, size_bytes = times * self._slots(nest, in_order([value])), stored.size_bytes(tensor)
        read_bytes = sum(map(stored.size_bytes, new))
        if set(readers_of(tensor)) <= set(readers):
            shared = set(in_order(x.value for x in nest.outputs if x is not output))
            slots -= self._slots(nest, (x for x in in_order([output.value]) if x not in shared))
        is_dropped = set(steps) == set(by_step)
        return Choice(
            tensor,
            inlined,
            siblings,
            sources,
            readers,
            copied,
            size_bytes * (len(steps) - len(copied)),
            size_bytes * is_dropped,
            read_bytes,
            slots,
        )

    def choices(self) -> Iterator[Choice]:
        """For each step that reads a tensor, for all of them, and for all from some step on."""
        for tensor in (x for x in self.stored.made if self.stored.reads[x] and lanewise_maker(x)):
            readers = self.stored.readers(tensor)
            steps = [step for step, ops in readers.items() if all(op.results for op in ops)]
            tails = (tuple(steps[first:]) for first in range(len(steps)))
            parts = dict.fromkeys((*tails, *((step,) for step in steps)))
            for some, siblings in product(parts, self._starts(tensor)):
                if choice := self._choice(tensor, some, siblings):
                    yield choice

    def write_bytes(self, choice: Choice) -> int:
        """The copies, and the sources that would not reach memory otherwise."""
        stored, roots = self.stored, dict.fromkeys(map(origin_of, choice.sources))
        new = (each for each in roots if not stored.is_stored(each))
        return sum(map(stored.size_bytes, (*new, *[choice.tensor] * len(choice.copied))))

    def seconds(self, choice: Choice) -> tuple[float, float]:
        """To keep it, and to compute it again."""
        way = self.rates.bandwidth(self.stored.working_bytes)
        reading, writing = way.read_bytes_per_second, way.write_bytes_per_second
        keeping = choice.saved_read_bytes / reading + choice.saved_write_bytes / writing
        moving = choice.read_bytes / reading + self.write_bytes(choice) / writing
        return keeping, moving + choice.slots / self.rates.lanes_per_second

    def lives_after(self, choice: Choice) -> list[Life]:
        stored = self.stored
        steps: set[float] = {stored.step_of(op) for op in choice.readers}
        new = {step - 0.5 if step in choice.copied else step for step in steps}
        roots = (each for each in map(origin_of, choice.sources) if each in stored.reads)
        changed = {each: stored.reads[each] | new for each in roots}
        changed[choice.tensor] = stored.reads[choice.tensor] - steps
        copies = (stored.life(choice.tensor, step - 0.5, step) for step in choice.copied)
        return [*stored.lives(changed), *copies]
