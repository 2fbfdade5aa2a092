"""Statements for `sve` ops. An accumulator is updated in place, as a person would write it."""

from abc import ABC

from xdsl.dialects import arith, memref, scf
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.expr import ZERO, Expr
from ...analysis.indices import integer_constant
from ...analysis.structure import Loop, carried_by, defining_block, terminator_of
from ...dialects import sve
from ...dialects.memory import element_bytes
from ...dialects.stock import element_of
from ..c_blocks import BlockWriter, stem_of
from ..c_code import Binding, Text, marks_in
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
    MOST_INLINED_ATOMS = 40
    """Enough for an element of four dynamic axes. Base pointers keep the lines short."""

    def __init__(self, program: Program):
        super().__init__(program)
        self.program = program
        self._places = {op: place for place, op in enumerate(program.function.walk())}
        self._heirs: dict[SSAValue, SSAValue] = {}
        """Results that live in the variable of a carried register, and whom they got it from."""
        self._changing = set[Text]()
        """The variables that loops carry."""
        self._bases: dict[tuple[SSAValue, Block | None], tuple[Text, Expr]] = {}

    def pointer_type(self, buffer: SSAValue, element: str | None = None) -> str:
        """What it points to, with `const` if nothing writes there."""
        root = untagged(buffer)
        element = element or self.program.element_name(element_of(root), self.program.function)
        is_read_only = root not in self.program.written and not isinstance(
            root.owner, memref.AllocOp
        )
        return f"{'const ' * is_read_only}{element}"

    def _base(self, op: sve.AddressOperation) -> tuple[Text, Expr]:
        """A pointer to what the accesses of this block to its buffer share, and their offset."""
        buffer, block = op.buffer, op.parent
        if (key := (buffer, block)) not in self._bases:
            users = (use.operation for use in buffer.uses if use.operation.parent is block)
            own, *others = offsets = [
                self.polynomial(each.offset_bytes)
                for each in (op, *users)
                if isinstance(each, sve.AddressOperation)
            ]
            shared = Expr(
                (factors, count)
                for factors, count in own.terms.items()
                if factors and all(each.terms.get(factors) == count for each in others)
            )
            shared = shared.split_multiples(element_bytes(buffer))[0]
            if len(offsets) > 2 and sum(map(len, shared.terms)) > 1:
                type_, name = self.pointer_type(buffer), f"{stem_of(untagged(buffer))}_at"
                variable = self.variables.new(name)
                start = f"&{self.value(buffer)}[{self.sum_of(shared)}]"
                self.line(f"{type_} *{variable} = {start};", variable)
                self._bases[key] = Text(variable), shared * element_bytes(buffer)
            else:
                self._bases[key] = self.value(buffer), ZERO
        return self._bases[key]

    def _address(self, op: sve.AddressOperation) -> Text:
        pointer, start_bytes = self._base(op)
        offset, own = self.polynomial(op.offset_bytes) - start_bytes, self.pointer_type(op.buffer)
        type_, width = own, element_bytes(op.buffer)
        if isinstance(op, sve.AccessOperation):
            type_, width = self.pointer_type(op.buffer, memory_type(op)), op.element_bytes
        count, rest = offset.split_multiples(element_bytes(op.buffer))
        if rest == 0:
            element = Text(f"&{pointer}[{self.sum_of(count)}]", Binding.UNARY)
            element = pointer if count == 0 and not isinstance(op, sve.BroadcastOp) else element
            return element if type_ == own else self.speller.cast_to(f"{type_} *", element)
        count, rest = offset.split_multiples(width)
        if rest == 0:
            steps = self.sum_of(count).within(Binding.PRODUCT)
            return Text(f"({type_} *){pointer} + {steps}", Binding.SUM)
        return call("AT", type_, pointer, self.sum_of(offset))

    def _operand(self, op: sve.Instruction, letter: str, value: SSAValue) -> Text:
        constant = integer_constant(value)
        if letter == "x" and constant is not None and op.vector.element in sve.UNSIGNED:
            constant %= 2 ** (8 * op.lane_bytes)
            return Text(hex(constant) if constant >= _LEAST_IN_HEX else str(constant))
        return self.value(value)

    def _expression(self, op: sve.Instruction) -> Text:
        operands = [
            self._address(op)
            if letter == "m" and isinstance(op, sve.AddressOperation)
            else self._operand(op, letter, value)
            for letter, value in zip(op.SIGNATURE, op.operands, strict=True)
            if letter != "o"
        ]
        if isinstance(op, sve.PrefetchOp):
            return prefetch(op, *operands)
        if isinstance(op, sve.AccessOperation):
            return access(op, operands)
        return intrinsic(op, operands)

    def _reads_well_inline(self, op: sve.Instruction, text: Text) -> bool:
        (result,) = op.results
        if isinstance(op, sve.DuplicateOp) and not marks_in(text.text):
            return result.name_hint in (None, "constant")  # The number says more than that.
        user = result.get_user_of_unique_use()
        return (
            isinstance(op, sve.ReinterpretOp)
            and user is not None
            and user.parent is op.parent
            and len(text.text) < _MOST_INLINED_LENGTH
            and self._changing.isdisjoint(map(Text, marks_in(text.text)))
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
        elif isinstance(op, sve.WhileOp) and ("svbool_t", text) in self._computed:
            self.texts[result] = self._computed["svbool_t", text]
        else:
            stem = result.name_hint or _STEMS.get(op.name[4:], op.name[4:])
            if result.name_hint is None and isinstance(op, sve.LoadOperation):
                stem = f"{stem_of(untagged(op.buffer))}_lanes"
            type_ = self.speller.type_of(result.type, op)
            self.texts[result] = self._computed[type_, text] = Text(self.declare(type_, stem, text))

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
            isinstance(init.type, sve.VectorType)
            and isinstance(init.owner, Operation)
            and init.owner.parent is loop.parent
            and init.has_one_use()
            and marks_in(self.value(init).text) == {self.value(init).text}
        )
        if is_register(carried):
            self._find_heirs(carried, terminator_of(loop.body.block).operands[position])
        if is_handed_on or self._heirs.get(result) is init:
            self._changing.add(self.texts[init])
            return self.texts[init]
        type_ = self.speller.type_of(init.type, loop)
        self._changing.add(
            variable := Text(self.declare(type_, stem_of(carried), self.value(init)))
        )
        return variable
