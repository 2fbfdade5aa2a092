"""What shares the launch of a product, against NumPy, and the remarks on what does not."""

import numpy as np
import pytest

from support import EXAMPLES, ops_named
from xasc import api

HEAD = """
!h = tensor<?x?xf16>
!f = tensor<?x?xf32>
func.func @f(%a: !h, %b: !h, %bias: tensor<?xf32>, %s: tensor<f32>) -> (RESULTS) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %a, %c0 : !h
  %n = tensor.dim %b, %c1 : !h
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m, %n] : !f
  %biases = linalg.broadcast ins(%bias : tensor<?xf32>) outs(%zeros : !f) dimensions = [0]
  %scales = linalg.broadcast ins(%s : tensor<f32>) outs(%zeros : !f) dimensions = [0, 1]
"""
UP_TO_MIXED = "asc-generalize,asc-expand-math,asc-fuse,asc-tile-mixed"
FROM_ZEROS = "%c = linalg.matmul ins(%a, %b : !h, !h) outs(%zeros : !f) -> !f\n"
FROM_BIAS = FROM_ZEROS.replace("%zeros", "%biases")
TANH = "%y = math.tanh %c : !f\n"


def halves(*shape):
    return (np.random.default_rng(shape).integers(-4, 5, shape) / 8).astype(np.float16)


def kernel(body, *results):
    types = ", ".join(["!f"] * len(results))
    return f"{HEAD.replace('RESULTS', types)}{body}return {', '.join(results)} : {types}\n}}"


def outcome(text, arguments, pipeline="asc-compile"):
    """The results, the number of launches, and the remarks of `asc-tile-mixed`."""
    compiled = api.compile(api.parse_module(text), pipeline)
    run = api.run(compiled.module, "", arguments)
    assert run.findings == []
    remarks = [each for each in map(str, compiled.remarks) if "asc-tile-mixed" in each]
    return run.outputs, len(ops_named(compiled.module, "asc.launch")), remarks


def product_outcome(body, expected, pipeline=UP_TO_MIXED):
    a, b, bias = halves(37, 20), halves(20, 70), halves(70).astype(np.float32)
    arguments = {"a": a, "b": b, "bias": bias, "s": np.array(0.75, np.float32)}
    wanted = expected(a.astype(float) @ b, bias)
    outputs, launches, remarks = outcome(kernel(body, *wanted), arguments, pipeline)
    for position, want in enumerate(wanted.values()):
        np.testing.assert_allclose(outputs[f"result{position}"], want, atol=1e-5)
    return launches, remarks


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (FROM_ZEROS + "%y = arith.mulf %c, %scales : !f\n", lambda c, _: {"%y": 0.75 * c}),
        (FROM_BIAS, lambda c, bias: {"%c": c + bias}),
        (FROM_BIAS + TANH, lambda c, bias: {"%y": np.tanh(c + bias), "%c": c + bias}),
    ],
    ids=["one scale", "bias", "bias and both results"],
)
def test_a_product_and_its_neighbours_take_one_launch(body, expected):
    assert product_outcome(body, expected, "asc-compile") == (1, [])


def test_a_result_that_is_returned_and_also_read_through_gm():
    body = (
        FROM_ZEROS
        + TANH
        + "%w = tensor.extract_slice %c[1, 0] [9, %n] [1, 1] : !f to tensor<9x?xf32>\n"
    )
    body += "%v = tensor.cast %w : tensor<9x?xf32> to !f\n%z = arith.negf %v : !f\n"
    _, (remark,) = product_outcome(body, lambda c, _: {"%c": c, "%y": np.tanh(c), "%z": -c[1:10]})
    assert "this reads %c through GM: tensor.extract_slice on line 15 can't be taken" in remark


def test_a_bias_that_others_need_stays_apart():
    _, (remark,) = product_outcome(
        FROM_BIAS + TANH, lambda c, bias: {"%y": np.tanh(c + bias), "%biases": 0 * c + bias}
    )
    assert "%biases goes through GM to linalg.matmul on line 13" in remark
    assert "needs it too" in remark


def test_remarks_name_the_ops_of_the_source_and_not_what_passes_made_of_them():
    text = kernel(FROM_BIAS + TANH + "%w = math.absf %biases : !f\n", "%y", "%w")
    (remark,) = api.compile(api.parse_module(text), "asc-generalize,asc-tile-mixed").remarks
    assert remark.message.endswith("math.absf on line 15 needs it too")


