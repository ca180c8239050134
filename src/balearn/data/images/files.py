"""Listing the images under a folder, and remembering what is costly to learn about each."""

import hashlib
import os
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from balearn.base.cache import cache_folder
from balearn.base.errors import DamagedFileError, InputError
from balearn.base.seeds import digest
from balearn.base.storage import read_json, write_json
from balearn.data.images import decoding as images
from balearn.data.images.decoding import UnreadableImageError

MAX_IMAGES = 5_000_000

# HEIC cannot be decoded. It is here so that such files are reported rather than overlooked.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".avif", ".pbm", ".pgm", ".ppm", ".heic", ".heif"),
)
_CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}


def composed(name: str) -> str:
    """One spelling for accented letters, which macOS and other systems store differently."""
    return unicodedata.normalize("NFC", name)


def list_images(folder: Path) -> list[str]:
    """Sorted paths of the images under `folder`: relative, with `/`, spelt as on disk."""
    if not folder.is_dir():
        raise InputError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}")
    found: list[str] = []
    # A link back to the folder or above it would list everything again, or the whole disk.
    root = folder.resolve()
    waiting = deque([(root, "", frozenset([root, *root.parents]))])
    while waiting:
        current, prefix, above = waiting.popleft()
        for entry in _entries(current):
            if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
                continue
            if _is_folder(entry):
                if (target := Path(entry.path).resolve()) not in above:
                    waiting.append((target, f"{prefix}{entry.name}/", above | {target}))
            elif entry.name.lower().endswith(IMAGE_SUFFIXES):
                found.append(prefix + entry.name)
        if len(found) > MAX_IMAGES:
            raise InputError(f"{folder} holds more than the limit of {MAX_IMAGES:,} images")
    return sorted(found, key=lambda name: (composed(name), name))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return [] if folder.name == "lost+found" else list(os.scandir(folder))
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}") from error


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


class FileFacts:
    """Facts about the files under a folder, kept in the cache until a file changes.

    Use it in a `with` block, which saves what was learnt even if the work is interrupted. Each
    method raises UnreadableImageError for a file that cannot be used.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._store = cache_folder() / "files" / f"{digest(str(self._folder), 20)}.json"
        self._current: dict[str, dict[str, Any]] = {}
        self._learnt = False
        try:
            self._known = dict(read_json(self._store)["files"])
        except (OSError, DamagedFileError, KeyError, TypeError, ValueError):
            self._known = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._learnt:
            with suppress(OSError):  # a read-only or full cache only costs time
                write_json(self._store, {"files": self._known | self._current}, durable=False)

    def content_hash(self, name: str) -> str:
        return self.remember(name, "hash", _hash_file)

    def size(self, name: str) -> tuple[int, int]:
        """Upright height and width."""
        height, width = self.remember(name, "size", images.measure)
        return height, width

    def is_grey(self, name: str) -> bool:
        return self.remember(name, "grey", images.is_grey)

    def remember(self, name: str, key: str, find: Callable[[Path], Any]) -> Any:
        """`find` applied to a file, or what it gave last time. It must return a JSON value."""
        try:
            record = self._current.get(name) or self._look_up(name)
            if key not in record:
                record[key] = find(self._folder / name)
                self._learnt = True
        except OSError as error:
            path = self._folder / name
            reason = "a broken link" if os.path.lexists(path) else "no such file"
            if not isinstance(error, FileNotFoundError):
                reason = error.strerror or str(error)
            raise UnreadableImageError(path, reason) from error
        return record[key]

    def _look_up(self, name: str) -> dict[str, Any]:
        status = os.stat(f"{self._folder}/{name}")  # noqa: PTH116 (Path takes twice as long)
        # The change time also catches an edit that restored the modification time.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        record = self._known.get(name)
        if not isinstance(record, dict) or record.get("stamp") != stamp:
            record = {"stamp": stamp}
        self._current[name] = record
        return record


def content_hashes(folder: Path, names: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Each file's hash, equal for copies; and for each file that has none, the reason."""
    hashes, unreadable = {}, {}
    with FileFacts(folder) as facts:
        for name in names:
            try:
                hashes[name] = facts.content_hash(name)
            except UnreadableImageError as error:
                unreadable[name] = error.reason
    return hashes, unreadable


def _hash_file(path: Path) -> str:
    images.check_file(path)
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
