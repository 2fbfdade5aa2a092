"""The examples in stock MLIR, as they stand and after `asc-generalize`."""

import pytest

from support import EXAMPLES
from xasc import api

NAMES = [
    *("row_softmax", "log_softmax", "rms_norm", "layer_norm"),
    *("gelu", "swiglu", "mxfp8_quantize", "nd_to_nz"),
]


@pytest.mark.parametrize("passes", ["", "asc-generalize"])
@pytest.mark.parametrize("name", NAMES)
def test_an_example_matches_its_oracle(name, passes):
    widths = [1, 2, 3, 15, 16, 17, 31, 32, 33, 64, 65, 130, 513, 4097]
    report = api.check(EXAMPLES / f"{name}.mlir", passes, {"n": widths})
    assert (report.ok, report.reference, report.remarks) == (True, "oracle", [])
