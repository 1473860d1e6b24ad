"""Things that happen at a moment of a long video: their truth, their targets, and how they are found."""
