"""`asc-online-softmax` keeps the values of attention however it is written, or says why not."""

import numpy as np
import pytest

from support import EXAMPLES, assert_equivalent, compiled_example, failures, ops_named
from xasc import api
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

ONLINE = "asc-generalize,asc-online-softmax{keys=8}"
M, ROW = "tensor<?x?xf32>", "tensor<?xf32>"
MAPS = {"ij": "(i, j)", "ji": "(j, i)", "i": "(i)", "j": "(j)"}


def lanes(name, body, **inputs):
    """A generic over the scores. An input `a_ij="s"` is `%a` in the body, which makes `%y`."""
    axes = [key.split("_")[1] for key in inputs]
    maps = ", ".join(f"affine_map<(i, j) -> {MAPS[each]}>" for each in (*axes, "ij"))
    types = ", ".join(M if len(each) == 2 else ROW for each in axes)
    elements = "".join(f"%{key.split('_')[0]}: f32, " for key in inputs)
    return f"""%{name} = linalg.generic {{indexing_maps = [{maps}],
        iterator_types = ["parallel", "parallel"]}}
        ins({", ".join(f"%{each}" for each in inputs.values())} : {types}) outs(%none : {M}) {{
    ^bb0({elements}%out: f32):
      {body}
      linalg.yield %y : f32
    }} -> {M}
    """


def fold(name, op, source, init, axis=1):
    operands = f"ins(%{source} : {M}) outs(%{init} : {ROW})"
    return f"%{name} = linalg.reduce {{ arith.{op} }} {operands} dimensions = [{axis}]\n"


def softmax(source, name="p", axis=1):
    operands = f"ins(%{source} : {M}) outs(%none : {M})"
    return f"%{name} = linalg.softmax dimension({axis}) {operands} -> {M}\n"


def product(left="p", init="blank", name="o"):
    return f"%{name} = linalg.matmul ins(%{left}, %v : {M}, {M}) outs(%{init} : {M}) -> {M}\n"


def attention(body, results=(("o", M),), bound=""):
    """`body` has the scores `%s`, and `%biased`, which adds `%bias` to them."""
    names, types = (", ".join(each) for each in zip(*results, strict=True))
    return api.parse_module(f"""
func.func @kernel(%q: {M}, %k: {M}, %v: {M}, %bias: {M}, %keep: {M}, %old: {M}, %sink: {ROW},
                  %scale: f32) -> ({types}) {{
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %rows = tensor.dim %q, %c0 : {M}  %n = tensor.dim %k, %c1 : {M}
  %size = tensor.dim %v, %c1 : {M}  {bound and "%d = asc.bound %size in [1, 32]"}
  %zero = arith.constant 0.0 : f32  %one = arith.constant 1.0 : f32
  %least = arith.constant 0xFF800000 : f32  %log2e = arith.constant 1.44269504 : f32
  %none = tensor.splat %zero[%rows, %n] : {M}  %blank = tensor.splat %zero[%rows, %size] : {M}
  %zeros = tensor.splat %zero[%rows] : {ROW}  %leasts = tensor.splat %least[%rows] : {ROW}
  %s = linalg.matmul ins(%q, %k : {M}, {M}) outs(%none : {M}) -> {M}
  %biased = arith.addf %s, %bias : {M}
  {body}
  return %{names.replace(", ", ", %")} : {types}
}}""")


SHIFTED = "%t = arith.subf %a, %b : f32  %y = math.exp %t : f32"
MAX = fold("m", "maximumf", "biased", "leasts")
EXP = lanes("e", SHIFTED, a_ij="biased", b_i="m")
SUM = fold("z", "addf", "e", "zeros")
DIVIDE = lanes("p", "%y = arith.divf %a, %b : f32", a_ij="e", b_i="z")
LSE = f"%log = math.log %z : {ROW}  %lse = arith.addf %m, %log : {ROW}\n"
STATISTICS = ("o", M), ("m", ROW), ("z", ROW), ("lse", ROW)
TIMES_RECIPROCAL = "%t = arith.divf %one, %b : f32  %y = arith.mulf %t, %a : f32"
IS_LIVE = "%live = arith.cmpf ogt, %b, %least : f32"
CAUSAL = """%i = linalg.index 0 : index  %j = linalg.index 1 : index
    %seen = arith.cmpi sle, %j, %i : index  %y = arith.select %seen, %a, %least : f32"""

