"""Flash attention, from serial stages to a rolling pipeline: the vendor's `falite` series.

Source: hicann/cann-samples a934ed9, Samples/2_Performance/flash_attn_lite_story. A task is 128
queries. For each tile of 128 keys it has four stages: the cube's scores, the vector cores'
weights, the cube's part of the output, and the vector cores' update.

Assumed:
- `r4_fused` is v8, and `r4_unfused` is v8's schedule with v5's vector functions. The sources of
  that pair were not published.
- A Mutex costs what a flag each way does.
- v8's vector loops, which step by 2 and by 4, still run as Hardware Loops.

One change: v5 and v8 narrow a task's output over its earlier rows, with no barrier. The sanitizer
calls that a race, so here each row is narrowed over itself.
"""

from functools import partial

from . import Case
from . import falite_vector as vector
from .falite_vector import HEAD, KEYS, ROWS, STRIP_BLOCKS, State
from .falite_writer import BLOCK_BYTES, Index, Number, Place, Writer

TILE = 2 * ROWS
NARROW_BYTES, WIDE_BYTES = 2 * TILE * HEAD, 4 * TILE * HEAD
WHOLE = range(TILE)
ROLLING = 8
"""The version with the rolling pipeline."""
AHEAD = 4
# The first ids of the flags between cores
SCORES, PART, WEIGHTS, DONE = 0, 2, 4, 8


