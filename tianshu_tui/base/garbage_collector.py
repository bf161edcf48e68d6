"""The one place where Python's garbage collector is tuned."""

import atexit
import gc


def tune_garbage_collector() -> None:
    # At the defaults, laying out text soon triggers a full collection, which freezes the screen for 50-130 ms.
    gc.set_threshold(5_000, 2, 100)
    # Python's exit would otherwise search every imported module's objects for cycles, several times over.
    atexit.register(gc.freeze)
