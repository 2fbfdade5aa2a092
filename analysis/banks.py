"""Cycles that one access loses to UB bank conflicts among its own blocks."""

from collections import Counter
from collections.abc import Iterable

from ..dialects import asc, ascv
from ..targets.chips import BLOCK_BYTES, Banks

SUB_BANK_BYTES = 8
"""Gathers and scatters reach each bank as four sub-banks of this width."""


def conflict_cycles(banks: Banks, blocks: Iterable[int], is_store: bool) -> int:
    """The cycles beyond the first. Only distances between the blocks matter.

    A group takes one write in a cycle. It takes two reads if they go to different banks, and
    reads of one block are merged.
    """
    touched = list(blocks) if is_store else set(blocks)
    per_group = max(Counter(block % banks.groups for block in touched).values(), default=1)
    if is_store:
        return per_group - 1
    per_bank = max(Counter(block % banks.banks for block in touched).values(), default=1)
    return max(per_bank, -(-per_group // banks.reads_per_group)) - 1


def element_conflict_cycles(banks: Banks, addresses_bytes: Iterable[int]) -> int:
    """For a gather or scatter: the cycles beyond what as many consecutive words would take.

    Different words conflict if they share a group and a sub-bank.
    """
    words = {address // SUB_BANK_BYTES for address in addresses_bytes}
    ports = banks.groups * BLOCK_BYTES // SUB_BANK_BYTES
    busiest = max(Counter(word % ports for word in words).values(), default=0)
    return busiest - -(-len(words) // ports)


def pitched_conflict_cycles(op: ascv.AccessOperation, step_bytes: int) -> int:
    """For a gather or scatter whose elements are `step_bytes` apart."""
    addresses = [element * step_bytes for element in range(op.elements)]
    return element_conflict_cycles(asc.chip_of(op).ub_banks, addresses)


def strided_conflict_cycles(op: ascv.AccessOperation, stride_blocks: int) -> int:
    blocks = op.elements * op.register.lane_bytes // BLOCK_BYTES
    touched = [block * stride_blocks for block in range(blocks)]
    return conflict_cycles(asc.chip_of(op).ub_banks, touched, op.is_store)
