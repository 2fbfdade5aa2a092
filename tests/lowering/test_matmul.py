"""Contractions on the cube cores, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import EXAMPLES, assert_equivalent, compiled_example, executions, failures, ops_named
from xasc import api
from xasc.dialects.diagnostics import InputError

ELEMENTS = ("f16", "bf16", "f32", "i8")
A2 = "asc-compile{chip=ascend910b}"
SMALL_TILES = "asc-compile{base_m=32 base_n=32 base_k=32 l1_k=64 cores=2 band=2}"


def contraction(words, element, result, extents=None, start="zero", after="", name="matmul"):
    """`words` spell the operands' axes. `after` makes `%y` of `%c`, and ends with its type."""
    extents, loops = extents or {}, "bmnk" if name == "batch_matmul" else "mnk"
    a, b, c = (
        "tensor<" + "".join(f"{extents.get(axis, '?')}x" for axis in word) + type_ + ">"
        for word, type_ in zip(words, (element, element, result), strict=True)
    )
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(word)})>" for word in words)
    maps = f"indexing_maps = [{maps}]" if name.endswith("matmul") else ""
    zero = "0" if result[0] == "i" else "0.0"
    returned, type_ = ("%y", after.split()[-1]) if after else ("%c", c)
    return api.parse_module(
        f"""func.func @kernel(%a: {a}, %b: {b}, %given: {c}) -> {type_} {{
  %nothing = arith.constant {zero} : {result}
  %zero = linalg.fill ins(%nothing : {result}) outs(%given : {c}) -> {c}
  %c = linalg.{name} {maps} ins(%a, %b : {a}, {b}) outs(%{start} : {c}) -> {c}
  {after}
  return {returned} : {type_}
}}"""
    )


def small_integers(words, extents):
    """Their products and sums are exact in every type, whatever the order."""
    rng = np.random.default_rng(0)
    return {
        name: rng.integers(-2, 3, [extents[axis] for axis in word])
        for name, word in zip(("a", "b", "given"), words, strict=True)
    }


def assert_product(module, pipeline, words, arguments, adds=False):
    want = np.einsum("{},{}->{}".format(*words), arguments["a"], arguments["b"])
    run = api.run(module, pipeline, arguments)
    assert run.findings == []
    np.testing.assert_array_equal(run.outputs["result0"], want + adds * arguments["given"])


def test_the_example_across_every_tile_edge():
    sweep = {"m": [1, 17, 128, 129], "n": [1, 256, 257], "k": [0, 1, 64, 65, 257]}
    report = api.check(EXAMPLES / "matmul.mlir", "asc-compile", sweep)
    assert failures(report) == []
    assert api.lint(EXAMPLES / "matmul.mlir", "asc-compile").findings == []


def test_the_example_on_the_a2():
    module = compiled_example("matmul", A2).module
    sweep = {"m": [1, 129], "n": [1, 257], "k": [1, 257]}
    assert failures(api.check(module, sweep=sweep, oracle=EXAMPLES / "matmul.py")) == []
    assert api.lint(module).findings == []
    assert [op for op in ops_named(module, "asc.fixpipe") if op.unit_flag]
    # These rows are further apart than the A2's Nd2Nz can say.
    given = small_integers(PLAIN, {"m": 2, "n": 1, "k": 65_537})
    run = api.run(module, "", {name: given[name] for name in "ab"})
    assert run.findings == []
    np.testing.assert_array_equal(run.outputs["result0"], given["a"] @ given["b"])


@pytest.mark.parametrize("words", [("mk", "nk", "mn"), ("km", "kn", "mn")], ids="-".join)
@pytest.mark.parametrize("element", ["bf16", "f32", "i8"])
def test_each_load_of_the_a2(element, words):
    extents = {"m": 65, "n": 41, "k": 133}
    module = contraction(words, element, "i32" if element == "i8" else "f32", extents)
    pipeline = SMALL_TILES.replace("{", "{chip=ascend910b ")
    assert_product(module, pipeline, words, small_integers(words, extents))


def test_the_example_is_right_after_each_pass():
    sweep = {"m": [70], "n": [100], "k": [150]}
    assert api.check(EXAMPLES / "matmul.mlir", SMALL_TILES, sweep, each_pass=True).ok


