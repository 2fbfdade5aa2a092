"""The `qemu` engine: the C of `-t sve-c`, cross-compiled and run in an emulated A64FX."""

import os
import signal
import struct
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, NoReturn
from weakref import finalize

import numpy as np
from xdsl.dialects import func

from ..dialects import sve
from ..dialects.diagnostics import InputError
from ..dialects.memory import is_buffer, name_of
from ..interpreter.buffers import BufferMaker
from ..interpreter.engine import Engine
from ..interpreter.machine import Machine
from ..interpreter.memory import MAX_BUFFER_BYTES, Buffer, gather
from ..interpreter.numerics import Array
from ..interpreter.scalar_semantics import required_dtype
from ..lowering.sve import toolchain
from ..lowering.sve.c_pipe import CRASHED, TOO_LARGE, piped_main
from ..lowering.sve.c_program import Parameter
from ..lowering.sve.c_target import Unit
from .compiling import module_around

_OPENMP = {"OMP_NUM_THREADS": "4", "OMP_WAIT_POLICY": "passive"}
"""Unless the user has set them."""
_FIRST_FILL, _SECOND_FILL = 0xFF, 0x00
"""What is unwritten starts as the first, which is NaN. If some stays so, a second run decides."""


class _Executable:
    """An open file with no name, so that nothing is left behind however the process ends."""

    def __init__(self, text: str, extra_flags: Sequence[str]):
        toolchain.require_tools(toolchain.QEMU)
        with TemporaryDirectory(prefix="xasc-") as folder:
            toolchain.compile_to_program(text, path := Path(folder, "kernel"), extra_flags)
            self._descriptor = os.open(path, os.O_RDONLY)
        finalize(self, os.close, self._descriptor)

    def run(self, blocks: Sequence[bytes]) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            toolchain.emulator_command(Path(f"/dev/fd/{self._descriptor}")),
            input=b"".join(
                part for each in blocks for part in (struct.pack("<q", len(each)), each)
            ),
            capture_output=True,
            pass_fds=[self._descriptor],
            env=_OPENMP | dict(os.environ),
            check=False,
        )


_built = lru_cache(maxsize=16)(_Executable)


def _blocks_in(stream: bytes) -> Iterator[Array]:
    start = 0
    while start < len(stream):
        (count,) = struct.unpack_from("<q", stream, start)
        yield np.frombuffer(stream, np.uint8, count, start + 8)
        start += 8 + count


class _Answer(NamedTuple):
    contents: dict[Parameter, Array]
    extents: dict[Parameter, list[int]]


def _bytes_of(buffer: Buffer, fill: int) -> Array:
    data, memory = buffer.memory.data[buffer.window], buffer.memory
    if not memory.has_poison(buffer.window):
        return data
    return np.where(memory.poison[buffer.window] != 0, np.uint8(fill), data)


def _number(each: Parameter, argument: Any) -> Array:
    if each.kind == "extent":
        return np.array(argument.shape[each.number], np.int64)
    if each.kind == "stride":
        return np.array(argument.stride(each.number), np.int64)
    return np.asarray(argument)


