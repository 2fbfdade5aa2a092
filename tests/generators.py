"""Random programs. Each generator returns IR text, and the sweep to check it over."""

from itertools import count
from math import prod

REG = "!ascv.reg<f32>"
PACKINGS = ["strips", "groups", "split"]
FILLS = ["0.0", "1.0", "0xFF7FFFFF", "0xFF800000", "0x7F800000", "-200.0"]


class Writer:
    def __init__(self):
        self.constants, self.lines, self._serial = {}, [], count()

    def index(self, value, type_="index"):
        return self.constants.setdefault((value, type_), f"%k{len(self.constants)}")

    def name(self):
        return f"%v{next(self._serial)}"

    def add(self, line):
        self.lines.append(line)

    def value(self, text):
        self.add(f"{(name := self.name())} = {text}")
        return name

    def function(self, arguments):
        top = [f"{name} = arith.constant {v} : {t}" for (v, t), name in self.constants.items()]
        return "\n".join([f"func.func @f({arguments}) {{", *top, *self.lines, "func.return", "}"])


def _lanewise(random, out, x, mask, outer):
    for _ in range(random.randint(0, 3)):
        match random.randrange(6):
            case 0:
                x = out.value(f"ascv.muls {x}, %scale, {mask} : {REG}")
            case 1:
                x = out.value(f"ascv.{random.choice(['abs', 'neg'])} {x}, {mask} : {REG}")
            case 2:
                kind, limit = random.choice(["maxs", "mins"]), random.choice(["0.0", "2.0"])
                x = out.value(f"ascv.{kind} {x}, {out.index(limit, 'f32')}, {mask} : {REG}")
            case 3:
                x = out.value(f"ascv.mins {x}, {out.index('3.0', 'f32')}, {mask} : {REG}")
                x = out.value(f"ascv.exp {x}, {mask} : {REG}")
            case 4:
                test = out.value(f"ascv.compares gt {x}, {out.index('0.0', 'f32')}, {mask}")
                x = out.value(f"ascv.select {x}, {random.choice(outer)}, {test} : {REG}")
            case 5:
                x = out.value(f"ascv.{random.choice(['max', 'min'])} {x}, %fill, {mask} : {REG}")
    return x


