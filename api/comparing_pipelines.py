"""`compare`: check several pipelines on one source, and model their times over a sweep."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any, Literal

import numpy as np

from ..dialects.diagnostics import Diagnostic, InputError
from ..frontend.mlir import entry_function
from ..interpreter.engine import Statistics
from ..timing.core import DeadlockError
from ..timing.results import Timing
from ..timing.runs import MissingShapeError
from .checking import Case, Checker, CheckReport, Progress, sweep_cases
from .compiling import Compiled, Passes, Source, load_entry, module_around, parse_passes, run_passes
from .extents import ArgumentError
from .inputs import Inputs, Params
from .oracle import find_oracle
from .profiling import Profiler

MAX_CHECKED_US = 20
"""A case whose work takes longer than this at the chip's peaks is slow to interpret."""
TIE = 0.001
"""Times that differ by less than this share are equal."""


@dataclass(frozen=True)
class Contender:
    pipeline: str
    check: CheckReport | None
    """None if nothing was checked, and the timing model met no deadlock."""
    timings: list[Timing]
    """One for each case; none if the pipeline is wrong."""
    remarks: list[Diagnostic]

    @property
    def ok(self) -> bool:
        return self.check is None or self.check.ok


@dataclass(frozen=True)
class CompareReport:
    cases: list[Params]
    """Those that were timed."""
    checked: list[Params]
    """Those that were checked, which may be others."""
    contenders: list[Contender]

    @property
    def ok(self) -> bool:
        return all(each.ok for each in self.contenders)

    @property
    def timed(self) -> dict[int, Contender]:
        """The contenders that are not wrong, by their positions."""
        return {at: each for at, each in enumerate(self.contenders) if each.ok}

    def fastest(self, cases: Sequence[int] | None = None) -> list[int]:
        """The positions of those that tie for the least mean time, over these cases or all."""
        cases = range(len(self.cases)) if cases is None else cases
        cycles = {
            at: fmean(each.timings[case].cycles for case in cases)
            for at, each in self.timed.items()
        }
        return [at for at, own in cycles.items() if own <= min(cycles.values()) * (1 + TIE)]

    def speed_ups(self, position: int) -> list[float]:
        """For each case, over the first pipeline that is not wrong. No work counts as a cycle."""
        first = next(iter(self.timed.values()))
        pairs = zip(first.timings, self.contenders[position].timings, strict=True)
        return [max(base.cycles, 1) / max(own.cycles, 1) for base, own in pairs]

    def speed_up(self, position: int) -> float:
        return geometric_mean(self.speed_ups(position))


def is_small(timing: Timing, most_us: float | None = None) -> bool:
    most_us = MAX_CHECKED_US if most_us is None else most_us
    return all(limit.share * timing.time_us <= most_us for limit in timing.limits)


def _checkable(cases: list[Params], timings: list[list[Timing]], inputs: Inputs) -> list[Params]:
    """The small cases, or else the oracle's own default sizes."""
    small = [
        params
        for at, params in enumerate(cases)
        if not timings or any(is_small(each[at]) for each in timings)
    ]
    if small:
        return small
    others = [{k: v for k, v in params.items() if type(v) is not int} for params in cases]
    if inputs.oracle is not None and others[0] != cases[0]:
        with suppress(InputError):  # It may have no defaults.
            inputs.oracle.inputs(np.random.default_rng(inputs.seed), others[0])
            return list({repr(params): params for params in others}.values())
    message = (
        "these sizes are too large for the interpreter to check; "
        "give smaller ones with --check NAME=VALUE, or use --no-check"
    )
    raise InputError(None, message)


@contextmanager
def _naming(pipeline: str) -> Generator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(error.position, f"with -p {pipeline!r}: {error.message}") from None


def _timed(profiler: Profiler, cases: Iterable[Params]) -> list[Timing] | Case:
    """The times, or the first case that deadlocks."""
    timings: list[Timing] = []
    for params in cases:
        try:
            timings.append(profiler.time(params))
        except DeadlockError as error:
            return Case(params, [error.finding], 0.0, Statistics({}, 0, 0, 0, 0))
    return timings


def compare(
    source: Source,
    pipelines: Sequence[Passes],
    sweep: Mapping[str, Sequence[Any]] | None = None,
    *,
    names: Sequence[str] | None = None,
    check: Mapping[str, Sequence[Any]] | bool = True,
    oracle: str | Path | Literal[False] | None = None,
    arguments: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    entry: str | None = None,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    progress: Progress = iter,
) -> CompareReport:
    """Compile each pipeline once, check it as `api.check` does, and time each case of `sweep`.

    By default the cases that are small enough are checked. As a sweep, `check` gives values that
    replace those of `sweep` for the check. With `check=False` nothing is checked.
    `names` are what to call the pipelines, by default their text.
    """
    if isinstance(pipelines, str) or not pipelines:
        raise InputError(None, "give a list of pipelines to compare: -p once for each")
    sweep, parsed = dict(sweep or {}), list(map(parse_passes, pipelines))
    names = names or [
        given if isinstance(given, str) else ",".join(map(str, given)) for given in pipelines
    ]
    cases, function = sweep_cases(sweep), load_entry(source, entry)
    checked = [] if isinstance(check, bool) else sweep_cases(sweep | dict(check))
    inputs = Inputs(find_oracle(source, oracle), arguments or {}, shapes or {}, seed)
    checkers = [Checker(function, inputs, bool(passes), rtol, atol) for passes in parsed]

    compiled, timings = list[Compiled](), list[list[Timing] | Case | InputError]()
    for name, passes in zip(names, parsed, strict=True):
        with _naming(name):
            compiled.append(run_passes(module_around(function).clone(), passes))
        try:
            own = entry_function(compiled[-1].module, function.sym_name.data)
            profiler = Profiler(own, inputs.oracle, arguments, shapes, function)
            with np.errstate(all="ignore"):
                timings.append(_timed(profiler, progress(cases)))
        except (ArgumentError, MissingShapeError):
            raise
        except InputError as error:  # If the kernel is wrong, the check says so better.
            timings.append(error)
    if check is True:
        checked = _checkable(cases, [each for each in timings if isinstance(each, list)], inputs)

    contenders: list[Contender] = []
    for name, checker, result, times in zip(names, checkers, compiled, timings, strict=True):
        report = checker.report(result, progress(checked)) if checked else None
        if report is not None and not report.ok:
            times = []
        elif isinstance(times, Case):
            report = report or CheckReport([], "none", None, {}, {}, result.remarks)
            report, times = replace(report, cases=[*report.cases, times]), []
        elif isinstance(times, InputError):
            with _naming(name):
                raise times
        contenders.append(Contender(name, report, times, (report or result).remarks))
    return CompareReport(cases, checked, contenders)
