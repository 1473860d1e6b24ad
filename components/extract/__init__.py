"""Turns video files into features."""