def column_kernel(random):
    """A fill, then loops that reduce columns, write them back, or narrow them for a copy."""
    out, width = Writer(), random.choice([8, 30, 32, 64, 72, 96])
    zero, one, end = out.index(0), out.index(1), out.index(width)
    least_n = random.randint(0, 1)
    out.add(f"asc.assume %n in [{least_n}, {width}]")
    out.add(f"asc.assume %scale in [{random.choice(['0.25', '-2.0'])}, 2.0]")
    out.add(f"%p = asc.alloc : memref<64x{width}xf16, #asc.ub>")
    store_mask = random.choice(["%all"] * 4 + ["%some"])
    if repeated := random.random() < 0.2:
        out.add(f"scf.for %tile = {zero} to {out.index(2)} step {one} {{")
    out.add("asc.vf {\n%all = ascv.create_mask b32 all\n%half = ascv.create_mask b32 half")
    out.add(f"%some, %rest = ascv.update_mask b32 {out.index(41)}")
    out.add(f"%fill = ascv.duplicate {out.index(random.choice(FILLS), 'f32')} : {REG}")
    out.add(f"%zeros = ascv.duplicate {out.index('0.0', 'f32')} : {REG}")
    fill_mask = random.choice(["%all"] * 5 + ["%half"])
    out.add(f"scf.for %c = %n to {end} step {one} {{")
    out.add(f"ascv.store %fill, %s[{zero}:, %c], {fill_mask}\n}}")

    outer, loops = ["%fill", "%zeros"], random.randint(1, 3)
    narrowing = random.randrange(loops + 1)
    for number in range(loops):
        mask = random.choice(["%all"] * 3 + ["%half"])
        stop = random.choice([end] * 4 + ["%n"])
        plain = number == narrowing or random.random() < 0.7
        start, step = (zero, one) if plain else (out.index(random.randint(0, 3)), out.index(2))
        initial = random.choice(outer)
        out.add(
            f"%r{number} = scf.for %c = {start} to {stop} step {step} "
            f"iter_args(%a = {initial}) -> ({REG}) {{"
        )
        column = "%c"
        if not plain and random.random() < 0.5:
            kind = random.choice(["divui", "remui", "minsi"])
            column = out.value(f"arith.{kind} %c, {out.index(random.choice([2, 4, 6]))} : index")
        x = out.value(f"ascv.load %s[{zero}:, {column}] : {REG}")
        x = _lanewise(random, out, x, random.choice([mask, "%all"]), outer[:2])
        if random.random() < 0.15:
            taken = out.value(f"arith.cmpi {random.choice(['slt', 'eq'])}, %c, %n : index")
            out.add(f"{(chosen := out.name())} = scf.if {taken} -> ({REG}) {{")
            other = (
                f"ascv.load %s[{zero}:, {zero}]" if random.random() < 0.5 else f"ascv.abs {x}, %all"
            )
            out.add(f"scf.yield {out.value(f'{other} : {REG}')} : {REG}")
            out.add(f"}} else {{\nscf.yield {x} : {REG}\n}}")
            x = chosen
        if random.random() < 0.3:
            out.add(f"ascv.store {x}, %s[{zero}:, {random.choice([column, '%c'])}], {mask}")
        if number == narrowing:
            half = out.value(f"ascv.cast round {x}, %all sat : !ascv.reg<f16>")
            out.add(f"ascv.store pack {half}, %p[{zero}:, %c], {store_mask}")
        if (kind := random.choice(["add", "add", "max", "min"])) == "add":
            # Sums of modest terms of one sign, so that a new order stays within the tolerance.
            x = out.value(f"ascv.maxs {x}, {out.index('0.0', 'f32')}, {mask} : {REG}")
            x = out.value(f"ascv.mins {x}, {out.index('9.0', 'f32')}, {mask} : {REG}")
        flag = " reassoc" if kind == "add" and initial == "%zeros" and random.random() < 0.9 else ""
        out.add(f"scf.yield {out.value(f'ascv.{kind} %a, {x}, {mask}{flag} : {REG}')} : {REG}\n}}")
        out.add(f"ascv.store %r{number}, %out[{zero}:, {out.index(number)}], %all")
        outer.append(f"%r{number}")
    out.add("}")
    if narrowing < loops:
        rows = out.index(64 if store_mask == "%all" else 32)
        out.add(f"asc.copy %p[{zero}, {zero}] to %l1[{zero}, {zero}] size [{rows}, %n]")
    if repeated:
        out.add("}")

    scratch = random.choice([" {asc.scratch}"] * 4 + [""])
    layout = f"#asc.layout<[n <= {width}] (16:2, 4:32*align16(n)), (align16(n):32)>"
    text = out.function(
        f"%s: memref<64x{width}xf32, strided<[1, 64]>, #asc.ub>{scratch}, "
        "%out: memref<64x3xf32, strided<[1, 64]>, #asc.ub>, "
        f"%l1: memref<64x?xf16, {layout}, #asc.l1>, %n: index, %scale: f32"
    )
    widths = {least_n, width, *(random.randint(1, width) for _ in range(5))}
    return text, {"n": sorted(widths), "scale": [0.5]}


# A fill, what is done to each column, and a reduction on which the result then has no effect.
INERT = [
    ("0.0", "ascv.abs {x}", "add", "0.0"),
    ("0xFF800000", "ascv.exp {x}", "add", "2.0"),
    ("-7.0", "ascv.mins {x}, %scale", "max", "-7.0"),
    ("-7.0", "ascv.neg {x}", "min", "5.0"),
]


