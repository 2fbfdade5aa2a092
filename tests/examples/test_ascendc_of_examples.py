"""Every example as Ascend C."""

import pytest
from ascendc_harness import HAS_COMPILER, assert_same_calls, case_of
from ascendc_round_trip import assert_round_trip

from support import EXAMPLES, compiled_example

# The backward kernels take long to compile, and these make no call that the others lack.
SAME_CALLS = {f"flash_attention_backward{variant}" for variant in ("", "_bsh", "_causal")}
SAME_CALLS |= {"attention"}
NAMES = sorted({path.stem for path in EXAMPLES.glob("*.mlir")} - SAME_CALLS)
# These differ from another example in sizes or in addressing GM, or add no new vector work.
SAME_VECTOR_WORK = ("_128", "_224", "_grouped", "_tnd")


@pytest.mark.parametrize("name", NAMES)
def test_it_does_what_the_module_does(name, tmp_path):
    """One test for both halves, so that one process compiles the example."""
    module = compiled_example(name, "asc-compile").module
    case = case_of(module, EXAMPLES / f"{name}.py")
    if not name.endswith(SAME_VECTOR_WORK):
        assert_round_trip(module, case, tmp_path)
    if not HAS_COMPILER:
        pytest.skip("the kernels need g++")
    assert assert_same_calls(module, case, tmp_path)