@pytest.mark.parametrize("words", [("mk", "nk", "mn"), ("km", "kn", "mn")], ids="-".join)
@pytest.mark.parametrize("element", ELEMENTS)
def test_each_type_with_and_without_a_transposing_load(element, words):
    extents = {"m": 75, "n": 41, "k": 131}
    module = contraction(words, element, "i32" if element == "i8" else "f32", extents)
    assert_product(module, SMALL_TILES, words, small_integers(words, extents))


@settings(max_examples=settings().max_examples // 2)
@given(st.data())
def test_any_shape_layout_and_tiling(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    batch, element = pick("", "", "b"), pick(*ELEMENTS)
    words = batch + pick("mk", "km"), pick(batch, "") + pick("kn", "nk"), batch + "mn"
    extents = {axis: pick(1, 2, 15, 16, 17, 33, 64, 97) for axis in "mnk"} | {"b": pick(1, 3)}
    static = {axis: extent for axis, extent in extents.items() if pick(True, False)}
    start, name = pick("zero", "given"), "batch_matmul" if batch else "matmul"
    module = contraction(
        words, element, "i32" if element == "i8" else "f32", static, start, name=name
    )
    options = {name: pick(0, 32, 64) for name in ("base_m", "base_n", "base_k")}
    options |= {
        "l1_k": pick(0, 64),
        "depth": pick(1, 2, 3),
        "cores": pick(0, 1, 3),
        "band": pick(1, 2),
    }
    pipeline = "asc-compile{" + " ".join(f"{name}={value}" for name, value in options.items()) + "}"
    compiled = api.compile(module, pipeline).module
    assert_product(compiled, "", words, small_integers(words, extents), start == "given")
    assert api.lint(compiled).findings == []


@pytest.mark.parametrize("words", [("mk", "kn", "mn"), ("km", "nk", "mn")], ids="-".join)
@pytest.mark.parametrize("single", ["m", "n", "k", "mnk"])
def test_an_axis_of_one_element_is_dense_both_ways(single, words):
    extents = {"m": 40, "n": 33, "k": 70} | dict.fromkeys(single, 1)
    module = contraction(words, "i8", "i32", extents)
    assert api.compile(module).remarks == []
    assert_product(module, "asc-compile", words, small_integers(words, extents))


@pytest.mark.parametrize(
    ("name", "words"),
    [("matvec", ("mk", "k", "m")), ("vecmat", ("k", "kn", "n")), ("dot", ("k", "k", ""))],
)
def test_a_vector_is_a_matrix_with_one_row_or_column(name, words):
    extents = {"m": 50, "n": 40, "k": 70}
    module = contraction(words, "f16", "f32", extents, name=name)
    assert_product(module, SMALL_TILES, words, small_integers(words, extents))


PLAIN, SIZES = ("mk", "kn", "mn"), {"m": 40, "n": 50, "k": 70}
TILE = "tensor<40x50xf32>"


def test_fixpipe_clamps_and_narrows_with_no_second_launch():
    after = f"""%floor = arith.constant dense<0.0> : {TILE}
  %clamped = arith.maximumf %c, %floor : {TILE}
  %y = arith.truncf %clamped : {TILE} to tensor<40x50xbf16>"""
    module = contraction(PLAIN, "f16", "f32", SIZES, after=after)
    assert_equivalent(module, "asc-compile")
    assert len(ops_named(api.compile(module).module, "asc.launch")) == 1


@pytest.mark.parametrize("start", ["zero", "given"])
@pytest.mark.parametrize(("options", "launches"), [("", 1), ("{mix=false}", 2), ("{base_m=16}", 2)])
def test_any_other_epilogue_runs_on_the_vector_cores(start, options, launches):
    module = contraction(PLAIN, "bf16", "f32", SIZES, start, f"%y = math.tanh %c : {TILE}")
    (case,) = assert_equivalent(module, f"asc-compile{options}").cases
    assert executions(case, "asc.launch") == launches + (launches > 1 and start == "given")


@pytest.mark.parametrize(("element", "name"), [("i8", "batch_matmul"), ("f32", "matmul")])
def test_a_fused_epilogue_across_every_tile_edge(element, name):
    batch, result = "b" * (name != "matmul"), "i32" if element == "i8" else "f32"
    words, type_ = (batch + "km", "nk", batch + "mn"), f"tensor<{'?x' * (2 + len(batch))}{result}>"
    after = f"%y = arith.mul{result[0]} %c, %given : {type_}"
    compiled = api.compile(contraction(words, element, result, after=after, name=name)).module
    assert len(ops_named(compiled, "asc.launch")) == 1
    for m, n, k in [(1, 1, 1), (33, 257, 0), (129, 17, 65), (128, 256, 520), (0, 3, 3)]:
        given = small_integers(words, {"b": 2, "m": m, "n": n, "k": k})
        run = api.run(compiled, "", given)
        want = np.einsum("{},{}->{}".format(*words), given["a"], given["b"]) * given["given"]
        assert run.findings == []
        np.testing.assert_array_equal(run.outputs["result0"], want)


def general(maps, shapes):
    a, b, c = (f"tensor<{shape}xf32>" for shape in shapes)
    loops = ", ".join(sorted({*"".join(maps)}))
    maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(word)})>" for word in maps)
    return api.parse_module(
        f"""func.func @kernel(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
  %y = linalg.contract indexing_maps = [{maps}] ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
  return %y : {c} }}"""
    )


