"""Tables the compiler's matmuls beside the vendor's schedules. All times are modelled."""

from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
SIZE = 8192
