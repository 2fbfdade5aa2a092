import math

import numpy as np
import pytest

from xasc import api


def run(signature, body, **arguments):
    return api.run(api.parse_module(f"func.func @f{signature} {{\n{body}\n}}"), arguments=arguments)


def binary(op, type_, a, b, result=None):
    result = result or type_
    body = f"%r = {op} %a, %b : {type_}\nfunc.return %r : {result}"
    return run(f"(%a: {type_}, %b: {type_}) -> {result}", body, a=a, b=b)


@pytest.mark.parametrize(
    ("op", "a", "b", "expected"),
    [
        ("addi", 127, 1, -128),
        ("muli", 16, 17, 16),
        ("divsi", -7, 2, -3),
        ("remsi", -7, 2, -1),
        ("floordivsi", -7, 2, -4),
        ("ceildivsi", -7, 2, -3),
        ("ceildivsi", 7, 2, 4),
        ("divui", -7, 2, 124),
        ("remui", -7, 2, 1),
        ("ceildivui", -7, 2, 125),
        ("shrsi", -8, 1, -4),
        ("shrui", -8, 1, 124),
        ("shli", 65, 1, -126),
        ("minui", -1, 1, 1),
        ("maxsi", -1, 1, 1),
        ("xori", 5, 3, 6),
    ],
)
def test_integers(op, a, b, expected):
    assert binary(f"arith.{op}", "i8", a, b).outputs["result0"] == expected


@pytest.mark.parametrize(
    ("op", "type_", "a", "b", "expected"),
    [
        ("cmpi slt,", "i8", -1, 1, True),
        ("cmpi ult,", "i8", -1, 1, False),
        ("cmpi ne,", "index", 1, 1, False),
        ("cmpf one,", "f32", math.nan, 1, False),
        ("cmpf une,", "f32", math.nan, 1, True),
        ("cmpf ult,", "f32", 2, 1, False),
        ("cmpf ord,", "f32", 2, 1, True),
        ("cmpf uno,", "f32", 2, 1, False),
    ],
)
def test_comparisons(op, type_, a, b, expected):
    assert binary(f"arith.{op}", type_, a, b, "i1").outputs["result0"] == expected


@pytest.mark.parametrize(
    ("op", "a", "b", "expected"),
    [
        ("arith.addf", 2048, 1, 2048),
        ("arith.divf", 1, 0, math.inf),
        ("arith.maximumf", math.nan, 1, math.nan),
        ("arith.maxnumf", math.nan, 1, 1),
        ("math.powf", 2, 10, 1024),
        ("math.powf", -math.inf, 0.5, math.inf),
    ],
)
def test_floats(op, a, b, expected):
    np.testing.assert_equal(binary(op, "f16", a, b).outputs["result0"], np.float16(expected))


@pytest.mark.parametrize(
    ("op", "source", "result", "value", "expected"),
    [
        ("arith.extui %a : i8 to", "i8", "i32", -1, 255),
        ("arith.extsi %a : i1 to", "i1", "i32", 1, -1),
        ("arith.trunci %a : i32 to", "i32", "i8", 384, -128),
        ("arith.fptosi %a : f32 to", "f32", "i32", -2.75, -2),
        ("arith.fptoui %a : f32 to", "f32", "i8", 200, -56),
        ("arith.uitofp %a : i8 to", "i8", "f32", -1, 255),
        ("arith.truncf %a : f32 to", "f32", "bf16", 257, 256),
        ("arith.bitcast %a : f32 to", "f32", "i32", 1, 0x3F800000),
        ("math.erf %a :", "f64", "f64", 0.5, math.erf(0.5)),
        ("math.round %a :", "f32", "f32", -2.5, -3),
        ("math.rsqrt %a :", "f32", "f32", 4, 0.5),
        ("math.absf %a :", "f32", "f32", -4, 4),
    ],
)
def test_unary(op, source, result, value, expected):
    body = f"%r = {op} {result}\nfunc.return %r : {result}"
    assert run(f"(%a: {source}) -> {result}", body, a=value).outputs["result0"] == expected


