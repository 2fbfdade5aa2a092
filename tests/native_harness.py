"""Running a kernel in both engines."""

import re
import zlib
from random import Random

import numpy as np
from vector_harness import assert_same_bits

from support import LONG_RUN
from xasc import api
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine
from xasc.interpreter.values import UNWRITTEN

CHIPS = ("ascend950", "ascend910b")
WILD = (-(2**63), -(2**32), -512, -32, -1, 0, 1, 255, 256, 4095, 4096, 2**16 - 1, 2**16, 2**18)
WILD += (2**21, 2**31, 2**32, 2**40 - 1, 2**58, 2**59 + 1, 2**62, 2**63 - 512, 2**63 - 1)


def _assert_same_writers(got, want, name):
    """For one element of each pair of access numbers, which stands for all."""
    buffers = [run.outputs[name].buffer for run in (got, want)]
    if buffers[0] is None or not buffers[0].all_elements.size:
        return
    ours, theirs = (x.memory.writer[x.all_elements * x.dtype.itemsize] for x in buffers)
    _, firsts = np.unique(ours.astype(np.int64) << 32 | theirs, return_index=True)
    for index in (np.unravel_index(first, ours.shape) for first in firsts):
        assert got.writer_of(name, index) is want.writer_of(name, index), (name, index)


def assert_same_run(got, want):
    assert got.faults == want.faults, (got.faults, want.faults)
    assert got.statistics == want.statistics, (got.statistics, want.statistics)
    for name, output in want.outputs.items():
        ours, defined = got.outputs[name], ~output.undefined
        np.testing.assert_array_equal(ours.undefined, output.undefined)
        np.testing.assert_array_equal(ours.poison == UNWRITTEN, output.poison == UNWRITTEN)
        assert_same_bits(ours.values[defined], output.values[defined])
        assert got.has_written(name) == want.has_written(name)
        _assert_same_writers(got, want, name)
    assert got.findings() == want.findings(), (got.findings(), want.findings())


def _assert_same_space(got, want, space, dtype):
    ours, theirs = (run._machine.spaces[space] for run in (got, want))
    np.testing.assert_array_equal(ours.poison != 0, theirs.poison != 0)
    is_clean = ~theirs.poison[:-32].reshape(-1, np.dtype(dtype).itemsize).any(axis=1)
    assert_same_bits(*(x.data.view(dtype)[: len(is_clean)][is_clean] for x in (ours, theirs)))


def on_both(module, *cases, processor=None, shapes=None, spaces=None):
    """Compares the engines on each case, and gives the native runs.

    `spaces` names memories of the chip to compare too, each with the type of its elements.
    """
    function = entry_function(module)
    engines = [Engine(function, True, name, processor) for name in ("reference", "native")]
    runs = []
    for arguments in cases:
        want, got = (engine.run(arguments, shapes) for engine in engines)
        try:
            assert_same_run(got, want)
            for space, dtype in (spaces or {}).items() if not want.faults else ():
                _assert_same_space(got, want, space, dtype)
        except AssertionError as error:
            error.add_note(f"with {_scalars(arguments)}")
            raise
        runs.append(got)
    return runs


def calls(run, how):
    return sum(getattr(use, how) for use in run.statistics.engines.values())


def _scalars(arguments):
    return {name: value for name, value in arguments.items() if np.ndim(value) == 0}


def some(variants, every):
    """All of them in a long run, and else one in so many."""
    return list(variants)[:: 1 if LONG_RUN else every]


def filled_in(arguments, body):
    """In `body`, each $name is an argument of type index, and each #number a constant.

    Gives the text of all arguments, of the constants, and of the body.
    """
    names, numbers = (sorted({*re.findall(each, body)}) for each in (r"\$(\w+)", r"#(\d+)"))
    formal = ", ".join(filter(None, (arguments, *(f"%{name}: index" for name in names))))
    constants = "".join(f"%n{each} = arith.constant {each} : index " for each in numbers)
    return formal, constants, re.sub(r"#(?=\d)", "%n", body).replace("$", "%")


def open_kernel(chip, arguments, body):
    """`body` is as `filled_in` takes it."""
    formal, constants, body = filled_in(arguments, body)
    return api.parse_module(
        f'module attributes {{asc.chip = "{chip}"}} {{ func.func @kernel({formal}) {{\n'
        f"{constants}\n{body}\nfunc.return }} }}"
    )


class Dice(Random):
    def pick(self, *choices):
        return self.choice(choices)

    def below(self, stop, step=1):
        """The ends are likelier than the rest."""
        return self.pick(0, stop - 1, *(self.randrange(stop) for _ in range(6))) * step

    def noise(self, count, dtype, poison=0.3):
        """Modest numbers or any bits. With the chance `poison`, some are unwritten."""
        rng, dtype = np.random.default_rng(self.getrandbits(32)), np.dtype(dtype)
        values = rng.integers(256, size=count * dtype.itemsize, dtype=np.uint8).view(dtype)
        if dtype.kind not in "iu" and self.random() < 0.7:
            values = rng.normal(0, 3, count).astype(dtype)
        share = self.pick(0.001, 0.01, 0.1) * (self.random() < poison)
        return np.ma.array(values, mask=rng.random(count) < share)

    def spoilt(self, case):
        """Now and then with a wild field, or one that is slightly off."""
        fields = [name for name, value in case.items() if type(value) is int]
        for name in self.sample(fields, min(len(fields), self.pick(0, 0, 0, 0, 0, 1, 1, 2))):
            near = case[name] + self.pick(-32, -1, 1, 2, 16, 32)
            case[name] = self.pick(self.choice(WILD), min(max(near, WILD[0]), WILD[-1]))
        return case


def fuzz(module, draw, cases=12, may_give_up=lambda _: False, **options):
    """Compares the engines on what `draw` makes of some dice. Spare fields are dropped.

    Native code must finish every case that has no fault, but for those that `may_give_up` names.
    """
    dice = Dice(zlib.crc32(str(module).encode()) + LONG_RUN)
    names = {each.name_hint for each in entry_function(module).args}
    natives = 0
    # A second round is rare, and keeps an unlucky first from failing.
    for _ in range(3):
        drawn = [
            dice.spoilt({name: value for name, value in draw(dice).items() if name in names})
            for _ in range(LONG_RUN or cases)
        ]
        for case, run in zip(drawn, on_both(module, *drawn, **options), strict=True):
            natives += calls(run, "native")
            is_excused = run.faults or may_give_up(case)
            assert calls(run, "native") or is_excused, f"gave up with {_scalars(case)}"
        if natives >= len(drawn) / 4:
            return
    raise AssertionError(f"only {natives} cases ran natively")


def is_far(case):
    """Whether an offset may lie far outside its buffer, which is right if nothing is touched."""
    return any(type(value) is int and not 0 <= value < 2**13 for value in case.values())
