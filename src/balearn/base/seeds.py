"""Seeds and identities, derived by hashing so that no job depends on another's random state."""

import hashlib
import json
from typing import Any


def digest(value: Any, length: int = 12) -> str:
    """A stable name for any JSON value."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def derive_seed(*parts: int | str) -> int:
    """A 60-bit seed for one purpose, such as `derive_seed(seed, run, round, "acquire")`."""
    return int(digest(parts, 15), 16)
