"""Integer expressions, control flow and routines, written in Python and emitted as LLVM IR.

Addresses are integers too. Every function takes the address of the state and some i64, and
returns an i64 that is negative if it has given up.
"""

from collections.abc import Callable, Generator, Hashable
from contextlib import contextmanager
from functools import cache, partial, wraps
from typing import Protocol, TypeAlias

from .assembly import LIKELY, UNLIKELY, Assembly, Value, constant, like
from .jit import MachineCode, Processor, compiled, features_of

WORD_BYTES = 8


def _operator(name: str, reflected: bool = False) -> Callable[["Term", "Int"], "Term"]:
    def apply(self: "Term", other: "Int") -> "Term":
        a, b = self.value, self.beside(other)
        return Term(self.code, self.code.op(name, *((b, a) if reflected else (a, b))))

    return apply


class Term:
    """An integer, or lanes of them. Comparisons are signed; division and `>>` are unsigned."""

    __slots__ = ("code", "value")

    def __init__(self, code: "Code", value: Value):
        self.code, self.value = code, value

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __and__ = __rand__ = _operator("and")
    __or__ = __ror__ = _operator("or")
    __xor__ = _operator("xor")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", reflected=True)
    __rshift__, __floordiv__, __mod__ = _operator("lshr"), _operator("udiv"), _operator("urem")
    __lt__, __le__ = _operator("icmp slt"), _operator("icmp sle")
    __gt__, __ge__ = _operator("icmp sgt"), _operator("icmp sge")
    equals, differs = _operator("icmp eq"), _operator("icmp ne")
    is_below = _operator("icmp ult")
    """From 0 up to the other, which is not negative."""

    def __neg__(self) -> "Term":
        return 0 - self

    def __invert__(self) -> "Term":
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a term has no value until the code runs")

    def __getitem__(self, word: "Int") -> "Term":
        """A word of the record at this address."""
        return self.code.read(self + word * WORD_BYTES)

    def __setitem__(self, word: "Int", value: "Int") -> None:
        self.code.write(self + word * WORD_BYTES, value)

    def beside(self, other: "Int") -> Value:
        """`other`, with as many lanes."""
        if not isinstance(other, Term):
            return like(self.value, other)
        value = other.to(self.value.element).value
        return self.code.splat(value, self.value.lanes) if self.value.lanes > value.lanes else value

    def to(self, element: str) -> "Term":
        """Zero-extended, or truncated."""
        name = "zext" if self.value.bits < int(element[1:]) else "trunc"
        return Term(self.code, self.code.cast(name, self.value, element))

    def spread(self, element: str, lanes: int) -> "Term":
        return Term(self.code, self.code.splat(self.to(element).value, lanes))

    def is_within(self, least: "Int", greatest: "Int") -> "Term":
        return (self >= least) & (self <= greatest)

    def at_least(self, other: "Int") -> "Term":
        return Term(self.code, self.code.intrinsic("smax", self.value, self.beside(other)))

    def at_most(self, other: "Int") -> "Term":
        return Term(self.code, self.code.intrinsic("smin", self.value, self.beside(other)))

    def over(self, divisor: int) -> "Term":
        """The quotient, rounded up."""
        return (self + (divisor - 1)) // divisor

    def aligned(self, granule: int) -> "Term":
        return self.over(granule) * granule

    def chooses(self, a: "Int", b: "Int") -> "Term":
        """`a` if this holds, and else `b`."""
        model = a if isinstance(a, Term) else self.code.term(b)
        return Term(self.code, self.code.select(self.value, model.beside(a), model.beside(b)))

    def packed(self) -> "Term":
        """A bit for each lane that is not 0."""
        flags = self.value if self.value.element == "i1" else self.differs(0).value
        bits = f"i{max(flags.lanes, 1)}"
        return Term(self.code, self.code.emit(f"bitcast {flags} to {bits}", bits))

    def any(self) -> "Term":
        return self.packed().differs(0)

    def unpacked(self, lanes: int) -> "Term":
        """A flag for each of its lowest bits."""
        return Term(self.code, self.code.view(self.to(f"i{lanes}").value, "i1"))

    def ones(self, element: str) -> "Term":
        """All bits set in each lane that is not 0."""
        return Term(self.code, self.code.cast("sext", self.differs(0).value, element))


Int: TypeAlias = Term | int


class Cell:
    """A variable."""

    def __init__(self, code: "Code", initial: Int):
        self._model = code.term(initial)
        self._slot = code.variable(self._model.value)

    @property
    def value(self) -> Term:
        code, model = self._model.code, self._model.value
        return Term(code, code.load(self._slot, model.element, model.lanes))

    @value.setter
    def value(self, new: Int) -> None:
        self._model.code.store(self._model.beside(new), self._slot)


