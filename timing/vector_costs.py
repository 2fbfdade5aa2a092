"""Which of a chip's instructions an `ascv` op stands for."""

from xdsl.dialects.builtin import IntegerType, StringAttr, bf16, f16, f32

from ..dialects import ascv
from ..dialects.diagnostics import InputError
from ..targets.vector_timing import InstructionCost, VectorTiming

NO_INSTRUCTION = (ascv.BitcastOp, ascv.UndefinedOp, ascv.EmptyStreamOp)


def _cast_variants(op: ascv.CastOp) -> list[str]:
    elements = [ascv.register_type(value).element for value in (op.operands[0], op.results[0])]
    is_fast = all(element in (f32, f16, bf16) for element in elements)
    return [*map(str, elements), *(() if is_fast else ("slow",))]


def _variants(op: ascv.VectorOperation) -> list[str]:
    """The words that may follow the op's name in the tables, most specific first."""
    if isinstance(op, ascv.CastOp):
        return _cast_variants(op)
    words = [word.data for word in op.properties.values() if isinstance(word, StringAttr)]
    if not isinstance(op, ascv.ComputeOperation):
        return words
    element = op.register.element
    lanes = "integer" if isinstance(element, IntegerType) else str(element)
    return [*(f"{word} {lanes}" for word in words), *words, lanes]


def costs_of(op: ascv.VectorOperation, timing: VectorTiming) -> list[InstructionCost]:
    """One instruction, or the chain of them that emulates `op`."""
    if isinstance(op, ascv.LogicalAccessOperation):
        raise InputError(
            op, f"{op.name} is not an instruction yet; compile first, with -p asc-compile"
        )
    name, variants = op.name.removeprefix("ascv."), _variants(op)
    for key in (*(f"{name} {variant}" for variant in variants), name):
        if key in timing.costs:
            return [timing.costs[key]]
        if key in timing.emulations:
            return [
                timing.costs.get(f"{part} {variants[-1]}", timing.costs[part])
                for part in timing.emulations[key]
            ]
    raise InputError(op, f"this chip's timing has no cost for {op.name}")
