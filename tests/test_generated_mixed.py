"""Differential tests: random products, with loops and work around them, agree once compiled."""

from ascendc_round_trip import assert_round_trips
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
    source = api.parse_module(text)
    assert_equivalent(source, pipeline, shapes=shapes)
    assert_round_trips(api.compile(source, pipeline).module, {}, shapes)
