"""`linalg` and `tensor` ops against NumPy, also after `asc-generalize`; and planted faults."""

import math
from itertools import product

import numpy as np
import pytest

from xasc import api

RNG = np.random.default_rng(0)
both_ways = pytest.mark.parametrize("passes", ["", "asc-generalize"])


def run(signature, body, passes="", **arguments):
    module = api.parse_module(f"func.func @f{signature} {{\n{body}\n}}")
    return api.run(module, passes, arguments)


def result(signature, body, passes="", **arguments):
    outcome = run(signature, body, passes, **arguments)
    assert outcome.findings == []
    return outcome.outputs["result0"]


def generic(maps, kinds, x, y, body):
    """One input %a and one output %b, over the loops i and j, with the types `x` and `y`."""
    listed = ", ".join(f"affine_map<(i, j) -> ({each})>" for each in maps)
    iterators = ", ".join({"p": '"parallel"', "r": '"reduction"'}[kind] for kind in kinds)
    element = y.removesuffix(">").rpartition("x")[2].removeprefix("tensor<")
    text = f"""%r = linalg.generic {{indexing_maps = [{listed}], iterator_types = [{iterators}]}}
        ins(%x : {x}) outs(%y : {y}) {{
      ^bb0(%a: {element}, %b: {element}):
        {body}
        linalg.yield %c : {element}
      }} -> {y}
      return %r : {y}"""
    return f"(%x: {x}, %y: {y}) -> {y}", text


FUNCTIONS = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide},
    **{"max": np.maximum, "min": np.minimum, "powf": np.power, "abs": np.abs, "negf": np.negative},
    **{f.__name__: f for f in (np.exp, np.log, np.ceil, np.floor, np.sqrt, np.square, np.tanh)},
    **{"reciprocal": np.reciprocal, "round": np.rint},
    "rsqrt": np.frompyfunc(lambda x: x**-0.5, 1, 1),
    "erf": np.frompyfunc(math.erf, 1, 1),
}


@both_ways
@pytest.mark.parametrize("name", FUNCTIONS)
def test_named_lanewise_ops(name, passes):
    function, t = FUNCTIONS[name], "tensor<?x3xf32>"
    a, b = RNG.uniform(0.5, 3, (2, 4, 3))
    ins = f"%a, %b : {t}, {t}" if function.nin == 2 else f"%a : {t}"
    body = f"%r = linalg.{name} ins({ins}) outs(%b : {t}) -> {t}\nreturn %r : {t}"
    got = result(f"(%a: {t}, %b: {t}) -> {t}", body, passes, a=a, b=b)
    np.testing.assert_allclose(got, function(*(a, b)[: function.nin]).astype(float), atol=2e-5)


@both_ways
def test_transpose_broadcast_and_reduce_of_rank_three(passes):
    x = RNG.integers(9, size=(2, 3, 4))
    body = """%e = tensor.empty() : tensor<3x4x2xi32>
      %t = linalg.transpose ins(%x : tensor<2x3x4xi32>) outs(%e : tensor<3x4x2xi32>)
        permutation = [1, 2, 0]
      %one = arith.constant dense<1> : tensor<4xi32>
      %s = linalg.reduce { arith.addi } ins(%t : tensor<3x4x2xi32>) outs(%one : tensor<4xi32>)
        dimensions = [0, 2]
      %b = linalg.broadcast ins(%s : tensor<4xi32>) outs(%e : tensor<3x4x2xi32>) dimensions = [0, 2]
      %r = arith.subi %b, %t : tensor<3x4x2xi32>
      return %r : tensor<3x4x2xi32>"""
    got = result("(%x: tensor<2x3x4xi32>) -> tensor<3x4x2xi32>", body, passes, x=x)
    np.testing.assert_array_equal(got, 1 + x.sum((0, 1))[:, None] - x.transpose(1, 2, 0))


