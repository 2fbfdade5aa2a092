"""What `xasc profile` and `xasc compare` do with their options."""

import argparse
import os
import shlex

from .. import api
from ..api.compiling import parse_passes
from ..api.plugins import with_plugins
from ..dialects.diagnostics import InputError, Position
from ..timing.core import DeadlockError
from . import kernels, render, values
from .common import source_of, write_all
from .compare_report import compare_json, compare_page, compare_text, letter
from .profile_report import profile_json, profile_text
from .source_lines import Sources
from .timeline import chrome_trace


def _check_outputs(options: argparse.Namespace, *flags: str) -> None:
    """Before the work: `--html kernel.mlir` would lose the kernel."""
    taken = {os.path.realpath(options.file): "the input"}
    for flag in flags:
        if (name := getattr(options, flag)) is None:
            continue
        if not name:
            raise InputError(None, f"--{flag} needs a file name")
        if (path := os.path.realpath(name)) in taken and path != os.devnull:
            raise InputError(Position(name), f"--{flag} would overwrite {taken[path]}")
        taken[path] = f"the file of --{flag}"


def _settings(options: argparse.Namespace) -> dict[str, list[str]]:
    """What else, beside pipelines and parameters, says what was timed."""
    given = {
        "--entry": [options.entry],
        "--template-args": options.template_args,
        "-D": options.defines,
        "-I": options.include_dirs,
        "--include": options.includes,
        "--oracle": [options.oracle],
        "--shape": options.shape,
        "--arg": options.arg,
    }
    return {flag: texts for flag, texts in given.items() if any(texts)}


def _settings_text(options: argparse.Namespace) -> str:
    pairs = ((flag, text) for flag, texts in _settings(options).items() for text in texts)
    return " ".join(map(shlex.join, pairs))


def profile(options: argparse.Namespace) -> bool:
    _check_outputs(options, "trace", "html")
    try:
        report = api.profile(
            source_of(options.file, options),
            kernels.pipeline_of(options),
            values.by_name("--set", options.set, values.parameter),
            **kernels.inputs_of(options),
            timeline=bool(options.trace or options.html),
        )
    except DeadlockError as error:
        render.print_diagnostics([error.finding])
        return False
    render.print_diagnostics(report.remarks)
    sources, files, pipeline = Sources(options.file), dict[str, bytes](), "".join(options.passes)
    if options.trace:
        files[options.trace] = chrome_trace(report.timing, sources)
    if options.html:
        from .profile_page import profile_page

        files[options.html] = profile_page(report, sources, pipeline, _settings_text(options))
    write_all(files)
    if options.json:
        what = {"pipeline": pipeline, "settings": _settings(options)}
        render.print_json(profile_json(report, sources) | what)
    else:
        print(profile_text(report, sources))
    return True


def compare(options: argparse.Namespace) -> bool:
    _check_outputs(options, "html")
    available = with_plugins(options.plugin)
    sizes = values.by_name("--check", options.check, values.sweep)
    report = api.compare(
        source_of(options.file, options),
        [parse_passes(text, available) for text in options.passes],
        kernels.sweep_of(options),
        names=options.passes,
        check=sizes or not options.no_check,
        **kernels.inputs_of(options),
        seed=options.seed,
        rtol=options.rtol,
        atol=options.atol,
        progress=kernels.progress,
        **kernels.workers_of(options),
    )
    for position, each in enumerate(report.contenders):
        render.print_diagnostics(each.remarks, prefix := f"{letter(position)}: ")
        if each.check is not None:
            render.print_failures(each.check, prefix)
    if options.html:
        write_all({options.html: compare_page(report, options.file, _settings_text(options))})
    if options.json:
        render.print_json(compare_json(report) | {"settings": _settings(options)})
    else:
        print(compare_text(report))
    return report.ok
