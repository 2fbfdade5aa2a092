"""Arguments with a leading dimension, an increment or an offset."""

import subprocess

import numpy as np
import pytest
from sve_harness import STRICT, assert_engines_agree, needs_qemu

from xasc import api
from xasc.lowering.sve import toolchain
from xasc.lowering.sve.c_target import sve_c

ROWS, COLUMNS = "strided<[?, 1]>", "strided<[1, ?], offset: ?>"


def matmul(*layouts, name="gemm"):
    a, b, c = (f"memref<?x?xf64, {each}>" for each in layouts)
    return f"""func.func @{name}(%a: {a}, %b: {b}, %c: {c}) {{
      linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})
      return
    }}"""


def add(type_):
    return f"""func.func @add(%x: {type_}, %y: {type_}) {{
      linalg.add ins(%x, %y : {type_}, {type_}) outs(%y : {type_})
      return
    }}"""


def compiled(text, pipeline="sve-compile"):
    return api.compile(api.parse_module(text), pipeline).module


MAIN = """
#include <stdio.h>
static double A[400], B[400], C[400];
static float X[400], Y[400];
int main(void)
{
    for (int i = 0; i < 400; ++i) A[i] = X[i] = i % 7, B[i] = i % 11, C[i] = Y[i] = i % 5;
    int statuses[] = {
        gemm(A + 2, B + 1, C, 9, 5, 5, 19, 9, 19, 8, 6, 23),
        add(X + 110, Y, 37, 37, -3, 2),
        add(X, Y, 37, 37, 1 << 28, 1),
    };
    for (int i = 0; i < 400; ++i) printf("%g %g\\n", C[i], Y[i]);
    fprintf(stderr, "%d %d %d", statuses[0], statuses[1], statuses[2]);
}"""


@needs_qemu
def test_c_passes_submatrices_and_increments(tmp_path):
    text = matmul(ROWS, COLUMNS, "strided<[?, 1], offset: 3>") + add("memref<?xf32, strided<[?]>>")
    source = sve_c(compiled(text))
    toolchain.compile_to_program(source + MAIN, program := tmp_path / "blas", STRICT)
    done = subprocess.run(
        toolchain.emulator_command(program), capture_output=True, text=True, check=True
    )
    a, b, c, y = (np.arange(400.0) % each for each in (7, 11, 5, 5))
    left, right = a[2:][: 9 * 8].reshape(9, 8)[:, :5], b[1:][: 19 * 6].reshape(19, 6)[:, :5].T
    c[3:][: 9 * 23].reshape(9, 23)[:, :19] += left @ right
    y[:74:2] += a[110::-3]
    np.testing.assert_array_equal(np.loadtxt(done.stdout.splitlines()), np.stack([c, y], 1))
    *passed, refused = done.stderr.split()
    assert passed == ["0", "0"]
    assert f"{refused}: x_stride0 puts lanes more than 143165576 elements apart" in source


@pytest.mark.parametrize(
    "layouts", [(COLUMNS,) * 3, ("strided<[?, ?]>", "strided<[64, 2], offset: 5>", ROWS)]
)
def test_products_agree_with_numpy(layouts):
    a, b, c = (np.arange(m * n).reshape(m, n) % 7.0 for m, n in ((9, 3), (3, 10), (9, 10)))
    outputs = api.run(compiled(matmul(*layouts)), "", {"a": a, "b": b, "c": c}).outputs
    np.testing.assert_array_equal(outputs["c"], c + a @ b)


def test_a_product_with_no_stride_of_one_says_what_it_lacks():
    module = api.parse_module(matmul("strided<[?, ?]>", ROWS, ROWS))
    (remark,) = api.compile(module, "sve-set-chip,sve-lower-matmul").remarks
    assert "%a are dense; if one of its strides is 1, write that for the ?" in str(remark)


