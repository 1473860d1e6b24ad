"""`filmgate train`, `runs` and `tune`."""

import typer

app = typer.Typer()
