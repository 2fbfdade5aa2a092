"""Imported scalar code against clang's own evaluation of it as a constant."""

# A line of C++ reads best whole.
# ruff: noqa: E501

import random

import numpy as np
import pytest

from support import LONG_RUN
from xasc.frontend.ascendc import SourceFile
from xasc.frontend.ascendc.parsing import Parse
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

TYPES = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]
CONSTANTS = [0, 1, 2, 3, 7, 64, 255, 1000, 65535, "5U", "64U", "0xFFFFFFF0U", "3L", "(-5)", "9UL"]
PROGRAMS = LONG_RUN or 40
CASES = 6


def expression(rng, names, depth):
    if depth == 0:
        return str(rng.choice(names if rng.random() < 0.7 else CONSTANTS))
    a, b, c = (expression(rng, names, rng.randrange(depth)) for _ in range(3))
    return rng.choice(
        [
            *(f"({a} {symbol} {b})" for symbol in "++--**&|^<>"),
            f"({a} {rng.choice(['<=', '>=', '==', '!=', '&&', '||'])} {b})",
            f"({a} {rng.choice('/%')} {rng.choice([3, 8, '64U', '(-7)', f'({b} | 1)'])})",
            f"({a} {rng.choice(['<<', '>>'])} {rng.choice([1, 4, 15, f'({b} & 7)'])})",
            f"({rng.choice('-~!')}({a}))",
            f"({rng.choice([*TYPES, 'bool'])})({a})",
            f"static_cast<{rng.choice(TYPES)}>({a})",
            f"({a} ? {b} : {c})",
            f"({a} < {b} ? {a} : {b})",
            f"int32_t(float(int16_t({a})) * 0.37f)",
        ]
    )


def statement(rng, names, depth, in_loop=False):
    target, value = rng.choice("abc"), expression(rng, names, 2)
    choices = [
        f"{target} {rng.choice(['=', '+=', '-=', '*=', '^=', '|='])} {value};",
        f"{target} += {rng.choice([*CONSTANTS, *names])};",
        f"{target} {rng.choice(['>>=', '/=', '%='])} 3;",
        f"{target}{rng.choice(['++', '--'])};",
        f"if ({value}) {'continue' if in_loop else f'return {target}'};",
    ]
    if depth:
        i, counter = f"i{depth}", rng.choice(["uint16_t", "uint16_t", "int32_t", "uint32_t"])
        first, second = (statement(rng, names, depth - 1, in_loop) for _ in range(2))
        body = " ".join(statement(rng, [*names, i], depth - 1, True) for _ in range(2))
        bound = f"({rng.choice(names)} & 7)"
        choices += [
            f"if ({value}) {{ {first} }} else {{ {second} }}",
            f"{{ auto n = {bound}; for ({counter} {i} = 0; {i} < n; ++{i}) {{ {body} }} }}",
            f"for ({counter} {i} = {bound}; {i} <= 6; {i} += {rng.choice('123')}) {{ {body} }}",
            f"for (int {i} = {bound}; {i} > -2; {i} -= {rng.choice('12')}) {{ {body} }}",
            f"for ({counter} {i} = 0; {i} < {bound}; {i}++) {{ {body} }}",
            f"{{ {counter} {i} = {bound}; do {{ {i} /= 2; {body} }} while ({i}); }}",
        ]
    return rng.choice(choices)


def program(seed):
    """A function of three integers, a vector function that stores its result, and some inputs."""
    rng = random.Random(seed)
    types = rng.choices(TYPES, k=3)
    parameters = ", ".join(map(" ".join, zip(types, "abc", strict=True)))
    body = " ".join(statement(rng, list("abc"), 2) for _ in range(2))
    text = f"""
constexpr uint64_t f{seed}({parameters}) {{ {body} return {expression(rng, list("abc"), 3)} + a + b + c; }}
__simd_vf__ void v{seed}(__ubuf__ uint32_t* y, {parameters}) {{ Save(y, f{seed}(a, b, c)); }}
"""
    limits = [np.iinfo(each.removesuffix("_t")) for each in types]
    cases = [
        [
            rng.choice([t.min, t.max, rng.randint(t.min, t.max), *rng.sample(range(99), 4)])
            for t in limits
        ]
        for _ in range(CASES)
    ]
    for number, case in enumerate(cases):
        arguments = ", ".join(
            f"{t}({value % 2**64}UL)" for t, value in zip(types, case, strict=True)
        )
        text += f"constexpr uint64_t r{seed}_{number} = f{seed}({arguments});\n"
    return text, cases


SAVE = """
void Save(__ubuf__ uint32_t* y, uint64_t value) {
    RegTensor<uint32_t> r;
    MaskReg all = CreateMask<uint32_t>();
    Duplicate(r, value);
    StoreAlign<uint32_t, StoreDist::DIST_FIRST_ELEMENT_B32>(y, r, all);
    Duplicate(r, value >> 32);
    StoreAlign<uint32_t, StoreDist::DIST_FIRST_ELEMENT_B32>(y + 1, r, all);
}
"""


def test_generated_integer_code_computes_what_clang_does(tmp_path):
    programs = list(map(program, range(PROGRAMS)))
    (path := tmp_path / "f.h").write_text(SAVE + "".join(text for text, _ in programs))
    parse, source = Parse(str(path)), SourceFile(path)
    # A case with undefined behaviour is no constant expression.
    undefined = {complaint.position.line for complaint in parse.complaints}
    expected = {
        node.name: node.initializer.constant
        for node in parse.declarations
        if node.kind == "VarDecl" and node.position.line not in undefined
    }
    assert len(expected) > PROGRAMS * CASES // 2
    for seed, (text, cases) in enumerate(programs):
        engine = Engine(entry_function(source.import_function(f"v{seed}")))
        for number, case in enumerate(cases):
            if (name := f"r{seed}_{number}") in expected:
                run = engine.run(dict(zip("abc", case, strict=True)), {"y": [2]})
                assert run.findings() == [], text
                assert run.outputs["y"].values.view(np.uint64)[0] == expected[name], (case, text)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("half(x) * half(3)", np.float16(0.1) * np.float16(3)),
        ("bfloat16_t(x)", 0.10009765625),
        ("x * 0.1", np.float32(float(np.float32(0.1)) * 0.1)),
        ("x > 0 ? -x : __builtin_inff()", -np.float32(0.1)),
        ('x != __builtin_nanf("")', 1),
        ("(uint32_t&)x >> 23", 123),
        ("*reinterpret_cast<int32_t*>(&x) >> 23", 123),
        ("0x1.8p-130f", 1.5 * 2.0**-130),
        ("std::numeric_limits<int16_t>::min() + std::numeric_limits<uint8_t>::max()", -32513),
    ],
)
def test_floats_follow_cpp(imported, code, expected):
    module = imported(f"""__simd_vf__ void f(__ubuf__ float* y, float x) {{
        RegTensor<float> r; MaskReg all = CreateMask<float>();
        Duplicate(r, {code}); StoreAlign(y, r, all); }}""")
    run = Engine(entry_function(module)).run({"x": 0.1}, {"y": [64]})
    assert run.outputs["y"].values[0] == expected
