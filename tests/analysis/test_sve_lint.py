"""Each rule for the A64FX, on a planted fault and on code that is like it but fine."""

import pytest
from sve_tiles import VEC, function, tile

from support import EXAMPLES
from xasc import api


def findings(body):
    return api.lint(api.parse_module(function(body))).findings


def rules(body):
    return [each.rule for each in findings(body)]


def stream(work, stop="%n"):
    """A loop that loads %x, and carries %sum on as %next."""
    return f"""%r = scf.for %at = %c0 to {stop} step %c64 iter_args(%sum = %zero) -> ({VEC}) {{
%x = sve.ld1 %all, %a + %at : {VEC}
{work}
scf.yield %next : {VEC}
}}
sve.st1 %all, %c + %c0, %r"""


ADD = f"%next = sve.add %all, %sum, %x : {VEC}"
STORE = f"sve.st1 %all, %b + %at, %y\n%next = sve.reinterpret %sum : {VEC}"


@pytest.mark.parametrize(("shape", "share"), [((5, 2), "(56%)"), ((4, 4), "(89%)")])
def test_a_small_tile_waits_for_its_sums(shape, share):
    (found,) = findings(tile(*shape))
    assert found.rule == "few-accumulators"
    assert share in found.message
    assert "18 sums" in found.message


@pytest.mark.parametrize("shape", [(9, 2), (5, 4), (6, 4), (14, 2)])
def test_a_good_tile_is_clean(shape):
    assert rules(tile(*shape)) == []


def test_a_single_sum_waits_unless_it_is_short_or_has_other_work():
    assert rules(stream(ADD)) == ["few-accumulators"]
    assert rules("%few = arith.constant 256 : index\n" + stream(ADD, "%few")) == []
    busy = f"%e = sve.function exp %all, %x : {VEC}\n%next = sve.add %all, %sum, %e : {VEC}"
    assert rules(stream(busy)) == []


def test_the_narrow_copy_of_a_wide_loop_is_its_edge():
    def guarded(body):
        return f"scf.if %is {{\n{body}\n}}"

    test = "%is = arith.cmpi slt, %c4, %n : index\n"
    module = api.parse_module(function(test + guarded(tile(6, 4)) + guarded(tile(2, 4))))
    assert [each.rule for each in api.lint(module).findings] == ["few-accumulators"]
    wide, narrow = (op for op in module.walk() if op.name == "scf.for")
    narrow.location = wide.location
    assert api.lint(module).findings == []


@pytest.mark.parametrize(
    ("work", "advice"),
    [
        ("sve.div %all, %x, %zero", "reciprocal once, before the loop"),
        ("sve.div %all, %zero, %x", "sve.function reciprocal"),
        ("sve.sqrt %all, %x", "sve.function sqrt"),
    ],
)
def test_divides_and_roots(work, advice):
    body = stream(f"%y = {work} : {VEC}\n{STORE}")
    (found,) = findings(body)
    assert found.rule == "hot-divide"
    assert "98 cycles" in found.message
    assert advice in found.message
    assert function(body).splitlines()[found.position.line - 1].startswith("%y = ")


def test_a_divide_that_is_the_same_in_each_trip_or_beside_the_hot_loop_is_fine():
    assert rules(stream(f"%y = sve.div %all, %zero, %zero : {VEC}\n{STORE}")) == []
    after = f"%y = sve.sqrt %all, %r0_0 : {VEC}\nsve.st1 %all, %b + %c0, %y"
    assert rules(f"scf.for %i = %c0 to %n step %c1 {{\n{tile(6, 4)}\n{after}\n}}") == []


def test_a_conversion_is_a_fault_only_among_a_products_multiply_adds():
    (found,) = findings(tile(6, 4, widens=True))
    assert found.rule == "hot-conversion"
    assert "take 4 of the vector pipes' slots for every 24" in found.message
    assert rules(stream(f"%y = sve.cvt %all, %x : !sve.vec<f16>\n{STORE}")) == []


def test_a_tile_that_needs_33_registers():
    (found,) = findings(tile(7, 4))
    assert found.rule == "register-pressure"
    assert found.message.startswith("33 vectors")


def test_more_predicates_than_registers():
    def masked(count):
        masks = [f"%p{at} = sve.whilelt b32 %at, %n" for at in range(count)]
        stores = [f"sve.st1 %p{at}, %b + %at, %x" for at in range(count)]
        return stream("\n".join([*masks, *stores, f"%next = sve.reinterpret %sum : {VEC}"]))

    assert rules(masked(16)) == ["mask-pressure"]  # With %all.
    assert rules(masked(15)) == []


def test_ascends_rules_keep_out():
    """The sum of these buffers would not fit UB, and the loop is no Hardware Loop."""
    assert rules("%scratch = memref.alloc() : memref<9999999xf32>\n" + tile(6, 4)) == []


@pytest.mark.parametrize("name", ["matmul", "rms_norm"])
def test_compiled_examples_are_clean(name):
    assert api.lint(EXAMPLES / f"{name}.mlir", "sve-compile").findings == []


@pytest.mark.parametrize(
    ("work", "source", "rule"),
    [
        ("math.exp %x", "%i", "scalar-call"),
        ("arith.divf %x, %x", "%i", "hot-divide"),
        ("math.exp %x", "%before", None),
        ("arith.divf %x, %x", "%before", None),
        ("math.exp %nought", "%i", None),
    ],
)
def test_a_scalar_loop_should_be_a_generic_unless_it_is_a_recurrence(work, source, rule):
    found = findings(f"""scf.for %i = %c1 to %n step %c1 {{
%before = arith.subi %i, %c1 : index
%x = memref.load %a[{source}] : memref<65536xf32>
%y = {work} : f32
memref.store %y, %a[%i] : memref<65536xf32>
}}""")
    assert [each.rule for each in found] == ([rule] if rule else [])
    assert all("linalg.generic" in each.message for each in found)


def test_a_recurrence_is_not_told_to_split():
    work = f"%t = sve.add %all, %sum, %x : {VEC}\n%next = sve.sub %all, %t, %sum : {VEC}"
    assert rules(stream(work)) == ["serial-recurrence"]


def test_the_advice_for_a_compiled_loop_names_an_option():
    module = api.parse_module("""
func.func @f(%x: memref<?xf32>, %y: memref<?xf32>, %s: memref<f32>) {
  linalg.div ins(%x, %y : memref<?xf32>, memref<?xf32>) outs(%y : memref<?xf32>)
  linalg.reduce { arith.addf } ins(%x : memref<?xf32>) outs(%s : memref<f32>) dimensions = [0]
  return
}""")
    found = api.lint(module, "sve-set-chip,asc-generalize,sve-tile,sve-vectorize{interleave=1}")
    divide, wait = (each.message for each in found.findings)
    assert "`divide_by_reciprocal=true`" in divide
    assert "`interleave`" in wait
    assert "accumulator" not in wait
