"""Random chains of linalg ops on tensors and memrefs, with shapes and pipelines to try."""

import math
from dataclasses import dataclass

from support import LONG_RUN

FLOATS = ("f32", "f32", "f16", "bf16")
BITS = {"f32": 32, "f16": 16, "bf16": 16, "i32": 32, "i16": 16, "i8": 8, "i1": 1}
EXTENTS = (1, 2, 3, 5, 8, 17, 31, 33, 64, 65, 100, 128, 130, 257, 700)
MOST_ELEMENTS = 30_000 if LONG_RUN else 6_000

FLOAT_UNARY = ("arith.negf", "math.absf", "math.tanh", "math.erf")
FLOAT_BINARY = ("addf", "subf", "mulf", "maximumf", "minimumf", "maxnumf")
INTEGER_BINARY = ("addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minui")
FOLDS = {
    True: (("addf", "0.0"), ("addf", "1.5"), ("maximumf", "-100.0"), ("minnumf", "50.0")),
    False: (
        ("addi", "0"),
        ("addi", "3"),
        ("maxsi", "-100"),
        ("xori", "0"),
        ("minui", "-1"),
        ("muli", "1"),
    ),
}


@dataclass(frozen=True)
class Tensor:
    name: str
    dims: tuple[str, ...]
    element: str
    is_exact: bool = True
    """Whether both sides have the same bits, so that a comparison can't go two ways."""

    @property
    def is_float(self):
        return self.element[0] != "i"