@needs_qemu
def test_scalar_accesses_follow_the_strides_in_both_engines():
    type_ = "memref<?x3xf32, strided<[1, ?], offset: 2>>"
    module = api.parse_module(f"""func.func @f(%x: {type_}, %i: index, %j: index) -> f32 {{
      %old = memref.load %x[%i, %j] : {type_}
      memref.store %old, %x[%j, %i] : {type_}
      return %old : f32
    }}""")
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    assert assert_engines_agree(module, {"x": x, "i": 1, "j": 2})["result0"] == x[1, 2]


def test_the_interpreter_leaves_gaps_that_code_must_not_read():
    type_ = f"memref<2x4xf32, {ROWS}>"
    text = f"""module attributes {{sve.chip = "a64fx"}} {{
      func.func @second_row(%x: {type_}) -> f32 {{
        %c4 = arith.constant 4 : index
        %ld = sve.stride %x axis 0 : {type_}
        %bytes = arith.muli %ld, %c4 : index
        %all = sve.ptrue b32
        %v = sve.ld1r %x + %bytes : !sve.vec<f32>
        %first = sve.reduce max %all, %v : f32
        return %first : f32
      }}
    }}"""
    given = {"x": np.arange(8, dtype=np.float32).reshape(2, 4)}
    assert api.run(api.parse_module(text), "", given).outputs["result0"] == 4
    as_dense = api.parse_module(text.replace("muli %ld", "muli %c4"))
    assert [each.rule for each in api.run(as_dense, "", given).findings] == ["uninitialised"]
    with pytest.raises(api.InputError, match=r"%x must be an argument with \? as stride 1"):
        api.parse_module(text.replace("axis 0", "axis 1"))


def test_the_comment_says_where_elements_lie():
    source = sve_c(compiled(add("memref<3x5xf32, strided<[1, 4]>>")))
    assert "row-major" not in source
    assert "x: 3 x 5 of f32, with element (i, j) at x[i + j * 4]" in source
    source = sve_c(compiled(add(f"memref<3x5xf32, {COLUMNS}>")))
    assert "y[i + j * y_stride1]\n//   A run-time offset is no parameter; add it to x, y." in source


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (add("memref<4xf32, strided<[0]>>"), r"write \? for a stride below 1"),
        (add("memref<4xf32, strided<[-1], offset: 3>>"), r"write \? for a stride below 1"),
        (add("memref<f32, strided<[], offset: 3>>"), "add the offset to the pointer"),
        (
            """func.func @f(%ld: index) {
              %x = memref.alloc()[%ld] : memref<4x4xf32, strided<[?, 1]>>
              return
            }""",
            "allocate it with no layout",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused(text, remedy):
    with pytest.raises(api.InputError, match=f"the A64FX can't take %x as strided.*{remedy}"):
        compiled(text)


def test_passes_that_were_not_told_the_chip_do_not_get_away_with_dense_rows():
    module = compiled(add(f"memref<?x?xf32, {ROWS}>"), "asc-generalize,sve-tile,sve-vectorize")
    with pytest.raises(api.InputError, match=r"ignores the strides of %x.*sve-set-chip"):
        sve_c(module)


@needs_qemu
def test_the_timing_program_refuses_sizes_that_disagree(tmp_path):
    module = compiled(add(f"memref<?x?xf64, {ROWS}>"), "sve-compile{interleave=1}")
    toolchain.compile_to_program(sve_c(module, main=True), program := tmp_path / "add", STRICT)
    for arguments, status, message in [
        ("3 5 3 5 5 9", 0, ""),
        ("3 900 3 5 900 5", 2, "x_dim1 is 900, y_dim1 is 5, but the kernel needs x_dim1 == y_dim1"),
        ("3 5 3 5 5 4", 2, "y_stride0 is 4, but the kernel needs strides that keep the elements"),
    ]:
        command = [*toolchain.emulator_command(program), *arguments.split()]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (done.returncode, "time: best" in done.stdout) == (status, status == 0)
        assert message in done.stderr
