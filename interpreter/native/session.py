"""One call of a program: the arrays that native code works on, and what it did to the machine."""

import ctypes
from collections.abc import Sequence
from time import thread_time
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...targets.chips import BLOCK_BYTES, FRACTAL_ROWS, UNIT_FLAG_BYTES
from ..machine import Machine
from ..memory import Buffer, Memory, sparse_zeros
from ..numerics import Array
from ..plans import Spread
from ..values import Mark, PoisonScalar
from . import flags
from .assembly import NotCoveredError
from .program import Program
from .records import LAST_NUMBER, MOST_TABLES, State, Store, Table
from .requests import serve
from .scalars import scalar_dtype
from .spreading import run_apart
from .stamps import SPARE_BLOCKS

LEAST_SECONDS_TO_SPREAD = 0.5
"""Less is not worth forking, and sending the results back."""
_RUN = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 4)
"""It holds the interpreter's lock, and raises what a request has raised."""


class Session:
    def __init__(
        self,
        program: Program,
        machine: Machine,
        captured: Sequence[tuple[SSAValue, Any, bool]],
        is_launch: bool,
    ):
        """Each captured value comes with what it holds, and whether the program may write it."""
        self._program, self._machine, self._is_launch = program, machine, is_launch
        self._run, self._kept = _RUN(program.machine_code.address), list[Array]()
        self.records: dict[Memory, Array] = {}
        self.tables: dict[tuple[Memory, int], tuple[Array, Array]] = {}
        """By key: the entries of the blocks, and those of the bytes."""
        words = [
            self._record(machine.space(name), True) if name in program.used_spaces else 0
            for name in program.space_names
        ]
        for value, held, may_change in captured:
            if type(held) is PoisonScalar:
                raise NotCoveredError
            if isinstance(held, Buffer):
                words += self._window(held, may_change)
            else:
                words.append(
                    int.from_bytes(np.asarray(held, scalar_dtype(value)).tobytes(), "little")
                )
        self._parameters = self._address(np.array(words, np.uint64))
        self.state = np.zeros(State.END, np.int64)
        self._state_address = self._address(self.state)
        self._make_room()
        self.first_writers: list[int] = []
        """For each core: the access number of the program's first op that stores."""
        self._start_seconds = thread_time()

    def _address(self, array: Array) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def _record(self, memory: Memory, may_change: bool) -> int:
        if (record := self.records.get(memory)) is None:
            record = self.records[memory] = np.zeros(Store.END, np.int64)
            marks = memory.as_marks()
            record[[Store.DATA, Store.MARKS]] = self._address(memory.data), self._address(marks)
            record[[Store.SIZE, Store.TRACKED]] = len(memory.data), len(marks)
            record[Store.IS_SHARED] = (
                self._is_launch and memory not in self._machine.spaces.values()
            )
            record[Store.DOUBTS] = self._address(memory.doubts)
        record[Store.MAY_CHANGE] |= may_change
        return record.ctypes.data

    def _window(self, buffer: Buffer, may_change: bool) -> list[int]:
        memory, start, size = buffer.memory, buffer.start_bytes, buffer.size_bytes
        if not 0 <= start <= start + size <= min(len(memory.data), memory.tracked_bytes):
            raise NotCoveredError
        words = [self._record(memory, may_change), start, size]
        if memory.KEEPS_WRITERS:
            addresses = list(map(self._address, memory.block_writers()))
            self.records[memory][[Store.WRITERS, Store.BLOCK_WRITERS]] = addresses
        for extent, offsets in zip(buffer.shape, buffer.offsets, strict=True):
            words += (
                min(extent, len(offsets)),
                len(offsets),
                self._address(np.ascontiguousarray(offsets, np.int64)),
            )
        return words

    def _make_room(self) -> None:
        """Most of it is never touched, and so takes no memory."""
        program, spaces = self._program, self._machine.spaces

        def size_of(*names: str) -> int:
            return max((len(spaces[name].data) for name in names if name in spaces), default=0)

        ub_bytes = max(size_of("ub"), self._machine.chip.spaces["ub"].size_bytes)
        room = 2 * size_of("l0a", "l0b", "l0c") + FRACTAL_ROWS
        self.matrices = [np.empty(room) for _ in range(3)]
        self._block_runs = np.zeros(len(program.counted), np.int64)
        flag_count = program.signals.flag_count
        stretches = size_of("l0c") // UNIT_FLAG_BYTES
        blocks = ub_bytes // BLOCK_BYTES + SPARE_BLOCKS
        arrays = {
            State.BLOCK_RUNS: self._block_runs,
            State.FLAGS: np.zeros((flag_count, 2), np.int64),
            State.FLAG_RINGS: np.empty(flag_count * flags.RING_BYTES, np.uint8),
            State.UNIT_FLAGS: np.zeros(stretches * flags.ENTRY_BYTES, np.uint8),
            State.OPEN_LOADS: np.zeros((2 * len(program.open_loads), blocks), np.int32),
            State.SEEN: sparse_zeros(ub_bytes, np.int64),
            **dict(zip((State.LEFT, State.RIGHT, State.PRODUCT), self.matrices, strict=True)),
        }
        self.state[list(arrays)] = list(map(self._address, arrays.values()))
        self.state[[State.MATRIX_ROOM, State.UNIT_FLAG_COUNT]] = room, stretches
        self.state[[State.OPEN_PITCH, State.LOAD_CLOCK]] = 4 * blocks, 1

    def new_table(self, address: int, key: int) -> int:
        memory, record = next(
            each for each in self.records.items() if each[1].ctypes.data == address
        )
        if (count := record[Store.TABLE_COUNT]) == MOST_TABLES:
            return -1
        blocks = record[Store.TRACKED] // BLOCK_BYTES + SPARE_BLOCKS
        arrays = np.zeros(blocks, np.int32), sparse_zeros(blocks * BLOCK_BYTES, np.int32)
        table = record[Store.TABLES + count * Table.END :][: Table.END]
        table[:], self.tables[memory, key] = (key, 0, *map(self._address, arrays)), arrays
        record[Store.TABLE_COUNT] += 1
        return table.ctypes.data

    def _answer(self) -> None:
        self.state[State.ANSWER] = serve(self, self.state.item(State.REQUEST))

    def run(self, core: int) -> bool:
        """Whether the core ran to its end. If not, the memories are in no defined state."""
        state, answer = self.state, self._answer
        state[State.ASK], state[State.FIRST_WRITER] = id(answer), self.first_writers[core]
        return self._run(self._state_address, core, self._parameters) >= 0

    @property
    def work_started(self) -> int:
        """By the last core, waits apart."""
        return int(self.state[State.WORK])

    @property
    def rival(self) -> int | None:
        """The first of the cores that the last one may have raced with."""
        seniority = int(self.state[State.RIVAL])
        return LAST_NUMBER - seniority if seniority else None

    @property
    def changing_memories(self) -> list[Memory]:
        """Those of GM that the program may write."""
        fields = [Store.IS_SHARED, Store.MAY_CHANGE]
        return [memory for memory, record in self.records.items() if record[fields].all()]

    def spread(self, spread: Spread, cores: int) -> bool:
        """Whether other processes ran all cores but the first, whose time tells if that pays."""
        seconds = (thread_time() - self._start_seconds) * (cores - 1)
        is_worth_it = min(spread.jobs, cores - 1) > 1 and seconds >= LEAST_SECONDS_TO_SPREAD
        return is_worth_it and run_apart(self, spread, range(1, cores))

    def finish(self) -> None:
        """Hand the machine back to Python."""
        self.report(self.take_counts())
        for memory in self.records if not self._machine.sanitize else ():
            memory.as_marks()[:] = Mark.CLEAN

    def resume(self) -> None:
        for memory in self.records:
            memory.as_marks()
            memory.block_writers()

    def take_counts(self) -> Array:
        """Those of the state, and then the runs of each block, since the last time."""
        own = self.state[State.CONFLICT_CYCLES : State.COPY_BURSTS + 1]
        counts = np.concatenate((own, self._block_runs))
        own[:], self._block_runs[:] = 0, 0
        return counts

    def report(self, counts: Array) -> None:
        machine, (conflicts, calls, bursts, *runs) = self._machine, counts.tolist()
        machine.bank_conflict_cycles += conflicts
        machine.count_copy(bursts, calls)
        for block, count in zip(self._program.counted, runs, strict=True):
            if count:
                machine.block_runs[block] += count
