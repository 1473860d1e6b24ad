"""Python's collector of reference cycles, where it would only waste time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS = 200_000
"""How many more objects are made than freed, between two collections."""


@contextmanager
def seldom_collected() -> Iterator[None]:
    """For work that makes many lasting objects, as imports and graphs do, which each collection would visit again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(NEW_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
