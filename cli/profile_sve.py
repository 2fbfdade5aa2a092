"""A profile for the A64FX as text and as JSON."""

from typing import Any

from ..api.inputs import Params
from ..timing.sve_mca import PIPES
from ..timing.sve_results import ASSUMPTIONS, MOST_DOUBT, LoopTime, SveTiming
from .figures import counted, figure, share, size, table
from .render import params_json
from .source_lines import Line, Sources

_LOOPS_SHOWN = 12
_LEAST_SHARE_SHOWN = 0.002


def _share(part: float | None) -> str:
    return "-" if part is None else share(part)


def _spills(loop: LoopTime) -> str:
    kinds = [f"{count:.3g} {kind}" for kind, count in loop.spills.items() if count >= 0.005]
    return ", ".join(kinds) or "none"


def _row(loop: LoopTime, timing: SveTiming, sources: Sources) -> list[str]:
    return [
        sources.place(Line(loop.position.file, loop.position.line, "")),
        str(loop.c_line or "-"),
        "inner" if loop.is_innermost else "outer" if loop.c_line else "none",
        share(loop.cycles, timing.cycles),
        f"{loop.trips:,.0f}",
        f"{loop.cycles_per_trip:,.1f}",
        _share(loop.share_of_peak),
        f"{loop.eco_cycles_per_trip:,.1f}",
        _share(loop.eco_share_of_peak),
        loop.bound,
        _spills(loop),
    ]


def sve_text(timing: SveTiming, sources: Sources) -> str:
    clock, types = timing.clock_mhz, " and ".join(timing.peak_types)
    normal = f"{figure(timing.time_us)} us, {timing.cycles:,.0f} cycles at {clock:g} MHz"
    eco = f"{figure(timing.eco_cycles / clock)} us, {timing.eco_cycles:,.0f} cycles"
    if timing.peak_cycles:
        normal += f", {_share(timing.share_of_peak)} of the {types} peak"
        eco += f", {_share(timing.eco_share_of_peak)} of the peak of one pipe"
    busy = (f"{pipe} {share(timing.busy_cycles.get(pipe, 0), timing.cycles)}" for pipe in PIPES)
    lines = [
        f"modelled time: {normal}",
        f"in eco mode: {eco}",
        f"memory floor: {figure(timing.memory_cycles / clock)} us, "
        f"to move {size(timing.gm_bytes)} of arguments and results once",
        f"busy: {', '.join(busy)}",
        timing.bound,
        ASSUMPTIONS,
    ]
    if timing.peak_cycles:
        which = "on live lanes, in the tiles that run"
        which = "as in the source" if timing.counts_source else which
        lines.insert(
            2, f"useful work: {timing.multiply_adds:,.0f} multiply-adds of products, {which}"
        )
    if timing.calls:
        calls = (f"{name} ({counted(round(n), 'call')})" for name, n in timing.calls.items())
        lines.append(f"NOT included: {', '.join(calls)}")
    if timing.doubt > MOST_DOUBT:
        lines.append(
            f"NOT certain: can't tell how often {share(timing.doubt)} of GCC's code runs, "
            "so the totals may be off by as much"
        )
    hot = [loop for loop in timing.loops if loop.cycles >= timing.cycles * _LEAST_SHARE_SHOWN]
    header = ["line", "C line", "loop", "share", "trips", "cycles", "of peak"]
    header += ["eco", "of peak", "bound by", "spills"]
    rows = [_row(loop, timing, sources) for loop in hot[:_LOOPS_SHOWN]]
    heading = "costliest loops, each without the loops inside it; cycles and spills are of a trip:"
    return "\n".join([*lines, "", heading, *table([header, *rows], ">><>>>>>><<")])


def _loop_json(loop: LoopTime, timing: SveTiming) -> dict[str, Any]:
    return {
        "file": loop.position.file,
        "line": loop.position.line,
        "c_line": loop.c_line or None,
        "innermost": loop.is_innermost,
        "share": loop.cycles / timing.cycles,
        "trips": loop.trips,
        "instructions_per_trip": loop.instructions,
        "cycles_per_trip": loop.cycles_per_trip,
        "share_of_peak": loop.share_of_peak,
        "eco_cycles_per_trip": loop.eco_cycles_per_trip,
        "eco_share_of_peak": loop.eco_share_of_peak,
        "bound": loop.bound,
        "spills": dict(loop.spills),
    }


def sve_json(timing: SveTiming, params: Params) -> dict[str, Any]:
    return {
        "modelled": True,
        "assumes": ASSUMPTIONS,
        "params": params_json(params),
        "time_us": timing.time_us,
        "cycles": timing.cycles,
        "clock_mhz": timing.clock_mhz,
        "pipes": {pipe: timing.busy_us.get(pipe, 0) for pipe in PIPES},
        "bound": timing.bound,
        "limits": {limit.name: limit.share for limit in timing.limits},
        "multiply_adds": round(timing.multiply_adds),
        "multiply_adds_of_source": timing.counts_source,
        "peak_types": list(timing.peak_types),
        "share_of_peak": timing.share_of_peak,
        "eco": {
            "time_us": timing.eco_cycles / timing.clock_mhz,
            "cycles": timing.eco_cycles,
            "share_of_peak": timing.eco_share_of_peak,
        },
        "memory": {"bytes": timing.gm_bytes, "time_us": timing.memory_cycles / timing.clock_mhz},
        "calls": {name: round(count) for name, count in timing.calls.items()},
        "doubt": timing.doubt,
        "loops": [_loop_json(loop, timing) for loop in timing.loops],
    }
