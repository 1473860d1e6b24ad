"""Stored models, the gate's verdicts on them, and which one is the champion."""

from filmgate.metrics.estimate import Estimate
from filmgate.registry.documents import Outcome, Shares, Version
from filmgate.registry.stored_model import CONFIG, EXPORT, SEEN, TUNED_WEIGHTS, WEIGHTS, ModelCard, StoredModel
from filmgate.registry.verdict import Check, Comparison, Verdict
from filmgate.registry.versions import Registry, find_model
