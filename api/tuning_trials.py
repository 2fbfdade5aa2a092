"""Compiling and timing candidates, with no step done twice."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass, fields
from io import StringIO
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.printer import Printer

from ..dialects.diagnostics import InputError
from ..frontend.mlir import new_context
from ..frontend.parser import first_line
from ..timing.results import Timing
from .compiling import apply_pass, with_checks
from .tuning_space import Point, Space

_MODULES_KEPT = 96

_Stage: TypeAlias = list[tuple[ModulePass, bool]]


@dataclass(frozen=True)
class Timed:
    kernel: bytes
    """A digest of the compiled IR."""
    cycles: float
    time_us: float


@dataclass(frozen=True)
class Refused:
    reason: str


Outcome: TypeAlias = Timed | Refused


def _digest(module: ModuleOp) -> bytes:
    Printer(text := StringIO(), print_generic_format=True).print_op(module)
    return hashlib.blake2b(text.getvalue().encode(), digest_size=16).digest()


def _stages(passes: Sequence[ModulePass]) -> Iterator[_Stage]:
    """Each ends with a pass that has options: only there do candidates part, or meet again."""
    stage: _Stage = []
    for position, step in enumerate(with_checks(passes), 1):
        stage.append(step)
        if fields(step[0]) or position == len(passes):
            yield stage
            stage = []


class Trials:
    """It remembers what each stage made of each module. So a candidate starts where it first
    differs from an earlier one, and ends as soon as its IR is that of an earlier one."""

    def __init__(self, space: Space, source: ModuleOp, time: Callable[[ModuleOp], Timing]):
        self._space, self._time, self._context = space, time, new_context()
        self._source, self._source_digest = source, _digest(source)
        self._results: dict[tuple[bytes, str], bytes] = {}
        self._modules = OrderedDict[bytes, ModuleOp]()
        self._timed: dict[bytes, Timed] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Trials, (self._space, self._source, self._time)

    def _run(self, module: ModuleOp, stage: _Stage) -> bytes:
        module = module.clone()
        # Remarks are not collected, so that a pass refuses all that it would under `xasc-opt`.
        with redirect_stderr(StringIO()):
            for each, check in stage:
                apply_pass(self._context, module, each, check)
        self._modules[digest := _digest(module)] = module
        return digest

    def _module_after(self, stages: Sequence[_Stage], digests: Sequence[bytes]) -> ModuleOp:
        """`digests` are those of the source and of each stage's result."""
        if not stages:
            return self._source
        if (digest := digests[len(stages)]) not in self._modules:
            digest = self._run(self._module_after(stages[:-1], digests), stages[-1])
        return self._modules[digest]

    def compile(self, point: Point) -> tuple[bytes, Callable[[], ModuleOp]]:
        """The digest of the result, and how to get the result, which must not be changed."""
        while len(self._modules) > _MODULES_KEPT:
            self._modules.popitem(last=False)
        stages, digests = list(_stages(self._space.passes(point))), [self._source_digest]
        for done, stage in enumerate(stages):
            if (key := (digests[-1], repr(stage))) not in self._results:
                self._results[key] = self._run(self._module_after(stages[:done], digests), stage)
            digests.append(self._results[key])
            if digests[-1] in self._modules:
                self._modules.move_to_end(digests[-1])
        return digests[-1], lambda: self._module_after(stages, digests)

    def time(self, point: Point, known: Timing | None = None) -> Timed:
        digest, module = self.compile(point)
        if digest not in self._timed:
            timing = known or self._time(module())
            self._timed[digest] = Timed(digest, timing.cycles, timing.time_us)
        return self._timed[digest]

    def outcome(self, point: Point) -> Outcome:
        try:
            return self.time(point)
        except InputError as error:
            return Refused(error.message.partition("\n")[0])
        except Exception as error:  # One candidate's crash should not lose the whole search.
            return Refused(f"internal error: {type(error).__name__}: {first_line(error)}")
