"""Progress and logs, which go to standard error."""

import os
from functools import cache

from rich.console import Console

DESCRIPTOR = "FILMGATE_CONSOLE_FD"
"""Names the user's standard error in a local step, whose own streams carry libraries' chatter to a log."""


@cache
def console() -> Console:
    inherited = os.environ.get(DESCRIPTOR)
    file = os.fdopen(int(inherited), "w", closefd=False, errors="backslashreplace") if inherited else None
    return Console(file=file, stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    console().print(message)


def warn(message: str) -> None:
    console().print(f"Warning: {message}", style="yellow")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def signed(value: float) -> str:
    """A difference, to four decimals unless that would hide it."""
    return f"{value:+.1e}" if 0 < abs(value) < 5e-5 else f"{value + 0.0:+.4f}"