def test_a_contraction_may_have_several_batch_loops_anywhere():
    assert_equivalent(
        general(("ihgk", "hjk", "hgij"), ("5x2x3x9", "2x7x9", "2x3x5x7")), "asc-compile"
    )
    with pytest.raises(InputError, match="it must sum along one loop"):
        api.compile(general(("ikl", "klj", "ij"), ("5x2x3", "2x3x7", "5x7")))


def test_a_factor_whose_batch_is_innermost_is_transposed_first():
    assert_equivalent(general(("cmk", "nkc", "cmn"), ("3x5x9", "7x9x3", "3x5x7")), "asc-compile")


def test_a_computed_factor_is_stored_once_for_all_of_its_products():
    module = api.parse_module("""!m = tensor<8x8xf32>
func.func @kernel(%x: !m, %w: !m) -> (!m, !m) {
  %zeros = arith.constant dense<0.0> : !m
  %a = math.absf %x : !m
  %y = linalg.matmul ins(%a, %w : !m, !m) outs(%zeros : !m) -> !m
  %turned = linalg.transpose ins(%a : !m) outs(%zeros : !m) permutation = [1, 0]
  %z = linalg.matmul ins(%w, %turned : !m, !m) outs(%zeros : !m) -> !m
  return %y, %z : !m, !m
}""")
    pipeline = "asc-generalize,asc-tile-matmul"
    assert len(ops_named(api.compile(module, pipeline).module, "memref.alloc")) == 3
    assert_equivalent(module, pipeline)


def test_a_narrow_product_is_summed_in_f32():
    module = contraction(PLAIN, "f16", "f16", {"m": 1, "n": 1, "k": 3000})
    arguments = {"a": np.ones((1, 3000)), "b": np.ones((3000, 1)), "given": [[0]]}
    assert api.run(module, "asc-compile", arguments).outputs["result0"] == 3000
    assert_equivalent(contraction(PLAIN, "bf16", "bf16", SIZES, "given"), "asc-compile")


ATTENTION = """
!q = tensor<40x32xf16>
!k = tensor<70x32xf16>
!s = tensor<40x70xf32>
!o = tensor<40x32xf32>
func.func @attention(%q: !q, %k: !k, %v: !k) -> !o {
  %no_scores = arith.constant dense<0.0> : !s
  %no_output = arith.constant dense<0.0> : !o
  %room = tensor.empty() : tensor<32x70xf16>
  %kt = linalg.transpose ins(%k : !k) outs(%room : tensor<32x70xf16>) permutation = [1, 0]
  %s = linalg.matmul ins(%q, %kt : !q, tensor<32x70xf16>) outs(%no_scores : !s) -> !s
  %p = linalg.softmax dimension(1) ins(%s : !s) outs(%s : !s) -> !s
  %narrow = arith.truncf %p : !s to tensor<40x70xf16>
  %o = linalg.matmul ins(%narrow, %v : tensor<40x70xf16>, !k) outs(%no_output : !o) -> !o
  return %o : !o
}
"""

