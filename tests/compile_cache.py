"""Compiles each program once for each pipeline, however many tests ask for it."""

from collections import OrderedDict
from io import StringIO

from xdsl.printer import Printer

from xasc.api import checking, comparing_pipelines, compiling, running
from xasc.api.compiling import Compiled, run_passes

USERS = (checking, comparing_pipelines, compiling, running)
_KEPT = 128
_results = OrderedDict()


def run_passes_once(module, pipeline):
    """Every caller gets a module of its own."""
    # One pass is quick, and a pass of a test's own may have state.
    if len(pipeline) < 2 or not all(type(p).__module__.startswith("xasc.") for p in pipeline):
        return run_passes(module, pipeline)
    Printer(text := StringIO(), print_debuginfo=True).print_op(module)
    key = text.getvalue(), repr(pipeline)
    _results[key] = found = _results.pop(key, None) or run_passes(module, pipeline)
    if len(_results) > _KEPT:
        _results.popitem(last=False)
    return Compiled(found.module.clone(), list(found.remarks))