def padded_nest(random):
    """A nest, or the same flattened, that visits the columns of a padded tile in some order."""
    out, (fill, step, kind, initial) = Writer(), random.choice(INERT)
    extents = [random.choice([2, 3, 4]) for _ in range(random.choice([2, 2, 3]))]
    ways, zero, one = random.choice([1, 2]), out.index(0), out.index(1)
    digits = [*range(len(extents) + 1)]
    if random.random() < 0.5:
        digits[1:] = random.sample(digits[1:], len(extents))
    sizes = [*extents, ways]
    strides = {d: prod(sizes[e] for e in digits[i + 1 :]) for i, d in enumerate(digits)}
    width, mask = prod(sizes), random.choice(["%all", "%all", "%half"])
    out.add(f"asc.assume %n in [0, {width}]\nasc.assume %scale in [0.25, 2.0]")
    out.add("asc.vf {\n%all = ascv.create_mask b32 all\n%half = ascv.create_mask b32 half")
    out.add(f"%fill = ascv.duplicate {out.index(fill, 'f32')} : {REG}")
    out.add(f"%start = ascv.duplicate {out.index(initial, 'f32')} : {REG}")
    out.add(f"scf.for %c = %n to {out.index(width)} step {one} {{")
    out.add(f"ascv.store %fill, %s[{zero}:, %c], %all\n}}")

    carried, results, counters = "%start", [], []
    for extent in [prod(extents)] if (flat := random.random() < 0.4) else extents:
        first, pace = (0, 1) if flat else random.choice([(0, 1), (0, 1), (2, 1), (1, 3)])
        result, counter, accumulator = out.name(), out.name(), out.name()
        out.add(
            f"{result} = scf.for {counter} = {out.index(first)} "
            f"to {out.index(first + extent * pace)} "
            f"step {out.index(pace)} iter_args({accumulator} = {carried}) -> ({REG}) {{"
        )
        since = out.value(f"arith.subi {counter}, {out.index(first)} : index")
        counters.append(out.value(f"arith.divui {since}, {out.index(pace)} : index"))
        carried, results = accumulator, [*results, result]
    for extent in reversed(extents[1:]) if flat else ():
        both = (
            f"arith.{op} {counters[0]}, {out.index(extent)} : index" for op in ("divui", "remui")
        )
        counters[:1] = map(out.value, both)
    for way in range(ways):
        column = out.index(way * strides[len(extents)])
        for digit, counter in enumerate(counters):
            term = out.value(f"arith.muli {counter}, {out.index(strides[digit])} : index")
            column = out.value(f"arith.addi {column}, {term} : index")
        x = out.value(f"ascv.load %s[{zero}:, {column}] : {REG}")
        x = out.value(f"{step.format(x=x)}, {mask} : {REG}")
        if random.random() < 0.3:
            out.add(f"ascv.store {x}, %s[{zero}:, {column}], %all")
        carried = out.value(f"ascv.{kind} {carried}, {x}, {mask} : {REG}")
    for result in reversed(results):
        out.add(f"scf.yield {carried} : {REG}\n}}")
        carried = result
    out.add(f"ascv.store {carried}, %out[{zero}], %all\n}}")
    text = out.function(
        f"%s: memref<64x{width}xf32, strided<[1, 64]>, #asc.ub> {{asc.scratch}}, "
        "%out: memref<64xf32, #asc.ub>, %n: index, %scale: f32"
    )
    return text, {"n": range(width + 1), "scale": [0.5]}


