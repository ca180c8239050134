"""A folder that the report fills, and in which users may keep files of their own."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from balearn.base.errors import DamagedFileError
from balearn.base.storage import atomic_path, read_json, set_aside, write_json

MANIFEST = ".written.json"


def claim(folder: Path, names: Iterable[str], **notes: Any) -> None:
    """Record the files about to be written, and remove earlier ones that are not among them.

    A user's own file that has one of the names is renamed.
    """
    wanted, ours = set(names), set(read_manifest(folder).get("files", []))
    for path in list(folder.glob("*")):
        if path.name in ours - wanted and path.is_file():
            path.unlink()
        elif path.name in wanted - ours:
            aside = set_aside(path, ".yours")
            print(f"warning: balearn did not write {path}: it is now {aside.name}", file=sys.stderr)
    write_json(folder / MANIFEST, {"files": sorted(wanted), **notes}, durable=False)


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        return read_json(folder / MANIFEST)
    except (FileNotFoundError, DamagedFileError):
        return {}


def write_text(path: Path, text: str) -> None:
    # A file name that is not valid Unicode can reach here as a class's name or in a notice.
    with atomic_path(path, durable=False) as scratch:
        scratch.write_bytes(text.encode(errors="backslashreplace"))
