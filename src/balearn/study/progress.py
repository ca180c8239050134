"""What a job says about itself while it runs. Only for show: no result depends on it."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from balearn.base.errors import DamagedFileError
from balearn.base.storage import read_json, write_json


def read_progress(path: Path) -> dict[str, Any]:
    try:
        return read_json(path)
    except (OSError, DamagedFileError):
        return {}


class Progress:
    def __init__(self, path: Path, total: int) -> None:
        self.path = path
        self.record: dict[str, Any] = {"done": 0, "notices": [], "versions": []}
        self.record |= read_progress(path) | {"total": total, "cause": None}
        self._last = time.monotonic()

    def update(self, **changes: Any) -> None:
        self.record |= changes | {"time": time.time()}
        with suppress(OSError):  # a full disk must not hide the job's own error
            write_json(self.path, self.record, durable=False)

    def begin(self, done: int, total: int | None = None) -> None:
        """Work starts here, with `done` steps already committed."""
        self._last = time.monotonic()
        self.update(done=done, total=total or self.record["total"])

    def advance(self, done: int) -> None:
        now = time.monotonic()
        seconds = (now - self._last) / max(done - self.record["done"], 1)
        self._last = now
        # Weighted to recent steps, since later rounds train on more.
        pace = 0.8 * self.record.get("seconds_per_step", seconds) + 0.2 * seconds
        self.update(done=done, seconds_per_step=pace)

    def notify(self, notice: str) -> None:
        print(f"warning: {notice}", flush=True)
        self.update(notices=list(dict.fromkeys([*self.record["notices"], notice]))[-20:])


def forget_outcome(path: Path) -> None:
    """Before a job is tried again, so that an old failure is not taken for a new one."""
    Progress(path, read_progress(path).get("total", 1)).update(state="waiting")
