"""How many rows and vectors of a product stay in registers, derived from the core's figures.

Each step along K broadcasts one element for each row, loads each vector, and multiplies and adds
every pair.
"""

from dataclasses import dataclass, replace
from functools import cache

from xdsl.ir import Attribute

from ...dialects.sve import VectorType
from ...targets.a64fx import A64FX, Processor

MOST_VECTORS = 7
"""Each has a predicate, all lanes need one more, and only p0 to p7 can govern an instruction."""
_MOST_ROWS = 16
"""Each may have its address in a general register, and more would double a packed panel."""
SPARE_REGISTERS = 3
"""Two broadcasts under way, and one register that a compiler may move values through."""
LOOP_INSTRUCTIONS = 3
"""It advances the vectors' address, compares and branches."""


@dataclass(frozen=True)
class Shape:
    rows: int
    vectors: int

    @property
    def accumulators(self) -> int:
        return self.rows * self.vectors

    @property
    def registers(self) -> int:
        """Without those for broadcasts, of which it needs one at least."""
        return self.accumulators + self.vectors

    def step_cycles(self, is_packed: bool = True, chip: Processor = A64FX) -> float:
        """A broadcast has no indexed address, so each row that is read in place has a pointer."""
        loads = self.rows + self.vectors
        scalars = LOOP_INSTRUCTIONS + (1 if is_packed else self.rows)
        return max(
            self.accumulators / chip.vector_pipes,
            chip.multiply_add_cycles,
            loads / chip.load_pipes,
            (self.accumulators + loads + scalars) / chip.dispatch_width,
        )

    def waits_for_decoding(self, is_packed: bool) -> bool:
        """Unrolling helps then, if it lets steps share their scalar instructions."""
        boundless = replace(A64FX, dispatch_width=2**20)
        return self.step_cycles(is_packed) > self.step_cycles(is_packed, boundless)

    def __str__(self) -> str:
        return f"{self.rows} x {self.vectors}"


@cache
def choose_shape(
    most_rows: int | None = None,
    most_vectors: int | None = None,
    is_packed: bool = True,
    asked: Shape = Shape(0, 0),
    chip: Processor = A64FX,
) -> Shape:
    """The quickest for a product of at most this size. A side of `asked` that is not 0 is kept."""

    def tiles(extent: int | None, side: int) -> float:
        return 1 / side if extent is None else -(-max(extent, 1) // side)

    def rank(shape: Shape) -> tuple[float, ...]:
        count = tiles(most_rows, shape.rows) * tiles(most_vectors, shape.vectors)
        return (
            max(shape.registers + SPARE_REGISTERS - chip.vector_registers, 0),
            round(count * shape.step_cycles(is_packed, chip), 9),
            round(count * shape.accumulators, 9),
            shape.rows.bit_count() > 1,  # Zips interleave a power of two of rows.
            -shape.accumulators,  # The more, the longer a load may take unnoticed.
            shape.rows + shape.vectors,
        )

    all_rows = [asked.rows] if asked.rows else range(1, _MOST_ROWS + 1)
    all_vectors = [asked.vectors] if asked.vectors else range(1, MOST_VECTORS + 1)
    return min((Shape(rows, vectors) for rows in all_rows for vectors in all_vectors), key=rank)


def preferred_tile(element: Attribute) -> tuple[int, int]:
    """Rows and columns, in sums of this type. Whole multiples of them waste nothing."""
    shape = choose_shape(is_packed=False)
    return shape.rows, shape.vectors * VectorType(element).lanes
