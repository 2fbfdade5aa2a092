"""Writing vector functions on f32 lanes. One argument is all of UB, so offsets are addresses."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from .writer import Kernel, Number, Value

LANES, REGISTER_BYTES, UB_ELEMENTS = 64, 256, 248 * 256
LOWEST = -3.40282347e38
_TYPE = "!ascv.reg<f32>"


class VectorKernel(Kernel):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._arguments.append(f"%ub: memref<{UB_ELEMENTS}xf32, #asc.ub>")

    @contextmanager
    def function(self) -> Iterator[None]:
        with self.region("asc.vf"):
            yield

    def number(self, number: float) -> Value:
        return self.value(f"arith.constant {number:.8e} : f32")

    def mask(self, pattern: str = "all") -> Value:
        return self.value(f"ascv.create_mask b32 {pattern}")

    def next_mask(self, left: Number) -> tuple[Value, Value]:
        mask, rest = self.fresh("mask"), self.fresh("rest")
        self.op("{}, {} = ascv.update_mask b32 {}", mask, rest, left)
        return mask, rest

    def compute(self, name: str, *operands: Value) -> Value:
        return self.value(f"ascv.{name} {', '.join(['{}'] * len(operands))} : {_TYPE}", *operands)

    def filled(self, number: float) -> Value:
        return self.compute("duplicate", self.number(number))

    def load(self, at: Number) -> Value:
        return self.value(f"ascv.load_align %ub + {{}} : {_TYPE}", at)

    def store(self, value: Value, at: Number, mask: Value, mode: str = "") -> None:
        self.op(f"ascv.store_align {mode} {{}}, %ub + {{}}, {{}}", value, at, mask)

    def append(self, value: Value, at: Number, stream: Value) -> Value:
        """Lane 0, to an unaligned stream."""
        return self.value("ascv.store_unalign {}, %ub + {} count {}, {}", value, at, 1, stream)

    def repeat(
        self, trips: int, body: Callable[..., Sequence[Number] | None], *initial: Number
    ) -> Sequence[Number]:
        """A Hardware Loop. `body` takes the counter and the carried values, and gives new ones."""
        counter, carried = self.fresh("i"), [self.fresh() for _ in initial]
        results = [self.fresh() for _ in initial]
        head = "ascv.loop {} to {}"
        if initial:
            pairs = ", ".join(["{} = {}"] * len(initial))
            head = f"{', '.join(['{}'] * len(initial))} = {head} iter_args({pairs})"
        given = [each for pair in zip(carried, initial, strict=True) for each in pair]
        with self.region(head, *results, counter, trips, *given):
            passed = body(counter, *carried) or ()
            self.op("ascv.yield " + ", ".join(["{}"] * len(passed)), *passed)
        return results

    def unrolled(
        self, trips: int, ways: int, body: Callable[..., Sequence[Number]], *carried: Number
    ) -> Sequence[Number]:
        """As `#pragma unroll` leaves a loop whose count is an argument: another does the rest."""

        def copies(counter: Value, *values: Number) -> Sequence[Number]:
            for copy in range(ways):
                values = (*body(counter * ways + copy, *values),)
            return values

        after = self.repeat(trips // ways, copies, *carried)
        if ways == 1:
            return after
        done = trips - trips % ways
        return self.repeat(trips % ways, lambda i, *values: body(i + done, *values), *after)
