"""Doing one piece of work for many items: here, in forked processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from threading import Thread
from types import ModuleType
from typing import Any, Protocol, TypeVar

from xdsl.dialects.builtin import ModuleOp

from ..dialects.diagnostics import InputError
from ..interpreter.plans import Spread
from .replies import Replies, WorkerError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_JOBS = 64
_BATCHES_PER_WORKER = 8
_MOST_ITEMS_PER_BATCH = 16


class Pool(Protocol):
    size: int
    """How many batches may be under way at once."""

    def __len__(self) -> int:
        """How many are."""
        ...

    def start(self, key: Hashable, batch: Sequence[Any]) -> None: ...

    def finished(self, seconds: float) -> dict[Any, bytes]:
        """Replies by key, as soon as there is one; perhaps none. Raises `WorkerError`."""
        ...


def _serve(pipe: Connection, work: Callable[[Any], Any], replies: Replies) -> None:
    """It ends with its parent, however that ends."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    Thread(target=watch, daemon=True).start()
    while True:
        pipe.send_bytes(replies.write(work, pipe.recv()))


class _Forks:
    """Each has a pipe of its own: `ProcessPoolExecutor` hangs if one dies while it replies."""

    def __init__(self, size: int):
        self.size = size
        self._processes: dict[Any, BaseProcess] = {}
        """By our end of their pipes."""
        self._busy: dict[Connection, Hashable] = {}

    def fork(self, work: Callable[[Any], Any], replies: Replies) -> None:
        context = multiprocessing.get_context("fork")
        # They inherit the mask, so Ctrl-C reaches only this process, and not before it knows them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for _ in range(self.size):
                ours, theirs = context.Pipe()
                with theirs:
                    process = context.Process(target=_serve, args=(theirs, work, replies))
                    process.start()
                self._processes[ours] = process
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def close(self) -> None:
        for process in self._processes.values():
            process.kill()
        for pipe, process in self._processes.items():
            process.join()
            pipe.close()

    @contextmanager
    def _talking(self, pipe: Connection) -> Generator[None]:
        try:
            yield
        except (EOFError, OSError):
            (process := self._processes[pipe]).join(1)
            status = process.exitcode or 0
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            advice = "; if memory ran out, use fewer --jobs" * (status == -signal.SIGKILL)
            raise WorkerError(f"a worker process died ({cause}){advice}") from None

    def __len__(self) -> int:
        return len(self._busy)

    def start(self, key: Hashable, batch: Sequence[Any]) -> None:
        pipe = next(each for each in self._processes if each not in self._busy)
        with self._talking(pipe):
            pipe.send(batch)
        self._busy[pipe] = key

    def finished(self, seconds: float) -> dict[Any, bytes]:
        ready, replies = wait(list(self._processes), seconds), dict[Any, bytes]()
        for pipe in (each for each in self._processes if each in ready):
            with self._talking(pipe):
                reply = pipe.recv_bytes()
            replies[self._busy.pop(pipe)] = reply
        return replies


@contextmanager
def _forked(size: int, work: Callable[[Any], Any], replies: Replies) -> Generator[Pool]:
    forks = _Forks(size)
    try:
        forks.fork(work, replies)
        yield forks
    finally:
        forks.close()


def _cluster() -> ModuleType:
    try:
        from . import cluster
    except ImportError as error:
        message = f"--scheduler needs Dask ({error}); install it with pip install 'xasc[dask]'"
        raise InputError(None, message) from None
    return cluster


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.jobs <= MAX_JOBS:
            raise InputError(None, f"jobs must be from 1 to {MAX_JOBS}, not {self.jobs}")
        if self.scheduler is not None:
            if self.jobs != 1:
                raise InputError(None, "give --jobs or --scheduler, not both")
            _cluster().probe(self.scheduler)  # Now, and not after a long compilation.

    @property
    def can_pool(self) -> bool:
        return self.scheduler is not None or "fork" in multiprocessing.get_all_start_methods()

    @property
    def is_alone(self) -> bool:
        return not self.can_pool or (self.jobs == 1 and self.scheduler is None)

    def pool(
        self, work: Callable[[Any], Any], replies: Replies, most: int = MAX_JOBS
    ) -> AbstractContextManager[Pool]:
        """A fork inherits `work`. A cluster is sent it, as `parcels.pack` says."""
        if self.scheduler is not None:
            return _cluster().pool(self.scheduler, work, replies)
        return _forked(min(self.jobs, most), work, replies)

    def for_cores(self, module: ModuleOp) -> Spread | None:
        """They share memory until they write, so only local processes will do."""
        is_local = self.scheduler is None and not self.is_alone
        return Spread(self.jobs, partial(self.map, module=module)) if is_local else None

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], module: ModuleOp
    ) -> Generator[Result]:
        """As the built-in, errors included; close it to end the workers.
        Results may refer to the ops, blocks and values of `module`."""
        if self.is_alone or (len(items) < 2 and self.scheduler is None):
            yield from map(work, items)
            return
        with self.pool(work, replies := Replies(module), len(items)) as pool:
            even_share = len(items) // (pool.size * _BATCHES_PER_WORKER)
            step = max(1, min(even_share, _MOST_ITEMS_PER_BATCH))
            done, sent = dict[int, bytes](), 0
            for first in range(0, len(items), step):
                while first not in done:
                    while sent < len(items) and len(pool) < pool.size:
                        pool.start(sent, items[sent : sent + step])
                        sent += step
                    done |= pool.finished(60)
                yield from replies.read(done.pop(first))


ALONE = Workers()
