"""`asc-align-workspaces`: pad the GM that a kernel allocates, so that copied rows start aligned.

    %h = memref.alloc() : memref<512x1000xf16>    ->    %h = memref.alloc() : memref<512x1024xf16>

It takes buffers in `#asc.workspace`, and each `memref.alloc` that no caller sees. Run it once the
products are tiled, when their copies are known, and before `asc-tile` makes flat runs of the rest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import IntegerAttr, NoneAttr, i64
from xdsl.ir import Operation, SSAValue

from ..analysis.buffers import is_private, place_buffers, used_bytes
from ..analysis.copy_costs import CopyCosts, Route, TiledRows
from ..analysis.expr import Expr, call, round_up
from ..analysis.indices import Indices
from ..analysis.layouts import SymbolicLayout
from ..analysis.structure import all_ops, ops_in
from ..dialects import asc
from ..dialects.diagnostics import remark
from ..dialects.layout import Layout, align_up
from ..dialects.memory import (
    GLOBAL_MEMORY,
    WORKSPACE,
    declared_layout,
    element_bytes,
    function_of,
    memref_type,
    name_of,
    space_of,
)
from ..passes.base import DeclinedError, FunctionPass
from ..passes.emitter import Emitter, set_layout
from ..targets.chips import BLOCK_BYTES
from .lower_workspaces import ALIGNMENT_ATTR, MOST_ALIGNMENT_BYTES
from .padded_rows import PaddedRows

_LEAST_GAIN = 0.05
"""Of the copies' time. Less is not worth the room in L2."""
_LONG_ROW_ELEMENTS = 4096
"""Stands for an extent with no bound."""


@dataclass(frozen=True)
class _MatrixCopy:
    """A copy of several rows to or from GM."""

    op: asc.CopyOp
    route: Route
    piece_bytes: int
    """The most that it takes of a row."""
    pitch_bytes: Expr


def _matrix_copies(indices: Indices) -> Iterator[tuple[SSAValue, _MatrixCopy]]:
    """Each with the buffer that it reaches, through a view or not."""
    for op in ops_in(indices.function, asc.CopyOp):
        if GLOBAL_MEMORY not in op.route or len(op.sizes) < 2:
            continue
        far = op.operands[op.route.index(GLOBAL_MEMORY)]
        layout, sizes = SymbolicLayout(indices, far), list(map(indices.expr, op.sizes))
        strides = [modes[0][1] for modes in layout.axes]
        if any(len(modes) > 1 for modes in layout.axes) or layout.element_bytes not in strides:
            continue
        inner = strides.index(Expr.of(layout.element_bytes))
        pitches = [x for axis, x in enumerate(strides) if axis != inner and sizes[axis] != 1]
        if pitches and (most := indices.bounds(sizes[inner], op)[1]):
            pitch = min(reversed(pitches), key=lambda each: each.constant or 2**63)
            yield asc.root_of(far), _MatrixCopy(op, op.route, most * layout.element_bytes, pitch)


