"""Reports as text and as JSON."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..api.checking import Case, CheckReport
from ..api.comparing import UNBOUNDED
from ..api.inputs import Params
from ..api.running import RunResult
from ..dialects.diagnostics import Diagnostic
from ..interpreter.arguments import shape_text
from ..interpreter.engine import Statistics

_FAILURES_SHOWN = 3
_RUNS_SHOWN = 12


def print_diagnostics(diagnostics: Iterable[Diagnostic], prefix: str = "") -> None:
    for diagnostic in diagnostics:
        print(replace(diagnostic, message=prefix + diagnostic.message), file=sys.stderr)


def params_json(params: Params) -> Params:
    """JSON has no infinity."""
    return {
        k: str(v) if isinstance(v, float) and not math.isfinite(v) else v for k, v in params.items()
    }


def finding_json(finding: Diagnostic) -> dict[str, Any]:
    line = finding.position.line
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "line": line,
        "message": finding.message,
    }


def _case_json(case: Case) -> dict[str, Any]:
    statistics = case.statistics
    return {
        "params": params_json(case.params),
        "ok": case.ok,
        "max_abs_error": case.max_abs_error,
        "vector_instructions": statistics.vector_instructions,
        "loop_instructions": statistics.loop_instructions,
        "bank_conflict_cycles": statistics.bank_conflict_cycles,
        "software_loops": statistics.software_loops,
        "copy_calls": statistics.copy_calls,
        "copy_bursts": statistics.copy_bursts,
        "findings": [finding_json(finding) for finding in case.findings],
    }


def print_json(document: Mapping[str, Any]) -> None:
    print(json.dumps(document, indent=1, allow_nan=False))


def check_json(report: CheckReport) -> dict[str, Any]:
    blame = report.blame
    return {
        "ok": report.ok,
        "reference": report.reference,
        "tolerances": {
            n: {"rtol": t.relative, "atol": t.absolute, "per_element": t.is_per_element}
            for n, t in report.tolerances.items()
        },
        "broken_by": blame and (blame.pass_name or "input"),
        "cases": [_case_json(case) for case in report.cases],
    }


def case_label(params: Params) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


def print_failures(report: CheckReport, prefix: str = "") -> None:
    failed = [case for case in report.cases if not case.ok][:_FAILURES_SHOWN]
    for case in failed or ([report.blame.case] if report.blame else []):
        label = f"{case_label(case.params)}: " if case.params else ""
        print_diagnostics(case.findings, prefix + label)


def case_list(cases: Sequence[Params]) -> str:
    """`n=1..28,33..60` for one integer parameter, and otherwise the first few cases."""
    if not cases[0]:
        return ""
    (name, *others), values = cases[0], [next(iter(case.values())) for case in cases]
    if others or not all(type(value) is int for value in values):
        parts, prefix, separator = list(map(case_label, cases)), "", "; "
    else:
        starts = [i for i, value in enumerate(values) if i == 0 or value != values[i - 1] + 1]
        runs = [
            (values[a], values[b - 1])
            for a, b in zip(starts, [*starts[1:], len(values)], strict=True)
        ]
        parts, prefix, separator = (
            [f"{a}..{b}" if a != b else str(a) for a, b in runs],
            f"{name}=",
            ",",
        )
    return (
        prefix
        + separator.join(parts[:_RUNS_SHOWN])
        + (" and more" if len(parts) > _RUNS_SHOWN else "")
    )


def _spread(values: Sequence[int]) -> str:
    if min(values) == max(values):
        return f"{values[0]:,}"
    return f"{min(values):,} to {max(values):,} (mean {sum(values) / len(values):,.1f})"


def _statistics_lines(statistics: Sequence[Statistics]) -> list[str]:
    instructions = [each.vector_instructions for each in statistics]
    conflicts = [each.bank_conflict_cycles for each in statistics]
    if not any(instructions):
        return []
    executed = f"vector instructions: {_spread(instructions)}"
    busiest = statistics[instructions.index(max(instructions))]
    if any(op.dialect_name() == "sve" for op in busiest.executions):
        return [executed]
    calls, bursts = [s.copy_calls for s in statistics], [s.copy_bursts for s in statistics]
    copies = f"DataCopy calls: {_spread(calls)}; bursts: {_spread(bursts)}"
    return [
        *([copies] if any(calls) else []),
        executed,
        f"bank-conflict cycles (modelled): {_spread(conflicts)}",
        f"Software Loops: {statistics[0].software_loops}",
    ]


def print_engines(statistics: Sequence[Statistics]) -> None:
    """A remark on each launch that ran, or on the function if it has none."""
    if not any(each.engines for each in statistics):
        cause = "nothing here can run natively; linalg needs a pipeline such as asc-compile"
        print(f"xasc: remark: all ran in the reference engine: {cause}", file=sys.stderr)
    for op in dict.fromkeys(op for each in statistics for op in each.engines):
        uses = [each.engines[op] for each in statistics if op in each.engines]
        ways = ("native", "replayed", "reference")
        text = ", ".join(f"{sum(getattr(use, way) for use in uses):,} {way}" for way in ways)
        if traced := sum(use.traced for use in uses):
            text += f"; {traced:,} repeated in the reference engine to trace poison"
        if gap := next((use.not_covered for use in uses if use.not_covered), None):
            text += f"; the native engine does not cover {gap}"
        print_diagnostics([Diagnostic.at(op, "remark", "engine", f"calls: {text}")])


def against_text(report: CheckReport) -> str:
    return {
        "oracle": f"against {report.oracle}",
        "uncompiled": "against the uncompiled file",
        "none": "with no oracle and no -p: only the sanitizer ran",
    }[report.reference]


def check_text(report: CheckReport, each_pass: bool) -> str:
    failed, count = [case.params for case in report.cases if not case.ok], len(report.cases)
    against = against_text(report)
    cases = f"{count:,} case{'s' if count > 1 else ''}"
    if failed:
        lines = [f"FAILED: {len(failed):,} of {cases}, {against}"]
        lines += [f"failing: {case_list(failed)}"] if failed[0] else []
    else:
        lines = [f"{'ok' if report.ok else 'FAILED midway, ok at the end'}: {cases}, {against}"]
    if (blame := report.blame) is not None:
        at = f" at {case_label(blame.case.params)}" if blame.case.params else ""
        if blame.pass_name is None:
            lines.append(f"the input is wrong{at} before any pass runs")
        else:
            lines.append(f"broken by pass {blame.position}, {blame.pass_name}{at}")
    elif each_pass:
        lines.append("right after every pass")
    if report.tolerances:
        error = max(case.max_abs_error for case in report.cases)
        poisoned = sum(case.poisoned for case in report.cases)
        left_out = f", apart from {poisoned:,} elements that have no value" if poisoned else ""
        lines.append(f"greatest error: {error:.3g}{left_out}")
    for name, tolerance in report.tolerances.items():
        seen, total = report.elements.get(name, (0, 0))
        relative, absolute = f"{tolerance.relative:.2g}", f"{tolerance.absolute:.2g}"
        most = f"at most {absolute}" if tolerance.absolute < UNBOUNDED else "and some with no limit"
        limit = (
            f"each with its own tolerance: typically {relative} relative, {most}"
            if tolerance.is_per_element
            else f"with tolerance {relative} relative + {absolute} absolute"
        )
        lines.append(f"{name}: {seen:,} of {total:,} elements compared, {limit}")
    passed = [case.statistics for case in report.cases if case.ok]
    return "\n".join(lines + _statistics_lines(passed))


def run_text(result: RunResult) -> str:
    lines: list[str] = []
    for name, values in result.outputs.items():
        if values.ndim == 0:
            lines.append(f"{name} = {values[()]!s}")
        else:
            shown = np.array2string(values, threshold=32, edgeitems=2, prefix="  ")
            lines.append(f"{name}: {shape_text(values.shape)} {values.dtype}\n  {shown}")
    return "\n".join(lines + _statistics_lines([result.statistics]))
