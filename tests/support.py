"""Helpers that the tests share."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from xasc import api
from xasc.frontend.mlir import defined_functions, entry_function, load_module
from xasc.interpreter.engine import Engine

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
LONG_RUN = int(os.environ.get("XASC_FUZZ", "0"))
"""If not 0, every variant is run, and on so many cases."""


def in_long_run(*values):
    return pytest.param(*values, marks=pytest.mark.skipif(not LONG_RUN, reason="needs XASC_FUZZ"))


def kernel(arguments, body, before="", after="", constants=range(9)):
    """A function with `body` as its vector function, where `%all` and `%c0`.. are at hand."""
    defined = "".join(f"  %c{value} = arith.constant {value} : index\n" for value in constants)
    return api.parse_module(
        f"!reg = !ascv.reg<f32>\nfunc.func @kernel({arguments}) {{\n{defined}{before}\n"
        f"  asc.vf {{\n    %all = ascv.create_mask b8 all\n{body}\n  }}\n{after}\n  func.return\n}}"
    )


def alone(path, name):
    """One function of a file. A relative path starts from `tests`."""
    module = load_module(ROOT / "tests" / path)
    for function in defined_functions(module):
        if function.sym_name.data != name:
            function.detach()
    return module


def columns(name, count, element="f32", rows=64):
    """An argument in UB with one column to a register."""
    return f"%{name}: memref<{rows}x{count}x{element}, strided<[1, {rows}]>, #asc.ub>"


@cache
def compiled_example(name, pipeline):
    return api.compile(EXAMPLES / f"{name}.mlir", pipeline)


def telling_widths(last):
    """Each width up to just past a group of 32 columns, then every seventh, and the last two."""
    return tuple(sorted({*range(1, 34), *range(34, last, 7), last - 1, last}))


@cache
def checked_example(name, pipeline, widths):
    module, oracle = compiled_example(name, pipeline).module, EXAMPLES / f"{name}.py"
    return api.check(module, sweep={"n": widths}, oracle=oracle)


def failures(report):
    return [f"{case.params}: {finding}" for case in report.cases for finding in case.findings]


def assert_equivalent(module, pipeline, sweep=None, **options):
    """The pipeline changes no result. Returns the report."""
    report = api.check(module, pipeline, sweep, **options)
    assert failures(report) == []
    assert report.reference == "uncompiled"
    return report


def ops_named(module, name):
    return [op for op in module.walk() if op.name == name]


def executions(case, name):
    return sum(count for op, count in case.statistics.executions.items() if op.name == name)


def bits(array):
    return np.ascontiguousarray(array).view(f"u{array.dtype.itemsize}")


def run_both_ways(module, arguments):
    """Run with trips together and one by one, check that nothing differs, and return the run."""
    engine = Engine(entry_function(module), engine="reference")
    together = engine.run(arguments)
    engine.batch_trips = False
    apart = engine.run(arguments)
    assert together.statistics == apart.statistics
    assert together.faults == apart.faults
    for name, output in together.outputs.items():
        other = apart.outputs[name]
        np.testing.assert_array_equal(output.undefined, other.undefined)
        # Which NaN an op makes is not specified.
        compared = ~output.undefined & ~(np.isnan(output.values) & np.isnan(other.values))
        np.testing.assert_array_equal(bits(output.values[compared]), bits(other.values[compared]))
    return together


def lanewise(body, types, result):
    """One generic on vectors of `types`, whose `body` makes `%r` of `%a`, `%b` and so on."""
    tensors = [f"tensor<?x{each}>" for each in types]
    names, out = [f"%x{position}" for position in range(len(types))], f"tensor<?x{result}>"
    elements = ", ".join(f"%{name}: {each}" for name, each in zip("abc", types, strict=False))
    return api.parse_module(
        f"""#all = affine_map<(i) -> (i)>
func.func @kernel({", ".join(map(": ".join, zip(names, tensors, strict=True)))}) -> {out} {{
  %axis = arith.constant 0 : index
  %length = tensor.dim %x0, %axis : {tensors[0]}
  %empty = tensor.empty(%length) : {out}
  %y = linalg.generic {{indexing_maps = [{"#all, " * len(types)}#all],
                       iterator_types = ["parallel"]}}
      ins({", ".join(names)} : {", ".join(tensors)}) outs(%empty : {out}) {{
  ^bb0({elements}, %out: {result}):
    {body}
    linalg.yield %r : {result}
  }} -> {out}
  return %y : {out}
}}"""
    )


def short(each):
    """A test id that is the same in every process."""
    return "" if callable(each) else str(each)[-40:]
