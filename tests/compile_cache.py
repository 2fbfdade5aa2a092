"""Compiles each program once for each pipeline, however many tests ask for it."""

from collections import OrderedDict
from io import StringIO

from xdsl.printer import Printer

from xasc import api
from xasc.api import checking, comparing_pipelines, compiling, linting, profiling, running

USERS = (api, checking, comparing_pipelines, linting, profiling, running)
_KEPT = 64
_results = OrderedDict()


def compile_once(source, passes="asc-compile"):
    """As `api.compile`. Every caller gets a module of its own."""
    pipeline = compiling.parse_passes(passes)
    # One pass is quick, and a pass of a test's own may have state.
    if len(pipeline) < 2 or not all(type(p).__module__.startswith("xasc.") for p in pipeline):
        return compiling.compile(source, pipeline)
    module = compiling.load(source)
    Printer(text := StringIO(), print_debuginfo=True).print_op(module)
    key = text.getvalue(), repr(pipeline)
    _results[key] = found = _results.pop(key, None) or compiling.compile(module, pipeline)
    if len(_results) > _KEPT:
        _results.popitem(last=False)
    return api.Compiled(found.module.clone(), list(found.remarks))
