"""Writes the text of a mixed kernel at the instruction level, for the attention experiments."""

import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import count

LOWEST = -3.4028234663852886e38
REGISTER_BYTES, BLOCK_BYTES = 256, 32
_BYTES = {"f32": 4, "f16": 2, "bf16": 2}
_FOLDS = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "remui": operator.mod}


@dataclass(frozen=True)
class Index:
    """A run-time index. Arithmetic on it is written where the writer stands."""

    writer: "Writer"
    name: str

    def __add__(self, other: "Number") -> "Number":
        return self.writer.arith("addi", self, other) if other else self

    def __sub__(self, other: "Number") -> "Number":
        return self.writer.arith("subi", self, other) if other else self

    def __mul__(self, other: "Number") -> "Number":
        return self if other == 1 else self.writer.arith("muli", self, other)

    def __mod__(self, other: int) -> "Number":
        return 0 if other == 1 else self.writer.arith("remui", self, other)

    __radd__, __rmul__ = __add__, __mul__


Number = Index | int


@dataclass(frozen=True)
class Place:
    """A byte of a buffer. `place[i]` is the same byte of slot i."""

    buffer: str
    slot_bytes: int = 0
    offset: Number = 0

    def __add__(self, offset: Number) -> "Place":
        return Place(self.buffer, self.slot_bytes, self.offset + offset)

    def __getitem__(self, slot: Number) -> "Place":
        return self + slot * self.slot_bytes


