"""What the vendor's matmul samples differ in. Sizes along M and K divide those they cut."""

from dataclasses import dataclass
from typing import Literal

from xasc.targets.chips import DEFAULT_CHIP, Chip

from .writer import WIDTH_BYTES, Number

HALF_L1_BYTES = 256 * 1024
SCALE = "f8E8M0FNU"


@dataclass(frozen=True)
class Schedule:
    m: int
    k: int
    n: int
    element: Literal["f16", "bf16", "mxfp4"]
    result: str
    base_k: int
    l1_k: int
    base_m: int = 256
    base_n: int = 256
    scale_k: int = 0
    """The K of one load of scales."""
    b_layout: Literal["nk", "kn", "nz"] = "nk"
    cores: int = 32
    block: tuple[int, int] = (1, 1)
    """Base tiles, down and across, in each block that is dealt to a core. They count downwards."""
    band: int = 1
    """Blocks count down a band of this many, then across."""
    depth: int = 2
    groups: tuple[tuple[str, ...], ...] = (("a", "b"),)
    """The buffers in L1 that share their flags, in the order in which they are loaded."""
    l1_order: Literal["by_buffer", "by_slot", "by_factor"] = "by_buffer"
    """A0 A1 B0 B1; or a half of L1 for each slot; or a half for each factor."""
    prefetch: Literal["none", "within_tile", "across_tiles"] = "none"
    """Whether a load into L1 is issued before the work on the one before it."""
    unit_flag: bool = False
    a_k: int = 0
    """The K of one load of A into L1, if that is a multiple of `l1_k`."""
    block_n: int = 0
    """The columns of a block, if its last tile is cut short."""
    chip: Chip = DEFAULT_CHIP

    @property
    def is_scaled(self) -> bool:
        return self.element == "mxfp4"

    @property
    def stored(self) -> str:
        return "i8" if self.is_scaled else self.element

    @property
    def block_columns(self) -> int:
        return self.block_n or self.base_n * self.block[1]

    @property
    def blocks_across(self) -> int:
        return -(-self.n // self.block_columns)

    @property
    def blocks(self) -> int:
        return self.m // self.base_m // self.block[0] * self.blocks_across

    def corner(self, block: Number) -> tuple[Number, Number]:
        """The first row and column of a block."""
        rows, columns, across = self.base_m * self.block[0], self.block_columns, self.blocks_across
        row = block // (self.band * across) * self.band + block % self.band
        return row * rows, block // self.band % across * columns

    def element_of(self, name: str) -> str:
        return SCALE if name.endswith("scales") else self.stored

    def bytes_of(self, name: str, k: Number) -> Number:
        """What `k` elements of a row take in the buffer of that name."""
        if name.endswith("scales"):
            return k // 32
        return k // 2 if self.is_scaled else k * WIDTH_BYTES[self.element]

    def rows_of(self, name: str) -> int:
        return self.base_m if name.startswith("a") else self.base_n

    def load_k(self, name: str) -> int:
        if name.endswith("scales"):
            return self.scale_k
        return self.a_k if name == "a" and self.a_k else self.l1_k

    def l1_bytes(self, name: str) -> int:
        return self.rows_of(name) * self.bytes_of(name, self.load_k(name))

    def l1_place(self, name: str) -> tuple[int, int]:
        """The address of the first slot, and the distance to the second if there is one."""
        names = ["a", "b", "a_scales", "b_scales"]
        before, start = names[: names.index(name)], 0
        if self.l1_order == "by_slot":
            return sum(map(self.l1_bytes, before)), HALF_L1_BYTES
        if self.l1_order == "by_factor":
            before = [each for each in before if each[0] == name[0]]
            start = HALF_L1_BYTES * name.startswith("b")
        start += self.depth * sum(map(self.l1_bytes, before))
        return start, self.l1_bytes(name) * (self.depth - 1)
