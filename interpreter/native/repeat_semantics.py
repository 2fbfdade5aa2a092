"""What an `ascm` instruction computes in one repeat, natively."""

from xdsl.dialects.builtin import f32

from ...dialects import asc, ascm
from ...dialects.memory import width_bytes
from ...targets.chips import BLOCK_BYTES, REGISTER_BLOCKS, REGISTER_BYTES
from ..conversions import lane_dtype
from ..numerics import bits_of
from ..vector_semantics import identity_of
from . import floats
from .arithmetic import is_float, lanewise, reduce_tree
from .assembly import listed
from .banks import SKIPPED, count_element_conflicts
from .blocks import Order, load_listed
from .casts import converted
from .moves import scratch_bytes
from .records import Store, Window
from .registers import Register, filled, joined, moved, numbered, sound
from .stamps import Runs, require_none_later
from .terms import WORD_BYTES, Code, Term

_NAMES_IN_ASCV = {"fused_mul_add": "mul_dst_add"}


def _packed(code: Code, flags: Term) -> Term:
    return code.term(code.view(flags.packed().value, "i8"))


def _select(code: Code, mask: Register, a: Register, b: Register) -> Register:
    takes, doubt = (code.term(code.view(each, "i1")) for each in mask)
    bits, poison = (takes.chooses(code.term(x), code.term(y)) for x, y in zip(a, b, strict=True))
    return Register(bits.value, (poison | doubt.ones(a.bits.element)).value)


def _reduce(code: Code, op: ascm.ReduceOperation, source: Register, on: Term) -> Register:
    kind, count = op.kind.data, 1 if isinstance(op, ascm.ReduceRepeatOp) else REGISTER_BLOCKS
    identity = bits_of(identity_of(kind, lane_dtype(op.element).type(0)))
    leaves = on.chooses(code.term(source.bits), int(identity)).value
    poison = on.chooses(code.term(source.poison), 0).value
    return Register(
        reduce_tree(code, kind, op.element, leaves, count),
        reduce_tree(code, "or", op.element, poison, count),
    )


def _ramp(code: Code, op: ascm.RampOp, first: Register, repeat: Term) -> Register:
    steps = code.term(listed(range(op.lanes), "i32")) + repeat * op.lanes
    bits = steps.to(first.bits.element).value
    if is_float(op.element):
        bits = floats.narrowed(code, code.cast("sitofp", steps.value, "float"), op.element)
    return sound(lanewise(code, "add", op.element, first.bits, bits))


def _cast(code: Code, op: ascm.CastOp, source: Register) -> Register:
    rounding = "rint" if op.keyword == ascm.NO_ROUNDING else op.rounding.data
    if op.element == op.target == f32:
        bits = lanewise(code, "truncate", f32, source.bits, rounding=rounding)
    else:
        bits = converted(
            code, source.bits, op.element, op.target, rounding, not is_float(op.target)
        )
    return Register(bits, code.term(source.poison).ones(bits.element).value)


def repeat_result(
    code: Code,
    op: ascm.Instruction,
    sources: list[Register],
    scalar: Term | None,
    on: Term,
    repeat: Term,
) -> Register:
    if scalar is not None:
        bits = 8 * width_bytes(op.element)
        if isinstance(op, ascm.ShiftLeftOp | ascm.ShiftRightOp):
            code.require(scalar.is_within(0, bits))
        sources = [*sources, filled(code, scalar.to(f"i{bits}").value, op.lanes)]
    match op:
        case ascm.SelectOperation():
            return _select(code, *sources)
        case ascm.ReduceOperation():
            return _reduce(code, op, sources[0], on)
        case ascm.BrcbOp():
            numbers = numbered(REGISTER_BLOCKS).repeat(op.lanes // REGISTER_BLOCKS)
            return moved(code, numbers, *sources)
        case ascm.RampOp():
            return _ramp(code, op, sources[0], repeat)
        case ascm.CastOp():
            return _cast(code, op, *sources)
        case ascm.CopyOp() | ascm.DuplicateOp():
            return sources[0]
        case _:
            name = op.keyword or op.name.removeprefix("ascm.")
            values = (each.bits for each in sources)
            result = lanewise(code, _NAMES_IN_ASCV.get(name, name), op.element, *values)
            parts = result, joined(code, (each.poison for each in sources))
            if isinstance(op, ascm.CompareOperation):
                return Register(*(_packed(code, code.term(each)).value for each in parts))
            return Register(*parts)


def gathered(
    code: Code, op: ascm.Instruction, table: Window, first: Term, offsets: Register, *rest: Term
) -> Register:
    """`rest` is the active lanes and the fence. A lane whose offset is poison reads the first."""
    (on, fence), width, doubt = rest, width_bytes(op.element), code.term(offsets.poison).differs(0)
    places = (~doubt).chooses(code.term(offsets.bits), 0).to("i64") + (first - table.start_bytes)
    code.require(~on.chooses(places % width, 0).any())
    code.write(listing := code.scratch(op.lanes * WORD_BYTES), on.chooses(places, SKIPPED))
    with code.loop(op.lanes) as lane, code.when((at := listing[lane]).is_below(table.size_bytes)):
        runs = Runs(table.start_bytes + at, width)
        require_none_later(code, table.memory[Store.WRITES], fence - 1, *runs)
    order, stage = code.scratch(BLOCK_BYTES), scratch_bytes(code, REGISTER_BYTES)
    order[Order.FENCE], order[Order.OPEN_COUNT] = fence, 0
    load_listed(code, *table, order, *stage, listing, op.lanes, size=width)
    count_element_conflicts(
        code, table.start_bytes, listing, op.lanes, banks=asc.chip_of(op).ub_banks
    )
    bits, marks = (code.read(each, f"i{8 * width}", op.lanes) for each in stage)
    return Register(bits.value, (marks.differs(0) | doubt).ones(bits.value.element).value)
