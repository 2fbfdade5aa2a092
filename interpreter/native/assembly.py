"""Writing LLVM IR as text. It holds only numbers and names that we make up."""

import struct
from collections.abc import Callable, Iterable
from typing import NamedTuple

LIKELY = ', !prof !{!"branch_weights", i32 999, i32 1}'
UNLIKELY = ', !prof !{!"branch_weights", i32 1, i32 999}'


class NotCoveredError(Exception):
    """The native engine has no form of this op, or not for these types."""


class Value(NamedTuple):
    text: str
    element: str
    lanes: int = 0
    """0 for a scalar."""

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def bits(self) -> int:
        """Of one element."""
        return {"float": 32, "double": 64}.get(self.element) or int(self.element[1:])

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


Operand = Value | float
"""A number takes the type of the value beside it."""


def constant(number: float, element: str, lanes: int = 0) -> Value:
    if element in ("float", "double"):
        text = "0x" + struct.pack(">d", number).hex()
    else:
        half = 1 << (int(element[1:]) - 1)
        text = str((int(number) + half) % (2 * half) - half)
    return Value(f"splat ({element} {text})" if lanes else text, element, lanes)


def listed(numbers: Iterable[int], element: str) -> Value:
    items = [str(constant(number, element)) for number in numbers]
    return Value(f"<{', '.join(items)}>", element, len(items))


def like(model: Value, operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else constant(operand, model.element, model.lanes)


class Assembly:
    """The body of one function."""

    def __init__(self, definitions: dict[str, str], features: frozenset[str] = frozenset()):
        self.features = features
        """Of the processor, by LLVM's names."""
        self.definitions = definitions
        """The functions that the module declares or defines, by name."""
        self._slots: list[str] = []
        self._lines: list[str] = []

    @property
    def body(self) -> str:
        return "\n".join((*self._slots, *self._lines))

    def line(self, text: str) -> None:
        self._lines.append(text)

    def label(self) -> str:
        self.line("")
        return f"b{len(self._lines)}"

    def emit(self, text: str, element: str, lanes: int = 0) -> Value:
        self.line(f"{(name := f'%v{len(self._lines)}')} = {text}")
        return Value(name, element, lanes)

    def guard(self, is_ordinary: Value) -> None:
        """Give up unless this holds."""
        label = self.label()
        self.line(f"br {is_ordinary}, label %{label}, label %give.up{LIKELY}\n{label}:")

    def slot(self, type_: str) -> Value:
        self._slots.append(f"{(name := f'%s{len(self._slots)}')} = alloca {type_}, align 64")
        return Value(name, "ptr")

    def variable(self, initial: Value) -> Value:
        self.store(initial, slot := self.slot(initial.type))
        return slot

    def load(self, pointer: Value, element: str, lanes: int = 0) -> Value:
        return self.emit(
            f"load {Value('', element, lanes).type}, {pointer}, align 1", element, lanes
        )

    def store(self, value: Value, pointer: Value) -> None:
        self.line(f"store {value}, {pointer}, align 1")

    def at(self, pointer: Value, index: Value | int, element: str = "i8") -> Value:
        place = index if isinstance(index, Value) else constant(index, "i64")
        return self.emit(f"getelementptr {element}, {pointer}, {place}", "ptr")

    def op(self, name: str, a: Value, b: Operand) -> Value:
        element = "i1" if "cmp" in name else a.element
        return self.emit(f"{name} {a}, {like(a, b).text}", element, a.lanes)

    def select(self, condition: Value, a: Value, b: Operand) -> Value:
        return self.emit(f"select {condition}, {a}, {like(a, b)}", a.element, a.lanes)

    def cast(self, name: str, value: Value, element: str) -> Value:
        if value.element == element:
            return value
        result = Value("", element, value.lanes)
        return self.emit(f"{name} {value} to {result.type}", element, value.lanes)

    def view(self, value: Value, element: str) -> Value:
        """The same bits as a vector of another element."""
        lanes = max(value.lanes, 1) * value.bits // Value("", element).bits
        return self.emit(f"bitcast {value} to <{lanes} x {element}>", element, lanes)

    def shuffle(self, a: Value, places: Iterable[int], b: Operand = 0) -> Value:
        order = listed(places, "i32")
        return self.emit(f"shufflevector {a}, {like(a, b)}, {order}", a.element, order.lanes)

    def splat(self, value: Value, lanes: int) -> Value:
        return self.shuffle(value if value.lanes else self.view(value, value.element), [0] * lanes)

    def call(self, name: str, result: Value, *arguments: Value) -> Value:
        """`result` gives only the type."""
        text = f"call {result.type} @{name}({', '.join(map(str, arguments))})"
        return self.emit(text, result.element, result.lanes)

    def intrinsic(self, name: str, first: Value, *others: Operand) -> Value:
        kind = first.element if first.element[0] == "i" else f"f{first.bits}"
        symbol = f"llvm.{name}.{f'v{first.lanes}' if first.lanes else ''}{kind}"
        result = Value("", first.element) if "reduce" in name else first
        arguments = [first, *(like(first, each) for each in others)]
        types = ", ".join(each.type for each in arguments)
        self.definitions[symbol] = f"declare {result.type} @{symbol}({types})"
        return self.call(symbol, result, *arguments)

    def guard_zero(self, value: Value) -> None:
        self.guard(self.op("icmp eq", self.intrinsic("vector.reduce.or", value), 0))

    def shared(self, function: Callable[..., Value], *arguments: Value) -> Value:
        """Call one copy of a long `function`, whose result has the type of its first argument."""
        name = f"{function.__name__}.{arguments[0].lanes}"
        if name not in self.definitions:
            inner = Assembly(self.definitions, self.features)
            formal = [each._replace(text=f"%a{place}") for place, each in enumerate(arguments)]
            result = function(inner, *formal)
            head = f"define internal fastcc {result.type} @{name}({', '.join(map(str, formal))})"
            self.definitions[name] = f"{head} {{\n{inner.body}\nret {result}\n}}"
        first = arguments[0]
        text = f"call fastcc {first.type} @{name}({', '.join(map(str, arguments))})"
        return self.emit(text, first.element, first.lanes)
