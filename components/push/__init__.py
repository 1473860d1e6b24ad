"""Records the outcome, and publishes a model that passed."""