ON_MEMREFS = """
!b = memref<32x50xf32>
!c = memref<40x50xf32>
!low = memref<40x32xf32, strided<[64, 1]>>
!high = memref<40x32xf32, strided<[64, 1], offset: 32>>
func.func @halves(%a: memref<40x64xf32>, %b: !b, %c: !c) {
  %zero = arith.constant 0.0 : f32
  %low = memref.subview %a[0, 0] [40, 32] [1, 1] : memref<40x64xf32> to !low
  %high = memref.subview %a[0, 32] [40, 32] [1, 1] : memref<40x64xf32> to !high
  linalg.fill ins(%zero : f32) outs(%c : !c)
  linalg.matmul ins(%low, %b : !low, !b) outs(%c : !c)
  linalg.matmul ins(%high, %b : !high, !b) outs(%c : !c)
  return
}
"""


@pytest.mark.parametrize(
    ("text", "launches"), [(ATTENTION, 1), (ON_MEMREFS, 2)], ids=["attention", "memrefs"]
)
def test_products_among_other_work_take_no_needless_launch(text, launches):
    module = api.parse_module(text)
    assert_equivalent(module, "asc-compile", each_pass=True)
    assert len(ops_named(api.compile(module).module, "asc.launch")) == launches


def test_the_options_set_how_often_each_instruction_runs():
    pipeline = "asc-compile{base_m=128 base_n=64 base_k=32 l1_k=128}"
    (case,) = api.check(
        EXAMPLES / "matmul.mlir", pipeline, {"m": [256], "n": [64], "k": [256]}
    ).cases
    counts = [executions(case, f"asc.{name}") for name in ("nd_to_nz", "mmad", "fixpipe")]
    assert counts == [2 * 2 * 2, 2 * 8, 2]


@pytest.mark.parametrize("static", [True, False])
def test_tiles_fill_l0c_unless_smaller_ones_keep_more_cores_busy(static):
    # With four cores: four tiles of 256 by 256; of 128 by 256; of 128 by 128; of 64 by 64.
    dynamic = None if static else compiled_example("matmul", "asc-compile{cores=4}").module
    for m, n in [(500, 510), (250, 510), (250, 250), (120, 120)]:
        module, extents = dynamic, {"m": m, "n": n, "k": 20}
        given = small_integers(PLAIN, extents)
        if static:
            module = api.compile(
                contraction(PLAIN, "f16", "f32", extents), "asc-compile{cores=4}"
            ).module
        run = api.run(module, "", {name: given[name] for name in "ab"})
        assert (run.findings, executions(run, "asc.fixpipe")) == ([], 4)
        np.testing.assert_array_equal(run.outputs["result0"], given["a"] @ given["b"])


def test_a_ragged_tile_may_follow_one_that_takes_all_of_l0c():
    pipeline = "asc-compile{base_m=256 base_n=256 cores=1}"
    assert api.check(EXAMPLES / "matmul.mlir", pipeline, {"m": [300], "n": [260], "k": [70]}).ok


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("base_m=512 base_n=256", "base_m=512, base_n=256, L0C needs 524,288 B and has 262,144 B"),
        ("base_n=256 base_k=128", "L0B needs 2 of 65,536 B and has 65,536 B"),
        ("base_m=128 base_n=128 l1_k=1024", "L1 needs 2 of 524,288 B and has 524,288 B"),
        ("base_m=24", "base_m is 24, and must be a multiple of 16"),
        ("base_k=64 l1_k=96", "l1_k is 96, and must be a multiple of 64"),
    ],
)
def test_a_tiling_that_the_chip_cannot_hold_is_refused(options, cause):
    with pytest.raises(InputError, match=f"matmul.mlir:10:3: error: can't tile .*{cause}"):
        api.compile(EXAMPLES / "matmul.mlir", f"asc-compile{{{options}}}")


def test_deleting_any_flag_or_barrier_is_caught():
    compiled = api.compile(EXAMPLES / "matmul.mlir", "asc-compile{base_m=32 base_n=32 cores=1}")

    def syncs(module):
        launch = ops_named(module, "asc.launch")[0]
        return [op for op in launch.walk() if op.name.endswith(("_flag", "pipe_barrier"))]

    assert len(syncs(compiled.module)) > 20
    for position in range(len(syncs(compiled.module))):
        syncs(mutant := compiled.module.clone())[position].detach()
        run = api.run(mutant, "", {"a": np.ones((70, 600)), "b": np.ones((600, 40))})
        assert run.findings, position