def tail_pipeline(random):
    passes = [
        f"asc-prune-tail{{granule={random.choice([1, 2, 4, 32])}}}",
        f"asc-pack-stores{{pack={random.choice(PACKINGS)} ways={random.choice([2, 4, 8])}}}",
        f"asc-unroll-jam{{ways={random.choice([2, 3, 4])}}}",
        "asc-pad-layout",
        "asc-nest-loops",
        "asc-prune-tail",
        "asc-insert-barriers",
        "asc-nest-loops,asc-lower-loops",
    ]
    first = [random.choice(passes) for _ in range(random.choice([0, 0, 1, 2, 3]))]
    pack, prune = (
        random.choice(PACKINGS),
        random.choice(["true"] * 3 + ["false"]),
    )
    last = [f"asc-compile{{pack={pack} prune={prune}}}"] * random.choice([0, 1, 1, 1, 1, 2])
    return ",".join(first + last) or "asc-prune-tail"


def flat_scalar_loop(random):
    """A stock loop that hashes the quotients and remainders of its counter, in order."""
    out, type_ = Writer(), random.choice(["index", "index", "i32"])
    if random.random() < 0.6:
        out.add(f"asc.assume %lo in [{random.choice([0, -20])}, 100]")
        out.add("asc.assume %hi in [-100, 100]")
    start = random.choice(["%lo", out.index(0, type_), out.index(random.randint(1, 9), type_)])
    stop = random.choice(["%hi", out.index(random.randint(0, 50), type_)])
    step = random.choice(
        [out.index(1, type_)] * 3 + [out.index(random.randint(2, 4), type_), "%step"]
    )
    seed = out.index(1, type_)
    out.add(
        f"%result = scf.for %i = {start} to {stop} step {step} "
        f"iter_args(%hash = {seed}) -> ({type_}) : {type_} {{"
    )
    values, total, base = ["%i"], "%hash", random.choice([2, 3, 4, 7, 8])
    for _ in range(random.randint(1, 4)):
        x, divisor = random.choice(values), base * random.choice([1, 1, 1, 2, 3])
        if random.random() < 0.2:
            kind, amount = random.choice(["addi", "muli"]), random.randint(1, 4)
            x = out.value(f"arith.{kind} {x}, {out.index(amount, type_)} : {type_}")
        kind = random.choice(
            ["divui", "remui", "divsi", "remsi", "floordivsi", "ceildivsi", "minsi"]
        )
        if divisor.bit_count() == 1 and random.random() < 0.5:
            kind = random.choice(["shrui", "shrsi", "andi"])
            divisor = divisor - 1 if kind == "andi" else divisor.bit_length() - 1
        values.append(out.value(f"arith.{kind} {x}, {out.index(divisor, type_)} : {type_}"))
        mixed = out.value(f"arith.muli {total}, {out.index(31, type_)} : {type_}")
        total = out.value(f"arith.xori {mixed}, {values[-1]} : {type_}")
    if random.random() < 0.3:
        taken = out.value(
            f"arith.cmpi slt, {random.choice(values)}, {out.index(2, type_)} : {type_}"
        )
        out.add(
            f"scf.if {taken} {{\nmemref.store {total}, %out[{out.index(1)}] : memref<2x{type_}>\n}}"
        )
    out.add(f"scf.yield {total} : {type_}\n}}")
    out.add(f"memref.store %result, %out[{out.index(0)}] : memref<2x{type_}>")
    lows = [0, 5, 16] if "asc.assume %lo in [0, 100]" in out.lines else [-9, 0, 5]
    text = out.function(f"%out: memref<2x{type_}>, %lo: {type_}, %hi: {type_}, %step: {type_}")
    return text, {"lo": lows, "hi": [-3, 7, 24, 45], "step": [3]}


