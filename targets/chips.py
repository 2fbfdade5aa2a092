"""Sizes and limits of each chip.

Sources are pages of the vendor's `cannmirror/asc-devkit` (0da921b); docs/hardware.md lists them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

KIB = 1024

# The instruction set itself fixes these (register API pages), so the dialects use them directly.
BLOCK_BYTES = 32
REGISTER_BYTES = 256
REGISTER_BLOCKS = REGISTER_BYTES // BLOCK_BYTES
MAX_HARDWARE_LOOP_TRIPS = 2**16 - 1
MAX_HARDWARE_LOOP_DEPTH = 4
MAX_BLOCK_STRIDE = 2**16 - 1

# Field ranges of the memory-based vector calls (pages on repeats and strides, and on Copy).
MAX_REPEATS = 255
MAX_SHORT_STRIDE = 255
MAX_COPY_REPEAT_STRIDE = 4095

# Field ranges of DataCopyParams (DataCopy API page).
MAX_COPY_BURSTS = 4095
MAX_COPY_FIELD_BLOCKS = 2**16 - 1

# DataCopyPad API page. Its burst count and its gap in UB are as above.
PADDED_COPY_PATHS = (("gm", "ub"), ("ub", "gm"))
MAX_PADDED_COPY_BYTES = 2**21 - 1
MAX_PADDED_COPY_GAP_BYTES = 2**40 - 1

# The cube's layouts and instructions (pages on fractals, Nd2Nz, LoadData and Mmad).
FRACTAL_ROWS = 16
FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES
L0C_ROW_BYTES = 64
MAX_NZ_ROWS = 2**14
MAX_LOAD_STEP_FRACTALS = 255
MAX_LOAD_REPEATS = 255
MAX_MMAD_EXTENT = 4095
LEAST_SELF_ORDERED_FRACTALS = 10
"""After an Mmad with a smaller result, the next one on the same part of L0C needs a barrier."""
UNIT_FLAG_BYTES = 512
"""Each stretch of this size in L0C has a bit that says whether it is full."""

# Between a cube core and its vector cores (CrossCoreSetFlag API page).
VECTOR_CORES_PER_CUBE = 2
CROSS_FLAG_IDS = 11
"""In each direction. There are 16, and `SyncAll` takes some of the rest."""
SECOND_CORE_FLAG_OFFSET = 16
MAX_CROSS_FLAG_COUNT = 15

# MX formats (pages on MmadMx and its loads).
MX_GROUP_ELEMENTS = 32
MX_K_GRANULE = 64
MX_ADDRESS_RATIO = 16
"""The scales of a factor lie at its address in L0, divided by this."""
MAX_FILL_BLOCKS = 2**15 - 1

SCALAR_PIPE = "s"
"""It runs the program, and queues every other instruction on its pipe."""
VECTOR_PIPE = "v"
MATRIX_PIPE = "m"


@dataclass(frozen=True)
class Space:
    """An on-chip memory."""

    size_bytes: int
    usable_bytes: int
    alignment_bytes: int = BLOCK_BYTES
    bank_bytes: int | None = None
    """A read and a write collide unless they lie in different stretches of this size."""


@dataclass(frozen=True)
class Banks:
    """Block `b` of UB lies in group `b % groups` and in bank `b % banks`."""

    groups: int
    banks: int
    reads_per_group: int
    tiers: int = 1
    tier_blocks: int = 2**32
    """Each stretch of so many blocks is a tier, with `banks` of its own in the same groups."""


@dataclass(frozen=True)
class Cube:
    """Where the cube's instructions differ between chips (pages on each of them)."""

    left_is_zz: bool = False
    """In L0A the fractals lie row by row, and not column by column."""
    loads_windows: bool = True
    """One load into L0 takes a window of fractals, and not only a line of them."""
    has_dn_to_nz: bool = True
    can_disable_gemv: bool = True
    max_nd_pitch_elements: int = 2**63 - 1
    max_fixpipe_rows: int = 2**16 - 1


@dataclass(frozen=True)
class Chip:
    name: str
    spaces: Mapping[str, Space]
    ub_banks: Banks
    vector_registers: int
    mask_registers: int
    vector_cores: int
    pipes: tuple[str, ...]
    copy_pipes: Mapping[tuple[str, str], str]
    """The pipe that copies from one space to another, where any does."""
    flag_ids: int
    """How many flags each ordered pair of pipes has."""
    cube_cores: int = 0
    cube_pipes: tuple[str, ...] = ()
    cube_copy_pipes: Mapping[tuple[str, str], str] = field(
        default_factory=dict[tuple[str, str], str]
    )
    gm_alignment_bytes: int = 128
    """Where a run of adjacent bytes in GM should start."""
    cube: Cube = Cube()
    title: str = "Ascend 950"
    npu_arch: int = 3510
    """The vendor's compiler knows the chip by this number."""
    has_single_flags: bool = True
    """Whether a flag may join the cube with just one of its vector cores."""
    cross_wait_stops_issue: bool = False
    """Whether a wait between cores holds up all that follows on its core, and not just one pipe."""
    max_padded_copy_gap_bytes: int = MAX_PADDED_COPY_GAP_BYTES
    copy_gaps_may_be_negative: bool = True

    @property
    def has_registers(self) -> bool:
        """Without them, vector instructions go from UB to UB."""
        return self.vector_registers > 0

    @property
    def has_mx(self) -> bool:
        """Whether the cube multiplies fp8 and fp4 elements, with scales."""
        return "l0a_mx" in self.spaces

    @property
    def meets_on_chip(self) -> bool:
        """Whether the cube and its vector cores hand data over without a way through GM."""
        return ("l0c", "ub") in self.cube_copy_pipes


