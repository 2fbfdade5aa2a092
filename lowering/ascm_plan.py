"""The stages of a nest, and how many rows and columns the room for their temporaries allows.

What varies only along the lanes is computed once for all rows. What varies only down the rows is
computed for a *band* of them, and spread by `Brcb`. The rest is computed in *strips* of the band.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.builtin import f16, i1, i8

from ..analysis.formulas import READ, Access, Formula
from ..analysis.nests import Fold, Nest, Output
from ..analysis.subscripts import Subscript
from ..dialects import ascm
from ..dialects.layout import align_up
from ..targets.chips import BLOCK_BYTES, MAX_REPEATS, REGISTER_BLOCKS, REGISTER_BYTES
from .ascm_axes import Addresses, Axes, access_of
from .ascm_formulas import CAST, EXACT, accumulated, as_halves, legal
from .ascm_slots import Stage, Temporary, steps_for
from .ascm_steps import Step, Steps, folding_instruction

MOST_CHUNKS_DOWN = 8
"""Longer rows are better swept along."""
_ACROSS_LANES = {"arith.addf": "sum", "arith.maximumf": "max", "arith.minimumf": "min"}
_BANDS = (128, 64, 32)
"""Each starts on a block, whatever the element."""


class Sizes(NamedTuple):
    band_rows: int
    row_chunks: int
    strip_chunks: int
    """Of all rows of a strip together."""


@dataclass(frozen=True, eq=False)
class Totals:
    """Stands for the f32 or i32 that each row of a band reduces to."""

    fold: Fold

    @property
    def kind(self) -> str | None:
        """What the instructions that reduce across lanes call it, if they can do it."""
        return _ACROSS_LANES.get(self.fold.name)


def temporary_bytes(temporary: Temporary, lanes: int, is_along: bool) -> int:
    """For each chunk. The bits of an instruction start on a block, and it may have one chunk."""
    return temporary.width_bytes * lanes or (BLOCK_BYTES if is_along else lanes // 8)


def slack_bytes(temporary: Temporary, is_along: bool) -> int:
    """Down the rows, each of a few instructions may waste most of a block."""
    return 0 if temporary.width_bytes or is_along else MOST_CHUNKS_DOWN * BLOCK_BYTES


class Program:
    """The steps of a nest. `values` are those of its outputs, or the terms of the folds that run
    along `axes`; they read and count only along those."""

    def __init__(self, nest: Nest, addresses: Addresses, axes: Axes, values: Sequence[Formula]):
        self.axes, self.addresses = axes, addresses
        self._is_one_row = addresses.most_trips[axes.rows] == 1
        across = [each for each in nest.outputs if axes.lanes in nest.reduced_by(each)]
        down = [each for each in nest.outputs if axes.rows in nest.reduced_by(each)]
        totals = {
            each: Totals(Fold(each.fold.name, accumulated(each.fold.term)))
            for each in across
            if each.fold
        }
        wanted = [
            accumulated(value) if output in across else _storable(value)
            for output, value in zip(nest.outputs, values, strict=True)
        ]
        wanted += (self._finished(each, totals[each]) for each in across)
        roots = legal(wanted, {loop: addresses.most_trips[loop] for loop in axes})
        steps = Steps(roots, self.is_blocked)

        self.stores: dict[Access, Step] = {}
        self.sinks: dict[Step, Access | Totals] = {}
        for output, root in zip(nest.outputs, roots, strict=False):
            step, fold = steps.of(root), output.fold
            if output in across and (kind := totals[output].kind):
                self.sinks[Step(root, ascm.ReduceBlockOp, (step,), keyword=kind)] = totals[output]
            elif output in (*across, *down) and fold:
                sink = Step(root, folding_instruction(fold.name, root.type), (step,))
                self.sinks[sink] = totals.get(output) or access_of(output)
            else:
                self.stores[access_of(output)] = _stored(output, step)
        self._finishes = {
            access_of(output): _stored(output, steps.of(root))
            for output, root in zip(across, roots[len(values) :], strict=True)
        }
        self._save_overwritten()

    def _finished(self, output: Output, totals: Totals) -> Formula:
        index = (Subscript.of(self.axes.rows),)
        total = Formula(
            READ, totals.fold.term.type, output.value.origin, detail=Access(totals, index)
        )
        before = replace(output.previous, name=READ, detail=access_of(output))
        both = accumulated(before).apply(totals.fold.name, total)
        return _storable(both.convert(f"arith.trunc{'f' if both.is_float else 'i'}", before.type))

    def _save_overwritten(self) -> None:
        """An output that becomes another's value is saved before it is overwritten."""
        for access, step in list(self.stores.items()):
            if step.kind is None and step.formula.access == access:
                del self.stores[access]
            elif step.kind is None and step.formula.access in self.stores:
                self.stores[access] = step.copied()

    def is_blocked(self, access: Access) -> bool:
        reach = (
            None if isinstance(access.source, Totals) else self.addresses.reach(access, self.axes)
        )
        return reach is not None and reach.block_stride > 1

    def is_column(self, step: Step) -> bool:
        return (
            step.formula.loops.intersection(self.axes) == frozenset(self.axes[:1])
            and not self._is_one_row
        )

    def is_row(self, step: Step) -> bool:
        return self.axes.lanes not in step.formula.loops and not step.formula.is_uniform

    def plan(self, is_along: bool, spare: Sequence[Access]) -> "Plan":
        def is_computed(step: Step) -> bool:
            return step.kind not in (None, ascm.DuplicateOp)

        def is_full(step: Step) -> bool:
            """Bits can't be spread, so each stage makes its own."""
            is_less = self.is_column(step) or self.is_row(step)
            return is_computed(step) and (step.is_bits or not is_less)

        awkward = [each for each in self.stores if self.is_blocked(each)]
        full = Stage(is_full, is_along, self.stores, list(self.sinks), (), spare, awkward)
        needed = list(dict.fromkeys(each for step in full.steps for each in step.sources))
        needed = [each for each in needed if not each.is_bits]
        spread = list(filter(self.is_row, needed))
        return Plan(
            Stage(is_computed, kept=list(filter(self.is_column, needed))),
            Stage(is_computed, kept=spread),
            spread,
            full,
            Stage(is_computed, stores=self._finishes),
            [each for each in self.sinks.values() if isinstance(each, Totals)],
            is_along,
        )


