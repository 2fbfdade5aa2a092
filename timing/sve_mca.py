"""The cycles that `llvm-mca` gives runs of A64FX instructions, with every load a hit in L1."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..dialects.diagnostics import InputError
from ..lowering.sve.toolchain import MCA, find_tool
from ..targets.a64fx import DECODED_PER_CYCLE
from .sve_assembly import Code

PIPES = ("fla", "flb", "eaga", "eagb", "exa", "exb", "pr", "br")
"""Two each for vectors, addresses and scalars, and one each for predicates and branches."""
_ITERATIONS = 4
_LEAST_INSTRUCTIONS = 320
"""In one iteration. A short loop is copied until it has so many, which makes rounding small."""
_BOUND_SHARE = 0.93


@dataclass(frozen=True)
class Price:
    """Of one run of some code."""

    cycles: float
    busy_cycles: Mapping[str, float]
    """By pipe."""
    decode_cycles: float

    @property
    def vector_cycles(self) -> float:
        return self.busy_cycles.get("fla", 0) + self.busy_cycles.get("flb", 0)

    @property
    def eco_cycles(self) -> float:
        """FLA does the work of both vector pipes, and all other limits stay."""
        return max(self.cycles, self.vector_cycles)

    @property
    def bound(self) -> str:
        busy = Counter(self.busy_cycles)
        limits = {
            "vector pipes": self.vector_cycles / 2,
            "pipe FLA": busy["fla"],
            "pipe FLB": busy["flb"],
            "loads and stores": max(busy["eaga"], busy["eagb"]),
            "decoding": self.decode_cycles,
            "scalar pipes": max(busy["exa"], busy["exb"]),
            "predicate pipe": busy["pr"],
            "branches": busy["br"],
        }
        least = self.cycles * _BOUND_SHARE
        return next((name for name, cycles in limits.items() if cycles >= least), "latency")


def _lines(code: Code) -> list[str]:
    """What a call costs is not known, and `llvm-mca` would make it 100 cycles."""
    return [str(each) for each in code if each.callee is None and each.mnemonic != "ret"]


def _simulate(regions: Sequence[Sequence[str]]) -> list[tuple[float, Price]]:
    """For one iteration of each: the simulated cycles, and the price at its busiest unit's pace."""
    if not regions:
        return []
    text = "".join(
        "\n".join((f"# LLVM-MCA-BEGIN r{at}", *lines, "# LLVM-MCA-END\n"))
        for at, lines in enumerate(regions)
    )
    flags = ["-mtriple=aarch64", "-mcpu=a64fx", f"-dispatch={DECODED_PER_CYCLE}", "-json"]
    flags += [f"-iterations={_ITERATIONS}", "-instruction-info=false"]
    command = [find_tool(MCA), *flags]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode or "error:" in done.stderr:
        raise InputError(None, f"{MCA} failed: {' '.join(done.stderr.splitlines()[:2])}")
    report = json.loads(done.stdout)
    names = [name.removeprefix("A64FXIP").lower() for name in report["TargetInfo"]["Resources"]]

    def read(region: Any) -> tuple[float, Price]:
        summary, total_row = region["SummaryView"], len(region["Instructions"])
        busy = {
            names[each["ResourceIndex"]]: each["ResourceUsage"]
            for each in region["ResourcePressureView"]["ResourcePressureInfo"]
            if each["InstructionIndex"] == total_row
        }
        decode = summary["TotaluOps"] / _ITERATIONS / DECODED_PER_CYCLE
        return summary["TotalCycles"] / _ITERATIONS, Price(
            max([decode, *busy.values()]), busy, decode
        )

    return list(map(read, report["CodeRegions"]))


class Prices:
    """It simulates nothing twice."""

    def __init__(self) -> None:
        self.settled: dict[Code, Price] = {}
        """A trip of a loop, once it has settled."""
        self.unhindered: dict[Code, Price] = {}
        """Straight code, as if nothing in it waited."""

    def add(self, loops: Iterable[Code], straight: Iterable[Code] = ()) -> None:
        """A loop is run twice, once for twice as long. The difference has no start and no end."""
        free = Price(0, {}, 0)
        settled = {code: free for code in loops if code not in self.settled}
        unhindered = {code: free for code in straight if code not in self.unhindered}
        copies = {code: -(-_LEAST_INSTRUCTIONS // len(code)) for code in settled if _lines(code)}
        others = list(filter(_lines, unhindered))
        regions = [_lines(code) * n * times for code, n in copies.items() for times in (1, 2)]
        results = iter(_simulate([*regions, *map(_lines, others)]))
        for code, count in copies.items():
            (shorter, _), (longer, floor) = next(results), next(results)
            busy = {pipe: cycles / 2 / count for pipe, cycles in floor.busy_cycles.items()}
            cycles = max(longer - shorter, floor.cycles / 2) / count
            settled[code] = Price(cycles, busy, floor.decode_cycles / 2 / count)
        unhindered.update((code, floor) for code, (_, floor) in zip(others, results, strict=True))
        self.settled |= settled
        self.unhindered |= unhindered


def price(
    loops: Iterable[Code], straight: Iterable[Code] = ()
) -> tuple[dict[Code, Price], dict[Code, Price]]:
    """The `settled` and the `unhindered` prices, in one call of the simulator."""
    (prices := Prices()).add(loops, straight)
    return prices.settled, prices.unhindered
