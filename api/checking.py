"""`check`: run a compiled kernel over a sweep, and compare it with a reference."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from io import StringIO
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.printer import Printer

from ..analysis.rounding import output_roundings
from ..dialects.diagnostics import Diagnostic, InputError, collect_remarks
from ..dialects.memory import name_of
from ..dialects.stock import is_tensor
from ..frontend.mlir import entry_function, new_context
from ..interpreter.arguments import shape_text
from ..interpreter.engine import Engine, Execution
from ..interpreter.numerics import Array, DType, float_info, is_float
from ..interpreter.tensors import TooLargeError
from .bounding import Bounder
from .check_reports import Blame, Case, CheckReport, Compared, mismatch
from .comparing import Tolerance, chosen, with_reference_error
from .compiling import (
    Compiled,
    Passes,
    Source,
    apply_pass,
    load_entry,
    module_around,
    parse_passes,
    run_passes,
)
from .engines import AnyEngineName, engine_of
from .inputs import Inputs, Params, Shapes, widened
from .oracle import find_oracle
from .wide_bounds import WIDE, Scale, coarsest_epsilon, only_recurs
from .workers import ALONE, Workers

MAX_CASES = 1_000_000

Progress = Callable[[Sequence[Params]], Iterable[Params]]


@dataclass
class _Tally:
    """What one case adds to the report, by output."""

    tolerances: dict[str, Tolerance] = field(default_factory=dict[str, Tolerance])
    epsilons: dict[str, float] = field(default_factory=dict[str, float])
    elements: dict[str, tuple[int, int]] = field(default_factory=dict[str, tuple[int, int]])
    written: set[str] = field(default_factory=set[str])
    excused: Counter[str] = field(default_factory=Counter[str])
    """How many elements are far off, and pass because their bounds are wide."""
    too_large: str | None = None
    """Why the source could not be run for its error bounds."""


@dataclass
class _CaseRunner:
    checker: "Checker"
    module: ModuleOp
    count: int
    workers: Workers

    @cached_property
    def engine(self) -> Engine:
        engine = self.checker.engine_for(self.module)
        engine.expected_runs = self.count // self.workers.jobs
        engine.spread = self.workers.for_cores(self.module) if self.count == 1 else None
        return engine

    def __call__(self, params: Params) -> tuple[Case, _Tally]:
        return self.checker.case(self.engine, params, tally := _Tally()), tally


@dataclass
class Checker:
    """Checks what one pipeline makes of `source`."""

    source: func.FuncOp
    inputs: Inputs
    has_passes: bool
    rtol: float | None
    atol: float | None
    engine: AnyEngineName = "auto"

    def __post_init__(self) -> None:
        for option, value in (("seed", self.inputs.seed), ("rtol", self.rtol), ("atol", self.atol)):
            if not 0 <= (value or 0) < math.inf:
                raise InputError(None, f"{option} must be finite and not negative")
        self.oracle = self.inputs.oracle
        self.against_source = self.oracle is None and (self.has_passes or self.engine == "qemu")
        self._tolerances: dict[str, list[Tolerance]] = {}
        self.elements: dict[str, tuple[int, int]] = {}
        self.written: set[str] = set()
        self._epsilons: dict[str, float] = {}
        self._excused = Counter[str]()
        self._too_large: str | None = None
        self._roundings = output_roundings(self.source)
        interpreter = "auto" if self.engine == "qemu" else self.engine
        self._source_engine = engine_of(self.source, interpreter) if self.against_source else None
        is_compared = self.oracle is not None or self.against_source
        is_derived = is_compared and self.rtol is None and self.atol is None
        self._bounder = Bounder.of(self.source) if is_derived else None
        self._coarsest = coarsest_epsilon(module_around(self.source)) if self._bounder else 0
        self._excusable_share = 0 if self._bounder and only_recurs(self.source) else 0.5

    def __reduce__(self) -> tuple[Any, ...]:
        return Checker, tuple(getattr(self, each.name) for each in fields(self))

    @property
    def tolerances(self) -> dict[str, Tolerance]:
        return {name: Tolerance.over(each) for name, each in self._tolerances.items()}

    def report(
        self,
        compiled: Compiled,
        sweep: Iterable[Params],
        workers: Workers = ALONE,
        progress: Progress = iter,
    ) -> CheckReport:
        cases, oracle = list(self.cases(compiled.module, sweep, workers, progress)), self.oracle
        notes, elements = [*compiled.remarks, *self.warnings()], dict(self.elements)
        reference = "oracle" if oracle else "uncompiled" if self.against_source else "none"
        return CheckReport(
            cases, reference, oracle and oracle.path, self.tolerances, elements, notes
        )

    def engine_for(self, module: ModuleOp) -> Engine:
        return engine_of(entry_function(module, self.source.sym_name.data), self.engine)

    def cases(
        self,
        module: ModuleOp,
        sweep: Iterable[Params],
        workers: Workers = ALONE,
        progress: Progress = iter,
    ) -> Generator[Case]:
        sweep = list(sweep)
        runner = _CaseRunner(self, module, len(sweep), workers)
        if self.engine == "qemu" and workers.scheduler is None:
            _ = runner.engine  # Build the program now, for all forks.
        with closing(workers.map(runner, sweep, module)) as results:
            for _, (case, tally) in zip(progress(sweep), results, strict=True):
                self._add(tally)
                yield case

    def _add(self, tally: _Tally) -> None:
        for name, tolerance in tally.tolerances.items():
            self._tolerances.setdefault(name, []).append(tolerance)
        for name, (compared, size) in tally.elements.items():
            seen, total = self.elements.get(name, (0, 0))
            self.elements[name] = seen + compared, total + size
        self._epsilons |= tally.epsilons
        self._excused += tally.excused
        self.written |= tally.written
        self._too_large = self._too_large or tally.too_large

    def _expected(
        self, engine: Engine, inputs: dict[str, Any], shapes: Shapes
    ) -> dict[str, Any] | list[Diagnostic]:
        """The reference outputs, or the findings that leave the uncompiled file without any."""
        if self.oracle is not None:
            return self.oracle.reference(widened(engine.signature, inputs))
        if self._source_engine is None:
            return {}
        execution = self._source_engine.run(inputs, shapes)
        prefix = "the uncompiled file, which is the reference, is itself wrong: "
        return [replace(each, message=prefix + each.message) for each in execution.findings()] or {
            name: np.ma.array(output.values, mask=output.undefined)
            for name, output in execution.outputs.items()
            if not output.is_scratch
        }

    def case(self, engine: Engine, params: Params, tally: _Tally) -> Case:
        with np.errstate(all="ignore"):
            shapes = self.inputs.shapes_for(engine, params)
            inputs = self.inputs.rounded_for(engine, params, shapes)
            arguments = {k: v for k, v in inputs.items() if k in engine.signature.names}
            execution = engine.run(arguments, shapes)
            expected = execution.faults or self._expected(engine, inputs, shapes)
            if execution.faults and self._bounder:
                expected = self._shape_mismatches(arguments, shapes) or expected
            if isinstance(expected, list):
                return Case(params, expected, 0.0, execution.statistics)
            for name in expected.keys() & engine.signature.pointers.keys():
                expected[name] = np.ravel(expected[name])
            wanted = {
                name: self._conform(execution, name, value) for name, value in expected.items()
            }
            findings = execution.findings(
                {name: ~compared for name, (_, compared) in wanted.items()}
            )
            findings += self._overwritten_inputs(engine, execution)
            tally.written.update(
                filter(execution.has_written, execution.outputs.keys() - wanted.keys())
            )
            arrays, errors, poisoned = list(map(np.asanyarray, arguments.values())), [0.0], 0
            try:
                bounder = self._bounder
                errors_of = bounder.run(arguments, shapes, engine.function) if bounder else {}
            except TooLargeError as limit:  # The compiled kernel holds only tiles.
                errors_of, tally.too_large = dict[str, Array](), limit.message
            for name, (want, compared) in wanted.items():
                dtype = execution.outputs[name].values.dtype
                bounds, tally.tolerances[name] = self._bounds(
                    name, dtype, want, compared, arrays, errors_of.get(name)
                )
                tally.epsilons[name] = float(float_info(dtype).eps) if is_float(dtype) else 0
                tally.elements[name] = int(np.count_nonzero(compared)), compared.size
                finding, error = mismatch(engine, execution, name, want, compared, bounds)
                if not finding and is_float(dtype) and tally.tolerances[name].is_per_element:
                    output = Compared(engine, execution, name, want, compared)
                    finding = self._too_far(output, bounds, error, arrays, tally)
                findings += [finding] if finding else []
                errors.append(error)
                if findings:
                    poisoned += np.count_nonzero(compared & execution.outputs[name].undefined)
        return Case(params, findings, max(errors), execution.statistics, int(poisoned))

    def _too_far(
        self, output: Compared, bounds: Array, error: float, inputs: list[Array], tally: _Tally
    ) -> Diagnostic | None:
        """Wide bounds may excuse the odd element, as at a near tie, but not a whole output."""
        name, want, compared = output.name, output.want, output.compared
        epsilon = max(self._coarsest, tally.epsilons[name], 2 * self._roundings[name].last_cast)
        scale = Scale.of(chosen(want, compared), inputs, epsilon)
        if scale.wide_share(bounds, want, compared) > self._excusable_share:
            bounds = scale.narrowed(bounds, want)
            summary = Tolerance.summary(chosen(bounds, compared), chosen(want, compared))
            tally.tolerances[name] = summary
            return output.inconclusive(bounds)
        if scale.may_be_far(error):
            far, _ = output.beyond(scale.narrowed(bounds, want))
            tally.excused[name] = int(np.count_nonzero(far))
        return None

    def _shape_mismatches(self, arguments: dict[str, Any], shapes: Shapes) -> list[Diagnostic]:
        """A compiled kernel takes on trust what `linalg` requires of the extents."""
        try:
            faults = (self._source_engine or Engine(self.source)).run(arguments, shapes).faults
        except TooLargeError:
            return []
        return [each for each in faults if each.rule == "shape-mismatch"]

    def _overwritten_inputs(self, engine: Engine, execution: Execution) -> Iterator[Diagnostic]:
        """A tensor is a value, so the buffer that stands for it must stay as it is."""
        for name in map(name_of, filter(is_tensor, self.source.args)):
            if name in execution.outputs and execution.has_written(name):
                message = f"the kernel writes %{name}, which is a tensor in the source"
                yield Diagnostic.at(engine.function, "error", "input-overwritten", message)

    def _conform(self, execution: Execution, name: str, value: Any) -> tuple[Array, Array]:
        """A reference output as plain values, and which of them to compare."""
        want = np.asarray(value)
        if self.oracle is not None:
            if name not in execution.outputs:
                outputs = ", ".join(execution.outputs)
                raise self.oracle.error(
                    f"reference returns {name}, and the kernel's outputs are {outputs}"
                )
            if want.shape != (shape := execution.outputs[name].values.shape):
                raise self.oracle.error(
                    f"reference returns {name} as {shape_text(want.shape)}, "
                    f"and the kernel's is {shape_text(shape)}"
                )
        return want, ~np.ma.getmaskarray(value)

    def _bounds(
        self,
        name: str,
        dtype: DType,
        want: Array,
        compared: Array,
        inputs: list[Array],
        errors: Array | None,
    ) -> tuple[Array, Tolerance]:
        """How far each element may be off. `errors` come from following the source's values."""
        if errors is None or self._bounder is None:
            return self._uniform_bounds(name, dtype, want, compared, inputs)
        if not self._bounder.sees_everything:
            errors = errors + self._uniform_bounds(name, dtype, want, compared, inputs)[0]
        if is_float(dtype) and self.oracle is not None:
            errors = with_reference_error(errors, want)
        errors = np.broadcast_to(errors, want.shape)
        return errors, Tolerance.summary(chosen(errors, compared), chosen(want, compared))

    def _uniform_bounds(
        self, name: str, dtype: DType, want: Array, compared: Array, inputs: list[Array]
    ) -> tuple[Array, Tolerance]:
        derived = Tolerance.derive(dtype, self._roundings[name], chosen(want, compared), inputs)
        sides = 2 if self.against_source else 1  # The uncompiled file rounds too.
        tolerance = Tolerance(
            derived.relative * sides if self.rtol is None else self.rtol,
            derived.absolute * sides if self.atol is None else self.atol,
        )
        bounds = tolerance.bounds(want) if is_float(dtype) or is_float(want.dtype) else np.zeros(())
        return bounds, tolerance

    def warnings(self) -> Iterator[Diagnostic]:
        """What makes a pass mean less than it seems. A check of nothing is an error."""
        for name, (seen, total) in self.elements.items():
            if self.oracle is not None and total and not seen:
                raise self.oracle.error(
                    f"reference masks all of {name} in every case, so nothing was compared; "
                    "np.ma also masks what is computed from masked inputs, or is invalid"
                )
            relative = self.tolerances[name].relative
            if self.rtol is None and relative > max(WIDE, 2 * self._epsilons[name]):
                share = f"{relative:.0%}" if relative < 10 else "over 1000%"
                message = f"the derived tolerance of {name} is {share}; narrow it with --rtol"
                yield Diagnostic.at(self.source, "warning", "wide-tolerance", message)
            if count := self._excused[name]:
                message = (
                    f"{name} is far off in {count:,} of {seen:,} elements, which pass because "
                    "their error bounds are wide, as at a near tie; --rtol and --atol excuse none"
                )
                yield Diagnostic.at(self.source, "warning", "excused-elements", message)
        if self._too_large is not None:
            message = (
                f"the source is too large to run for error bounds ({self._too_large}), so each "
                "output has one tolerance; where sums cancel it is too tight, so give --atol"
            )
            yield Diagnostic.at(self.source, "warning", "coarse-tolerance", message)
        for name in sorted(self.written) if self.oracle is not None else ():
            message = f"the kernel writes {name}, and the oracle's reference does not return it"
            yield Diagnostic.at(self.source, "warning", "unchecked-output", message)