GENERIC = f"""linalg.generic {{{{indexing_maps = [affine_map<(i, d, j) -> (i, j)>,
    affine_map<(i, d, j) -> (j, d)>, affine_map<(i, d, j) -> (i, d)>],
    iterator_types = ["parallel", "parallel", "reduction"]}}}}
    ins(%{{}}, %{{}} : {M}, {M}) outs(%{{}} : {M}) {{{{
^bb0(%a: f32, %b: f32, %c: f32):
  %t = arith.mulf %a, %b : f32  %y = arith.addf %c, %t : f32
  linalg.yield %y : f32
}}}} -> {M}
"""
HALVES = "tensor<?x?xf16>"
NARROWED = f"""%h = arith.truncf %p : {M} to {HALVES}  %vh = arith.truncf %v : {M} to {HALVES}
    %o = linalg.matmul ins(%h, %vh : {HALVES}, {HALVES}) outs(%blank : {M}) -> {M}"""
IF_KEPT = "%on = arith.cmpf ogt, %b, %zero : f32  %y = arith.select %on, %a, %zero : f32"
SHARED_MASK = (
    softmax("biased", "w")
    + f"%on_key = tensor.extract_slice %keep[0, 0] [1, %n] [1, 1] : {M} to {ROW}\n"
    + lanes("p", IF_KEPT, a_ij="w", b_j="on_key")
)

KERNELS = {
    "statistics": (MAX + EXP + SUM + LSE + DIVIDE + product(), STATISTICS),
    "causal": (lanes("x", CAUSAL, a_ij="s") + softmax("x") + product(init="old"),),
    "capped, with a scale of any sign": (
        lanes("x", "%t = arith.mulf %a, %scale : f32  %y = math.tanh %t : f32", a_ij="s")
        + softmax("x")
        + product(),
    ),
    "exp2 and a reciprocal": (
        fold("m", "maxnumf", "biased", "leasts")
        + lanes(
            "e",
            "%t = arith.subf %a, %b : f32 %u = arith.mulf %log2e, %t : f32 %y = math.exp2 %u : f32",
            a_ij="biased",
            b_i="m",
        )
        + SUM
        + lanes("p", TIMES_RECIPROCAL, a_ij="e", b_i="z")
        + product(),
    ),
    "less the log of the sum": (
        MAX + EXP + SUM + LSE + lanes("p", SHIFTED, a_ij="biased", b_i="lse") + product(),
    ),
    "divided afterwards": (
        MAX + EXP + product("e", name="t") + SUM
        + f"%zs = linalg.broadcast ins(%z : {ROW}) outs(%blank : {M}) dimensions = [1]\n"
        + f"%o = arith.divf %t, %zs : {M}",
    ),
    "sinks": (
        fold("m", "maximumf", "biased", "sink") + EXP
        + f"%gap = arith.subf %sink, %m : {ROW}  %own = math.exp %gap : {ROW}\n"
        + fold("z", "addf", "e", "own") + LSE + DIVIDE + product(),
        STATISTICS,
    ),
    "dropout": (softmax("biased", "w") + f"%p = arith.mulf %w, %keep : {M}\n" + product(),),
    "masked again": (
        softmax("biased", "w")
        + lanes("p", f"{IS_LIVE} %y = arith.select %live, %a, %zero : f32", a_ij="w", b_ij="bias")
        + product(),
    ),
    "no maximum, and a further reduction": (
        f"%e = math.exp %s : {M}\n" + SUM + fold("m", "minimumf", "biased", "sink")
        + DIVIDE + product(),
        STATISTICS[:3],
    ),
    "transposed": (
        f"""%flat = tensor.empty(%n, %rows) : {M}
        %t = linalg.transpose ins(%biased : {M}) outs(%flat : {M}) permutation = [1, 0]
        %p = linalg.softmax dimension(0) ins(%t : {M}) outs(%flat : {M}) -> {M}
        %o = linalg.contract indexing_maps = [affine_map<(j, d, i) -> (j, d)>,
            affine_map<(j, d, i) -> (j, i)>, affine_map<(j, d, i) -> (i, d)>]
            ins(%v, %p : {M}, {M}) outs(%old : {M}) -> {M}""",
    ),
    "two products and a generic one": (
        f"%x = linalg.matmul ins(%q, %k : {M}, {M}) outs(%biased : {M}) -> {M}\n" + softmax("x")
        + "%o = " + GENERIC.format("p", "v", "blank"),
    ),
    "generic scores": ("%x = " + GENERIC.format("q", "k", "none") + softmax("x") + product(),),
    "masked by rows' shared keys": (SHARED_MASK + product(),),
}  # fmt: skip


