"""The one place where Python's garbage collector is tuned."""

import gc
from functools import cache


def tune_garbage_collector() -> None:
    # At the defaults, laying out text soon triggers a full collection, which freezes the screen for 50-130 ms.
    gc.set_threshold(30_000, 2, 100)


@cache
def exempt_imports_from_collection() -> None:
    """Modules never become garbage. Call this before plugins load, so that their files are still closed at exit."""
    gc.freeze()
