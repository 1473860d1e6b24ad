"""What the steps of a run share: manifests, the journal, running a step, and cleaning up afterwards."""
