"""Loops that carry tensors of run-time shapes, and updates that may or may not be in place."""

import pytest

from support import assert_equivalent, ops_named
from xasc import api
from xasc.dialects.diagnostics import InputError

HEAD = """!f = tensor<?x?xf32>
!h = tensor<?x?xf16>
func.func @f(%x: !f, %y: !f, %a: !h, %b: !h, %t: index) -> (!f, !f) {
%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c16 = arith.constant 16 : index
%m = tensor.dim %x, %c0 : !f  %n = tensor.dim %x, %c1 : !f  %k = tensor.dim %a, %c1 : !h
"""
TO_TILES = (
    "asc-generalize,asc-fuse,asc-bufferize{carried=false},asc-tile-mixed,asc-bufferize,"
    "asc-tile-matmul,asc-tile,asc-sink-loops,asc-vectorize,asc-insert-sync,asc-insert-barriers"
)
SHAPES = {"x": [20, 24], "y": [20, 24], "a": [20, 24], "b": [24, 24]}


def kernel(body):
    return api.parse_module(f"{HEAD}{body} }}")


def loop(body):
    return kernel(f"""
%r:2 = scf.for %i = %c0 to %t step %c1 iter_args(%p = %x, %q = %y) -> (!f, !f) {{
{body} }}
return %r#0, %r#1 : !f, !f""")


def assert_right(module, trips=(2,), pipeline=TO_TILES):
    assert_equivalent(module, pipeline, {"t": trips}, shapes=SHAPES)


def test_a_product_tiled_along_m_n_and_k_is_updated_in_place():
    part = "affine.min affine_map<(i)[n] -> (n - i, 16)>"
    module = kernel(f"""%r = scf.for %i = %c0 to %m step %c16 iter_args(%u = %x) -> (!f) {{
%s = scf.for %j = %c0 to %n step %c16 iter_args(%v = %u) -> (!f) {{
%z = scf.for %l = %c0 to %k step %c16 iter_args(%w = %v) -> (!f) {{
%mi = {part}(%i)[%m]  %nj = {part}(%j)[%n]  %kl = {part}(%l)[%k]
%at = tensor.extract_slice %a[%i, %l] [%mi, %kl] [1, 1] : !h to !h
%bt = tensor.extract_slice %b[%l, %j] [%kl, %nj] [1, 1] : !h to !h
%old = tensor.extract_slice %w[%i, %j] [%mi, %nj] [1, 1] : !f to !f
%new = linalg.matmul ins(%at, %bt : !h, !h) outs(%old : !f) -> !f
%all = tensor.insert_slice %new into %w[%i, %j] [%mi, %nj] [1, 1] : !f into !f
scf.yield %all : !f }}
scf.yield %z : !f }}
scf.yield %s : !f }}
return %r, %y : !f, !f""")
    assert_right(module)
    bufferized = api.compile(module, "asc-generalize,asc-bufferize").module
    assert len(ops_named(bufferized, "memref.alloc")) == 1


def test_tensors_whose_shapes_must_agree_may_change_places():
    module = loop("""%ph = arith.truncf %p : !f to !h
%s = linalg.matmul ins(%ph, %b : !h, !h) outs(%x : !f) -> !f
%new = arith.addf %s, %q : !f
scf.yield %new, %p : !f, !f""")
    assert_right(module, [0, 1, 2])


@pytest.mark.parametrize(
    "body",
    [
        "scf.yield %q, %p : !f, !f",
        # %p keeps its shape only for as long as %q does.
        """%less = tensor.extract_slice %q[0, 0] [%i, %n] [1, 1] : !f to !f
%same = arith.addf %q, %q : !f
%both = arith.addf %x, %y : !f
scf.yield %same, %less : !f, !f""",
    ],
    ids=["swapped", "shrinking"],
)
def test_a_shape_that_may_change_is_refused(body):
    with pytest.raises(InputError, match="the shape of %p may change"):
        api.compile(loop(body), "asc-compile")


TOP = "%top = tensor.extract_slice %p[0, 0] [%c16, %n] [1, 1] : !f to !f\n"
LOWER = "%all = tensor.insert_slice %new into %p[3, 0] [%c16, %n] [1, 1] : !f into !f\n"
END = "scf.yield %all, %q : !f, !f"


@pytest.mark.parametrize(
    "body",
    [
        TOP + LOWER.replace("%new", "%top") + END,
        f"""{TOP}%th = arith.truncf %top : !f to !h
%new = linalg.matmul ins(%th, %b : !h, !h) outs(%top : !f) -> !f\n{LOWER}{END}""",
        f"""{TOP}%new = arith.addf %top, %top : !f\n{LOWER}
%kept = tensor.insert_slice %top into %q[1, 0] [%c16, %n] [1, 1] : !f into !f
scf.yield %all, %kept : !f, !f""",
    ],
    ids=["slice", "product", "read later"],
)
def test_an_insertion_may_overlap_what_it_reads(body):
    assert_right(loop(body))


def rows_loop(read, write, height=1):
    """Trip i of 8 doubles some rows of the carried tensor, and puts them back."""
    index, part = "affine.apply affine_map<(i) -> ({})>(%i)", f"tensor<{height}x?xf32>"
    return kernel(f"""%c8 = arith.constant 8 : index
%r = scf.for %i = %c0 to %c8 step %c1 iter_args(%p = %x) -> (!f) {{
%from = {index.format(read)}  %to = {index.format(write)}
%old = tensor.extract_slice %p[%from, 0] [{height}, %n] [1, 1] : !f to {part}
%new = arith.addf %old, %old : {part}
%all = tensor.insert_slice %new into %p[%to, 0] [{height}, %n] [1, 1] : {part} into !f
scf.yield %all : !f }}
return %r, %y : !f, !f""")


@pytest.mark.parametrize(
    ("read", "write", "height", "is_independent"),
    [
        ("i * 2", "i * 2", 2, True),
        ("i * 2 + 1", "i * 2", 1, True),
        ("i + 8", "7 - i", 1, True),
        ("i", "i", 2, False),
        ("i", "i + 1", 1, False),
        ("i + 1", "i", 1, False),
        ("i + 8", "i mod 7", 1, False),
    ],
)
def test_trips_are_independent_if_they_keep_to_their_slices(read, write, height, is_independent):
    module = api.compile(rows_loop(read, write, height), "asc-generalize,asc-bufferize").module
    (loop,) = ops_named(module, "scf.for")
    assert ("asc.independent" in loop.attributes) == is_independent


def test_independent_trips_share_one_launch():
    module = rows_loop("i * 2", "i * 2", 2)
    assert_right(module, pipeline="asc-compile")
    launches = ops_named(api.compile(module, TO_TILES).module, "asc.launch")
    assert all(launch.parent_op().name == "func.func" for launch in launches)
