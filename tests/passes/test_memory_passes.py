"""The flags that the passes insert are enough, and each of them is needed."""

import re

import numpy as np
import pytest
from pipe_generators import sync_ops, synchronised, without

from support import EXAMPLES, ROOT, ops_named
from xasc import api
from xasc.analysis.indices import Indices
from xasc.dialects import asc
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

KERNELS = (ROOT / "tests" / "passes" / "insert_sync.mlir").read_text()
TRIPS = [{"n": n, "m": m} for n, m in [(4, 4), (3, 1), (0, 4), (1, 3), (2, 0), (0, 0)]]


def source_of(name):
    aliases = "".join(re.findall(r"^!.*\n", KERNELS, re.MULTILINE))
    return aliases + re.search(rf"func.func @{name}\(.*?^}}", KERNELS, re.DOTALL | re.MULTILINE)[0]


def runs(function, cases):
    engine = Engine(function)
    for case in cases:
        yield engine.run({k: v for k, v in case.items() if k in engine.signature.names})


def with_data(cases):
    x, y, z = np.random.default_rng(0).integers(9, size=(3, 16, 64))
    return [{"x": x, "y": y, "z": z, "all": x, **case} for case in cases]


def rules(function, cases):
    """Those of the first case that has any finding."""
    found = ({finding.rule for finding in run.findings()} for run in runs(function, cases))
    return next(filter(None, found), set())


def whole_flags(module):
    """The positions of the ops of each flag, with its ping, pong, priming and draining."""
    indices, flags = Indices(entry_function(module)), []
    for position, op in enumerate(sync_ops(module)):
        if isinstance(op, asc.FlagOperation):
            least, most = indices.bounds(indices.expr(op.id), op)
            core = next(
                (each for each in ops_named(module, "asc.launch") if each.is_ancestor(op)), 0
            )
            names, positions = {(core, op.pipes, id_) for id_ in range(least, most + 1)}, {position}
            for flag in [flag for flag in flags if flag[0] & names]:
                flags.remove(flag)
                names, positions = names | flag[0], positions | flag[1]
            flags.append((names, positions))
    return [positions for _, positions in flags]


def assert_every_mutant_is_caught(module, cases):
    assert rules(entry_function(module), cases) == set()
    assert sync_ops(module)
    for position, op in enumerate(sync_ops(module)):
        assert rules(without(module, {position}), cases), f"{op} is needless"
    for positions in whole_flags(module):
        assert rules(without(module, positions), cases) in ({"race"}, {"flag-set-twice"})


@pytest.mark.parametrize(
    ("name", "depth"),
    [
        *((name, 2) for name in ("tiles", "streamed", "branch", "workspace", "halves", "gathers")),
        ("half_done", 2),
        ("tiles", 1),
        ("tiles", 3),
    ],
)
def test_deleting_any_flag_or_barrier_is_caught(name, depth):
    assert_every_mutant_is_caught(synchronised(source_of(name), depth), with_data(TRIPS))


@pytest.mark.parametrize(
    ("name", "shapes"), [("swiglu", [(9, 130)]), ("row_softmax", [(9, 100), (3, 700)])]
)
def test_the_same_holds_for_compiled_linalg(name, shapes):
    module = api.compile(EXAMPLES / f"{name}.mlir", "asc-compile{tile=256 cores=1 ways=1}").module
    names = Engine(entry_function(module)).signature.names
    cases = [dict.fromkeys(names, np.ones(shape)) for shape in shapes]
    assert_every_mutant_is_caught(module, cases)


@pytest.mark.parametrize("name", ["tiles", "streamed", "branch", "strides", "workspace", "halves"])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_results_do_not_change(name, depth):
    text, cases = source_of(name), with_data(TRIPS)
    functions = map(entry_function, (api.parse_module(text), synchronised(text, depth)))
    for before, after in zip(*(runs(function, cases) for function in functions), strict=True):
        assert after.findings() == []
        for output in {"x", "y", "z", "result0"} & before.outputs.keys():
            np.testing.assert_array_equal(
                after.outputs[output].values, before.outputs[output].values
            )


