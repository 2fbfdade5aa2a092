"""The loops around a microkernel, which keep its operands in the caches.

for each block of columns, and each block of K:
  pack that block of the right factor           it stays in L2, for all threads
  for each panel of rows:                       threads share these
    pack that panel of the left factor          it fits in L1
    for each panel of columns:  microkernel
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from xdsl.ir import SSAValue

from ...analysis.expr import ONE, ZERO, Expr, call, ceil_div
from ...targets.a64fx import A64FX, VECTOR_BYTES
from ..matrices import BATCH, Contraction, K, M, Matrix, N
from .gemm_cursor import Address, Cursor
from .gemm_packing import Lines, Panels
from .gemm_types import Arithmetic
from .microkernel import Microkernel, Stream, Target
from .microkernel_shape import Shape, choose_shape

Packing = Literal["auto", "always", "never"]

_PANEL_BYTES = A64FX.l1.size_bytes // 2
_BLOCK_BYTES = A64FX.usable_l2_bytes // 2
"""The other halves are for what streams past."""
_UNROLLED_STEPS = 4
_NARROW_BYTES = 4 * A64FX.l1.line_bytes
"""Rows this short leave a panel too little reuse to repay a copy, and lie nearly as densely."""


@dataclass(frozen=True)
class Choices:
    """A size of 0 is left to the plan."""

    shape: Shape
    block_k: int
    block_n: int
    packing: Packing
    threads: bool


def lines_of(matmul: Contraction, matrix: Matrix, loop: str) -> Lines:
    address = Address(matrix.window.root, matrix.window.offset_bytes)
    count, depth = matmul.extent(loop), matmul.extent(K)
    line_bytes, depth_bytes = (matrix.axis(each).stride_bytes for each in (loop, K))
    return Lines(address, matrix.element, count, depth, line_bytes, depth_bytes, matrix.multipliers)


def _is_within(most: int | None, limit: int) -> bool:
    return most is not None and most <= limit


class GemmWriter:
    def __init__(
        self,
        at: Cursor,
        matmul: Contraction,
        arithmetic: Arithmetic,
        choices: Choices,
        multipliers: Sequence[SSAValue] = (),
    ):
        """The `multipliers` may scale either factor."""
        self._at, self._matmul, self._arithmetic, self._choices = at, matmul, arithmetic, choices
        most_rows, most_columns = (at.most(matmul.extent(loop)) for loop in (M, N))
        most_vectors = most_columns and -(-most_columns // arithmetic.total.lanes)
        is_narrow = _is_within(most_vectors, _NARROW_BYTES // VECTOR_BYTES)
        is_usable = arithmetic.holds(matmul.left.element) and not matmul.left.multipliers
        self._packs_left = self._packs(is_usable, is_narrow)
        self.shape = choose_shape(most_rows, most_vectors, self._packs_left, choices.shape)
        self._unroll = 1
        has_even_steps = self._packs_left or lines_of(matmul, matmul.left, M).are_contiguous
        if has_even_steps and self.shape.waits_for_decoding(self._packs_left):
            self.shape = choose_shape(most_rows, most_vectors, True, choices.shape)
            self._unroll = _UNROLLED_STEPS
        self._columns = self.shape.vectors * arithmetic.total.lanes
        right = lines_of(matmul, matmul.right, N)
        row_panels = most_rows and -(-most_rows // self.shape.rows)
        self._packs_right = self._packs(
            arithmetic.holds(right.element) and right.lie_side_by_side and not right.multipliers,
            _is_within(row_panels, 1) or _is_within(at.most(right.depth_bytes), _NARROW_BYTES),
        )
        if multipliers:
            self._scale_a_factor(multipliers)
        self._shared = self._shared_loop(row_panels) if choices.threads else None
        self._block_k, depth = self._choose_block_k(), matmul.extent(K)
        most_depth = depth
        if self._block_k is not None:
            most_depth = Expr.of(min(self._block_k, at.most(depth) or self._block_k))
        self._left = Panels(arithmetic, self.shape.rows, most_depth)
        self._right = Panels(arithmetic, self._columns, most_depth)

    def _packs(self, is_usable: bool, is_as_good: bool) -> bool:
        packing = self._choices.packing
        return not is_usable or packing == "always" or (packing == "auto" and not is_as_good)

    def _scale_a_factor(self, multipliers: Sequence[SSAValue]) -> None:
        """One that is packed anyway. The right is packed just once, so it is the first choice."""
        left, right = self._matmul.left, self._matmul.right
        if self._packs_left and not self._packs_right:
            left = replace(left, multipliers=(*left.multipliers, *multipliers))
        else:
            right = replace(right, multipliers=(*right.multipliers, *multipliers))
            self._packs_right = True
        self._matmul = replace(self._matmul, left=left, right=right)

    def _shared_loop(self, most_row_panels: int | None) -> str:
        """The outermost that may have a trip for each core."""
        batch = self._matmul.extent(BATCH)
        is_flat = _is_within(most_row_panels, min(batch.constant or A64FX.cores, A64FX.cores))
        if batch != 1 and (is_flat or (batch.constant or 0) >= A64FX.cores):
            return BATCH
        return N if is_flat else M

    def _choose_block_k(self) -> int | None:
        """None is all of K. Between blocks the sums lie in the result, which would round them."""
        arithmetic = self._arithmetic
        if arithmetic.rounds_into(self._matmul.product.element):
            return None
        steps = _PANEL_BYTES // Panels(arithmetic, self.shape.rows, ONE).step_bytes
        most_steps = _BLOCK_BYTES // (self.shape.vectors * VECTOR_BYTES)
        depth = self._choices.block_k or min(steps, most_steps) * arithmetic.group
        granule = arithmetic.flush or arithmetic.group
        return max(depth // granule, 1) * granule

    def _block_panels(self) -> Expr:
        if self._choices.block_n:
            return Expr.of(max(self._choices.block_n // self._columns, 1))
        panels = call("max", Expr.of(_BLOCK_BYTES) // self._right.panel_bytes, ONE)
        return self._at.pin(panels, 1, _BLOCK_BYTES, "block_panels")

    def _enter_batch(self) -> tuple[Cursor, dict[str, Expr]]:
        """One loop over all of it, so that threads have many trips to share."""
        matmul, batch = self._matmul, dict[str, Expr]()
        at, number = self._at.loop(matmul.extent(BATCH), "batch", self._shared == BATCH)
        for loop in matmul.batch_loops[:0:-1]:
            count = call("max", matmul.extent(loop), ONE)
            batch[loop], number = number % count, number // count
        return at, batch | dict.fromkeys(matmul.batch_loops[:1], number)

    def _enter_depth(self, at: Cursor) -> tuple[Cursor, Expr, Expr]:
        """Even with no terms there is one block, which writes the zeros."""
        depth, block = self._matmul.extent(K), self._block_k
        if block is None or _is_within(at.most(depth), block):
            return at, ZERO, depth
        if depth.constant is not None:
            at, number, size = at.pieces(depth, block, ("k_block", "depth"))
            return at, number * block, size
        at, number = at.loop(call("max", ceil_div(depth, block), ONE), "k_block")
        size = call("min", Expr.of(block), depth - number * block)
        return at, number * block, at.pin(size, 0, block, "depth")

    def write(self) -> None:
        matmul, block_panels = self._matmul, self._block_panels()
        at, batch = self._enter_batch()
        left = lines_of(matmul, matmul.left.at(batch), M)
        right = lines_of(matmul, matmul.right.at(batch), N)
        first, block = ZERO, None
        if self._packs_right:
            panels = call("min", ceil_div(right.count, self._columns), block_panels)
            block = self._right.allocate(at, panels, "right_block")
        if not _is_within(at.most(right.count), (block_panels.constant or 1) * self._columns):
            size = block_panels * self._columns
            at, number, count = at.pieces(right.count, size, ("n_block", "block_columns"))
            right = right.narrowed(first := number * size, count)
        at, start, depth = self._enter_depth(at)
        left, right = left.between(start, depth), right.between(start, depth)
        if block is not None:
            self._right.pack(at, right, block, self._shared in (M, N))
        product = matmul.product.at(batch)
        whole = Target(
            Address(product.window.root, product.window.offset_bytes),
            product.element,
            product.axis(M).stride_bytes,
            left.count,
            right.count,
            ZERO if matmul.adds else start - 1,
        )
        self._write_block(at, left, right, block, whole.part(ZERO, left.count, first, right.count))

    def _left_stream(self, at: Cursor, lines: Lines) -> Stream:
        rows = [Expr.of(row) for row in range(self.shape.rows)]
        if not self._packs_left:
            starts = (at.clamped(row, lines.count) * lines.line_bytes for row in rows)
            return Stream([lines.address + each for each in starts], lines.depth_bytes)
        panel, width = self._left.allocate(at, ONE, "left_panel"), self._arithmetic.total.lane_bytes
        self._left.pack(at, lines, panel)
        return Stream([panel + row * width for row in rows], Expr.of(self._left.step_bytes))

    def _write_block(
        self, at: Cursor, left: Lines, right: Lines, block: Address | None, target: Target
    ) -> None:
        shape, shared = self.shape, self._shared
        at, row, rows = at.pieces(left.count, shape.rows, ("m_panel", "rows"), shared == M)
        broadcasts = self._left_stream(at, left.narrowed(row * shape.rows, rows))
        at, panel, columns = at.pieces(
            right.count, self._columns, ("n_panel", "columns"), shared == N
        )
        start, step_bytes = (
            right.narrowed(panel * self._columns, columns).address,
            right.depth_bytes,
        )
        if block is not None:
            start, step_bytes = (
                block + panel * self._right.panel_bytes,
                Expr.of(self._right.step_bytes),
            )
        vectors = Stream([start + each * VECTOR_BYTES for each in range(shape.vectors)], step_bytes)
        tile = target.part(row * shape.rows, rows, panel * self._columns, columns)
        kernel = Microkernel(at, self._arithmetic, shape, broadcasts, vectors, tile)
        kernel.write(ceil_div(left.depth, self._arithmetic.group), self._unroll)
