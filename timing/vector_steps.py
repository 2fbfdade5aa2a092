"""A vector function as the steps that the cycle model follows. Values are numbered slots."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.ir import Operation

from ..targets.vector_timing import InstructionCost
from .vector_banks import Footprint, Touch

Slots: TypeAlias = tuple[int, ...]


@dataclass(slots=True, eq=False)
class Access:
    is_store: bool
    footprint: Footprint
    buffer: int
    offset: int
    stride: int
    touches: dict[tuple[int, int], Touch] = field(default_factory=dict[tuple[int, int], Touch])
    """By the bank of the first block, and the stride."""
    is_paired: bool = False
    """Whether it is a load next to another. Those issue together, and leave no port for a store."""
    merges: bool = False
    """Whether the load before it reads the same bytes."""


@dataclass(slots=True, eq=False)
class Instruction:
    op: Operation
    cost: InstructionCost
    sources: Slots
    results: tuple[tuple[int, bool], ...]
    """Each slot, and whether it takes a vector register."""
    access: Access | None = None
    dying: Slots = ()
    is_spill: bool = False
    streams: Slots = ()
    """Results that are unaligned registers: the next step can follow in the next cycle."""


@dataclass(slots=True, eq=False)
class Scalar:
    function: Callable[..., int]
    operands: Slots
    result: int


@dataclass(slots=True, eq=False)
class Handover:
    """Gives values new names, as a yield does, and drops the names that die."""

    registers: tuple[tuple[int, int], ...] = ()
    scalars: tuple[tuple[int, int], ...] = ()
    """Both are pairs of source and target."""
    dying: Slots = ()


@dataclass(slots=True, eq=False)
class Barrier:
    op: Operation
    after_stores: bool
    holds_stores: bool
    is_spill: bool = False


@dataclass(slots=True, eq=False)
class Body:
    """The block of `op`."""

    op: Operation
    steps: list["Step"]
    scalar_cycles: float
    """What its scalar ops take if they are not folded into address registers."""


@dataclass(slots=True, eq=False)
class CountedLoop:
    body: Body
    counter: int
    bounds: tuple[int, int, int]
    is_hardware: bool
    has_equal_trips: bool
    carries_scalars: bool


@dataclass(slots=True, eq=False)
class WhileLoop:
    before: Body
    condition: int
    after: Body


@dataclass(slots=True, eq=False)
class Branch:
    condition: int
    taken: Body
    otherwise: Body


Step: TypeAlias = Instruction | Scalar | Handover | Barrier | CountedLoop | WhileLoop | Branch