@pytest.mark.parametrize("name", ["tiles", "streamed", "strides"])
def test_adjacent_trips_overlap(name):
    """Whichever buffer is pinned to one slot, two trips race on it."""
    module = synchronised(source_of(name))
    for position in range(len(ops_named(module, "asc.alloc"))):
        alloc = ops_named(mutant := module.clone(), "asc.alloc")[position]
        alloc.set_slot(ops_named(mutant, "asc.set_flag")[0].id, 2)
        assert rules(entry_function(mutant), with_data(TRIPS)) == {"race"}


def in_turn(count, *patterns):
    return api.parse_module(
        "!gm = memref<16x64xf32>\nfunc.func @f(%x: !gm, %y: !gm, %n: index, %m: index) {\n"
        + "".join(f"%c{value} = arith.constant {value} : index\n" for value in (0, 1, 64))
        + "scf.for %outer = %c0 to %m step %c1 {\n"
        + "".join(
            pattern.format(k=k, row="[%c1, %c64]") for pattern in patterns for k in range(count)
        )
        + "}\nfunc.return\n}"
    )


def test_more_loops_than_ids_share_them():
    module = in_turn(
        5,
        """scf.for %t{k} = %c0 to %n step %c1 {{
          %a{k} = asc.alloc : memref<1x64xf32, #asc.ub>
          asc.copy %x[%t{k}, %c0] to %a{k}[%c0, %c0] size {row}
          asc.copy %a{k}[%c0, %c0] to %y[%t{k}, %c0] size {row}
        }}""",
    )
    compiled = api.compile(module)
    assert compiled.remarks == []
    assert "pipe_barrier all" not in str(compiled)
    assert rules(entry_function(compiled.module), with_data(TRIPS)) == set()


def test_barriers_stand_in_when_ids_run_out():
    module = in_turn(
        8,
        """%a{k} = asc.alloc : memref<1x64xf32, #asc.ub>
        %r{k} = arith.constant {k} : index
        asc.copy %x[%r{k}, %c0] to %a{k}[%c0, %c0] size {row}
        """,
        "asc.copy %a{k}[%c0, %c0] to %y[%r{k}, %c0] size {row}\n",
    )
    compiled = api.compile(module)
    assert "no ids are left" in compiled.remarks[0].message
    assert "pipe_barrier all" in str(compiled)
    assert rules(entry_function(compiled.module), with_data(TRIPS)) == set()


OVERFLOWING = """func.func @f(%x: memref<512x512xf32>, %n: index) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %t = %c0 to %n step %c1 {{
    %in = asc.alloc : memref<{rows}x200xf32, #asc.ub>
    %other = asc.alloc : memref<{rows}x64xf32, #asc.ub>
    asc.copy %x[%c0, %c0] to %in[%c0, %c0] size [%c1, %c1]
    asc.copy %in[%c0, %c0] to %other[%c0, %c0] size [%c1, %c0]
  }}
  func.return
}}"""


def test_the_size_that_an_overflow_names_is_the_greatest_that_fits():
    def overflows(rows):
        module = api.parse_module(OVERFLOWING.format(rows=rows))
        return api.lint(module, "asc-multi-buffer,asc-plan-memory").findings

    (finding,) = overflows(300)
    assert finding.rule == "ub-overflow"
    assert "multi-buffering adds 240,000 B, but they do not fit without it" in finding.message
    rows = int(re.search(r"axis 0 of %in, %other shrinks from 300 to (\d+)", finding.message)[1])
    assert not overflows(rows)
    assert overflows(rows + 1)


def test_an_overflow_from_doubling_is_a_finding_of_check():
    report = api.check(api.parse_module(OVERFLOWING.format(rows=200)), "asc-compile", {"n": [1]})
    (finding,) = report.cases[0].findings
    assert "they fit with asc-multi-buffer{depth=1}" in finding.message