class Emulator(Engine):
    """It binds arguments and gathers outputs as the interpreter does, and has no sanitizer."""

    def __init__(self, function: func.FuncOp, sanitize: bool = True):
        """All that is left of `sanitize` is the finding for a result that is not all written."""
        unit = Unit(module_around(function), function.sym_name.data, name="Kernel")
        (self._program,), (code,) = unit.programs, unit.codes
        self._checks = code.checks
        source = unit.source(piped_main(self._program, MAX_BUFFER_BYTES))
        self._executable = _built(source.text, source.extra_flags)
        super().__init__(function, sanitize, "reference")
        self._callable = self._emulate
        for each in filter(sve.open_layout, function.args):  # Even if the module names no chip.
            self.signature.buffers[name_of(each)].strided = sve.open_layout(each)
        kinds = (("scalar", "extent", "stride"), ("buffer",), ("result",))
        self._numbers, self._buffers, self._results = (
            [each for each in self._program.parameters if each.kind in own] for own in kinds
        )

    def _crash(self, machine: Machine, done: subprocess.CompletedProcess[bytes]) -> NoReturn:
        if done.returncode == -signal.SIGINT:
            raise KeyboardInterrupt
        if done.returncode == TOO_LARGE:
            limit = f"the engine's limit of {MAX_BUFFER_BYTES >> 20} MiB"
            raise InputError(self._program.end, f"a result takes more than {limit}")
        if done.returncode != CRASHED:
            cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            ending = f"ended with status {done.returncode}{cause and ': '}{cause}"
            raise InputError(self.function, f"{toolchain.QEMU} {ending}")
        number, array, byte = struct.unpack_from("<3q", done.stdout)
        message = f"the emulated kernel stopped with {signal.Signals(number).name}"
        arrays = dict(enumerate([*self._buffers, *self._results], 1 + len(self._numbers)))
        if array in arrays:
            message += f" at byte {byte:,} of %{arrays[array].name}, which is outside it"
        advice = "run it without --engine qemu, for the sanitizer to name the op"
        machine.fault(self.function, "crash", f"{message}; {advice}")

    def _answer(self, machine: Machine, values: Mapping[str, Any], fill: int) -> _Answer:
        numbers = (_number(each, values[name_of(each.value)]) for each in self._numbers)
        buffers = (_bytes_of(values[each.name], fill) for each in self._buffers)
        done = self._executable.run([bytes([fill]), *(x.tobytes() for x in (*numbers, *buffers))])
        if done.returncode:
            self._crash(machine, done)
        blocks = _blocks_in(done.stdout)
        if (status := next(blocks).view("<i8").item()) in self._checks:
            op, fault = self._checks[status]
            machine.fault(op, "assumption", f"the emulated kernel returned {status}: {fault}")
        if status:
            machine.fault(self.function, "out-of-memory", "the emulated kernel got no scratch")
        answer = _Answer({each: next(blocks) for each in self._buffers}, {})
        for each in self._results:
            answer.extents[each] = next(blocks).view("<i8").tolist()
            answer.contents[each] = next(blocks)
        return answer

    def _emulate(self, machine: Machine, *arguments: Any) -> list[Any]:
        values = dict(zip(self.signature.names, arguments, strict=True))
        first, second = self._answer(machine, values, _FIRST_FILL), None
        end, left = self._program.end, {x.value: values[x.name] for x in self._buffers}
        changes: list[tuple[Buffer, Array, Array]] = []
        for each, data in first.contents.items():
            if not is_buffer(each.value):
                left[each.value] = data.view(required_dtype(each.value.type, end))[0]
                continue
            if each.kind == "result":
                left[each.value] = BufferMaker(each.value, None, end).make(
                    machine, *first.extents[each]
                )
            buffer: Buffer = left[each.value]
            before, width = _bytes_of(buffer, _FIRST_FILL), buffer.dtype.itemsize
            if not (units := buffer.all_elements.ravel()).size:
                continue
            after = gather(data, units, width)
            is_written = (after != gather(before, units, width)).any(axis=-1)
            poison = buffer.memory.poison_of(units, width)
            if poison is not None and (poison.any(axis=-1) & ~is_written).any():
                second = second or self._answer(machine, values, _SECOND_FILL)
                again = gather(second.contents[each], units, width)
                is_written |= poison.any(axis=-1) & (again != _SECOND_FILL).any(axis=-1)
            changes.append((buffer, units[is_written], after[is_written]))
        for buffer, units, data in changes:  # Only now, since a second run needs the inputs.
            buffer.memory.write(units, buffer.dtype.itemsize, data, 0, machine.number_op(end))
        return [left[each] for each in end.operands]
