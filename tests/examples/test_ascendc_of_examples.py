"""Every example as Ascend C."""

import pytest
from ascendc_harness import assert_same_calls, case_of, needs_compiler

from support import EXAMPLES, compiled_example

NAMES = sorted(path.stem for path in EXAMPLES.glob("*.mlir"))


@needs_compiler
@pytest.mark.parametrize("name", NAMES)
def test_its_kernels_make_the_interpreters_calls(name, tmp_path):
    module = compiled_example(name, "asc-compile").module
    assert assert_same_calls(module, case_of(module, EXAMPLES / f"{name}.py"), tmp_path)
