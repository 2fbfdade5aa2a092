"""C that calls a kernel. Its own functions start with a capital, as no user's name does."""

from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue

from ...dialects.diagnostics import InputError
from ...dialects.memory import is_buffer
from ...dialects.stock import element_of
from ..c_blocks import BlockWriter, is_pure_scalar
from ..c_code import Text, pruned
from .c_program import Parameter, Program
from .c_scalars import CSpeller


class CallerWriter(BlockWriter):
    """It repeats the kernel's scalar arithmetic, to learn how large the results are."""

    SPELLER = CSpeller

    def __init__(self, program: Program):
        super().__init__(program)
        self.program, self._unknown = program, self.variables.new("unknown")
        self.given: dict[Parameter, str] = {}
        self.numbers = [x for x in program.parameters if x.kind == "scalar" or x.is_of_axis]
        self.results = [x for x in program.parameters if x.kind == "result"]
        self.buffers = [x for x in program.parameters if x.kind == "buffer"]

    def write_other(self, op: Operation) -> None:
        raise NotImplementedError

    def from_outside(self, value: SSAValue) -> Text:
        return Text(self._unknown)

    def type_of(self, each: Parameter) -> str:
        """Of a pointer, what it points to."""
        if each.is_of_axis:
            return "int64_t"
        if is_buffer(each.value):
            return self.program.element_name(element_of(each.value), self.program.function)
        return self.speller.type_of(each.value.type, self.program.function)

    def take(self, each: Parameter, value: str) -> str:
        variable = self.given[each] = self.variables.new(each.name)
        self.line(f"{self.type_of(each)} {'*' * (each not in self.numbers)}{variable} = {value};")
        return variable

    def compute_sizes(self) -> None:
        """Once all numbers are taken."""
        self.texts |= {x.value: Text(self.given[x]) for x in self.numbers if x.kind == "scalar"}
        self.texts |= {value: Text(self.given[x]) for value, x in self.program.passed.items()}
        for op in filter(is_pure_scalar, self.program.function.body.block.ops):
            self.write_scalar(op)

    def size_bytes(self, each: Parameter) -> str:
        if not is_buffer(each.value):
            return f"sizeof({self.type_of(each)})"
        return self.sum_of(self.polynomial(self.program.sizes_bytes[each.value])).text

    def dynamic_extents(self, result: Parameter) -> list[Text]:
        maker = result.value.owner
        return list(
            map(self.value, maker.dynamic_sizes if isinstance(maker, memref.AllocOp) else ())
        )

    def call(self) -> str:
        return f"{self.program.name}({', '.join(self.given[x] for x in self.program.parameters)})"

    def finish(self, head: str) -> str:
        body = pruned(self.body, live := set[str]())
        if self._unknown in live:
            cause = "the size of a result depends on data, so no caller can provide it"
            raise InputError(self.program.end, f"can't write main: {cause}")
        return self.variables.function(head, body)
