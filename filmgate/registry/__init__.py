"""Stored models, the gate's verdicts on them, and which one is the champion."""
