"""Remembering what is costly to learn about each file under a folder."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from balearn.base.cache import cache_folder
from balearn.base.errors import DamagedFileError, InputError
from balearn.base.seeds import digest
from balearn.base.storage import read_json, write_json
from balearn.data.images import looks
from balearn.data.images.decoding import REVISION
from balearn.data.images.opening import UnreachableImageError, hash_of, read_file


class FileFacts:
    """Facts about the files under a folder, kept in the cache until a file changes.

    Use it in a `with` block, which saves what was learnt even if the work is interrupted. Each
    method raises UnreadableImageError for a file that cannot be used.
    """

    def __init__(self, folder: Path, obey_tags: bool = True) -> None:
        self._folder, self._obey_tags = folder.resolve(), obey_tags
        key = digest([str(self._folder), REVISION, obey_tags], 20)
        self._store = cache_folder() / "files" / f"{key}.json"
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
                write_json(self._store, {"files": self._known}, durable=False)

    def look(self, name: str) -> tuple[str, looks.Look]:
        """An image's hash, which is equal for copies, and what it is like."""
        if "look" not in (record := self._record(name)):
            data, status = read_file(path := self._folder / name)
            look = looks.look_at(path, data, self._obey_tags)
            record = {"stamp": _stamp(status), "hash": hash_of(data), "look": look}
            self._known[name], self._learnt = record, True
        return record["hash"], looks.Look(*record["look"])

    def is_grey(self, name: str) -> bool:
        """Of an image that has been looked at."""
        if "grey" not in (record := self._known[name]):
            data, status = read_file(path := self._folder / name)
            if _stamp(status) != record["stamp"] and hash_of(data) != record["hash"]:
                raise InputError(f"{path} changed while it was being read: run the command again")
            record["grey"], self._learnt = looks.is_grey(path, data, self._obey_tags), True
        return record["grey"]

    def remember(self, name: str, key: str, find: Callable[[Path], Any]) -> Any:
        """`find` applied to any file, or what it gave last time. It must return a JSON value."""
        if key not in (record := self._record(name)):
            record[key] = find(self._folder / name)
            self._known[name], self._learnt = record, True
        return record[key]

    def _record(self, name: str) -> dict[str, Any]:
        try:
            stamp = _stamp(os.stat(f"{self._folder}/{name}"))  # noqa: PTH116 (Path is slower)
        except OSError as error:
            raise UnreachableImageError.of(self._folder / name, error) from error
        record = self._known.get(name)
        is_current = isinstance(record, dict) and record.get("stamp") == stamp
        return self._known[name] if is_current else {"stamp": stamp}


def _stamp(status: os.stat_result) -> str:
    # The change time also catches an edit that restored the modification time. The inode tells
    # apart two files that were written in one instant, and whose folders then swapped names.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
