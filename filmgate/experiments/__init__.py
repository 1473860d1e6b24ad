"""Trying settings on the validate split alone: one training, a list of past ones, and a search."""
