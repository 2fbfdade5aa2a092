"""Messages that point at a source line: errors, findings and remarks."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation
from xdsl.utils.exceptions import DiagnosticException

Severity = Literal["error", "warning", "remark"]


@dataclass(frozen=True)
class Position:
    file: str
    line: int = 0
    column: int = 0

    @staticmethod
    def of(op: Operation) -> "Position":
        """Where `op` was written, or failing that the nearest op around it."""
        located: Operation | None = op
        while located is not None:
            if isinstance(at := located.location, FileLineColLoc):
                return Position(at.filename.data, at.line.data, at.column.data)
            located = located.parent_op()
        return Position("<unknown>")

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


_WRITTEN = "written_name"
_MADE_KINDS = {
    "asc.launch": "kernel",
    "scf.for": "loop",
    "asc.copy": "copy",
    "tensor.extract_slice": "slice",
    **dict.fromkeys(("tensor.collapse_shape", "tensor.expand_shape"), "reshape"),
}


def note_as_written(op: Operation) -> None:
    """Its location remembers its name, for the ops that passes make of it, which inherit that."""
    vars(op.location)[_WRITTEN] = op.name


def is_as_written(op: Operation) -> bool:
    return getattr(op.location, _WRITTEN, op.name) == op.name


def described(op: Operation) -> str:
    """For a message: by what the source has on its line, though a pass may have made it."""
    written = getattr(op.location, _WRITTEN, op.name)
    kind = None if is_as_written(op) else _MADE_KINDS.get(op.name)
    return f"the {kind} made for " * bool(kind) + f"{written} on line {Position.of(op).line}"


@dataclass(frozen=True)
class Diagnostic:
    position: Position
    severity: Severity
    rule: str
    message: str

    @staticmethod
    def at(op: Operation, severity: Severity, rule: str, message: str) -> "Diagnostic":
        return Diagnostic(Position.of(op), severity, rule, message)

    def __str__(self) -> str:
        summary, newline, details = self.message.partition("\n")
        return f"{self.position}: {self.severity}: {summary} [{self.rule}]{newline}{details}"


class InputError(DiagnosticException):
    """A file, option or argument that xasc can't accept. The commands exit with 2."""

    def __init__(self, where: Operation | Position | None, message: str):
        self.position = Position.of(where) if isinstance(where, Operation) else where
        self.message = message
        super().__init__(f"{self.position or 'xasc'}: error: {message}")


_collected: ContextVar[list[Diagnostic] | None] = ContextVar("remarks", default=None)
_printed = WeakKeyDictionary[object, list[Diagnostic]]()
"""By module. Copies of an op share its line, and one remark serves them all."""


def remark(op: Operation, pass_name: str, message: str) -> None:
    """Say why a pass left `op` alone: on standard error, unless remarks are being collected."""
    diagnostic = Diagnostic.at(op, "remark", pass_name, message)
    collected = _collected.get()
    said = _printed.setdefault(op.get_toplevel_object(), []) if collected is None else collected
    if diagnostic not in said:
        said.append(diagnostic)
        if collected is None:
            print(diagnostic, file=sys.stderr)


def kernel_error(finding: Diagnostic) -> None:
    """Stop, unless remarks are being collected: lint and the interpreter then find it anyway."""
    if _collected.get() is None:
        summary, newline, details = finding.message.partition("\n")
        raise InputError(finding.position, f"{summary} [{finding.rule}]{newline}{details}")


@contextmanager
def collect_remarks() -> Generator[list[Diagnostic]]:
    remarks: list[Diagnostic] = []
    token = _collected.set(remarks)
    try:
        yield remarks
    finally:
        _collected.reset(token)
