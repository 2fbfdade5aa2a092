"""Turns a vector function into steps, once for all its calls."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue

from ..analysis.indices import integer_constant
from ..analysis.structure import Loop, blocks_of, carried_by, counter_of
from ..dialects import asc, ascv
from ..dialects.diagnostics import InputError
from ..targets.vector_timing import VectorTiming
from .vector_banks import Footprint
from .vector_costs import NO_INSTRUCTION, costs_of
from .vector_registers import Lifetimes, held, storage
from .vector_scalars import Scalars, function_of_scalars
from .vector_steps import (
    Access,
    Barrier,
    Body,
    Branch,
    CountedLoop,
    Handover,
    Instruction,
    Scalar,
    Slots,
    Step,
    WhileLoop,
)

_ZERO, _ONE = 0, 1
"""The slots of these numbers."""


def _is_vector(value: SSAValue) -> bool:
    return isinstance(value.type, ascv.RegisterType)


def _is_emulated_division(op: Operation) -> bool:
    if not any(word in op.name for word in ("div", "rem")):
        return False
    return (integer_constant(op.operands[1]) or 0).bit_count() != 1


def _pair_loads(instructions: Sequence[Instruction]) -> None:
    for first, second in pairwise(instructions):
        a, b = first.access, second.access
        if a and b and first.cost.dual and second.cost.dual and not (a.is_store or b.is_store):
            b.merges = (a.buffer, a.offset) == (b.buffer, b.offset) and not second.is_spill
            if not (b.merges or a.is_paired):
                a.is_paired = b.is_paired = True


class Program:
    def __init__(self, vf: asc.VectorFunctionOp, timing: VectorTiming):
        self._timing, self._lifetimes = timing, Lifetimes(vf)
        self.scalars = Scalars(vf)
        self._slots: dict[SSAValue, int] = {}
        self.initial = [0, 1]
        """What each slot holds before the call."""
        for value, number in self.scalars.constants():
            self.initial[self.slot(value)] = number
        self.input_slots = self._slots_of(self.scalars.inputs)
        self.body = self._body(vf, vf.body.block, ())

    def _new_slot(self) -> int:
        self.initial.append(0)
        return len(self.initial) - 1

    def slot(self, value: SSAValue) -> int:
        if (value := storage(value)) not in self._slots:
            self._slots[value] = self._new_slot()
        return self._slots[value]

    def _slots_of(self, values: Sequence[SSAValue]) -> Slots:
        return tuple(map(self.slot, values))

    def _dying(self, op: Operation) -> Slots:
        return self._slots_of([v for v in self._lifetimes.dying.get(op, ()) if _is_vector(v)])

    def _dying_on_entry(self, loop: Operation) -> Slots:
        """A first value that only starts the loop leaves its register to the carried one."""
        starters = set(held(loop.operands)) - self._lifetimes.used_within[loop]
        return self._slots_of([v for v in self._lifetimes.dying.get(loop, ()) if v in starters])

    def _handover(
        self, sources: Sequence[SSAValue], targets: Sequence[SSAValue], dying: Slots = ()
    ) -> Iterator[Handover]:
        pairs = list(zip(sources, targets, strict=True))
        yield Handover(
            tuple((self.slot(a), self.slot(b)) for a, b in pairs if held([b])),
            tuple((self.slot(a), self.slot(b)) for a, b in pairs if b in self.scalars.needed),
            dying,
        )
        if in_memory := [target for target in targets if target in self._lifetimes.spilled]:
            yield Handover(dying=self._slots_of(in_memory))

    def _body(self, owner: Operation, block: Block | None, targets: Sequence[SSAValue]) -> Body:
        """`targets` take what the block yields."""
        steps: list[Step] = []
        timing, scalar_cycles = self._timing, 0.0
        for op in block.ops if block else ():
            if op.dialect_name() in ("arith", "math") and not isinstance(op, arith.ConstantOp):
                is_slow = _is_emulated_division(op)
                scalar_cycles += timing.scalar_division_cycles if is_slow else timing.scalar_cycles
            steps += self._steps(op, targets)
        _pair_loads([step for step in steps if isinstance(step, Instruction)])
        return Body(owner, steps, scalar_cycles)

    def _steps(self, op: Operation, targets: Sequence[SSAValue]) -> Iterator[Step]:
        dying = self._dying(op)
        if isinstance(op, ascv.YieldOp | scf.YieldOp | scf.ConditionOp):
            given = op.operands[isinstance(op, scf.ConditionOp) :]
            # The chip keeps a carried value in one place, which is where its user looks for it.
            for source, target in zip(given, targets, strict=True):
                if target in self._lifetimes.spilled and storage(source) is not target:
                    yield self._spill_access(op, (self.slot(source),), ())
            yield from self._handover(given, targets, dying)
            return
        if op.regions:
            yield from self._structure(op)
        elif isinstance(op, asc.BarrierOp):
            yield Barrier(op, op.kind[0] == "store", op.kind[1] == "store")
        elif self.scalars.is_computed(op):
            operands = self._slots_of(op.operands)
            yield Scalar(function_of_scalars(op), operands, self.slot(op.results[-1]))
        if isinstance(op, ascv.VectorOperation) and not isinstance(op, NO_INSTRUCTION):
            yield from self._instructions(op, dying)
        elif dying:
            yield Handover(dying=dying)

    def _structure(self, op: Operation) -> Iterator[Step]:
        blocks = blocks_of(op)
        if isinstance(op, Loop):
            carried = carried_by(op)
            yield from self._handover(op.iter_args, carried, self._dying_on_entry(op))
            if isinstance(op, ascv.LoopOp):
                bounds = _ZERO, self.slot(op.trips), _ONE
            else:
                bounds = self.slot(op.lb), self.slot(op.ub), self.slot(op.step)
            yield CountedLoop(
                self._body(op, blocks[0], carried),
                self.slot(counter_of(op)),
                bounds,
                isinstance(op, ascv.LoopOp),
                self.scalars.has_equal_trips(op),
                any(value in self.scalars.needed for value in carried),
            )
        elif isinstance(op, scf.WhileOp):
            before, after = blocks
            carried = after.args
            assert before.last_op is not None
            yield from self._handover(op.operands, before.args, self._dying_on_entry(op))
            condition = self.slot(before.last_op.operands[0])
            yield WhileLoop(
                self._body(op, before, carried), condition, self._body(op, after, before.args)
            )
        elif isinstance(op, scf.IfOp):
            taken, otherwise = (self._body(op, r.first_block, op.results) for r in op.regions)
            yield Branch(self.slot(op.cond), taken, otherwise)
            return
        else:
            raise InputError(op, f"the timing model does not follow {op.name}")
        dying = self._slots_of([*filter(_is_vector, carried)])
        yield from self._handover(carried, op.results, dying)

    def _access(self, op: ascv.ByteAccessOperation) -> Access:
        stride = _ONE if op.stride is None else self.slot(op.stride)
        footprint = Footprint(op, self._timing.banks)
        return Access(op.is_store, footprint, self.slot(op.buffer), self.slot(op.offset), stride)

    def _spill_access(
        self, op: Operation, sources: Slots, results: tuple[tuple[int, bool], ...]
    ) -> Instruction:
        cost = self._timing.costs["store_align" if sources else "load_align"]
        access = Access(bool(sources), Footprint(None, self._timing.banks), _ZERO, _ZERO, _ONE)
        return Instruction(op, cost, sources, results, access, is_spill=True)

    def _instructions(self, op: ascv.VectorOperation, dying: Slots) -> Iterator[Step]:
        *chain, last = costs_of(op, self._timing)
        spilled, used = self._lifetimes.spilled, dict.fromkeys(held(op.operands))
        sources = self._slots_of([*used])
        for value in (value for value in used if value in spilled):
            yield Barrier(op, after_stores=True, holds_stores=False, is_spill=True)
            yield self._spill_access(op, (), ((reloaded := self._new_slot(), _is_vector(value)),))
            sources, dying = (*sources, reloaded), (*dying, reloaded)
        link: Slots = ()
        for cost in chain:
            result = self._new_slot()
            yield Instruction(op, cost, (*sources, *link), ((result, True),), dying=link)
            link = (result,)
        streams = [value for value in op.results if isinstance(value.type, ascv.StreamType)]
        results = tuple((self.slot(v), _is_vector(v)) for v in held(op.results) if v not in streams)
        access = self._access(op) if isinstance(op, ascv.ByteAccessOperation) else None
        sources, dying = (*sources, *link), (*dying, *link)
        yield Instruction(
            op, last, sources, results, access, dying, streams=self._slots_of(streams)
        )
        for value in (value for value in op.results if value in spilled):
            store = self._spill_access(op, (self.slot(value),), ())
            store.dying = store.sources
            yield store