class _Kernel:
    """The buffers, at the vendor's addresses, and what all versions do alike."""

    def __init__(self, w: Writer, version: int, fused: bool, tiles: int) -> None:
        self.w, self.version, self.fused, self.tiles = w, version, fused, tiles
        self.slots = two = 1 if version < 3 else 2
        self.task_slots = 1 if version < 5 else 2
        deep = AHEAD if version == ROLLING else two
        l1_slots = {"q": self.task_slots, "k": two, "v": deep, "p": deep}
        order = "qkvp" if version < 2 else "pqkv" if version == 2 else "pkqv"
        l1 = {name: w.alloc("l1", "bf16", NARROW_BYTES, l1_slots[name]) for name in order}
        self.q, self.k, self.v, self.p = (l1[name] for name in "qkvp")
        l0_slots = 1 if version < 4 else 2
        self.a, self.b = (w.alloc(l0, "bf16", NARROW_BYTES, l0_slots) for l0 in ("l0a", "l0b"))
        self.c = w.alloc("l0c", "f32", WIDE_BYTES, deep if version > 3 else 1)
        self.scores, self.part = (w.alloc("ub", "f32", WIDE_BYTES // 2, two) for _ in range(2))
        self.output = w.alloc("ub", "f32", WIDE_BYTES // 2, self.task_slots)
        strip_bytes = (KEYS if version < 2 else STRIP_BLOCKS) * BLOCK_BYTES
        self.weights = w.alloc("ub", "bf16", 4 * strip_bytes, two)
        self.top, self.total = (w.alloc("ub", "f32", 4 * ROWS) for _ in range(2))
        self.alpha = w.alloc("ub", "f32", 4 * ROWS, deep)

    def fetch(self, name: str, tile: Number, to: Place) -> None:
        self.w.to_l1(Place(f"%{name}", NARROW_BYTES)[tile], to, TILE, HEAD)

    def load(self, source: Place, to: Place, transposed: bool = False) -> None:
        self.w.to_l0(source, to, TILE, WHOLE, TILE, transposed)

    def multiply(self, l0: Number, l0c: Number) -> None:
        self.w.mmad(self.a[l0], self.b[l0], self.c[l0c], TILE, TILE, TILE)

    def softmax(self, j: Number, slot: Number, alpha_slot: Number, may_be_first=True) -> None:
        w, s, p = self.w, self.scores[slot], self.weights[slot]
        state = State(self.top, self.total, self.alpha[alpha_slot])
        if self.fused:
            write = partial(vector.fused_softmax, w, s, p, state)
        else:
            write = partial(vector.softmax, w, s, state)
        if may_be_first:
            w.either(j, write)
        else:
            write(False)
        if self.version < 2:
            w.narrow(s, p, ROWS * KEYS, "bf16", "rint")
        elif not self.fused:
            vector.pack(w, s, p)

    def send_weights(self, slot: Number, l1_slot: Number, half: Index) -> None:
        to = self.p[l1_slot] + half * (NARROW_BYTES // 2)
        self.w.copy(self.weights[slot], to, KEYS * BLOCK_BYTES, bursts=4, src_gap=1)

    def begin_task(self, io: Number) -> None:
        with self.w.vector_cores():
            if self.task_slots > 1:
                self.w.wait("mte3 -> v", io)
            if not self.fused:
                vector.reset(self.w, self.output[io], State(self.top, self.total, self.alpha))

    def end_task(self, task: Number, io: Number) -> None:
        w, output = self.w, self.output[io]
        with w.vector_cores() as half:
            in_place = self.task_slots > 1
            narrow, pitch_bytes = (output, 4 * HEAD) if in_place else (self.weights, 2 * HEAD)
            vector.finish(w, output, self.total, narrow, pitch_bytes)
            w.hand_over("v -> mte3", io + 2)
            to = Place("%o", NARROW_BYTES)[task] + half * (NARROW_BYTES // 2)
            if in_place:
                w.copy(narrow, to, 2 * HEAD, ROWS, src_gap=2 * HEAD // BLOCK_BYTES)
                w.set("mte3 -> v", io)
            else:
                w.copy(narrow, to, NARROW_BYTES // 2)
                w.hand_over("mte3 -> v", io)


class _InGroups(_Kernel):
    """Versions 0 to 5. Each stage runs for a group of one or two tiles before the next starts."""

    def free_slots(self):
        cube = {"m -> mte1": 2, "fix -> m": 2, "mte1 -> mte2": 2 if self.version == 4 else 4}
        outputs = {"mte3 -> v": 2} if self.version == 5 else {}
        return self.w.free_slots(cube if self.version > 3 else {}, outputs)

    def task(self, task: Number, round_: Number) -> None:
        w, io = self.w, round_ % self.task_slots
        if self.version == 5:
            w.wait("mte1 -> mte2", io + 2)
        self.fetch("q", task, self.q[io])
        w.hand_over("mte2 -> mte1", io + 2)
        self.begin_task(io)
        with w.loop(self.tiles // self.slots) as group:
            first = group * self.slots
            tiles = [(first + slot, slot) for slot in range(self.slots)]
            for stage in (self.find_scores, self.find_weights, self.find_part, self.update):
                for j, slot in tiles:
                    stage(task, io, j, slot)
            if self.version < 3:
                w.wait("mte2" if self.version < 2 else "mte1", DONE)
        self.end_task(task, io)

    def find_scores(self, task: Number, io: Number, j: Number, slot: int) -> None:
        w, overlaps = self.w, self.version > 3
        l0 = slot if overlaps else 0
        if overlaps:
            w.wait("m -> mte1", slot)
            self.load(self.q[io], self.b[l0])
        if self.version == 5:
            if slot == self.slots - 1:
                with w.when(j, "eq", self.tiles - 1):
                    w.set("mte1 -> mte2", io + 2)
            w.wait("mte1 -> mte2", slot)
        self.fetch("k", j, self.k[slot])
        if self.version == 5:
            self.fetch("v", j, self.v[slot])
        w.hand_over("mte2 -> mte1", slot)
        self.load(self.k[slot], self.a[l0])
        if not overlaps:
            self.load(self.q, self.b)
        w.hand_over("mte1 -> m", slot)
        if overlaps:
            w.wait("fix -> m", slot)
        self.multiply(l0, l0)
        self.hand_to_vector(task, slot, "s", self.scores, "dual_columns", SCORES)

    def find_weights(self, task: Number, io: Number, j: Number, slot: int) -> None:
        w = self.w
        with w.vector_cores() as half:
            w.wait("mte2" if self.version == 0 else "v", SCORES + slot)
            if self.version == 0:
                source = Place("%s", WIDE_BYTES)[task] + half * (4 * ROWS)
                w.copy(source, self.scores, 4 * ROWS, KEYS, src_gap=4 * ROWS // BLOCK_BYTES)
                w.hand_over("mte2 -> v", 0)
            self.softmax(j, slot, slot, may_be_first=slot == 0)
            w.hand_over("v -> mte3", slot)
            if self.version < 2:
                to = Place("%p", NARROW_BYTES)[task] + half * (2 * ROWS)
                w.copy(self.weights, to, 2 * ROWS, KEYS, dst_gap=2 * ROWS // BLOCK_BYTES)
                w.hand_over("mte3 -> v", 1)
            else:
                self.send_weights(slot, slot, half)
            w.set("mte3", WEIGHTS + slot)
            if self.version == 4:
                w.set("mte3", WEIGHTS + 2 + slot)

    def find_part(self, task: Number, io: Number, j: Number, slot: int) -> None:
        w, overlaps = self.w, self.version > 3
        l0 = slot if overlaps else 0
        w.wait("mte2" if self.version < 2 else "mte1", WEIGHTS + slot)
        if self.version < 2:
            self.fetch("p", task, self.p)
            w.op("asc.pipe_barrier all")
        self.load(self.p[slot], self.a[l0], transposed=True)
        if self.version < 2:
            w.op("asc.pipe_barrier all")
        if self.version < 4:
            w.hand_over("mte1 -> mte2", 0)
        elif self.version == 4:
            w.wait("mte1 -> mte2", slot)
            w.wait("mte2", WEIGHTS + 2 + slot)
        if self.version < 5:
            self.fetch("v", j, self.v[slot])
            w.hand_over("mte2 -> mte1", slot + 4)
        self.load(self.v[slot], self.b[l0], transposed=True)
        if overlaps:
            w.set("mte1 -> mte2", slot)
        w.hand_over("mte1 -> m", slot)
        self.multiply(l0, l0)
        if overlaps:
            w.set("m -> mte1", slot)
        self.hand_to_vector(task, slot, "part", self.part, "dual_rows", PART)
        if overlaps:
            w.set("fix -> m", slot)

    def hand_to_vector(self, task: Number, slot: int, name: str, to: Place, split: str, flag: int):
        w = self.w
        w.hand_over("m -> fix", slot)
        if self.version == 0:
            w.fixpipe(self.c, Place(f"%{name}", WIDE_BYTES)[task], TILE, TILE)
            w.op("asc.pipe_barrier fix")
        else:
            w.fixpipe(self.c[slot if self.version > 3 else 0], to[slot], TILE, TILE, split)
        w.set("fix", flag + slot)
        if self.version == 3:
            w.hand_over("fix -> s", 0)

    def update(self, task: Number, io: Number, j: Number, slot: int) -> None:
        w = self.w
        with w.vector_cores() as half:
            w.wait("mte2" if self.version == 0 else "v", PART + slot)
            if self.version == 0:
                source = Place("%part", WIDE_BYTES)[task] + half * (WIDE_BYTES // 2)
                w.copy(source, self.part, WIDE_BYTES // 2)
                w.hand_over("mte2 -> v", 0)
            vector.update(w, self.output[io], self.part[slot], self.alpha[slot])
            if self.version < 3:
                w.set("v", DONE)


class _Rolling(_Kernel):
    """Version 8. The four stages run 0, 1, 3 and 4 tiles behind, and drain after each task.

    There are too few ids for Q to have flags too. Those of K imply them."""

    def free_slots(self):
        cube = {"mte1 -> mte2": 2 + AHEAD, "m -> mte1": 2, "fix -> m": AHEAD}
        return self.w.free_slots(cube, {"mte3 -> v": 4, "v": 4})

    def task(self, task: Number, round_: Number) -> None:
        w, io = self.w, round_ % 2
        self.fetch("q", task, self.q[io])
        self.begin_task(io)
        stages = {0: self.find_scores, 1: self.find_weights, 3: self.find_part, 4: self.update}
        with w.loop(self.tiles + AHEAD) as turn:
            for behind, stage in stages.items():
                j = turn - behind
                with w.when(j, "ult", self.tiles):
                    stage(io, j)
        self.end_task(task, io)

    def find_scores(self, io: Number, j: Number) -> None:
        w, slot, deep = self.w, j % 2, j % AHEAD
        products = j + w.arith("maxsi", j - (AHEAD - 1), 0)
        l0 = products % 2
        for name, to, flag in (("k", self.k[slot], slot), ("v", self.v[deep], deep + 2)):
            w.wait("mte1 -> mte2", flag)
            self.fetch(name, j, to)
            w.set("mte2 -> mte1", flag)
        with w.when(j, "eq", 0):
            w.wait("mte2 -> mte1", slot)
        w.wait("m -> mte1", l0)
        self.load(self.q[io], self.b[l0])
        with w.when(j, "ne", 0):
            w.wait("mte2 -> mte1", slot)
        self.load(self.k[slot], self.a[l0])
        w.set("mte1 -> mte2", slot)
        self.product(l0, products % AHEAD, self.scores[slot], "dual_columns", slot + SCORES)

    def find_weights(self, io: Number, j: Number) -> None:
        w, slot, deep = self.w, j % 2, j % AHEAD
        with w.vector_cores() as half:
            w.wait("mte3 -> v", own := slot + 2)
            w.wait("v", slot + SCORES)
            self.softmax(j, slot, deep)
            w.set("v", slot + SCORES)
            w.hand_over("v -> mte3", slot)
            self.send_weights(slot, deep, half)
            w.set("mte3 -> v", own)
            w.set("mte3", deep + WEIGHTS)

    def find_part(self, io: Number, j: Number) -> None:
        w, slot, deep = self.w, j % 2, j % AHEAD
        products = j + w.arith("minsi", j + AHEAD, self.tiles)
        l0 = products % 2
        w.wait("mte1", deep + WEIGHTS)
        w.wait("m -> mte1", l0)
        self.load(self.p[deep], self.a[l0], transposed=True)
        w.wait("mte2 -> mte1", flag := deep + 2)
        self.load(self.v[deep], self.b[l0], transposed=True)
        w.set("mte1 -> mte2", flag)
        self.product(l0, products % AHEAD, self.part[slot], "dual_rows", slot + PART)

    def product(self, l0: Number, l0c: Number, to: Place, split: str, flag: Number) -> None:
        w = self.w
        w.hand_over("mte1 -> m", l0)
        w.wait("fix -> m", l0c)
        self.multiply(l0, l0c)
        w.set("m -> mte1", l0)
        w.hand_over("m -> fix", l0c)
        w.wait("fix", flag)
        w.fixpipe(self.c[l0c], to, TILE, TILE, split)
        w.set("fix", flag)
        w.set("fix -> m", l0c)

    def update(self, io: Number, j: Number) -> None:
        w, slot = self.w, j % 2
        with w.vector_cores():
            w.wait("v", flag := slot + PART)
            buffers = (self.output[io], self.part[slot], self.alpha[j % AHEAD])
            if self.fused:
                w.either(j, partial(vector.fused_update, w, *buffers))
            else:
                vector.update(w, *buffers)
            w.set("v", flag)


def kernel(version: int, queries: int, keys: int, cores: int = 32, fused: bool = True) -> str:
    """Only version 8 has `fused` vector functions."""
    if queries % TILE or keys % (2 * KEYS):
        raise ValueError(f"queries must be a multiple of {TILE}, and keys of {2 * KEYS}")
    w, tasks = Writer(), queries // TILE
    with w.launch(cores) as core:
        kind = _Rolling if version == ROLLING else _InGroups
        schedule = kind(w, version, fused and version == ROLLING, keys // KEYS)
        rounds = w.arith("divui", w.arith("subi", tasks + cores - 1, core), cores)
        with schedule.free_slots(), w.loop(rounds) as round_:
            schedule.task(round_ * cores + core, round_)
    lengths = {"q": queries, "k": keys, "v": keys, "o": queries}
    arguments = {name: f"memref<{rows}x{HEAD}xbf16>" for name, rows in lengths.items()}
    workspaces = {0: {"s": "f32", "p": "bf16", "part": "f32"}, 1: {"p": "bf16"}}.get(version, {})
    for name, element in workspaces.items():
        arguments[name] = f"memref<{queries}x{TILE}x{element}> {{asc.scratch}}"
    return w.function("falite", arguments)


def cases() -> list[Case]:
    short, long = 32_768, 131_072
    kernels = {f"v{version}_32k": partial(kernel, version, short, short, 28) for version in (0, 1)}
    kernels |= {f"v{version}": partial(kernel, version, long, long) for version in range(6)}
    rolling = partial(kernel, ROLLING, long, long)
    kernels |= dict.fromkeys(("v8_run1", "v8_run2", "r4_fused"), rolling)
    kernels["r4_unfused"] = partial(rolling, fused=False)
    return [Case(f"falite.{variant}", source) for variant, source in kernels.items()]
