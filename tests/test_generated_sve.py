"""Differential tests: random chains of linalg agree with themselves once compiled for the A64FX."""

from hypothesis import given, note
from hypothesis import strategies as st
from linalg_programs import linalg_program

from support import assert_equivalent
from xasc import api


@given(st.randoms(use_true_random=True))
def test_any_program_shape_and_pipeline(random):
    text, sweep, shapes = linalg_program(random)
    options = f"tile={random.choice([0, 0, 1, 256])} threads={random.choice(['true', 'false'])}"
    pipeline = f"sve-set-chip,asc-generalize,asc-fuse,asc-bufferize,sve-tile{{{options}}}"
    note(f"-p '{pipeline}' {sweep} {shapes}\n{text}")
    assert_equivalent(api.parse_module(text), pipeline, sweep, shapes=shapes)
