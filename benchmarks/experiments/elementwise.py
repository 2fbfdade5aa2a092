"""Add, GELU and ND to NZ, after the best-practice samples of asc-devkit.

On the 950 a call such as `Add(z, x, y, n)` is a vector function of its own, which loads, computes
and stores a register a trip under an updated mask. On the A2 it is one instruction.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from xasc.targets.chips import ASCEND_910B, DEFAULT_CHIP, Chip

from . import Case
from .writer import BLOCK_BYTES, WIDTH_BYTES, Kernel, Number, Value

REGISTER_BYTES = 256
FREED = ("v -> mte2", "mte3 -> v")

Step = tuple[str, *tuple[str | float, ...]]
"""An `ascv` op and its operands: a scalar, the name of an input, or `y` for the last result."""

GELU: Sequence[Step] = (
    ("mul", "x", "x"),
    ("mul", "y", "x"),
    ("muls", "y", 0.044715),
    ("add", "x", "y"),
    ("muls", "y", -1.595769),
    ("exp", "y"),
    ("adds", "y", 1.0),
    ("div", "x", "y"),
)


def lanewise(
    kernel: Kernel,
    steps: Sequence[Step],
    element: str,
    inputs: dict[str, Value],
    output: Value,
    count: Number,
    unroll: int = 1,
) -> None:
    """One vector function over `count` elements. Unrolling needs a static count."""
    width, type_ = WIDTH_BYTES[element], f"!ascv.reg<{element}>"
    lanes = REGISTER_BYTES // width

    def trip(at: Number, left: Number) -> Value:
        mask, rest = kernel.fresh("mask"), kernel.fresh("rest")
        kernel.op(f"{{}}, {{}} = ascv.update_mask b{8 * width} {{}}", mask, rest, left)
        known, load = dict(scalars), f"ascv.load_align {{}} + {{}} : {type_}"
        for name, *operands in steps:
            if len(steps) > 1:
                fresh = [each for each in dict.fromkeys(operands) if each not in known]
                known |= {each: kernel.value(load, inputs[each], at) for each in fresh}
            # A call of the library loads each of its operands, even the same one twice.
            loaded = [known.get(each) or kernel.value(load, inputs[each], at) for each in operands]
            text = f"ascv.{name} {'{}, ' * len(operands)}{{}} : {type_}"
            known["y"] = kernel.value(text, *loaded, mask)
        kernel.op("ascv.store_align {}, {} + {}, {}", known["y"], output, at, mask)
        return rest

    numbers = [each for step in steps for each in step if isinstance(each, float)]
    scalars = {n: kernel.value(f"arith.constant {n} : {element}") for n in numbers}
    trips = (count + (lanes - 1)) // lanes
    with kernel.region("asc.vf"):
        index, left, after = kernel.fresh("i"), kernel.fresh("left"), kernel.fresh("after")
        head = "{} = ascv.loop {} to {} iter_args({} = {})"
        with kernel.region(head, after, index, trips // unroll, left, count):
            first = index * (unroll * REGISTER_BYTES)
            for copy in range(unroll):
                left = trip(first + copy * REGISTER_BYTES, left)
            kernel.op("ascv.yield {}", left)
        for each in range(trips - trips % unroll, trips) if unroll > 1 else ():
            after = trip(each * REGISTER_BYTES, after)


@contextmanager
def computing(kernel: Kernel, slot: Number) -> Iterator[None]:
    """The flags between a tile's copies in and its copy out."""
    kernel.hand_over("mte2 -> v", slot)
    kernel.wait("mte3 -> v", slot)
    yield
    kernel.set("v -> mte2", slot)
    kernel.hand_over("v -> mte3", slot)


def _add_scalars(kernel: Kernel, x: Value, y: Value, z: Value, count: Number, room: int) -> None:
    """The flags stand for those that the vendor's compiler puts around scalar accesses."""
    type_ = f"memref<{room}xf16, #asc.ub>"
    kernel.hand_over("v -> s", 0)
    with kernel.loop("i", count) as i:
        halves = [kernel.value(f"memref.load {{}}[{{}}] : {type_}", each, i) for each in (x, y)]
        wide = [kernel.value("arith.extf {} : f16 to f32", each) for each in halves]
        total = kernel.value("arith.addf {}, {} : f32", *wide)
        narrow = kernel.value("arith.truncf {} : f32 to f16", total)
        kernel.op(f"memref.store {{}}, {{}}[{{}}] : {type_}", narrow, z, i)
    kernel.hand_over("s -> v", 0)


