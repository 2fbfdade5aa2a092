"""How large the tiles of a matrix product are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from math import gcd, prod

from ..analysis.expr import Expr, ceil_div
from ..dialects.layout import align_up
from ..dialects.memory import width_bytes
from ..targets.chips import FRACTAL_ROWS, MX_GROUP_ELEMENTS, MX_K_GRANULE, Chip
from .fractals import granule_of
from .matrices import BATCH, FactorType, K, M, N

FILLING_L0C, HALF_OF_L0C = (256, 256), (128, 256)
"""The first M and N to try. The larger reads a third less from L2, and has one slot."""
_BASE_K_BYTES, _STEPS_PER_LOAD = 128, 4
"""Two of each then fill L0A, L0B and L1."""
_LEAST_SHARED = 64
"""No side gets smaller than this for the sake of idle cores."""
_BALANCED_SIDE = 192
"""When all cores read from L2, a square tile of this side loads for as long as it multiplies."""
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


def filling_l0c(chip: Chip) -> tuple[int, int]:
    """The first M and N to try for a product that has L0C to itself."""
    fits = prod(FILLING_L0C) * _ACCUMULATOR_BYTES <= chip.spaces["l0c"].usable_bytes
    return FILLING_L0C if fits else HALF_OF_L0C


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


def _halvings(tiles: BaseTiles, asked: BaseTiles, granule: int) -> Iterator[tuple[int, int]]:
    """M and N as they are, and after each halving of the longest that nobody has asked for."""
    sides = {"m": tiles.m, "n": tiles.n}
    yield tiles.m, tiles.n
    while free := [
        name for name in sides if sides[name] > _LEAST_SHARED and not getattr(asked, name)
    ]:
        longest = max(free, key=sides.__getitem__)
        sides[longest] = align_up(sides[longest] // 2, granule)
        yield sides["m"], sides["n"]


def _times(
    choices: Sequence[tuple[int, int]], extents: Mapping[str, Expr], cores: int
) -> dict[tuple[int, int], Expr]:
    """How long the busiest core takes with each M and N, in a unit of no meaning."""
    costs = {(m, n): max(2 * m * n, _BALANCED_SIDE * (m + n)) for m, n in choices}
    return {
        (m, n): ceil_div(extents[BATCH] * ceil_div(extents[M], m) * ceil_div(extents[N], n), cores)
        * (cost // gcd(*costs.values()))
        for (m, n), cost in costs.items()
    }


def run_time_choices(
    tiles: BaseTiles, asked: BaseTiles, factor: FactorType, extents: Mapping[str, Expr], cores: int
) -> dict[tuple[int, int], Expr]:
    """The sides that fit the buffers of `tiles`, largest first, and the time that each takes."""
    choices = list(_halvings(tiles, asked, _Element.of(factor).granule))
    is_chosen = all(extents[loop].constant for loop in (BATCH, M, N))
    return _times(choices[:1] if is_chosen else choices, extents, cores)


def choose_tiles(
    chip: Chip,
    asked: BaseTiles,
    factor: FactorType,
    most: Mapping[str, int | None],
    depth: int,
    cores: int,
    first: tuple[int, int] = HALF_OF_L0C,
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

    k = clipped(asked.k or _BASE_K_BYTES // element.width_bytes, K, k_granule)
    while not asked.k and asked.l1_k % k:
        k -= k_granule
    m, n = clipped(asked.m or first[0], M), clipped(asked.n or first[1], N)
    tiles = BaseTiles(m, n, k, clipped(align_up(asked.l1_k or _STEPS_PER_LOAD * k, k), K, k))
    if all(most[loop] for loop in (BATCH, M, N)):
        extents = {loop: Expr.of(bound or 0) for loop, bound in most.items()}
        times = _times(list(_halvings(tiles, asked, granule)), extents, cores)
        m, n = min(times, key=lambda sides: times[sides].constant or 0)
        tiles = replace(tiles, m=m, n=n)
    while excess := next(_excesses(chip, tiles, element, depth), None):
        if (smaller := next(filter(None, map(halved, excess[1])), None)) is None:
            raise ValueError(excess[0])
        tiles = smaller
    return tiles
