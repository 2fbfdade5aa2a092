"""Processes that work ahead on the candidates that the search is likely to ask for."""

import math
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from threading import Thread
from typing import TypeAlias

from .tuning_space import Point
from .tuning_trials import Outcome, Trials

Ask: TypeAlias = Callable[[Point, Iterable[Point]], Outcome | None]
"""The outcome of a candidate, given the likely next ones; None if the deadline comes first."""

_inherited: list[Trials] = []


def _start_worker(trials: Trials, lifeline: int, parents_end: int) -> None:
    """It ends when the pipe closes, as it does however the parent ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.close(parents_end)
    Thread(target=lambda: os._exit(len(os.read(lifeline, 1))), daemon=True).start()
    _inherited.append(trials)


def _outcome(point: Point) -> Outcome:
    return _inherited[-1].outcome(point)


@contextmanager
def workers(trials: Trials, jobs: int, deadline: float) -> Generator[Ask]:
    """They are forked, since a plug-in or an oracle can't be sent to a new process. One job needs
    no process, unless it may have to be cut short."""
    if (jobs, deadline) == (1, math.inf) or "fork" not in multiprocessing.get_all_start_methods():
        yield lambda point, _: trials.outcome(point) if time.monotonic() < deadline else None
        return
    lifeline, futures = os.pipe(), dict[Point, Future[Outcome]]()
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (trials, *lifeline))

    def ask(point: Point, likely: Iterable[Point]) -> Outcome | None:
        if point not in futures:
            futures[point] = pool.submit(_outcome, point)
        waiting = (each for each in likely if each not in futures)
        while (seconds := deadline - time.monotonic()) > 0:
            idle = jobs - sum(not each.done() for each in futures.values())
            for each in islice(waiting, max(idle, 0)):
                futures[each] = pool.submit(_outcome, each)
            busy = [each for each in futures.values() if not each.done()]
            if futures[point].done():
                return futures[point].result()
            wait(busy, min(seconds, 3600), FIRST_COMPLETED)
        return None

    try:
        yield ask
    finally:
        for end in lifeline:
            os.close(end)
        pool.shutdown()
