"""A folder that the report fills, and in which users may keep files of their own."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from balearn.base.errors import DamagedFileError
from balearn.base.storage import atomic_path, read_json, write_json

MANIFEST = ".written.json"


def claim(folder: Path, names: Iterable[str], **notes: Any) -> None:
    """Record the files about to be written, and remove earlier ones that are not among them."""
    wanted = set(names)
    stale = set(read_manifest(folder).get("files", [])) - wanted
    if folder.is_dir():
        for path in folder.iterdir():
            if path.name in stale and path.is_file():
                path.unlink()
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