def arguments(keys):
    """Row 0 starts with dead tiles, 1 has no live key, and 2 and 3 are very negative."""
    rng = np.random.default_rng(keys)
    shapes = {"q": (12, 4), "k": (4, keys), "v": (keys, 5), "old": (12, 5), "sink": (12,)}
    shapes |= {"bias": (12, keys), "keep": (12, keys)}
    given = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    bias = given["bias"]
    bias[0, :-2], bias[1], bias[2], bias[3] = -np.inf, -np.inf, np.finfo(np.float32).min, -1e35
    bias[4] += 30 * np.arange(keys)
    return given | {"scale": -0.7}


def assert_same_values(module, new, given, rtol=1e-4):
    want, got = (Engine(entry_function(each)).run(given) for each in (module, new))
    assert got.faults == want.faults == []
    for name, output in want.outputs.items():
        np.testing.assert_allclose(got.outputs[name].values, output.values, rtol, rtol / 10)


@pytest.mark.parametrize("name", KERNELS)
def test_it_keeps_the_values(name):
    module = attention(*KERNELS[name])
    compiled = api.compile(module, ONLINE)
    assert compiled.remarks == []
    (loop,) = ops_named(compiled.module, "scf.for")
    assert len(ops_named(loop, "linalg.contract")) >= 2
    assert not ops_named(compiled.module, "linalg.matmul")
    for keys in (0, 3, 21):
        assert_same_values(module, compiled.module, arguments(keys))


DECLINED = {
    "%p is needed whole by func.return": (softmax("s") + product(), (("o", M), ("p", M))),
    "%s is needed whole by func.return": (softmax("s") + product(), (("o", M), ("s", M))),
    "reduces the scores along other axes": (softmax("s", axis=0) + product(),),
    "not one exponential": (softmax("s", "w") + f"%p = math.sqrt %w : {M}\n" + product(),),
    "not shifted by the maximum of its own": (
        MAX + lanes("e", SHIFTED, a_ij="s", b_i="m") + SUM + DIVIDE + product(),
    ),
    "might overflow": (softmax("s", "w") + f"%p = arith.mulf %w, %keep : {M}\n" + NARROWED,),
    "leaves out or scales weights": (
        softmax("s", "w") + lanes("e", IF_KEPT, a_ij="w", b_ij="keep") + SUM + DIVIDE + NARROWED,
    ),
    "depends on the row's sum": (
        softmax("s", "w")
        + lanes(
            "p",
            "%big = arith.cmpf ogt, %a, %scale : f32  %y = arith.select %big, %a, %zero : f32",
            a_ij="w",
        )
        + product(),
    ),
}


@pytest.mark.parametrize("reason", DECLINED)
def test_it_declines(reason):
    compiled = api.compile(attention(*DECLINED[reason]), ONLINE)
    (remark,) = compiled.remarks
    assert reason in remark.message
    assert not ops_named(compiled.module, "scf.for")


def test_a_mask_that_rows_share_leaves_a_loop_that_can_be_tiled():
    passes = 'asc-generalize,asc-online-softmax{tiler="sve-tile-mixed"}'
    compiled = api.compile(attention(SHARED_MASK + product()), f"sve-set-chip,{passes}")
    assert (compiled.remarks, len(ops_named(compiled.module, "scf.for"))) == ([], 1)


def test_a_constant_lifts_the_weights_before_they_are_narrowed():
    """Else the first key, which has all the weight but no value, would drown the others."""
    lift = "%big = arith.constant 32768.0 : f32  %y = arith.mulf %a, %big : f32"
    module = attention(softmax("biased", "w") + lanes("p", lift, a_ij="w") + NARROWED)
    given = arguments(21)
    given["q"][:], given["bias"][:], given["bias"][:, 0], given["v"][0] = 0, -18, 0, 0
    compiled = api.compile(module, ONLINE)
    assert compiled.remarks == []
    assert_same_values(module, compiled.module, given)


def test_a_loop_that_ascend_cannot_tile_is_not_made():
    module, start = attention(softmax("s") + product()), "asc-generalize,asc-online-softmax"
    compiled = api.compile(module, start + '{tiler="asc-tile-mixed"}')
    assert "one of its extents has no bound" in compiled.remarks[0].message
    assert not ops_named(compiled.module, "scf.for")


def test_a_causal_kernel_is_one_launch_on_the_a2_and_skips_tiles():
    module = attention(*KERNELS["causal"], bound=True)
    compiled = api.compile(
        module, f"asc-set-chip{{chip=ascend910b}},{ONLINE},asc-fuse,asc-tile-mixed,asc-skip-masked"
    )
    assert compiled.remarks == []
    assert len(ops_named(compiled.module, "asc.launch")) == 1
    assert "%reach = asc.bound" in str(compiled.module)
    assert_same_values(module, compiled.module, arguments(21))


