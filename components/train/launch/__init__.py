"""Starts a job's workers, as local processes or as Kubernetes pods."""
