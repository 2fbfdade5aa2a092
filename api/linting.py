"""`lint`: what would make a kernel slow or crash on the chip."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from ..analysis.indices import Indices
from ..analysis.lint import lint_functions
from ..analysis.rows import RowFootprints
from ..analysis.structure import accesses_in, functions_in, vector_functions_in
from ..analysis.sve_lint import lint_sve_functions
from ..dialects.asc import BarrierOp
from ..dialects.ascv import SOURCE_LOOP_ATTR, ByteAccessOperation
from ..dialects.diagnostics import Diagnostic, Position
from ..dialects.sve import is_for_a64fx
from ..frontend.mlir import entry_function
from ..passes.insert_barriers import insert_barriers
from .compiling import Passes, Source, load, load_entry, module_around, parse_passes, run_passes


@dataclass(frozen=True)
class LintReport:
    findings: list[Diagnostic]
    remarks: list[Diagnostic]

    @property
    def ok(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


def _missing_barriers(root: Operation) -> Iterator[Diagnostic]:
    """Where instruction-level code needs one, junk lanes aside. This changes `root`."""
    present = {op for op in root.walk() if isinstance(op, BarrierOp)}
    for function in functions_in(root):
        for vf in vector_functions_in(function):
            if all(isinstance(op, ByteAccessOperation) for op in accesses_in(vf)):
                insert_barriers(RowFootprints(Indices(function, focus=vf), vf), vf)
    for op in root.walk():
        if isinstance(op, BarrierOp) and op not in present:
            message = (
                "accesses may race without `asc.barrier {} -> {}` here; run asc-insert-barriers"
            )
            yield Diagnostic.at(op, "warning", "missing-barrier", message.format(*op.kind))


def _source_loops(root: Operation) -> Iterator[Diagnostic]:
    for op in root.walk():
        if isinstance(cause := op.attributes.get(SOURCE_LOOP_ATTR), StringAttr):
            message = f"not a Hardware Loop: {cause.data}; write for (uint16_t i = 0; i < n; ++i)"
            yield Diagnostic.at(op, "warning", "loop-header", message)


def lint(source: Source, passes: Passes = "", entry: str | None = None) -> LintReport:
    """Lint every function, or only `entry`. The findings come in line order."""
    function = None if entry is None else load_entry(source, entry)
    given = load(source) if function is None else module_around(function)
    written = {(op.name, Position.of(op)) for op in given.walk()}
    compiled = run_passes(given, parse_passes(passes))
    module = compiled.module
    root = module if function is None else entry_function(module, function.sym_name.data)
    if is_for_a64fx(module):
        findings = list(lint_sve_functions(root, written))
    else:
        findings = [*lint_functions(root), *_source_loops(root), *_missing_barriers(root)]
    # Copies of one source op are reported once.
    return LintReport(
        sorted(dict.fromkeys(findings), key=lambda each: each.position.line), compiled.remarks
    )
