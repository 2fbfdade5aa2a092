"""Small kernels of `ascm` instructions."""

import re

from xasc import api
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine


def ascm_kernel(body, before="", **buffers):
    """Each keyword is a buffer in UB, such as x="256xf32". Any %cN or %minusN is defined."""
    numbers = sorted(set(re.findall(r"%(c|minus)(\d+)\b", body + before)))
    constants = "".join(
        f"%{stem}{number} = arith.constant {'-' * (stem != 'c')}{number} : index "
        for stem, number in numbers
    )
    arguments = ", ".join(f"%{name}: memref<{shape}, #asc.ub>" for name, shape in buffers.items())
    return api.parse_module(
        f'module attributes {{asc.chip = "ascend910b"}} {{ func.func @kernel({arguments}) {{ '
        f"{constants}{before} asc.vf {{ {body}\n}}\nfunc.return }} }}"
    )


def run_ascm(module, **arguments):
    return Engine(entry_function(module)).run(arguments)
