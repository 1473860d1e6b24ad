"""Retrain a video classifier, and ship it only when held-out videos show it to be better."""
