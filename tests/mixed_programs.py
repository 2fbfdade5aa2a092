"""Random programs of products, generics and loops on tensors, for `asc-tile-mixed`."""

import re
from typing import NamedTuple


class Value(NamedTuple):
    name: str
    axes: str
    """A letter for each: `b` is the batch, `i` the rows, and `t` what the loop walks along."""
    element: str


class Program:
    def __init__(self, random):
        self.pick = lambda *choices: random.choice(choices)
        self.shuffled = lambda axes: "".join(random.sample(axes, len(axes)))
        self.sizes = {"b": self.pick(2, 3), "i": self.pick(1, 17, 33, 70, 130)}
        self.sizes |= {axis: self.pick(2, 16, 23, 64, 70) for axis in "cdef"}
        self.sizes["t"], self.width = self.pick(0, 5, 40, 100), self.pick(16, 24, 32)
        self.dynamic = {"t", *(axis for axis in "bicdef" if self.pick(False, True))}
        self.narrow, self.batch = self.pick("f16", "f16", "bf16", "f32"), self.pick("", "", "b")
        self.lines, self.arguments, self.in_loop = [], [], False

    def type(self, axes, element):
        extents = ("?" if axis in self.dynamic else self.sizes[axis] for axis in axes)
        return f"tensor<{''.join(f'{each}x' for each in extents)}{element}>"

    def of(self, value):
        return self.type(value.axes, value.element)

    def add(self, text, axes="", element="f32"):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return Value(f"%v{len(self.lines) - 1}", axes, element)

    def input(self, axes, element="f32"):
        self.arguments.append(whole := Value(f"%x{len(self.arguments)}", axes, element))
        if "t" not in axes:
            return whole
        starts = ", ".join("%first" if axis == "t" else "0" for axis in axes)
        sizes = ", ".join(f"%{a}" if a in self.dynamic else str(self.sizes[a]) for a in axes)
        box = f"[{starts}] [{sizes}] [{', '.join('1' * len(axes))}]"
        text = f"tensor.extract_slice {whole.name}{box} : {self.of(whole)} to {self.of(whole)}"
        return self.add(text, axes, element)

    def splat(self, number, axes, element="f32"):
        scalar = self.add(f"arith.constant {number} : {element}").name
        sizes = ", ".join(f"%{axis}" for axis in axes if axis in self.dynamic)
        sizes = f"[{sizes}]" if sizes else ""
        return self.add(f"tensor.splat {scalar}{sizes} : {self.type(axes, element)}", axes, element)

    def maps(self, values):
        loops = list(dict.fromkeys("".join(each.axes for each in values)))
        head = ", ".join(loops)
        maps = (f"affine_map<({head}) -> ({', '.join(each.axes)})>" for each in values)
        return loops, f"indexing_maps = [{', '.join(maps)}]"

    def operands(self, inputs, init):
        names, types = ", ".join(x.name for x in inputs), ", ".join(map(self.of, inputs))
        return f"ins({names} : {types}) outs({init.name} : {self.of(init)})"

    def generic(self, inputs, init, body):
        """`body` makes `%r` of `%p0`, `%p1` and so on; `{i}` is the number of that loop."""
        loops, maps = self.maps([*inputs, init])
        kinds = ", ".join('"parallel"' if each in init.axes else '"reduction"' for each in loops)
        block = ", ".join(f"%p{n}: {each.element}" for n, each in enumerate([*inputs, init]))
        body = body.format(**{axis: number for number, axis in enumerate(loops)})
        text = (
            f"linalg.generic {{{maps}, iterator_types = [{kinds}]}} {self.operands(inputs, init)}"
            f" {{\n^bb0({block}):\n{body}\nlinalg.yield %r : {init.element}\n}} -> {self.of(init)}"
        )
        return self.add(text, init.axes, init.element)

    def converted(self, value, element):
        if value.element == element:
            return value
        kind = "extf" if element == "f32" else "truncf"
        text = f"arith.{kind} {value.name} : {self.of(value)} to {self.type(value.axes, element)}"
        return self.add(text, value.axes, element)

    def product(self, left, summed, new, init=None):
        left = self.converted(left, self.narrow)
        right = self.input(self.pick(self.batch, "") + self.shuffled(summed + new), self.narrow)
        axes = self.batch + self.pick("i" + new, "i" + new, new + "i")
        start = self.pick("zeros", "zeros", "narrow", "ones", "given")
        init = init or (
            self.input(axes)
            if start == "given"
            else self.splat(
                float(start == "ones"), axes, self.narrow if start == "narrow" else "f32"
            )
        )
        factors = self.pick([left, right], [right, left])
        text = f"linalg.contract {self.maps([*factors, init])[1]} {self.operands(factors, init)}"
        return self.converted(self.add(f"{text} -> {self.of(init)}", *init[1:]), "f32")

    def reduced(self, value, init=None):
        kind = self.pick("addf", "maximumf")
        init = init or self.splat(self.pick(0.0, -1.0), self.batch + "i")
        return self.generic([value], init, f"%r = arith.{kind} %p0, %p1 : f32")

    def lanewise(self, value, others=()):
        """One or two steps, whose values stay small."""
        own = value.axes.strip("bi")
        for _ in range(self.pick(1, 1, 2)):
            kind = self.pick("alone", "index", "input", "row", "other")
            init = self.splat(0.0, self.pick(value.axes, self.batch + self.shuffled("i" + own)))
            if kind == "alone":
                value = self.generic([value], init, "%r = math.tanh %p0 : f32")
            elif kind == "index":
                body = (
                    f"%row = linalg.index {{i}} : index\n%at = linalg.index {{{own}}} : index\n"
                    "%below = arith.cmpi slt, %at, %row : index\n%minus = arith.negf %p0 : f32\n"
                    "%r = arith.select %below, %p0, %minus : f32"
                )
                value = self.generic([value], init, body)
            else:
                fitting = [each for each in others if {*each.axes} <= {*value.axes}]
                if kind == "input":
                    other = self.input(self.pick(own, "i", self.batch + self.shuffled("i" + own)))
                else:
                    other = (
                        self.pick(*fitting) if kind == "other" and fitting else self.reduced(value)
                    )
                name = self.pick("addf", "subf", "minimumf")
                value = self.generic([value, other], init, f"%r = arith.{name} %p0, %p1 : f32")
        return value

    def loop(self, source, summed, new):
        """Carries a matrix and a number for each row, as attention does."""
        axes = self.batch + "i" + new, self.batch + "i"
        inits = [
            self.input(each) if self.pick(False, True) else self.splat(0.0, each) for each in axes
        ]
        carried = [Value(f"%carried{n}", each, "f32") for n, each in enumerate(axes)]
        pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(carried, inits, strict=True))
        types = ", ".join(map(self.of, carried))
        self.lines += [
            "%end:2 = scf.for %first = %origin to %whole step %width",
            f"iter_args({pairs}) -> ({types}) {{",
            "%left = arith.subi %whole, %first : index\n%t = arith.minsi %left, %width : index",
        ]
        if self.pick(False, False, False, True):  # Each trip needs all of the one before.
            source, summed = self.generic(carried[:1], carried[0], "%r = math.tanh %p0 : f32"), new
        scores = self.lanewise(self.product(source, summed, "t"), carried)
        row = self.reduced(scores, carried[1])
        scores = self.pick(lambda: scores, lambda: self.lanewise(scores, [row, carried[1]]))()
        if self.pick(False, True):
            total = self.product(scores, "t", new, carried[0])
        else:
            part = self.lanewise(self.product(scores, "t", new), [row, *carried])
            total = self.generic([part], carried[0], "%r = arith.addf %p0, %p1 : f32")
        self.lines.append(f"scf.yield {total.name}, {row.name} : {types}\n}}")
        return [Value(f"%end#{n}", each, "f32") for n, each in enumerate(axes)]

    def blocks(self):
        """A matrix that is never stored, with sums along either of its axes, as in a gradient."""
        value = self.product(self.input(self.batch + self.shuffled("ic"), self.narrow), "c", "d")
        value = self.converted(self.lanewise(value), self.narrow)
        results = []
        for summed in self.pick("i", "d", "id", "di"):
            other = self.input(self.batch + self.shuffled(summed + "e"), self.narrow)
            init = self.splat(0.0, self.batch + self.shuffled("id".strip(summed) + "e"))
            factors = self.pick([value, other], [other, value])
            text = (
                f"linalg.contract {self.maps([*factors, init])[1]} {self.operands(factors, init)}"
            )
            total = self.add(f"{text} -> {self.of(init)}", init.axes)
            results.append(self.converted(total, self.pick("f32", self.narrow)))
        return results

    def build(self):
        if self.pick(False, False, True):
            return self.blocks()
        value = self.input(self.batch + self.shuffled("ic"), self.narrow)
        made, has_loop = [], self.pick(False, True)
        for summed, new in ("cd", "de", "ef")[: self.pick(1, 1, 2, 3)]:
            if has_loop and self.pick(False, True, True):
                has_loop, (value, row) = False, self.loop(value, summed, new)
                made.append(row)
            else:
                value = self.product(value, summed, new)
            made.append(value)
            if self.pick(False, True, True):
                made.append(value := self.lanewise(value, made))
        results = [self.converted(value, self.pick("f32", self.narrow))]
        results += [self.pick(*made)] * self.pick(0, 1)
        return results

    def text(self):
        results = self.build()
        head = [
            "%origin = arith.constant 0 : index",
            f"%width = arith.constant {self.width} : index",
        ]
        for axis in sorted(self.dynamic):
            self.arguments.append(Value(f"%like_{axis}", axis, "f32"))
            extent = f"tensor.dim %like_{axis}, %origin : tensor<?xf32>"
            if axis in "cdef" and self.pick(False, True, True):
                least = self.pick(0, 1)
                head += [
                    f"%any_{axis} = {extent}",
                    f"%{axis} = asc.bound %any_{axis} in [{least}, 80]",
                ]
            else:
                head.append(f"%{'whole' if axis == 't' else axis} = {extent}")
        arguments = ", ".join(f"{each.name}: {self.of(each)}" for each in self.arguments)
        names, types = ", ".join(x.name for x in results), ", ".join(map(self.of, results))
        body = "\n".join([*head, *self.lines, f"return {names} : {types}"])
        return re.sub(r"\n+", "\n", f"func.func @kernel({arguments}) -> ({types}) {{\n{body}\n}}")


def mixed_program(random):
    """The text, the shapes of its arguments, and a pipeline."""
    program = Program(random)
    text, pick = program.text(), program.pick
    shapes = {x.name[1:]: [program.sizes[axis] for axis in x.axes] for x in program.arguments}
    options = {
        "chip": pick("ascend950", "ascend910b"),
        "base_m": pick(0, 0, 32),
        "base_n": pick(0, 0, 32),
        "blocks_m": pick(0, 0, 2),
        "blocks_n": pick(0, 0, 2),
        "cores": pick(0, 1, 2),
        "depth": pick(1, 2, 2),
        "ahead": pick(0, 1, 2),
        "pack": pick("split", "groups", "strips"),
        "mix": pick(*["true"] * 7, "false"),
    }
    return text, shapes, f"asc-compile{{{' '.join(f'{k}={v}' for k, v in options.items())}}}"
