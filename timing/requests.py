"""The requests into which a copy to or from GM is cut."""

from typing import Any, NamedTuple

import numpy as np

from ..targets.rates import Rates
from .operands import Rows


class Requested(NamedTuple):
    total_bytes: Any
    split_bytes: Any
    """In the requests that a row needs only because it starts within one."""


def requested(address: Any, rows: Rows, rates: Rates) -> Requested:
    """A row's start is taken as equally likely at each offset that the pitch can give."""
    size, length = rates.request_size_bytes(rows.length_bytes), rows.length_bytes
    grain = np.gcd(rows.pitch_bytes * (rows.count > 1), size)
    offset = address % grain
    touched = -(-(offset + length) // grain) * grain + size - grain
    misaligned = 1 - (offset == 0) * grain / size
    slowed = length * (1 + misaligned * (1 / rates.misaligned_share - 1))
    split = touched - -(-length // size) * size
    return Requested(rows.count * np.maximum(touched, slowed), rows.count * split)
