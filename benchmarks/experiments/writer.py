"""Writing instruction-level MLIR from Python, with index arithmetic as Python's operators."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from xasc.targets.chips import DEFAULT_CHIP, Chip

WIDTH_BYTES = {"f32": 4, "f16": 2, "bf16": 2, "i8": 1, "f8E8M0FNU": 1}
BLOCK_BYTES = 32


def _operator(name: str, neutral: int, swap: bool = False) -> Callable[..., "Value"]:
    def apply(self: "Value", other: "Number") -> "Value":
        if other == neutral:
            return self
        operands = (other, self) if swap else (self, other)
        return self.kernel.value(f"arith.{name} {{}}, {{}} : index", *operands)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    kernel: "Kernel"
    name: str

    __add__ = __radd__ = _operator("addi", 0)
    __mul__ = __rmul__ = _operator("muli", 1)
    __sub__ = _operator("subi", 0)
    __rsub__ = _operator("subi", -1, swap=True)
    __floordiv__ = _operator("divui", 1)

    def __mod__(self, other: int) -> "Number":
        return 0 if other == 1 else self.kernel.value("arith.remui {}, {} : index", self, other)


Number = int | Value


class Kernel:
    """One function. In the text of an op, each `{}` takes an operand; an int is an index."""

    def __init__(self, name: str, chip: Chip = DEFAULT_CHIP) -> None:
        self._name, self.chip, self._ids = name, chip, count()
        self._arguments: list[str] = []
        self._constants: dict[int, str] = {}
        self._lines: list[str] = []
        self._depth = 1

    def __str__(self) -> str:
        constants = [
            f"  {name} = arith.constant {n} : index" for n, name in self._constants.items()
        ]
        head = f"func.func @{self._name}({', '.join(self._arguments)}) {{"
        text = "\n".join([head, *constants, *self._lines, "  func.return", "}", ""])
        if self.chip is DEFAULT_CHIP:
            return text
        return f'builtin.module attributes {{asc.chip = "{self.chip.name}"}} {{\n{text}}}\n'

    def _spelt(self, operand: Number) -> str:
        if isinstance(operand, Value):
            return operand.name
        return self._constants.setdefault(operand, f"%c{operand}")

    def fresh(self, hint: str = "v") -> Value:
        return Value(self, f"%{hint}{next(self._ids)}")

    def op(self, text: str, *operands: Number) -> None:
        self._lines.append("  " * self._depth + text.format(*map(self._spelt, operands)))

    def value(self, text: str, *operands: Number, hint: str = "v") -> Value:
        self.op("{} = " + text, result := self.fresh(hint), *operands)
        return result

    def argument(
        self, name: str, shape: tuple[int, ...], element: str, bypass_l2: bool = False
    ) -> Value:
        extents, marks = "x".join(map(str, shape)), " {asc.bypass_l2}" * bypass_l2
        self._arguments.append(f"%{name}: memref<{extents}x{element}>{marks}")
        return Value(self, f"%{name}")

    def alloc(
        self,
        name: str,
        space: str,
        element: str,
        size_bytes: int,
        at: int,
        slot: Number | None = None,
        apart: int = 0,
    ) -> Value:
        """A flat buffer; with `apart`, the one of two that `slot` picks."""
        type_ = f"memref<{size_bytes // WIDTH_BYTES[element]}x{element}, #asc.{space}>"
        if slot is None or not apart:
            return self.value(f"asc.alloc at {at} : {type_}", hint=name)
        return self.value(
            f"asc.alloc slot {{}} of 2 at {at} apart {apart} : {type_}", slot, hint=name
        )

    def least(self, a: Number, b: Number) -> Number:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return self.value("arith.minsi {}, {} : index", a, b)

    def clipped(self, start: Number, size: int, end: Number) -> Number:
        """The size of a tile that starts at a multiple of `size`."""
        is_even = isinstance(end, int) and end % size == 0
        return size if is_even else self.least(size, end - start)

    def test(self, a: Number, predicate: str, b: Number) -> Value:
        return self.value(f"arith.cmpi {predicate}, {{}}, {{}} : index", a, b)

    @contextmanager
    def region(self, head: str, *operands: Number) -> Iterator[None]:
        self.op(head + " {{", *operands)
        self._depth += 1
        yield
        self._depth -= 1
        self.op("}}")

    @contextmanager
    def loop(self, name: str, end: Number, start: Number = 0, step: Number = 1) -> Iterator[Value]:
        with self.region(
            "scf.for {} = {} to {} step {}", index := self.fresh(name), start, end, step
        ):
            yield index

    @contextmanager
    def launch(self, cores: int, cube: bool = False) -> Iterator[Value]:
        with self.region(
            f"asc.launch {'cube ' * cube}{{}} to {{}}", core := self.fresh("core"), cores
        ):
            yield core

    def set(self, pipes: str, id_: Number) -> None:
        self.op(f"asc.set_flag {pipes} {{}}", id_)

    def wait(self, pipes: str, id_: Number) -> None:
        self.op(f"asc.wait_flag {pipes} {{}}", id_)

    def hand_over(self, pipes: str, id_: Number) -> None:
        self.set(pipes, id_)
        self.wait(pipes, id_)

    @contextmanager
    def primed(self, ids: int, *pipes: str) -> Iterator[None]:
        """Flags that say a buffer is free: set before the first use, and taken after the last."""
        flags = [(each, id_) for each in pipes for id_ in range(ids)]
        for flag in flags:
            self.set(*flag)
        yield
        for flag in flags:
            self.wait(*flag)

    def copy(
        self,
        name: str,
        source: Value,
        from_bytes: Number,
        target: Value,
        to_bytes: Number,
        flags: str = "",
        **fields: Number,
    ) -> None:
        words = "".join(f" {field} {{}}" for field in fields)
        text = f"asc.{name} {{}} + {{}} to {{}} + {{}}{words} {flags}".rstrip()
        self.op(text, source, from_bytes, target, to_bytes, *fields.values())
