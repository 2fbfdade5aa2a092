"""What a worker sends back: results or an error, with IR named by its place in a shared module."""

import pickle
import traceback
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ..dialects.diagnostics import InputError


class WorkerError(Exception):
    """A worker or its cluster was lost, so there is no verdict. The commands exit with 3."""


def parts_of(module: ModuleOp) -> Iterator[Operation | Block | SSAValue]:
    """In an order that printing and parsing keep."""
    for op in module.walk():
        yield op
        yield from op.results
        for block in (block for region in op.regions for block in region.blocks):
            yield block
            yield from block.args


def _error(kind: type[Exception], arguments: tuple[Any, ...]) -> Exception:
    (error := kind.__new__(kind)).args = arguments
    return error


class Replies:
    def __init__(self, module: ModuleOp | None = None):
        self.module = module
        self._parts = [] if module is None else list(parts_of(module))
        self._places = {id(part): at for at, part in enumerate(self._parts)}

    def write(self, work: Callable[[Any], Any], batch: Iterable[Any]) -> bytes:
        """The results up to the first error, and that."""
        results, places = list[Any](), self._places

        class Writer(pickle.Pickler):
            def persistent_id(self, obj: Any) -> int | None:
                return places.get(id(obj))

            def reducer_override(self, obj: Any) -> Any:
                if isinstance(obj, InputError):  # Its constructor does not take its `args`.
                    return _error, (type(obj), obj.args), vars(obj)
                return NotImplemented

        def written(error: Exception | None) -> bytes:
            Writer(stream := BytesIO()).dump((results, error))
            return stream.getvalue()

        try:
            for item in batch:
                results.append(work(item))
            return written(None)
        except Exception as error:
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            try:
                self._loaded(reply := written(error))
            except Exception:
                results.clear()
                return written(RuntimeError(f"{type(error).__name__}: {error}"))
            return reply

    def _loaded(self, reply: bytes) -> tuple[list[Any], Exception | None]:
        parts = self._parts

        class Reader(pickle.Unpickler):
            def persistent_load(self, pid: int) -> Any:
                return parts[pid]

        return Reader(BytesIO(reply)).load()

    def read(self, reply: bytes) -> Iterator[Any]:
        results, error = self._loaded(reply)
        yield from results
        if error is not None:
            raise error
