"""`check`: run a compiled kernel over a sweep, and compare it with a reference."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..dialects.diagnostics import Diagnostic, InputError, collect_remarks
from ..frontend.mlir import entry_function, new_context
from ..interpreter.arguments import shape_text
from ..interpreter.engine import Engine, Execution, Statistics, element_name, first_index
from ..interpreter.memory import MAX_BUFFER_BYTES
from ..interpreter.numerics import Array, is_float
from ..interpreter.values import UNWRITTEN
from .comparing import Tolerance, arithmetic_epsilon, compare
from .compiling import Passes, Source, apply_pass, compile, load, parse_passes
from .oracle import Oracle

MAX_CASES = 1_000_000

Params = dict[str, Any]
Progress = Callable[[Sequence[Params]], Iterable[Params]]


@dataclass(frozen=True)
class Case:
    params: Params
    findings: list[Diagnostic]
    max_abs_error: float
    statistics: Statistics

    @property
    def ok(self) -> bool:
        return not self.findings


@dataclass(frozen=True)
class Blame:
    """The first stage of a pipeline at which a case fails."""

    pass_name: str | None
    """None if the input fails already."""
    position: int
    case: Case


@dataclass(frozen=True)
class CheckReport:
    cases: list[Case]
    reference: Literal["oracle", "uncompiled", "none"]
    """With `none`, only the sanitizer ran."""
    oracle: Path | None
    tolerances: dict[str, Tolerance]
    """For each output, the widest that any case used."""
    remarks: list[Diagnostic]
    blame: Blame | None = None

    @property
    def ok(self) -> bool:
        return self.blame is None and all(case.ok for case in self.cases)


@dataclass
class _Checker:
    source: ModuleOp
    entry: str | None
    oracle: Oracle | None
    against_source: bool
    arguments: Mapping[str, Any]
    shapes: Mapping[str, Sequence[int | str]]
    seed: int
    rtol: float | None
    atol: float | None
    tolerances: dict[str, Tolerance] = field(default_factory=dict[str, Tolerance])

    def __post_init__(self) -> None:
        function = entry_function(self.source, self.entry)
        self._epsilon = arithmetic_epsilon(function)
        self._source_engine = Engine(function) if self.against_source else None

    def cases(self, module: ModuleOp, sweep: Iterable[Params]) -> Iterable[Case]:
        engine = Engine(entry_function(module, self.entry))
        return (self._case(engine, params) for params in sweep)

    def _shapes(self, engine: Engine, params: Params) -> dict[str, Sequence[int]]:
        def extent(entry: int | str) -> int:
            value = params.get(entry) if isinstance(entry, str) else entry
            if not isinstance(value, int) or value < 0:
                raise InputError(
                    None, f"the extent {entry} needs a whole number from --set or --sweep"
                )
            return value

        declared = self.oracle.shapes(params) if self.oracle else {}
        shapes: dict[str, Sequence[int]] = {
            name: shape for name, shape in declared.items() if name in engine.signature.buffers
        }
        shapes.update((name, list(map(extent, shape))) for name, shape in self.shapes.items())
        return shapes

    def _inputs(
        self, engine: Engine, params: Params, shapes: Mapping[str, Sequence[int]]
    ) -> dict[str, Any]:
        """The arguments of one case, already rounded to their types."""
        # A case gets the same data whatever sweep it is part of, so a failure can be run alone.
        rng = np.random.default_rng([self.seed, *repr(sorted(params.items())).encode()])
        signature = engine.signature
        given = {signature.resolve(key): value for key, value in self.arguments.items()}
        if self.oracle is not None:
            inputs = self.oracle.inputs(rng, params) | given
            for name in inputs.keys() & signature.dtypes.keys():
                converted = signature.convert(name, inputs[name])
                wide = converted.astype(np.float64) if is_float(converted.dtype) else converted
                inputs[name] = wide if np.ndim(wide) else wide.item()
            return inputs
        extents = {entry for shape in self.shapes.values() for entry in shape}
        scalars = {k: v for k, v in params.items() if k in signature.names or k not in extents}
        inputs = {signature.resolve(key): value for key, value in scalars.items()} | given
        for name, shape in signature.value_shapes.items():
            if name not in inputs and is_float(signature.dtypes[name]):
                least, greatest = engine.assumed_range(name)
                inputs[name] = np.clip(rng.uniform(0.5, 1.5, shape), least, greatest)
        for name, argument in signature.bind(inputs, shapes).items():
            if name in signature.buffers and name not in inputs:
                dtype, shape = signature.dtypes[name], [max(extent, 0) for extent in argument.shape]
                if prod(shape) * dtype.itemsize <= MAX_BUFFER_BYTES:  # If not, the run says so.
                    few = 2 if dtype.kind == "b" else 8
                    inputs[name] = (
                        rng.standard_normal(shape)
                        if is_float(dtype)
                        else rng.integers(few, size=shape)
                    )
        return inputs

    def _expected(
        self, engine: Engine, inputs: dict[str, Any], shapes: Mapping[str, Sequence[int]]
    ) -> dict[str, Any] | list[Diagnostic]:
        """The reference outputs, or the findings that leave the uncompiled file without any."""
        if self.oracle is not None:
            if not (expected := self.oracle.reference(copy.deepcopy(inputs))):
                raise self.oracle.error("reference returns no output to compare")
            return expected
        if self._source_engine is None:
            return {}
        execution = self._source_engine.run(inputs, shapes)
        return execution.findings() or {
            name: np.ma.array(output.values, mask=output.undefined)
            for name, output in execution.outputs.items()
            if not output.is_scratch
        }

    def _case(self, engine: Engine, params: Params) -> Case:
        with np.errstate(all="ignore"):
            shapes = self._shapes(engine, params)
            inputs = self._inputs(engine, params, shapes)
            arguments = {
                name: value for name, value in inputs.items() if name in engine.signature.names
            }
            execution = engine.run(arguments, shapes)
            if execution.faults:
                return Case(params, execution.faults, 0.0, execution.statistics)
            expected = self._expected(engine, inputs, shapes)
            if isinstance(expected, list):
                return Case(params, expected, 0.0, execution.statistics)
            wanted = {
                name: self._conform(execution, name, value) for name, value in expected.items()
            }
            findings = execution.findings(
                {name: ~compared for name, (_, compared) in wanted.items()}
            )
            length = max((n for value in arguments.values() for n in np.shape(value)), default=1)
            errors = [0.0]
            for name, (want, compared) in wanted.items():
                finding, error = self._compare(engine, execution, name, want, compared, length)
                findings += [finding] if finding else []
                errors.append(error)
        return Case(params, findings, max(errors), execution.statistics)

    def _conform(self, execution: Execution, name: str, value: Any) -> tuple[Array, Array]:
        """A reference output as plain values, and which of them to compare."""
        want = np.asarray(value)
        if self.oracle is not None:
            if name not in execution.outputs:
                raise self.oracle.error(
                    f"reference returns {name}, and the kernel's outputs are "
                    + ", ".join(execution.outputs)
                )
            if want.shape != (shape := execution.outputs[name].values.shape):
                raise self.oracle.error(
                    f"reference returns {name} as {shape_text(want.shape)}, "
                    f"and the kernel's is {shape_text(shape)}"
                )
            if want.dtype.kind in "OSUc":
                raise self.oracle.error(
                    f"reference returns {name} as {want.dtype} data, not real numbers"
                )
        return want, ~np.ma.getmaskarray(value)

    def _compare(
        self,
        engine: Engine,
        execution: Execution,
        name: str,
        want: Array,
        compared: Array,
        length: int,
    ) -> tuple[Diagnostic | None, float]:
        output = execution.outputs[name]
        tolerance = Tolerance.derive(
            output.values.dtype, want[compared].astype(np.float64), self._epsilon, length
        )
        tolerance = Tolerance(
            tolerance.relative if self.rtol is None else self.rtol,
            tolerance.absolute if self.atol is None else self.atol,
        )
        self.tolerances[name] = self.tolerances.get(name, tolerance) | tolerance
        # Poison has its own finding.
        wrong, error = compare(output.values, want, compared & ~output.undefined, tolerance)
        if not (wrong := wrong | (compared & (output.poison == UNWRITTEN))).any():
            return None, error
        index = first_index(wrong)
        got = (
            "is never written"
            if output.undefined[index]
            else f"is {output.values[index].item():.9g}"
        )
        message = (
            f"{element_name(name, index)} {got}, and should be {want[index].item():.9g}; "
            f"{int(wrong.sum()):,} of {int(compared.sum()):,} elements are wrong"
        )
        writer = (
            execution.writer_of(name, index)
            or engine.function.body.block.last_op
            or engine.function
        )
        return Diagnostic.at(writer, "error", "mismatch", message), error


def _find_oracle(source: Source, oracle: str | Path | Literal[False] | None) -> Oracle | None:
    if oracle is None and not isinstance(source, ModuleOp):
        beside = Path(source).with_suffix(".py")
        return Oracle(beside) if beside.is_file() else None
    return Oracle(Path(oracle)) if oracle else None


def check(
    source: Source,
    passes: Passes = "",
    sweep: Mapping[str, Sequence[Any]] | None = None,
    *,
    oracle: str | Path | Literal[False] | None = None,
    arguments: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    entry: str | None = None,
    seed: int = 0,
    each_pass: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    progress: Progress = iter,
) -> CheckReport:
    """Compile once, and check each case of the product of `sweep`.

    The reference is `oracle`, by default the `.py` file beside the source. Without one, or with
    `oracle=False`, it is the uncompiled source. An extent in `shapes` may name a swept parameter.
    """
    sweep = sweep or {}
    if not 0 < (count := prod(map(len, sweep.values()))) <= MAX_CASES:
        raise InputError(None, f"the sweep has {count:,} cases; it takes from 1 to {MAX_CASES:,}")
    cases = [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]
    pipeline, module, found = parse_passes(passes), load(source), _find_oracle(source, oracle)
    against_source = found is None and bool(pipeline)
    checker = _Checker(
        module, entry, found, against_source, arguments or {}, shapes or {}, seed, rtol, atol
    )

    compiled = compile(module, pipeline)
    results = list(checker.cases(compiled.module, progress(cases)))
    blame = None
    if each_pass:
        stage, context = module.clone(), new_context()
        for position, each in enumerate([None, *pipeline]):
            if each is not None:
                with collect_remarks():
                    apply_pass(context, stage, each)
            checked = (
                results if position == len(pipeline) else checker.cases(stage, progress(cases))
            )
            if failed := next((case for case in checked if not case.ok), None):
                blame = Blame(each and str(each), position, failed)
                break
    reference = "oracle" if found else "uncompiled" if against_source else "none"
    return CheckReport(
        results, reference, found and found.path, checker.tolerances, compiled.remarks, blame
    )
