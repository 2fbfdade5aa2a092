"""From `linalg` to the `sve` dialect and to C, for the A64FX."""
