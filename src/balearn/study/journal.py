"""The finished steps of a job, each written once, at the end of a file.

A line holds one step and names the line before it, so a line's name stands for a whole history.
The name is also the line's checksum. There are two copies, so that a damaged one loses nothing.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from balearn.base.storage import atomic_path, flush

_COPIES = ("history.jsonl", "history-copy.jsonl")


def _name(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]


class Journal:
    def __init__(self, folder: Path) -> None:
        self.paths = [folder / name for name in _COPIES]
        self._lines: dict[str, bytes] = {}

    def load(self, notify: Callable[[str], None]) -> None:
        """Read both copies, and mend each from the other."""
        texts = [path.read_bytes() if path.exists() else b"" for path in self.paths]
        for path, text in zip(self.paths, texts, strict=True):
            # What follows the last line break was cut short by a kill or a full disk.
            lines = text.split(b"\n")[:-1]
            intact = {name: line for line in lines if (name := _verified(line))}
            if len(intact) < len(set(lines)):
                notify(f"{path.name} is damaged; going on from what is left and from its copy")
            self._lines |= intact
        whole = b"".join(line + b"\n" for line in self._lines.values())
        for path, text in zip(self.paths, texts, strict=True):
            if text != whole:
                with atomic_path(path) as scratch:
                    scratch.write_bytes(whole)

    def up_to(self, last: str) -> list[dict[str, Any]] | None:
        """The entries from the first to the one called `last`, or None if one is lost."""
        entries, name = [], last
        while name:
            if name not in self._lines:
                return None
            entries.append(json.loads(self._lines[name])["entry"] | {"name": name})
            name = entries[-1]["after"]
        return entries[::-1]

    def append(self, after: str, steps: Iterable[tuple[str, dict[str, Any]]]) -> list[str]:
        """Add each (planned step, what it found) after the entry `after`. Returns their names."""
        names, new = [], {}
        for step, found in steps:
            entry = json.dumps({"after": after, "step": step, "found": found}).encode()
            names.append(after := _name(entry))
            if after not in self._lines:
                new[after] = b'{"name": "%s", "entry": %s}' % (after.encode(), entry)
        self.paths[0].parent.mkdir(parents=True, exist_ok=True)
        for path in self.paths:
            with path.open("ab") as file:
                file.write(b"".join(line + b"\n" for line in new.values()))
                file.flush()
                flush(file.fileno())
        self._lines |= new
        return names


def _verified(line: bytes) -> str | None:
    """The line's name, if the line is as it was written."""
    entry = line.partition(b'"entry": ')[2][:-1]
    name = _name(entry)
    return name if line == b'{"name": "%s", "entry": %s}' % (name.encode(), entry) else None
