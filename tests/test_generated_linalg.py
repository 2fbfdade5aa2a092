"""Differential tests: random chains of linalg agree with themselves once compiled."""

from ascendc_round_trip import assert_round_trips
from hypothesis import given, note
from hypothesis import strategies as st
from linalg_programs import linalg_pipeline, linalg_program

from support import assert_equivalent
from xasc import api


@given(st.randoms(use_true_random=True))
def test_any_program_shape_and_pipeline(random):
    (text, sweep, shapes), pipeline = linalg_program(random), linalg_pipeline(random)
    note(f"-p '{pipeline}' {sweep} {shapes}\n{text}")
    source = api.parse_module(text)
    assert_equivalent(source, pipeline, sweep, shapes=shapes)
    if pipeline.startswith("asc-compile"):
        compiled = api.compile(source, pipeline).module
        assert api.lint(compiled).findings == []
        if random.random() < 0.5:  # This takes as long as all the rest.
            assert_round_trips(compiled, sweep, shapes)
