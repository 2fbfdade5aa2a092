"""`sve-hint-cache`: sector tags and software prefetch for what streams through L1.

    for k:                             %stream = sve.tag %b tag 65
      sve.ld1 %b + 192 k         ->    for k:
      sve.ld1r %small + 32 k             sve.prefetch l1 load %stream + 192 (k + 12)
                                         sve.ld1 %stream + 192 k
                                         sve.ld1r %small + 32 k

What L1 can keep stays in sector 0. The tags are those of Fujitsu's own DGEMM kernel. How many ways
a sector has is in system registers, which are left to the system.
"""

from dataclasses import dataclass

from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.indices import Indices
from ...analysis.structure import ops_in
from ...dialects import sve
from ...dialects.diagnostics import remark
from ...dialects.memory import name_of
from ...passes.base import FunctionPass, check_range
from ...passes.emitter import Emitter, insert_before
from ...targets.a64fx import A64FX, VECTOR_BYTES
from .microkernel_shape import LOOP_INSTRUCTIONS
from .streams import Stream, is_kept, most_trips, streams_of

READ_SECTOR, WRITTEN_SECTOR = 1, 2
NO_L1_HARDWARE_PREFETCH = 1 << 6
"""Bit 62 of the address, by Fujitsu's specification of the HPC extension (1.3.2)."""

_LINE_BYTES = A64FX.l1.line_bytes
_MOST_LINES = A64FX.l1.size_bytes // A64FX.l1.ways // _LINE_BYTES
"""One way."""
_LEAST_LEADS = 4
"""A loop must last so many times the lead. Else too much is missed at first, and wasted at last."""


def _is_innermost(loop: scf.ForOp) -> bool:
    return not any(isinstance(op, scf.ForOp) for op in loop.body.walk())


def _spare_slots(loop: scf.ForOp, pointers: int) -> int | None:
    """How many more instructions are decoded while the vector pipes work, if those set the pace."""
    ops = [op for op in loop.body.block.ops if not isinstance(op, sve.ReinterpretOp)]
    arithmetic = sum(isinstance(op, sve.ComputeOperation) for op in ops)
    instructions = sum(isinstance(op, sve.Instruction) for op in ops) + pointers + LOOP_INSTRUCTIONS
    spare = arithmetic * A64FX.dispatch_width // A64FX.vector_pipes - instructions
    return spare if spare >= 0 else None


def _after_definition(buffer: SSAValue) -> Operation:
    after = buffer.owner.first_op if isinstance(buffer.owner, Block) else buffer.owner.next_op
    assert after is not None
    return after


@dataclass(frozen=True)
class HintCachePass(FunctionPass):
    name = "sve-hint-cache"

    tags: bool = False
    """Whether streams that are read go to sector 1, and those that are written to sector 2."""
    prefetch: int = 0
    """How many cache lines ahead to prefetch. Fujitsu's kernel takes 9."""

    def __post_init__(self) -> None:
        check_range("prefetch", self.prefetch, 0, _MOST_LINES)

    def _lead_trips(self, indices: Indices, stream: Stream) -> int:
        """0 leaves it to the hardware, as for less than half a vector in a trip."""
        if not self.prefetch or stream.span_bytes < VECTOR_BYTES // 2:
            return 0
        lead = 1
        if _is_innermost(stream.loop):
            lead = -(-self.prefetch * _LINE_BYTES // stream.span_bytes)
        most = most_trips(indices, stream)
        return lead if most is None or most >= _LEAST_LEADS * lead else 0

    def _hint(
        self, emitter: Emitter, loop: scf.ForOp, tagged: dict[tuple[SSAValue, int], SSAValue]
    ) -> int:
        """Gives the number of streams that got a hint."""
        indices, is_innermost, count = emitter.indices, _is_innermost(loop), 0
        streams = streams_of(indices, loop)
        spare = _spare_slots(loop, len(streams)) if is_innermost else None
        for stream in (each for each in streams if not is_kept(indices, each)):
            buffer, lead = stream.buffer, self._lead_trips(indices, stream)
            lines = range(0, stream.span_bytes if lead else 0, _LINE_BYTES)
            if spare is not None:
                lines = lines if len(lines) <= spare else range(0)
                spare -= len(lines)
            if self.tags:
                tag = WRITTEN_SECTOR if stream.is_written else READ_SECTOR
                tag |= NO_L1_HARDWARE_PREFETCH if lines and is_innermost else 0
                if (buffer, tag) not in tagged:
                    op = sve.TagOp.of([buffer], buffer.type, tag=tag)
                    name = f"{name_of(buffer).lstrip('0123456789') or 'buffer'}_tagged"
                    tagged[buffer, tag] = insert_before(_after_definition(buffer), op, name).result
                buffer = tagged[buffer, tag]
                for access in stream.accesses:
                    access.operands[access.SIGNATURE.index("m")] = buffer
            # The loops within would push out of L1 what an outer loop fetched for its next trip.
            cache, purpose = (
                "l1" if is_innermost else "l2",
                "store" if stream.is_written else "load",
            )
            first = next(op for op in loop.body.block.ops if op in stream.accesses)
            for past_bytes in lines:
                ahead = stream.offset_bytes + stream.stride_bytes * lead + past_bytes
                operands = [buffer, emitter.index(ahead, first)]
                insert_before(first, sve.PrefetchOp.of(operands, cache=cache, purpose=purpose))
            count += self.tags or bool(lines)
        return count

    def rewrite(self, function: func.FuncOp) -> bool:
        if not (self.tags or self.prefetch):
            return False
        if hints := ops_in(function, sve.TagOp, sve.PrefetchOp):
            remark(hints[0], self.name, "no hints are added, since the function has some")
            return False
        emitter, tagged = Emitter(Indices(function)), dict[tuple[SSAValue, int], SSAValue]()
        if not (count := sum(self._hint(emitter, x, tagged) for x in ops_in(function, scf.ForOp))):
            cause = "no loop streams vectors for long through more memory than L1 keeps"
            remark(function, self.name, f"no hints are added, since {cause}")
        return count > 0
