"""A pass and a strategy from outside xasc: load them with `--plugin`, or install this folder."""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.universe import Universe

from xasc.analysis.structure import enclosing_vector_loops, is_defined_in
from xasc.dialects import ascv
from xasc.dialects.diagnostics import remark
from xasc.lowering.asc_compile import CompilePass
from xasc.passes.base import FunctionPass, tunable
from xasc.passes.emitter import all_lanes, insert_before, replace_op


@dataclass(frozen=True)
class ReciprocalsPass(FunctionPass):
    """Divide once before a loop, and multiply in it. A Div takes four times as long as a Mul."""

    name = "my-reciprocals"

    limit: int = tunable(8, (0, 1, 2, 8))
    """How many divisions to replace. Each reciprocal holds a register throughout its loop."""

    def rewrite(self, function):
        replaced = 0
        for div in [op for op in function.walk() if isinstance(op, ascv.DivOp)]:
            loops, register = enclosing_vector_loops(div), div.register
            if replaced == self.limit or not loops or is_defined_in(div.rhs, loops[0]):
                continue
            if register.element != f32:
                remark(div, self.name, "left as it is: its reciprocal would be too coarse")
                continue
            one = insert_before(loops[0], arith.ConstantOp(FloatAttr(1, f32))).result
            ones = insert_before(loops[0], ascv.DuplicateOp.of([one], register)).result
            reciprocal = ascv.DivOp.of([ones, div.rhs, all_lanes(4, div)], register)
            insert_before(loops[0], reciprocal, "reciprocal")
            product = ascv.MulOp.of([div.lhs, reciprocal.result, div.mask], register)
            replace_op(div, insert_before(div, product).results)
            replaced += 1
        return replaced > 0


@dataclass(frozen=True)
class MyCompilePass(CompilePass):
    """`asc-compile` with all its options, and our pass as soon as there are vector functions."""

    name = "my-compile"

    reciprocals: int = ReciprocalsPass.limit

    def passes(self):
        passes = super().passes()
        after = [each.name for each in passes].index("asc-vectorize") + 1
        return [*passes[:after], ReciprocalsPass(limit=self.reciprocals), *passes[after:]]


# Only an installed package needs this; pyproject.toml names it.
UNIVERSE = Universe(
    all_passes={"my-reciprocals": lambda: ReciprocalsPass, "my-compile": lambda: MyCompilePass}
)
