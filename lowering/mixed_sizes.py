"""How large the tiles of a mixed kernel are."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from operator import add

from ..analysis.buffers import UB_SPARE_BYTES
from ..dialects.layout import align_up
from ..dialects.memory import WORKSPACE, width_bytes
from ..passes.base import DeclinedError
from ..targets.chips import BLOCK_BYTES, FRACTAL_ROWS, REGISTER_BYTES, VECTOR_CORES_PER_CUBE, Chip
from .ascm_scratch import LEAST_SCRATCH_BYTES
from .matmul_sizes import BaseTiles, choose_tiles
from .matrices import BATCH, K, M, N
from .mixed_axes import Roles
from .mixed_steps import Product, Repeat, Step, products_in
from .mixed_tiles import Tile

_LANES = REGISTER_BYTES // 4
_ROWS = _LANES * VECTOR_CORES_PER_CUBE
_LEAST_ROWS_UNLESS_LOOPING = 64
"""With fewer, the cube reloads its other factor so often that a way through GM is quicker."""
_SQUARE, _DEEPEST_SQUARE = 128, 1024
"""The side of a base tile that leaves L0 a second slot, and the greatest K that takes it."""
_UNIT = BLOCK_BYTES
"""That many elements of any type are whole blocks, and whole squares for a transposition."""


class TooLargeError(DeclinedError):
    """The group is of the right kind, and no allowed size of tile suits it."""


@dataclass(frozen=True)
class Sizes:
    steps: Mapping[int, int]
    """The most indices of each axis in one tile."""
    row_granule: int
    """What the rows of a tile are rounded up to, before they are halved."""
    rooms: Mapping[int, int]
    """The room for each axis in a buffer in UB."""
    products: Mapping[Product, BaseTiles]
    block: Mapping[int, int]
    """The part of a tile that its two vector cores hold at once."""

    def bytes_of(self, tile: Tile) -> int:
        step_bytes = BLOCK_BYTES if tile.is_sparse else width_bytes(tile.element)
        return align_up(prod(self.rooms[axis] for axis in tile.axes) * step_bytes, BLOCK_BYTES)


@dataclass(frozen=True)
class Sizer:
    chip: Chip
    steps: Sequence[Step]
    roles: Roles
    tiles: Mapping[Tile, range | None]
    """Each with the steps that it lasts for, if it lies within one phase of the vector cores."""
    most: Mapping[int, int | None]
    asked: BaseTiles
    depth: int
    cores: int
    blocks: tuple[int, int] = (1, 1)
    """How many blocks of the vector cores lie along the rows and the columns of a tile."""

    @property
    def _products(self) -> list[Product]:
        return products_in(self.steps)

    @property
    def _has_sums(self) -> bool:
        return any(each.adds for each in self._products)

    @property
    def _has_loop(self) -> bool:
        return any(isinstance(step, Repeat) for step in self.steps)

    def resized(self, block: Sequence[int], blocks: Sequence[int] = (1, 1)) -> Sizes:
        """With these rows and columns to a block, and blocks to a tile. Raises `DeclinedError`."""
        (m, n), (down, across) = (*block, 0)[:2], blocks
        if max(blocks) > 1:
            self.check_blocks()
        return replace(self, asked=replace(self.asked, m=m, n=n), blocks=(down, across)).choose()

    def check_blocks(self) -> None:
        """Raises `DeclinedError` if the vector cores can't take a tile block by block."""
        if self.chip.meets_on_chip:
            raise DeclinedError("the cube hands each tile straight to UB, and needs no workspace")
        if kept := next((tile for tile, life in self.tiles.items() if life is None), None):
            raise DeclinedError(f"%{kept.name} stays in UB while the cube works")

    def _base_tiles(
        self, chip: Chip, product: Product, asked: BaseTiles, most: Mapping[str, int | None]
    ) -> BaseTiles:
        most = {K: (self.most[product.summed] or 0) * product.type.elements_per_column, **most}
        # Several products take turns, and so overlap even with one slot each.
        slots = 1 if asked.k and len(self._products) > 1 else self.depth
        try:
            return choose_tiles(chip, asked, product.type, most, slots, self.cores)
        except ValueError as error:
            raise TooLargeError(str(error)) from None

    def _in_one_step(
        self, chip: Chip, product: Product, asked: BaseTiles, most: Mapping[str, int | None]
    ) -> BaseTiles | None:
        """A product that takes turns with others needs no loop, if its share of L0 holds it."""
        depth = most.get(K) or self.most[product.summed]
        if asked.k or asked.l1_k or not depth or product.scales or len(self._products) < 2:
            return None
        try:
            return self._base_tiles(chip, product, replace(asked, k=align_up(depth, _UNIT)), most)
        except TooLargeError:
            return None

    def _most_in_tile(self, product: Product, steps: Mapping[int, int]) -> dict[str, int | None]:
        most: dict[str, int | None] = {BATCH: None, M: None, N: None}
        return most | {K: steps[product.summed]} if product.adds else most

    def _tiles_through_gm(self, product: Product, steps: Mapping[int, int]) -> BaseTiles:
        """Each product has all of the cube in turn, and loops over base tiles of its own."""
        m, n = (steps[self.roles.free_axis(product, side)] for side in (0, 1))
        most = self._most_in_tile(product, steps) | {M: m, N: n}
        depth = most.get(K) or self.most[product.summed]
        asked = replace(self.asked, m=0, n=0)
        if depth is None or depth > _DEEPEST_SQUARE:
            return self._base_tiles(self.chip, product, asked, most)
        # With so few steps to a base tile, a second slot in L0C gains more than a wider tile.
        k = asked.k or min(_SQUARE * 2 // width_bytes(product.type.element), align_up(depth, _UNIT))
        square = BaseTiles(min(m, _SQUARE), min(n, _SQUARE), k, asked.l1_k or k)
        return self._base_tiles(self.chip, product, square, most)

    def ub_bytes(self, sizes: Sizes, slots: int = 1) -> int:
        """Tiles with several slots can't take turns in one place, nor can those of a loop whose
        stages are to overlap."""
        if self.chip.has_registers or slots > 1 or self._has_loop:
            spare_bytes = UB_SPARE_BYTES if self.chip.has_registers else LEAST_SCRATCH_BYTES
            return slots * sum(map(sizes.bytes_of, self.tiles)) + spare_bytes
        starts = {life.start for life in self.tiles.values() if life is not None} or {0}
        return LEAST_SCRATCH_BYTES + max(
            sum(sizes.bytes_of(x) for x, life in self.tiles.items() if life is None or at in life)
            for at in starts
        )

    def _cube_bytes(self, sizes: Sizes) -> Counter[str]:
        taken = Counter[str]()
        for product, tiles in sizes.products.items():
            result_bytes = tiles.m * tiles.n * width_bytes(product.type.accumulator)
            columns = tiles.l1_k // product.type.elements_per_column
            taken["l0c"] = (max if self._has_sums else add)(taken["l0c"], result_bytes)
            taken["l1"] += (tiles.m + tiles.n) * columns * width_bytes(product.type.element)
        return taken

    def _workspace_bytes(self, sizes: Sizes) -> int:
        """With one slot for each."""
        arrays = {x for each in self._products for x in (*each.factors, each.result)}
        return sum(
            prod(sizes.steps[axis] for axis in self.roles.visible(x.axes)) * width_bytes(x.element)
            for x in arrays
            if x.window is None
        )

    def _product_tiles(self, product: Product, steps: Mapping[int, int]) -> BaseTiles:
        """The products share the cube's memories evenly, or with sums take turns in halves."""
        if not self.chip.meets_on_chip:
            return self._tiles_through_gm(product, steps)
        shares = 2 if self._has_sums else len(self._products)
        spaces = {
            name: replace(space, usable_bytes=space.usable_bytes // shares)
            for name, space in self.chip.spaces.items()
        }
        chip = replace(self.chip, spaces={**spaces, "l0c": self.chip.spaces["l0c"]})
        m, n = (steps[self.roles.free_axis(product, side)] for side in (0, 1))
        asked, most = replace(self.asked, m=m, n=n), self._most_in_tile(product, steps)
        is_sent = not all(each.window for each in product.factors)
        asked = replace(asked, l1_k=0) if is_sent else asked
        try:
            tiles = self._in_one_step(chip, product, asked, most) or self._base_tiles(
                chip, product, asked, most
            )
        except TooLargeError as excess:
            raise TooLargeError(f"in the share of %{product.result.name}, {excess}") from None
        # A factor from the vector cores is in L1 whole.
        return replace(tiles, l1_k=align_up(steps[product.summed], tiles.k)) if is_sent else tiles

    def _fitted(self, tiled: Mapping[int, int], granule: int) -> Sizes:
        steps = {axis: align_up(most or 1, _UNIT) for axis, most in self.most.items()} | dict(tiled)
        rooms, rows = {axis: align_up(step, _UNIT) for axis, step in steps.items()}, self.roles.rows
        has_row_lanes = any(tile.inner == rows and len(tile.axes) > 1 for tile in self.tiles)
        rooms[rows] = align_up(steps[rows] // VECTOR_CORES_PER_CUBE, _LANES if has_row_lanes else 1)
        for axis, count in zip(self.roles.tiled, self.blocks, strict=False):
            steps[axis] *= min(count, -(-(self.most[axis] or 2**62) // steps[axis]))
        products = {each: self._product_tiles(each, steps) for each in self._products}
        sizes = Sizes(steps, granule, rooms, products, tiled)
        taken = {"ub": self.ub_bytes(sizes)} | (
            self._cube_bytes(sizes)
            if self.chip.meets_on_chip
            else {WORKSPACE: self._workspace_bytes(sizes)}
        )
        for name, needed_bytes in taken.items():
            if needed_bytes > (room_bytes := self.chip.spaces[name].usable_bytes):
                raise TooLargeError(
                    f"{name.upper()} needs {needed_bytes:,} B and has {room_bytes:,} B"
                )
        return sizes

    def _first_guess(self, granule: int) -> dict[int, int]:
        rows, columns, asked = self.roles.rows, self.roles.columns, self.asked
        if asked.m % granule:
            message = f"base_m is {asked.m}, and to be halved must be a multiple of {granule}"
            raise TooLargeError(message)
        if columns is not None and asked.n % FRACTAL_ROWS:
            raise TooLargeError(f"base_n is {asked.n}, and must be a multiple of {FRACTAL_ROWS}")
        if columns is None:
            return {rows: min(asked.m or _ROWS, align_up(self.most[rows] or 2**62, granule))}
        if self._has_sums:
            return {
                axis: min(size or _ROWS, align_up(self.most[axis] or 2**62, granule))
                for axis, size in ((rows, asked.m), (columns, asked.n))
            }
        batch = [self.most[axis] or 0 for axis in self.roles.batch]
        most = {BATCH: prod(batch), M: self.most[rows], N: self.most[columns]}
        if self.chip.meets_on_chip:
            tiles = self._base_tiles(self.chip, self._products[0], asked, most)
            return {rows: align_up(tiles.m, granule), columns: tiles.n}
        tiles = self._base_tiles(self.chip, self._products[0], replace(asked, m=0, n=0), most)
        return {rows: asked.m or align_up(tiles.m, granule), columns: asked.n or tiles.n}

    def choose(self) -> Sizes:
        """The largest tiles that fit with one slot for each buffer. Raises `TooLargeError`."""
        rows, columns = self.roles.rows, self.roles.columns
        widths = [width_bytes(tile.element) for tile in self.tiles if tile.is_open]
        granule = VECTOR_CORES_PER_CUBE * max([FRACTAL_ROWS, *(BLOCK_BYTES // n for n in widths)])
        least = {rows: self.asked.m or (granule if self._has_loop else _LEAST_ROWS_UNLESS_LOOPING)}
        least |= {} if columns is None else {columns: self.asked.n or _UNIT}
        tiled = self._first_guess(granule)
        while True:
            try:
                return self._fitted(tiled, granule)
            except TooLargeError as excess:
                if not (free := [axis for axis in tiled if tiled[axis] > least[axis]]):
                    raise TooLargeError(f"with {tiled[rows]} rows to a tile, {excess}") from None
                axis = max(reversed(free), key=tiled.__getitem__)
                tiled[axis] = align_up(tiled[axis] // 2, granule if axis == rows else _UNIT)
