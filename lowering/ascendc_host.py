"""The host function, which checks the arguments, makes the temporaries and launches the kernels."""

import math
from typing import Any, cast

from xdsl.dialects import cf, memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Operation, SSAValue
from xdsl.traits import SymbolTable

from ..analysis.structure import vector_functions_in
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import is_buffer, memref_type, name_of
from ..dialects.stock import element_of
from .ascendc_kernel import Entry, KernelWriter, Key
from .ascendc_one_core import write_one_core
from .ascendc_source import Parameters, Program, element_name
from .c_blocks import BlockWriter, refusal
from .c_code import Binding, Text, pruned

DEVICE_BUFFER, TRY = "DeviceBuffer", "RETURN_IF_FAILED"


class HostWriter(BlockWriter):
    def __init__(self, program: Program):
        super().__init__(program)
        self._program, self._parameters = program, Parameters(program, self)
        self._parameters.add_signature("")
        self._stream = self.variables.new("stream")
        self._pointers = {k: v for k, (type_, v) in self._parameters.found.items() if "*" in type_}
        self.results: list[SSAValue] = []
        """Those that the caller gives room for."""
        for position, result in enumerate(program.end.operands):
            if not is_buffer(result):
                type_ = self.speller.type_of(result.type, program.end)
                self._parameters.add((result, -1 - position), f"{type_}&", f"result{position}")
            elif isinstance(result.owner, memref.AllocOp) and result not in self._pointers:
                element = element_name(element_of(result), program.end)
                self._pointers[result] = self._parameters.add(
                    result, f"{element}*", f"result{position}"
                )
                self.results.append(result)
            elif result not in self._pointers:
                raise InputError(
                    program.end, f"can't write the return of %{name_of(result)} as Ascend C"
                )

    def _try(self, call: str) -> None:
        self._program.file.needs.add(TRY)
        self.line(f"{TRY}({call});")

    def _require(self, fails: str) -> None:
        with self.braces(f"if ({fails})"):
            self.line("return ACL_ERROR_INVALID_PARAM;")

    def _check_range(self, op: asc.AssumeOp | asc.BoundOp) -> None:
        """The bounds that passes add have no end worth testing."""
        value = self.value(op.value).within(Binding.SUM)
        tests = zip((">=", "<="), op.limits, strict=True)
        holds = [f"{value} {test} {limit!r}" for test, limit in tests if abs(limit) < math.inf]
        if holds and (isinstance(op, asc.AssumeOp) or op.limits[1] < 2**62):
            self._require(f"!({' && '.join(holds)})")

    def write_scalar(self, op: Operation) -> None:
        if isinstance(op, asc.BoundOp):
            self._check_range(op)
        super().write_scalar(op)

    def _allocate(self, buffer: SSAValue, size: Text | int, op: Operation) -> str:
        self._program.file.needs.add(DEVICE_BUFFER)
        variable = self.variables.new(name_of(buffer))
        self.line(
            f"{DEVICE_BUFFER}<{element_name(element_of(buffer), op)}> {variable}({self._stream});"
        )
        self._try(f"{variable}.Allocate({size})")
        return self._pointers.setdefault(buffer, f"{variable}.data")

    def _write_constant(self, op: memref.GetGlobalOp) -> None:
        symbol = SymbolTable.lookup_symbol(op, op.name_)
        value = symbol.properties.get("initial_value") if symbol else None
        if not (
            symbol
            and "constant" in symbol.properties
            and isinstance(value, DenseIntOrFPElementsAttr)
        ):
            raise InputError(
                op, f"can't write {op.name_} as Ascend C: it must be a constant with its elements"
            )
        data = cast(Any, value).data.data
        table = self._program.file.table(op.name_.string_value(), data)
        pointer = self._allocate(op.memref, len(data), op)
        self._try(
            f"aclrtMemcpy({pointer}, {len(data)}, {table}, {len(data)}, ACL_MEMCPY_HOST_TO_DEVICE)"
        )

    def _write_scalar_access(self, op: memref.LoadOp | memref.StoreOp) -> None:
        element, is_load = element_name(element_of(op.memref), op), isinstance(op, memref.LoadOp)
        offset = self.value(self._program.offsets_bytes[op]).within(Binding.SUM)
        device = f"reinterpret_cast<uint8_t*>({self._pointers[op.memref]}) + {offset}"
        variable = self.variables.new((op.results[0].name_hint if is_load else None) or "element")
        self.line(f"{element} {variable}{'' if is_load else f' = {self.value(op.operands[0])}'};")
        ends = (f"&{variable}", device)[:: 1 if is_load else -1]
        way = "DEVICE_TO_HOST" if is_load else "HOST_TO_DEVICE"
        self._try(f"aclrtSynchronizeStream({self._stream})")
        size = f"sizeof({element})"
        self._try(f"aclrtMemcpy({ends[0]}, {size}, {ends[1]}, {size}, ACL_MEMCPY_{way})")
        self.texts.update(dict.fromkeys(op.results, Text(variable)))

    def _argument(self, key: Key) -> str:
        if isinstance(key, tuple):
            return self._parameters.found[key][1]
        return self._pointers.get(key) or str(self.value(key))

    def _launch(self, entry: Entry, cores: Text) -> None:
        given = ", ".join(map(self._argument, entry.takes))
        self.line(f"{entry.name}<<<{cores}, 0, {self._stream}>>>({given});")

    def write_other(self, op: Operation) -> None:
        match op:
            case asc.LaunchOp():
                entry = KernelWriter(self._program, op).write_launch(op)
                cores = self.value(op.count)
                if self.indices.at_most(1, self.indices.expr(op.count), op):
                    self._launch(entry, cores)
                else:
                    with self.braces(f"if ({cores.within(Binding.SUM)} > 0)"):
                        self._launch(entry, cores)
            case asc.AssumeOp():
                self._check_range(op)
            case cf.AssertOp():
                self._require(f"!{self.value(op.arg).within(Binding.ATOM)}")
            case memref.AllocOp() if op.memref not in self._pointers:
                self._allocate(op.memref, self.value(self._program.sizes_bytes[op.memref]), op)
            case memref.GetGlobalOp():
                self._write_constant(op)
            case memref.LoadOp() | memref.StoreOp() if op.memref in self._pointers:
                self._write_scalar_access(op)
            case memref.AllocOp() | memref.DeallocOp() | memref.DimOp():
                pass
            case _:
                raise refusal(op, "on the host, beside a launch")

    def _shape_note(self, buffer: SSAValue) -> str:
        type_ = memref_type(buffer)
        shape = " x ".join("?" if extent < 0 else str(extent) for extent in type_.get_shape())
        layout = "" if str(type_.layout) == "none" else f", laid out as {type_.layout}"
        return f"{self._pointers[buffer]}: {shape or 'one element'}{layout}"

    def write(self) -> list[Key]:
        """Returns what the function takes, before its stream."""
        program, block = self._program, self._program.function.body.block
        is_host = any(isinstance(op, asc.LaunchOp | memref.AllocOp) for op in block.walk())
        if is_host or not (program.placements or vector_functions_in(program.function)):
            self.write_block(block)
        else:
            entry = write_one_core(program)
            for op in (op for op in block.ops if isinstance(op, asc.AssumeOp)):
                self._check_range(op)
            self._launch(entry, Text("1"))
        for position, result in enumerate(program.end.operands):
            if not is_buffer(result):
                self.line(f"{self._argument((result, -1 - position))} = {self.value(result)};")
        self.line("return ACL_SUCCESS;")
        body = pruned(self.body, live := set[str]())
        # The caller passes every argument, but only the extents that matter.
        found = self._parameters.found
        takes = [
            key for key, (_, name) in found.items() if name in live or not isinstance(key, tuple)
        ]
        given = ", ".join(
            "[[maybe_unused]] " * (name not in live) + f"{type_} {name}"
            for type_, name in (*map(found.__getitem__, takes), ("aclrtStream", self._stream))
        )
        buffers = [each for each in (*block.args, *self.results) if is_buffer(each)]
        notes = ["The pointers are to device memory.", *map(self._shape_note, buffers)] * bool(
            buffers
        )
        program.file.functions.append(
            self.variables.function(f"aclError {program.name}({given})", body, notes)
        )
        return takes
