"""Cycles lost to conflicts in the banks of UB: within one access, or one `ascm` instruction."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import SSAValue

from ..dialects import asc, ascm, ascv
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


class Stream(NamedTuple):
    """The blocks that an `ascm` instruction takes of one operand. Each field may be an array."""

    first_block: Any
    blocks: Any
    """In each repeat."""
    block_stride: Any
    repeat_stride: Any
    is_written: Any


def streams_of(op: ascm.Instruction, value: Callable[[SSAValue], Any]) -> tuple[list[Stream], Any]:
    """And the number of repeats. `value` gives a number or an array, and for a buffer its address.

    Operands with less than a block for each repeat, and a gather's table, are left out. A stream
    that stays in one tier is moved to that tier's first row, where it meets the same banks.
    """
    banks, streams = asc.chip_of(op).ub_banks, list[Stream]()
    counted, limit = value(op.repeats or op.operands[-1]), op.mask or op.count
    repeats = np.maximum(-(-counted // op.lanes) if op.count else counted, 0)
    lanes = op.lanes if limit is None else np.minimum(np.maximum(value(limit), 0), op.lanes)
    seen = set[tuple[SSAValue | None, ...]]()
    for each in op.places:
        if each.port.holds == "lanes":
            first = (value(each.buffer) + value(each.offset_bytes)) // BLOCK_BYTES
            blocks = -(-lanes * each.blocks // op.lanes)
            within = 1 if each.block_stride is None else value(each.block_stride)
            between = each.blocks if each.repeat_stride is None else value(each.repeat_stride)
            strides = blocks, within, between
            place = each.buffer, each.offset_bytes, each.block_stride, each.repeat_stride
            if each.is_read and place not in seen:  # As in x * x, whose reads are assumed to merge.
                seen.add(place)
                streams.append(Stream(first, *strides, False))
            streams += [Stream(first, *strides, True)] * each.is_written
    return _in_first_rows(banks, streams, repeats), repeats


def _in_first_rows(banks: Banks, streams: Sequence[Stream], repeats: Any) -> list[Stream]:
    moved = list[Stream]()
    for each in streams:
        place = each.first_block % banks.tier_blocks
        last = place + (repeats - 1) * each.repeat_stride + (each.blocks - 1) * each.block_stride
        rows = place // banks.banks * (last < banks.tier_blocks)
        moved.append(each._replace(first_block=each.first_block - rows * banks.banks))
    return moved


@lru_cache(maxsize=1024)
def _accesses(banks: Banks, streams: tuple[Stream, ...], repeats: int) -> NDArray[np.int64]:
    """By whether they are writes, by repeat, by tier and by bank."""
    counts = np.zeros((2, repeats, banks.tiers, banks.banks), np.int64)
    numbers = np.arange(repeats)[:, None]
    for each in streams:
        # Reads of one block are merged.
        within = np.arange(int(each.blocks if each.block_stride else min(each.blocks, 1)))
        blocks = each.first_block + numbers * each.repeat_stride + within * each.block_stride
        tiers = blocks // banks.tier_blocks % banks.tiers
        np.add.at(counts[int(each.is_written)], (numbers, tiers, blocks % banks.banks), 1)
    return counts


@lru_cache(maxsize=2**14)
def repeat_cycles(banks: Banks, streams: tuple[Stream, ...], repeats: int, least: int = 1) -> int:
    """For all repeats, of which each takes at least `least`.

    In a cycle a group serves one read and one write, unless both go to one bank. A repeat is
    written while the next is read.
    """
    reads, writes = _accesses(banks, streams, repeats)
    trailing = np.roll(writes, 1, axis=0)
    cycles = np.maximum(reads.sum(axis=1), trailing.sum(axis=1)).max(axis=1)
    cycles[1:] = np.maximum(cycles, (reads + trailing).max(axis=(1, 2)))[1:]
    return int(np.maximum(cycles, least).sum())


def bank_use(banks: Banks, streams: tuple[Stream, ...], repeats: int) -> NDArray[np.int64]:
    """The blocks read from each bank, and those written to it."""
    return _accesses(banks, streams, repeats).sum(axis=1).reshape(2, -1)
