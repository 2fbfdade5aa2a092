"""One vector function as a module of LLVM IR.

It defines `i32 @run(ptr %parameters, ptr %words, ptr %log, i32 %base)`, which returns 0 if it has
undone its work. `%base` is the number of its first access. The parameters take 8 bytes each: a
`Window` for each buffer, the place of each area in `%words`, and the scalars. `%words` starts with
the count of access numbers taken, the cycles lost to bank conflicts, and the runs of each block.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, cast

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from ...dialects import asc, ascv
from ...dialects.memory import is_buffer
from ...dialects.stock import captured_by
from ...targets.chips import BLOCK_BYTES, MAX_HARDWARE_LOOP_TRIPS
from ..numerics import DType, bits_of, dtype_of
from ..scalar_semantics import constant_value
from ..source import is_handle
from ..values import UNTRACED
from .accesses import Accesses, Window, areas_of
from .assembly import Assembly, NotCoveredError, Value, constant, like
from .forms import FORMS
from .registers import Mask, Register, certain

FIRST_BLOCK_WORD = 2
_MOST_STEPS = 2**26
"""Of ops in loops, in one call: native code can't be interrupted, and its counts have 32 bits."""

_PLAIN = {"addi": "add", "subi": "sub", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor"}
_EXTREMES = {"minsi": "smin", "maxsi": "smax", "minui": "umin", "maxui": "umax"}
_SHIFTS = {"shli": "shl", "shrui": "lshr", "shrsi": "ashr"}
_DIVISIONS = {"divui": "udiv", "remui": "urem", "divsi": "sdiv", "remsi": "srem"}


def scalar_dtype(value: SSAValue) -> DType:
    if (dtype := dtype_of(value.type)) is None:
        raise NotCoveredError(f"a value of type {value.type}")
    return dtype


def _element(value: SSAValue) -> str:
    dtype = scalar_dtype(value)
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def _scalar(code: Assembly, op: Operation, *operands: Value) -> Value:
    name, element = op.name.removeprefix("arith."), _element(op.results[0])
    if isinstance(op, arith.ConstantOp):
        return constant(int(bits_of(constant_value(op))), element)
    if isinstance(op, arith.CmpiOp):
        relation = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        return code.op(f"icmp {relation}", *operands)
    if element == "i1" and name not in (*_PLAIN, "select"):
        raise NotCoveredError
    if name in _PLAIN:
        return code.op(_PLAIN[name], *operands)
    if name in _EXTREMES:
        return code.intrinsic(_EXTREMES[name], *operands)
    if name in _DIVISIONS:
        code.guard(code.op("icmp sgt", operands[1], 0))
        return code.op(_DIVISIONS[name], *operands)
    if name == "ceildivui":
        code.guard(code.op("icmp ne", operands[1], 0))
        has_rest = code.op("icmp ne", code.op("urem", *operands), 0)
        return code.op("add", code.op("udiv", *operands), code.cast("zext", has_rest, element))
    if name in _SHIFTS:
        code.guard(code.op("icmp ult", operands[1], operands[1].bits))
        return code.op(_SHIFTS[name], *operands)
    if name == "select":
        return code.select(*operands)
    if name in ("index_cast", "extsi", "trunci"):
        widens = operands[0].bits < int(element[1:])
        return code.cast("sext" if widens else "trunc", operands[0], element)
    raise NotCoveredError


def _parts(code: Assembly, held: Register | Mask | Value | Window) -> list[Value]:
    if isinstance(held, Window):
        raise NotCoveredError
    if isinstance(held, Register):
        return list(held)
    return [certain(code, held).bits if isinstance(held, Mask) else held]


class _Variables:
    """Registers, masks and scalars that pass from one block to another."""

    def __init__(self, code: Assembly, initial: list[Any]):
        self._code, self._models = code, initial
        self._parts = [_parts(code, each) for each in initial]
        self._slots = [list(map(code.variable, parts)) for parts in self._parts]

    def read(self) -> list[Any]:
        values: list[Any] = []
        for model, types, own in zip(self._models, self._parts, self._slots, strict=True):
            pairs = zip(own, types, strict=True)
            parts = [self._code.load(slot, part.element, part.lanes) for slot, part in pairs]
            values.append(parts[0] if isinstance(model, Value) else type(model)(*parts))
        return values

    def write(self, values: list[Any]) -> None:
        for held, own in zip(values, self._slots, strict=True):
            for part, slot in zip(_parts(self._code, held), own, strict=True):
                self._code.store(part, slot)


class Program:
    """Raises `NotCoveredError` with the name of what it can't translate."""

    def __init__(
        self,
        vf: asc.VectorFunctionOp,
        overtakeable: Collection[Operation],
        features: frozenset[str],
    ):
        captured = captured_by(vf)
        self.buffers = {value: at for at, value in enumerate(captured) if is_buffer(value)}
        """With their positions among the captured values, as for `scalars`."""
        self.scalars: list[tuple[int, DType]] = []
        self.areas = areas_of(vf, overtakeable)
        self.blocks: list[Block] = []
        code = self._code = Assembly({}, features)
        self._words = Value("%words", "ptr")
        self._values: dict[SSAValue, Any] = {}
        places = (code.at(Value("%parameters", "ptr"), 8 * each) for each in count())
        for buffer in self.buffers:
            fields = (code.load(next(places), each) for each in ("ptr", "ptr", "ptr", "i64"))
            self._values[buffer] = Window(*fields)
        tables = {
            area: code.at(self._words, code.load(next(places), "i64"), "i32") for area in self.areas
        }
        self._take_scalars(captured, places)
        accesses = self._accesses = Accesses(code, vf, tables)
        self.stores = accesses.stores
        self._steps = code.variable(constant(0, "i64"))
        self._block(vf.body.block)
        taken = code.op("sub", code.load(accesses.stretch, "i32"), Value("%base", "i32"))
        code.store(code.op("add", taken, len(self.stores)), self._words)
        code.store(code.load(accesses.conflicts, "i32"), code.at(self._words, 1, "i32"))
        code.line("ret i32 1\nundo:")
        code.line(f"call void @restore(ptr %log, {code.load(accesses.log, 'ptr')})\nret i32 0")

    @property
    def text(self) -> str:
        blocks = Path(__file__).with_name("blocks.ll").read_text()
        head = "define i32 @run(ptr %parameters, ptr %words, ptr %log, i32 %base) {"
        untraced = f"@untraced = internal constant {constant(UNTRACED, 'i32', BLOCK_BYTES)}"
        return "\n".join(
            (untraced, blocks, *self._code.definitions.values(), head, self._code.body, "}")
        )

    def _take_scalars(self, captured: list[SSAValue], places: Iterator[Value]) -> None:
        for position, value in enumerate(captured):
            if isinstance(value.owner, arith.ConstantOp):
                self._values[value] = _scalar(self._code, value.owner)
            elif value not in self.buffers:
                self.scalars.append((position, scalar_dtype(value)))
                self._values[value] = self._code.load(next(places), _element(value))

    def _block(self, block: Block) -> list[Any]:
        """Gives what its terminator yields."""
        for op in block.ops:
            operands = [self._values[each] for each in op.operands]
            if op.has_trait(IsTerminator):
                return operands
            try:
                results: Any = self._op(op, operands)
            except NotCoveredError as error:
                raise NotCoveredError(str(error) or op.name) from None
            several = cast(list[Any], results) if type(results) is list else [results]
            self._values.update(zip(op.results, several, strict=True))
        return []

    def _op(self, op: Operation, operands: list[Any]) -> Any:
        if isinstance(op, ascv.LoopOp):
            trips, *initial = operands
            self._code.guard(self._code.op("icmp ule", trips, MAX_HARDWARE_LOOP_TRIPS))
            return self._loop(op, like(trips, 0), like(trips, 1), trips, initial)
        if isinstance(op, scf.ForOp):
            return self._for(op, *operands)
        if isinstance(op, scf.IfOp):
            return self._if(op, *operands)
        if isinstance(op, ascv.AccessOperation):
            return self._accesses.access(op, self._values)
        if isinstance(op, asc.BarrierOp):
            self._accesses.barrier(op.kind)
            return list[Value]()
        if op.dialect_name() == "arith" and not any(map(is_handle, op.results)):
            return _scalar(self._code, op, *operands)
        for kind, form in FORMS.items():
            if isinstance(op, kind):
                return form(self._code, op, *operands)
        raise NotCoveredError

    def _count_runs(self, block: Block, runs: Value) -> None:
        code = self._code
        word = code.at(self._words, FIRST_BLOCK_WORD + len(self.blocks), "i32")
        code.increase(word, code.cast("trunc", runs, "i32"))
        self.blocks.append(block)

    def _for(
        self, op: scf.ForOp, start: Value, stop: Value, step: Value, *initial: Any
    ) -> list[Any]:
        code = self._code
        code.guard(code.op("icmp sgt", step, 0))
        last = code.op("udiv", code.op("sub", code.op("sub", stop, start), 1), step)
        trips = code.select(code.op("icmp slt", start, stop), code.op("add", last, 1), 0)
        return self._loop(op, start, step, trips, initial)

    def _loop(
        self, op: Operation, start: Value, step: Value, trips: Value, initial: Sequence[Any]
    ) -> list[Any]:
        code, block = self._code, op.regions[0].block
        if trips.element != "i64":
            raise NotCoveredError
        steps = code.op("mul", code.intrinsic("umin", trips, _MOST_STEPS), len(block.ops) + 1)
        code.store(steps := code.op("add", code.load(self._steps, "i64"), steps), self._steps)
        code.guard(code.op("icmp ule", steps, _MOST_STEPS))
        self._count_runs(block, trips)
        carried = _Variables(code, [trips, start, *initial])
        head, body, end = code.label(), code.label(), code.label()
        code.line(f"br label %{head}\n{head}:")
        left, counter, *current = carried.read()
        code.line(f"br {code.op('icmp ne', left, 0)}, label %{body}, label %{end}\n{body}:")
        self._values.update(zip(block.args, (counter, *current), strict=True))
        self._accesses.trip_starts[op] = code.load(self._accesses.clock, "i32")
        following = self._block(block)
        del self._accesses.trip_starts[op]
        carried.write([code.op("sub", left, 1), code.op("add", counter, step), *following])
        code.line(f"br label %{head}\n{end}:")
        return current

    def _if(self, op: scf.IfOp, condition: Value) -> list[Any]:
        code, results = self._code, None
        *arms, end = code.label(), code.label(), code.label()
        code.line(f"br {condition}, label %{arms[0]}, label %{arms[1]}")
        for label, region in zip(arms, op.regions, strict=True):
            code.line(f"{label}:")
            if (block := region.first_block) is not None:
                self._count_runs(block, constant(1, "i32"))
                if results is None:
                    results = _Variables(code, self._block(block))
                else:
                    results.write(self._block(block))
            code.line(f"br label %{end}")
        code.line(f"{end}:")
        return [] if results is None else results.read()
