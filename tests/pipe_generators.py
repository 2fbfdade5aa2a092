"""Random programs of copies, vector functions, loops and branches, and their mutants."""

from generators import Writer

from xasc import api
from xasc.dialects import asc
from xasc.frontend.mlir import entry_function

LOWER = "asc-insert-barriers,asc-lower-copies,asc-lower-layouts"
REG = "!ascv.reg<i32>"
GM_ROWS = 48
GM = f"memref<{2 * GM_ROWS}x64xi32>"


class _Program:
    """Every buffer is rows of one register. A core keeps to its own half of each GM buffer."""

    def __init__(self, random, size):
        self.random, self.out, self.room = random, Writer(), size
        self.zero, self.one, self.first_row = self.out.index(0), self.out.index(1), None
        # Few of the large buffers fit at once, so that the plan must reuse memory.
        self.pitch = random.choice([256, 256, 8192, 16384])

    def type_(self, rows):
        return f"memref<{rows}x64xi32, #asc.layout<({rows}:{self.pitch}), (64:4)>, #asc.ub>"

    def gm_row(self, counters):
        random, out = self.random, self.out
        row = out.index(random.choice([0, 0, 1, 2]))
        for counter in random.sample(counters, random.randint(0, min(len(counters), 2))):
            term = out.value(f"arith.muli {counter}, {out.index(random.choice([1, 2]))} : index")
            row = out.value(f"arith.addi {row}, {term} : index")
        return out.value(f"arith.addi {row}, {self.first_row} : index")

    def part(self, rows, counters):
        """A first row and a count."""
        if rows == 1 or self.random.random() < 0.6:
            return self.zero, rows
        if counters and self.random.random() < 0.6:
            counter = self.random.choice(counters)
            return self.out.value(f"arith.remui {counter}, {self.out.index(2)} : index"), 1
        return self.out.index(self.random.randrange(rows)), 1

    def copy(self, source, destination, count):
        sides = (f"{name}[{row}, {self.zero}]" for name, row in (source, destination))
        size = f"[{self.out.index(count)}, {self.out.index(64)}]"
        self.out.add(f"asc.copy {' to '.join(sides)} size {size}")

    def compute(self, buffers, counters, target, rows):
        out = self.out
        out.add(f"asc.vf {{\n{(mask := out.name())} = ascv.create_mask b32 all")
        total = out.value(f"ascv.duplicate {out.index(self.random.randint(1, 9), 'i32')} : {REG}")
        for name, own in self.random.sample(buffers, min(len(buffers), self.random.randint(1, 2))):
            loaded = out.value(
                f"ascv.load {name}[{self.part(own, counters)[0]}, {self.zero}] : {REG}"
            )
            total = out.value(f"ascv.add {total}, {loaded}, {mask} : {REG}")
        for row in rows:
            out.add(f"ascv.store {total}, {target}[{row}, {self.zero}], {mask}")
        out.add("}")

    def fill(self, buffers, counters, name, first, count):
        if self.random.random() < 0.55:
            source = self.random.choice(["%x", "%x", "%y"]), self.gm_row(counters)
            self.copy(source, (name, first), count)
        else:
            rows = [first] if count == 1 else list(map(self.out.index, range(count)))
            self.compute(buffers, counters, name, rows)

    def loop(self, buffers, counters):
        random, out = self.random, self.out
        start = random.choice([self.zero] * 4 + [self.one, "%k"])
        stop = random.choice(["%n", "%n", "%m", "%m", out.index(random.choice([1, 2, 3, 8]))])
        step = random.choice([self.one] * 6 + [out.index(2), "%step"])
        out.add(f"scf.for {(counter := out.name())} = {start} to {stop} step {step} {{")
        self.statements(buffers, [*counters, counter])
        out.add("}")

    def branch(self, buffers, counters):
        random, out = self.random, self.out
        value = random.choice([*counters, "%k"])
        bit = out.value(f"arith.remui {value}, {out.index(random.choice([2, 3]))} : index")
        out.add(f"scf.if {out.value(f'arith.cmpi eq, {bit}, {self.zero} : index')} {{")
        self.statements(buffers, counters)
        if random.random() < 0.6:
            out.add("} else {")
            self.statements(buffers, counters)
        out.add("}")

    def statements(self, buffers, counters):
        random, out, buffers = self.random, self.out, list(buffers)
        for _ in range(random.randint(2, 5)):
            self.room -= 1
            choice = random.random() * (1 if self.room > 0 else 0.7)
            name, rows = random.choice(buffers) if buffers else (None, 0)
            if choice >= 0.9:
                self.branch(buffers, counters)
            elif choice >= 0.7 and len(counters) < 3:
                self.loop(buffers, counters)
            elif choice < 0.25 or name is None:
                rows = random.choice([1, 1, 2])
                name = out.value(f"asc.alloc : {self.type_(rows)}")
                self.fill(buffers, counters, name, self.zero, rows)
                buffers.append((name, rows))
            elif choice < 0.38:
                self.fill(buffers, counters, name, *self.part(rows, counters))
            elif choice < 0.42 and (other := random.choice(buffers)[0]) != name:
                self.copy((other, self.zero), (name, self.zero), 1)
            elif choice < 0.46:
                place = f"{name}[{self.part(rows, counters)[0]}, {self.one}] : {self.type_(rows)}"
                word = out.value(f"memref.load {place}")
                word = out.value(f"arith.addi {word}, {word} : i32")
                in_gm = f"%y[{self.gm_row(counters)}, {self.one}] : {GM}"
                out.add(f"memref.store {word}, {random.choice([place, in_gm])}")
            else:
                first, count = self.part(rows, counters)
                self.copy(
                    (name, first), (random.choice(["%y", "%z"]), self.gm_row(counters)), count
                )


def piped_kernel(random, size=14):
    """After `size` statements, no more loops or branches are opened."""
    program = _Program(random, size)
    out = program.out
    out.add("asc.assume %n in [0, 9]\nasc.assume %m in [0, 9]\nasc.assume %k in [0, 3]")
    out.add("asc.assume %step in [1, 3]")
    for _ in range(random.choice([1, 1, 2])):
        program.first_row = program.zero
        if is_launched := random.random() < 0.5:
            out.add(f"asc.launch {(core := out.name())} to {out.index(2)} {{")
            program.first_row = out.value(f"arith.muli {core}, {out.index(GM_ROWS)} : index")
        (program.loop if random.random() < 0.5 else program.statements)([], [])
        out.add("}" if is_launched else "")
    text = out.function(
        f"%x: {GM}, %y: {GM}, %z: {GM}, %n: index, %m: index, %k: index, %step: index"
    )
    cases = [(0, 0, 0, 1), (1, 2, 1, 1), (4, 3, 0, 1), (5, 0, 0, 2), (3, 5, 1, 1), (0, 4, 2, 1)]
    return text, [dict(zip(("n", "m", "k", "step"), case, strict=True)) for case in cases]


def sync_ops(module):
    kinds = asc.FlagOperation | asc.PipeBarrierOp | asc.BarrierOp
    return [op for op in module.walk() if isinstance(op, kinds)]


def without(module, positions):
    """A copy of the module without the flags and barriers at these positions."""
    mutant = module.clone()
    for position, op in enumerate(sync_ops(mutant)):
        if position in positions:
            op.detach()
            op.erase()
    return entry_function(mutant)


def synchronised(text, depth=2):
    passes = f"asc-multi-buffer{{depth={depth}}},asc-plan-memory,asc-insert-sync,{LOWER}"
    return api.compile(api.parse_module(text), passes).module
