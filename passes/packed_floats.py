"""`asc.round_tf32`, `asc.pack` and `asc.unpack` as `linalg.generic`s of 32-bit integer ops.

Their loops run over the floats, and reach the words at `j floordiv fields`. So an unpack is
lane-wise and fuses into its reader, and a pack is a reduction in groups, of which the last may be
short.
"""

from collections.abc import Sequence
from itertools import pairwise

from xdsl.dialects import arith, cf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, TensorType, f32, i32
from xdsl.ir import Operation, SSAValue

from ..analysis.formulas import Formula, counter, element_read, reads_in
from ..analysis.nests import Output
from ..analysis.subscripts import Subscript, identity
from ..dialects import asc
from ..dialects.asc.packed_floats import MOST_PACKED_COLUMNS, TF32_BITS, WORD_BITS, Packing
from ..dialects.stock import shape_of
from .array_builder import ArrayBuilder
from .generics import write_generic

_MAGNITUDE, _INFINITY, _QUIET_BIT = 0x7FFFFFFF, 0x7F800000, 0x00400000


def _left(x: Formula, count: Formula | int) -> Formula:
    return x.apply("arith.shli", count)


def _right(x: Formula, count: Formula | int) -> Formula:
    return x.apply("arith.shrui", count)


def _choose(position: Formula, choices: Sequence[Formula]) -> Formula:
    """The last serves for any later position too."""
    result = choices[-1]
    for number in reversed(range(len(choices) - 1)):
        result = choices[number].where(position.compare("eq", number), result)
    return result


def _look_up(field: Formula, numbers: Sequence[int]) -> Formula:
    steps = {after - before for before, after in pairwise(numbers)}
    if steps == {0}:
        return field.constant(numbers[0])
    if len(steps) == 1 and numbers[0] == 0:
        return field * numbers[1]
    return _choose(field, list(map(field.constant, numbers)))


