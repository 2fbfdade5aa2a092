"""Each op as C under QEMU gives the bits that the interpreter does."""

from itertools import product

import numpy as np
from sve_harness import assembly_without_warnings, assert_engines_agree, needs_qemu
from xdsl.dialects import arith
from xdsl.dialects.builtin import bf16, f16, f32, f64

from support import LONG_RUN, bits
from xasc import api
from xasc.dialects import sve
from xasc.interpreter.numerics import dtype_of

pytestmark = needs_qemu
ELEMENTS = list(map(str, sve.LANE_TYPES))
FLOATS = {str(each): dtype_of(each) for each in (f16, bf16, f32, f64)}
EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -2.5, 6e-8]


def width_of(element):
    return 64 if element == "index" else int(element.lstrip("bfui"))


def samples(element, count, seed):
    rng = np.random.default_rng(seed)
    if element in FLOATS:
        values = rng.normal(0, 4, count)
        values[rng.permutation(count)[: count // 3]] = rng.choice(EDGES, count // 3)
        return values.astype(FLOATS[element])
    if element == "i1":
        return rng.integers(2, size=count).astype(bool)
    limits = np.iinfo(f"{'uint' if element[0] == 'u' else 'int'}{width_of(element)}")
    values = rng.integers(limits.min, limits.max, count, limits.dtype, endpoint=True)
    values[rng.permutation(count)[: count // 2]] %= 20
    return values


def spellings(op, element):
    """The texts of an instruction on lanes of `element`, with the type that each gives."""
    width, vector = width_of(element), f"!sve.vec<{element}>"
    kind, scalar = element.rstrip("0123456789"), element.removeprefix("u")
    lanes = {"v": element, "s": f"i{width}", "u": f"ui{width}"}
    lanes |= {"h": f"{kind}{width // 2}", "q": f"{kind}{width // 4}"}
    sources = ELEMENTS if "a" in op.SIGNATURE else [None]
    counts = [""] + [f" bytes {n}" for n in (1, 2, 4) if "bytes" in op.COUNTS and 8 * n < width]
    counts = [" term 3"] if op is sve.TrigStepOp else counts[: 1 if kind == "f" else None]
    for words, source, count in product(
        product(*(k.choices for k in op.KEYWORDS)), sources, counts
    ):
        if source and op is sve.ConvertOp:
            whole = [width_of(each) for each in (source, element) if each not in FLOATS]
            lacks_it = (
                whole[1:] or whole == [8] or (whole == [16] and "f16" not in (source, element))
            )
            if source == element or lacks_it:
                continue
        if (kind != "f" and "uo" in words) or (kind == "f" and {"and", "orr", "eor"} & {*words}):
            continue
        names = {"p": "%some", "x": f"%scalar_{scalar}", "a": f"%v0_{source}", "m": "%TARGET"}
        operands = [
            f"%steps_i{width}"
            if letter == "s" and "m" in op.SIGNATURE
            else names.get(letter) or f"%v{position % 3}_{lanes[letter]}"
            for position, letter in enumerate(op.SIGNATURE.replace("o", ""))
        ]
        if "any" in words or op is sve.RoundOp:
            operands[0] = "%all"
        text = f"{op.name} {' '.join(words)} {', '.join(operands)}{count}"
        result = {sve.CompareOp: "!sve.pred", sve.ReduceOp: scalar}.get(op, vector)
        yield text, None if issubclass(op, sve.StoreOperation) else result


def instruction_cases():
    """A short run takes each keyword of each op, and the types in turn."""
    apart = (sve.FunctionOp, sve.PrefetchOp, sve.TagOp, sve.LeadingOperation, sve.LogicOperation)
    apart += (sve.StrideOp,)
    for turn, op in enumerate(op for op in sve.SVE.operations if not issubclass(op, apart)):
        own = [list(spellings(op, str(element))) for element in op.ELEMENTS]
        if LONG_RUN:
            yield from (case for cases in own for case in cases)
        else:
            longest = min(max(map(len, own)), 8)
            for position in range(longest):
                cases = own[(turn + position) % len(own)]
                yield from [cases[position % len(cases)]] if cases else []
    for name in ("pand", "porr", "peor"):
        yield f"sve.{name} %first, %some, %odd", "!sve.pred"
    yield "sve.pnot %first, %some", "!sve.pred"
    for width in (8, 16, 32, 64):
        yield f"sve.ptrue b{width}", "!sve.pred"
        yield f"sve.whilelt b{width} %c3, %n", "!sve.pred"


def instruction_kernel(cases):
    lines = [f"%c{n} = arith.constant {n} : index" for n in (0, 3, 8, 64, 128)]
    lines += ["%all = sve.ptrue b8", "%first = sve.whilelt b8 %c3, %n", "%odd = sve.ptrue b16"]
    for element in ELEMENTS:
        lines += (
            f"%v{n}_{element} = sve.ld1 %all, %x_{element} + %c{64 * n} : !sve.vec<{element}>"
            for n in range(3)
        )
        if element[0] != "u":
            lines.append(f"%scalar_{element} = memref.load %x_{element}[%c3] : memref<?x{element}>")
    for element in ("i32", "i64"):
        lines.append(f"%minus_{element} = arith.constant -1 : {element}")
        lines.append(f"%last_{element} = arith.constant {512 // width_of(element) - 1} : {element}")
        lines.append(
            f"%steps_{element} = sve.index %last_{element}, %minus_{element} : !sve.vec<{element}>"
        )
    lines.append("%some = sve.cmp lt %all, %v0_i8, %v1_i8")
    for row, (text, result) in enumerate(cases):
        lines.append(f"%at{row} = arith.constant {64 * row} : index")
        if result is None:
            lines.append(text.replace("%TARGET", f"%out + %at{row}"))
            continue
        is_predicate, value = result == "!sve.pred", f"%r{row}"
        text = text.replace("%TARGET", "%x_ui8 + %c8")
        lines.append(f"{value} = {text}{'' if is_predicate else f' : {result}'}")
        if is_predicate:
            lines.append(f"sve.st1 {value}, %out + %at{row}, %v2_i8")
            continue
        if not result.startswith("!"):
            lines.append(f"%d{row} = sve.dup {value} : !sve.vec<{result}>")
            value = f"%d{row}"
        lines.append(f"sve.st1 %all, %out + %at{row}, {value}")
    inputs = "".join(f"%x_{each}: memref<?x{each}>, " for each in ELEMENTS)
    head = f"func.func @all({inputs}%n: index, %out: memref<{len(cases)}x64xi8>) {{"
    return api.parse_module("\n".join([head, *lines, "return", "}"]))


def test_every_instruction():
    cases = list(instruction_cases())
    module = instruction_kernel(cases)
    unused = {each.name for each in sve.SVE.operations} - {op.name for op in module.walk()}
    assert unused == {"sve.function", "sve.prefetch", "sve.stride", "sve.tag"}
    for seed in range(20 if LONG_RUN else 2):
        inputs = {f"x_{each}": samples(each, 1536 // width_of(each), seed) for each in ELEMENTS}
        assert_engines_agree(module, inputs | {"n": 8 + 21 * seed, "out": 0})
    if LONG_RUN:
        assembly_without_warnings(module)


INTEGERS = ["i8", "i16", "i32", "i64", "index"]
ON_INTEGERS = """addi subi muli andi ori xori minsi maxsi minui maxui divsi divui remsi remui
floordivsi ceildivsi ceildivui shli shrsi shrui"""
ON_FLOATS = "addf subf mulf divf remf maximumf minimumf"
MATH = """absf ceil floor trunc round roundeven sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin
cos tan tanh erf atan cbrt"""


def scalar_cases():
    """The text of each op on %a, %b and %c of one type, that type, and the type of the result."""
    for name, each in product(ON_INTEGERS.split(), INTEGERS):
        right = "%small" if name.startswith("sh") or "div" in name or "rem" in name else "%b"
        yield f"arith.{name} %a, {right} : {each}", each, each
    for name, each in product(("absi", "ctpop"), INTEGERS[:-1]):
        yield f"math.{name} %a : {each}", each, each
    for name in ("addi", "subi", "muli", "andi", "ori", "xori"):
        yield f"arith.{name} %a, %b : i1", "i1", "i1"
    for name, each in product(arith.CMPI_COMPARISON_OPERATIONS, ["i1", *INTEGERS]):
        yield f"arith.cmpi {name}, %a, %b : {each}", each, "i1"
    for name, each in product(arith.CMPF_COMPARISON_OPERATIONS, FLOATS):
        yield f"arith.cmpf {name}, %a, %b : {each}", each, "i1"
    for name, each in product(ON_FLOATS.split(), FLOATS):
        yield f"arith.{name} %a, %b : {each}", each, each
    for name, each in product(MATH.split(), FLOATS):
        if each != "f64" or name in MATH.split()[:8]:  # Two libraries may differ in the last bit.
            yield f"math.{name} %a : {each}", each, each
    for each in FLOATS:
        yield f"arith.negf %a : {each}", each, each
        yield f"math.copysign %a, %small : {each}", each, each
        yield f"math.fma %a, %b, %small : {each}", each, each
        yield f"arith.bitcast %small : {each} to i{width_of(each)}", each, f"i{width_of(each)}"
    for source, target in product(FLOATS, FLOATS):
        if (step := width_of(target) - width_of(source)) != 0:
            yield (
                f"arith.{'extf' if step > 0 else 'truncf'} %a : {source} to {target}",
                source,
                target,
            )
    for sign, whole, real in product("su", INTEGERS[:-1], FLOATS):
        yield f"arith.{sign}itofp %a : {whole} to {real}", whole, real
        yield f"arith.fpto{sign}i %small : {real} to {whole}", real, whole
    for narrow, wide in product(["i1", *INTEGERS[:-1]], INTEGERS[:-1]):
        if width_of(narrow) < width_of(wide):
            yield from ((f"arith.ext{x}i %a : {narrow} to {wide}", narrow, wide) for x in "su")
            yield f"arith.trunci %a : {wide} to {narrow}", wide, narrow
    for each in INTEGERS[:-1]:
        yield f"arith.index_cast %a : {each} to index", each, "index"
        yield f"arith.index_cast %a : index to {each}", "index", each


def test_scalar_ops_of_every_type():
    cases, types = list(scalar_cases())[:: 1 if LONG_RUN else 7], ["i1", *INTEGERS, *FLOATS]
    lines, count = [], 48 if LONG_RUN else 12
    for each, name in product(types, ("a", "b", "small")):
        lines.append(f"%{name}_{each} = memref.load %{name}s_{each}[%i] : memref<{count}x{each}>")
    for row, (text, source, target) in enumerate(cases):
        for name in ("%a", "%b", "%small"):
            text = text.replace(name, f"{name}_{source}")
        lines += [
            f"%r{row} = {text}",
            f"memref.store %r{row}, %out{row}[%i] : memref<{count}x{target}>",
        ]
    arguments = [f"%{n}s_{x}: memref<{count}x{x}>" for x, n in product(types, ("a", "b", "small"))]
    arguments += (f"%out{row}: memref<{count}x{case[2]}>" for row, case in enumerate(cases))
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, count))
    module = api.parse_module(
        f"func.func @all({', '.join(arguments)}) {{\n{constants}"
        f"scf.for %i = %c0 to %c{count} step %c1 {{\n" + "\n".join(lines) + "\n}\nreturn\n}"
    )
    inputs = {}
    for each in types:
        for seed, name in enumerate("ab"):  # An index is assumed not to overflow.
            inputs[f"{name}s_{each}"] = samples("i32" if each == "index" else each, count, seed)
        small = np.random.default_rng(2).uniform(1, 8, count)
        inputs[f"smalls_{each}"] = small if each in FLOATS else small.astype(int) * (each != "i1")
    assert_engines_agree(module, inputs)
    if LONG_RUN:
        assembly_without_warnings(module)


def test_scalars_that_c_would_get_wrong_if_written_plainly():
    module = api.parse_module("""
func.func @traps(%most: i32, %zero: f32, %x: f32, %near_tie: f64) -> (i1, index, f32, f32, bf16) {
  %one = arith.constant 1 : i32
  %wrapped = arith.addi %most, %one : i32
  %grew = arith.cmpi sgt, %wrapped, %most : i32
  %large = arith.constant 1000000 : index
  %square = arith.muli %large, %large : index
  %negative = arith.negf %zero : f32
  %greater = arith.maximumf %zero, %negative : f32
  %product = arith.mulf %x, %x : f32
  %unit = arith.constant 1.0 : f32
  %unfused = arith.subf %product, %unit : f32
  %once = arith.truncf %near_tie : f64 to bf16
  return %grew, %square, %greater, %unfused, %once : i1, index, f32, f32, bf16
}""")
    given = {"most": 2**31 - 1, "zero": 0.0, "x": 1 + 2**-13, "near_tie": 1 + 2**-8 + 2**-40}
    outputs = assert_engines_agree(module, given)
    assert [float(each) for each in outputs.values()] == [0, 1e12, 0, 2**-12, 1 + 2**-7]
    assert not bits(outputs["result2"]).any()
