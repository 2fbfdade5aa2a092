"""How long one load or store holds UB, and which banks it takes from the others."""

from collections import Counter
from dataclasses import dataclass

from ..analysis.addressing import Address, address_of
from ..analysis.banks import conflict_cycles, element_conflict_cycles
from ..analysis.indices import Indices
from ..analysis.structure import function_around
from ..dialects import ascv
from ..targets.chips import BLOCK_BYTES, REGISTER_BLOCKS, REGISTER_BYTES, Banks


@dataclass(frozen=True, slots=True)
class Touch:
    """What an access takes of UB, at one place among the banks."""

    blocks: tuple[int, ...]
    conflict_cycles: int
    """Among its own blocks."""
    bank_bits: int
    """Two accesses can share a cycle if they have none of these in common."""


def _active_blocks(op: ascv.ByteAccessOperation) -> int:
    """A mask that is known only at run time is taken to enable every block."""
    maker = op.governing_mask.owner if op.governing_mask else None
    if isinstance(maker, ascv.CreateMaskOp) and maker.spacing == 1:
        return -(-maker.active_lanes * maker.lane_bytes // BLOCK_BYTES)
    return 2 * REGISTER_BLOCKS


def _element_offsets(op: ascv.IndexedOperation) -> list[int]:
    """In bytes. Indices that analysis can't tell are taken to be consecutive."""
    address = address_of(Indices(function_around(op)), op)
    ramp = address.lanes if isinstance(address, Address) else None
    if ramp is None or (step := ramp.step.constant) is None:
        return [element * op.register.lane_bytes for element in range(op.elements)]
    return [element // ramp.repeats * step for element in range(op.elements)]


class Footprint:
    """The blocks of an access, or of a spill if there is no op."""

    def __init__(self, op: ascv.ByteAccessOperation | None, banks: Banks):
        self._banks, self._is_store = banks, op is not None and op.is_store
        size_bytes = op.elements * op.register.lane_bytes if op else REGISTER_BYTES
        if isinstance(op, ascv.LoadUnalignPreOp | ascv.StoreUnalignPostOp):
            size_bytes = BLOCK_BYTES
        elif isinstance(op, ascv.StoreUnalignOp):
            count = Indices(function_around(op)).expr(op.count).constant
            size_bytes = size_bytes if count is None else count * op.register.lane_bytes
        self._count = min(-(-size_bytes // BLOCK_BYTES), 2 * REGISTER_BLOCKS)
        self._count = min(self._count, _active_blocks(op)) if op else self._count
        self._elements = _element_offsets(op) if isinstance(op, ascv.IndexedOperation) else None

    def touch(self, first_block: int, stride_blocks: int) -> Touch:
        banks = self._banks
        if self._elements is not None:
            blocks = sorted({first_block + offset // BLOCK_BYTES for offset in self._elements})
            conflicts = element_conflict_cycles(banks, self._elements)
        else:
            blocks = [first_block + block * stride_blocks for block in range(self._count)]
            conflicts = conflict_cycles(banks, blocks, self._is_store)
            if not self._is_store:
                blocks = sorted(set(blocks))
                # A load of two registers has both read ports.
                conflicts = 0 if len(blocks) > REGISTER_BLOCKS else conflicts
        return Touch(tuple(blocks), conflicts, self._bank_bits(blocks))

    def _bank_bits(self, blocks: list[int]) -> int:
        """Each group queues by itself, so an access that spans them all is judged by the bank of a
        group that most of its blocks use. A partial overlap then costs no more than a whole one."""
        groups, used = self._banks.groups, {block % self._banks.banks for block in blocks}
        if len(used) != groups:
            return sum(1 << bank for bank in used)
        sides = Counter(block % self._banks.banks // groups for block in blocks)
        return (2**groups - 1) << groups * sides.most_common(1)[0][0]
