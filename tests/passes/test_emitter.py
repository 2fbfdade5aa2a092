"""Index arithmetic as passes write it."""

from support import ops_named
from xasc import api
from xasc.analysis.expr import Expr, product
from xasc.analysis.indices import Indices
from xasc.frontend.mlir import entry_function
from xasc.passes.emitter import Emitter


def test_factors_of_one_name_are_multiplied_in_program_order_wherever_python_keeps_them():
    bounds = "\n".join(f"%n_{i} = asc.bound %size in [0, 9]" for i in range(1, 7))
    module = api.parse_module(f"func.func @f(%size: index) {{\n{bounds}\nfunc.return\n}}")
    function = entry_function(module)
    block = function.body.block
    ops = sorted(ops_named(module, "asc.bound"), key=lambda op: -id(op.result))
    for op in ops:
        op.detach()
        block.insert_op_before(op, block.last_op)
    factors = [op.result for op in ops]
    Emitter(Indices(function)).index(product(map(Expr.of, factors)), block.last_op)
    assert [op.lhs for op in ops_named(module, "arith.muli")] == factors[1:]
