"""One C function: its signature, scratch, checks and threads."""

import math
from dataclasses import dataclass, field
from itertools import chain, count

from xdsl.dialects import arith, cf, memref, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, NoneAttr, StridedLayoutAttr, bf16
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.indices import integer_constant
from ...analysis.structure import Loop, ops_after
from ...dialects import asc, sve
from ...dialects.memory import element_bytes, is_buffer, memref_type, name_of
from ...dialects.stock import element_of, shape_of
from ...targets.a64fx import A64FX, VECTOR_BYTES
from ..c_blocks import is_pure_scalar, stem_of
from ..c_code import Binding, Braces, Line, Text, plain, pruned
from ..c_scalars import integer
from .c_extents import conditions_of
from .c_names import LINE_BYTES
from .c_program import Parameter, Program, is_threaded, refusal, registers_from_outside, untagged
from .c_vectors import VectorWriter

OUT_OF_MEMORY = 1
"""What the function returns. Each check has a greater number of its own."""
LOOP_MARK = "#loop "
"""A line of its own above each loop, which the file drops once it has noted the place."""

_MOST_ON_STACK_BYTES = A64FX.l1.size_bytes
_STACK_BYTES = 8 * _MOST_ON_STACK_BYTES
"""For all scratch together. A thread of OpenMP has at least 2 MiB."""
_MOST_NOTED_DEPTH = 6


@dataclass
class _Trip:
    """Of a loop that threads share, which nothing may jump out of."""

    status: str
    label: str
    outer_scratch: int
    can_fail: bool = False


@dataclass
class FunctionCode:
    text: str = ""
    checks: dict[int, tuple[Operation, str]] = field(
        default_factory=dict[int, tuple[Operation, str]]
    )
    """By what the function returns when one fails: the op, and what is wrong."""
    loops: list[Loop] = field(default_factory=list[Loop])
    """By the number that follows `LOOP_MARK`."""


def _leads_to_scratch(op: Operation) -> bool:
    """Whether only sizes are computed from here to the next allocation."""
    onward = (x for x in chain([op], ops_after(op)) if not is_pure_scalar(x))
    return isinstance(next(x for x in onward if not isinstance(x, memref.DimOp)), memref.AllocOp)


