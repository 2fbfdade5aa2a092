"""Vector instructions per 64 elements for each linalg example, and the time to compile it.

The least is counted by hand from the arithmetic, on 64 f32 lanes: one instruction for each load,
store, cast and op, with ExpSub and fused multiply-adds, and with a pass over the row for each
reduction that a later step needs. Work that is done once for a row or a group counts as nothing,
and so do the loads of weights, which rows could share.
"""

import time
from pathlib import Path

from xasc import api
from xasc.analysis.answers import forget_answers

EXAMPLES = Path(__file__).parent.parent / "examples"
ROWS = 96
WIDTHS = (128, 1024, 4096)

ERF = "min max mul mul add fma fma fma fma mul add fma fma fma fma div"
LEAST = {
    "row_softmax": "load max | load exp_sub add store | load div store",
    "log_softmax": "load max | load exp_sub add | load sub sub store",
    "rms_norm": "load cast fma | load cast mul mul cast store",
    "layer_norm": "load add | load sub fma | load sub mul fma store",
    "gelu": "load mul " + ERF + " add mul mul store",
    "swiglu": "load load cast cast neg exp add div mul cast store",
    "mxfp8_quantize": "load cast abs max | load cast load mul min max cast store",
}


def least_for(name):
    # The transposition moves 128 f16 with one load and one store.
    return len(LEAST[name].replace("|", "").split()) if name in LEAST else 1


def compile_seconds(path):
    def once():
        forget_answers()
        start = time.process_time()
        api.compile(path)
        return time.process_time() - start

    return min(once() for _ in range(3))


def per_64_elements(module, name, width):
    """On one core, so that the tiles are as large as they are in a large problem."""
    rows = {"layer_norm": {"rows": [ROWS], "batch": [1]}, "nd_to_nz": {}}.get(
        name, {"rows": [ROWS]}
    )
    report = api.check(
        module, sweep={"n": [width], **rows}, oracle=EXAMPLES / f"{name}.py", atol=1e9
    )
    (case,) = report.cases
    assert case.ok, case.findings
    return case.statistics.vector_instructions * 64 / (width * (ROWS if rows else 144))


def main():
    print(f"{'':16}{'least':>6}" + "".join(f"{f'n = {n}':>16}" for n in WIDTHS) + "   compile")
    for name in (*LEAST, "nd_to_nz"):
        path, least = EXAMPLES / f"{name}.mlir", least_for(name)
        module = api.compile(path, "asc-compile{cores=1}").module
        counts = [per_64_elements(module, name, width) for width in WIDTHS]
        cells = "".join(f"{f'{count:.2f} ({count / least:.2f}x)':>16}" for count in counts)
        print(f"{name:16}{least:6}{cells}{compile_seconds(path):8.2f} s")


if __name__ == "__main__":
    main()
