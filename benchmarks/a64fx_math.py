"""For each function, type and accuracy of `sve-expand-math`: its error, ops and cycles.

The error is the greatest that the emitted C shows under QEMU, against long double. The cycles are
llvm-mca's for GCC's code of a loop that loads, computes and stores four vectors in each trip.
Beside them stand those of the plain C loop.

    python benchmarks/a64fx_math.py [ARGUMENTS_OF_EACH_FUNCTION]
"""

import sys

import numpy as np
from math_samples import DTYPES, LEVELS, REFERENCES, is_underflow, reference, sample, ulps

from xasc import api
from xasc.api.emulating import Emulator
from xasc.dialects import sve
from xasc.frontend.mlir import entry_function
from xasc.lowering.sve.c_target import sve_c
from xasc.lowering.sve.toolchain import compile_to_assembly
from xasc.targets.a64fx import VECTOR_BYTES
from xasc.timing.sve_assembly import read_function
from xasc.timing.sve_mca import price

TOGETHER = 4
PLAIN_FLAGS = ("-O3", "-mcpu=a64fx", "-fno-math-errno")
"""With errno, GCC leaves a loop of square roots scalar."""
C_TYPES = {"f16": "_Float16", "f32": "float", "f64": "double"}


def lanes_of(element):
    return VECTOR_BYTES // np.dtype(DTYPES[element]).itemsize


def source(element):
    """One loop for each function. The length is a whole number of trips."""
    array, size = f"memref<?x{element}>", VECTOR_BYTES // lanes_of(element)
    arguments = ", ".join(f"%x_{name}: {array}, %y_{name}: {array}" for name in REFERENCES)
    lines = [
        f"!v = !sve.vec<{element}>",
        f"func.func @functions({arguments}) {{",
        *(f"%c{k} = arith.constant {k * VECTOR_BYTES} : index" for k in range(TOGETHER + 1)),
        f"%size = arith.constant {size} : index",
        f"%n = memref.dim %x_exp, %c0 : {array}",
        "%bytes = arith.muli %n, %size : index",
        f"%p = sve.ptrue b{8 * size}",
    ]
    for name in REFERENCES:
        steps = (
            "%at{k} = arith.addi %at, %c{k} : index",
            "%a{k} = sve.ld1 %p, %x_{name} + %at{k} : !v",
            "%r{k} = sve.function {name} %p, %a{k} : !v",
            "sve.st1 %p, %y_{name} + %at{k}, %r{k}",
        )
        lines += [f"scf.for %at = %c0 to %bytes step %c{TOGETHER} {{"]
        lines += [step.format(k=k, name=name) for step in steps for k in range(TOGETHER)] + ["}"]
    return "\n".join([*lines, "return", "}"])


def op_counts(module):
    """Of vector arithmetic, for one vector."""
    free = sve.ReinterpretOp | sve.AccessOperation
    return [
        sum(isinstance(op, sve.Instruction) and not isinstance(op, free) for op in loop.walk())
        // TOGETHER
        for loop in module.walk()
        if loop.name == "scf.for"
    ]


def loop_codes(assembly, function):
    loops = read_function(assembly, function).inner
    codes = [tuple(each for block in loop.blocks for each in block.code) for loop in loops]
    return sorted(codes, key=lambda code: max(each.line for each in code))


def cycles_per_vector(codes, element):
    prices, _ = price(codes)
    stored = [sum(each.lanes for each in code if each.mnemonic[:3] == "st1") for code in codes]
    return [prices[c].cycles * lanes_of(element) / n for c, n in zip(codes, stored, strict=True)]


def plain_cycles(element):
    """By function. What calls the C library is left out, since llvm-mca can't see into it."""
    type_, suffix = C_TYPES[element], {"f16": "f16", "f32": "f", "f64": ""}[element]
    root = f"__builtin_sqrt{suffix}(x[i])"
    bodies = {"reciprocal": "1 / x[i]", "rsqrt": f"1 / {root}", "sqrt": root}
    for name in REFERENCES.keys() - bodies.keys():
        bodies[name] = f"__builtin_{name}{suffix[:1]}(x[i])"
    text = "".join(
        f"void plain_{name}(const {type_} *restrict x, {type_} *restrict y, long n)"
        f"{{ for (long i = 0; i < n; ++i) y[i] = {body}; }}\n"
        for name, body in bodies.items()
    )
    assembly = compile_to_assembly(text, flags=PLAIN_FLAGS)
    codes = {name: loop_codes(assembly, f"plain_{name}")[0] for name in bodies}
    codes = {name: code for name, code in codes.items() if not any(x.callee for x in code)}
    return dict(zip(codes, cycles_per_vector(list(codes.values()), element), strict=True))


def measure(element, accuracy, samples):
    """By function: the error, the ops and the cycles."""
    pipeline = f"sve-expand-math{{accuracy={accuracy}}}"
    module = api.compile(api.parse_module(source(element)), pipeline).module
    arguments = {f"x_{name}": x for name, (x, _) in samples.items()}
    arguments |= {f"y_{name}": np.zeros_like(x) for name, (x, _) in samples.items()}
    outputs = Emulator(entry_function(module)).run(arguments).outputs
    errors = [
        np.where(
            is_underflow(name, element, accuracy, exact),
            0,
            ulps(outputs[f"y_{name}"].values, exact),
        ).max()
        for name, (_, exact) in samples.items()
    ]
    codes = loop_codes(compile_to_assembly(sve_c(module), ["-g"]), "functions")
    figures = zip(errors, op_counts(module), cycles_per_vector(codes, element), strict=True)
    return dict(zip(REFERENCES, figures, strict=True))


def samples_of(element, count):
    length = 2**16 if element == "f16" else count
    xs = {name: sample(name, element, length)[:length] for name in REFERENCES}
    return {name: (x, reference(name, element, x)) for name, x in xs.items()}


def shown(error, ops, cycles):
    ulp = f"{error:.2f}" if error < 100 else f"{error:.0f}" if error < 1e4 else f"{error:.1e}"
    return f"{ulp} / {ops} / {cycles:.1f}"


def main(count=2**17):
    print("| Function | Type |", " | ".join(f"`{each}`" for each in LEVELS), "| Plain C |")
    print("|---" * (len(LEVELS) + 3) + "|")
    for element in ("f32", "f64", "f16"):
        samples = samples_of(element, count - count % (TOGETHER * VECTOR_BYTES))
        levels, plain = [measure(element, each, samples) for each in LEVELS], plain_cycles(element)
        for name in REFERENCES:
            cells = [shown(*level[name]) for level in levels]
            cells.append(f"{plain[name]:.0f}" if name in plain else "a call")
            print(f"| {name} | {element} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
