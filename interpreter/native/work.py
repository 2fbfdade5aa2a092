"""What the native forms of the queued instructions share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation

from ...dialects import asc
from ...dialects.memory import is_buffer, memref_type
from ..fields import field_ranges
from .assembly import Value
from .moves import note_writer
from .pipes import Reach, begin_work, touch
from .records import Key, State, Window
from .terms import Code, Int, Term, routine

_LONGEST_FIELD = 2**40
"""No product of fields overflows below this."""


@dataclass(frozen=True)
class Like:
    """Stands for all ops that differ from this one only in their operands' values and layouts."""

    op: Any = field(compare=False)
    traits: tuple[Any, ...]

    @staticmethod
    def of(op: Operation) -> "Like":
        def kind(type_: MemRefType) -> tuple[Any, ...]:
            return type_.element_type, type_.memory_space

        types = (kind(memref_type(x)) if is_buffer(x) else x.type for x in op.operands)
        chip = asc.chip_of(op).name
        return Like(op, (op.name, chip, *op.properties.items(), *types, *op.result_types))


class Work:
    """One run of an instruction, on `pipe`, by the access number `writer`."""

    def __init__(self, code: Code, pipe: Term, writer: Term, second_ub: Term):
        self.code, self.pipe, self.writer, self.second_ub = code, pipe, writer, second_ub
        self.flags: Int = Key.LINGERS

    def check_fields(self, op: asc.CopyInstruction, values: Sequence[Term]) -> None:
        ranges = field_ranges(op, asc.chip_of(op), values)
        for value, (least, most) in zip(values, ranges, strict=False):
            self.code.require(value.is_within(least, min(most, _LONGEST_FIELD)))

    def count_copy(self, bursts: Term) -> None:
        self.code.state[State.COPY_CALLS] += 1
        self.code.state[State.COPY_BURSTS] += bursts

    def touch(self, *reaches: Reach) -> None:
        touch(self.code, self.pipe | self.flags, reaches)
        for memory, _, (first, *rest), times, apart in (x for x in reaches if x.is_store):
            with self.code.loop(times) as time:
                note_writer(self.code, memory, self.writer, first + time * apart, *rest)


Form = Callable[..., None]
"""Takes the work, the op and its operands: a `Window` for a buffer, and else a `Term`."""


def flattened(code: Code, operands: Sequence[Window | Value]) -> list[Term]:
    return [
        x for each in operands for x in (each if isinstance(each, Window) else [code.term(each)])
    ]


def regrouped(op: Operation, words: Sequence[Term]) -> list[Any]:
    """The inverse of `flattened`, for the operands of `op`."""
    left = iter(words)
    return [
        Window(next(left), next(left), next(left)) if is_buffer(each) else next(left)
        for each in op.operands
    ]


@routine
def perform(code: Code, *words: Term, form: Form, like: Like) -> None:
    work = Work(code, *words[:3])
    if "atomic" in like.op.properties:
        work.flags |= Key.ADDS
    begin_work(code, work.pipe)
    form(work, like.op, *regrouped(like.op, words[3:]))
