"""Lists and fingerprints the inputs, and pins the champion."""