def test_the_example_is_one_launch():
    module = compiled_example("attention", "asc-compile").module
    assert len(ops_named(module, "asc.launch")) == 1
    sweep = {"n": [1], "s1": [20], "s2": [0, 3, 150], "d": [32]}
    assert failures(api.check(module, sweep=sweep, oracle=EXAMPLES / "attention.py")) == []


def test_a_softmax_that_is_online_already_stays_as_it_is():
    source = EXAMPLES / "flash_attention.mlir"
    compiled = api.compile(source, ONLINE)
    assert compiled.remarks == []
    assert str(compiled.module) == str(api.compile(source, "asc-generalize").module)


def test_as_an_exporter_writes_it():
    """Heads are folded into the batch, rows keep an axis of 1, and the maximum has an argmax."""
    s, row, flat = "tensor<2x3x4x20xf32>", "tensor<2x3x4x1xf32>", "tensor<6x4x20xf32>"
    q, k, v, mask = (f"tensor<{each}xf32>" for each in ("6x4x8", "6x8x20", "6x20x8", "2x1x1x20"))
    whole, kept, keys = (
        f"affine_map<(b, h, i, j) -> ({each})>"
        for each in ("b, h, i, j", "b, h, i, 0", "b, 0, 0, j")
    )
    folding = '["parallel", "parallel", "parallel", "reduction"]'
    places = row.replace("f32", "i32")
    module = api.parse_module(f"""
func.func @kernel(%q: {q}, %k: {k}, %v: {v}, %mask: {mask}) -> {q} {{
  %none = arith.constant dense<0.0> : {flat}  %blank = arith.constant dense<0.0> : {q}
  %zeros = arith.constant dense<0.0> : {row}  %leasts = arith.constant dense<0xFF800000> : {row}
  %firsts = arith.constant dense<0> : {places}  %empty = tensor.empty() : {s}
  %flat = linalg.batch_matmul ins(%q, %k : {q}, {k}) outs(%none : {flat}) -> {flat}
  %s = tensor.expand_shape %flat [[0, 1], [2], [3]] output_shape [2, 3, 4, 20] : {flat} into {s}
  %x = linalg.elementwise kind=#linalg.elementwise_kind<add>
      indexing_maps = [{whole}, {keys}, {whole}] ins(%s, %mask : {s}, {mask})
      outs(%empty : {s}) -> {s}
  %m, %at = linalg.generic {{indexing_maps = [{whole}, {kept}, {kept}], iterator_types = {folding}}}
      ins(%x : {s}) outs(%leasts, %firsts : {row}, {places}) {{
  ^bb0(%a: f32, %most: f32, %place: i32):
    %j = linalg.index 3 : index  %here = arith.index_cast %j : index to i32
    %y = arith.maximumf %a, %most : f32  %wins = arith.cmpf ogt, %a, %most : f32
    %best = arith.select %wins, %here, %place : i32
    linalg.yield %y, %best : f32, i32
  }} -> ({row}, {places})
  %gap = linalg.elementwise kind=#linalg.elementwise_kind<sub>
      indexing_maps = [{whole}, {kept}, {whole}] ins(%x, %m : {s}, {row}) outs(%empty : {s}) -> {s}
  %e = math.exp %gap : {s}
  %z = linalg.generic {{indexing_maps = [{whole}, {kept}], iterator_types = {folding}}}
      ins(%e : {s}) outs(%zeros : {row}) {{
  ^bb0(%a: f32, %sum: f32):
    %y = arith.addf %a, %sum : f32
    linalg.yield %y : f32
  }} -> {row}
  %w = linalg.elementwise kind=#linalg.elementwise_kind<div>
      indexing_maps = [{whole}, {kept}, {whole}] ins(%e, %z : {s}, {row}) outs(%empty : {s}) -> {s}
  %p = tensor.collapse_shape %w [[0, 1], [2], [3]] : {s} into {flat}
  %o = linalg.batch_matmul ins(%p, %v : {flat}, {v}) outs(%blank : {q}) -> {q}
  return %o : {q}
}}""")
    compiled = api.compile(module, f"{ONLINE},asc-fuse,asc-tile-mixed,asc-tile")
    assert compiled.remarks == []
    assert len(ops_named(compiled.module, "asc.launch")) == 1
    assert_equivalent(module, f"{ONLINE},asc-fuse,asc-tile-mixed,asc-tile")
