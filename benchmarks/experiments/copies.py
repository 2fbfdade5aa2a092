"""Reading an f16 matrix into UB or L1, after asc-devkit's `04_memory_access/data_copy`.

Every copy lands in the same buffer with nothing between them, as in the original. Nothing reads it.
"""

from functools import partial

from xasc.targets.chips import DEFAULT_CHIP, Chip

from . import CHIP_SUFFIXES, Case
from .writer import Kernel, Number, Value


def _all_cores(space: str, chip: Chip) -> int:
    return chip.cube_cores if space == "l1" else chip.vector_cores


def _read_tile(
    kernel: Kernel,
    space: str,
    x: Value,
    pitch: int,
    tile: Value,
    row: Number,
    column: Number,
    rows: int,
    columns: Number,
) -> None:
    start = (row * pitch + column) * 2
    if space == "ub":
        gaps = {"src_gap": (pitch - columns) * 2, "dst_gap": 0}
        kernel.copy("data_copy_pad", x, start, tile, 0, bursts=rows, length=columns * 2, **gaps)
    else:
        pitches = {"src_pitch": pitch, "dst_pitch": rows}
        kernel.copy("nd_to_nz", x, start, tile, 0, rows=rows, columns=columns, **pitches)


def own_rows(
    space: str,
    tile_rows: int,
    tile_columns: int,
    m: int = 12288,
    n: int = 12288,
    passes: int = 1,
    parts: int = 1,
    cores: int = 0,
    chip: Chip = DEFAULT_CHIP,
) -> str:
    """Each core reads its own rows: each of `parts` of the columns, `passes` times in turn."""
    kernel, cores = Kernel(f"gm_to_{space}", chip), cores or _all_cores(space, chip)
    x = kernel.argument("x", (m, n), "f16")
    with kernel.launch(cores, cube=space == "l1") as core:
        tile = kernel.alloc("tile", space, "f16", tile_rows * tile_columns * 2, at=0)
        first = core * (m // cores)
        with (
            kernel.loop("part", n, step=n // parts) as part,
            kernel.loop("pass", passes),
            kernel.loop("row", first + m // cores, first, tile_rows) as row,
            kernel.loop("column", part + n // parts, part, tile_columns) as column,
        ):
            columns = kernel.clipped(column, tile_columns, n)
            _read_tile(kernel, space, x, n, tile, row, column, tile_rows, columns)
    return str(kernel)


def all_rows(
    space: str,
    rotated: bool,
    m: int = 8192,
    n: int = 512,
    cores: int = 0,
    chip: Chip = DEFAULT_CHIP,
) -> str:
    """Each core reads the whole matrix past L2, from row 0 or from its own block of rows."""
    kernel, cores = Kernel(f"gm_to_{space}", chip), cores or _all_cores(space, chip)
    x, rows, columns = kernel.argument("x", (m, n), "f16", bypass_l2=True), m // cores, 64
    with kernel.launch(cores, cube=space == "l1") as core:
        tile = kernel.alloc("tile", space, "f16", rows * columns * 2, at=0)
        with kernel.loop("block", cores) as block:
            row = ((block + core) % cores if rotated else block) * rows
            with kernel.loop("column", n, step=columns) as column:
                _read_tile(kernel, space, x, n, tile, row, column, rows, columns)
    return str(kernel)


def cases() -> list[Case]:
    sources = {}
    for suffix, chip in CHIP_SUFFIXES.items():
        own = partial(own_rows, chip=chip)
        sources |= {
            f"gm2ub_{suffix}.t1x64": partial(own, "ub", 1, 64),
            f"gm2ub_{suffix}.t64x64": partial(own, "ub", 64, 64),
            f"gm2ub_{suffix}.t64x1024": partial(own, "ub", 64, 1024),
            f"gm2ub_{suffix}.unaligned": partial(own, "ub", 64, 1024, n=12287),
            f"gm2l1_{suffix}.t64x64": partial(own, "l1", 64, 64),
            f"gm2l1_{suffix}.t64x256": partial(own, "l1", 64, 256),
            f"gm2l1_{suffix}.unaligned": partial(own, "l1", 64, 256, n=12287),
        }
        for space in ("ub", "l1"):
            again = partial(own, space, 64, 1024, passes=4)
            whole = partial(all_rows, space, m=128 * chip.vector_cores, chip=chip)
            sources |= {
                f"gm2{space}_l2_{suffix}.whole": again,
                f"gm2{space}_l2_{suffix}.quarters": partial(again, parts=4),
                f"gm2{space}_same_{suffix}.same": partial(whole, rotated=False),
                f"gm2{space}_same_{suffix}.rotated": partial(whole, rotated=True),
            }
    return [Case(name, source) for name, source in sources.items()]
