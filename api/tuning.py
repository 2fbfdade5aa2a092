"""`tune`: search a pipeline's options with the timing model, and check the winner."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from ..dialects.diagnostics import InputError
from ..timing.results import Timing
from ..timing.sve_results import BLOCKING_CAVEAT, SveTiming
from .checking import Checker, CheckReport, sweep_cases
from .comparing_pipelines import TIE, Timer
from .compiling import Passes, Source, load_entry, module_around, run_passes
from .inputs import Inputs, Params
from .oracle import find_oracle
from .plugins import with_plugins
from .tuning_checks import affordable
from .tuning_search import Search, best_of
from .tuning_space import DEFAULTS, Point, Space
from .tuning_trials import Refused, Timed, Trials
from .tuning_workers import working_ahead
from .workers import Workers

DEFAULT_BUDGET = 50
LEAST_DEFAULT_BUDGET = 16
_DEFAULT_BUDGET_OPS = 30_000
"""About a minute's worth on two cores. Unlike a time, it is the same on every machine."""
TRIES_PER_TIMED = 5
"""Candidates that are dropped or repeat a kernel are cheap, but not free."""
_MOST_WRONG_WINNERS = 4

Stop: TypeAlias = Literal["budget", "time", "exhausted", "interrupted"]


@dataclass(frozen=True)
class Candidate:
    pipeline: str
    cycles: float
    time_us: float


@dataclass(frozen=True)
class Dropped:
    """Candidates whose reasons differ only in numbers."""

    count: int
    reason: str
    example: str


@dataclass(frozen=True)
class Wrong:
    pipeline: str
    check: CheckReport
    causes: list[str]
    """Its options that are wrong on their own too. Candidates that set them so are not ranked."""


@dataclass(frozen=True)
class TuneReport:
    params: Params
    default: Candidate
    ranking: list[Candidate]
    """The winner, then the others by time, but for those that only add options to no effect.
    Empty if the default is wrong."""
    check: CheckReport | None
    """Of the winner. None if it was not checked."""
    wrong: list[Wrong]
    timed: int
    """How many different kernels were timed."""
    repeats: int
    """How many more candidates compiled to one of those."""
    dropped: list[Dropped]
    options: dict[str, tuple[Any, ...]]
    idle_options: list[str]
    """No value of these that was tried changed the kernel."""
    stop: Stop
    caveat: str = ""
    """What the model leaves out, if that bears on the ranking."""

    @property
    def ok(self) -> bool:
        return bool(self.ranking)

    @property
    def winner(self) -> Candidate | None:
        return self.ranking[0] if self.ranking else None


class TuneInterrupt(KeyboardInterrupt):
    """Ctrl-C, with the best so far, which is not checked."""

    def __init__(self, report: TuneReport):
        super().__init__()
        self.report = report


Progress: TypeAlias = Callable[[int, Candidate], None]
"""Told how many kernels have been timed, and the best so far."""


@dataclass
class _Tuning:
    space: Space
    trials: Trials
    search: Search
    params: Params
    caveat: str
    wrong: list[Wrong] = field(default_factory=list[Wrong])

    def __post_init__(self) -> None:
        self._timed = self.search.timed
        self._banned: list[Point] = []
        """A candidate that has all the options of one of these is taken to be wrong."""
        self._wrong_kernels: set[bytes] = set()

    def _candidate(self, point: Point) -> Candidate:
        timed = self._timed[point]
        return Candidate(self.space.text(point), timed.cycles, timed.time_us)

    def _kernel_count(self) -> int:
        return len({each.kernel for each in self._timed.values()})

    def _standing(self) -> dict[Point, Timed]:
        return {
            point: timed
            for point, timed in self._timed.items()
            if timed.kernel not in self._wrong_kernels
            and not any(banned <= point for banned in self._banned)
        }

    def explore(self, budget: int, deadline: float, workers: Workers, progress: Progress) -> Stop:
        search, most_tries = self.search, TRIES_PER_TIMED * max(budget, DEFAULT_BUDGET)
        with working_ahead(self.trials, workers, deadline) as ask:
            while True:
                progress(self._kernel_count(), self._candidate(best_of(self._timed)))
                if (left := budget - self._kernel_count()) <= 0:
                    return "budget"
                point = next(proposals := search.proposals(left), None)
                if point is None or len(search.outcomes) >= most_tries:
                    return "exhausted"
                if (outcome := ask(point, proposals)) is None:
                    return "time"
                search.tell(point, outcome)

    def _timed_too(self, point: Point) -> bool:
        if isinstance(outcome := self.trials.outcome(point), Timed):
            self._timed[point] = self.search.outcomes[point] = outcome
        return point in self._timed

    def verify(self, check: Callable[[Point], CheckReport]) -> CheckReport | None:
        """The check of the best candidate that is right, if there is one."""
        while not (report := check(point := best_of(self._standing()))).ok:
            if not (default := check(DEFAULTS)).ok:
                self.wrong.append(Wrong(self.space.text(DEFAULTS), default, []))
                self._banned.append(DEFAULTS)
                return None
            # The search has built on what is wrong, so the runners-up are likely to share it.
            alone = [frozenset([change]) for change in sorted(point)]
            causes = [each for each in alone if self._timed_too(each) and not check(each).ok]
            self._banned += causes
            self._wrong_kernels.add(self._timed[point].kernel)
            self._wrong_kernels.discard(self._timed[DEFAULTS].kernel)
            names = [self.space.label(at) for each in causes for at, _ in each]
            self.wrong.append(Wrong(self.space.text(point), report, names))
            self._timed_too(point.difference(*causes))
            if len(self.wrong) == _MOST_WRONG_WINNERS:
                self._banned += filter(None, self._timed)
        return report

    def _ranking(self) -> list[Candidate]:
        standing, ranking = self._standing(), list[Candidate]()
        while standing:
            ranking.append(self._candidate(best := best_of(standing)))
            own = standing[best]
            standing = {
                point: each
                for point, each in standing.items()
                if each.kernel != own.kernel
                and not (best <= point and abs(each.cycles - own.cycles) <= own.cycles * TIE)
            }
        return ranking

    def _dropped(self) -> Iterable[Dropped]:
        groups = defaultdict[str, list[tuple[str, Point]]](list)
        for point, outcome in self.search.outcomes.items():
            if isinstance(outcome, Refused):
                groups[re.sub(r"\b\d[\d,]*", "", outcome.reason)].append((outcome.reason, point))
        for group in sorted(groups.values(), key=len, reverse=True):
            yield Dropped(len(group), group[0][0], self.space.text(group[0][1]))

    def report(self, stop: Stop, check: CheckReport | None) -> TuneReport:
        space = self.space
        return TuneReport(
            params=self.params,
            default=self._candidate(DEFAULTS),
            ranking=self._ranking(),
            check=check,
            wrong=self.wrong,
            timed=self._kernel_count(),
            repeats=len(self._timed) - self._kernel_count(),
            dropped=list(self._dropped()),
            options={space.label(at): each.values for at, each in enumerate(space.options)},
            idle_options=list(map(space.label, self.search.idle_options)),
            stop=stop,
            caveat=self.caveat,
        )


