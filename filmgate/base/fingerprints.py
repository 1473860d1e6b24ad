"""Short hashes that name a piece of work by what it is made from."""

import hashlib
import json
import re
from typing import Any

from pydantic_core import to_jsonable_python


def fingerprint(*dependencies: Any) -> str:
    """A short hash of JSON-like values, which names the work that is made from them."""
    text = json.dumps(to_jsonable_python(dependencies), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def is_fingerprint(name: str) -> bool:
    """Whether a name has the form that `fingerprint` returns."""
    return re.fullmatch("[0-9a-f]{20}", name) is not None
