"""From a file to a verified module, or to one clear error."""

from pathlib import Path
from typing import BinaryIO

from xdsl.context import Context
from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import ComplexType, IndexType, IntegerAttr, ModuleOp
from xdsl.ir import Operation

from ..dialects.asc import chip_of, verify_space
from ..dialects.diagnostics import InputError, Position
from ..dialects.layout import LayoutAttr
from ..dialects.memory import is_buffer, memref_type, verify_l2_hints, verify_layout
from ..dialects.stock import element_of
from ..passes.installed import installed_plugins as installed_plugins
from .parser import first_line, parse
from .stock_ops import completed, verify_op

MAX_FILE_BYTES = 16 * 2**20


def new_context() -> Context:
    context = Context()
    for name, factory in completed(installed_plugins().all_dialects).items():
        context.register_dialect(name, factory)
    return context


def read_stream(stream: BinaryIO, name: str) -> str:
    data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise InputError(Position(name), f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].split(b"\n")
        position = Position(name, len(lines), len(lines[-1]) + 1)
        raise InputError(position, "this is not UTF-8 text; save the file as UTF-8") from None


def read_file(path: str | Path) -> str:
    try:
        with open(path, "rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise InputError(Position(str(path)), f"can't read it: {error.strerror}") from None


def _verify_layouts(op: Operation) -> None:
    """Stock ops that make a buffer know nothing of our layouts."""
    if isinstance(op, func.FuncOp):
        verify_l2_hints(op)
        buffers = op.args if op.body.blocks else ()
    else:
        buffers = (
            op.results
            if isinstance(op, memref.AllocOp | memref.AllocaOp | memref.GetGlobalOp)
            else ()
        )
    for buffer in filter(is_buffer, buffers):
        verify_space(op, buffer)
        if isinstance(layout := memref_type(buffer).layout, LayoutAttr):
            verify_layout(buffer)
            if layout.data.symbols and not isinstance(op, func.FuncOp):
                raise InputError(op, f"{op.name} can't bind a layout's symbols; use asc.alloc")


def _refuse_complex_arrays(module: ModuleOp) -> None:
    """First, since the body that a named op implies would fail with an op that nobody wrote."""
    for op in module.walk():
        if op.dialect_name() == "linalg":
            for element in map(element_of, op.operands):
                if isinstance(element, ComplexType):
                    raise InputError(
                        op,
                        f"{op.name} on {element}: complex elements are not supported; "
                        "keep the real and the imaginary parts in arrays of floats",
                    )


def verify(module: ModuleOp) -> None:
    """Verify op by op, since only that tells which op is at fault."""
    _refuse_complex_arrays(module)
    for op in module.walk(region_first=True):
        try:
            verify_op(op)
            _verify_layouts(op)
        except InputError:
            raise
        except Exception as error:  # Stock verifiers raise many kinds on malformed ops.
            cause = " ".join(str(error).split()) or first_line(error)
            raise InputError(op, f"{op.name}: {cause}") from None
        if isinstance(op, arith.ConstantOp) and isinstance(op.result.type, IndexType):
            value = op.value
            if isinstance(value, IntegerAttr) and not -(2**63) <= value.value.data < 2**63:
                raise InputError(op, "this index does not fit a signed 64-bit integer")
    chip_of(module)


def parse_module(text: str, name: str = "<text>") -> ModuleOp:
    module = parse(new_context(), text, name)
    verify(module)
    return module


def load_module(path: str | Path) -> ModuleOp:
    return parse_module(read_file(path), str(path))


def defined_functions(module: ModuleOp) -> list[func.FuncOp]:
    return [op for op in module.walk() if isinstance(op, func.FuncOp) and op.body.blocks]


def entry_function(module: ModuleOp, name: str | None = None) -> func.FuncOp:
    """The function called `name`, or else the only one that nothing calls."""
    functions = {function.sym_name.data: function for function in defined_functions(module)}
    if not functions:
        raise InputError(module, "the file defines no function")
    if name is None:
        called = {op.callee.string_value() for op in module.walk() if isinstance(op, func.CallOp)}
        roots = [symbol for symbol in functions if symbol not in called] or list(functions)
        if len(roots) > 1:
            raise InputError(module, f"choose a function with --entry: {', '.join(roots)}")
        name = roots[0]
    if (function := functions.get(name.removeprefix("@"))) is None:
        raise InputError(module, f"no function @{name}; the file has {', '.join(functions)}")
    return function