def _default_budget(compiled: ModuleOp) -> int:
    affordable_count = _DEFAULT_BUDGET_OPS // sum(1 for _ in compiled.walk())
    return max(min(affordable_count, DEFAULT_BUDGET), LEAST_DEFAULT_BUDGET)


def _time(source: func.FuncOp, inputs: Inputs, params: Params, compiled: ModuleOp) -> Timing:
    return Timer(source, inputs, compiled).time(params)


def _check_limits(budget: int | None, seconds: float | None) -> None:
    if budget is not None and budget < 1:
        raise InputError(None, f"the budget must be at least 1 kernel, not {budget}")
    if seconds is not None and not seconds > 0:
        raise InputError(None, f"the time limit must be above 0 seconds, not {seconds:g}")


def tune(
    source: Source,
    passes: Passes = "asc-compile",
    params: Mapping[str, Any] | None = None,
    *,
    budget: int | None = None,
    seconds: float | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    check: Mapping[str, Sequence[Any]] | bool = True,
    plugins: Iterable[str | Path] = (),
    oracle: str | Path | Literal[False] | None = None,
    arguments: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    entry: str | None = None,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    progress: Progress = lambda count, best: None,
    started: Callable[[int], object] = lambda budget: None,
) -> TuneReport:
    """Time up to `budget` different kernels for `params`, and check the fastest.

    The default budget is smaller for a long kernel, and `started` is told what it is.
    The options that `passes` give stay fixed. The result depends on `seed`, and not on the workers.
    `check` is as in `compare`. Ctrl-C raises `TuneInterrupt`, which holds a report.
    """
    _check_limits(budget, seconds)
    workers = Workers(jobs, scheduler)
    deadline, params = time.monotonic() + (seconds or math.inf), dict(params or {})
    space, function = Space(passes, with_plugins(plugins)), load_entry(source, entry)
    module = module_around(function)
    inputs = Inputs(find_oracle(source, oracle), arguments or {}, shapes or {}, seed)
    Checker(function, inputs, True, rtol, atol)  # It refuses bad options now, not in a minute.

    trials = Trials(space, module, partial(_time, function, inputs, params))
    try:
        default = Timer(function, inputs, compiled := trials.compile(DEFAULTS)[1]()).profiler
    except InputError as error:
        message = f"can't tune from -p {space.text(DEFAULTS)!r}: {error.message}"
        raise InputError(error.position, message) from None
    started(budget := budget or _default_budget(compiled))
    timing = default.time(params)
    search = Search(space, trials.time(DEFAULTS, timing), seed)
    caveat = BLOCKING_CAVEAT if isinstance(timing, SveTiming) else ""
    tuning = _Tuning(space, trials, search, params, caveat)
    if isinstance(check, bool):
        cases = [affordable(params, timing, default.time)] if check else []
    else:
        cases = sweep_cases({name: [value] for name, value in params.items()} | dict(check))
        default.workload(cases[0])  # A misspelt name shows here.

    @cache
    def checked(point: Point) -> CheckReport:
        compiled = run_passes(module.clone(), space.passes(point))
        return Checker(function, inputs, True, rtol, atol).report(compiled, cases, workers)

    try:
        stop = tuning.explore(budget, deadline, workers, progress)
        return tuning.report(stop, tuning.verify(checked) if cases else None)
    except KeyboardInterrupt:
        raise TuneInterrupt(tuning.report("interrupted", None)) from None
