"""The spans of a profile: laid out in rows, and written as a Chrome trace."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..dialects import asc
from ..timing.results import Span, Timing
from .source_lines import Sources

_PIPE_ORDER = ("s", "mte2", "mte1", "m", "fix", "v", "mte3")
"""As data flows."""
_PIPE_WORK = {
    "s": "scalar unit",
    "mte2": "copies from GM",
    "mte1": "L1 to L0",
    "m": "cube",
    "fix": "Fixpipe, from L0C",
    "v": "vector unit",
    "mte3": "copies from UB",
}
_ROUNDING_CYCLES = 1e-3
_SPANS_AT_FIRST = 160


def pipe_kind(pipe: str) -> str:
    return pipe.removeprefix("aiv_")


def pipe_work(pipe: str) -> str:
    own = _PIPE_WORK.get(pipe_kind(pipe), "")
    return own if pipe == pipe_kind(pipe) else f"{own}, vector cores"


def pipe_order(pipe: str) -> tuple[bool, int]:
    kind = pipe_kind(pipe)
    on_vector_core = kind != pipe or kind in ("v", "mte3")
    return on_vector_core, _PIPE_ORDER.index(kind) if kind in _PIPE_ORDER else len(_PIPE_ORDER)


def is_summary(span: Span) -> bool:
    """Whether it stands for many instructions: trips of a loop, or the rest of the function."""
    return bool(span.op.regions) and not isinstance(span.op, asc.VectorFunctionOp)


@dataclass(frozen=True)
class Row:
    """Spans of one pipe that do not overlap, in order. A pipe has as many lanes as that takes."""

    core: str
    pipe: str
    lane: int
    spans: list[Span]


def rows_of(spans: Sequence[Span]) -> list[Row]:
    cores = defaultdict[str, defaultdict[str, list[list[Span]]]](lambda: defaultdict(list))
    for span in sorted(spans, key=lambda span: (span.start_cycles, span.end_cycles)):
        lanes, start = cores[span.core][span.pipe], span.start_cycles + _ROUNDING_CYCLES
        if (free := next((each for each in lanes if each[-1].end_cycles <= start), None)) is None:
            lanes.append(free := [])
        free.append(span)
    families = list(dict.fromkeys(core.partition(",")[0] for core in cores))
    return [
        Row(core, pipe, lane, own)
        for core in sorted(cores, key=lambda core: (families.index(core.partition(",")[0]), core))
        for pipe in sorted(cores[core], key=pipe_order)
        for lane, own in enumerate(cores[core][pipe])
    ]


def first_view(timing: Timing) -> tuple[float, float]:
    """A stretch in which single instructions can be seen: of the longest, its steady middle."""
    stretches: list[list[Span]] = [[]]
    hidden_until = 0.0
    for span in sorted(timing.spans, key=lambda span: span.start_cycles):
        if is_summary(span):
            hidden_until = max(hidden_until, span.end_cycles)
            stretches.append([])
        elif span.start_cycles + _ROUNDING_CYCLES >= hidden_until:
            stretches[-1].append(span)
    longest = max(stretches, key=len)
    if not longest or (len(stretches) == 1 and len(longest) <= 2 * _SPANS_AT_FIRST):
        return 0, timing.cycles
    first = max((len(longest) - _SPANS_AT_FIRST) // 2, 0)
    shown = longest[first : first + _SPANS_AT_FIRST]
    return shown[0].start_cycles, max(span.end_cycles for span in shown)


def span_name(span: Span) -> str:
    return span.detail if is_summary(span) else span.op.name


def chrome_trace(timing: Timing, sources: Sources) -> bytes:
    """A process for each core and a thread for each row, since slices of a thread must nest."""

    def nanoseconds(cycles: float) -> int:
        """Perfetto's own unit. Rounded there, neighbours might overlap."""
        return round(1000 * cycles / timing.clock_mhz)

    events: list[dict[str, Any]] = []
    processes: dict[str, int] = {}

    def describe(kind: str, ids: dict[str, int], name: str, order: int) -> None:
        events.append({"ph": "M", "name": f"{kind}_name", **ids, "args": {"name": name}})
        events.append(
            {"ph": "M", "name": f"{kind}_sort_index", **ids, "args": {"sort_index": order}}
        )

    rows = rows_of(timing.spans)
    for thread, row in enumerate(
        rows, start=len(rows) + 1
    ):  # An id of a process is its main thread.
        if row.core not in processes:
            process = processes[row.core] = len(processes) + 1
            describe("process", {"pid": process}, f"{row.core} (modelled)", process)
        ids, end = {"pid": processes[row.core], "tid": thread}, 0
        describe("thread", ids, row.pipe + (f" ({row.lane + 1})" if row.lane else ""), thread)
        for span in row.spans:
            start = max(nanoseconds(span.start_cycles), end)
            end, line = max(nanoseconds(span.end_cycles), start + 1), sources.line_of(span.op)
            details = {
                "line": f"{line.file}:{line.number}",
                "source": line.text,
                "detail": span.detail,
                "modelled cycles": round(span.end_cycles - span.start_cycles, 1),
            }
            times = {"ts": start / 1000, "dur": (end - start) / 1000}
            events.append(
                {
                    "ph": "X",
                    "name": span_name(span),
                    "cat": row.pipe,
                    **ids,
                    **times,
                    "args": details,
                }
            )
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}).encode()