_WORKSPACE = Space(size_bytes=16 * KIB * KIB, usable_bytes=16 * KIB * KIB)
"""Our own limit on the GM that one AI core takes. Those of all cores then outgrow L2."""

ASCEND_950 = Chip(
    name="ascend950",
    spaces={
        # The top 8 KiB are reserved for spills (Reg programming guide).
        "ub": Space(size_bytes=256 * KIB, usable_bytes=248 * KIB),
        # Architecture specification, NPU arch 3510.
        "l1": Space(size_bytes=512 * KIB, usable_bytes=512 * KIB, bank_bytes=256 * KIB),
        "l0a": Space(size_bytes=64 * KIB, usable_bytes=64 * KIB, alignment_bytes=FRACTAL_BYTES),
        "l0b": Space(size_bytes=64 * KIB, usable_bytes=64 * KIB, alignment_bytes=FRACTAL_BYTES),
        "l0a_mx": Space(size_bytes=4 * KIB, usable_bytes=4 * KIB),
        "l0b_mx": Space(size_bytes=4 * KIB, usable_bytes=4 * KIB),
        "l0c": Space(size_bytes=256 * KIB, usable_bytes=256 * KIB, alignment_bytes=KIB),
        "workspace": _WORKSPACE,
    },
    # Guide on UB bank conflicts. That one instruction can use both read ports is assumed.
    ub_banks=Banks(groups=8, banks=16, reads_per_group=2),
    # RegTensor and MaskReg API pages.
    vector_registers=32,
    mask_registers=8,
    # The 950PR_9589, in the platform files of `hicann/runtime`.
    vector_cores=64,
    # Appendix on the pipe of each API.
    pipes=(SCALAR_PIPE, "mte2", VECTOR_PIPE, "mte3"),
    copy_pipes={
        ("gm", "ub"): "mte2",
        ("gm", "l1"): "mte2",
        ("ub", "ub"): VECTOR_PIPE,
        ("ub", "gm"): "mte3",
        ("ub", "l1"): "mte3",
    },
    # SetFlag API page: there are 8, and the last two are reserved.
    flag_ids=6,
    cube_cores=32,
    cube_pipes=(SCALAR_PIPE, "mte2", "mte1", MATRIX_PIPE, "fix"),
    cube_copy_pipes={
        ("gm", "l1"): "mte2",
        ("l1", "l0a"): "mte1",
        ("l1", "l0b"): "mte1",
        ("l1", "l0a_mx"): "mte1",
        ("l1", "l0b_mx"): "mte1",
        ("l0c", "gm"): "fix",
        ("l0c", "ub"): "fix",
    },
)

# The Atlas A2, as the 910B1. The sources are the same pages, for NPU arch 2201.
ASCEND_910B = Chip(
    name="ascend910b",
    spaces={
        # Some calls, such as Select, use the top 8 KiB.
        "ub": Space(size_bytes=192 * KIB, usable_bytes=184 * KIB),
        "l1": ASCEND_950.spaces["l1"],
        "l0a": ASCEND_950.spaces["l0a"],
        "l0b": ASCEND_950.spaces["l0b"],
        "l0c": Space(size_bytes=128 * KIB, usable_bytes=128 * KIB, alignment_bytes=KIB),
        "workspace": _WORKSPACE,
    },
    ub_banks=Banks(groups=16, banks=16, reads_per_group=1, tiers=3, tier_blocks=2048),
    vector_registers=0,
    mask_registers=0,
    vector_cores=48,
    pipes=ASCEND_950.pipes,
    copy_pipes={("gm", "ub"): "mte2", ("ub", "ub"): VECTOR_PIPE, ("ub", "gm"): "mte3"},
    flag_ids=6,
    cube_cores=24,
    cube_pipes=ASCEND_950.cube_pipes,
    cube_copy_pipes={
        ("gm", "l1"): "mte2",
        ("l1", "l0a"): "mte1",
        ("l1", "l0b"): "mte1",
        ("l0c", "gm"): "fix",
    },
    gm_alignment_bytes=512,
    cube=Cube(
        left_is_zz=True,
        loads_windows=False,
        has_dn_to_nz=False,
        can_disable_gemv=False,
        max_nd_pitch_elements=2**16 - 1,
        max_fixpipe_rows=8192,
    ),
    title="Atlas A2",
    npu_arch=2201,
    has_single_flags=False,
    cross_wait_stops_issue=True,
    max_padded_copy_gap_bytes=2**32 - 1,
    copy_gaps_may_be_negative=False,
)

DEFAULT_CHIP = ASCEND_950
CHIPS = {chip.name: chip for chip in (ASCEND_950, ASCEND_910B)}
