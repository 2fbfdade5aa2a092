"""Differential tests: random chains of linalg agree with themselves once compiled for the A64FX."""

from hypothesis import given, note
from hypothesis import strategies as st
from linalg_programs import linalg_program

from support import assert_equivalent
from xasc import api


def some_pipeline(random):
    tiling = f"tile={random.choice([0, 0, 1, 256])} threads={random.choice(['true', 'false'])}"
    lanes = f"interleave={random.choice([0, 0, 0, 1, 2, 3, 16])}"
    if random.random() < 0.2:  # Without fusion, and stopped early.
        tiled = f"sve-set-chip,asc-generalize,asc-expand-math,asc-bufferize,sve-tile{{{tiling}}}"
        return random.choice([tiled, f"{tiled},sve-vectorize{{{lanes}}}"])
    return f"sve-compile{{{tiling} {lanes}}}"


@given(st.randoms(use_true_random=True))
def test_any_program_shape_and_pipeline(random):
    text, sweep, shapes = linalg_program(random)
    pipeline = some_pipeline(random)
    note(f"-p '{pipeline}' {sweep} {shapes}\n{text}")
    assert_equivalent(api.parse_module(text), pipeline, sweep, shapes=shapes)
