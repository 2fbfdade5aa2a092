"""A profile as text and as JSON."""

from collections import Counter
from typing import Any

from ..api.profiling import ProfileReport
from ..timing.results import Timing
from ..timing.sve_results import SveTiming
from .figures import figure, share, size, table
from .profile_sve import sve_json, sve_text
from .render import params_json
from .source_lines import Sources, line_costs
from .timeline import pipe_order, pipe_work

_LINES_SHOWN = 8
_TEXT_WIDTH = 56
_LEAST_LOSS_SHOWN = 0.005


def pipes_of(timing: Timing) -> list[tuple[str, float]]:
    """With their busy cycles."""
    return sorted(timing.busy_cycles.items(), key=lambda item: pipe_order(item[0]))


def lost_shares(timing: Timing) -> dict[str, float]:
    """What each cause takes of the time of all vector functions."""
    lost, total = Counter[str](), sum(time.cycles * calls for _, time, calls in timing.vector_calls)
    for _, time, calls in timing.vector_calls:
        lost.update({cause: cycles * calls for cause, cycles in time.lost_cycles.items()})
    return {cause: cycles / total for cause, cycles in lost.most_common() if cycles > 0}


def _cut(text: str) -> str:
    return text if len(text) <= _TEXT_WIDTH else f"{text[: _TEXT_WIDTH - 3]}..."


def profile_text(report: ProfileReport, sources: Sources) -> str:
    timing, clock = report.timing, report.timing.clock_mhz
    if isinstance(timing, SveTiming):
        return sve_text(timing, sources)
    lines = [
        f"modelled time: {figure(timing.time_us)} us, {timing.cycles:,.0f} cycles at {clock:g} MHz",
        timing.bound,
    ]
    if timing.limits:
        limits = ", ".join(f"{limit.name} {share(limit.share)}" for limit in timing.limits)
        lines.append(f"share of the limit: {limits}")
    if timing.gm_bytes:
        lines.append(f"GM traffic: {size(timing.gm_bytes)}, of which HBM {size(timing.hbm_bytes)}")
    if lost := {c: part for c, part in lost_shares(timing).items() if part >= _LEAST_LOSS_SHOWN}:
        causes = ", ".join(f"{share(part)} to {cause}" for cause, part in lost.items())
        lines.append(f"vector functions lose {causes}")
    pipes = [
        [pipe, figure(cycles / clock), share(cycles, timing.cycles), pipe_work(pipe)]
        for pipe, cycles in pipes_of(timing)
    ]
    costs = [
        [
            sources.place(each.line),
            each.pipe,
            figure(each.cycles / clock),
            share(each.cycles, timing.cycles),
            each.ops[0].partition(".")[2],
            _cut(each.line.text),
        ]
        for each in line_costs(timing, sources)[:_LINES_SHOWN]
    ]
    if pipes:
        lines += ["", *table([["pipe", "busy us", "share", ""], *pipes], "<>><")]
        header = ["line", "pipe", "busy us", "share", "mostly", "source"]
        lines += ["", "costliest lines:", *table([header, *costs], "><>><<")]
    return "\n".join(lines)


def profile_json(report: ProfileReport, sources: Sources) -> dict[str, Any]:
    if isinstance(timing := report.timing, SveTiming):
        return sve_json(timing, report.params)
    return {
        "modelled": True,
        "params": params_json(report.params),
        "time_us": timing.time_us,
        "cycles": timing.cycles,
        "clock_mhz": timing.clock_mhz,
        "pipes": {pipe: cycles / timing.clock_mhz for pipe, cycles in pipes_of(timing)},
        "bound": timing.bound,
        "limits": {limit.name: limit.share for limit in timing.limits},
        "gm_bytes": timing.gm_bytes,
        "hbm_bytes": round(timing.hbm_bytes),
        "vector_losses": lost_shares(timing),
        "lines": [
            {
                "file": each.line.file,
                "line": each.line.number,
                "pipe": each.pipe,
                "busy_us": each.cycles / timing.clock_mhz,
                "ops": each.ops,
                "text": each.line.text,
            }
            for each in line_costs(timing, sources)
        ],
    }