def _random_layout(random, rows, columns):
    """Blocks of 16 rows, with the other digits in a random order and padded at random."""
    row_digits = random.choice([[rows // 16], [2, rows // 32]] if rows > 32 else [[rows // 16]])
    inner = random.choice([2, 3, 4, 8])
    column_digits = random.choice([[columns], [inner, -(-columns // inner)], [2, 2, columns // 4]])
    digits = [(0, i, e) for i, e in enumerate(row_digits)] + [
        (1, i, e) for i, e in enumerate(column_digits)
    ]
    random.shuffle(digits)
    strides, stride = {}, 32
    for axis, position, extent in digits:
        stride += 32 * random.choice([0, 0, 0, 1])
        strides[axis, position], stride = stride, stride * extent
    axes = [
        ", ".join(f"{extent}:{strides[axis, i]}" for i, extent in enumerate(extents))
        for axis, extents in enumerate((row_digits, column_digits))
    ]
    assert prod(column_digits) >= columns
    return f"memref<{rows}x{columns}xf16, #asc.layout<(16:2, {axes[0]}), ({axes[1]})>"


def layout_copy(random):
    """One logical copy of a run-time number of columns between two random layouts."""
    out, rows, columns = Writer(), random.choice([16, 32, 64]), random.choice([8, 16, 24])
    height = 16 * random.randint(1, rows // 16)
    row_starts = [16 * random.randint(0, (rows - height) // 16) for _ in range(2)]
    column_starts = [random.choice([0, 0, 1, 4]) for _ in range(2)]
    most = columns - max(column_starts)
    out.add(f"asc.assume %n in [0, {most}]")
    source, destination = (
        f"[{out.index(r)}, {out.index(c)}]" for r, c in zip(row_starts, column_starts, strict=True)
    )
    size = random.choice(["%n", "%n", out.index(most)])
    out.add(f"asc.copy %a{source} to %b{destination} size [{out.index(height)}, {size}]")
    a, b = (_random_layout(random, rows, columns) for _ in range(2))
    return out.function(f"%a: {a}, #asc.ub>, %b: {b}, #asc.l1>, %n: index"), {"n": range(most + 1)}


def overlapping_accesses(random):
    """Loads and stores on one buffer, in and out of loops, which need barriers once lowered."""
    out, registers = Writer(), ["%first"]
    zero, one = out.index(0), out.index(1)
    out.add("asc.assume %n in [0, 4]")
    out.add("asc.vf {\n%all = ascv.create_mask b32 all\n%half = ascv.create_mask b32 half")
    out.add(f"%first = ascv.duplicate {out.index('1.0', 'f32')} : {REG}")

    def statements(counters, registers):
        for _ in range(random.randint(1, 4)):
            column = out.index(random.randint(0, 3))
            if counters and random.random() < 0.7:
                column = out.value(f"arith.addi {random.choice(counters)}, {column} : index")
            place, choice = f"%x[{zero}:, {column}]", random.random()
            if choice < 0.25 and len(counters) < 2:
                counter, stop = out.name(), random.choice(["%n", out.index(3)])
                result, carried = out.name(), out.name()
                out.add(
                    f"{result} = scf.for {counter} = {zero} to {stop} step {one} "
                    f"iter_args({carried} = %first) -> ({REG}) {{"
                )
                inner = statements([*counters, counter], list(registers))
                total = out.value(f"ascv.max {carried}, {inner[-1]}, %all : {REG}")
                out.add(f"scf.yield {total} : {REG}\n}}")
                registers.append(result)
            elif choice < 0.6:
                loaded = out.value(f"ascv.load {place} : {REG}")
                registers.append(
                    out.value(f"ascv.add {loaded}, {random.choice(registers)}, %all : {REG}")
                )
            else:
                out.add(
                    f"ascv.store {random.choice(registers)}, {place}, "
                    + random.choice(["%all", "%all", "%half"])
                )
        return registers

    for _ in range(2):
        statements([], registers)
    for position, register in enumerate(registers):
        out.add(f"ascv.store {register}, %out[{zero}:, {out.index(position)}], %all")
    out.add("}")
    buffers = (f"%{name}: memref<64x16xf32, strided<[1, 64]>, #asc.ub>" for name in ("x", "out"))
    return out.function(f"{', '.join(buffers)}, %n: index"), {"n": range(5)}
