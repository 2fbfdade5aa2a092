"""A host `main` that runs one function on data files."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Operation, SSAValue

from ..analysis.conflicts import uses_of
from ..dialects.diagnostics import InputError
from ..dialects.memory import is_buffer, name_of
from ..dialects.stock import element_of
from .ascendc_host import DEVICE_BUFFER, TRY
from .ascendc_kernel import Key
from .ascendc_one_core import is_written
from .ascendc_source import Parameters, Program, element_name
from .c_blocks import BlockWriter, refusal
from .c_code import Text, identifier, pruned
from .c_scalars import cast_to

READ, WRITE, NUMBER = "ReadFile", "WriteFile", "Number"


class MainWriter(BlockWriter):
    def __init__(self, program: Program):
        super().__init__(program)
        self._program, self._parameters = program, Parameters(program, self)
        self._parameters.add_signature("")
        self._unknown = self.variables.new("unknown")
        program.file.needs |= {TRY}

    def write_other(self, op: Operation) -> None:
        raise refusal(op, "in main")

    def from_outside(self, value: SSAValue) -> Text:
        """Only dead arithmetic may depend on what the function computes."""
        return Text(self._unknown)

    def _read_numbers(self) -> list[str]:
        """Returns their names, in the order of the command line."""
        names: list[str] = []
        for key, (type_, variable) in self._parameters.found.items():
            if "*" not in type_:
                is_extent = isinstance(key, tuple)
                names.append(
                    identifier(f"{name_of(key[0])}_dim{key[1]}" if is_extent else name_of(key))
                )
                is_float = not isinstance(key, tuple) and isinstance(key.type, AnyFloat)
                read = (
                    "float"
                    if is_float and type_ != "double"
                    else "double"
                    if is_float
                    else "int64_t"
                )
                number = Text(f"Number<{read}>(argv[{len(names)}])")
                value = number if read == type_ else cast_to(type_, number)
                self.line(f"{type_} {variable} = {value};", variable)
        return names

    def _is_read(self, buffer: SSAValue) -> bool:
        uses = (use for op in self._program.function.walk() for use in uses_of(op))
        return any(
            use.buffer is buffer and (not use.writes or "atomic" in use.op.properties)
            for use in uses
        )

    def write(self, takes: Sequence[Key], results: Sequence[SSAValue]) -> list[str]:
        """Returns the lines of the file's header that say how to run it."""
        program, stream = self._program, self.variables.new("stream")
        numbers = self._read_numbers()
        self._parameters.recompute_before(program.end)
        files = {
            each: identifier(name_of(each)).rstrip("_")
            for each in program.function.args
            if is_buffer(each)
        }
        files |= {each: f"result{list(program.end.operands).index(each)}" for each in results}
        given = {key: variable for key, (_, variable) in self._parameters.found.items()}
        inputs = {
            each: f"{name}.bin"
            for each, name in files.items()
            if each not in results and self._is_read(each)
        }
        outputs = {
            each: f"{name}{'_out' * (each in inputs)}.bin"
            for each, name in files.items()
            if each in results or is_written(program, each)
        }
        for buffer, name in files.items():
            variable = self.variables.new(name)
            element = element_name(element_of(buffer), program.end)
            self.line(f"{DEVICE_BUFFER}<{element}> {variable}({stream});")
            self.line(f"{TRY}({variable}.Allocate({self.value(program.sizes_bytes[buffer])}));")
            if buffer in inputs:
                self.line(
                    f'{TRY}(ReadFile("{inputs[buffer]}", {variable}.data, {variable}.bytes));'
                )
            given[buffer] = f"{variable}.data"
        returned = [key for key in takes if key not in given]
        for key in returned:
            assert isinstance(key, tuple)
            given[key] = self.new_variable(key[0], program.end).text
        self.line(f"{TRY}({program.name}({', '.join([*(given[key] for key in takes), stream])}));")
        self.line(f"{TRY}(aclrtSynchronizeStream({stream}));")
        for buffer, name in outputs.items():
            variable = given[buffer].removesuffix(".data")
            self.line(f'{TRY}(WriteFile("{name}", {variable}.data, {variable}.bytes));')
        for key in returned:
            self.line(f'std::printf("%.17g\\n", static_cast<double>({given[key]}));')
        self.line("return ACL_SUCCESS;")
        body = pruned(self.body, live := set[str]())
        if self._unknown in live:
            raise InputError(program.end, "can't write main: the size of a result depends on data")
        uses = {DEVICE_BUFFER: files, READ: inputs, WRITE: outputs, NUMBER: numbers}
        program.file.needs |= {helper for helper, users in uses.items() if users}
        head = f"static aclError Run(char**{' argv' * bool(numbers)}, aclrtStream {stream})"
        run = self.variables.function(head, body)
        program.file.functions += (
            run,
            _MAIN.format(count=len(numbers) + 1, usage="".join(f" {n}" for n in numbers)),
        )
        read, written = (", ".join(each.values()) or "no file" for each in (inputs, outputs))
        return [
            f"Run:   ./{program.name} {' '.join(numbers)}",
            f"It reads {read}, and writes {written}. Each holds the bytes of its buffer.",
        ]


_MAIN = """\
int main(int argc, char** argv)
{{
    if (argc != {count}) {{
        std::fprintf(stderr, "usage: %s{usage}\\n", argv[0]);
        return 2;
    }}
    aclrtStream stream = nullptr;
    aclError status = aclInit(nullptr);
    status = status == ACL_SUCCESS ? aclrtSetDevice(0) : status;
    status = status == ACL_SUCCESS ? aclrtCreateStream(&stream) : status;
    if (status == ACL_SUCCESS) {{
        status = Run(argv, stream);
        aclrtDestroyStream(stream);
        aclrtResetDevice(0);
    }}
    aclFinalize();
    if (status != ACL_SUCCESS) {{
        std::fprintf(stderr, "failed with ACL error %d\\n", static_cast<int>(status));
    }}
    return status != ACL_SUCCESS;
}}"""
