"""How much rounding error each output of a function may carry, from the ops that feed it.

This is an allowance for comparing results, not a proof: it follows the worst path to each value.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import IntegerAttr, StringAttr, bf16, f16, f32, f64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import SymbolTable
from xdsl.utils.type import get_element_type_or_self

from ..dialects import asc, ascm, ascv, sve
from ..dialects.memory import is_buffer, name_of
from ..dialects.stock import element_of
from ..targets.chips import BLOCK_BYTES
from .structure import Loop, ancestors, blocks_of, carried_by, counter_of, terminator_of

EPSILONS: dict[Attribute, float] = {bf16: 2**-7, f16: 2**-10, f32: 2**-23, f64: 2**-52}

F16_SUMS_ATTR = "sve.f16_sums"
"""On a function that sums matrix products in f16: for how many steps before it adds them to sums
in f32. With 0 it never does, and only products with a result in f16 are meant."""

RESCALES_ATTR = "asc.rescales"
"""On a function that may narrow a multiple of what its source narrows, and divide afterwards."""

_WIDE_ROUNDINGS = 16
"""The least allowance for arithmetic in f32 or f64, which can afford a generous one."""
_EXP_GAIN = 4
"""exp turns the absolute error of its operand into a relative one."""
_PRODUCT_GAIN = 16
"""The terms of a matrix product cancel, and the errors of its narrowed factors do not."""

_EXACT = {
    *("max", "maxs", "min", "mins", "maximumf", "minimumf", "maxnumf", "minnumf", "copysign"),
    *("abs", "absf", "neg", "negf", "select", "constant", "bitcast", "extf", "duplicate"),
    *("interleave", "deinterleave", "floor", "ceil", "round", "roundeven", "trunc"),
    *("relu", "truncate", "move", "move_merging", "duplicate_masked", "duplicate_merging"),
    *("gather_lanes", "squeeze", "pack", "unpack", "remf"),
    *("dup", "reinterpret", "sel", "maxnm", "minnm", "rint", "zip", "uzp", "trn", "tbl", "tssel"),
}
_SHAPE_OPS = ("tensor.dim", "tensor.empty")
_EXPONENTIAL = {"exp", "exp_sub", "exp_sub_widen", "exp2", "expm1", "powf", "sinh", "cosh"}


@dataclass(frozen=True)
class Rounding:
    """Relative errors, by where they arise."""

    arithmetic: float = 0
    last_cast: float = 0
    """Of narrowing that no arithmetic has followed, so that nothing can cancel it."""
    accumulation: float = 0
    """The epsilon of the narrowest sum or product that runs over the trips of a loop."""
    recurs: bool = False
    """Whether the value is a partial result of such a recurrence."""

    def __or__(self, other: "Rounding") -> "Rounding":
        return Rounding(
            max(self.arithmetic, other.arithmetic),
            max(self.last_cast, other.last_cast),
            max(self.accumulation, other.accumulation),
            self.recurs or other.recurs,
        )


def _worst(roundings: Iterable[Rounding]) -> Rounding:
    result = Rounding()
    for rounding in roundings:
        result |= rounding
    return result


def _after(op: Operation, operands: Rounding) -> Rounding:
    type_, mnemonic = op.result_types[0], op.name.partition(".")[2]
    element = (
        type_.element if isinstance(type_, ascv.RegisterType) else get_element_type_or_self(type_)
    )
    if isinstance(op, ascv.CastOp):
        mnemonic = "truncf" if op.conversion.roundings else "extf"
    levels = 1
    if isinstance(kind := op.properties.get("kind"), StringAttr):  # A reduction or a merging op.
        if isinstance(type_, ascv.RegisterType) and mnemonic.startswith("reduce"):
            lanes = type_.lanes if mnemonic == "reduce" else BLOCK_BYTES // type_.lane_bytes
            levels = lanes.bit_length() - 1
        mnemonic = kind.data
    for _ in range(levels):
        operands = _rounded(element, mnemonic, operands)
    return operands


def _after_sve(op: sve.ComputeOperation, operands: Rounding) -> Rounding:
    mnemonic, levels = op.name.partition(".")[2], 1
    if isinstance(op, sve.ConvertOp):
        mnemonic = "extf" if op.lane_bytes == op.vector.lane_bytes else "truncf"
    elif isinstance(op, sve.ReduceOp):
        mnemonic, levels = op.kind.data, op.vector.lanes.bit_length() - 1
    elif isinstance(op, sve.FunctionOp):
        mnemonic = op.function.data
    for _ in range(levels):
        operands = _rounded(op.vector.element, mnemonic, operands)
    return operands


def _after_instruction(op: ascm.Instruction, sources: Rounding) -> Rounding:
    mnemonic, levels = op.name.partition(".")[2], 1
    if isinstance(op, ascm.CastOp):
        mnemonic = "extf" if op.keyword == ascm.NO_ROUNDING else "truncf"
    elif isinstance(op, ascm.ReduceOperation):
        mnemonic, levels = op.kind.data, op.lanes.bit_length() - 1
    elif isinstance(op, ascm.CopyOp | ascm.BrcbOp | ascm.TransposeOp | ascm.SelectOperation):
        mnemonic = "move"
    for _ in range(levels):
        sources = _rounded(op.target_element, mnemonic, sources)
    return sources


def _rounded(element: Attribute, mnemonic: str, operands: Rounding) -> Rounding:
    if (epsilon := EPSILONS.get(element)) is None or mnemonic in _EXACT:
        return operands
    if mnemonic == "truncf":
        return replace(operands, last_cast=operands.last_cast + epsilon / 2)
    error = operands.arithmetic + operands.last_cast
    if element in (f32, f64):
        error = max(error, _WIDE_ROUNDINGS * epsilon)
    return Rounding(
        error * (_EXP_GAIN if mnemonic in _EXPONENTIAL else 1) + epsilon,
        accumulation=max(operands.accumulation, epsilon if operands.recurs else 0),
        recurs=operands.recurs,
    )


def _is_revisited(load: Operation, place: Sequence[SSAValue]) -> bool:
    """Whether a loop around `load` reads the same place in each trip, and stores to its buffer."""
    inputs, pending = set[SSAValue](), list(place)
    while pending:
        if (value := pending.pop()) not in inputs:
            inputs.add(value)
            pending += value.owner.operands if isinstance(value.owner, Operation) else ()
    stores = [use.operation for use in place[0].uses if not use.operation.results]
    return any(
        isinstance(loop, Loop)
        and counter_of(loop) not in inputs
        and any(map(loop.is_ancestor, stores))
        for loop in ancestors(load)
    )


class _Walk:
    def __init__(self) -> None:
        self.errors: dict[SSAValue, Rounding] = {}
        self._aliases: dict[SSAValue, SSAValue] = {}
        self._calling: list[func.FuncOp] = []

    def of(self, value: SSAValue) -> Rounding:
        return self.errors.get(self._aliases.get(value, value), Rounding())

    def _flow(self, target: SSAValue, error: Rounding) -> None:
        self.errors[self._aliases.get(target, target)] = self.of(target) | error

    def _pass(self, sources: Iterable[SSAValue], targets: Iterable[SSAValue]) -> None:
        for source, target in zip(sources, targets, strict=False):
            self._flow(target, replace(self.of(source), recurs=False))
            if is_buffer(source) and is_buffer(target):
                self._aliases[target] = self._aliases.get(source, source)

    def function(self, function: func.FuncOp) -> Sequence[SSAValue]:
        """Walk a function, and give what it returns."""
        self._calling.append(function)
        self._block(function.body.blocks[0])
        self._calling.pop()
        return terminator_of(function.body.blocks[0]).operands

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if op.dialect_name() == "linalg":
                self._linalg(op)
            elif op.regions:
                self._regions(op)
            elif isinstance(op, asc.CopyOperation | memref.CopyOp):
                narrows = isinstance(op, asc.CopyOperation) and op.path[0] == "l0c"
                element = element_of(op.destination)
                kind = "truncf" if narrows and element != f32 else "move"
                self._flow(op.destination, _rounded(element, kind, self.of(op.source)))
            elif isinstance(op, asc.ProductOperation):
                factors = self.of(op.left) | self.of(op.right) | Rounding(recurs=True)
                factors = replace(factors, last_cast=factors.last_cast * _PRODUCT_GAIN)
                is_exact = element_of(op.product) != f32
                self._flow(op.product, Rounding() if is_exact else _rounded(f32, "add", factors))
            elif isinstance(op, memref.StoreOp):
                self._pass([op.value], [op.memref])
            elif isinstance(op, ascm.Instruction):
                sources = _worst(self.of(each.buffer) for each in op.places if each.is_read)
                self._flow(op.places[0].buffer, _after_instruction(op, sources))
            elif isinstance(op, ascv.AccessOperation) and op.is_store:
                for value in op.operands[1:]:
                    if isinstance(value.type, ascv.RegisterType):
                        self._pass([value], [op.buffer])
            elif isinstance(op, sve.StoreOperation):
                self._pass(op.operands[-1:], [op.buffer])
            elif isinstance(op, sve.LoadOperation):
                recurs = _is_revisited(op, (op.buffer, op.offset_bytes))
                self._flow(op.result, replace(self.of(op.buffer), recurs=recurs))
            elif isinstance(op, sve.ComputeOperation):
                self._flow(op.result, _after_sve(op, _worst(map(self.of, op.operands))))
            elif isinstance(op, ascv.AccessOperation | memref.LoadOp):
                recurs = _is_revisited(op, op.operands)
                for result in op.results:
                    self._flow(result, replace(self.of(op.operands[0]), recurs=recurs))
            elif op.dialect_name() in ("tensor", "bufferization") and op.name not in _SHAPE_OPS:
                error = _worst(map(self.of, op.operands))
                for target in op.results or op.operands[1:]:
                    self._flow(target, error)
            elif isinstance(op, func.CallOp):
                self._call(op)
            elif op.dialect_name() in ("arith", "math", "ascv") and op.results:
                for result in op.results:
                    self._flow(result, _after(op, _worst(map(self.of, op.operands))))
            else:
                self._pass(filter(is_buffer, op.operands), filter(is_buffer, op.results))

    def _linalg(self, op: Operation) -> None:
        if op.name == "linalg.softmax":
            source, output = op.operands
            summed = _rounded(f32, "exp", self.of(source) | Rounding(recurs=True))
            narrowed = replace(summed, last_cast=EPSILONS.get(element_of(output), 0) / 2)
            self._flow((op.results or [output])[0], replace(narrowed, recurs=False))
        elif op.regions:
            from ..dialects.linalg_structure import structure_of  # Slow to import.

            structure = structure_of(op)
            assert structure is not None
            self._pass(op.operands, structure.body.args)
            for carried in structure.body.args[len(structure.inputs) :]:
                self._flow(carried, Rounding(recurs=any(structure.reduces)))
            self._block(structure.body)
            self._pass(structure.yielded, op.results or structure.outputs)

    def _call(self, op: func.CallOp) -> None:
        callee = SymbolTable.lookup_symbol(op, op.callee)
        if isinstance(callee, func.FuncOp) and callee.body.blocks and callee not in self._calling:
            recurs = any(self.of(operand).recurs for operand in op.operands)
            self._pass(op.operands, callee.args)
            for argument in callee.args if recurs else ():
                self._flow(argument, Rounding(recurs=True))
            self._pass(self.function(callee), op.results)

    def _regions(self, op: Operation) -> None:
        for block in blocks_of(op):
            if isinstance(op, Loop | scf.WhileOp):
                carried = carried_by(op) if isinstance(op, Loop) else block.args
                self._pass(op.iter_args if isinstance(op, Loop) else op.operands, carried)
                for value in carried:
                    self._flow(value, Rounding(recurs=not is_buffer(value)))
            self._block(block)
            if op.results:
                yielded = terminator_of(block).operands[-len(op.results) :]
                self._pass(yielded, op.results)
                self._pass(yielded, carried_by(op) if isinstance(op, Loop) else ())


def _settled(function: func.FuncOp) -> tuple[_Walk, Sequence[SSAValue]]:
    walk = _Walk()
    walk.function(function)
    # Once more, now that each loop's first ops know what its later ones hand to the next trip.
    walk.errors = {value: error for value, error in walk.errors.items() if not is_buffer(value)}
    return walk, walk.function(function)


def f16_run_of(function: func.FuncOp) -> int | None:
    run = function.attributes.get(F16_SUMS_ATTR)
    return max(run.value.data, 0) if isinstance(run, IntegerAttr) else None


def value_roundings(function: func.FuncOp) -> Callable[[SSAValue], Rounding]:
    return _settled(function)[0].of


def output_roundings(function: func.FuncOp) -> dict[str, Rounding]:
    """By output name: `result0`, `result1`, ... and each buffer argument."""
    walk, results = _settled(function)
    return {
        **{name_of(buffer): walk.of(buffer) for buffer in filter(is_buffer, function.args)},
        **{f"result{position}": walk.of(result) for position, result in enumerate(results)},
    }
