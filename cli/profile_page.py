"""What the page of a profile shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import func
from xdsl.ir import Operation

from ..analysis.buffers import Placement, place_buffers
from ..analysis.structure import ancestors
from ..api.profiling import ProfileReport
from ..dialects import asc, ascv
from ..dialects.memory import name_of
from ..targets.chips import Space
from ..timing.results import Timing, VectorTime
from .pages import page
from .profile_report import lost_shares, pipes_of
from .render import case_label
from .source_lines import Sources, line_costs
from .timeline import first_view, is_summary, pipe_kind, pipe_work, rows_of, span_name

_LINES_SHOWN = 16
_LEAST_SHARE_SHOWN = 0.005


@dataclass(frozen=True)
class MemoryMap:
    name: str
    space: Space
    buffers: list[Placement]

    @property
    def lanes(self) -> list[list[Placement]]:
        """Buffers that share memory lie one below the other."""
        lanes: list[list[Placement]] = []
        for each in self.buffers:
            free = next((lane for lane in lanes if not any(map(each.overlaps, lane))), None)
            if free is None:
                lanes.append(free := [])
            free.append(each)
        return lanes

    @property
    def used_bytes(self) -> int:
        used = end = 0
        for start, stop in sorted((s.start, s.stop) for each in self.buffers for s in each.spans):
            used, end = used + max(stop - max(start, end), 0), max(end, stop)
        return used


def memory_maps(
    function: func.FuncOp, timing: Timing, pointers: Sequence[Placement] = ()
) -> dict[Operation, list[MemoryMap]]:
    """For each launch that runs, and for the function if it has buffers outside them."""
    scopes = defaultdict[Operation, list[Placement]](list)
    for each in (*place_buffers(function), *pointers):
        around = ancestors(each.buffer.owner) if isinstance(each.buffer.owner, Operation) else ()
        scopes[next((op for op in around if isinstance(op, asc.LaunchOp)), function)].append(each)
    return {
        scope: [
            MemoryMap(name, space, sorted(own, key=lambda each: each.address_bytes))
            for name, space in asc.chip_of(function).spaces.items()
            if (own := [each for each in buffers if each.space == name])
        ]
        for scope, buffers in scopes.items()
        if scope is function or any(scope.is_ancestor(cost.op) for cost in timing.costs)
    }


def _vector_functions(timing: Timing) -> list[dict[str, Any]]:
    """Costliest first, each with means over its calls."""
    functions = defaultdict[Operation, list[tuple[VectorTime, int]]](list)
    for op, time, calls in timing.vector_calls:
        functions[op] += [(time, calls)] if calls else []
    rows = [
        {
            "op": op,
            "calls": sum(calls for _, calls in own),
            "cycles": sum(time.cycles * calls for time, calls in own),
            "instructions": sum(time.instructions * calls for time, calls in own),
            "lost": {
                cause: sum(time.lost_cycles.get(cause, 0) * calls for time, calls in own)
                for cause in dict.fromkeys(cause for time, _ in own for cause in time.lost_cycles)
            },
            "limit": max(own, key=lambda each: each[0].cycles * each[1])[0].limit,
        }
        for op, own in functions.items()
        if own
    ]
    return sorted(rows, key=lambda row: row["cycles"], reverse=True)


def bank_use(timing: Timing) -> list[tuple[int, int]]:
    """For each bank of UB, the blocks that vector functions read and write on all cores."""
    banks = max((len(time.bank_reads) for _, time, _ in timing.vector_calls), default=0)
    return [
        (
            sum(time.bank_reads[bank] * calls for _, time, calls in timing.vector_calls),
            sum(time.bank_writes[bank] * calls for _, time, calls in timing.vector_calls),
        )
        for bank in range(banks)
    ]


def _timeline(timing: Timing, sources: Sources) -> dict[str, Any]:
    """A span is its start, its end, and the index of what is said of it."""
    notes: dict[tuple[str, str, str, str, bool], int] = {}
    rows: list[dict[str, Any]] = []
    for row in rows_of(timing.spans):
        spans: list[tuple[float, float, int]] = []
        for span in row.spans:
            line, is_many = sources.line_of(span.op), is_summary(span)
            detail = "" if is_many else span.detail
            note = span_name(span), detail, sources.place(line), line.text, is_many
            times = round(span.start_cycles, 1), round(span.end_cycles, 1)
            spans.append((*times, notes.setdefault(note, len(notes))))
        rows.append({"core": row.core, "pipe": row.pipe, "lane": row.lane, "spans": spans})
    keys = "name", "detail", "place", "text", "many"
    return {
        "cycles": timing.cycles,
        "clock": timing.clock_mhz,
        "view": first_view(timing),
        "rows": rows,
        "notes": [dict(zip(keys, note, strict=True)) for note in notes],
    }


def profile_page(
    report: ProfileReport, sources: Sources, pipeline: str, settings: str = ""
) -> bytes:
    timing, costs = report.timing, line_costs(report.timing, sources)[:_LINES_SHOWN]
    placed = {each.buffer for each in report.pointers}
    unsized = [each for each in report.function.args if each not in placed and each.first_use]
    return page(
        "profile.html",
        file=sources.main,
        pipeline=pipeline,
        settings=settings,
        case=case_label(report.params),
        function=report.function,
        chip=asc.chip_of(report.function),
        remarks=report.remarks,
        timing=timing,
        pipes=pipes_of(timing),
        pipe_kind=pipe_kind,
        pipe_work=pipe_work,
        sources=sources,
        costs=[each for each in costs if each.cycles >= _LEAST_SHARE_SHOWN * costs[0].cycles],
        timeline=_timeline(timing, sources),
        maps=memory_maps(report.function, timing, report.pointers),
        pointers=report.pointers,
        unsized=[name_of(each) for each in unsized if ascv.is_pointer(each)],
        vector_functions=_vector_functions(timing),
        banks=bank_use(timing),
        lost=lost_shares(timing),
    )
