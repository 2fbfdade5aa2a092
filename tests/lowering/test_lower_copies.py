"""A box that goes from GM through UB to GM arrives, and no byte beside it changes."""

import numpy as np
import pytest

from xasc import api
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

DTYPES = {"i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32}

# Each has its symbols' values, and the element number of (r, c). {w} is the element's width.
GM_LAYOUTS = {
    "rows": ("[m, n, p] (m:{w}*p), (n:{w})", lambda r, c, p, b: r * p + c),
    "nz": ("[m, n, p] (m:32), ({b}:{w}, p:32*m)", lambda r, c, p, b: (c // b * 9 + r) * b + c % b),
    "spaced": ("[m, n, p] (m:{w2}*p), (n:{w2})", lambda r, c, p, b: 2 * (r * p + c)),
}
UB_LAYOUTS = {
    "rows": "[rows <= 8, n <= 70] (rows:{w}*align{b}(n)), (align{b}(n):{w})",
    "nz": "[rows <= 8, n <= 70] (8:32), ({b}:{w}, 9:288)",
    "spread": "[rows <= 8, n <= 70] (rows:32*n), (n:32)",
}


def round_trip(element, source, tile, destination):
    width = np.dtype(DTYPES[element]).itemsize

    def type_(layout, space=""):
        filled = layout.format(w=width, w2=2 * width, b=32 // width)
        return f"memref<?x?x{element}, #asc.layout<{filled}>{space}>"

    return f"""
func.func @f(%x: memref<?x{element}>, %y: memref<?x{element}>,
             %rows: index, %n: index, %p: index) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = arith.constant 9 : index
  %skip = arith.constant {3 * width} : index
  %from = asc.view %x + %skip (%m, %n, %p) : {type_(GM_LAYOUTS[source][0])}
  %to = asc.view %y + %skip (%m, %n, %p) : {type_(GM_LAYOUTS[destination][0])}
  %tile = asc.alloc(%rows, %n) : {type_(UB_LAYOUTS[tile], ", #asc.ub")}
  asc.copy %from[%c1, %c0] to %tile[%c0, %c0] size [%rows, %n]
  asc.copy %tile[%c0, %c0] to %to[%c1, %c0] size [%rows, %n]
  func.return
}}"""


@pytest.mark.parametrize(
    ("element", "source", "tile", "destination"),
    [
        *((element, "rows", "rows", "rows") for element in DTYPES),
        ("i8", "nz", "rows", "rows"),
        ("i16", "rows", "rows", "nz"),
        ("i16", "rows", "nz", "nz"),
        ("i32", "nz", "nz", "rows"),
        ("i32", "spaced", "spread", "rows"),
        ("i8", "nz", "spread", "spaced"),
    ],
)
@pytest.mark.parametrize("pipeline", ["", "asc-insert-sync,asc-lower-copies"])
def test_exact_tails(element, source, tile, destination, pipeline):
    module = api.parse_module(round_trip(element, source, tile, destination))
    engine = Engine(entry_function(api.compile(module, pipeline).module))
    dtype, rng = DTYPES[element], np.random.default_rng(0)
    x, y = rng.integers(2 if element == "i1" else 100, size=(2, 1400)).astype(dtype)
    for rows, n in [(0, 5), (3, 0), (1, 1), (2, 7), (8, 8), (3, 16), (5, 33), (8, 64), (8, 70)]:
        run = engine.run({"x": x, "y": y, "rows": rows, "n": n, "p": n + 3})
        assert run.findings() == []
        box, expected = (*np.ogrid[1 : 1 + rows, :n], n + 3, 32 // x.itemsize), y.copy()
        expected[3 + GM_LAYOUTS[destination][1](*box)] = x[3 + GM_LAYOUTS[source][1](*box)]
        np.testing.assert_array_equal(run.outputs["y"].values, expected)
