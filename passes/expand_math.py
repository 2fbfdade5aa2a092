"""`asc-expand-math`: leave in each `linalg.generic` only what the vector unit computes.

    %y = math.rsqrt %x : bf16

becomes

    %y = truncf(1.0 / sqrt(extf %x))

Reductions change too. Sums and products of 16-bit floats accumulate in f32, those of conditions in
i32, and `maxnumf` becomes a plain maximum of what is not NaN. Work on scalars alone stays as it is.
A scalar that indices are compared with is saturated, if it may be huge.

The A64FX lacks other things, which `sve_forms.py` lists.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from xdsl.dialects import func
from xdsl.dialects.builtin import bf16, f16, f32, i1, i8, i16, i32
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from ..analysis.formulas import PREVIOUS, READ, Access, Formula, in_order
from ..analysis.nests import Fold, Nest, Output, splat_of, try_read_nest
from ..analysis.structure import ops_in
from ..analysis.subscripts import identity
from ..dialects import sve
from ..dialects.stock import element_of
from .base import FunctionPass
from .expansions import CONVERSIONS, IN_ANY_WIDTH, IN_F32, ON_BF16_BITS, expanded
from .generics import drop_dead_tensors, erase_generic, write_generic, write_nest
from .legal_forms import (
    KEEPS_BITS,
    TO_FLOAT,
    Step,
    by_ordered_relations,
    in_f32,
    in_wider_integers,
    is_narrow_float,
    legal,
    on_conditions,
    widened,
)
from .narrowing import narrowed
from .saturation import saturate_scalars
from .shapes import Shapes, empty_tensor
from .sve_forms import step_for_sve

# The chip's f16 forms of these flush subnormals, which in f16 begin at 6e-5.
_ONLY_IN_F32 = {"arith.divf", "math.exp", "math.log", "math.sqrt", *IN_F32}
_NOT_ON_BYTES = {
    "arith.muli": "arith.extsi",
    "arith.divsi": "arith.extsi",
    "arith.divui": "arith.extui",
}
_IGNORING_NAN = {"arith.maxnumf": "arith.maximumf", "arith.minnumf": "arith.minimumf"}

Convert = Callable[[Formula], Formula]


def _conversion(formula: Formula) -> Formula | None:
    """The chip converts between f32 and other floats, between f32 and i32, and between integers."""
    name, source, type_ = formula.name, formula.operands[0], formula.type
    if expansion := CONVERSIONS.get((name, str(source.type), str(type_))):
        return expanded(expansion, formula)
    if name in TO_FLOAT and source.type in (i8, i16):
        return source.convert(TO_FLOAT[name], i32).convert("arith.sitofp", type_)
    if name in TO_FLOAT and source.type == i32 and type_ in (f16, bf16):
        return source.convert(name, f32).convert("arith.truncf", type_)
    if name in ("arith.fptosi", "arith.fptoui") and type_ in (i8, i16):
        return source.convert("arith.fptosi", i32).convert("arith.trunci", type_)
    is_from_float = name in ("arith.fptosi", "arith.fptoui", "arith.extf", "arith.truncf")
    if is_from_float and f32 not in (source.type, type_) and is_narrow_float(source):
        is_float = formula.is_float
        return widened(source).convert("arith.truncf" if is_float else name, type_)
    return None


def _step(formula: Formula) -> Formula | None:
    """The same value in simpler ops, or None if the chip has this one or we know of no way."""
    if formula.is_uniform or not formula.operands:
        return None
    name, first = formula.name, formula.operands[0]
    if (simpler := narrowed(formula) or on_conditions(formula) or _conversion(formula)) is not None:
        return simpler
    if name == "arith.cmpf" and (simpler := by_ordered_relations(formula)) is not None:
        return simpler
    if first.type == bf16 and name in ON_BF16_BITS:
        return expanded(ON_BF16_BITS[name], formula)
    is_arithmetic = name not in KEEPS_BITS and formula.type in (first.type, i1)
    needs_f32 = name in _ONLY_IN_F32 or first.type not in (f16, bf16)
    if is_narrow_float(first) and is_arithmetic and needs_f32:
        return in_f32(formula)
    if formula.type == i8 and name in _NOT_ON_BYTES:
        return in_wider_integers(formula, _NOT_ON_BYTES[name], i16)
    expansion = IN_ANY_WIDTH.get(name) or (IN_F32.get(name) if formula.type == f32 else None)
    return expanded(expansion, formula) if expansion else None


def _better_fold(fold: Fold, is_grouped: bool, step: Step) -> tuple[str, Convert, Convert] | None:
    """Another op to fold with, and the conversions to and from its accumulator."""
    type_, start = fold.term.type, fold.identity
    is_ascend = step is _step
    if fold.name in _IGNORING_NAN and is_ascend:

        def without_nan(x: Formula) -> Formula:
            if (number := x.number) is not None:
                return x if number == number else start
            return x.where(x.compare("oeq", x), start)

        return _IGNORING_NAN[fold.name], without_nan, lambda x: x
    is_slow = is_grouped if is_ascend else type_ == bf16
    if type_ in (f16, bf16) and (is_slow or not fold.is_idempotent):
        return fold.name, widened, lambda x: x.convert("arith.truncf", type_)
    if type_ == i1 and fold.name in ("arith.andi", "arith.ori", "arith.xori"):
        name = {"arith.andi": "arith.minsi", "arith.ori": "arith.maxsi"}.get(
            fold.name, "arith.addi"
        )
        return (
            name,
            lambda x: x.convert("arith.extui", i32),
            lambda x: x.convert("arith.trunci", i1),
        )
    return None


def _chosen_extreme(output: Output) -> Output:
    """`x > m ? x : m` is a maximum that passes over NaN in x, and may then run in any order."""
    if output.value.name != "arith.select":
        return output
    test, chosen, other = output.value.operands
    own, term = (chosen, other) if chosen.recurs else (other, chosen)
    is_plain = own.name == PREVIOUS and own.detail is output.key and not term.recurs
    if not (is_plain and test.name.startswith("arith.cmp") and set(test.operands) == {own, term}):
        return output
    kind, relation = test.predicate[0], test.predicate[1:]
    if relation not in ("gt", "ge", "lt", "le"):
        return output
    extreme = "max" if (relation[0] == "g") == (test.operands[0] is chosen) else "min"
    if not term.is_float:
        return replace(output, value=own.apply(f"arith.{extreme}{kind}i", term))
    if (kind == "o") != (chosen is term):  # A NaN would replace all that came before it.
        return output
    fold = Fold(f"arith.{extreme}imumf", term)
    number = term.where(term.compare("oeq", term), fold.identity)
    return replace(output, value=own.apply(fold.name, number))


def _converted(
    shapes: Shapes, tensor: SSAValue, convert: Convert, step: Step, before: Operation
) -> SSAValue:
    """A generic that converts each element."""
    shape = shapes.shape(tensor)
    access = Access(tensor, identity(len(shape)))
    element = splat_of(tensor) or Formula(READ, element_of(tensor), before, detail=access)
    if (value := convert(element)) is element:
        return tensor
    output = Output(
        empty_tensor(shape, value.type, before), access.index, legal([value], step)[0], None
    )
    inputs = [] if value.is_uniform else [access]
    return write_generic(len(shape), inputs, [output], before).results[0]


def _expand(shapes: Shapes, nest: Nest, step: Step) -> bool:
    op, narrowings, written = nest.op, dict[int, Convert](), nest.outputs
    if len(written) == 1 and nest.reduced_by(written[0]):
        nest = replace(nest, outputs=(_chosen_extreme(written[0]),))
    outputs = list(nest.outputs)
    for position, output in enumerate(nest.outputs):
        fold = output.fold if output.result and nest.reduced_by(output) else None
        is_read = any(output in nest.needed_for([o]).outputs for o in nest.outputs if o != output)
        if (
            fold
            and not is_read
            and (better := _better_fold(fold, any(nest.reduced_by(output).values()), step))
        ):
            name, widen, narrowings[position] = better
            term = widen(fold.term)
            total = replace(output.previous, type=term.type).apply(name, term)
            init = _converted(shapes, output.init, widen, step, op)
            outputs[position] = replace(output, init=init, value=total, result=None)
    if nest.outputs == written and not narrowings and not any(map(step, in_order(nest.values))):
        return False
    nest_after = replace(nest, outputs=tuple(outputs))
    new = write_nest(shapes, nest_after.with_values(legal(nest_after.values, step)), op)
    for position, narrow in narrowings.items():
        result = _converted(shapes, new.results[position], narrow, step, op)
        result.name_hint = op.results[position].name_hint
        op.results[position].replace_all_uses_with(result)
    erase_generic(op)
    return True


@dataclass(frozen=True)
class ExpandMathPass(FunctionPass):
    name = "asc-expand-math"

    def rewrite(self, function: func.FuncOp) -> bool:
        saturate_scalars(function)
        shapes, generics = Shapes(), ops_in(function, GenericOp)
        step = step_for_sve if sve.is_for_a64fx(function) else _step
        nests = (try_read_nest(op, with_lookups=step is step_for_sve) for op in generics)
        changes = [_expand(shapes, nest, step) for nest in nests if nest]
        if any(changes):
            drop_dead_tensors(function)
        return False
