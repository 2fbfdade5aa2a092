"""`sve-lower-matmul` and `sve-hint-cache` against NumPy, mostly on integers with exact sums."""

import random
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from sve_harness import assert_engines_agree, needs_mca, needs_qemu
from xdsl.dialects.builtin import f16, f32, f64

from support import EXAMPLES, LONG_RUN, failures, ops_named
from xasc import api
from xasc.api.bounding import Bounder
from xasc.frontend.mlir import entry_function
from xasc.lowering.sve.microkernel_shape import Shape, choose_shape, preferred_tile
from xasc.targets.a64fx import A64FX

TYPES = [
    *("f64 f64 f64", "f32 f32 f32", "f16 f16 f16", "f16 f16 f32", "bf16 bf16 f32"),
    *("bf16 bf16 bf16", "i8 i8 i32", "i16 i16 i64", "i16 i16 i32", "i8 i16 i32", "i8 i8 i8"),
    *("i32 i32 i32", "i32 i8 i64", "f32 f16 f64", "i8 f32 f32", "i8 i8 f16", "bf16 f16 f32"),
]
SUBSCRIPTS = [
    *("mk,kn->mn", "km,kn->mn", "mk,nk->mn", "km,nk->nm", "mk,kn->nm", "bmk,bkn->bmn"),
    *("mbk,nkb->bmn", "bmk,kn->mbn", "bcmk,bkn->cbmn", "mk,k->m", "km,k->m", "k,kn->n", "k,k->"),
    "mck,ckn->mn",
]


def pipeline(options="", hints=""):
    return "sve-compile{" + " ".join(f"mix=false {options} {hints}".split()) + "}"


@dataclass
class Product:
    subscripts: str
    types: str
    extents: dict
    form: str = "tensor"
    """Or `memref`, or `view`: a part of each of three greater memrefs."""
    static: str = ""
    zeroed: bool = False
    unsigned: bool = False
    words: list = field(init=False)

    def __post_init__(self):
        self.words = self.subscripts.replace("->", ",").split(",")

    def _type(self, kind, word, element, layout=""):
        sides = "".join(f"{self.extents[x] if x in self.static else '?'}x" for x in word)
        return f"{kind}<{sides}{element}{layout}>"

    def text(self):
        elements, loops = self.types.split(), sorted({*"".join(self.words)})
        kind, lines = "tensor" if self.form == "tensor" else "memref", []
        given = types = [self._type(kind, *each) for each in zip(self.words, elements, strict=True)]
        names = ["%a", "%b", "%c"]
        arguments = [f"{name}: {type_}" for name, type_ in zip(names, given, strict=True)]
        if self.form == "view":
            arguments, types = [f"%{x}_extent: index" for x in loops], []
            for name, word, element in zip(names, self.words, elements, strict=True):
                whole, rank = f"memref<{'?x' * len(word)}{element}>", len(word)
                layout = f", strided<[{'?, ' * (rank - 1)}1], offset: ?>"
                types.append(self._type(kind, word, element, layout))
                sizes = (str(self.extents[x]) if x in self.static else f"%{x}_extent" for x in word)
                ones = f"[{', '.join('1' * rank)}]"
                part = f"{name}{ones} [{', '.join(sizes)}] {ones} : {whole} to {types[-1]}"
                lines.append(f"{name}_part = memref.subview {part}")
                arguments.append(f"{name}: {whole}")
            names = [f"{name}_part" for name in names]
        result = f" -> {types[2]}" * (kind == "tensor")
        if self.zeroed:
            lines.append(
                f"%zero = arith.constant {'0.0' if 'f' in elements[2] else 0} : {elements[2]}"
            )
            fill = f"linalg.fill ins(%zero : {elements[2]}) outs({names[2]} : {types[2]}){result}"
            lines.append("%zeros = " * bool(result) + fill)
            names[2] = "%zeros" if result else names[2]
        maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(x)})>" for x in self.words)
        lines.append(
            "%r = " * bool(result)
            + f"linalg.contract indexing_maps = [{', '.join(maps)}]"
            + " {cast = #linalg.type_fn<cast_unsigned>}" * self.unsigned
            + f" ins({names[0]}, {names[1]} : {types[0]}, {types[1]})"
            + f" outs({names[2]} : {types[2]}){result}"
        )
        lines.append("return" + f" %r : {types[2]}" * bool(result))
        return f"func.func @product({', '.join(arguments)}){result} {{\n" + "\n".join(lines) + "\n}"

    def assert_right(self, passes):
        """Gives the remarks."""
        rng, elements, margin = np.random.default_rng(0), self.types.split(), self.form == "view"
        arguments, parts = {}, []
        for name, word, element in zip("abc", self.words, elements, strict=True):
            shape = [self.extents[x] + 3 * margin for x in word]
            dtype = np.dtype(f"{'float' if 'f' in element else 'int'}{element.strip('bfi')}")
            dtype = np.dtype("float32") if element == "bf16" else dtype
            most = 1 if "f" in elements[2] else np.iinfo(dtype).max
            least = 0 if self.unsigned and "f" in elements[2] else -most
            arguments[name] = rng.integers(least, most, shape, endpoint=True).astype(dtype)
            place = (..., *(slice(margin, margin + self.extents[x]) for x in word))
            part = arguments[name][place]
            is_unsigned = self.unsigned and dtype.kind == "i"
            parts.append(
                (part.view(f"u{dtype.itemsize}") if is_unsigned else part).astype(np.int64)
            )
        want = arguments["c"].copy()
        want[place] = np.asarray(
            np.einsum(self.subscripts, *parts[:2]) + parts[2] * (not self.zeroed)
        ).astype(dtype)
        if margin:
            arguments |= {f"{x}_extent": self.extents[x] for x in {*"".join(self.words)}}
        run = api.run(api.parse_module(self.text()), passes, arguments, engine="reference")
        assert list(map(str, run.findings)) == []
        np.testing.assert_array_equal(
            run.outputs["result0" if self.form == "tensor" else "c"], want
        )
        return [each.message for each in run.remarks]


