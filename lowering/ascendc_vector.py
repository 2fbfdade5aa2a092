"""An `asc.vf` as a `__simd_vf__` function.

Values become variables that are written in place where they can be, so that an accumulator is one
variable, and a `Move` appears only where a register is still needed.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import AnyFloat, FloatAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import IsTerminator

from ..analysis.indices import integer_constant
from ..analysis.structure import (
    Loop,
    accesses_in,
    carried_by,
    defining_block,
    instructions_in,
    terminator_of,
)
from ..dialects import asc, ascv
from ..dialects.ascv.types import NUMBERS
from ..dialects.memory import name_of, width_bytes
from .ascendc_spellings import Constant, function_name, lane_name, template_arguments, width_type
from .c_blocks import BlockWriter, Scope, is_scalar, refusal, stem_of
from .c_code import Binding, Text, pruned
from .c_scalars import binary, cast_to

INDEX_BITS = 32
"""The scalar unit of a vector function has no wider integers."""
_IN_PLACE = (
    ascv.MulAddDstOp
    | ascv.MulDstAddOp
    | ascv.AxpyOp
    | ascv.MergingOp
    | ascv.MoveMergingOp
    | ascv.DuplicateMergingOp
)
"""Their first operand is their destination."""
_OTHER_TYPES: dict[Attribute, str] = {
    ascv.MaskType(): "Reg::MaskReg",
    ascv.LoadStreamType(): "Reg::UnalignRegForLoad",
    ascv.StoreStreamType(): "Reg::UnalignRegForStore",
}


class Parameter(NamedTuple):
    value: SSAValue
    type: str
    variable: str


def _register_type(type_: Attribute) -> str:
    return _OTHER_TYPES.get(type_) or f"Reg::RegTensor<{lane_name(type_)}>"


def _seen_as(type_: Attribute, register: Text) -> Text:
    return Text(f"({_register_type(type_)}&){register}", Binding.UNARY)


def _origin(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, ascv.BitcastOp):
        value = value.owner.source
    return value


def _readers(value: SSAValue) -> Iterator[Operation]:
    for use in value.uses:
        is_alias = isinstance(use.operation, ascv.BitcastOp)
        yield from _readers(use.operation.results[0]) if is_alias else [use.operation]


def _only_counts(value: SSAValue) -> bool:
    """Whether it takes part in no arithmetic, and so may be unsigned."""
    users = [use.operation for use in value.uses]
    return len(users) <= 1 and all(
        isinstance(op, ascv.UpdateMaskOp)
        or op.has_trait(IsTerminator)
        or (isinstance(op, Loop) and value in op.iter_args)
        for op in users
    )


def pointee(buffer: SSAValue, root: Operation) -> Attribute | None:
    """The type of lanes that most accesses to the buffer move."""
    lanes = Counter(op.register.element for op in accesses_in(root) if op.buffer is buffer)
    places = (each for op in instructions_in(root) for each in op.places)
    lanes.update(each.element for each in places if each.buffer is buffer)
    return next((element for element, _ in lanes.most_common(1)), None)


class VectorWriter(BlockWriter):
    KEEPS_UNUSED = False
    """Whether the function takes parameters that it does not use."""

    def __init__(
        self, scope: Scope, constant: Constant, root: Operation, index_bits: int = INDEX_BITS
    ):
        super().__init__(scope, index_bits)
        self.root, self._constant = root, constant
        self._order = {op: position for position, op in enumerate(root.walk(region_first=True))}
        self._held: dict[Text, SSAValue] = {}
        """The last value that each register variable took."""
        self._counts: set[Text] = set()
        self._patterns: dict[str, Text] = {}
        self._parameters: list[Parameter] = []
        self._pointees: dict[SSAValue, Attribute] = {}

    def add_pointer(self, buffer: SSAValue, element: Attribute) -> None:
        self._pointees[buffer] = element
        self.add_parameter(buffer, f"__ubuf__ {lane_name(element)}*", name_of(buffer))

    def add_parameter(self, value: SSAValue, type_: str, name: str) -> Text:
        self._parameters.append(Parameter(value, type_, self.variables.new(name)))
        return self.texts.setdefault(value, Text(self._parameters[-1].variable))

    def from_outside(self, value: SSAValue) -> Text:
        users = [use.operation for use in value.uses if use.operation in self._order]
        loops = [op for op in users if isinstance(op, ascv.LoopOp) and op.trips is value]
        # The trip count of a loop that never starts may be any number.
        is_count = any(op.parent_op() is self.root for op in loops)
        type_ = "uint16_t" if is_count else self.speller.type_of(value.type, self.root)
        return self.add_parameter(value, type_, stem_of(value))

    def new_variable(self, like: SSAValue, op: Operation) -> Text:
        if is_scalar(like):
            return super().new_variable(like, op)
        variable = self.variables.new(stem_of(like))
        self.declared.variables.append((_register_type(like.type), variable))
        return Text(variable)

    def assign(self, target: Text, source: Text, like: SSAValue) -> None:
        if is_scalar(like) or isinstance(like.type, ascv.StreamType):
            super().assign(target, source, like)
        else:
            self.line(f"Reg::Move({target}, {source});")

    def _is_free_after(self, value: SSAValue, op: Operation) -> bool:
        """Whether `op` may overwrite the variable that holds the value."""
        is_local = defining_block(value) is op.parent and _origin(value) is value
        is_local = is_local and not isinstance(value.owner, ascv.CreateMaskOp)
        return is_local and all(self._order[each] <= self._order[op] for each in _readers(value))

    def _count(self, value: SSAValue, op: Operation) -> Text:
        """A `uint32_t` with the value, which `op` may change."""
        left = self.value(value)
        if not (
            left in self._counts and value.has_one_use() and defining_block(value) is op.parent
        ):
            self._counts.add(left := Text(self.declare("uint32_t", "left", left)))
        return left

    def start_carrying(self, init: SSAValue, carried: SSAValue, loop: Loop) -> Text:
        result = loop.results[carried_by(loop).index(carried)]
        counts = any(isinstance(use.operation, ascv.UpdateMaskOp) for use in carried.uses)
        if counts and _only_counts(carried) and _only_counts(result):
            return self._count(init, loop)
        if is_scalar(init):
            return super().start_carrying(init, carried, loop)
        is_only_use = sum(map(loop.is_ancestor, _readers(init))) == 1
        if is_only_use and self._is_free_after(init, loop):
            variable = self.value(init)
        else:
            self.assign(variable := self.new_variable(carried, loop), self.value(init), init)
        self._held[variable] = result
        return variable

    def _carried_variable(self, result: SSAValue, op: Operation) -> Text | None:
        """Where the next trip, or the end of a branch, expects `result`, if that is free now."""
        loop = op.parent_op()
        has_end = isinstance(loop, Loop | scf.IfOp)
        yielded = list(terminator_of(defining_block(result)).operands) if has_end else []
        if result in yielded and isinstance(loop, scf.IfOp):
            return self.texts[loop.results[yielded.index(result)]]
        if result not in yielded or not isinstance(loop, Loop):
            return None
        old = carried_by(loop)[yielded.index(result)]
        variable = self.value(old)
        held = self._held[variable] if self._held[variable].owner is not loop else old
        return variable if self._is_free_after(held, op) else None

    def _destination(self, result: SSAValue, op: Operation, old: SSAValue | None = None) -> Text:
        """With `old`, the variable starts as a copy of that."""
        if old is not None and self._is_free_after(old, op):
            variable = self.value(old)
        else:
            # A copy, or a change of width, would overwrite operands before they are read.
            is_direct = (
                old is None
                and len(op.results) == 1
                and not isinstance(
                    op, ascv.ConvertOperation | ascv.EmptyStreamOp | ascv.UndefinedOp
                )
            )
            variable = (is_direct and self._carried_variable(result, op)) or self.new_variable(
                result, op
            )
            if old is not None:
                self.assign(variable, self.value(old), old)
        self._held[variable], self.texts[result] = result, variable
        return variable

    def _address(self, op: ascv.ByteAccessOperation) -> Text:
        element, pointer = op.register.element, self.value(op.buffer)
        own, type_ = self._pointees[op.buffer], f"(__ubuf__ {lane_name(element)}*)"
        if (count := self.in_units(op.offset, width_bytes(element))) is None:
            start = Text(f"(__ubuf__ uint8_t*){pointer}")
            return Text(f"{type_}({binary(start, '+', self.value(op.offset), Binding.SUM)})")
        pointer = pointer if own == element else Text(f"{type_}{pointer}")
        return pointer if count.text == "0" else Text(f"{pointer} + {count.within(Binding.SUM)}")

    def _argument(self, value: SSAValue, op: Operation) -> Text:
        """A scalar has the very type of its lanes."""
        text = self.value(value)
        if not is_scalar(value) or isinstance(value.type, AnyFloat):
            return text
        lanes = [lane_name(v) for v in (*op.operands, *op.results) if not is_scalar(v)]
        is_shift = isinstance(op, ascv.ShiftLeftsOp | ascv.ShiftRightsOp)
        lane = "int16_t" if is_shift else next(each for each in lanes if each)
        lane = lane if "int" in lane else "uint8_t"
        if (number := integer_constant(value)) is not None:
            number %= 2 ** (8 * width_bytes(value.type)) if lane[0] == "u" else 2**64
            return (
                text
                if lane == "int32_t"
                else Text(f"{lane}({hex(number) if lane[0] == 'u' else text})")
            )
        return text if lane == self.speller.type_of(value.type, op) else cast_to(lane, text)

    def _call(self, op: Operation, arguments: Sequence[Text | str]) -> str:
        given = ", ".join(template_arguments(op, self._constant))
        name = function_name(op) + f"<{given}>" * bool(given)
        return f"Reg::{name}({', '.join(map(str, arguments))})"

    def _write_access(self, op: ascv.ByteAccessOperation) -> None:
        address = self._address(op)
        others = [v for v in op.operands[1:] if not isinstance(v.type, ascv.StreamType)]
        others.remove(op.offset)
        given: list[Text | str] = list(map(self.value, others))
        old = next((each for each in op.operands if isinstance(each.type, ascv.StreamType)), None)
        results = [
            self._destination(v, op, old if isinstance(v.type, ascv.StreamType) else None)
            for v in op.results
        ]
        if op.is_store and old is not None:
            # The call moves its pointer on.
            lane = (
                width_type(op)
                if isinstance(op, ascv.StoreMaskUnalignOp)
                else lane_name(op.register)
            )
            start = address if lane == lane_name(op.register) else f"(__ubuf__ {lane}*)({address})"
            cursor = self.declare(f"__ubuf__ {lane}*", "cursor", start)
            arguments = (
                [cursor, *given[:1], *results, *given[1:]]
                if results
                else [cursor, self.value(old), "0"]
            )
        elif op.is_store:
            arguments = [address, *given]
        else:
            if isinstance(op, ascv.GatherOp) and op.register.lane_bytes == 1:
                results = [_seen_as(ascv.RegisterType(ascv.ui16), results[0])]
            arguments = [*results, address, *given]
        self.line(f"{self._call(op, arguments)};")

    def _write_fill(self, op: Operation, scalar: SSAValue, arguments: list[Text]) -> None:
        """Bytes that have no arithmetic are filled by their bits."""
        if isinstance(constant := scalar.owner, arith.ConstantOp) and isinstance(
            constant.value, FloatAttr
        ):
            element = constant.value.type
            arguments[1] = Text(f"uint8_t({hex(element.pack((constant.value.value.data,))[0])})")
        elif isinstance(scalar.type, AnyFloat):
            arguments[1] = Text(f"__builtin_bit_cast(uint8_t, {arguments[1]})")
        arguments[0] = _seen_as(ascv.RegisterType(ascv.ui8), arguments[0])
        self.line(f"{self._call(op, arguments).replace(lane_name(op.results[0]), 'uint8_t', 1)};")

    def _write_compute(self, op: Operation) -> None:
        old = op.operands[0] if isinstance(op, _IN_PLACE) else None
        operands = op.operands[old is not None :]
        given = [self._argument(each, op) for each in operands]
        arguments = [*(self._destination(each, op, old) for each in op.results), *given]
        is_fill = function_name(op) == "Duplicate" and is_scalar(operands[0])
        if is_fill and ascv.register_type(op.results[0]).element not in NUMBERS:
            self._write_fill(op, operands[0], arguments)
        else:
            self.line(f"{self._call(op, arguments)};")

    def _write_pattern(self, op: ascv.CreateMaskOp) -> None:
        """Functions that were fused each brought their own, and one serves them all."""
        call, (result,) = self._call(op, []), op.results
        if (mask := self._patterns.get(call)) is None:
            mask = Text(self.declare("Reg::MaskReg", result.name_hint or "mask", call))
        if isinstance(op.parent_op(), asc.VectorFunctionOp):
            self._patterns[call] = mask
        self.texts[result] = mask

    def _write_countdown(self, op: ascv.UpdateMaskOp) -> None:
        """The call takes its lanes off the variable that it is given."""
        (count,), (result, rest) = op.operands, op.results
        left = self._count(count, op)
        mask = self.variables.new(result.name_hint or "mask")
        self.line(
            f"Reg::MaskReg {mask} = " * (result.first_use is not None)
            + f"{self._call(op, [left])};"
        )
        self.texts[result] = Text(mask)
        self.texts[rest] = (
            left if _only_counts(rest) else Text(self.declare("int32_t", "rest", left))
        )

    def write_other(self, op: Operation) -> None:
        match op:
            case asc.BarrierOp():
                kinds = ", ".join(f"Reg::MemType::VEC_{kind.upper()}" for kind in op.kind)
                self.line(f"Reg::LocalMemBar<{kinds}>();")
            case ascv.BitcastOp():
                self.texts[op.result] = _seen_as(op.result.type, self.value(_origin(op.result)))
            case ascv.EmptyStreamOp() | ascv.UndefinedOp():
                self._destination(op.result, op)
            case ascv.CreateMaskOp():
                self._write_pattern(op)
            case ascv.UpdateMaskOp():
                self._write_countdown(op)
            case arith.SelectOp():
                chosen = self.texts[op.result] = self.new_variable(op.result, op)
                with self.braces(f"if ({self.value(op.cond)})") as braces:
                    self.assign(chosen, self.value(op.lhs), op.lhs)
                with self.within(braces.otherwise):
                    self.assign(chosen, self.value(op.rhs), op.rhs)
            case ascv.ByteAccessOperation():
                self._write_access(op)
            case ascv.VectorOperation() if not isinstance(op, ascv.LogicalAccessOperation):
                self._write_compute(op)
            case _:
                raise refusal(op, "in a vector function")

    def write(self, name: str) -> tuple[str, list[Parameter]]:
        """The function, and what to pass it."""
        self.write_block(self.root.regions[0].block)
        body = pruned(self.body, live := set[str]())
        used = [each for each in self._parameters if each.variable in live or self.KEEPS_UNUSED]
        head = ", ".join(f"{each.type} {each.variable}" for each in used)
        return self.variables.function(f"__simd_vf__ inline void {name}({head})", body), used
