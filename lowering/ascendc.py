"""`-t ascendc`: a module at the instruction level as one `.asc` file."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from ..analysis.buffers import place_buffers
from ..analysis.overflows import overflows
from ..analysis.structure import functions_in
from ..dialects.asc import chip_of
from ..dialects.diagnostics import InputError, Position, kernel_error
from ..dialects.sve import is_for_a64fx
from .ascendc_host import DEVICE_BUFFER, TRY, HostWriter
from .ascendc_kernel import DIRECT_PATH
from .ascendc_main import NUMBER, READ, WRITE, MainWriter
from .ascendc_pointers import takes_pointers, write_pointer_function
from .ascendc_repeats import RAMP, RAMP_HELPER
from .ascendc_source import Program, SourceFile
from .c_code import comment
from .c_functions import chosen_functions

_HELPERS = {
    RAMP: RAMP_HELPER,
    TRY: """\
#define RETURN_IF_FAILED(...)                                       \\
    if (aclError failure = (__VA_ARGS__); failure != ACL_SUCCESS) { \\
        return failure;                                             \\
    }""",
    DEVICE_BUFFER: """\
// Device memory, which is freed once the stream has finished with it.
template <typename T>
struct DeviceBuffer {
    explicit DeviceBuffer(aclrtStream user) : stream(user) {}
    DeviceBuffer(const DeviceBuffer&) = delete;
    ~DeviceBuffer()
    {
        if (data != nullptr) {
            aclrtSynchronizeStream(stream);
            aclrtFree(data);
        }
    }
    aclError Allocate(int64_t size)
    {
        bytes = size > 0 ? size : 0;
        void** address = reinterpret_cast<void**>(&data);
        return aclrtMalloc(address, size > 0 ? size : 1, ACL_MEM_MALLOC_HUGE_FIRST);
    }
    aclrtStream stream;
    T* data = nullptr;
    size_t bytes = 0;
};""",
    NUMBER: """\
template <typename T>
static T Number(const char* text)
{
    char* end = nullptr;
    T number = std::is_integral<T>::value ? static_cast<T>(std::strtoll(text, &end, 10))
                                          : static_cast<T>(std::strtod(text, &end));
    if (end == text || *end != 0) {
        std::fprintf(stderr, "%s is not the number that belongs there\\n", text);
        std::exit(2);
    }
    return number;
}""",
    READ: """\
static aclError ReadFile(const char* path, void* device, size_t bytes)
{
    std::ifstream file(path, std::ios::binary);
    std::vector<char> host{std::istreambuf_iterator<char>(file), {}};
    if (!file || host.size() != bytes) {
        std::fprintf(stderr, "%s must hold %zu bytes\\n", path, bytes);
        return ACL_ERROR_INVALID_PARAM;
    }
    if (bytes > 0) {
        RETURN_IF_FAILED(aclrtMemcpy(device, bytes, host.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    }
    return ACL_SUCCESS;
}""",
    WRITE: """\
static aclError WriteFile(const char* path, const void* device, size_t bytes)
{
    std::vector<char> host(bytes);
    if (bytes > 0) {
        RETURN_IF_FAILED(aclrtMemcpy(host.data(), bytes, device, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
    }
    if (!std::ofstream(path, std::ios::binary).write(host.data(), bytes).flush()) {
        std::fprintf(stderr, "can't write %s\\n", path);
        return ACL_ERROR_INVALID_PARAM;
    }
    return ACL_SUCCESS;
}""",
}


def ascend_c(module: ModuleOp, main: bool = False, entry: str | None = None) -> str:
    """All functions, or only `entry`. With `main`, the file is a program that runs one."""
    if is_for_a64fx(module):
        where = next(iter(functions_in(module)), module)
        raise InputError(where, "can't write this as Ascend C: it is for the A64FX; use -t sve-c")
    functions, file = chosen_functions(module.clone(), entry), SourceFile()
    if main and len(functions) > 1:
        raise InputError(
            functions[1], "main can run one function; choose it with ascendc{entry=...}"
        )
    usage, stem = list[str](), ""
    for function in functions:
        if takes_pointers(function):
            if main:
                raise InputError(function, "can't write main: a pointer has no size")
            write_pointer_function(function, file)
            continue
        for overflow in overflows(function, place_buffers(function)):
            kernel_error(overflow)
        host = HostWriter(program := Program(function, file))
        takes = host.write()
        usage = MainWriter(program).write(takes, host.results) if main else []
        stem = program.name
    source = PurePath(Position.of(functions[0]).file).name
    chip = chip_of(module)
    flags = [f"--npu-arch=dav-{chip.npu_arch}", *[DIRECT_PATH] * (DIRECT_PATH in file.needs)]
    header = [
        f"Ascend C for the {chip.title}, written by xasc from {source}. xasc has neither built it "
        "with the vendor's compiler nor run it on a device.",
    ]
    build = f"Build: bisheng {stem}.asc {f'-o {stem}' if main else '-c'} {' '.join(flags)}"
    header += ["", build, *usage] if stem else []
    standard = ["cstdio", "cstdlib", "fstream", "iterator", "type_traits", "vector"] * main
    includes = [
        *(f"<{name}>" for name in standard),
        *['"acl/acl.h"'] * bool(stem),
        '"kernel_operator.h"',
    ]
    parts = [
        "\n".join(line for text in header for line in comment(text)),
        "\n".join(f"#include {name}" for name in includes),
        "using namespace AscendC;",
        "\n".join(file.constants),
        *(text for name, text in _HELPERS.items() if name in file.needs),
        *file.functions,
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


@dataclass(frozen=True)
class AscendCTarget(Target):
    name = "ascendc"

    main: bool = False
    entry: str | None = None

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(ascend_c(module, self.main, self.entry))
