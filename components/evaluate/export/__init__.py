"""Makes the candidate's SavedModel, and checks it against the trained model."""