def _storable(value: Formula) -> Formula:
    return as_halves(value) if value.type in (i1, i8) else value


def _stored(output: Output, step: Step) -> Step:
    if output.value.type not in (i1, i8):
        return step
    byte = Formula(CAST, i8, step.formula.origin, (step.formula,), EXACT)
    return Step(byte, ascm.CastOp, (step,), None, "rint", f16)


@dataclass(frozen=True)
class Plan:
    columns: Stage
    rows: Stage
    spread: Sequence[Step]
    full: Stage
    finish: Stage
    totals: Sequence[Totals]
    is_along: bool

    @property
    def steps(self) -> list[Step]:
        """With those that are read, or filled from scalars."""
        stages = (self.columns, self.rows, self.full, self.finish)
        return steps_for((step for stage in stages for step in stage.steps), lambda _: True)

    @property
    def scalars(self) -> list[Step]:
        """Those that fill a block."""
        sources = (each for step in self.steps for each in step.sources)
        return list(dict.fromkeys(each for each in sources if each.kind is ascm.DuplicateOp))

    @property
    def lanes(self) -> int:
        is_wide = any(each.width_bytes in (0, 4) for each in self.steps)
        return REGISTER_BYTES // (4 if is_wide else 2)

    def levels(self, row_chunks: int) -> int:
        """How many temporaries a row needs on its way to one block."""
        return 0 if not self.totals or row_chunks == 1 else 1 + (row_chunks > REGISTER_BLOCKS)

    def sizes(self, budget_bytes: int, most_rows: int, most_columns: int) -> Sizes:
        """The widest pieces that fit, in the fewest strips."""
        lanes = self.lanes
        widest = min(-(-most_columns // lanes), MAX_REPEATS if self.is_along else MOST_CHUNKS_DOWN)
        if folded := sum(each.kind is None for each in self.totals):  # A repeat for each block.
            widest = min(widest, MAX_REPEATS // REGISTER_BLOCKS)

        def per_chunk(*stages: Stage) -> int:
            return sum(
                temporary_bytes(each, lanes, stage.is_along)
                for stage in stages
                for each in stage.temporaries
            )

        def fitted(band: int) -> Sizes:
            band = min(band, most_rows)
            fixed = len(self.scalars) + align_up(band, 8) * (len(self.spread) + len(self.totals))
            in_band = (
                per_chunk(self.rows, self.finish)
                + (len(self.totals) + 2 * bool(folded)) * REGISTER_BYTES
            )
            left = budget_bytes - fixed * BLOCK_BYTES - in_band * -(-band // lanes)
            left -= sum(slack_bytes(t, self.is_along) + BLOCK_BYTES for t in self.full.temporaries)
            in_strip = per_chunk(self.full) + self.levels(widest) * BLOCK_BYTES
            chunks = max(min(widest, left // max(in_strip + per_chunk(self.columns), 1)), 1)
            room = (left - chunks * per_chunk(self.columns)) // in_strip if in_strip else 2**31
            return Sizes(band, chunks, max(min(room, band * chunks), chunks))

        def merit(sizes: Sizes) -> tuple[int, float]:
            strip_rows = sizes.strip_chunks // min(sizes.row_chunks, 2)
            return sizes.row_chunks, sizes.band_rows / -(-sizes.band_rows // strip_rows)

        return max(map(fitted, _BANDS), key=merit)