def random_case(seed):
    chooser = random.Random(seed)
    choose = chooser.choice
    subscripts = choose(SUBSCRIPTS)
    extents = {"b": choose([1, 2]), "c": 2, "k": choose([0, 1, 3, 4, 5, 17, 33, 66])}
    extents |= {"m": choose([0, 1, 2, 7, 8, 9, 17, 20]), "n": choose([0, 1, 5, 16, 33, 49, 100])}
    forms = ["tensor", "memref", *["view"] * (not subscripts.endswith(">"))]
    static = "".join(x for x in extents if chooser.random() < 0.4)
    flags = choose([False, True]), chooser.random() < 0.25
    product = Product(subscripts, choose(TYPES), extents, choose(forms), static, *flags)
    rows, vectors = choose([(0, 0), (0, 0), (3, 2), (1, 1), (10, 2), (0, 5), (6, 0)])
    options = (
        f"kernel_rows={rows} kernel_vectors={vectors} block_k={choose([0, 4, 16, 24])} "
        f"block_n={choose([0, 1, 64])} flush={choose([0, 1, 5, 32])} "
        f"packing={choose(['auto', 'auto', 'always', 'never'])} threads={choose(['true', 'false'])}"
    )
    return product, pipeline(options, choose(["", "tags=true prefetch=2"]))


@pytest.mark.parametrize("seed", range(LONG_RUN or 12))
def test_any_contraction_with_any_options(seed):
    product, passes = random_case(seed)
    print(f"-p '{passes}' {product.extents}\n{product.text()}")
    product.assert_right(passes)


@pytest.mark.parametrize("subscripts", ["mk,kn->mn", "km,nk->mn"])
@pytest.mark.parametrize(
    ("types", "options"),
    [("f32 f32 f32", ""), ("f16 f16 f32", "flush=4"), ("i8 i8 i32", ""), ("i16 i16 i64", "")],
)
def test_every_loop_runs_twice_and_ends_at_an_edge(subscripts, types, options):
    columns = {"f16": 96, "i16": 24}.get(types[:3], 48)
    product = Product(subscripts, types, {"m": 11, "n": 2 * columns + 5, "k": 14}, zeroed=True)
    passes = pipeline(f"block_k=8 block_n={2 * columns} threads=true {options}")
    assert product.assert_right(passes) == []


@pytest.mark.parametrize("zeroed", [False, True])
def test_a_product_of_no_terms(zeroed):
    product = Product("mk,kn->mn", "f32 f32 f32", {"m": 3, "n": 5, "k": 0}, "memref", "", zeroed)
    product.assert_right(pipeline())


@pytest.mark.parametrize(
    ("subscripts", "reason"),
    [
        ("mk,k->m", "each element of %a is used once"),
        ("mck,ckn->mn", "just one loop"),
        ("cmk,nkc->cmn", "columns of %b are dense"),
    ],
)
def test_what_no_microkernel_suits_still_compiles(subscripts, reason):
    product = Product(subscripts, "f32 f32 f32", {"m": 3, "n": 18, "k": 21, "c": 2})
    (message,) = product.assert_right(pipeline())
    assert reason in message


def test_a_missing_row_or_column_spreads_no_infinity():
    a, b = np.ones((3, 2), np.float32), np.ones((2, 5), np.float32)
    a[1, 0] = b[1, 4] = np.inf
    for subscripts, left in (("mk,kn->mn", a), ("km,kn->mn", a.T.copy())):
        text = Product(subscripts, "f32 f32 f32", {}, zeroed=True).text()
        arguments = {"a": left, "b": b, "c": np.zeros((3, 5), np.float32)}
        run = api.run(api.parse_module(text), pipeline(), arguments)
        np.testing.assert_array_equal(run.outputs["result0"], (a[:, :, None] * b).sum(1))


