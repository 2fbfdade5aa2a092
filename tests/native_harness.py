"""Running a kernel in both engines."""

import numpy as np
from vector_harness import assert_same_bits

from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine


def on_both(module, *cases, processor=None):
    """Compares the engines on each case, and gives the native runs."""
    function = entry_function(module)
    engines = [Engine(function, True, name, processor) for name in ("reference", "native")]
    runs = []
    for arguments in cases:
        want, got = (engine.run(arguments) for engine in engines)
        assert got.findings() == want.findings()
        assert got.statistics == want.statistics
        for name, output in want.outputs.items():
            np.testing.assert_array_equal(got.outputs[name].undefined, output.undefined)
            defined = ~output.undefined
            assert_same_bits(got.outputs[name].values[defined], output.values[defined])
            corner = (0,) * defined.ndim
            assert got.writer_of(name, corner) is want.writer_of(name, corner)
        runs.append(got)
    return runs


def calls(run, how):
    return sum(getattr(use, how) for use in run.statistics.engines.values())
