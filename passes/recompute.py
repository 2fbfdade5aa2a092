"""`asc-recompute`: compute a lane-wise value again where it is needed, in place of storing it.

    %unit = (x - mean) * scale                 %unit = (x - mean) * scale
    ...                                  ->    ...
    %dx = f(%unit, x, dy)                      %dx = f((x - mean) * scale, x, dy)

It does so where the chip's rates make that quicker, and then where it is slower, the cheapest
first, until the temporaries fit a budget. A reader that needs the tensor whole, as a matrix product
does, gets a copy of its own, which lives only that long. Run it after `asc-fuse`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Operation, OpResult, SSAValue

from ..analysis.nests import Nest, Output, try_read_nest
from ..analysis.throughput import throughput_of
from ..dialects.diagnostics import Position, remark
from ..dialects.memory import name_of
from .base import FunctionPass, check_range
from .emitter import clone_before
from .generics import drop_dead_tensors, erase_generic, write_nest
from .recompute_choices import (
    Choice,
    Chooser,
    can_inline,
    formula_of,
    lanewise_maker,
    overwriter,
    with_makers,
)
from .shapes import Shapes
from .share_memory import share_memory
from .stored_tensors import StoredTensors, origin_of, readers_of
from .temporaries import Life, allocated_bytes
from .trials import Copy, passes_named

RECOMPUTED_ATTR = "asc.recomputed"
"""Its number tells a copy from its original and from other copies, so that CSE leaves them."""
_MOST_CHOICES = 200


def _copy_for(
    readers: Sequence[Operation],
    inlined: Sequence[SSAValue],
    siblings: Sequence[SSAValue],
    number: int,
) -> None:
    tensor = inlined[0]
    first = min(readers, key=lambda op: sum(each.is_before_in_block(op) for each in readers))
    nest, output = cast(tuple[Nest, Output], lanewise_maker(tensor))
    value = with_makers(formula_of(nest, output, siblings), inlined, siblings)
    own = replace(output, value=value, result=None)
    copy = write_nest(Shapes(), replace(nest, outputs=(own,)), first)
    copy.attributes[RECOMPUTED_ATTR] = IntegerAttr(number, i64)
    copy.results[0].name_hint = tensor.name_hint and f"{tensor.name_hint}_again"
    values: dict[SSAValue, SSAValue] = {tensor: copy.results[0]}

    def rebuilt(value: SSAValue) -> SSAValue:
        if value not in values:
            rebuilt((view := cast(Operation, value.owner)).operands[0])
            clone_before(first, view, values)
        return values[value]

    for op in readers:
        op.operands = [rebuilt(x) if origin_of(x) is tensor else x for x in op.operands]


def _rewrite(nest: Nest) -> None:
    write_nest(Shapes(), nest, nest.op).attributes.update(nest.op.attributes)
    erase_generic(nest.op)


def _drop_dead_outputs(function: func.FuncOp) -> None:
    for op in reversed(list(function.body.block.ops)):
        if nest := try_read_nest(op):
            used = nest.needed_for([x for x in nest.outputs if x.result and x.result.first_use])
            if 0 < len(used.outputs) < len(nest.outputs):
                _rewrite(used)
    drop_dead_tensors(function)


def _area(lives: Iterable[Life]) -> float:
    return sum(each.size_bytes * (each.last - each.first) for each in lives)


def _time(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} us" if seconds >= 1e-5 else f"{seconds * 1e9:,.0f} ns"


def _line(op: Operation) -> int:
    return Position.of(op).line


class _Round:
    """One look at a copy of the function, which ends with at most one change."""

    def __init__(self, function: func.FuncOp, options: "RecomputePass"):
        self._function, self._options, copy = function, options, Copy(function)
        self._originals = {twin: op for op, twin in copy.twins.items()}
        self._stored = stored = StoredTensors(copy.function, options.extent, options.tiler)
        self._chooser = Chooser(stored, throughput_of(function, options.threads))
        self.blocked: list[tuple[Choice, Operation]] = []
        self._choices: list[Choice] = []
        for each in self._chooser.choices():
            if (options.budget or each.moves_less) and stored.is_stored(each.tensor):
                writes = (overwriter(x, op) for x in each.sources for op in each.readers)
                if write := next(filter(None, writes), None):
                    self.blocked.append((each, write))
                else:
                    self._choices.append(each)
        self._choices.sort(key=self._loss_seconds)

    def _loss_seconds(self, choice: Choice) -> float:
        keeping, recomputing = self._chooser.seconds(choice)
        return recomputing - keeping

    def _pays(self, choice: Choice) -> bool:
        """Under a budget, it must take no more memory either."""
        if not choice.moves_less or self._loss_seconds(choice) >= 0:
            return False
        lives = self._chooser.lives_after(choice), self._stored.lives({})
        return not self._options.budget or allocated_bytes(lives[0]) <= allocated_bytes(lives[1])

    def _say(self, choice: Choice, verdict: str, details: str) -> None:
        lines = " and ".join(map(str, sorted(set(map(_line, choice.readers)))))
        message = f"%{name_of(choice.tensor)} is {verdict} for line {lines}: {details}"
        remark(self._originals[choice.tensor.op], self._options.name, message)

    def _figures(self, choice: Choice) -> str:
        stored, chooser = self._stored, self._chooser
        keeping, recomputing = map(_time, chooser.seconds(choice))
        kept_bytes = choice.saved_read_bytes + choice.saved_write_bytes
        moved_bytes = choice.read_bytes + chooser.write_bytes(choice)
        slots = round(choice.slots / max(stored.elements(choice.tensor), 1))
        return (
            f"keeping takes a modelled {keeping} for {kept_bytes:,} B of "
            f"{chooser.rates.bandwidth(stored.working_bytes).name} traffic, and recomputing "
            f"{recomputing} for {moved_bytes:,} B and {slots} extra vector "
            f"slot{'s' * (slots != 1)} per element{stored.sizes.assumption}"
        )

    def _taken_bytes(self) -> int:
        """Later passes pad some temporaries and add others, so it is best to ask them."""
        if not self._options.lowering:
            return allocated_bytes(self._stored.lives({}))
        copy = Copy(self._function)
        copy.run(passes_named(self._options.lowering))
        return sum(share_memory(copy.function, self._options.extent)[0].values())

    def _for_budget(self) -> Choice | None:
        """One that takes less memory, or failing that, one that may let the next do so."""
        lives = self._stored.lives({})
        before_bytes = allocated_bytes(lives)
        after = [(each, self._chooser.lives_after(each)) for each in self._choices]
        level = [(each, own) for each, own in after if allocated_bytes(own) <= before_bytes]
        better = [each for each, own in level if allocated_bytes(own) < before_bytes]
        better += (each for each, own in level if _area(own) < _area(lives))
        return next(iter(better), None)

    def _apply(self, choice: Choice) -> None:
        def original(value: SSAValue) -> SSAValue:
            result = cast(OpResult, value)
            return self._originals[result.op].results[result.index]

        inlined, whole = list(map(original, choice.inlined)), dict[float, list[Operation]]()
        siblings = list(map(original, choice.siblings))
        for op in choice.readers:
            whole.setdefault(self._stored.step_of(op), []).append(self._originals[op])
        for step in choice.copied:
            marks = (op.attributes.get(RECOMPUTED_ATTR) for op in self._function.walk())
            last = max((x.value.data for x in marks if isinstance(x, IntegerAttr)), default=0)
            _copy_for(whole.pop(step), inlined, siblings, last + 1)
        for op in (op for ops in whole.values() for op in ops):
            nest = cast(Nest, try_read_nest(op))
            _rewrite(nest.with_values([with_makers(x, inlined, siblings) for x in nest.values]))
        _drop_dead_outputs(self._function)

    def change(self) -> bool:
        budget = self._options.budget
        if choice := next(filter(self._pays, self._choices), None):
            self._say(choice, "recomputed", self._figures(choice))
        elif not budget or (taken_bytes := self._taken_bytes()) <= budget:
            return False
        else:
            excess = f"the temporaries take {taken_bytes:,} B, and the budget is {budget:,} B"
            if (choice := self._for_budget()) is None:
                cause = "computing no other lane-wise value again would save memory"
                message = f"{excess}{self._stored.sizes.assumption}; {cause}"
                remark(self._function, self._options.name, message)
                return False
            self._say(choice, "recomputed", f"{excess}; {self._figures(choice)}")
        self._apply(choice)
        return True

    def explain_the_rest(self) -> None:
        said = set[SSAValue]()
        for choice in self._choices:
            if choice.tensor not in said and choice.moves_less:
                said.add(choice.tensor)
                self._say(choice, "kept", self._figures(choice))
        for choice, write in self.blocked:
            if choice.tensor not in said:
                said.add(choice.tensor)
                self._say(choice, "kept", f"line {_line(write)} may overwrite what it is made from")


@dataclass(frozen=True)
class RecomputePass(FunctionPass):
    name = "asc-recompute"

    budget: int = 0
    """The most bytes that the temporaries may take; 0 is no limit."""
    extent: int = 8192
    """What a run-time extent with no upper bound is taken to be."""
    tiler: str = ""
    """The pass that makes mixed kernels. What that keeps on the chip needs no recomputing."""
    lowering: str = ""
    """The passes from here to the last that allocates. Without them, the memory is an estimate."""
    threads: bool = False
    """Whether all cores of an A64FX share its memory's bandwidth."""

    def __post_init__(self) -> None:
        check_range("budget", self.budget, 0, 2**62)
        check_range("extent", self.extent, 1, 2**31)
        passes_named(self.tiler)
        passes_named(self.lowering)

    def rewrite(self, function: func.FuncOp) -> bool:
        read = (
            (result, reader)
            for op in (function.body.block.ops if len(function.body.blocks) == 1 else ())
            for result in op.results
            for reader in readers_of(result)
            if reader.results
        )
        if not (self.budget or any(lanewise_maker(x) and can_inline(x, op) for x, op in read)):
            return False
        for _ in range(_MOST_CHOICES):
            if not (last := _Round(function, self)).change():
                last.explain_the_rest()
                break
        return False
