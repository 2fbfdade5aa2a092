"""What `check` reports: its cases, and the finding for an output that is wrong."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..analysis.structure import terminator_of
from ..dialects.diagnostics import Diagnostic
from ..interpreter.engine import Engine, Execution, Statistics, element_name, first_index
from ..interpreter.numerics import Array
from ..interpreter.values import UNWRITTEN
from .comparing import Tolerance, compare
from .inputs import Params


@dataclass(frozen=True)
class Case:
    params: Params
    findings: list[Diagnostic]
    max_abs_error: float
    statistics: Statistics
    poisoned: int = 0
    """How many of the elements to compare have no value, and so no part in the greatest error."""

    @property
    def ok(self) -> bool:
        return not self.findings


@dataclass(frozen=True)
class Blame:
    """The first stage of a pipeline at which a case fails."""

    pass_name: str | None
    """None if the input fails already."""
    position: int
    case: Case


@dataclass(frozen=True)
class CheckReport:
    cases: list[Case]
    reference: Literal["oracle", "uncompiled", "none"]
    """With `none`, only the sanitizer ran."""
    oracle: Path | None
    tolerances: dict[str, Tolerance]
    """For each output, the widest that any case used, or a summary if elements have their own."""
    elements: dict[str, tuple[int, int]]
    """For each output: how many elements were compared in all, and how many it had."""
    remarks: list[Diagnostic]
    """The passes' remarks, and warnings about the check itself."""
    blame: Blame | None = None

    @property
    def ok(self) -> bool:
        return self.blame is None and all(case.ok for case in self.cases)


@dataclass(frozen=True)
class Compared:
    """An output and its reference."""

    engine: Engine
    execution: Execution
    name: str
    want: Array
    compared: Array

    def beyond(self, bounds: Array) -> tuple[Array, float]:
        """Which elements are, and the greatest error. Poison has its own finding."""
        output, compared = self.execution.outputs[self.name], self.compared
        wrong, error = compare(output.values, self.want, compared & ~output.undefined, bounds)
        return wrong | (compared & (output.poison == UNWRITTEN)), error

    def finding(self, wrong: Array, rule: str, verdict: str) -> Diagnostic | None:
        """For the first wrong element."""
        if not wrong.any():
            return None

        def text(number: Any) -> str:
            return f"{number:.9g}" if isinstance(number, float) else str(number)

        name, index, output = self.name, first_index(wrong), self.execution.outputs[self.name]
        got = "never written" if output.undefined[index] else text(output.values[index].item())
        message = (
            f"{element_name(name, index)} is {got}, and should be {text(self.want[index].item())}; "
            f"{int(wrong.sum()):,} of {int(self.compared.sum()):,} elements are {verdict}"
        )
        end = terminator_of(self.engine.function.body.block)
        return Diagnostic.at(self.execution.writer_of(name, index) or end, "error", rule, message)

    def inconclusive(self, bounds: Array) -> Diagnostic | None:
        verdict = (
            "far off, and the source's error bounds are too wide to tell whether rounding "
            "explains that; if it does, give --rtol and --atol"
        )
        return self.finding(self.beyond(bounds)[0], "inconclusive", verdict)


def mismatch(
    engine: Engine,
    execution: Execution,
    name: str,
    want: Array,
    compared: Array,
    bounds: Array,
) -> tuple[Diagnostic | None, float]:
    """A finding for the first wrong element, and the greatest error."""
    output = Compared(engine, execution, name, want, compared)
    wrong, error = output.beyond(bounds)
    return output.finding(wrong, "mismatch", "wrong"), error
