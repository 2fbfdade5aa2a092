"""`lint`: what would make a kernel slow or crash on the chip."""

from dataclasses import dataclass

from ..analysis.lint import lint_functions
from ..dialects.diagnostics import Diagnostic
from ..frontend.mlir import entry_function
from .compiling import Passes, Source, compile


@dataclass(frozen=True)
class LintReport:
    findings: list[Diagnostic]
    remarks: list[Diagnostic]

    @property
    def ok(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


def lint(source: Source, passes: Passes = "", entry: str | None = None) -> LintReport:
    """Lint every function, or only `entry`."""
    compiled = compile(source, passes)
    root = compiled.module if entry is None else entry_function(compiled.module, entry)
    return LintReport(lint_functions(root), compiled.remarks)
