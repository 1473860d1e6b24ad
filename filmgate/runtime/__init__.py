"""What every step runs on: errors, logs, manifests and the run's journal."""

from filmgate.runtime.cluster import Cluster
from filmgate.runtime.console import DESCRIPTOR, counted, say, signed, warn
from filmgate.runtime.errors import Damaged, Failure, InputError, system_faults
from filmgate.runtime.step import FAILURE_FILE, LIFELINE, failure_of, inherited, report, reporting
from filmgate.runtime.versioned import MANIFEST, Document, fingerprint, is_fingerprint
