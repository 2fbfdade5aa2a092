"""Modelled cycles for each element of the vector examples on the A64FX, beside GCC's on plain C.

Ours are of the whole kernel. GCC's are of its main inner loops alone, which favours it.
"""

import sys
from math import prod
from pathlib import Path

from a64fx_plain import FLAGS, hottest_loops

from xasc import api

EXAMPLES = Path(__file__).parent.parent / "examples"
ROWS, COLUMNS = 64, 4096
HEADER = """#include <math.h>
#include <stdint.h>
typedef union { float value; uint32_t bits; } word;
#define WIDE(x) ((word){.bits = (uint32_t)(x) << 16}.value)
#define BITS(x) ((word){.value = (x)}.bits)
#define NARROW(x) ((BITS(x) + 0x7fff + (BITS(x) >> 16 & 1)) >> 16)
#define EACH for (long j = 0; j < n; j++)
"""
# One row of each, with a loop to a line.
PLAIN = {
    "row_softmax": """void f(const float *restrict x, float *restrict y, long n) {
        float most = -INFINITY, sum = 0;
        EACH most = fmaxf(most, x[j]);
        EACH sum += y[j] = expf(x[j] - most);
        float scale = 1 / sum;
        EACH y[j] *= scale;
    }""",
    "layer_norm": """void f(const float *restrict x, const float *restrict gamma,
                            const float *restrict beta, float *restrict y, float eps, long n) {
        float sum = 0, squares = 0;
        EACH sum += x[j];
        float mean = sum / n;
        EACH squares += (x[j] - mean) * (x[j] - mean);
        float scale = 1 / sqrtf(squares / n + eps);
        EACH y[j] = (x[j] - mean) * scale * gamma[j] + beta[j];
    }""",
    "rms_norm": """void f(const uint16_t *restrict x, const uint16_t *restrict gamma,
                          uint16_t *restrict y, float eps, long n) {
        float squares = 0;
        EACH squares += WIDE(x[j]) * WIDE(x[j]);
        float scale = 1 / sqrtf(squares / n + eps);
        EACH y[j] = NARROW(WIDE(x[j]) * scale * WIDE(gamma[j]));
    }""",
    "gelu": """void f(const float *restrict x, float *restrict y, long n) {
        EACH y[j] = x[j] * 0.5f * (1 + erff(x[j] * 0.707106781f));
    }""",
    "swiglu": """void f(const _Float16 *restrict gate, const _Float16 *restrict up,
                        _Float16 *restrict y, long n) {
        EACH y[j] = (float)gate[j] / (1 + expf(-(float)gate[j])) * (float)up[j];
    }""",
}


def our_timing(name, pipeline):
    """With the count of elements."""
    source = EXAMPLES / f"{name}.mlir"
    shapes = {}
    for argument in api.load(source).body.block.first_op.args:
        if rank := len(getattr(argument.type, "shape", ())):
            shapes[argument.name_hint] = (1, ROWS, COLUMNS)[-rank:]
    timing = api.profile(source, pipeline, oracle=False, shapes=shapes).timing
    return timing, max(map(prod, shapes.values()))


def plain_text(name, extra_flags=()):
    loops = hottest_loops(HEADER + PLAIN[name], extra_flags)
    cycles = sum(loop.cycles / loop.lanes for loop in loops)
    return " + ".join([f"{cycles:.3f}", *(call for loop in loops for call in loop.calls)])


def main(pipeline="sve-compile"):
    print(
        f"Modelled cycles for each element of {ROWS} x {COLUMNS}, on one core that always hits L1"
    )
    print(f"{'':12}{'xasc':>7}{'eco':>7}  {'gcc ' + ' '.join(FLAGS):22}with -ffast-math")
    for name in PLAIN:
        timing, elements = our_timing(name, pipeline)
        ours = f"{timing.cycles / elements:7.3f}{timing.eco_cycles / elements:7.3f}"
        print(f"{name:12}{ours}  {plain_text(name):22}{plain_text(name, ['-ffast-math'])}")
    print("A call of libm can't be modelled: GCC makes one for each element, on top of the figure.")


if __name__ == "__main__":
    main(*sys.argv[1:])