def sweep_cases(sweep: Mapping[str, Sequence[Any]]) -> list[Params]:
    if not 0 < (count := math.prod(map(len, sweep.values()))) <= MAX_CASES:
        raise InputError(None, f"the sweep has {count:,} cases; it takes from 1 to {MAX_CASES:,}")
    return [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]


def _generic_text(module: ModuleOp) -> str:
    Printer(stream := StringIO(), print_generic_format=True).print_op(module)
    return stream.getvalue()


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
    jobs: int = 1,
    scheduler: str | None = None,
    engine: AnyEngineName = "auto",
) -> CheckReport:
    """Compile once, and check each case of the product of `sweep`.

    The reference is `oracle`, by default the `.py` file beside the source. Without one, or with
    `oracle=False`, it is the uncompiled source. An extent in `shapes` may name a swept parameter.
    The cases are spread over `jobs` processes, or over the Dask cluster of `scheduler`.
    If there is one case, the processes share its cores.
    """
    if each_pass and engine == "qemu":
        raise InputError(None, "--each-pass needs the interpreter, since only the last stage is C")
    cases, workers = sweep_cases(sweep or {}), Workers(jobs, scheduler)
    pipeline, function = parse_passes(passes), load_entry(source, entry)
    inputs = Inputs(find_oracle(source, oracle), arguments or {}, shapes or {}, seed)
    module = module_around(function)
    checker = Checker(function, inputs, bool(pipeline), rtol, atol, engine)
    compiled = run_passes(module.clone() if pipeline else module, pipeline)
    report = checker.report(compiled, cases, workers, progress)
    if each_pass:
        stage, context, text = module.clone(), new_context(), ""
        for position, each in enumerate([None, *pipeline]):
            if each is not None:
                with collect_remarks():
                    apply_pass(context, stage, each)
            is_last = position == len(pipeline)
            if text == (text := _generic_text(stage)) and not is_last:
                continue  # The pass had nothing to do.
            with closing(checker.cases(stage, cases, workers, progress)) as fresh:
                checked = report.cases if is_last else fresh
                failed = next((case for case in checked if not case.ok), None)
            if failed:
                return replace(report, blame=Blame(each and str(each), position, failed))
    return report
