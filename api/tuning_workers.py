"""Workers that go ahead on the candidates that the search is likely to ask for."""

import math
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeAlias

from .replies import Replies
from .tuning_space import Point
from .tuning_trials import Outcome, Trials
from .workers import Workers

Ask: TypeAlias = Callable[[Point, Iterable[Point]], Outcome | None]
"""The outcome of a candidate, given the likely next ones; None if the deadline comes first."""


@contextmanager
def working_ahead(trials: Trials, workers: Workers, deadline: float) -> Generator[Ask]:
    """One job needs no process, unless it may have to be cut short."""
    if not workers.can_pool or (workers.is_alone and deadline == math.inf):
        yield lambda point, _: trials.outcome(point) if time.monotonic() < deadline else None
        return
    replies, started, done = Replies(), set[Point](), dict[Point, bytes]()

    def ask(point: Point, likely: Iterable[Point]) -> Outcome | None:
        waiting = (each for each in chain([point], likely) if each not in started)
        while (seconds := deadline - time.monotonic()) > 0:
            for each in islice(waiting, pool.size - len(pool)):
                pool.start(each, [each])
                started.add(each)
            if point in done:
                return next(replies.read(done[point]))
            done.update(pool.finished(min(seconds, 60)))
        return None

    with workers.pool(trials.outcome, replies) as pool:
        yield ask
