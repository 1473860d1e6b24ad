"""Predictions from a stored model."""
