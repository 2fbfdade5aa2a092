import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent))

from softmax_tail import inputs, reference

__all__ = ["inputs", "reference"]
