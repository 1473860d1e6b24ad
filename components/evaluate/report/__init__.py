"""One self-contained HTML page that says what the gate decided, and why."""

from filmgate.components.evaluate.report.page import render

__all__ = ["render"]