class Writer:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._constants: dict[str, str] = {}
        self._numbers = count()
        self._depth = 1
        self._free_from: dict[str, int] = {}

    def function(self, name: str, arguments: dict[str, str]) -> str:
        """All that has been written, as a function."""
        signature = ", ".join(f"%{argument}: {kind}" for argument, kind in arguments.items())
        constants = [f"  {v} = arith.constant {text}" for text, v in self._constants.items()]
        lines = [f"func.func @{name}({signature}) {{", *constants, *self._lines, "  func.return"]
        return "\n".join([*lines, "}\n"])

    def _name(self) -> str:
        return f"%{next(self._numbers)}"

    def _text(self, part: "str | Number | float | Place") -> str:
        match part:
            case str():
                return part
            case Index():
                return part.name
            case Place():
                return f"{part.buffer} + {self._text(part.offset)}"
            case int():
                return self._constants.setdefault(f"{part} : index", f"%c{part}")
            case _:
                bits = struct.pack(">f", part).hex()
                return self._constants.setdefault(f"0x{bits} : f32", f"%f{bits}")

    def op(self, *parts, **fields: Number) -> None:
        words = [*parts, *(word for field in fields.items() for word in field)]
        text = " ".join(map(self._text, words)).replace(" ,", ",")
        self._lines.append("  " * self._depth + text.rstrip())

    def value(self, *parts) -> str:
        self.op(name := self._name(), "=", *parts)
        return name

    def arith(self, name: str, a: Number, b: Number) -> Number:
        if isinstance(a, int) and isinstance(b, int):
            return (_FOLDS | {"minsi": min, "maxsi": max})[name](a, b)
        return Index(self, self.value(f"arith.{name}", a, ",", b, ": index"))

    @contextmanager
    def _region(self, *head) -> Iterator[None]:
        self.op(*head, "{")
        self._depth += 1
        yield
        self._depth -= 1
        self.op("}")

    @contextmanager
    def _counted(self, op: str, *rest) -> Iterator[Index]:
        with self._region(op, name := self._name(), *rest):
            yield Index(self, name)

    def launch(self, cores: int) -> AbstractContextManager[Index]:
        return self._counted("asc.launch cube", "to", cores)

    def vector_cores(self) -> AbstractContextManager[Index]:
        return self._counted("asc.vector_cores")

    def loop(self, trips: Number) -> AbstractContextManager[Index]:
        return self._counted("scf.for", "=", 0, "to", trips, "step", 1)

    def hardware_loop(self, trips: int) -> AbstractContextManager[Index]:
        return self._counted("ascv.loop", "to", trips)

    def vf(self) -> AbstractContextManager[None]:
        return self._region("asc.vf")

    def when(self, a: Number, relation: str, b: Number) -> AbstractContextManager[None]:
        """A branch, on a relation of `arith.cmpi`. With `ult`, it tests 0 <= a < b."""
        return self._region("scf.if", self.value("arith.cmpi", relation, ",", a, ",", b, ": index"))

    def either(self, j: Number, write: Callable[[bool], None]) -> None:
        """Runs what `write(True)` writes where j is 0, and what `write(False)` does elsewhere."""
        for relation in ("eq", "ne"):
            with self.when(j, relation, 0):
                write(relation == "eq")

    def alloc(self, space: str, element: str, slot_bytes: int, slots: int = 1) -> Place:
        """A buffer that follows the last one in its memory."""
        address = self._free_from.get(space, 0)
        self._free_from[space] = address + slot_bytes * slots
        kind = f"memref<{slot_bytes * slots // _BYTES[element]}x{element}, #asc.{space}>"
        return Place(self.value(f"asc.alloc at {address} :", kind), slot_bytes)

    # Flags. `pipes` is such as "mte2 -> mte1".

    def set(self, pipes: str, flag: Number) -> None:
        self.op("asc.set_cross_flag" if "->" not in pipes else "asc.set_flag", pipes, flag)

    def wait(self, pipes: str, flag: Number) -> None:
        """With one pipe in `pipes`, this and `set` deal with the other kind of core."""
        self.op("asc.wait_cross_flag" if "->" not in pipes else "asc.wait_flag", pipes, flag)

    def hand_over(self, pipes: str, flag: Number) -> None:
        self.set(pipes, flag)
        self.wait(pipes, flag)

    @contextmanager
    def free_slots(self, cube: dict[str, int], vector: dict[str, int]) -> Iterator[None]:
        """Sets the first so many flags of each kind, and takes them again at the end. A single
        pipe among the `vector` cores' tells the cube's `fix` that a slot in UB is free."""

        def each(act: Callable[[str, Number], None], flags: dict[str, int]) -> None:
            for pipes, slots in flags.items():
                for slot in range(slots):
                    act(pipes, slot)

        each(self.set, cube)
        if vector:
            with self.vector_cores():
                each(self.set, vector)
        yield
        each(self.wait, cube | {"fix": vector.get("v", 0)})
        if own := {pipes: slots for pipes, slots in vector.items() if pipes != "v"}:
            with self.vector_cores():
                each(self.wait, own)

    # Copies and products. Sizes are in elements of 16 bits, unless they say otherwise.

    def copy(self, source: Place, to: Place, length_bytes: int, bursts=1, src_gap=0, dst_gap=0):
        """The gaps are in blocks."""
        self.op(
            "asc.data_copy", source, "to", to,
            bursts=bursts, length=length_bytes // BLOCK_BYTES, src_gap=src_gap, dst_gap=dst_gap,
        )  # fmt: skip

    def to_l1(self, source: Place, to: Place, rows: int, columns: int) -> None:
        self.op(
            "asc.nd_to_nz", source, "to", to,
            rows=rows, columns=columns, src_pitch=columns, dst_pitch=rows,
        )  # fmt: skip

    def to_l0(self, source: Place, to: Place, height: int, k: range, other: int, transposed=False):
        """The part `k` of the summed axis of a matrix of `height` rows, in which that axis runs
        down if `transposed`. `other` is the extent of the axis that is not summed."""
        first, steps, across = k.start // 16, len(k) // 16, other // 16
        box = (first, 0, steps, across) if transposed else (0, first, across, steps)
        names = ("first_row", "first_column", "rows", "columns", "src_pitch", "dst_pitch")
        fields = zip(names, (*box, height // 16, across), strict=True)
        words = [word for field in fields for word in field]
        self.op("asc.load_data", source, "to", to, *words, "transposed" * transposed)

    def mmad(self, a: Place, b: Place, c: Place, m: int, n: int, k: int, adds=False) -> None:
        tail = ["accumulate", self._constants.setdefault("true", "%true")] if adds else []
        self.op("asc.mmad", a, ",", b, "to", c, "m", m, "n", n, "k", k, *tail)

    def fixpipe(self, source: Place, to: Place, rows: int, columns: int, split: str = "") -> None:
        pitch = columns // 2 if split == "dual_columns" else columns
        sizes = ("rows", rows, "columns", columns, "src_pitch", rows, "dst_pitch", pitch)
        self.op("asc.fixpipe", source, "to", to, *sizes, split)

    # Vector instructions

    def _listed(self, operands: Sequence) -> list:
        return [part for operand in operands for part in (",", operand)][1:]

    def lanes(self, name: str, *operands, element: str = "f32", then: str = "") -> str:
        kind = f": !ascv.reg<{element}>"
        return self.value(f"ascv.{name}", *self._listed(operands), then, kind)

    def two(self, name: str, *operands, tail: str = ": !ascv.reg<f32>") -> tuple[str, str]:
        """An instruction with two results."""
        first, second = self._name(), self._name()
        self.op(f"{first}, {second} = ascv.{name}", *self._listed(operands), tail)
        return first, second

    def mask(self, pattern: str = "b32 all") -> str:
        return self.value("ascv.create_mask", pattern)

    def first_lanes(self, total: int, trip: Number) -> str:
        """The mask for this trip of a loop over `total` lanes of 32 bits."""
        return self.two("update_mask b32", self.arith("subi", total, trip * 64), tail="")[0]

    def load(self, place: Place, mode: str = "") -> str:
        return self.lanes(f"load_align {mode}".strip(), place)

    def store(self, value: str, place: Place, mask: str, mode: str = "") -> None:
        self.op(f"ascv.store_align {mode}".strip(), value, ",", place, ",", mask)

    def store_blocks(self, value: str, place: Place, stride: int, mask: str) -> None:
        self.op("ascv.store_blocks", value, ",", place, "stride", stride, ",", mask)

    def carry(
        self, trips: int, start: Sequence[str], trip: Callable[[Index, list[str]], Sequence[str]]
    ) -> list[str]:
        """A Hardware Loop that carries registers."""
        results, carried = ([self._name() for _ in start] for _ in range(2))
        pairs = ", ".join(f"{name} = {first}" for name, first in zip(carried, start, strict=True))
        head = f"{', '.join(results)} = ascv.loop"
        with self._counted(head, "to", trips, f"iter_args({pairs})") as i:
            self.op("ascv.yield", ", ".join(trip(i, carried)))
        return results

    # Ascend C's calls on whole tensors, each of which is a vector function on this chip

    def fill(self, to: Place, number: float, elements: int) -> None:
        with self.vf():
            value = self.lanes("duplicate", number)
            with self.hardware_loop(elements // 64) as i:
                self.store(value, to + i * REGISTER_BYTES, self.first_lanes(elements, i))

    def narrow(self, source: Place, to: Place, elements: int, element: str, rounding: str) -> None:
        with self.vf(), self.hardware_loop(elements // 64) as i:
            mask = self.first_lanes(elements, i)
            wide = self.load(source + i * REGISTER_BYTES)
            value = self.lanes(f"cast {rounding}", wide, mask, element=element, then="sat")
            self.store(value, to + i * (REGISTER_BYTES // 2), mask, "pack")
