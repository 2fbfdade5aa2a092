"""Large tensors get their error bounds piece by piece. Here every tensor counts as large."""

import numpy as np
import pytest
from edited_examples import edited

from support import EXAMPLES
from xasc import api
from xasc.api.bounding import Bounder
from xasc.api.compiling import load_entry
from xasc.api.oracle import find_oracle
from xasc.interpreter import linalg_pieces

BACKWARD = "flash_attention_backward_causal"
SIZES = {"s1": 70, "s2": 90, "d": 16}


@pytest.fixture
def in_pieces(monkeypatch):
    def switch(elements=2**9):
        monkeypatch.setattr("xasc.interpreter.linalg_ops.MOST_WHOLE_ELEMENTS", 0)
        monkeypatch.setattr("xasc.interpreter.pieces.PIECE_ELEMENTS", elements)

    return switch


def example(name, **sizes):
    path = EXAMPLES / f"{name}.mlir"
    return load_entry(path, None), find_oracle(path, None).inputs(np.random.default_rng(0), sizes)


def ratios(function, inputs, in_pieces):
    """Of the bounds in pieces to those of whole arrays."""
    bounder = Bounder.of(function)
    with np.errstate(all="ignore"):
        whole = bounder.run(inputs, {})
        in_pieces()
        pieces = bounder.run(inputs, {})
        assert whole.keys() == pieces.keys()
        pairs = ((pieces[name].astype(float), whole[name]) for name in whole)
        return np.concatenate(
            [np.where(a == b, 1, (a + 1e-35) / (b + 1e-35)).ravel() for a, b in pairs]
        )


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        (BACKWARD, SIZES),
        ("flash_attention_backward_bsh", SIZES),
        ("flash_attention_causal", {"s1": 150, "s2": 140, "d": 8}),
        *((name, {}) for name in ("hidden_layer", "layer_norm", "log_softmax", "mxfp8_quantize")),
    ],
)
def test_examples_get_nearly_the_bounds_of_whole_arrays(name, sizes, in_pieces):
    """Sums in f32 move a few values across a tie, which changes their bounds by a step."""
    ratio = ratios(*example(name, **sizes), in_pieces)
    assert np.abs(np.percentile(ratio, [2, 98]) - 1).max() < 0.02
    assert 0.3 < ratio.min() <= ratio.max() < 3


PROGRAM = """!t = tensor<40x50xf32>
func.func @f(%x: !t, %y: !t) -> RESULT {
  %a = arith.mulf %x, %y : !t
  %b = arith.addf %x, %y : !t
  %r = OP
  return %r : RESULT
}"""
OPS = {
    **{f"arith.{op} %a, %b : !t": "!t" for op in ("subf", "mulf", "divf", "maximumf", "minimumf")},
    **{f"math.{op} %a : !t": "!t" for op in ("exp", "tanh")},
    **{
        f"arith.truncf %a : !t to tensor<40x50x{narrow}>": f"tensor<40x50x{narrow}>"
        for narrow in ("f16", "bf16")
    },
}


@pytest.mark.parametrize("special", [0, 1e-41, 7e4, np.inf, np.nan])
@pytest.mark.parametrize("op", OPS)
def test_each_closed_form_agrees_with_the_general_rule(op, special, in_pieces):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 40, 50)) * 2.0 ** rng.integers(-14, 2, (2, 40, 50))
    x[0, 0], y[0, 0] = special, 1
    module = api.parse_module(PROGRAM.replace("OP", op).replace("RESULT", OPS[op]))
    ratio = ratios(load_entry(module, None), {"x": x, "y": y}, in_pieces)
    if not np.isfinite(special) or ("exp" in op and special > 100):
        ratio = ratio[1:]  # Such a result is compared exactly.
    if "imum" in op:  # The general rule adds both operands' errors near a tie.
        assert 0.49 < ratio.min() <= ratio.max() < 1.01
    else:
        assert np.mean(np.abs(ratio - 1) > 0.01) < 0.002
        assert abs(ratio[0] - 1) < 0.01


@pytest.mark.parametrize("combiner", ["addf", "maximumf", "minimumf"])
def test_a_fold_joins_its_pieces(combiner, in_pieces):
    fold = f"""arith.constant dense<0.5> : tensor<50xf32>
      %s = linalg.reduce {{ arith.{combiner} }} ins(%a : !t) outs(%r : tensor<50xf32>)
        dimensions = [0]"""
    text = PROGRAM.replace("OP", fold).replace("return %r", "return %s")
    function = load_entry(api.parse_module(text.replace("RESULT", "tensor<50xf32>")), None)
    x, y = np.random.default_rng(0).normal(size=(2, 40, 50))
    assert np.allclose(ratios(function, {"x": x, "y": y}, in_pieces), 1, atol=0.01)


def test_logits_are_made_once_and_not_at_all_behind_the_mask(in_pieces, monkeypatch):
    function, inputs = example(BACKWARD, n=1, s1=64, s2=64, d=8)
    made, compute = [], linalg_pieces.Product.compute

    def counting(self, box, memo):
        made.append((self.op.results[0].name_hint, box[2][0] // 16, box[3][0] // 16))
        return compute(self, box, memo)

    monkeypatch.setattr(linalg_pieces.Product, "compute", counting)
    in_pieces(16 * 16)
    Bounder.of(function).run(inputs, {})
    seen = [(name, i, j) for name in ("dp", "s") for i in range(4) for j in range(i + 1)]
    assert sorted(made) == seen


DROPPED_BLOCK = (
    "    %masked = arith.select %is_seen,",
    """%c16 = arith.constant 16 : index      %c64 = arith.constant 64 : index
    %is_early = arith.cmpi slt, %i, %c64 : index
    %is_late = arith.cmpi sge, %j, %c16 : index
    %is_outside = arith.ori %is_early, %is_late : i1
    %is_kept = arith.andi %is_seen, %is_outside : i1
    %masked = arith.select %is_kept,""",
)


@pytest.mark.parametrize(("edits", "wrong"), [([], 0), ([DROPPED_BLOCK], 3)])
def test_a_source_past_the_size_limit_is_judged_element_by_element(
    edits, wrong, in_pieces, monkeypatch
):
    in_pieces()
    run = Bounder.run

    def with_no_room_for_logits(*arguments):
        with monkeypatch.context() as patch:
            for module in ("tensors", "pieces"):
                patch.setattr(f"xasc.interpreter.{module}.MAX_BUFFER_BYTES", 2**14)
            return run(*arguments)

    monkeypatch.setattr(Bounder, "run", with_no_room_for_logits)
    sweep = {name: [size] for name, size in SIZES.items()}
    report = api.check(EXAMPLES / f"{BACKWARD}.mlir", edited(BACKWARD, *edits), sweep)
    assert [each.rule for each in report.cases[0].findings] == ["mismatch"] * wrong
    assert all(each.is_per_element for each in report.tolerances.values())
    assert not report.remarks
