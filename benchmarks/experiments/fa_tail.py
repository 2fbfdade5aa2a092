"""The tail study: attention with one tile of up to 256 keys for each 128 queries.

Source: hicann/ops-transformer issue 7031, and attention/flash_attn/op_kernel at 128d48e and
9427a23. The `old` softmax works on the whole width of the tile, in strips. The `new` one works on
the keys that there are, in groups of 32.

The study leaves much unsaid. Assumed, for all ten cases: 32 cube cores, each with a run of
adjacent tiles; f16; no mask and no LSE; one K and V for all tiles, which each tile loads again;
a Q and an output of its own for each tile. A Mutex costs what a flag each way does.

One change: the vendor narrows the output in place, with no barrier. The sanitizer calls that a
race, so here it goes to a buffer of its own, under the same flags.
"""

from functools import partial
from math import inf

from . import Case
from .falite_writer import BLOCK_BYTES, LOWEST, REGISTER_BYTES, Index, Number, Place, Writer

ROWS, TILE, HEAD, WIDTH = 64, 128, 128, 256
"""The queries of a vector core and of a tile, and the room for keys."""
GROUP, FRACTAL_BLOCKS = 32, 17
GROUP_BYTES = 8 * FRACTAL_BLOCKS * BLOCK_BYTES
STRIP = WIDTH // 2
TILE_BYTES = 2 * TILE * HEAD
SCALE = HEAD**-0.5
BEHIND = 2
WEIGHTS = 5
"""The first id of the flags between cores that say that P is in L1."""


