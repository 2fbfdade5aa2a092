"""Logical accesses whose elements are not side by side in memory, as gathers and scatters."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, IntegerType
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import ZERO, Expr, ceil_div
from ..analysis.indices import is_affine_in, varies_in
from ..analysis.lanes import Ramp, sets_only_first_bits
from ..analysis.layouts import SymbolicLayout
from ..analysis.registers import Pressure
from ..analysis.structure import Loop, defining_block, enclosing_vector_loops
from ..dialects import asc, ascv
from ..dialects.diagnostics import InputError
from ..dialects.memory import name_of
from ..passes.emitter import Emitter, all_lanes, demote_hardware_loops, insert_before
from ..targets.chips import BLOCK_BYTES, REGISTER_BYTES

_INDEX_LIMIT_16 = 2**16
_RESERVED_REGISTERS = 4
"""For the indices that a nest needs in any case."""


@dataclass(frozen=True)
class _Part:
    """The elements that one gather or scatter moves: all, or half of a register of bytes."""

    op: ascv.LogicalAccessOperation
    first: int
    slot_bytes: int
    """The distance in the register from one of them to the next."""

    @property
    def count(self) -> int:
        return REGISTER_BYTES // self.slot_bytes


def _parts(op: ascv.LogicalAccessOperation) -> list[_Part]:
    if op.mask_lane_bytes > 1:
        return [_Part(op, 0, op.mask_lane_bytes)]
    return [_Part(op, first, 2) for first in (0, REGISTER_BYTES // 2)]


class LaneLowering:
    """Lowers accesses in program order. Each register and mask is made as far out as it can be,
    and is shared within one nest of loops."""

    def __init__(self, emitter: Emitter):
        self.emitter, self.indices = emitter, emitter.indices
        self._made: dict[Hashable, SSAValue] = {}
        self._spare_registers: dict[Loop, int] = {}

    def _hoisted(
        self, key: tuple[Hashable, ...], op: Operation, make: Callable[[Operation], SSAValue]
    ) -> SSAValue:
        """`key` holds every expression and value that `make` uses."""
        loops = enclosing_vector_loops(op)
        known = self._made.get(scoped := (*key, *loops[-1:]))
        if known is None or not defining_block(known).is_ancestor(op):
            inputs = [Expr.of(each) for each in key if isinstance(each, Expr | SSAValue)]  # pyright: ignore[reportUnknownArgumentType]
            outside = [loop for loop in loops if not any(varies_in(e, loop) for e in inputs)]
            if outside and key[0] is ascv.AddsOp and not self._take_register(loops[-1]):
                return make(op)
            known = self._made[scoped] = make([op, *outside][-1])
        return known

    def _take_register(self, nest: Loop) -> bool:
        """Each shifted copy of an index register holds one more register throughout the nest."""
        if nest not in self._spare_registers:
            vf = asc.enclosing_vector_function(nest)
            assert vf is not None
            live = Pressure(vf, ascv.RegisterType).with_copies(nest, 1)
            spare = asc.chip_of(nest).vector_registers - live - _RESERVED_REGISTERS
            self._spare_registers[nest] = spare
        self._spare_registers[nest] -= 1
        return self._spare_registers[nest] >= 0

    def _is_affine(self, expr: Expr, op: Operation) -> bool:
        return all(is_affine_in(expr, loop) for loop in enclosing_vector_loops(op))

    def _scalar(self, expr: Expr, register: ascv.RegisterType, at: Operation) -> SSAValue:
        if (number := expr.constant) is not None:
            bits = IntegerAttr(number, IntegerType(8 * register.lane_bytes), truncate_bits=True)
            return insert_before(at, arith.ConstantOp(bits)).result
        if not self._is_affine(expr, at):
            demote_hardware_loops(at)
        return self.emitter.integer(expr, register.scalar_type, at)

    def _all(self, lane_bytes: int, op: Operation) -> SSAValue:
        return self._hoisted(("all", lane_bytes), op, lambda at: all_lanes(lane_bytes, at))

    def _with_scalar(
        self, kind: type[ascv.ScalarOperation], source: SSAValue, scalar: Expr, op: Operation
    ) -> SSAValue:
        register = ascv.register_type(source)
        shifts = kind is ascv.ShiftRightsOp
        scalar_like = ascv.integer_register(2, signed=True) if shifts else register

        def make(at: Operation) -> SSAValue:
            value, mask = self._scalar(scalar, scalar_like, at), self._all(register.lane_bytes, at)
            return insert_before(at, kind.of([source, value, mask], register), "index").result

        return self._hoisted((kind, source, scalar), op, make)

    def _filled(
        self,
        kind: type[ascv.ComputeOperation],
        scalar: Expr,
        type_: ascv.RegisterType,
        op: Operation,
    ) -> SSAValue:
        def make(at: Operation) -> SSAValue:
            made = kind.of([self._scalar(scalar, type_, at)], type_)
            return insert_before(at, made, "lane").results[0]

        return self._hoisted((kind, scalar, type_), op, make)

    def _combined(
        self,
        kind: type[ascv.VectorOperation],
        operands: list[SSAValue],
        type_: ascv.RegisterType,
        op: Operation,
    ) -> SSAValue:
        def make(at: Operation) -> SSAValue:
            return insert_before(at, kind.of(operands, type_), "index").results[0]

        return self._hoisted((kind, *operands, type_), op, make)

    def _viewed(self, value: SSAValue, lane_bytes: int, op: Operation) -> SSAValue:
        unsigned = ascv.integer_register(lane_bytes, signed=False)
        if value.type == unsigned:
            return value
        return self._combined(ascv.BitcastOp, [value], unsigned, op)

    def _index(self, part: _Part, ramp: Ramp) -> SSAValue:
        """Slots wider than an index lane have 0 in their upper half, which the mask leaves out."""
        op, slot = part.op, part.slot_bytes
        signed = ascv.integer_register(slot, signed=True)
        index = self._filled(ascv.ArangeOp, ramp.phase + part.first, signed, op)
        if ramp.repeats > 1:
            index = self._viewed(index, slot, op)
            if ramp.repeats.bit_count() == 1:
                shift = Expr.of(ramp.repeats.bit_length() - 1)
                index = self._with_scalar(ascv.ShiftRightsOp, index, shift, op)
            else:
                unsigned = ascv.register_type(index)
                divisor = self._filled(ascv.DuplicateOp, Expr.of(ramp.repeats), unsigned, op)
                operands = [index, divisor, self._all(slot, op)]
                index = self._combined(ascv.DivOp, operands, unsigned, op)
        if ramp.step != 1:
            index = self._with_scalar(ascv.MulsOp, index, ramp.step, op)
        if ramp.first != 0:
            index = self._with_scalar(ascv.AddsOp, index, ramp.first, op)
        return self._viewed(index, max(op.register.lane_bytes, 2), op)

    def _in_elements(self, op: ascv.LogicalAccessOperation, lanes: Ramp) -> Ramp:
        """The ramp of the index register, which must fit its lanes."""
        width, indices = op.register.lane_bytes, self.indices
        ramp = replace(lanes, first=lanes.first // width, step=lanes.step // width)
        layout = indices.layout_of(op.buffer)
        if width < 4 and layout is not None:
            limit, count = _INDEX_LIMIT_16, _parts(op)[-1].first + _parts(op)[-1].count
            last = ramp.first + (ramp.phase + count - 1) // ramp.repeats * ramp.step
            fits = layout.span_bytes(width) <= limit * width or indices.at_most(last, limit - 1, op)
            if not fits or not (
                op.mask_lane_bytes == 4 or indices.at_most(ramp.phase, limit - count, op)
            ):
                raise InputError(
                    op,
                    f"this access to %{name_of(op.buffer)} needs a gather or scatter whose 16-bit "
                    f"indices may pass {limit - 1:,}; use a smaller buffer, or bound the indices "
                    "with asc.assume",
                )
        return ramp

    def _inside_room(self, part: _Part) -> SSAValue:
        """The slots whose elements the layout has room for."""
        op, indices, slot = part.op, self.indices, part.slot_bytes
        room = SymbolicLayout(indices, op.buffer).capacity[op.axis]
        start = indices.expr(op.starts[0][op.axis])
        if op.mode_name == "per_block":
            left = (room - start) * (BLOCK_BYTES // slot)
        else:
            left = room * op.repeats - start
        left -= part.first * op.index_step
        count = indices.maximum(ceil_div(left, op.index_step), ZERO, op)
        if indices.at_most(part.count, count, op):
            return self._all(slot, op)
        half = 2 ** (8 * slot - 1)
        fits = slot == 4 or (
            indices.lies_in(left, -half, half - 1, op) and part.count * op.index_step < half
        )
        if not self._is_affine(count, op) and fits:
            # The scalar unit would need a division or a max in each trip.
            signed = ascv.integer_register(slot, signed=True)
            places = self._filled(ascv.ArangeOp, ZERO, signed, op)
            if op.index_step > 1:
                places = self._with_scalar(ascv.MulsOp, places, Expr.of(op.index_step), op)
            operands = [places, self._scalar(left, signed, op), self._all(slot, op)]
            return insert_before(op, ascv.ComparesOp.of(operands, predicate="lt"), "inside").result
        if not self._is_affine(count, op):
            demote_hardware_loops(op)

        def make(at: Operation) -> SSAValue:
            operands, width = [self.emitter.index(count, at)], ascv.width_keyword(slot)
            return insert_before(at, ascv.UpdateMaskOp.of(operands, width=width), "inside").mask

        return self._hoisted(("inside", count, slot), op, make)

    def load(self, op: ascv.LoadOp, offset: SSAValue, lanes: Ramp) -> SSAValue:
        ramp = self._in_elements(op, lanes)
        if whole := _whole_register_load(op, offset, ramp):
            return insert_before(op, whole).results[0]
        loaded: list[SSAValue] = []
        for part in _parts(op):
            operands = [op.buffer, offset, self._index(part, ramp), self._inside_room(part)]
            loaded.append(insert_before(op, ascv.GatherOp.of(operands, op.register)).result)
        if len(loaded) == 1:
            return loaded[0]
        return insert_before(op, ascv.DeinterleaveOp.of(loaded, op.register)).first

    def store(self, op: ascv.StoreOp, offset: SSAValue, lanes: Ramp) -> None:
        ramp, parts = self._in_elements(op, lanes), _parts(op)
        values, masks = [op.value], [op.mask]
        if len(parts) > 1:
            spread = ascv.InterleaveOp.of([op.value, op.value], op.register)
            values = list(insert_before(op, spread, "spread").results)
            halves = (ascv.MaskUnpackOp.of([op.mask], half=half) for half in ("low", "high"))
            masks = [insert_before(op, half, "active").result for half in halves]
        elif op.mask_lane_bytes == 4 > op.register.lane_bytes and not sets_only_first_bits(
            op.mask, 4
        ):
            slots = self._all(4, op)
            masks = [insert_before(op, ascv.MaskAndOp.of([op.mask, slots, slots]), "active").result]
        for part, value, mask in zip(parts, values, masks, strict=True):
            index = self._index(part, ramp)
            insert_before(op, ascv.ScatterOp.of([op.buffer, value, offset, index, mask]))


def _whole_register_load(op: ascv.LoadOp, offset: SSAValue, ramp: Ramp) -> Operation | None:
    """A load that needs no index register, if one fits."""
    width, operands = op.register.lane_bytes, [op.buffer, offset]
    if op.spacing > 1 or ramp.first != 0 or ramp.phase != 0:
        return None
    mode = None
    if ramp.step == 2 and ramp.repeats == 1:
        if width == 4:
            return ascv.LoadDeinterleaveOp.of(operands, op.register)
        mode = "downsample"
    elif ramp.step == 1 and ramp.repeats == 2 and width < 4:
        mode = "upsample"
    elif ramp.step == 1 and ramp.repeats == BLOCK_BYTES // width and width > 1:
        mode = "per_block"
    return ascv.LoadAlignOp.of(operands, op.register, mode=mode) if mode else None