def test_a_result_in_bf16_is_rounded_once_to_even():
    text = Product("mk,kn->mn", "bf16 bf16 bf16", {}).text()
    b = np.array([[256, 256, 256, np.nan, np.inf], [1, 3, 1, 1, 1], [0, 0, 1, 1, 1]], np.float32)
    arguments = {"a": np.ones((1, 3)), "b": b, "c": np.zeros((1, 5))}
    run = api.run(api.parse_module(text), pipeline("block_k=1"), arguments)
    np.testing.assert_array_equal(run.outputs["result0"], [[256, 260, 258, np.nan, np.inf]])


@pytest.mark.parametrize("name", ["dgemm", "sgemm", "int8_gemm", "int16_gemm"])
def test_examples(name):
    report = api.check(EXAMPLES / f"a64fx/{name}.mlir", pipeline(), {"m": [9], "n": [50], "k": [9]})
    assert failures(report) == []


@pytest.mark.parametrize(("name", "flush"), [("a64fx/hgemm", 0), ("a64fx/hgemm", 8), ("matmul", 8)])
def test_the_tolerance_of_f16_sums_covers_them_and_not_a_lost_term(name, flush):
    rng, path = np.random.default_rng(0), EXAMPLES / f"{name}.mlir"
    a, b = (rng.normal(size=size).astype(np.float16) for size in ((8, 70), (70, 32)))
    compiled = api.compile(path, pipeline(f"flush={flush}")).module
    got = api.run(compiled, "", {"a": a, "b": b}).outputs["result0"]
    bounder, exact = Bounder.of(entry_function(api.load(path))), a.astype(float) @ b.astype(float)
    plain, allowed = (
        bounder.run({"a": a, "b": b}, {}, each)["result0"]
        for each in (None, entry_function(compiled))
    )
    assert (abs(got - exact) <= allowed).all()
    assert (abs(got - exact) > plain).any()
    lost = np.outer(a[:, -1], b[-1])
    assert (abs(got - lost - exact) > allowed).mean() > 0.7


@pytest.mark.parametrize(("name", "flush"), [("a64fx/hgemm", 0), ("matmul", 32)])
def test_check_allows_for_sums_in_f16(name, flush):
    sweep = {"m": [3], "n": [90], "k": [40, 100]}  # The second is bounded as a large one.
    assert failures(api.check(EXAMPLES / f"{name}.mlir", pipeline(f"flush={flush}"), sweep)) == []


@needs_qemu
def test_the_emitted_c_agrees_with_hints_and_threads():
    options = "flush=8 block_k=16 block_n=96 threads=true", "tags=true prefetch=1"
    module, rng = (
        api.compile(EXAMPLES / "matmul.mlir", pipeline(*options)).module,
        np.random.default_rng(0),
    )
    sizes = {"a": (11, 21), "b": (21, 100)}
    assert_engines_agree(
        module, {x: rng.normal(size=size).astype(np.float16) for x, size in sizes.items()}
    )


@needs_mca
@pytest.mark.parametrize(
    ("name", "flush", "lanes", "share"),
    [("a64fx/sgemm", 0, 16, 0.98), ("a64fx/int8_gemm", 0, 64, 0.98), ("matmul", 32, 32, 0.8)],
)
def test_microkernels_are_modelled_near_the_peak(name, flush, lanes, share):
    passes, side = pipeline(f"flush={flush}", "tags=true prefetch=9"), 960
    timing = api.profile(EXAMPLES / f"{name}.mlir", passes, dict.fromkeys("mnk", side)).timing
    loops = timing.loops[: 2 if flush else 1]
    assert side**3 / lanes / A64FX.vector_pipes / sum(loop.cycles for loop in loops) >= share
    assert not any(any(loop.spills.values()) for loop in loops)


def test_the_shape_follows_from_the_chip():
    assert [preferred_tile(each) for each in (f64, f32, f16)] == [(8, 24), (8, 48), (8, 96)]
    small = replace(A64FX, vector_registers=16, multiply_add_cycles=4)
    shape = choose_shape(chip=small)
    assert shape.registers < 16
    assert shape.accumulators >= small.least_accumulators


@pytest.mark.parametrize(
    ("rows", "vectors", "shape"),
    [(3, 2, Shape(3, 2)), (5, None, Shape(5, 4)), (None, 2, Shape(13, 2)), (128, 3, Shape(8, 3))],
)
def test_the_shape_suits_a_small_extent(rows, vectors, shape):
    assert choose_shape(rows, vectors) == shape


@pytest.mark.parametrize("name", ["row_softmax", "swiglu"])
def test_hints_change_no_result_of_other_kernels(name):
    compiled = api.compile(EXAMPLES / f"{name}.mlir", pipeline(hints="tags=true prefetch=1")).module
    assert ops_named(compiled, "sve.tag")
    assert ops_named(compiled, "sve.prefetch")
    assert (
        failures(api.check(EXAMPLES / f"{name}.mlir", pipeline(hints="tags=true prefetch=1"))) == []
    )
