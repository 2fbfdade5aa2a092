"""The memory that an `sve` program shares with Python, and its registers as native code sees them.

The frame starts with `State` and `Frame`. Then come a slot for each vector, predicate and buffer,
and a record for each op that holds the addresses of its slots.
"""

from enum import IntEnum
from typing import NamedTuple

from ...dialects.layout import align_up
from ...targets.a64fx import VECTOR_BYTES
from ..values import POISON_DTYPE, UNTRACED
from .assembly import Value, constant
from .records import State
from .terms import WORD_BYTES, Code, Term

MOST_SCALARS, MOST_LOOPS = 128, 128
STAIN_BYTES = POISON_DTYPE.itemsize
STAINS_AT = 2 * VECTOR_BYTES
SLOT_BYTES = STAINS_AT + STAIN_BYTES * VECTOR_BYTES
SLOT_WORDS = SLOT_BYTES // WORD_BYTES
HAS_POISON = VECTOR_BYTES // WORD_BYTES
"""The word after a register's bits. If it is 0, its stains mean nothing. Or a scalar's poison."""
_MOST_ORIGINS = UNTRACED - 1


class Frame(IntEnum):
    CLEAN = align_up(State.END, SLOT_WORDS)
    """A slot of zeros."""
    JUNK = CLEAN + SLOT_WORDS
    """A slot of zeros that are poison."""
    SPARE = JUNK + SLOT_WORDS
    RECORD = SPARE + SLOT_WORDS
    """Where in the frame the op is that may give up, or that Python is to run."""
    ORIGINS, WATCHED, SANITIZES = range(RECORD + 1, RECORD + 4)
    """How often poison has come in, and the time at which to give up."""
    IS_SHARED, FIRST_TRIP, TRIP, STEP = range(RECORD + 4, RECORD + 8)
    """As in `Threads`."""
    SCALARS = RECORD + 8
    """The bits and the poison of each scalar operand of that op."""
    COUNTERS = SCALARS + 2 * MOST_SCALARS
    END = COUNTERS + MOST_LOOPS


class Record(IntEnum):
    WRITER, RESULT, OPERANDS = range(3)
    """Its access number; and slots, for the operands that are no scalars."""
    END = 8


class Span(IntEnum):
    """The slot of a buffer. Each address is that of its first byte's entry."""

    DATA, POISON, WRITERS, READS, WRITES, SIZE = range(6)
    """`READS` is 0 if no threads share it."""
    SERIAL = 6
    """By which Python knows it."""
    AXES = 7
    """For each, its extent and the address of its table of offsets."""


def first_bits(lane_bytes: int) -> int:
    """The bits of a predicate that count."""
    return sum(1 << bit for bit in range(0, VECTOR_BYTES, lane_bytes))


class Register(NamedTuple):
    address: Term

    @staticmethod
    def at(code: Code, word: Frame) -> "Register":
        return Register(code.state + word * WORD_BYTES)

    def lanes(self, lane_bytes: int) -> Value:
        count = VECTOR_BYTES // lane_bytes
        return self.address.code.read(self.address, f"i{8 * lane_bytes}", count).value

    @property
    def bits(self) -> Term:
        """Of a predicate."""
        return self.address[0]

    def is_full(self, lane_bytes: int) -> Term:
        return (self.bits & first_bits(lane_bytes)).equals(first_bits(lane_bytes))

    def active_bytes(self, lane_bytes: int) -> Term:
        firsts = self.bits & first_bits(lane_bytes)
        return (firsts * (2**lane_bytes - 1)).unpacked(VECTOR_BYTES)

    @property
    def has_poison(self) -> Term:
        return self.address[HAS_POISON]

    @property
    def stains_address(self) -> Term:
        clean = Register.at(self.address.code, Frame.CLEAN)
        return self.has_poison.differs(0).chooses(self.address, clean.address) + STAINS_AT

    @property
    def stains(self) -> Term:
        """The poison of each byte."""
        return self.address.code.read(self.stains_address, "i32", VECTOR_BYTES)

    def fill(self, bits: Value | Term) -> None:
        """With clean data."""
        self.address.code.write(self.address, bits)
        self.address[HAS_POISON] = 0

    def stain(self, stains: Term) -> None:
        self.address.code.write(self.address + STAINS_AT, stains)
        self.address[HAS_POISON] = stains.any().to("i64")

    def stain_all(self, poison: Term) -> None:
        with self.address.code.when(poison.differs(0), likely=False):
            self.address.code.write(self.address + STAINS_AT, poison.spread("i32", VECTOR_BYTES))
            self.address[HAS_POISON] = 1


class Operands:
    """The slots of the op whose record lies so far into the frame."""

    def __init__(self, code: Code, record: Term):
        self._code, self._record, self._words = code, record, code.state + record

    def __getitem__(self, position: int) -> Register:
        return Register(self._words[Record.OPERANDS + position])

    @property
    def result(self) -> Register:
        return Register(self._words[Record.RESULT])

    @property
    def writer(self) -> Term:
        return self._words[Record.WRITER]

    def note(self) -> None:
        self._code.state[Frame.RECORD] = self._record


def worst_of(stains: Term) -> Term:
    return stains.code.term(stains.code.intrinsic("vector.reduce.smax", stains.value)).to("i64")


def zeros(code: Code, element: str = "i32", lanes: int = VECTOR_BYTES) -> Term:
    return code.term(constant(0, element, lanes))


def new_poison(code: Code) -> Term:
    """As `Machine.new_poison` numbers it. The op must have been noted."""
    count = code.state[Frame.ORIGINS]
    code.require(count.differs(code.state[Frame.WATCHED]), count < _MOST_ORIGINS)
    code.state[Frame.ORIGINS] = count + 1
    return UNTRACED - 1 - count
