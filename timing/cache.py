"""Which copies find their bytes in L2.

All cores are taken to go through their loops in step. One byte in every so many is sampled, the
copies that touch the samples are put in order, and a cache of the samples is run over them.
"""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from ..analysis.structure import launch_around
from ..dialects import asc
from ..dialects.memory import bypasses_l2
from ..interpreter.numerics import Array
from ..targets.chips import VECTOR_CORES_PER_CUBE
from ..targets.rates import Rates
from .operands import gm_side, rows_of
from .requests import requested
from .runs import Runs
from .trace import Node, core_counts

MAX_COPIES = 2**22
"""Of a kernel with more, only the first trips of the outer loops are sampled."""
_TOUCHES, _MOST_TOUCHES = 2**15, 2**19
_LEAST_SAMPLES_IN_L2 = 256
"""With fewer, what fits in L2 would be a matter of chance."""
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_MOST_CANDIDATES_PER_TOUCH = 16


@dataclass(frozen=True)
class Traffic:
    """What one op does in GM, for each byte that it moves."""

    requested: float
    """More than 1 if its rows start or end within a request."""
    missed: float
    written_back: float
    """Its share of what is pushed out of L2 and has to be written to HBM."""
    rivals: float
    """How many other AI cores ask for it at the same time, while it is not in L2."""
    is_merged: bool = True
    """Whether L2 fetches it once for all of those."""
    split: float = 0
    """The part of `requested` that aligned rows would not need."""
    neighbours: float = 0
    """How many other cores of any kind ask for it at the same time, in L2 or not."""


def _buffer(op: Operation) -> SSAValue:
    return op.operands[gm_side(op) or 0]


