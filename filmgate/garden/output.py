"""Results as they come, laid out as the Garden prints them."""

import textwrap
from collections.abc import Callable
from pprint import pformat


class Output:
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self.step = 0
        self.last: dict[str, float] = {}
        """The latest value of each result."""

    def show(self, phase: str, step: int, results: dict[str, float]) -> None:
        self.step, self.last = step, self.last | results
        shown = dict(results)
        pace = shown.pop("steps_per_second", None)
        heading = [f"{phase:>5}", f"step: {step:6}", *([] if pace is None else [f"steps/sec: {pace:6.1f}"]), "output:"]
        self._write(" | ".join(heading) + "\n" + textwrap.indent(pformat(shown), "    "))
