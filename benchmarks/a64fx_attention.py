"""Attention on the A64FX, compiled by xasc and as plain C loops by GCC: modelled share of peak.

python benchmarks/a64fx_attention.py [--length 4096] [--why]

Both are llvm-mca's prediction for one core whose loads all hit L1, against the peak of f32. Ours
is of the whole function. GCC's is of its loops along D alone, so it is a ceiling: their starts and
ends, and the softmax with its calls of expf, are left out.
"""

import argparse
import re
from pathlib import Path
from statistics import harmonic_mean

from a64fx_plain import hottest_loops

from xasc import api

EXAMPLES = Path(__file__).parent.parent / "examples"
PEAK_MULTIPLY_ADDS = 32
"""In a cycle, on two pipes."""

FORWARD = """
#include <math.h>
void forward(long s1, long s2, long d, const T *restrict q, const T *restrict k,
             const T *restrict v, float scale, float *restrict p, float *restrict o) {
  for (long i = 0; i < s1; ++i) {
    float top = -INFINITY, sum = 0;
    for (long j = 0; j < s2; ++j) {
      float s = 0;
      for (long c = 0; c < d; ++c) s += (float)q[i * d + c] * k[j * d + c];  // product
      p[j] = s * scale;
      top = p[j] > top ? p[j] : top;
    }
    for (long j = 0; j < s2; ++j) sum += p[j] = expf(p[j] - top);
    for (long j = 0; j < s2; ++j) {
      float weight = p[j] / sum;
      for (long c = 0; c < d; ++c) o[i * d + c] += weight * v[j * d + c];  // product
    }
  }
}
"""
BACKWARD = """
#include <math.h>
void backward(long s1, long s2, long d, const T *restrict q, const T *restrict k,
              const T *restrict v, const T *restrict g, const float *restrict lse,
              const float *restrict delta, float scale, float *restrict dq, float *restrict dk,
              float *restrict dv) {
  for (long i = 0; i < s1; ++i)
    for (long j = 0; j < s2; ++j) {
      float s = 0, dp = 0;
      for (long c = 0; c < d; ++c) s += (float)q[i * d + c] * k[j * d + c];  // product
      for (long c = 0; c < d; ++c) dp += (float)g[i * d + c] * v[j * d + c];  // product
      float p = expf(s * scale - lse[i]), ds = p * (dp - delta[i]) * scale;
      for (long c = 0; c < d; ++c) dv[j * d + c] += p * g[i * d + c];  // product
      for (long c = 0; c < d; ++c) dk[j * d + c] += ds * q[i * d + c];  // product
      for (long c = 0; c < d; ++c) dq[i * d + c] += ds * k[j * d + c];  // product
    }
}
"""
CASES = [
    ("attention_f32", "a64fx/attention_f32", None, FORWARD, "float"),
    ("flash_attention in f32", "flash_attention", "f32", FORWARD, "float"),
    ("flash_attention", "flash_attention", None, FORWARD, "_Float16"),
    ("flash_attention_backward in f32", "flash_attention_backward", "f32", BACKWARD, "float"),
    ("flash_attention_backward", "flash_attention_backward", None, BACKWARD, "_Float16"),
]
_WIDE_CONSTANTS = {
    "0x7F800000": "0x7FF0000000000000",
    "0xFF800000": "0xFFF0000000000000",
    "0xF1800000": "0xC630000000000000",
}


def retyped(text, element):
    """An example with f32 or f64 throughout, and so without its conversions."""
    conversion = re.compile(r"(%\w+) = arith\.(?:ext|trunc)f (%\w+) .*")
    for new, old in conversion.findall(text):
        text = re.sub(rf"{new}\b(?! =)", old, text)
    text = re.sub(r"b?f16|f32", element, conversion.sub("", text))
    for narrow, wide in _WIDE_CONSTANTS.items() if element == "f64" else ():
        text = text.replace(narrow, wide)
    return text


def our_timing(name, element=None, options="", **sizes):
    text = (EXAMPLES / f"{name}.mlir").read_text()
    module = api.parse_module(retyped(text, element) if element else text, f"{name}.mlir")
    oracle = EXAMPLES / f"{name}.py"
    return api.profile(module, f"sve-compile{{{options}}}", {"n": 1} | sizes, oracle=oracle).timing


def plain_shares(text, element, flags=()):
    """In normal and in eco mode. Each product has as many multiply-adds as any other."""
    lines = [number for number, line in enumerate(text.splitlines(), 1) if "// product" in line]
    loops = hottest_loops(text, [f"-DT={element}", *flags])
    loops = [loop for loop in loops if loop.line in lines]
    if len(loops) != len(lines):
        raise SystemExit(f"GCC left {len(loops)} of {len(lines)} loops along D")
    return (
        harmonic_mean([x.multiply_adds / x.cycles for x in loops]) / PEAK_MULTIPLY_ADDS,
        harmonic_mean([x.multiply_adds / x.eco_cycles for x in loops]) / (PEAK_MULTIPLY_ADDS / 2),
    )


def print_shares(length, why):
    print("| Kernel | xasc | In eco mode | GCC | In eco mode | GCC, `-ffast-math` |")
    print("|---|--:|--:|--:|--:|--:|")
    timings = {}
    for title, name, element, text, c_type in CASES:
        timings[title] = timing = our_timing(name, element, s1=length, s2=length)
        fast, _ = plain_shares(text, c_type, ["-ffast-math"])
        shares = timing.share_of_peak, timing.eco_share_of_peak, *plain_shares(text, c_type), fast
        print(f"| {title} | {' | '.join(f'{each:.1%}' for each in shares)} |")
    for title, timing in timings.items() if why else ():
        print(f"\n{title}")
        for loop in timing.loops[:10]:
            what = "multiply-adds" if loop.peak_cycles else loop.bound
            kind = "inner" if loop.is_innermost else "outer"
            share = loop.cycles / timing.cycles
            print(f"  {share:6.1%}  line {loop.position.line}, {kind} loop: {what}")


def print_decoding(length):
    print("\n| One query: cycles for each key | f32 | f16 |\n|---|--:|--:|")
    for options in ("tile_rows=0", "tile_rows=16", "tile_rows=1"):
        timings = (
            our_timing("flash_attention", x, options, s1=1, s2=length) for x in ("f32", None)
        )
        print(f"| `{options}` | {' | '.join(f'{x.cycles / length:.0f}' for x in timings)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--length", type=int, default=4096, help="of both sequences")
    parser.add_argument("--why", action="store_true", help="list the costliest loops of each")
    options = parser.parse_args()
    print_shares(options.length, options.why)
    print_decoding(options.length)
