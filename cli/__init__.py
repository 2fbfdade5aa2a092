"""The `xasc` and `xasc-opt` commands: arguments and rendering only."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """IR and classes are many small objects that live long: scanning them gains little."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Spares the scans of Python's shutdown.


collect_garbage_rarely()  # Before a command's imports, which make most of those objects.
