"""Finding a dataset's official files on this machine, or else downloading them."""

import os
import tarfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from http.client import HTTPException
from pathlib import Path
from typing import TypeVar
from urllib.request import Request, urlopen

from balearn.base.cache import cache_folder, cache_location
from balearn.base.errors import DamagedFileError, InputError
from balearn.base.scratch import NO_ROOM
from balearn.base.storage import atomic_path

TIMEOUT_SECONDS = 30.0
MAX_DOWNLOAD_BYTES = 2**30

Content = TypeVar("Content")
_UNUSABLE = (DamagedFileError, OSError, EOFError, zlib.error, tarfile.TarError)


def obtain(
    dataset: str,
    file: str,
    *,
    unpacked: str,
    read: Callable[[Path], Content],
    mirrors: Callable[[], Sequence[str]],
    needed: Sequence[str],
    offline: bool = False,
) -> Content:
    """`read` the first sound copy of `file`: from BALEARN_DATA, the cache, or a mirror.

    `unpacked` is the file's name once unpacked, `read` raises DamagedFileError if the content is
    wrong, and `needed` lists all the dataset's files for the message when nothing works.
    If `offline`, no mirror is tried, and it is a FileNotFoundError if there is no copy at all.
    """
    kept = (cache_location() if offline else cache_folder()) / "downloads" / dataset
    failures = []
    for folder in (*_local_folders(dataset), kept):
        for path in (folder / unpacked, folder / file):
            try:
                if path.exists():
                    return read(path)
            except _UNUSABLE as error:
                failures.append(f"{path}: {error}")
    if offline and not failures:
        raise FileNotFoundError(file)
    own_mirror = os.environ.get("BALEARN_MIRROR")
    for mirror in [] if offline else [own_mirror] if own_mirror else mirrors():
        url = f"{mirror.rstrip('/')}/{file}"
        try:
            with atomic_path(kept / file) as scratch:
                _download(url, scratch)
                return read(scratch)
        except (*_UNUSABLE, HTTPException, ValueError) as error:
            if isinstance(error, OSError) and error.errno in NO_ROOM:  # no mirror would mend that
                raise
            failures.append(f"{url}: {error}")
    raise InputError(
        f"cannot get {dataset}. Put {', '.join(needed)} in {kept}, or in a folder named "
        f"{dataset} inside the one that BALEARN_DATA names. Tried:\n  " + "\n  ".join(failures)
    )


def _local_folders(dataset: str) -> Iterator[Path]:
    if not (setting := os.environ.get("BALEARN_DATA")):
        return
    root = Path(setting).expanduser()
    try:
        folders = [f for f in sorted(root.iterdir()) if f.name.lower().replace("-", "") == dataset]
    except OSError:
        return
    for folder in (*folders, root):
        yield from (folder, folder / "raw")


def _download(url: str, path: Path) -> None:
    request = Request(url, headers={"User-Agent": "balearn"})
    with path.open("wb") as file, urlopen(request, timeout=TIMEOUT_SECONDS) as response:
        while chunk := response.read(2**16):
            file.write(chunk)
            if file.tell() > MAX_DOWNLOAD_BYTES:
                raise DamagedFileError("far larger than the official file")
        if missing := getattr(response, "length", None):
            raise DamagedFileError(f"the transfer broke off with {missing:,} bytes to go")
