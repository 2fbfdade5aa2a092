"""`asc-recompute` changes no value, follows the chip's rates, and really saves memory."""

import numpy as np
import pytest

from support import EXAMPLES, assert_equivalent, failures, ops_named
from xasc import api
from xasc.dialects.diagnostics import InputError

A64FX, A2, NEWEST = "sve-set-chip", "asc-set-chip{chip=ascend910b}", "asc-set-chip"
FUSED = "asc-generalize,asc-fuse"
M = "tensor<?x?xf32>"
START = f"""%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : {M}  %n = tensor.dim %x, %c1 : {M}
  %zero = arith.constant 0.0 : f32  %none = tensor.splat %zero[%m, %n] : {M}"""
SHAPES = {"x": (5, 6), "w": (6, 6)}


def product(name, left):
    return f"%{name} = linalg.matmul ins(%{left}, %w : {M}, {M}) outs(%none : {M}) -> {M}\n"


def gated(steps):
    """%a takes an exp and a product for each step. It is stored for the product in any case."""
    body = "".join(
        f"%e{i} = math.exp %a{i} : {M}  %a{i + 1} = arith.minimumf %e{i}, %x : {M}\n"
        for i in range(steps)
    ).replace("%a0", "%x")
    return api.parse_module(f"""func.func @kernel(%x: {M}, %w: {M}) -> {M} {{ {START}
  {body} {product("p", f"a{steps}")}
  %t = arith.mulf %p, %a{steps} : {M}  %y = arith.addf %t, %x : {M}
  return %y : {M}
}}""")


def verdicts(compiled):
    own = (each for each in compiled.remarks if each.rule == "asc-recompute")
    return [each.message.split(" for line")[0] for each in own]


@pytest.mark.parametrize(
    ("chip", "options", "steps", "verdict"),
    [
        (NEWEST, "", 6, "recomputed"),
        (NEWEST, "", 7, "kept"),
        (NEWEST, "extent=512", 6, "kept"),
        (A2, "", 5, "recomputed"),
        (A2, "", 6, "kept"),
        (A64FX, "threads=true", 1, "kept"),
    ],
)
def test_the_rates_decide(chip, options, steps, verdict):
    pipeline = f"{chip},{FUSED},asc-recompute{{{options}}},asc-fuse,cse"
    compiled = api.compile(gated(steps), pipeline)
    assert verdicts(compiled) == [f"%a{steps} is {verdict}"]
    assert len(ops_named(compiled.module, "math.exp")) == steps * (1 + (verdict == "recomputed"))
    assert_equivalent(gated(steps), pipeline, shapes=SHAPES)


@pytest.mark.parametrize(("late", "is_recomputed"), [("%h", True), ("%w", False)])
def test_a_value_follows_from_another_result_of_its_fused_op(late, is_recomputed):
    """From the inputs of that op, %t would need %p stored. Only a stored %h spares that."""
    module = api.parse_module(f"""func.func @kernel(%x: {M}, %w: {M}) -> {M} {{ {START}
  {product("p", "x")} %h = arith.addf %p, %x : {M}  %t = math.exp %h : {M}
  %a = arith.mulf %t, %h : {M} {product("q", "a")}
  %u = arith.mulf %q, %t : {M}  %y = arith.addf %u, {late} : {M}
  return %y : {M}
}}""")
    pipeline = f"{NEWEST},{FUSED},asc-recompute{{tiler=asc-tile-mixed}}"
    assert ("%t is recomputed" in verdicts(api.compile(module, pipeline))) == is_recomputed
    assert_equivalent(module, pipeline, shapes={"x": (6, 6), "w": (6, 6)})


def layers(count, static="tensor<8x16xf32>"):
    """Each activation is needed whole by a product of each pass."""
    forward = "".join(
        product(f"h{i}", f"a{i - 1}" if i else "x") + f"%a{i} = math.tanh %h{i} : {M}\n"
        for i in range(count)
    )
    backward = "".join(
        product(f"u{i}", f"a{i}")
        + f"%t{i} = arith.mulf %u{i}, %h{i} : {M}  %g{i} = arith.addf %t{i}, %g{i + 1} : {M}\n"
        for i in reversed(range(count))
    )
    text = f"""func.func @kernel(%x: {M}, %w: tensor<16x16xf32>) -> {M} {{
  %none = arith.constant dense<0.0> : {M}
  {forward} {product(f"g{count}", f"a{count - 1}")} {backward}
  return %g0 : {M}
}}"""
    return api.parse_module(
        text.replace(f"{M}, {M})", f"{M}, tensor<16x16xf32>)").replace(M, static)
    )


def test_a_budget_takes_only_what_it_needs():
    start, module = f"{A64FX},{FUSED}", layers(4)
    counts = []
    for tensors in (10, 9, 8):
        compiled = api.compile(module, f"{start},asc-recompute{{budget={512 * tensors}}},cse")
        counts.append(len(ops_named(compiled.module, "math.tanh")))
        assert all("is recomputed" in each for each in verdicts(compiled))
    assert counts == [4, 5, 6]
    assert_equivalent(module, f"{start},asc-recompute{{budget=1}}")


def test_the_compiled_kernel_keeps_to_its_budget():
    module, pipeline = layers(3), "asc-compile{mix=false budget=%d}"
    with pytest.raises(InputError, match="can't keep to the budget of 3,584 B"):
        api.compile(module, pipeline.replace("mix", "recompute=false mix") % 3584)
    compiled = api.compile(module, pipeline % 3584)
    (end,) = ops_named(compiled.module, "func.return")
    held = [op.memref for op in ops_named(compiled.module, "memref.alloc")]
    assert len([each for each in held if each not in end.operands]) == 7
    rng = np.random.default_rng(0)
    given = {"x": rng.uniform(-1, 1, (8, 16)), "w": rng.uniform(-0.3, 0.3, (16, 16))}
    got, want = (api.run(each, arguments=given) for each in (compiled.module, module))
    assert got.ok
    np.testing.assert_allclose(got.outputs["result0"], want.outputs["result0"], atol=1e-4)


def test_the_example_keeps_only_the_statistics_of_its_norm():
    source = EXAMPLES / "a64fx" / "mlp_training.mlir"
    for options, gate in (("", "kept"), ("threads=true", "recomputed")):
        compiled = api.compile(source, f"{A64FX},{FUSED},asc-recompute{{{options}}}")
        assert sorted(verdicts(compiled)) == [f"%gate is {gate}", "%unit is recomputed"]
    assert len(ops_named(compiled.module, "math.rsqrt")) == 1
    assert failures(api.check(compiled.module, oracle=source.with_suffix(".py"))) == []
