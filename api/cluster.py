# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
"""A pool of workers on a Dask cluster. Only `--scheduler` imports this."""

import logging
import pickle
import time
from collections.abc import Callable, Generator, Hashable, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.metadata import version
from threading import Lock
from typing import Any

import distributed

from ..dialects.diagnostics import InputError
from ..frontend.parser import first_line
from .parcels import pack, unpack
from .replies import Replies, WorkerError

CONNECT_SECONDS = 5
NO_WORKER_SECONDS = 30
_POLL_SECONDS = 1
_BATCHES_PER_WORKER = 2
"""One waits at the worker while it does another."""

_one_at_a_time = Lock()
"""isl, and the redirection of an oracle's prints, are not for several threads."""
_unpacked = lru_cache(maxsize=1)(unpack)


def _reply(parcel: bytes, wanted_version: str, batch: bytes) -> bytes:
    if (own := version("xasc")) != wanted_version:
        raise WorkerError(f"it has xasc {own}, and this is {wanted_version}")
    with _one_at_a_time:
        try:
            work, module = _unpacked(parcel)
        except InputError as error:
            raise WorkerError(f"{error.position}: {error.message}") from None
        return Replies(module).write(work, pickle.loads(batch))


@contextmanager
def _connected(address: str) -> Generator[Any]:
    """Dask's own log would repeat our message, with tracebacks."""
    if not address.strip():
        raise InputError(None, "--scheduler needs an address, as in tcp://HOST:8786")
    level = (log := logging.getLogger("distributed.client")).level
    log.setLevel(logging.CRITICAL + 1)
    try:
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS)
        except Exception as error:  # Each transport has its own kinds.
            message = f"can't reach a Dask scheduler at {address}: {first_line(error)}"
            raise InputError(None, message) from None
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close()  # The scheduler then drops the batches that have not begun.
    finally:
        log.setLevel(level)


def probe(address: str) -> None:
    with _connected(address):
        pass


class _Cluster:
    def __init__(self, address: str, client: Any, parcel: bytes):
        self._address, self._client, self._version = address, client, version("xasc")
        self._futures: dict[Any, Hashable] = {}
        self._last_staffed, self.size = time.monotonic(), _BATCHES_PER_WORKER
        with self._talking():
            # As a task, so that the scheduler can send it again when a worker is lost.
            self._parcel = client.submit(bytes, parcel, pure=False)
            self._count_workers()

    @contextmanager
    def _talking(self) -> Generator[None]:
        try:
            yield
        except distributed.KilledWorker:
            raise WorkerError(f"workers of {self._address} died again and again") from None
        except CancelledError:
            raise WorkerError(
                f"the scheduler at {self._address} ended or dropped the work"
            ) from None
        except Exception as error:
            cause = first_line(error)
            raise WorkerError(f"the cluster at {self._address} failed: {cause}") from error

    def _count_workers(self) -> None:
        """Dask would wait for one for ever."""
        if self._client.status != "running":
            raise ConnectionError("the scheduler is gone")
        if count := len(self._client.nthreads()):
            self._last_staffed = time.monotonic()
            self.size = max(self.size, count * _BATCHES_PER_WORKER)
        elif time.monotonic() - self._last_staffed > NO_WORKER_SECONDS:
            raise TimeoutError(f"it has had no worker for {NO_WORKER_SECONDS} s")

    def __len__(self) -> int:
        return len(self._futures)

    def start(self, key: Hashable, batch: Sequence[Any]) -> None:
        arguments = self._parcel, self._version, pickle.dumps(batch)
        with self._talking():
            self._futures[self._client.submit(_reply, *arguments, pure=False)] = key

    def finished(self, seconds: float) -> dict[Any, bytes]:
        with self._talking():
            try:
                distributed.wait(
                    list(self._futures), min(seconds, _POLL_SECONDS), "FIRST_COMPLETED"
                )
            except TimeoutError:
                self._count_workers()
            replies: dict[Any, bytes] = {}
            for each in [each for each in self._futures if each.done()]:
                with suppress(TimeoutError):  # Its worker died with the reply, and it is done anew.
                    replies[self._futures[each]] = each.result(NO_WORKER_SECONDS)
                    del self._futures[each]
            return replies


@contextmanager
def pool(address: str, work: Callable[[Any], Any], replies: Replies) -> Generator[_Cluster]:
    parcel = pack((work, replies.module))
    with _connected(address) as client:
        yield _Cluster(address, client, parcel)