def wrapped_remainder(index: Formula, count: int) -> Formula:
    """The index modulo the count, with no division: the product wraps to a fraction of 2^32."""
    fraction = index.convert("arith.index_cast", i32) * -(-(2**WORD_BITS) // count)
    return _right((_right(fraction, 16) + 1) * count, 16)


def _field_of(loop: int, packing: Packing, op: Operation) -> Formula:
    return wrapped_remainder(counter(loop, op), packing.fields)


def _rounded(x: Formula, field: Formula, dropped_bits: Sequence[int]) -> Formula:
    """The bits that are kept, at the low end. A carry steps the exponent, up to infinity."""
    bits, dropped = x.convert("arith.bitcast", i32), _look_up(field, dropped_bits)
    below_half = _look_up(field, [2 ** (each - 1) - 1 for each in dropped_bits])
    nearest = bits + below_half + (_right(bits, dropped) & 1)
    is_nan = (bits & _MAGNITUDE).compare("sgt", _INFINITY)
    return _right((bits | _QUIET_BIT).where(is_nan, nearest), dropped)


def _write(rank: int, outputs: Sequence[Output], op: Operation) -> Sequence[SSAValue]:
    generic = write_generic(rank, reads_in(each.value for each in outputs), outputs, op)
    generic.location = op.location
    return generic.results


def _lanewise(empty: SSAValue, value: Formula, op: Operation) -> SSAValue:
    rank = len(shape_of(empty))
    return _write(rank, [Output(empty, identity(rank), value, key=empty)], op)[0]


def _empty(op: Operation, type_: TensorType, rank: int, columns: SSAValue) -> SSAValue:
    """Its first `rank` axes are those of the source, but for the last of them."""
    build = ArrayBuilder(op)
    extents = [
        columns if axis == rank - 1 else build.extent(op.operands[0], axis)
        for axis, extent in enumerate(type_.get_shape())
        if extent == DYNAMIC_INDEX
    ]
    return build.add(tensor.EmptyOp(extents, type_))


def _limit(op: Operation, floats: SSAValue, columns: SSAValue) -> None:
    if shape_of(floats)[-1] == DYNAMIC_INDEX:
        build = ArrayBuilder(op)
        fits = build.add(arith.CmpiOp(columns, build.index(MOST_PACKED_COLUMNS), "sle"))
        build.insert(cf.AssertOp(fits, "a packed row has at most 2^30 floats"))


def _round_tf32(op: asc.ShortFloatOperation) -> SSAValue:
    x = element_read(op.source, identity(len(shape_of(op.source))), op)
    dropped = WORD_BITS - TF32_BITS
    bits = _left(_rounded(x, x.constant(0, i32), [dropped] * 2), dropped)
    return _lanewise(ArrayBuilder(op).empty_like(op.source), bits.convert("arith.bitcast", f32), op)


def _pack(op: asc.PackOp) -> SSAValue:
    """Each word of the groups is reduced into a tensor of its own, and then they are stacked."""
    build, packing, rank = ArrayBuilder(op), op.packing, len(shape_of(op.source))
    _limit(op, op.source, columns := build.extent(op.source, rank - 1))
    groups = build.add(arith.CeilDivSIOp(columns, build.index(packing.fields)))
    field = _field_of(rank - 1, packing, op)
    dropped = [WORD_BITS - each for each in packing.field_bits]
    bits = _rounded(element_read(op.source, identity(rank), op), field, dropped)
    first = _look_up(field, packing.first_bits)
    word, shift = _right(first, 5), first & WORD_BITS - 1
    low, high = _left(bits, shift), _right(_right(bits, 1), shift ^ WORD_BITS - 1)

    zero = build.add(arith.ConstantOp(IntegerAttr(0, i32)))
    by_group = (*identity(rank - 1), Subscript.of(rank - 1, packing.fields))
    outputs: list[Output] = []
    for number in range(packing.words):
        part = high.where(word.compare("eq", number - 1), 0) if number else bits.constant(0)
        part = low.where(word.compare("eq", number), part)
        plane = _empty(op, TensorType(i32, shape_of(op.result)[:-1]), rank, groups)
        output = Output(build.fill(zero, plane), by_group, part, key=plane)
        outputs.append(Output(output.init, by_group, output.previous | part, key=plane))
    planes = [element_read(each, identity(rank), op) for each in _write(rank, outputs, op)]
    stacked = _choose(counter(rank, op).convert("arith.index_cast", i32), planes)
    return _lanewise(_empty(op, op.result.type, rank, groups), stacked, op)


def _unpack(op: asc.UnpackOp) -> SSAValue:
    packing, shape = op.packing, shape_of(op.result)
    rank, columns = len(shape), op.columns or ArrayBuilder(op).index(shape[-1])
    _limit(op, op.result, columns)
    by_group = (*identity(rank - 1), Subscript.of(rank - 1, packing.fields))
    words = [
        element_read(op.source, (*by_group, Subscript(offset=n)), op) for n in range(packing.words)
    ]
    field = _field_of(rank - 1, packing, op)
    first = _look_up(field, packing.first_bits)
    word, shift = _right(first, 5), first & WORD_BITS - 1
    low, high = _choose(word, words), _choose(word, words[1:])
    bits = _right(low, shift) | _left(_left(high, 1), shift ^ WORD_BITS - 1)
    bits = _left(bits, _look_up(field, [WORD_BITS - each for each in packing.field_bits]))
    empty = _empty(op, op.result.type, rank, columns)
    return _lanewise(empty, bits.convert("arith.bitcast", f32), op)


def as_generics(op: asc.ShortFloatOperation) -> SSAValue:
    """Write them before `op`, and give what replaces its result."""
    if isinstance(op, asc.PackOp):
        return _pack(op)
    return _unpack(op) if isinstance(op, asc.UnpackOp) else _round_tf32(op)
