"""`compare`: check several pipelines on one source, and model their times over a sweep."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any, Literal

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from ..dialects.diagnostics import Diagnostic, InputError
from ..dialects.sve import is_for_a64fx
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
from .workers import Workers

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


@dataclass
class Timer:
    """Times what a pipeline made of `source`. Unlike a `Profiler`, it can be sent to a cluster."""

    source: func.FuncOp
    inputs: Inputs
    module: ModuleOp

    @cached_property
    def profiler(self) -> Profiler:
        own, inputs = entry_function(self.module, self.source.sym_name.data), self.inputs
        return Profiler(own, inputs.oracle, inputs.arguments, inputs.shapes, self.source)

    def time(self, params: Params) -> Timing:
        with np.errstate(all="ignore"):
            return self.profiler.time(params)

    def time_to_send(self, params: Params) -> Timing:
        """Vector calls explain themselves on demand, so they can't leave their process."""
        return replace(self.time(params), vector_calls=())


@dataclass
class _VectorCalls(Sequence[Any]):
    """Those of a case that a worker timed, modelled again if they are asked for."""

    timer: Timer
    params: Params

    @cached_property
    def _calls(self) -> Sequence[Any]:
        return self.timer.time(self.params).vector_calls

    def __len__(self) -> int:
        return len(self._calls)

    def __getitem__(self, at: Any) -> Any:
        return self._calls[at]


def _timed(
    timer: Timer, cases: list[Params], workers: Workers, progress: Progress
) -> list[Timing] | Case:
    """The times, or the first case that deadlocks."""
    timings: list[Timing] = []
    work = timer.time if workers.is_alone else timer.time_to_send
    with closing(workers.map(work, cases, timer.module)) as results:
        for params in progress(cases):
            try:
                timing = next(results)
            except DeadlockError as error:
                return Case(params, [error.finding], 0.0, Statistics({}, 0, 0, 0, 0))
            calls = timing.vector_calls if workers.is_alone else _VectorCalls(timer, params)
            timings.append(replace(timing, vector_calls=calls))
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
    jobs: int = 1,
    scheduler: str | None = None,
) -> CompareReport:
    """Compile each pipeline once, check it as `api.check` does, and time each case of `sweep`.

    By default the cases that are small enough are checked. As a sweep, `check` gives values that
    replace those of `sweep` for the check. With `check=False` nothing is checked.
    `names` are what to call the pipelines, by default their text.
    `jobs` and `scheduler` spread both the checks and the timings.
    """
    if isinstance(pipelines, str) or not pipelines:
        raise InputError(None, "give a list of pipelines to compare: -p once for each")
    workers = Workers(jobs, scheduler)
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
        if is_for_a64fx(compiled[-1].module) != is_for_a64fx(compiled[0].module):
            message = "one core of the A64FX and a whole Ascend chip can't be compared"
            raise InputError(None, f"with -p {name!r}: {message}")
        try:
            timer = Timer(function, inputs, compiled[-1].module)
            timings.append(_timed(timer, cases, workers, progress))
        except (ArgumentError, MissingShapeError):
            raise
        except InputError as error:  # If the kernel is wrong, the check says so better.
            timings.append(error)
    if check is True:
        checked = _checkable(cases, [each for each in timings if isinstance(each, list)], inputs)

    contenders: list[Contender] = []
    for name, checker, result, times in zip(names, checkers, compiled, timings, strict=True):
        report = checker.report(result, checked, workers, progress) if checked else None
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
