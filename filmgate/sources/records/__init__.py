"""YouTube-8M-style records: their framing, their content and their faults."""
