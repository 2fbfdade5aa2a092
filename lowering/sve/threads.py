"""The loops whose trips OpenMP's threads share. They do not nest."""

from xdsl.ir import Operation

from ...analysis.structure import ancestors
from ...dialects import sve


def is_within_threads(op: Operation) -> bool:
    return any(sve.THREADS_ATTR in each.attributes for each in ancestors(op))
