"""How `asc-compile` scales with the op count, for four ways in which a kernel can grow."""

import time
import timeit
from functools import partial
from pathlib import Path

from xasc import api
from xasc.analysis.answers import forget_answers

SOURCE = (Path(__file__).parent.parent / "examples" / "softmax_tail.mlir").read_text()
FACTORS = (4, 8, 16, 32)


def more_vector_functions(factor):
    """The whole step again and again in one function, on the same buffers."""
    head, rest = SOURCE.split("  asc.vf {")
    step = "  asc.vf {" + rest[: rest.index("  func.return")]
    # So many P buffers overflow UB. That matters to lint and to a run, not to compile time.
    alloc = "  %p_ub = asc.alloc : memref<64x256xf16, #asc.ub>\n"
    steps = ((alloc + step).replace("%p_ub", f"%p{copy}") for copy in range(factor))
    return head.replace(alloc, "") + "".join(steps) + "  func.return\n}"


def longer_loop_body(factor):
    chain = "".join(
        f"      %x{i + 1} = ascv.mins %x{i}, %zero, %all : !reg\n" for i in range(32 * factor)
    )
    old = "%narrow = ascv.cast round %e,"
    new = f"%x0 = ascv.neg %e, %all : !reg\n{chain}%narrow = ascv.cast round %x{32 * factor},"
    return SOURCE.replace(old, new)


def more_straight_code(factor):
    """One vector function that updates many columns in place, with no loop."""
    columns = 16 * factor
    body = "".join(
        f"%i{i} = arith.constant {i} : index\n%x{i} = ascv.load %x[%i{i}, %zero] : !reg\n"
        f"%y{i} = ascv.exp %x{i}, %all : !reg\nascv.store %y{i}, %x[%i{i}, %zero], %all\n"
        for i in range(columns)
    )
    return (
        f"!reg = !ascv.reg<f32>\nfunc.func @f(%x: memref<{columns}x64xf32, #asc.ub>) {{\n"
        "%zero = arith.constant 0 : index\n"
        f"asc.vf {{\n%all = ascv.create_mask b32 all\n{body}}}\nfunc.return\n}}"
    )


def more_loops(factor):
    """One vector function with many loops, which all update one scratch buffer."""
    loop = """scf.for %c = %zero to %n step %one {
      %x = ascv.load %b[%c, %zero] : !reg
      %y = ascv.exp %x, %all : !reg
      ascv.store %y, %b[%c, %zero], %all
    }
    """
    return f"""!reg = !ascv.reg<f32>
    func.func @f(%out: memref<64x64xf32>, %n: index) {{
      asc.assume %n in [0, 64]
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %lanes = arith.constant 64 : index
      %b = asc.alloc : memref<64x64xf32, #asc.ub>
      asc.copy %out[%zero, %zero] to %b[%zero, %zero] size [%n, %lanes]
      asc.vf {{
        %all = ascv.create_mask b32 all
        {loop * 4 * factor}
      }}
      asc.copy %b[%zero, %zero] to %out[%zero, %zero] size [%n, %lanes]
      func.return
    }}"""


def main():
    api.compile(api.parse_module(SOURCE))  # Imports the passes.
    print("CPU time of asc-compile, least of 3; linear growth keeps the time per op level")
    for grow in (more_vector_functions, longer_loop_body, more_straight_code, more_loops):
        print(grow.__name__.replace("_", " "))
        for factor in FACTORS:
            module = api.parse_module(grow(factor))
            ops = sum(1 for _ in module.walk())
            compile_once = partial(api.compile, module)
            timer = timeit.Timer(compile_once, setup=forget_answers, timer=time.process_time)
            seconds = min(timer.repeat(repeat=3, number=1))
            print(f"{ops:8,} ops{seconds:8.2f} s{1000 * seconds / ops:8.2f} ms per op")


if __name__ == "__main__":
    main()
