"""Validates, packs, splits and analyses the data."""
