"""One module a subcommand."""

import os

# OpenBLAS reads this as NumPy is imported. Its idle threads then spin for 2^16 cycles before they sleep, and not 2^28.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
