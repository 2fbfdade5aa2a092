"""Modelled cycles by source line, with the text of each line."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from xdsl.ir import Operation

from ..dialects.diagnostics import Position
from ..frontend.mlir import MAX_FILE_BYTES
from ..targets.chips import VECTOR_PIPE
from ..timing.results import Timing

_MOST_CHARACTERS = 240


def printable(text: str) -> str:
    """On one line, with nothing that a terminal would obey or an encoder refuse."""
    return "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    text: str


@dataclass(frozen=True)
class _File:
    name: str

    @cached_property
    def lines(self) -> list[bytes]:
        """None of a file that has gone: IR may name the Ascend C that it came from."""
        try:
            path = Path(self.name)
            is_source = path.is_file() and path.stat().st_size <= MAX_FILE_BYTES
            return path.read_bytes().splitlines() if is_source else []
        except (OSError, ValueError):
            return []


class Sources:
    """The files that ops come from. `main` is the one that the user named."""

    def __init__(self, main: str):
        self.main = main
        self._files: dict[str, _File] = {}
        self._lines: dict[Operation, Line] = {}

    def line_of(self, op: Operation) -> Line:
        if op not in self._lines:
            at = Position.of(op)
            lines = self._files.setdefault(at.file, _File(at.file)).lines
            text = b"".join(lines[at.line - 1 : at.line]).decode("utf-8-sig", "replace")
            self._lines[op] = Line(at.file, at.line, printable(text)[:_MOST_CHARACTERS])
        return self._lines[op]

    def place(self, line: Line) -> str:
        """`12`, or `other.h:12`."""
        prefix = "" if line.file == self.main else f"{printable(Path(line.file).name)}:"
        return f"{prefix}{line.number}"


@dataclass(frozen=True)
class LineCost:
    line: Line
    pipe: str
    cycles: float
    ops: list[str]
    """The names of the instructions that the line became, costliest first."""


def line_costs(timing: Timing, sources: Sources) -> list[LineCost]:
    """Costliest first. A vector function's time is shared out over the lines within it."""
    within = defaultdict[Operation, defaultdict[Operation, float]](lambda: defaultdict(float))
    for function, time, calls in timing.vector_calls:
        for op, cycles in time.op_cycles.items():
            within[function][op] += calls * cycles
    groups = defaultdict[tuple[Line, str], Counter[str]](Counter)
    for cost in timing.costs:
        weights = within.get(cost.op) if cost.pipe == VECTOR_PIPE else None
        weights = weights if weights and any(weights.values()) else {cost.op: 1.0}
        scale = cost.cycles / sum(weights.values())
        for op, weight in weights.items():
            groups[sources.line_of(op), cost.pipe].update({op.name: scale * weight})
    costs = [
        LineCost(line, pipe, ops.total(), [name for name, _ in ops.most_common()])
        for (line, pipe), ops in groups.items()
    ]
    return sorted((each for each in costs if each.cycles > 0), key=lambda each: -each.cycles)