class _Kernel:
    def __init__(self, w: Writer, in_groups: bool, keys: int, tiles: int) -> None:
        self.w, self.in_groups, self.keys, self.tiles = w, in_groups, keys, tiles
        self.p = w.alloc("l1", "f16", 2 * TILE * WIDTH, 3)
        self.q = w.alloc("l1", "f16", TILE_BYTES, 2)
        self.kv = w.alloc("l1", "f16", 2 * WIDTH * HEAD, 4)
        self.a, self.b = (w.alloc(l0, "f16", TILE_BYTES, 2) for l0 in ("l0a", "l0b"))
        # The scores of more than 128 keys need two of the vendor's four slots.
        self.c_slots = 4 if keys <= TILE else 2
        self.c = w.alloc("l0c", "f32", 4 * TILE * HEAD * 4 // self.c_slots, self.c_slots)
        self.results = w.alloc("ub", "f32", 4 * ROWS * WIDTH, 2)
        self.output = w.alloc("ub", "f32", 4 * ROWS * HEAD)
        weights_bytes = WIDTH // GROUP * GROUP_BYTES if in_groups else 130 * WIDTH
        self.weights = w.alloc("ub", "f16", weights_bytes, 2)
        self.total, self.top, self.alpha = (w.alloc("ub", "f32", 4 * ROWS, 3) for _ in range(3))
        self.narrow = w.alloc("ub", "f16", TILE_BYTES // 2)
        self.score_steps = [range(k, k + 64) for k in range(0, HEAD, 64)]
        self.output_steps = [range(k, min(k + 128, keys)) for k in range(0, keys, 128)]

    def run(self, first_tile: Number) -> None:
        w = self.w
        cube = {"mte1 -> mte2": 6, "m -> mte1": 2, "fix -> m": self.c_slots}
        with w.free_slots(cube, {"mte3 -> v": 3, "v": 2}), w.loop(self.tiles + BEHIND) as turn:
            with w.when(turn, "ult", self.tiles):
                outputs = w.arith("maxsi", turn - BEHIND, 0)
                self.find_scores(first_tile + turn, turn, outputs)
                self.find_weights(turn, (turn + outputs) % 2)
            earlier = turn - BEHIND
            with w.when(earlier, "ult", self.tiles):
                scores = w.arith("minsi", turn + 1, self.tiles)
                self.find_output(scores, earlier)
                self.finish(first_tile + earlier, earlier, (scores + earlier) % 2)

    def product(self, name: str, scores: Number, outputs: Number, step, rows: int, split: str):
        """The product that follows so many of each kind. All take slots from the same rings."""
        w, products = self.w, scores + outputs
        kv, l0c, result = products % 4, products % self.c_slots, products % 2
        steps = scores * len(self.score_steps) + outputs * len(self.output_steps)
        w.wait("mte1 -> mte2", kv)
        w.to_l1(Place(f"%{name}"), self.kv[kv], self.keys, HEAD)
        w.hand_over("mte2 -> mte1", kv)
        w.wait("fix -> m", l0c)
        for index, k in enumerate(self.score_steps if name == "k" else self.output_steps):
            l0 = (steps + index) % 2
            w.wait("m -> mte1", l0)
            step(self.kv[kv], a := self.a[l0], b := self.b[l0], k)
            w.hand_over("mte1 -> m", l0)
            w.mmad(a, b, self.c[l0c], rows, TILE, len(k), adds=index > 0)
            w.set("m -> mte1", l0)
        w.hand_over("m -> fix", l0c)
        w.wait("fix", result)
        w.fixpipe(self.c[l0c], self.results[result], rows, TILE, split)
        w.set("fix -> m", l0c)
        w.set("mte1 -> mte2", kv)
        w.set("fix", result)

    def find_scores(self, tile: Number, turn: Number, outputs: Number) -> None:
        w, slot = self.w, turn % 2
        q, flag = self.q[slot], slot + 4

        def step(keys: Place, a: Place, b: Place, k: range) -> None:
            w.to_l0(keys, a, self.keys, k, self.keys)
            w.to_l0(q, b, TILE, k, TILE)

        w.wait("mte1 -> mte2", flag)
        w.to_l1(Place("%q", TILE_BYTES)[tile], q, TILE, HEAD)
        w.hand_over("mte2 -> mte1", flag)
        self.product("k", turn, outputs, step, self.keys, "dual_columns")
        w.set("mte1 -> mte2", flag)

    def find_output(self, scores: Number, turn: Number) -> None:
        w, slot = self.w, turn % 3
        p = self.p[slot]

        def step(values: Place, a: Place, b: Place, k: range) -> None:
            w.to_l0(p, a, self.keys, k, TILE, transposed=True)
            w.to_l0(values, b, self.keys, k, HEAD, transposed=True)

        w.wait("mte1", slot + WEIGHTS)
        self.product("v", scores, turn, step, TILE, "dual_rows")

    def find_weights(self, turn: Number, result: Number) -> None:
        w, slot, state, keys = self.w, turn % 2, turn % 3, self.keys
        with w.vector_cores() as half:
            w.fill(self.total[state], 0.0, ROWS)
            w.fill(self.top[state], -inf, ROWS)
            w.op("asc.pipe_barrier v")
            w.wait("v", result)
            w.wait("mte3 -> v", slot)
            self.softmax(self.results[result], p := self.weights[slot], state)
            w.hand_over("v -> mte3", slot)
            to = self.p[state] + half * (4 * keys * BLOCK_BYTES)
            if self.in_groups:
                for m in range(4):
                    source = p + m * FRACTAL_BLOCKS * BLOCK_BYTES
                    gap = 4 * FRACTAL_BLOCKS - 16
                    w.copy(source, to + m * keys * BLOCK_BYTES, 16 * BLOCK_BYTES, keys // 16, gap)
            else:
                for strip, first in enumerate(range(0, keys, STRIP)):
                    n = min(STRIP, keys - first)
                    source = p + strip * 4 * (STRIP + 1) * BLOCK_BYTES
                    gaps = (STRIP + 1 - n, keys - n)
                    w.copy(source, to + first * BLOCK_BYTES, n * BLOCK_BYTES, 4, *gaps)
            w.set("mte3 -> v", slot)
            w.set("v", result)
            w.set("mte3", state + WEIGHTS)

    def softmax(self, s: Place, p: Place, state: Number) -> None:
        w, width = self.w, self.keys if self.in_groups else WIDTH
        top_at, total_at, alpha_at = self.top[state], self.total[state], self.alpha[state]

        def columns(start: Place, apart: int) -> list[str]:
            return [w.load(start + column * apart * REGISTER_BYTES) for column in range(4)]

        def join(name: str, x: list[str]) -> str:
            pairs = [w.lanes(name, x[i], x[i + 2], mask) for i in range(2)]
            return w.lanes(name, *pairs, mask)

        def maxima(i: Index, tops: list[str]) -> list[str]:
            scores = columns(s + i * (4 * REGISTER_BYTES), 1)
            return [w.lanes("max", top, x, mask) for top, x in zip(tops, scores, strict=True)]

        def exps(s: Place, p: Place, apart: int, stride: int, i: Index, totals: list[str]):
            scaled = [
                w.lanes("muls", x, SCALE, mask) for x in columns(s + i * REGISTER_BYTES, apart)
            ]
            weights = [w.lanes("exp_sub", x, top, mask) for x in scaled]
            pairs = []
            for pair in (weights[::2], weights[1::2]):
                narrow = [w.lanes("cast round", x, mask, element="f16", then="sat") for x in pair]
                pairs.append(w.two("deinterleave", *narrow, tail=": !ascv.reg<f16>")[0])
            to, totals = p + i * BLOCK_BYTES, list(totals)
            for first, pair in enumerate(pairs):
                w.store_blocks(pair, to + first * apart * BLOCK_BYTES, stride, narrow_mask)
                for column in (first, first + 2):
                    totals[column] = w.lanes("add", weights[column], totals[column], mask)
            return totals

        def group(g: Index, totals: list[str]) -> list[str]:
            places = (s + g * (GROUP * REGISTER_BYTES), p + g * GROUP_BYTES)
            return w.carry(GROUP // 4, totals, partial(exps, *places, GROUP // 4, FRACTAL_BLOCKS))

        with w.vf():
            mask, narrow_mask = w.mask(), w.mask("b16 all")
            *tops, fill = (w.lanes("duplicate", LOWEST) for _ in range(5))
            with w.hardware_loop(width - self.keys) as i:
                w.store(fill, s + (i + self.keys) * REGISTER_BYTES, mask)
            w.op("asc.barrier store -> load")
            tops = w.carry(width // 4, tops, maxima)
            old = w.load(top_at)
            top = w.lanes("max", w.lanes("muls", join("max", tops), SCALE, mask), old, mask)
            alpha = w.lanes("exp_sub", old, top, mask)
            w.store(top, top_at, mask)
            w.store(alpha, alpha_at, mask)
            totals = [w.lanes("duplicate", 0.0) for _ in range(4)]
            if self.in_groups:
                totals = w.carry(width // GROUP, totals, group)
            else:
                totals = w.carry(width // 4, totals, partial(exps, s, p, width // 4, STRIP + 1))
            total = join("add", totals)
            kept = w.lanes("mul", w.load(total_at), alpha, mask)
            w.store(w.lanes("add", kept, total, mask), total_at, mask)

    def finish(self, tile: Number, turn: Number, result: Number) -> None:
        """Copies the product, divides it, narrows it and sends it out."""
        w, output = self.w, self.output
        with w.vector_cores() as half:
            product, total = self.results[result], self.total[turn % 3]
            w.wait("v", result)
            w.wait("mte3 -> v", 2)
            with w.vf():
                mask = w.mask()
                with w.hardware_loop(4 * ROWS * HEAD // REGISTER_BYTES) as i:
                    at = i * REGISTER_BYTES
                    w.store(w.load(product + at), output + at, mask)
            w.set("v", result)
            with w.vf():
                mask, zeros = w.mask(), w.lanes("duplicate", 0.0)
                with w.hardware_loop(ROWS) as row:
                    divisor = w.load(total + row * 4, "broadcast")
                    is_blind = w.value("ascv.compare eq", divisor, ",", zeros, ",", mask)
                    with w.hardware_loop(HEAD // 64) as i:
                        valid = w.first_lanes(HEAD, i)
                        at = output + row * (4 * HEAD) + i * REGISTER_BYTES
                        quotient = w.lanes("div", w.load(at), divisor, valid)
                        w.store(w.lanes("select", zeros, quotient, is_blind), at, valid)
            w.narrow(output, self.narrow, ROWS * HEAD, "f16", "round")
            w.hand_over("v -> mte3", 2)
            to = Place("%o", TILE_BYTES)[tile] + half * (TILE_BYTES // 2)
            w.copy(self.narrow, to, TILE_BYTES // 2)
            w.set("mte3 -> v", 2)


def kernel(layout: str, keys: int, tiles: int = 32_768, cores: int = 32) -> str:
    """`layout` is `old` or `new`."""
    if keys % GROUP or not 0 < keys <= WIDTH or tiles % cores:
        raise ValueError(f"keys must be whole groups of {GROUP}, and cores must divide tiles")
    w = Writer()
    with w.launch(cores) as core:
        _Kernel(w, layout == "new", keys, tiles // cores).run(core * (tiles // cores))
    lengths = {"q": tiles * TILE, "k": keys, "v": keys, "o": tiles * TILE}
    return w.function("fa_tail", {name: f"memref<{n}x{HEAD}xf16>" for name, n in lengths.items()})


def cases() -> list[Case]:
    return [
        Case(f"fa_tail.{layout}{keys}", partial(kernel, layout, keys))
        for keys in (32, 64, 128, 224, 256)
        for layout in ("old", "new")
    ]
