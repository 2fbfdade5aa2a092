"""Routines for the `sve` ops that touch no memory. Each takes the place of the op's record."""

from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np

from ...dialects import sve
from ...targets.a64fx import VECTOR_BYTES
from ..numerics import bits_of
from ..sve_semantics import identity_of, pair_order
from .arithmetic import resized
from .sve_frame import (
    HAS_POISON,
    STAIN_BYTES,
    STAINS_AT,
    Frame,
    Operands,
    Register,
    first_bits,
    new_poison,
    worst_of,
    zeros,
)
from .sve_lanes import computed, reduced
from .terms import Code, Int, Routine, Term, routine
from .work import Like

_COMBINERS: dict[type, Callable[[Term, Term], Term]] = {
    sve.PredicateAndOp: Term.__and__,
    sve.PredicateOrOp: Term.__or__,
}
_BYTES = np.arange(VECTOR_BYTES)


def _moved(stains: Term, places: Iterable[int]) -> Term:
    return stains.code.term(stains.code.shuffle(stains.value, places))


def _any_poison(registers: Iterable[Register]) -> Term:
    return reduce(Term.__or__, (each.has_poison for each in registers)).differs(0)


@routine
def _join(code: Code, result: Term, read_bits: Term, *sources: Term, lane_bytes: int) -> None:
    """Each lane of the result gets the worst poison among those of its bytes that are read."""
    stains = reduce(Term.at_least, (Register(each).stains for each in sources))
    stains = read_bits.unpacked(VECTOR_BYTES).chooses(stains, 0)
    for level in range(lane_bytes.bit_length() - 1):
        stains = stains.at_least(_moved(stains, _BYTES ^ 2**level))
    Register(result).stain(stains)


def _spoil(result: Register, sources: list[Register], lane_bytes: int, read_bits: int = -1) -> None:
    code = result.address.code
    with code.when(_any_poison(sources), likely=False):
        three = [each.address for each in (sources * 3)[:3]]
        _join(code, result.address, read_bits, *three, lane_bytes=lane_bytes)


@routine
def _choose(code: Code, *addresses: Term, lane_bytes: int) -> None:
    result, predicate, a, b = map(Register, addresses)
    active = predicate.active_bytes(lane_bytes)
    lanes = active.chooses(code.term(a.lanes(1)), code.term(b.lanes(1)))
    with code.either(_any_poison((predicate, a, b))) as otherwise:
        doubts = _moved(predicate.stains, _BYTES - _BYTES % lane_bytes)
        result.stain(active.chooses(a.stains, b.stains).at_least(doubts))
        code.write(result.address, lanes)
        otherwise()
        result.fill(lanes)


@routine
def _junk(code: Code) -> None:
    with code.when(code.state[Frame.SANITIZES].differs(0)):
        Register.at(code, Frame.JUNK).stain_all(new_poison(code))


@routine
def _lanewise(code: Code, record: Term, like: Like) -> None:
    op, slots = like.op, Operands(code, record)
    assert isinstance(op, sve.ComputeOperation)
    width, result, read_bits = op.lane_bytes, slots.result, -1
    sources = [slots[place] for place, letter in enumerate(op.SIGNATURE) if letter != "p"]
    result.fill(computed(code, op, *(code.term(each.lanes(width)) for each in sources)))
    if isinstance(op, sve.ConvertOp):
        read_bits = first_bits(width) * (2 ** sve.VectorType(op.source_element).lane_bytes - 1)
    _spoil(result, sources, width, read_bits)
    if not isinstance(op, sve.PredicatedOperation):
        return
    predicate, mode = slots[0], op.inactive_lanes
    with code.when(~predicate.is_full(width) | _any_poison([predicate]), likely=False):
        other = Register.at(code, Frame.JUNK if mode == "any" else Frame.CLEAN)
        if mode == "any":
            slots.note()
            _junk(code)
        chosen = result, predicate, result, sources[0] if mode == "merge" else other
        _choose(code, *(each.address for each in chosen), lane_bytes=width)


