"""Statements for `sve` ops. An accumulator is updated in place, as a person would write it."""

from abc import ABC

from xdsl.dialects import arith, memref, scf
from xdsl.ir import Operation, SSAValue

from ...analysis.indices import integer_constant
from ...analysis.structure import Loop, carried_by, defining_block, terminator_of
from ...dialects import sve
from ...dialects.memory import element_bytes
from ...dialects.stock import element_of
from ..c_blocks import BlockWriter, stem_of
from ..c_code import Binding, Text
from .c_intrinsics import access, intrinsic, memory_type, prefetch
from .c_program import Program, is_register, untagged
from .c_scalars import CSpeller, call

_STEMS = {
    **{"ptrue": "all", "whilelt": "active", "cmp": "holds", "sel": "chosen", "dup": "filled"},
    **dict.fromkeys(("pand", "porr", "peor", "pnot"), "mask"),
    **dict.fromkeys(("and", "orr", "eor", "not", "lsl", "lsr", "asr", "reinterpret"), "bits"),
    **{"add": "sum", "mla": "sum", "dot": "sum", "sub": "rest", "mls": "rest", "mul": "product"},
    **{"div": "quotient", "cvt": "converted", "reduce": "reduced", "index": "steps"},
}
_MOST_INLINED_LENGTH = 50
_LEAST_IN_HEX = 256


def _last_user(value: SSAValue, places: dict[Operation, int]) -> Operation | None:
    """Among the ops of its own block."""
    block = defining_block(value)
    users = (block.find_ancestor_op_in_block(use.operation) for use in value.uses)
    return max(filter(None, users), key=places.__getitem__, default=None)


def _successor(value: SSAValue, user: Operation | None) -> SSAValue | None:
    """The result of its last user, if that can take over its variable."""
    if isinstance(user, sve.ComputeOperation) and user.result.type == value.type:
        return user.result
    if isinstance(user, scf.ForOp) and value in user.iter_args:
        is_only = sum(user.is_ancestor(use.operation) for use in value.uses) == 1
        return user.results[list(user.iter_args).index(value)] if is_only else None
    return None


class VectorWriter(BlockWriter, ABC):
    SPELLER = CSpeller

    def __init__(self, program: Program):
        super().__init__(program)
        self.program = program
        self._places = {op: place for place, op in enumerate(program.function.walk())}
        self._heirs: dict[SSAValue, SSAValue] = {}
        """Results that live in the variable of a carried register, and whom they got it from."""
        self._changing = set[Text]()
        """The variables that loops carry."""

    def pointer_type(self, buffer: SSAValue, element: str | None = None) -> str:
        """What it points to, with `const` if nothing writes there."""
        root = untagged(buffer)
        element = element or self.program.element_name(element_of(root), self.program.function)
        is_read_only = root not in self.program.written and not isinstance(
            root.owner, memref.AllocOp
        )
        return f"{'const ' * is_read_only}{element}"

    def address(self, buffer: SSAValue, offset: SSAValue, element: str, width: int) -> Text:
        pointer, type_ = self.value(buffer), self.pointer_type(buffer, element)
        is_own = type_ == self.pointer_type(buffer)
        if (count := self.in_units(offset, element_bytes(buffer))) is not None:
            own = pointer if count.text == "0" else Text(f"&{pointer}[{count}]", Binding.UNARY)
            return own if is_own else self.speller.cast_to(f"{type_} *", own)
        if (count := self.in_units(offset, width)) is not None:
            return Text(f"({type_} *){pointer} + {count.within(Binding.PRODUCT)}", Binding.SUM)
        return call("AT", type_, pointer, self.sum_of(self.polynomial(offset)))

    def _operand(self, op: sve.Instruction, letter: str, value: SSAValue) -> Text:
        constant = integer_constant(value)
        if letter == "x" and constant is not None and op.vector.element in sve.UNSIGNED:
            constant %= 2 ** (8 * op.lane_bytes)
            return Text(hex(constant) if constant >= _LEAST_IN_HEX else str(constant))
        return self.value(value)

    def _expression(self, op: sve.Instruction) -> Text:
        if isinstance(op, sve.PrefetchOp):
            own = self.program.element_name(element_of(op.buffer), op)
            return prefetch(
                op, self.address(op.buffer, op.offset_bytes, own, element_bytes(op.buffer))
            )
        operands = [
            self.address(value, op.offset_bytes, memory_type(op), op.element_bytes)
            if letter == "m" and isinstance(op, sve.AccessOperation)
            else self._operand(op, letter, value)
            for letter, value in zip(op.SIGNATURE, op.operands, strict=True)
            if letter != "o"
        ]
        return (
            access(op, operands) if isinstance(op, sve.AccessOperation) else intrinsic(op, operands)
        )

    def _reads_well_inline(self, op: sve.Instruction, text: Text) -> bool:
        (result,) = op.results
        is_free = isinstance(op, sve.ReinterpretOp) or (
            isinstance(op, sve.DuplicateOp) and isinstance(op.operands[0].owner, arith.ConstantOp)
        )
        user = result.get_user_of_unique_use()
        return (
            is_free
            and result.name_hint is None
            and user is not None
            and user.parent is op.parent
            and len(text.text) < _MOST_INLINED_LENGTH
            and self._changing.isdisjoint(map(self.value, op.operands))
        )

    def write_instruction(self, op: sve.Instruction) -> None:
        text = self._expression(op)
        if not op.results:
            self.line(f"{text};")
        elif (result := op.results[0]) in self._heirs:
            self.texts[result] = self.texts[self._heirs[result]]
            self.assign(self.texts[result], text, result)
        elif self._reads_well_inline(op, text):
            self.texts[result] = text
        else:
            stem = result.name_hint or _STEMS.get(op.name[4:], op.name[4:])
            if result.name_hint is None and isinstance(op, sve.LoadOperation):
                stem = f"{stem_of(untagged(op.buffer))}_lanes"
            self.texts[result] = Text(
                self.declare(self.speller.type_of(result.type, op), stem, text)
            )

    def write_scalar(self, op: Operation) -> None:
        users = (use.operation for use in op.results[0].uses)
        is_only_filled = all(isinstance(each, sve.DuplicateOp) for each in users)
        if not (isinstance(op, arith.ConstantOp) and is_only_filled):
            super().write_scalar(op)

    def assign(self, target: Text, source: Text, like: SSAValue) -> None:
        self.line(f"{target} = {source};", target.text)

    def _find_heirs(self, carried: SSAValue, yielded: SSAValue) -> None:
        chain, holder = dict[SSAValue, SSAValue](), carried
        while holder is not yielded:
            heir = _successor(holder, _last_user(holder, self._places))
            if heir is None or heir in self._heirs:
                return
            chain[heir], holder = holder, heir
        self._heirs |= chain

    def start_carrying(self, init: SSAValue, carried: SSAValue, loop: Loop) -> Text:
        position = list(carried_by(loop)).index(carried)  # pyright: ignore[reportArgumentType]
        result = loop.results[position]
        is_handed_on = (
            is_register(init)
            and isinstance(init.owner, scf.ForOp)
            and init.owner.parent is loop.parent
            and init.has_one_use()
        )
        if is_register(carried):
            self._find_heirs(carried, terminator_of(loop.body.block).operands[position])
        if is_handed_on or self._heirs.get(result) is init:
            return self.texts[init]
        type_ = self.speller.type_of(init.type, loop)
        self._changing.add(
            variable := Text(self.declare(type_, stem_of(carried), self.value(init)))
        )
        return variable
