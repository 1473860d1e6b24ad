"""`filmgate serve`: a model over HTTP."""