class _Aligner:
    def __init__(self, function: func.FuncOp, alignment_bytes: int):
        self._indices, self._alignment_bytes = Indices(function), alignment_bytes
        self._costs = CopyCosts(asc.chip_of(function))
        self.copies: dict[SSAValue, list[_MatrixCopy]] = {}
        for buffer, copy in _matrix_copies(self._indices):
            self.copies.setdefault(buffer, []).append(copy)

    def _cycles(self, copies: Sequence[_MatrixCopy], length_bytes: int, pitch_bytes: int) -> float:
        """For each byte of the buffer, if each copy goes over it once."""
        return sum(
            max(self._costs.of_rows(x.route, TiledRows(length_bytes, pitch_bytes, x.piece_bytes)))
            for x in copies
        )

    def _pays(self, buffer: SSAValue, length_bytes: int, pitch_bytes: int, sweeps: int = 0) -> bool:
        copies, padded_bytes = self.copies[buffer], align_up(pitch_bytes, self._alignment_bytes)
        if all(TiledRows(length_bytes, pitch_bytes, x.piece_bytes).is_one_run for x in copies):
            return False
        # A vector kernel then goes row by row through its dense operands too.
        loss = self._costs.of_sweep(length_bytes, pitch_bytes) - self._costs.of_sweep()
        before = self._cycles(copies, length_bytes, pitch_bytes)
        after = self._cycles(copies, length_bytes, padded_bytes) + sweeps * loss
        return after <= before * (1 - _LEAST_GAIN)

    def align_workspace(self, alloc: asc.AllocOp) -> None:
        """Raises `DeclinedError` if padding would pay but can't be done. Its start is aligned."""
        self._indices.function.attributes[ALIGNMENT_ATTR] = IntegerAttr(self._alignment_bytes, i64)
        buffer, width = alloc.buffer, element_bytes(alloc.buffer)
        if buffer not in self.copies or (layout := declared_layout(buffer)) is None:
            return
        modes = [(mode.extent.scale, mode.stride_bytes.scale) for mode in layout.modes()]
        (length, _), *outer = order = sorted(modes, key=lambda mode: mode[1])
        if all(stride % self._alignment_bytes == 0 for _, stride in outer):
            return
        if not (layout.symbols or self._pays(buffer, length * width, outer[0][1])):
            return
        if layout.symbols or not is_private(buffer):
            raise DeclinedError("its layout changes at run time, or is addressed by the byte")
        stride = align_up(outer[0][1], self._alignment_bytes)
        strides = {order[0]: width}
        for mode in outer:
            strides[mode], stride = stride, stride * mode[0]
        padded = Layout.strided([extent for extent, _ in modes], [strides[x] for x in modes])
        grown_bytes = (padded.size_bytes(width) - layout.size_bytes(width)) * alloc.slot_count
        taken_bytes = used_bytes(place_buffers(self._indices.function), WORKSPACE)
        if taken_bytes + grown_bytes > asc.chip_of(alloc).spaces[WORKSPACE].usable_bytes:
            raise DeclinedError("the workspaces of a core would outgrow their limit")
        set_layout(alloc, padded, ())

    def align_temporary(self, alloc: memref.AllocOp) -> bool:
        """Whether it is padded. Raises `DeclinedError` if that would pay but is ruled out."""
        indices, buffer, width = self._indices, alloc.memref, element_bytes(alloc.memref)
        length, granule = indices.shape(buffer)[-1], self._alignment_bytes // width
        if indices.is_multiple(length, granule, alloc):
            return False
        if length.constant is not None:
            length_bytes = length.constant * width
            pitch = Expr.of(align_up(length.constant, granule))
        else:
            # Rows that are short at run time stay dense, and others are taken to be ragged.
            short = max(min(each.piece_bytes for each in self.copies[buffer]) // width, granule)
            most = indices.bounds(length, alloc)[1] or max(_LONG_ROW_ELEMENTS, 2 * short)
            if most <= short:
                return False
            length_bytes = ((most - 1) | 1) * width
            pitch = call("select", length - short - 1, round_up(length, granule), length)
        if not self._pays(buffer, length_bytes, length_bytes):
            return False
        rows = PaddedRows(indices, alloc)
        if not self._pays(buffer, length_bytes, length_bytes, rows.sweeps):
            return False
        rows.pad(Emitter(indices), pitch)
        return True

    def advice(self, buffer: SSAValue) -> str | None:
        """For a buffer that the caller sees, if its misalignment costs more than a launch."""
        shape, width = self._indices.shape(buffer), element_bytes(buffer)
        size_bytes = prod(each.constant or _LONG_ROW_ELEMENTS for each in shape) * width
        for copy in self.copies[buffer]:
            if not (pitch_bytes := copy.pitch_bytes.constant):
                continue
            padded_bytes = align_up(pitch_bytes, self._alignment_bytes)
            before, after = (
                self._cycles([copy], pitch_bytes, x) for x in (pitch_bytes, padded_bytes)
            )
            is_costly = (before - after) * size_bytes > self._costs.rates.launch_cycles
            if is_costly and after < before * (1 - _LEAST_GAIN):
                return (
                    f"the rows of %{name_of(buffer)} lie {pitch_bytes:,} B apart, and only the "
                    f"caller can change that: at {padded_bytes:,} B, this copy would take "
                    f"{after / before:.0%} of the time"
                )
        return None


def _is_returned(buffer: SSAValue) -> bool:
    return any(isinstance(use.operation, func.ReturnOp) for use in buffer.uses)


@dataclass(frozen=True)
class AlignWorkspacesPass(FunctionPass):
    name = "asc-align-workspaces"

    bytes: int = 0
    """0 is what the chip prefers."""

    def __post_init__(self) -> None:
        is_size = BLOCK_BYTES <= self.bytes <= MOST_ALIGNMENT_BYTES and self.bytes.bit_count() == 1
        if self.bytes and not is_size:
            sizes = f"a power of two from {BLOCK_BYTES} to {MOST_ALIGNMENT_BYTES}"
            raise ValueError(f"bytes must be 0 or {sizes}, not {self.bytes}")

    def _align(self, aligner: _Aligner, op: Operation) -> bool:
        """Whether views were rewritten."""
        try:
            if isinstance(op, asc.AllocOp) and space_of(op.buffer) == WORKSPACE:
                aligner.align_workspace(op)
            elif isinstance(op, memref.AllocOp) and op.memref in aligner.copies:
                is_dense = isinstance(memref_type(op.memref).layout, NoneAttr)
                return is_dense and not _is_returned(op.memref) and aligner.align_temporary(op)
        except DeclinedError as reason:
            buffer = op.results[0]
            message = f"the rows of %{name_of(buffer)} are not padded: {reason}"
            remark(aligner.copies[buffer][0].op, self.name, message)
        return False

    def rewrite(self, function: func.FuncOp) -> bool:
        aligner = _Aligner(function, self.bytes or asc.chip_of(function).gm_alignment_bytes)
        for buffer, copies in aligner.copies.items():
            if (function_of(buffer) or _is_returned(buffer)) and (text := aligner.advice(buffer)):
                remark(copies[0].op, self.name, text)
        changed = [self._align(aligner, op) for op in all_ops(function)]
        return any(changed)
