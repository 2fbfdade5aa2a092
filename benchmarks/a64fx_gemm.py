"""Matrix products on the A64FX: our modelled share of the peak beside GCC's, and f16's error."""

import argparse
from pathlib import Path

import numpy as np
from a64fx_plain import hottest_loops

from xasc import api
from xasc.api.emulating import Emulator
from xasc.frontend.mlir import entry_function
from xasc.targets.a64fx import A64FX, VECTOR_BYTES

EXAMPLES = Path(__file__).parent.parent / "examples"
SIDE = 2016
"""Whole tiles of every type, and several blocks of columns or of K."""
PRODUCTS = {
    "f64": ("a64fx/dgemm", 0, 8, "double", "double"),
    "f32": ("a64fx/sgemm", 0, 4, "float", "float"),
    "f16": ("a64fx/hgemm", 0, 2, "_Float16", "_Float16"),
    "f16 to f32, `flush=32`": ("matmul", 32, 2, "_Float16", "float"),
    "f16 to f32, widened": ("matmul", 0, 4, "_Float16", "float"),
    "bf16, widened": ("matmul_bf16", 0, 4, "uint16_t", "float"),
    "i8 to i32": ("a64fx/int8_gemm", 0, 1, "int8_t", "int32_t"),
    "i16 to i64": ("a64fx/int16_gemm", 0, 2, "int16_t", "int64_t"),
}
"""The example, its `flush`, the bytes of the type whose peak counts, and the types of plain C."""

PLAIN = """#include <stdint.h>
static inline {sum} wide({factor} x) {{ return {widened}; }}
void gemm(long m, long n, long depth, const {factor} *restrict a, const {factor} *restrict b,
          {sum} *restrict c) {{
    for (long i = 0; i < m; ++i)
{loops}
            c[i * n + j] += wide(a[i * depth + k]) * wide(b[k * n + j]);
}}
"""
ORDERS = {
    "i-k-j": "for (long k = 0; k < depth; ++k)\nfor (long j = 0; j < n; ++j)",
    "i-j-k": "for (long j = 0; j < n; ++j)\nfor (long k = 0; k < depth; ++k)",
}
FROM_BF16 = "((union { uint32_t bits; float value; }){(uint32_t)x << 16}).value"


def pipeline(flush, hints=False):
    return f"sve-compile{{flush={flush}{' tags=true prefetch=9' * hints}}}"


def peak(element_bytes):
    """Multiply-adds in a cycle."""
    return A64FX.vector_pipes * VECTOR_BYTES // element_bytes


def modelled(example, flush, element_bytes, hints=False, side=SIDE):
    """The microkernel's share of the peak, the same in eco mode, its spills, and the whole's share.

    It is the costliest loop, and with `flush` also the next, which holds the flush.
    """
    shapes = {"a": (side, side), "b": (side, side)}
    path = EXAMPLES / f"{example}.mlir"
    timing = api.profile(path, pipeline(flush, hints), oracle=False, shapes=shapes).timing
    loops, least_cycles = timing.loops[: 2 if flush else 1], side**3 / peak(element_bytes)
    return (
        least_cycles / sum(loop.cycles for loop in loops),
        least_cycles * A64FX.vector_pipes / sum(loop.eco_cycles for loop in loops),
        sum(sum(loop.spills.values()) for loop in loops),
        least_cycles / timing.cycles,
    )


def plain(order, element_bytes, factor, total):
    widened = FROM_BF16 if factor == "uint16_t" else "x"
    text = PLAIN.format(factor=factor, sum=total, widened=widened, loops=ORDERS[order])
    loop = max(hottest_loops(text), key=lambda each: each.multiply_adds)
    share = loop.share_of_peak(element_bytes)
    return f"{share:.1%}, {share * A64FX.vector_pipes * loop.cycles / loop.eco_cycles:.1%}"


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_head(*names):
    print_row(*names)
    print("|---" * len(names) + "|")


def print_speeds():
    ours = "Microkernel", "Spills", "With hints", "Whole function"
    print_head("Product", *ours, *(f"GCC, {order}" for order in ORDERS))
    for name, (example, flush, element_bytes, *types) in PRODUCTS.items():
        share, eco_share, spills, whole = modelled(example, flush, element_bytes)
        hinted, _, hinted_spills, _ = modelled(example, flush, element_bytes, hints=True)
        theirs = (plain(order, element_bytes, *types) for order in ORDERS)
        shares = f"{share:.1%}, {eco_share:.1%}"
        print_row(
            name, shares, f"{spills + hinted_spills:g}", f"{hinted:.1%}", f"{whole:.1%}", *theirs
        )


def emulated_errors(example, flush, side=32, depth=3072):
    """Relative, in the L2 norm, for normal and for uniform factors."""
    module = api.compile(EXAMPLES / f"{example}.mlir", pipeline(flush)).module
    emulator, rng = Emulator(entry_function(module)), np.random.default_rng(0)
    for draw in (rng.standard_normal, rng.random):
        a, b = (draw(size).astype(np.float16) for size in ((side, depth), (depth, side)))
        got = emulator.run({"a": a, "b": b}).outputs["result0"].values
        exact = a.astype(np.float64) @ b.astype(np.float64)
        yield np.linalg.norm(got - exact) / np.linalg.norm(exact)


def print_errors():
    print_head("Sums", "Error, normal", "Error, uniform", "Share of the f16 peak")
    cases = [(f"`flush={k}`", "matmul", k) for k in (8, 16, 32, 64, 128, 256)]
    for name, example, flush in (
        *cases,
        ("all in f16", "a64fx/hgemm", 0),
        ("all in f32", "matmul", 0),
    ):
        errors = (f"{each:.1e}" for each in emulated_errors(example, flush))
        print_row(name, *errors, f"{modelled(example, flush, 2, side=2304)[0]:.1%}")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_speeds()
    print()
    print_errors()