class Code(Assembly):
    def __init__(self, definitions: dict[str, str], processor: Processor, argument_count: int):
        super().__init__(definitions, features_of(processor))
        self.processor = processor
        self.state, *self.arguments = (
            Term(self, Value(f"%a{place}", "i64")) for place in range(1 + argument_count)
        )

    def require(self, *conditions: Term) -> None:
        """Give up unless all hold."""
        for each in conditions:
            self.guard(each.value)

    def term(self, value: Int | Value) -> Term:
        if isinstance(value, Term):
            return value
        return Term(self, value if isinstance(value, Value) else constant(value, "i64"))

    def freeze(self, value: Value) -> Value:
        return self.emit(f"freeze {value}", value.element, value.lanes)

    def cell(self, initial: Int) -> Cell:
        return Cell(self, initial)

    def scratch(self, size_bytes: int) -> Term:
        return Term(self, self.cast("ptrtoint", self.slot(f"[{size_bytes} x i8]"), "i64"))

    def _pointer(self, address: Int) -> Value:
        return self.cast("inttoptr", self.term(address).value, "ptr")

    def read(self, address: Int, element: str = "i64", lanes: int = 0) -> Term:
        return Term(self, self.load(self._pointer(address), element, lanes))

    def write(self, address: Int, value: Int | Value) -> None:
        self.store(self.term(value).value, self._pointer(address))

    def _on_bytes(self, name: str, target: Int, source: Value, size_bytes: Int) -> None:
        self.definitions[name] = f"declare void @{name}(ptr, {source.type}, i64, i1)"
        size = self.term(size_bytes).value
        self.line(f"call void @{name}({self._pointer(target)}, {source}, {size}, i1 0)")

    def copy(self, target: Int, source: Int, size_bytes: Int) -> None:
        self._on_bytes("llvm.memmove.p0.p0.i64", target, self._pointer(source), size_bytes)

    def fill(self, target: Int, byte: Int, size_bytes: Int) -> None:
        self._on_bytes("llvm.memset.p0.i64", target, self.term(byte).to("i8").value, size_bytes)

    @contextmanager
    def either(self, condition: Term, likely: bool | None = None) -> Generator[Callable[[], None]]:
        """Gives a function that starts the other arm."""
        first, second, end = self.label(), self.label(), self.label()
        weights = {None: "", True: LIKELY, False: UNLIKELY}[likely]
        self.line(f"br {condition.value}, label %{first}, label %{second}{weights}\n{first}:")
        yield partial(self.line, f"br label %{end}\n{second}:")
        self.line(f"br label %{end}\n{end}:")

    @contextmanager
    def when(self, condition: Term, likely: bool | None = None) -> Generator[None]:
        with self.either(condition, likely) as otherwise:
            yield
            otherwise()

    @contextmanager
    def repeating(self) -> Generator[Callable[[Term], None]]:
        """Gives a function that leaves the loop unless its argument holds."""
        head, end = self.label(), self.label()

        def go_on_if(condition: Term) -> None:
            label = self.label()
            self.line(f"br {condition.value}, label %{label}, label %{end}\n{label}:")

        self.line(f"br label %{head}\n{head}:")
        yield go_on_if
        self.line(f"br label %{head}\n{end}:")

    @contextmanager
    def loop(self, stop: Int, start: Int = 0, step: Int = 1) -> Generator[Term]:
        counter = self.cell(start)
        with self.repeating() as go_on_if:
            go_on_if((current := counter.value) < stop)
            yield current
            counter.value = current + step

    def finish(self, result: Int = 0) -> None:
        self.line(f"ret {self.term(result).to('i64').value}\n{self.label()}:")

    def finish_if(self, condition: Term, result: Int = 0) -> None:
        with self.when(condition):
            self.finish(result)

    def invoke(self, target: str, *arguments: Int) -> Term:
        """If the function gives up, so does this one."""
        listed = ", ".join(str(self.term(x).to("i64").value) for x in (self.state, *arguments))
        result = self.term(self.emit(f"call i64 {target}({listed})", "i64"))
        self.require(result >= 0)
        return result

    def definition(self, head: str, result: Int = 0) -> str:
        self.line(f"ret {self.term(result).to('i64').value}\ngive.up:\nret i64 -1")
        formal = ", ".join(str(each.value) for each in (self.state, *self.arguments))
        return f"define {head}({formal}) noinline {{\n{self.body}\n}}"

    def machine_code(self, result: Int = 0, is_optimised: bool = True) -> MachineCode:
        own = self.definition("i64 @run", result)
        return compiled("\n".join((*self.definitions.values(), own)), self.processor, is_optimised)


class Routine(Protocol):
    def __call__(self, code: Code, *arguments: Int, **variant: Hashable) -> Term: ...


def routine(write: Callable[..., Int | None]) -> Routine:
    """Turns what writes some code into what writes a call of it.

    It is compiled once in a process, for each choice of its keyword arguments.
    """

    @cache
    def built(processor: Processor, argument_count: int, **variant: Hashable) -> MachineCode:
        code = Code({}, processor, argument_count)
        result = write(code, *code.arguments, **variant)
        return code.machine_code(0 if result is None else result)

    @wraps(write)
    def call(code: Code, *arguments: Int, **variant: Hashable) -> Term:
        address = built(code.processor, len(arguments), **variant).address
        return code.invoke(f"inttoptr (i64 {address} to ptr)", *arguments)

    return call