class CacheModel:
    def __init__(self, runs: Runs, counts: Mapping[Node, int], rates: Rates):
        self._rates = rates
        self._calls, moved_bytes = Counter[Operation](), Counter[SSAValue]()
        for node, count in counts.items():
            if node.kind == "step" and gm_side(node.op) is not None:
                self._calls[node.op] += count
                moved_bytes[_buffer(node.op)] += count * node.numbers[0] * node.numbers[1]
        self._ops, self._buffers = list(self._calls), list(moved_bytes)
        share = min(1, MAX_COPIES / max(self._calls.total(), 1))
        widest_bytes = rates.l2_bytes // _LEAST_SAMPLES_IN_L2
        share = min(share, _MOST_TOUCHES * widest_bytes / max(moved_bytes.total(), 1))
        self._spacing_bytes = {
            buffer: max(
                min(int(share * size * len(moved_bytes) / _TOUCHES), widest_bytes),
                rates.request_bytes,
            )
            for buffer, size in moved_bytes.items()
        }
        self._moved_bytes, self._requested_bytes = Counter[Operation](), Counter[Operation]()
        self._split_bytes = Counter[Operation]()
        self._reach_bytes: dict[SSAValue, int] = {}
        self._touches: list[tuple[Array, Array, Array]] = []
        """When, which sample, and by which op."""
        self._calls_in = cache(self._count_calls)
        self._walk(runs, np.zeros(1), np.ones(1), share)
        self.traffic = cache(self._traffic)

    def _count_calls(self, op: Operation) -> int:
        return sum(self._calls[inner] for inner in op.walk())

    def _walk(self, runs: Runs, starts: Array, lengths: Array, share: float) -> None:
        """Each run has a stretch of a clock that goes from 0 to 1."""
        ops = [op for op in runs.block.ops if self._calls_in(op)]
        total = sum(map(self._calls_in, ops))
        for op in ops:
            own = lengths * (self._calls_in(op) / total)
            if isinstance(op, scf.ForOp):
                counts = runs.trip_counts(op)
                most = max(int(counts.max()), 1)
                kept = int(np.ceil(share * most))
                for inner, numbers in runs.trips(op, np.minimum(counts, kept)):
                    each = own[inner.rows] / most
                    first = starts[inner.rows] + numbers * each
                    self._walk(inner, first, each, min(1, share * most / kept))
            elif isinstance(op, scf.IfOp | scf.IndexSwitchOp):
                for inner in runs.arms(op):
                    self._walk(inner, starts[inner.rows], own[inner.rows], share)
            elif isinstance(op, asc.LaunchOp | asc.VectorCoresOp):
                if (inner := runs.cores(op, core_counts(runs, op))).count:
                    self._walk(inner, starts[inner.rows], own[inner.rows], share)
            elif isinstance(op, asc.CopyInstruction):
                self._sample(runs, op, starts)
            starts = starts + own

    def _sample(self, runs: Runs, op: asc.CopyInstruction, times: Array) -> None:
        buffer, rows = _buffer(op), rows_of(op, runs.__getitem__)
        address = runs.each(runs[op.operands[2 + (gm_side(op) or 0)]])
        pitch = np.maximum(rows.pitch_bytes, 1)
        span = np.maximum((rows.count - 1) * pitch + rows.length_bytes, 0) * (rows.count > 0)
        moved = int(runs.each(rows.count * rows.length_bytes).sum())
        self._moved_bytes[op] += moved
        requests = requested(address, rows, self._rates)
        self._requested_bytes[op] += int(requests.total_bytes.sum())
        self._split_bytes[op] += int(requests.split_bytes.sum())
        if buffer not in self._reach_bytes:
            # Samples between the rows of a tile cost time too, so a sparse tile gets fewer.
            sparseness = int(runs.each(span).sum()) // max(moved, 1)
            self._spacing_bytes[buffer] *= max(sparseness // _MOST_CANDIDATES_PER_TOUCH, 1)
        reach = int((address + span).max())
        self._reach_bytes[buffer] = max(self._reach_bytes.get(buffer, 0), reach)
        spacing = self._spacing_bytes[buffer]
        first = address // spacing
        counts = (address + span - 1) // spacing - first + 1
        copies = np.repeat(np.arange(runs.count), counts)
        samples = (first - np.cumsum(counts) + counts)[copies] + np.arange(len(copies))
        # Each sample lies at another place in its stretch, so that no pitch falls in step.
        jitter = samples * _GOLDEN_RATIO
        offsets = samples * spacing + ((jitter - np.floor(jitter)) * spacing).astype(np.int64)
        offsets -= address[copies]
        inside = np.flatnonzero((offsets >= 0) & (offsets < runs.each(span)[copies]))
        copies, samples, offsets = copies[inside], samples[inside], offsets[inside]
        is_hit = offsets % runs.each(pitch)[copies] < runs.each(rows.length_bytes)[copies]
        names = samples[is_hit] * len(self._buffers) + self._buffers.index(buffer)
        self._touches.append(
            (times[copies[is_hit]], names, np.full(len(names), self._ops.index(op)))
        )

    def _run_cache(self, names: Array, sites: Array, capacity_bytes: int) -> tuple[Array, Any]:
        """Whether each touch misses, and for each op the written bytes that it evicts."""
        misses, evicted_bytes = list[bool](), [0] * len(self._ops)
        sizes = [self._spacing_bytes[_buffer(op)] for op in self._ops]
        writes = [gm_side(op) == 1 for op in self._ops]
        bypasses = [bypasses_l2(_buffer(op)) for op in self._ops]
        held, used_bytes = OrderedDict[int, tuple[int, bool]](), 0
        touches: Iterable[tuple[int, int]] = zip(names.tolist(), sites.tolist(), strict=True)
        for name, site in touches:
            misses.append((entry := held.pop(name, None)) is None)
            if bypasses[site]:
                continue
            used_bytes += sizes[site] if entry is None else 0
            held[name] = sizes[site], writes[site] or (entry is not None and entry[1])
            while used_bytes > capacity_bytes:
                size, is_dirty = held.popitem(last=False)[1]
                used_bytes -= size
                evicted_bytes[site] += size * is_dirty
        return np.array(misses, bool), evicted_bytes

    def _share_out(self, evicted_bytes: list[int], misses: list[float]) -> list[float]:
        """Which op evicts a written sample is an accident of how L2's size falls among the trips.
        So the ops of a launch share its evictions by the bytes that each brings into L2."""
        launches = list(map(launch_around, self._ops))
        brought_bytes = [
            count * self._spacing_bytes[buffer] * (not bypasses_l2(buffer))
            for buffer, count in zip(map(_buffer, self._ops), misses, strict=True)
        ]
        groups = list(map(launches.index, launches))
        evicted, brought = np.bincount(groups, evicted_bytes), np.bincount(groups, brought_bytes)
        return ((evicted / np.maximum(brought, 1))[groups] * brought_bytes).tolist()

    def _traffic(self, capacity_bytes: int) -> dict[Operation, Traffic]:
        """L2 starts empty, and what it holds at the end costs nothing to write back."""
        if not any(len(times) for times, _, _ in self._touches):
            return {}
        times, names, sites = map(np.concatenate, zip(*self._touches, strict=True))
        order = np.lexsort((names, times))
        times, names, sites = times[order], names[order], sites[order]
        crowds = np.cumsum((np.diff(times, prepend=-1) != 0) | (np.diff(names, prepend=-1) != 0))
        is_miss, evicted_bytes = self._run_cache(names, sites, capacity_bytes)
        cores = np.array([1 if asc.is_on_cube(op) else VECTOR_CORES_PER_CUBE for op in self._ops])
        others = np.maximum(np.bincount(crowds, 1 / cores[sites]) - 1, 0)
        others *= np.bincount(crowds, is_miss) > 0
        touches, misses, rivals, neighbours = (
            np.bincount(sites, weights, len(self._ops)).tolist()
            for weights in (None, is_miss, others[crowds], np.bincount(crowds)[crowds] - 1)
        )
        evicted_bytes = self._share_out(evicted_bytes, misses)
        found: dict[Operation, Traffic] = {}
        for site, op in enumerate(self._ops):
            buffer, moved, count = _buffer(op), max(self._moved_bytes[op], 1), int(touches[site])
            # An op that meets no sample moves little, or the same few bytes again and again.
            missed = misses[site] / count if count else self._reach_bytes.get(buffer, 0) / moved
            written_back = evicted_bytes[site] / (max(count, 1) * self._spacing_bytes[buffer])
            is_write = gm_side(op) == 1
            if bypasses_l2(buffer):
                missed, written_back = 1, is_write
            if is_write:
                missed *= "atomic" in op.properties  # Only a sum needs what was there.
            found[op] = Traffic(
                requested=max(self._requested_bytes[op] / moved, 1),
                missed=min(missed, 1),
                written_back=written_back,
                rivals=rivals[site] / max(count, 1),
                is_merged=not bypasses_l2(buffer),
                split=self._split_bytes[op] / moved,
                neighbours=neighbours[site] / max(count, 1),
            )
        return found