class FunctionWriter(VectorWriter):
    def __init__(self, program: Program):
        super().__init__(program)
        self.code, self._stack_bytes = FunctionCode(), 0
        self._scratch, self._unchecked = list[str](), list[str]()
        """Pointers into the heap: all that are live, and those not yet tested."""
        self._allocates, self._trip = False, None
        self._saved: dict[Block, dict[SSAValue, str]] = {}
        """The arrays in which registers wait for the threads that run a block."""
        self.given = {each: self.variables.new(each.name) for each in program.parameters}
        for each, variable in self.given.items():
            if not each.is_of_axis and (each.kind != "result" or is_buffer(each.value)):
                self.texts[each.value] = Text(variable)
        self.texts |= {value: Text(self.given[each]) for value, each in program.passed.items()}

    def _fail_if(self, condition: str, status: int | str) -> None:
        with self.braces(f"if ({condition})"):
            for pointer in reversed(self._scratch[self._trip.outer_scratch if self._trip else 0 :]):
                if condition != f"!{pointer}":
                    self.line(f"free({pointer});")
            if self._trip is None:
                self.line(f"return {status};")
            else:
                self._trip.can_fail = True
                self.line(f"{self._trip.status} = {status};")
                self.line(f"goto {self._trip.label};")

    def _require(self, op: Operation, holds: Text, fault: str) -> None:
        status = OUT_OF_MEMORY + 1 + len(self.code.checks)
        self.code.checks[status] = op, fault
        self._fail_if(f"!{holds.within(Binding.ATOM)}", status)

    def _check_range(self, op: asc.AssumeOp | asc.BoundOp) -> None:
        value, (least, most) = self.value(op.value).within(Binding.SUM), op.limits
        value = f"from_bf16({value})" if op.value.type == bf16 else value
        tests = [
            f"{value} {test} {integer(limit) if isinstance(limit, int) else limit}"
            for test, limit in ((">=", least), ("<=", most))
            if abs(limit) < (2**62 if isinstance(op, asc.BoundOp) else math.inf)
        ]
        if tests:
            passed = self.program.passed.get(op.value)
            name = passed.name if passed else name_of(op.value)
            holds = Text(" && ".join(tests), Binding.BITS)
            self._require(op, holds, f"{name} is not in [{least}, {most}]")

    def _check_reach(self, op: sve.IndexOp) -> None:
        """The indices of a gather are as narrow as its lanes, and a caller's stride is not."""
        if isinstance(narrowing := op.operands[1].owner, arith.IndexCastOp):
            step = self.indices.expr(narrowing.input)
            if strides := [each for each in step.calls() if each.kind == "stride"]:
                (buffer,), axis = strides[0].arguments[0].leaves, strides[0].arguments[1].constant
                assert isinstance(buffer, SSAValue)
                most = (2 ** (8 * op.lane_bytes - 1) - 1) // (op.vector.lanes - 1)
                value = self.value(narrowing.input).within(Binding.SUM)
                holds = Text(f"{value} >= {-most} && {value} <= {most}", Binding.BITS)
                name = Parameter("stride", buffer, axis or 0).name
                self._require(op, holds, f"{name} puts lanes more than {most} elements apart")

    def _allocate(self, op: memref.AllocOp) -> None:
        element, size = self.pointer_type(op.memref), self.program.sizes_bytes[op.memref]
        variable, size_bytes = self.variables.new(name_of(op.memref)), integer_constant(size)
        self.texts[op.memref] = Text(variable)
        room_bytes = min(_MOST_ON_STACK_BYTES, _STACK_BYTES - self._stack_bytes)
        if size_bytes is not None and size_bytes <= room_bytes:
            self._stack_bytes += size_bytes + LINE_BYTES
            length = max(size_bytes // element_bytes(op.memref), 1)
            self.line(f"_Alignas({LINE_BYTES}) {element} {variable}[{length}];", variable)
        else:
            given = self.sum_of(self.polynomial(size))
            self.line(f"{element} *{variable} = new_scratch({given});")
            self._allocates = True
            self._scratch.append(variable)
            self._unchecked.append(variable)

    def _element(self, op: memref.LoadOp | memref.StoreOp) -> str:
        subscript = self.subscript(self.program.offsets_bytes[op], element_bytes(op.memref))
        return f"{self.value(op.memref)}{subscript or '[0]'}"

    def write_other(self, op: Operation) -> None:
        match op:
            case sve.TagOp():
                name = op.result.name_hint or f"{name_of(untagged(op.result))}_tagged"
                variable, given = self.variables.new(name), self.value(untagged(op.result))
                tagged = f"TAGGED({given}, {op.tag.value.data:#04x})"
                self.line(f"{self.pointer_type(op.result)} *{variable} = {tagged};", variable)
                self.texts[op.result] = Text(variable)
            case sve.IndexOp() if op.lane_bytes < 8:
                self._check_reach(op)
                self.write_instruction(op)
            case sve.Instruction():
                self.write_instruction(op)
            case asc.AssumeOp():
                self._check_range(op)
            case cf.AssertOp():
                self._require(op, self.value(op.arg), op.msg.data)
            case memref.AllocOp() if op.memref not in self.texts:
                self._allocate(op)
            case memref.GetGlobalOp():
                element = self.program.element_name(element_of(op.memref), op)
                self.texts[op.memref] = Text(self.program.file.table(op, element))
            case memref.LoadOp():
                type_, name = self.speller.type_of(op.res.type, op), op.res.name_hint or "element"
                self.texts[op.res] = Text(self.declare(type_, name, self._element(op)))
            case memref.StoreOp():
                self.line(f"{self._element(op)} = {self.value(op.value)};")
            case memref.AllocOp() | memref.DeallocOp() | memref.DimOp() | sve.StrideOp():
                pass
            case arith.SelectOp() if not is_buffer(op.result):
                text = self.speller.spell(op, list(map(self.value, op.operands)))
                type_ = self.speller.type_of(op.result.type, op)
                self.texts[op.result] = Text(self.declare(type_, stem_of(op.result), text))
            case _:
                raise refusal(op, f"it has no form on {', '.join(map(str, op.result_types))}")

    def write_op(self, op: Operation) -> None:
        if self._unchecked and not _leads_to_scratch(op):
            self._fail_if(" || ".join(f"!{each}" for each in self._unchecked), OUT_OF_MEMORY)
            self._unchecked.clear()
        # Other bounds are what a pass has derived.
        if isinstance(op, asc.BoundOp) and self.value(op.value).text in self.given.values():
            self._check_range(op)
        super().write_op(op)

    def write_block(self, block: Block) -> None:
        outer, saved = len(self._scratch), self._saved.get(block, {})
        before = {value: self.texts[value] for value in saved}
        for value, array in saved.items():
            type_ = self.speller.type_of(value.type, self.program.function)
            self.texts[value] = Text(self.declare(type_, stem_of(value), f"*({type_} *){array}"))
        super().write_block(block)
        self.texts |= before
        while len(self._scratch) > outer:
            self.line(f"free({self._scratch.pop()});")

    def _write_threads(self, loop: scf.ForOp) -> Braces:
        saved = self._saved[loop.body.block] = {}
        for value in registers_from_outside(loop):
            array = saved[value] = self.variables.new(f"{stem_of(value)}_shared")
            self.line(f"_Alignas({VECTOR_BYTES}) char {array}[{VECTOR_BYTES}];", array)
            type_ = self.speller.type_of(value.type, loop)
            self.line(f"*({type_} *){array} = {self.value(value)};", array)
        status, label = self.declare("int", "status", "0"), self.variables.new_global("NEXT_TRIP")
        trip = self._trip = _Trip(status, label, len(self._scratch))
        braces = super().write_loop(loop)
        self._trip = None
        braces.above.append(
            "#pragma omp parallel for" + f" reduction(max : {status})" * trip.can_fail
        )
        if trip.can_fail:
            braces.body.append(Line(f"{label}:;"))
            self._fail_if(f"{status} != 0", status)
        return braces

    def write_loop(self, loop: Loop) -> Braces:
        assert isinstance(loop, scf.ForOp)
        braces = self._write_threads(loop) if is_threaded(loop) else super().write_loop(loop)
        braces.above.insert(0, f"{LOOP_MARK}{len(self.code.loops)}")
        self.code.loops.append(loop)
        return braces

    def _formula(self, value: SSAValue, depth: int = 0) -> Text:
        """In terms of the parameters alone."""
        op = value.owner
        if isinstance(op, arith.ConstantOp) or self.value(value).text in self.given.values():
            return self.value(value)
        if not (isinstance(op, Operation) and is_pure_scalar(op)) or depth > _MOST_NOTED_DEPTH:
            return Text("?")
        operands = [self._formula(each, depth + 1) for each in op.operands]
        return operands[0] if isinstance(op, asc.BoundOp) else self.speller.spell(op, operands)

    def _shape_note(self, each: Parameter) -> str:
        buffer, type_ = each.value, memref_type(each.value)
        if isinstance(buffer.owner, memref.AllocOp):
            sizes = (self._formula(x).within(Binding.ATOM) for x in buffer.owner.dynamic_sizes)
        else:
            extents = (v for k, v in self.given.items() if k.kind == "extent" and k.value is buffer)
            sizes = extents
        shape = [next(sizes, "?") if n == DYNAMIC_INDEX else str(n) for n in shape_of(buffer)]
        what = " x ".join(shape) or "one element"
        return f"{self.given[each]}: {what} of {type_.element_type}{self._layout_note(each)}"

    def _layout_note(self, each: Parameter) -> str:
        layout, name = memref_type(each.value).layout, self.given[each]
        if not isinstance(layout, StridedLayoutAttr):
            return "" if isinstance(layout, NoneAttr) else plain(f", laid out as {layout}")
        strides, offset = layout.get_strides(), layout.get_offset()
        indices = "ijkl"[: len(strides)] if len(strides) < 5 else map("i{}".format, count())
        pairs = list(zip(indices, strides, strict=False))
        terms = [str(offset)] * bool(offset)
        for axis, (index, stride) in enumerate(pairs):
            factor = stride or self.given[Parameter("stride", each.value, axis)]
            terms.append(index if factor == 1 else f"{index} * {factor}")
        element = f"({', '.join(index for index, _ in pairs)})"
        return f", with element {element} at {name}[{' + '.join(terms) or 0}]"

    def _declaration(self, each: Parameter) -> str:
        variable = self.given[each]
        if each.is_of_axis:
            return f"int64_t {variable}"
        if is_buffer(each.value):
            return f"{self.pointer_type(each.value)} *restrict {variable}"
        pointer = "*restrict " * (each.kind == "result")
        return f"{self.speller.type_of(each.value.type, self.program.function)} {pointer}{variable}"

    def _notes(self) -> list[str]:
        program = self.program
        buffers = [x for x in self.given if not x.is_of_axis and is_buffer(x.value)]
        are_plain = [isinstance(memref_type(each.value).layout, NoneAttr) for each in buffers]
        order = ", in row-major order" * any(are_plain)
        order += " unless noted" * (any(are_plain) and not all(are_plain))
        notes = [f"The caller provides each array{order}. None may overlap another."]
        notes = [*notes * bool(buffers), *(f"  {self._shape_note(each)}" for each in buffers)]
        layouts = {self.given[each]: sve.open_layout(each.value) for each in buffers}
        if moved := [name for name, own in layouts.items() if own and own.get_offset() is None]:
            notes.append(f"  A run-time offset is no parameter; add it to {', '.join(moved)}.")
        for position, value in enumerate(program.end.operands):
            if Parameter("result", value, position) not in self.given:
                notes.append(f"  Result {position} is {self.value(value)}.")
        if conditions := [each.text for each in conditions_of(program, self.given.__getitem__)]:
            notes += ["It takes on trust that:", *(f"  {each}" for each in conditions)]
        faults = {OUT_OF_MEMORY: "there is no memory for scratch"} if self._allocates else {}
        faults |= {status: plain(fault) for status, (_, fault) in self.code.checks.items()}
        heading = "It returns 0, or else:" if faults else "It returns 0."
        return [*notes, heading, *(f"  {status}: {fault}" for status, fault in faults.items())]

    def write(self) -> FunctionCode:
        self.write_block(self.program.function.body.block)
        for each, variable in self.given.items():
            if each.kind == "result" and not is_buffer(each.value):
                self.line(f"*{variable} = {self.value(each.value)};")
        self.line("return 0;")
        live, known = set[str](), -1
        while known < (known := len(live)):  # A loop may use what it assigns further down.
            pruned(self.body, live)
        unused = [f"(void){each}" for each in self.given.values() if each not in live]
        body = [*[Line(f"{', '.join(unused)};")] * bool(unused), *pruned(self.body, live)]
        head = f"int {self.program.name}({', '.join(map(self._declaration, self.given)) or 'void'})"
        self.code.text = self.variables.function(head, body, self._notes())
        return self.code