@routine
def _of_scalars(code: Code, record: Term, *words: Term, like: Like) -> None:
    assert isinstance(like.op, sve.ComputeOperation)
    result = Operands(code, record).result
    result.fill(computed(code, like.op, *words[::2]))
    result.stain_all(reduce(Term.at_least, words[1::2]))


@routine
def _select(code: Code, record: Term, lane_bytes: int) -> None:
    slots = Operands(code, record)
    registers = slots.result, slots[0], slots[1], slots[2]
    _choose(code, *(each.address for each in registers), lane_bytes=lane_bytes)


@routine
def _doubt(code: Code, result: Term, predicate: Term, firsts: Term) -> None:
    """From the poison of the lanes that were compared, to that of the bits."""
    governing = Register(predicate)
    active = governing.bits.unpacked(VECTOR_BYTES)
    stains = active.chooses(Register(result).stains, 0).at_least(governing.stains)
    Register(result).stain(firsts.unpacked(VECTOR_BYTES).chooses(stains, 0))


@routine
def _compare(code: Code, record: Term, like: Like) -> None:
    op, slots = like.op, Operands(code, record)
    assert isinstance(op, sve.CompareOp)
    width, result, predicate, sources = op.lane_bytes, slots.result, slots[0], [slots[1], slots[2]]
    holds = computed(code, op, *(code.term(each.lanes(width)) for each in sources))
    octets = code.term(code.view(code.cast("sext", holds.value, f"i{8 * width}"), "i8"))
    result.fill((octets < 0).packed() & predicate.bits & first_bits(width))
    _spoil(result, sources, width)
    with code.when(_any_poison((result, predicate)), likely=False):
        _doubt(code, result.address, predicate.address, first_bits(width))


@routine
def _logic(code: Code, record: Term, kind: type[sve.LogicOperation]) -> None:
    slots = Operands(code, record)
    inputs = [slots[place] for place in range(len(kind.SIGNATURE))]
    bits = reduce(_COMBINERS.get(kind, Term.__xor__), (each.bits for each in inputs[1:]))
    slots.result.fill(inputs[0].bits & (~bits if kind is sve.PredicateNotOp else bits))
    with code.when(_any_poison(inputs), likely=False):
        stains = reduce(Term.at_least, (each.stains for each in inputs))
        for each in inputs if kind is sve.PredicateAndOp else inputs[:1]:
            stains = (each.bits.unpacked(VECTOR_BYTES) | each.stains.differs(0)).chooses(stains, 0)
        slots.result.stain(stains)