class Program:
    def __init__(self, random):
        self.random, self.lines, self.count = random, [], 0
        names = "abcd"[: random.choice([1, 2, 2, 2, 3, 3, 4])]
        self.extents = dict(zip(names, self.some_extents(len(names)), strict=True))
        self.dynamic = {dim for dim in names if random.random() < 0.6}
        self.first = Tensor("%x0", tuple(names), self.some_element())
        self.arguments, self.pool = [self.first], [self.first]
        self.sizes = {}
        for axis, dim in enumerate(names):
            position = self.emit(f"arith.constant {axis} : index")
            self.sizes[dim] = self.emit(f"tensor.dim %x0, {position} : {self.type(self.first)}")

    def some_extents(self, count):
        while math.prod(extents := self.random.choices(EXTENTS, k=count)) > MOST_ELEMENTS:
            pass
        return extents

    def some_element(self):
        return self.random.choice([*FLOATS, *FLOATS, "i32", "i32", "i16", "i8"])

    def fresh(self):
        self.count += 1
        return f"%v{self.count}"

    def emit(self, text, results=1):
        names = [self.fresh() for _ in range(results)]
        self.lines.append(f"  {', '.join(names)} = {text}")
        return names[0] if results == 1 else names

    def type(self, tensor, kind="tensor"):
        shape = ("?" if dim in self.dynamic else str(self.extents[dim]) for dim in tensor.dims)
        return f"{kind}<{'x'.join([*shape, tensor.element])}>"

    def typed(self, *tensors):
        return f"{', '.join(t.name for t in tensors)} : {', '.join(map(self.type, tensors))}"

    def operands(self, inputs, output):
        return f"ins({self.typed(*inputs)}) outs({self.typed(output)})"

    def empty(self, dims, element):
        sizes = ", ".join(self.sizes[dim] for dim in dims if dim in self.dynamic)
        type_ = self.type(Tensor("", dims, element))
        return Tensor(self.emit(f"tensor.empty({sizes}) : {type_}"), dims, element)

    def filled(self, dims, element, number):
        value, empty = self.emit(f"arith.constant {number} : {element}"), self.empty(dims, element)
        fill = f"linalg.fill ins({value} : {element}) outs({self.typed(empty)})"
        return Tensor(self.emit(f"{fill} -> {self.type(empty)}"), dims, element)

    def recent(self):
        return self.random.choice(self.pool[-2:] if self.random.random() < 0.7 else self.pool)

    def some_dims(self, dims):
        chosen = [dim for dim in dims if self.random.random() < 0.7]
        return tuple(
            self.random.sample(chosen, len(chosen)) if self.random.random() < 0.2 else chosen
        )

    def within(self, dims, element=None, exactly=False):
        """A tensor on some of `dims`: one that there is, or a new argument."""
        fits = [
            each
            for each in self.pool
            if (each.dims == dims if exactly else set(each.dims) <= set(dims))
            and element in (None, each.element)
        ]
        if fits and self.random.random() < 0.7:
            return self.random.choice(fits)
        own = dims if exactly else self.some_dims([d for d in dims if d in self.first.dims])
        if not set(own) <= set(self.first.dims):
            return fits[0]
        self.arguments.append(
            Tensor(f"%x{len(self.arguments)}", own, element or self.some_element())
        )
        return self.arguments[-1]

    def generic(self, loops, inputs, outputs, body, is_exact, subscripts=None):
        """`body` takes the names of the elements, emits ops, and returns what to yield."""
        subscripts, operands = subscripts or {}, [*inputs, *outputs]
        maps = (
            f"affine_map<({', '.join(loops)}) -> "
            f"({', '.join(subscripts.get(d, d) for d in t.dims)})>"
            for t in operands
        )
        kinds = (
            '"parallel"' if all(d in o.dims for o in outputs) else '"reduction"' for d in loops
        )
        names, outside = [self.fresh() for _ in operands], self.lines
        self.lines = []
        yielded = body(*names)
        inside, self.lines = self.lines, outside
        arguments = ", ".join(f"{n}: {t.element}" for n, t in zip(names, operands, strict=True))
        text = (
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}], "
            f"iterator_types = [{', '.join(kinds)}]}}\n"
            f"      ins({self.typed(*inputs)}) outs({self.typed(*outputs)}) {{\n"
            f"  ^bb0({arguments}):\n"
            + "".join(f"  {line}\n" for line in inside)
            + f"    linalg.yield {', '.join(yielded)} : {', '.join(o.element for o in outputs)}\n"
            f"  }} -> ({', '.join(map(self.type, outputs))})"
        )
        results = self.emit(text, len(outputs))
        results = [results] if len(outputs) == 1 else results
        self.pool += [
            Tensor(name, o.dims, o.element, is_exact)
            for name, o in zip(results, outputs, strict=True)
        ]

    def convert(self, value, source, target):
        if source == target:
            return value
        if source[0] != "i" and target[0] != "i" and "f32" not in (source, target):
            return self.convert(self.convert(value, source, "f32"), "f32", target)
        if source[0] != "i" and target[0] == "i":
            for op, limit in (("minimumf", 100), ("maximumf", -100)):
                value = self.emit(f"arith.{op} {value}, {self.number(source, limit)} : {source}")
        widens = BITS[target] > BITS[source]
        op = {
            (True, True): "extf" if widens else "truncf",
            (True, False): "fptosi",
            (False, True): "sitofp",
            (False, False): self.random.choice(["extsi", "extui"]) if widens else "trunci",
        }[source[0] != "i", target[0] != "i"]
        if op == "sitofp" and source != "i8":
            value, source = self.emit(f"arith.trunci {value} : {source} to i8"), "i8"
        return self.emit(f"arith.{op} {value} : {source} to {target}")

    def number(self, element, value=None):
        value = value or self.random.choice([1, 2, 3, 7, -2])
        return self.emit(
            f"arith.constant {value if element[0] == 'i' else float(value)} : {element}"
        )

    def formula(self, values, element, may_compare):
        random, is_float = self.random, element[0] != "i"
        value, *others = values
        for other in [*others, *[None] * random.randrange(3)]:
            kind, other = random.random(), other or random.choice([self.number(element), values[0]])
            if kind < 0.15 and may_compare:
                compare, predicates = (
                    ("cmpf", "olt oge une ugt one") if is_float else ("cmpi", "slt uge eq")
                )
                predicate = random.choice(predicates.split())
                test = self.emit(
                    f"arith.{compare} {predicate}, {values[0]}, {values[-1]} : {element}"
                )
                value = self.emit(f"arith.select {test}, {other}, {value} : {element}")
                continue
            pair = random.sample([value, other], 2)
            op = random.choice(FLOAT_BINARY if is_float else INTEGER_BINARY)
            value = self.emit(f"arith.{op} {pair[0]}, {pair[1]} : {element}")
            if kind > 0.7 and is_float:
                value = self.emit(f"{random.choice(FLOAT_UNARY)} {value} : {element}")
            elif kind > 0.7:
                op = random.choice(
                    [
                        "divsi",
                        "remsi",
                        "floordivsi",
                        "ceildivsi",
                        "divui",
                        "remui",
                        "shli",
                        "shrsi",
                        "shrui",
                    ]
                )
                divisor = self.number(element, random.choice([2, 3, 4, 7]))
                value = self.emit(f"arith.{op} {value}, {divisor} : {element}")
        return value

    def lanewise(self, main=None, others=None, subscripts=None):
        random, main = self.random, main or self.recent()
        loops = (
            main.dims
            if random.random() < 0.8 or not set(main.dims) <= set(self.first.dims)
            else self.first.dims
        )
        inputs = [main, *(others or [self.within(loops) for _ in range(random.randrange(3))])]
        is_exact = all(each.is_exact for each in inputs)
        element = self.some_element() if random.random() < 0.3 else main.element
        element = element if is_exact or element[0] != "i" else "f32"
        counted = random.choice(loops) if loops and random.random() < 0.15 else None

        def body(*names):
            pairs = zip(names, inputs, strict=False)
            values = [self.convert(name, each.element, element) for name, each in pairs]
            if counted:
                index = self.emit(f"linalg.index {loops.index(counted)} : index")
                index = self.emit(f"arith.index_cast {index} : index to i32")
                values.append(self.convert(index, "i32", element))
            return [self.formula(values, element, is_exact)]

        dims = loops if random.random() < 0.85 else tuple(random.sample(loops, len(loops)))
        self.generic(
            loops, inputs, [self.empty(dims, element)], body, element[0] == "i", subscripts
        )

    def named(self):
        source = self.recent()
        op = self.random.choice(
            ["add", "sub", "mul", "max", *["tanh", "abs", "square"] * source.is_float]
        )
        is_binary = op in ("add", "sub", "mul", "max")
        inputs = [source, *([self.within(source.dims, source.element, True)] if is_binary else [])]
        empty = self.empty(source.dims, source.element)
        text = f"linalg.{op} {self.operands(inputs, empty)} -> {self.type(empty)}"
        self.pool.append(Tensor(self.emit(text), source.dims, source.element, not source.is_float))

    def softmax(self):
        if (source := self.recent()).is_float and source.dims:
            empty, axis = (
                self.empty(source.dims, source.element),
                self.random.randrange(len(source.dims)),
            )
            text = f"linalg.softmax dimension({axis}) {self.operands([source], empty)}"
            self.pool.append(
                Tensor(
                    self.emit(f"{text} -> {self.type(empty)}"), source.dims, source.element, False
                )
            )

    def transpose(self):
        if len((source := self.recent()).dims) > 1:
            order = self.random.sample(range(len(source.dims)), len(source.dims))
            empty = self.empty(tuple(source.dims[axis] for axis in order), source.element)
            text = f"linalg.transpose {self.operands([source], empty)} permutation = {order}"
            self.pool.append(Tensor(self.emit(text), empty.dims, source.element, source.is_exact))

    def reduce(self, groups=0):
        random, source = self.random, self.recent()
        if not source.dims or not set(source.dims) <= set(self.first.dims):
            return
        gone = random.sample(
            source.dims,
            1 if groups or random.random() < 0.7 else random.randint(1, len(source.dims)),
        )
        dims, subscripts = tuple(dim for dim in source.dims if dim not in gone), {}
        if groups:
            (dim,), coarse = gone, f"{gone[0]}{groups}"
            dims = tuple(coarse if each == dim else each for each in source.dims)
            subscripts, self.extents[coarse] = (
                {coarse: f"{dim} floordiv {groups}"},
                -(-self.extents[dim] // groups),
            )
            self.sizes[coarse] = self.emit(
                f"arith.ceildivui {self.sizes[dim]}, {self.number('index', groups)} : index"
            )
            self.dynamic |= {coarse} if dim in self.dynamic else set()
        op, start = random.choice(FOLDS[source.is_float])
        init = self.filled(dims, source.element, start)
        if not groups and random.random() < 0.15:
            init = self.within(dims, source.element, True)

        def body(value, total):
            return [self.emit(f"arith.{op} {value}, {total} : {source.element}")]

        is_exact = source.is_exact and init.is_exact and op != "addf"
        self.generic(source.dims, [source], [init], body, is_exact, subscripts)
        if random.random() < 0.6:
            self.lanewise(source, [self.pool[-1]], subscripts)

    def grouped(self):
        self.reduce(self.random.choice([2, 3, 4, 8, 16, 32, 32, 48, 128, 256]))

    def argmax(self):
        if not ((source := self.recent()).is_float and source.is_exact and source.dims):
            return
        axis, element = self.random.randrange(len(source.dims)), source.element
        dims = source.dims[:axis] + source.dims[axis + 1 :]

        def body(value, best, where):
            index = self.emit(f"linalg.index {axis} : index")
            index = self.emit(f"arith.index_cast {index} : index to i32")
            wins = self.emit(f"arith.cmpf ogt, {value}, {best} : {element}")
            return [
                self.emit(f"arith.select {wins}, {value}, {best} : {element}"),
                self.emit(f"arith.select {wins}, {index}, {where} : i32"),
            ]

        inits = [self.filled(dims, element, "-100.0"), self.filled(dims, "i32", "0")]
        self.generic(source.dims, [source], inits, body, True)

    def text(self):
        """Each result is returned, or goes to a memref, which an argument may be read from."""
        random, arguments, returned, prologue = self.random, [], [], []
        results = dict.fromkeys([self.pool[-1], *random.sample(self.pool, random.randrange(2))])
        in_memory = [each for each in self.arguments if random.random() < 0.25]
        for each in self.arguments:
            if each in in_memory:
                arguments.append(f"{each.name}m: {self.type(each, 'memref')}")
                prologue.append(
                    f"  {each.name} = bufferization.to_tensor {each.name}m restrict : "
                    f"{self.type(each, 'memref')} to {self.type(each)}"
                )
            else:
                arguments.append(f"{each.name}: {self.type(each)}")
        shapes = {
            each.name[1:] + "m" * (each in in_memory): [
                d if d in self.dynamic else self.extents[d] for d in each.dims
            ]
            for each in self.arguments
            if self.dynamic.intersection(each.dims)
        }
        for result in results:
            same = [t for t in in_memory if (t.dims, t.element) == (result.dims, result.element)]
            if same and len(results) == 1:
                types = f"({self.type(result)}, {self.type(result, 'memref')}) -> ()"
                self.lines.append(
                    f"  bufferization.materialize_in_destination {result.name} "
                    f"in writable {same[0].name}m : {types}"
                )
            else:
                returned.append(result)
        types = ", ".join(map(self.type, returned))
        head = f"func.func @kernel({', '.join(arguments)}) -> ({types}) {{"
        end = f"  return {self.typed(*returned)}" if returned else "  return"
        return "\n".join([head, *prologue, *self.lines, end, "}"]), shapes


def linalg_program(random):
    """The text, a sweep over the dynamic extents, and the shapes of the arguments."""
    program = Program(random)
    steps = [program.lanewise] * 4 + [program.reduce] * 4 + [program.named, program.softmax]
    steps += [program.transpose, program.grouped, program.argmax]
    for _ in range(random.randint(1, 6)):
        random.choice(steps)()
    text, shapes = program.text()
    dims = sorted(program.dynamic.intersection(program.first.dims))
    sweep = {dim: [program.extents[dim]] for dim in dims}
    for dim in random.sample(dims, min(len(dims), 1)):
        sweep[dim] = sorted({*sweep[dim], random.randint(0, program.extents[dim])})
    return text, sweep, shapes


def linalg_pipeline(random):
    if random.random() < 0.15:  # Without fusion, and stopped early.
        tile = f"asc-tile{{tile={random.choice([0, 256])}}}"
        return f"asc-generalize,asc-expand-math,{tile},asc-vectorize"
    options = {
        "tile": [0, 0, 128, 256, 1024, 4096],
        "cores": [0, 1, 2, 3],
        "ways": [4, 4, 1, 2, 8],
        "depth": [2, 2, 1, 3],
    }
    return f"asc-compile{{{' '.join(f'{k}={random.choice(v)}' for k, v in options.items())}}}"
