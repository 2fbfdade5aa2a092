"""Native counts of the cycles lost to bank conflicts, as `analysis.banks` defines them."""

from ...analysis.banks import SUB_BANK_BYTES
from ...targets.chips import BLOCK_BYTES, REGISTER_BLOCKS, Banks
from .assembly import listed
from .records import State
from .terms import Code, Term, routine

SKIPPED = -(2**63)
"""In a list of offsets: that of an inactive lane."""


def _tally(code: Code, ports: int) -> tuple[Term, Term]:
    """The number of each port, and as many zeros."""
    numbers = code.term(listed(range(ports), "i8"))
    return numbers, numbers & 0


def _most(code: Code, counts: Term) -> Term:
    return code.term(code.intrinsic("vector.reduce.umax", counts.value)).to("i64")


@routine
def block_conflicts(code: Code, stride: Term, taken: Term, *, banks: Banks, is_store: bool) -> Term:
    """`taken` has a bit for each block."""
    code.finish_if(stride.equals(0))

    def busiest(ports: int) -> Term:
        numbers, counts = _tally(code, ports)
        for block in range(REGISTER_BLOCKS):
            counts += numbers.equals(stride * block % ports).to("i8") & taken >> block
        return _most(code, counts).at_least(1)

    cycles = busiest(banks.groups)
    if not is_store:
        cycles = cycles.over(banks.reads_per_group).at_least(busiest(banks.banks))
    return cycles - 1


def next_serial(code: Code) -> Term:
    """For `State.SEEN`, which has a word for each byte of UB."""
    code.state[State.SEEN_SERIAL] = serial = code.state[State.SEEN_SERIAL] + 1
    return serial


@routine
def count_element_conflicts(
    code: Code, start_bytes: Term, offsets: Term, count: Term, *, banks: Banks
) -> None:
    """All the offsets that count lie within UB."""
    ports = banks.groups * BLOCK_BYTES // SUB_BANK_BYTES
    (numbers, zeros), seen, mark = _tally(code, ports), code.state[State.SEEN], -next_serial(code)
    counts, words = code.cell(zeros), code.cell(0)
    with code.loop(count) as lane, code.when((offset := offsets[lane]).differs(SKIPPED)):
        word = (start_bytes + offset) // SUB_BANK_BYTES
        with code.when(seen[word].differs(mark)):
            seen[word] = mark
            counts.value += numbers.equals(word % ports).to("i8")
            words.value += 1
    code.state[State.CONFLICT_CYCLES] += _most(code, counts.value) - words.value.over(ports)


@routine
def count_block_conflicts(
    code: Code, addresses: Term, count: Term, step: Term, *, banks: Banks, is_store: bool
) -> None:
    """Among the blocks of every so-many-th address. All that count lie within UB."""
    seen, mark = code.state[State.SEEN], -next_serial(code)
    tallies = [(x, *_tally(code, x)) for x in (banks.groups, banks.banks)]
    counts = [code.cell(zeros) for _, _, zeros in tallies]
    with code.loop(count, 0, step) as lane, code.when((at := addresses[lane]).differs(SKIPPED)):
        block = at // BLOCK_BYTES
        with code.when(seen[block].differs(mark) | is_store):
            seen[block] = mark
            for cell, (ports, numbers, _) in zip(counts, tallies, strict=True):
                cell.value += numbers.equals(block % ports).to("i8")
    cycles, per_bank = (_most(code, cell.value).at_least(1) for cell in counts)
    if not is_store:
        cycles = cycles.over(banks.reads_per_group).at_least(per_bank)
    code.state[State.CONFLICT_CYCLES] += cycles - 1
