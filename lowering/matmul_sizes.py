"""How large the tiles of a matrix product are."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from fractions import Fraction

from ..dialects.layout import align_up
from ..dialects.memory import width_bytes
from ..targets.chips import FRACTAL_ROWS, MX_GROUP_ELEMENTS, MX_K_GRANULE, Chip
from .contractions import BATCH, FactorType, K, M, N
from .fractals import granule_of

_BASE_M, _BASE_N, _BASE_K_BYTES, _STEPS_PER_LOAD = 128, 256, 128, 4
"""Two of each then fill L0B and L0C, and three quarters of L1."""
_LEAST_SHARED = 64
"""No tile gets smaller than this for the sake of idle cores."""
_ACCUMULATOR_BYTES = 4


@dataclass(frozen=True)
class BaseTiles:
    m: int
    n: int
    k: int
    l1_k: int


@dataclass(frozen=True)
class _Element:
    width_bytes: Fraction
    scale_bytes: Fraction
    granule: int
    k_granule: int

    @staticmethod
    def of(factor: FactorType) -> "_Element":
        type_ = factor.element
        width = Fraction(width_bytes(type_), factor.elements_per_column)
        if factor.is_scaled:
            return _Element(width, Fraction(1, MX_GROUP_ELEMENTS), FRACTAL_ROWS, MX_K_GRANULE)
        return _Element(width, Fraction(0), granule_of(type_), granule_of(type_))


def _option(name: str) -> str:
    return name if name == "l1_k" else f"base_{name}"


def _excesses(
    chip: Chip, tiles: BaseTiles, element: _Element, depth: int
) -> Iterator[tuple[str, list[str]]]:
    """For each space that is too small: why, and the sizes that would help, the cheapest first."""
    m, n, k, l1_k = tiles.m, tiles.n, tiles.k, tiles.l1_k
    width, sides = element.width_bytes, ["m", "n"] if m > n else ["n", "m"]
    for space, slots, size_bytes, names in (
        ("l0c", 1, m * n * _ACCUMULATOR_BYTES, sides),
        ("l0a", depth, int(m * k * width), ["k", "m"]),
        ("l0b", depth, int(n * k * width), ["k", "n"]),
        ("l1", depth, int((m + n) * l1_k * (width + element.scale_bytes)), ["l1_k", "k", *sides]),
    ):
        if slots * size_bytes > (room := chip.spaces[space].usable_bytes):
            sizes = ", ".join(f"{_option(name)}={getattr(tiles, name)}" for name in sorted(names))
            taken = f"{slots} of {size_bytes:,} B" if slots > 1 else f"{size_bytes:,} B"
            yield f"with {sizes}, {space.upper()} needs {taken} and has {room:,} B", names


def choose_tiles(
    chip: Chip,
    asked: BaseTiles,
    factor: FactorType,
    most: Mapping[str, int | None],
    depth: int,
    cores: int,
) -> BaseTiles:
    """Fill in the sizes that are 0. `most` bounds the extents. Raises `ValueError`."""
    element = _Element.of(factor)
    granule, k_granule = element.granule, element.k_granule
    units = {"m": granule, "n": granule, "k": k_granule, "l1_k": asked.k or k_granule}
    for name, size in asdict(asked).items():
        if size % (unit := units[name]):
            raise ValueError(f"{_option(name)} is {size}, and must be a multiple of {unit}")

    def clipped(size: int, loop: str, unit: int = granule) -> int:
        return min(size, align_up(most[loop] or size, unit))

    def halved(name: str) -> BaseTiles | None:
        size = getattr(tiles, name)
        smaller = align_up(size // 2, tiles.k if name == "l1_k" else units[name])
        if name == "k":  # It must go on dividing l1_k.
            smaller = max(n for n in range(k_granule, smaller + 1, k_granule) if not tiles.l1_k % n)
        is_free = not getattr(asked, name) and smaller < size
        return replace(tiles, **{name: smaller}) if is_free else None

    def idles_cores() -> bool:
        batch, rows, columns = (most[loop] or 2**62 for loop in (BATCH, M, N))
        return 2 * batch * -(-rows // tiles.m) * -(-columns // tiles.n) <= cores

    k = clipped(asked.k or _BASE_K_BYTES // element.width_bytes, K, k_granule)
    while not asked.k and asked.l1_k % k:
        k -= k_granule
    m, n = clipped(asked.m or _BASE_M, M), clipped(asked.n or _BASE_N, N)
    tiles = BaseTiles(m, n, k, clipped(align_up(asked.l1_k or _STEPS_PER_LOAD * k, k), K, k))
    while idles_cores():
        sides = sorted("mn", key=lambda name: -getattr(tiles, name))
        choices = (halved(name) for name in sides if getattr(tiles, name) > _LEAST_SHARED)
        if (smaller := next(filter(None, choices), None)) is None:
            break
        tiles = smaller
    while excess := next(_excesses(chip, tiles, element, depth), None):
        if (smaller := next(filter(None, map(halved, excess[1])), None)) is None:
            raise ValueError(excess[0])
        tiles = smaller
    return tiles
