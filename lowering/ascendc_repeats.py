"""An `asc.vf` of `ascm` instructions, as an `__aicore__` function of memory-based calls."""

from collections.abc import Callable

from xdsl.dialects.builtin import f16, f32
from xdsl.ir import Operation, SSAValue

from ..dialects import asc, ascm
from ..dialects.memory import name_of, width_bytes
from ..targets.chips import REGISTER_BLOCKS
from .ascendc_source import Program, element_name
from .ascendc_spellings import rounding_mode
from .ascendc_vector import Parameter
from .c_blocks import BlockWriter, refusal, stem_of
from .c_code import Text, pruned

RAMP = "Ramp"
RAMP_HELPER = """\
// CreateVecIndex takes its flag from a TPipe, and kernels on static tensors have none.
template <typename T, typename Number>
__aicore__ inline void Ramp(const LocalTensor<T>& to, Number first, int32_t count)
{
    constexpr int32_t blockElements = 32 / sizeof(T);
    SetFlag<HardEvent::V_S>(EVENT_ID7);
    WaitFlag<HardEvent::V_S>(EVENT_ID7);
    for (int32_t i = 0; i < count && i < blockElements; ++i) {
        to.SetValue(i, static_cast<T>(first + static_cast<Number>(i)));
    }
    SetFlag<HardEvent::S_V>(EVENT_ID7);
    WaitFlag<HardEvent::S_V>(EVENT_ID7);
    for (int32_t done = blockElements; done < count; done *= 2) {
        T step = static_cast<T>(static_cast<Number>(done));
        Adds(to[done], to, step, done < count - done ? done : count - done);
        PipeBarrier<PIPE_V>();
    }
}"""
_BARRIER = "PipeBarrier<PIPE_V>();"
_DENSE = "1", str(REGISTER_BLOCKS)
"""The strides for a field that the call has, and ignores."""


def _parameters_type(op: ascm.Instruction) -> str | None:
    """Of the struct that holds its strides, if they are not arguments of their own."""
    match op:
        case ascm.UnaryOperation() | ascm.CompareScalarOp():
            return "UnaryRepeatParams"
        case ascm.BinaryOperation() | ascm.CompareOp() | ascm.SelectOperation():
            return "BinaryRepeatParams"
        case ascm.CopyOp() | ascm.BrcbOp():
            return f"{op.CALL}RepeatParams"
        case _:
            return None


def _mode(op: ascm.Instruction) -> list[str]:
    """What stands between the sources and the extent."""
    match op:
        case ascm.CastOp():
            return [rounding_mode(op)]
        case ascm.CompareOperation():
            return [f"CMPMODE::{op.predicate.data.upper()}"]
        case ascm.SelectOperation():
            return [f"SELMODE::VSEL_TENSOR_{'SCALAR' if op.scalar else 'TENSOR'}_MODE"]
        case ascm.GatherOp():
            return ["0"]
        case _:
            return []


class RepeatWriter(BlockWriter):
    def __init__(
        self, program: Program, root: asc.VectorFunctionOp, held_in: Callable[[SSAValue], str]
    ):
        """`held_in` gives the type of the elements of the caller's tensor."""
        super().__init__(program)
        self._root, self._needs, self._held_in = root, program.file.needs, held_in
        self._parameters: list[Parameter] = []

    def from_outside(self, value: SSAValue) -> Text:
        return self._take(value, self.speller.type_of(value.type, self._root), stem_of(value))

    def _take(self, value: SSAValue, type_: str, name: str) -> Text:
        self._parameters.append(Parameter(value, type_, self.variables.new(name)))
        return Text(self._parameters[-1].variable)

    def _place(self, operand: ascm.Operand) -> str:
        buffer = operand.buffer
        held, wanted = self._held_in(buffer), element_name(operand.element, self._root)
        if buffer not in self.texts:
            self.texts[buffer] = self._take(buffer, f"const LocalTensor<{held}>&", name_of(buffer))
        tensor = f"{self.texts[buffer]}" + f".ReinterpretCast<{wanted}>()" * (held != wanted)
        return tensor + self.subscript(operand.offset_bytes, width_bytes(operand.element))

    def _scalar(self, op: ascm.Instruction) -> list[str]:
        """C++ deduces the type of the elements from it too."""
        if op.scalar is None:
            return []
        text, element = str(self.value(op.scalar)), element_name(op.element, op)
        if isinstance(op, ascm.RampOp):  # The scalar unit can't add halves.
            element = "float" if op.element in (f16, f32) else "int32_t"
        is_exact = element in ("float", "half", "bfloat16_t") and element == element_name(
            op.scalar.type, op
        )
        return [text if is_exact else f"static_cast<{element}>({text})"]

    def _mask(self, op: ascm.Instruction) -> list[str]:
        if op.mask_bits:
            words = ", ".join(f"static_cast<uint64_t>({self.value(x)})" for x in op.mask_bits)
            self.line(f"uint64_t {(variable := self.variables.new('lanes'))}[] = {{{words}}};")
            return [variable]
        if op.mask is None:
            return [str(op.lanes)] * isinstance(op, ascm.CompareOperation)
        text = str(self.value(op.mask))
        return [text if text != "0" else "int32_t(0)"]  # A plain 0 could be the array too.

    def _strides(self, op: ascm.Instruction) -> list[str]:
        pairs = [(each.block_stride, each.repeat_stride) for each in op.places]
        given = [[str(self.value(x)) for x in pair if x] for pair in pairs if any(pair)]
        if (type_ := _parameters_type(op)) is None:
            return [stride for pair in given for stride in pair]
        before, after = isinstance(op, ascm.CompareOperation), isinstance(op, ascm.SelectScalarOp)
        blocks, repeats = zip(*[_DENSE] * before, *given, *[_DENSE] * after, strict=True)
        return [f"{type_}({', '.join((*blocks, *repeats))})"]

    def _write_instruction(self, op: ascm.Instruction) -> None:
        name, arguments = op.CALL, [*map(self._place, op.places), *self._scalar(op), *_mode(op)]
        if op.repeats is not None:
            arguments += *self._mask(op), str(self.value(op.repeats)), *self._strides(op)
        elif op.count is not None and not isinstance(op, ascm.TransposeOp):
            arguments.append(str(self.value(op.count)))
        if isinstance(op, ascm.ReduceOperation):
            name += f"<ReduceType::{op.kind.data.upper()}>"
            arguments += ["ReduceOrder::ORDER_ONLY_VALUE"] * isinstance(op, ascm.ReduceRepeatOp)
        elif isinstance(op, ascm.RampOp):
            self._needs.add(name := RAMP)
        self.line(f"{name}({', '.join(arguments)});")

    def write_other(self, op: Operation) -> None:
        if isinstance(op, ascm.Instruction):
            self._write_instruction(op)
        elif isinstance(op, asc.PipeBarrierOp):
            self.line(_BARRIER)
        elif op.name != "memref.dim":
            raise refusal(op, "in a vector function")

    def write(self, name: str) -> tuple[str, list[Parameter]]:
        """The function, and what to pass it. It is complete before later work on its pipe."""
        self.write_block(self._root.body.block)
        self.line(_BARRIER)
        body = pruned(self.body, live := set[str]())
        used = [each for each in self._parameters if each.variable in live]
        used.sort(key=lambda each: not each.type.endswith("&"))
        head = ", ".join(f"{each.type} {each.variable}" for each in used)
        return self.variables.function(f"__aicore__ inline void {name}({head})", body), used
