"""The five published optimisations of attention's backward pass on the A2, applied in turn.

It prints the table of docs/backward.md. The published gains are from the vendor's article on tuning
FlashAttentionScoreGrad, and nothing is fitted to them.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from xasc import api

EXAMPLES = Path(__file__).parent.parent / "examples"
CASES = {
    "Causal": ("flash_attention_backward_causal", {"b": 1, "n": 12, "s": 6144, "d": 128}),
    "BSH": ("flash_attention_backward_bsh", {"b": 24, "n": 5, "s": 9216, "d": 64}),
}


class Step(NamedTuple):
    name: str
    switches: tuple[str, ...]
    published: str


STEPS = (
    Step("1. Grow the vector block", ("grow",), "2x"),
    Step("2. Overlap cube and vector", ("overlap",), "not stated"),
    Step("3. Skip masked blocks, share the rest", ("skip", "share"), "2x, causal"),
    Step("4. Align workspaces", ("align",), "1.45x, causal"),
    Step("5. BNSD for BSH", ("relayout",), "1.3x, BSH"),
)


def pipeline(taken, offset_bytes):
    """With the first `taken` steps."""
    off = " ".join(f"{switch}=false" for step in STEPS[taken:] for switch in step.switches)
    return f"asc-compile{{chip=ascend910b offset={offset_bytes} {off}}}"


def timing_of(job):
    case, passes = job
    example, sizes = CASES[case]
    sizes = {"s1": sizes["s"], "s2": sizes["s"]} | {name: sizes[name] for name in "bnd"}
    timing = api.profile(EXAMPLES / f"{example}.mlir", passes, sizes).timing
    return timing.time_us, timing.bound


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--offset", type=int, default=32, help="where workspaces start, in bytes")
    parser.add_argument("--why", action="store_true", help="print what bounds each")
    options, counts = parser.parse_args(), range(len(STEPS) + 1)
    jobs = [(case, pipeline(taken, options.offset)) for case in CASES for taken in counts]
    with ProcessPoolExecutor() as pool:
        found = dict(zip(jobs, pool.map(timing_of, jobs), strict=True))
    times = [[found[case, pipeline(n, options.offset)][0] for n in counts] for case in CASES]
    print("| Step |", *(f"{case}, µs | Gain |" for case in CASES), "Published |")
    print("|---|" + "--:|--:|" * len(CASES) + "---|")
    print("| None |", *(f"{own[0]:,.0f} | |" for own in times), "|")
    for taken, step in enumerate(STEPS, start=1):
        cells = (f"{own[taken]:,.0f} | {own[taken - 1] / own[taken]:.2f}x |" for own in times)
        print(f"| {step.name} |", *cells, f"{step.published} |")
    print("| All |", *(f"| {own[0] / own[-1]:.2f}x |" for own in times), "about 4x |")
    for (case, passes), (_, bound) in found.items() if options.why else ():
        print(f"{case}, {passes}\n  {bound}")


if __name__ == "__main__":
    main()