@pytest.mark.parametrize(("op", "b"), [("divui", 0), ("remsi", 0), ("shli", 8)])
def test_undefined_results_are_findings(op, b):
    assert [each.rule for each in binary(f"arith.{op}", "i8", 1, b).findings] == ["undefined"]


def test_views_calls_and_control_flow():
    module = api.parse_module("""
    func.func private @halvings(%start: i32) -> i32 {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %last, %steps = scf.while (%x = %start, %n = %zero) : (i32, i32) -> (i32, i32) {
        %more = arith.cmpi sgt, %x, %one : i32
        scf.condition(%more) %x, %n : i32, i32
      } do {
      ^bb0(%x: i32, %n: i32):
        %half = arith.shrsi %x, %one : i32
        %next = arith.addi %n, %one : i32
        scf.yield %half, %next : i32, i32
      }
      func.return %steps : i32
    }
    func.func @main(%a: memref<3x?xi32>) -> memref<?xi32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.dim %a, %c1 : memref<3x?xi32>
      %row = memref.subview %a[2, 0] [1, %n] [1, 1]
        : memref<3x?xi32> to memref<?xi32, strided<[1], offset: ?>>
      %out = memref.alloc(%n) : memref<?xi32>
      "memref.copy"(%row, %out) : (memref<?xi32, strided<[1], offset: ?>>, memref<?xi32>) -> ()
      scf.for %i = %c0 to %n step %c1 {
        %x = memref.load %out[%i] : memref<?xi32>
        %log = func.call @halvings(%x) : (i32) -> i32
        memref.store %log, %out[%i] : memref<?xi32>
      }
      func.return %out : memref<?xi32>
    }""")
    result = api.run(module, arguments={"a": 2 ** np.arange(12).reshape(3, 4)})
    assert result.outputs["result0"].tolist() == [8, 9, 10, 11]


@pytest.mark.parametrize(
    ("use", "words"),
    [
        ("%r = arith.addi %x, %i : index", "reaches result0"),
        ("%r = memref.load %a[%x] : memref<4xindex>", "it steers memref.load on line 3"),
        ("%never = arith.cmpi ne, %i, %i : index\n%r = arith.select %never, %x, %i : index", None),
    ],
)
def test_scalar_poison(use, words):
    body = f"%x = memref.load %a[%i] : memref<4xindex>\n{use}\nfunc.return %r : index"
    found = run("(%a: memref<4xindex>, %i: index) -> index", body, i=1).findings
    assert [(each.position.line, words in each.message) for each in found] == (
        [(2, True)] if words else []
    )


def test_scalar_access_out_of_bounds():
    body = "%x = memref.load %a[%i] : memref<4xf32>\nfunc.return"
    assert [each.rule for each in run("(%a: memref<4xf32>, %i: index)", body, i=-1).findings] == [
        "out-of-bounds"
    ]


def test_returning_an_unwritten_buffer():
    body = "%b = memref.alloc() : memref<4xi32>\nfunc.return %b : memref<4xi32>"
    (finding,) = run("() -> memref<4xi32>", body).findings
    assert (finding.rule, finding.position.line) == ("uninitialised", 3)


def test_an_argument_may_not_hide_a_result():
    with pytest.raises(api.InputError, match="rename %result0"):
        run("(%result0: memref<1xi32>, %a: i32) -> i32", "func.return %a : i32", a=1)


def test_an_op_without_semantics_is_named():
    with pytest.raises(
        api.InputError, match=r":2:1: error: the interpreter can't run vector\.broadcast"
    ):
        run("(%x: f32)", "%t = vector.broadcast %x : f32 to vector<4xf32>\nfunc.return", x=1)


def test_a_name_that_is_only_a_suffix_survives_copying():
    body = "%_1 = arith.addi %_0, %_0 : i32\nfunc.return %_1 : i32"
    assert run("(%_0: i32) -> i32", body, _0=4).outputs["result0"] == 8
