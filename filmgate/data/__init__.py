"""Videos: what they are made of, where they come from, and how they are stored and batched."""
