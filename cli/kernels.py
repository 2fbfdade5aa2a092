"""What `xasc run`, `xasc check` and `xasc lint` do with their options."""

import argparse
import io
import sys
import zipfile
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from xdsl.passes import ModulePass

from .. import api
from ..api.compiling import parse_passes
from ..api.inputs import Params
from ..api.plugins import with_plugins
from ..dialects.diagnostics import InputError
from ..interpreter.engine import Statistics
from . import render, values
from .common import (
    source_of,
    write_whole,
)
from .importing import specialised

_SECONDS_BEFORE_PROGRESS = 0.5


def pipeline_of(options: argparse.Namespace) -> list[ModulePass]:
    if len(options.passes) > 1:
        raise InputError(None, "give -p once, with commas between the passes")
    return parse_passes("".join(options.passes), with_plugins(options.plugin))


def _npz(arrays: dict[str, Any]) -> bytes:
    # np.savez takes names as keywords, so it can't save a buffer called `file`.
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array)
    return stream.getvalue()


def _print_engines(options: argparse.Namespace, statistics: Sequence[Statistics]) -> None:
    if options.engine == "qemu":
        note = (
            "emulated by qemu-aarch64 -cpu a64fx, which has no sanitizer and says nothing of speed"
        )
        print(f"xasc: remark: {note}", file=sys.stderr)
    elif options.engine:
        render.print_engines(statistics)


def run(options: argparse.Namespace) -> bool:
    shapes = values.by_name("--shape", options.shape, values.shape)
    if not all(isinstance(extent, int) for shape in shapes.values() for extent in shape):
        raise InputError(None, "--shape takes numbers here, as in 64x256")
    result = api.run(
        source_of(options.file, options),
        pipeline_of(options),
        values.by_name("--arg", options.arg, values.argument),
        shapes={name: list(map(int, shape)) for name, shape in shapes.items()},
        entry=options.entry,
        sanitize=not options.no_sanitize,
        engine=options.engine or "auto",
        jobs=options.jobs,
    )
    render.print_diagnostics([*result.remarks, *result.findings])
    if result.ok and options.output is not None:
        write_whole(options.output, _npz(result.outputs))
    elif result.ok:
        print(render.run_text(result))
    _print_engines(options, [result.statistics])
    return result.ok


def progress(cases: Sequence[Params]) -> Iterable[Params]:
    if not sys.stderr.isatty():
        return cases
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # No thread, since workers are forked.
    return tqdm(cases, unit="case", leave=False, delay=_SECONDS_BEFORE_PROGRESS)


def sweep_of(options: argparse.Namespace) -> dict[str, list[Any]]:
    sweep = values.by_name("--sweep", options.sweep, values.sweep)
    fixed = values.by_name("--set", options.set, lambda text: [values.parameter(text)])
    if both := sorted(sweep.keys() & fixed.keys()):
        raise InputError(None, f"{both[0]} is both set and swept")
    return sweep | fixed


def inputs_of(options: argparse.Namespace) -> dict[str, Any]:
    """The keywords that `check`, `profile` and `compare` share."""
    return {
        "oracle": False if options.no_oracle else options.oracle,
        "arguments": values.by_name("--arg", options.arg, values.argument),
        "shapes": values.by_name("--shape", options.shape, values.shape),
        "entry": options.entry,
    }


def workers_of(options: argparse.Namespace, default_jobs: int = 1) -> dict[str, Any]:
    if options.scheduler is not None:
        return {"scheduler": options.scheduler}
    return {"jobs": default_jobs if options.jobs is None else options.jobs}


def check(options: argparse.Namespace) -> bool:
    report = api.check(
        source_of(options.file, options),
        pipeline_of(options),
        sweep_of(options),
        **inputs_of(options),
        seed=options.seed,
        each_pass=options.each_pass,
        engine=options.engine or "auto",
        rtol=options.rtol,
        atol=options.atol,
        progress=progress,
        **workers_of(options),
    )
    render.print_diagnostics(report.remarks)
    _print_engines(options, [case.statistics for case in report.cases])
    render.print_failures(report)
    if options.json:
        render.print_json(render.check_json(report))
    else:
        print(render.check_text(report, options.each_pass))
    return report.ok


def lint(options: argparse.Namespace) -> bool:
    report = api.lint(specialised(options), pipeline_of(options), options.entry)
    render.print_diagnostics(report.remarks)
    if options.json:
        render.print_json({"findings": list(map(render.finding_json, report.findings))})
    else:
        render.print_diagnostics(report.findings)
        errors = sum(finding.severity == "error" for finding in report.findings)
        print(f"errors: {errors}, warnings: {len(report.findings) - errors}")
    return report.ok
