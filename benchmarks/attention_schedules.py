"""Compiled attention beside the vendor's schedules, all in the timing model.

Usage: python benchmarks/attention_schedules.py [LENGTH]
"""

import sys
from pathlib import Path

from experiments import falite

from xasc import api

EXAMPLES = Path(__file__).parent.parent / "examples"
VENDOR = {
    "v2: serial stages": {"version": 2},
    "v5: pairs of tiles": {"version": 5},
    "v8 with v5's vector functions": {"version": 8, "fused": False},
    "v8: rolling pipeline": {"version": 8},
}
OURS = (
    ("flash_attention_bf16", "asc-compile{ahead=0}"),
    ("flash_attention_bf16", "asc-compile"),
    ("flash_attention", "asc-compile"),
)


def vendor_timing(length, **options):
    text = falite.kernel(queries=length, keys=length, **options)
    return api.profile(api.parse_module(text)).timing


def our_timing(length, example, passes="asc-compile"):
    sizes = {"b": 1, "n": 1, "s1": length, "s2": length, "d": 128}
    return api.profile(EXAMPLES / f"{example}.mlir", passes, sizes).timing


def main(length=131_072):
    timings = {f"Vendor's {name}": vendor_timing(length, **each) for name, each in VENDOR.items()}
    best_us = min(timing.time_us for timing in timings.values())
    timings |= {f"`{name}`, `{passes}`": our_timing(length, name, passes) for name, passes in OURS}
    print(
        "| Schedule | Modelled µs | Against the vendor's best | Of cube peak | Vector unit busy |"
    )
    print("|---|--:|--:|--:|--:|")
    for name, timing in timings.items():
        cube = next(limit.share for limit in timing.limits if limit.name == "cube")
        ratio, vector = timing.time_us / best_us, timing.busy_cycles["v"] / timing.cycles
        print(f"| {name} | {timing.time_us:,.0f} | {ratio:.3f} | {cube:.1%} | {vector:.0%} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
