"""`xasc tune`: its progress bar, and its report as text and as JSON."""

import argparse
import os
import sys
from dataclasses import asdict, replace
from typing import Any

from tqdm import tqdm

from .. import api
from ..api.tuning import Candidate, TuneInterrupt, TuneReport
from ..dialects.diagnostics import InputError
from . import kernels, render, values
from .common import source_of
from .figures import counted, figure, table

_RUNNERS_UP = 4
_REASONS_SHOWN = 4
_MOST_DEFAULT_JOBS = 8
_STOPS = {
    "budget": "the budget is spent",
    "time": "the time is up",
    "exhausted": "no promising candidate is left",
    "interrupted": "interrupted",
}


def _speed_up(report: TuneReport, candidate: Candidate) -> float:
    return max(report.default.cycles, 1) / max(candidate.cycles, 1)


def _search_lines(report: TuneReport) -> list[str]:
    dropped = sum(each.count for each in report.dropped)
    lines = [
        f"timed {counted(report.timed, 'kernel')}; {_STOPS[report.stop]}",
        f"other candidates: {report.repeats:,} gave the same IR, {dropped:,} dropped",
    ]
    shown = report.dropped[:_REASONS_SHOWN]
    # A crash is no reason to leave unsaid, however rare.
    shown += [each for each in report.dropped[_REASONS_SHOWN:] if "internal error" in each.reason]
    lines += [f"{each.count:5} like {each.example}: {each.reason}" for each in shown]
    if rest := dropped - sum(each.count for each in shown):
        lines.append(f"{rest:5} for other reasons, which --json lists")
    if len(report.idle_options) == len(report.options):
        lines.append("nothing to tune: no option changes this kernel")
    elif report.idle_options:
        lines.append(f"no effect on this kernel: {', '.join(report.idle_options)}")
    for each in report.wrong:
        causes = f"; so is each with that {' or '.join(each.causes)}" if each.causes else ""
        lines.append(f"WRONG, and not ranked: {each.pipeline}{causes}")
    return lines + [report.caveat] * bool(report.caveat)


def _check_line(report: TuneReport) -> str:
    if report.check is None:
        return "the winner is NOT checked"
    cases = [case.params for case in report.check.cases]
    where = "the tuned sizes" if cases == [report.params] else render.case_list(cases)
    other = "" if report.params in cases else ", not at the tuned sizes"
    return f"the winner is correct at {where}{other}, {render.against_text(report.check)}"


def tune_text(report: TuneReport) -> str:
    lines = _search_lines(report)
    if (winner := report.winner) is None:
        return "\n".join([*lines, "FAILED: the kernel is wrong with the default options too"])
    ranked = [(str(rank), each) for rank, each in enumerate(report.ranking[: _RUNNERS_UP + 1], 1)]
    rows = [["", "modelled us", "cycles", "speed-up", "pipeline"]]
    for label, each in [*ranked, ("default", report.default)]:
        times = figure(each.time_us), f"{each.cycles:,.0f}", f"{_speed_up(report, each):.3f}"
        rows.append([label, *times, each.pipeline])
    return "\n".join([*lines, "", *table(rows, "<>>><"), "", _check_line(report), winner.pipeline])


def tune_json(report: TuneReport) -> dict[str, Any]:
    def entry(candidate: Candidate) -> dict[str, Any]:
        return asdict(candidate) | {"speed_up": _speed_up(report, candidate)}

    check = report.check
    return {
        "ok": report.ok,
        "modelled": True,
        "params": render.params_json(report.params),
        **(entry(report.winner) if report.winner else dict.fromkeys(entry(report.default))),
        "default": entry(report.default),
        "runners_up": list(map(entry, report.ranking[1:])),
        "reference": check and check.reference,
        "checked": [render.params_json(case.params) for case in check.cases] if check else [],
        "wrong": [
            {
                "pipeline": each.pipeline,
                "causes": each.causes,
                "findings": [render.finding_json(f) for c in each.check.cases for f in c.findings],
            }
            for each in report.wrong
        ],
        "timed": report.timed,
        "repeats": report.repeats,
        "dropped": list(map(asdict, report.dropped)),
        "options": report.options,
        "idle_options": report.idle_options,
        "stop": report.stop,
        **({"caveat": report.caveat} if report.caveat else {}),
    }


def _print(report: TuneReport, as_json: bool) -> None:
    render.print_diagnostics(report.check.remarks if report.check else [])
    for each in report.wrong:
        case = next(case for case in each.check.cases if not case.ok)
        severity = "warning" if report.ok else "error"
        findings = [replace(finding, severity=severity) for finding in case.findings]
        label = " ".join(filter(None, [each.pipeline, render.case_label(case.params)]))
        render.print_diagnostics(findings, f"{label}: ")
    if as_json:
        render.print_json(tune_json(report))
    else:
        print(tune_text(report))


def _default_jobs() -> int:
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cpus, _MOST_DEFAULT_JOBS)


def tune(options: argparse.Namespace) -> bool:
    if len(options.passes) > 1:
        raise InputError(None, "give -p once, with commas between the passes")
    sizes = values.by_name("--check", options.check, values.sweep)
    tqdm.monitor_interval = 0  # No thread, since the workers are forked.
    bar = tqdm(unit="kernel", leave=False, disable=None, miniters=0)

    def progress(count: int, best: Candidate) -> None:
        bar.set_postfix_str(f"best {figure(best.time_us)} us", refresh=False)
        bar.update(count - bar.n)

    try:
        with bar:
            report = api.tune(
                source_of(options.file, options),
                options.passes[0] if options.passes else "asc-compile",
                values.by_name("--set", options.set, values.parameter),
                budget=options.budget,
                seconds=options.seconds,
                **kernels.workers_of(options, _default_jobs()),
                check=sizes or not options.no_check,
                plugins=options.plugin,
                **kernels.inputs_of(options),
                seed=options.seed,
                rtol=options.rtol,
                atol=options.atol,
                progress=progress,
                started=bar.reset,
            )
    except TuneInterrupt as interrupt:
        _print(interrupt.report, options.json)
        raise
    _print(report, options.json)
    return report.ok
