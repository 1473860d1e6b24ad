"""Fits a model to the train split."""
