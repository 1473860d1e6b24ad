"""Where videos come from: record files, and arrays that a table lists."""
