"""Products that are written as generics, and products within one matrix, against NumPy."""

import numpy as np
import pytest
from sve_harness import assert_engines_agree, needs_qemu

from support import failures, ops_named
from xasc import api

PASSES = "sve-compile{kernel_rows=3 kernel_vectors=1 block_k=4 block_n=16}"
M, N, K = 4, 19, 6


def generic(body, types="f32 f32 f32", kind="memref", words="ik,kj,ij", scalar=None):
    """Each step of `body` is `name = op operands`. It has x, y, o, alpha and beta, and yields r."""
    elements, words = types.split(), words.split(",")
    total, loops = elements[2], ", ".join(sorted({*"".join(words)}))
    a, b, c = (f"{kind}<{'?x' * len(w)}{e}>" for w, e in zip(words, elements, strict=True))
    maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(each)})>" for each in words)
    kinds = (f'"{"parallel" if x in words[2] else "reduction"}"' for x in loops.split(", "))
    steps = []
    for step in body.split("; "):
        name, _, op, *operands = step.split()
        source = f"{elements[operands == ['y']]} to " * op.startswith(("ext", "sito"))
        dialect = "math" if op in ("fma", "absf") else "arith"
        steps.append(f"%{name} = {dialect}.{op} %{', %'.join(operands)} : {source}{total}")
    result = f" -> {c}" * (kind == "tensor")
    alpha, load = total, ""
    if scalar:
        alpha = f"{kind}<{total}>"
        load = f"%alpha = {'tensor.extract' if result else 'memref.load'} %{scalar}[] : {alpha}"
    return f"""func.func @f(%{scalar or "alpha"}: {alpha}, %beta: {total}, %a: {a}, %b: {b},
    %c: {c}){result} {{
  {"%d = " * bool(result)}linalg.generic {{indexing_maps = [{maps}],
      iterator_types = [{", ".join(kinds)}]}} ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
  ^bb0(%x: {elements[0]}, %y: {elements[1]}, %o: {total}):
    {load}
    {" ".join(steps)}
    linalg.yield %r : {total}
  }}{result}
  return {f"%d : {c}" * bool(result)}
}}"""


def arguments(words="ik,kj,ij", scalar="alpha"):
    rng, extents = np.random.default_rng(0), {"i": M, "j": N, "k": K, "l": 2}
    shapes = ([extents[x] for x in word] for word in words.split(","))
    arrays = {x: rng.integers(-3, 4, shape) for x, shape in zip("abc", shapes, strict=True)}
    return arrays | {scalar: 3 if scalar == "alpha" else np.array(3), "beta": -2}


def compiled_run(text, given, passes=PASSES):
    """The module, its last output, and the remarks that are not about the chosen shape."""
    compiled = api.compile(api.parse_module(text), passes)
    run = api.run(compiled.module, "", given, engine="reference")
    assert run.findings == []
    remarks = [x.message for x in compiled.remarks if not x.message.startswith("a microkernel")]
    return compiled.module, run.outputs.get("result0", run.outputs.get("c")), remarks


WIDEN = "u = extsi x; v = extsi y; "


@pytest.mark.parametrize(
    ("body", "factor", "options"),
    [
        ("p = mulf x y; r = addf p o", 1, {"kind": "tensor"}),
        ("p = mulf x y; r = subf o p", -1, {"types": "f64 f64 f64"}),
        ("u = mulf alpha x; p = mulf u y; r = addf o p", 3, {"words": "ki,jk,ji"}),
        ("p = mulf y x; q = mulf p alpha; r = subf o q", -3, {"words": "lik,lkj,lij"}),
        ("u = negf x; s = mulf alpha beta; v = mulf y s; r = fma u v o", 6, {"kind": "tensor"}),
        ("u = mulf x beta; v = mulf alpha y; p = mulf u v; r = addf o p", -6, {"scalar": "s"}),
        ("p = mulf x y; r = fma p alpha o", 3, {"scalar": "s", "kind": "tensor"}),
        ("u = mulf alpha x; p = mulf u y; r = subf o p", -3, {"types": "f16 f16 f16"}),
        (WIDEN + "p = muli u v; q = muli p alpha; r = subi o q", -3, {"types": "i8 i8 i32"}),
        ("u = sitofp x; p = mulf u y; r = fma alpha p o", 3, {"types": "i8 f32 f32"}),
        (WIDEN + "p = muli u v; r = subi o p", -1, {"types": "i16 i16 i32"}),
    ],
)
def test_a_scaled_product_reaches_the_microkernel(body, factor, options):
    words = options.get("words", "ik,kj,ij")
    given = arguments(words, options.get("scalar", "alpha"))
    module, got, remarks = compiled_run(generic(body, **options), given)
    product = np.einsum("{},{}->{}".format(*words.split(",")), given["a"], given["b"])
    np.testing.assert_array_equal(got, given["c"] + factor * product)
    assert remarks == []
    assert ops_named(module, "sve.ld1r")
    if "kind" not in options and "f16" not in options.get("types", ""):
        allocated = {op.memref.name_hint for op in ops_named(module, "memref.alloc")}
        assert allocated <= {"left_panel", "right_block"}