def test_a_bias_is_read_before_its_memory_is_overwritten():
    text = kernel("memref.store %zero, %memory[%c1] : memref<?xf32>\n" + FROM_BIAS + TANH, "%y")
    text = text.replace("%bias: tensor<?xf32>", "%memory: memref<?xf32>").replace(
        "  %biases =",
        "%bias = bufferization.to_tensor %memory restrict : memref<?xf32> to tensor<?xf32>"
        "\n%biases =",
    )
    a, b, bias = halves(5, 20), halves(20, 9), np.ones(9, np.float32)
    arguments = {"a": a, "b": b, "memory": bias.copy(), "s": np.array(0, np.float32)}
    outputs, _, (remark,) = outcome(text, arguments, UP_TO_MIXED)
    np.testing.assert_allclose(outputs["result0"], np.tanh(a.astype(float) @ b + 1), atol=1e-5)
    assert "memref.store on line 14 may overwrite what it is made from" in remark


@pytest.mark.parametrize(
    ("op", "a", "b"), [("matmul", (1, 40), (40, 300)), ("matvec", (300, 40), (40,))]
)
def test_a_product_with_a_vector_keeps_its_epilogue(op, a, b):
    a, b = halves(*a), halves(*b)
    want = np.tanh(a.astype(float) @ b)
    left, right, result = ("x".join(map(str, each.shape)) for each in (a, b, want))
    text = f"""!a = tensor<{left}xf16>  !b = tensor<{right}xf16>  !f = tensor<{result}xf32>
    func.func @f(%a: !a, %b: !b) -> !f {{
      %zeros = arith.constant dense<0.0> : !f
      %c = linalg.{op} ins(%a, %b : !a, !b) outs(%zeros : !f) -> !f
      {TANH} return %y : !f
    }}"""
    outputs, launches, remarks = outcome(text, {"a": a, "b": b})
    np.testing.assert_allclose(outputs["result0"], want, atol=1e-5)
    assert (launches, remarks) == (1, [])


def attention(*changes):
    text = (EXAMPLES / "flash_attention.mlir").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return text


def attention_outcome(text, rows, factor, **more):
    q, k, v = halves(1, 2, rows, 24), halves(1, 2, 140, 24), halves(1, 2, 140, 24)[..., ::-1]
    outputs, launches, remarks = outcome(text, {"q": q, "k": k, "v": v, "scale": 0.5} | more)
    p = np.exp(0.5 * factor * (q.astype(float) @ k.swapaxes(2, 3)))
    np.testing.assert_allclose(outputs["result0"], p @ v / p.sum(3, keepdims=True), atol=1e-3)
    np.testing.assert_allclose(outputs["result1"], np.log(p.sum(3)), atol=1e-4)
    return launches, remarks


def test_a_slope_for_each_head_and_scaled_queries_share_the_launch():
    text = attention(
        ("%scale: f32", "%scale: f32, %slope: tensor<?xf32>"),
        ("%m, %z, %total =", "%twice = arith.addf %q, %q : !half\n%m, %z, %total ="),
        ("ins(%q, %keys", "ins(%twice, %keys"),
        ("%s = linalg.contract", "%raw = linalg.contract"),
        (
            "%top =",
            "%slopes = linalg.broadcast ins(%slope : tensor<?xf32>) outs(%none : !tile)"
            " dimensions = [0, 2, 3]\n%s = arith.mulf %raw, %slopes : !tile\n%top =",
        ),
    )
    slope = np.array([0.5, -2], np.float32)
    assert attention_outcome(text, 33, 2 * slope[:, None, None], slope=slope) == (1, [])


def test_keys_that_are_scaled_before_the_loop_get_a_remark():
    text = attention(
        ("%m, %z, %total =", "%twice = arith.addf %k, %k : !half\n%m, %z, %total ="),
        ("extract_slice %k[", "extract_slice %twice["),
    )
    (remark,) = api.compile(api.parse_module(text), UP_TO_MIXED).remarks
    assert "%twice goes through GM to scf.for on line 31: tensor.extract_slice" in str(remark)


def test_a_static_single_query_takes_one_launch():
    text = attention(
        ("!tile = tensor<?x?x?x?", "!one = tensor<?x?x1x?xf16>\n!tile = tensor<?x?x1x?"),
        ("!row = tensor<?x?x?", "!row = tensor<?x?x1"),
        ("x?xi1>", "x1xi1>"),
        (", %s1", ""),
        ("%q: !half", "%q: !one"),
        ("-> (!half", "-> (!one"),
        ("%keys : !half,", "%keys : !one,"),
        *((f"%q, %c{axis} : !half", f"%q, %c{axis} : !one") for axis in range(4)),
    )
    head, rest = text.split("%p =")
    text = f"{head}%p ={rest.replace('!half', '!one').replace('!one, !one', '!one, !half')}"
    assert attention_outcome(text, 1, 1) == (1, [])
