"""Where the values of a vector function die, and which of them spill."""

from collections import defaultdict
from collections.abc import Iterable

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ..analysis.registers import Pressure
from ..analysis.structure import blocks_of, enclosing_vector_loops
from ..dialects import asc, ascv

_TRIPS_GUESS = 8
"""A register allocator knows no trip counts."""


def storage(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, ascv.BitcastOp):
        value = value.owner.source
    return value


def held(values: Iterable[SSAValue]) -> list[SSAValue]:
    """Those that lie in registers of any kind."""
    kinds = ascv.RegisterType | ascv.MaskType | ascv.StreamType
    return [storage(value) for value in values if isinstance(value.type, kinds)]


class Lifetimes:
    def __init__(self, vf: asc.VectorFunctionOp):
        self.dying: dict[Operation, list[SSAValue]] = defaultdict(list)
        """The values that are dead once each op has run."""
        self.used_within: dict[Operation, set[SSAValue]] = {}
        """The values from outside that each op's regions use."""
        self._spans: dict[SSAValue, tuple[int, int]] = {}
        self._users: dict[SSAValue, list[Operation]] = defaultdict(list)
        self._clock = 0
        self._walk(vf.body.block)
        chip = asc.chip_of(vf)
        files = (ascv.RegisterType, chip.vector_registers), (ascv.MaskType, chip.mask_registers)
        self.spilled = {
            value
            for kind, limit in files
            if Pressure(vf, kind).peak()[1] > limit
            for value in self._spill(kind, limit)
        }

    def _walk(self, block: Block) -> set[SSAValue]:
        """Returns what the block uses from outside."""
        last = dict.fromkeys(held(block.args), block.first_op)
        self._spans |= dict.fromkeys(last, (self._clock, self._clock))
        outside: set[SSAValue] = set()
        for op in block.ops:
            self._clock += 1
            ends = dict.fromkeys(held(op.operands), self._clock)
            for value in ends:
                self._users[value].append(op)
            inside = [value for body in blocks_of(op) for value in self._walk(body)]
            if op.regions:
                self.used_within[op] = set(inside)
            for value, end in (ends | dict.fromkeys(inside, self._clock)).items():
                if value in last:
                    last[value], self._spans[value] = op, (self._spans[value][0], end)
                else:
                    outside.add(value)
            for value in () if isinstance(op, ascv.BitcastOp) else held(op.results):
                last[value], self._spans[value] = op, (self._clock, self._clock + 1)
        for value, op in last.items():
            assert op is not None
            self.dying[op].append(value)
        return outside

    def _spill(self, kind: type[Attribute], limit: int) -> list[SSAValue]:
        """A linear scan, which gives up the values that are used least for the time they live."""

        def density(value: SSAValue) -> float:
            first, last = self._spans[value]
            uses = (_TRIPS_GUESS ** len(enclosing_vector_loops(op)) for op in self._users[value])
            return sum(uses) / max(last - first, 1)

        live: list[SSAValue] = []
        spilled: list[SSAValue] = []
        for value, (first, _) in sorted(self._spans.items(), key=lambda item: item[1][0]):
            if isinstance(value.type, kind):
                live = [other for other in (*live, value) if self._spans[other][1] > first]
                if len(live) > limit:
                    spilled.append(min(live[:-1], key=density))
                    live.remove(spilled[-1])
        return spilled
