"""The records that native code shares with Python. Each name is the number of a word."""

from enum import IntEnum, IntFlag
from typing import NamedTuple

from .terms import Term

MOST_PIPES = 16
CLOCK_BYTES = 4 * MOST_PIPES
"""A clock has an i32 for each pipe."""
MOST_TABLES = 64
LAST_NUMBER = 2**30 - 1


class State(IntEnum):
    """Of one call of a program."""

    ASK, REQUEST, ANSWER = range(3)
    """The Python function that serves a request, its number, and its result."""
    NUMBER = 3
    """Of the latest work, or of the latest stretch between the barriers of a vector function."""
    SENIORITY = 4
    """Of this core. Those that ran before it have more."""
    FIRST_WRITER = 5
    """The access number of the program's first op that stores."""
    STEPS, WORK, CONFLICT_CYCLES, COPY_CALLS, COPY_BURSTS = range(6, 11)
    BLOCK_RUNS, FLAGS, FLAG_RINGS, UNIT_FLAGS, OPEN_LOADS = range(11, 16)
    LEFT, RIGHT, PRODUCT, MATRIX_ROOM = range(16, 20)
    """Matrices of float64 for BLAS, and the elements that each has room for."""
    SEEN, SEEN_SERIAL, OPEN_PITCH, LOAD_CLOCK, LOAD_FENCE, UNIT_FLAG_COUNT = range(20, 26)
    RIVAL = 26
    """The seniority of the first core that the latest work may race with, or 0."""
    STARTED = 32
    CLOCKS = STARTED + CLOCK_BYTES // 8
    END = CLOCKS + MOST_PIPES * CLOCK_BYTES // 8


class Table(IntEnum):
    """The number of the last work of one kind that touched each byte of a memory."""

    KEY, LAST, BLOCKS, BYTES, END = range(5)


class Store(IntEnum):
    """One memory."""

    DATA, MARKS, WRITERS, DOUBTS, SIZE, TRACKED = range(6)
    """`WRITERS` is 0 if none are kept. `TRACKED` bytes have marks."""
    IS_SHARED, MAY_CHANGE = 6, 7
    READS, WRITES = 8, 9
    """The tables of the vector function that is running."""
    BLOCK_WRITERS, TABLE_COUNT, TABLES = range(10, 13)
    END = TABLES + MOST_TABLES * Table.END


class Key(IntFlag):
    """What kind of work a table is for. The low bits are its pipe."""

    PIPE = MOST_PIPES - 1
    LINGERS = MOST_PIPES
    ADDS = 2 * MOST_PIPES
    WRITES = 4 * MOST_PIPES
    OF_CORES = 8 * MOST_PIPES
    """It holds the seniority of the first core, and not the number of the last work.

    Work that has it in its own key is in no other table, and races only with other cores.
    """
    SCRATCH = 16 * MOST_PIPES
    LOGICAL, SCALAR = 32 * MOST_PIPES, 64 * MOST_PIPES
    """A vector function of logical accesses, and the scalar pipe. They keep program order."""


class Window(NamedTuple):
    """A buffer."""

    memory: Term
    start_bytes: Term
    size_bytes: Term

    @property
    def stop_bytes(self) -> Term:
        return self.start_bytes + self.size_bytes