@pytest.mark.parametrize(
    ("body", "words", "reason"),
    [
        ("p = addf x y; r = maximumf o p", "ik,kj,ij", "does not just add or subtract a product"),
        ("p = mulf x y; r = subf p o", "ik,kj,ij", "does not just add or subtract a product"),
        ("p = mulf x y; q = mulf p x; r = addf o q", "ik,kj,ij", "multiplies 3 elements"),
        ("p = mulf x y; r = subf o p", "ikl,kjl,ijl", "are dense"),
    ],
)
def test_what_only_looks_like_a_product_says_why(body, words, reason):
    text, given = generic(body, words=words), arguments(words)
    _, got, (remark,) = compiled_run(text, given, "sve-compile{interleave=1}")
    assert reason in remark
    np.testing.assert_array_equal(got, api.run(api.parse_module(text), "", given).outputs["c"])


SCALED = generic("u = mulf alpha x; p = mulf u y; r = subf o p")


def test_a_small_scale_still_keeps_a_product_from_overflowing():
    huge = np.full((2, 2), 2.0**100)
    given = {"alpha": 2.0**-100, "beta": 0, "a": huge, "b": huge, "c": np.zeros((2, 2))}
    np.testing.assert_array_equal(compiled_run(SCALED, given)[1], -2 * huge)


def test_a_scale_that_moves_to_a_factor_stays_within_the_tolerance():
    module = api.parse_module(generic("p = mulf x y; q = mulf alpha p; r = addf o q"))
    shapes = {"a": (M, K), "b": (K, N), "c": (M, N)}
    rng = np.random.default_rng(0)
    given = {x: rng.normal(size=shape) for x, shape in shapes.items()} | {"alpha": 0.3, "beta": 0}
    assert failures(api.check(module, PASSES, arguments=given)) == []


@needs_qemu
def test_the_emitted_c_agrees():
    module = api.compile(api.parse_module(SCALED), PASSES).module
    assert_engines_agree(module, {x: np.float32(0.3) * y for x, y in arguments().items()})


def update(left, right, target):
    """A product of three parts of one matrix, each given as a subview's three lists."""
    part = "memref<?x?xf32, strided<[?, 1], offset: ?>>"
    views = (
        f"%{name} = memref.subview %c{lists} : memref<?x?xf32> to {part}"
        for name, lists in zip("lut", (left, right, target), strict=True)
    )
    return f"""func.func @update(%c: memref<?x?xf32>, %k: index, %r: index, %j: index) {{
  {" ".join(views)}
  linalg.matmul ins(%l, %u : {part}, {part}) outs(%t : {part})
  return
}}"""


LOWER, UPPER = "[%k, 0] [%r, %k] [1, 1]", "[0, %k] [%k, %r] [1, 1]"


def test_a_trailing_update_is_done_in_place():
    c = np.random.default_rng(0).integers(-3, 4, (24, 24))
    text = update(LOWER, UPPER, "[%k, %k] [%r, %r] [1, 1]")
    _, got, _ = compiled_run(text, {"c": c.copy(), "k": 5, "r": 18, "j": 0})
    c[5:23, 5:23] += c[5:23, :5] @ c[:5, 5:23]
    np.testing.assert_array_equal(got, c)


def test_even_rows_are_apart_from_odd_ones():
    c = np.random.default_rng(0).integers(-3, 4, (8, 4))
    even, odd = (f"[{first}, 0] [%r, %r] [2, 1]" for first in (0, 1))
    _, got, _ = compiled_run(update(even, even, odd), {"c": c.copy(), "k": 0, "r": 4, "j": 0})
    c[1::2] += c[::2] @ c[::2]
    np.testing.assert_array_equal(got, c)


@pytest.mark.parametrize("start", ["[%k, %j]", "[%j, %k]", "[%k, 1]"])
def test_parts_that_may_overlap_are_refused(start):
    module = api.parse_module(update(LOWER, UPPER, f"{start} [%r, %r] [1, 1]"))
    with pytest.raises(api.InputError, match="into the memory of one of its factors"):
        api.compile(module, "sve-compile")
