"""Exports the candidate, scores it beside the champion, and judges it."""
