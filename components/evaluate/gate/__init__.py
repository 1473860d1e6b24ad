"""Decides whether the candidate replaces the champion."""