COMBINERS = {
    "arith.addi %a, %b": lambda a, b: a + b,
    "arith.maxui %b, %a": lambda a, b: max(a, b, key=lambda x: x % 2**32),
    "arith.minsi %a, %b": min,
    "arith.xori %a, %b": lambda a, b: a ^ b,
    "arith.subi %a, %b": lambda a, b: a - b,
    "arith.muli %a, %a": lambda a, b: a * a,
}
OUTPUT_MAPS = {
    "j, i": lambda i, j: (j, i),
    "i": lambda i, j: (i,),
    "j": lambda i, j: (j,),
    "": lambda i, j: (),
    "i, j floordiv 3": lambda i, j: (i, j // 3),
    "j mod 2, 1": lambda i, j: (j % 2, 1),
    "i + j": lambda i, j: (i + j,),
    "j floordiv 4, i, j mod 4": lambda i, j: (j // 4, i, j % 4),
    "i * 2, 6 - j": lambda i, j: (i * 2, 6 - j),
}


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("output", OUTPUT_MAPS)
def test_any_output_map_gives_what_the_loops_give(output, combiner):
    x, points = RNG.integers(-9, 9, (3, 7)), list(product(range(3), range(7)))
    place = OUTPUT_MAPS[output]
    y = RNG.integers(-9, 9, np.max([place(*point) for point in points], axis=0).astype(int) + 1)
    expected = np.array(y)
    for point in points:
        expected[place(*point)] = COMBINERS[combiner](x[point], expected[place(*point)])
    type_ = f"tensor<{'?x' * expected.ndim}i32>"
    kernel = generic(["i, j", output], "rr", "tensor<?x?xi32>", type_, f"%c = {combiner} : i32")
    np.testing.assert_array_equal(result(*kernel, x=x, y=y), expected)


@both_ways
def test_argmax_runs_in_order(passes):
    x = RNG.integers(5, size=(4, 9))
    body = """%low = arith.constant dense<0xFF800000> : tensor<4xf32>
      %none = arith.constant dense<-1> : tensor<4xindex>
      %r:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>,
          affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
          iterator_types = ["parallel", "reduction"]}
          ins(%x : tensor<4x?xf32>) outs(%low, %none : tensor<4xf32>, tensor<4xindex>) {
      ^bb0(%v: f32, %best: f32, %at: index):
        %j = linalg.index 1 : index
        %better = arith.cmpf ogt, %v, %best : f32
        %most = arith.select %better, %v, %best : f32
        %where = scf.if %better -> (index) { scf.yield %j : index } else { scf.yield %at : index }
        linalg.yield %most, %where : f32, index
      } -> (tensor<4xf32>, tensor<4xindex>)
      return %r#1 : tensor<4xindex>"""
    got = result("(%x: tensor<4x?xf32>) -> tensor<4xindex>", body, passes, x=x)
    np.testing.assert_array_equal(got, x.argmax(axis=1))


def rows(element, body):
    return generic(["i, j", "i"], "pr", f"tensor<?x?x{element}>", f"tensor<?x{element}>", body)


def test_a_sum_of_halves_is_rounded_once():
    kernel = rows("f16", "%c = arith.addf %a, %b : f16")
    assert result(*kernel, x=np.ones((1, 5000)), y=np.zeros(1)) == 5000


def test_a_maximum_puts_plus_zero_above_minus_zero_and_keeps_nan():
    x = np.array([[0.0, -0.0], [-0.0, -0.0], [np.nan, 1]])
    got = result(*rows("f32", "%c = arith.maximumf %a, %b : f32"), x=x, y=np.full(3, -1))
    assert list(map(str, got)) == ["0.0", "-0.0", "nan"]


@pytest.mark.parametrize("shape", [(0, 3), (2, 0)])
def test_loops_without_trips_keep_the_initial_values(shape):
    kernel = rows("f32", "%c = arith.addf %a, %b : f32")
    got = result(*kernel, x=np.ones(shape), y=np.full(shape[0], 7))
    assert got.tolist() == [7] * shape[0]


@both_ways
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("kind", ["memref<4x16xf16>", "memref<4x16xf16, #asc.ub>"])
def test_softmax_in_place(kind, axis, passes):
    x = RNG.normal(0, 4, (4, 16)).astype(np.float16).astype(float)
    body = f"linalg.softmax dimension({axis}) ins(%x : {kind}) outs(%x : {kind})\nreturn"
    got = run(f"(%x: {kind})", body, passes, x=x).outputs["x"]
    np.testing.assert_allclose(got, np.exp(x) / np.exp(x).sum(axis, keepdims=True), 6e-4, 1e-7)


@both_ways
def test_slices_and_reshapes_of_tensors(passes):
    body = """%e = tensor.expand_shape %x [[0, 1]] output_shape [%n, 4]
        : tensor<?xi32> into tensor<?x4xi32>
      %column = tensor.extract_slice %e[1, 3] [2, 1] [2, 1] : tensor<?x4xi32> to tensor<2xi32>
      %v = tensor.extract %x[%n] : tensor<?xi32>
      %s = tensor.splat %v : tensor<2x2xi32>
      %i = tensor.insert_slice %column into %s[1, 0] [1, 2] [1, 1]
        : tensor<2xi32> into tensor<2x2xi32>
      %c = tensor.collapse_shape %i [[0, 1]] : tensor<2x2xi32> into tensor<4xi32>
      %r = tensor.cast %c : tensor<4xi32> to tensor<?xi32>
      return %r : tensor<?xi32>"""
    got = result("(%x: tensor<?xi32>, %n: index) -> tensor<?xi32>", body, passes, x=range(20), n=5)
    assert got.tolist() == [5, 5, 7, 15]


def test_fp8_is_saved_as_float32():
    t = "tensor<3xf8E4M3FN>"
    body = f"%r = arith.truncf %x : tensor<3xf32> to {t}\nreturn %r : {t}"
    got = result(f"(%x: tensor<3xf32>) -> {t}", body, x=[17, 19, 440])
    assert (got.dtype, got.tolist()) == (np.float32, [16, 20, 448])


def only_finding(outcome):
    (finding,) = outcome.findings
    return finding.rule, finding.position.line, finding.message


@both_ways
def test_a_sum_into_an_empty_tensor_is_caught(passes):
    body = """%e = tensor.empty() : tensor<2xf32>
      %r = linalg.reduce { arith.addf } ins(%x : tensor<2x3xf32>) outs(%e : tensor<2xf32>)
        dimensions = [1]
      return %r : tensor<2xf32>"""
    rule, line, message = only_finding(
        run("(%x: tensor<2x3xf32>) -> tensor<2xf32>", body, passes, x=1)
    )
    assert (rule, line) == ("uninitialised", 3)
    assert "reads %e[0], which nothing has written, and that reaches result0[0]" in message


def test_padding_that_no_point_reaches_stays_undefined():
    kernel = generic(
        ["i, j", "i, j * 2"],
        "pp",
        "tensor<1x2xi32>",
        "tensor<1x3xi32>",
        "%c = arith.ori %a, %a : i32",
    )
    assert only_finding(run(*kernel, x=1))[0] == "uninitialised"
    assert result(*kernel, x=1, y=7).tolist() == [[1, 7, 1]]


def test_poison_that_a_select_discards_is_no_finding():
    body = """%zero = arith.constant 0 : i32
      %q = arith.divsi %b, %a : i32
      %is_zero = arith.cmpi eq, %a, %zero : i32
      %c = arith.select %is_zero, CHOICE, %q : i32"""
    kernel = generic(["i, j"] * 2, "pp", "tensor<1x2xi32>", "tensor<1x2xi32>", body)
    arguments = {"x": [[2, 0]], "y": 6}
    assert result(kernel[0], kernel[1].replace("CHOICE", "%zero"), **arguments).tolist() == [[3, 0]]
    rule, line, _ = only_finding(run(kernel[0], kernel[1].replace("CHOICE", "%q"), **arguments))
    assert (rule, line) == ("undefined", 6)


def test_extents_that_disagree_are_a_fault():
    outcome = run(*rows("f32", "%c = arith.addf %a, %b : f32"), x=np.ones((2, 3)), y=np.ones(3))
    message = "axis 0 of %x has extent 2, and axis 0 of %y has extent 3"
    assert only_finding(outcome) == ("shape-mismatch", 2, message)


def test_a_map_that_leaves_its_operand_is_a_fault():
    t = "tensor<?x?xf32>"
    kernel = generic(["i, j", "i, j floordiv 4"], "pr", t, t, "%c = arith.addf %a, %b : f32")
    message = "linalg.generic reaches index 2 on axis 1 of %y, whose extent is 2"
    outcome = run(*kernel, x=np.ones((1, 9)), y=np.ones((1, 2)))
    assert only_finding(outcome) == ("out-of-bounds", 2, message)


@both_ways
def test_a_gather_is_checked(passes):
    signature = "(%table: memref<3xf32>, %at: memref<2xindex>, %y: memref<2xf32>)"
    body = """linalg.map ins(%at : memref<2xindex>) outs(%y : memref<2xf32>) (%i: index, %o: f32) {
        %v = memref.load %table[%i] : memref<3xf32>
        linalg.yield %v : f32
      }
      return"""
    assert run(signature, body, passes, table=[4, 5, 6], at=[2, 0]).outputs["y"].tolist() == [6, 4]
    assert only_finding(run(signature, body, passes, table=1, at=[2, 3]))[:2] == (
        "out-of-bounds",
        3,
    )


def test_too_many_points_are_refused():
    t = "tensor<?xf32>"
    kernel = generic(["j", "i"], "pr", t, t, "%c = arith.addf %a, %b : f32")
    with pytest.raises(api.InputError, match=r":2:1: error: the loops have 100,000,000 points"):
        run(*kernel, x=np.ones(10**4), y=np.ones(10**4))
