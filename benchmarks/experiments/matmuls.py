"""The matmul samples of asc-devkit and cann-samples; measurements.csv gives the path of each."""

from dataclasses import replace
from functools import partial

from xasc.targets.chips import ASCEND_910B

from . import Case
from .cube_program import Corner, CubeProgram
from .elementwise import lanewise
from .schedule import Schedule
from .writer import Kernel, Number, Value

DATA, SCALES = ("a", "b"), ("a_scales", "b_scales")

_MM1K = Schedule(1024, 2048, 4096, "bf16", "bf16", base_k=64, l1_k=256, b_layout="kn")
_MM8K = Schedule(
    8192,
    8192,
    8192,
    "f16",
    "f16",
    base_k=64,
    l1_k=256,
    block=(8, 4),
    band=4,
    groups=(("a",), ("b",)),
    l1_order="by_factor",
    prefetch="within_tile",
    unit_flag=True,
)
_PINGPONG = Schedule(
    8448,
    4096,
    12288,
    "mxfp4",
    "bf16",
    base_k=256,
    l1_k=512,
    scale_k=512,
    band=33,
    groups=(SCALES, DATA),
)
_MX_SCALE = Schedule(
    128,
    8192,
    4096,
    "mxfp4",
    "bf16",
    base_k=512,
    l1_k=1024,
    base_m=128,
    base_n=128,
    scale_k=1024,
    groups=(SCALES, DATA),
    l1_order="by_slot",
    unit_flag=True,
)
_MX8K = Schedule(
    8192,
    8192,
    8192,
    "mxfp4",
    "bf16",
    base_k=256,
    l1_k=512,
    scale_k=2048,
    block=(8, 4),
    band=4,
    groups=(DATA, SCALES),
)
_MM8K_A2 = replace(_MM8K, chip=ASCEND_910B, cores=24, base_m=128, a_k=512, block=(16, 6))
_TWO_ROUNDS_A2 = replace(_MM8K_A2, block=(8, 6))
# The library's Matmul is taken to issue what the hand-written kernel does, in the same order and
# with no more scalar work. Where L1 is not said to be double-buffered, nothing is.
_LIBRARY_A2 = replace(_MM8K_A2, unit_flag=False)
_PLAIN_A2 = replace(_LIBRARY_A2, l1_k=64, a_k=0, depth=1, groups=(DATA,), prefetch="none")
_ONE_CORE_A2 = replace(_PLAIN_A2, cores=1, block=(1, 1))
SCHEDULES = {
    "mm1k.single": replace(_MM1K, base_k=128, l1_k=512, depth=1),
    "mm1k.n_buffer": _MM1K,
    "mm1k.l1_bank": replace(_MM1K, l1_order="by_slot"),
    "mm1k.preload": replace(_MM1K, prefetch="across_tiles"),
    "mm1k.weightnz": replace(_MM1K, b_layout="nz"),
    # One window holds all four rows of tiles, so the serpentine never turns.
    "mm1k.swat": replace(_MM1K, band=4),
    "mm8k_950.one_round": _MM8K,
    # The sample also takes its flags and sets them again between the two rounds.
    "mm8k_950.l2_split": replace(_MM8K, block=(4, 4)),
    "mm_relu.matmul": replace(_MM8K, result="f32", cores=28, block=(4, 4), band=8),
    "mx_pingpong.single": replace(
        _PINGPONG, l1_k=1024, scale_k=1024, depth=1, groups=(DATA + SCALES,)
    ),
    "mx_pingpong.double": _PINGPONG,
    "mx_scale.s1024": _MX_SCALE,
    "mx_scale.s8192": replace(_MX_SCALE, scale_k=8192),
    # The order of the library's buffers in L1 is assumed.
    "mx8k.lib_s512": replace(_MX8K, b_layout="kn", scale_k=512),
    "mx8k.lib_s2048": replace(_MX8K, b_layout="kn"),
    "mx8k.basic_s2048": replace(_MX8K, l1_order="by_factor", prefetch="within_tile"),
    "mm8k_a2.one_round": _MM8K_A2,
    "mm8k_a2.l2_split": _TWO_ROUNDS_A2,
    "mmlib_a2.case0": replace(_ONE_CORE_A2, base_m=64, base_n=64, band=128),
    "mmlib_a2.case1": replace(_ONE_CORE_A2, band=64),
    "mmlib_a2.case2": replace(_PLAIN_A2, block=(32, 3), block_n=683, band=2),
    "mmlib_a2.case3": _PLAIN_A2,
    # The library's choice for B is assumed to be the K that A was given.
    "mmlib_a2.case4": replace(_LIBRARY_A2, l1_k=128, a_k=0),
    "mmlib_a2.case5": _LIBRARY_A2,
    # These two differ only in the library's scalar work.
    "mmlib_a2.case6": replace(_TWO_ROUNDS_A2, unit_flag=False),
    "mmlib_a2.case7": replace(_TWO_ROUNDS_A2, unit_flag=False),
    "mmlib_a2.case8": _TWO_ROUNDS_A2,
}


