"""The instructions and flags of a cube core that follows a `Schedule`.

Where a sample uses mutexes, the flags here give the same order.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from xasc.targets.chips import FRACTAL_BYTES

from .schedule import SCALE, Schedule
from .writer import BLOCK_BYTES, WIDTH_BYTES, Kernel, Number, Value

HALF_L0_BYTES = 32 * 1024
FILLED, FREED = "mte2 -> mte1", "mte1 -> mte2"

Corner = tuple[Number, Number]


class CubeProgram:
    def __init__(self, kernel: Kernel, schedule: Schedule) -> None:
        self.kernel, self.schedule = kernel, schedule
        m, k, n, packing = schedule.m, schedule.k, schedule.n, 1 + schedule.is_scaled
        b_shapes = {"nk": (n, k // packing), "kn": (k, n // packing), "nz": (n // 16, k, 16)}
        shapes = {"a": (m, k // packing), "b": b_shapes[schedule.b_layout]}
        if schedule.is_scaled:
            b_scales = (n, k // 32) if schedule.b_layout == "nk" else (k // 64, n, 2)
            shapes |= {"a_scales": (m, k // 32), "b_scales": b_scales}
        self.inputs = {
            name: kernel.argument(name, shape, schedule.element_of(name))
            for name, shape in shapes.items()
        }
        self.c = kernel.argument("c", (m, n), schedule.result)
        self._l1: dict[str, Value] = {}
        self._columns: Number = schedule.base_n
        """Of the tile in hand. Only where B is [N, K] may they be fewer than `base_n`."""

    def _allocate_l1(self) -> None:
        """Loads run ahead of their trips, so each buffer is made once and spans both its slots."""
        s = self.schedule
        for name in self.inputs:
            at, apart = s.l1_place(name)
            size_bytes = apart + s.l1_bytes(name)
            self._l1[name] = self.kernel.alloc(
                f"{name}_l1_", "l1", s.element_of(name), size_bytes, at
            )

    def _in_l1(self, name: str, slot: Number) -> tuple[Value, Number]:
        return self._l1[name], slot * self.schedule.l1_place(name)[1]

    def _is_k_major(self, name: str) -> bool:
        return name.startswith("b") and self.schedule.b_layout != "nk"

    def _copy_in(self, name: str, corner: Corner, index: Number, slot: Number) -> None:
        s, source, target = self.schedule, self.inputs[name], self._in_l1(name, slot)
        first, rows, k = corner[name.startswith("b")], s.rows_of(name), s.load_k(name)
        is_scales, op, flags = name.endswith("scales"), "nd_to_nz", ""
        width = 2 if is_scales else WIDTH_BYTES[s.stored]
        columns, pitch = (s.bytes_of(name, each) // width for each in (k, s.k))
        start = first * s.bytes_of(name, s.k) + index * s.bytes_of(name, k)
        if is_scales and self._is_k_major(name):
            start = (index * (columns * s.n) + first) * width
            fields = {"rows": columns, "columns": rows, "src_pitch": s.n, "dst_pitch": columns}
        elif is_scales:
            flags = "transposed"
            fields = {"rows": columns, "columns": rows, "src_pitch": pitch, "dst_pitch": columns}
        elif not self._is_k_major(name):
            live = self._columns if name == "b" else rows
            fields = {"rows": live, "columns": columns, "src_pitch": pitch, "dst_pitch": rows}
        elif s.b_layout == "kn":
            start = s.bytes_of(name, index * (k * s.n) + first)
            columns, pitch = (s.bytes_of(name, each) // width for each in (rows, s.n))
            fields = {"rows": k, "columns": columns, "src_pitch": pitch, "dst_pitch": k}
        else:
            op, start = "data_copy", first * (s.k * width) + index * (k * BLOCK_BYTES)
            fields = {"bursts": rows // 16, "length": k, "src_gap": s.k - k, "dst_gap": 0}
        self.kernel.copy(op, source, start, *target, flags, **fields)

    def _to_l0(self, name: str, l1_slot: Number, step: Number, slot: Number) -> Value:
        """`step` counts from the start of the buffer in L1."""
        s, is_scales = self.schedule, name.endswith("scales")
        rows, row_bytes = s.rows_of(name), s.bytes_of(name, s.base_k)
        space, apart = f"l0{name[0]}", HALF_L0_BYTES * (s.depth - 1)
        if is_scales:
            space, apart = f"{space}_mx", apart // 16
        source = self._in_l1(name, l1_slot)
        target = self.kernel.alloc(
            f"{name}_l0_", space, s.element_of(name), rows * row_bytes, 0, slot, apart
        )
        down, across, flags = rows // 16, row_bytes // BLOCK_BYTES, ""
        if not s.chip.cube.loads_windows:
            self._load_lines(name, source, step * (rows * row_bytes), target, down, across)
            return target
        if is_scales:
            across = s.base_k // 64
            fields = (0, step * across, down, across, s.scale_k // 64, across)
        elif self._is_k_major(name):
            # The chip transposes fp4 by the element, and `asc.load_data` by the byte. So in MXFP4
            # the traffic is the sample's, but the elements of B do not reach their places.
            down, across, flags = (
                s.base_k // 16,
                s.bytes_of(name, rows) // BLOCK_BYTES,
                "transposed",
            )
            fields = (step * down, 0, down, across, s.l1_k // 16, rows // 16 // (1 + s.is_scaled))
        else:
            fields = (0, step * across, down, across, down, down)
        words = ("first_row", "first_column", "rows", "columns", "src_pitch", "dst_pitch")
        op = "load_scales" if s.element_of(name) == SCALE else "load_data"
        self.kernel.copy(op, *source, target, 0, flags, **dict(zip(words, fields, strict=True)))
        return target

    def _load_lines(
        self,
        name: str,
        source: tuple[Value, Number],
        start: Number,
        target: Value,
        down: int,
        across: int,
    ) -> None:
        """One call for each row of fractals in L0, where A is ZZ and B is ZN."""
        if name == "a":
            lines, repeats, stride, line_step = down, across, down, 1
        else:
            lines, repeats, stride, line_step = across, (self._columns + 15) // 16, 1, down
        first, line_bytes = source[1] + start, repeats * FRACTAL_BYTES
        with self.kernel.loop("line", lines) as line:
            places = (
                source[0],
                first + line * (line_step * FRACTAL_BYTES),
                target,
                line * line_bytes,
            )
            self.kernel.copy(
                "load_fractals", *places, repeats=repeats, src_stride=stride, dst_gap=0
            )

    def _loads(self, group: int) -> int:
        """How often a tile loads the group."""
        return self.schedule.k // self.schedule.load_k(self.schedule.groups[group][0])

    def _period(self, group: int) -> int:
        """The chunks of K that one load of the group serves."""
        return self.schedule.k // self.schedule.l1_k // self._loads(group)

    def _slot(self, count: int, tile: Number, index: Number) -> Number:
        """Slots alternate from tile to tile too."""
        if self.schedule.depth == 1:
            return 0
        return (tile + index if count % 2 else index) % 2

    def _flag(self, group: int, tile: Number, index: Number) -> Number:
        return self._slot(self._loads(group), tile, index) + group * self.schedule.depth

    def _announces(self, group: int) -> bool:
        """A flag covers all earlier copies, so one serves the groups that are loaded before it."""
        later = range(group + 1, len(self.schedule.groups))
        return self.schedule.prefetch != "none" or all(self._period(each) > 1 for each in later)

    def _load(self, group: int, corner: Corner, tile: Number, index: Number) -> None:
        flag = self._flag(group, tile, index)
        self.kernel.wait(FREED, flag)
        for name in self.schedule.groups[group]:
            self._copy_in(name, corner, index, self._slot(self._loads(group), tile, index))
        if self._announces(group):
            self.kernel.set(FILLED, flag)

    def _when(self, a: Number, predicate: str, b: Number) -> AbstractContextManager[None]:
        return self.kernel.region("scf.if {}", self.kernel.test(a, predicate, b))

    def _at(self, group: int, chunk: Value, phase: int) -> AbstractContextManager[None]:
        period = self._period(group)
        return self._when(chunk % period, "eq", phase % period) if period > 1 else nullcontext()

    def _load_ahead(self, block: Value, corner: Corner, tile: Number, chunk: Value) -> None:
        s, last = self.schedule, self._loads(0) - 1
        with self._when(tile + chunk, "eq", 0):
            self._load(0, corner, tile, 0)
        with self._when(chunk, "slt", last):
            self._load(0, corner, tile, chunk + 1)
        with self._when(chunk, "eq", last), self._when(block + s.cores, "slt", s.blocks):
            self._load(0, s.corner(block + s.cores), tile + 1, 0)

    def _multiply(self, product: Value, tile: Number, chunk: Value, step: Value) -> None:
        kernel, s = self.kernel, self.schedule
        steps, total = s.l1_k // s.base_k, s.k // s.base_k
        done = chunk * steps + step
        slot, loaded = self._slot(total, tile, done), {}
        kernel.wait("m -> mte1", slot)
        for name in sorted(self.inputs):
            group = next(place for place, names in enumerate(s.groups) if name in names)
            period = self._period(group)
            l1_slot = self._slot(self._loads(group), tile, chunk // period)
            loaded[name] = self._to_l0(
                name, l1_slot, done % (period * steps) if period > 1 else step, slot
            )
        kernel.hand_over("mte1 -> m", slot)
        text = "asc.mmad {} + {}, {} + {} to {} + {} m {} n {} k {}"
        operands = [loaded["a"], 0, loaded["b"], 0, product, 0, s.base_m, self._columns, s.base_k]
        if s.is_scaled:
            text, operands = (
                text + " scales {}, {}",
                [*operands, loaded["a_scales"], loaded["b_scales"]],
            )
        text, operands = text + " accumulate {}", [*operands, kernel.test(done, "ne", 0)]
        if s.unit_flag:
            text, operands = text + " unit_flag {}", [*operands, kernel.test(done, "eq", total - 1)]
        kernel.op(text, *operands)
        kernel.set("m -> mte1", slot)

    def _accumulate(self, product: Value, block: Value, corner: Corner, tile: Number) -> None:
        kernel, s = self.kernel, self.schedule
        groups = range(len(s.groups))
        # After their first loads, the samples that give each factor its own flags put B first.
        ahead = groups[:: -1 if s.groups[0] == ("a",) else 1] if s.prefetch == "within_tile" else ()
        for group in sorted(ahead):
            self._load(group, corner, tile, 0)
        with kernel.loop("chunk", s.k // s.l1_k) as chunk:
            indices = [chunk // self._period(group) for group in groups]
            if s.prefetch == "across_tiles":
                self._load_ahead(block, corner, tile, chunk)
            for group in groups if s.prefetch == "none" else ():
                with self._at(group, chunk, 0):
                    self._load(group, corner, tile, indices[group])
            for group in filter(self._announces, groups):
                with self._at(group, chunk, 0):
                    kernel.wait(FILLED, self._flag(group, tile, indices[group]))
            with kernel.loop("step", s.l1_k // s.base_k) as step:
                self._multiply(product, tile, chunk, step)
                if second := [group for group in ahead if self._loads(group) > 1]:
                    with self._when(chunk + step, "eq", 0):
                        for group in second:
                            self._load(group, corner, tile, 1)
            for group in groups:
                with self._at(group, chunk, -1):
                    kernel.set(FREED, self._flag(group, tile, indices[group]))
            for group in ahead:
                index = indices[group] + 2
                with self._at(group, chunk, -1), self._when(index, "slt", self._loads(group)):
                    self._load(group, corner, tile, index)

    @contextmanager
    def _tiles_of(self, block: Value) -> Iterator[tuple[Number, Corner]]:
        kernel, s, down = self.kernel, self.schedule, self.schedule.block[0]
        width = s.block_columns
        if s.n % width:
            width = kernel.clipped(s.corner(block)[1], width, s.n)
        count = (width + (s.base_n - 1)) // s.base_n * down
        with kernel.loop("tile", count) if count != 1 else nullcontext(0) as within:
            (row, column), left = s.corner(block), within // down * s.base_n
            if s.block_columns % s.base_n:
                self._columns = kernel.clipped(left, s.base_n, width)
            yield within, (row + within % down * s.base_m, column + left)

    @contextmanager
    def tiles(self, core: Value) -> Iterator[tuple[Value, Corner]]:
        """Loops over the core's tiles. Its body finds each in L0C, and must drain it."""
        kernel, s = self.kernel, self.schedule
        self._allocate_l1()
        product = kernel.alloc("product", "l0c", "f32", s.base_m * s.base_n * 4, at=0)
        down, across = s.block
        with (
            kernel.primed(s.depth * len(s.groups), FREED),
            kernel.primed(s.depth, "m -> mte1"),
            kernel.primed(0 if s.unit_flag else 1, "fix -> m"),
            kernel.loop("block", s.blocks, core, s.cores) as block,
            self._tiles_of(block) as (within, corner),
        ):
            if not s.unit_flag:
                kernel.wait("fix -> m", 0)
            self._accumulate(product, block, corner, block // s.cores * (down * across) + within)
            if not s.unit_flag:
                kernel.hand_over("m -> fix", 0)
            yield product, corner
            if not s.unit_flag:
                kernel.set("fix -> m", 0)

    def drain(
        self, product: Value, target: Value, start: Number, pitch: int, flags: str = ""
    ) -> None:
        s = self.schedule
        fields = {
            "rows": s.base_m,
            "columns": self._columns,
            "src_pitch": s.base_m,
            "dst_pitch": pitch,
        }
        flags += " unit_flag" * s.unit_flag
        self.kernel.copy("fixpipe", product, 0, target, start, flags.strip(), **fields)

    def store(self, product: Value, corner: Corner) -> None:
        s = self.schedule
        self.drain(product, self.c, (corner[0] * s.n + corner[1]) * WIDTH_BYTES[s.result], s.n)
