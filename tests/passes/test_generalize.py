"""`asc-generalize` on random programs with buffers that alias, loops and scalar stores."""

import random

import pytest

from xasc import api

TYPE = "memref<4x4xi32>"
WINDOW = "memref<4x4xi32, strided<[4, 1], offset: ?>>"
PROLOGUE = f"""func.func @f(%a: {TYPE}, %b: {TYPE}, %tall: memref<6x4xi32>, %s: i32) -> {TYPE} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %top = memref.subview %tall[%c0, 0] [4, 4] [1, 1] : memref<6x4xi32> to {WINDOW}
  %bottom = memref.subview %tall[%c2, 0] [4, 4] [1, 1] : memref<6x4xi32> to {WINDOW}
  %t = memref.alloc() : {TYPE}
  %u = memref.alloc() : {TYPE}
  %alias = memref.cast %t : {TYPE} to {WINDOW}
  %row = memref.alloc() : memref<4xi32>
  linalg.fill ins(%s : i32) outs(%row : memref<4xi32>)
  memref.copy %a, %t : {TYPE} to {TYPE}
  linalg.fill ins(%s : i32) outs(%u : {TYPE})
"""
ROOTS = {"a": "a", "b": "b", "t": "t", "u": "u", "alias": "t", "top": "tall", "bottom": "tall"}


def type_of(name):
    return TYPE if ROOTS[name] == name else WINDOW


def statement(rng, depth):
    out = rng.choice(list(ROOTS))
    other = rng.choice([name for name in ROOTS if ROOTS[name] != ROOTS[out]])
    outs, ins = f"outs(%{out} : {type_of(out)})", f"ins(%{other} : {type_of(other)})"
    name, row = f"%v{rng.getrandbits(40)}", "(%row : memref<4xi32>)"
    choices = [
        f"linalg.add ins(%{out}, %{other} : {type_of(out)}, {type_of(other)}) {outs}",
        f"linalg.sub ins(%{other}, %s : {type_of(other)}, i32) {outs}",
        f"linalg.transpose {ins} {outs} permutation = [1, 0]",
        f"memref.copy %{other}, %{out} : {type_of(other)} to {type_of(out)}",
        f"linalg.reduce {{ arith.addi }} {ins} outs{row} dimensions = [0]",
        f"linalg.broadcast ins{row} {outs} dimensions = [1]",
        f"{name} = memref.load %{other}[%c2, %c1] : {type_of(other)}\n"
        f"memref.store {name}, %{out}[%c1, %c2] : {type_of(out)}",
        f"{name} = memref.alloc() : {TYPE}\nlinalg.copy {ins} outs({name} : {TYPE})\n"
        f"linalg.mul ins({name}, %s : {TYPE}, i32) {outs}\nmemref.dealloc {name} : {TYPE}",
    ]
    if depth and rng.random() < 0.15:
        return f"scf.for {name} = %c0 to %c2 step %c1 {{\n{statements(rng, depth - 1, 3)}\n}}"
    return rng.choice(choices)


def statements(rng, depth, count):
    return "\n".join(statement(rng, depth) for _ in range(count))


@pytest.mark.parametrize("seed", range(25))
def test_a_random_program_keeps_its_meaning(seed):
    body = statements(random.Random(seed), 2, 8)
    module = api.parse_module(f"{PROLOGUE}{body}\nreturn %u : {TYPE}\n}}")
    assert api.check(module, "asc-generalize", arguments={"s": 3}).ok
    ops = [op for op in api.compile(module, "asc-generalize").module.walk() if op.regions]
    assert all(op.name == "linalg.generic" and op.results for op in ops if "linalg" in op.name)
