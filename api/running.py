"""`run`: one execution in the interpreter or the emulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dialects.diagnostics import Diagnostic
from ..frontend.mlir import entry_function
from ..interpreter.engine import Statistics
from ..interpreter.numerics import Array, is_native
from ..interpreter.values import UNWRITTEN
from .compiling import Passes, Source, load_entry, module_around, parse_passes, run_passes
from .engines import AnyEngineName, engine_of
from .workers import Workers


@dataclass(frozen=True)
class RunResult:
    outputs: dict[str, Array]
    """`result0`, `result1`, ... and every buffer argument; empty if a fault stopped the run.
    Floats that nothing wrote are NaN, and bf16 and fp8 come as float32."""
    findings: list[Diagnostic]
    statistics: Statistics
    remarks: list[Diagnostic]

    @property
    def ok(self) -> bool:
        return not self.findings


def run(
    source: Source,
    passes: Passes = "",
    arguments: Mapping[str, Any] | None = None,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    entry: str | None = None,
    sanitize: bool = True,
    engine: AnyEngineName = "auto",
    jobs: int = 1,
) -> RunResult:
    """The cores of a long launch are spread over `jobs` processes."""
    workers = Workers(jobs)
    # Before the passes, since inlining makes a callee look like an entry too.
    function = load_entry(source, entry)
    compiled = run_passes(module_around(function), parse_passes(passes))
    runner = engine_of(entry_function(compiled.module, function.sym_name.data), engine, sanitize)
    runner.spread = workers.for_cores(compiled.module)
    execution = runner.run(arguments or {}, shapes)
    outputs = {
        name: output.values if is_native(output.values.dtype) else output.values.astype(np.float32)
        for name, output in execution.outputs.items()
    }
    given = runner.signature.by_name((shapes or {}).items())
    arrays = runner.signature.by_name((arguments or {}).items())
    given |= {name: np.shape(array) for name, array in arrays.items() if np.ndim(array)}
    for name in runner.signature.pointers.keys() & given.keys() & outputs.keys():
        outputs[name] = outputs[name].reshape(given[name])
    notes = [
        Diagnostic.at(
            runner.function,
            "warning",
            "unwritten-output",
            f"nothing wrote {count:,} elements of {name}",
        )
        for name, output in execution.outputs.items()
        if not (output.is_scratch or output.is_clean)
        and (count := np.count_nonzero(output.poison == UNWRITTEN))
    ]
    findings = execution.findings()
    remarks = compiled.remarks + ([] if findings else notes)
    return RunResult(outputs, findings, execution.statistics, remarks)
