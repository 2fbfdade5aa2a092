"""Flags, barriers and races in both engines, and the generated programs."""

from itertools import permutations
from random import Random

import generators
import numpy as np
import pipe_generators
import pytest
from linalg_programs import linalg_program
from mixed_programs import mixed_program
from native_harness import CHIPS, calls, fuzz, on_both, open_kernel

from support import LONG_RUN
from xasc import api
from xasc.api.inputs import Inputs
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

MOST_STEPS = 64
SCRIPT = f"memref<{MOST_STEPS}x4xi64>"
GM, UB = "memref<512xi8>", "memref<256xi8, #asc.ub>"
BURSTS = "bursts #2 length %c src_gap #1 dst_gap #1"
SEEDS = range(max(LONG_RUN // 10, 1))


def scripted(chip, launch, buffers, steps):
    """Each row of `%script` chooses one of `steps`, and gives it `%a`, `%b` and `%c`."""
    words = "".join(
        f"%{name}_word = memref.load %script[%row, #{column}] : {SCRIPT}\n"
        f"%{name} = arith.index_cast %{name}_word : i64 to index\n"
        for column, name in enumerate(("choice", "a", "b", "c"))
    )
    arms = "".join(
        f"%is_{at}x = arith.cmpi eq, %choice, #{at} : index\nscf.if %is_{at}x {{\n{step}\n}}\n"
        for at, step in enumerate(steps)
    )
    body = f"""asc.launch {launch} %core to %cores {{
    {buffers}
    %own = arith.muli %core, %apart : index
    scf.for %row = #0 to %rows step #1 {{
    {words}%there = arith.addi %own, %a : index
    %block = arith.muli %b, #32 : index
    {arms}}} }}"""
    scalars = "%cores: index, %apart: index, %rows: index"
    return open_kernel(chip, f"%script: {SCRIPT}, %x: {GM}, {scalars}", body)


def draw_script(dice, steps, work, signals, fields):
    """`signals` has the steps that set a flag, with those that wait for it."""
    script, waits, care = [], [], dice.pick(0.3, 0.6, 0.8)
    for _ in range(dice.randint(2, 12)):
        if dice.random() > care:
            script.append((dice.choice(work), *fields()))
            continue
        id_, (sets, takes) = dice.pick(0, 0, 1, 2, 5), dice.choice(signals)
        script += [(each, id_, 0, 0) for each in sets]
        waits.append([(each, id_, 0, 0) for each in takes])
        while waits and dice.random() < 0.75:
            script += waits.pop(dice.randrange(len(waits)))
    last = [each for group in waits for each in group]
    script += dice.pick(*[last] * 18, last[1:], last + last[:1])
    table = np.zeros((MOST_STEPS, 4), np.int64)
    table[: len(script)] = [(steps.index(step), *rest) for step, *rest in script] or 0
    scalars = {"cores": dice.pick(1, 2, 3), "apart": dice.pick(0, 3, 64, 128, 128)}
    scalars["rows"] = len(script)
    return {"script": table, "x": dice.noise(512, np.int8, 0.1)} | {
        name: np.int64(value) for name, value in scalars.items()
    }


def flags_between(pairs):
    return [([f"asc.set_flag {a} -> {b} %a"], [f"asc.wait_flag {a} -> {b} %a"]) for a, b in pairs]


def steps_of(work, signals):
    return list(dict.fromkeys([*work, *(x for sets, takes in signals for x in sets + takes)]))


def test_any_order_of_copies_stores_and_flags():
    masked = "%m, %left = ascv.update_mask b8 %c\n%k = ascv.duplicate %seven : !ascv.reg<i8>"
    work = [
        f"asc.data_copy_pad %x + %there to %t + %block {BURSTS}",
        f"asc.data_copy_pad %t + %block to %x + %there {BURSTS}",
        f"asc.data_copy_pad %t + %block to %x + %there {BURSTS} atomic",
        "asc.data_copy %t + %block to %t + #224 bursts #1 length #1 src_gap #0 dst_gap #0",
        f"asc.vf {{ {masked}\nascv.store_align %k, %t + %block, %m }}",
        "asc.vf { %v = ascv.load_align broadcast %t + %a : !ascv.reg<i8> }",
        f"memref.store %seven, %t[%a] : {UB}",
        f"memref.store %seven, %x[%there] : {GM}",
    ]
    signals = flags_between(permutations(("s", "mte2", "v", "mte3"), 2))
    signals += [([f"asc.pipe_barrier {pipe}"], []) for pipe in ("mte2", "mte3", "v", "all", "all")]
    buffers = f"%seven = arith.constant 7 : i8\n%t = asc.alloc : {UB}"
    module = scripted(CHIPS[0], "", buffers, steps := steps_of(work, signals))

    def draw(dice):
        def fields():
            return dice.below(70), dice.below(5), dice.randint(1, 12)

        return draw_script(dice, steps, work, signals, fields)

    fuzz(module, draw, 60)


@pytest.mark.parametrize("chip", CHIPS[: 1 + bool(LONG_RUN)])
def test_any_order_of_a_cube_and_its_vector_cores(chip):
    def on_vector(text):
        return f"asc.vector_cores %half {{\n{text}\n}}"

    apart = "%shift = arith.muli %half, #40 : index\n%place = arith.addi %there, %shift : index\n"
    whole = "bursts #1 length #1 src_gap #0 dst_gap #0"
    work = [
        f"asc.data_copy %x + %there to %l + %block {whole}",
        "asc.fill %l + %block blocks #1",
        on_vector(f"{apart}asc.data_copy %t + %block to %x + %place {whole}"),
        on_vector(f"asc.data_copy %x + %there to %t + %block {whole}"),
    ]
    signals = [([f"asc.pipe_barrier {pipe}"], []) for pipe in ("mte2", "all")]
    signals += [([on_vector("asc.pipe_barrier all")], [])]
    for pipe in ("mte2", "mte3"):
        sets, waits = (f"asc.{verb}_cross_flag {pipe} %a" for verb in ("set", "wait"))
        signals += [
            (["asc.set_cross_flag mte2 %a"], [on_vector(waits)]),
            ([on_vector(sets)], ["asc.wait_cross_flag mte2 %a"]),
        ]
    if chip == CHIPS[0]:
        both = "%far = arith.addi %a, #16 : index\nasc.{0}_cross_flag mte2 %a single\n"
        both += "asc.{0}_cross_flag mte2 %far single"
        signals += [
            ([both.format("set")], [on_vector("asc.wait_cross_flag mte3 %a single")]),
            ([on_vector("asc.set_cross_flag mte3 %a single")], [both.format("wait")]),
        ]
    buffers = f"%l = asc.alloc : memref<256xi8, #asc.l1>\n%t = asc.alloc : {UB}"
    module = scripted(chip, "cube", buffers, steps := steps_of(work, signals))

    def draw(dice):
        return draw_script(dice, steps, work, signals, lambda: (dice.below(70), dice.below(3), 0))

    fuzz(module, draw, 40)


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_pipelines_with_flags_deleted(seed):
    text, cases = pipe_generators.piped_kernel(random := Random(seed), size=8)
    module = pipe_generators.synchronised(text, random.randint(1, 3))
    data = dict(zip("xyz", np.random.default_rng(0).integers(999, size=(3, 96, 64)), strict=True))
    cases = [data | case for case in cases]
    assert all(calls(run, "native") or run.faults for run in on_both(module, *cases))
    syncs = range(len(pipe_generators.sync_ops(module)))
    for first in random.sample(syncs, min(len(syncs), 3 if LONG_RUN else 1)):
        on_both(pipe_generators.without(module, {first, first + 1}).parent_op(), *cases)


def of_vectors(generate):
    return lambda random: (*generate(random), {}, "asc-compile")


def of_linalg(random):
    options = f"chip={random.choice(CHIPS)} tile={random.choice([0, 256])} cores=3"
    return *linalg_program(random), f"asc-compile{{{options}}}"


def of_products(random):
    text, shapes, pipeline = mixed_program(random)
    return text, {}, shapes, pipeline


PROGRAMS = {
    "columns": of_vectors(generators.column_kernel),
    "nests": of_vectors(generators.padded_nest),
    "accesses": of_vectors(generators.overlapping_accesses),
    "linalg": of_linalg,
    "products": of_products,
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", PROGRAMS if LONG_RUN else ["nests", "linalg"])
def test_generated_programs(kind, seed):
    text, sweep, shapes, pipeline = PROGRAMS[kind](Random(seed))
    module = api.compile(api.parse_module(text), pipeline).module
    engine, inputs = Engine(entry_function(module)), Inputs(None, {}, shapes, seed)
    for place in (0, -1):
        params = {name: values[place] for name, values in sweep.items()}
        sizes = inputs.shapes_for(engine, params)
        (run,) = on_both(module, inputs.values_for(engine, params, sizes), shapes=sizes)
        assert calls(run, "reference") == 0
