"""The examples in stock MLIR: as they stand, after each pass, and compiled."""

import pytest

from support import EXAMPLES, compiled_example, failures, ops_named
from xasc import api
from xasc.analysis.indices import integer_constant

NAMES = [
    *("row_softmax", "log_softmax", "rms_norm", "layer_norm"),
    *("gelu", "swiglu", "mxfp8_quantize", "nd_to_nz"),
]


def rows(name, count):
    return {} if name == "nd_to_nz" else {"rows": [count]}


@pytest.mark.parametrize("name", NAMES)
def test_an_example_matches_its_oracle(name):
    widths = [1, 2, 3, 15, 16, 17, 31, 32, 33, 64, 65, 130, 513, 4097]
    report = api.check(EXAMPLES / f"{name}.mlir", "", {"n": widths})
    assert (report.ok, report.reference, report.remarks) == (True, "oracle", [])


@pytest.mark.parametrize("name", NAMES)
def test_a_compiled_example_is_right_at_every_width(name):
    """A write outside a buffer is a fault, and one to a tensor argument a finding."""
    widths = [*range(1, 131), 513, 4097, *([] if name == "nd_to_nz" else [40_001])]
    report = api.check(EXAMPLES / f"{name}.mlir", "asc-compile", {"n": widths, **rows(name, 3)})
    assert (failures(report), report.reference, report.remarks) == ([], "oracle", [])
    assert {case.statistics.bank_conflict_cycles for case in report.cases} == {0}
    assert {case.statistics.software_loops for case in report.cases} == {0}


@pytest.mark.parametrize("name", NAMES)
def test_an_example_is_right_after_each_pass_with_many_tiles_and_chunks(name):
    sweep, pipeline = {"n": [33, 300], **rows(name, 7)}, "asc-compile{tile=256 cores=2}"
    report = api.check(EXAMPLES / f"{name}.mlir", pipeline, sweep, each_pass=name == "rms_norm")
    assert report.ok, failures(report)


@pytest.mark.parametrize("name", NAMES)
def test_a_compiled_example_is_clean_and_can_be_read_again(name):
    module = compiled_example(name, "asc-compile").module
    assert api.lint(module).findings == []
    assert api.parse_module(str(module)).is_structurally_equivalent(module)


def test_padding_finds_stride_145_for_144_rows():
    def strides(pipeline):
        stores = ops_named(compiled_example("nd_to_nz", pipeline).module, "ascv.store_blocks")
        return {integer_constant(op.stride) for op in stores}

    assert strides("asc-generalize,asc-tile,asc-vectorize,asc-lower-layouts") == {144}
    assert strides("asc-compile") == {145}


def test_rows_are_shared_out_over_all_cores():
    sweep = {"n": [4096], "rows": [64]}
    (case,) = api.check(EXAMPLES / "row_softmax.mlir", "asc-compile", sweep).cases
    blocks = case.statistics.block_runs.items()
    cores = [runs for block, runs in blocks if block.parent_op().name == "asc.launch"]
    assert (case.ok, cores) == (True, [64])
