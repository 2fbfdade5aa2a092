"""A launch as a `__global__` function, with static tensors at the planned addresses."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from xdsl.dialects import cf, memref
from xdsl.dialects.builtin import i8
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ..analysis.buffers import Placement
from ..analysis.expr import Expr
from ..analysis.structure import accesses_in, ops_after, ops_in, vector_functions_in
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import GLOBAL_MEMORY, bypasses_l2, is_buffer, name_of, space_of, width_bytes
from ..dialects.stock import element_of
from ..targets.chips import VECTOR_CORES_PER_CUBE
from .ascendc_calls import CallWriter
from .ascendc_repeats import RepeatWriter
from .ascendc_source import Parameters, Program, element_name
from .ascendc_vector import VectorWriter, pointee
from .c_blocks import refusal
from .c_code import Line, Statement, Text, pruned

POSITIONS = {"ub": "VECCALC", "l1": "A1", "l0a": "A2", "l0b": "B2", "l0c": "CO1"}
DIRECT_PATH = "-DENABLE_CV_COMM_VIA_SSBUF=true"
"""Without it, a copy from UB to L1 may go by way of GM."""
_SATURATION = "SaturationFlag<SaturationMode::FLOAT>"

Key = SSAValue | tuple[SSAValue, int]


class Entry(NamedTuple):
    name: str
    takes: Sequence[Key]
    """Values, and extents of arguments."""


def _data_load_for(scales: asc.LoadScalesOp) -> asc.LoadDataOp:
    """Ascend C loads a factor and its scales in one call."""
    products = (use.operation for use in scales.destination.uses)
    factors = {
        op.buffers[op.buffers.index(scales.destination) - 3]
        for op in products
        if isinstance(op, asc.MmadOp)
    }
    op = scales
    while (op := op.prev_op) is not None:
        if isinstance(op, asc.LoadDataOp) and op.destination in factors:
            return op
    message = "can't write asc.load_scales as Ascend C: the load of its factor must come before it"
    raise InputError(scales, f"{message}, in the same block")


class KernelWriter(CallWriter):
    def __init__(self, program: Program, root: Operation):
        super().__init__(program)
        self.program, self._root, self.constant = program, root, program.file.constant
        self.parameters, self.prologue = Parameters(program, self), list[Statement]()
        self._tensors: dict[SSAValue, tuple[str, str, int]] = {}
        self._is_cube: bool | None = None
        """Which side of a mixed launch is being written."""
        self._half, self._chip = Text(""), asc.chip_of(root)
        self._restore = ""
        """What undoes `start_core`."""
        self._scales = {_data_load_for(op): op for op in ops_in(root, asc.LoadScalesOp)}
        self._delayed: dict[Operation, list[Operation]] = {}
        for data, scales in self._scales.items():
            between = takewhile(lambda op, last=scales: op is not last, ops_after(data))
            self._delayed[scales] = [data, *filter(_reports_loads, between)]

    def from_outside(self, value: SSAValue) -> Text:
        return self.parameters.scalar(value)

    def tensor(self, buffer: SSAValue) -> tuple[str, str, int]:
        if buffer not in self._tensors:
            element = element_name(element_of(buffer), self._root)
            pointer = self.parameters.add(buffer, f"__gm__ {element}*", name_of(buffer))
            variable = self.variables.new(f"{name_of(buffer)}_gm")
            self.prologue += (
                Line(f"GlobalTensor<{element}> {variable};", variable),
                Line(f"{variable}.SetGlobalBuffer({pointer});", variable),
            )
            if bypasses_l2(buffer):
                hint = f"{variable}.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);"
                self.prologue.append(Line(hint, variable))
            self._tensors[buffer] = variable, element, width_bytes(element_of(buffer))
        return self._tensors[buffer]

    def _element(self, buffer: SSAValue) -> Attribute:
        """Lowering leaves scratch buffers as bytes, and their users say what they hold."""
        is_bytes = element_of(buffer) == i8 and isinstance(buffer.owner, asc.AllocOp)
        has_scalars = any(use.operation in self.program.offsets_bytes for use in buffer.uses)
        lanes = pointee(buffer, self._root) if is_bytes and not has_scalars else None
        return element_of(buffer) if lanes is None or width_bytes(lanes) == 1 else lanes

    def declare_tensor(
        self, place: Placement, slot: SSAValue | None = None
    ) -> tuple[str, str, int]:
        element, variable = self._element(place.buffer), self.variables.new(place.name)
        name, width = element_name(element, self._root), width_bytes(element)
        address = Expr.of(place.address_bytes)
        if slot is not None:
            address += Expr.of(slot) * (place.apart_bytes or place.slot_bytes)
        count = place.slot_bytes // width
        given = f"TPosition::{POSITIONS[place.space]}, {self.sum_of(address)}, {count}"
        self.line(f"LocalTensor<{name}> {variable}({given});", variable)
        self._tensors[place.buffer] = variable, name, width
        return self._tensors[place.buffer]

    def take_tensor(self, buffer: SSAValue) -> None:
        """An argument that is on the chip already."""
        element, width = (
            element_name(element_of(buffer), self._root),
            width_bytes(element_of(buffer)),
        )
        variable = self.parameters.found[buffer][1]
        self.parameters.found[buffer] = f"const LocalTensor<{element}>&", variable
        self._tensors[buffer] = variable, element, width

    def _call_vector_function(self, vf: asc.VectorFunctionOp) -> None:
        file = self.program.file
        name = file.variables.new_global(f"{self.program.name.rstrip('_')}_vf")
        if not self._chip.has_registers:
            calls = RepeatWriter(self.program, vf, lambda buffer: self.tensor(buffer)[1])
            text, parameters = calls.write(name)
            file.functions.append(text)
            given = (
                self.tensor(value)[0] if is_buffer(value) else str(self.value(value))
                for value, _, _ in parameters
            )
            self.line(f"{name}({', '.join(given)});")
            return
        writer = VectorWriter(self.program, self.constant, vf)
        for buffer in dict.fromkeys(op.buffer for op in accesses_in(vf)):
            writer.add_pointer(buffer, pointee(buffer, vf) or buffer.type)
        text, parameters = writer.write(name)
        file.functions.append(text)
        arguments = (
            f"({type_}){self.tensor(value)[0]}.GetPhyAddr()"
            if "*" in type_
            else str(self.value(value))
            for value, type_, _ in parameters
        )
        self.line(f"asc_vf_call<{name}>({', '.join(arguments)});")

    def _write_scalar_access(self, op: memref.LoadOp | memref.StoreOp) -> None:
        variable, element, width = self.tensor(op.memref)
        index = self.in_units(self.program.offsets_bytes[op], width)
        index = index or f"({self.value(self.program.offsets_bytes[op])}) / {width}"
        if isinstance(op, memref.StoreOp):
            self.line(
                f"{variable}.SetValue({index}, static_cast<{element}>({self.value(op.value)}));"
            )
        else:
            type_, name = self.speller.type_of(op.res.type, op), op.res.name_hint or "element"
            self.texts[op.res] = Text(self.declare(type_, name, f"{variable}.GetValue({index})"))

    def _is_elsewhere(self, op: Operation) -> bool:
        """Whether the other side of a mixed launch runs it. Both sides read scalars from GM."""
        is_shared = isinstance(op, memref.LoadOp) and space_of(op.memref) == GLOBAL_MEMORY
        return self._is_cube is False and asc.is_on_cube(op) and not is_shared

    def write_other(self, op: Operation) -> None:
        if isinstance(op, asc.AllocOp):
            if space_of(op.buffer) in POSITIONS:
                self.declare_tensor(self.program.placements[op.buffer], op.slot)
        elif isinstance(op, asc.VectorCoresOp):
            self.texts[op.half] = self._half
            self.write_block(Block() if self._is_cube else op.body.block)
        elif self._is_elsewhere(op) or isinstance(op, memref.DimOp | asc.AssumeOp | cf.AssertOp):
            pass
        elif isinstance(op, asc.LoadScalesOp):
            data, *signals = self._delayed[op]
            assert isinstance(data, asc.LoadDataOp)
            self.load_data(data, op)
            for each in signals:
                self.write_call(each)
        elif any(op in own for own in self._delayed.values()):
            pass
        elif isinstance(op, asc.VectorFunctionOp):
            self._call_vector_function(op)
        elif isinstance(op, memref.LoadOp | memref.StoreOp):
            self._write_scalar_access(op)
        elif not self.write_call(op):
            raise refusal(op, "in a kernel")
        if isinstance(op, asc.CopyOperation) and op.path == ("ub", "l1"):
            self.program.file.needs.add(DIRECT_PATH)

    def start_core(self, is_cube: bool) -> None:
        """The interpreter keeps infinities and NaN, and the chip's default does not."""
        if not self._chip.has_registers:
            self.line(f"bool {(was := self.variables.new('saturated'))} = Get{_SATURATION}();")
            self.line(f"Set{_SATURATION}(false);  // Keep infinities and NaN.")
            self._restore = f"Set{_SATURATION}({was});"
        elif is_cube:
            self._restore = "ResetCtrlSpr<48, 48>();"
            self.line("SetCtrlSpr<48, 48>(1);  // Mmad and Fixpipe do not saturate.")
        elif vector_functions_in(self._root):
            self.line("SetCtrlSpr<60, 60>(0);  // Each cast says whether it saturates.")

    def end_core(self) -> None:
        self.line("PipeBarrier<PIPE_ALL>();")
        if self._restore:
            self.line(self._restore)
        self._restore = ""

    def finish(self, head: str, name: str) -> Entry:
        """Add the function to the file."""
        body = pruned([*self.prologue, *self.body], live := set[str]())
        found = [each for each in self.parameters.found.items() if each[1][1] in live]
        found.sort(key=lambda each: not each[1][0].endswith(("*", "&")))
        given = ", ".join(" ".join(own) for _, own in found)
        self.program.file.functions.append(
            self.variables.function(f"{head} void {name}({given})", body)
        )
        return Entry(name, [key for key, _ in found])

    def _write_side(self, launch: asc.LaunchOp, is_cube: bool) -> None:
        self.start_core(is_cube)
        share = f" / {VECTOR_CORES_PER_CUBE}" * (launch.is_mixed and not is_cube)
        self.texts[launch.core] = Text(self.declare("int64_t", "core", f"GetBlockIdx(){share}"))
        self._half = Text(self.declare("int64_t", "sub_core", "GetSubBlockIdx()"))
        self.write_block(launch.body.block)
        self.end_core()

    def write_launch(self, launch: asc.LaunchOp) -> Entry:
        self.prologue.append(Line("InitSocState();"))
        self.parameters.add_signature("__gm__ ")
        self.parameters.recompute_before(launch)
        if launch.is_mixed:
            for side in ("AIC", "AIV"):
                self._is_cube = side == "AIC"
                with self.braces(f"if ASCEND_IS_{side}"):
                    self._write_side(launch, side == "AIC")
        else:
            self._write_side(launch, launch.cube is not None)
        kind = "__mix__(1, 2)" if launch.is_mixed else "__cube__" if launch.cube else "__vector__"
        name = self.variables.new_global(f"{self.program.name.rstrip('_')}_kernel")
        return self.finish(f"__global__ {kind}", name)


def _reports_loads(op: Operation) -> bool:
    """Whether it tells another pipe that the loads so far are done."""
    if isinstance(op, asc.SetCrossFlagOp):
        return op.pipe.data == "mte1"
    return isinstance(op, asc.SetFlagOp) and op.setter.data == "mte1"