@routine
def _leading(code: Code, record: Term, start: Term, stop: Term, lane_bytes: int) -> None:
    count = (start < stop).chooses(stop - start, 0)
    is_short = count.is_below(VECTOR_BYTES // lane_bytes)
    bits = is_short.chooses((1 << count * lane_bytes) - 1, -1)
    Operands(code, record).result.fill(bits & first_bits(lane_bytes))


def _copy_stains(code: Code, target: Term, source: Term, size_bytes: int) -> None:
    code.write(target, code.read(source, "i32", size_bytes))


@routine
def _pair(code: Code, record: Term, order: tuple[int, ...]) -> None:
    slots, width = Operands(code, record), VECTOR_BYTES // len(order)
    result, a, b = slots.result, slots[0], slots[1]
    result.fill(code.shuffle(a.lanes(width), order, b.lanes(width)))
    with code.when(_any_poison((a, b)), likely=False):
        starts, pitch = (a.stains_address, b.stains_address), STAIN_BYTES * width
        for lane, place in enumerate(order):
            source = starts[place // len(order)] + place % len(order) * pitch
            _copy_stains(code, result.address + (STAINS_AT + lane * pitch), source, width)
        result.address[HAS_POISON] = 1


@routine
def _table(code: Code, record: Term, lane_bytes: int) -> None:
    slots, element, count = Operands(code, record), f"i{8 * lane_bytes}", VECTOR_BYTES // lane_bytes
    result, a, index, clean = slots.result, slots[0], slots[1], Register.at(code, Frame.CLEAN)
    result.address[HAS_POISON], pitch = 0, STAIN_BYTES * lane_bytes
    _spoil(result, [index], lane_bytes)
    with code.when(_any_poison([a]) & ~_any_poison([result]), likely=False):
        code.write(result.address + STAINS_AT, zeros(code))
        result.address[HAS_POISON] = 1
    with code.loop(count) as lane:
        place = code.read(index.address + lane * lane_bytes, element).to("i64")
        source = Register((is_inside := place.is_below(count)).chooses(a.address, clean.address))
        place = is_inside.chooses(place, 0)
        taken = code.read(source.address + place * lane_bytes, element)
        code.write(result.address + lane * lane_bytes, taken)
        with code.when(_any_poison([source]), likely=False):
            own = result.address + STAINS_AT + lane * pitch
            stains = code.read(source.stains_address + place * pitch, "i32", lane_bytes)
            code.write(own, stains.at_least(code.read(own, "i32", lane_bytes)))


@routine
def _unpack(code: Code, record: Term, like: Like) -> None:
    op, slots = like.op, Operands(code, record)
    assert isinstance(op, sve.UnpackOp)
    start, source, result = VECTOR_BYTES // 2 * (op.part.data == "second"), slots[0], slots.result
    half = code.read(source.address + start, f"i{4 * op.lane_bytes}", op.vector.lanes)
    result.fill(resized(code, half.value, op.vector.element, 8 * op.lane_bytes))
    with code.when(_any_poison([source]), likely=False):
        result.stain(_moved(source.stains, start + _BYTES // 2))
        _spoil(result, [result], op.lane_bytes)


@routine
def _reduce(code: Code, record: Term, like: Like) -> None:
    op, slots = like.op, Operands(code, record)
    assert isinstance(op, sve.ReduceOp)
    chosen, width = Register.at(code, Frame.SPARE), op.lane_bytes
    chosen.fill(zeros(code, f"i{8 * width}", op.vector.lanes) + int(bits_of(identity_of(op))))
    _choose(code, *(x.address for x in (chosen, slots[0], slots[1], chosen)), lane_bytes=width)
    slots.result.fill(reduced(code, op, chosen.lanes(width)))
    with code.when(_any_poison([chosen]), likely=False):
        slots.result.address[HAS_POISON] = worst_of(chosen.stains)


@routine
def copy_register(code: Code, target: Term, source: Term) -> None:
    """Both are places in the frame."""
    result, a = Register(code.state + target), Register(code.state + source)
    result.fill(a.lanes(8))
    with code.when(_any_poison([a]), likely=False):
        result.stain(a.stains)


_BY_TYPE: dict[type, Routine] = {
    sve.CompareOp: _compare,
    sve.UnpackOp: _unpack,
    sve.ReduceOp: _reduce,
}


def compute(code: Code, op: sve.Instruction, record: int, *words: Int) -> None:
    """`words` are the bits and the poison of each scalar operand."""
    match op:
        case sve.LeadingOperation():
            _leading(code, record, *(words[::2] or (0, VECTOR_BYTES)), lane_bytes=op.lane_bytes)
        case sve.LogicOperation():
            _logic(code, record, kind=type(op))
        case sve.SelectOp():
            _select(code, record, lane_bytes=op.lane_bytes)
        case sve.TableOp():
            _table(code, record, lane_bytes=op.lane_bytes)
        case sve.PairOperation():
            _pair(code, record, order=tuple(pair_order(op).tolist()))
        case _:
            form = _BY_TYPE.get(type(op), _of_scalars if words else _lanewise)
            form(code, record, *words, like=Like.of(op))
