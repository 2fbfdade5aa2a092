"""Differential tests: random products, with loops and work around them, agree once compiled."""

from hypothesis import given, note, settings
from hypothesis import strategies as st
from mixed_programs import mixed_program

from support import assert_equivalent
from xasc import api


@settings(max_examples=settings().max_examples // 3)
@given(st.randoms(use_true_random=True))
def test_any_program_shape_and_pipeline(random):
    text, shapes, pipeline = mixed_program(random)
    note(f"-p '{pipeline}' {shapes}\n{text}")
    assert_equivalent(api.parse_module(text), pipeline, shapes=shapes)
