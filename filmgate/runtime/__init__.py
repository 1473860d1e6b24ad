"""What every step runs on: errors, logs, manifests and the run's journal."""
