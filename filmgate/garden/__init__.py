"""The Model Garden's modes, run on our stages."""
