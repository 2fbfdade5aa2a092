"""How values flow through registers: what is live, and which loads feed a store."""

from collections.abc import Iterable

from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue

from ..dialects import ascv, sve
from ..dialects.asc import VectorFunctionOp
from .structure import Loop, blocks_of, carried_by, is_defined_in, terminator_of


def _storage(value: SSAValue) -> SSAValue:
    """A bitcast takes no register of its own."""
    while isinstance(value.owner, ascv.BitcastOp | sve.ReinterpretOp):
        value = value.owner.operands[0]
    return value


class Pressure:
    """How many values of one register file are live in a vector function, in program order.

    Of a loop, it counts only the values that the loop uses.
    """

    def __init__(self, vf: VectorFunctionOp | Loop, kind: type[Attribute]):
        self._vf, self._kind = vf, kind
        self.live_at: dict[Operation, int] = {}
        """The count just after each op. For an op with regions: what stays live throughout."""
        self._walk(vf.body.block, self._taken_in(vf))

    def _held(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        return {_storage(value) for value in values if isinstance(value.type, self._kind)}

    def _taken_in(self, op: Operation) -> set[SSAValue]:
        used = (v for region in op.regions for inner in region.walk() for v in inner.operands)
        return {value for value in self._held(used) if not is_defined_in(value, op)}

    def _walk(self, block: Block, live: set[SSAValue]) -> None:
        for op in reversed(block.ops):
            live.difference_update(op.results)
            if op.regions:
                live |= self._taken_in(op)
                for body in blocks_of(op):
                    self._walk(body, set(live))
            made = self._held((*op.results, *(op.operands if op is block.last_op else ())))
            self.live_at[op] = len(live if op.regions else live | made)
            live |= self._held(op.operands)

    def peak(self) -> tuple[Operation, int]:
        """The first op at which most are live, and how many."""
        return max(reversed(self.live_at.items()), key=lambda item: item[1], default=(self._vf, 0))

    def with_copies(self, loop: Loop, ways: int) -> int:
        """The peak within `loop` if its body ran `ways` times, interleaved."""
        shared = self.live_at[loop]
        return shared + ways * (max(self.live_at[op] for op in loop.body.walk()) - shared)


_HELD = ascv.RegisterType | ascv.MaskType | ascv.StreamType


def _stream_carrier(value: SSAValue) -> tuple[Loop, int] | None:
    """The loop that carries this stream, and where."""
    if isinstance(value, BlockArgument) and isinstance(value.type, ascv.StreamType):
        loop = value.block.parent_op()
        return (loop, value.index - 1) if isinstance(loop, Loop) else None
    return None


def _sources(start: list[SSAValue]) -> set[SSAValue]:
    """The registers from which `start` was computed, in this trip or in loops that have ended."""
    seen: set[SSAValue] = set()
    while start:
        value = start.pop()
        if value in seen or not isinstance(value.type, _HELD):
            continue
        seen.add(value)
        if not isinstance(value, OpResult):
            if (carrier := _stream_carrier(value)) is not None:
                start.append(carrier[0].iter_args[carrier[1]])
            continue
        if isinstance(loop := value.op, Loop):
            # Only a value that accumulates waits for the loads of every trip, not just the last.
            trip = _sources([terminator_of(loop.body.block).operands[value.index]])
            if carried_by(loop)[value.index] in trip:
                seen |= {source for source in trip if is_defined_in(source, loop)}
                start.append(loop.iter_args[value.index])
        elif not value.op.regions:
            start += value.op.operands
    return seen


def feeding_loads(store: ascv.AccessOperation) -> set[ascv.AccessOperation]:
    """The loads that `store` must wait for, because it needs their results.

    This holds for the loads' runs within the current trip of every loop around both.
    """
    return _loads_of(_sources(list(store.operands)))


def streamed_loads(store: ascv.AccessOperation) -> dict[Operation, Operation]:
    """The loads whose runs in all earlier trips of a loop `store` waits for, each with that loop.

    A stream that the loop carries has passed through every one of those trips.
    """
    found: dict[Operation, Operation] = {}
    for loop, position in filter(None, map(_stream_carrier, _sources(list(store.operands)))):
        trip = _sources([terminator_of(loop.body.block).operands[position]])
        if carried_by(loop)[position] in trip:
            found |= dict.fromkeys(_loads_of(trip), loop)
    return found


def _loads_of(values: Iterable[SSAValue]) -> set[ascv.AccessOperation]:
    owners = (value.owner for value in values)
    return {op for op in owners if isinstance(op, ascv.AccessOperation) and not op.is_store}