def matmul(schedule: Schedule) -> str:
    kernel = Kernel("matmul", schedule.chip)
    cube = CubeProgram(kernel, schedule)
    with kernel.launch(schedule.cores, cube=True) as core, cube.tiles(core) as (product, corner):
        cube.store(product, corner)
    return str(kernel)


def _halves_in_ub(kernel: Kernel, s: Schedule) -> tuple[Value, Value]:
    size_bytes = s.base_m // 2 * s.base_n * 4
    return (
        kernel.alloc("x", "ub", "f32", size_bytes, at=0),
        kernel.alloc("y", "ub", "f32", size_bytes, at=size_bytes),
    )


def _clamp_half(
    kernel: Kernel,
    s: Schedule,
    c: Value,
    x: Value,
    y: Value,
    corner: Corner,
    half: Number,
    from_gm: bool,
) -> None:
    """One mutex guards both buffers, so no two of its steps overlap."""
    rows, gap_bytes = s.base_m // 2, (s.n - s.base_n) * 4
    start = ((corner[0] + half * rows) * s.n + corner[1]) * 4
    box = {"bursts": rows, "length": s.base_n * 4}
    freed = "mte3 -> mte2" if from_gm else "mte3 -> v"
    kernel.wait(freed, 0)
    if from_gm:
        kernel.copy("data_copy_pad", c, start, x, 0, **box, src_gap=gap_bytes, dst_gap=0)
        kernel.hand_over("mte2 -> v", 0)
    lanewise(kernel, [("relu", "x")], "f32", {"x": x}, y, rows * s.base_n)
    kernel.hand_over("v -> mte3", 0)
    kernel.copy("data_copy_pad", y, 0, c, start, **box, src_gap=0, dst_gap=gap_bytes)
    kernel.set(freed, 0)


def relu(s: Schedule) -> str:
    """In place, on the vector cores of the same cube cores. A block's tiles count across."""
    kernel, (down, across) = Kernel("relu"), s.block
    c = kernel.argument("c", (s.m, s.n), "f32")
    with kernel.launch(2 * s.cores) as core, kernel.primed(1, "mte3 -> mte2"):
        x, y = _halves_in_ub(kernel, s)
        with (
            kernel.loop("block", s.blocks, core // 2, s.cores) as block,
            kernel.loop("tile", down * across) as tile,
        ):
            row, column = s.corner(block)
            corner = row + tile // across * s.base_m, column + tile % across * s.base_n
            _clamp_half(kernel, s, c, x, y, corner, core % 2, from_gm=True)
    return str(kernel)


def matmul_relu(s: Schedule, via_gm: bool) -> str:
    """As in the sample, no flag holds the cube back; the vector cores must be quicker."""
    kernel = Kernel("matmul_relu")
    cube, freed = CubeProgram(kernel, s), "mte3 -> mte2" if via_gm else "mte3 -> v"
    with kernel.launch(s.cores, cube=True) as core:
        x, y = _halves_in_ub(kernel, s)
        with kernel.region("asc.vector_cores"):
            kernel.set(freed, 0)
        with cube.tiles(core) as (product, corner):
            if via_gm:
                cube.store(product, corner)
            else:
                cube.drain(product, x, 0, s.base_n, "dual_rows")
            kernel.op("asc.set_cross_flag fix {}", 8)
            with kernel.region("asc.vector_cores {}", half := kernel.fresh("half")):
                kernel.op("asc.wait_cross_flag s {}", 8)
                _clamp_half(kernel, s, cube.c, x, y, corner, half, via_gm)
        with kernel.region("asc.vector_cores"):
            kernel.wait(freed, 0)
    return str(kernel)


def cases() -> list[Case]:
    sources = {name: partial(matmul, schedule) for name, schedule in SCHEDULES.items()}
    fused = SCHEDULES["mm_relu.matmul"]
    sources |= {
        "mm_relu.relu": partial(relu, fused),
        "mm_relu.via_gm": partial(matmul_relu, fused, via_gm=True),
        "mm_relu.via_ub": partial(matmul_relu, fused, via_gm=False),
    }
    return [Case(name, source) for name, source in sources.items()]