def add(
    cores: int,
    tile: int,
    depth: int = 1,
    scalar: bool = False,
    bypass_l2: bool = False,
    total: int = 8192 * 8192,
    room: int = 21840,
    places: Sequence[tuple[int, int]] = (),
    chip: Chip = DEFAULT_CHIP,
) -> str:
    """z = x + y in f16. Buffers lie `room` elements apart, whatever the size of a tile, unless
    `places` has the address of each and the distance to its second slot.

    Shares that do not come out even are assumed to be rounded up to 512 B.
    """
    kernel, share = Kernel("add", chip), -(-total // (cores * 256)) * 256
    places = places or [(2 * room * position, 6 * room) for position in range(3)]
    x, y, z = (kernel.argument(n, (total,), "f16", bypass_l2 and n != "z") for n in "xyz")
    whole = {"bursts": 1, "length": 0, "src_gap": 0, "dst_gap": 0}

    def own(core: Value) -> Number:
        return kernel.clipped(core * share, share, total) if total % share else share

    with (
        kernel.launch(cores) as core,
        kernel.primed(depth, *FREED),
        kernel.loop("trip", ((length := own(core)) + (tile - 1)) // tile) as trip,
    ):
        slot = trip % depth
        x_ub, y_ub, z_ub = (
            kernel.alloc(f"{name}_ub", "ub", "f16", 2 * tile, at, slot, apart * (depth - 1))
            for name, (at, apart) in zip("xyz", places, strict=True)
        )
        done = trip * tile
        count, start = kernel.clipped(done, tile, length), (core * share + done) * 2
        whole["length"] = count // (BLOCK_BYTES // 2)
        kernel.wait("v -> mte2", slot)
        kernel.copy("data_copy", x, start, x_ub, 0, **whole)
        kernel.copy("data_copy", y, start, y_ub, 0, **whole)
        with computing(kernel, slot):
            if scalar:
                _add_scalars(kernel, x_ub, y_ub, z_ub, count, tile)
            elif not chip.has_registers:
                with kernel.region("asc.vf"):
                    text = "ascm.add {} + {}, {} + {}, {} + {} count {} : f16"
                    kernel.op(text, z_ub, 0, x_ub, 0, y_ub, 0, count)
            else:
                lanewise(kernel, [("add", "a", "b")], "f16", {"a": x_ub, "b": y_ub}, z_ub, count)
        kernel.copy("data_copy", z_ub, 0, z, start, **whole)
        kernel.set("mte3 -> v", slot)
    return str(kernel)


def gelu(
    fused: bool,
    unroll: int = 1,
    m: int = 8192,
    n: int = 8192,
    core_rows: int = 256,
    core_columns: int = 4096,
) -> str:
    """In f32, two rows to a tile. The cores' shares count down the matrix, then across."""
    kernel, down = Kernel("gelu"), m // core_rows
    x, y = (kernel.argument(name, (m, n), "f32") for name in "xy")
    count, row_bytes, gap_bytes = 2 * core_columns, 4 * core_columns, 4 * (n - core_columns)
    with kernel.launch(down * (n // core_columns)) as core, kernel.primed(2, *FREED):
        first = core % down * (core_rows * n * 4) + core // down * row_bytes
        with kernel.loop("trip", core_rows // 2) as trip:
            slot, start, rows = trip % 2, first + trip * (8 * n), {"bursts": 2, "length": row_bytes}
            x_ub = kernel.alloc("x_ub", "ub", "f32", 4 * count, 0, slot, 4 * count)
            y_ub = kernel.alloc("y_ub", "ub", "f32", 4 * count, 8 * count, slot, 4 * count)
            kernel.wait("v -> mte2", slot)
            kernel.copy("data_copy_pad", x, start, x_ub, 0, **rows, src_gap=gap_bytes, dst_gap=0)
            with computing(kernel, slot):
                for position, steps in enumerate([GELU] if fused else [[step] for step in GELU]):
                    if position:
                        kernel.op("asc.pipe_barrier v")
                    lanewise(kernel, steps, "f32", {"x": x_ub, "y": y_ub}, y_ub, count, unroll)
            kernel.copy("data_copy_pad", y_ub, 0, y, start, **rows, src_gap=0, dst_gap=gap_bytes)
            kernel.set("mte3 -> v", slot)
    return str(kernel)


def _spread_rows(kernel: Kernel, nd: Value, nz: Value, rows: Number, stride: int) -> None:
    """The blocks of each row land `stride` apart."""
    if not kernel.chip.has_registers:
        text = "ascm.copy {} + {} [{}, {}], {} + {} [{}, {}] repeats {} mask {} : f16"
        kernel.op(text, nz, 0, stride, 1, nd, 0, 1, 8, rows, 128)
        return
    mask = kernel.value("ascv.create_mask b16 all")
    with kernel.region("ascv.loop {} to {}", r := kernel.fresh("row"), rows):
        lanes = kernel.value("ascv.load_align {} + {} : !ascv.reg<f16>", nd, r * REGISTER_BYTES)
        store = "ascv.store_blocks {}, {} + {} stride {}, {}"
        kernel.op(store, lanes, nz, r * BLOCK_BYTES, stride, mask)
        kernel.op("ascv.yield")


def nd_to_nz(
    padded: bool,
    m: int = 8192,
    n: int = 8192,
    splits: int = 8,
    tile_rows: int = 144,
    chip: Chip = DEFAULT_CHIP,
) -> str:
    """f16 tiles 256 B wide, on `splits` cores across and up to as many down."""
    kernel, blocks = Kernel("nd_to_nz", chip), REGISTER_BYTES // BLOCK_BYTES
    bands = min(splits, chip.vector_cores // splits)
    x, z = kernel.argument("x", (m, n), "f16"), kernel.argument("z", (n // 16, m, 16), "f16")
    stride, shift_bytes = tile_rows + padded, REGISTER_BYTES * (padded and chip.has_registers)
    nd_bytes, nz_bytes = tile_rows * REGISTER_BYTES, stride * REGISTER_BYTES
    across, (down, extra) = n // 128 // splits, divmod(-(-m // tile_rows), bands)
    with kernel.launch(bands * splits) as core, kernel.primed(2, *FREED):
        band = core // splits
        top, bottom = (each * down + kernel.least(each, extra) for each in (band, band + 1))
        with kernel.loop("trip", (bottom - top) * across) as trip:
            slot, row = trip % 2, (top + trip // across) * tile_rows
            column = (core % splits * across + trip % across) * 128
            rows = kernel.clipped(row, tile_rows, m)
            nd = kernel.alloc("nd", "ub", "f16", nd_bytes, 0, slot, nd_bytes)
            nz_at, nz_apart = 2 * nd_bytes + shift_bytes, nz_bytes + shift_bytes
            nz = kernel.alloc("nz", "ub", "f16", nz_bytes, nz_at, slot, nz_apart)
            kernel.wait("v -> mte2", slot)
            fields = {"bursts": rows, "length": blocks, "src_gap": n // 16 - blocks, "dst_gap": 0}
            kernel.copy("data_copy", x, (row * n + column) * 2, nd, 0, **fields)
            with computing(kernel, slot), kernel.region("asc.vf"):
                _spread_rows(kernel, nd, nz, rows, stride)
            fields = {
                "bursts": blocks,
                "length": rows,
                "src_gap": stride - rows,
                "dst_gap": m - rows,
            }
            kernel.copy("data_copy", nz, 0, z, row * BLOCK_BYTES + column * (2 * m), **fields)
            kernel.set("mte3 -> v", slot)
    return str(kernel)


def cases() -> list[Case]:
    add_a2 = partial(add, room=16384, chip=ASCEND_910B)
    apart = [(0, 0x10000), (32512, 0x10000), (0x20000, 32512)]  # The last distance is assumed.
    sources = {
        "add_950.case0": partial(add, 1, 4096, scalar=True),
        "add_950.case1": partial(add, 1, 4096),
        "add_950.case2": partial(add, 64, 4096),
        "add_950.case3": partial(add, 64, 21760),
        "add_950.case4": partial(add, 64, 21760, depth=2),
        "add_950.case5": partial(add, 64, 21760, depth=2, bypass_l2=True),
        "gelu.unfused": partial(gelu, fused=False),
        "gelu.fused": partial(gelu, fused=True),
        "gelu.unroll6": partial(gelu, fused=True, unroll=6),
        "nd2nz_950.stride144": partial(nd_to_nz, padded=False),
        "nd2nz_950.stride145": partial(nd_to_nz, padded=True),
        "add_a2.case0": partial(add_a2, 1, 4096, scalar=True),
        "add_a2.case1": partial(add_a2, 1, 4096),
        "add_a2.case2": partial(add_a2, 48, 4096),
        "add_a2.case3": partial(add_a2, 48, 16384),
        "add_a2.case4": partial(add_a2, 48, 16384, depth=2),
        "add_a2.case5": partial(add_a2, 48, 16384, depth=2, bypass_l2=True),
        "add_a2.case6": partial(add_a2, 48, 16256, depth=2, bypass_l2=True, places=apart),
        "nd2nz_a2.stride144": partial(nd_to_nz, padded=False, chip=ASCEND_910B),
        "nd2nz_a2.stride145": partial(nd_to_nz, padded=True, chip=ASCEND_910B),
    }
    return [Case(name, source) for name, source in sources.items()]
